/*
 * The route vulkan-dmabuf over Soft-RoCE, and the settings that steer routes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rig.h"

const vkrdma_route_t rig_route = VKRDMA_ROUTE_VULKAN_DMABUF;

/* It may use both NICs, of which the second refuses. */
static test_node_t strict = {.name = "strict",
                             .env  = {RIG_TLS, "UCX_NET_DEVICES",
                                      "UCX_VK_RDMA_STRICT=y",
                                      "UCX_LOG_LEVEL=diag", RIG_REFUSE,
                                      "NIC_DOUBLE_REFUSE_DEVICE=rxe1"}};

static test_node_t no_dmabuf = {
        .name = "no_dmabuf",
        .env  = {RIG_TLS, "UCX_NET_DEVICES=rxe0:1",
                 "UCX_VK_RDMA_ROUTES=cuda-dmabuf,rdma-address"}};

static void fds_and_registrations_stay_flat(void)
{
    rig_cycle(&test_memory_pool, 1000);
}

static void memory_with_no_dmabuf_is_staged(void)
{
    test_buffer_t *src = test_alloc(&alice, &test_memory_vk_memory,
                                    2 * RIG_LENGTH);
    test_buffer_t *dst = test_alloc(&bob, &test_memory_host, 2 * RIG_LENGTH);

    test_expect_route(src, VKRDMA_ROUTE_STAGED);
    rig_expect_staged(src, dst);
    rig_expect_staged(dst, src);
}

static void strict_mode_refuses_only_to_stage(void)
{
    void *address = NULL;

    test_refused(vkrdma_alloc(RIG_REFUSED_SIZE, &address), UCS_ERR_UNSUPPORTED,
                 "UCX_VK_RDMA_STRICT.*not vulkan-dmabuf: rxe1 refused");
    test_check(address == NULL);
    test_expect_output(NULL, "DIAG .*route staged; not cuda-dmabuf: .+; not "
                             "vulkan-dmabuf: rxe1 .+; not rdma-address: .+");

    test_expect_route(test_alloc(NULL, &test_memory_vulkan, RIG_LENGTH),
                      rig_route);
    test_expect_output(NULL, "DIAG .*route vulkan-dmabuf; not cuda-dmabuf: .");
}

static void a_route_can_be_turned_off(void)
{
    vkrdma_alloc_params_t params = {.field_mask = VKRDMA_ALLOC_FIELD_ROUTES,
                                    .length     = RIG_LENGTH,
                                    .routes     = VKRDMA_BIT(rig_route)};
    test_buffer_t *buffer = test_alloc(NULL, &test_memory_vulkan, RIG_LENGTH);
    void *address;

    test_expect_route(buffer, VKRDMA_ROUTE_STAGED);
    test_expect_refusal(buffer, rig_route, "UCX_VK_RDMA_ROUTES");
    test_refused(vkrdma_alloc_with(&params, &address), UCS_ERR_UNSUPPORTED,
                 "UCX_VK_RDMA_ROUTES");
}

TEST_MAIN(RIG_CASES, TEST_CASE(memory_with_no_dmabuf_is_staged),
          TEST_CASE(fds_and_registrations_stay_flat),
          TEST_CASE_IN(strict_mode_refuses_only_to_stage, strict),
          TEST_CASE_IN(a_route_can_be_turned_off, no_dmabuf))
