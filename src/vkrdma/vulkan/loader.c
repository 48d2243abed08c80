/*
 * Opening the Vulkan loader, and translating its results.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/loader.h"

#include "layer/layer.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static PFN_vkGetInstanceProcAddr vkrdma_vk_get_proc;

static void vkrdma_vk_open_loader(void)
{
    void *library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_NODELETE);

    if (library == NULL) {
        vkrdma_debug("no Vulkan loader: %s", dlerror());
        return;
    }

    vkrdma_vk_get_proc = (PFN_vkGetInstanceProcAddr)
            dlsym(library, "vkGetInstanceProcAddr");
}

static int vkrdma_vk_have_loader(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, vkrdma_vk_open_loader);
    return vkrdma_vk_get_proc != NULL;
}

int vkrdma_vk_is_installed(void)
{
    Dl_info loader;

    return vkrdma_vk_have_loader() &&
           dladdr((void *)vkrdma_vk_get_proc, &loader) &&
           vkrdma_vk_manifest_exists(loader.dli_fname);
}

/* Vulkan has no result for it, and drivers report it as anything. */
static int vkrdma_vk_out_of_fds(void)
{
    int fds[4], count = 0, full;

    while ((count < (int)ucs_static_array_size(fds)) &&
           ((fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)) {
        ++count;
    }

    full = (count < (int)ucs_static_array_size(fds)) &&
           ((errno == EMFILE) || (errno == ENFILE));
    while (count > 0) {
        close(fds[--count]);
    }
    return full;
}

ucs_status_t vkrdma_vk_failed(VkResult result, const char *call)
{
    ucs_status_t status;

    switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_MEMORY_MAP_FAILED:
        status = UCS_ERR_NO_MEMORY;
        break;
    case VK_ERROR_TOO_MANY_OBJECTS:
        status = UCS_ERR_EXCEEDS_LIMIT;
        break;
    case VK_ERROR_INVALID_EXTERNAL_HANDLE:
    case VK_ERROR_EXTENSION_NOT_PRESENT:
    case VK_ERROR_FEATURE_NOT_PRESENT:
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        status = UCS_ERR_UNSUPPORTED;
        break;
    default:
        status = UCS_ERR_IO_ERROR;
        break;
    }

    if ((result != VK_ERROR_DEVICE_LOST) && vkrdma_vk_out_of_fds()) {
        status = UCS_ERR_EXCEEDS_LIMIT;
    }

    vkrdma_diag("%s failed with VkResult %d: %s", call, result,
                ucs_status_string(status));
    return status;
}

const char *vkrdma_vk_cure(ucs_status_t status)
{
    switch (status) {
    case UCS_ERR_NO_MEMORY:
        return "out of memory; free some, or ask for less";
    case UCS_ERR_EXCEEDS_LIMIT:
        return "the process is at its limit of open files or allocations; "
               "raise ulimit -n, or use fewer and larger allocations";
    case UCS_ERR_UNSUPPORTED:
        return "the driver refuses it; check that the GPU, driver, size, "
               "memory type and dedication are the exporter's";
    default:
        return "the driver failed or the device is lost; UCX_LOG_LEVEL=diag "
               "names the call";
    }
}

ucs_status_t
vkrdma_vk_instance_load(VkInstance handle, vkrdma_vk_instance_t *instance)
{
    int complete = 1;

    if (!vkrdma_vk_have_loader()) {
        return UCS_ERR_NO_DEVICE;
    }

#define VKRDMA_VK_LOAD(_name) \
    instance->_name = (PFN_vk##_name)vkrdma_vk_get_proc(handle, "vk" #_name); \
    complete &= (instance->_name != NULL);
    VKRDMA_VK_INSTANCE_FUNCTIONS(VKRDMA_VK_LOAD)
#undef VKRDMA_VK_LOAD

    instance->handle = handle;
    return complete ? UCS_OK : UCS_ERR_UNSUPPORTED;
}

ucs_status_t vkrdma_vk_instance_create(vkrdma_vk_instance_t *instance)
{
    static const VkApplicationInfo application = {
            .sType       = VK_STRUCTURE_TYPE_APPLICATION_INFO,
            .pEngineName = VKRDMA_LAYER_OWN_ENGINE,
            .apiVersion  = VK_API_VERSION_1_2,
    };
    static const VkInstanceCreateInfo info = {
            .sType            = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
            .pApplicationInfo = &application,
    };
    PFN_vkCreateInstance create;
    ucs_status_t status;
    VkInstance handle;

    if (!vkrdma_vk_have_loader()) {
        return UCS_ERR_NO_DEVICE;
    }

    create = (PFN_vkCreateInstance)vkrdma_vk_get_proc(NULL, "vkCreateInstance");
    status = vkrdma_vk_check(create(&info, NULL, &handle), "vkCreateInstance");
    return (status == UCS_OK) ? vkrdma_vk_instance_load(handle, instance) :
                                status;
}

void vkrdma_vk_functions_load(const vkrdma_vk_instance_t *instance,
                              VkDevice device, vkrdma_vk_functions_t *vk)
{
    PFN_vkGetDeviceProcAddr get_proc = instance->GetDeviceProcAddr;

#define VKRDMA_VK_LOAD(_name) \
    vk->_name = (PFN_vk##_name)get_proc(device, "vk" #_name);
    VKRDMA_VK_DEVICE_FUNCTIONS(VKRDMA_VK_LOAD)
#undef VKRDMA_VK_LOAD

    if (get_proc(device, "vkSignalSemaphoreKHR") != NULL) {
#define VKRDMA_VK_LOAD(_name) \
    vk->_name = (PFN_vk##_name)get_proc(device, "vk" #_name "KHR");
        VKRDMA_VK_TIMELINE_FUNCTIONS(VKRDMA_VK_LOAD)
#undef VKRDMA_VK_LOAD
    }
}

/* By memcpy, since the two are not of the base structure's type. */
void vkrdma_vk_chain_add(void *head, void *structure)
{
    const size_t next = offsetof(VkBaseOutStructure, pNext);

    memcpy((char *)structure + next, (char *)head + next, sizeof(void *));
    memcpy((char *)head + next, (const void *)&structure, sizeof(void *));
}
