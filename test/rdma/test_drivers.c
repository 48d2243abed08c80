/*
 * What UCX's ib domain would get wrong about our memory on real NICs: paging on
 * demand, the types that it takes for granted, and EFA's dma-bufs.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rig.h"

#include <stdlib.h>

/* Above the sizes that UCP sends eagerly */
#define LENGTH (300 * TEST_KIB)

#define NODE(_name, _nic, ...) \
    static test_node_t _name = {.name = #_name, \
                                .env  = {RIG_TLS, "UCX_VK_RDMA_PEER=n", \
                                         "UCX_NET_DEVICES=" _nic ":1", \
                                         __VA_ARGS__}}

/* One node stands for a host with an AMD GPU, and the other for one with EFA */
NODE(amd, "rxe0", "NIC_DOUBLE_DRIVER_FILE=/dev/kfd");
NODE(efa, "rxe1", "NIC_DOUBLE_NO_ATOMICS=all");

static test_range_t gpu_range(test_node_t *node)
{
    return test_range(test_alloc(node, &test_memory_vulkan, LENGTH + 5000),
                      4099, LENGTH);
}

static void expect_unstaged(test_op_t op, test_range_t src, test_range_t dst)
{
    test_compare(test_transfer(op, src, dst).bytes[VKRDMA_COUNTER_STAGED], ==,
                 0);
}

static void map_nonblocking(void *arg)
{
    test_key_t *key          = arg;
    ucp_mem_map_params_t map = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                              UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                              UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                .address = key->address,
                                .length  = key->length,
                                .flags   = UCP_MEM_MAP_NONBLOCK};

    test_ok(ucp_mem_map(test_ucp()->context, &map, &key->memh));
}

/* The put's own mapping finds that one in the registration cache. */
static void a_nonblocking_mapping_is_direct(void)
{
    test_range_t src = test_whole(test_alloc(&efa, &test_memory_host, LENGTH));
    test_range_t dst = gpu_range(&amd);
    test_key_t key   = {&amd, test_address(dst), dst.length};

    TEST_CALL(&amd, map_nonblocking, &key);
    expect_unstaged(TEST_OP_PUT, src, dst);
    test_key_release(&key);
}

static void efa_takes_gpu_memory(void)
{
    test_range_t theirs = gpu_range(&amd), ours = gpu_range(&efa);

    test_expect_route(ours.buffer, (getenv("ADDRESS_LAYER") != NULL) ?
                                           VKRDMA_ROUTE_RDMA_ADDRESS :
                                           VKRDMA_ROUTE_VULKAN_DMABUF);
    expect_unstaged(TEST_OP_TAG, ours, theirs);
    expect_unstaged(TEST_OP_TAG, theirs, ours);
    expect_unstaged(TEST_OP_PUT, theirs, ours);
    expect_unstaged(TEST_OP_GET, theirs, ours);
}

/* A range that is not valid has the type that UCX gives to AMD's memory. */
static void a_bad_range_is_refused_beside_an_amd_gpu(void)
{
    test_range_t theirs = test_whole(
            test_alloc(&efa, &test_memory_host, LENGTH));
    test_range_t good = gpu_range(&amd);
    test_range_t bad  = {good.buffer, good.buffer->size - LENGTH + 64, LENGTH};
    test_key_t key    = test_key_pack(theirs);

    /* Until a rendezvous has wired an endpoint up, UCP waits for a protocol */
    test_transfer(TEST_OP_TAG, good, theirs);
    test_check(test_wait(test_send(TEST_OP_TAG, bad, &efa)) != UCS_OK);
    test_check(test_wait(test_rma(TEST_OP_PUT, bad, &key)) != UCS_OK);
    test_check(test_wait(test_rma(TEST_OP_GET, bad, &key)) != UCS_OK);
    test_compare(test_claim_output(&amd, "ERROR +vk_rdma: .*past the end"), >=,
                 3);
    test_claim_output(&amd, "ERROR +cannot find remote protocol");

    test_key_release(&key);
    test_transfer(TEST_OP_TAG, good, theirs);
}

/* The program's mistake. Two of these buffers fill a block. */
static void a_put_to_a_freed_buffer_reaches_no_later_one(void)
{
    test_range_t src = test_whole(test_alloc(&efa, &test_memory_host, LENGTH));
    test_buffer_t *neighbour = test_alloc(&amd, &test_memory_vulkan, TEST_MIB);
    test_buffer_t *freed     = test_alloc(&amd, &test_memory_vulkan, TEST_MIB);
    test_key_t key           = test_key_pack(test_range(freed, 0, LENGTH));
    test_range_t later[2];

    test_free(freed);
    for (size_t i = 0; i < TEST_COUNT(later); ++i) {
        later[i] = test_whole(test_alloc(&amd, &test_memory_vulkan, TEST_MIB));
        test_fill(later[i], i);
    }

    test_fill(src, 7);
    test_ok(test_wait(test_rma(TEST_OP_PUT, src, &key)));
    for (size_t i = 0; i < TEST_COUNT(later); ++i) {
        test_verify(later[i], i);
    }
    test_key_release(&key);
    test_free(neighbour);
}

static void a_refusal_does_not_outlast_its_cause(void)
{
    test_buffer_t *buffer;

    setenv("NIC_DOUBLE_REFUSE_SIZE", "0x200000", 1);
    buffer = test_alloc(NULL, &test_memory_vulkan, 5000);
    test_expect_route(buffer, VKRDMA_ROUTE_STAGED);
    test_free(buffer);

    unsetenv("NIC_DOUBLE_REFUSE_SIZE");
    test_expect_route(test_alloc(NULL, &test_memory_vulkan, 5000),
                      VKRDMA_ROUTE_VULKAN_DMABUF);
}

TEST_MAIN(TEST_CASE(a_nonblocking_mapping_is_direct),
          TEST_CASE(efa_takes_gpu_memory),
          TEST_CASE(a_put_to_a_freed_buffer_reaches_no_later_one),
          TEST_CASE_IN(a_refusal_does_not_outlast_its_cause, amd),
          TEST_CASE(a_bad_range_is_refused_beside_an_amd_gpu))
