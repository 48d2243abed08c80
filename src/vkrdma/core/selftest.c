/*
 * Writing through one view and reading through another.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "core/selftest.h"

#include "core/copier.h"

#include <stdlib.h>
#include <string.h>

/* Unaligned, and across the boundaries of several large pages */
#define VKRDMA_SELFTEST_OFFSET (UCS_MBYTE - (48 * UCS_KBYTE) + 3)
#define VKRDMA_SELFTEST_LENGTH (128 * UCS_KBYTE)

static int vkrdma_selftest_copy(vkrdma_copier_t *copier, vkrdma_engine_t engine,
                                vkrdma_span_t dst, vkrdma_span_t src)
{
    UCS_LIST_HEAD(jobs);

    copier->engines = VKRDMA_BIT(engine);
    return (vkrdma_copier_dispatch(copier, &dst, &src, &jobs) == UCS_OK) &&
           (vkrdma_copier_wait(copier, &jobs) == UCS_OK);
}

static int vkrdma_selftest_pass(vkrdma_copier_t *copier, uint8_t *buffers,
                                vkrdma_block_t *to, vkrdma_engine_t writer,
                                vkrdma_block_t *from, vkrdma_engine_t reader)
{
    const size_t length = VKRDMA_SELFTEST_LENGTH;
    uint8_t *sent = buffers, *seen = buffers + length;
    size_t i;

    /* The even run is what a compressing memory would store differently. Each
     * pass changes every byte. */
    for (i = 0; i < length; ++i) {
        sent[i] += (i < (length / 2)) ? 0x55 : (uint8_t)(((i * 131) >> 3) | 1);
    }

    return vkrdma_selftest_copy(copier, writer,
                                (vkrdma_span_t){to, VKRDMA_SELFTEST_OFFSET,
                                                length},
                                (vkrdma_span_t){NULL, (uintptr_t)sent,
                                                length}) &&
           vkrdma_selftest_copy(copier, reader,
                                (vkrdma_span_t){NULL, (uintptr_t)seen, length},
                                (vkrdma_span_t){from, VKRDMA_SELFTEST_OFFSET,
                                                length}) &&
           !memcmp(sent, seen, length);
}

int vkrdma_selftest(vkrdma_block_t *a, vkrdma_engine_t engine_a,
                    vkrdma_block_t *b, vkrdma_engine_t engine_b)
{
    uint8_t *buffers = calloc(2, VKRDMA_SELFTEST_LENGTH);
    vkrdma_copier_t copier;
    int passed;

    if (buffers == NULL) {
        return 0;
    }

    vkrdma_copier_init(&copier, NULL);
    copier.internal = 1;
    passed = vkrdma_selftest_pass(&copier, buffers, a, engine_a, b, engine_b) &&
             vkrdma_selftest_pass(&copier, buffers, b, engine_b, a, engine_a);
    vkrdma_copier_cleanup(&copier);
    free(buffers);
    return passed;
}
