/*
 * The life of a wrapped call: its buffers are examined, their stand-ins are
 * loaded, MPI does the work, and the stand-ins are stored once it is complete.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_CALL_H_
#define VKRDMA_MPI_CALL_H_

#include "error.h"
#include "hooks.h"
#include "stage.h"

#define VKRDMA_MPI_STAGES_MAX 3

/* The stand-ins of a call; it may outlive the wrapper. */
typedef struct vkrdma_mpi_work {
    vkrdma_mpi_site_t site;
    unsigned count;
    vkrdma_mpi_stage_t stages[VKRDMA_MPI_STAGES_MAX];
    uint64_t operands[2]; /* Of a compare-and-swap */
    const void *key;      /* The request, window or file that completes it */
    int target;           /* The rank whose flush does, or MPI_ANY_SOURCE */
    uint64_t serial;      /* Its place among held work; 0 with a request */
    int persistent;
    int active;
    struct vkrdma_mpi_work *next; /* While it is pending */
    ucs_list_link_t link;         /* While it is an orphan */
} vkrdma_mpi_work_t;

/* On the wrapper's stack. */
typedef struct vkrdma_mpi_call {
    vkrdma_mpi_site_t site;
    int in_place; /* An earlier buffer was MPI_IN_PLACE */
    ucs_status_t status;
    vkrdma_mpi_work_t *work; /* NULL while no buffer has a stand-in */
} vkrdma_mpi_call_t;

/* MPI's own functions, some of them behind workarounds. The PMPI names of
 * these lead back to the wrappers. */
extern vkrdma_mpi_table_t vkrdma_mpi_real;
extern const vkrdma_mpi_table_t vkrdma_mpi_wrappers;

#define VKRDMA_MPI_CALL(_name, ...) __typeof__(PMPI_##_name) vkrdma_mpi_##_name;
#include "calls.inc"
#undef VKRDMA_MPI_CALL

/* Examine a buffer, and return what MPI is to get for it. *bytes_p, which only
 * a message needs, is set if that is plain bytes. */
void *vkrdma_mpi_examine(vkrdma_mpi_call_t *call, const void *base,
                         const vkrdma_mpi_layout_t *layout,
                         vkrdma_mpi_role_t role, vkrdma_mpi_policy_t policy,
                         int *bytes_p);

/* The common case, which must cost host traffic next to nothing. */
static inline int vkrdma_mpi_is_plain_host(const void *base, MPI_Datatype type)
{
    return vkrdma_mpi_type_is_basic(type) && !vkrdma_mpi_is_device(base);
}

/* Give a call its work, if it has none yet; NULL if the call has failed. */
vkrdma_mpi_work_t *vkrdma_mpi_call_work(vkrdma_mpi_call_t *call);

/* Raise the error of a buffer, or load the stand-ins if asked. After an error
 * the call is over. */
int vkrdma_mpi_call_begin(vkrdma_mpi_call_t *call, int load);

/* End a blocking call, for which MPI has returned "result". */
int vkrdma_mpi_call_end(vkrdma_mpi_call_t *call, int result,
                        const MPI_Status *status);

/* Leave a call that MPI has begun to a call that closes its object. */
int vkrdma_mpi_call_hold(vkrdma_mpi_call_t *call, int result, int target);

/* These two stand around such a call, which has returned "result". It completes
 * only the work that was held before it, up to the serial number that the first
 * returns. All three are in close.c. */
uint64_t vkrdma_mpi_close_begin(void);
int vkrdma_mpi_close_end(const void *object, int target, uint64_t serial,
                         int result);

/* After such a call: raise a failed put or get that UCP has not reported. */
int vkrdma_mpi_close_check(const vkrdma_mpi_site_t *site, int result);

/* Leave a call that MPI has begun to its request; in request.c. */
int vkrdma_mpi_call_track(vkrdma_mpi_call_t *call, int result,
                          MPI_Request *request, int persistent);

ucs_status_t vkrdma_mpi_work_load(const vkrdma_mpi_work_t *work);

/* Only a receive needs its status. */
ucs_status_t vkrdma_mpi_work_store(const vkrdma_mpi_work_t *work,
                                   const MPI_Status *mpi_status);

/* Whether a stand-in is to be copied back. */
int vkrdma_mpi_work_stores(const vkrdma_mpi_work_t *work);

/* Release the stand-ins, and leave work that has nothing to do. */
void vkrdma_mpi_work_empty(vkrdma_mpi_work_t *work);

void vkrdma_mpi_work_free(vkrdma_mpi_work_t *work);

#endif
