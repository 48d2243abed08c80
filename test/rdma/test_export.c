/*
 * What the copy domain tells UCP about Vulkan memory: a dma-buf that covers the
 * range, and the GPU's PCI device. This needs no NIC.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"
#include "memory.h"

#include <ucs/sys/math.h>
#include <uct/api/uct.h>

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#define NVIDIA 0x10de

static test_node_t node = {.name = "node"};
static uct_md_h md;

static void close_md(void)
{
    uct_md_close(md);
}

static void open_md(uct_component_h component)
{
    uct_md_resource_desc_t resource;
    uct_component_attr_t attr = {.field_mask =
                                         UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES,
                                 .md_resources = &resource};
    uct_md_config_t *config;

    test_ok(uct_component_query(component, &attr));
    test_ok(uct_md_config_read(component, NULL, NULL, &config));
    test_ok(uct_md_open(component, resource.md_name, config, &md));
    uct_config_release(config);
    test_node_atexit(close_md);
}

static uct_md_h copy_domain(void)
{
    uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    uct_component_h *components;
    unsigned count;

    test_ok(uct_query_components(&components, &count));
    for (unsigned i = 0; (md == NULL) && (i < count); ++i) {
        test_ok(uct_component_query(components[i], &attr));
        if (!strcmp(attr.name, "vk_cpy")) {
            open_md(components[i]);
        }
    }

    uct_release_component_list(components);
    test_check(md != NULL);
    return md;
}

static int is_nvidia(void)
{
    return test_device()->properties.vendorID == NVIDIA;
}

/* NVIDIA's GPUs must have a dma-buf. Others may say why they do not. */
static void need_dmabuf(const test_buffer_t *buffer)
{
    vkrdma_mem_attr_t attr = test_query_route(buffer->address);

    if (is_nvidia()) {
        test_expect_route(buffer, VKRDMA_ROUTE_CUDA_DMABUF);
    } else if (attr.route != VKRDMA_ROUTE_VULKAN_DMABUF) {
        test_skip("%s", attr.refusals[VKRDMA_ROUTE_VULKAN_DMABUF]);
    }
}

/* Where the dma-buf can be mapped, it must show the range's own bytes. */
static void expect_bytes(test_range_t range, const uct_md_mem_attr_t *attr,
                         size_t size, uint64_t seed)
{
    char *mapped = mmap(NULL, size, PROT_READ, MAP_SHARED, attr->dmabuf_fd, 0);
    char expected[256];
    size_t length = ucs_min(sizeof(expected), range.length);

    if (mapped != MAP_FAILED) {
        test_pattern(expected, length, seed);
        test_check(!memcmp(mapped + attr->dmabuf_offset, expected, length));
        munmap(mapped, size);
    }
}

static void expect_dmabuf(test_range_t range)
{
    uct_md_mem_attr_t attr = {
            .field_mask = UCT_MD_MEM_ATTR_FIELD_DMABUF_FD |
                          UCT_MD_MEM_ATTR_FIELD_DMABUF_OFFSET};
    uintptr_t address = (uintptr_t)test_address(range);
    uint64_t seed     = test_seed();
    struct statfs filesystem;
    off_t size;

    test_context("%zu bytes at %zu of %zu", range.length, range.offset,
                 range.buffer->size);
    test_fill(range, seed);
    test_ok(uct_md_mem_query(copy_domain(), test_address(range), range.length,
                             &attr));
    test_compare(fstatfs(attr.dmabuf_fd, &filesystem), ==, 0);
    test_compare(filesystem.f_type, ==, DMA_BUF_MAGIC);
    test_check(fcntl(attr.dmabuf_fd, F_GETFD) & FD_CLOEXEC);

    size = lseek(attr.dmabuf_fd, 0, SEEK_END);
    test_compare(attr.dmabuf_offset + range.length, <=, size);
    /* The kernel registers nothing else */
    test_compare((address - attr.dmabuf_offset) % getpagesize(), ==, 0);
    if (!is_nvidia()) {
        expect_bytes(range, &attr, size, seed);
    }

    test_compare(close(attr.dmabuf_fd), ==, 0);
}

static void a_dmabuf_covers_the_range(void)
{
    /* Two small ones, since the second may lie inside a shared block */
    static const size_t sizes[] = {1000, 70001, 5 * TEST_MIB + 3};

    for (size_t i = 0; i < TEST_COUNT(sizes); ++i) {
        test_buffer_t *buffer = test_alloc(NULL, test_arg(), sizes[i]);

        need_dmabuf(buffer);
        expect_dmabuf(test_range(buffer, sizes[i] / 2 + 1, 333));
        expect_dmabuf(test_range(buffer, sizes[i] - 1, 1));
        if (sizes[i] < TEST_MIB || is_nvidia()) {
            expect_dmabuf(test_whole(buffer));
        }
    }
}

/* NVIDIA compresses memory that is not dedicated; elsewhere an opaque fd is
 * not a dma-buf. */
static void plain_memory_is_staged_with_a_cure(void)
{
    test_buffer_t *buffer  = test_alloc(NULL, &test_memory_vk_memory,
                                        4 * TEST_MIB);
    uct_md_mem_attr_t attr = {.field_mask = UCT_MD_MEM_ATTR_FIELD_DMABUF_FD};

    test_expect_route(buffer, VKRDMA_ROUTE_STAGED);
    if (is_nvidia()) {
        test_expect_refusal(buffer, VKRDMA_ROUTE_CUDA_DMABUF, "edicated");
    } else {
        test_expect_refusal(buffer, VKRDMA_ROUTE_VULKAN_DMABUF, "dma");
    }

    test_check((uct_md_mem_query(copy_domain(), buffer->address, buffer->size,
                                 &attr) != UCS_OK) ||
               (attr.dmabuf_fd == UCT_DMABUF_FD_INVALID));
}

static void memory_carries_the_pci_device(void)
{
    vkrdma_gpu_attr_t gpu  = {.field_mask = VKRDMA_GPU_ATTR_FIELD_PCI |
                                            VKRDMA_GPU_ATTR_FIELD_IS_DEFAULT};
    uct_md_mem_attr_t attr = {.field_mask = UCT_MD_MEM_ATTR_FIELD_SYS_DEV};
    test_buffer_t *buffer  = test_alloc(NULL, &test_memory_vulkan, 1000);
    char name[32];

    for (unsigned i = 0; !gpu.is_default; ++i) {
        test_ok(vkrdma_gpu_query(i, &gpu));
    }

    test_ok(uct_md_mem_query(copy_domain(), buffer->address, 1, &attr));
    if (gpu.pci[0] == '\0') {
        test_compare(attr.sys_dev, ==, UCS_SYS_DEVICE_ID_UNKNOWN);
        test_check(!is_nvidia() && (getenv("ADDRESS_LAYER") == NULL));
    } else {
        ucs_topo_sys_device_bdf_name(attr.sys_dev, name, sizeof(name));
        test_check(!strcmp(name, gpu.pci));
    }
}

TEST_MAIN(TEST_CASE_IN_WITH(a_dmabuf_covers_the_range, node,
                            test_memory_vulkan),
          TEST_CASE_IN_WITH(a_dmabuf_covers_the_range, node,
                            test_memory_vk_buffer),
          TEST_CASE_IN_WITH(a_dmabuf_covers_the_range, node, test_memory_pool),
          TEST_CASE_IN(plain_memory_is_staged_with_a_cure, node),
          TEST_CASE_IN(memory_carries_the_pci_device, node))
