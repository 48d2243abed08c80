/*
 * What crosses the cable between the guest's NICs, and that nothing else copies
 * it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/cable.h"

#include <stdio.h>
#include <stdlib.h>

uint64_t cable_packets(unsigned nic, const char *direction)
{
    char path[128], text[32];
    FILE *file;

    snprintf(path, sizeof(path),
             "/sys/class/infiniband/rxe%u/ports/1/hw_counters/%s_pkts", nic,
             direction);
    file = fopen(path, "r");
    test_check((file != NULL) && (fgets(text, sizeof(text), file) != NULL));
    fclose(file);
    return strtoull(text, NULL, 10);
}

void cable_expect_no_copy(const test_counters_t *moved)
{
    for (unsigned i = 0; i <= VKRDMA_COUNTER_IMPORT; ++i) {
        if (moved->bytes[i] != 0) {
            test_fail("the counter \"%s\" rose by %zu bytes",
                      vkrdma_counter_name(i), (size_t)moved->bytes[i]);
        }
    }
}

static void cable_pair(test_range_t src, test_range_t dst)
{
    static const uint32_t hints[] = {0, UCP_OP_ATTR_FLAG_FAST_CMPL,
                                     UCP_OP_ATTR_FLAG_MULTI_SEND};
    test_counters_t moved;

    for (test_op_t op = 0; op < TEST_OP_LAST; ++op) {
        for (size_t i = 0; (op != TEST_OP_STREAM) && (i < TEST_COUNT(hints));
             ++i) {
            test_op_hints = hints[i];
            moved         = test_transfer(op, src, dst);
            test_op_hints = 0;
            cable_expect_no_copy(&moved);
        }
    }
}

static test_range_t
cable_range(test_node_t *node, const test_memory_t *memory, size_t offset)
{
    return test_range(test_alloc(node, memory, 2 * TEST_MIB), offset,
                      CABLE_DIRECT_MIN);
}

void cable_expect_direct(test_node_t *from, test_node_t *to,
                         const test_memory_t *memory)
{
    test_range_t src = cable_range(from, memory, 4097);
    test_range_t dst = cable_range(to, memory, 8191);

    cable_pair(src, dst);
    cable_pair(src, cable_range(to, &test_memory_host, 3));
    cable_pair(cable_range(from, &test_memory_host, 5), dst);
}
