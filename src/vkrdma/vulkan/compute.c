/*
 * Borrowing the application's queues, and giving them back.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/compute.h"

typedef struct {
    vkrdma_vk_compute_t super;
    vkrdma_lock_t queue_lock;
} vkrdma_vk_loan_t;

typedef struct {
    vkrdma_lock_t lock;
    vkrdma_vk_compute_t own;
    vkrdma_vk_compute_t *lent;
    atomic_uint loans;
} vkrdma_vk_computes_t;

static vkrdma_vk_computes_t vkrdma_vk_computes[VKRDMA_GPU_MAX] = {
        [0 ... VKRDMA_GPU_MAX - 1] = {.lock = VKRDMA_LOCK(VK_COMPUTE)}};

/* Whether the device was created with this queue in this family. */
static int vkrdma_vk_compute_has_queue(const vkrdma_vk_context_t *context,
                                       const vkrdma_vk_device_params_t *params)
{
    const VkDeviceQueueCreateInfo *info;
    uint32_t i, index;
    VkQueue queue;

    for (i = 0; i < params->create_info->queueCreateInfoCount; ++i) {
        info = &params->create_info->pQueueCreateInfos[i];
        if ((info->queueFamilyIndex != params->queue_family) ||
            (info->flags != 0)) {
            continue;
        }

        for (index = 0; index < info->queueCount; ++index) {
            context->vk.GetDeviceQueue(context->handle, params->queue_family,
                                       index, &queue);
            if (queue == params->queue) {
                return 1;
            }
        }
    }
    return 0;
}

static ucs_status_t
vkrdma_vk_compute_check(const vkrdma_vk_context_t *context,
                        const vkrdma_vk_device_params_t *params)
{
    if (!(vkrdma_vk_family_flags(context->physical, params->queue_family) &
          VK_QUEUE_COMPUTE_BIT)) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "%s has no queue family %u that computes: lend a "
                           "queue of a family with VK_QUEUE_COMPUTE_BIT",
                           context->physical->gpu->name, params->queue_family);
    }

    if (!vkrdma_vk_compute_has_queue(context, params)) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "queue %p is not one of this VkDevice's in family "
                           "%u: ask for it in create_info, with no flags, and "
                           "pass what vkGetDeviceQueue() gives",
                           (void *)params->queue, params->queue_family);
    }
    return UCS_OK;
}

ucs_status_t vkrdma_vk_compute_borrow(vkrdma_vk_context_t *context,
                                      const vkrdma_vk_device_params_t *params)
{
    vkrdma_vk_computes_t *all =
            &vkrdma_vk_computes[context->physical->gpu->index];
    ucs_status_t status = vkrdma_vk_compute_check(context, params);
    vkrdma_vk_compute_t **last_p;
    vkrdma_vk_loan_t *loan;

    if (status != UCS_OK) {
        return status;
    }

    loan = calloc(1, sizeof(*loan));
    if (loan == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a queue");
    }

    loan->queue_lock       = (vkrdma_lock_t)VKRDMA_LOCK(LEAF);
    loan->super.context    = context;
    loan->super.family     = params->queue_family;
    loan->super.queue      = params->queue;
    loan->super.queue_lock = &loan->queue_lock;
    ucs_list_head_init(&loan->super.tenants);

    vkrdma_lock(&all->lock);
    for (last_p = &all->lent; *last_p != NULL; last_p = &(*last_p)->next) {
    }
    *last_p = &loan->super;
    ++all->loans;
    vkrdma_unlock(&all->lock);
    return UCS_OK;
}

ucs_status_t vkrdma_vk_compute_give_back(const vkrdma_vk_context_t *context)
{
    vkrdma_vk_computes_t *all =
            &vkrdma_vk_computes[context->physical->gpu->index];
    vkrdma_vk_compute_t *compute, **link_p = &all->lent;
    vkrdma_vk_tenant_t *tenant, *next;
    ucs_status_t status = UCS_OK;

    vkrdma_lock(&all->lock);
    while (((compute = *link_p) != NULL) && (compute->context != context)) {
        link_p = &compute->next;
    }

    if ((compute != NULL) && (compute->moves != 0)) {
        status = vkrdma_fail(UCS_ERR_BUSY,
                             "cannot detach a device while reductions run on "
                             "the queue that it lent: complete them first");
    } else if (compute != NULL) {
        ucs_list_for_each_safe (tenant, next, &compute->tenants, link) {
            vkrdma_vk_tenant_leave(tenant);
        }
        *link_p = compute->next;
        --all->loans;
        free(compute);
    }
    vkrdma_unlock(&all->lock);
    return status;
}

int vkrdma_vk_compute_is_lent(const vkrdma_gpu_t *gpu)
{
    return vkrdma_vk_computes[gpu->index].loans != 0;
}

vkrdma_lock_t *vkrdma_vk_compute_lock(const vkrdma_gpu_t *gpu)
{
    return &vkrdma_vk_computes[gpu->index].lock;
}

static ucs_status_t
vkrdma_vk_compute_open_own(const vkrdma_gpu_t *gpu, vkrdma_vk_compute_t *self)
{
    vkrdma_vk_own_t *own;
    ucs_status_t status;

    status = vkrdma_vk_own_get(gpu, &own);
    if (status != UCS_OK) {
        return status;
    } else if (own->compute_queue == VK_NULL_HANDLE) {
        return UCS_ERR_UNSUPPORTED;
    }

    self->context    = &own->super;
    self->family     = own->compute_family;
    self->queue      = own->compute_queue;
    self->queue_lock = &own->queue_lock;
    ucs_list_head_init(&self->tenants);
    return UCS_OK;
}

ucs_status_t
vkrdma_vk_compute_try(const vkrdma_gpu_t *gpu,
                      ucs_status_t (*attempt)(vkrdma_vk_compute_t *compute,
                                              void *arg),
                      void *arg)
{
    vkrdma_vk_computes_t *all = &vkrdma_vk_computes[gpu->index];
    ucs_status_t status;

    if ((all->lent != NULL) && !all->lent->lost) {
        status = attempt(all->lent, arg);
        if (!vkrdma_is_driver_failure(status)) {
            return status;
        }
    }

    status = (all->own.context == NULL) ?
                     vkrdma_vk_compute_open_own(gpu, &all->own) :
                     UCS_OK;
    return (status == UCS_OK) ? attempt(&all->own, arg) : status;
}

void vkrdma_vk_tenant_join(vkrdma_vk_tenant_t *tenant,
                           vkrdma_vk_compute_t *compute)
{
    vkrdma_assert(tenant->compute == NULL);
    tenant->compute = compute;
    ucs_list_add_head(&compute->tenants, &tenant->link);
}

void vkrdma_vk_tenant_leave(vkrdma_vk_tenant_t *tenant)
{
    vkrdma_vk_compute_t *compute = tenant->compute;

    if (compute != NULL) {
        ucs_list_del(&tenant->link);
        tenant->compute = NULL;
        tenant->end(tenant, compute);
    }
}
