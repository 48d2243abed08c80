/*
 * What the tests of the shader engine share. All of it runs in a node.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_VULKAN_SHADER_H_
#define TEST_VULKAN_SHADER_H_

#include "common/device.h"
#include "common/fixture.h"
#include "common/reduction.h"
#include "copy/reduce.h"

/* With no window, and no context switch to pay, a shader is always cheapest. */
#define FORCE_SHADER \
    "UCX_VK_RDMA_ENGINES=queue,shader", "UCX_VK_RDMA_STREAM_MIN=0"

#define SUM_OF_FLOATS VKRDMA_TYPE_FLOAT, VKRDMA_OPERATOR_SUM

typedef enum {
    LEND_NOTHING,
    LEND_ONLY_QUEUE,   /* Of test_device(), which enables no feature */
    LEND_COMPUTE_QUEUE /* Of a new device with shaderFloat64, if it may */
} loan_t;

/* Attach a device with such a queue, and return the parameters. */
const vkrdma_vk_device_params_t *lend(loan_t loan);

/* Detach it, if there is one. On success a new device is destroyed. */
ucs_status_t take_back(void);

/* Since those counters were read, shaders wrote these bytes and the host's
 * arithmetic none. */
void expect_shader(const test_counters_t *then, size_t length);

/* Add up three new buffers' floats, by a shader. */
void add_floats(const test_memory_t *memory);

/* A reduction that does not block, on a copier of its own. */
typedef struct {
    vkrdma_copier_t copier;
    ucs_status_t status;
} flight_t;

/* It has been given to the queue when this returns, unless that failed. */
void flight_start(flight_t *flight, const vkrdma_reduction_t *reduction);

ucs_status_t flight_end(flight_t *flight);

/* Reduce bytes from some inputs to some outputs, and check them. */
void run_chain(const test_memory_t *memory, unsigned inputs, unsigned outputs,
               void (*around)(void));

#endif
