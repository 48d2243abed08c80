/*
 * What the NIC double offers to the Vulkan layer and to tests. They find it
 * with dlsym(), since it is preloaded or absent.
 *
 * The double always keeps two rules of mlx5: it offers on-demand paging, which
 * it refuses for GPU memory; and on a queue pair that signals all requests, the
 * CPU stores the bytes of a small read. Its settings:
 *
 *   NIC_DOUBLE_REFUSE_SIZE=N    refuse allocations of N bytes
 *   NIC_DOUBLE_REFUSE_DEVICE=D  on that device only
 *   NIC_DOUBLE_MISPLACE=1       register the wrong pages past the first MiB
 *   NIC_DOUBLE_NO_ATOMICS=gpu   refuse atomic access to GPU memory
 *   NIC_DOUBLE_NO_ATOMICS=all   to any, before an fd is looked at, as EFA does
 *   NIC_DOUBLE_NO_RC=1          offer no reliable connections, as EFA does
 *   NIC_DOUBLE_DRIVER_FILE=F    F exists, as a peer-memory driver's file does
 *   NIC_DOUBLE_DIRECT=D,...     rxeN is a Direct NIC of the CUDA double's GPU N
 *   NIC_DOUBLE_DIRECT_FAILS=1   but that GPU's driver refuses it
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef NIC_DOUBLE_H_
#define NIC_DOUBLE_H_

#include <dlfcn.h>
#include <stddef.h>

typedef struct nic_double {
    /* As a peer-memory driver: "address" stands for the pages at "host". */
    void (*add_peer_memory)(void *address, void *host, size_t size);
    void (*remove_peer_memory)(void *address);

    /* As a GPU's driver: only its Direct NIC may attach to this dma-buf. */
    void (*map_by_pcie)(int fd, int gpu_bus);

    /* Registrations of dma-bufs and peer memory: now, ever, and ever through a
     * Direct NIC's own link. */
    unsigned (*live)(void);
    unsigned (*total)(void);
    unsigned (*direct)(void);

    /* Make the next completion queues that this thread polls fail for good. */
    void (*break_queues)(unsigned count);

    /* Give this thread no new completion queue, with this errno; 0 ends it. */
    void (*refuse_queues)(int error);
} nic_double_t;

static inline const nic_double_t *nic_double_find(void)
{
    return dlsym(RTLD_DEFAULT, "nic_double");
}

#endif
