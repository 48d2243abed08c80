/*
 * Allocating and freeing. Memory that cannot be made exportable is allocated as
 * the program has asked, and remembers why.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "memory.h"

#include <sys/resource.h>

/* A driver may hold an fd for each exportable allocation. They get this
 * fraction of the process's limit, so that the program's own calls have fds. */
#define LAYER_FD_SHARE 4

/* A copy of the program's request, whose chain can be changed. A structure that
 * it lacks is zero. */
typedef struct {
    VkMemoryAllocateInfo info;
    VkExportMemoryAllocateInfo export;
    VkMemoryDedicatedAllocateInfo dedicated;
    VkMemoryAllocateFlagsInfo flags;
    VkMemoryPriorityAllocateInfoEXT priority;
    int has_other;
} layer_allocation_t;

static atomic_ulong layer_memory_changed, layer_memory_changed_max;

void layer_memory_choose_types(layer_device_t *device)
{
    const VkMemoryPropertyFlags special =
            VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT |
            VK_MEMORY_PROPERTY_PROTECTED_BIT |
            VK_MEMORY_PROPERTY_DEVICE_COHERENT_BIT_AMD;
    const VkExternalMemoryBufferCreateInfo external = {
            VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, NULL,
            device->handle_types};
    const VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                     &external, .size = 1,
                                     .usage = VKRDMA_VK_TRANSFER};
    VkDevice handle               = device->super.handle;
    VkPhysicalDeviceMemoryProperties memory;
    VkMemoryRequirements needs = {0};
    VkMemoryPropertyFlags flags;
    uint32_t mappable = 0;
    VkBuffer sample;

    if (device->CreateBuffer(handle, &info, NULL, &sample) == VK_SUCCESS) {
        device->GetBufferMemoryRequirements(handle, sample, &needs);
        device->DestroyBuffer(handle, sample, NULL);
    }

    device->instance->GetPhysicalDeviceMemoryProperties(device->super.physical,
                                                        &memory);
    for (uint32_t i = 0; i < memory.memoryTypeCount; ++i) {
        flags = memory.memoryTypes[i].propertyFlags;
        device->local_types |= (flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) ?
                                       (1u << i) :
                                       0;
        mappable |= (flags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) ? (1u << i) :
                                                                    0;
        needs.memoryTypeBits &= (flags & special) ? ~(1u << i) : ~0u;
    }

    device->shared_types   = device->local_types & needs.memoryTypeBits;
    device->hides_mappable = (device->local_types & mappable) &&
                             !(device->shared_types & mappable);
}

static void layer_allocation_read(const VkMemoryAllocateInfo *info,
                                  layer_allocation_t *allocation)
{
    *allocation = (layer_allocation_t){*info};
    for (const VkBaseInStructure *item = info->pNext; item != NULL;
         item                          = item->pNext) {
        switch (item->sType) {
        case VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO:
            memcpy(&allocation->export, item, sizeof(allocation->export));
            break;
        case VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO:
            memcpy(&allocation->dedicated, item, sizeof(allocation->dedicated));
            break;
        case VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO:
            memcpy(&allocation->flags, item, sizeof(allocation->flags));
            break;
        case VK_STRUCTURE_TYPE_MEMORY_PRIORITY_ALLOCATE_INFO_EXT:
            memcpy(&allocation->priority, item, sizeof(allocation->priority));
            break;
        default:
            allocation->has_other = 1;
            break;
        }
    }
}

/* Chain the copy's structures, with an export among them. */
static void layer_allocation_export(layer_allocation_t *allocation,
                                    const vkrdma_layer_memory_t *memory)
{
    const void *chain = &allocation->export;

    allocation->export = (VkExportMemoryAllocateInfo){
            VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, NULL,
            memory->handle_types};
    if (memory->dedicated_size != 0) {
        allocation->dedicated.pNext = chain;
        chain                       = &allocation->dedicated;
    }
    if (allocation->flags.sType != 0) {
        allocation->flags.pNext = chain;
        chain                   = &allocation->flags;
    }
    if (allocation->priority.sType != 0) {
        allocation->priority.pNext = chain;
        chain                      = &allocation->priority;
    }
    allocation->info.pNext = chain;
}

/* Count an allocation against the share of fds, unless that is used up. */
static int layer_memory_admit(void)
{
    struct rlimit files;

    if ((layer_memory_changed >= layer_memory_changed_max) &&
        (getrlimit(RLIMIT_NOFILE, &files) == 0)) {
        layer_memory_changed_max = files.rlim_cur / LAYER_FD_SHARE;
    }

    if (layer_memory_changed++ < layer_memory_changed_max) {
        return 1;
    }

    --layer_memory_changed;
    return 0;
}

/* Why memory that the program does not export itself must stay so, or NULL.
 * Only an external resource may be bound to exportable memory. */
static const char *layer_memory_refusal(const layer_device_t *device,
                                        uint32_t type,
                                        const layer_buffer_t *dedicated)
{
    const uint32_t bit = (type < VK_MAX_MEMORY_TYPES) ? (1u << type) : 0;

    if (!(device->local_types & bit)) {
        return "its memory is not device-local; map it, and send the pointer";
    } else if (!(device->shared_types & bit)) {
        return "the driver exports no buffer of its memory type; use one that "
               "is device-local and nothing else";
    } else if ((dedicated != NULL) ?
                       !(dedicated->handle_types & device->handle_types) :
                       ((device->waiting_plain != 0) &&
                        (device->waiting_shared == 0))) {
        return "its memory seemed to be for a resource that cannot be shared, "
               "such as a sparse one; create the buffer before its memory";
    } else if (!layer_memory_admit()) {
        return "exportable memory had taken its share of the limit on open "
               "files; raise ulimit -n";
    }
    return NULL;
}

/* Say what the memory will be. Returns why it cannot be sent, or NULL. */
static const char *layer_memory_plan(layer_device_t *device,
                                     const layer_allocation_t *allocation,
                                     layer_memory_t *memory)
{
    const layer_buffer_t *buffer =
            layer_buffer_find(device, allocation->dedicated.buffer);
    VkExternalMemoryHandleTypeFlags types = allocation->export.handleTypes;
    const char *refusal;

    if (allocation->has_other) {
        return "its memory is imported, or has a structure in its chain that "
               "the layer does not know; use the address that the memory has "
               "already, or copy the bytes to another buffer";
    } else if ((allocation->dedicated.image != VK_NULL_HANDLE) ||
               ((allocation->dedicated.buffer != VK_NULL_HANDLE) &&
                (buffer == NULL))) {
        return "its memory is dedicated to another resource";
    }

    if (types == 0) {
        refusal = layer_memory_refusal(device, memory->super.type, buffer);
        if (refusal != NULL) {
            return refusal;
        }

        types              = device->handle_types;
        memory->is_changed = 1;
    }

    /* An import of dedicated memory must repeat its buffer. Where the library
     * cannot, our memory goes without the dedication, which is only a hint. */
    memory->super.handle_types = types;
    if ((buffer != NULL) && buffer->is_repeatable &&
        (buffer->handle_types == types)) {
        memory->super.dedicated_size  = buffer->size;
        memory->super.dedicated_usage = buffer->usage;
    } else if (!memory->is_changed &&
               ((buffer != NULL) || !(types & LAYER_ANY_FD))) {
        return "the program exports its memory in a way of its own; see "
               "vkrdma_vk_register() for the ways that can be imported";
    }
    return NULL;
}

static void layer_memory_add(layer_device_t *device, layer_memory_t *memory)
{
    khint_t position;
    int result;

    layer_lock();
    memory->serial = ++layer.serial;
    position       = kh_put(layer_memories, &device->memories,
                            (uint64_t)memory->super.handle, &result);
    if (result >= 0) {
        kh_val(&device->memories, position) = *memory;
    }
    layer_unlock();
}

VkResult layer_AllocateMemory(VkDevice handle, const VkMemoryAllocateInfo *info,
                              const VkAllocationCallbacks *allocator,
                              VkDeviceMemory *memory_p)
{
    layer_memory_t memory = {
            {.size = info->allocationSize, .type = info->memoryTypeIndex}};
    layer_device_t *device     = layer_device_of(handle);
    VkMemoryAllocateInfo asked = *info;
    VkResult result            = VK_ERROR_UNKNOWN;
    layer_allocation_t allocation;

    asked.pNext = layer_chain_carry(info->pNext);
    layer_allocation_read(&asked, &allocation);
    layer_lock();
    memory.refusal = layer_memory_plan(device, &allocation, &memory);
    layer_unlock();

    if (memory.is_changed) {
        layer_allocation_export(&allocation, &memory.super);
        result = device->AllocateMemory(handle, &allocation.info, allocator,
                                        memory_p);
        if (result != VK_SUCCESS) {
            --layer_memory_changed;
            memory.is_changed = 0;
            memory.refusal    = "the driver refused to allocate its memory as "
                                "exportable; free some memory, or raise ulimit -n";
        }
    }
    if (result != VK_SUCCESS) {
        result = device->AllocateMemory(handle, &asked, allocator, memory_p);
    }
    if (result == VK_SUCCESS) {
        memory.super.handle = *memory_p;
        layer_memory_add(device, &memory);
    }
    return result;
}

static void layer_memory_release(layer_device_t *device, layer_memory_t *memory)
{
    layer_memory_changed -= memory->is_changed;
    if (memory->super.address != NULL) {
        device->super.client->release(memory->super.address);
    }
}

void layer_FreeMemory(VkDevice handle, VkDeviceMemory memory,
                      const VkAllocationCallbacks *allocator)
{
    layer_device_t *device = layer_device_of(handle);
    layer_memory_t gone    = {0};
    khint_t position;

    layer_lock();
    position = kh_get(layer_memories, &device->memories, (uint64_t)memory);
    if (position != kh_end(&device->memories)) {
        gone = kh_val(&device->memories, position);
        kh_del(layer_memories, &device->memories, position);
    }
    layer_unlock();

    layer_memory_release(device, &gone);
    device->FreeMemory(handle, memory, allocator);
}

/* With no lock held, since nothing else may use a device that is ending. */
void layer_memory_release_all(layer_device_t *device)
{
    layer_memory_t memory;

    kh_foreach_value (&device->memories, memory,
                      layer_memory_release(device, &memory))
        ;
    layer_lock();
    kh_clear(layer_memories, &device->memories);
    layer_unlock();
}
