/*
 * The arbiter of libucs, which queues pending requests; see ucx_abi_base.h.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_ABI_ARBITER_H_
#define UCX_ABI_ARBITER_H_

#include "ucx_abi_base.h"

typedef struct {
    ucs_list_link_t list;
} ucs_arbiter_t;

typedef struct {
    void *other_links[4];
} ucs_arbiter_elem_t;

typedef struct {
    ucs_arbiter_elem_t *tail;
#ifdef ENABLE_ASSERT
    void *other_guards[2];
#endif
} ucs_arbiter_group_t;

typedef enum {
    UCS_ARBITER_CB_RESULT_REMOVE_ELEM = 0,
    UCS_ARBITER_CB_RESULT_NEXT_GROUP  = 1,
    UCS_ARBITER_CB_RESULT_STOP        = 4
} ucs_arbiter_cb_result_t;

typedef ucs_arbiter_cb_result_t (*ucs_arbiter_callback_t)(ucs_arbiter_t *,
                                                          ucs_arbiter_group_t *,
                                                          ucs_arbiter_elem_t *,
                                                          void *);

void ucs_arbiter_init(ucs_arbiter_t *);
void ucs_arbiter_dispatch_nonempty(ucs_arbiter_t *, unsigned,
                                   ucs_arbiter_callback_t, void *);
void ucs_arbiter_group_init(ucs_arbiter_group_t *);
void ucs_arbiter_group_push_elem_always(ucs_arbiter_group_t *,
                                        ucs_arbiter_elem_t *);
void ucs_arbiter_group_schedule_nonempty(ucs_arbiter_t *,
                                         ucs_arbiter_group_t *);
void ucs_arbiter_group_purge(ucs_arbiter_t *, ucs_arbiter_group_t *,
                             ucs_arbiter_callback_t, void *);

#define ucs_arbiter_is_empty(_arbiter)     ucs_list_is_empty(&(_arbiter)->list)
#define ucs_arbiter_group_is_empty(_group) ((_group)->tail == NULL)

#define ucs_arbiter_group_schedule(_arbiter, _group) \
    (ucs_arbiter_group_is_empty(_group) ? \
             (void)0 : \
             ucs_arbiter_group_schedule_nonempty(_arbiter, _group))

#define ucs_arbiter_dispatch(_arbiter, ...) \
    (ucs_arbiter_is_empty(_arbiter) ? \
             (void)0 : \
             ucs_arbiter_dispatch_nonempty(_arbiter, __VA_ARGS__))

#endif
