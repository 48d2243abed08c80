/*
 * Importing blocks for shaders.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/storage.h"

#include "vulkan/alias.h"
#include "vulkan/own_block.h"

/* A tenant with no buffer remembers that its device refused the block. */
typedef struct {
    vkrdma_vk_tenant_t super;
    vkrdma_vk_memory_t memory;
} vkrdma_vk_storage_import_t;

typedef struct {
    vkrdma_block_t *block;
    vkrdma_vk_storage_import_t own, lent;
} vkrdma_vk_storage_t;

static void
vkrdma_vk_storage_end(vkrdma_vk_tenant_t *tenant, vkrdma_vk_compute_t *compute)
{
    vkrdma_vk_memory_free(
            &ucs_derived_of(tenant, vkrdma_vk_storage_import_t)->memory);
}

static ucs_status_t vkrdma_vk_storage_import(vkrdma_vk_storage_import_t *import,
                                             vkrdma_vk_compute_t *compute,
                                             vkrdma_block_t *block)
{
    ucs_status_t status = vkrdma_vk_import_storage(compute->context, block,
                                                   &import->memory);

    if ((status == UCS_OK) &&
        (import->memory.buffer_size < vkrdma_vk_storage_size(block))) {
        status = UCS_ERR_UNSUPPORTED;
    }

    if (status != UCS_OK) {
        vkrdma_vk_memory_free(&import->memory);
    }

    if ((status == UCS_OK) || (status == UCS_ERR_UNSUPPORTED)) {
        import->super.end = vkrdma_vk_storage_end;
        vkrdma_vk_tenant_join(&import->super, compute);
    }
    return status;
}

ucs_status_t vkrdma_vk_storage_get(void *view, vkrdma_vk_compute_t *compute,
                                   const vkrdma_vk_memory_t **memory_p)
{
    vkrdma_vk_storage_t *self        = view;
    const vkrdma_vk_memory_t *native = vkrdma_vk_block_memory(self->block);
    vkrdma_vk_storage_import_t *import;

    if ((native != NULL) && (native->context == compute->context)) {
        *memory_p = native;
        return UCS_OK;
    }

    import    = compute->context->is_applications ? &self->lent : &self->own;
    *memory_p = &import->memory;
    if (import->super.compute == NULL) {
        return vkrdma_vk_storage_import(import, compute, self->block);
    }

    vkrdma_assert(import->super.compute == compute);
    return (import->memory.buffer != VK_NULL_HANDLE) ? UCS_OK :
                                                       UCS_ERR_UNSUPPORTED;
}

void vkrdma_vk_storage_prepare(vkrdma_block_t *block)
{
    const vkrdma_vk_physical_t *physical;

    vkrdma_vk_alias_prepare(block);
    if (vkrdma_vk_is_dedicated(block) &&
        ((physical = vkrdma_vk_physical_of(block->gpu)) != NULL)) {
        (void)vkrdma_vk_may_alias(physical, VKRDMA_VK_ALIAS_UNDEDICATED);
    }
}

static ucs_status_t
vkrdma_vk_storage_attempt(vkrdma_vk_compute_t *compute, void *view)
{
    const vkrdma_vk_memory_t *memory;

    return vkrdma_vk_storage_get(view, compute, &memory);
}

ucs_status_t vkrdma_vk_storage_attach(vkrdma_block_t *block, void **view_p)
{
    vkrdma_lock_t *lock = vkrdma_vk_compute_lock(block->gpu);
    vkrdma_vk_storage_t *self;
    ucs_status_t status;

    if ((block->kind != VKRDMA_KIND_VULKAN) &&
        (block->handle.type != VKRDMA_HANDLE_CUDA_FD)) {
        return UCS_ERR_UNSUPPORTED;
    }

    self = calloc(1, sizeof(*self));
    if (self == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    self->block = block;
    vkrdma_lock(lock);
    status = vkrdma_vk_compute_try(block->gpu, vkrdma_vk_storage_attempt, self);
    vkrdma_unlock(lock);
    if (status != UCS_OK) {
        vkrdma_vk_storage_detach(block, self);
        return status;
    }

    *view_p = self;
    return UCS_OK;
}

void vkrdma_vk_storage_detach(vkrdma_block_t *block, void *view)
{
    vkrdma_lock_t *lock       = vkrdma_vk_compute_lock(block->gpu);
    vkrdma_vk_storage_t *self = view;

    vkrdma_lock(lock);
    vkrdma_vk_tenant_leave(&self->own.super);
    vkrdma_vk_tenant_leave(&self->lent.super);
    vkrdma_unlock(lock);
    free(self);
}
