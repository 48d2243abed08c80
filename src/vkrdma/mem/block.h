/*
 * A block is one allocation, in this process or imported from a peer. Each
 * copy engine opens its own view of it on first use, from the block's handle.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_BLOCK_H_
#define VKRDMA_BLOCK_H_

#include "base/gpu.h"
#include "mem/handle.h"

typedef struct vkrdma_block vkrdma_block_t;

/* Given by whoever made the block. */
typedef struct vkrdma_block_ops {
    /* A new close-on-exec fd for the handle, which the caller closes; -1 for a
     * type of handle that has none. Any thread may call it, at any time before
     * destroy. NULL if the handle's type is VKRDMA_HANDLE_NONE. */
    ucs_status_t (*export_fd)(vkrdma_block_t *block, int *fd_p);

    /* Free the memory and the structure. The views are already closed. */
    void (*destroy)(vkrdma_block_t *block);
} vkrdma_block_ops_t;

/* How a NIC reaches a block; see route.h. */
typedef struct vkrdma_block_route {
    atomic_int settled;
    vkrdma_route_t route;
    int hidden; /* The node has a NIC, which must not be asked */
    const char *refusals[VKRDMA_ROUTE_LAST];
} vkrdma_block_route_t;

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
    vkrdma_block_route_t nic;

    /* Private to block.c and window.c */
    pthread_mutex_t lock;
    void *_Atomic views[VKRDMA_ENGINE_LAST];
    atomic_uint refused; /* Engines that cannot reach it */
    struct {
        atomic_int users;
        atomic_int recent;
        atomic_int pause; /* Uses to skip after a failure to map */
        ucs_list_link_t link;
    } window;

    /* Private to share/: the block's entry in the table that peers read; or,
     * if it is imported, its owner */
    struct {
        void (*withdraw)(vkrdma_block_t *block); /* Before destroy */
        uint32_t slot;
        struct vkrdma_peer *owner;
    } shared;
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

/* For export_fd of a block that keeps one fd open: duplicate it. */
ucs_status_t vkrdma_block_dup_fd(int fd, int *fd_p);

static inline vkrdma_block_t *vkrdma_block_hold(vkrdma_block_t *block)
{
    atomic_fetch_add_explicit(&block->refcount, 1, memory_order_relaxed);
    return block;
}

/* Whether a NIC's writes to it may need a driver's flush before it is read. */
static inline int vkrdma_block_needs_flush(const vkrdma_block_t *block)
{
    return block->nic.settled && (block->nic.route != VKRDMA_ROUTE_STAGED) &&
           (block->nic.route != VKRDMA_ROUTE_VULKAN_DMABUF);
}

/* Drop a reference; NULL is ignored. The last one calls the drivers. */
VKRDMA_PRIVATE void vkrdma_block_put(vkrdma_block_t *block);

/* Open an engine's view into block->views. The caller holds the block's lock.
 */
ucs_status_t vkrdma_block_attach(vkrdma_block_t *block, vkrdma_engine_t engine);

/* An engine's view, opened on first use. It lasts as long as the block. The
 * window, which can be evicted, has window.h instead. */
ucs_status_t
vkrdma_block_view(vkrdma_block_t *block, vkrdma_engine_t engine, void **view_p);

/* Whether an engine is allowed and reaches the block, found by trying. */
ucs_status_t vkrdma_block_try(vkrdma_block_t *block, vkrdma_engine_t engine);

/* Find one engine that reaches the block, the native one for choice. */
ucs_status_t vkrdma_block_reach(vkrdma_block_t *block);

#endif
