/*
 * The kinds of memory that an application with a VkDevice of its own has.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/device.h"

#include <stdlib.h>
#include <unistd.h>

static test_vk_memory_t *test_vk_state(test_buffer_t *buffer)
{
    buffer->state = calloc(1, sizeof(test_vk_memory_t));
    test_check(buffer->state != NULL);
    return buffer->state;
}

static void test_vk_buffer_alloc(test_buffer_t *buffer)
{
    vkrdma_vk_buffer_params_t params = {.size  = buffer->size,
                                        .usage = TEST_VK_USAGE};

    test_ok(vkrdma_vk_buffer_create(test_device()->attached, &params,
                                    &test_vk_state(buffer)->buffer,
                                    &buffer->address));
}

static void test_vk_buffer_free(test_buffer_t *buffer)
{
    test_vk_memory_t *memory = buffer->state;

    test_ok(vkrdma_vk_buffer_destroy(test_device()->attached, memory->buffer));
    free(memory);
}

static void test_vk_opened_alloc(test_buffer_t *buffer)
{
    vkrdma_vk_buffer_params_t params = {.size  = buffer->size,
                                        .usage = TEST_VK_USAGE};

    test_memory_vulkan.alloc(buffer);
    test_ok(vkrdma_vk_buffer_open(test_device()->attached, buffer->address,
                                  &params, &test_vk_state(buffer)->buffer));
}

static void test_vk_opened_free(test_buffer_t *buffer)
{
    test_vk_buffer_free(buffer);
    test_memory_vulkan.free(buffer);
}

static void test_vk_register(test_buffer_t *buffer, unsigned flags)
{
    test_vk_memory_t *memory = test_vk_state(buffer);

    test_vk_memory_create(memory, buffer->size, TEST_VK_EXPORTABLE | flags);
    test_ok(vkrdma_vk_register(test_device()->attached, &memory->params,
                               &buffer->address));
}

static void test_vk_memory_alloc(test_buffer_t *buffer)
{
    test_vk_register(buffer, 0);
}

static void test_vk_dedicated_alloc(test_buffer_t *buffer)
{
    test_vk_register(buffer, TEST_VK_DEDICATED);
}

static void test_vk_fd_alloc(test_buffer_t *buffer)
{
    test_vk_memory_t *memory = test_vk_state(buffer);
    vkrdma_vk_fd_params_t params;

    test_vk_memory_create(memory, buffer->size, TEST_VK_EXPORTABLE);
    params = test_vk_memory_export(memory);
    test_ok(vkrdma_vk_register_fd(&params, &buffer->address));
    test_check(close(params.fd) == 0);
}

static void test_vk_memory_free(test_buffer_t *buffer)
{
    test_ok(vkrdma_deregister(buffer->address));
    test_vk_memory_destroy(buffer->state);
    free(buffer->state);
}

#define TEST_VK_MEMORY(_name, _free) \
    const test_memory_t test_memory_##_name = {#_name, test_##_name##_alloc, \
                                               _free, test_vk_write, \
                                               test_vk_read}

TEST_VK_MEMORY(vk_buffer, test_vk_buffer_free);
TEST_VK_MEMORY(vk_opened, test_vk_opened_free);
TEST_VK_MEMORY(vk_memory, test_vk_memory_free);
TEST_VK_MEMORY(vk_dedicated, test_vk_memory_free);
TEST_VK_MEMORY(vk_fd, test_vk_memory_free);
