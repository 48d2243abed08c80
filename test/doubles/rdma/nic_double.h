/*
 * What the NIC double offers to the Vulkan layer and to tests. They find it
 * with dlsym(), since it is preloaded or absent.
 *
 * The double refuses allocations whose size is NIC_DOUBLE_REFUSE_SIZE bytes: on
 * the device NIC_DOUBLE_REFUSE_DEVICE, or on all. With NIC_DOUBLE_MISPLACE set,
 * it registers the wrong pages for a range that starts past the first MiB.
 * NIC_DOUBLE_NO_ATOMICS refuses atomic access: "gpu" to GPU memory, "all" to
 * any, and "early" to a dma-buf before its fd is looked at, as EFA does.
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

    /* Registrations of dma-bufs and peer memory: now, and ever. */
    unsigned (*live)(void);
    unsigned (*total)(void);

    /* Make the completion queue that this thread polls next fail for good. */
    void (*break_queue)(void);
} nic_double_t;

static inline const nic_double_t *nic_double_find(void)
{
    return dlsym(RTLD_DEFAULT, "nic_double");
}

#endif
