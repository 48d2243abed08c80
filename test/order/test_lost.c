/*
 * A sequence whose device is lost. It runs under with-faults.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fault/layer.h"
#include "order/pipe.h"

#include <math.h>

static test_node_t node = {"node"};

static void a_lost_device_is_still_signalled(void)
{
    pipe_t pipe = pipe_open(&(pipe_params_t){.count = 64});
    vkrdma_sequence_h sequence;

    test_ok(vkrdma_sequence_create(&sequence));
    test_ok(pipe_wait(&pipe, sequence));
    test_ok(pipe_signal(&pipe, sequence));
    test_ok(vkrdma_sequence_submit(sequence, 30));
    pipe_submit(&pipe, 3);
    pipe_finish(&pipe);

    lose_the_device();
    test_status(vkrdma_sequence_synchronize(sequence, INFINITY),
                UCS_ERR_IO_ERROR);
    test_expect_output(NULL, "ERROR +vk_rdma: .*semaphore .*device is lost");
    layer()->device_lost = 0;
    gpu_reach(pipe.gpu, (gpu_point_t){pipe.arrived, 30});
    vkrdma_sequence_destroy(sequence);
    pipe_close(&pipe);
    pipe_gpu_close();
}

TEST_MAIN(TEST_CASE_IN(a_lost_device_is_still_signalled, node))
