/*
 * The pool of marks. Its pages are kept, since unlocking one would wait for the
 * application's kernels.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/mark.h"

#include "base/lock.h"

#include <sys/mman.h>
#include <unistd.h>

static vkrdma_lock_t vkrdma_cuda_mark_lock = VKRDMA_LOCK(CUDA_MARKS);
static vkrdma_cuda_mark_t *vkrdma_cuda_free_marks;

static ucs_status_t
vkrdma_cuda_marks_lock_page(void *page, size_t size, vkrdma_cuda_mark_t *model)
{
    ucs_status_t status = VKRDMA_CUDA_CALL(cuEventCreate, &model->event,
                                           CU_EVENT_DISABLE_TIMING);

    if (status != UCS_OK) {
        return status;
    }

    status = VKRDMA_CUDA_CALL(cuMemHostRegister, page, size,
                              CU_MEMHOSTREGISTER_DEVICEMAP);
    if ((status == UCS_OK) &&
        ((status = VKRDMA_CUDA_CALL(cuMemHostGetDevicePointer, &model->pointer,
                                    page, 0)) != UCS_OK)) {
        VKRDMA_CUDA_TRY(cuMemHostUnregister, page);
    }

    if (status != UCS_OK) {
        VKRDMA_CUDA_TRY(cuEventDestroy, model->event);
    }
    return status;
}

static ucs_status_t vkrdma_cuda_marks_grow(vkrdma_cuda_mark_t *model)
{
    const size_t size = (size_t)getpagesize(), count = size / sizeof(uint64_t);
    vkrdma_cuda_mark_t *marks = calloc(count, sizeof(*marks));
    void *page                = mmap(NULL, size, PROT_READ | PROT_WRITE,
                                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ucs_status_t status;

    status = ((marks != NULL) && (page != MAP_FAILED)) ?
                     vkrdma_cuda_marks_lock_page(page, size, model) :
                     vkrdma_fail(UCS_ERR_NO_MEMORY,
                                 "no host memory for a step");
    if (status != UCS_OK) {
        if (page != MAP_FAILED) {
            munmap(page, size);
        }
        free(marks);
        return status;
    }

    for (size_t i = 0; i < count; ++i) {
        marks[i]      = *model;
        marks[i].word = (_Atomic uint64_t *)page + i;
        marks[i].pointer += i * sizeof(uint64_t);
        marks[i].next = ((i + 1) < count) ? &marks[i + 1] :
                                            vkrdma_cuda_free_marks;
    }

    vkrdma_cuda_free_marks = marks;
    return UCS_OK;
}

ucs_status_t vkrdma_cuda_mark_get(CUcontext context, unsigned long long epoch,
                                  vkrdma_cuda_mark_t **mark_p)
{
    vkrdma_cuda_mark_t model    = {.context = context, .epoch = epoch};
    vkrdma_cuda_mark_t **link_p = &vkrdma_cuda_free_marks, *mark;
    ucs_status_t status         = UCS_OK;

    vkrdma_lock(&vkrdma_cuda_mark_lock);
    while (((mark = *link_p) != NULL) &&
           ((mark->epoch != epoch) || (*mark->word < mark->last))) {
        link_p = &mark->next;
    }

    if (mark == NULL) {
        status = vkrdma_cuda_marks_grow(&model);
        link_p = &vkrdma_cuda_free_marks;
    }

    if (status == UCS_OK) {
        *mark_p = *link_p;
        *link_p = (*mark_p)->next;
    }
    vkrdma_unlock(&vkrdma_cuda_mark_lock);
    return status;
}

void vkrdma_cuda_mark_put(vkrdma_cuda_mark_t *mark)
{
    vkrdma_lock(&vkrdma_cuda_mark_lock);
    mark->next             = vkrdma_cuda_free_marks;
    vkrdma_cuda_free_marks = mark;
    vkrdma_unlock(&vkrdma_cuda_mark_lock);
}

ucs_status_t vkrdma_cuda_mark_enter(const vkrdma_cuda_mark_t *mark,
                                    vkrdma_cuda_scope_t *scope)
{
    if (vkrdma_cuda_enter_context(mark->context, scope) != UCS_OK) {
        return UCS_ERR_IO_ERROR;
    } else if (scope->epoch != mark->epoch) {
        vkrdma_cuda_leave(scope);
        return UCS_ERR_IO_ERROR;
    }
    return UCS_OK;
}
