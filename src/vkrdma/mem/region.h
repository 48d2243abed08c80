/*
 * The region table: which addresses of this process stand for which blocks.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_REGION_H_
#define VKRDMA_REGION_H_

#include "base/shard_lock.h"
#include "mem/arena.h"
#include "mem/heap.h"

#include <ucs/datastruct/pgtable.h>

typedef enum {
    VKRDMA_REGION_ALLOCATED,  /* Ends with vkrdma_free() */
    VKRDMA_REGION_REGISTERED, /* Ends with vkrdma_deregister() */
    VKRDMA_REGION_BUFFER,     /* Ends with the VkBuffer made for it */
    VKRDMA_REGION_LAYER,   /* Ends once it is abandoned and has no requests */
    VKRDMA_REGION_DETECTED /* Ends when its driver finds it gone */
} vkrdma_region_origin_t;

typedef struct vkrdma_region_params {
    vkrdma_block_t *block; /* The region takes its own reference */
    size_t offset;
    size_t length;
    /* A multiple of 16; or NULL to have one reserved */
    void *address;
    vkrdma_region_origin_t origin;
    int continues; /* A range may run on into the next one */
} vkrdma_region_params_t;

/* Constant once published. */
typedef struct vkrdma_region {
    ucs_pgt_region_t super;
    atomic_uint refcount;
    void *address;
    size_t length;
    vkrdma_block_t *block;
    size_t offset;
    vkrdma_region_origin_t origin;
    int continues;
    int reserved;               /* The address is from the arena, */
    vkrdma_arena_range_t range; /* as this */
    atomic_int offered;         /* A NIC may have registered it */
    vkrdma_room_t room;   /* Its slab is NULL unless it is from the heap */
    atomic_uint copies;   /* In flight, if it is REGISTERED */
    atomic_int joined;    /* A range has run on into it, or out of it */
    atomic_int abandoned; /* The program has freed its memory, if it is LAYER */
    atomic_int retired;
    uint64_t serial;      /* Its place among those outside the arena, from 1 */
    atomic_uint requests; /* Left to whoever knows which of them name it */
    ucs_list_link_t keys; /* Left to whoever makes keys to it */
} vkrdma_region_t;

/* Told of each region, with no lock of the table held. */
typedef struct vkrdma_region_listener {
    void (*published)(vkrdma_region_t *region); /* Optional */
    void (*retired)(vkrdma_region_t *region);
    struct vkrdma_region_listener *next;
} vkrdma_region_listener_t;

/* Listen for the rest of the process's life. */
VKRDMA_PRIVATE void vkrdma_region_listen(vkrdma_region_listener_t *listener);

/* Add a region, as the last step of vkrdma_publish(). */
ucs_status_t vkrdma_region_add(const vkrdma_region_params_t *params,
                               vkrdma_region_t **region_p);

/* Withdraw a region that the caller holds. Returns 0 if it already was. */
VKRDMA_PRIVATE int vkrdma_region_retire(vkrdma_region_t *region);

/* Retire the region that starts at an address, if it has this origin. */
ucs_status_t
vkrdma_region_release(void *address, vkrdma_region_origin_t origin);

/* Call "visit", with no lock held, on each region that overlaps a range. */
VKRDMA_PRIVATE void
vkrdma_region_foreach(const void *address, size_t length,
                      void (*visit)(vkrdma_region_t *region, void *arg),
                      void *arg);

/* Retire the DETECTED regions that overlap a range, whose memory is gone. */
void vkrdma_region_retire_detected(const void *address, size_t length);

/* 0 while there has been no region and CUDA is not installed; then 1 for good.
 * It counts only after a first vkrdma_region_get(), which looks for CUDA. */
VKRDMA_PRIVATE extern atomic_int vkrdma_region_possible;

/* How many regions there have been outside the arena. A driver chooses their
 * addresses, and may give one to a new buffer as soon as it is freed. */
VKRDMA_PRIVATE extern _Atomic uint64_t vkrdma_region_serial;

/* Set in the child of a fork, if the parent had published a region. */
extern int vkrdma_region_inherited;

/* Fails, with a message, in such a child. */
ucs_status_t vkrdma_region_check_process(void);

/* Whether an address was given out by the library, not found by a driver. */
VKRDMA_PRIVATE int vkrdma_region_is_ours(const void *address);

/* A reference to the region at an address, asking the drivers if need be.
 * UCS_ERR_NO_ELEM for host memory; UCS_ERR_INVALID_ADDR for an address of the
 * arena that is in no region. Logs neither. */
VKRDMA_PRIVATE ucs_status_t vkrdma_region_get(const void *address,
                                              vkrdma_region_t **region_p);

/* vkrdma_region_get() for a range. *end_p gets the end of the last region that
 * it touches. UCS_ERR_OUT_OF_RANGE if the regions end before it does, and
 * UCS_ERR_IO_ERROR if their device is lost. Logs every result but UCS_OK and
 * UCS_ERR_NO_ELEM. */
VKRDMA_PRIVATE ucs_status_t vkrdma_region_get_range(const void *address,
                                                    size_t length,
                                                    vkrdma_region_t **region_p,
                                                    void **end_p);

/* Retire the regions that were joined to this one, if their memory is gone. */
VKRDMA_PRIVATE void vkrdma_region_check_joined(const vkrdma_region_t *region);

/* For the shortest paths: the region of the arena that holds a whole range, or
 * NULL. It takes no reference. The region stays until the caller unlocks
 * *shard_p, which it must do before it blocks or uses the table again. */
VKRDMA_PRIVATE const vkrdma_region_t *
vkrdma_region_peek(const void *address, size_t length,
                   vkrdma_shard_t **shard_p);

/* Log that a range runs past "end", and return the status for that. */
ucs_status_t
vkrdma_region_overrun(const void *address, size_t length, const void *end);

/* Whether "requests" must count the open requests that name it. */
static inline int vkrdma_region_counts_requests(const vkrdma_region_t *region)
{
    return !region->reserved || (region->origin == VKRDMA_REGION_LAYER);
}

/* Whether its memory went with a lost device. */
static inline int vkrdma_region_is_lost(const vkrdma_region_t *region)
{
    return region->block->gpu->lost &&
           (region->block->kind == VKRDMA_KIND_VULKAN);
}

static inline vkrdma_region_t *vkrdma_region_hold(vkrdma_region_t *region)
{
    atomic_fetch_add_explicit(&region->refcount, 1, memory_order_relaxed);
    return region;
}

VKRDMA_PRIVATE void vkrdma_region_put(vkrdma_region_t *region);

/* A copy holds its spans until it ends, so that their memory gets no new owner.
 */
static inline void vkrdma_span_hold(const vkrdma_span_t *span)
{
    if (span->block != NULL) {
        vkrdma_block_hold(span->block);
    }
    if (span->region != NULL) {
        vkrdma_region_hold(span->region);
    }
    if (span->copies != NULL) {
        ++*span->copies;
    }
}

static inline void vkrdma_span_put(const vkrdma_span_t *span)
{
    /* First, since the region or the block keeps the count's memory */
    if (span->copies != NULL) {
        --*span->copies;
    }
    if (span->region != NULL) {
        vkrdma_region_put(span->region);
    }
    vkrdma_block_put(span->block);
}

/* Where an address of the region lies in its block. */
static inline size_t
vkrdma_region_offset(const vkrdma_region_t *region, const void *address)
{
    return region->offset + UCS_PTR_BYTE_DIFF(region->address, address);
}

/* Take one from "requests"; true if it was the last. */
static inline int vkrdma_region_end_request(vkrdma_region_t *region)
{
    const int is_last = (--region->requests == 0);

    if (is_last && region->abandoned) {
        (void)vkrdma_region_retire(region);
    }
    return is_last;
}

#endif
