/*
 * The parameter and attribute structures of UCT's second API; see
 * ucx_abi_base.h.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_ABI_PARAMS_H_
#define UCX_ABI_PARAMS_H_

#include "ucx_abi_base.h"

/* Never looked into */
#if UCT_VERNO_MINOR >= 19
typedef struct uct_rkey_unpack_params uct_rkey_unpack_params_t;
#endif
#if UCT_VERNO_MINOR >= 20
typedef struct uct_iface_attr_v2 uct_iface_attr_v2_t;
#endif

typedef struct {
    uint64_t field_mask;
} uct_rkey_compare_params_t;

enum {
    UCT_MD_MEM_REG_FIELD_FLAGS           = 0x1,
    UCT_MD_MEM_REG_FIELD_DMABUF_FD       = 0x2,
    UCT_MD_MEM_REG_FIELD_DMABUF_OFFSET   = 0x4,
    UCT_MD_MKEY_PACK_FIELD_FLAGS         = 0x1,
    UCT_MD_MKEY_PACK_FLAG_INVALIDATE_RMA = 0x1
};

typedef struct {
    uint64_t field_mask;
    uint64_t flags;
    int dmabuf_fd;
    size_t dmabuf_offset;
#if UCT_VERNO_MINOR >= 22
    uint64_t other_fields[1];
#endif
} uct_md_mem_reg_params_t;

typedef struct {
    uint64_t field_mask;
    unsigned flags;
} uct_md_mkey_pack_params_t;

enum {
    UCT_MD_ATTR_FIELD_FLAGS    = 0x4,
    UCT_MD_FLAG_INVALIDATE_RMA = 0x800,
    UCT_MD_FLAG_INVALIDATE_AMO = 0x1000,
#if UCT_VERNO_MINOR >= 19
    UCT_MD_FLAG_MEMTYPE_COPY = 0x2000
#endif
};

typedef struct {
    uint64_t field_mask;
    uint64_t max_alloc;
    size_t max_reg;
    uint64_t flags;
    uint64_t reg_mem_types;
    uint64_t reg_nonblock_mem_types;
    uint64_t cache_mem_types;
    uint64_t other_types;
    uint64_t detect_mem_types;
    uint64_t alloc_mem_types;
    uint64_t access_mem_types;
    uint64_t dmabuf_mem_types;
    ucs_linear_func_t reg_cost;
    char other_name[16];
    size_t rkey_packed_size;
    char other_fields[392];
    size_t reg_alignment;
#if UCT_VERNO_MINOR >= 22
    uint8_t required_mem_flags;
#endif
} uct_md_attr_v2_t;

ucs_status_t uct_md_query_v2(uct_md_h, uct_md_attr_v2_t *);

enum {
    UCT_MD_MEM_DEREG_FIELD_MEMH       = 0x1,
    UCT_MD_MEM_DEREG_FIELD_FLAGS      = 0x2,
    UCT_MD_MEM_DEREG_FIELD_COMPLETION = 0x4,
    UCT_MD_MEM_DEREG_FLAG_INVALIDATE  = 0x1
};

typedef struct {
    uint64_t field_mask;
    unsigned flags;
    uct_mem_h memh;
    uct_completion_t *comp;
} uct_md_mem_dereg_params_t;

ucs_status_t uct_md_mem_dereg_v2(uct_md_h, const uct_md_mem_dereg_params_t *);

#if UCT_VERNO_MINOR >= 22
enum {
    UCT_MD_MEM_ATTR_V2_FIELD_MEM_TYPE      = 0x1,
    UCT_MD_MEM_ATTR_V2_FIELD_SYS_DEV       = 0x2,
    UCT_MD_MEM_ATTR_V2_FIELD_BASE_ADDRESS  = 0x4,
    UCT_MD_MEM_ATTR_V2_FIELD_ALLOC_LENGTH  = 0x8,
    UCT_MD_MEM_ATTR_V2_FIELD_DMABUF_FD     = 0x10,
    UCT_MD_MEM_ATTR_V2_FIELD_DMABUF_OFFSET = 0x20,
    UCT_MD_MEM_ATTR_V2_FIELD_MEM_FLAGS     = 0x40
};

typedef struct {
    uint64_t field_mask;
    ucs_memory_type_t mem_type;
    ucs_sys_device_t sys_dev;
    void *base_address;
    size_t alloc_length;
    int dmabuf_fd;
    size_t dmabuf_offset;
    uint8_t mem_flags;
} uct_md_mem_attr_v2_t;
#endif

typedef enum {
    UCT_EP_OP_PUT_SHORT = 3,
    UCT_EP_OP_PUT_ZCOPY = 5,
    UCT_EP_OP_GET_SHORT = 6,
    UCT_EP_OP_GET_ZCOPY = 8,
    UCT_EP_OP_LAST      = 15
} uct_ep_operation_t;

enum {
    UCT_PERF_ATTR_FIELD_OPERATION          = 0x1,
    UCT_PERF_ATTR_FIELD_LOCAL_MEMORY_TYPE  = 0x2,
    UCT_PERF_ATTR_FIELD_REMOTE_MEMORY_TYPE = 0x4,
    UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD  = 0x20,
    UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD = 0x40,
    UCT_PERF_ATTR_FIELD_RECV_OVERHEAD      = 0x80,
    UCT_PERF_ATTR_FIELD_BANDWIDTH          = 0x100,
#if UCT_VERNO_MINOR >= 19
    UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH = 0x200,
    UCT_PERF_ATTR_FIELD_LATENCY        = 0x400
#else
    UCT_PERF_ATTR_FIELD_LATENCY = 0x200
#endif
};

typedef struct {
    uint64_t field_mask;
    uct_ep_operation_t operation;
    ucs_memory_type_t local_memory_type;
    ucs_memory_type_t remote_memory_type;
    char other_devices[2];
    double send_pre_overhead;
    double send_post_overhead;
    double recv_overhead;
    uct_ppn_bandwidth_t bandwidth;
#if UCT_VERNO_MINOR >= 19
    uct_ppn_bandwidth_t path_bandwidth;
#endif
    ucs_linear_func_t latency;
    uint64_t other_fields[2];
} uct_perf_attr_t;

ucs_status_t uct_iface_estimate_perf(uct_iface_h, uct_perf_attr_t *);

typedef struct {
    uint64_t field_mask;
    const uct_device_addr_t *device_addr;
    const uct_iface_addr_t *iface_addr;
    uint64_t other_fields[5];
} uct_iface_is_reachable_params_t;

int uct_iface_is_reachable_v2(uct_iface_h,
                              const uct_iface_is_reachable_params_t *);

typedef struct {
    uint64_t field_mask;
    const uct_device_addr_t *device_addr;
    const uct_iface_addr_t *iface_addr;
    const void *other_addr;
} uct_ep_is_connected_params_t;

#endif
