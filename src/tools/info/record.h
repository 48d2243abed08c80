/*
 * --verify tries a link between two processes, its ends. Each end shares a
 * record with the vkrdma-info that started it, so what it has found outlives a
 * crash or a hang. A record holds no pointer, and may be sent to another node.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef INFO_RECORD_H_
#define INFO_RECORD_H_

#include "base/base.h"

#include <ucs/sys/math.h>

/* The only argument of an end, which finds its record on standard input. */
#define INFO_END_OPTION "--end-of-link"

#define INFO_SIZE_MAX      (64 * UCS_MBYTE)
#define INFO_ZERO_COPY_MIN (256 * UCS_KBYTE) /* UCX may copy a smaller one */
#define INFO_NAME_MAX      80

typedef enum {
    INFO_OP_SEND,
    INFO_OP_PUT,
    INFO_OP_GET,
    INFO_OP_LAST
} info_op_t;

/* Of several verdicts, the last in this list counts. */
typedef enum {
    INFO_VERDICT_NONE,
    INFO_VERDICT_PASSED,
    INFO_VERDICT_STAGED,
    INFO_VERDICT_MOVED,
    INFO_VERDICT_FAILED
} info_verdict_t;

typedef enum {
    INFO_PLACE_UNCHECKED, /* The end did not get so far */
    INFO_PLACE_UNKNOWN,
    INFO_PLACE_VIDEO,
    INFO_PLACE_SYSTEM,
    INFO_PLACE_MOVED
} info_place_t;

/* An end waits after each phase, until both ends have completed it. */
typedef enum {
    INFO_PHASE_OPEN = 1,
    INFO_PHASE_TRANSFER,
    INFO_PHASE_CLOSE
} info_phase_t;

/* One operation in one direction. Both ends count the same. */
typedef struct info_flow {
    size_t exact_to;    /* The largest size at which all data was right */
    size_t direct_from; /* Nothing was staged from this size up; 0 if none */
    size_t staged;      /* Bytes, in transfers that should have had none */
    double bandwidth, host_bandwidth; /* Bytes per second, or 0 */
} info_flow_t;

/* What vkrdma-info asks of an end. */
typedef struct info_order {
    int index;      /* 0 or 1 */
    int directions; /* 1: from end 0 to end 1. 2: and back */
    size_t max_size;
    vkrdma_kind_t kind;
    uint8_t uuid[VKRDMA_UUID_SIZE];
    char host[INFO_NAME_MAX];
    char gpu[256];
    char device[INFO_NAME_MAX]; /* As UCX names it */
    char no_route[256];         /* Why that device stages all memory, or "" */
} info_order_t;

/* What an end has found. */
typedef struct info_result {
    info_verdict_t verdict;
    char cause[1536], cure[512];
    char transport[32];
    vkrdma_route_t route;
    info_place_t place;
    int has_shader;
    info_flow_t flows[2][INFO_OP_LAST]; /* By the end that holds the source */
} info_result_t;

/* What an end is doing, for the report if it never finishes. */
typedef struct info_step {
    char action[160];
    char cure[512];
    size_t length; /* Of the data, which earns more time */
} info_step_t;

typedef struct info_record {
    info_order_t order;
    info_result_t result;
    info_step_t step;
    char first_error[512]; /* In UCX's log */
    uint8_t address[4096], peer_address[4096];
    atomic_uint step_count;
    atomic_uint completed; /* The last info_phase_t that it has completed */
    atomic_uint released;  /* The last that both ends have */
} info_record_t;

extern const char *const info_op_names[INFO_OP_LAST];

/* The cure for a link that fails with host memory too. */
extern const char info_cure_network[];

/* Record a failure in the present step, unless there is one already. */
UCS_F_PRINTF(2, 3)
void info_record_fail(info_record_t *record, const char *format, ...);

/* "64 MiB". Valid until the next call. */
const char *info_size_name(size_t size);

/* The main function of an end. */
int info_end_main(void);

#endif
