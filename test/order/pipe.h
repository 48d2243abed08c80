/*
 * The GPU's side of a pipe. Each step writes a pattern of its own for a
 * sequence to send, and compares every word that the step before has received.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_ORDER_PIPE_H_
#define TEST_ORDER_PIPE_H_

#include "../../examples/common/gpu.h"
#include "common/case.h"

typedef struct {
    uint32_t count;   /* Of words, a multiple of 64 */
    uint32_t own;     /* Who this is */
    uint32_t first;   /* What arrives is the sum of the patterns of some */
    uint32_t senders; /* from this one on */
    uint32_t delay;   /* Rounds of idle work before each word is written */
} pipe_params_t;

typedef struct {
    gpu_t *gpu;
    VkBuffer buffer;
    uint32_t *out, *in;
    size_t length; /* Of each */
    gpu_buffer_t state;
    gpu_kernel_t kernel;
    gpu_job_t job;
    VkSemaphore ready, arrived;
    uint32_t steps;
} pipe_t;

/* The process's device, opened on first use. */
gpu_t *pipe_gpu(void);
void pipe_gpu_close(void);

pipe_t pipe_open(const pipe_params_t *params);

/* The steps before and after a run's transfers. */
ucs_status_t pipe_wait(const pipe_t *pipe, vkrdma_sequence_h sequence);
ucs_status_t pipe_signal(const pipe_t *pipe, vkrdma_sequence_h sequence);

/* Submit the GPU's work for all of a sequence's runs. */
void pipe_submit(pipe_t *pipe, uint32_t runs);

/* Submit both sides. The validation layer cannot check a submission while a
 * sequence signals, so under it the GPU's side goes first. */
ucs_status_t
pipe_start(pipe_t *pipe, vkrdma_sequence_h sequence, uint32_t runs);

/* Wait for the GPU's work, and return how many words were wrong. A step that
 * has not run counts too. */
uint32_t pipe_finish(const pipe_t *pipe);

void pipe_close(pipe_t *pipe);

#endif
