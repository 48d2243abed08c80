/*
 * A driver that fails: on each path to it in turn, and by losing the device.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/device.h"
#include "common/domain.h"
#include "fault/layer.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SIZE    (TEST_MIB + 4096)
#define MESSAGE "UCX +ERROR +vk_rdma: "

/* Fixed thresholds give every run the same paths, and keep the buffer of a
 * relayed copy out of the cache of pinned memory. */
static test_node_t steady = {.name = "steady"};
static test_node_t shaky  = {.name = "shaky",
                             .env  = {"UCX_VK_RDMA_WINDOW_READ_MAX=1K",
                                      "UCX_VK_RDMA_WINDOW_WRITE_MAX=1K",
                                      "UCX_VK_RDMA_BOUNCE_SIZE=64K",
                                      "UCX_VK_RDMA_PIN_MIN=128K"}};

typedef struct {
    unsigned fail_path;
    test_ticket_t ticket; /* To pattern 1 in the steady node */
    /* Results */
    unsigned errors;
    int objects;
    unsigned fds;
    char call[64];
} trial_t;

static unsigned errors;
static uint8_t pattern[SIZE], found[SIZE];

/* A step may fail, once the driver has, if it says so. */
static int works(ucs_status_t status)
{
    unsigned messages = test_claim_output(NULL, MESSAGE);

    if (status != UCS_OK) {
        ++errors;
        test_check(layer()->failed_call != NULL);
        test_check((messages > 0) || (status == UCS_ERR_UNREACHABLE));
    }

    return status == UCS_OK;
}

static void expect_pattern(const void *address, size_t length)
{
    memset(found, 0, length);
    if (works(vkrdma_memcpy(found, address, length))) {
        test_check(!memcmp(found, pattern, length));
    }
}

static void exercise(void *address)
{
    static const size_t lengths[] = {64, 20000, SIZE};

    for (size_t i = 0; i < TEST_COUNT(lengths); ++i) {
        if (works(vkrdma_memcpy(address, pattern, lengths[i]))) {
            expect_pattern(address, lengths[i]);
        }
    }
}

static void use_a_peers_memory(const test_ticket_t *ticket, void *address)
{
    test_link_t link;

    if (works(test_link_open(ticket, &link))) {
        if (works(test_link_move(&link, TEST_GET_ZCOPY, address, SIZE,
                                 ticket->address))) {
            expect_pattern(address, SIZE);
        }

        /* By the window, whose view a failed copy would leave open too */
        works(test_link_move(&link, TEST_GET_ZCOPY, address, 8,
                             ticket->address));
        test_link_close(&link);
    }
}

static void use_the_librarys_memory(const trial_t *trial)
{
    void *address;

    if (works(vkrdma_alloc(SIZE, &address))) {
        use_a_peers_memory(&trial->ticket, address);
        exercise(address);
        test_ok(vkrdma_free(address));
    }
}

static void use_buffers(vkrdma_vk_device_h device)
{
    vkrdma_vk_buffer_params_t params = {.size = SIZE, .usage = TEST_VK_USAGE};
    vkrdma_vk_pool_attr_t pool       = {
                  .field_mask = VKRDMA_VK_POOL_ATTR_FIELD_MEMORY_TYPE};
    VkBuffer buffer, opened;
    void *address;

    works(vkrdma_vk_pool_query(device, TEST_VK_USAGE, &pool));
    if (works(vkrdma_vk_buffer_create(device, &params, &buffer, &address))) {
        if (works(vkrdma_vk_buffer_open(device, address, &params, &opened))) {
            test_ok(vkrdma_vk_buffer_destroy(device, opened));
        }

        exercise(address);
        test_ok(vkrdma_vk_buffer_destroy(device, buffer));
    }
}

static void use_the_applications_memory(const trial_t *trial)
{
    vkrdma_vk_fd_params_t exported;
    test_vk_memory_t memory;
    void *address;

    test_vk_memory_create(&memory, SIZE,
                          TEST_VK_EXPORTABLE | TEST_VK_DEDICATED);
    if (works(vkrdma_vk_register(test_device()->attached, &memory.params,
                                 &address))) {
        exercise(address);
        test_ok(vkrdma_deregister(address));
    }

    exported = test_vk_memory_export(&memory);
    if (works(vkrdma_vk_register_fd(&exported, &address))) {
        exercise(address);
        test_ok(vkrdma_deregister(address));
    }

    test_check(close(exported.fd) == 0);
    test_vk_memory_destroy(&memory);
    use_buffers(test_device()->attached);
}

typedef struct {
    void (*prepare)(void); /* With a sound driver */
    void (*run)(const trial_t *trial);
} scenario_t;

static void open_the_domain(void)
{
    test_domain(TEST_DOMAIN_PEER);
}

static void start_both_devices(void)
{
    exercise(test_alloc(NULL, &test_memory_vk_buffer, SIZE)->address);
    test_free_all();
}

static const scenario_t library = {open_the_domain, use_the_librarys_memory};
static const scenario_t application = {start_both_devices,
                                       use_the_applications_memory};

static void run_trial(void *arg)
{
    const scenario_t *scenario = test_arg();
    trial_t *trial             = arg;
    faults_t *faults           = layer();

    test_pattern(pattern, SIZE, 1);
    scenario->prepare();
    faults->fail_path = trial->fail_path;
    scenario->run(trial);
    trial->errors = errors;

    /* What failed to start the first time may start now */
    faults->fail_path = 0;
    scenario->run(trial);
    snprintf(trial->call, sizeof(trial->call), "%s",
             (faults->failed_call != NULL) ? faults->failed_call : "");

    /* Its interface keeps what it has needed so far */
    test_domain_close(test_domain(TEST_DOMAIN_PEER));
    trial->objects = faults->objects;
    trial->fds     = test_count_fds(NULL);
}

static void each_driver_call_fails_in_turn(void)
{
    test_buffer_t *theirs = test_alloc(&steady, &test_memory_vulkan, SIZE);
    trial_t sound         = {UINT_MAX,
                             test_ticket_issue(TEST_DOMAIN_PEER, test_whole(theirs))};
    trial_t trial;
    unsigned path, absorbed = 0;

    test_fill(test_whole(theirs), 1);
    TEST_CALL(&shaky, run_trial, &sound);
    test_node_stop(&shaky);

    for (path = 1;; ++path) {
        test_context("path %u", path);
        trial = (trial_t){path, sound.ticket};
        TEST_CALL(&shaky, run_trial, &trial);
        test_context("path %u, to %s", path, trial.call);
        test_claim_output(&shaky, "UCX +WARN +vk_rdma: ");
        test_node_stop(&shaky);
        if (trial.call[0] == '\0') {
            break;
        }

        test_compare(trial.objects, <=, sound.objects);
        test_compare(trial.fds, <=, sound.fds);
        absorbed += (trial.errors == 0);
    }

    printf("# %u paths failed; %u of them cost no error\n", path - 1, absorbed);
    test_compare(path, >, 10);
    test_ticket_withdraw(&sound.ticket);
}

/* To Vulkan it would be invalid usage. */
static void an_overlapping_copy_is_kept_from_the_driver(void)
{
    test_buffer_t *buffer = test_alloc(NULL, &test_memory_vulkan, SIZE);
    test_ticket_t ticket  = test_ticket_issue(TEST_DOMAIN_COPY,
                                              test_whole(buffer));

    test_fill(test_whole(buffer), 1);
    test_refused(test_ticket_use(&ticket, TEST_PUT_ZCOPY,
                                 test_range(buffer, 4096, 8192)),
                 UCS_ERR_INVALID_PARAM, "overlap");
    test_verify(test_whole(buffer), 1);
    test_ticket_withdraw(&ticket);
}

static void a_lost_device_fails_each_later_copy(void)
{
    test_buffer_t *buffer = test_alloc(NULL, &test_memory_vulkan, SIZE);

    test_fill(test_whole(buffer), 1);
    lose_the_device();
    for (unsigned i = 0; i < 3; ++i) {
        test_status(vkrdma_memcpy(found, buffer->address, SIZE),
                    UCS_ERR_IO_ERROR);
        test_compare(test_claim_output(NULL, MESSAGE), >, 0);
    }

    test_status(vkrdma_memcpy(found, buffer->address, 8), UCS_ERR_IO_ERROR);
    test_compare(test_claim_output(NULL, MESSAGE), >, 0);
}

/* A put with no completion has only the flush to tell of its failure. */
static void flush_after_a_loss(void *arg)
{
    const test_ticket_t *ticket = arg;
    void *mine = test_alloc(NULL, &test_memory_vulkan, SIZE)->address;
    test_completion_t flush = test_completion();
    test_link_t link;

    test_ok(test_link_open(ticket, &link));
    test_status(test_link_post(&link, TEST_PUT_ZCOPY, mine, SIZE,
                               ticket->address, NULL),
                UCS_INPROGRESS);
    lose_the_device();
    test_status(test_completion_wait(link.domain,
                                     uct_ep_flush(link.ep, 0, &flush.super),
                                     &flush),
                UCS_ERR_IO_ERROR);
    test_expect_output(NULL, MESSAGE ".*lost");
    test_link_close(&link);
}

static void put_from_a_new_node(test_command_t command)
{
    test_buffer_t *theirs = test_alloc(&steady, &test_memory_vulkan, SIZE);
    test_ticket_t ticket  = test_ticket_issue(TEST_DOMAIN_PEER,
                                              test_whole(theirs));

    test_node_stop(&shaky);
    TEST_CALL(&shaky, command, &ticket);
    test_ticket_withdraw(&ticket);
}

static void a_flush_tells_of_a_lost_device(void)
{
    put_from_a_new_node(flush_after_a_loss);
}

/* The second submission tells of the loss; the first one's semaphore never. */
static void stall_then_lose(void *arg)
{
    const test_ticket_t *ticket = arg;
    void *mine = test_alloc(NULL, &test_memory_vulkan, SIZE)->address;
    test_completion_t first = test_completion();
    test_link_t link;

    test_ok(test_link_open(ticket, &link));
    layer()->stalled = 1;
    test_status(test_link_post(&link, TEST_PUT_ZCOPY, mine, SIZE,
                               ticket->address, &first),
                UCS_INPROGRESS);
    uct_worker_progress(link.domain->worker);

    lose_the_device();
    test_status(vkrdma_memcpy(found, mine, SIZE), UCS_ERR_IO_ERROR);
    test_status(test_completion_wait(link.domain, UCS_INPROGRESS, &first),
                UCS_ERR_IO_ERROR);
    test_compare(test_claim_output(NULL, MESSAGE), >, 0);
    test_link_close(&link);
}

static void a_loss_ends_copies_whose_semaphore_is_silent(void)
{
    put_from_a_new_node(stall_then_lose);
}

static void a_device_lost_in_flight_fails_the_request(void)
{
    test_range_t mine, theirs;
    test_request_t request;
    test_key_t key;

    test_node_stop(&shaky);
    mine   = test_whole(test_alloc(&shaky, &test_memory_vulkan, 8 * TEST_MIB));
    theirs = test_whole(test_alloc(&steady, &test_memory_vulkan, 8 * TEST_MIB));
    test_transfer(TEST_OP_GET, theirs, mine);

    key = test_key_pack(theirs);
    test_set_progress(&shaky, 0);
    request = test_rma(TEST_OP_GET, mine, &key);
    test_run(&shaky, lose_the_device);
    test_status(test_wait(request), UCS_ERR_IO_ERROR);
    test_compare(test_claim_output(&shaky, MESSAGE ".*lost"), >, 0);
    test_claim_output(&shaky, MESSAGE);

    test_set_progress(&shaky, 1);
    test_key_release(&key);

    /* So does the next flush, which is that of closing the endpoint */
    test_disconnect(&shaky);
    test_expect_output(&shaky, "ERROR .*error during flush");
}

TEST_MAIN(TEST_CASE_WITH(each_driver_call_fails_in_turn, library),
          TEST_CASE_WITH(each_driver_call_fails_in_turn, application),
          TEST_CASE_IN(an_overlapping_copy_is_kept_from_the_driver, shaky),
          TEST_CASE_IN(a_lost_device_fails_each_later_copy, shaky),
          TEST_CASE(a_flush_tells_of_a_lost_device),
          TEST_CASE(a_loss_ends_copies_whose_semaphore_is_silent),
          TEST_CASE(a_device_lost_in_flight_fails_the_request))
