/*
 * The test's own VkDevice, one in each node: it stands for the application,
 * and is a witness of the bytes that does not depend on the library.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_DEVICE_H_
#define TEST_DEVICE_H_

#include "common/buffer.h"

#include <vkrdma_vulkan.h>

#define TEST_VK_USAGE \
    (VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT | \
     VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)

#define test_vk(_call) test_compare(_call, ==, VK_SUCCESS)

typedef struct test_device {
    vkrdma_vk_device_params_t params; /* With the Vulkan handles */
    vkrdma_vk_device_h attached;
    VkPhysicalDeviceProperties properties;
} test_device_t;

enum test_vk_memory_flags {
    TEST_VK_EXPORTABLE    = 1u << 0,
    TEST_VK_DEDICATED     = 1u << 1,
    TEST_VK_TRANSFER_ONLY = 1u << 2
};

/* A buffer in memory of its own, with what registering it takes. It points
 * into itself, so it must not move. */
typedef struct test_vk_memory {
    VkBuffer buffer;
    VkExternalMemoryBufferCreateInfo external_info;
    VkBufferCreateInfo buffer_info;
    VkExportMemoryAllocateInfo export_info;
    VkMemoryDedicatedAllocateInfo dedicated_info;
    VkMemoryAllocateInfo allocate_info;
    vkrdma_vk_memory_params_t params;
} test_vk_memory_t;

/* Created and attached on first use. */
const test_device_t *test_device(void);

/* Skip the case if the validation layers are not installed. */
void test_need_validation(void);

void test_vk_memory_create(test_vk_memory_t *memory, size_t size,
                           unsigned flags);
void test_vk_memory_destroy(test_vk_memory_t *memory);

/* Export an fd, which the caller closes, and describe it. */
vkrdma_vk_fd_params_t test_vk_memory_export(const test_vk_memory_t *memory);

/* The write and read of a test_memory_t whose state starts with a VkBuffer. */
void test_vk_write(const test_buffer_t *buffer, size_t offset, const void *data,
                   size_t length);
void test_vk_read(const test_buffer_t *buffer, size_t offset, void *data,
                  size_t length);

#endif
