/*
 * Slabs, by class of size. A driver may round each allocation up to 2 MiB and
 * spend fds on it, but takes a block back only as a whole. So small buffers
 * share the smallest block, and a large one has its own; only when blocks grow
 * many do they grow large. A class gets a new slab only when all are full.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mem/heap.h"

#include "base/fds.h"
#include "mem/driver.h"

#include <stdlib.h>

#define VKRDMA_SLAB_MIN (2 * UCS_MBYTE)
#define VKRDMA_SLAB_MAX (256 * UCS_MBYTE)

/* The small classes are the powers of two from 256 bytes, which is enough for
 * any buffer's alignment, to 1 MiB. Then come four to each power, to 128 MiB,
 * and one for all the rest. */
#define VKRDMA_HEAP_MIN_BITS   8
#define VKRDMA_HEAP_SMALL_BITS 20
#define VKRDMA_HEAP_LARGE_BITS 27
#define VKRDMA_HEAP_STEPS      4
#define VKRDMA_HEAP_SMALL_CLASSES \
    (VKRDMA_HEAP_SMALL_BITS - VKRDMA_HEAP_MIN_BITS + 1)
#define VKRDMA_HEAP_CLASSES \
    (VKRDMA_HEAP_SMALL_CLASSES + 1 + \
     (VKRDMA_HEAP_STEPS * (VKRDMA_HEAP_LARGE_BITS - VKRDMA_HEAP_SMALL_BITS)))

/* Blocks are many from this fraction of "ulimit -n", or from this number. */
#define VKRDMA_HEAP_FD_SHARE    16
#define VKRDMA_HEAP_MANY_BLOCKS 1024u

/* Slabs are sorted into so many degrees of fullness. */
#define VKRDMA_HEAP_BINS 4

typedef struct {
    ucs_list_link_t bins[VKRDMA_HEAP_BINS]; /* Partly used, emptiest first */
    vkrdma_slab_t *spare;                   /* An empty one, or NULL */
    atomic_size_t used;                     /* Places */
} vkrdma_heap_class_t;

struct vkrdma_slab {
    vkrdma_block_t *block;
    vkrdma_heap_class_t *class;
    ucs_list_link_t link;
    size_t place_size;
    size_t count;
    /* The free places, oldest first: a ring that counts up for ever */
    size_t taken, given;
    uint32_t places[];
};

/* Never held across a call to a driver. */
static vkrdma_lock_t vkrdma_heap_lock = VKRDMA_LOCK(LEAF);
static atomic_uint vkrdma_heap_blocks;

/* The classes of each GPU and set of required routes, made on first use */
static vkrdma_heap_class_t
        *vkrdma_heaps[VKRDMA_GPU_MAX][VKRDMA_BIT(VKRDMA_ROUTE_LAST)];

/* The index of a length's class, and the size of that class's places. */
static unsigned vkrdma_heap_classify(size_t length, size_t *size_p)
{
    unsigned bits = 64 - __builtin_clzll((length - 1) |
                                         UCS_MASK(VKRDMA_HEAP_MIN_BITS));
    size_t step;

    if (bits <= VKRDMA_HEAP_SMALL_BITS) {
        *size_p = UCS_BIT(bits);
        return bits - VKRDMA_HEAP_MIN_BITS;
    } else if (bits > VKRDMA_HEAP_LARGE_BITS) {
        *size_p = length;
        return VKRDMA_HEAP_CLASSES - 1;
    }

    step    = UCS_BIT(bits - 1) / VKRDMA_HEAP_STEPS;
    *size_p = vkrdma_align_up(length, step);
    return VKRDMA_HEAP_SMALL_CLASSES +
           (VKRDMA_HEAP_STEPS * (bits - VKRDMA_HEAP_SMALL_BITS - 1)) +
           ((*size_p / step) - VKRDMA_HEAP_STEPS - 1);
}

/* Called with the lock. */
static vkrdma_heap_class_t *
vkrdma_heap_class(const vkrdma_gpu_t *gpu, uint64_t routes, unsigned index)
{
    vkrdma_heap_class_t **heap = &vkrdma_heaps[gpu->index][routes];
    unsigned i, bin;

    if (*heap == NULL) {
        *heap = calloc(VKRDMA_HEAP_CLASSES, sizeof(**heap));
        for (i = 0; (*heap != NULL) && (i < VKRDMA_HEAP_CLASSES); ++i) {
            for (bin = 0; bin < VKRDMA_HEAP_BINS; ++bin) {
                ucs_list_head_init(&(*heap)[i].bins[bin]);
            }
        }
    }
    return (*heap != NULL) ? &(*heap)[index] : NULL;
}

static void vkrdma_slab_destroy(vkrdma_slab_t *slab)
{
    if (slab != NULL) {
        vkrdma_block_put(slab->block);
        --vkrdma_heap_blocks;
        free(slab);
    }
}

/* Called with the lock, after the use of a slab has changed. */
static void vkrdma_slab_sort(vkrdma_slab_t *slab)
{
    size_t used = slab->taken - slab->given;

    ucs_list_del(&slab->link);
    if ((used == 0) || (used == slab->count)) {
        ucs_list_head_init(&slab->link);
    } else {
        ucs_list_add_head(
                &slab->class->bins[(VKRDMA_HEAP_BINS * used) / slab->count],
                &slab->link);
    }
}

/* Called with the lock. Returns whether an earlier buffer has had the room. */
static int vkrdma_slab_take(vkrdma_slab_t *slab, vkrdma_room_t *room)
{
    room->slab   = slab;
    room->block  = slab->block;
    room->offset = slab->place_size * slab->places[slab->taken++ % slab->count];
    ++slab->class->used;
    vkrdma_slab_sort(slab);
    return slab->taken > slab->count;
}

/* Called with the lock. The fullest is taken, so that the others can empty. */
static vkrdma_slab_t *vkrdma_heap_find_slab(vkrdma_heap_class_t *class)
{
    vkrdma_slab_t *spare = class->spare;
    unsigned bin;

    for (bin = VKRDMA_HEAP_BINS; bin-- > 0;) {
        if (!ucs_list_is_empty(&class->bins[bin])) {
            return ucs_list_head(&class->bins[bin], vkrdma_slab_t, link);
        }
    }

    class->spare = NULL;
    return spare;
}

/* Give a GPU's empty slabs back. */
static void vkrdma_heap_trim(const vkrdma_gpu_t *gpu)
{
    vkrdma_slab_t *slab, *next;
    vkrdma_heap_class_t *heap;
    UCS_LIST_HEAD(spares);
    unsigned routes, i;

    vkrdma_lock(&vkrdma_heap_lock);
    for (routes = 0; routes < VKRDMA_BIT(VKRDMA_ROUTE_LAST); ++routes) {
        heap = vkrdma_heaps[gpu->index][routes];
        for (i = 0; (heap != NULL) && (i < VKRDMA_HEAP_CLASSES); ++i) {
            if (heap[i].spare != NULL) {
                ucs_list_add_tail(&spares, &heap[i].spare->link);
                heap[i].spare = NULL;
            }
        }
    }
    vkrdma_unlock(&vkrdma_heap_lock);

    ucs_list_for_each_safe (slab, next, &spares, link) {
        vkrdma_slab_destroy(slab);
    }
}

/* How many places a new slab should have, if its class has "used" in use. A
 * class grows by half, as its places are already up to a quarter too large. */
static size_t vkrdma_heap_slab_places(vkrdma_gpu_t *gpu, uint64_t routes,
                                      size_t place_size, size_t used)
{
    unsigned many = ucs_min(vkrdma_fds_limit() / VKRDMA_HEAP_FD_SHARE,
                            VKRDMA_HEAP_MANY_BLOCKS);
    size_t count  = VKRDMA_SLAB_MIN / place_size;

    if (vkrdma_heap_blocks >= many) {
        count = ucs_min(ucs_max(count, used / 2), VKRDMA_SLAB_MAX / place_size);
    }

    return ((count > 1) &&
            vkrdma_drivers[VKRDMA_DRIVER_VULKAN]->can_suballocate(gpu,
                                                                  routes)) ?
                   count :
                   1;
}

/* Allocate a block for *count_p places, or for fewer if memory is short. A
 * block for one has just the length that is wanted. */
static ucs_status_t vkrdma_heap_alloc_block(vkrdma_gpu_t *gpu, uint64_t routes,
                                            size_t length, size_t place_size,
                                            size_t *count_p,
                                            vkrdma_block_t **block_p)
{
    const vkrdma_driver_t *vulkan = vkrdma_drivers[VKRDMA_DRIVER_VULKAN];
    int hide_errors               = vkrdma_hide_errors;
    ucs_status_t status;
    size_t size;

    vkrdma_hide_errors = 1;
    for (;; *count_p /= 2) {
        size   = (*count_p > 1) ? (*count_p * place_size) : length;
        status = vulkan->alloc(gpu, VKRDMA_KIND_VULKAN, size, routes, block_p,
                               NULL);
        if ((status == UCS_OK) || (*count_p <= 1) ||
            (size < (2 * VKRDMA_SLAB_MIN))) {
            break;
        }
    }
    vkrdma_hide_errors = hide_errors;
    if (status == UCS_OK) {
        return UCS_OK;
    }

    /* The last try has the spare slabs' memory, and says why it failed. */
    vkrdma_heap_trim(gpu);
    return vulkan->alloc(gpu, VKRDMA_KIND_VULKAN, size, routes, block_p, NULL);
}

static ucs_status_t
vkrdma_heap_grow(vkrdma_gpu_t *gpu, uint64_t routes, vkrdma_heap_class_t *class,
                 size_t length, size_t place_size, vkrdma_heap_clear_t clear,
                 vkrdma_room_t *room)
{
    size_t count = vkrdma_heap_slab_places(gpu, routes, place_size,
                                           class->used);
    vkrdma_block_t *block;
    vkrdma_slab_t *slab;
    ucs_status_t status;
    size_t i;

    status = vkrdma_fds_check("allocate", length);
    if (status == UCS_OK) {
        status = vkrdma_heap_alloc_block(gpu, routes, length, place_size,
                                         &count, &block);
    }
    if (status != UCS_OK) {
        return status;
    }

    /* A software GPU's new block is a new file, which the kernel clears. */
    if (!gpu->is_cpu) {
        status = clear(block, 0,
                       (count > 1) ? (count * place_size) :
                                     vkrdma_align_up(length, 4));
        if (status != UCS_OK) {
            goto err_put;
        }
    }

    slab = calloc(1, sizeof(*slab) + (count * sizeof(slab->places[0])));
    if (slab == NULL) {
        status = vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a block");
        goto err_put;
    }

    slab->block      = block;
    slab->class      = class;
    slab->place_size = place_size;
    slab->count      = count;
    ucs_list_head_init(&slab->link);
    for (i = 1; i < count; ++i) { /* The first is 0 already */
        slab->places[i] = i;
    }

    ++vkrdma_heap_blocks;
    vkrdma_lock(&vkrdma_heap_lock);
    (void)vkrdma_slab_take(slab, room);
    vkrdma_unlock(&vkrdma_heap_lock);
    return UCS_OK;

err_put:
    vkrdma_block_put(block);
    return status;
}

ucs_status_t vkrdma_heap_take(vkrdma_gpu_t *gpu, uint64_t routes, size_t length,
                              vkrdma_heap_clear_t clear, vkrdma_room_t *room)
{
    ucs_status_t status = UCS_OK;
    vkrdma_heap_class_t *class;
    vkrdma_slab_t *slab;
    size_t place_size;
    int was_used;

    vkrdma_lock(&vkrdma_heap_lock);
    class    = vkrdma_heap_class(gpu, routes,
                                 vkrdma_heap_classify(length, &place_size));
    slab     = (class != NULL) ? vkrdma_heap_find_slab(class) : NULL;
    was_used = (slab != NULL) && vkrdma_slab_take(slab, room);
    vkrdma_unlock(&vkrdma_heap_lock);

    if (class == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a heap");
    } else if (slab == NULL) {
        return vkrdma_heap_grow(gpu, routes, class, length, place_size, clear,
                                room);
    }

    if (was_used) {
        status = clear(room->block, room->offset, vkrdma_align_up(length, 4));
        if (status != UCS_OK) {
            vkrdma_heap_give(room);
        }
    }
    return status;
}

/* One empty slab is kept, or a buffer that comes and goes would have a block
 * allocated, and imported by the peers, each time. But not a large one for a
 * class that has shrunk, nor one that is marked, as when a NIC has refused it.
 */
static int vkrdma_slab_is_worth_keeping(const vkrdma_slab_t *slab)
{
    return (slab->count > 1) && !slab->block->single_use &&
           (((slab->count * slab->place_size) <= VKRDMA_SLAB_MIN) ||
            (slab->count <= (slab->class->used / 2)));
}

void vkrdma_heap_give(const vkrdma_room_t *room)
{
    vkrdma_slab_t *slab        = room->slab;
    vkrdma_heap_class_t *class = slab->class;
    vkrdma_slab_t *old_spare   = NULL;

    vkrdma_lock(&vkrdma_heap_lock);
    slab->places[slab->given++ % slab->count] = room->offset / slab->place_size;
    --class->used;
    vkrdma_slab_sort(slab);
    if ((class->spare != NULL) && !vkrdma_slab_is_worth_keeping(class->spare)) {
        old_spare    = class->spare;
        class->spare = NULL;
    }

    if (slab->taken != slab->given) {
        slab = NULL;
    } else if ((class->spare == NULL) && vkrdma_slab_is_worth_keeping(slab)) {
        class->spare = slab;
        slab         = NULL;
    }
    vkrdma_unlock(&vkrdma_heap_lock);

    vkrdma_slab_destroy(old_spare);
    vkrdma_slab_destroy(slab);
}
