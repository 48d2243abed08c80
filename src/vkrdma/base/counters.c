/*
 * The totals of the counters.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/counters.h"

#include "base/lock.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static vkrdma_lock_t vkrdma_counters_lock = VKRDMA_LOCK(LEAF);
static UCS_LIST_HEAD(vkrdma_counters_sets);

/* What vkrdma_count() and the closed sets have counted */
static vkrdma_counters_t vkrdma_counters_rest;

void vkrdma_counters_open(vkrdma_counters_t *set)
{
    vkrdma_lock(&vkrdma_counters_lock);
    ucs_list_add_tail(&vkrdma_counters_sets, &set->link);
    vkrdma_unlock(&vkrdma_counters_lock);
}

void vkrdma_counters_close(vkrdma_counters_t *set)
{
    unsigned i;

    vkrdma_lock(&vkrdma_counters_lock);
    ucs_list_del(&set->link);
    for (i = 0; i < VKRDMA_COUNTER_LAST; ++i) {
        vkrdma_counters_rest.operations[i] += set->operations[i];
        vkrdma_counters_rest.bytes[i] += set->bytes[i];
    }
    vkrdma_unlock(&vkrdma_counters_lock);
}

void vkrdma_count(vkrdma_counter_t counter, size_t bytes)
{
    vkrdma_counters_rest.operations[counter] += 1;
    vkrdma_counters_rest.bytes[counter] += bytes;
}

ucs_status_t vkrdma_counter_read(vkrdma_counter_t counter,
                                 uint64_t *operations_p, uint64_t *bytes_p)
{
    uint64_t operations, bytes;
    vkrdma_counters_t *set;

    if ((unsigned)counter >= VKRDMA_COUNTER_LAST) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "there is no counter %u in version %s",
                           (unsigned)counter, vkrdma_version());
    }

    vkrdma_lock(&vkrdma_counters_lock);
    operations = vkrdma_counters_rest.operations[counter];
    bytes      = vkrdma_counters_rest.bytes[counter];
    ucs_list_for_each (set, &vkrdma_counters_sets, link) {
        operations += set->operations[counter];
        bytes += set->bytes[counter];
    }
    vkrdma_unlock(&vkrdma_counters_lock);

    if (operations_p != NULL) {
        *operations_p = operations;
    }
    if (bytes_p != NULL) {
        *bytes_p = bytes;
    }
    return UCS_OK;
}

void vkrdma_counters_print(void)
{
    uint64_t operations, bytes;
    unsigned i;

    for (i = 0; i < VKRDMA_COUNTER_LAST; ++i) {
        if ((vkrdma_counter_read(i, &operations, &bytes) == UCS_OK) &&
            (operations != 0)) {
            (void)fprintf(stderr,
                          "vk_rdma[%d]: %-13s %12" PRIu64
                          " operations %16" PRIu64 " bytes\n",
                          getpid(), vkrdma_counter_name(i), operations, bytes);
        }
    }
}
