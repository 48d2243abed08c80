/*
 * Making the library's addresses come round, as they do after terabytes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mem/arena.h"
#include "common/fixture.h"

#include <unistd.h>

static void test_use_up_addresses(void)
{
    const vkrdma_segment_t *segment = vkrdma_arena_segment(0);
    size_t page                     = (size_t)sysconf(_SC_PAGESIZE);
    vkrdma_arena_range_t half, rest;
    void *address;

    if (segment == NULL) {
        return;
    }

    /* The first passes all that is in use. Each takes a page more. */
    test_ok(vkrdma_arena_reserve(&half, 0, segment->length / 2, &address));
    test_ok(vkrdma_arena_reserve(&rest, 0,
                                 (uintptr_t)segment->address + segment->length -
                                         half.end - page,
                                 &address));
    vkrdma_arena_release(&rest);
    vkrdma_arena_release(&half);
}

void test_reuse_addresses(test_node_t *node)
{
    test_run(node, test_use_up_addresses);
}
