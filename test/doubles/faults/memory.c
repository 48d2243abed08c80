/*
 * The fault layer's account of memory, its limits, and the heaps of a discrete
 * GPU. Every memory type is lavapipe's only one underneath.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "calls.h"

#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAULTS_LOCAL VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
#define FAULTS_MAPPABLE \
    (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)

enum {
    FAULTS_TYPE_VIDEO,
    FAULTS_TYPE_HOST,
    FAULTS_TYPE_BAR,
    FAULTS_TYPE_LAST
};

typedef struct {
    VkDeviceMemory handle;
    size_t size;
    uint32_t type;
    atomic_size_t *account; /* NULL for the application's host memory */
    int is_shared;
    size_t mapped;
} faults_memory_t;

static const VkPhysicalDeviceMemoryProperties faults_discrete_memory = {
        .memoryTypeCount = FAULTS_TYPE_LAST,
        .memoryTypes     = {{FAULTS_LOCAL, 0},
                            {FAULTS_MAPPABLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
                             1},
                            {FAULTS_LOCAL | FAULTS_MAPPABLE, 2}},
        .memoryHeapCount = 3,
        .memoryHeaps = {{UINT64_C(8) << 30, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT},
                        {UINT64_C(8) << 30, 0},
                        {UINT64_C(256) << 20,
                         VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}}};

static pthread_mutex_t faults_memory_lock = PTHREAD_MUTEX_INITIALIZER;
static void *faults_memories; /* A search tree */

static int faults_gpu_is(const char *name)
{
    const char *gpu = getenv("FAULTS_GPU");

    return (gpu != NULL) && !strcmp(gpu, name);
}

static int faults_is_discrete(void)
{
    return faults_gpu_is("discrete") || faults_gpu_is("nvidia");
}

static int faults_memory_compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(VkDeviceMemory));
}

static faults_memory_t *faults_memory_find(VkDeviceMemory handle)
{
    faults_memory_t **found, *memory;

    pthread_mutex_lock(&faults_memory_lock);
    found  = tfind(&handle, &faults_memories, faults_memory_compare);
    memory = (found != NULL) ? *found : NULL;
    pthread_mutex_unlock(&faults_memory_lock);

    if (memory == NULL) {
        fprintf(stderr, "Validation Error: not a live VkDeviceMemory\n");
        abort();
    }

    return memory;
}

static void *faults_chain_find(const void *chain, VkStructureType type)
{
    const VkBaseInStructure *entry = chain;

    return ((entry == NULL) || (entry->sType == type)) ?
                   (void *)entry :
                   faults_chain_find(entry->pNext, type);
}

static int faults_exceeds(size_t used, size_t more, size_t limit)
{
    int exceeds = (limit != 0) && ((used + more) > limit);

    faults.refusals += exceeds;
    return exceeds;
}

void faults_GetPhysicalDeviceProperties(VkPhysicalDevice gpu,
                                        VkPhysicalDeviceProperties *properties)
{
    faults_below.GetPhysicalDeviceProperties(gpu, properties);
    if (faults_is_discrete()) {
        properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    }
    if (faults.max_allocations != 0) {
        properties->limits.maxMemoryAllocationCount = faults.max_allocations;
    }
}

void faults_GetPhysicalDeviceProperties2(
        VkPhysicalDevice gpu, VkPhysicalDeviceProperties2 *properties)
{
    VkPhysicalDeviceDriverProperties *driver = faults_chain_find(
            properties, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
    VkPhysicalDeviceMaintenance4Properties *buffers = faults_chain_find(
            properties,
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES);

    faults_below.GetPhysicalDeviceProperties2(gpu, properties);
    faults_GetPhysicalDeviceProperties(gpu, &properties->properties);
    if ((driver != NULL) && faults_gpu_is("nvidia")) {
        driver->driverID = VK_DRIVER_ID_NVIDIA_PROPRIETARY;
    }
    if ((buffers != NULL) && (faults.max_buffer != 0)) {
        buffers->maxBufferSize = faults.max_buffer;
    }
}

void faults_GetPhysicalDeviceMemoryProperties(
        VkPhysicalDevice gpu, VkPhysicalDeviceMemoryProperties *properties)
{
    faults_below.GetPhysicalDeviceMemoryProperties(gpu, properties);
    if (faults_is_discrete()) {
        *properties = faults_discrete_memory;
    }
}

void faults_GetPhysicalDeviceMemoryProperties2(
        VkPhysicalDevice gpu, VkPhysicalDeviceMemoryProperties2 *properties)
{
    faults_below.GetPhysicalDeviceMemoryProperties2(gpu, properties);
    faults_GetPhysicalDeviceMemoryProperties(gpu,
                                             &properties->memoryProperties);
}

static uint32_t faults_buffer_types(void)
{
    return faults_is_discrete() ? ((1u << FAULTS_TYPE_LAST) - 1) : 1;
}

void faults_GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer,
                                        VkMemoryRequirements *needs)
{
    faults_below.GetBufferMemoryRequirements(device, buffer, needs);
    needs->memoryTypeBits = faults_buffer_types();
}

void faults_GetBufferMemoryRequirements2(
        VkDevice device, const VkBufferMemoryRequirementsInfo2 *info,
        VkMemoryRequirements2 *needs)
{
    faults_below.GetBufferMemoryRequirements2(device, info, needs);
    needs->memoryRequirements.memoryTypeBits = faults_buffer_types();
}

VkResult faults_GetMemoryHostPointerPropertiesEXT(
        VkDevice device, VkExternalMemoryHandleTypeFlagBits type,
        const void *pointer, VkMemoryHostPointerPropertiesEXT *properties)
{
    VkResult result;

    if (faults_strike("vkGetMemoryHostPointerPropertiesEXT")) {
        return VK_ERROR_INVALID_EXTERNAL_HANDLE;
    }

    result = faults_below.GetMemoryHostPointerPropertiesEXT(device, type,
                                                            pointer,
                                                            properties);
    if (faults_is_discrete()) {
        properties->memoryTypeBits = 1u << FAULTS_TYPE_HOST;
    }

    return result;
}

static faults_memory_t faults_memory_describe(const VkMemoryAllocateInfo *info)
{
    faults_memory_t memory = {.size    = info->allocationSize,
                              .type    = info->memoryTypeIndex,
                              .account = &faults.allocated};

    if (faults_chain_find(info->pNext,
                          VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR)) {
        memory.account   = &faults.imported;
        memory.is_shared = 1;
    } else if (faults_chain_find(
                       info->pNext,
                       VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT)) {
        memory.account = NULL;
    } else {
        memory.is_shared = !!faults_chain_find(
                info->pNext, VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO);
    }

    return memory;
}

VkResult faults_AllocateMemory(VkDevice device,
                               const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *allocator,
                               VkDeviceMemory *handle_p)
{
    faults_memory_t wanted    = faults_memory_describe(info);
    VkMemoryAllocateInfo real = *info;
    faults_memory_t *memory;
    VkResult result;

    if (faults_strike("vkAllocateMemory") ||
        ((wanted.account == &faults.allocated) &&
         faults_exceeds(faults.allocated, wanted.size, faults.memory_limit)) ||
        ((memory = malloc(sizeof(*memory))) == NULL)) {
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }

    real.memoryTypeIndex = 0;
    result = faults_below.AllocateMemory(device, &real, allocator, handle_p);
    if (result != VK_SUCCESS) {
        free(memory);
        return result;
    }

    *memory        = wanted;
    memory->handle = *handle_p;
    ++faults.objects;
    if (memory->account != NULL) {
        *memory->account += memory->size;
    }

    pthread_mutex_lock(&faults_memory_lock);
    tsearch(memory, &faults_memories, faults_memory_compare);
    pthread_mutex_unlock(&faults_memory_lock);
    return VK_SUCCESS;
}

void faults_FreeMemory(VkDevice device, VkDeviceMemory handle,
                       const VkAllocationCallbacks *allocator)
{
    faults_memory_t *memory;

    if (handle == VK_NULL_HANDLE) {
        return;
    }

    memory = faults_memory_find(handle);
    pthread_mutex_lock(&faults_memory_lock);
    tdelete(memory, &faults_memories, faults_memory_compare);
    pthread_mutex_unlock(&faults_memory_lock);

    faults_below.FreeMemory(device, handle, allocator);
    --faults.objects;
    faults.mapped -= memory->mapped;
    if (memory->account != NULL) {
        *memory->account -= memory->size;
    }

    free(memory);
}

VkResult faults_MapMemory(VkDevice device, VkDeviceMemory handle,
                          VkDeviceSize offset, VkDeviceSize size,
                          VkMemoryMapFlags flags, void **data_p)
{
    faults_memory_t *memory = faults_memory_find(handle);
    size_t counted          = memory->is_shared ? memory->size : 0;
    VkResult result;

    if (faults_is_discrete() && (memory->type == FAULTS_TYPE_VIDEO)) {
        fprintf(stderr, "Validation Error: the memory is not host-visible\n");
        return VK_ERROR_MEMORY_MAP_FAILED;
    }

    if (faults_strike("vkMapMemory") ||
        ((counted > 0) &&
         faults_exceeds(faults.mapped, counted, faults.map_limit))) {
        return VK_ERROR_MEMORY_MAP_FAILED;
    }

    result = faults_below.MapMemory(device, handle, offset, size, flags,
                                    data_p);
    if (result == VK_SUCCESS) {
        memory->mapped = counted;
        faults.mapped += counted;
    }

    return result;
}

void faults_UnmapMemory(VkDevice device, VkDeviceMemory handle)
{
    faults_memory_t *memory = faults_memory_find(handle);

    faults.mapped -= memory->mapped;
    memory->mapped = 0;
    faults_below.UnmapMemory(device, handle);
}
