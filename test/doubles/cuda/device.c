/*
 * The double's devices and contexts.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "double.h"

#include <vulkan/vulkan_core.h>

#include <dlfcn.h>
#include <stdio.h>

#define DOUBLE_STACK_MAX 16

#define DOUBLE_VULKAN(_library, _name) ((PFN_##_name)dlsym(_library, #_name))

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct CUctx_st primaries[DOUBLE_DEVICES];
static int started;
static __thread CUcontext stack[DOUBLE_STACK_MAX];
static __thread unsigned depth;

/* A kernel launch holds this while it waits; cuCtxSetFlags needs it. */
pthread_mutex_t cuda_double_launch_lock = PTHREAD_MUTEX_INITIALIZER;

int double_lock(void)
{
    return pthread_mutex_lock(&mutex);
}

void double_unlock(const int *held)
{
    pthread_mutex_unlock(&mutex);
}

int double_started(void)
{
    return started;
}

int double_setting_is(const char *name, const char *value)
{
    const char *setting = getenv(name);

    return (setting != NULL) && (strcmp(setting, value) == 0);
}

unsigned long long double_new_id(void)
{
    static unsigned long long last;

    return ++last;
}

CUcontext double_context(void)
{
    return ((depth > 0) && (stack[depth - 1]->id != 0)) ? stack[depth - 1] :
                                                          NULL;
}

CUresult cuInit(unsigned flags)
{
    DOUBLE_LOCK();
    started = 1;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name_p)
{
    static __thread char name[32];

    snprintf(name, sizeof(name), "CUDA_ERROR_%d", error);
    *name_p = name;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count_p)
{
    DOUBLE_LOCK();
    DOUBLE_NEED(started, NOT_INITIALIZED);
    *count_p = DOUBLE_DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device_p, int ordinal)
{
    DOUBLE_NEED((unsigned)ordinal < DOUBLE_DEVICES, INVALID_DEVICE);
    *device_p = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    snprintf(name, size, "CUDA double %d", device);
    return CUDA_SUCCESS;
}

static void double_vulkan_uuid(CUuuid *uuid)
{
    VkApplicationInfo application    = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                        .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo info        = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                        .pApplicationInfo = &application};
    VkPhysicalDeviceIDProperties ids = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &ids};
    void *library = dlopen("libvulkan.so.1", RTLD_LAZY);
    static VkInstance instance; /* Kept, so that its driver stays loaded */
    VkPhysicalDevice device;
    uint32_t count = 1;

    if ((library != NULL) &&
        (DOUBLE_VULKAN(library, vkCreateInstance)(&info, NULL, &instance) ==
         VK_SUCCESS) &&
        (DOUBLE_VULKAN(library, vkEnumeratePhysicalDevices)(instance, &count,
                                                            &device) >= 0) &&
        (count > 0)) {
        DOUBLE_VULKAN(library, vkGetPhysicalDeviceProperties2)(device, &all);
        memcpy(uuid->bytes, ids.deviceUUID, sizeof(uuid->bytes));
    }
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    memset(uuid->bytes, 0xc0 + device, sizeof(uuid->bytes));
    if (device == 0) {
        double_vulkan_uuid(uuid);
    }

    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value_p, CUdevice_attribute attribute,
                              CUdevice device)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS:
        *value_p = 1;
        break;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING:
        *value_p = double_native_ordering(device);
        break;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
        *value_p = DOUBLE_PCI_BUS + device;
        break;
    default:
        *value_p = 0;
        break;
    }

    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can_p, CUdevice device, CUdevice peer)
{
    *can_p = (device != peer) &&
             !double_setting_is("CUDA_DOUBLE_PEERS", "none");
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context_p, CUdevice device)
{
    DOUBLE_LOCK();
    DOUBLE_NEED(started, NOT_INITIALIZED);
    DOUBLE_NEED(!double_setting_is("CUDA_DOUBLE_TAKEN", device ? "1" : "0"),
                DEVICE_UNAVAILABLE);
    if (primaries[device].id == 0) {
        primaries[device] = (struct CUctx_st){device, 0, double_new_id()};
    }

    *context_p = &primaries[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    double_mapping_t *mapping, *next;

    DOUBLE_LOCK();
    double_drain();
    for (mapping = double_mappings(); mapping != NULL; mapping = next) {
        next = mapping->next;
        if (mapping->context == &primaries[device]) {
            double_unmap(mapping);
        }
    }

    primaries[device].id = 0;
    return CUDA_SUCCESS;
}

CUresult
cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags_p, int *active_p)
{
    DOUBLE_LOCK();
    DOUBLE_NEED(started, NOT_INITIALIZED);
    *flags_p  = primaries[device].flags;
    *active_p = primaries[device].id != 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    DOUBLE_VALID((context != NULL) && (depth < DOUBLE_STACK_MAX));
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context_p)
{
    DOUBLE_NEED(depth > 0, INVALID_CONTEXT);
    *context_p = stack[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    depth -= depth > 0;
    return (context != NULL) ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context_p)
{
    *context_p = (depth > 0) ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id_p)
{
    DOUBLE_LOCK();
    DOUBLE_NEED((context != NULL) && (context->id != 0), CONTEXT_IS_DESTROYED);
    *id_p = context->id;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device_p)
{
    DOUBLE_ENTER();
    *device_p = double_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned *flags_p)
{
    DOUBLE_ENTER();
    *flags_p = double_context()->flags;
    return CUDA_SUCCESS;
}

static CUresult double_set_flags(unsigned flags)
{
    pthread_mutex_lock(&cuda_double_launch_lock);
    pthread_mutex_unlock(&cuda_double_launch_lock);

    DOUBLE_ENTER();
    double_context()->flags = flags;
    return CUDA_SUCCESS;
}

/* dlsym() gives NULL for a symbol whose resolver does. */
__attribute__((used)) static CUresult (*double_resolve_set_flags(void))(
        unsigned)
{
    return double_setting_is("CUDA_DOUBLE_VERSION", "12000") ? NULL :
                                                               double_set_flags;
}

CUresult cuCtxSetFlags(unsigned flags)
        __attribute__((ifunc("double_resolve_set_flags")));

DOUBLE_NOTHING(cuCtxEnablePeerAccess, CUcontext peer, unsigned flags)
