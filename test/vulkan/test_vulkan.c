/*
 * vkrdma_vulkan.h, with the validation layers watching: a bad argument must be
 * refused before the driver sees it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/device.h"
#include "common/fixture.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define SIZE 100000

static test_node_t node = {.name  = "node",
                           .flags = TEST_NODE_NO_PLUGIN | TEST_NODE_VALIDATE};

/* Only the driver can tell whether an fd is its own. */
static test_node_t unwatched = {.name  = "unwatched",
                                .flags = TEST_NODE_NO_PLUGIN,
                                .env   = {"VK_INSTANCE_LAYERS"}};

static const vkrdma_vk_buffer_params_t buffer_params = {.size  = SIZE,
                                                        .usage = TEST_VK_USAGE};

static const vkrdma_vk_buffer_params_t address_params = {
        .size  = SIZE,
        .usage = TEST_VK_USAGE | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};

/* The library's view of an address, and the application's of a VkBuffer, must
 * be the same bytes. */
static void expect_alias(void *address, VkBuffer buffer, size_t size)
{
    test_buffer_t library = {.memory  = &test_memory_vulkan,
                             .size    = size,
                             .address = address};
    test_buffer_t own     = {.memory  = &test_memory_vk_buffer,
                             .size    = size,
                             .address = address,
                             .state   = &buffer};
    uint64_t seed         = test_seed();

    test_fill(test_whole(&own), seed);
    test_verify(test_whole(&library), seed);
    test_fill(test_whole(&library), ~seed);
    test_verify(test_whole(&own), ~seed);
}

static void the_address_and_the_buffer_are_the_same_bytes(void)
{
    static const size_t sizes[] = {1, SIZE, (4 * TEST_MIB) + 1};
    vkrdma_mem_attr_t attr      = {.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND |
                                                 VKRDMA_MEM_ATTR_FIELD_RANGE};
    test_buffer_t *buffer;

    for (size_t i = 0; i < TEST_COUNT(sizes); ++i) {
        buffer = test_alloc(NULL, test_arg(), sizes[i]);
        expect_alias(buffer->address, *(VkBuffer *)buffer->state, sizes[i]);
        test_ok(vkrdma_query(buffer->address, &attr));
        test_compare(attr.kind, ==, VKRDMA_KIND_VULKAN);
        test_compare(attr.base, ==, buffer->address);
        test_compare(attr.length, >=, sizes[i]);
    }
}

static void the_requirements_name_what_is_needed(void)
{
    const vkrdma_vk_device_params_t *own = &test_device()->params;
    vkrdma_vk_requirements_t needs       = {
                  .field_mask = VKRDMA_VK_REQUIREMENTS_FIELD_EXTENSIONS};
    unsigned found = 0;

    test_ok(vkrdma_vk_requirements_query(own->instance, own->physical_device,
                                         &needs));
    for (uint32_t i = 0; i < needs.extension_count; ++i) {
        found += !strcmp(needs.extensions[i], "VK_KHR_external_memory_fd");
    }

    test_compare(found, ==, 1);
}

static void a_device_without_the_extension_is_refused(void)
{
    vkrdma_vk_device_params_t params = test_device()->params;
    VkDeviceCreateInfo info          = *params.create_info;
    vkrdma_vk_device_h device;

    info.enabledExtensionCount = 0;
    info.pNext                 = NULL;
    params.create_info         = &info;
    test_refused(vkrdma_vk_device_attach(&params, &device), UCS_ERR_UNSUPPORTED,
                 "VK_KHR_external_memory_fd");
}

static void a_device_group_is_refused(void)
{
    vkrdma_vk_device_params_t params    = test_device()->params;
    VkDeviceCreateInfo info             = *params.create_info;
    VkPhysicalDevice members[2]         = {params.physical_device};
    VkDeviceGroupDeviceCreateInfo group = {
            VK_STRUCTURE_TYPE_DEVICE_GROUP_DEVICE_CREATE_INFO, info.pNext,
            TEST_COUNT(members), members};
    vkrdma_vk_device_h device;

    info.pNext         = &group;
    params.create_info = &info;
    test_refused(vkrdma_vk_device_attach(&params, &device), UCS_ERR_UNSUPPORTED,
                 "group of 2");
}

static void a_device_with_buffers_stays_attached(void)
{
    vkrdma_vk_device_h device;
    VkBuffer buffer;
    void *address;

    test_ok(vkrdma_vk_device_attach(&test_device()->params, &device));
    test_ok(vkrdma_vk_buffer_create(device, &buffer_params, &buffer, &address));
    test_refused(vkrdma_vk_device_detach(device), UCS_ERR_BUSY,
                 "vkrdma_vk_buffer_destroy");
    test_refused(vkrdma_free(address), UCS_ERR_INVALID_PARAM,
                 "vkrdma_vk_buffer_destroy");
    expect_alias(address, buffer, SIZE);

    test_ok(vkrdma_vk_buffer_destroy(device, buffer));
    test_refused(vkrdma_memcpy(address, &node, 1), UCS_ERR_INVALID_ADDR,
                 "freed");
    test_refused(vkrdma_vk_buffer_destroy(device, buffer),
                 UCS_ERR_INVALID_PARAM, "uffer");
    test_ok(vkrdma_vk_device_detach(device));
}

static void an_interior_address_is_opened(void)
{
    vkrdma_vk_device_h device = test_device()->attached;
    char *address = test_alloc(NULL, test_arg(), 4096 + SIZE)->address;
    vkrdma_vk_buffer_params_t too_long = buffer_params;
    VkBuffer buffer;

    test_ok(vkrdma_vk_buffer_open(device, address + 4096, &buffer_params,
                                  &buffer));
    expect_alias(address + 4096, buffer, SIZE);
    test_ok(vkrdma_vk_buffer_destroy(device, buffer));

    too_long.size = 4 * TEST_MIB;
    test_refused(vkrdma_vk_buffer_open(device, address, &too_long, &buffer),
                 UCS_ERR_OUT_OF_RANGE, "end");
    test_refused(vkrdma_vk_buffer_open(device, address + 1, &buffer_params,
                                       &buffer),
                 UCS_ERR_INVALID_PARAM, "align|multiple");
}

static void host_memory_is_not_opened(void)
{
    void *host = test_alloc(NULL, &test_memory_host, SIZE)->address;
    VkBuffer buffer;

    test_refused(vkrdma_vk_buffer_open(test_device()->attached, host,
                                       &buffer_params, &buffer),
                 UCS_ERR_INVALID_ADDR, "0x");
}

static void an_opened_buffer_outlives_its_address(void)
{
    test_buffer_t *first = test_alloc(NULL, &test_memory_vulkan, SIZE);
    VkBuffer buffer;
    test_buffer_t own = {.memory = &test_memory_vk_buffer,
                         .size   = SIZE,
                         .state  = &buffer};

    test_ok(vkrdma_vk_buffer_open(test_device()->attached, first->address,
                                  &buffer_params, &buffer));
    test_fill(test_whole(first), 1);
    test_free(first);
    test_fill(test_whole(test_alloc(NULL, &test_memory_vulkan, SIZE)), 2);
    test_verify(test_whole(&own), 1);
    test_ok(vkrdma_vk_buffer_destroy(test_device()->attached, buffer));
}

static void a_required_route_is_given_or_refused(void)
{
    vkrdma_vk_buffer_params_t params = buffer_params;
    vkrdma_vk_device_h device        = test_device()->attached;
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_ROUTE};
    VkBuffer buffer;
    void *address;

    test_ok(vkrdma_query(
            test_alloc(NULL, &test_memory_vk_buffer, SIZE)->address, &attr));
    params.field_mask = VKRDMA_VK_BUFFER_FIELD_ROUTES;
    params.routes     = VKRDMA_BIT(attr.route) - 1;
    if (params.routes != 0) {
        test_refused(vkrdma_vk_buffer_create(device, &params, &buffer,
                                             &address),
                     UCS_ERR_UNSUPPORTED, "route");
    }

    params.routes = VKRDMA_BIT(attr.route);
    test_ok(vkrdma_vk_buffer_create(device, &params, &buffer, &address));
    test_ok(vkrdma_vk_buffer_destroy(device, buffer));
}

static void a_pool_serves_a_suballocator(void)
{
    const test_device_t *own   = test_device();
    VkDevice device            = own->params.device;
    vkrdma_vk_pool_attr_t pool = {
            .field_mask = (VKRDMA_VK_POOL_ATTR_FIELD_NIC_RULES << 1) - 1};
    VkBufferCreateInfo info    = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                  .size  = SIZE,
                                  .usage = TEST_VK_USAGE};
    VkMemoryAllocateInfo block = {
            .sType          = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
            .allocationSize = 2 * TEST_MIB};
    vkrdma_vk_memory_params_t params = {.allocate_info = &block};
    VkBuffer buffer;
    void *address;

    test_ok(vkrdma_vk_pool_query(own->attached, TEST_VK_USAGE, &pool));
    test_compare(pool.granularity, >, 0);
    info.pNext            = pool.buffer_next;
    block.pNext           = pool.allocate_next;
    block.memoryTypeIndex = pool.memory_type_index;

    test_vk(vkAllocateMemory(device, &block, NULL, &params.memory));
    test_vk(vkCreateBuffer(device, &info, NULL, &buffer));
    test_vk(vkBindBufferMemory(device, buffer, params.memory, TEST_MIB));
    test_ok(vkrdma_vk_register(own->attached, &params, &address));
    expect_alias((char *)address + TEST_MIB, buffer, SIZE);

    test_refused(vkrdma_free(address), UCS_ERR_INVALID_PARAM,
                 "vkrdma_deregister");
    test_ok(vkrdma_deregister(address));
    test_refused(vkrdma_deregister(address), UCS_ERR_INVALID_ADDR, "0x");
    vkDestroyBuffer(device, buffer, NULL);
    vkFreeMemory(device, params.memory, NULL);
}

static void memory_that_is_not_exportable_is_refused(void)
{
    void *address = NULL;
    test_vk_memory_t memory;

    test_vk_memory_create(&memory, SIZE, 0);
    test_refused(vkrdma_vk_register(test_device()->attached, &memory.params,
                                    &address),
                 UCS_ERR_INVALID_PARAM,
                 "not exportable.*VkExportMemoryAllocateInfo");
    test_compare(address, ==, NULL);
    test_vk_memory_destroy(&memory);
}

static void a_dedicated_allocation_needs_its_buffer(void)
{
    test_vk_memory_t memory;
    void *address;

    test_vk_memory_create(&memory, SIZE,
                          TEST_VK_EXPORTABLE | TEST_VK_DEDICATED);
    memory.params.field_mask = 0;
    test_refused(vkrdma_vk_register(test_device()->attached, &memory.params,
                                    &address),
                 UCS_ERR_INVALID_PARAM, "dedicated_buffer");
    test_vk_memory_destroy(&memory);
}

static void a_dedicated_buffer_must_be_repeatable(void)
{
    vkrdma_vk_device_h device = test_device()->attached;
    VkBufferCreateInfo good, *info;
    test_vk_memory_t memory;
    void *address;

    test_vk_memory_create(&memory, SIZE,
                          TEST_VK_EXPORTABLE | TEST_VK_DEDICATED);
    info = &memory.buffer_info;
    good = *info;

#define REFUSED_WITH(_change, _cure) \
    *info = good; \
    (_change); \
    test_refused(vkrdma_vk_register(device, &memory.params, &address), \
                 UCS_ERR_UNSUPPORTED, _cure)

    REFUSED_WITH(info->pNext = NULL, "VkExternalMemoryBufferCreateInfo");
    REFUSED_WITH(info->sharingMode = VK_SHARING_MODE_CONCURRENT, "EXCLUSIVE");
    REFUSED_WITH(info->flags = VK_BUFFER_CREATE_PROTECTED_BIT, "no flags");
    REFUSED_WITH(info->usage &= ~VK_BUFFER_USAGE_TRANSFER_DST_BIT, "TRANSFER");
    REFUSED_WITH(info->usage |= VK_BUFFER_USAGE_SHADER_BINDING_TABLE_BIT_KHR,
                 "extension");
    REFUSED_WITH(memory.external_info.handleTypes |=
                 VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT,
                 "handle types");
    test_vk_memory_destroy(&memory);
}

static void dedicated_memory_opens_from_its_start(void)
{
    vkrdma_vk_device_h device = test_device()->attached;
    void *address = test_alloc(NULL, &test_memory_vk_dedicated, SIZE)->address;
    VkBuffer buffer;

    test_ok(vkrdma_vk_buffer_open(device, address, &buffer_params, &buffer));
    expect_alias(address, buffer, SIZE);
    test_ok(vkrdma_vk_buffer_destroy(device, buffer));
}

/* A second device, which has bufferDeviceAddress. */
static vkrdma_vk_device_h attach_addressing_device(VkDevice *handle_p)
{
    const char *names[] = {VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME,
                           VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME};
    VkPhysicalDeviceBufferDeviceAddressFeatures feature = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES,
            .bufferDeviceAddress = VK_TRUE};
    vkrdma_vk_device_params_t params = test_device()->params;
    VkDeviceCreateInfo info          = *params.create_info;
    vkrdma_vk_device_h device;

    info.pNext                   = &feature;
    info.enabledExtensionCount   = TEST_COUNT(names);
    info.ppEnabledExtensionNames = names;
    params.create_info           = &info;
    test_vk(vkCreateDevice(params.physical_device, &info, NULL,
                           &params.device));
    test_ok(vkrdma_vk_device_attach(&params, &device));
    *handle_p = params.device;
    return device;
}

static VkDeviceAddress device_address(VkDevice device, VkBuffer buffer)
{
    VkBufferDeviceAddressInfo info = {
            VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL, buffer};

    return ((PFN_vkGetBufferDeviceAddress)vkGetDeviceProcAddr(
            device, "vkGetBufferDeviceAddressKHR"))(device, &info);
}

/* ANV refuses to import memory once with device addresses and once without. */
static void memory_opens_with_and_without_a_device_address(void)
{
    void *address = test_alloc(NULL, &test_memory_vulkan, SIZE)->address;
    VkDevice handle;
    vkrdma_vk_device_h device = attach_addressing_device(&handle);
    VkBuffer plain, addressed;

    test_ok(vkrdma_vk_buffer_open(device, address, &buffer_params, &plain));
    test_ok(vkrdma_vk_buffer_open(device, address, &address_params,
                                  &addressed));
    test_compare(device_address(handle, addressed), !=, 0);
    test_ok(vkrdma_vk_buffer_destroy(device, plain));
    test_ok(vkrdma_vk_buffer_destroy(device, addressed));
    test_ok(vkrdma_vk_device_detach(device));
    vkDestroyDevice(handle, NULL);
}

/* ANV also holds an import against the same device's allocation. */
static void own_memory_opens_however_it_was_allocated(void)
{
    VkDevice handle;
    vkrdma_vk_device_h device  = attach_addressing_device(&handle);
    vkrdma_vk_pool_attr_t pool = {
            .field_mask = (VKRDMA_VK_POOL_ATTR_FIELD_NIC_RULES << 1) - 1};
    VkMemoryAllocateFlagsInfo flags = {
            VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO};
    VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags,
                                 2 * TEST_MIB};
    vkrdma_vk_memory_params_t params = {.allocate_info = &info};
    VkBuffer buffer;
    void *address;

    test_ok(vkrdma_vk_pool_query(device, TEST_VK_USAGE, &pool));
    flags.pNext          = pool.allocate_next;
    info.memoryTypeIndex = pool.memory_type_index;
    for (int has_address = 0; has_address < 2; ++has_address) {
        flags.flags = has_address ? VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT : 0;
        test_vk(vkAllocateMemory(handle, &info, NULL, &params.memory));
        test_ok(vkrdma_vk_register(device, &params, &address));
        test_ok(vkrdma_vk_buffer_open(device, address, &buffer_params,
                                      &buffer));
        test_ok(vkrdma_vk_buffer_destroy(device, buffer));

        if (vkrdma_vk_buffer_open(device, address, &address_params, &buffer) ==
            UCS_OK) {
            test_compare(device_address(handle, buffer), !=, 0);
            test_ok(vkrdma_vk_buffer_destroy(device, buffer));
        } else {
            test_check(!has_address);
            test_expect_output(NULL, "ERROR .*allocate .*DEVICE_ADDRESS_BIT");
        }

        test_ok(vkrdma_deregister(address));
        vkFreeMemory(handle, params.memory, NULL);
    }

    test_ok(vkrdma_vk_device_detach(device));
    vkDestroyDevice(handle, NULL);
}

/* Only a call that such an instance lacks can tell, so nothing validates. */
static void a_vulkan_1_0_instance_is_told_its_version(void)
{
    VkInstanceCreateInfo info      = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
    vkrdma_vk_requirements_t needs = {0};
    VkPhysicalDevice gpu;
    VkInstance instance;
    uint32_t count = 1;

    test_vk(vkCreateInstance(&info, NULL, &instance));
    test_refused(vkrdma_vk_default_device(instance, &gpu), UCS_ERR_UNSUPPORTED,
                 "apiVersion");
    test_compare(vkEnumeratePhysicalDevices(instance, &count, &gpu), >=, 0);
    test_refused(vkrdma_vk_requirements_query(instance, gpu, &needs),
                 UCS_ERR_UNSUPPORTED, "apiVersion");
    vkDestroyInstance(instance, NULL);
}

static void the_fd_stays_the_callers(void)
{
    vkrdma_vk_fd_params_t good, bad;
    test_vk_memory_t memory;
    unsigned fds;
    void *address;

    test_vk_memory_create(&memory, SIZE, TEST_VK_EXPORTABLE);
    good = test_vk_memory_export(&memory);
    fds  = test_count_fds(NULL);

    bad                   = good;
    bad.memory_type_index = 99;
    test_refused(vkrdma_vk_register_fd(&bad, &address), UCS_ERR_INVALID_PARAM,
                 "type");
    bad            = good;
    bad.field_mask = VKRDMA_VK_FD_FIELD_DEVICE_UUID;
    test_refused(vkrdma_vk_register_fd(&bad, &address), UCS_ERR_NO_DEVICE,
                 "UUID");
    bad             = good;
    bad.field_mask  = VKRDMA_VK_FD_FIELD_HANDLE_TYPE;
    bad.handle_type = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_WIN32_BIT;
    test_refused(vkrdma_vk_register_fd(&bad, &address), UCS_ERR_INVALID_PARAM,
                 "handle");
    bad      = good;
    bad.size = 0;
    test_refused(vkrdma_vk_register_fd(&bad, &address), UCS_ERR_INVALID_PARAM,
                 "size");

    test_ok(vkrdma_vk_register_fd(&good, &address));
    test_ok(vkrdma_deregister(address));
    test_compare(test_count_fds(NULL), ==, fds);
    test_check(close(good.fd) == 0);
    test_vk_memory_destroy(&memory);
}

static void an_fd_that_is_not_memory_is_refused(void)
{
    vkrdma_vk_fd_params_t params = {.fd = -1, .size = SIZE};
    void *address;

    test_refused(vkrdma_vk_register_fd(&params, &address),
                 UCS_ERR_INVALID_PARAM, "fd");
    params.fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    test_refused(vkrdma_vk_register_fd(&params, &address), UCS_ERR_UNSUPPORTED,
                 "driver refuses");
    test_check(close(params.fd) == 0);
}

#define NEEDS(_call, _name) test_refused(_call, UCS_ERR_INVALID_PARAM, _name)

static void missing_arguments_are_named(void)
{
    vkrdma_vk_device_params_t own    = test_device()->params;
    vkrdma_vk_device_h device        = test_device()->attached;
    vkrdma_vk_buffer_params_t empty  = {.usage = TEST_VK_USAGE};
    vkrdma_vk_memory_params_t memory = {0};
    VkBuffer buffer;
    void *address;

    NEEDS(vkrdma_vk_default_device(NULL, &own.physical_device), "instance");
    NEEDS(vkrdma_vk_default_device(own.instance, NULL), "physical_device_p");
    NEEDS(vkrdma_vk_requirements_query(own.instance, own.physical_device, NULL),
          "requirements");
    NEEDS(vkrdma_vk_device_attach(NULL, &device), "params");
    own.create_info = NULL;
    NEEDS(vkrdma_vk_device_attach(&own, &device), "create_info");
    NEEDS(vkrdma_vk_device_detach(NULL), "device");
    NEEDS(vkrdma_vk_buffer_create(NULL, &buffer_params, &buffer, &address),
          "device");
    NEEDS(vkrdma_vk_buffer_create(device, &empty, &buffer, &address), "size");
    NEEDS(vkrdma_vk_buffer_create(device, &buffer_params, NULL, &address),
          "buffer_p");
    NEEDS(vkrdma_vk_buffer_open(device, &node, NULL, &buffer), "params");
    NEEDS(vkrdma_vk_pool_query(device, TEST_VK_USAGE, NULL), "attr");
    NEEDS(vkrdma_vk_register(device, NULL, &address), "params");
    NEEDS(vkrdma_vk_register(device, &memory, &address), "memory");
    NEEDS(vkrdma_vk_register_fd(NULL, &address), "params");
}

TEST_MAIN(TEST_CASE_IN_WITH(the_address_and_the_buffer_are_the_same_bytes, node,
                            test_memory_vk_buffer),
          TEST_CASE_IN_WITH(the_address_and_the_buffer_are_the_same_bytes, node,
                            test_memory_vk_opened),
          TEST_CASE_IN_WITH(the_address_and_the_buffer_are_the_same_bytes, node,
                            test_memory_vk_memory),
          TEST_CASE_IN_WITH(the_address_and_the_buffer_are_the_same_bytes, node,
                            test_memory_vk_dedicated),
          TEST_CASE_IN_WITH(the_address_and_the_buffer_are_the_same_bytes, node,
                            test_memory_vk_fd),
          TEST_CASE_IN(the_requirements_name_what_is_needed, node),
          TEST_CASE_IN(a_device_without_the_extension_is_refused, node),
          TEST_CASE_IN(a_device_group_is_refused, node),
          TEST_CASE_IN(a_device_with_buffers_stays_attached, node),
          TEST_CASE_IN_WITH(an_interior_address_is_opened, node,
                            test_memory_vulkan),
          TEST_CASE_IN_WITH(an_interior_address_is_opened, node,
                            test_memory_vk_memory),
          TEST_CASE_IN(host_memory_is_not_opened, node),
          TEST_CASE_IN(an_opened_buffer_outlives_its_address, node),
          TEST_CASE_IN(a_required_route_is_given_or_refused, node),
          TEST_CASE_IN(a_pool_serves_a_suballocator, node),
          TEST_CASE_IN(memory_that_is_not_exportable_is_refused, node),
          TEST_CASE_IN(a_dedicated_allocation_needs_its_buffer, node),
          TEST_CASE_IN(a_dedicated_buffer_must_be_repeatable, node),
          TEST_CASE_IN(dedicated_memory_opens_from_its_start, node),
          TEST_CASE_IN(memory_opens_with_and_without_a_device_address, node),
          TEST_CASE_IN(own_memory_opens_however_it_was_allocated, node),
          TEST_CASE_IN(a_vulkan_1_0_instance_is_told_its_version, unwatched),
          TEST_CASE_IN(the_fd_stays_the_callers, node),
          TEST_CASE_IN(an_fd_that_is_not_memory_is_refused, unwatched),
          TEST_CASE_IN(missing_arguments_are_named, node))
