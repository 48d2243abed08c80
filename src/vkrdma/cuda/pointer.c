/*
 * Classifying a pointer by its attributes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/pointer.h"

#include <string.h>

/* The attributes, each with its field and the group that has the field. */
/* clang-format off */
#define VKRDMA_CUDA_ATTRIBUTES(_each) \
    _each(MEMORY_TYPE, memory_type, TYPE) \
    _each(IS_MANAGED, is_managed, TYPE) \
    _each(DEVICE_POINTER, device_pointer, TYPE) \
    _each(HOST_POINTER, host_pointer, TYPE) \
    _each(CONTEXT, context, OWNER) \
    _each(DEVICE_ORDINAL, device, OWNER) \
    _each(MEMPOOL_HANDLE, pool, OWNER) \
    _each(RANGE_START_ADDR, range_start, EXTENT) \
    _each(RANGE_SIZE, range_size, EXTENT) \
    _each(MAPPED, mapped, EXTENT) \
    _each(MAPPING_BASE_ADDR, mapping_base, EXTENT) \
    _each(MAPPING_SIZE, mapping_size, EXTENT) \
    _each(BUFFER_ID, buffer_id, IDS) \
    _each(MEMORY_BLOCK_ID, block_id, IDS) \
    _each(IS_LEGACY_CUDA_IPC_CAPABLE, legacy_ipc, SHARING) \
    _each(ALLOWED_HANDLE_TYPES, handle_types, SHARING) \
    _each(IS_GPU_DIRECT_RDMA_CAPABLE, gpudirect_rdma, SHARING) \
    _each(ACCESS_FLAGS, access_flags, SHARING) \
    _each(SYNC_MEMOPS, sync_memops, SHARING)
/* clang-format on */

#define VKRDMA_CUDA_ATTR_NAME(_name, _field, _group) \
    CU_POINTER_ATTRIBUTE_##_name,
#define VKRDMA_CUDA_ATTR_OUTPUT(_name, _field, _group) &attr->_field,
#define VKRDMA_CUDA_ATTR_REPORT(_name, _field, _group) \
    if (attr->field_mask & VKRDMA_CUDA_ATTR_FIELD_##_group) { \
        attr->_field = all._field; \
    }

void vkrdma_cuda_identify(CUdeviceptr pointer, vkrdma_cuda_identity_t *id)
{
    static CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                          CU_POINTER_ATTRIBUTE_CONTEXT,
                                          CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                          CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID};
    void *outputs[] = {&id->memory_type, &id->device, &id->context,
                       &id->buffer_id, &id->block_id};

    /* It fails, quickly, until somebody starts the driver. */
    if (vkrdma_cuda.cuPointerGetAttributes(ucs_static_array_size(names), names,
                                           outputs, pointer) != CUDA_SUCCESS) {
        memset(id, 0, sizeof(*id));
    }
}

ucs_status_t vkrdma_cuda_enter_owner(CUcontext context, int ordinal,
                                     vkrdma_cuda_scope_t *scope)
{
    vkrdma_cuda_device_t *device;

    if (context != NULL) {
        return vkrdma_cuda_enter_context(context, scope);
    }

    device = vkrdma_cuda_device_at(ordinal);
    return (device != NULL) ? vkrdma_cuda_enter(device, scope) :
                              UCS_ERR_NO_DEVICE;
}

int vkrdma_cuda_sync_pointer(CUdeviceptr pointer)
{
    unsigned value = 1;

    return VKRDMA_CUDA_TRY(cuPointerSetAttribute, &value,
                           CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, pointer) == UCS_OK;
}

static vkrdma_kind_t vkrdma_cuda_kind_of(const vkrdma_cuda_attr_t *attr)
{
    if (!attr->mapped) {
        return VKRDMA_KIND_HOST;
    } else if (attr->is_managed) {
        return VKRDMA_KIND_CUDA_MANAGED;
    } else if (attr->memory_type == CU_MEMORYTYPE_HOST) {
        return VKRDMA_KIND_CUDA_PINNED;
    } else if (attr->pool != NULL) {
        return VKRDMA_KIND_CUDA_POOL;
    } else if (attr->context == NULL) {
        return VKRDMA_KIND_CUDA_VMM;
    } else if (attr->legacy_ipc || attr->gpudirect_rdma) {
        return VKRDMA_KIND_CUDA_MALLOC;
    }

    return VKRDMA_KIND_CUDA_EXTERNAL;
}

void vkrdma_cuda_classify(CUdeviceptr pointer, vkrdma_cuda_attr_t *attr)
{
    static CUpointer_attribute names[] = {
            VKRDMA_CUDA_ATTRIBUTES(VKRDMA_CUDA_ATTR_NAME)};
    void *outputs[] = {VKRDMA_CUDA_ATTRIBUTES(VKRDMA_CUDA_ATTR_OUTPUT)};

    /* The driver writes some flags as one byte, and nothing if it fails. */
    *attr = (vkrdma_cuda_attr_t){.device = -1};
    VKRDMA_CUDA_TRY(cuPointerGetAttributes, ucs_static_array_size(names), names,
                    outputs, pointer);
    attr->kind = vkrdma_cuda_kind_of(attr);
}

vkrdma_kind_t vkrdma_cuda_host_kind(const void *address)
{
    vkrdma_cuda_identity_t id;

    if (!vkrdma_cuda_load()) {
        return VKRDMA_KIND_HOST;
    }

    vkrdma_cuda_identify((uintptr_t)address, &id);
    return (id.memory_type == CU_MEMORYTYPE_HOST) ? VKRDMA_KIND_CUDA_PINNED :
                                                    VKRDMA_KIND_HOST;
}

ucs_status_t vkrdma_cuda_query(const void *pointer, vkrdma_cuda_attr_t *attr)
{
    vkrdma_cuda_identity_t id;
    vkrdma_cuda_scope_t scope;
    vkrdma_cuda_attr_t all;
    int entered;

    VKRDMA_CHECK_ARG(attr);
    if (!vkrdma_cuda_load()) {
        return vkrdma_cuda_no_driver(__func__);
    }

    vkrdma_cuda_identify((uintptr_t)pointer, &id);
    entered = (id.memory_type != 0) &&
              (vkrdma_cuda_enter_owner(id.context, id.device, &scope) ==
               UCS_OK);
    vkrdma_cuda_classify((uintptr_t)pointer, &all);
    if (entered) {
        vkrdma_cuda_leave(&scope);
    }

    VKRDMA_CUDA_ATTRIBUTES(VKRDMA_CUDA_ATTR_REPORT)
    if (attr->field_mask & VKRDMA_CUDA_ATTR_FIELD_TYPE) {
        attr->kind = all.kind;
    }

    return UCS_OK;
}
