/*
 * Writing through one view and reading through another.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/selftest.h"

#include "copy/copier.h"

#include <stdlib.h>
#include <string.h>

/* Unaligned, and across the boundaries of several large pages */
#define VKRDMA_SELFTEST_OFFSET (UCS_MBYTE - (48 * UCS_KBYTE) + 3)
#define VKRDMA_SELFTEST_LENGTH (128 * UCS_KBYTE)

static ucs_status_t vkrdma_selftest_copy(vkrdma_copier_t *copier,
                                         vkrdma_engine_t engine,
                                         vkrdma_span_t dst, vkrdma_span_t src)
{
    UCS_LIST_HEAD(jobs);
    ucs_status_t status;

    copier->engines = VKRDMA_BIT(engine);
    status          = vkrdma_copier_dispatch(copier, &dst, &src, &jobs);
    return (status == UCS_OK) ? vkrdma_copier_wait(copier, &jobs) : status;
}

static ucs_status_t
vkrdma_selftest_pass(vkrdma_copier_t *copier, uint8_t *buffers,
                     vkrdma_block_t *to, vkrdma_engine_t writer,
                     vkrdma_block_t *from, vkrdma_engine_t reader)
{
    const size_t offset = VKRDMA_SELFTEST_OFFSET;
    const size_t length = VKRDMA_SELFTEST_LENGTH;
    uint8_t *sent = buffers, *seen = buffers + length;
    ucs_status_t status;
    size_t i;

    /* The even run is what a compressing memory would store differently. Each
     * pass changes every byte. */
    for (i = 0; i < length; ++i) {
        sent[i] += (i < (length / 2)) ? 0x55 : (uint8_t)(((i * 131) >> 3) | 1);
    }

    status = vkrdma_selftest_copy(copier, writer,
                                  (vkrdma_span_t){to, offset, length},
                                  (vkrdma_span_t){NULL, (uintptr_t)sent,
                                                  length});
    if (status == UCS_OK) {
        status = vkrdma_selftest_copy(copier, reader,
                                      (vkrdma_span_t){NULL, (uintptr_t)seen,
                                                      length},
                                      (vkrdma_span_t){from, offset, length});
    }

    return ((status == UCS_OK) && (memcmp(sent, seen, length) != 0)) ?
                   UCS_ERR_UNSUPPORTED :
                   status;
}

ucs_status_t vkrdma_selftest(vkrdma_block_t *a, vkrdma_engine_t engine_a,
                             vkrdma_block_t *b, vkrdma_engine_t engine_b)
{
    uint8_t *buffers = calloc(2, VKRDMA_SELFTEST_LENGTH);
    vkrdma_copier_t copier;
    ucs_status_t status;

    if (buffers == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    vkrdma_copier_init(&copier, NULL);
    copier.internal = 1;
    status = vkrdma_selftest_pass(&copier, buffers, a, engine_a, b, engine_b);
    if (status == UCS_OK) {
        status = vkrdma_selftest_pass(&copier, buffers, b, engine_b, a,
                                      engine_a);
    }
    vkrdma_copier_cleanup(&copier);
    free(buffers);
    return status;
}
