/*
 * Allocates memory for each route on each GPU and tries it on each NIC.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "survey.h"

#include "alloc.h"
#include "base/config.h"
#include "mem/driver.h"
#include "nic/route.h"

#include <ucp/api/ucp.h>
#include <ucs/sys/sock.h>

#include <errno.h>
#include <string.h>

/* A sample is large enough for a block of its own. The copy is unaligned. */
#define INFO_SAMPLE_SIZE (4 * UCS_MBYTE)
#define INFO_SRC_OFFSET  4099
#define INFO_DST_OFFSET  (2 * UCS_MBYTE + 65)

#define INFO_COPY_CURE "; leave the route out of UCX_VK_RDMA_ROUTES"

typedef struct info_copy {
    const vkrdma_nic_t *nic;
    vkrdma_offer_t dst, src;
} info_copy_t;

/* EFA has no reliable-connection queue pairs, and UCX needs none there. */
static const char info_no_loopback[] = "the NIC cannot connect to itself";

const char *const info_extensions[INFO_EXTENSION_COUNT] = {
        "VK_KHR_external_memory_fd", "VK_EXT_external_memory_dma_buf",
        "VK_NV_external_memory_rdma", "VK_EXT_external_memory_host",
        "VK_EXT_pci_bus_info"};


static const char *info_guarded_copy(void *arg)
{
    const info_copy_t *copy = arg;
    int error = vkrdma_nic_ops->copy(copy->nic, &copy->dst, &copy->src);

    if (error == EOPNOTSUPP) {
        return info_no_loopback;
    }

    return (error == 0) ? NULL : strerror(error);
}

/* Returns NULL, or what failed. */
static const char *info_nic_copy(const vkrdma_region_t *sample,
                                 vkrdma_route_t route, const vkrdma_nic_t *nic,
                                 unsigned timeout)
{
    static info_copy_t copy;
    const char *failure;

    copy    = (info_copy_t){.nic = nic, .dst = {.fd = -1}};
    failure = vkrdma_route_offer(sample->block, route,
                                 sample->offset + INFO_SRC_OFFSET,
                                 INFO_VERIFY_LENGTH, &copy.src);
    if (failure == NULL) {
        failure = vkrdma_route_offer(sample->block, route,
                                     sample->offset + INFO_DST_OFFSET,
                                     INFO_VERIFY_LENGTH, &copy.dst);
    }

    if (failure == NULL) {
        failure = info_guard(info_guarded_copy, &copy, timeout);
    }

    ucs_close_fd(&copy.src.fd);
    ucs_close_fd(&copy.dst.fd);
    return failure;
}

/* The whole sample is compared, so a write outside the range shows too. */
static void info_check_copy(const vkrdma_region_t *sample, vkrdma_route_t route,
                            const vkrdma_nic_t *nic, unsigned timeout,
                            info_reach_t *reach)
{
    static uint32_t expected[INFO_SAMPLE_SIZE / sizeof(uint32_t)];
    static uint8_t found[INFO_SAMPLE_SIZE];
    static uint32_t next_word;
    uint8_t *bytes = (uint8_t *)expected;
    const char *failure;
    size_t i;

    for (i = 0; i < ucs_static_array_size(expected); ++i) {
        expected[i] = ++next_word * 2654435761u;
    }

    failure = (vkrdma_memcpy(sample->address, bytes, sizeof(found)) != UCS_OK) ?
                      "the GPU's memory could not be filled" :
                      info_nic_copy(sample, route, nic, timeout);
    if (failure == info_no_loopback) {
        return;
    }

    reach->is_tested = 1;
    if ((failure == NULL) &&
        (vkrdma_memcpy(found, sample->address, sizeof(found)) != UCS_OK)) {
        failure = "the GPU's memory could not be read";
    }

    if (failure != NULL) {
        snprintf(reach->failure, sizeof(reach->failure), "%s" INFO_COPY_CURE,
                 failure);
        return;
    }

    memcpy(bytes + INFO_DST_OFFSET, bytes + INFO_SRC_OFFSET,
           INFO_VERIFY_LENGTH);
    for (i = 0; i < sizeof(found); ++i) {
        if (found[i] != bytes[i]) {
            snprintf(reach->failure, sizeof(reach->failure),
                     "wrong bytes, the first at %zd from the "
                     "destination" INFO_COPY_CURE,
                     (ssize_t)(i - INFO_DST_OFFSET));
            return;
        }
    }
}

static void info_try_route(info_survey_t *survey, const vkrdma_region_t *sample,
                           vkrdma_route_t route, info_route_t *result)
{
    const vkrdma_nic_t *nic;
    vkrdma_offer_t offer;
    info_reach_t *reach;
    unsigned i;

    result->refusal = vkrdma_route_offer(sample->block, route, sample->offset,
                                         sample->length, &offer);
    if (result->refusal != NULL) {
        return;
    }

    for (i = 0; (nic = vkrdma_nic_at(i)) != NULL; ++i) {
        if (nic->unused != NULL) {
            continue;
        }

        reach          = &result->reaches[i];
        reach->refusal = vkrdma_route_try(sample->block, &offer, nic);
        if (survey->verify && (reach->refusal == NULL)) {
            info_check_copy(sample, route, nic, survey->timeout, reach);
            survey->copy_failed |= (reach->failure[0] != '\0');
        }
    }

    ucs_close_fd(&offer.fd);
}

/* Vulkan memory is allocated for "routes", or 0 for the best, and is kept even
 * if a NIC refuses it. */
static ucs_status_t
info_sample(const info_gpu_t *info, uint64_t routes, vkrdma_region_t **sample_p)
{
    vkrdma_region_params_t params = {.length = INFO_SAMPLE_SIZE,
                                     .origin = VKRDMA_REGION_ALLOCATED};
    ucs_status_t status;

    if (info->kind != VKRDMA_KIND_VULKAN) {
        return vkrdma_alloc_kind(info->kind, "", params.length, sample_p);
    }

    status = vkrdma_drivers[VKRDMA_DRIVER_VULKAN]->alloc(info->gpu, info->kind,
                                                         params.length, routes,
                                                         &params.block, NULL);
    if (status == UCS_OK) {
        status = vkrdma_publish(params, 0, sample_p);
        vkrdma_block_put(params.block);
    }

    return status;
}

static void info_sample_free(vkrdma_region_t *sample)
{
    vkrdma_free(sample->address);
    vkrdma_region_put(sample);
}

static void info_survey_memory(info_survey_t *survey, info_gpu_t *info)
{
    vkrdma_region_t *sample;
    vkrdma_route_t route;

    info->status = info_sample(info, 0, &sample);
    if (info->status != UCS_OK) {
        return;
    }

    info->gpu               = sample->block->gpu;
    info->memory.field_mask = VKRDMA_MEM_ATTR_FIELD_ROUTE |
                              VKRDMA_MEM_ATTR_FIELD_PEER_ROUTE |
                              VKRDMA_MEM_ATTR_FIELD_ENGINES;
    info->status = vkrdma_query(sample->address, &info->memory);
    info_sample_free(sample);

    for (route = 0; route < VKRDMA_ROUTE_STAGED; ++route) {
        if (info_sample(info, VKRDMA_BIT(route), &sample) != UCS_OK) {
            info->routes[route].refusal = "memory for it cannot be allocated";
            continue;
        }

        info_try_route(survey, sample, route, &info->routes[route]);
        info_sample_free(sample);
    }
}

static void info_survey_vulkan(info_survey_t *survey)
{
    const vkrdma_driver_t *vulkan = vkrdma_drivers[VKRDMA_DRIVER_VULKAN];
    vkrdma_gpu_attr_t attr = {.field_mask = VKRDMA_GPU_ATTR_FIELD_IS_DEFAULT};
    vkrdma_gpu_t *const *gpus;
    unsigned count = vulkan->list_gpus(&gpus), i, j;
    info_gpu_t *info;

    for (i = 0; i < count; ++i) {
        /* A wrong UCX_VK_RDMA_DEVICE is reported once; the list is its cure */
        survey->bad_device = survey->bad_device ||
                             (vkrdma_gpu_query(i, &attr) != UCS_OK);

        info             = &survey->gpus[survey->gpu_count++];
        info->gpu        = gpus[i];
        info->kind       = VKRDMA_KIND_VULKAN;
        info->index      = i;
        info->is_default = !survey->bad_device && attr.is_default;
        info->driver     = vulkan->version(gpus[i]);
        for (j = 0; j < INFO_EXTENSION_COUNT; ++j) {
            info->has_extension[j] = vulkan->has_extension(gpus[i],
                                                           info_extensions[j]);
        }

        info_survey_memory(survey, info);
    }
}

/* CUDA memory is tried on the default GPU. */
static void info_survey_cuda(info_survey_t *survey)
{
    const vkrdma_driver_t *cuda = vkrdma_drivers[VKRDMA_DRIVER_CUDA];
    vkrdma_gpu_t *const *gpus;
    info_gpu_t *info;

    if ((cuda != NULL) && (cuda->list_gpus(&gpus) > 0)) {
        info       = &survey->gpus[survey->gpu_count++];
        info->gpu  = gpus[0];
        info->kind = VKRDMA_KIND_CUDA_MALLOC;
        info_survey_memory(survey, info);
    }
}

static const char *info_why_no_nic(void)
{
    const vkrdma_nic_t *nic;
    unsigned i;

    if (vkrdma_nic_ops == NULL) {
        return "the library was built without rdma-core's headers";
    }

    for (i = 0; (nic = vkrdma_nic_at(i)) != NULL; ++i) {
        if (nic->unused == NULL) {
            return NULL;
        }
    }

    return (i == 0) ? "libibverbs finds no RDMA device" :
                      "UCX uses none of the RDMA devices";
}

ucs_status_t info_survey(info_survey_t *survey)
{
    ucs_status_t status = vkrdma_config_load();

    if (status != UCS_OK) {
        return status;
    }

    /* The samples must exist to tell why they are staged */
    vkrdma_config.strict = 0;

    uname(&survey->system);
    survey->ucx_version = ucp_get_version_string();
    survey->no_nic      = info_why_no_nic();
    info_survey_vulkan(survey);
    info_survey_cuda(survey);
    return UCS_OK;
}

void info_print_uuid(FILE *out, const uint8_t *uuid)
{
    unsigned i;

    for (i = 0; i < VKRDMA_UUID_SIZE; ++i) {
        fprintf(out, "%s%02x", ((i >= 4) && (i <= 10) && !(i % 2)) ? "-" : "",
                uuid[i]);
    }
}
