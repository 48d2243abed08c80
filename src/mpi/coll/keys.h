/*
 * The way for ranks that can import each other's buffers: each does its share
 * of the call as one batch of work on them, for one turn on the GPU.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_KEYS_H_
#define VKRDMA_COLL_KEYS_H_

#include "task.h"

/* What has to pass through scratch goes in parts of this length. */
#define VKRDMA_COLL_KEYS_PART (32 * UCS_MBYTE)

typedef struct vkrdma_coll_keys vkrdma_coll_keys_t;

/* Grant this rank's buffers. NULL if they cannot be shared. */
vkrdma_coll_keys_t *vkrdma_coll_keys_create(const vkrdma_coll_task_t *task);

void vkrdma_coll_keys_destroy(vkrdma_coll_keys_t *keys);

/* Send and receive the keys, on the first stream. */
void vkrdma_coll_keys_exchange(vkrdma_coll_keys_t *keys,
                               vkrdma_coll_task_t *task);

/* Returns whether all that this rank needs could be imported. */
int vkrdma_coll_keys_open(vkrdma_coll_keys_t *keys, vkrdma_coll_task_t *task);

/* Start this rank's share of a pull, a push or a swap. */
void vkrdma_coll_keys_move(const vkrdma_coll_keys_t *keys,
                           vkrdma_coll_task_t *task);

/* Start to reduce this rank's slice from an offset on, and return the offset at
 * which that ends. With "hold", a part is reduced, and only into scratch. */
size_t vkrdma_coll_keys_reduce(const vkrdma_coll_keys_t *keys,
                               vkrdma_coll_task_t *task, size_t offset,
                               int hold);

#endif
