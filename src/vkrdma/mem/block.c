/*
 * The life of a block and of its views.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/config.h"
#include "mem/driver.h"
#include "base/service.h"
#include "copy/cpu_window.h"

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

const vkrdma_driver_t *vkrdma_drivers[VKRDMA_DRIVER_LAST];
const vkrdma_engine_ops_t *vkrdma_engines[VKRDMA_ENGINE_LAST];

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
    pthread_mutex_init(&block->lock, NULL);
    ucs_list_head_init(&block->window.link);
}

void vkrdma_block_put(vkrdma_block_t *block)
{
    unsigned engine;

    if ((block == NULL) || (atomic_fetch_sub(&block->refcount, 1) != 1)) {
        return;
    }

    if (block->shared.withdraw != NULL) {
        block->shared.withdraw(block);
    }

    vkrdma_cpu_window_forget(block);
    for (engine = 0; engine < VKRDMA_ENGINE_LAST; ++engine) {
        if (block->views[engine] != NULL) {
            vkrdma_engines[engine]->detach(block, block->views[engine]);
        }
    }

    pthread_mutex_destroy(&block->lock);
    block->ops->destroy(block);
}

ucs_status_t vkrdma_block_attach(vkrdma_block_t *block, vkrdma_engine_t engine)
{
    static atomic_int has_run[VKRDMA_ENGINE_LAST];
    ucs_status_t status = UCS_ERR_UNSUPPORTED;
    void *view;

    if (vkrdma_engines[engine] != NULL) {
        status = vkrdma_engines[engine]->attach(block, &view);
    }

    if (status == UCS_OK) {
        block->views[engine] = view;
        /* The service thread closes views, and may be older than the driver. */
        if (!atomic_exchange(&has_run[engine], 1)) {
            vkrdma_service_stop_first();
        }
    } else if (status == UCS_ERR_UNSUPPORTED) {
        block->refused |= VKRDMA_BIT(engine);
    }
    return status;
}

ucs_status_t
vkrdma_block_view(vkrdma_block_t *block, vkrdma_engine_t engine, void **view_p)
{
    ucs_status_t status = UCS_OK;

    if (ucs_unlikely(block->views[engine] == NULL)) {
        if (block->refused & VKRDMA_BIT(engine)) {
            return UCS_ERR_UNSUPPORTED;
        }

        pthread_mutex_lock(&block->lock);
        if (block->views[engine] == NULL) {
            status = vkrdma_block_attach(block, engine);
        }
        pthread_mutex_unlock(&block->lock);
        if (status != UCS_OK) {
            return status;
        }
    }

    *view_p = block->views[engine];
    return UCS_OK;
}

ucs_status_t vkrdma_block_try(vkrdma_block_t *block, vkrdma_engine_t engine)
{
    const vkrdma_cpu_window_view_t *window;
    ucs_status_t status;
    void *view;

    if (!(vkrdma_config.engines & VKRDMA_BIT(engine))) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (engine != VKRDMA_ENGINE_WINDOW) {
        return vkrdma_block_view(block, engine, &view);
    }

    status = vkrdma_cpu_window_enter(block, &window);
    if (status == UCS_OK) {
        vkrdma_cpu_window_leave(block);
    }
    return status;
}

ucs_status_t vkrdma_block_reach(vkrdma_block_t *block)
{
    ucs_status_t status = vkrdma_block_try(block, block->native);
    unsigned engine;

    for (engine = 0;
         (engine < VKRDMA_ENGINE_LAST) && (status == UCS_ERR_UNSUPPORTED);
         ++engine) {
        status = vkrdma_block_try(block, engine);
    }
    return status;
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
