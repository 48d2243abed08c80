/*
 * Kinds of memory that are allocated with the NIC in mind, and their routes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "memory.h"

#include "common/node.h"

#include <stdlib.h>
#include <string.h>

typedef struct test_route_order {
    const void *address;
    vkrdma_route_t route;
    char text[128];
} test_route_order_t;

static void
test_register(test_buffer_t *buffer, const vkrdma_vk_pool_attr_t *pool)
{
    VkDevice device          = test_device()->params.device;
    test_vk_memory_t *memory = calloc(1, sizeof(*memory));
    VkMemoryRequirements needs;

    test_check(memory != NULL);
    buffer->state       = memory;
    memory->buffer_info = (VkBufferCreateInfo){
            VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, pool->buffer_next, 0,
            (buffer->size + pool->granularity - 1) / pool->granularity *
                    pool->granularity,
            TEST_VK_USAGE};
    test_vk(vkCreateBuffer(device, &memory->buffer_info, NULL,
                           &memory->buffer));
    vkGetBufferMemoryRequirements(device, memory->buffer, &needs);

    memory->allocate_info = (VkMemoryAllocateInfo){
            VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, pool->allocate_next,
            needs.size, pool->memory_type_index};
    memory->params.allocate_info = &memory->allocate_info;
    if (pool->dedicated) {
        memory->dedicated_info = (VkMemoryDedicatedAllocateInfo){
                VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO,
                pool->allocate_next, VK_NULL_HANDLE, memory->buffer};
        memory->allocate_info.pNext = &memory->dedicated_info;
        memory->params.field_mask   = VKRDMA_VK_MEMORY_FIELD_DEDICATED_BUFFER;
        memory->params.dedicated_buffer = &memory->buffer_info;
    }

    test_vk(vkAllocateMemory(device, &memory->allocate_info, NULL,
                             &memory->params.memory));
    test_vk(vkBindBufferMemory(device, memory->buffer, memory->params.memory,
                               0));
    test_ok(vkrdma_vk_register(test_device()->attached, &memory->params,
                               &buffer->address));
}

void test_registered_free(test_buffer_t *buffer)
{
    test_memory_vk_memory.free(buffer);
}

static void test_pool_alloc(test_buffer_t *buffer)
{
    vkrdma_vk_pool_attr_t pool = {
            .field_mask = VKRDMA_VK_POOL_ATTR_FIELD_MEMORY_TYPE |
                          VKRDMA_VK_POOL_ATTR_FIELD_CHAINS |
                          VKRDMA_VK_POOL_ATTR_FIELD_NIC_RULES};

    test_ok(vkrdma_vk_pool_query(test_device()->attached, TEST_VK_USAGE,
                                 &pool));
    test_register(buffer, &pool);
}

void test_register_as(test_buffer_t *buffer,
                      VkExternalMemoryHandleTypeFlags handle_types,
                      VkMemoryPropertyFlags flags)
{
    VkExternalMemoryBufferCreateInfo external = {
            VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, NULL,
            handle_types};
    VkExportMemoryAllocateInfo export = {
            VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, NULL,
            external.handleTypes};
    vkrdma_vk_pool_attr_t pool = {.buffer_next   = &external,
                                  .allocate_next = &export,
                                  .granularity   = 1};
    VkPhysicalDeviceMemoryProperties memory;

    vkGetPhysicalDeviceMemoryProperties(test_device()->params.physical_device,
                                        &memory);
    while (flags & ~memory.memoryTypes[pool.memory_type_index].propertyFlags) {
        test_compare(++pool.memory_type_index, <, memory.memoryTypeCount);
    }

    test_register(buffer, &pool);
}

static void test_address_only_alloc(test_buffer_t *buffer)
{
    test_register_as(buffer, VK_EXTERNAL_MEMORY_HANDLE_TYPE_RDMA_ADDRESS_BIT_NV,
                     VK_MEMORY_PROPERTY_RDMA_CAPABLE_BIT_NV);
}

static void test_required_address_alloc(test_buffer_t *buffer)
{
    vkrdma_alloc_params_t params = {.field_mask = VKRDMA_ALLOC_FIELD_ROUTES,
                                    .length     = buffer->size,
                                    .routes     = VKRDMA_BIT(
                                                VKRDMA_ROUTE_RDMA_ADDRESS)};

    test_ok(vkrdma_alloc_with(&params, &buffer->address));
}

static void test_allocated_free(test_buffer_t *buffer)
{
    test_memory_vulkan.free(buffer);
}

static void test_allocated_write(const test_buffer_t *buffer, size_t offset,
                                 const void *data, size_t length)
{
    test_memory_vulkan.write(buffer, offset, data, length);
}

static void test_allocated_read(const test_buffer_t *buffer, size_t offset,
                                void *data, size_t length)
{
    test_memory_vulkan.read(buffer, offset, data, length);
}

const test_memory_t test_memory_pool = {"pool", test_pool_alloc,
                                        test_registered_free, test_vk_write,
                                        test_vk_read};

const test_memory_t test_memory_address_only = {"address_only",
                                                test_address_only_alloc,
                                                test_registered_free,
                                                test_vk_write, test_vk_read};

const test_memory_t test_memory_required_address = {"required_address",
                                                    test_required_address_alloc,
                                                    test_allocated_free,
                                                    test_allocated_write,
                                                    test_allocated_read};

vkrdma_mem_attr_t test_query_route(const void *address)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_ROUTE |
                                            VKRDMA_MEM_ATTR_FIELD_GPU};

    test_ok(vkrdma_query(address, &attr));
    return attr;
}

static void test_expect_route_command(void *arg)
{
    const test_route_order_t *order = arg;
    vkrdma_mem_attr_t attr          = test_query_route(order->address);

    if (attr.route != order->route) {
        test_fail("the route is %s, not %s: %s", vkrdma_route_name(attr.route),
                  vkrdma_route_name(order->route),
                  (attr.route > order->route) ? attr.refusals[order->route] :
                                                "it is better");
    }

    for (unsigned route = 0; route < VKRDMA_ROUTE_MAX; ++route) {
        test_compare(attr.refusals[route] != NULL, ==, route < attr.route);
    }
}

void test_expect_route(const test_buffer_t *buffer, vkrdma_route_t route)
{
    test_route_order_t order = {buffer->address, route};

    TEST_CALL(buffer->node, test_expect_route_command, &order);
}

static void test_expect_refusal_command(void *arg)
{
    const test_route_order_t *order = arg;
    const char *reason =
            test_query_route(order->address).refusals[order->route];

    if ((reason == NULL) || (strstr(reason, order->text) == NULL)) {
        test_fail("the reason against %s lacks \"%s\": %s",
                  vkrdma_route_name(order->route), order->text,
                  (reason == NULL) ? "there is none" : reason);
    }
}

void test_expect_refusal(const test_buffer_t *buffer, vkrdma_route_t route,
                         const char *text)
{
    test_route_order_t order = {buffer->address, route};

    strncpy(order.text, text, sizeof(order.text) - 1);
    TEST_CALL(buffer->node, test_expect_refusal_command, &order);
}
