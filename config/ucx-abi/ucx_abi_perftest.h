/*
 * The table of allocators in ucx_perftest; see ucx_abi_base.h.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_ABI_PERFTEST_H_
#define UCX_ABI_PERFTEST_H_

#include "ucx_abi_base.h"

typedef struct {
    struct {
        char other_before[28];
        ucs_memory_type_t send_mem_type;
        ucs_memory_type_t recv_mem_type;
    } params;
#if UCT_VERNO_MINOR >= 22
    char other_state[17428];
#elif UCT_VERNO_MINOR >= 20
    char other_state[17404];
#else
    char other_state[17372];
#endif
#ifdef ENABLE_ASSERT
    char other_lock_owners[24];
#endif
    struct {
        uct_md_h md;
        void *other_objects[3];
        uct_allocated_memory_t send_mem;
        uct_allocated_memory_t recv_mem;
        void *other_iov;
    } uct;
} ucx_perf_context_t;

typedef struct {
    ucs_memory_type_t mem_type;
    ucs_status_t (*init)(ucx_perf_context_t *);
    ucs_status_t (*uct_alloc)(const ucx_perf_context_t *, size_t, unsigned,
                              uct_allocated_memory_t *);
    void (*uct_free)(const ucx_perf_context_t *, uct_allocated_memory_t *);
    void (*memcpy)(void *, ucs_memory_type_t, const void *, ucs_memory_type_t,
                   size_t);
    void *(*memset)(void *, int, size_t);
} ucx_perf_allocator_t;

extern const ucx_perf_allocator_t *ucx_perf_mem_type_allocators[];

#endif
