/*
 * The public calls that find an address, or a device, under the Vulkan layer.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/app_layer.h"

#include <errno.h>
#include <inttypes.h>

static ucs_status_t
vkrdma_vk_lookup_device(VkDevice handle, vkrdma_vk_layered_t **layered_p)
{
    vkrdma_layer_device_t *device = NULL;
    ucs_status_t status           = vkrdma_vk_layer_find(handle, &device);

    return (status == UCS_OK) ? vkrdma_vk_layer_attach(device, layered_p) :
                                status;
}

static ucs_status_t
vkrdma_vk_lookup_place(const vkrdma_layer_place_t *place, void **address_p)
{
    vkrdma_vk_layered_t *layered;
    ucs_status_t status;
    void *base;

    if (place->refusal != NULL) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "VkBuffer %p has no address: %s",
                           (void *)place->buffer, place->refusal);
    }

    status = vkrdma_vk_layer_attach(place->device, &layered);
    if (status == UCS_OK) {
        status = vkrdma_vk_layer_register(layered, &place->memory, &base);
    }
    if (status == UCS_OK) {
        *address_p = UCS_PTR_BYTE_OFFSET(base, place->offset);
    }
    return status;
}

ucs_status_t vkrdma_vk_device_get(VkDevice device, vkrdma_vk_device_h *device_p)
{
    vkrdma_vk_layered_t *layered;
    ucs_status_t status;

    VKRDMA_CHECK_ARG(device);
    VKRDMA_CHECK_ARG(device_p);
    status = vkrdma_vk_lookup_device(device, &layered);
    if (status == UCS_OK) {
        *device_p = layered->outer;
    }
    return status;
}

ucs_status_t
vkrdma_vk_buffer_address(VkDevice device, VkBuffer buffer, void **address_p)
{
    vkrdma_vk_layered_t *layered;
    vkrdma_layer_place_t place;
    ucs_status_t status;

    VKRDMA_CHECK_ARG(device);
    VKRDMA_CHECK_ARG(buffer);
    VKRDMA_CHECK_ARG(address_p);
    status = vkrdma_vk_lookup_device(device, &layered);
    if (status != UCS_OK) {
        return status;
    }

    if (!vkrdma_layer_find_buffer(layered->layer,
                                  vkrdma_vk_layer_buffer(layered, buffer),
                                  &place)) {
        return vkrdma_fail(UCS_ERR_NO_ELEM,
                           "VkBuffer %p has no address: it has been destroyed, "
                           "or is another device's",
                           (void *)buffer);
    }

    place.buffer = buffer; /* As the program knows it */
    return vkrdma_vk_lookup_place(&place, address_p);
}

ucs_status_t vkrdma_vk_translate(VkDevice device,
                                 VkDeviceAddress device_address,
                                 void **address_p)
{
    vkrdma_layer_device_t *only = NULL;
    vkrdma_layer_place_t place;
    ucs_status_t status;
    unsigned count;

    VKRDMA_CHECK_ARG(device_address);
    VKRDMA_CHECK_ARG(address_p);
    status = (device != NULL) ? vkrdma_vk_layer_find(device, &only) :
                                vkrdma_vk_layer_check();
    if (status != UCS_OK) {
        return status;
    }

    count = vkrdma_layer_find_address(only, device_address, &place);
    if (count == 0) {
        return vkrdma_fail(UCS_ERR_NO_ELEM,
                           "no live buffer has the device address 0x%" PRIx64
                           ": pass one that vkGetBufferDeviceAddress gave, "
                           "plus less than the buffer's size",
                           device_address);
    } else if (count > 1) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "%u devices have the device address 0x%" PRIx64
                           ": name the VkDevice",
                           count, device_address);
    }
    return vkrdma_vk_lookup_place(&place, address_p);
}

ucs_status_t vkrdma_vk_capture_begin(VkBufferUsageFlags usage)
{
    if (!vkrdma_layer_capture_begin(usage)) {
        return vkrdma_fail(UCS_ERR_BUSY,
                           "this thread is capturing buffers already: call "
                           "vkrdma_vk_capture_end() first");
    }
    return UCS_OK;
}

/* Nothing is written until all have an address. */
static ucs_status_t vkrdma_vk_capture_fill(const vkrdma_layer_place_t *places,
                                           size_t count,
                                           vkrdma_vk_captured_t *buffers)
{
    vkrdma_vk_captured_t *found = calloc(count + 1, sizeof(*found));
    ucs_status_t status         = UCS_OK;

    if (found == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a capture");
    }

    for (size_t i = 0; (i < count) && (status == UCS_OK); ++i) {
        found[i].device = places[i].device->handle;
        found[i].size   = places[i].size;
        found[i].usage  = places[i].usage;
        status          = vkrdma_vk_lookup_place(&places[i], &found[i].address);
    }

    for (size_t i = 0; (i < count) && (status == UCS_OK); ++i) {
        buffers[i] = found[i];
    }
    free(found);
    return status;
}

/* A device that shares nothing has no buffers on record. */
static ucs_status_t vkrdma_vk_capture_explain_none(void)
{
    VkDevice refused = vkrdma_layer_find_refused();
    vkrdma_layer_device_t *device;

    return (refused != NULL) ? vkrdma_vk_layer_find(refused, &device) :
                               vkrdma_vk_layer_check();
}

ucs_status_t vkrdma_vk_capture_end(vkrdma_vk_captured_t *buffers, size_t room,
                                   size_t *count_p)
{
    vkrdma_layer_place_t *places;
    ucs_status_t status;
    long count;

    count = vkrdma_layer_capture_end(&places);
    if (count == -ENOENT) {
        return vkrdma_fail(UCS_ERR_NO_ELEM,
                           "this thread is not capturing buffers: call "
                           "vkrdma_vk_capture_begin() first");
    } else if (count < 0) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a capture");
    }

    if ((buffers == NULL) || (count_p == NULL)) {
        status = UCS_OK;
    } else if (count == 0) {
        status = vkrdma_vk_capture_explain_none();
    } else if ((size_t)count > room) {
        status = vkrdma_fail(UCS_ERR_BUFFER_TOO_SMALL,
                             "%ld buffers were captured, and there is room for "
                             "%zu: give more, or capture a narrower usage",
                             count, room);
    } else {
        status = vkrdma_vk_capture_fill(places, count, buffers);
    }

    if ((status == UCS_OK) && (count_p != NULL)) {
        *count_p = count;
    }
    free(places);
    return status;
}
