/*
 * The layer's records of instances, devices, buffers and memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_LAYER_STATE_H_
#define VKRDMA_LAYER_STATE_H_

#define VK_NO_PROTOTYPES

#include "layer.h"
#include "rules.h"

#include <ucs/datastruct/khash.h>
#include <vulkan/vk_layer.h>

#include <pthread.h>
#include <stdatomic.h>

#define LAYER_OPAQUE_FD VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT
#define LAYER_DMA_BUF   VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT
#define LAYER_ANY_FD    (LAYER_OPAQUE_FD | LAYER_DMA_BUF)

#define LAYER_INSTANCE_CALLS(_X) \
    _X(DestroyInstance) \
    _X(EnumerateDeviceExtensionProperties) \
    _X(GetPhysicalDeviceExternalBufferProperties) \
    _X(GetPhysicalDeviceImageFormatProperties2) \
    _X(GetPhysicalDeviceMemoryProperties) \
    _X(GetPhysicalDeviceProperties) \
    _X(GetPhysicalDeviceProperties2) \
    _X(GetPhysicalDeviceQueueFamilyProperties)

/* The program's calls that the layer takes. None records or submits. */
#define LAYER_DEVICE_HOOKS(_X) \
    _X(AllocateMemory) \
    _X(BindBufferMemory) \
    _X(BindBufferMemory2) \
    _X(BindImageMemory) \
    _X(BindImageMemory2) \
    _X(CreateBuffer) \
    _X(CreateImage) \
    _X(DestroyBuffer) \
    _X(DestroyImage) \
    _X(DeviceWaitIdle) \
    _X(FreeMemory) \
    _X(GetBufferDeviceAddress) \
    _X(GetBufferMemoryRequirements) \
    _X(GetDeviceBufferMemoryRequirements) \
    _X(GetDeviceImageMemoryRequirements) \
    _X(GetImageSparseMemoryRequirements)

/* Those that it only makes; see queue.c. */
#define LAYER_DEVICE_CALLS(_X) \
    _X(AllocateCommandBuffers) \
    _X(GetDeviceQueue) \
    _X(GetDeviceQueue2) \
    _X(QueueWaitIdle)

#define LAYER_FIELD(_name)   PFN_vk##_name _name;
#define LAYER_DECLARE(_name) __typeof__(*(PFN_vk##_name)0) layer_##_name;

/* The loader begins each dispatchable object with a pointer, which an instance
 * shares with its GPUs, and a device with its queues and command buffers. */
typedef struct layer_node {
    const void *key;
    struct layer_node *next;
} layer_node_t;

typedef struct {
    layer_node_t node;
    VkInstance handle;
    int is_own;           /* It is the library's */
    int is_old;           /* It is still of Vulkan 1.0 */
    atomic_int must_stay; /* As one of its devices has */
    PFN_vkGetInstanceProcAddr get_proc;
    LAYER_INSTANCE_CALLS(LAYER_FIELD)
} layer_instance_t;

typedef struct {
    uint64_t serial;
    uint64_t capture; /* That it belongs to, or 0 */
    VkDeviceSize size;
    VkBufferUsageFlags usage;
    VkExternalMemoryHandleTypeFlags handle_types;
    int is_repeatable; /* The library can make its twin, for an import */
    int is_waiting;    /* It counts in the device's waiting_* */
    const char *refusal;
    VkDeviceMemory memory;
    uint64_t memory_serial; /* Since a freed handle may come back */
    VkDeviceSize offset;
    VkDeviceAddress device_address; /* 0 until the program has asked */
} layer_buffer_t;

typedef struct {
    vkrdma_layer_memory_t super;
    uint64_t serial;
    int is_changed; /* It is exportable by our doing */
    const char *refusal;
} layer_memory_t;

KHASH_MAP_INIT_INT64(layer_buffers, layer_buffer_t)
KHASH_MAP_INIT_INT64(layer_memories, layer_memory_t)
KHASH_SET_INIT_INT64(layer_images)

typedef struct {
    vkrdma_layer_device_t super;
    layer_node_t node;
    layer_instance_t *instance;
    PFN_vkGetDeviceProcAddr get_proc;
    PFN_vkSetDeviceLoaderData set_loader_data;
    PFN_vkDestroyDevice DestroyDevice;
    LAYER_DEVICE_HOOKS(LAYER_FIELD)
    LAYER_DEVICE_CALLS(LAYER_FIELD)

    VkExternalMemoryHandleTypeFlags handle_types; /* That the layer adds */
    uint32_t local_types;  /* A bit for each device-local memory type */
    uint32_t shared_types; /* Of those, the ones that it makes exportable */
    int hides_mappable; /* An external buffer gets no mappable video memory */

    /* What super.info points to */
    const char *extensions[3];
    VkPhysicalDeviceFeatures features;
    VkPhysicalDeviceVulkan12Features later_features;
    VkDeviceQueueCreateInfo spare_family;

    /* Under the layer's lock */
    khash_t(layer_buffers) buffers;
    khash_t(layer_memories) memories;
    khash_t(layer_images)
            plain_images; /* That wait, and are sparse or not external */
    /* Resources that wait for memory, as a sparse one always does */
    unsigned waiting_shared, waiting_plain;

    /* The program's, if there is a spare one */
    uint32_t queue_count;
    VkQueue queues[];
} layer_device_t;

/* What the library has asked of a thread's calls. */
typedef struct {
    int is_probing;
    uint64_t probed;
    void *carried;
    uint64_t capture; /* 0 for none */
    VkBufferUsageFlags capture_usage;
} layer_thread_t;

typedef struct {
    pthread_mutex_t lock; /* Never held in a call of another layer's */
    layer_node_t *instances, *devices;
    uint64_t serial; /* The last that was given to anything */
    int is_active;
} layer_t;

extern layer_t layer;
extern _Thread_local layer_thread_t layer_thread;

LAYER_DEVICE_HOOKS(LAYER_DECLARE)
LAYER_DECLARE(CreateInstance)
LAYER_DECLARE(DestroyInstance)
LAYER_DECLARE(CreateDevice)
LAYER_DECLARE(DestroyDevice)

static inline void layer_lock(void)
{
    pthread_mutex_lock(&layer.lock);
}

static inline void layer_unlock(void)
{
    pthread_mutex_unlock(&layer.lock);
}

static inline layer_device_t *layer_device_at(layer_node_t *node)
{
    return (layer_device_t *)((char *)node - offsetof(layer_device_t, node));
}

/* These four take the lock. */
void layer_node_add(layer_node_t **list_p, layer_node_t *node,
                    const void *dispatchable);
void layer_node_remove(layer_node_t **list_p, const layer_node_t *node);
layer_instance_t *layer_instance_of(const void *dispatchable);
layer_device_t *layer_device_of(const void *dispatchable);

/* These two need it, and return NULL for a handle that is not live. */
layer_buffer_t *layer_buffer_find(layer_device_t *device, VkBuffer handle);
layer_memory_t *
layer_memory_find(layer_device_t *device, VkDeviceMemory handle);

/* A chain with this thread's carried structure, if any, in front. */
const void *layer_chain_carry(const void *chain);

/* The loader's structure with this function, in the chain of an instance or a
 * device that is being created. */
void *layer_chain_loader(const void *chain, VkStructureType type,
                         VkLayerFunction function);

/* Whether external memory is exportable, importable and free of dedication. */
int layer_is_shareable(const VkExternalMemoryProperties *properties);

#endif
