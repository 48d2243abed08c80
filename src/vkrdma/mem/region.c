/*
 * Publishing, finding and retiring regions.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mem/region.h"

#include "mem/driver.h"

#include <stdlib.h>

static struct {
    vkrdma_shard_lock_t lock;
    ucs_pgtable_t pages;
    atomic_uint outside; /* Regions not in the arena */
    vkrdma_region_listener_t *_Atomic listeners;
} vkrdma_regions;

atomic_int vkrdma_region_possible;
_Atomic uint64_t vkrdma_region_serial;
int vkrdma_region_inherited;

static ucs_pgt_dir_t *vkrdma_region_dir_alloc(const ucs_pgtable_t *pages)
{
    return malloc(sizeof(ucs_pgt_dir_t));
}

static void
vkrdma_region_dir_release(const ucs_pgtable_t *pages, ucs_pgt_dir_t *dir)
{
    free(dir);
}

UCS_STATIC_INIT
{
    (void)ucs_pgtable_init(&vkrdma_regions.pages, vkrdma_region_dir_alloc,
                           vkrdma_region_dir_release);
}

/* The child shares the memory with its parent, but has no working device. */
static void vkrdma_region_in_child(void)
{
    vkrdma_gpu_t *gpu;
    unsigned i;

    vkrdma_region_inherited = 1;
    for (i = 0; (gpu = vkrdma_gpu_at(i)) != NULL; ++i) {
        gpu->lost = 1;
    }
}

static void vkrdma_region_watch_forks(void)
{
    (void)pthread_atfork(NULL, NULL, vkrdma_region_in_child);
}

ucs_status_t vkrdma_region_check_process(void)
{
    return vkrdma_region_inherited ?
                   vkrdma_fail(UCS_ERR_UNSUPPORTED,
                               "the child of a fork cannot use GPU memory: "
                               "call exec, or fork before the first buffer is "
                               "made") :
                   UCS_OK;
}

void vkrdma_region_listen(vkrdma_region_listener_t *listener)
{
    vkrdma_shard_lock_write(&vkrdma_regions.lock);
    listener->next           = vkrdma_regions.listeners;
    vkrdma_regions.listeners = listener;
    vkrdma_shard_unlock_write(&vkrdma_regions.lock);
}

void vkrdma_region_put(vkrdma_region_t *region)
{
    if (atomic_fetch_sub(&region->refcount, 1) != 1) {
        return;
    }

    if (region->reserved) {
        vkrdma_arena_release(&region->range);
    }
    if (region->room.slab != NULL) {
        vkrdma_heap_give(&region->room);
    }
    vkrdma_block_put(region->block);
    free(region);
}

static void vkrdma_region_note_overlap(const ucs_pgtable_t *pages,
                                       ucs_pgt_region_t *region, void *arg)
{
    *(ucs_status_t *)arg = UCS_ERR_ALREADY_EXISTS;
}

static ucs_status_t vkrdma_region_insert(vkrdma_region_t *region)
{
    ucs_status_t status = UCS_OK;

    region->super.start = (uintptr_t)region->address;
    region->super.end   = vkrdma_align_up(region->super.start + region->length,
                                          UCS_PGT_ADDR_ALIGN);

    vkrdma_shard_lock_write(&vkrdma_regions.lock);
    ucs_pgtable_search_range(&vkrdma_regions.pages, region->super.start,
                             region->super.end - 1, vkrdma_region_note_overlap,
                             &status);
    if (status == UCS_OK) {
        status = ucs_pgtable_insert(&vkrdma_regions.pages, &region->super);
    }
    if (status == UCS_OK) {
        vkrdma_region_hold(region);
        vkrdma_regions.outside += !region->reserved;
    }
    vkrdma_shard_unlock_write(&vkrdma_regions.lock);

    if ((status != UCS_OK) && (region->origin != VKRDMA_REGION_DETECTED)) {
        vkrdma_error("cannot register %zu bytes at %p: %s; register each "
                     "allocation once",
                     region->length, region->address,
                     ucs_status_string(status));
    }
    return status;
}

ucs_status_t vkrdma_region_add(const vkrdma_region_params_t *params,
                               vkrdma_region_t **region_p)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ucs_status_t status        = UCS_OK;
    const vkrdma_region_listener_t *listener;
    vkrdma_region_t *region;

    pthread_once(&once, vkrdma_region_watch_forks);
    region = calloc(1, sizeof(*region));
    if (region == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a region");
    }

    region->refcount  = 1;
    region->address   = params->address;
    region->length    = params->length;
    region->block     = vkrdma_block_hold(params->block);
    region->offset    = params->offset;
    region->origin    = params->origin;
    region->continues = params->continues;
    ucs_list_head_init(&region->keys);

    if (region->address == NULL) {
        /* A NIC wants an address and its dma-buf offset alike within a page. */
        status           = vkrdma_arena_reserve(&region->range, region->offset,
                                                region->length, &region->address);
        region->reserved = (status == UCS_OK);
    } else {
        region->serial = ++vkrdma_region_serial;
    }
    if (status == UCS_OK) {
        status = vkrdma_region_insert(region);
    }
    if (status != UCS_OK) {
        vkrdma_region_put(region);
        return status;
    }

    vkrdma_region_possible     = 1;
    region->block->gpu->in_use = 1;
    for (listener = vkrdma_regions.listeners; listener != NULL;
         listener = listener->next) {
        if (listener->published != NULL) {
            listener->published(region);
        }
    }

    *region_p = region;
    return UCS_OK;
}

int vkrdma_region_retire(vkrdma_region_t *region)
{
    const vkrdma_region_listener_t *listener;
    int was_live;

    vkrdma_shard_lock_write(&vkrdma_regions.lock);
    was_live = !atomic_exchange(&region->retired, 1);
    if (was_live) {
        (void)ucs_pgtable_remove(&vkrdma_regions.pages, &region->super);
        vkrdma_regions.outside -= !region->reserved;
    }
    vkrdma_shard_unlock_write(&vkrdma_regions.lock);
    if (!was_live) {
        return 0;
    }

    for (listener = vkrdma_regions.listeners; listener != NULL;
         listener = listener->next) {
        listener->retired(region);
    }

    vkrdma_region_put(region);
    return 1;
}

static UCS_F_ALWAYS_INLINE int
vkrdma_region_has(const vkrdma_region_t *region, const void *address)
{
    return (region != NULL) &&
           (((uintptr_t)address - (uintptr_t)region->address) < region->length);
}

/* A message looks its address up twice, so the last few hits come first. */
static UCS_F_ALWAYS_INLINE vkrdma_region_t *
vkrdma_region_find(vkrdma_shard_t *shard, const void *address)
{
    const size_t count = ucs_static_array_size(shard->recent);
    vkrdma_region_t *region;
    size_t i;

    for (i = 0; i < count; ++i) {
        if (vkrdma_region_has(shard->recent[i], address)) {
            return shard->recent[i];
        }
    }

    region = (vkrdma_region_t *)ucs_pgtable_lookup(&vkrdma_regions.pages,
                                                   (uintptr_t)address);
    if (!vkrdma_region_has(region, address)) {
        return NULL;
    }

    for (i = count - 1; i > 0; --i) {
        shard->recent[i] = shard->recent[i - 1];
    }
    shard->recent[0] = region;
    return region;
}

static UCS_F_ALWAYS_INLINE vkrdma_region_t *
vkrdma_region_lookup(const void *address)
{
    vkrdma_shard_t *shard   = vkrdma_shard_lock_read(&vkrdma_regions.lock);
    vkrdma_region_t *region = vkrdma_region_find(shard, address);

    if (region != NULL) {
        vkrdma_region_hold(region);
    }
    vkrdma_shard_unlock(shard);
    return region;
}

const vkrdma_region_t *
vkrdma_region_peek(const void *address, size_t length, vkrdma_shard_t **shard_p)
{
    const vkrdma_region_t *region;

    if (vkrdma_arena_find(address) == NULL) {
        return NULL;
    }

    *shard_p = vkrdma_shard_lock_read(&vkrdma_regions.lock);
    region   = vkrdma_region_find(*shard_p, address);
    if (ucs_likely(region != NULL) &&
        (length <=
         (region->length - UCS_PTR_BYTE_DIFF(region->address, address)))) {
        return region;
    }

    vkrdma_shard_unlock(*shard_p);
    return NULL;
}

ucs_status_t vkrdma_region_release(void *address, vkrdma_region_origin_t origin)
{
    static const char *const cures[] = {
            [VKRDMA_REGION_ALLOCATED]  = "vkrdma_free",
            [VKRDMA_REGION_REGISTERED] = "vkrdma_deregister",
            [VKRDMA_REGION_BUFFER]     = "vkrdma_vk_buffer_destroy",
            [VKRDMA_REGION_LAYER]      = "vkFreeMemory",
            [VKRDMA_REGION_DETECTED]   = "CUDA's own call",
    };
    ucs_status_t status = UCS_OK;
    vkrdma_region_t *region;

    /* A child that tidies up at exit leaves its parent's memory alone. */
    if (vkrdma_region_inherited) {
        return UCS_OK;
    }

    region = vkrdma_region_lookup(address);
    if (region == NULL) {
        return vkrdma_fail(UCS_ERR_INVALID_ADDR,
                           "%s: unknown address %p: pass one that this library "
                           "returned, once",
                           cures[origin], address);
    }

    if (region->address != address) {
        status = vkrdma_fail(UCS_ERR_INVALID_ADDR,
                             "%s: %p is inside a region: pass its start, %p",
                             cures[origin], address, region->address);
    } else if (region->origin != origin) {
        status = vkrdma_fail(UCS_ERR_INVALID_PARAM,
                             "%s cannot release %p: use %s", cures[origin],
                             address, cures[region->origin]);
    } else if (!vkrdma_region_retire(region)) {
        status = vkrdma_fail(UCS_ERR_INVALID_ADDR,
                             "%s: two threads released %p: release it once",
                             cures[origin], address);
    } else if ((origin == VKRDMA_REGION_REGISTERED) && (region->copies != 0)) {
        vkrdma_warn("%p is deregistered during a copy, which may still read or "
                    "write its memory: complete its transfers first",
                    address);
    }

    vkrdma_region_put(region);
    return status;
}

typedef struct {
    vkrdma_region_t **regions; /* NULL to count them */
    size_t count;
} vkrdma_region_set_t;

static void vkrdma_region_collect(const ucs_pgtable_t *pages,
                                  ucs_pgt_region_t *region, void *arg)
{
    vkrdma_region_set_t *set = arg;

    if (set->regions != NULL) {
        set->regions[set->count] = vkrdma_region_hold(
                (vkrdma_region_t *)region);
    }
    ++set->count;
}

void vkrdma_region_foreach(const void *address, size_t length,
                           void (*visit)(vkrdma_region_t *region, void *arg),
                           void *arg)
{
    uintptr_t start = (uintptr_t)address;
    /* The page table's search does not end if it is given the very top. */
    uintptr_t last = start + ucs_min(length - 1, (UINTPTR_MAX / 2) - start);
    vkrdma_region_set_t set = {NULL, 0};
    vkrdma_shard_t *shard;
    size_t i;

    if (length == 0) {
        return;
    }

    shard = vkrdma_shard_lock_read(&vkrdma_regions.lock);
    ucs_pgtable_search_range(&vkrdma_regions.pages, start, last,
                             vkrdma_region_collect, &set);
    set.regions = calloc(set.count + 1, sizeof(vkrdma_region_t *));
    set.count   = 0;
    if (set.regions == NULL) {
        vkrdma_error("no host memory to list the regions");
    } else {
        ucs_pgtable_search_range(&vkrdma_regions.pages, start, last,
                                 vkrdma_region_collect, &set);
    }
    vkrdma_shard_unlock(shard);

    for (i = 0; i < set.count; ++i) {
        visit(set.regions[i], arg);
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the set holds it */
        vkrdma_region_put(set.regions[i]);
    }
    free(set.regions);
}

static void vkrdma_region_retire_if_detected(vkrdma_region_t *region, void *arg)
{
    if (region->origin == VKRDMA_REGION_DETECTED) {
        (void)vkrdma_region_retire(region);
    }
}

void vkrdma_region_retire_detected(const void *address, size_t length)
{
    vkrdma_region_foreach(address, length, vkrdma_region_retire_if_detected,
                          NULL);
}

int vkrdma_region_is_ours(const void *address)
{
    vkrdma_region_t *region;
    int ours;

    if (vkrdma_arena_find(address) != NULL) {
        return 1;
    }

    region = (vkrdma_regions.outside != 0) ? vkrdma_region_lookup(address) :
                                             NULL;
    if (region == NULL) {
        return 0;
    }

    ours = (region->origin != VKRDMA_REGION_DETECTED);
    vkrdma_region_put(region);
    return ours;
}

ucs_status_t vkrdma_region_get(const void *address, vkrdma_region_t **region_p)
{
    const vkrdma_driver_t *cuda = vkrdma_drivers[VKRDMA_DRIVER_CUDA];
    int in_arena                = (vkrdma_arena_find(address) != NULL);
    vkrdma_region_t *region     = NULL;
    ucs_status_t status;

    if (in_arena || (vkrdma_regions.outside != 0)) {
        region = vkrdma_region_lookup(address);
    }

    if ((region != NULL) && (region->origin != VKRDMA_REGION_DETECTED)) {
        *region_p = region;
        return UCS_OK;
    }

    if (in_arena) {
        return UCS_ERR_INVALID_ADDR;
    }

    status = ((cuda != NULL) && (cuda->detect != NULL)) ?
                     cuda->detect(address, region, region_p) :
                     UCS_ERR_NO_ELEM;
    if (region != NULL) {
        vkrdma_region_put(region);
    }
    return status;
}

ucs_status_t
vkrdma_region_overrun(const void *address, size_t length, const void *end)
{
    return vkrdma_fail(UCS_ERR_OUT_OF_RANGE,
                       "%zu bytes at %p run past the end of their region, at "
                       "%p: pass at most %td",
                       length, address, end, UCS_PTR_BYTE_DIFF(address, end));
}

/* Move *end_p, the end of a region, over the regions that continue it. */
static void vkrdma_region_extend(vkrdma_region_t *first, const void *address,
                                 size_t length, void **end_p)
{
    vkrdma_region_t *next;
    int continues = 1;

    while (continues && ((size_t)UCS_PTR_BYTE_DIFF(address, *end_p) < length) &&
           (vkrdma_region_get(*end_p, &next) == UCS_OK)) {
        first->joined = next->joined = 1;
        continues                    = next->continues;
        *end_p = UCS_PTR_BYTE_OFFSET(next->address, next->length);
        vkrdma_region_put(next);
    }
}

static void vkrdma_region_check_side(const vkrdma_region_t *region, int upward)
{
    uintptr_t next = (uintptr_t)region->address +
                     (upward ? region->length : (size_t)-1);
    vkrdma_region_t *known, *current;
    int joined = region->joined;

    while (joined && ((known = vkrdma_region_lookup((void *)next)) != NULL)) {
        joined = known->joined;
        if (joined && (vkrdma_region_get((void *)next, &current) == UCS_OK)) {
            vkrdma_region_put(current);
        }

        next = (uintptr_t)known->address +
               (upward ? known->length : (size_t)-1);
        vkrdma_region_put(known);
    }
}

void vkrdma_region_check_joined(const vkrdma_region_t *region)
{
    vkrdma_region_check_side(region, 0);
    vkrdma_region_check_side(region, 1);
}

ucs_status_t vkrdma_region_get_range(const void *address, size_t length,
                                     vkrdma_region_t **region_p, void **end_p)
{
    vkrdma_region_t *region;
    ucs_status_t status;
    void *end;

    status = vkrdma_region_get(address, &region);
    if (ucs_unlikely(status == UCS_ERR_INVALID_ADDR)) {
        return vkrdma_fail(status,
                           "unknown address %p: it was freed, or lies past the "
                           "end of its region; use a live address",
                           address);
    } else if (status != UCS_OK) {
        return status;
    }

    if (ucs_unlikely(vkrdma_region_is_lost(region))) {
        vkrdma_region_put(region);
        return vkrdma_region_inherited ?
                       vkrdma_region_check_process() :
                       vkrdma_fail(
                               UCS_ERR_IO_ERROR,
                               "the device of %p is lost, and its memory with "
                               "it: "
                               "free the memory, and start the process again",
                               address);
    }

    end = UCS_PTR_BYTE_OFFSET(region->address, region->length);
    if (region->continues) {
        vkrdma_region_extend(region, address, length, &end);
    }

    if (ucs_unlikely((size_t)UCS_PTR_BYTE_DIFF(address, end) < length)) {
        vkrdma_region_put(region);
        return vkrdma_region_overrun(address, length, end);
    }

    *region_p = region;
    *end_p    = end;
    return UCS_OK;
}
