/*
 * A queue pair connected to itself, with which a NIC copies local memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_NIC_LOOPBACK_H_
#define VKRDMA_NIC_LOOPBACK_H_

#include "nic/verbs.h"

typedef struct vkrdma_loopback {
    const vkrdma_verbs_device_t *device;
    struct ibv_cq *cq; /* NULL while it is closed */
    struct ibv_qp *qp;
    size_t max_length;  /* Of one work request */
    unsigned in_flight; /* Work requests */
    unsigned copies;    /* That those belong to */
    int failed;         /* It must be opened again */
} vkrdma_loopback_t;

/* A place in registered memory. */
typedef struct vkrdma_loopback_place {
    const struct ibv_mr *mr;
    uint64_t iova;
} vkrdma_loopback_place_t;

/* Each call that returns an int gives 0 or an errno value. */
int vkrdma_loopback_open(vkrdma_loopback_t *loopback,
                         const vkrdma_verbs_device_t *device);
void vkrdma_loopback_close(vkrdma_loopback_t *loopback);

/* Start a copy. EAGAIN means full for now. */
int vkrdma_loopback_post(vkrdma_loopback_t *loopback,
                         vkrdma_loopback_place_t dst,
                         vkrdma_loopback_place_t src, size_t length);

/* Count the oldest copies that have ended. Returns NULL, or why they failed. */
const char *
vkrdma_loopback_poll(vkrdma_loopback_t *loopback, unsigned *count_p);

#endif
