/*
 * UCT's transports and the base classes of interfaces and endpoints; see
 * ucx_abi_base.h.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_ABI_IFACE_H_
#define UCX_ABI_IFACE_H_

#include "ucx_abi_arbiter.h"
#include "ucx_abi_md.h"

/* Never looked into */
typedef struct uct_tl_device_resource uct_tl_device_resource_t;

struct uct_iface_config {
    uint64_t other_fields[4];
};

typedef struct {
    char name[UCT_TL_NAME_MAX];
    ucs_status_t (*query_devices)(uct_md_h, uct_tl_device_resource_t **,
                                  unsigned *);
    ucs_status_t (*iface_open)(uct_md_h, uct_worker_h,
                               const uct_iface_params_t *,
                               const uct_iface_config_t *, uct_iface_h *);
    ucs_config_global_list_entry_t config;
    ucs_list_link_t other_link;
} uct_tl_t;

typedef struct {
#if UCT_VERNO_MINOR >= 20
    ucs_status_t (*iface_query_v2)(uct_iface_h, uct_iface_attr_v2_t *);
#endif
    ucs_status_t (*iface_estimate_perf)(uct_iface_h, uct_perf_attr_t *);
    ucx_abi_slot_t iface_vfs_refresh;
#if UCT_VERNO_MINOR == 20
    ucx_abi_slot_t iface_mem_element_pack;
#endif
    ucx_abi_slot_t ep_query;
    ucx_abi_slot_t ep_invalidate;
    ucx_abi_slot_t ep_connect_to_ep_v2;
    int (*iface_is_reachable_v2)(uct_iface_h,
                                 const uct_iface_is_reachable_params_t *);
    int (*ep_is_connected)(uct_ep_h, const uct_ep_is_connected_params_t *);
#if UCT_VERNO_MINOR >= 20
    ucx_abi_slot_t ep_get_device_ep;
#endif
#if UCT_VERNO_MINOR >= 22
    ucx_abi_slot_t ep_put_sgl_zcopy;
#endif
} uct_iface_internal_ops_t;

typedef struct {
    uct_iface_t super;
    void *other_ops;
    uct_md_h md;
    uint64_t other_fields[103];
    struct {
        unsigned other_methods[6];
        ucs_log_level_t failure_level;
        size_t other_limit;
    } config;
#ifdef ENABLE_STATS
    ucs_stats_node_t *stats;
#endif
} uct_base_iface_t;

typedef struct {
    uct_ep_t super;
#ifdef ENABLE_STATS
    ucs_stats_node_t *stats;
#endif
} uct_base_ep_t;

/* The counters of an endpoint, and of an interface */
enum {
    UCT_EP_STAT_PUT = 1,
    UCT_EP_STAT_GET = 2,
#if IBV_HW_TM
    UCT_EP_STAT_BYTES_SHORT = 5,
#else
    UCT_EP_STAT_BYTES_SHORT = 4,
#endif
    UCT_EP_STAT_BYTES_BCOPY,
    UCT_EP_STAT_BYTES_ZCOPY,
    UCT_EP_STAT_NO_RES,
    UCT_EP_STAT_FLUSH,
    UCT_EP_STAT_FLUSH_WAIT,
    UCT_EP_STAT_PENDING,
    UCT_EP_STAT_FENCE
};

enum {
    UCT_IFACE_STAT_FLUSH = 3,
    UCT_IFACE_STAT_FLUSH_WAIT,
    UCT_IFACE_STAT_FENCE
};

UCS_CLASS_DECLARE(uct_base_iface_t, uct_iface_ops_t *,
                  uct_iface_internal_ops_t *, uct_md_h, uct_worker_h,
                  const uct_iface_params_t *,
                  const uct_iface_config_t *UCS_STATS_ARG(ucs_stats_node_t *)
                          UCS_STATS_ARG(const char *));
UCS_CLASS_DECLARE(uct_base_ep_t, uct_base_iface_t *);

extern ucs_config_field_t uct_iface_config_table[];

void uct_tl_register(uct_component_t *, uct_tl_t *);
ucs_status_t uct_single_device_resource(uct_md_h, const char *,
                                        uct_device_type_t, ucs_sys_device_t,
                                        uct_tl_device_resource_t **,
                                        unsigned *);

void uct_base_iface_query(uct_base_iface_t *, uct_iface_attr_t *);
ucs_status_t uct_base_iface_estimate_perf(uct_iface_h, uct_perf_attr_t *);
#if UCT_VERNO_MINOR >= 20
ucs_status_t uct_iface_base_query_v2(uct_iface_h, uct_iface_attr_v2_t *);
#endif

void uct_base_iface_progress_enable(uct_iface_h, unsigned);
void uct_base_iface_progress_disable(uct_iface_h, unsigned);

int uct_base_iface_is_reachable(uct_iface_h, const uct_device_addr_t *,
                                const uct_iface_addr_t *);
int uct_iface_is_reachable_params_addrs_valid(
        const uct_iface_is_reachable_params_t *);
void uct_iface_fill_info_str_buf(const uct_iface_is_reachable_params_t *,
                                 const char *, ...);
ucs_status_t uct_iface_handle_ep_err(uct_iface_h, uct_ep_h, ucs_status_t);
int uct_base_ep_is_connected(uct_ep_h, const uct_ep_is_connected_params_t *);

#endif
