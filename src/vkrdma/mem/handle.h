/*
 * What another driver or process must know, beside an fd, to import a block.
 * This is a wire format: changing it needs a new VKRDMA_WIRE_VERSION.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_HANDLE_H_
#define VKRDMA_HANDLE_H_

#include "vkrdma.h"

typedef enum {
    VKRDMA_HANDLE_NONE,      /* The block cannot be shared */
    VKRDMA_HANDLE_VULKAN_FD, /* From vkGetMemoryFdKHR */
    VKRDMA_HANDLE_CUDA_FD,   /* From cuMemExportToShareableHandle */
    VKRDMA_HANDLE_CUDA_IPC,  /* A CUipcMemHandle in "cuda"; no fd */
    VKRDMA_HANDLE_CUDA_POOL, /* The pool's fd, and export data in "cuda" */
    VKRDMA_HANDLE_LAST
} vkrdma_handle_type_t;

/* The values of Vulkan's flags, for code that includes no Vulkan header. */
#define VKRDMA_HANDLE_VULKAN_OPAQUE_FD 0x001u
#define VKRDMA_HANDLE_VULKAN_DMA_BUF   0x200u

typedef struct vkrdma_handle_vulkan {
    uint8_t driver_uuid[VKRDMA_UUID_SIZE];
    uint32_t fd_type;         /* The handle type of the fd */
    uint32_t handle_types;    /* All that it was allocated for */
    uint32_t memory_type;     /* The exporter's index */
    uint32_t dedicated_usage; /* Of the buffer that it is dedicated to */
    uint64_t dedicated_size;  /* Of that buffer; 0 if not dedicated */
} vkrdma_handle_vulkan_t;

typedef struct vkrdma_handle {
    uint8_t gpu_uuid[VKRDMA_UUID_SIZE];
    uint64_t size;
    uint32_t type; /* vkrdma_handle_type_t */
    uint32_t kind; /* vkrdma_kind_t */
    union {
        uint8_t cuda[128]; /* Laid out by cuda/ */
        vkrdma_handle_vulkan_t vulkan;
    };
} vkrdma_handle_t;

#endif
