/*
 * A double of the CUDA driver. Device pointers are PROT_NONE addresses backed
 * by memfds, which other processes can import. Device 0 has the UUID of
 * Vulkan's first GPU; device 1 is a second GPU. Its settings:
 *
 *   CUDA_DOUBLE_VERSION=12000  lack what came after CUDA 12.0
 *   CUDA_DOUBLE_PEERS=none     the devices have no peer access
 *   CUDA_DOUBLE_PEERS=broken   they claim it, and corrupt what they copy
 *   CUDA_DOUBLE_TAKEN=N        another process has device N to itself
 *   CUDA_DOUBLE_SWITCH=y       a copy within a GPU waits for a context switch
 *   CUDA_DISABLE_PTX_JIT=1     compile no kernel, as with the real driver
 *
 * It interprets the PTX of a kernel that it is given. A test stands for the
 * application's own work by setting the two variables below.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef CUDA_DOUBLE_H_
#define CUDA_DOUBLE_H_

#include "../faults/faults.h"

#include <cuda.h>

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define DOUBLE_DEVICES 2
#define DOUBLE_PCI_BUS 0xc0 /* Of device 0 */
#define DOUBLE_PAGE    ((size_t)2 << 20)
#define DOUBLE_FD      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

#define DOUBLE_ROUND(_n, _unit) (((_n) + (_unit)-1) / (_unit) * (_unit))

/* Hold the driver's lock until the end of the block. */
#define DOUBLE_LOCK() \
    __attribute__((cleanup(double_unlock), unused)) int _held = double_lock()

/* Each check is also a place where a test can make the call fail. Asking about
 * a pointer is spared: only a driver that has not started fails that. */
#define DOUBLE_NEED(_condition, _error) \
    do { \
        if (((strcmp(__func__, "cuPointerGetAttributes") != 0) && \
             faults_strike(__func__)) || \
            !(_condition)) { \
            return CUDA_ERROR_##_error; \
        } \
    } while (0)

#define DOUBLE_VALID(_condition) DOUBLE_NEED(_condition, INVALID_VALUE)

/* For what a real driver would not report, or would not survive. */
#define DOUBLE_INSIST(_condition) \
    do { \
        if (!(_condition)) { \
            fprintf(stderr, "CUDA double: %s: false: %s\n", __func__, \
                    #_condition); \
            abort(); \
        } \
    } while (0)

/* Begin a call that needs a current context. */
#define DOUBLE_ENTER() \
    DOUBLE_LOCK(); \
    DOUBLE_NEED(double_context() != NULL, INVALID_CONTEXT)

/* A call that has nothing to do. */
#define DOUBLE_NOTHING(_name, ...) \
    CUresult _name(__VA_ARGS__) \
    { \
        return CUDA_SUCCESS; \
    }

struct CUctx_st {
    int device;
    unsigned flags;
    unsigned long long id; /* 0 while it is not active */
};

struct CUmemPoolHandle_st {
    int device;
    unsigned handle_types;
    int exported;
    unsigned devices; /* Those that have been given access */
};

typedef enum {
    DOUBLE_MALLOC,
    DOUBLE_POOL,
    DOUBLE_VMM,
    DOUBLE_MANAGED,
    DOUBLE_PINNED,
    DOUBLE_REGISTERED,
    DOUBLE_EXTERNAL,
    DOUBLE_IPC
} double_kind_t;

/* Physical memory; also a CUmemGenericAllocationHandle. */
typedef struct double_pages {
    unsigned references;
    unsigned long long id;
    int fd;
    size_t offset, size; /* In the file */
    char *bytes;
    CUmemAllocationProp properties;
} double_pages_t;

typedef struct double_mapping {
    double_kind_t kind;
    CUdeviceptr base;
    size_t size;
    char *bytes;
    double_pages_t *pages; /* NULL for registered memory */
    unsigned long long id;
    CUcontext context;
    int device;
    CUmemoryPool pool;
    unsigned access;
    unsigned devices; /* Those that have been given it */
    int sync_memops;
    pid_t owner; /* With its address there, for DOUBLE_IPC */
    CUdeviceptr owner_base;
    struct double_mapping *next;
} double_mapping_t;

/* Memory that work on a stream reads or writes. */
typedef struct double_use {
    CUstream stream;
    CUdeviceptr start, end;
    int writes, by_kernel;
} double_use_t;

/* All that a stream has been given up to some time. */
typedef struct double_point {
    CUstream stream;
    unsigned long long serial;
} double_point_t;

/* By the monotonic clock: until when a shader keeps the compute engine from
 * this process, and until when a kernel of its own runs. */
extern _Atomic double cuda_double_shader_end, cuda_double_kernel_end;

/* A test sets this for a kernel that is loaded lazily: until no stream is held,
 * no copy ends. */
extern atomic_int cuda_double_loading;

/* Calls that wait for held streams, and hold up the start of any copy. */
extern atomic_int double_copies_blocked;

int double_is_held(CUstream stream);
int double_copies_stall(void);
CUresult double_copy_later(CUdeviceptr dst, CUdeviceptr src, size_t size,
                           CUstream stream);

/* Without the lock. */
void double_wait_for_holds(int blocks_copies);

int double_lock(void);
void double_unlock(const int *held);
int double_started(void);
int double_setting_is(const char *name, const char *value);
unsigned long long double_new_id(void);

/* The thread's context, if it is active. */
CUcontext double_context(void);

/* New memory if "fd" is -1; otherwise that file's, which it takes over. */
double_pages_t *
double_pages_open(int device, int fd, size_t offset, size_t size);
void double_pages_put(double_pages_t *pages);

/* Map pages, taking over a reference: at "base", or at a new address. */
double_mapping_t *double_map(double_kind_t kind, double_pages_t *pages,
                             CUdeviceptr base, size_t size);
double_mapping_t *double_find(CUdeviceptr pointer);
double_mapping_t *double_mappings(void);
void double_unmap(double_mapping_t *mapping);

/* Finish the blocking copy that has returned early, if there is one. */
void double_drain(void);

/* How far a device makes a NIC's writes visible with no flush. */
CUGPUDirectRDMAWritesOrdering double_native_ordering(int device);

/* Whether a reader would miss what a NIC has written to a device's memory. */
int double_misses_nic_writes(int reader, int device);

/* Whether a kernel in the current context may use a mapping, or NULL. */
int double_kernel_may(const double_mapping_t *mapping, int writes);

/* A stream has been given work for the compute engine. */
void double_compute(CUstream stream);

void double_wait_for_kernel(void);

/* A call that spoils a capture, unless the thread's mode is relaxed. */
void double_disturb_capture(void);

/* Abort if a use races with an earlier one. */
void double_note_use(const double_use_t *use);

double_point_t double_point_of(CUstream stream);

/* A stream, or with NULL the host, has waited for a point. */
void double_await(double_point_t point, CUstream follower);

/* Copy between any addresses, across mappings. */
CUresult double_copy(CUdeviceptr dst, CUdeviceptr src, size_t size);

#endif
