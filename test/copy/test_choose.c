/*
 * Which engine is cheapest, by the figures of a typical GPU. No driver is
 * called, so this links the library's insides and makes up its blocks.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/config.h"
#include "copy/choose.h"
#include "copy/tune.h"
#include "copy/view.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define WINDOW VKRDMA_ENGINE_WINDOW
#define QUEUE  VKRDMA_ENGINE_QUEUE
#define STREAM VKRDMA_ENGINE_STREAM
#define ALL    UCS_MASK(VKRDMA_WAY_NONE)
#define HOST   NULL

/* UCX_VK_RDMA_STREAM_MIN of tests.list */
#define STREAM_MIN (16 * UCS_MBYTE)

static vkrdma_block_t vulkan, cuda, peers_cuda, only_window;

static void
make(vkrdma_block_t *block, vkrdma_engine_t native, uint64_t engines)
{
    static const uint8_t uuid[VKRDMA_UUID_SIZE];

    /* Of a kind that has its GPU left unmeasured */
    vkrdma_block_init(block, NULL, vkrdma_gpu_add(uuid, "typical", ""),
                      VKRDMA_KIND_CUDA_MALLOC, UCS_GBYTE, native);
    vkrdma_views(block)->refused = ~engines;
}

static int make_blocks(void **state)
{
    make(&vulkan, QUEUE, ALL & ~VKRDMA_BIT(VKRDMA_ENGINE_NIC));
    make(&cuda, STREAM, ALL & ~VKRDMA_BIT(VKRDMA_ENGINE_NIC));
    make(&peers_cuda, STREAM, VKRDMA_BIT(STREAM));
    make(&only_window, WINDOW, VKRDMA_BIT(WINDOW));
    peers_cuda.imported = 1;
    return 0;
}

static vkrdma_op_t copy(vkrdma_block_t *dst, vkrdma_block_t *src, size_t length)
{
    return (vkrdma_op_t){VKRDMA_OP_COPY, {dst, 0, length}, {src, 0, length}};
}

static unsigned among(uint64_t ways, vkrdma_op_t op)
{
    return vkrdma_choose(&op, ways, NULL, 0);
}

static void need_stream(void)
{
    if (vkrdma_engines[STREAM] == NULL) {
        print_message("# the library was built without CUDA\n");
        skip();
    }
}

static void the_window_takes_copies_up_to_its_limits(void **state)
{
    size_t read  = vkrdma_tune_guess()->window_read_max;
    size_t write = vkrdma_tune_guess()->window_write_max;

    assert_true((read > 0) && (read < write));
    assert_int_equal(among(ALL, copy(HOST, &vulkan, read)), WINDOW);
    assert_int_equal(among(ALL, copy(HOST, &vulkan, read + 1)), QUEUE);
    assert_int_equal(among(ALL, copy(&vulkan, HOST, write)), WINDOW);
    assert_int_equal(among(ALL, copy(&vulkan, HOST, write + 1)), QUEUE);
    assert_int_equal(among(ALL, copy(&vulkan, &vulkan, read)), WINDOW);
    assert_int_equal(among(ALL, copy(&vulkan, &vulkan, read + 1)), QUEUE);
    assert_int_equal(among(ALL, copy(&cuda, &cuda, read)), WINDOW);
}

static void a_batch_shares_a_submission(void **state)
{
    vkrdma_op_t op = copy(HOST, &vulkan, 4 * UCS_KBYTE);

    assert_int_equal(vkrdma_choose(&op, ALL, NULL, 0), WINDOW);
    assert_int_equal(vkrdma_choose(&op, ALL, NULL, UCS_MBYTE), QUEUE);
    op = copy(HOST, &vulkan, 64);
    assert_int_equal(vkrdma_choose(&op, ALL, NULL, UCS_MBYTE), WINDOW);
}

static void the_stream_must_make_up_for_a_context_switch(void **state)
{
    need_stream();
    assert_int_equal(among(ALL, copy(&vulkan, &vulkan, STREAM_MIN - 1)), QUEUE);
    assert_int_equal(among(ALL, copy(&vulkan, &vulkan, STREAM_MIN)), STREAM);
    assert_int_equal(among(ALL, copy(HOST, &vulkan, UCS_GBYTE)), QUEUE);
    assert_int_equal(among(ALL, copy(&cuda, &cuda, UCS_MBYTE)), STREAM);
    assert_int_equal(among(ALL, copy(&cuda, HOST, UCS_MBYTE)), STREAM);
    assert_int_equal(among(ALL, copy(&cuda, &peers_cuda, 8)), STREAM);
}

static void a_backlog_shares_a_context_switch(void **state)
{
    static vkrdma_feed_t busy = {.engine = QUEUE, .backlog = STREAM_MIN};
    vkrdma_op_t op            = copy(&vulkan, &vulkan, UCS_MBYTE);

    need_stream();
    assert_int_equal(vkrdma_choose(&op, ALL, &busy, 0), STREAM);
    op = copy(&vulkan, &vulkan, 64 * UCS_KBYTE);
    assert_int_equal(vkrdma_choose(&op, ALL, &busy, 0), QUEUE);
}

static void a_relay_comes_before_a_long_copy_by_the_cpu(void **state)
{
    const uint64_t no_device = ALL & ~VKRDMA_BIT(QUEUE) & ~VKRDMA_BIT(STREAM);
    vkrdma_op_t op           = copy(&vulkan, &vulkan, UCS_MBYTE);

    /* As between two GPUs */
    op.refused = VKRDMA_BIT(QUEUE) | VKRDMA_BIT(STREAM);
    assert_int_equal(among(ALL, op), VKRDMA_WAY_RELAY);
    assert_int_equal(among(no_device, copy(HOST, &vulkan, UCS_MBYTE)), WINDOW);
    assert_int_equal(among(no_device, copy(HOST, &peers_cuda, 8)),
                     VKRDMA_WAY_NONE);
}

static void the_cpu_makes_one_copy_rather_than_two(void **state)
{
    const uint64_t no_device = ALL & ~VKRDMA_BIT(QUEUE) & ~VKRDMA_BIT(STREAM);
    vkrdma_op_t op           = copy(&vulkan, &vulkan, 4 * UCS_KBYTE);

    assert_int_equal(vkrdma_choose(&op, no_device, NULL, UCS_MBYTE), WINDOW);
    assert_int_equal(among(no_device, copy(&vulkan, &vulkan, UCS_MBYTE)),
                     WINDOW);
    assert_int_equal(among(ALL, copy(&only_window, &only_window, UCS_MBYTE)),
                     WINDOW);
}

static vkrdma_op_t sum(vkrdma_block_t *other, size_t offset, size_t length)
{
    return (vkrdma_op_t){VKRDMA_OP_REDUCE,
                         {&cuda, 0, length},
                         {&cuda, 0, length},
                         .other = {other, offset, length},
                         .arith = {VKRDMA_TYPE_FLOAT, VKRDMA_OPERATOR_SUM}};
}

static void a_kernel_must_make_up_for_a_context_switch(void **state)
{
    const uint64_t ways = VKRDMA_BIT(STREAM) | VKRDMA_BIT(VKRDMA_WAY_RELAY);

    need_stream();
    assert_int_equal(among(ways, sum(&cuda, 0, 65536)), STREAM);
    assert_int_equal(among(ways, sum(&peers_cuda, 0, 65536)), VKRDMA_WAY_RELAY);
    assert_int_equal(among(ways, sum(&peers_cuda, 0, UCS_MBYTE)), STREAM);
    assert_int_equal(among(ways, sum(&cuda, 2, UCS_MBYTE)), VKRDMA_WAY_RELAY);
    assert_int_equal(among(ways, sum(HOST, 0, UCS_MBYTE)), VKRDMA_WAY_RELAY);
}

static void an_engine_may_decline_an_operation(void **state)
{
    vkrdma_op_t op = copy(&cuda, HOST, UCS_MBYTE);

    op.type = VKRDMA_OP_ZERO;
    assert_int_equal(among(ALL, op), QUEUE);
    assert_int_equal(among(VKRDMA_BIT(STREAM), op), VKRDMA_WAY_NONE);
}

static void a_shader_must_make_up_for_two_context_switches(void **state)
{
    const uint64_t no_stream = ALL & ~VKRDMA_BIT(STREAM);
    vkrdma_op_t op           = copy(&vulkan, &vulkan, 64 * UCS_MBYTE);

    if (vkrdma_engines[VKRDMA_ENGINE_SHADER] == NULL) {
        print_message("# the library was built without glslang\n");
        skip();
    }

    assert_int_equal(among(no_stream, op), QUEUE);
    op.type  = VKRDMA_OP_REDUCE;
    op.other = op.src;
    op.arith = (vkrdma_arith_t){VKRDMA_TYPE_FLOAT, VKRDMA_OPERATOR_SUM};
    assert_int_equal(among(no_stream, op), VKRDMA_ENGINE_SHADER);
    op.other.offset = 2;
    assert_int_equal(among(no_stream, op), VKRDMA_WAY_RELAY);
    op.dst = op.src = op.other = (vkrdma_span_t){&vulkan, 0, 64 * UCS_KBYTE};
    assert_int_equal(among(no_stream, op), VKRDMA_WAY_RELAY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
            cmocka_unit_test(the_window_takes_copies_up_to_its_limits),
            cmocka_unit_test(a_batch_shares_a_submission),
            cmocka_unit_test(the_stream_must_make_up_for_a_context_switch),
            cmocka_unit_test(a_backlog_shares_a_context_switch),
            cmocka_unit_test(a_relay_comes_before_a_long_copy_by_the_cpu),
            cmocka_unit_test(the_cpu_makes_one_copy_rather_than_two),
            cmocka_unit_test(a_kernel_must_make_up_for_a_context_switch),
            cmocka_unit_test(an_engine_may_decline_an_operation),
            cmocka_unit_test(a_shader_must_make_up_for_two_context_switches),
    };

    return cmocka_run_group_tests(tests, make_blocks, NULL);
}
