/*
 * Kinds of memory that are allocated with the NIC in mind, and their routes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_RDMA_MEMORY_H_
#define TEST_RDMA_MEMORY_H_

#include "common/device.h"

/* The application's, allocated as vkrdma_vk_pool_query() advises */
extern const test_memory_t test_memory_pool;
/* The application's, with no handle type but RDMA_ADDRESS */
extern const test_memory_t test_memory_address_only;
/* From vkrdma_alloc_with(), which must give rdma-address */
extern const test_memory_t test_memory_required_address;

/* The alloc and free of the application's memory, of the first memory type that
 * has these flags. */
void test_register_as(test_buffer_t *buffer,
                      VkExternalMemoryHandleTypeFlags handle_types,
                      VkMemoryPropertyFlags flags);
void test_registered_free(test_buffer_t *buffer);

/* The buffer must have this route, and a reason for each better one. */
void test_expect_route(const test_buffer_t *buffer, vkrdma_route_t route);

/* The buffer's reason against a route must hold this text. */
void test_expect_refusal(const test_buffer_t *buffer, vkrdma_route_t route,
                         const char *text);

/* In a node. */
vkrdma_mem_attr_t test_query_route(const void *address);

#endif
