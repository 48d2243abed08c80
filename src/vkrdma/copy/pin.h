/*
 * A cache of the application's host memory, pinned so that an engine can use
 * it in place.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_PIN_H_
#define VKRDMA_PIN_H_

#include "copy/engine.h"

/* Turn a span of host memory into a span of a block that the engine reaches.
 * It is left alone where a bounce buffer must do. */
void vkrdma_pin(vkrdma_engine_t engine, vkrdma_gpu_t *gpu, vkrdma_span_t *span);

#endif
