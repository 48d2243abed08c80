/*
 * A block is one allocation, in this process or imported from a peer.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_BLOCK_H_
#define VKRDMA_BLOCK_H_

#include "base/gpu.h"
#include "base/lock.h"
#include "mem/handle.h"

typedef struct vkrdma_block vkrdma_block_t;

/* Given by whoever made the block. */
typedef struct vkrdma_block_ops {
    /* A new close-on-exec fd for the handle, which the caller closes; -1 for a
     * type of handle that has none. Any thread may call it, at any time before
     * destroy. NULL if the handle's type is VKRDMA_HANDLE_NONE. */
    ucs_status_t (*export_fd)(vkrdma_block_t *block, int *fd_p);

    /* Free the memory and the structure. The slots are already released. */
    void (*destroy)(vkrdma_block_t *block);
} vkrdma_block_ops_t;

/* The layers above keep their state of a block in slots, which start as zeros.
 * They are released in this order. */
typedef enum {
    VKRDMA_SLOT_SHARE,
    VKRDMA_SLOT_CPU_WINDOW,
    VKRDMA_SLOT_VIEWS,
    VKRDMA_SLOT_ROUTE,
    VKRDMA_SLOT_LAST
} vkrdma_block_slot_id_t;

typedef struct vkrdma_block_slot {
    void (*release)(vkrdma_block_t *block); /* Before destroy; or NULL */
    char state[56];
} vkrdma_block_slot_t;

#define VKRDMA_BLOCK_STATE(_block, _slot, _type) \
    ({ \
        _Static_assert(sizeof(_type) <= sizeof((_block)->slots->state), \
                       "a layer's state must fit its slot"); \
        (_type *)(void *)(_block)->slots[_slot].state; \
    })

/* The first member of its maker's own structure. */
struct vkrdma_block {
    const vkrdma_block_ops_t *ops;
    atomic_uint refcount;
    vkrdma_gpu_t *gpu;
    vkrdma_kind_t kind;
    size_t size;
    vkrdma_engine_t native; /* Needs no import to reach the block */
    int imported;           /* It belongs to a peer */
    vkrdma_handle_t handle;
    /* Where the CPU reaches it at all times (VKRDMA_KIND_HOST), or NULL */
    void *host;
    /* What VKRDMA_ROUTE_RDMA_ADDRESS would register, or NULL */
    void *rdma_address;
    atomic_int needs_flush; /* A NIC's writes may not show until CUDA's flush */
    atomic_int single_use;  /* Not worth keeping once it is empty */
    vkrdma_lock_t lock;     /* For the slots' owners */
    vkrdma_block_slot_t slots[VKRDMA_SLOT_LAST];
};

/* Part of a block, or host memory. The pointers are references; see
 * vkrdma_span_hold(). */
typedef struct vkrdma_span {
    vkrdma_block_t *block; /* NULL for host memory */
    size_t offset;         /* In the block; for host memory, the address */
    size_t length;
    struct vkrdma_region *region; /* Keeps others out of that part; or NULL */
    atomic_uint *copies; /* Tells the memory's owner of the copy; or NULL */
} vkrdma_span_t;

/* Start a zeroed block with one reference. Fills the handle's GPU, kind and
 * size; the caller adds its type and details. */
void vkrdma_block_init(vkrdma_block_t *block, const vkrdma_block_ops_t *ops,
                       vkrdma_gpu_t *gpu, vkrdma_kind_t kind, size_t size,
                       vkrdma_engine_t native);

/* Make a block from a handle. On success it owns the fd, which may be -1. */
ucs_status_t vkrdma_block_from_handle(vkrdma_gpu_t *gpu,
                                      const vkrdma_handle_t *handle, int fd,
                                      vkrdma_block_t **block_p);

/* Whether it was made so. */
int vkrdma_block_is_from_handle(const vkrdma_block_t *block);

/* For export_fd of a block that keeps one fd open: duplicate it. */
ucs_status_t vkrdma_block_dup_fd(int fd, int *fd_p);

static inline vkrdma_block_t *vkrdma_block_hold(vkrdma_block_t *block)
{
    atomic_fetch_add_explicit(&block->refcount, 1, memory_order_relaxed);
    return block;
}

/* Drop a reference; NULL is ignored. The last one calls the drivers. */
VKRDMA_PRIVATE void vkrdma_block_put(vkrdma_block_t *block);

#endif
