/*
 * A Vulkan layer that gives lavapipe VK_NV_external_memory_rdma in place of
 * dma-bufs, and aborts on a breach of that extension's valid usage. It also
 * gives it a PCI address.
 *
 * As on NVIDIA's driver, the capable memory type cannot be mapped and the CPU
 * cannot use the address; only the NIC double resolves it. With
 * ADDRESS_LAYER=address-only, the handle type combines with no other.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nic_double.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <vulkan/vk_layer.h>

#define RDMA_ADDRESS VK_EXTERNAL_MEMORY_HANDLE_TYPE_RDMA_ADDRESS_BIT_NV
#define OPAQUE_FD    VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT
#define RDMA_TYPE    1 /* Lavapipe has type 0 only */

/* Below the layer there is only lavapipe, so one table serves all objects. */
#define INSTANCE_HOOKS(_macro) \
    _macro(EnumerateDeviceExtensionProperties) _macro( \
            GetPhysicalDeviceFeatures2) _macro(GetPhysicalDeviceProperties2) \
            _macro(GetPhysicalDeviceMemoryProperties) \
                    _macro(GetPhysicalDeviceMemoryProperties2) \
                            _macro(GetPhysicalDeviceExternalBufferProperties) \
                                    _macro(CreateDevice)
#define DEVICE_HOOKS(_macro) \
    _macro(GetBufferMemoryRequirements) _macro(GetBufferMemoryRequirements2) \
            _macro(AllocateMemory) _macro(FreeMemory) _macro(MapMemory) \
                    _macro(GetMemoryFdKHR) _macro(GetDeviceProcAddr)

#define NEXT_FIELD(_name) PFN_vk##_name _name;
#define NEXT_FIND(_name) \
    if (lookup(object, "vk" #_name) != NULL) { \
        next._name = (PFN_vk##_name)lookup(object, "vk" #_name); \
    }
#define HOOK_FIND(_name) \
    if (strcmp(name, "vk" #_name) == 0) { \
        return (PFN_vkVoidFunction)(_name); \
    }

/* A VkDevice that has the feature, or a VkDeviceMemory. */
typedef struct object {
    LIST_ENTRY(object) link;
    const void *handle;
    VkDevice device;
    VkExternalMemoryHandleTypeFlags handle_types;
    uint32_t type;
    size_t size;
    char *address;
} object_t;

static struct {
    NEXT_FIELD(GetInstanceProcAddr)
    INSTANCE_HOOKS(NEXT_FIELD)
    DEVICE_HOOKS(NEXT_FIELD)
} next;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, object) objects;


static void require(int condition, const char *rule)
{
    if (!condition) {
        fprintf(stderr, "address layer: invalid usage: %s\n", rule);
        abort();
    }
}

static object_t *object_find(const void *handle)
{
    object_t *object;

    pthread_mutex_lock(&lock);
    object = LIST_FIRST(&objects);
    while ((object != NULL) && (object->handle != handle)) {
        object = LIST_NEXT(object, link);
    }
    pthread_mutex_unlock(&lock);
    return object;
}

static void object_add(object_t value)
{
    object_t *object = malloc(sizeof(*object));

    require(object != NULL, "out of host memory");
    *object = value;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&objects, object, link);
    pthread_mutex_unlock(&lock);
}

static void object_remove(object_t *object)
{
    if (object != NULL) {
        pthread_mutex_lock(&lock);
        LIST_REMOVE(object, link);
        pthread_mutex_unlock(&lock);
        free(object);
    }
}

static void *chain_find(const void *chain, VkStructureType type)
{
    const VkBaseInStructure *entry = chain;

    while ((entry != NULL) && (entry->sType != type)) {
        entry = entry->pNext;
    }

    return (void *)entry;
}

static VkExternalMemoryHandleTypeFlags compatible_types(void)
{
    const char *mode = getenv("ADDRESS_LAYER");

    return ((mode != NULL) && !strcmp(mode, "address-only")) ?
                   RDMA_ADDRESS :
                   (RDMA_ADDRESS | OPAQUE_FD);
}

static VkResult
EnumerateDeviceExtensionProperties(VkPhysicalDevice gpu, const char *layer,
                                   uint32_t *count_p,
                                   VkExtensionProperties *properties)
{
    VkExtensionProperties all[512] = {
            {VK_NV_EXTERNAL_MEMORY_RDMA_EXTENSION_NAME, 1},
            {VK_EXT_PCI_BUS_INFO_EXTENSION_NAME, 2}};
    uint32_t count = 510, kept = 0, i;

    if (layer != NULL) {
        return next.EnumerateDeviceExtensionProperties(gpu, layer, count_p,
                                                       properties);
    }

    next.EnumerateDeviceExtensionProperties(gpu, NULL, &count, &all[2]);
    for (i = 0; i < count + 2; ++i) {
        if (strcmp(all[i].extensionName,
                   VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME) != 0) {
            all[kept++] = all[i];
        }
    }

    if ((properties == NULL) || (*count_p > kept)) {
        *count_p = kept;
    }

    if (properties != NULL) {
        memcpy(properties, all, *count_p * sizeof(*all));
    }

    return (*count_p < kept) ? VK_INCOMPLETE : VK_SUCCESS;
}

static VkPhysicalDeviceExternalMemoryRDMAFeaturesNV *
find_feature(const void *chain)
{
    return chain_find(
            chain,
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_RDMA_FEATURES_NV);
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice gpu,
                                       VkPhysicalDeviceFeatures2 *features)
{
    next.GetPhysicalDeviceFeatures2(gpu, features);
    if (find_feature(features) != NULL) {
        find_feature(features)->externalMemoryRDMA = VK_TRUE;
    }
}

/* The address is 0000:00:01.0. */
static void
GetPhysicalDeviceProperties2(VkPhysicalDevice gpu,
                             VkPhysicalDeviceProperties2 *properties)
{
    const char *function = getenv("FABRIC_GPU"); /* See fabric_double.c */
    VkPhysicalDevicePCIBusInfoPropertiesEXT *pci = chain_find(
            properties,
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);

    next.GetPhysicalDeviceProperties2(gpu, properties);
    if (pci != NULL) {
        *pci = (VkPhysicalDevicePCIBusInfoPropertiesEXT){
                pci->sType, pci->pNext, .pciDevice = 1,
                .pciFunction = (function != NULL) ? (*function - '0') : 0};
    }
}

static void
GetPhysicalDeviceMemoryProperties(VkPhysicalDevice gpu,
                                  VkPhysicalDeviceMemoryProperties *properties)
{
    next.GetPhysicalDeviceMemoryProperties(gpu, properties);
    require(properties->memoryTypeCount == RDMA_TYPE,
            "the GPU is not lavapipe");
    properties->memoryTypes[properties->memoryTypeCount++] = (VkMemoryType){
            VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT |
            VK_MEMORY_PROPERTY_RDMA_CAPABLE_BIT_NV};
}

static void GetPhysicalDeviceMemoryProperties2(
        VkPhysicalDevice gpu, VkPhysicalDeviceMemoryProperties2 *properties)
{
    next.GetPhysicalDeviceMemoryProperties2(gpu, properties);
    GetPhysicalDeviceMemoryProperties(gpu, &properties->memoryProperties);
}

static void GetPhysicalDeviceExternalBufferProperties(
        VkPhysicalDevice gpu, const VkPhysicalDeviceExternalBufferInfo *info,
        VkExternalBufferProperties *properties)
{
    VkExternalMemoryProperties *result = &properties->externalMemoryProperties;

    next.GetPhysicalDeviceExternalBufferProperties(gpu, info, properties);
    if (info->handleType == RDMA_ADDRESS) {
        *result = (VkExternalMemoryProperties){
                VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT, 0,
                compatible_types()};
    } else if (info->handleType & compatible_types()) {
        result->compatibleHandleTypes = compatible_types();
    }
}

static void GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer,
                                        VkMemoryRequirements *requirements)
{
    next.GetBufferMemoryRequirements(device, buffer, requirements);
    requirements->memoryTypeBits |= 1u << RDMA_TYPE;
}

static void
GetBufferMemoryRequirements2(VkDevice device,
                             const VkBufferMemoryRequirementsInfo2 *info,
                             VkMemoryRequirements2 *requirements)
{
    next.GetBufferMemoryRequirements2(device, info, requirements);
    requirements->memoryRequirements.memoryTypeBits |= 1u << RDMA_TYPE;
}

static VkResult
AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
               const VkAllocationCallbacks *allocator, VkDeviceMemory *memory_p)
{
    const VkExportMemoryAllocateInfo *wanted =
            chain_find(info, VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO);
    VkExternalMemoryHandleTypeFlags types = wanted ? wanted->handleTypes : 0;
    VkExportMemoryAllocateInfo export     = {
                VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, NULL, OPAQUE_FD};
    VkMemoryAllocateInfo below = *info;
    VkResult result;

    below.memoryTypeIndex = 0;
    if (types & RDMA_ADDRESS) {
        require(object_find(device) != NULL,
                "RDMA_ADDRESS needs the extension and externalMemoryRDMA");
        require(!(types & ~compatible_types()),
                "VkExportMemoryAllocateInfo::handleTypes are not compatible");
        below.pNext = &export; /* Lavapipe needs nothing else of the chain */
    }

    result = next.AllocateMemory(device, &below, allocator, memory_p);
    if (result == VK_SUCCESS) {
        object_add((object_t){.handle       = *memory_p,
                              .device       = device,
                              .handle_types = types,
                              .type         = info->memoryTypeIndex,
                              .size         = info->allocationSize});
    }

    return result;
}

static void FreeMemory(VkDevice device, VkDeviceMemory handle,
                       const VkAllocationCallbacks *allocator)
{
    object_t *memory = object_find(handle);

    if ((memory != NULL) && (memory->address != NULL)) {
        if (nic_double_find() != NULL) {
            nic_double_find()->remove_peer_memory(memory->address);
        }

        munmap(memory->address, memory->size);
    }

    object_remove(memory);
    next.FreeMemory(device, handle, allocator);
}

static object_t *memory_find(VkDevice device, VkDeviceMemory handle)
{
    object_t *memory = object_find(handle);

    require((memory != NULL) && (memory->device == device),
            "memory is not a live VkDeviceMemory of this device");
    return memory;
}

static VkResult MapMemory(VkDevice device, VkDeviceMemory handle,
                          VkDeviceSize offset, VkDeviceSize size,
                          VkMemoryMapFlags flags, void **data_p)
{
    require(memory_find(device, handle)->type != RDMA_TYPE,
            "VUID-vkMapMemory-memory-00682: the type is not host-visible");
    return next.MapMemory(device, handle, offset, size, flags, data_p);
}

static VkResult
GetMemoryFdKHR(VkDevice device, const VkMemoryGetFdInfoKHR *info, int *fd_p)
{
    require(memory_find(device, info->memory)->handle_types & info->handleType,
            "VUID-VkMemoryGetFdInfoKHR-handleType-00671: not allocated for it");
    return next.GetMemoryFdKHR(device, info, fd_p);
}

static VkResult
GetMemoryRemoteAddressNV(VkDevice device,
                         const VkMemoryGetRemoteAddressInfoNV *info,
                         VkRemoteAddressNV *address_p)
{
    object_t *memory = memory_find(device, info->memory);
    void *host;

    require(info->sType == VK_STRUCTURE_TYPE_MEMORY_GET_REMOTE_ADDRESS_INFO_NV,
            "VUID-VkMemoryGetRemoteAddressInfoNV-sType-sType");
    require(info->pNext == NULL,
            "VUID-VkMemoryGetRemoteAddressInfoNV-pNext-pNext");
    require((info->handleType == RDMA_ADDRESS) &&
                    (memory->handle_types & RDMA_ADDRESS),
            "VUID-VkMemoryGetRemoteAddressInfoNV-handleType-04966");
    if (memory->type != RDMA_TYPE) {
        return VK_ERROR_INVALID_EXTERNAL_HANDLE;
    }

    if (memory->address == NULL) {
        memory->address = mmap(NULL, memory->size, PROT_NONE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require((memory->address != MAP_FAILED) &&
                        (next.MapMemory(device, info->memory, 0, VK_WHOLE_SIZE,
                                        0, &host) == VK_SUCCESS),
                "out of address space");
        if (nic_double_find() != NULL) {
            nic_double_find()->add_peer_memory(memory->address, host,
                                               memory->size);
        }
    }

    *address_p = memory->address;
    return VK_SUCCESS;
}

static int enables_rdma(const VkDeviceCreateInfo *info)
{
    int is_enabled = 0;
    uint32_t i;

    for (i = 0; i < info->enabledExtensionCount; ++i) {
        is_enabled |= !strcmp(info->ppEnabledExtensionNames[i],
                              VK_NV_EXTERNAL_MEMORY_RDMA_EXTENSION_NAME);
    }

    return is_enabled && (find_feature(info) != NULL) &&
           find_feature(info)->externalMemoryRDMA;
}

/* The loader's entry that leads to the next layer; both kinds begin alike. */
static void *find_link(const void *chain, VkStructureType type)
{
    VkLayerDeviceCreateInfo *link = chain_find(chain, type);

    while (link->function != VK_LAYER_LINK_INFO) {
        link = chain_find(link->pNext, type);
    }

    return link;
}

static VkResult
CreateDevice(VkPhysicalDevice gpu, const VkDeviceCreateInfo *info,
             const VkAllocationCallbacks *allocator, VkDevice *device_p)
{
    VkLayerDeviceCreateInfo *link =
            find_link(info, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    PFN_vkGetDeviceProcAddr lookup =
            link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    VkDevice object;
    VkResult result;

    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    result             = next.CreateDevice(gpu, info, allocator, device_p);
    if (result != VK_SUCCESS) {
        return result;
    }

    object = *device_p;
    DEVICE_HOOKS(NEXT_FIND)
    next.GetDeviceProcAddr = lookup;
    object_remove(object_find(object)); /* A destroyed one, at this address */
    if (enables_rdma(info)) {
        object_add((object_t){.handle = object});
    }

    return VK_SUCCESS;
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info,
                               const VkAllocationCallbacks *allocator,
                               VkInstance *instance_p)
{
    VkLayerInstanceCreateInfo *link =
            find_link(info, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    PFN_vkGetInstanceProcAddr lookup =
            link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    VkInstance object;
    VkResult result;

    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    result             = ((PFN_vkCreateInstance)lookup(NULL,
                                                       "vkCreateInstance"))(info, allocator,
                                                                instance_p);
    if (result == VK_SUCCESS) {
        object                   = *instance_p;
        next.GetInstanceProcAddr = lookup;
        INSTANCE_HOOKS(NEXT_FIND)
    }

    return result;
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name)
{
    if (object_find(device) != NULL) {
        HOOK_FIND(GetMemoryRemoteAddressNV)
    }

    if (next.GetDeviceProcAddr(device, name) != NULL) {
        DEVICE_HOOKS(HOOK_FIND)
    }

    return next.GetDeviceProcAddr(device, name);
}

static PFN_vkVoidFunction
GetInstanceProcAddr(VkInstance instance, const char *name)
{
    HOOK_FIND(GetInstanceProcAddr)
    HOOK_FIND(CreateInstance)
    INSTANCE_HOOKS(HOOK_FIND)
    return (instance != NULL) ? next.GetInstanceProcAddr(instance, name) : NULL;
}

VkResult vkNegotiateLoaderLayerInterfaceVersion(
        VkNegotiateLayerInterface *pVersionStruct)
{
    pVersionStruct->loaderLayerInterfaceVersion  = 2;
    pVersionStruct->pfnGetInstanceProcAddr       = GetInstanceProcAddr;
    pVersionStruct->pfnGetDeviceProcAddr         = GetDeviceProcAddr;
    pVersionStruct->pfnGetPhysicalDeviceProcAddr = NULL;
    return VK_SUCCESS;
}
