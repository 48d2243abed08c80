/*
 * Settings that are mistyped, or written in another case.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"

#include <stdio.h>
#include <string.h>

#define PREFIX "UCX_VK_RDMA_"

static test_node_t node = {.name = "node"};

static void restart_with(const char *setting)
{
    test_node_stop(&node);
    test_context("%s", setting);
    node.env[0] = setting;
}

static void try_to_allocate(void *arg)
{
    void *address = NULL;

    *(ucs_status_t *)arg = vkrdma_alloc(8, &address);
    test_ok(vkrdma_free(address));
}

static void a_bad_value_is_refused_by_name(void)
{
    static const char *const settings[] = {PREFIX "DEVICE=99",
                                           PREFIX "DEVICE=-1",
                                           PREFIX "DEVICE=first",
                                           PREFIX "DEVICE=",
                                           PREFIX "CUDA=perhaps",
                                           PREFIX "ROUTES=cuda-dmabuff",
                                           PREFIX "STRICT=2",
                                           PREFIX "PEER=nope",
                                           PREFIX "MEM_TYPE=vulkan",
                                           PREFIX "MEM_TYPE=host",
                                           PREFIX "MEM_TYPE=cuda",
                                           PREFIX "STAGED_MEM_TYPE=ze-device",
                                           PREFIX "ENGINES=queue;window",
                                           PREFIX "ENGINES=",
                                           PREFIX "WINDOW_READ_MAX=4X",
                                           PREFIX "WINDOW_SIZE=big",
                                           PREFIX "BOUNCE_SIZE=0",
                                           PREFIX "BOUNCE_SIZE=inf",
                                           PREFIX "IMPORT_CACHE=many",
                                           PREFIX "PEER_TIMEOUT=0",
                                           PREFIX "PEER_TIMEOUT=soon"};
    ucs_status_t status                 = UCS_OK;
    char pattern[128];

    for (size_t i = 0; i < TEST_COUNT(settings); ++i) {
        restart_with(settings[i]);
        TEST_CALL(&node, try_to_allocate, &status);
        test_check(status != UCS_OK);

        snprintf(pattern, sizeof(pattern), "ERROR .*%.*s",
                 (int)strcspn(settings[i] + 4, "="), settings[i] + 4);
        test_compare(test_claim_output(&node, pattern), >, 0);
    }
}

static void round_trip(void)
{
    test_range_t range = test_whole(
            test_alloc(NULL, &test_memory_vulkan, 200000));

    test_fill(range, 1);
    test_verify(range, 1);
}

static void what_ucx_would_accept_is_accepted(void)
{
    static const char *const settings[] = {PREFIX "DEVICE=Local-Rank",
                                           PREFIX "DEVICE=0",
                                           PREFIX "CUDA=OFF",
                                           PREFIX "PEER=No",
                                           PREFIX "ROUTES=Staged",
                                           PREFIX "ENGINES=QUEUE,Window",
                                           PREFIX "WINDOW_READ_MAX=4kb",
                                           PREFIX "WINDOW_SIZE=INF",
                                           PREFIX "WINDOW_SIZE=0",
                                           PREFIX "BOUNCE_SIZE=65537",
                                           PREFIX "PIN_MIN=0",
                                           PREFIX "IMPORT_CACHE=Auto",
                                           PREFIX "PEER_TIMEOUT=500ms"};

    for (size_t i = 0; i < TEST_COUNT(settings); ++i) {
        restart_with(settings[i]);
        test_run(&node, round_trip);
    }
}

static void name_the_gpu(void *text)
{
    vkrdma_gpu_attr_t gpu = {.field_mask = VKRDMA_GPU_ATTR_FIELD_UUID};

    test_ok(vkrdma_gpu_query(0, &gpu));
    for (size_t i = 0; i < VKRDMA_UUID_SIZE; ++i) {
        snprintf((char *)text + strlen(text), 4, (i == 4) ? "-%02X" : "%02X",
                 gpu.uuid[i]);
    }
}

static void a_gpu_is_named_by_its_uuid(void)
{
    static char setting[128] = PREFIX "DEVICE=GPU-";

    TEST_CALL(&node, name_the_gpu, &setting);
    restart_with(setting);
    test_run(&node, round_trip);
}

static void start_ucp(void)
{
    test_ucp();
}

static void a_mistyped_name_is_pointed_out(void)
{
    restart_with(PREFIX "ENGINE=queue");
    test_run(&node, start_ucp);
    test_expect_output(&node, "WARN .*" PREFIX "ENGINE .*" PREFIX "ENGINES");
    test_claim_output(&node, "UCX_WARN_UNUSED_ENV_VARS");
}

static void the_counters_are_printed_on_request(void)
{
    restart_with(PREFIX "PRINT_COUNTERS=y");
    node.env[1] = PREFIX "ENGINES=queue";
    test_run(&node, round_trip);
    test_node_end(&node);
    test_expect_output(&node, "queue.* 400000");
    test_compare(test_claim_output(&node, "window"), ==, 0);
    node.env[1] = NULL;
}

TEST_MAIN(TEST_CASE(a_bad_value_is_refused_by_name),
          TEST_CASE(what_ucx_would_accept_is_accepted),
          TEST_CASE(a_gpu_is_named_by_its_uuid),
          TEST_CASE(a_mistyped_name_is_pointed_out),
          TEST_CASE(the_counters_are_printed_on_request))
