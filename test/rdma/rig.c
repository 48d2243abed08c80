/*
 * Two nodes in the Soft-RoCE guest, and the cases that hold for every route.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rig.h"

#include "common/cable.h"
#include "doubles/rdma/nic_double.h"

#define RIG_SIZE (RIG_LENGTH + 9000)
#define RIG_NODE(_name, _nic) \
    { \
        .name = #_name, .env = \
        { RIG_TLS, \
          _nic, \
          "UCX_VK_RDMA_PEER=n", \
          "UCX_MEMTYPE_REG_WHOLE_ALLOC_TYPES=ze-device", \
          "UCX_RNDV_FRAG_ALLOC_COUNT=host:4", \
          RIG_REFUSE } \
    }

typedef struct rig_registrations {
    unsigned live, total;
} rig_registrations_t;

test_node_t alice = RIG_NODE(alice, "UCX_NET_DEVICES=rxe0:1");
test_node_t bob   = RIG_NODE(bob, "UCX_NET_DEVICES=rxe1:1");

static const test_op_t rig_ops[] = {TEST_OP_TAG, TEST_OP_PUT, TEST_OP_GET};

static void rig_registrations_command(void *arg)
{
    const nic_double_t *nic = nic_double_find();

    test_check(nic != NULL);
    *(rig_registrations_t *)arg = (rig_registrations_t){nic->live(),
                                                        nic->total()};
}

static rig_registrations_t rig_registrations(test_node_t *node)
{
    rig_registrations_t counts = {0};

    TEST_CALL(node, rig_registrations_command, &counts);
    return counts;
}

test_counters_t rig_transfer(test_op_t op, test_range_t src, test_range_t dst)
{
    uint64_t sent         = cable_packets(src.buffer->node == &bob, "sent");
    uint64_t received     = cable_packets(dst.buffer->node == &bob, "rcvd");
    uint64_t packets      = (src.length + CABLE_MTU - 1) / CABLE_MTU;
    test_counters_t moved = test_transfer(op, src, dst);

    /* The kernel shows counters that are up to 10 ms old */
    test_eventually(cable_packets(src.buffer->node == &bob, "sent") - sent >=
                            packets,
                    5);
    test_eventually(cable_packets(dst.buffer->node == &bob, "rcvd") -
                                    received >=
                            packets,
                    5);
    return moved;
}

static void
rig_expect_direct(const test_buffer_t *src, const test_buffer_t *dst)
{
    for (size_t i = 0; i < TEST_COUNT(rig_ops); ++i) {
        test_counters_t moved =
                rig_transfer(rig_ops[i], test_range(src, 4097 + i, RIG_LENGTH),
                             test_range(dst, 8191 - 2 * i, RIG_LENGTH));

        cable_expect_no_copy(&moved);
    }
}

void rig_expect_staged(const test_buffer_t *src, const test_buffer_t *dst)
{
    for (size_t i = 0; i < TEST_COUNT(rig_ops); ++i) {
        /* UCP stages a put or a get in small active messages */
        size_t length = (rig_ops[i] == TEST_OP_TAG) ? RIG_LENGTH : 100003;
        test_counters_t moved = rig_transfer(rig_ops[i],
                                             test_range(src, 4097, length),
                                             test_range(dst, 8191, length));

        test_expect_staged(&moved, length);

        /* From host memory, UCP prefers eager messages on so slow a NIC */
        if ((rig_ops[i] == TEST_OP_TAG) && (src->memory != &test_memory_host)) {
            test_compare(moved.bytes[VKRDMA_COUNTER_STAGED] /
                                 moved.operations[VKRDMA_COUNTER_STAGED],
                         >=, 128 * TEST_KIB);
        }
    }
}

void large_transfers_copy_nothing(void)
{
    const vkrdma_counter_t counter = VKRDMA_COUNTER_CUDA_DMABUF + rig_route;
    test_counters_t before         = test_counters(&alice, &bob);
    test_buffer_t *src             = test_alloc(&alice, test_arg(), RIG_SIZE);
    test_buffer_t *dst             = test_alloc(&bob, test_arg(), RIG_SIZE);

    test_expect_route(src, rig_route);
    test_expect_route(dst, rig_route);
    rig_expect_direct(src, dst);
    test_compare(test_counters_since(&alice, &bob, &before).bytes[counter], >=,
                 2 * RIG_LENGTH);
}

/* The buffers are small too, so they may lie anywhere in a shared block. */
void small_messages_arrive(void)
{
    static const size_t lengths[] = {1, 77, 5001};
    test_buffer_t *src            = test_alloc(&alice, test_arg(), 6001);
    test_buffer_t *dst            = test_alloc(&bob, test_arg(), 5003);
    test_buffer_t *host           = test_alloc(&bob, &test_memory_host, 5003);

    for (size_t i = 0; i < TEST_COUNT(lengths); ++i) {
        test_range_t from = test_range(src, src->size - lengths[i], lengths[i]);

        for (test_op_t op = 0; op < TEST_OP_LAST; ++op) {
            rig_transfer(op, from, test_range(dst, 1, lengths[i]));
        }

        rig_transfer(TEST_OP_TAG, from, test_range(host, 2, lengths[i]));
        rig_transfer(TEST_OP_PUT, test_range(host, 2, lengths[i]), from);
    }
}

/* UCP registers it again, at most, when it first needs wider access. */
void an_allocation_is_registered_once(void)
{
    const size_t length = 100 * TEST_KIB, count = 3 * TEST_COUNT(rig_ops);
    test_buffer_t *src = test_alloc(&alice, test_arg(), (count + 3) * length);
    test_buffer_t *dst = test_alloc(&bob, test_arg(), (count + 3) * length);
    unsigned before    = 0;

    for (size_t i = 0; i < count; ++i) {
        test_counters_t moved;

        if (i == TEST_COUNT(rig_ops)) {
            before = rig_registrations(&alice).total +
                     rig_registrations(&bob).total;
        }

        moved = rig_transfer(rig_ops[i % TEST_COUNT(rig_ops)],
                             test_range(src, i * length, length - 64),
                             test_range(dst, (count - i) * length,
                                        length - 64));
        cable_expect_no_copy(&moved);
    }

    test_compare(rig_registrations(&alice).total +
                         rig_registrations(&bob).total,
                 ==, before);
}

/* The NIC has taken larger memory of this kind before it refuses. */
void a_refused_buffer_is_staged_beside_others(void)
{
    test_node_t *const nodes[] = {&alice, &bob};
    test_buffer_t *refused[2], *taken[2];

    for (size_t i = 0; i < TEST_COUNT(nodes); ++i) {
        test_free(
                test_alloc(nodes[i], test_arg(), RIG_REFUSED_SIZE + TEST_MIB));
        refused[i] = test_alloc(nodes[i], test_arg(), RIG_REFUSED_SIZE);
        taken[i]   = test_alloc(nodes[i], test_arg(), RIG_SIZE);
        test_expect_route(refused[i], VKRDMA_ROUTE_STAGED);
        test_expect_refusal(refused[i], rig_route, "refused to register");
        test_expect_route(taken[i], rig_route);
    }

    rig_expect_staged(refused[0], taken[1]);
    rig_expect_staged(taken[0], refused[1]);
    rig_expect_staged(refused[0], refused[1]);
    rig_expect_direct(taken[0], taken[1]);
}

static int rig_is_among(const void *address, void *const *earlier, size_t count)
{
    while ((count > 0) && (earlier[count - 1] != address)) {
        --count;
    }

    return count > 0;
}

/* A stale registration would read, or write, the pages of the old buffer. An
 * address returns only after UCP has dropped its registration, which may take
 * until the next transfer. */
void a_reused_address_brings_no_old_data(void)
{
    const size_t length = 300 * TEST_KIB;
    void *old_src[20], *old_dst[20];
    unsigned reused = 0;

    for (size_t i = 0;
         (i < TEST_COUNT(old_src)) && (reused < TEST_COUNT(rig_ops)); ++i) {
        test_buffer_t *src    = test_alloc(&alice, test_arg(), RIG_SIZE);
        test_buffer_t *dst    = test_alloc(&bob, test_arg(), RIG_SIZE);
        test_counters_t moved = rig_transfer(rig_ops[reused],
                                             test_range(src, 1, length),
                                             test_range(dst, 3, length));

        cable_expect_no_copy(&moved);
        reused += rig_is_among(src->address, old_src, i) &&
                  rig_is_among(dst->address, old_dst, i);
        old_src[i] = src->address;
        old_dst[i] = dst->address;
        test_free(src);
        test_free(dst);
        test_reuse_addresses(&alice);
        test_reuse_addresses(&bob);
    }

    test_compare(reused, ==, TEST_COUNT(rig_ops));
}

void rig_cycle(const test_memory_t *memory, unsigned count)
{
    const size_t size          = 8 * TEST_KIB;
    const unsigned warm        = 10;
    test_buffer_t *host        = test_alloc(&alice, &test_memory_host, size);
    rig_registrations_t before = {0}, after;
    unsigned fds               = 0;

    for (unsigned i = 0; i < warm + count; ++i) {
        test_buffer_t *buffer;

        if (i == warm) {
            fds    = test_count_fds(&bob);
            before = rig_registrations(&bob);
        }

        buffer = test_alloc(&bob, memory, size);
        test_transfer(TEST_OP_PUT, test_range(host, 0, 1000),
                      test_range(buffer, i % 4096, 1000));
        test_free(buffer);
    }

    /* Each cycle made a trial and a registration for UCP */
    after = rig_registrations(&bob);
    test_compare(after.total - before.total, >=, 2 * count);
    test_compare(after.live, <=, before.live);
    test_compare(test_count_fds(&bob), <=, fds);
}
