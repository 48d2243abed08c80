/*
 * UCP calls on an address that was freed, or on a range past its region's end.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"

#define SIZE (2 * TEST_MIB)

static test_node_t alice = {.name = "alice"};
static test_node_t bob   = {.name = "bob"};

static const size_t lengths[] = {8, 5000, SIZE};

typedef enum {
    FREED,
    OVERRUN
} mistake_t;

static const mistake_t freed   = FREED;
static const mistake_t overrun = OVERRUN;

static test_range_t intact;

/* A range of alice's that is wrong in the case's way, beside an intact one. */
static test_range_t bad_range(size_t length)
{
    static test_buffer_t bad;
    test_buffer_t *buffer = test_alloc(&alice, &test_memory_vulkan, SIZE);

    bad    = *buffer;
    intact = test_whole(buffer);
    if (*(const mistake_t *)test_arg() == FREED) {
        intact = test_whole(test_alloc(&alice, &test_memory_vulkan, SIZE));
        test_free(buffer);
    }

    test_context("%zu bytes", length);
    test_fill(intact, 1);
    return (test_range_t){&bad,
                          SIZE - length + (bad.address == test_address(intact)),
                          length};
}

static void expect_explained(void)
{
    test_compare(test_claim_output(&alice,
                                   "ERROR +vk_rdma: .*(freed|past the end)"),
                 >, 0);
    test_claim_output(
            &alice, "ERROR +(cannot find remote protocol|failed to register)");
    test_verify(intact, 1);
}

static void expect_refused(test_request_t request)
{
    test_check(test_wait(request) != UCS_OK);
    expect_explained();
}

/* Until a rendezvous has wired an endpoint up, UCP waits for a protocol. */
static test_range_t wire_up(void)
{
    test_range_t theirs = test_whole(
            test_alloc(&bob, &test_memory_vulkan, SIZE));

    test_transfer(TEST_OP_TAG,
                  test_whole(test_alloc(&alice, &test_memory_vulkan, SIZE)),
                  theirs);
    return theirs;
}

static void a_send_is_refused(void)
{
    test_range_t theirs;

    test_stop_nodes();
    expect_refused(test_send(TEST_OP_TAG, bad_range(8), &bob));
    expect_refused(test_send(TEST_OP_AM, bad_range(8), &bob));

    theirs = wire_up();
    for (size_t i = 0; i < TEST_COUNT(lengths); ++i) {
        for (test_op_t op = 0; op < TEST_OP_PUT; ++op) {
            expect_refused(test_send(op, bad_range(lengths[i]), &bob));
        }
    }

    test_transfer(TEST_OP_TAG, intact, theirs);
}

/* The message stays for a later receive. */
static void a_receive_is_refused(void)
{
    test_range_t theirs = wire_up(), mine;
    test_request_t send;

    for (size_t i = 0; i < TEST_COUNT(lengths); ++i) {
        theirs = test_range(theirs.buffer, 0, lengths[i]);
        test_fill(theirs, 2);
        send = test_send(TEST_OP_TAG, theirs, &alice);
        expect_refused(test_recv(TEST_OP_TAG, bad_range(lengths[i]), &bob));

        mine = test_filled(&alice, &test_memory_vulkan, lengths[i], 3);
        test_ok(test_wait(test_recv(TEST_OP_TAG, mine, &bob)));
        test_ok(test_wait(send));
        test_verify(mine, 2);
    }
}

static void a_put_or_get_is_refused(void)
{
    test_range_t theirs = wire_up();
    test_key_t key      = test_key_pack(theirs);

    test_fill(theirs, 2);
    for (size_t i = 0; i < TEST_COUNT(lengths); ++i) {
        expect_refused(test_rma(TEST_OP_PUT, bad_range(lengths[i]), &key));
        expect_refused(test_rma(TEST_OP_GET, bad_range(lengths[i]), &key));
    }

    test_verify(theirs, 2);
    test_key_release(&key);
}

/* In alice */
static ucp_context_h locker;
static ucp_mem_h locked;

/* UCP's own fragments have this flag too, but take no atomics. */
static void map_locked(void *address)
{
    ucp_mem_map_params_t params = {.field_mask =
                                           UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                           UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                           UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .address = *(void **)address,
                                   .length  = SIZE,
                                   .flags   = UCP_MEM_MAP_LOCK};

    test_ok(ucp_init(&(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES,
                                     .features   = UCP_FEATURE_RMA |
                                                 UCP_FEATURE_AMO64},
                     NULL, &locker));
    test_ok(ucp_mem_map(locker, &params, &locked));
}

static void unmap_locked(void)
{
    test_ok(ucp_mem_unmap(locker, locked));
    ucp_cleanup(locker);
}

static void an_old_key_is_refused(void)
{
    test_range_t mine = test_filled(&alice, test_arg(), SIZE, 1);
    void *address     = test_address(mine);
    test_key_t key;
    test_buffer_t *theirs;

    wire_up();
    TEST_CALL(&alice, map_locked, &address);

    theirs = test_alloc(&bob, &test_memory_vulkan, SIZE);
    key    = test_key_pack(test_whole(theirs));
    test_free(theirs);
    for (test_op_t op = TEST_OP_GET; op >= TEST_OP_PUT; --op) {
        test_status(test_wait(test_rma(op, mine, &key)), UCS_ERR_INVALID_ADDR);
        test_expect_output(&alice, "ERROR +vk_rdma: .*is stale");
    }

    /* A get that failed late has failed the put's flush too */
    test_compare(test_claim_output(&alice, "ERROR .*error during flush"), ==,
                 UCP_API_VERSION < UCP_VERSION(1, 19));
    test_verify(mine, 1);
    test_key_release(&key);
    test_run(&alice, unmap_locked);
}

/* A smaller excess cannot be told from the rounding that UCP does. */
static void map(void *address)
{
    ucp_mem_map_params_t params = {.field_mask =
                                           UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                           UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .address = *(void **)address,
                                   .length  = SIZE + 16};
    ucp_mem_h memh;

    test_check(ucp_mem_map(test_ucp()->context, &params, &memh) != UCS_OK);
}

static void a_mapping_is_refused(void)
{
    void *address = test_address(bad_range(SIZE));

    TEST_CALL(&alice, map, &address);
    expect_explained();
}

static void receive_into_list(void *piece)
{
    const ucp_request_param_t param = {.op_attr_mask =
                                               UCP_OP_ATTR_FIELD_DATATYPE,
                                       .datatype = ucp_dt_make_iov()};

    test_check(UCS_PTR_IS_ERR(
            ucp_tag_recv_nbx(test_ucp()->worker, piece, 1, 0, 0, &param)));
}

static void a_piece_of_a_list_is_refused(void)
{
    ucp_dt_iov_t piece = {test_address(bad_range(SIZE)), SIZE};

    TEST_CALL(&alice, receive_into_list, &piece);
    expect_explained();
}

TEST_MAIN(TEST_CASE_WITH(a_send_is_refused, freed),
          TEST_CASE_WITH(a_send_is_refused, overrun),
          TEST_CASE_WITH(a_receive_is_refused, freed),
          TEST_CASE_WITH(a_receive_is_refused, overrun),
          TEST_CASE_WITH(a_put_or_get_is_refused, freed),
          TEST_CASE_WITH(a_put_or_get_is_refused, overrun),
          TEST_CASE_WITH(an_old_key_is_refused, test_memory_vulkan),
          TEST_CASE_WITH(an_old_key_is_refused, test_memory_host),
          TEST_CASE_WITH(a_piece_of_a_list_is_refused, freed),
          TEST_CASE_WITH(a_piece_of_a_list_is_refused, overrun),
          TEST_CASE_WITH(a_mapping_is_refused, freed),
          TEST_CASE_WITH(a_mapping_is_refused, overrun))
