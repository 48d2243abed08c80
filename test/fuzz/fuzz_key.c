/*
 * Fuzzes a remote key, and the slot of the owner's table that it names.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fuzz/fuzz.h"

static vkrdma_slot_t table[VKRDMA_TABLE_SLOTS];

static void fuzz_slot(const vkrdma_key_t *key, const vkrdma_chunk_t *written)
{
    vkrdma_chunk_t chunk, next;
    uint64_t end;

    vkrdma_slot_write(&table[key->slot], key->serial, written);
    fuzz_check(!vkrdma_slot_read(table, key->slot, key->serial + 1, &chunk));
    if (vkrdma_slot_read(table, key->slot, key->serial, &chunk)) {
        fuzz_check(!memcmp(&chunk, written, sizeof(chunk)) &&
                   (chunk.length > 0));
        fuzz_check(!__builtin_add_overflow(chunk.address, chunk.length, &end));
        fuzz_check(!__builtin_add_overflow(chunk.offset, chunk.length, &end));
        fuzz_check(vkrdma_slot_read(table, chunk.next, key->serial, &next) ==
                   (chunk.next == key->slot));
    }

    table[key->slot].serial = 0;
    fuzz_check(!vkrdma_slot_read(table, key->slot, key->serial, &chunk));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct {
        vkrdma_key_t key;
        vkrdma_chunk_t chunk;
        uint8_t place, damage;
    } input = {0};
    vkrdma_key_t key;

    if (vkrdma_key_parse(data, size, &key) == NULL) {
        fuzz_check(size == sizeof(key));
        fuzz_check_key(&key);
    }

    /* Again with a true checksum, which a forger can compute */
    memcpy(&input, data, ucs_min(size, sizeof(input)));
    vkrdma_key_seal(&input.key);
    if (vkrdma_key_parse(&input.key, sizeof(key), &key) == NULL) {
        fuzz_check_key(&key);
        fuzz_slot(&key, &input.chunk);

        ((uint8_t *)&input.key)[input.place % sizeof(key)] ^= input.damage;
        fuzz_check((vkrdma_key_parse(&input.key, sizeof(key), &key) == NULL) ==
                   (input.damage == 0));
    }

    return 0;
}
