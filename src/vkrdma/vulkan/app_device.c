/*
 * The public calls about the application's instance and device.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "alloc.h"
#include "base/config.h"
#include "vulkan/app.h"
#include "vulkan/compute.h"
#include "vulkan/plan.h"

#include <stdlib.h>
#include <string.h>

/* No call tells an instance's version. But for one of Vulkan 1.0 the loader
 * leaves out what later versions say of a GPU, such as its driver's UUID. */
static int vkrdma_vk_app_is_old(const vkrdma_vk_instance_t *instance)
{
    static const uint8_t none[VK_UUID_SIZE];
    VkPhysicalDeviceIDProperties id = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &id};
    VkPhysicalDevice handles[VKRDMA_GPU_MAX];
    uint32_t i, count = VKRDMA_GPU_MAX;

    if (instance->EnumeratePhysicalDevices(instance->handle, &count, handles) <
        VK_SUCCESS) {
        return 0;
    }

    for (i = 0; i < count; ++i) {
        instance->GetPhysicalDeviceProperties2(handles[i], &all);
        if (all.properties.apiVersion >= VK_API_VERSION_1_1) {
            return !memcmp(id.driverUUID, none, sizeof(none));
        }
    }
    return 0;
}

static ucs_status_t vkrdma_vk_app_refuse_instance(ucs_status_t status)
{
    return vkrdma_fail(status,
                       "cannot use this VkInstance: create it through "
                       "libvulkan.so.1, with VkApplicationInfo.apiVersion set "
                       "to VK_API_VERSION_1_1 or later");
}

static ucs_status_t
vkrdma_vk_app_instance(VkInstance handle, vkrdma_vk_instance_t *instance)
{
    ucs_status_t status = vkrdma_config_load();

    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_vk_instance_load(handle, instance);
    return (status == UCS_OK) ? UCS_OK : vkrdma_vk_app_refuse_instance(status);
}

static ucs_status_t
vkrdma_vk_app_physical(VkInstance handle, VkPhysicalDevice physical_device,
                       vkrdma_vk_instance_t *instance,
                       const vkrdma_vk_physical_t **physical_p)
{
    ucs_status_t status = vkrdma_vk_app_instance(handle, instance);

    if (status != UCS_OK) {
        return status;
    }

    *physical_p = vkrdma_vk_physical_match(instance, physical_device);
    if ((*physical_p == NULL) && vkrdma_vk_app_is_old(instance)) {
        return vkrdma_vk_app_refuse_instance(UCS_ERR_UNSUPPORTED);
    } else if (*physical_p == NULL) {
        return vkrdma_fail(UCS_ERR_NO_DEVICE,
                           "cannot use this VkPhysicalDevice: it needs Vulkan "
                           "1.2 and VK_KHR_external_memory_fd; choose one that "
                           "vkrdma-info lists");
    }
    return UCS_OK;
}

ucs_status_t vkrdma_vk_default_device(VkInstance instance,
                                      VkPhysicalDevice *physical_device_p)
{
    VkPhysicalDevice handles[VKRDMA_GPU_MAX];
    uint32_t i, count = VKRDMA_GPU_MAX;
    vkrdma_vk_instance_t functions;
    ucs_status_t status;
    vkrdma_gpu_t *gpu;

    VKRDMA_CHECK_ARG(instance);
    VKRDMA_CHECK_ARG(physical_device_p);
    status = vkrdma_vk_app_instance(instance, &functions);
    if (status == UCS_OK) {
        status = vkrdma_default_gpu(&gpu);
    }
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_vk_check(functions.EnumeratePhysicalDevices(instance,
                                                                &count,
                                                                handles),
                             "vkEnumeratePhysicalDevices");
    for (i = 0; (status == UCS_OK) && (i < count); ++i) {
        if (vkrdma_vk_physical_match(&functions, handles[i]) ==
            vkrdma_vk_physical_of(gpu)) {
            *physical_device_p = handles[i];
            return UCS_OK;
        }
    }

    if (vkrdma_vk_app_is_old(&functions)) {
        return vkrdma_vk_app_refuse_instance(UCS_ERR_UNSUPPORTED);
    }

    return vkrdma_fail(UCS_ERR_NO_DEVICE,
                       "this VkInstance does not list %s: name another GPU in "
                       "UCX_VK_RDMA_DEVICE",
                       gpu->name);
}

ucs_status_t
vkrdma_vk_requirements_query(VkInstance instance,
                             VkPhysicalDevice physical_device,
                             vkrdma_vk_requirements_t *requirements)
{
    const vkrdma_vk_physical_t *physical;
    vkrdma_vk_instance_t functions;
    ucs_status_t status;

    VKRDMA_CHECK_ARG(instance);
    VKRDMA_CHECK_ARG(physical_device);
    VKRDMA_CHECK_ARG(requirements);
    status = vkrdma_vk_app_physical(instance, physical_device, &functions,
                                    &physical);
    if (status != UCS_OK) {
        return status;
    }

    if (requirements->field_mask & VKRDMA_VK_REQUIREMENTS_FIELD_EXTENSIONS) {
        requirements->extension_count = physical->app_extension_count;
        requirements->extensions      = physical->extensions;
    }

    if (requirements->field_mask & VKRDMA_VK_REQUIREMENTS_FIELD_FEATURES) {
        requirements->features = vkrdma_vk_physical_features(physical);
    }
    return UCS_OK;
}

static ucs_status_t vkrdma_vk_device_check(const VkDeviceCreateInfo *info)
{
    const VkDeviceGroupDeviceCreateInfo *group = vkrdma_vk_chain_find(
            info->pNext, VK_STRUCTURE_TYPE_DEVICE_GROUP_DEVICE_CREATE_INFO);

    if (!(vkrdma_vk_enabled_types(info) & VKRDMA_VK_OPAQUE_FD)) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "this VkDevice cannot share memory: enable "
                           "VK_KHR_external_memory_fd, and the rest from "
                           "vkrdma_vk_requirements_query()");
    }

    /* Memory imports only into a device that is made of the same GPUs. */
    if ((group != NULL) && (group->physicalDeviceCount > 1)) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "this VkDevice is a group of %u GPUs, whose memory "
                           "no single GPU imports: create one device for each",
                           group->physicalDeviceCount);
    }
    return UCS_OK;
}

ucs_status_t vkrdma_vk_device_new(const vkrdma_vk_physical_t *physical,
                                  const vkrdma_vk_instance_t *instance,
                                  const vkrdma_vk_device_params_t *params,
                                  vkrdma_vk_device_h *device_p)
{
    vkrdma_vk_device_h device;
    ucs_status_t status;

    device = calloc(1, sizeof(*device));
    if (device == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a device");
    }

    vkrdma_vk_context_init(&device->super, physical, instance, params->device,
                           params->create_info);
    device->super.is_applications = 1;
    device->lock                  = (vkrdma_lock_t)VKRDMA_LOCK(VK_APP_DEVICE);
    ucs_list_head_init(&device->backings);
    ucs_list_head_init(&device->stages);
    if (params->field_mask & VKRDMA_VK_DEVICE_FIELD_QUEUE) {
        status = vkrdma_vk_compute_borrow(&device->super, params);
        if (status != UCS_OK) {
            free(device);
            return status;
        }
    }

    *device_p = device;
    return UCS_OK;
}

ucs_status_t vkrdma_vk_device_attach(const vkrdma_vk_device_params_t *params,
                                     vkrdma_vk_device_h *device_p)
{
    const vkrdma_vk_physical_t *physical;
    vkrdma_vk_instance_t instance;
    ucs_status_t status;

    VKRDMA_CHECK_ARG(params);
    VKRDMA_CHECK_ARG(params->instance);
    VKRDMA_CHECK_ARG(params->physical_device);
    VKRDMA_CHECK_ARG(params->device);
    VKRDMA_CHECK_ARG(params->create_info);
    VKRDMA_CHECK_ARG(device_p);
    status = vkrdma_vk_app_physical(params->instance, params->physical_device,
                                    &instance, &physical);
    if (status == UCS_OK) {
        status = vkrdma_vk_device_check(params->create_info);
    }
    if (status != UCS_OK) {
        return status;
    }

    return vkrdma_vk_device_new(physical, &instance, params, device_p);
}

ucs_status_t vkrdma_vk_device_free(vkrdma_vk_device_h device)
{
    unsigned long count;
    ucs_status_t status;

    vkrdma_vk_app_drop_stages(device);
    vkrdma_lock(&device->lock);
    count = kh_size(&device->buffers);
    vkrdma_unlock(&device->lock);
    if (count != 0) {
        return vkrdma_fail(UCS_ERR_BUSY,
                           "cannot detach a device that still has %lu buffers: "
                           "call vkrdma_vk_buffer_destroy() for each",
                           count);
    }

    if (device->adopted != 0) {
        return vkrdma_fail(UCS_ERR_BUSY,
                           "cannot detach a device while copies use the memory "
                           "of its destroyed buffers: complete them first");
    }

    if (device->steps != 0) {
        return vkrdma_fail(UCS_ERR_BUSY,
                           "cannot detach a device whose semaphores are in a "
                           "sequence: call vkrdma_sequence_destroy() first");
    }

    status = vkrdma_vk_compute_give_back(&device->super);
    if (status != UCS_OK) {
        return status;
    }

    kh_destroy_inplace(vkrdma_vk_buffers, &device->buffers);
    free(device);
    return UCS_OK;
}

ucs_status_t vkrdma_vk_device_detach(vkrdma_vk_device_h device)
{
    VKRDMA_CHECK_ARG(device);
    if (device->layered != NULL) {
        return vkrdma_fail(
                UCS_ERR_INVALID_PARAM,
                "cannot detach a device from vkrdma_vk_device_get(): "
                "vkDestroyDevice does that");
    }
    return vkrdma_vk_device_free(device);
}

static ucs_status_t
vkrdma_vk_pool_type(vkrdma_vk_device_h device, const vkrdma_vk_plan_t *plan,
                    VkBufferUsageFlags usage, uint32_t *type_p)
{
    vkrdma_vk_memory_t sample = {.context = &device->super};
    VkMemoryRequirements needs;
    ucs_status_t status;

    status = vkrdma_vk_buffer_new(&device->super, plan->handle_types,
                                  plan->granularity, usage | VKRDMA_VK_TRANSFER,
                                  &sample.buffer, &needs);
    vkrdma_vk_memory_free(&sample);
    if (status == UCS_OK) {
        *type_p = vkrdma_vk_memory_type(device->super.physical,
                                        needs.memoryTypeBits, plan->properties);
        status  = (*type_p == VKRDMA_VK_NO_TYPE) ? UCS_ERR_UNSUPPORTED : UCS_OK;
    }

    if (status != UCS_OK) {
        vkrdma_error("found no shareable memory for buffer usage 0x%x: %s",
                     usage, vkrdma_vk_cure(status));
    }
    return status;
}

ucs_status_t vkrdma_vk_pool_query(vkrdma_vk_device_h device,
                                  VkBufferUsageFlags usage,
                                  vkrdma_vk_pool_attr_t *attr)
{
    vkrdma_vk_plan_t plan;
    ucs_status_t status;
    uint32_t type;

    VKRDMA_CHECK_ARG(device);
    VKRDMA_CHECK_ARG(attr);
    plan   = vkrdma_vk_plan_choose(device->super.physical,
                                   device->super.handle_types, 0);
    status = vkrdma_vk_pool_type(device, &plan, usage, &type);
    if (status != UCS_OK) {
        return status;
    }

    /* Written once: an allocator may be reading the chains. */
    vkrdma_lock(&device->lock);
    if (device->buffer_next.sType == 0) {
        device->buffer_next = (VkExternalMemoryBufferCreateInfo){
                VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, NULL,
                plan.handle_types};
        device->allocate_next = (VkExportMemoryAllocateInfo){
                VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, NULL,
                plan.handle_types};
    }
    vkrdma_unlock(&device->lock);

    if (attr->field_mask & VKRDMA_VK_POOL_ATTR_FIELD_MEMORY_TYPE) {
        attr->memory_type_index = type;
    }

    if (attr->field_mask & VKRDMA_VK_POOL_ATTR_FIELD_CHAINS) {
        attr->buffer_next   = &device->buffer_next;
        attr->allocate_next = &device->allocate_next;
    }

    if (attr->field_mask & VKRDMA_VK_POOL_ATTR_FIELD_NIC_RULES) {
        attr->granularity = plan.granularity;
        attr->dedicated   = plan.dedicated;
    }
    return UCS_OK;
}
