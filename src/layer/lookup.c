/*
 * The layer's answers to libvkrdma.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "state.h"

#include <errno.h>

/* A captured buffer, while it is being put in order. */
typedef struct {
    uint64_t serial;
    layer_device_t *device;
    VkBuffer handle;
} layer_catch_t;

int vkrdma_layer_is_active(void)
{
    int is_active;

    layer_lock();
    is_active = layer.is_active;
    layer_unlock();
    return is_active;
}

vkrdma_layer_device_t *vkrdma_layer_find_device(VkDevice handle)
{
    vkrdma_layer_device_t *found = NULL;

    layer_lock();
    for (layer_node_t *node = layer.devices; node != NULL; node = node->next) {
        if (layer_device_at(node)->super.handle == handle) {
            found = &layer_device_at(node)->super;
        }
    }
    layer_unlock();
    return found;
}

VkDevice vkrdma_layer_find_refused(void)
{
    const layer_device_t *device;
    VkDevice found = NULL;

    layer_lock();
    for (layer_node_t *node = layer.devices; node != NULL; node = node->next) {
        device = layer_device_at(node);
        if ((device->super.refusal != NULL) && !device->instance->is_own) {
            found = device->super.handle;
        }
    }
    layer_unlock();
    return found;
}

vkrdma_layer_device_t *vkrdma_layer_device_of(const void *dispatchable)
{
    return (vkrdma_layer_device_t *)layer_device_of(dispatchable);
}

void vkrdma_layer_probe_begin(void)
{
    layer_thread.is_probing = 1;
    layer_thread.probed     = 0;
}

uint64_t vkrdma_layer_probe_end(void)
{
    layer_thread.is_probing = 0;
    return layer_thread.probed;
}

void vkrdma_layer_carry(void *structure)
{
    layer_thread.carried = structure;
}

/* With the lock, for a live buffer. */
static vkrdma_layer_place_t
layer_place_of(layer_device_t *device, VkBuffer handle, VkDeviceSize start)
{
    const layer_buffer_t *buffer = layer_buffer_find(device, handle);
    const layer_memory_t *memory = layer_memory_find(device, buffer->memory);
    vkrdma_layer_place_t place = {&device->super, handle, buffer->size - start,
                                  buffer->usage};

    if (buffer->refusal != NULL) {
        place.refusal = buffer->refusal;
    } else if (buffer->memory == VK_NULL_HANDLE) {
        place.refusal = "it is not bound to memory; call vkBindBufferMemory "
                        "first";
    } else if ((memory == NULL) || (memory->serial != buffer->memory_serial)) {
        place.refusal = "its memory has been freed";
    } else {
        place.refusal = memory->refusal;
        place.memory  = memory->super;
        place.offset  = buffer->offset + start;
    }
    return place;
}

int vkrdma_layer_find_buffer(vkrdma_layer_device_t *device, VkBuffer buffer,
                             vkrdma_layer_place_t *place_p)
{
    layer_device_t *self = (layer_device_t *)device;
    int is_live;

    layer_lock();
    is_live = (layer_buffer_find(self, buffer) != NULL);
    if (is_live) {
        *place_p = layer_place_of(self, buffer, 0);
    }
    layer_unlock();
    return is_live;
}

/* Buffers that share a device address share the memory too, so any will do. A
 * buffer whose memory is gone may have lost its addresses to another. */
static int layer_find_address_on(layer_device_t *device,
                                 VkDeviceAddress address,
                                 vkrdma_layer_place_t *place_p)
{
    layer_buffer_t buffer;
    uint64_t handle;
    int found = 0;

    kh_foreach (&device->buffers, handle, buffer, {
        if ((buffer.device_address != 0) &&
            ((address - buffer.device_address) < buffer.size) &&
            (!found || (place_p->refusal != NULL))) {
            *place_p = layer_place_of(device, (VkBuffer)handle,
                                      address - buffer.device_address);
            found    = 1;
        }
    })
        ;
    return found;
}

unsigned vkrdma_layer_find_address(vkrdma_layer_device_t *device,
                                   VkDeviceAddress address,
                                   vkrdma_layer_place_t *place_p)
{
    unsigned count = 0;

    layer_lock();
    for (layer_node_t *node = layer.devices; node != NULL; node = node->next) {
        if ((device == NULL) || (device == &layer_device_at(node)->super)) {
            count += layer_find_address_on(layer_device_at(node), address,
                                           place_p);
        }
    }
    layer_unlock();
    return count;
}

void *
vkrdma_layer_get_address(vkrdma_layer_device_t *device, VkDeviceMemory memory)
{
    const layer_memory_t *record;
    void *address;

    layer_lock();
    record  = layer_memory_find((layer_device_t *)device, memory);
    address = (record != NULL) ? record->super.address : NULL;
    layer_unlock();
    return address;
}

void vkrdma_layer_set_address(vkrdma_layer_device_t *device,
                              VkDeviceMemory memory, void *address)
{
    layer_memory_t *record;

    layer_lock();
    record = layer_memory_find((layer_device_t *)device, memory);
    if (record != NULL) {
        record->super.address = address;
    }
    layer_unlock();

    if (record == NULL) {
        device->client->release(address); /* Another thread has freed it */
    }
}

int vkrdma_layer_capture_begin(VkBufferUsageFlags usage)
{
    if (layer_thread.capture != 0) {
        return 0;
    }

    layer_lock();
    layer_thread.capture = ++layer.serial;
    layer_unlock();
    layer_thread.capture_usage = usage;
    return 1;
}

/* Count the buffers of this thread's capture, and list them if asked. */
static size_t layer_capture_list(layer_catch_t *list)
{
    layer_device_t *device;
    layer_buffer_t buffer;
    size_t count = 0;
    uint64_t handle;

    for (layer_node_t *node = layer.devices; node != NULL; node = node->next) {
        device = layer_device_at(node);
        kh_foreach (&device->buffers, handle, buffer, {
            if ((buffer.capture == layer_thread.capture) && (list != NULL)) {
                list[count] = ((layer_catch_t){buffer.serial, device,
                                               (VkBuffer)handle});
            }
            count += (buffer.capture == layer_thread.capture);
        })
            ;
    }
    return count;
}

static int layer_catch_compare(const void *a, const void *b)
{
    const layer_catch_t *first = a, *second = b;

    return (first->serial > second->serial) - (first->serial < second->serial);
}

long vkrdma_layer_capture_end(vkrdma_layer_place_t **places_p)
{
    vkrdma_layer_place_t *places;
    layer_catch_t *list;
    long count;

    if (layer_thread.capture == 0) {
        return -ENOENT;
    }

    layer_lock();
    count  = (long)layer_capture_list(NULL);
    list   = calloc(count + 1, sizeof(*list));
    places = calloc(count + 1, sizeof(*places));
    if ((list != NULL) && (places != NULL)) {
        qsort(list, layer_capture_list(list), sizeof(*list),
              layer_catch_compare);
        for (long i = 0; i < count; ++i) {
            places[i] = layer_place_of(list[i].device, list[i].handle, 0);
        }
        *places_p = places;
    } else {
        count = -ENOMEM;
        free(places);
    }
    layer_unlock();

    free(list);
    layer_thread.capture = 0;
    return count;
}
