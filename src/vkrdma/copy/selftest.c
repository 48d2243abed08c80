/*
 * Writing through one view and reading through another.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/selftest.h"

#include "copy/feed.h"

#include <stdlib.h>
#include <string.h>

/* Unaligned, and across the boundaries of several large pages */
#define VKRDMA_SELFTEST_OFFSET (UCS_MBYTE - (48 * UCS_KBYTE) + 3)
#define VKRDMA_SELFTEST_LENGTH (128 * UCS_KBYTE)

typedef struct {
    vkrdma_block_t *block;
    vkrdma_engine_t engine;
    vkrdma_feed_t *feed;
} vkrdma_selftest_side_t;

static ucs_status_t vkrdma_selftest_pass(uint8_t *buffers,
                                         vkrdma_selftest_side_t *writer,
                                         vkrdma_selftest_side_t *reader)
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

    status = vkrdma_feed_copy(&writer->feed, writer->engine,
                              (vkrdma_span_t){writer->block, offset, length},
                              (vkrdma_span_t){NULL, (uintptr_t)sent, length});
    if (status == UCS_OK) {
        status = vkrdma_feed_copy(&reader->feed, reader->engine,
                                  (vkrdma_span_t){NULL, (uintptr_t)seen,
                                                  length},
                                  (vkrdma_span_t){reader->block, offset,
                                                  length});
    }

    return ((status == UCS_OK) && (memcmp(sent, seen, length) != 0)) ?
                   UCS_ERR_UNSUPPORTED :
                   status;
}

ucs_status_t vkrdma_selftest(vkrdma_block_t *a, vkrdma_engine_t engine_a,
                             vkrdma_block_t *b, vkrdma_engine_t engine_b)
{
    uint8_t *buffers             = calloc(2, VKRDMA_SELFTEST_LENGTH);
    vkrdma_selftest_side_t first = {a, engine_a}, second = {b, engine_b};
    ucs_status_t status;

    if (buffers == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = vkrdma_selftest_pass(buffers, &first, &second);
    if (status == UCS_OK) {
        status = vkrdma_selftest_pass(buffers, &second, &first);
    }

    vkrdma_feed_close(first.feed);
    vkrdma_feed_close(second.feed);
    free(buffers);
    return status;
}
