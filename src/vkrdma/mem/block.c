/*
 * The life of a block.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mem/block.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A block that is known only by its handle. */
typedef struct {
    vkrdma_block_t super;
    int fd;
} vkrdma_fd_block_t;

void vkrdma_block_init(vkrdma_block_t *block, const vkrdma_block_ops_t *ops,
                       vkrdma_gpu_t *gpu, vkrdma_kind_t kind, size_t size,
                       vkrdma_engine_t native)
{
    block->ops         = ops;
    block->refcount    = 1;
    block->gpu         = gpu;
    block->kind        = kind;
    block->size        = size;
    block->native      = native;
    block->handle.size = size;
    block->handle.kind = kind;
    memcpy(block->handle.gpu_uuid, gpu->uuid, VKRDMA_UUID_SIZE);
    block->lock = (vkrdma_lock_t)VKRDMA_LOCK(BLOCK);
}

void vkrdma_block_put(vkrdma_block_t *block)
{
    unsigned slot;

    if ((block == NULL) || (atomic_fetch_sub(&block->refcount, 1) != 1)) {
        return;
    }

    for (slot = 0; slot < VKRDMA_SLOT_LAST; ++slot) {
        if (block->slots[slot].release != NULL) {
            block->slots[slot].release(block);
        }
    }
    block->ops->destroy(block);
}

ucs_status_t vkrdma_block_dup_fd(int fd, int *fd_p)
{
    int copy = (fd < 0) ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);

    if ((fd >= 0) && (copy < 0)) {
        return (errno == EBADF) ? UCS_ERR_INVALID_PARAM : UCS_ERR_EXCEEDS_LIMIT;
    }

    *fd_p = copy;
    return UCS_OK;
}

static ucs_status_t vkrdma_fd_block_export(vkrdma_block_t *block, int *fd_p)
{
    return vkrdma_block_dup_fd(ucs_derived_of(block, vkrdma_fd_block_t)->fd,
                               fd_p);
}

static void vkrdma_fd_block_destroy(vkrdma_block_t *block)
{
    vkrdma_fd_block_t *self = ucs_derived_of(block, vkrdma_fd_block_t);

    if (self->fd >= 0) {
        close(self->fd);
    }
    free(self);
}

int vkrdma_block_is_from_handle(const vkrdma_block_t *block)
{
    return block->ops->destroy == vkrdma_fd_block_destroy;
}

ucs_status_t vkrdma_block_from_handle(vkrdma_gpu_t *gpu,
                                      const vkrdma_handle_t *handle, int fd,
                                      vkrdma_block_t **block_p)
{
    static const vkrdma_block_ops_t ops = {
            .export_fd = vkrdma_fd_block_export,
            .destroy   = vkrdma_fd_block_destroy,
    };
    vkrdma_fd_block_t *self = calloc(1, sizeof(*self));

    if (self == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    vkrdma_block_init(&self->super, &ops, gpu, handle->kind, handle->size,
                      (handle->type == VKRDMA_HANDLE_VULKAN_FD) ?
                              VKRDMA_ENGINE_QUEUE :
                              VKRDMA_ENGINE_STREAM);
    self->super.handle = *handle;
    self->fd           = fd;
    *block_p           = &self->super;
    return UCS_OK;
}
