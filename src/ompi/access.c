/*
 * Packing in place, and reaching a target's window by its key.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "access.h"

#include "base/config.h"
#include "base/counters.h"
#include "share/grant.h"
#include "share/remote.h"
#include "strided.h"

/* UCX overlaps this many copies, which a blocking one would not beat. */
#define VKRDMA_MPI_ACCESS_ROWS 16

/* What a rank tells of its part of a window; the size is 0 without a key. */
typedef struct {
    vkrdma_key_t key;
    uint64_t base, size, unit;
} vkrdma_mpi_exposure_t;

/* An attribute of the window */
typedef struct {
    vkrdma_grant_t *grant;
    vkrdma_lock_t lock;
    int ranks;
    vkrdma_remote_t **remotes; /* Each is opened on first use */
    vkrdma_mpi_exposure_t exposures[];
} vkrdma_mpi_targets_t;

static atomic_int vkrdma_mpi_access_keyval = MPI_KEYVAL_INVALID;

/* The one part of some data. Returns 0, with nothing to clean up, unless MPI
 * will take the arguments. */
static int vkrdma_mpi_data_parts(vkrdma_mpi_data_t data,
                                 vkrdma_mpi_span_t *span,
                                 vkrdma_mpi_parts_t *parts)
{
    const vkrdma_mpi_layout_t layout = vkrdma_mpi_blocks(1, *data.count_p,
                                                         data.type);

    if (!vkrdma_mpi_layout_measure(&layout, span) ||
        (span->length == SIZE_MAX)) {
        return 0;
    } else if (vkrdma_mpi_parts_init(parts, &layout) != UCS_OK) {
        vkrdma_mpi_parts_cleanup(parts);
        return 0;
    }
    return 1;
}

/* Check the caller's data. Returns whether all of it is in one allocation of a
 * GPU's or, if that will do, on the host. */
static int vkrdma_mpi_data_is_whole(vkrdma_mpi_call_t *call,
                                    vkrdma_mpi_data_t data, int host_will_do)
{
    const vkrdma_mpi_layout_t layout = vkrdma_mpi_blocks(1, *data.count_p,
                                                         data.type);
    vkrdma_mpi_stage_t stage;

    call->status = vkrdma_mpi_stage_init(&stage, data.base, &layout,
                                         VKRDMA_MPI_READ, VKRDMA_MPI_CHECK);
    return (call->status == UCS_OK) &&
           (stage.on_device ? stage.one_region :
                              (host_will_do && (data.base != MPI_BOTTOM)));
}

/* Between the caller's data and as many bytes elsewhere. */
static int vkrdma_mpi_data_copy(vkrdma_mpi_call_t *call, vkrdma_mpi_role_t role,
                                vkrdma_mpi_data_t data, vkrdma_strided_t other,
                                size_t length)
{
    vkrdma_mpi_parts_t parts;
    vkrdma_mpi_span_t span;
    vkrdma_strided_t own;

    if (!vkrdma_mpi_data_parts(data, &span, &parts)) {
        return 0;
    }

    own = (vkrdma_strided_t){
            vkrdma_place_local(vkrdma_mpi_at(data.base, parts.list->offset)),
            &parts.list->layout};
    call->status  = (role == VKRDMA_MPI_READ) ?
                            vkrdma_strided_copy(other, own, length) :
                            vkrdma_strided_copy(own, other, length);
    *data.count_p = 0;
    vkrdma_mpi_parts_cleanup(&parts);
    return 1;
}

/* 0 if MPI will reject it, or it overflows. */
static size_t vkrdma_mpi_data_size(vkrdma_mpi_data_t data)
{
    size_t size;

    return ((*data.count_p > 0) && vkrdma_mpi_type_is_usable(data.type) &&
            !__builtin_mul_overflow(*data.count_p, data.type->super.size,
                                    &size)) ?
                   size :
                   0;
}

void vkrdma_mpi_access_pack(vkrdma_mpi_call_t *call, vkrdma_mpi_role_t role,
                            vkrdma_mpi_data_t data, const void *packed,
                            int size, int *position)
{
    const size_t length = vkrdma_mpi_data_size(data);

    if ((length != 0) && !vkrdma_mpi_type_is_dense(data.type) &&
        (packed != NULL) && (position != NULL) && (*position >= 0) &&
        (*position <= size) && (length <= (size_t)(size - *position)) &&
        vkrdma_mpi_data_is_whole(call, data, 0) &&
        vkrdma_mpi_data_copy(call, role, data,
                             (vkrdma_strided_t){vkrdma_place_local(
                                     vkrdma_mpi_at(packed, *position))},
                             length) &&
        (call->status == UCS_OK)) {
        *position += (int)length;
    }
}

static int
vkrdma_mpi_targets_free(MPI_Win win, int keyval, void *attribute, void *state)
{
    vkrdma_mpi_targets_t *targets = attribute;

    for (int rank = 0; rank < targets->ranks; rank++) {
        if (targets->remotes[rank] != NULL) {
            vkrdma_remote_close(targets->remotes[rank]);
            free(targets->remotes[rank]);
        }
    }

    if (targets->grant != NULL) {
        vkrdma_grant_destroy(targets->grant);
    }
    free(targets);
    return MPI_SUCCESS;
}

static void vkrdma_mpi_access_make_keyval(void)
{
    int keyval = MPI_KEYVAL_INVALID;

    PMPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, vkrdma_mpi_targets_free,
                           &keyval, NULL);
    vkrdma_mpi_access_keyval = keyval;
}

int vkrdma_mpi_access_expose(MPI_Win win, MPI_Comm comm, const void *base,
                             MPI_Aint size, int unit)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    vkrdma_mpi_exposure_t own  = {.base = (uintptr_t)base, .unit = unit};
    vkrdma_mpi_targets_t *targets;
    int ranks, result;

    pthread_once(&once, vkrdma_mpi_access_make_keyval);
    PMPI_Comm_size(comm, &ranks);
    targets = calloc(1, sizeof(*targets) +
                                (ranks * (sizeof(own) + sizeof(void *))));
    if (targets == NULL) {
        return vkrdma_mpi_raise_status(
                &(vkrdma_mpi_site_t)VKRDMA_MPI_SITE(Win_create, comm),
                UCS_ERR_NO_MEMORY);
    }

    /* CUDA memory is left to UCX's own transports unless the user has said. */
    if ((size > 0) && (vkrdma_config_load() == UCS_OK) && vkrdma_config.peer &&
        (vkrdma_region_is_ours(base) ||
         ((vkrdma_config.cuda == UCS_CONFIG_ON) &&
          vkrdma_mpi_is_device(base))) &&
        (vkrdma_grant_create(base, size, &targets->grant) == UCS_OK)) {
        own.key  = *vkrdma_grant_key(targets->grant);
        own.size = size;
    }

    targets->lock    = (vkrdma_lock_t)VKRDMA_LOCK(MPI_TARGETS);
    targets->ranks   = ranks;
    targets->remotes = (vkrdma_remote_t **)&targets->exposures[ranks];
    result = PMPI_Allgather(&own, sizeof(own), MPI_BYTE, targets->exposures,
                            sizeof(own), MPI_BYTE, comm);
    if (result == MPI_SUCCESS) {
        result = PMPI_Win_set_attr(win, vkrdma_mpi_access_keyval, targets);
    }
    if (result != MPI_SUCCESS) {
        vkrdma_mpi_targets_free(win, 0, targets, NULL);
    }
    return result;
}

/* The place of a displacement, if the data around it lies in a window that
 * this process can reach. Otherwise its space is NULL. */
static vkrdma_place_t vkrdma_mpi_target_place(MPI_Win win, int rank,
                                              MPI_Aint displacement,
                                              const vkrdma_mpi_span_t *span)
{
    vkrdma_mpi_exposure_t *exposure;
    vkrdma_mpi_targets_t *targets;
    vkrdma_remote_t *remote;
    __int128 offset;
    int found;

    PMPI_Win_get_attr(win, vkrdma_mpi_access_keyval, &targets, &found);
    if (!found || (rank < 0) || (rank >= targets->ranks)) {
        return (vkrdma_place_t){NULL};
    }

    vkrdma_lock(&targets->lock);
    exposure = &targets->exposures[rank];
    if ((exposure->size != 0) && (targets->remotes[rank] == NULL) &&
        ((remote = malloc(sizeof(*remote))) != NULL)) {
        if (vkrdma_remote_open(&exposure->key, remote) == UCS_OK) {
            targets->remotes[rank] = remote;
        } else {
            exposure->size = 0;
            free(remote);
        }
    }

    offset = (__int128)displacement * exposure->unit;
    remote = ((displacement >= 0) && ((offset + span->start) >= 0) &&
              ((offset + span->start + span->length) <= exposure->size)) ?
                     targets->remotes[rank] :
                     NULL;
    vkrdma_unlock(&targets->lock);
    return (vkrdma_place_t){(remote != NULL) ? &remote->super : NULL,
                            exposure->base + (uint64_t)offset};
}

int vkrdma_mpi_access_window(vkrdma_mpi_call_t *call, vkrdma_mpi_role_t role,
                             vkrdma_mpi_data_t origin, int rank,
                             vkrdma_mpi_data_t target)
{
    const MPI_Aint displacement = (MPI_Aint)target.base;
    const size_t length         = vkrdma_mpi_data_size(target);
    MPI_Win win                 = call->site.object;
    vkrdma_mpi_parts_t parts;
    vkrdma_mpi_span_t span;
    int result = MPI_SUCCESS;
    vkrdma_strided_t theirs;

    if ((vkrdma_mpi_access_keyval == MPI_KEYVAL_INVALID) || (length == 0) ||
        vkrdma_mpi_type_is_dense(target.type) || (win == NULL) ||
        (win == MPI_WIN_NULL) || (vkrdma_mpi_data_size(origin) != length) ||
        !vkrdma_mpi_data_parts(target, &span, &parts)) {
        return result;
    }

    theirs.layout = &parts.list->layout;
    theirs.origin = (parts.rows > VKRDMA_MPI_ACCESS_ROWS) ?
                            vkrdma_mpi_target_place(win, rank, displacement,
                                                    &span) :
                            (vkrdma_place_t){NULL};
    theirs.origin.address += parts.list->offset;

    /* An empty put finds whether an epoch is open, and raises the error. */
    if ((theirs.origin.space != NULL) &&
        vkrdma_mpi_data_is_whole(call, origin, 1) &&
        ((result = vkrdma_mpi_real.Put(NULL, 0, MPI_BYTE, rank, displacement, 0,
                                       MPI_BYTE, win)) == MPI_SUCCESS) &&
        vkrdma_mpi_data_copy(call, role, origin, theirs, length)) {
        vkrdma_count(VKRDMA_COUNTER_PEER, length);
        *target.count_p = 0;
    }
    vkrdma_mpi_parts_cleanup(&parts);
    return result;
}
