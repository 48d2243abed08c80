/*
 * Keeping the region table in step with the application's CUDA allocations.
 * Nothing tells us of a free, so every use checks the allocation's identity.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/detect.h"

#include "alloc.h"
#include "base/service.h"
#include "cuda/memory.h"
#include "cuda/order.h"
#include "cuda/pointer.h"

/* Publishing is tried again after clearing the way, against other threads. */
#define VKRDMA_CUDA_PUBLISH_TRIES 8

/* What a new region finds in its place. */
typedef struct vkrdma_cuda_clash {
    const vkrdma_cuda_memory_t *memory;
    vkrdma_region_t *same; /* Published by another thread */
} vkrdma_cuda_clash_t;

static vkrdma_cuda_memory_t *vkrdma_cuda_detected(vkrdma_region_t *region)
{
    return (region->origin == VKRDMA_REGION_DETECTED) ?
                   vkrdma_cuda_memory_of(region->block) :
                   NULL;
}

static void vkrdma_cuda_sweep_region(vkrdma_region_t *region, void *arg)
{
    const vkrdma_cuda_memory_t *memory = vkrdma_cuda_detected(region);

    if ((memory != NULL) && !vkrdma_cuda_memory_is_live(memory)) {
        vkrdma_region_retire(region);
    }
}

/* Makes peers, NICs and Vulkan let go of memory that has been freed. */
static void vkrdma_cuda_sweep(vkrdma_service_task_t *task)
{
    vkrdma_region_foreach(NULL, SIZE_MAX, vkrdma_cuda_sweep_region, NULL);
}

static void vkrdma_cuda_settle_clash(vkrdma_region_t *region, void *arg)
{
    const vkrdma_cuda_memory_t *old = vkrdma_cuda_detected(region);
    vkrdma_cuda_clash_t *clash      = arg;

    if (old == NULL) {
        return;
    } else if ((old->attr.buffer_id == clash->memory->attr.buffer_id) &&
               (old->pointer == clash->memory->pointer)) {
        clash->same = vkrdma_region_hold(region);
    } else {
        vkrdma_region_retire(region);
    }
}

static ucs_status_t
vkrdma_cuda_publish(vkrdma_cuda_memory_t *memory, vkrdma_region_t **region_p)
{
    static vkrdma_service_task_t sweep = {.run = vkrdma_cuda_sweep};
    vkrdma_cuda_clash_t clash          = {.memory = memory};
    const vkrdma_cuda_attr_t *attr     = &memory->attr;
    vkrdma_block_t *block              = &memory->super.super;
    vkrdma_region_params_t params      = {
                 .block     = block,
                 .length    = block->size,
                 .address   = (void *)memory->super.view.pointer,
                 .origin    = VKRDMA_REGION_DETECTED,
                 .continues = (attr->kind == VKRDMA_KIND_CUDA_VMM)};
    ucs_status_t status;
    unsigned tries;

    status = vkrdma_service_repeat(&sweep);
    if (status != UCS_OK) {
        return status;
    }

    for (tries = 0; tries < VKRDMA_CUDA_PUBLISH_TRIES; ++tries) {
        status = vkrdma_publish(params, 0, region_p);
        if (status != UCS_ERR_ALREADY_EXISTS) {
            return status;
        }

        vkrdma_region_foreach(params.address, params.length,
                              vkrdma_cuda_settle_clash, &clash);
        if (clash.same != NULL) {
            *region_p = clash.same;
            return UCS_OK;
        }
    }

    return vkrdma_fail(UCS_ERR_INVALID_ADDR,
                       "CUDA memory %p overlaps memory that is still "
                       "registered: release that before its address is reused",
                       params.address);
}

static ucs_status_t vkrdma_cuda_discover(CUdeviceptr pointer,
                                         const vkrdma_cuda_identity_t *id,
                                         vkrdma_region_t **region_p)
{
    vkrdma_cuda_memory_t *memory;
    vkrdma_cuda_scope_t scope;
    ucs_status_t status;

    status = vkrdma_cuda_enter_owner(id->context, id->device, &scope);
    if (status != UCS_OK) {
        return vkrdma_fail(status,
                           "the context of CUDA memory 0x%llx cannot be used: "
                           "keep it until its transfers have ended",
                           pointer);
    }

    status = vkrdma_cuda_memory_create(pointer, &memory);
    vkrdma_cuda_leave(&scope);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_cuda_publish(memory, region_p);
    vkrdma_block_put(&memory->super.super);
    return status;
}

/* cuMemSetAccess changes no identifier, so protected memory is asked again. */
static int vkrdma_cuda_access_holds(const vkrdma_cuda_memory_t *memory)
{
    vkrdma_cuda_attr_t attr = {.field_mask = VKRDMA_CUDA_ATTR_FIELD_SHARING};

    return ucs_likely(memory->attr.access_flags ==
                      CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE) ||
           ((vkrdma_cuda_query((void *)memory->pointer, &attr) == UCS_OK) &&
            (attr.access_flags == memory->attr.access_flags));
}

static int vkrdma_cuda_describes(const vkrdma_cuda_memory_t *memory,
                                 const vkrdma_cuda_identity_t *id)
{
    /* One allocation from a pool may lie in several physical blocks. */
    return (id->buffer_id == memory->attr.buffer_id) &&
           ((id->block_id == memory->attr.block_id) ||
            (memory->attr.kind != VKRDMA_KIND_CUDA_VMM)) &&
           vkrdma_cuda_access_holds(memory);
}

ucs_status_t vkrdma_cuda_detect(const void *address, vkrdma_region_t *cached,
                                vkrdma_region_t **region_p)
{
    vkrdma_cuda_memory_t *memory;
    vkrdma_cuda_identity_t id;
    ucs_status_t status;

    if (!vkrdma_cuda_load()) {
        return UCS_ERR_NO_ELEM;
    }

    vkrdma_cuda_identify((uintptr_t)address, &id);
    if ((cached != NULL) &&
        vkrdma_cuda_describes(vkrdma_cuda_detected(cached), &id)) {
        *region_p = vkrdma_region_hold(cached);
    } else {
        if (cached != NULL) {
            vkrdma_region_retire(cached);
        }

        if ((id.memory_type == 0) || (id.memory_type == CU_MEMORYTYPE_HOST)) {
            return UCS_ERR_NO_ELEM;
        }

        status = vkrdma_cuda_discover((uintptr_t)address, &id, region_p);
        if (status != UCS_OK) {
            return status;
        }
    }

    memory = vkrdma_cuda_detected(*region_p);
    if (ucs_unlikely(!memory->ordered)) {
        vkrdma_cuda_order(memory);
    }

    return UCS_OK;
}
