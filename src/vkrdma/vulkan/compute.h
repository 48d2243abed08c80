/*
 * The queues that shaders run on: one of the library's device on each GPU, and
 * those that the application lends.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_COMPUTE_H_
#define VKRDMA_VK_COMPUTE_H_

#include "vulkan/device.h"

typedef struct vkrdma_vk_compute {
    vkrdma_vk_context_t *context;
    uint32_t family;
    VkQueue queue;
    vkrdma_lock_t *queue_lock;
    atomic_uint moves; /* In flight. While there are any, its tenants stay. */
    atomic_int lost;
    ucs_list_link_t tenants;
    struct vkrdma_vk_kernels *kernels; /* One of them, or NULL */
    struct vkrdma_vk_compute *next;    /* That was lent later */
} vkrdma_vk_compute_t;

/* Something with objects on a queue's device, which must end with the loan. */
typedef struct vkrdma_vk_tenant {
    vkrdma_vk_compute_t *compute; /* NULL while it has none */
    ucs_list_link_t link;
    void (*end)(struct vkrdma_vk_tenant *tenant, vkrdma_vk_compute_t *compute);
} vkrdma_vk_tenant_t;

/* Check the queue in the parameters of an attached device, and take it. */
ucs_status_t vkrdma_vk_compute_borrow(vkrdma_vk_context_t *context,
                                      const vkrdma_vk_device_params_t *params);

/* End all that the library has on a device's queue, if it lent one.
 * UCS_ERR_BUSY, with a message, while moves are in flight there. */
ucs_status_t vkrdma_vk_compute_give_back(const vkrdma_vk_context_t *context);

/* Whether a GPU has a lent queue. It takes no lock. */
int vkrdma_vk_compute_is_lent(const vkrdma_gpu_t *gpu);

/* The lock of a GPU's queues and their tenants, which all below need. */
vkrdma_lock_t *vkrdma_vk_compute_lock(const vkrdma_gpu_t *gpu);

/* Try something on the queue that was lent first, and if there is none or that
 * fails, on the library's. No other lent queue has tenants. */
ucs_status_t
vkrdma_vk_compute_try(const vkrdma_gpu_t *gpu,
                      ucs_status_t (*attempt)(vkrdma_vk_compute_t *compute,
                                              void *arg),
                      void *arg);

void vkrdma_vk_tenant_join(vkrdma_vk_tenant_t *tenant,
                           vkrdma_vk_compute_t *compute);

/* End its objects, if it has any. */
void vkrdma_vk_tenant_leave(vkrdma_vk_tenant_t *tenant);

#endif
