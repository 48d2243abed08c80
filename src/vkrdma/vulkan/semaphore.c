/*
 * The steps of a sequence that wait for a timeline semaphore, and signal one.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "order/sequence.h"
#include "vulkan/app.h"

#include <inttypes.h>

typedef struct {
    vkrdma_step_t super;
    vkrdma_vk_device_h device;
    VkSemaphore semaphore;
    uint64_t value, increment;
} vkrdma_vk_step_t;

static ucs_status_t
vkrdma_vk_step_failed(const vkrdma_vk_step_t *self, ucs_status_t status)
{
    if (vkrdma_runner_fail(&self->super.sequence->runner, status)) {
        vkrdma_error("a sequence cannot use semaphore %p: %s",
                     (void *)self->semaphore, vkrdma_vk_cure(status));
    }
    return status;
}

static ucs_status_t
vkrdma_vk_step_wait(vkrdma_step_t *step, uint64_t run, double seconds)
{
    const vkrdma_vk_step_t *self       = ucs_derived_of(step, vkrdma_vk_step_t);
    const vkrdma_vk_context_t *context = &self->device->super;
    const uint64_t value               = self->value + (run * self->increment);
    const VkSemaphoreWaitInfo info     = {VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                          .semaphoreCount = 1,
                                          .pSemaphores    = &self->semaphore,
                                          .pValues        = &value};
    ucs_status_t status                = UCS_OK;
    uint64_t present;

    if (seconds != 0) {
        status = VKRDMA_VK_CALL(context, WaitSemaphores, &info,
                                (uint64_t)(seconds * 1e9));
    }
    if (status == UCS_OK) {
        status = VKRDMA_VK_CALL(context, GetSemaphoreCounterValue,
                                self->semaphore, &present);
    }
    if (status != UCS_OK) {
        return vkrdma_vk_step_failed(self, status);
    }

    return (present >= value) ? UCS_OK : UCS_INPROGRESS;
}

static ucs_status_t vkrdma_vk_step_signal(vkrdma_step_t *step, uint64_t run)
{
    const vkrdma_vk_step_t *self       = ucs_derived_of(step, vkrdma_vk_step_t);
    const vkrdma_vk_context_t *context = &self->device->super;
    const VkSemaphoreSignalInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO,
                                        NULL, self->semaphore,
                                        self->value + (run * self->increment)};
    ucs_status_t status, signalled;
    uint64_t present;

    status = VKRDMA_VK_CALL(context, GetSemaphoreCounterValue, self->semaphore,
                            &present);
    if ((status == UCS_OK) && (present >= info.value)) {
        if (vkrdma_runner_fail(&step->sequence->runner,
                               UCS_ERR_INVALID_PARAM)) {
            vkrdma_error("a sequence cannot signal %" PRIu64
                         " on semaphore %p, "
                         "which has reached %" PRIu64 ": give its steps rising "
                         "values, and let nothing else signal it",
                         info.value, (void *)self->semaphore, present);
        }
        return UCS_ERR_INVALID_PARAM;
    }

    /* Also on a lost device, where something may still be waiting */
    signalled = VKRDMA_VK_CALL(context, SignalSemaphore, &info);
    return vkrdma_vk_step_failed(self, (status != UCS_OK) ? status : signalled);
}

static void vkrdma_vk_step_destroy(vkrdma_step_t *step)
{
    --ucs_derived_of(step, vkrdma_vk_step_t)->device->steps;
}

static ucs_status_t
vkrdma_vk_step_record(vkrdma_sequence_h sequence, const vkrdma_vk_step_t *step)
{
    const vkrdma_vk_context_t *context = &step->device->super;
    ucs_status_t status;

    if (!context->timeline || (context->vk.SignalSemaphore == NULL)) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "this VkDevice has no timeline semaphores: enable "
                           "the feature timelineSemaphore, with Vulkan 1.2 or "
                           "VK_KHR_timeline_semaphore");
    }

    ++step->device->steps;
    status = vkrdma_sequence_record(sequence, &step->super, sizeof(*step));
    if (status != UCS_OK) {
        --step->device->steps;
    }
    return status;
}

ucs_status_t vkrdma_sequence_wait_semaphore(vkrdma_sequence_h sequence,
                                            vkrdma_vk_device_h device,
                                            VkSemaphore semaphore,
                                            uint64_t value, uint64_t increment)
{
    static const vkrdma_step_ops_t ops = {.wait    = vkrdma_vk_step_wait,
                                          .blocks  = 1,
                                          .destroy = vkrdma_vk_step_destroy};
    const vkrdma_vk_step_t step = {{&ops}, device, semaphore, value, increment};

    VKRDMA_CHECK_ARG(sequence);
    VKRDMA_CHECK_ARG(device);
    VKRDMA_CHECK_ARG(semaphore);
    return vkrdma_vk_step_record(sequence, &step);
}

ucs_status_t vkrdma_sequence_signal_semaphore(vkrdma_sequence_h sequence,
                                              vkrdma_vk_device_h device,
                                              VkSemaphore semaphore,
                                              uint64_t value,
                                              uint64_t increment)
{
    static const vkrdma_step_ops_t ops = {.signal  = vkrdma_vk_step_signal,
                                          .destroy = vkrdma_vk_step_destroy};
    const vkrdma_vk_step_t step = {{&ops}, device, semaphore, value, increment};

    VKRDMA_CHECK_ARG(sequence);
    VKRDMA_CHECK_ARG(device);
    VKRDMA_CHECK_ARG(semaphore);
    VKRDMA_CHECK_ARG(value);
    return vkrdma_vk_step_record(sequence, &step);
}
