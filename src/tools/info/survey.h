/*
 * What vkrdma-info finds out about the GPUs and NICs.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef INFO_SURVEY_H_
#define INFO_SURVEY_H_

#include "nic/nic.h"

#include <stdio.h>
#include <sys/utsname.h>

#define INFO_EXTENSION_COUNT 5
#define INFO_VERIFY_LENGTH   (UCS_MBYTE + 3)

/* One route to one NIC that UCX uses. */
typedef struct info_reach {
    const char *refusal; /* NULL if the NIC registers the memory */
    int is_tested;       /* --verify had the NIC copy */
    char failure[256];   /* Of that copy; "" if every byte was right */
} info_reach_t;

typedef struct info_route {
    const char *refusal; /* NULL if the GPU offers it; then reaches are set */
    info_reach_t reaches[VKRDMA_NIC_MAX];
} info_route_t;

/* One kind of memory on one GPU. */
typedef struct info_gpu {
    vkrdma_gpu_t *gpu;
    vkrdma_kind_t kind;
    unsigned index; /* This and the next three are Vulkan's only */
    int is_default;
    const char *driver;
    int has_extension[INFO_EXTENSION_COUNT];
    ucs_status_t status; /* Of allocating; the rest needs UCS_OK */
    vkrdma_mem_attr_t memory;
    info_route_t routes[VKRDMA_ROUTE_STAGED];
} info_gpu_t;

typedef struct info_survey {
    int verify;
    unsigned timeout; /* Seconds, after which a step of --verify has hung */
    struct utsname system;
    const char *ucx_version;
    const char *no_nic; /* Why UCX has no NIC, or NULL */
    int bad_device;     /* UCX_VK_RDMA_DEVICE names no GPU */
    unsigned gpu_count;
    info_gpu_t gpus[VKRDMA_GPU_MAX + 1];
    int copy_failed; /* One of those that --verify has a NIC make */
} info_survey_t;

extern const char *const info_extensions[INFO_EXTENSION_COUNT];

/* Fill a zeroed survey, whose first two members may be set. */
ucs_status_t info_survey(info_survey_t *survey);

/* Make a call that may crash or hang. Returns its result, or what became of it.
 * In that case its thread is left behind with "arg", and no later one is made.
 */
const char *
info_guard(const char *(*call)(void *arg), void *arg, unsigned timeout);

void info_print_uuid(FILE *out, const uint8_t *uuid);

#endif
