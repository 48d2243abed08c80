/*
 * Everything that differs between the internal interfaces of UCX 1.18 to 1.23.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_VERSION_H_
#define UCT_VK_RDMA_VERSION_H_

#include <uct/base/uct_iface.h>
#include <uct/base/uct_md.h>

#include <ucs/sys/stubs.h>

#if (UCT_VERNO_MAJOR != 1) || (UCT_VERNO_MINOR < 18) || (UCT_VERNO_MINOR > 23)
#error "vk_rdma supports UCX 1.18 to 1.23"
#endif

/* Fill a slot of an operations table with one of libucs's empty functions. */
#define UCT_VK_RDMA_STUB(_table, _slot, _function) \
    ._slot = (__typeof__(((_table *)NULL)->_slot))(void (*)(void))(_function)

#define UCT_VK_RDMA_UNSUPPORTED(_table, _slot) \
    UCT_VK_RDMA_STUB(_table, _slot, ucs_empty_function_return_unsupported)

#define UCT_VK_RDMA_NO_IFACE_OP(_slot) \
    UCT_VK_RDMA_UNSUPPORTED(uct_iface_internal_ops_t, _slot)

/* UCP aborts if a zero-copy get returns an error, but not if it completes with
 * one. */
#define UCT_VK_RDMA_REFUSED_GET_ABORTS (UCT_VERNO_MINOR < 19)

/* A send that no protocol serves waits for its endpoint to be wired up, which
 * for eager messages never happens. */
#define UCT_VK_RDMA_REFUSED_SEND_WAITS (UCT_VERNO_MINOR < 21)

#if UCT_VERNO_MINOR >= 19
#define UCT_VK_RDMA_ALLOC_SYS_DEV ucs_sys_device_t sys_dev,
#define UCT_VK_RDMA_ALLOC_WANTED  sys_dev
#define UCT_VK_RDMA_UNPACK_PARAMS const uct_rkey_unpack_params_t *params,
#define UCT_VK_RDMA_MD_FLAG_COPY  UCT_MD_FLAG_MEMTYPE_COPY
#define UCT_VK_RDMA_SET_PATH_BANDWIDTH(_attr, _bandwidth) \
    if ((_attr)->field_mask & UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH) { \
        (_attr)->path_bandwidth = (_bandwidth); \
    }
#else
#define UCT_VK_RDMA_ALLOC_SYS_DEV
#define UCT_VK_RDMA_ALLOC_WANTED UCS_SYS_DEVICE_ID_UNKNOWN
#define UCT_VK_RDMA_UNPACK_PARAMS
#define UCT_VK_RDMA_MD_FLAG_COPY 0
#define UCT_VK_RDMA_SET_PATH_BANDWIDTH(_attr, _bandwidth)
#endif

/* Match a GPU with its Direct NIC, and tell whether it has one. */
#if UCT_VERNO_MINOR >= 20
#define UCT_VK_RDMA_FIND_SIBLING(_gpu) \
    ((ucs_topo_sys_device_enable_aux_path(_gpu) == UCS_OK) && \
     ucs_topo_device_has_sibling(_gpu))
#define UCT_VK_RDMA_IS_SIBLING(_nic, _gpu) ucs_topo_is_sibling(_nic, _gpu)
#else
#define UCT_VK_RDMA_FIND_SIBLING(_gpu)     0
#define UCT_VK_RDMA_IS_SIBLING(_nic, _gpu) 0
#endif

#if UCT_VERNO_MINOR >= 22
typedef uct_md_mem_attr_v2_t uct_vk_rdma_mem_attr_t;
#define UCT_VK_RDMA_MEM_ATTR(_field) UCT_MD_MEM_ATTR_V2_FIELD_##_field
#define UCT_VK_RDMA_SET_REGISTRABLE(_attr, _registrable) \
    if ((_attr)->field_mask & UCT_MD_MEM_ATTR_V2_FIELD_MEM_FLAGS) { \
        (_attr)->mem_flags = (_registrable) ? UCS_MEM_FLAG_REGISTRABLE : 0; \
    }
#define UCT_VK_RDMA_EVENT_FIELDS \
    .sys_dev = UCS_SYS_DEVICE_ID_UNKNOWN, .mem_flags = UCS_MEM_FLAG_REGISTRABLE,
#else
typedef uct_md_mem_attr_t uct_vk_rdma_mem_attr_t;
#define UCT_VK_RDMA_MEM_ATTR(_field) UCT_MD_MEM_ATTR_FIELD_##_field
#define UCT_VK_RDMA_SET_REGISTRABLE(_attr, _registrable)
#define UCT_VK_RDMA_EVENT_FIELDS
#endif

/* The operations that a version adds, none of which this transport has. */
/* clang-format off */
#if UCT_VERNO_MINOR == 20
#  define UCT_VK_RDMA_IFACE_EXTRA_OPS \
      .iface_query_v2 = uct_iface_base_query_v2, \
      UCT_VK_RDMA_NO_IFACE_OP(iface_mem_element_pack), \
      UCT_VK_RDMA_NO_IFACE_OP(ep_get_device_ep),
#elif UCT_VERNO_MINOR == 21
#  define UCT_VK_RDMA_IFACE_EXTRA_OPS \
      UCT_VK_RDMA_NO_IFACE_OP(ep_get_device_ep),
#elif UCT_VERNO_MINOR == 22
#  define UCT_VK_RDMA_IFACE_EXTRA_OPS \
      .iface_query_v2 = uct_iface_base_query_v2, \
      UCT_VK_RDMA_NO_IFACE_OP(ep_get_device_ep), \
      UCT_VK_RDMA_NO_IFACE_OP(ep_put_sgl_zcopy),
#elif UCT_VERNO_MINOR == 23
#  define UCT_VK_RDMA_IFACE_EXTRA_OPS \
      .iface_query_v2 = uct_iface_base_query_v2, \
      UCT_VK_RDMA_NO_IFACE_OP(ep_get_device_ep), \
      UCT_VK_RDMA_NO_IFACE_OP(ep_put_sgl_zcopy), \
      UCT_VK_RDMA_NO_IFACE_OP(ep_get_sgl_zcopy), \
      UCT_VK_RDMA_NO_IFACE_OP(ep_outstanding_purge),
#else
#  define UCT_VK_RDMA_IFACE_EXTRA_OPS
#endif

#if UCT_VERNO_MINOR >= 23
#  define UCT_VK_RDMA_MD_EXTRA_OPS \
      UCT_VK_RDMA_UNSUPPORTED(uct_md_ops_t, mem_elem_pack), \
      UCT_VK_RDMA_STUB(uct_md_ops_t, mem_elem_release, ucs_empty_function),
#elif UCT_VERNO_MINOR >= 21
#  define UCT_VK_RDMA_MD_EXTRA_OPS \
      UCT_VK_RDMA_UNSUPPORTED(uct_md_ops_t, mem_elem_pack),
#else
#  define UCT_VK_RDMA_MD_EXTRA_OPS
#endif
/* clang-format on */

#endif
