/*
 * From a peer's addresses to spans, by way of the key's chunks.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "share/remote.h"

#include "mem/region.h"
#include "share/grant.h"

#include <inttypes.h>

static const vkrdma_slot_t *vkrdma_remote_table(const vkrdma_remote_t *remote)
{
    return (remote->peer != NULL) ? vkrdma_peer_table(remote->peer) :
                                    vkrdma_grant_own_table(&remote->key);
}

/* Read the chunk after this one. Chunks must adjoin, so a chain has an end. */
static int vkrdma_remote_next(const vkrdma_remote_t *remote,
                              const vkrdma_slot_t *table, vkrdma_chunk_t *chunk)
{
    uint64_t end = chunk->address + chunk->length;

    return vkrdma_slot_read(table, chunk->next, remote->key.serial, chunk) &&
           (chunk->address == end);
}

static const char *vkrdma_remote_block(const vkrdma_remote_t *remote,
                                       const vkrdma_chunk_t *chunk, int insist,
                                       vkrdma_block_t **block_p)
{
    const char *fault = vkrdma_peer_block(remote->peer, &remote->key, chunk,
                                          insist, block_p);

    if ((fault == NULL) &&
        ((chunk->offset + chunk->length) > (*block_p)->size)) {
        vkrdma_block_put(*block_p);
        return "its range is larger than the memory";
    }
    return fault;
}

static ucs_status_t vkrdma_remote_find(const vkrdma_remote_t *remote,
                                       uint64_t address, size_t length,
                                       vkrdma_chunk_t *chunk)
{
    const vkrdma_slot_t *table = vkrdma_remote_table(remote);
    int live;

    if (ucs_unlikely((table == NULL) && !remote->revoked)) {
        vkrdma_diag("cannot use a remote key: its owner has ended");
        return UCS_ERR_CONNECTION_RESET;
    }

    live = !remote->revoked &&
           vkrdma_slot_read(table, remote->key.slot, remote->key.serial, chunk);
    while (live && ((address - chunk->address) >= chunk->length) &&
           (chunk->next != VKRDMA_NO_SLOT)) {
        live = vkrdma_remote_next(remote, table, chunk);
    }

    if (ucs_unlikely(!live)) {
        return vkrdma_fail(UCS_ERR_INVALID_ADDR,
                           "the remote key for 0x%" PRIx64 " is stale: its "
                           "owner has freed or deregistered the memory; get a "
                           "new key",
                           address);
    }

    if (ucs_unlikely(((address - chunk->address) >= chunk->length) ||
                     ((chunk->next == VKRDMA_NO_SLOT) &&
                      (length > (chunk->address + chunk->length - address))))) {
        return vkrdma_fail(UCS_ERR_OUT_OF_RANGE,
                           "%zu bytes at 0x%" PRIx64
                           " lie outside their remote "
                           "key, or past its end at 0x%" PRIx64 ": use a key "
                           "for the whole range",
                           length, address, chunk->address + chunk->length);
    }
    return UCS_OK;
}

static ucs_status_t
vkrdma_remote_span(const vkrdma_remote_t *remote, const vkrdma_chunk_t *chunk,
                   uint64_t address, size_t length, vkrdma_span_t *span)
{
    vkrdma_block_t *block;
    const char *fault;

    if (remote->peer == NULL) {
        return vkrdma_place_resolve(vkrdma_place_local((void *)address), 0,
                                    length, span);
    }

    fault = vkrdma_remote_block(remote, chunk, 1, &block);
    if (ucs_unlikely(fault != NULL)) {
        return vkrdma_fail(UCS_ERR_IO_ERROR,
                           "cannot import the memory at 0x%" PRIx64
                           " again: %s",
                           address, fault);
    }

    *span = (vkrdma_span_t){
            .block  = block,
            .offset = chunk->offset + (address - chunk->address),
            .length = length,
            .copies = vkrdma_peer_copies(remote->peer, remote->key.slot),
    };
    ++*span->copies;
    return UCS_OK;
}

static ucs_status_t vkrdma_remote_resolve(const vkrdma_space_t *space,
                                          uint64_t address, size_t length,
                                          vkrdma_span_t *span)
{
    const vkrdma_remote_t *remote = ucs_derived_of(space, vkrdma_remote_t);
    vkrdma_chunk_t chunk;
    ucs_status_t status;

    status = vkrdma_remote_find(remote, address, length, &chunk);
    if (status != UCS_OK) {
        return status;
    }

    length = ucs_min(length, chunk.address + chunk.length - address);
    status = vkrdma_remote_span(remote, &chunk, address, length, span);
    if (status != UCS_OK) {
        return status;
    }

    /* The memory may have got a new owner before the span held it. The key is
     * revoked before that, so it is checked once more. */
    status = vkrdma_remote_find(remote, address, length, &chunk);
    if (ucs_unlikely(status != UCS_OK)) {
        vkrdma_span_put(span);
    }
    return status;
}

/* Import every block now: UCP can still stage the transfer, but not later. */
static const char *vkrdma_remote_check(const vkrdma_remote_t *remote)
{
    const vkrdma_slot_t *table = vkrdma_remote_table(remote);
    vkrdma_block_t *block;
    vkrdma_chunk_t chunk;
    const char *fault;
    int live;

    live = (table != NULL) && vkrdma_slot_read(table, remote->key.slot,
                                               remote->key.serial, &chunk);
    for (; live; live = vkrdma_remote_next(remote, table, &chunk)) {
        if (remote->peer != NULL) {
            fault = vkrdma_remote_block(remote, &chunk, 0, &block);
            if (fault != NULL) {
                return fault;
            }
            vkrdma_block_put(block);
        }

        if (chunk.next == VKRDMA_NO_SLOT) {
            return NULL;
        }
    }
    return (table != NULL) ? vkrdma_key_revoked : "its owner has ended";
}

ucs_status_t vkrdma_remote_open(const void *packed, vkrdma_remote_t *remote)
{
    static const char *_Atomic last_fault;
    const char *fault;

    remote->super.resolve = vkrdma_remote_resolve;
    remote->peer          = NULL;

    fault = vkrdma_key_parse(packed, sizeof(remote->key), &remote->key);
    if ((fault == NULL) && (vkrdma_grant_own_table(&remote->key) == NULL)) {
        fault = vkrdma_peer_get(&remote->key, &remote->peer);
    }
    if (fault == NULL) {
        fault = vkrdma_remote_check(remote);
    }

    /* Declined, it would have UCP stage to the address; and UCP drops a receive
     * whose key fails in any other way. So its operations fail instead. */
    remote->revoked = (fault == vkrdma_key_revoked) &&
                      (remote->key.serial & VKRDMA_SERIAL_FINAL);
    if (ucs_likely(fault == NULL) || remote->revoked) {
        return UCS_OK;
    }

    /* Every message brings a key, so a reason is not repeated. */
    if (atomic_exchange(&last_fault, fault) != fault) {
        vkrdma_diag("declined a remote key, so its transfers are staged: %s",
                    fault);
    }
    vkrdma_remote_close(remote);
    return UCS_ERR_UNREACHABLE;
}

void vkrdma_remote_close(vkrdma_remote_t *remote)
{
    if (remote->peer != NULL) {
        vkrdma_peer_put(remote->peer);
    }
}
