/*
 * Two nodes in the Soft-RoCE guest, one on each NIC and with the peer domain
 * off, and the cases that hold for every route.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_RDMA_RIG_H_
#define TEST_RDMA_RIG_H_

#include "common/fixture.h"
#include "memory.h"

#define RIG_TLS "UCX_TLS=rc_verbs,ud_verbs,vk_rdma"

/* Large enough for rendezvous, and for a block of its own */
#define RIG_LENGTH (TEST_MIB + 4099)

/* The NIC double refuses allocations of this size. */
#define RIG_REFUSED_SIZE (6 * TEST_MIB)
#define RIG_REFUSE       "NIC_DOUBLE_REFUSE_SIZE=0x600000"

extern test_node_t alice, bob;

/* The route that the program expects of memory that the NIC takes. */
extern const vkrdma_route_t rig_route;

/* A transfer whose bytes must cross the cable. */
test_counters_t rig_transfer(test_op_t op, test_range_t src, test_range_t dst);

/* Tag, put and get of inner, unaligned ranges, which must be staged. */
void rig_expect_staged(const test_buffer_t *src, const test_buffer_t *dst);

/* Cases; each takes a kind of memory. */
void large_transfers_copy_nothing(void);
void small_messages_arrive(void);
void an_allocation_is_registered_once(void);
void a_refused_buffer_is_staged_beside_others(void);
void a_reused_address_brings_no_old_data(void);

/* Those cases, for a route that serves every kind of Vulkan memory. */
#define RIG_CASES \
    TEST_CASE_WITH(large_transfers_copy_nothing, test_memory_vulkan), \
            TEST_CASE_WITH(large_transfers_copy_nothing, \
                           test_memory_vk_buffer), \
            TEST_CASE_WITH(large_transfers_copy_nothing, test_memory_pool), \
            TEST_CASE_WITH(small_messages_arrive, test_memory_vulkan), \
            TEST_CASE_WITH(an_allocation_is_registered_once, \
                           test_memory_vulkan), \
            TEST_CASE_WITH(a_refused_buffer_is_staged_beside_others, \
                           test_memory_vulkan), \
            TEST_CASE_WITH(a_reused_address_brings_no_old_data, \
                           test_memory_vulkan)

/* Allocate, transfer and free; fds and registrations must stay flat. */
void rig_cycle(const test_memory_t *memory, unsigned count);

#endif
