/*
 * What the memory domains and their interfaces say about themselves and about
 * memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/domain.h"
#include "common/fixture.h"

#include <ucm/api/ucm.h>
#include <ucs/memory/memtype_cache.h>
#include <uct/api/v2/uct_v2.h>

#include <string.h>

#define BORROWED UCS_MEMORY_TYPE_ZE_DEVICE
#define SIZE     100000

#define HAS_ALL(_mask, _bits) (((_mask) & (_bits)) == (_bits))

static test_node_t node      = {.name = "node"};
static test_node_t rocm      = {.name = "rocm",
                                .env  = {"UCX_VK_RDMA_MEM_TYPE=rocm",
                                         "UCX_VK_RDMA_PEER=n",
                                         "UCX_VK_RDMA_ENGINES=queue"}};
static test_node_t no_driver = {.name = "no_driver",
                                .env  = {"VK_DRIVER_FILES=/dev/null/none.json",
                                         "UCX_VK_RDMA_CUDA=off"}};

/* Where CUDA memory is ours, the cache is off. */
static test_node_t no_cuda = {.name = "no_cuda",
                              .env  = {"UCX_VK_RDMA_CUDA=off"}};
static test_node_t limited = {.name = "limited", .env = {"UCX_MAX_NUM_EPS=7"}};

static const test_domain_id_t copy = TEST_DOMAIN_COPY;
static const test_domain_id_t peer = TEST_DOMAIN_PEER;

static test_domain_t *case_domain(void)
{
    return test_domain(*(const test_domain_id_t *)test_arg());
}

static unsigned count_domains(test_domain_id_t id)
{
    uct_component_attr_t attr = {
            .field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};

    test_ok(uct_component_query(test_component(id), &attr));
    return attr.md_resource_count;
}

/* First, so that the region is older than UCX's cache of memory types. */
static void the_memory_type_cache_follows_the_regions(void)
{
    test_buffer_t *older = test_alloc(NULL, &test_memory_vulkan, SIZE);
    test_buffer_t *newer;
    ucs_memory_info_t info;
    char *address;

    test_domain(copy);
    test_ok(ucs_memtype_cache_lookup(older->address, SIZE, &info));
    test_check((info.type == BORROWED) ||
               (info.type == UCS_MEMORY_TYPE_UNKNOWN));

    newer   = test_alloc(NULL, &test_memory_vulkan, SIZE);
    address = newer->address;
    test_ok(ucs_memtype_cache_lookup(address + SIZE - 1, 1, &info));
    test_check((info.type == BORROWED) ||
               (info.type == UCS_MEMORY_TYPE_UNKNOWN));
}

typedef struct {
    char *address;
    unsigned count; /* Of the events that cover a buffer there */
} events_t;

static void on_unmapped(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    char *start      = event->vm_unmapped.address;
    events_t *events = arg;

    events->count += (start <= events->address) &&
                     ((events->address + SIZE) <=
                      (start + event->vm_unmapped.size));
}

static void a_free_is_reported_before_its_address_returns(void)
{
    test_buffer_t *buffer;
    events_t events;

    test_domain(copy);
    test_reuse_addresses(NULL);
    buffer = test_alloc(NULL, test_arg(), SIZE);
    events = (events_t){buffer->address, 0};
    /* The module raises it itself, and ThreadSanitizer defeats UCX's hooks */
    test_ok(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED |
                                          UCM_EVENT_FLAG_NO_INSTALL,
                                  0, on_unmapped, &events));
    test_free(buffer);
    test_reuse_addresses(NULL);
    buffer = test_alloc(NULL, test_arg(), SIZE);
    ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, on_unmapped, &events);

    test_compare(buffer->address, ==, events.address);
    test_compare(events.count, ==, 1);
}

static void each_domain_has_one_device(void)
{
    uct_tl_resource_desc_t *resources;
    unsigned count;

    test_compare(count_domains(*(const test_domain_id_t *)test_arg()), ==, 1);
    test_ok(uct_md_query_tl_resources(case_domain()->md, &resources, &count));
    test_compare(count, ==, 1);
    test_check(!strcmp(resources[0].tl_name, "vk_rdma"));
    uct_release_tl_resource_list(resources);
}

static void the_copy_domain_serves_host_and_vulkan_memory(void)
{
    const uct_md_attr_t *attr = &test_domain(copy)->md_attr;
    const uint64_t both = UCS_BIT(UCS_MEMORY_TYPE_HOST) | UCS_BIT(BORROWED);

    test_check(HAS_ALL(attr->cap.flags, UCT_MD_FLAG_REG | UCT_MD_FLAG_ALLOC));
    test_check(HAS_ALL(attr->cap.reg_mem_types, both));
    test_check(HAS_ALL(attr->cap.access_mem_types, both));
    test_check(attr->cap.detect_mem_types & UCS_BIT(BORROWED));
    test_compare(attr->cap.alloc_mem_types & both, ==, UCS_BIT(BORROWED));
}

static void the_peer_domain_has_keys_and_survives_its_peers(void)
{
    const test_domain_t *domain = test_domain(peer);
    uct_md_attr_v2_t attr       = {.field_mask = UCT_MD_ATTR_FIELD_FLAGS};

    test_ok(uct_md_query_v2(domain->md, &attr));
    test_check(HAS_ALL(attr.flags, UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_RKEY |
                                           UCT_MD_FLAG_INVALIDATE_RMA));
    test_check(domain->md_attr.cap.reg_mem_types & UCS_BIT(BORROWED));
    test_compare(domain->md_attr.cap.detect_mem_types, ==, 0);
    test_check(domain->attr.cap.flags & UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE);

    /* UCP stores the size of a packed key in a byte */
    test_compare(domain->md_attr.rkey_packed_size, <=, UINT8_MAX);
}

static void an_interface_puts_gets_and_wakes(void)
{
    const uct_iface_attr_t *attr = &case_domain()->attr;

    test_check(HAS_ALL(attr->cap.flags,
                       UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_GET_SHORT |
                               UCT_IFACE_FLAG_PUT_ZCOPY |
                               UCT_IFACE_FLAG_GET_ZCOPY |
                               UCT_IFACE_FLAG_PENDING |
                               UCT_IFACE_FLAG_CONNECT_TO_IFACE));
    test_check(HAS_ALL(attr->cap.event_flags, UCT_IFACE_FLAG_EVENT_SEND_COMP |
                                                      UCT_IFACE_FLAG_EVENT_FD));
    test_compare(attr->cap.put.min_zcopy + attr->cap.get.min_zcopy, ==, 0);
    test_check(attr->cap.put.max_zcopy >= TEST_MIB);
    test_check(attr->cap.get.max_zcopy >= TEST_MIB);
}

static void regions_are_detected_to_their_last_byte(void)
{
    char *address = test_alloc(NULL, &test_memory_vulkan, SIZE)->address;
    uct_md_h md   = test_domain(copy)->md;
    uct_md_mem_attr_t attr = {.field_mask = UCT_MD_MEM_ATTR_FIELD_MEM_TYPE |
                                            UCT_MD_MEM_ATTR_FIELD_BASE_ADDRESS |
                                            UCT_MD_MEM_ATTR_FIELD_ALLOC_LENGTH};
    ucs_memory_type_t type;

    test_ok(uct_md_detect_memory_type(md, address + SIZE - 1, 1, &type));
    test_compare(type, ==, BORROWED);
    test_ok(uct_md_mem_query(md, address + 77, 100, &attr));
    test_compare(attr.mem_type, ==, BORROWED);
    test_compare(attr.base_address, ==, address);
    test_compare(attr.alloc_length, ==, SIZE);

    test_status(uct_md_detect_memory_type(md, &node, 1, &type),
                UCS_ERR_INVALID_ADDR);
}

static ucs_status_t
allocate(ucs_memory_type_t type, uct_allocated_memory_t *memory)
{
    const uct_alloc_method_t method = UCT_ALLOC_METHOD_MD;
    uct_mem_alloc_params_t params   = {
              .field_mask = UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE |
                            UCT_MEM_ALLOC_PARAM_FIELD_MDS |
                            UCT_MEM_ALLOC_PARAM_FIELD_FLAGS,
              .flags    = UCT_MD_MEM_ACCESS_RMA,
              .mem_type = type,
              .mds      = {&test_domain(copy)->md, 1}};

    return uct_mem_alloc(SIZE, &method, 1, &params, memory);
}

static void a_refusal_can_be_hidden(void)
{
    uct_md_h md   = test_domain(*(const test_domain_id_t *)test_arg())->md;
    void *address = test_alloc(NULL, &test_memory_vulkan, SIZE)->address;
    uct_mem_h memh;

    test_status(uct_md_mem_reg(md, address, 2 * SIZE,
                               UCT_MD_MEM_ACCESS_RMA |
                                       UCT_MD_MEM_FLAG_HIDE_ERRORS,
                               &memh),
                UCS_ERR_OUT_OF_RANGE);
    test_expect_quiet(NULL);
    test_refused(uct_md_mem_reg(md, address, 2 * SIZE, UCT_MD_MEM_ACCESS_RMA,
                                &memh),
                 UCS_ERR_OUT_OF_RANGE, "past the end");
}

static uct_md_mem_dereg_params_t invalidation(uct_md_h md)
{
    void *address = test_alloc(NULL, &test_memory_vulkan, SIZE)->address;
    uct_md_mem_dereg_params_t params = {
            .field_mask = UCT_MD_MEM_DEREG_FIELD_MEMH |
                          UCT_MD_MEM_DEREG_FIELD_FLAGS,
            .flags = UCT_MD_MEM_DEREG_FLAG_INVALIDATE};

    test_ok(uct_md_mem_reg(md, address, SIZE, UCT_MD_MEM_ACCESS_RMA,
                           &params.memh));
    return params;
}

static void the_copy_domain_refuses_to_invalidate(void)
{
    uct_md_h md                      = test_domain(copy)->md;
    uct_md_mem_dereg_params_t params = invalidation(md);
    test_completion_t done           = test_completion();

    params.field_mask |= UCT_MD_MEM_DEREG_FIELD_COMPLETION;
    params.comp = &done.super;
    test_status(uct_md_mem_dereg_v2(md, &params), UCS_ERR_UNSUPPORTED);
    test_compare(done.calls, ==, 0);
    test_ok(uct_md_mem_dereg(md, params.memh));
}

static void an_invalidation_needs_a_handle_and_a_completion(void)
{
    uct_md_h md                      = test_domain(peer)->md;
    uct_md_mem_dereg_params_t params = invalidation(md);
    test_completion_t done           = test_completion();

    test_status(uct_md_mem_dereg_v2(md, &params), UCS_ERR_INVALID_PARAM);
    params.field_mask |= UCT_MD_MEM_DEREG_FIELD_COMPLETION;
    test_status(uct_md_mem_dereg_v2(md, &params), UCS_ERR_INVALID_PARAM);

    params.comp = &done.super;
    params.field_mask &= ~UCT_MD_MEM_DEREG_FIELD_MEMH;
    test_status(uct_md_mem_dereg_v2(md, &params), UCS_ERR_INVALID_PARAM);
    test_compare(done.calls, ==, 0);

    params.field_mask |= UCT_MD_MEM_DEREG_FIELD_MEMH;
    test_ok(uct_md_mem_dereg_v2(md, &params));
    test_compare(done.calls, ==, 1);
}

static void a_setting_for_all_transports_applies(void)
{
    test_compare(case_domain()->attr.max_num_eps, ==, 7);
}

static void the_copy_domain_allocates(void)
{
    test_buffer_t buffer   = {.memory = &test_memory_vulkan, .size = SIZE};
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND};
    uct_allocated_memory_t memory;

    test_ok(allocate(BORROWED, &memory));
    test_compare(memory.length, >=, SIZE);
    test_ok(vkrdma_query(memory.address, &attr));
    test_compare(attr.kind, ==, VKRDMA_KIND_VULKAN);

    buffer.address = memory.address;
    test_fill(test_whole(&buffer), 1);
    test_verify(test_whole(&buffer), 1);
    test_ok(uct_mem_free(&memory));
    test_refused(vkrdma_query(buffer.address, &attr), UCS_ERR_INVALID_ADDR,
                 "freed");
}

static ucs_memory_type_t borrowed_type(void)
{
    void *address = test_alloc(NULL, &test_memory_vulkan, 8)->address;
    ucs_memory_type_t type;

    test_ok(uct_md_detect_memory_type(test_domain(copy)->md, address, 1,
                                      &type));
    return type;
}

/* Seconds for a length, as UCP would reckon them. */
static double estimate(uct_ep_operation_t operation, size_t length)
{
    uct_perf_attr_t perf = {.field_mask =
                                    UCT_PERF_ATTR_FIELD_OPERATION |
                                    UCT_PERF_ATTR_FIELD_LOCAL_MEMORY_TYPE |
                                    UCT_PERF_ATTR_FIELD_REMOTE_MEMORY_TYPE |
                                    UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD |
                                    UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD |
                                    UCT_PERF_ATTR_FIELD_BANDWIDTH |
                                    UCT_PERF_ATTR_FIELD_LATENCY,
                            .operation          = operation,
                            .local_memory_type  = UCS_MEMORY_TYPE_HOST,
                            .remote_memory_type = borrowed_type(),
                            .send_pre_overhead  = -1,
                            .send_post_overhead = -1,
                            .latency            = {-1, -1}};

    test_ok(uct_iface_estimate_perf(case_domain()->iface, &perf));
    test_check((perf.send_pre_overhead >= 0) &&
               (perf.send_post_overhead >= 0) && (perf.latency.c >= 0) &&
               (perf.latency.m >= 0));
    return perf.send_pre_overhead + perf.send_post_overhead + perf.latency.c +
           ((double)length /
            (perf.bandwidth.dedicated + perf.bandwidth.shared));
}

static void every_operation_has_a_plausible_cost(void)
{
    static const uct_ep_operation_t operations[] = {UCT_EP_OP_PUT_SHORT,
                                                    UCT_EP_OP_GET_SHORT,
                                                    UCT_EP_OP_PUT_ZCOPY,
                                                    UCT_EP_OP_GET_ZCOPY};

    for (size_t i = 0; i < TEST_COUNT(operations); ++i) {
        test_check(estimate(operations[i], 8) > 1e-9);
        test_check(estimate(operations[i], 8) < 0.1);
        test_check(estimate(operations[i], TEST_MIB) >
                   estimate(operations[i], 8));
    }
}

static void cost_a_short_get(void *seconds)
{
    *(double *)seconds = estimate(UCT_EP_OP_GET_SHORT, 8);
}

static void the_costs_follow_the_engines(void)
{
    double by_window = 0, by_queue = 0;

    TEST_CALL(&node, cost_a_short_get, &by_window);
    TEST_CALL(&rocm, cost_a_short_get, &by_queue);
    test_check(by_window < by_queue);
}

static void another_type_can_be_borrowed(void)
{
    test_compare(borrowed_type(), ==, UCS_MEMORY_TYPE_ROCM);
    test_check(!(test_domain(copy)->md_attr.cap.detect_mem_types &
                 UCS_BIT(BORROWED)));
}

static void the_peer_domain_can_be_turned_off(void)
{
    test_compare(count_domains(peer), ==, 0);
    test_compare(count_domains(copy), ==, 1);
}

static void without_a_driver_only_the_copy_domain_stays(void)
{
    test_compare(count_domains(copy), ==, 1);
    test_compare(count_domains(peer), ==, 0);
}

#define IN_BOTH(_run) \
    TEST_CASE_IN_WITH(_run, node, copy), TEST_CASE_IN_WITH(_run, node, peer)

TEST_MAIN(TEST_CASE_IN(the_memory_type_cache_follows_the_regions, no_cuda),
          TEST_CASE_IN_WITH(a_free_is_reported_before_its_address_returns, node,
                            test_memory_vulkan),
          TEST_CASE_IN_WITH(a_free_is_reported_before_its_address_returns, node,
                            test_memory_vk_memory),
          IN_BOTH(each_domain_has_one_device),
          TEST_CASE_IN(the_copy_domain_serves_host_and_vulkan_memory, node),
          TEST_CASE_IN(the_peer_domain_has_keys_and_survives_its_peers, node),
          IN_BOTH(an_interface_puts_gets_and_wakes),
          TEST_CASE_IN(regions_are_detected_to_their_last_byte, node),
          TEST_CASE_IN(the_copy_domain_allocates, node),
          IN_BOTH(a_refusal_can_be_hidden),
          TEST_CASE_IN(the_copy_domain_refuses_to_invalidate, node),
          TEST_CASE_IN(an_invalidation_needs_a_handle_and_a_completion, node),
          TEST_CASE_IN_WITH(a_setting_for_all_transports_applies, limited,
                            copy),
          TEST_CASE_IN_WITH(a_setting_for_all_transports_applies, limited,
                            peer),
          IN_BOTH(every_operation_has_a_plausible_cost),
          TEST_CASE_WITH(the_costs_follow_the_engines, copy),
          TEST_CASE_IN(another_type_can_be_borrowed, rocm),
          TEST_CASE_IN(the_peer_domain_can_be_turned_off, rocm),
          TEST_CASE_IN(without_a_driver_only_the_copy_domain_stays, no_driver))
