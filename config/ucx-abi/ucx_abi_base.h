/*
 * Memory events and other parts of libucm and libucs that UCX exports without
 * installing a header.
 *
 * The ucx_abi headers hold only what this project uses of UCX's binary
 * interface, for builds that have no UCX source. A member named "other_..."
 * just takes up room. The test abi/ucx compares every other member, and every
 * size, constant and prototype, with UCX's own headers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_ABI_BASE_H_
#define UCX_ABI_BASE_H_

/* How UCX was configured, which its installed headers do not tell */
#include "config.h"

#include <ucm/api/ucm.h>
#include <ucs/config/parser.h>
#include <ucs/datastruct/list.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>
#include <ucs/type/class.h>
#include <uct/api/uct.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef ENABLE_STATS
#include <ucs/stats/libstats.h>

#define UCS_STATS_ARG(_argument) , _argument
#define UCS_STATS_UPDATE_COUNTER(_node, _index, _delta) \
    if ((_node) != NULL) { \
        (_node)->counters[_index] += (_delta); \
    }
#else
#define UCS_STATS_ARG(_argument)
#define UCS_STATS_UPDATE_COUNTER(_node, _index, _delta)
#endif

/* A slot of an operations table that is only ever given a stub */
typedef void (*ucx_abi_slot_t)(void);

typedef struct ucm_event_handler {
    ucs_list_link_t other_link;
    int events;
    int other_priority;
    ucm_event_callback_t cb;
    void *arg;
} ucm_event_handler_t;

typedef struct ucm_event_installer {
    ucs_status_t (*install)(int);
    void (*get_existing_alloc)(ucm_event_handler_t *);
    ucs_list_link_t list;
} ucm_event_installer_t;

extern ucs_list_link_t ucm_event_installer_list;

void ucm_event_enter(void);
void ucm_event_leave(void);
void ucm_event_dispatch(ucm_event_type_t, ucm_event_t *);
void ucs_free(void *);

#endif
