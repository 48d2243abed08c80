/*
 * The public calls that record steps, submit them and wait for them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "order/sequence.h"

#include "preload/next.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

ucs_status_t vkrdma_sequence_create(vkrdma_sequence_h *sequence_p)
{
    vkrdma_sequence_h sequence;
    ucs_status_t status;

    VKRDMA_CHECK_ARG(sequence_p);
    sequence = calloc(1, sizeof(*sequence));
    if (sequence == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a sequence");
    }

    sequence->lock = (vkrdma_lock_t)VKRDMA_LOCK(SEQUENCE);
    sequence->pid  = getpid();
    status         = vkrdma_runner_start(&sequence->runner);
    if (status != UCS_OK) {
        free(sequence);
        return status;
    }

    *sequence_p = sequence;
    return UCS_OK;
}

/* The child of a fork has the sequence, but not its thread. */
void vkrdma_sequence_destroy(vkrdma_sequence_h sequence)
{
    if ((sequence != NULL) && (sequence->pid == getpid())) {
        vkrdma_runner_stop(&sequence->runner);
        vkrdma_step_list_free(sequence->recorded);
        free(sequence);
    }
}

ucs_status_t vkrdma_sequence_record(vkrdma_sequence_h sequence,
                                    const vkrdma_step_t *step, size_t size)
{
    vkrdma_step_t *copy = malloc(size);
    vkrdma_step_list_t *list;

    vkrdma_lock(&sequence->lock);
    list = sequence->recorded;
    if ((list == NULL) && (copy != NULL) &&
        ((list = calloc(1, sizeof(*list))) != NULL)) {
        ucs_list_head_init(&list->steps);
        sequence->recorded = list;
    }

    if ((list == NULL) || (copy == NULL)) {
        vkrdma_unlock(&sequence->lock);
        free(copy);
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a step");
    }

    memcpy(copy, step, size);
    copy->sequence = sequence;
    list->enqueues |= (step->ops != NULL) && (step->ops->enqueue != NULL);
    ucs_list_add_tail(&list->steps, &copy->link);
    vkrdma_unlock(&sequence->lock);
    return UCS_OK;
}

ucs_status_t vkrdma_sequence_start(vkrdma_sequence_h sequence,
                                   const vkrdma_operation_t *operation)
{
    vkrdma_step_t step = {NULL};

    VKRDMA_CHECK_ARG(sequence);
    VKRDMA_CHECK_ARG(operation);
    VKRDMA_CHECK_ARG(operation->start);
    VKRDMA_CHECK_ARG(operation->test);
    step.operation.arg   = operation->arg;
    step.operation.start = operation->start;
    step.operation.test  = operation->test;
    if (operation->field_mask & VKRDMA_OPERATION_FIELD_CANCEL) {
        step.operation.cancel = operation->cancel;
    }

    if (operation->field_mask & VKRDMA_OPERATION_FIELD_RELEASE) {
        step.operation.release = operation->release;
    }
    return vkrdma_sequence_record(sequence, &step, sizeof(step));
}

ucs_status_t vkrdma_sequence_wait_operations(vkrdma_sequence_h sequence)
{
    const vkrdma_step_t step = {NULL};

    VKRDMA_CHECK_ARG(sequence);
    return vkrdma_sequence_record(sequence, &step, sizeof(step));
}

/* The thread gets each run first, since a stream that is full waits for it. */
static ucs_status_t vkrdma_sequence_enqueue(vkrdma_sequence_h sequence,
                                            vkrdma_step_list_t *list,
                                            uint32_t times)
{
    ucs_status_t status, result = UCS_OK;
    vkrdma_step_t *step;

    for (; times > 0; --times) {
        vkrdma_runner_submit(&sequence->runner, list, 1);
        ucs_list_for_each (step, &list->steps, link) {
            if ((step->ops != NULL) && (step->ops->enqueue != NULL)) {
                status = step->ops->enqueue(step, list->submitted - 1);
                result = (result == UCS_OK) ? status : result;
            }
        }
    }
    return result;
}

ucs_status_t vkrdma_sequence_submit(vkrdma_sequence_h sequence, uint32_t times)
{
    ucs_status_t status = UCS_OK;
    vkrdma_step_list_t *list;

    VKRDMA_CHECK_ARG(sequence);
    vkrdma_lock(&sequence->lock);
    list = (sequence->recorded != NULL) ? sequence->recorded :
                                          sequence->submitted;
    if (list == NULL) {
        status = vkrdma_fail(UCS_ERR_INVALID_PARAM,
                             "this sequence has no steps to submit: record "
                             "some first");
    } else if (times != 0) {
        sequence->submitted = list;
        sequence->recorded  = NULL;
        if (list->enqueues) {
            status = vkrdma_sequence_enqueue(sequence, list, times);
        } else {
            vkrdma_runner_submit(&sequence->runner, list, times);
        }
    }
    vkrdma_unlock(&sequence->lock);
    return status;
}

ucs_status_t
vkrdma_sequence_synchronize(vkrdma_sequence_h sequence, double seconds)
{
    VKRDMA_CHECK_ARG(sequence);
    if (!(seconds >= 0)) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "cannot wait for %g seconds: pass 0 or more",
                           seconds);
    }

    return vkrdma_runner_wait(&sequence->runner, seconds);
}

void *vkrdma_sequence_find(const char *name)
{
    void *function = dlsym(RTLD_DEFAULT, name);

    return (function != NULL) ? function : vkrdma_preload_next(name);
}
