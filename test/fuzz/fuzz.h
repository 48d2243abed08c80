/*
 * What the libFuzzer targets share.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_FUZZ_H_
#define TEST_FUZZ_H_

#include "share/wire.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define fuzz_check(_condition) \
    do { \
        if (!(_condition)) { \
            fprintf(stderr, "%s:%d: false: %s\n", __FILE__, __LINE__, \
                    #_condition); \
            abort(); \
        } \
    } while (0)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What must hold of any key that a parser accepts. */
static inline void fuzz_check_key(const vkrdma_key_t *key)
{
    vkrdma_key_t sealed = *key;

    vkrdma_key_seal(&sealed);
    fuzz_check(!memcmp(&sealed, key, sizeof(sealed)));
    fuzz_check((key->slot < VKRDMA_TABLE_SLOTS) && (key->serial != 0));
}

#endif
