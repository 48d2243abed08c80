/*
 * Reads how much GPU memory is in use, from NVIDIA's management library. It
 * sees what no Vulkan or CUDA query does: the contexts themselves.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "driver.h"

#include <dlfcn.h>

typedef struct {
    unsigned long long total, free, used;
} nvml_memory_t;

double footprint_read(void)
{
    static int (*get_device)(unsigned index, void **device_p);
    static int (*get_memory)(void *device, nvml_memory_t *memory);
    nvml_memory_t memory;
    void *library, *device;
    int (*init)(void);
    double used = 0;
    unsigned i;

    if (get_memory == NULL) {
        library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
        if ((library == NULL) ||
            ((init = dlsym(library, "nvmlInit_v2")) == NULL) || (init() != 0)) {
            return -1;
        }

        get_device = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
        get_memory = dlsym(library, "nvmlDeviceGetMemoryInfo");
    }

    for (i = 0; (get_device != NULL) && (get_memory != NULL) &&
                (get_device(i, &device) == 0);
         ++i) {
        if (get_memory(device, &memory) != 0) {
            return -1;
        }
        used += (double)memory.used;
    }

    return (i > 0) ? used : -1;
}
