/*
 * What every file of the library needs: logging, linkage and table sizes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_BASE_H_
#define VKRDMA_BASE_H_

#include "vkrdma.h"

#include <ucs/config/global_opts.h>
#include <ucs/datastruct/list.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/compiler_def.h>
#include <ucs/sys/math.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

/* Exported for this project's own module and tools; not part of the API. */
#define VKRDMA_PRIVATE __attribute__((visibility("default")))

#define VKRDMA_KIND_LAST       (VKRDMA_KIND_CUDA_ARRAY + 1)
#define VKRDMA_ROUTE_LAST      (VKRDMA_ROUTE_STAGED + 1)
#define VKRDMA_PEER_ROUTE_LAST (VKRDMA_PEER_ROUTE_CUDA_POOL + 1)
#define VKRDMA_ENGINE_LAST     (VKRDMA_ENGINE_SHADER + 1)
#define VKRDMA_COUNTER_LAST    (VKRDMA_COUNTER_HOST_REDUCE + 1)

#define VKRDMA_CACHE_LINE 64

#define vkrdma_log(_level, _fmt, ...) \
    ucs_log(_level, "vk_rdma: " _fmt, ##__VA_ARGS__)
/* While a thread has this set, its errors are logged as diagnostics. */
VKRDMA_PRIVATE extern _Thread_local int vkrdma_hide_errors;

#define vkrdma_error(...) \
    vkrdma_log(vkrdma_hide_errors ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_ERROR, \
               __VA_ARGS__)
#define vkrdma_warn(...)  vkrdma_log(UCS_LOG_LEVEL_WARN, __VA_ARGS__)
#define vkrdma_diag(...)  vkrdma_log(UCS_LOG_LEVEL_DIAG, __VA_ARGS__)
#define vkrdma_debug(...) vkrdma_log(UCS_LOG_LEVEL_DEBUG, __VA_ARGS__)

/* A release build of UCX takes UCX_LOG_LEVEL=data, but drops every line beyond
 * DEBUG. So the trace is printed as that. */
#define vkrdma_trace_data(...) \
    do { \
        if (ucs_unlikely(ucs_global_opts.log_component.log_level >= \
                         UCS_LOG_LEVEL_TRACE_DATA)) { \
            vkrdma_debug(__VA_ARGS__); \
        } \
    } while (0)

/* For the library's own invariants, never for a caller's input. */
#define vkrdma_assert(_condition) \
    do { \
        if (VKRDMA_ASSERTIONS && !(_condition)) { \
            vkrdma_log(UCS_LOG_LEVEL_FATAL, "assertion failed: %s", \
                       #_condition); \
            abort(); \
        } \
    } while (0)

/* Log an error and evaluate to its status. */
#define vkrdma_fail(_status, ...) \
    ({ \
        vkrdma_error(__VA_ARGS__); \
        (_status); \
    })

/* Return from a public call if a required pointer or handle is missing. */
#define VKRDMA_CHECK_ARG(_arg) \
    do { \
        if (!(_arg)) { \
            return vkrdma_fail(UCS_ERR_INVALID_PARAM, \
                               "%s: %s is required and must not be NULL or 0", \
                               __func__, #_arg); \
        } \
    } while (0)

/* Memory and fds may come back, so running out of them proves nothing. */
static inline int vkrdma_is_shortage(ucs_status_t status)
{
    return (status == UCS_ERR_NO_MEMORY) || (status == UCS_ERR_EXCEEDS_LIMIT);
}

/* Whether a copy failed by the driver's fault, and not by the caller's. */
static inline int vkrdma_is_driver_failure(ucs_status_t status)
{
    return vkrdma_is_shortage(status) || (status == UCS_ERR_IO_ERROR) ||
           (status == UCS_ERR_UNSUPPORTED);
}

/* To a power of two. UCX does not install its own macros for this. */
static inline uint64_t vkrdma_align_down(uint64_t value, uint64_t alignment)
{
    return value & ~(alignment - 1);
}

static inline uint64_t vkrdma_align_up(uint64_t value, uint64_t alignment)
{
    return vkrdma_align_down(value + alignment - 1, alignment);
}

/* Monotonic seconds. */
static inline double vkrdma_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + ((double)now.tv_nsec * 1e-9);
}

/* NULL-terminated, indexed by the public enumerations. */
extern const char *vkrdma_route_names[];
extern const char *vkrdma_engine_names[];

#endif
