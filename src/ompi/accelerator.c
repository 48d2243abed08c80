/*
 * The accelerator module on libvkrdma. Every copy is finished when it returns,
 * so streams are empty and events are complete. Open MPI sees one device.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "accelerator.h"
#include "mpi/stage.h"

#include <opal/constants.h>
#include <ucs/sys/stubs.h>

#include <stdlib.h>

/* Fill a slot with a function that returns OPAL_SUCCESS, which is 0. */
#define VKRDMA_ACCEL_SUCCEEDS(_slot) \
    ._slot = (__typeof__(vkrdma_accel_module._slot))(void (*)( \
            void))ucs_empty_function_return_zero

static int vkrdma_accel_result(ucs_status_t status)
{
    return (status == UCS_OK)            ? OPAL_SUCCESS :
           (status == UCS_ERR_NO_MEMORY) ? OPAL_ERR_OUT_OF_RESOURCE :
                                           OPAL_ERROR;
}

static int
vkrdma_accel_check_addr(const void *address, int *dev_id, uint64_t *flags)
{
    int on_device = !vkrdma_mpi_is_host_only() && vkrdma_mpi_is_device(address);

    *dev_id = on_device ? 0 : MCA_ACCELERATOR_NO_DEVICE_ID;
    *flags  = 0;
    return on_device;
}

static int
vkrdma_accel_create_stream(int dev_id, opal_accelerator_stream_t **stream_p)
{
    *stream_p = OBJ_NEW(opal_accelerator_stream_t);
    return (*stream_p != NULL) ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

static int
vkrdma_accel_create_event(int dev_id, opal_accelerator_event_t **event_p)
{
    *event_p = OBJ_NEW(opal_accelerator_event_t);
    return (*event_p != NULL) ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

/* Open MPI copies a buffer onto itself in some in-place collectives. */
static int vkrdma_accel_copy(int dst_id, int src_id, void *dst, const void *src,
                             size_t length,
                             opal_accelerator_transfer_type_t type)
{
    return ((dst == src) || (length == 0)) ?
                   OPAL_SUCCESS :
                   vkrdma_accel_result(vkrdma_memcpy(dst, src, length));
}

static int vkrdma_accel_copy_async(int dst_id, int src_id, void *dst,
                                   const void *src, size_t length,
                                   opal_accelerator_stream_t *stream,
                                   opal_accelerator_transfer_type_t type)
{
    return vkrdma_accel_copy(dst_id, src_id, dst, src, length, type);
}

static int vkrdma_accel_move(int dst_id, int src_id, void *dst, const void *src,
                             size_t length,
                             opal_accelerator_transfer_type_t type)
{
    size_t distance = labs(UCS_PTR_BYTE_DIFF(src, dst));
    ucs_status_t status;
    void *host;

    if ((distance == 0) || (distance >= length)) {
        return vkrdma_accel_copy(dst_id, src_id, dst, src, length, type);
    }

    host = malloc(length);
    if (host == NULL) {
        return OPAL_ERR_OUT_OF_RESOURCE;
    }

    status = vkrdma_memcpy(host, src, length);
    if (status == UCS_OK) {
        status = vkrdma_memcpy(dst, host, length);
    }
    free(host);
    return vkrdma_accel_result(status);
}

static int vkrdma_accel_alloc(int dev_id, void **address_p, size_t length)
{
    return vkrdma_accel_result(vkrdma_alloc(length, address_p));
}

static int vkrdma_accel_release(int dev_id, void *address)
{
    return vkrdma_accel_result(vkrdma_free(address));
}

static int vkrdma_accel_address_range(int dev_id, const void *address,
                                      void **base_p, size_t *length_p)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_RANGE};

    if ((vkrdma_query(address, &attr) != UCS_OK) || (attr.length == 0)) {
        return OPAL_ERR_BAD_PARAM;
    }

    *base_p   = attr.base;
    *length_p = attr.length;
    return OPAL_SUCCESS;
}

static int vkrdma_accel_get_device(int *dev_id)
{
    *dev_id = 0;
    return OPAL_SUCCESS;
}

/* The rest serves transports other than UCX, which cannot reach this memory. */
static int
vkrdma_accel_pci_attr(int dev_id, opal_accelerator_pci_attr_t *pci_attr)
{
    return OPAL_ERR_NOT_IMPLEMENTED;
}

static int vkrdma_accel_can_access_peer(int *access, int first, int second)
{
    *access = 0;
    return OPAL_SUCCESS;
}

static int vkrdma_accel_buffer_id(int dev_id, const void *address,
                                  opal_accelerator_buffer_id_t *id)
{
    return OPAL_ERR_NOT_IMPLEMENTED;
}

opal_accelerator_base_module_t vkrdma_accel_module = {
        .check_addr             = vkrdma_accel_check_addr,
        .create_stream          = vkrdma_accel_create_stream,
        .create_event           = vkrdma_accel_create_event,
        .mem_copy_async         = vkrdma_accel_copy_async,
        .mem_copy               = vkrdma_accel_copy,
        .mem_move               = vkrdma_accel_move,
        .mem_alloc              = vkrdma_accel_alloc,
        .mem_release            = vkrdma_accel_release,
        .get_address_range      = vkrdma_accel_address_range,
        .get_device             = vkrdma_accel_get_device,
        .get_device_pci_attr    = vkrdma_accel_pci_attr,
        .device_can_access_peer = vkrdma_accel_can_access_peer,
        .get_buffer_id          = vkrdma_accel_buffer_id,
        VKRDMA_ACCEL_SUCCEEDS(record_event),
        VKRDMA_ACCEL_SUCCEEDS(query_event),
        /* It is a hint; the library pins what it finds worth pinning. */
        VKRDMA_ACCEL_SUCCEEDS(host_register),
        VKRDMA_ACCEL_SUCCEEDS(host_unregister)};
