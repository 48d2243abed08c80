/*
 * libibverbs, and the open devices.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_NIC_VERBS_H_
#define VKRDMA_NIC_VERBS_H_

#include "nic/nic.h"

#include <errno.h>
#include <infiniband/verbs.h>

/* The header wraps these in macros that call the library directly. */
#undef ibv_get_device_list
#undef ibv_query_port
#undef ibv_reg_mr

/* clang-format off */
#define VKRDMA_VERBS_FUNCTIONS(_each) \
    _each(ibv_alloc_pd) \
    _each(ibv_close_device) \
    _each(ibv_create_cq) \
    _each(ibv_create_qp) \
    _each(ibv_dereg_mr) \
    _each(ibv_destroy_cq) \
    _each(ibv_destroy_qp) \
    _each(ibv_fork_init) \
    _each(ibv_free_device_list) \
    _each(ibv_get_device_list) \
    _each(ibv_modify_qp) \
    _each(ibv_open_device) \
    _each(ibv_query_device) \
    _each(ibv_query_gid) \
    _each(ibv_query_port) \
    _each(ibv_reg_mr) \
    _each(ibv_wc_status_str)
/* clang-format on */

/* All that a copy in loopback needs. */
#define VKRDMA_VERBS_COPY_ACCESS \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ)

#define VKRDMA_VERBS_FIELD(_name) __typeof__(_name) *(_name);

typedef struct vkrdma_verbs {
    VKRDMA_VERBS_FUNCTIONS(VKRDMA_VERBS_FIELD)
    VKRDMA_VERBS_FIELD(ibv_reg_dmabuf_mr) /* NULL before rdma-core 34 */
} vkrdma_verbs_t;

typedef struct vkrdma_verbs_device {
    vkrdma_nic_t super;
    struct ibv_context *context;
    struct ibv_pd *pd; /* NULL if the device did not open */
    uint8_t port;      /* An active one, or 0 */
    uint8_t max_reads;
    int ucx_access; /* What UCX asks for when it registers memory */
} vkrdma_verbs_device_t;

/* Valid once a device has been listed. */
extern vkrdma_verbs_t vkrdma_verbs;

const vkrdma_verbs_device_t *vkrdma_verbs_device_at(unsigned index);

/* NULL, with errno, on failure. */
struct ibv_mr *vkrdma_verbs_register(const vkrdma_verbs_device_t *device,
                                     const vkrdma_offer_t *offer, int rights);

/* The "try_register" of vkrdma_nic_ops_t. */
int vkrdma_verbs_try_register(const vkrdma_nic_t *nic,
                              const vkrdma_offer_t *offer);

/* Why a call returned NULL. Not every provider sets errno. */
static inline int vkrdma_verbs_errno(void)
{
    int error = errno;

    return (error != 0) ? error : EIO;
}

/* Where work requests find the first byte of a registered offer. */
static inline uint64_t vkrdma_verbs_iova(const vkrdma_offer_t *offer)
{
    return (offer->fd >= 0) ? offer->fd_offset : (uintptr_t)offer->address;
}

#endif
