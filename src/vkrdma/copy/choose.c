/*
 * Ranking the engines by size, direction and the kinds of the two sides.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/choose.h"

#include "copy/tune.h"

/* How many more copies a queue makes in the time that it takes for one */
#define VKRDMA_CHOOSE_BATCH_GAIN 8

/* Below this fraction of stream_min a copy is no quicker on the stream. */
#define VKRDMA_CHOOSE_STREAM_SHARE 32

#define VKRDMA_ORDER(_a, _b, _c, _d, _e) \
    { \
        VKRDMA_ENGINE_##_a, VKRDMA_ENGINE_##_b, VKRDMA_ENGINE_##_c, \
                VKRDMA_ENGINE_##_d, VKRDMA_ENGINE_##_e \
    }

enum {
    VKRDMA_SMALL,
    VKRDMA_SMALL_CUDA,
    VKRDMA_MEDIUM,
    VKRDMA_LARGE
};

static const uint8_t vkrdma_orders[][VKRDMA_ORDER_LENGTH] = {
        [VKRDMA_SMALL]      = VKRDMA_ORDER(WINDOW, QUEUE, STREAM, RELAY, NIC),
        [VKRDMA_SMALL_CUDA] = VKRDMA_ORDER(WINDOW, STREAM, QUEUE, RELAY, NIC),
        [VKRDMA_MEDIUM]     = VKRDMA_ORDER(QUEUE, STREAM, RELAY, NIC, WINDOW),
        [VKRDMA_LARGE]      = VKRDMA_ORDER(STREAM, QUEUE, RELAY, NIC, WINDOW),
};

static const vkrdma_tuning_t *vkrdma_choose_tuning(const vkrdma_block_t *block)
{
    /* Measuring starts Vulkan, which only memory with an fd can use. */
    if ((block->handle.type == VKRDMA_HANDLE_VULKAN_FD) ||
        (block->handle.type == VKRDMA_HANDLE_CUDA_FD)) {
        vkrdma_tune(block->gpu);
    }
    return block->gpu->tuning;
}

static int vkrdma_choose_is_own_cuda(const vkrdma_block_t *block)
{
    return (block == NULL) ||
           ((block->native == VKRDMA_ENGINE_STREAM) && !block->imported);
}

const uint8_t *vkrdma_choose(const vkrdma_span_t *dst, const vkrdma_span_t *src,
                             size_t backlog, size_t batch)
{
    size_t length = src->length;
    /* A batch shares the start of a queue, but not its cost for each copy. */
    size_t total = ucs_max(length,
                           ucs_min(batch, length * VKRDMA_CHOOSE_BATCH_GAIN));
    int small, cuda;

    small = ((src->block == NULL) ||
             (total <= vkrdma_choose_tuning(src->block)->window_read_max)) &&
            ((dst->block == NULL) ||
             (total <= vkrdma_choose_tuning(dst->block)->window_write_max));

    /* With no peer involved, CUDA's own memory goes fastest by CUDA. */
    cuda = vkrdma_choose_is_own_cuda(dst->block) &&
           vkrdma_choose_is_own_cuda(src->block);
    if (small) {
        return vkrdma_orders[cuda ? VKRDMA_SMALL_CUDA : VKRDMA_SMALL];
    }

    /* The stream is several times faster within video memory, but may have to
     * wait for the GPU to switch contexts. A backlog shares that one wait. */
    if (cuda || ((dst->block != NULL) && (src->block != NULL) &&
                 ((length + backlog) >= dst->block->gpu->tuning->stream_min) &&
                 (length >= (dst->block->gpu->tuning->stream_min /
                             VKRDMA_CHOOSE_STREAM_SHARE)))) {
        return vkrdma_orders[VKRDMA_LARGE];
    }
    return vkrdma_orders[VKRDMA_MEDIUM];
}
