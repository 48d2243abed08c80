/*
 * libvkrdma: GPU memory as ordinary buffers for UCX and MPI. This header needs
 * no GPU header; vkrdma_vulkan.h and vkrdma_cuda.h add the drivers' own types.
 *
 * Every call is thread-safe. A call that fails logs one message through UCX
 * and leaves its outputs alone. Structures begin with a field_mask, which
 * names the optional fields that the caller has set, or wants filled.
 * Enumerations may gain values.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_H_
#define VKRDMA_H_

#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VKRDMA_API       __attribute__((visibility("default")))
#define VKRDMA_BIT(_i)   (UINT64_C(1) << (_i))
#define VKRDMA_UUID_SIZE 16
#define VKRDMA_ROUTE_MAX 8 /* Room for routes in arrays indexed by route */

/** What an address stands for. */
typedef enum vkrdma_kind {
    VKRDMA_KIND_HOST,          /**< Not GPU memory */
    VKRDMA_KIND_VULKAN,        /**< VkDeviceMemory */
    VKRDMA_KIND_CUDA_MALLOC,   /**< cuMemAlloc */
    VKRDMA_KIND_CUDA_POOL,     /**< Stream-ordered pool */
    VKRDMA_KIND_CUDA_VMM,      /**< cuMemCreate and cuMemMap */
    VKRDMA_KIND_CUDA_MANAGED,  /**< cuMemAllocManaged */
    VKRDMA_KIND_CUDA_PINNED,   /**< Page-locked host memory */
    VKRDMA_KIND_CUDA_EXTERNAL, /**< cuExternalMemoryGetMappedBuffer */
    VKRDMA_KIND_CUDA_ARRAY     /**< The mapped tiles of a sparse array */
} vkrdma_kind_t;

/** How an RDMA NIC reaches the memory, best first. */
typedef enum vkrdma_route {
    VKRDMA_ROUTE_CUDA_DMABUF,   /**< A dma-buf exported by CUDA */
    VKRDMA_ROUTE_VULKAN_DMABUF, /**< VK_EXT_external_memory_dma_buf */
    VKRDMA_ROUTE_RDMA_ADDRESS,  /**< The NIC registers the address itself */
    VKRDMA_ROUTE_STAGED         /**< Copied through host memory */
} vkrdma_route_t;

/** How another process on the node reaches the memory. */
typedef enum vkrdma_peer_route {
    VKRDMA_PEER_ROUTE_STAGED,   /**< Copied through host memory */
    VKRDMA_PEER_ROUTE_FD,       /**< Imported from a file descriptor */
    VKRDMA_PEER_ROUTE_CUDA_IPC, /**< cuIpcOpenMemHandle */
    VKRDMA_PEER_ROUTE_CUDA_POOL /**< cuMemPoolImportPointer */
} vkrdma_peer_route_t;

/** What moves the bytes when the library copies or reduces. */
typedef enum vkrdma_engine {
    VKRDMA_ENGINE_WINDOW, /**< The CPU, through a mapping of video memory */
    VKRDMA_ENGINE_QUEUE,  /**< A Vulkan transfer queue */
    VKRDMA_ENGINE_STREAM, /**< A CUDA stream */
    VKRDMA_ENGINE_NIC,    /**< An RDMA NIC, in loopback */
    VKRDMA_ENGINE_SHADER  /**< A Vulkan compute shader, which reduces and packs
                           */
} vkrdma_engine_t;

/** Totals of this process; see vkrdma_counter_read(). */
typedef enum vkrdma_counter {
    VKRDMA_COUNTER_WINDOW,        /**< Written by VKRDMA_ENGINE_WINDOW */
    VKRDMA_COUNTER_QUEUE,         /**< Written by VKRDMA_ENGINE_QUEUE */
    VKRDMA_COUNTER_STREAM,        /**< Written by VKRDMA_ENGINE_STREAM */
    VKRDMA_COUNTER_NIC,           /**< Written by VKRDMA_ENGINE_NIC */
    VKRDMA_COUNTER_BOUNCE,        /**< Of those, through a bounce buffer */
    VKRDMA_COUNTER_STAGED,        /**< Copied for UCX by the copy domain */
    VKRDMA_COUNTER_PEER,          /**< Put or got by the peer domain */
    VKRDMA_COUNTER_IMPORT,        /**< Allocations imported from peers */
    VKRDMA_COUNTER_CUDA_DMABUF,   /**< Offered to a NIC by that route */
    VKRDMA_COUNTER_VULKAN_DMABUF, /**< Offered to a NIC by that route */
    VKRDMA_COUNTER_RDMA_ADDRESS,  /**< Offered to a NIC by that route */
    VKRDMA_COUNTER_SHADER,        /**< Written by VKRDMA_ENGINE_SHADER */
    VKRDMA_COUNTER_REDUCE,        /**< Results of reductions on GPU memory */
    VKRDMA_COUNTER_HOST_REDUCE    /**< Of those, computed in host memory */
} vkrdma_counter_t;

/** The elements of a reduction. A pair is a value and then its index. */
typedef enum vkrdma_type {
    VKRDMA_TYPE_INT8,
    VKRDMA_TYPE_UINT8,
    VKRDMA_TYPE_INT16,
    VKRDMA_TYPE_UINT16,
    VKRDMA_TYPE_INT32,
    VKRDMA_TYPE_UINT32,
    VKRDMA_TYPE_INT64,
    VKRDMA_TYPE_UINT64,
    VKRDMA_TYPE_FLOAT,
    VKRDMA_TYPE_DOUBLE,
    VKRDMA_TYPE_FLOAT_COMPLEX,
    VKRDMA_TYPE_DOUBLE_COMPLEX,
    VKRDMA_TYPE_INT32_INT32, /**< A pair, as are the rest */
    VKRDMA_TYPE_FLOAT_INT32,
    VKRDMA_TYPE_FLOAT_FLOAT,
    VKRDMA_TYPE_DOUBLE_DOUBLE
} vkrdma_type_t;

/** What a reduction makes of two elements, a and b. */
typedef enum vkrdma_operator {
    VKRDMA_OPERATOR_SUM,    /**< For all but pairs; integers wrap around */
    VKRDMA_OPERATOR_PROD,   /**< The same */
    VKRDMA_OPERATOR_MIN,    /**< b < a ? b : a, for integers and reals */
    VKRDMA_OPERATOR_MAX,    /**< b > a ? b : a, for the same */
    VKRDMA_OPERATOR_LAND,   /**< For integers, as are the next five; 0 or 1 */
    VKRDMA_OPERATOR_LOR,    /**< 0 or 1 */
    VKRDMA_OPERATOR_LXOR,   /**< 0 or 1 */
    VKRDMA_OPERATOR_BAND,   /**< a & b */
    VKRDMA_OPERATOR_BOR,    /**< a | b */
    VKRDMA_OPERATOR_BXOR,   /**< a ^ b */
    VKRDMA_OPERATOR_MINLOC, /**< For pairs: a if its value is less, or else b;
                                 of equal values, with the lesser index */
    VKRDMA_OPERATOR_MAXLOC  /**< The same for the greater value */
} vkrdma_operator_t;

enum vkrdma_alloc_field {
    VKRDMA_ALLOC_FIELD_GPU    = 1u << 0,
    VKRDMA_ALLOC_FIELD_ROUTES = 1u << 1
};

typedef struct vkrdma_alloc_params {
    uint64_t field_mask; /**< Bits of enum vkrdma_alloc_field */
    size_t length;       /**< Required; above 0 */
    unsigned gpu;        /**< Index, as for vkrdma_gpu_query() */
    uint64_t routes;     /**< VKRDMA_BIT(route) of each acceptable route */
} vkrdma_alloc_params_t;

enum vkrdma_mem_attr_field {
    VKRDMA_MEM_ATTR_FIELD_KIND       = 1u << 0,
    VKRDMA_MEM_ATTR_FIELD_RANGE      = 1u << 1, /**< base, length */
    VKRDMA_MEM_ATTR_FIELD_GPU        = 1u << 2, /**< gpu_uuid, gpu_name */
    VKRDMA_MEM_ATTR_FIELD_ROUTE      = 1u << 3, /**< route, refusals */
    VKRDMA_MEM_ATTR_FIELD_PEER_ROUTE = 1u << 4,
    VKRDMA_MEM_ATTR_FIELD_ENGINES    = 1u << 5
};

/** Strings stay valid until the process ends. */
typedef struct vkrdma_mem_attr {
    uint64_t field_mask; /**< Bits of enum vkrdma_mem_attr_field */
    vkrdma_kind_t kind;
    void *base;    /**< Start of the region; NULL for the host */
    size_t length; /**< Of the region; 0 for the host */
    uint8_t gpu_uuid[VKRDMA_UUID_SIZE];
    const char *gpu_name;
    vkrdma_route_t route; /**< On a node with no NIC: what one would get */
    /** Cause and cure for each route better than "route", otherwise NULL */
    const char *refusals[VKRDMA_ROUTE_MAX];
    vkrdma_peer_route_t peer_route;
    /** VKRDMA_BIT(engine) of those that work. Asking tries each: it is slow. */
    uint64_t engines;
} vkrdma_mem_attr_t;

enum vkrdma_gpu_attr_field {
    VKRDMA_GPU_ATTR_FIELD_NAME       = 1u << 0,
    VKRDMA_GPU_ATTR_FIELD_UUID       = 1u << 1,
    VKRDMA_GPU_ATTR_FIELD_PCI        = 1u << 2,
    VKRDMA_GPU_ATTR_FIELD_IS_DEFAULT = 1u << 3
};

/** Strings stay valid until the process ends. */
typedef struct vkrdma_gpu_attr {
    uint64_t field_mask; /**< Bits of enum vkrdma_gpu_attr_field */
    const char *name;
    uint8_t uuid[VKRDMA_UUID_SIZE];
    const char *pci; /**< "0000:3b:00.0", or "" if it has no address */
    int is_default;  /**< vkrdma_alloc() uses this one */
} vkrdma_gpu_attr_t;

/** One entry for vkrdma_memcpy_list(). */
typedef struct vkrdma_copy {
    void *dst;
    const void *src;
    size_t length;
} vkrdma_copy_t;

/** For vkrdma_memcpy_strided(). A pitch is the bytes from one to the next. */
typedef struct vkrdma_strided_copy {
    void *dst;
    const void *src;
    size_t width;  /**< Bytes of a row */
    size_t rows;   /**< In a plane */
    size_t planes; /**< 1 for a copy in two dimensions */
    size_t dst_row_pitch;
    size_t src_row_pitch;
    size_t dst_plane_pitch; /**< Ignored for one plane */
    size_t src_plane_pitch; /**< Likewise */
} vkrdma_strided_copy_t;

/** Steps that a thread of the library works through, in the GPU's order. */
typedef struct vkrdma_sequence *vkrdma_sequence_h;

enum vkrdma_operation_field {
    VKRDMA_OPERATION_FIELD_CANCEL  = 1u << 0,
    VKRDMA_OPERATION_FIELD_RELEASE = 1u << 1
};

/**
 * Work for a sequence. Its functions must not block, nor call that sequence.
 * "start" and "test" return UCS_INPROGRESS, or how the operation has ended.
 */
typedef struct vkrdma_operation {
    uint64_t
            field_mask; /**< enum vkrdma_operation_field; others are required */
    void *arg;
    ucs_status_t (*start)(void *arg); /**< Called once in each run */
    ucs_status_t (*test)(void *arg);  /**< Called until it has ended */
    void (*cancel)(void *arg);        /**< Make it end soon */
    void (*release)(void *arg); /**< The last call, also if it is active */
} vkrdma_operation_t;

/**
 * Allocate Vulkan device memory on the default GPU (UCX_VK_RDMA_DEVICE), with
 * the best routes. The address is for UCX, MPI and this library: the CPU must
 * not read or write it. The contents are undefined, but never those of an
 * earlier buffer.
 *
 * @return UCS_ERR_NO_DEVICE without a Vulkan driver, UCS_ERR_NO_MEMORY when
 *         the GPU is full, UCS_ERR_EXCEEDS_LIMIT above the driver's largest
 *         allocation or near the process's limit of open files.
 */
VKRDMA_API ucs_status_t vkrdma_alloc(size_t length, void **address_p);

/**
 * vkrdma_alloc() with a choice of GPU and routes.
 *
 * @return UCS_ERR_UNSUPPORTED if none of the acceptable routes works.
 */
VKRDMA_API ucs_status_t vkrdma_alloc_with(const vkrdma_alloc_params_t *params,
                                          void **address_p);

/**
 * Free memory from vkrdma_alloc(); NULL is ignored. Keys to it stop working at
 * once. Copies that have started, here or in a peer, keep the memory alive
 * until they end, and never touch a later allocation. Staged transfers have no
 * such hold: the process ends if UCP has yet to read or write some bytes. So
 * complete the buffer's requests first.
 */
VKRDMA_API ucs_status_t vkrdma_free(void *address);

/**
 * Withdraw an address that a register call returned. The memory stays the
 * application's, so complete its transfers first: a copy in flight goes on, and
 * is reported by a warning. Memory that exports no fd must outlast that copy.
 */
VKRDMA_API ucs_status_t vkrdma_deregister(void *address);

/**
 * Blocking copy between any two of host, Vulkan and CUDA addresses. The GPU
 * must have finished with both ranges. Nothing is written if a range runs past
 * the end of its region (UCS_ERR_OUT_OF_RANGE), has been freed
 * (UCS_ERR_INVALID_ADDR), or overlaps the other in GPU memory
 * (UCS_ERR_INVALID_PARAM). A lost device gives UCS_ERR_IO_ERROR. Memory that
 * is not host-coherent is never copied through a mapping, so it needs no flush.
 */
VKRDMA_API ucs_status_t vkrdma_memcpy(void *dst, const void *src,
                                      size_t length);

/**
 * Many copies for the price of one: they run in any order, in as few GPU
 * submissions as possible. All ranges are checked before any is written.
 */
VKRDMA_API ucs_status_t vkrdma_memcpy_list(const vkrdma_copy_t *copies,
                                           size_t count);

/**
 * Blocking copy of evenly spaced rows, such as a column of a matrix or a face
 * of a grid, between any two of host, Vulkan and CUDA addresses. To pack or
 * unpack them, give one side a pitch equal to the width. No byte between the
 * rows is written. The two sides may overlap: the result is as if all of the
 * source had been read first. Bad ranges are refused as by vkrdma_memcpy().
 *
 * @return UCS_ERR_INVALID_PARAM if a side's own rows overlap, or if one of its
 *         planes begins before the last row of the previous one has ended.
 */
VKRDMA_API ucs_status_t
vkrdma_memcpy_strided(const vkrdma_strided_copy_t *copy);

/**
 * Blocking reduction: dst[i] = a[i] operator b[i], on the GPU if that is
 * faster. Each address may be the host's, Vulkan's or CUDA's, and dst may be a
 * or b. The bits are the same wherever it runs: IEEE 754's, rounded to nearest,
 * with denormals. A sum or product that is not a number is the positive quiet
 * NaN. Bad ranges are refused as by vkrdma_memcpy().
 *
 * @return UCS_ERR_INVALID_PARAM if the operator does not take the type.
 */
VKRDMA_API ucs_status_t vkrdma_reduce(void *dst, const void *a, const void *b,
                                      size_t count, vkrdma_type_t type,
                                      vkrdma_operator_t operation);

/**
 * Make a sequence. The program records a list of steps in it, and submits the
 * list. The steps then run in order on the sequence's own thread, which sleeps
 * while it has none. vkrdma_vulkan.h and vkrdma_cuda.h have the steps that wait
 * for the GPU and release it; vkrdma_mpi.h and vkrdma_ucp.h have transfers.
 */
VKRDMA_API ucs_status_t vkrdma_sequence_create(vkrdma_sequence_h *sequence_p);

/**
 * End a sequence; NULL is ignored. Steps that are pending are dropped, but each
 * semaphore gets its last value and each stream is released. Active operations
 * are cancelled, and given a second to end. No other thread may be in a call on
 * this sequence.
 */
VKRDMA_API void vkrdma_sequence_destroy(vkrdma_sequence_h sequence);

/**
 * Record a step that starts an operation, and does not wait for it. The
 * structure is copied. If this call fails, "release" is not called.
 */
VKRDMA_API ucs_status_t vkrdma_sequence_start(
        vkrdma_sequence_h sequence, const vkrdma_operation_t *operation);

/**
 * Record a step that waits for all the operations that have been started. A
 * step that signals or releases does that too, and so does the end of the list.
 */
VKRDMA_API ucs_status_t
vkrdma_sequence_wait_operations(vkrdma_sequence_h sequence);

/**
 * Have the steps that were recorded since the last submit run "times" times,
 * after all earlier ones, and return at once. If none have been recorded, the
 * last list runs again, and its semaphores' values go on rising.
 *
 * Once a step has failed, the sequence starts no more operations. It goes on
 * waiting for the GPU and releasing it, so that no queue hangs.
 */
VKRDMA_API ucs_status_t vkrdma_sequence_submit(vkrdma_sequence_h sequence,
                                               uint32_t times);

/**
 * Wait on the host until all submitted steps have run. It waits for at most
 * "seconds", which may be 0 or INFINITY.
 *
 * @return The sequence's first error, from then on; otherwise UCS_INPROGRESS if
 *         the time has run out.
 */
VKRDMA_API ucs_status_t vkrdma_sequence_synchronize(vkrdma_sequence_h sequence,
                                                    double seconds);

/**
 * Describe the memory at any address. An address that the library does not
 * know is VKRDMA_KIND_HOST.
 *
 * @return UCS_ERR_INVALID_ADDR for an address that has been freed,
 *         UCS_ERR_IO_ERROR for one whose device is lost.
 */
VKRDMA_API ucs_status_t vkrdma_query(const void *address,
                                     vkrdma_mem_attr_t *attr);

/** Count the GPUs that Vulkan offers; 0 without a driver. */
VKRDMA_API ucs_status_t vkrdma_gpu_count(unsigned *count_p);

/** Describe the GPU at an index below vkrdma_gpu_count(). */
VKRDMA_API ucs_status_t vkrdma_gpu_query(unsigned index,
                                         vkrdma_gpu_attr_t *attr);

/** Read a counter. Either output may be NULL. */
VKRDMA_API ucs_status_t vkrdma_counter_read(vkrdma_counter_t counter,
                                            uint64_t *operations_p,
                                            uint64_t *bytes_p);

/** Names, as in messages and settings; "unknown" for any other value. */
VKRDMA_API const char *vkrdma_kind_name(vkrdma_kind_t kind);
VKRDMA_API const char *vkrdma_route_name(vkrdma_route_t route);
VKRDMA_API const char *vkrdma_peer_route_name(vkrdma_peer_route_t route);
VKRDMA_API const char *vkrdma_engine_name(vkrdma_engine_t engine);
VKRDMA_API const char *vkrdma_counter_name(vkrdma_counter_t counter);

/** The library's version, such as "1.0.0". */
VKRDMA_API const char *vkrdma_version(void);

#ifdef __cplusplus
}
#endif

#endif
