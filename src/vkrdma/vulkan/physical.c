/*
 * Listing the physical devices, once, on the library's own instance.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/physical.h"

#include "base/retry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* These stand among the handle types for extensions that are only queried. */
#define VKRDMA_VK_PCI          (1u << 30)
#define VKRDMA_VK_MAINTENANCE4 (1u << 29)
#define VKRDMA_VK_QUERIED      (VKRDMA_VK_PCI | VKRDMA_VK_MAINTENANCE4)

static const struct {
    const char *name;
    uint32_t type;
} vkrdma_vk_extensions[] = {
        {VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME, VKRDMA_VK_OPAQUE_FD},
        {VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME, VKRDMA_VK_DMA_BUF},
        {VK_NV_EXTERNAL_MEMORY_RDMA_EXTENSION_NAME, VKRDMA_VK_RDMA},
        {VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME, VKRDMA_VK_HOST},
        {VK_EXT_PCI_BUS_INFO_EXTENSION_NAME, VKRDMA_VK_PCI},
        {VK_KHR_MAINTENANCE_4_EXTENSION_NAME, VKRDMA_VK_MAINTENANCE4},
};

static struct {
    vkrdma_lock_t lock;
    atomic_int listed;
    vkrdma_vk_instance_t instance;
    unsigned count;
    vkrdma_gpu_t *gpus[VKRDMA_GPU_MAX];
    vkrdma_vk_physical_t physicals[VKRDMA_GPU_MAX]; /* By the GPU's index */
} vkrdma_vk = {.lock = VKRDMA_LOCK(VK_GPUS)};

static uint32_t vkrdma_vk_extension_type(const char *name)
{
    size_t i;

    for (i = 0; i < ucs_static_array_size(vkrdma_vk_extensions); ++i) {
        if (!strcmp(name, vkrdma_vk_extensions[i].name)) {
            return vkrdma_vk_extensions[i].type;
        }
    }
    return 0;
}

static ucs_status_t
vkrdma_vk_offered_types(VkPhysicalDevice handle, uint32_t *types_p)
{
    static const char call[] = "vkEnumerateDeviceExtensionProperties";
    PFN_vkEnumerateDeviceExtensionProperties enumerate =
            vkrdma_vk.instance.EnumerateDeviceExtensionProperties;
    VkExtensionProperties *list;
    ucs_status_t status;
    uint32_t i, count;

    status = vkrdma_vk_check(enumerate(handle, NULL, &count, NULL), call);
    if (status != UCS_OK) {
        return status;
    }

    list = calloc(count + 1, sizeof(*list));
    if (list == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *types_p = 0;
    status   = vkrdma_vk_check(enumerate(handle, NULL, &count, list), call);
    for (i = 0; (status == UCS_OK) && (i < count); ++i) {
        *types_p |= vkrdma_vk_extension_type(list[i].extensionName);
    }
    free(list);
    return status;
}

VkExternalMemoryHandleTypeFlags
vkrdma_vk_enabled_types(const VkDeviceCreateInfo *info)
{
    const VkPhysicalDeviceExternalMemoryRDMAFeaturesNV *rdma;
    uint32_t i, types = 0;

    for (i = 0; i < info->enabledExtensionCount; ++i) {
        types |= vkrdma_vk_extension_type(info->ppEnabledExtensionNames[i]);
    }

    rdma = vkrdma_vk_chain_find(
            info->pNext,
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_RDMA_FEATURES_NV);
    if ((rdma == NULL) || !rdma->externalMemoryRDMA) {
        types &= ~VKRDMA_VK_RDMA;
    }
    return types & ~VKRDMA_VK_QUERIED;
}

const void *vkrdma_vk_physical_features(const vkrdma_vk_physical_t *physical)
{
    static const VkPhysicalDeviceExternalMemoryRDMAFeaturesNV rdma = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_RDMA_FEATURES_NV,
            NULL, VK_TRUE};

    return (physical->handle_types & VKRDMA_VK_RDMA) ? &rdma : NULL;
}

static void
vkrdma_vk_read_features(vkrdma_vk_physical_t *physical, uint32_t types)
{
    VkPhysicalDeviceExternalMemoryRDMAFeaturesNV rdma = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_RDMA_FEATURES_NV};
    VkPhysicalDeviceVulkan12Features core = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
            (types & VKRDMA_VK_RDMA) ? &rdma : NULL};
    VkPhysicalDeviceFeatures2 features = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &core};
    size_t i;

    vkrdma_vk.instance.GetPhysicalDeviceFeatures2(physical->handle, &features);
    physical->device_address = core.bufferDeviceAddress;
    physical->float64        = features.features.shaderFloat64;
    physical->byte_access    = core.storageBuffer8BitAccess;
    physical->handle_types   = types & ~VKRDMA_VK_QUERIED &
                             ~(rdma.externalMemoryRDMA ? 0u : VKRDMA_VK_RDMA);

    for (i = 0; i < ucs_static_array_size(vkrdma_vk_extensions); ++i) {
        if (physical->handle_types & vkrdma_vk_extensions[i].type) {
            physical->extensions[physical->extension_count++] =
                    vkrdma_vk_extensions[i].name;
        }
    }
    physical->app_extension_count = physical->extension_count -
                                    !!(types & VKRDMA_VK_HOST);
}

static uint32_t vkrdma_vk_if_importable(const vkrdma_vk_physical_t *physical,
                                        VkExternalMemoryHandleTypeFlagBits type)
{
    return (vkrdma_vk_physical_external(physical, type).externalMemoryFeatures &
            VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT) ?
                   type :
                   0;
}

static void
vkrdma_vk_read_properties(vkrdma_vk_physical_t *physical, uint32_t types)
{
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT host = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
    VkPhysicalDeviceMaintenance4Properties buffers = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES, NULL,
            UINT64_MAX};
    VkPhysicalDeviceDriverProperties driver = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    VkPhysicalDeviceVulkan11Properties core = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &driver};
    VkPhysicalDeviceProperties2 all = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &core};

    if (types & VKRDMA_VK_HOST) {
        vkrdma_vk_chain_add(&all, &host);
    }
    if (types & VKRDMA_VK_MAINTENANCE4) {
        vkrdma_vk_chain_add(&all, &buffers);
    }

    vkrdma_vk.instance.GetPhysicalDeviceProperties2(physical->handle, &all);
    vkrdma_vk.instance.GetPhysicalDeviceMemoryProperties(physical->handle,
                                                         &physical->memory);
    physical->driver            = driver.driverID;
    physical->max_allocation    = core.maxMemoryAllocationSize;
    physical->max_buffer        = buffers.maxBufferSize;
    physical->host_alignment    = host.minImportedHostPointerAlignment;
    physical->max_storage_range = all.properties.limits.maxStorageBufferRange;
    physical->max_allocation_count =
            all.properties.limits.maxMemoryAllocationCount;
    (void)snprintf(physical->version, sizeof(physical->version), "%s %s",
                   driver.driverName, driver.driverInfo);
    memcpy(physical->driver_uuid, core.driverUUID, VK_UUID_SIZE);
}

static void vkrdma_vk_read_families(vkrdma_vk_physical_t *physical)
{
    VkQueueFamilyProperties families[VKRDMA_VK_FAMILIES];
    uint32_t i, count = VKRDMA_VK_FAMILIES;

    vkrdma_vk.instance.GetPhysicalDeviceQueueFamilyProperties(physical->handle,
                                                              &count, families);
    for (i = 0; i < count; ++i) {
        physical->families[i] = families[i].queueFlags;
        if ((families[i].minImageTransferGranularity.width == 1) &&
            (families[i].minImageTransferGranularity.height == 1)) {
            physical->fine_families |= 1u << i;
        }
    }
}

/* The GPU that a physical device is; NULL if another driver has it already. */
static vkrdma_gpu_t *
vkrdma_vk_claim_gpu(VkPhysicalDevice handle, uint32_t types)
{
    VkPhysicalDevicePCIBusInfoPropertiesEXT bus = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
    VkPhysicalDeviceIDProperties id = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES,
            (types & VKRDMA_VK_PCI) ? &bus : NULL};
    VkPhysicalDeviceProperties2 all = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &id};
    vkrdma_gpu_t *gpu;
    char pci[16] = "";

    vkrdma_vk.instance.GetPhysicalDeviceProperties2(handle, &all);
    if (types & VKRDMA_VK_PCI) {
        (void)snprintf(pci, sizeof(pci), "%04x:%02x:%02x.%x",
                       (uint16_t)bus.pciDomain, (uint8_t)bus.pciBus,
                       (uint8_t)bus.pciDevice, bus.pciFunction & 7);
    }

    /* Of two drivers for one GPU, the loader lists the preferred one first. */
    gpu = vkrdma_gpu_add(id.deviceUUID, all.properties.deviceName, pci);
    if ((gpu == NULL) || (vkrdma_vk.physicals[gpu->index].gpu != NULL)) {
        return NULL;
    }

    gpu->is_cpu = (all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU);
    gpu->is_integrated = (all.properties.deviceType ==
                          VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU);
    return gpu;
}

static void vkrdma_vk_end_child(int status, void *parent)
{
    if (getpid() != (intptr_t)parent) {
        (void)fflush(NULL);
        _exit(status);
    }
}

void vkrdma_vk_guard_exit(const vkrdma_vk_physical_t *physical)
{
    if (vkrdma_vk_is_nvidia(physical)) {
        (void)on_exit(vkrdma_vk_end_child, (void *)(intptr_t)getpid());
    }
}

static void vkrdma_vk_add_physical(VkPhysicalDevice handle, uint32_t types)
{
    vkrdma_gpu_t *gpu = vkrdma_vk_claim_gpu(handle, types);
    vkrdma_vk_physical_t *physical;

    if (gpu == NULL) {
        return;
    }

    physical           = &vkrdma_vk.physicals[gpu->index];
    physical->gpu      = gpu;
    physical->instance = &vkrdma_vk.instance;
    physical->handle   = handle;
    vkrdma_vk_read_properties(physical, types);
    vkrdma_vk_read_features(physical, types);
    vkrdma_vk_read_families(physical);
    physical->importable = vkrdma_vk_if_importable(physical,
                                                   VKRDMA_VK_OPAQUE_FD) |
                           vkrdma_vk_if_importable(physical, VKRDMA_VK_DMA_BUF);
    vkrdma_vk.gpus[vkrdma_vk.count++] = gpu;
    vkrdma_vk_guard_exit(physical);
}

static ucs_status_t vkrdma_vk_list(void)
{
    VkPhysicalDeviceProperties2 all = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    VkPhysicalDevice handles[VKRDMA_GPU_MAX];
    uint32_t i, types, count = VKRDMA_GPU_MAX;
    ucs_status_t status = UCS_OK;

    if (vkrdma_vk.instance.handle == NULL) {
        status = vkrdma_vk_instance_create(&vkrdma_vk.instance);
    }
    if (status == UCS_OK) {
        status = vkrdma_vk_check(vkrdma_vk.instance.EnumeratePhysicalDevices(
                                         vkrdma_vk.instance.handle, &count,
                                         handles),
                                 "vkEnumeratePhysicalDevices");
    }

    for (i = 0; (status == UCS_OK) && (i < count); ++i) {
        status = vkrdma_vk_offered_types(handles[i], &types);
        if (status != UCS_OK) {
            break;
        }

        vkrdma_vk.instance.GetPhysicalDeviceProperties2(handles[i], &all);
        if ((all.properties.apiVersion >= VK_API_VERSION_1_2) &&
            (types & VKRDMA_VK_OPAQUE_FD)) {
            vkrdma_vk_add_physical(handles[i], types);
        } else {
            vkrdma_diag("%s is left out: it needs Vulkan 1.2 and "
                        "VK_KHR_external_memory_fd",
                        all.properties.deviceName);
        }
    }
    return status;
}

unsigned vkrdma_vk_list_gpus(vkrdma_gpu_t *const **gpus_p)
{
    ucs_status_t status;

    if (!vkrdma_vk.listed) {
        vkrdma_lock(&vkrdma_vk.lock);
        if (!vkrdma_vk.listed) {
            /* A shortage may pass, so only a clear answer is kept. */
            status           = vkrdma_vk_list();
            vkrdma_vk.listed = !vkrdma_is_shortage(status);
        }
        vkrdma_unlock(&vkrdma_vk.lock);
    }

    *gpus_p = vkrdma_vk.gpus;
    return vkrdma_vk.listed ? vkrdma_vk.count : 0;
}

const vkrdma_vk_physical_t *vkrdma_vk_physical_of(const vkrdma_gpu_t *gpu)
{
    vkrdma_gpu_t *const *gpus;

    return ((vkrdma_vk_list_gpus(&gpus) != 0) &&
            (vkrdma_vk.physicals[gpu->index].gpu != NULL)) ?
                   &vkrdma_vk.physicals[gpu->index] :
                   NULL;
}

int vkrdma_vk_has_extension(vkrdma_gpu_t *gpu, const char *name)
{
    const vkrdma_vk_physical_t *physical = vkrdma_vk_physical_of(gpu);
    uint32_t types;

    return (physical != NULL) &&
           (vkrdma_vk_offered_types(physical->handle, &types) == UCS_OK) &&
           (types & vkrdma_vk_extension_type(name));
}

const vkrdma_vk_physical_t *
vkrdma_vk_physical_match(const vkrdma_vk_instance_t *instance,
                         VkPhysicalDevice handle)
{
    VkPhysicalDeviceIDProperties id = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &id};
    const vkrdma_vk_physical_t *physical;
    vkrdma_gpu_t *const *gpus;
    unsigned i, count = vkrdma_vk_list_gpus(&gpus);

    instance->GetPhysicalDeviceProperties2(handle, &all);
    for (i = 0; i < count; ++i) {
        physical = &vkrdma_vk.physicals[gpus[i]->index];
        if (!memcmp(gpus[i]->uuid, id.deviceUUID, VK_UUID_SIZE) &&
            !memcmp(physical->driver_uuid, id.driverUUID, VK_UUID_SIZE)) {
            return physical;
        }
    }
    return NULL;
}

VkExternalMemoryProperties
vkrdma_vk_physical_external(const vkrdma_vk_physical_t *physical,
                            VkExternalMemoryHandleTypeFlagBits type)
{
    VkPhysicalDeviceExternalBufferInfo info = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO,
            .usage = VKRDMA_VK_ANY_USAGE,
            .handleType = type,
    };
    VkExternalBufferProperties result = {
            VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};

    if (physical->handle_types & type) {
        physical->instance->GetPhysicalDeviceExternalBufferProperties(
                physical->handle, &info, &result);
    }
    return result.externalMemoryProperties;
}

uint32_t vkrdma_vk_find_type(const vkrdma_vk_physical_t *physical,
                             uint32_t types, VkMemoryPropertyFlags wanted,
                             VkMemoryPropertyFlags unwanted)
{
    VkMemoryPropertyFlags flags;
    uint32_t type;

    /* These need features of their own. */
    unwanted |= VK_MEMORY_PROPERTY_PROTECTED_BIT |
                VK_MEMORY_PROPERTY_DEVICE_COHERENT_BIT_AMD;
    for (type = 0; type < physical->memory.memoryTypeCount; ++type) {
        flags = physical->memory.memoryTypes[type].propertyFlags;
        if ((types & (1u << type)) && ((flags & wanted) == wanted) &&
            !(flags & unwanted)) {
            return type;
        }
    }
    return VKRDMA_VK_NO_TYPE;
}
