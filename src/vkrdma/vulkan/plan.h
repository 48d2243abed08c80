/*
 * How to allocate Vulkan memory so that it has the best route to the NICs.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_PLAN_H_
#define VKRDMA_VK_PLAN_H_

#include "vulkan/memory.h"

/* The plan for the best of "routes" (0 for any) that a device with these handle
 * types can have; failing that, for memory that only peers can share. */
vkrdma_vk_plan_t
vkrdma_vk_plan_choose(const vkrdma_vk_physical_t *physical,
                      VkExternalMemoryHandleTypeFlags handle_types,
                      uint64_t routes);

/* Memory that peers can share, and that has no route to a NIC of its own. */
vkrdma_vk_plan_t vkrdma_vk_plan_plain(const vkrdma_vk_physical_t *physical);

/* Memory for the route vulkan-dmabuf. Returns 0 if the driver has none. */
int vkrdma_vk_plan_dmabuf(const vkrdma_vk_physical_t *physical,
                          vkrdma_vk_plan_t *plan);

/* Refuse, with a message, a size that no allocation can have. */
ucs_status_t vkrdma_vk_plan_check_size(const vkrdma_vk_physical_t *physical,
                                       const vkrdma_vk_plan_t *plan,
                                       size_t size);

/* Why a block was not allocated for a route: the cause and the cure. */
const char *vkrdma_vk_plan_explain(vkrdma_block_t *block, vkrdma_route_t route);

#endif
