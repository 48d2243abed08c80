/*
 * Open MPI's communicators, its coll framework and its point-to-point layer.
 * Their headers include those of PMIx and hwloc, which need not be installed,
 * for inline functions that the component does not call. So that much is
 * declared here in their place, and defined nowhere.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_INTERNALS_H_
#define VKRDMA_COLL_INTERNALS_H_

/* Completing a request takes a fence, which GCC's sanitizer does not follow. */
#if defined(__SANITIZE_THREAD__) && (__GNUC__ >= 11)
#pragma GCC diagnostic ignored "-Wtsan"
#endif

#include "../handles.h"

/* In place of opal/mca/pmix/pmix-internal.h */
#define OPAL_PMIX_H
#define PMIX_ERR_PROC_TERM_WO_SYNC (-200)

typedef int pmix_status_t;
typedef struct pmix_info pmix_info_t;
typedef void (*pmix_event_notification_cbfunc_fn_t)(void);

/* In place of ompi/proc/proc.h */
#define OMPI_PROC_PROC_H
#define OMPI_RTE_CMP_ALL 0
#define OPAL_EQUAL       0

typedef struct ompi_proc_t {
    struct {
        opal_process_name_t proc_name;
    } super;
} ompi_proc_t;

bool ompi_proc_is_sentinel(ompi_proc_t *proc);
bool ompi_proc_is_active(ompi_proc_t *proc);
int ompi_proc_world_size(void);
opal_process_name_t ompi_proc_sentinel_to_name(uintptr_t sentinel);
void *ompi_proc_for_name(opal_process_name_t name);
int ompi_rte_compare_name_fields(int fields, const opal_process_name_t *first,
                                 const opal_process_name_t *second);

#include <ompi/mca/coll/base/coll_base_util.h>

#endif
