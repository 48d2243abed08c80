/*
 * The library on a node that has no Vulkan driver.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"

#include <vkrdma_vulkan.h>

#include <unistd.h>

static test_node_t node = {.name = "node",
                           .env  = {"VK_DRIVER_FILES=/dev/null/none.json"}};

static void there_are_no_gpus(void)
{
    unsigned count = 1;

    test_ok(vkrdma_gpu_count(&count));
    test_compare(count, ==, 0);
}

static void allocation_names_the_cure(void)
{
    vkrdma_vk_fd_params_t params = {.fd = STDOUT_FILENO, .size = 4096};
    void *address                = NULL;

    test_refused(vkrdma_alloc(1, &address), UCS_ERR_NO_DEVICE, "driver");
    test_refused(vkrdma_alloc(1, &address), UCS_ERR_NO_DEVICE, "install");
    test_refused(vkrdma_vk_register_fd(&params, &address), UCS_ERR_NO_DEVICE,
                 "driver");
    test_compare(address, ==, NULL);
}

static void host_memory_is_still_copied_and_described(void)
{
    test_buffer_t *a       = test_alloc(NULL, &test_memory_host, 1000);
    test_buffer_t *b       = test_alloc(NULL, &test_memory_host, 1000);
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND,
                              .kind       = VKRDMA_KIND_VULKAN};

    test_fill(test_whole(a), 1);
    test_ok(vkrdma_memcpy(b->address, a->address, a->size));
    test_verify(test_whole(b), 1);
    test_ok(vkrdma_query(a->address, &attr));
    test_compare(attr.kind, ==, VKRDMA_KIND_HOST);
}

TEST_MAIN(TEST_CASE_IN(there_are_no_gpus, node),
          TEST_CASE_IN(allocation_names_the_cure, node),
          TEST_CASE_IN(host_memory_is_still_copied_and_described, node))
