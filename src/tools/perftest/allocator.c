/*
 * Lets stock ucx_perftest use the plugin's memory (-m ze-device, cuda, ...).
 * Its UCP tests allocate through ucp_mem_map and need only the copies here.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include <tools/perf/lib/libperf_int.h>
#include <ucs/debug/log.h>

#include <string.h>
#include <vkrdma.h>

#define VKRDMA_PERF_COMPONENT "vk_cpy"

/* Only ucx_perftest has the table, and other programs load this module too */
#pragma weak ucx_perf_mem_type_allocators

/* The domain under test may be one that does not allocate, so open our own. */
static ucs_status_t vkrdma_perf_md_open(uct_md_h *md_p)
{
    uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    uct_component_h *components, ours = NULL;
    uct_md_config_t *config;
    ucs_status_t status;
    unsigned count;

    status = uct_query_components(&components, &count);
    if (status != UCS_OK) {
        return status;
    }

    for (unsigned i = 0; i < count; ++i) {
        if ((uct_component_query(components[i], &attr) == UCS_OK) &&
            (strcmp(attr.name, VKRDMA_PERF_COMPONENT) == 0)) {
            ours = components[i];
        }
    }

    uct_release_component_list(components);
    status = (ours != NULL) ? uct_md_config_read(ours, NULL, NULL, &config) :
                              UCS_ERR_NO_DEVICE;
    if (status != UCS_OK) {
        return status;
    }

    status = uct_md_open(ours, VKRDMA_PERF_COMPONENT, config, md_p);
    uct_config_release(config);
    return status;
}

/* What perftest's own records lack: they hold the tested domain's handle. */
static uct_allocated_memory_t *
vkrdma_perf_backing(const ucx_perf_context_t *perf,
                    const uct_allocated_memory_t *memory)
{
    static uct_allocated_memory_t send, recv;

    return (memory == &perf->uct.send_mem) ? &send : &recv;
}

static ucs_status_t vkrdma_perf_alloc(const ucx_perf_context_t *perf,
                                      size_t length, unsigned flags,
                                      uct_allocated_memory_t *memory)
{
    uct_allocated_memory_t *backing = vkrdma_perf_backing(perf, memory);
    uct_alloc_method_t method       = UCT_ALLOC_METHOD_MD;
    uct_md_h md                     = NULL;
    uct_mem_alloc_params_t params   = {
              .field_mask = UCT_MEM_ALLOC_PARAM_FIELD_FLAGS |
                            UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE |
                            UCT_MEM_ALLOC_PARAM_FIELD_MDS,
              .flags    = flags,
              .mem_type = (memory == &perf->uct.send_mem) ?
                                  perf->params.send_mem_type :
                                  perf->params.recv_mem_type,
              .mds      = {.mds = &md, .count = 1}};
    ucs_status_t status;

    status = vkrdma_perf_md_open(&md);
    if (status != UCS_OK) {
        goto err;
    }

    status = uct_mem_alloc(length, &method, 1, &params, backing);
    if (status != UCS_OK) {
        goto err_close;
    }

    *memory    = *backing;
    memory->md = perf->uct.md;
    status     = uct_md_mem_reg(memory->md, memory->address, length, flags,
                                &memory->memh);
    if (status != UCS_OK) {
        goto err_free;
    }

    return UCS_OK;

err_free:
    uct_mem_free(backing);
err_close:
    uct_md_close(md);
err:
    ucs_error("vk_rdma: cannot provide %zu bytes of %s memory (%s): "
              "'vkrdma-run ucx_info -d' lists the types that %s allocates",
              length, ucs_memory_type_names[params.mem_type],
              ucs_status_string(status), VKRDMA_PERF_COMPONENT);
    return status;
}

static void
vkrdma_perf_free(const ucx_perf_context_t *perf, uct_allocated_memory_t *memory)
{
    uct_allocated_memory_t *backing = vkrdma_perf_backing(perf, memory);

    uct_md_mem_dereg(memory->md, memory->memh);
    uct_mem_free(backing);
    uct_md_close(backing->md);
}

static ucs_status_t vkrdma_perf_init(ucx_perf_context_t *perf)
{
    return UCS_OK; /* The library picks the GPU, on first use */
}

static void vkrdma_perf_memcpy(void *dst, ucs_memory_type_t dst_type,
                               const void *src, ucs_memory_type_t src_type,
                               size_t length)
{
    /* perftest takes no status; the library has logged any failure */
    (void)vkrdma_memcpy(dst, src, length);
}

static void *vkrdma_perf_memset(void *dst, int value, size_t length)
{
    void *bytes = malloc(length);

    if (bytes == NULL) {
        ucs_error("vk_rdma: no host memory to fill %zu bytes from", length);
        return dst;
    }

    (void)vkrdma_memcpy(dst, memset(bytes, value, length), length);
    free(bytes);
    return dst;
}

/*
 * Take every slot, since the borrowed type is a setting. perftest loads UCX's
 * own allocators afterwards, and each of those takes its slot back.
 */
UCS_STATIC_INIT
{
    static ucx_perf_allocator_t allocators[UCS_MEMORY_TYPE_LAST];
    ucs_memory_type_t type;

    if (ucx_perf_mem_type_allocators == NULL) {
        return;
    }

    ucs_memory_type_for_each (type) {
        if (ucx_perf_mem_type_allocators[type] == NULL) {
            allocators[type] =
                    (ucx_perf_allocator_t){.mem_type  = type,
                                           .init      = vkrdma_perf_init,
                                           .uct_alloc = vkrdma_perf_alloc,
                                           .uct_free  = vkrdma_perf_free,
                                           .memcpy    = vkrdma_perf_memcpy,
                                           .memset    = vkrdma_perf_memset};
            ucx_perf_mem_type_allocators[type] = &allocators[type];
        }
    }
}
