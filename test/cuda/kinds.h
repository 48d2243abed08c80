/*
 * Every kind of CUDA memory as a memory of the fixture, with what the driver
 * says about it and the routes that it must get.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_CUDA_KINDS_H_
#define TEST_CUDA_KINDS_H_

#include "common/fixture.h"

#include <vkrdma_cuda.h>

#define TEST_CUDA_PAGE (2 * TEST_MIB)
#define TEST_CUDA_FD   CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

#define test_cu(_call) test_compare(_call, ==, CUDA_SUCCESS)

typedef struct test_kind {
    test_memory_t memory;
    vkrdma_kind_t kind;
    vkrdma_peer_route_t peer_route;
    int has_dmabuf;

    /* Recorded on a Hopper GPU with driver 580; the double must agree. */
    struct {
        unsigned memory_type;
        int has_context, is_managed, has_host_pointer, has_pool;
        int legacy_ipc, has_fd, gpudirect_rdma;
    } recorded;
} test_kind_t;

extern const test_kind_t test_malloc, test_pool, test_shared_pool, test_vmm,
        test_shared_vmm, test_managed, test_pinned, test_external;

/* Shareable VMM memory with a handle for each TEST_CUDA_PAGE. */
extern const test_kind_t test_many_handles;

/* All of those, up to a NULL. */
extern const test_kind_t *const test_kinds[];

/* Make the primary context of device TEST_CUDA_DEVICE, or 0, current. */
CUcontext test_cuda_start(void);

/* Whether the driver is the double. */
int test_cuda_is_double(void);

/* Whether the plugin carries CUDA memory, and not UCX's own transports. */
int test_cuda_is_ours(void);

/* Skip the case unless it does; "reason" tells what UCX's own would do. */
void test_cuda_need_ours(const char *reason);

/* Whether the transports in use can send this kind. UCX's own crash on external
 * memory, which their cache takes for the host's. */
int test_cuda_can_send(const test_kind_t *kind);

/* Between CUDA buffers: the plugin copied directly, or left it all to UCX. */
void test_cuda_expect_direct(const test_counters_t *moved, size_t length);

/* Have the double take it that a NIC has just written to a GPU's memory, and
 * show a reader in this node stale bytes until they are flushed. */
void test_cuda_nic_wrote(test_node_t *node, int device);

/* Map new memory at a reserved address. */
void test_cuda_map(CUdeviceptr pointer, size_t size, CUmemAllocationProp how);
void test_cuda_protect(CUdeviceptr pointer, size_t size,
                       CUmemAccess_flags flags);

/* Create memory on the current device; "how" gives the rest. */
CUmemGenericAllocationHandle
test_cuda_create(size_t size, CUmemAllocationProp how);

#endif
