/*
 * Work that a later call on its window or file completes: a flush, the end of
 * an epoch or of a split collective. Several threads may make such calls at
 * once, and none may return before all that it has completed is stored.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/job.h"
#include "pending.h"

static vkrdma_lock_t vkrdma_mpi_close_lock = VKRDMA_LOCK(MPI_FLUSH);
static _Atomic(uint64_t) vkrdma_mpi_held_serial;
static int vkrdma_mpi_close_keyval; /* The failures that a window knows of */
static atomic_size_t vkrdma_mpi_held_count; /* Until it has been stored */

int vkrdma_mpi_call_hold(vkrdma_mpi_call_t *call, int result, int target)
{
    if ((result != MPI_SUCCESS) || (call->work == NULL)) {
        return vkrdma_mpi_call_end(call, result, NULL);
    }

    call->work->key    = call->site.object;
    call->work->target = target;
    call->work->serial = ++vkrdma_mpi_held_serial;
    vkrdma_mpi_held_count++;
    vkrdma_mpi_pending_add(call->work);
    return MPI_SUCCESS;
}

uint64_t vkrdma_mpi_close_begin(void)
{
    return (vkrdma_mpi_held_count == 0) ? 0 : vkrdma_mpi_held_serial;
}

int vkrdma_mpi_close_end(const void *object, int target, uint64_t serial,
                         int result)
{
    ucs_status_t failure = UCS_OK, status;
    vkrdma_mpi_work_t *work, *next;
    vkrdma_mpi_site_t site;

    if ((serial == 0) || (result != MPI_SUCCESS)) {
        return result;
    }

    vkrdma_lock(&vkrdma_mpi_close_lock);
    for (work = vkrdma_mpi_pending_take(object, target, serial); work != NULL;
         work = next) {
        status = vkrdma_mpi_work_store(work, NULL);
        if (failure == UCS_OK) {
            failure = status;
            site    = work->site;
        }

        next = work->next;
        vkrdma_mpi_work_free(work);
        vkrdma_mpi_held_count--;
    }
    vkrdma_unlock(&vkrdma_mpi_close_lock);

    /* Without the lock, since an error handler may call MPI */
    return vkrdma_mpi_raise_status(&site, failure);
}

static void vkrdma_mpi_close_make_keyval(void)
{
    PMPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, MPI_WIN_NULL_DELETE_FN,
                           &vkrdma_mpi_close_keyval, NULL);
}

/* A fence or an unlock_all flushes the whole worker, and UCP then reports no
 * failure. Nothing says whose the copy was, so every window hears of it, once.
 */
int vkrdma_mpi_close_check(const vkrdma_mpi_site_t *site, int result)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    void *failures = (void *)(uintptr_t)vkrdma_job_late_failures, *known;
    MPI_Win win    = VKRDMA_MPI_HANDLE(MPI_Win, site->object);
    int found;

    if (ucs_likely(failures == NULL) || (site->kind != VKRDMA_MPI_ON_WIN) ||
        (win == MPI_WIN_NULL)) {
        return result;
    }

    pthread_once(&once, vkrdma_mpi_close_make_keyval);
    PMPI_Win_get_attr(win, vkrdma_mpi_close_keyval, &known, &found);
    PMPI_Win_set_attr(win, vkrdma_mpi_close_keyval, failures);
    if ((result != MPI_SUCCESS) || (found && (known == failures))) {
        return result;
    }

    return vkrdma_mpi_raise(site, MPI_ERR_OTHER,
                            "a copy to or from a peer's GPU memory has failed: "
                            "read the error line before this");
}
