/*
 * A CUDA driver that fails, on each path to it in turn.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/domain.h"
#include "cuda/kinds.h"
#include "doubles/faults/faults.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define SIZE    (TEST_MIB + 4096)
#define MESSAGE "UCX +ERROR +vk_rdma: "

static test_node_t steady = {.name = "steady"};
static test_node_t shaky  = {.name = "shaky",
                             .env  = {"UCX_VK_RDMA_ENGINES=stream"}};

typedef struct {
    unsigned fail_path;
    test_ticket_t ticket; /* To pattern 1 in the steady node */
    char call[64];        /* The one that failed */
} trial_t;

static uint8_t pattern[SIZE], found[SIZE];

static faults_t *driver(void)
{
    return dlsym(RTLD_DEFAULT, "faults");
}

/* A step may fail, once the driver has, if it says so. */
static int works(ucs_status_t status)
{
    unsigned messages = test_claim_output(NULL, MESSAGE);

    test_check((status == UCS_OK) || (driver()->failed_call != NULL));
    test_check((status == UCS_OK) || (status == UCS_ERR_UNREACHABLE) ||
               (messages > 0));
    return status == UCS_OK;
}

static void expect_pattern(const void *address, size_t length)
{
    memset(found, 0, length);
    if (works(vkrdma_memcpy(found, address, length))) {
        test_check(!memcmp(found, pattern, length));
    }
}

static void run_trial(void *arg)
{
    const test_kind_t *kind = test_arg();
    test_buffer_t *got      = test_alloc(NULL, &kind->memory, SIZE);
    test_buffer_t *written  = test_alloc(NULL, &kind->memory, SIZE);
    trial_t *trial          = arg;
    CUcontext before, after;
    test_link_t link;

    test_pattern(pattern, SIZE, 1);
    test_fill(test_whole(got), 2);
    test_fill(test_whole(written), 3);
    test_domain(TEST_DOMAIN_PEER);
    test_cu(cuCtxGetCurrent(&before));

    driver()->fail_path = trial->fail_path;
    if (works(test_link_open(&trial->ticket, &link))) {
        if (works(test_link_move(&link, TEST_GET_ZCOPY, got->address, SIZE,
                                 trial->ticket.address))) {
            expect_pattern(got->address, SIZE);
        }
        test_link_close(&link);
    }

    if (works(vkrdma_memcpy(written->address, pattern, SIZE))) {
        expect_pattern(written->address, SIZE);
        expect_pattern(written->address, 8);
    }
    driver()->fail_path = 0;

    snprintf(trial->call, sizeof(trial->call), "%s",
             (driver()->failed_call != NULL) ? driver()->failed_call : "");
    if (strstr(trial->call, "PopCurrent") == NULL) {
        test_cu(cuCtxGetCurrent(&after));
        test_check(after == before);
    }
}

static void each_driver_call_fails_in_turn(void)
{
    const test_kind_t *kind = test_arg();
    test_buffer_t *theirs   = test_alloc(&steady, &kind->memory, SIZE);
    trial_t trial           = {0,
                               test_ticket_issue(TEST_DOMAIN_PEER, test_whole(theirs))};

    test_fill(test_whole(theirs), 1);
    do {
        test_context("path %u", ++trial.fail_path);
        TEST_CALL(&shaky, run_trial, &trial);
        test_context("path %u, to %s", trial.fail_path, trial.call);
        test_claim_output(&shaky, "UCX +WARN +vk_rdma: ");
        test_node_stop(&shaky);
    } while (trial.call[0] != '\0');

    printf("# %u paths failed\n", trial.fail_path - 1);
    test_compare(trial.fail_path, >, 10);
    test_ticket_withdraw(&trial.ticket);
}

TEST_MAIN(TEST_CASE_WITH(each_driver_call_fails_in_turn, test_malloc),
          TEST_CASE_WITH(each_driver_call_fails_in_turn, test_shared_vmm),
          TEST_CASE_WITH(each_driver_call_fails_in_turn, test_shared_pool))
