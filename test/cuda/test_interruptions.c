/*
 * A process with CUDA memory forks, is stopped, or sends while it exits.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/kinds.h"
#include "fault/interruptions.h"

#define OURS(_run) \
    static void cuda_##_run(void) \
    { \
        test_cuda_need_ours("carry CUDA memory"); \
        _run(); \
    }

OURS(children_follow_zero_copy_traffic)
OURS(a_stopped_peer_is_waited_for)
OURS(a_second_import_waits_for_a_stopped_owner)
OURS(an_exit_handler_can_send)

TEST_MAIN(TEST_CASE_WITH(cuda_children_follow_zero_copy_traffic, test_malloc),
          TEST_CASE_WITH(cuda_children_follow_zero_copy_traffic,
                         test_shared_vmm),
          TEST_CASE_WITH(cuda_children_follow_zero_copy_traffic,
                         test_shared_pool),
          TEST_CASE_WITH(cuda_a_stopped_peer_is_waited_for, test_malloc),
          TEST_CASE_WITH(cuda_a_second_import_waits_for_a_stopped_owner,
                         test_shared_vmm),
          TEST_CASE_WITH(cuda_an_exit_handler_can_send, test_malloc))
