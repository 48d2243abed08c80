/*
 * The shader engine as the fault layer sees it: its submissions, and a driver
 * that fails.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fault/layer.h"
#include "shader.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define FAILED "ERROR +vk_rdma: "

static test_node_t node = {.name  = "node",
                           .flags = TEST_NODE_NO_PLUGIN,
                           .env   = {FORCE_SHADER}};

static const loan_t own = LEND_NOTHING, lent = LEND_COMPUTE_QUEUE;

static unsigned submissions;
static void *last_queue;

/* At the second call, it holds those that were made since the first. */
static void count_submissions(void)
{
    submissions = layer()->submissions - submissions;
    last_queue  = layer()->last_queue;
}

static void a_chain_is_one_submission_to_the_lent_queue(void)
{
    VkQueue queue = lend(LEND_COMPUTE_QUEUE)->queue;

    run_chain(&test_memory_vulkan, 5, 5, count_submissions);
    test_compare(submissions, ==, 1);
    test_compare(last_queue, ==, queue);
    test_ok(take_back());
}

static void start_doubling(flight_t *flight, const void *address)
{
    const vkrdma_place_t places[] = {vkrdma_place_local(address),
                                     vkrdma_place_local(address)};

    flight_start(flight, &(vkrdma_reduction_t){{VKRDMA_TYPE_UINT32,
                                                VKRDMA_OPERATOR_SUM},
                                               sizeof(uint32_t),
                                               places,
                                               places,
                                               2,
                                               1});
}

static void a_queue_at_work_is_not_given_back(void)
{
    void *address = test_alloc(NULL, &test_memory_vulkan, 4096)->address;
    flight_t flight;

    lend(LEND_COMPUTE_QUEUE);
    layer()->stalled = 1;
    start_doubling(&flight, address);
    test_refused(take_back(), UCS_ERR_BUSY, "complete them first");
    layer()->stalled = 0;
    test_ok(flight_end(&flight));
    test_ok(take_back());
}

static void the_library_outlives_a_lost_lender(void)
{
    void *address = test_alloc(NULL, &test_memory_vulkan, 4096)->address;
    flight_t flight;

    lend(LEND_COMPUTE_QUEUE);
    layer()->stalled = 1;
    start_doubling(&flight, address);
    layer()->device_lost = 1;
    layer()->stalled     = 0;
    test_refused(flight_end(&flight), UCS_ERR_IO_ERROR, "device is lost");
    layer()->device_lost = 0;

    add_floats(&test_memory_vulkan);
    test_ok(take_back());
}

typedef struct {
    unsigned fail_path;
    /* Results */
    ucs_status_t status;
    int objects;
    char call[64];
} trial_t;

static void run_trial(void *arg)
{
    void *address  = test_alloc(NULL, &test_memory_vk_memory, 4096)->address;
    uint32_t value = 21;
    trial_t *trial = arg;
    flight_t flight;

    lend(*(const loan_t *)test_arg());
    test_ok(vkrdma_memcpy(address, &value, sizeof(value)));
    layer()->fail_path = trial->fail_path;
    start_doubling(&flight, address);
    trial->status      = flight_end(&flight);
    layer()->fail_path = 0;
    snprintf(trial->call, sizeof(trial->call), "%s",
             (layer()->failed_call != NULL) ? layer()->failed_call : "");

    /* It is done once, or it says that it has failed. */
    test_compare(test_claim_output(NULL, FAILED), ==, trial->status != UCS_OK);
    test_ok(vkrdma_memcpy(&value, address, sizeof(value)));
    test_compare(value, ==, (trial->status == UCS_OK) ? 42 : 21);

    /* Afterwards both devices have all that a sound run would give them. */
    add_floats(&test_memory_vk_memory);
    for (unsigned i = 0; i < 2; ++i) {
        start_doubling(&flight, address);
        test_ok(flight_end(&flight));
        test_ok(take_back());
    }

    add_floats(&test_memory_vk_memory);
    trial->objects = layer()->objects;
}

static void each_driver_call_fails_in_turn(void)
{
    trial_t sound = {UINT_MAX}, trial;
    unsigned path, absorbed = 0;

    test_node_stop(&node);
    TEST_CALL(&node, run_trial, &sound);
    test_node_stop(&node);
    for (path = 1;; ++path) {
        test_context("path %u", path);
        trial = (trial_t){path};
        TEST_CALL(&node, run_trial, &trial);
        test_context("path %u, to %s", path, trial.call);
        test_node_stop(&node);
        if (trial.call[0] == '\0') {
            break;
        }

        test_compare(trial.objects, <=, sound.objects);
        if (strstr(trial.call, "Pipeline") || strstr(trial.call, "Memory")) {
            test_ok(trial.status);
        }

        absorbed += (trial.status == UCS_OK);
    }

    printf("# %u paths failed; %u of them cost no error\n", path - 1, absorbed);
    test_compare(absorbed, >, 10);
}

TEST_MAIN(TEST_CASE_IN(a_chain_is_one_submission_to_the_lent_queue, node),
          TEST_CASE_IN(a_queue_at_work_is_not_given_back, node),
          TEST_CASE_IN(the_library_outlives_a_lost_lender, node),
          TEST_CASE_WITH(each_driver_call_fails_in_turn, own),
          TEST_CASE_WITH(each_driver_call_fails_in_turn, lent))
