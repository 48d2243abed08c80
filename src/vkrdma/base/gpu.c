/*
 * The table of GPUs, and the choice of the default one.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/gpu.h"

#include "base/config.h"
#include "base/lock.h"

#include <ucs/sys/string.h>

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static vkrdma_lock_t vkrdma_gpu_lock = VKRDMA_LOCK(LEAF);
static vkrdma_gpu_t vkrdma_gpus[VKRDMA_GPU_MAX];
static atomic_uint vkrdma_gpu_total;

vkrdma_gpu_t *vkrdma_gpu_at(unsigned index)
{
    return (index < vkrdma_gpu_total) ? &vkrdma_gpus[index] : NULL;
}

vkrdma_gpu_t *vkrdma_gpu_find(const uint8_t *uuid)
{
    vkrdma_gpu_t *gpu;
    unsigned i;

    for (i = 0; (gpu = vkrdma_gpu_at(i)) != NULL; ++i) {
        if (!memcmp(gpu->uuid, uuid, VKRDMA_UUID_SIZE)) {
            break;
        }
    }
    return gpu;
}

vkrdma_gpu_t *
vkrdma_gpu_add(const uint8_t *uuid, const char *name, const char *pci)
{
    vkrdma_gpu_t *gpu;

    if (vkrdma_config_load() != UCS_OK) {
        return NULL;
    }

    vkrdma_lock(&vkrdma_gpu_lock);
    gpu = vkrdma_gpu_find(uuid);
    if ((gpu == NULL) && (vkrdma_gpu_total < VKRDMA_GPU_MAX)) {
        gpu        = &vkrdma_gpus[vkrdma_gpu_total];
        gpu->index = vkrdma_gpu_total;
        memcpy(gpu->uuid, uuid, VKRDMA_UUID_SIZE);
        ucs_strncpy_safe(gpu->name, name, sizeof(gpu->name));
        ucs_strncpy_safe(gpu->pci, pci, sizeof(gpu->pci));
        ++vkrdma_gpu_total;
    }
    vkrdma_unlock(&vkrdma_gpu_lock);

    if (gpu == NULL) {
        vkrdma_error("cannot use %s: the limit is %d GPUs", name,
                     VKRDMA_GPU_MAX);
    }
    return gpu;
}

static unsigned long vkrdma_gpu_local_rank(void)
{
    static const char *const names[] = {
            "OMPI_COMM_WORLD_LOCAL_RANK",
            "MPI_LOCALRANKID",
            "MV2_COMM_WORLD_LOCAL_RANK",
            "PALS_LOCAL_RANKID",
            "LOCAL_RANK",
            "SLURM_LOCALID",
    };
    const char *value;
    size_t i;

    for (i = 0; i < ucs_static_array_size(names); ++i) {
        value = getenv(names[i]);
        if (value != NULL) {
            return strtoul(value, NULL, 10);
        }
    }
    return 0;
}

/* Higher is better: discrete, then integrated, then software. */
static int vkrdma_gpu_class(const vkrdma_gpu_t *gpu)
{
    return gpu->is_cpu ? 0 : (gpu->is_integrated ? 1 : 2);
}

static vkrdma_gpu_t *
vkrdma_gpu_by_rank(vkrdma_gpu_t *const *gpus, unsigned count)
{
    vkrdma_gpu_t *best[VKRDMA_GPU_MAX] = {gpus[0]};
    unsigned i, found = 1;
    int order;

    for (i = 1; i < count; ++i) {
        order = vkrdma_gpu_class(gpus[i]) - vkrdma_gpu_class(best[0]);
        if (order > 0) {
            found = 0;
        }
        if (order >= 0) {
            best[found++] = gpus[i];
        }
    }
    return best[vkrdma_gpu_local_rank() % found];
}

/* Accepts nvidia-smi's "GPU-" prefix, dashes anywhere, and either case. */
static int vkrdma_gpu_has_uuid(const vkrdma_gpu_t *gpu, const char *text)
{
    static const char digits[] = "0123456789abcdef";
    unsigned i, nibble;

    if (!strncasecmp(text, "GPU-", 4)) {
        text += 4;
    }

    for (i = 0; i < (2 * VKRDMA_UUID_SIZE); ++i, ++text) {
        text += strspn(text, "-");
        nibble = (gpu->uuid[i / 2] >> ((i % 2) ? 0 : 4)) & 0xf;
        if (tolower((unsigned char)*text) != digits[nibble]) {
            return 0;
        }
    }
    return *text == '\0';
}

static vkrdma_gpu_t *
vkrdma_gpu_by_name(vkrdma_gpu_t *const *gpus, unsigned count, const char *text)
{
    unsigned long index;
    char *end;

    for (index = 0; index < count; ++index) {
        if (vkrdma_gpu_has_uuid(gpus[index], text)) {
            return gpus[index];
        }
    }

    index = strtoul(text, &end, 10);
    return ((end != text) && (*end == '\0') && (index < count)) ? gpus[index] :
                                                                  NULL;
}

ucs_status_t vkrdma_gpu_select(vkrdma_gpu_t *const *gpus, unsigned count,
                               vkrdma_gpu_t **gpu_p)
{
    const char *text = vkrdma_config.device;
    vkrdma_gpu_t *gpu;

    if (count == 0) {
        return vkrdma_fail(UCS_ERR_NO_DEVICE,
                           "found no GPU: install the Vulkan loader and the "
                           "GPU's driver (or Mesa's lavapipe), and see "
                           "vkrdma-info");
    }

    gpu = strcasecmp(text, "local-rank") ?
                  vkrdma_gpu_by_name(gpus, count, text) :
                  vkrdma_gpu_by_rank(gpus, count);
    if (gpu == NULL) {
        return vkrdma_fail(UCS_ERR_NO_DEVICE,
                           "UCX_VK_RDMA_DEVICE=%s names no GPU: give "
                           "local-rank, an index below %u, or a UUID from "
                           "vkrdma-info",
                           text, count);
    }

    *gpu_p = gpu;
    return UCS_OK;
}
