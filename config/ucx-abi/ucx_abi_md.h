/*
 * UCT's components and memory domains; see ucx_abi_base.h.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_ABI_MD_H_
#define UCX_ABI_MD_H_

#include "ucx_abi_params.h"

typedef struct uct_component uct_component_t;

struct uct_component {
    const char name[UCT_COMPONENT_NAME_MAX];
    ucs_status_t (*query_md_resources)(uct_component_t *,
                                       uct_md_resource_desc_t **, unsigned *);
    ucs_status_t (*md_open)(uct_component_t *, const char *,
                            const uct_md_config_t *, uct_md_h *);
    ucx_abi_slot_t cm_open;
#if UCT_VERNO_MINOR >= 19
    ucs_status_t (*rkey_unpack)(uct_component_t *, const void *,
                                const uct_rkey_unpack_params_t *, uct_rkey_t *,
                                void **);
#else
    ucs_status_t (*rkey_unpack)(uct_component_t *, const void *, uct_rkey_t *,
                                void **);
#endif
    ucx_abi_slot_t rkey_ptr;
    ucs_status_t (*rkey_release)(uct_component_t *, uct_rkey_t, void *);
    ucs_status_t (*rkey_compare)(uct_component_t *, uct_rkey_t, uct_rkey_t,
                                 const uct_rkey_compare_params_t *, int *);
    ucs_config_global_list_entry_t md_config;
    ucs_config_global_list_entry_t cm_config;
    ucs_list_link_t tl_list;
    ucs_list_link_t list;
    uint64_t flags;
    ucx_abi_slot_t md_vfs_init;
};

/* An empty list is its own neighbour on both sides */
#define UCT_COMPONENT_TL_LIST_INITIALIZER(_self) \
    { \
        .prev = &(_self)->tl_list, .next = &(_self)->tl_list \
    }

struct uct_md_config {
    char other_byte;
};

struct uct_md_ops {
    void (*close)(uct_md_h);
    ucs_status_t (*query)(uct_md_h, uct_md_attr_v2_t *);
#if UCT_VERNO_MINOR >= 19
    ucs_status_t (*mem_alloc)(uct_md_h, size_t *, void **, ucs_memory_type_t,
                              ucs_sys_device_t, unsigned, const char *,
                              uct_mem_h *);
#else
    ucs_status_t (*mem_alloc)(uct_md_h, size_t *, void **, ucs_memory_type_t,
                              unsigned, const char *, uct_mem_h *);
#endif
    ucs_status_t (*mem_free)(uct_md_h, uct_mem_h);
    ucx_abi_slot_t mem_advise;
    ucs_status_t (*mem_reg)(uct_md_h, void *, size_t,
                            const uct_md_mem_reg_params_t *, uct_mem_h *);
    ucs_status_t (*mem_dereg)(uct_md_h, const uct_md_mem_dereg_params_t *);
#if UCT_VERNO_MINOR >= 22
    ucs_status_t (*mem_query)(uct_md_h, const void *, size_t,
                              uct_md_mem_attr_v2_t *);
#else
    ucs_status_t (*mem_query)(uct_md_h, const void *, size_t,
                              uct_md_mem_attr_t *);
#endif
    ucs_status_t (*mkey_pack)(uct_md_h, uct_mem_h, void *, size_t,
                              const uct_md_mkey_pack_params_t *, void *);
    ucx_abi_slot_t mem_attach;
    ucs_status_t (*detect_memory_type)(uct_md_h, const void *, size_t,
                                       ucs_memory_type_t *);
#if UCT_VERNO_MINOR >= 22
    ucx_abi_slot_t mem_elem_pack;
#endif
};

struct uct_md {
    uct_md_ops_t *ops;
    uct_component_t *component;
};

extern ucs_list_link_t uct_components_list;
extern ucs_config_field_t uct_md_config_table[];

void uct_component_register(uct_component_t *);
void uct_md_base_md_query(uct_md_attr_v2_t *);
ucs_status_t
uct_md_query_empty_md_resource(uct_md_resource_desc_t **, unsigned *);
ucs_status_t uct_md_query_single_md_resource(uct_component_t *,
                                             uct_md_resource_desc_t **,
                                             unsigned *);
ucs_status_t uct_base_rkey_compare(uct_component_t *, uct_rkey_t, uct_rkey_t,
                                   const uct_rkey_compare_params_t *, int *);

#endif
