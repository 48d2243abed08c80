/*
 * What lavapipe says of itself under each manner. Every memory type and queue
 * family is its only one underneath.
 *
 * RADV is a GFX12 card, after radv_physical_device_init_mem_types() and
 * radv_alloc_memory(). ANV is an Xe2 card, after
 * anv_xe_physical_device_init_memory_types() and anv_AllocateMemory().
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "manner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LOCAL VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
#define MAPPABLE \
    (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
#define CACHED (MAPPABLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT)
#define UNCACHED \
    (VK_MEMORY_PROPERTY_DEVICE_COHERENT_BIT_AMD | \
     VK_MEMORY_PROPERTY_DEVICE_UNCACHED_BIT_AMD)
#define PROTECTED VK_MEMORY_PROPERTY_PROTECTED_BIT

#define COMPUTE   (VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT)
#define UNIVERSAL (VK_QUEUE_GRAPHICS_BIT | COMPUTE)
#define SPARSE    VK_QUEUE_SPARSE_BINDING_BIT
#define DECODE    0x20 /* Older headers have it as provisional */

enum {
    VIDEO,
    SYSTEM,
    BAR
};

/* clang-format off */
#define HEAPS \
    3, {[VIDEO]  = {UINT64_C(8) << 30, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, \
        [SYSTEM] = {UINT64_C(8) << 30, 0}, \
        [BAR]    = {UINT64_C(256) << 20, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}}

#define PLAIN_MEMORY \
    .memory = {3, {{LOCAL, VIDEO}, {CACHED, SYSTEM}, {LOCAL | MAPPABLE, BAR}}, \
               HEAPS}, \
    .buffer_types = 0x7, .host_pointer_types = 0x2

static const faults_manner_t faults_manners[] = {
    {"discrete", 0, PLAIN_MEMORY},
    {"nvidia", VK_DRIVER_ID_NVIDIA_PROPRIETARY, PLAIN_MEMORY},
    {"radv", VK_DRIVER_ID_MESA_RADV,
     /* The second of two equal types is for descriptor buffers only */
     .memory = {11, {{LOCAL, VIDEO}, {LOCAL, VIDEO},
                     {MAPPABLE, SYSTEM},
                     {LOCAL | MAPPABLE, BAR}, {LOCAL | MAPPABLE, BAR},
                     {CACHED, SYSTEM}, {CACHED, SYSTEM},
                     {UNCACHED | LOCAL, VIDEO},
                     {UNCACHED | MAPPABLE, SYSTEM},
                     {UNCACHED | LOCAL | MAPPABLE, BAR},
                     {UNCACHED | CACHED, SYSTEM}},
                HEAPS},
     .buffer_types       = 0x7ad,
     .host_pointer_types = 0x020,
     .compressed_types   = 0x083,
     .kernel_driver      = "amdgpu",
     .families           = {UNIVERSAL | SPARSE, COMPUTE | SPARSE, DECODE,
                            SPARSE}},
    {"anv", VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA,
     .memory = {5, {{LOCAL, VIDEO}, {LOCAL, VIDEO},
                    {CACHED, SYSTEM},
                    {LOCAL | MAPPABLE, BAR},
                    {PROTECTED | LOCAL, VIDEO}},
                HEAPS},
     .buffer_types       = 0x0f,
     .host_pointer_types = 0x0e,
     .compressed_types   = 0x01,
     .kernel_driver      = "xe",
     .families           = {UNIVERSAL | SPARSE, COMPUTE | SPARSE, DECODE,
                            VK_QUEUE_TRANSFER_BIT},
     .one_address_flag   = 1}};
/* clang-format on */

int faults_setting_is(const char *name, const char *value)
{
    const char *setting = getenv(name);

    return (setting != NULL) && !strcmp(setting, value);
}

void faults_invalid(const char *rule)
{
    fprintf(stderr, "Validation Error: %s\n", rule);
}

void *faults_chain_find(const void *chain, VkStructureType type)
{
    const VkBaseInStructure *entry = chain;

    return ((entry == NULL) || (entry->sType == type)) ?
                   (void *)entry :
                   faults_chain_find(entry->pNext, type);
}

const faults_manner_t *faults_manner(void)
{
    const char *name = getenv("FAULTS_GPU");

    if (name == NULL) {
        return NULL;
    }

    for (size_t i = 0; i < sizeof(faults_manners) / sizeof(*faults_manners);
         ++i) {
        if (!strcmp(name, faults_manners[i].name)) {
            return &faults_manners[i];
        }
    }

    fprintf(stderr, "FAULTS_GPU=%s: use discrete, nvidia, radv or anv\n", name);
    abort();
}

const faults_manner_t *faults_mesa(void)
{
    const faults_manner_t *manner = faults_manner();

    return ((manner != NULL) && (manner->kernel_driver != NULL)) ? manner :
                                                                   NULL;
}

VkMemoryPropertyFlags faults_type_flags(uint32_t type)
{
    const faults_manner_t *manner = faults_manner();

    return (manner != NULL) ? manner->memory.memoryTypes[type].propertyFlags :
                              (LOCAL | CACHED);
}

int faults_type_is_compressed(uint32_t type)
{
    const faults_manner_t *manner = faults_mesa();

    return (manner != NULL) && (faults_type_flags(type) & LOCAL) &&
           ((manner->compressed_types & (1u << type)) ||
            faults_setting_is("FAULTS_COMPRESS", "all"));
}

void faults_GetPhysicalDeviceProperties(VkPhysicalDevice gpu,
                                        VkPhysicalDeviceProperties *properties)
{
    faults_below.GetPhysicalDeviceProperties(gpu, properties);
    if (faults_manner() != NULL) {
        properties->deviceType =
                faults_setting_is("FAULTS_INTEGRATED", "y") ?
                        VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU :
                        VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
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
    VkPhysicalDevicePCIBusInfoPropertiesEXT *pci = faults_chain_find(
            properties,
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);
    const faults_manner_t *manner = faults_manner();

    faults_below.GetPhysicalDeviceProperties2(gpu, properties);
    faults_GetPhysicalDeviceProperties(gpu, &properties->properties);
    if ((driver != NULL) && (manner != NULL) && (manner->driver != 0)) {
        driver->driverID = manner->driver;
    }
    if ((buffers != NULL) && (faults.max_buffer != 0)) {
        buffers->maxBufferSize = faults.max_buffer;
    }
    if ((pci != NULL) && (faults_mesa() != NULL)) {
        *pci = (VkPhysicalDevicePCIBusInfoPropertiesEXT){pci->sType, pci->pNext,
                                                         .pciDevice = 1};
    }
}

VkResult faults_EnumerateDeviceExtensionProperties(VkPhysicalDevice gpu,
                                                   const char *layer,
                                                   uint32_t *count_p,
                                                   VkExtensionProperties *list)
{
    int adds      = (layer == NULL) && (faults_mesa() != NULL);
    uint32_t room = (list != NULL) ? *count_p : UINT32_MAX;
    VkResult result;

    if (faults_strike("vkEnumerateDeviceExtensionProperties")) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }

    result = faults_below.EnumerateDeviceExtensionProperties(gpu, layer,
                                                             count_p, list);
    if (!adds || (result != VK_SUCCESS)) {
        return result;
    } else if (*count_p == room) {
        return VK_INCOMPLETE;
    }

    if (list != NULL) {
        list[*count_p] =
                (VkExtensionProperties){VK_EXT_PCI_BUS_INFO_EXTENSION_NAME, 2};
    }
    ++*count_p;
    return VK_SUCCESS;
}

void faults_GetPhysicalDeviceMemoryProperties(
        VkPhysicalDevice gpu, VkPhysicalDeviceMemoryProperties *properties)
{
    faults_below.GetPhysicalDeviceMemoryProperties(gpu, properties);
    if (faults_manner() != NULL) {
        *properties = faults_manner()->memory;
    }

    if ((faults_mesa() != NULL) && !faults_setting_is("FAULTS_BAR", "small")) {
        properties->memoryHeapCount = BAR;
        for (uint32_t i = 0; i < properties->memoryTypeCount; ++i) {
            if (properties->memoryTypes[i].heapIndex == BAR) {
                properties->memoryTypes[i].heapIndex = VIDEO;
            }
        }
    }
}

void faults_GetPhysicalDeviceMemoryProperties2(
        VkPhysicalDevice gpu, VkPhysicalDeviceMemoryProperties2 *properties)
{
    faults_below.GetPhysicalDeviceMemoryProperties2(gpu, properties);
    faults_GetPhysicalDeviceMemoryProperties(gpu,
                                             &properties->memoryProperties);
}

/* To these drivers an opaque fd is a dma-buf, so memory may be both. */
void faults_GetPhysicalDeviceExternalBufferProperties(
        VkPhysicalDevice gpu, const VkPhysicalDeviceExternalBufferInfo *info,
        VkExternalBufferProperties *properties)
{
    faults_below.GetPhysicalDeviceExternalBufferProperties(gpu, info,
                                                           properties);
    if ((faults_mesa() != NULL) && (info->handleType & FAULTS_ANY_FD)) {
        properties->externalMemoryProperties.compatibleHandleTypes =
                FAULTS_ANY_FD;
    }
}

static uint32_t faults_family_count(void)
{
    uint32_t count = 0;

    while (faults_mesa()->families[count] != 0) {
        ++count;
    }

    return count;
}

void faults_GetPhysicalDeviceQueueFamilyProperties(
        VkPhysicalDevice gpu, uint32_t *count_p, VkQueueFamilyProperties *list)
{
    if (faults_mesa() == NULL) {
        faults_below.GetPhysicalDeviceQueueFamilyProperties(gpu, count_p, list);
        return;
    }

    if ((list == NULL) || (*count_p > faults_family_count())) {
        *count_p = faults_family_count();
    }

    for (uint32_t i = 0; (list != NULL) && (i < *count_p); ++i) {
        list[i] = (VkQueueFamilyProperties){faults_mesa()->families[i], 1, 64,
                                            (VkExtent3D){1, 1, 1}};
    }
}

void faults_GetPhysicalDeviceQueueFamilyProperties2(
        VkPhysicalDevice gpu, uint32_t *count_p, VkQueueFamilyProperties2 *list)
{
    VkQueueFamilyProperties families[FAULTS_FAMILY_MAX];

    if (faults_mesa() == NULL) {
        faults_below.GetPhysicalDeviceQueueFamilyProperties2(gpu, count_p,
                                                             list);
        return;
    }

    faults_GetPhysicalDeviceQueueFamilyProperties(gpu, count_p,
                                                  list ? families : NULL);
    for (uint32_t i = 0; (list != NULL) && (i < *count_p); ++i) {
        list[i].queueFamilyProperties = families[i];
    }
}
