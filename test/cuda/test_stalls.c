/*
 * Large copies of Vulkan memory, while the double holds up the stream's as a
 * long shader would.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/copier.h"
#include "cuda/kinds.h"

#include <dlfcn.h>

#define SIZE   (16 * TEST_MIB)
#define ROUNDS 8

static test_node_t both = {.name = "both",
                           .env  = {"UCX_VK_RDMA_ENGINES=queue,stream"}};
static test_node_t one = {.name = "one", .env = {"UCX_VK_RDMA_ENGINES=stream"}};

static test_range_t src, dst;
static vkrdma_copier_t copier;
static ucs_status_t ended;

static void run_shader_for(double seconds)
{
    _Atomic double *end = dlsym(RTLD_DEFAULT, "cuda_double_shader_end");

    *end = test_now() + seconds;
}

static void note_end(void *cookie, void *owner, ucs_status_t status)
{
    ended = status;
}

static void begin(void)
{
    test_cuda_start();
    src = test_filled(NULL, &test_memory_vulkan, SIZE, 1);
    dst = test_filled(NULL, &test_memory_vulkan, SIZE, 2);
    vkrdma_copier_init(&copier, note_end);
}

static void finish(void)
{
    run_shader_for(0);
    vkrdma_copier_cleanup(&copier);
    test_verify(dst, 1);
}

/* Whether the stream made the copy. A shader may start once it is taken. */
static int copy_by_stream(double shader_seconds)
{
    const vkrdma_copier_params_t params = {&ended};
    test_counters_t moved               = test_counters(NULL, NULL);

    ended = vkrdma_copier_start(&copier, vkrdma_place_local(test_address(dst)),
                                vkrdma_place_local(test_address(src)), SIZE,
                                &params);
    if (shader_seconds != 0) {
        run_shader_for(shader_seconds);
    }

    for (unsigned idle = 0; ended == UCS_INPROGRESS;) {
        test_relax(vkrdma_copier_progress(&copier), &idle);
    }

    test_ok(ended);
    moved = test_counters_since(NULL, NULL, &moved);
    test_compare(moved.bytes[VKRDMA_COUNTER_STREAM] +
                         moved.bytes[VKRDMA_COUNTER_QUEUE],
                 ==, SIZE);
    return moved.bytes[VKRDMA_COUNTER_STREAM] != 0;
}

static void no_copy_waits_for_a_shader_that_began_in_a_pause(void)
{
    begin();
    for (unsigned shaders = 0; shaders < 2; ++shaders) {
        test_eventually(copy_by_stream(0), 10);
        for (unsigned round = 0; round < ROUNDS; ++round) {
            test_check(copy_by_stream(0));
        }

        run_shader_for(10);
        test_sleep(0.02);
        for (unsigned round = 0; round < ROUNDS; ++round) {
            test_check(!copy_by_stream(0));
        }
        run_shader_for(0);
    }
    finish();
}

static void a_copy_that_has_waited_spares_the_next(void)
{
    begin();
    test_check(copy_by_stream(0.2));
    run_shader_for(10);
    for (unsigned round = 0; round < ROUNDS; ++round) {
        test_check(!copy_by_stream(0));
    }
    finish();
}

static void with_no_other_engine_a_copy_waits(void)
{
    begin();
    for (unsigned round = 0; round < 2; ++round) {
        run_shader_for(0.1);
        test_check(copy_by_stream(0));
    }
    finish();
}

TEST_MAIN(TEST_CASE_IN(no_copy_waits_for_a_shader_that_began_in_a_pause, both),
          TEST_CASE_IN(a_copy_that_has_waited_spares_the_next, both),
          TEST_CASE_IN(with_no_other_engine_a_copy_waits, one))
