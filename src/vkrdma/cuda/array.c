/*
 * Publishing the mapped parts of arrays as a region.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/array.h"

#include "alloc.h"

#include <stdlib.h>

static void vkrdma_cuda_array_destroy(vkrdma_block_t *block)
{
    vkrdma_cuda_array_t *array = (vkrdma_cuda_array_t *)block;

    vkrdma_cuda_boxes_cleanup(&array->boxes);
    free(array);
}

/* The device that the first entry names, if an entry agrees with that. */
static vkrdma_cuda_device_t *
vkrdma_cuda_entry_device(const CUarrayMapInfo *list, unsigned index)
{
    const CUarrayMapInfo *info = &list[index];
    unsigned mask              = info->deviceBitMask;
    CUmemAllocationProp pool;
    int ordinal;

    if (!ucs_is_pow2(mask) || (mask != list[0].deviceBitMask)) {
        return NULL;
    }

    ordinal = __builtin_ctz(mask);
    if ((info->memOperationType == CU_MEM_OPERATION_TYPE_MAP) &&
        (info->memHandle.memHandle != 0) &&
        (VKRDMA_CUDA_TRY(cuMemGetAllocationPropertiesFromHandle, &pool,
                         info->memHandle.memHandle) == UCS_OK) &&
        (pool.location.id != ordinal)) {
        return NULL;
    }

    return vkrdma_cuda_device_at(ordinal);
}

static ucs_status_t
vkrdma_cuda_read_list(const vkrdma_cuda_array_params_t *params,
                      vkrdma_cuda_boxes_t *boxes,
                      vkrdma_cuda_device_t **device_p)
{
    vkrdma_cuda_scope_t scope;
    ucs_status_t status;
    unsigned i;

    for (i = 0; i < params->count; ++i) {
        *device_p = vkrdma_cuda_entry_device(params->map_info, i);
        if (*device_p == NULL) {
            return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                               "vkrdma_cuda_array_register: map_info[%u]: "
                               "deviceBitMask is 0x%x but must be the one bit "
                               "of the tile pool's device, in every entry",
                               i, params->map_info[i].deviceBitMask);
        }

        if (vkrdma_cuda_enter(*device_p, &scope) != UCS_OK) {
            return vkrdma_cuda_no_context((*device_p)->gpu);
        }

        status = vkrdma_cuda_boxes_apply(boxes, &params->map_info[i], i);
        vkrdma_cuda_leave(&scope);
        if (status != UCS_OK) {
            return status;
        }
    }

    return UCS_OK;
}

static ucs_status_t
vkrdma_cuda_array_create(const vkrdma_cuda_array_params_t *params,
                         vkrdma_block_t **block_p)
{
    static const vkrdma_block_ops_t ops = {
            .destroy = vkrdma_cuda_array_destroy};
    vkrdma_cuda_array_t *array   = calloc(1, sizeof(*array));
    vkrdma_cuda_device_t *device = NULL;
    ucs_status_t status;
    size_t size;

    if (array == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY,
                           "out of host memory to describe an array");
    }

    array->lock = (vkrdma_lock_t)VKRDMA_LOCK(LEAF);
    status      = vkrdma_cuda_read_list(params, &array->boxes, &device);
    if (status != UCS_OK) {
        goto err_destroy;
    }

    size = vkrdma_cuda_boxes_finish(&array->boxes);
    if (size == 0) {
        status = vkrdma_fail(UCS_ERR_INVALID_PARAM,
                             "vkrdma_cuda_array_register: the list leaves "
                             "nothing mapped: include the entries that map");
        goto err_destroy;
    }

    vkrdma_cuda_block_init(&array->super, &ops, device, VKRDMA_KIND_CUDA_ARRAY,
                           0, size);
    *block_p = &array->super.super;
    return UCS_OK;

err_destroy:
    vkrdma_cuda_array_destroy(&array->super.super);
    return status;
}

ucs_status_t
vkrdma_cuda_array_register(const vkrdma_cuda_array_params_t *params,
                           void **address_p, size_t *length_p)
{
    vkrdma_region_params_t region_params = {.origin = VKRDMA_REGION_REGISTERED};
    vkrdma_region_t *region;
    ucs_status_t status;

    VKRDMA_CHECK_ARG(params);
    VKRDMA_CHECK_ARG(params->map_info);
    VKRDMA_CHECK_ARG(params->count);
    VKRDMA_CHECK_ARG(address_p);
    VKRDMA_CHECK_ARG(length_p);
    status = vkrdma_cuda_start(__func__);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_cuda_array_create(params, &region_params.block);
    if (status != UCS_OK) {
        return status;
    }

    region_params.length = region_params.block->size;
    status               = vkrdma_publish(region_params, 0, &region);
    vkrdma_block_put(region_params.block);
    if (status != UCS_OK) {
        return status;
    }

    *address_p = region->address;
    *length_p  = region->length;
    vkrdma_region_put(region);
    return UCS_OK;
}
