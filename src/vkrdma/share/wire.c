/*
 * Checking what arrives from another process.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "share/wire.h"

#include <string.h>

_Static_assert((sizeof(vkrdma_key_t) == 64) && (sizeof(vkrdma_slot_t) == 48) &&
                       (sizeof(vkrdma_request_t) == 72) &&
                       (sizeof(vkrdma_reply_t) == 168),
               "a new layout needs a new VKRDMA_WIRE_VERSION");

const char vkrdma_key_revoked[] = "its owner has revoked it";

/* Against damage, not forgery. Each step is a bijection, so a change within one
 * word always shows. It is on the data path, where ucs_crc32() is too slow. */
static uint64_t vkrdma_key_checksum(const vkrdma_key_t *key)
{
    uint64_t words[offsetof(vkrdma_key_t, checksum) / sizeof(uint64_t)];
    uint64_t sum = 1;
    size_t i;

    memcpy(words, key, sizeof(words));
    for (i = 0; i < ucs_static_array_size(words); ++i) {
        sum = (sum ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
        sum ^= sum >> 32;
    }
    return sum;
}

void vkrdma_key_seal(vkrdma_key_t *key)
{
    key->header   = VKRDMA_WIRE_HEADER;
    key->checksum = vkrdma_key_checksum(key);
}

/* The version is read first, since another one may have another size. */
static const char *
vkrdma_wire_parse(const void *data, size_t length, void *message, size_t size)
{
    vkrdma_wire_header_t header;

    if (length < sizeof(header)) {
        return "it is truncated";
    }

    memcpy(&header, data, sizeof(header));
    if (header.magic != VKRDMA_WIRE_MAGIC) {
        return "it is not from vk_rdma";
    } else if (header.version != VKRDMA_WIRE_VERSION) {
        return "it is from another version of vk_rdma";
    } else if (length != size) {
        return "it has the wrong size";
    }

    memcpy(message, data, size);
    return NULL;
}

static const char *vkrdma_key_check(const vkrdma_key_t *key)
{
    if (key->checksum != vkrdma_key_checksum(key)) {
        return "it is damaged";
    }

    return ((key->slot >= VKRDMA_TABLE_SLOTS) || (key->serial == 0)) ?
                   "its owner cannot share the memory" :
                   NULL;
}

const char *vkrdma_key_parse(const void *data, size_t length, vkrdma_key_t *key)
{
    const char *fault = vkrdma_wire_parse(data, length, key, sizeof(*key));

    return (fault != NULL) ? fault : vkrdma_key_check(key);
}

const char *
vkrdma_request_parse(const void *data, size_t length, vkrdma_request_t *request)
{
    const char *fault = vkrdma_wire_parse(data, length, request,
                                          sizeof(*request));

    if (fault != NULL) {
        return fault;
    }

    return (request->type > VKRDMA_REQUEST_BLOCK) ?
                   "it asks for something unknown" :
                   vkrdma_key_check(&request->key);
}

const char *vkrdma_reply_parse(const void *data, size_t length,
                               vkrdma_request_type_t type, unsigned fd_count,
                               vkrdma_reply_t *reply)
{
    const char *fault = vkrdma_wire_parse(data, length, reply, sizeof(*reply));
    const vkrdma_handle_t *handle = &reply->handle;
    unsigned expected             = VKRDMA_REPLY_FDS;

    if (fault != NULL) {
        return fault;
    } else if (reply->status == UCS_ERR_EXCEEDS_LIMIT) {
        return "its owner is at the limit of open files: raise ulimit -n";
    } else if (reply->status == UCS_ERR_REJECTED) {
        return vkrdma_key_revoked;
    } else if (reply->status != UCS_OK) {
        return "its owner refused it";
    }

    if (type == VKRDMA_REQUEST_BLOCK) {
        if ((handle->type == VKRDMA_HANDLE_NONE) ||
            (handle->type >= VKRDMA_HANDLE_LAST) ||
            (handle->kind == VKRDMA_KIND_HOST) ||
            (handle->kind >= VKRDMA_KIND_LAST) ||
            ((handle->kind == VKRDMA_KIND_VULKAN) !=
             (handle->type == VKRDMA_HANDLE_VULKAN_FD)) ||
            (handle->size == 0) || (handle->size > (SIZE_MAX / 2))) {
            return "its owner sent a handle that makes no sense";
        }
        expected = (handle->type != VKRDMA_HANDLE_CUDA_IPC);
    }

    return (fd_count != expected) ? "the fds did not arrive: raise ulimit -n" :
                                    NULL;
}

int vkrdma_slot_read(const vkrdma_slot_t *table, uint32_t slot, uint64_t serial,
                     vkrdma_chunk_t *chunk)
{
    uint64_t words[ucs_static_array_size(table->chunk)];
    size_t i;

    if (!vkrdma_slot_is_live(table, slot, serial)) {
        return 0;
    }

    for (i = 0; i < ucs_static_array_size(words); ++i) {
        words[i] = table[slot].chunk[i];
    }
    memcpy(chunk, words, sizeof(words));

    /* Again, in case the slot was given to another key meanwhile */
    return vkrdma_slot_is_live(table, slot, serial) && (chunk->length != 0) &&
           (chunk->length <= (UINT64_MAX - chunk->address)) &&
           (chunk->length <= (UINT64_MAX - chunk->offset));
}

void vkrdma_slot_write(vkrdma_slot_t *slot, uint64_t serial,
                       const vkrdma_chunk_t *chunk)
{
    uint64_t words[ucs_static_array_size(slot->chunk)];
    size_t i;

    memcpy(words, chunk, sizeof(words));
    for (i = 0; i < ucs_static_array_size(words); ++i) {
        slot->chunk[i] = words[i];
    }
    slot->serial = serial;
}
