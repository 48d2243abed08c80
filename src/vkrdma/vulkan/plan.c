/*
 * One plan for each route, tried once for each GPU on a small allocation.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/plan.h"

#include "base/config.h"
#include "copy/view.h"
#include "mem/driver.h"
#include "nic/route.h"
#include "vulkan/own_block.h"

/* CUDA maps an imported allocation only in units of this. */
#define VKRDMA_VK_CUDA_GRANULARITY (2 * UCS_MBYTE)
#define VKRDMA_VK_GRANULARITY      4096

typedef struct {
    atomic_int tried;
    const char *_Atomic refusal;
} vkrdma_vk_trial_t;

static vkrdma_vk_trial_t vkrdma_vk_trials[VKRDMA_GPU_MAX][VKRDMA_ROUTE_LAST];

/* Returns 0 if memory cannot be exported with this handle type. */
static int vkrdma_vk_plan_for_type(const vkrdma_vk_physical_t *physical,
                                   VkExternalMemoryHandleTypeFlagBits type,
                                   vkrdma_vk_plan_t *plan)
{
    VkExternalMemoryProperties external = vkrdma_vk_physical_external(physical,
                                                                      type);

    plan->handle_types = type |
                         (external.compatibleHandleTypes & VKRDMA_VK_OPAQUE_FD);
    plan->properties  = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    plan->granularity = VKRDMA_VK_GRANULARITY;
    plan->dedicated   = !!(external.externalMemoryFeatures &
                         VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT);
    return !!(external.externalMemoryFeatures &
              VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT);
}

vkrdma_vk_plan_t vkrdma_vk_plan_plain(const vkrdma_vk_physical_t *physical)
{
    vkrdma_vk_plan_t plan;

    if (!vkrdma_vk_plan_for_type(physical, VKRDMA_VK_OPAQUE_FD, &plan)) {
        plan.handle_types = 0;
    }
    return plan;
}

/* A NIC reads video memory through the BAR, as the CPU does, and only of a
 * host-visible type does Vulkan promise that the bytes lie there as they are.
 * RADV and ANV compress other types on recent GPUs, even when exported. */
int vkrdma_vk_plan_dmabuf(const vkrdma_vk_physical_t *physical,
                          vkrdma_vk_plan_t *plan)
{
    int is_exportable = vkrdma_vk_plan_for_type(physical, VKRDMA_VK_DMA_BUF,
                                                plan);

    plan->properties |= VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
    return is_exportable;
}

static VkDeviceSize vkrdma_vk_plan_heap(const vkrdma_vk_physical_t *physical,
                                        VkMemoryPropertyFlags properties)
{
    uint32_t type = vkrdma_vk_memory_type(physical, UINT32_MAX, properties);

    return (type != VKRDMA_VK_NO_TYPE) ? vkrdma_vk_heap_size(physical, type) :
                                         0;
}

/* Whether the plan is confined to a BAR that is smaller than video memory. */
static int vkrdma_vk_plan_is_narrow(const vkrdma_vk_physical_t *physical,
                                    const vkrdma_vk_plan_t *plan)
{
    return (plan->properties & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) &&
           (vkrdma_vk_plan_heap(physical, plan->properties) <
            vkrdma_vk_plan_heap(physical, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT));
}

/* Returns NULL, or why the GPU cannot have the route at all. */
static const char *
vkrdma_vk_plan_for_route(const vkrdma_vk_physical_t *physical,
                         vkrdma_route_t route, vkrdma_vk_plan_t *plan)
{
    switch (route) {
    case VKRDMA_ROUTE_CUDA_DMABUF:
        /* Memory that is not dedicated is compressible, and has no dma-buf. */
        *plan             = vkrdma_vk_plan_plain(physical);
        plan->dedicated   = 1;
        plan->granularity = VKRDMA_VK_CUDA_GRANULARITY;
        return ((vkrdma_drivers[VKRDMA_DRIVER_CUDA] != NULL) &&
                vkrdma_config.alias && vkrdma_vk_is_nvidia(physical)) ?
                       NULL :
                       "it needs NVIDIA's driver and UCX_VK_RDMA_ALIAS=y";
    case VKRDMA_ROUTE_VULKAN_DMABUF:
        if (vkrdma_vk_is_nvidia(physical)) {
            return "NICs refuse the dma-bufs of NVIDIA's Vulkan driver: use "
                   "cuda-dmabuf";
        }
        return vkrdma_vk_plan_dmabuf(physical, plan) ?
                       NULL :
                       "the driver exports no buffer by "
                       "VK_EXT_external_memory_dma_buf: use a Mesa driver "
                       "(lavapipe also needs /dev/udmabuf)";
    default:
        if (!vkrdma_vk_plan_for_type(physical, VKRDMA_VK_RDMA, plan)) {
            return "the driver does not offer VK_NV_external_memory_rdma: it "
                   "needs an NVIDIA GPU with GPUDirect RDMA, and "
                   "nvidia-peermem";
        }
        plan->properties |= VK_MEMORY_PROPERTY_RDMA_CAPABLE_BIT_NV;
        return NULL;
    }
}

/* The application's memory can be imported only by an fd. Without one, the
 * engine "nic" must copy its small messages. */
static const char *vkrdma_vk_plan_trial(vkrdma_block_t *block,
                                        vkrdma_route_t route,
                                        const vkrdma_vk_plan_t *plan)
{
    const char *refusal = vkrdma_route_trial(block, route);
    void *view;

    if ((refusal == NULL) && !(plan->handle_types & VKRDMA_VK_ANY_FD) &&
        vkrdma_route_have_nic() &&
        (vkrdma_block_view(block, VKRDMA_ENGINE_NIC, &view) ==
         UCS_ERR_UNSUPPORTED)) {
        return "such memory has no fd, and no NIC can copy it in loopback: "
               "that needs reliable connections, which EFA does not have";
    }
    return refusal;
}

/* A plan can cost the peers their fd, so the NICs must take it first. */
static const char *vkrdma_vk_plan_try(vkrdma_gpu_t *gpu, vkrdma_route_t route,
                                      const vkrdma_vk_plan_t *plan)
{
    vkrdma_vk_trial_t *trial = &vkrdma_vk_trials[gpu->index][route];
    vkrdma_block_t *block;
    ucs_status_t status;

    if (trial->tried) {
        return trial->refusal;
    }

    status = vkrdma_vk_block_allocate(gpu, plan, VKRDMA_VK_GRANULARITY, &block);
    if (status == UCS_OK) {
        trial->refusal = vkrdma_vk_plan_trial(block, route, plan);
        vkrdma_block_put(block);
    } else {
        trial->refusal = "the driver did not allocate memory for it: "
                         "UCX_LOG_LEVEL=diag names the call";
    }

    trial->tried = (status == UCS_OK) || (status == UCS_ERR_UNSUPPORTED);
    return trial->refusal;
}

vkrdma_vk_plan_t
vkrdma_vk_plan_choose(const vkrdma_vk_physical_t *physical,
                      VkExternalMemoryHandleTypeFlags handle_types,
                      uint64_t routes)
{
    uint64_t allowed = vkrdma_config.routes & ((routes != 0) ? routes : ~0ul);
    int required     = vkrdma_config.strict ||
                   ((routes != 0) &&
                    !(routes & VKRDMA_BIT(VKRDMA_ROUTE_STAGED)));
    int needed = required || vkrdma_route_have_nic();
    vkrdma_vk_plan_t plan;
    vkrdma_route_t route;

    for (route = 0; route < VKRDMA_ROUTE_STAGED; ++route) {
        if (!(allowed & VKRDMA_BIT(route)) ||
            (vkrdma_vk_plan_for_route(physical, route, &plan) != NULL) ||
            (plan.handle_types & ~handle_types)) {
            continue;
        }

        /* Every process shares a small BAR, and what overflows it goes to
         * system memory unannounced. */
        if (!required && vkrdma_vk_plan_is_narrow(physical, &plan)) {
            continue;
        }

        /* With no other choice, the block's own trial is the only one. */
        if (routes == VKRDMA_BIT(route)) {
            return plan;
        }

        /* With no NIC to ask, take a plan that costs the peers nothing. */
        if (needed ? (vkrdma_vk_plan_try(physical->gpu, route, &plan) == NULL) :
                     (plan.handle_types & VKRDMA_VK_ANY_FD)) {
            return plan;
        }
    }
    return vkrdma_vk_plan_plain(physical);
}

const char *vkrdma_vk_plan_explain(vkrdma_block_t *block, vkrdma_route_t route)
{
    const vkrdma_vk_physical_t *physical = vkrdma_vk_physical_of(block->gpu);
    const char *refusal;
    vkrdma_vk_plan_t plan;

    refusal = vkrdma_vk_plan_for_route(physical, route, &plan);
    if (refusal == NULL) {
        refusal = vkrdma_vk_trials[block->gpu->index][route].refusal;
    }
    if (refusal != NULL) {
        return refusal;
    }

    if ((route == VKRDMA_ROUTE_VULKAN_DMABUF) &&
        !vkrdma_vk_block_has(physical, block,
                             VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT)) {
        return vkrdma_vk_plan_is_narrow(physical, &plan) ?
                       "a NIC needs host-visible video memory, since the GPU "
                       "may compress any other, and this GPU has little of it: "
                       "enable Resizable BAR in the firmware, or require the "
                       "route for a few buffers" :
                       "the GPU may compress memory that is not host-visible, "
                       "and a NIC would read it so: allocate as "
                       "vkrdma_vk_pool_query() says";
    }

    if (vkrdma_vk_block_memory(block) != NULL) {
        return "the memory was allocated for another route: require this one "
               "in \"routes\", or in UCX_VK_RDMA_ROUTES";
    }

    return (route == VKRDMA_ROUTE_VULKAN_DMABUF) ?
                   "the memory was not allocated for the DMA_BUF handle type: "
                   "enable the extensions from vkrdma_vk_requirements_query(), "
                   "and allocate as vkrdma_vk_pool_query() says" :
                   "the memory was not allocated for the RDMA_ADDRESS handle "
                   "type, from an RDMA_CAPABLE memory type: enable what "
                   "vkrdma_vk_requirements_query() lists, and allocate as "
                   "vkrdma_vk_pool_query() says";
}

ucs_status_t vkrdma_vk_plan_check_size(const vkrdma_vk_physical_t *physical,
                                       const vkrdma_vk_plan_t *plan,
                                       size_t size)
{
    size_t heap  = vkrdma_vk_plan_heap(physical, plan->properties);
    size_t limit = ucs_min(vkrdma_vk_max_size(physical), SIZE_MAX / 2);

    if (heap != 0) {
        limit = ucs_min(limit, heap);
    }

    limit = vkrdma_align_down(limit, plan->granularity);
    if (size > limit) {
        return vkrdma_fail(UCS_ERR_EXCEEDS_LIMIT,
                           "cannot allocate %zu bytes on %s: its limit for one "
                           "allocation is %zu; %s",
                           size, physical->gpu->name, limit,
                           vkrdma_vk_plan_is_narrow(physical, plan) ?
                                   "enable Resizable BAR, or accept staging" :
                                   "split the buffer");
    }
    return UCS_OK;
}
