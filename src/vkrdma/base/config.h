/*
 * The UCX_VK_RDMA_* settings. They hold for the whole process.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_BASE_CONFIG_H_
#define VKRDMA_BASE_CONFIG_H_

#include "base/base.h"

#include <ucs/config/types.h>
#include <ucs/memory/memory_type.h>

typedef struct vkrdma_config {
    char *device;
    ucs_on_off_auto_value_t cuda;
    uint64_t routes; /* VKRDMA_BIT(route) */
    int strict;
    int peer;
    ucs_memory_type_t mem_type;
    ucs_memory_type_t staged_mem_type;
    uint64_t engines; /* VKRDMA_BIT(engine) */
    size_t window_read_max;
    size_t window_write_max;
    size_t window_size;
    size_t stream_min;
    size_t pin_min;
    size_t pin_size;
    size_t bounce_size;
    int alias;
    unsigned long import_cache;
    double peer_timeout;
    int print_counters;
} vkrdma_config_t;

/* Valid once vkrdma_config_load() has succeeded. */
VKRDMA_PRIVATE extern vkrdma_config_t vkrdma_config;

/* Read the settings, once. Every entry point that needs them starts here. */
VKRDMA_PRIVATE ucs_status_t vkrdma_config_load(void);

#endif
