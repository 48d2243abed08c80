/*
 * First-fit allocation of inaccessible address ranges. A released range first
 * waits in quarantine, since UCP stages by bare address, and bytes that are
 * still on their way would reach its next owner.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "core/arena.h"

#include "core/config.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define VKRDMA_ARENA_SEGMENTS   256
#define VKRDMA_ARENA_NOTES      1024
#define VKRDMA_ARENA_SEGMENT    (64 * UCS_GBYTE)
#define VKRDMA_ARENA_LAST_DITCH (64 * UCS_MBYTE) /* Under "ulimit -v" */

typedef struct {
    ucs_list_link_t link;
    uintptr_t start, end;
} vkrdma_hole_t;

typedef struct {
    uintptr_t start, end;
} vkrdma_note_t;

static pthread_mutex_t vkrdma_arena_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(vkrdma_arena_holes);      /* In order of address */
static UCS_LIST_HEAD(vkrdma_arena_quarantine); /* Oldest first */
static unsigned vkrdma_arena_quarantined;
static vkrdma_note_t vkrdma_arena_notes[VKRDMA_ARENA_NOTES]; /* A ring */
static unsigned vkrdma_arena_noted;
static vkrdma_segment_t vkrdma_arena_segments[VKRDMA_ARENA_SEGMENTS];
static atomic_uint vkrdma_arena_count;

const vkrdma_segment_t *vkrdma_arena_find(const void *address)
{
    const vkrdma_segment_t *end = vkrdma_arena_segments + vkrdma_arena_count;
    const vkrdma_segment_t *segment;

    for (segment = vkrdma_arena_segments; segment < end; ++segment) {
        if (((uintptr_t)address - (uintptr_t)segment->address) <
            segment->length) {
            return segment;
        }
    }
    return NULL;
}

static size_t vkrdma_arena_page(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* Whole pages, and one more so that no range runs on into the next. */
static size_t vkrdma_arena_extent(size_t offset, size_t length)
{
    size_t page = vkrdma_arena_page();

    return vkrdma_align_up((offset % page) + length, page) + page;
}

/* Without memory for a new hole the addresses are lost, which is harmless. */
static void vkrdma_arena_add_hole(uintptr_t start, uintptr_t end)
{
    vkrdma_hole_t *hole, *next, *spare = NULL;

    ucs_list_for_each_safe (hole, next, &vkrdma_arena_holes, link) {
        if (hole->start > end) {
            break;
        }

        if (hole->end >= start) {
            start = ucs_min(start, hole->start);
            end   = ucs_max(end, hole->end);
            ucs_list_del(&hole->link);
            free(spare);
            spare = hole;
        }
    }

    spare = (spare != NULL) ? spare : malloc(sizeof(*spare));
    if (spare != NULL) {
        spare->start = start;
        spare->end   = end;
        ucs_list_insert_before(&hole->link, &spare->link);
    }
}

static int vkrdma_arena_grow(size_t length)
{
    void *address;

    if (vkrdma_arena_count == VKRDMA_ARENA_SEGMENTS) {
        return 0;
    }

    /* The last page is never given out, so holes of two segments stay apart. */
    address = mmap(NULL, length + vkrdma_arena_page(), PROT_NONE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address == MAP_FAILED) {
        return 0;
    }

    vkrdma_arena_segments[vkrdma_arena_count] = (vkrdma_segment_t){address,
                                                                   length};
    ++vkrdma_arena_count;
    vkrdma_arena_add_hole((uintptr_t)address, (uintptr_t)address + length);
    return 1;
}

static void vkrdma_arena_forget(uintptr_t start, uintptr_t end)
{
    vkrdma_note_t *note;

    for (note = vkrdma_arena_notes;
         note < (vkrdma_arena_notes + VKRDMA_ARENA_NOTES); ++note) {
        if ((note->start < end) && (note->end > start)) {
            *note = (vkrdma_note_t){0, 0};
        }
    }
}

static uintptr_t vkrdma_arena_take(size_t extent)
{
    vkrdma_hole_t *hole;
    uintptr_t start;

    ucs_list_for_each (hole, &vkrdma_arena_holes, link) {
        if ((hole->end - hole->start) >= extent) {
            start = hole->start;
            hole->start += extent;
            if (hole->start == hole->end) {
                ucs_list_del(&hole->link);
                free(hole);
            }
            vkrdma_arena_forget(start, start + extent);
            return start;
        }
    }
    return 0;
}

static void vkrdma_arena_discharge(void)
{
    vkrdma_hole_t *oldest = ucs_list_extract_head(&vkrdma_arena_quarantine,
                                                  vkrdma_hole_t, link);

    --vkrdma_arena_quarantined;
    vkrdma_arena_add_hole(oldest->start, oldest->end);
    free(oldest);
}

ucs_status_t
vkrdma_arena_reserve(size_t offset, size_t length, void **address_p)
{
    size_t extent   = vkrdma_arena_extent(offset, length);
    uintptr_t start = 0;

    pthread_mutex_lock(&vkrdma_arena_lock);
    if (length < (SIZE_MAX / 2)) {
        /* The quarantine never makes the arena grow. */
        while (((start = vkrdma_arena_take(extent)) == 0) &&
               (vkrdma_arena_quarantined != 0)) {
            vkrdma_arena_discharge();
        }

        if ((start == 0) &&
            (vkrdma_arena_grow(ucs_max(extent, VKRDMA_ARENA_SEGMENT)) ||
             vkrdma_arena_grow(ucs_max(extent, VKRDMA_ARENA_LAST_DITCH)))) {
            start = vkrdma_arena_take(extent);
        }
    }
    pthread_mutex_unlock(&vkrdma_arena_lock);

    if (start == 0) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY,
                           "no address space is left for %zu bytes: raise "
                           "ulimit -v, or free some memory",
                           length);
    }

    *address_p = (void *)(start + (offset % vkrdma_arena_page()));
    return UCS_OK;
}

void vkrdma_arena_release(void *address, size_t length)
{
    vkrdma_hole_t *hole = malloc(sizeof(*hole));

    if (hole == NULL) {
        return;
    }

    hole->start = vkrdma_align_down((uintptr_t)address, vkrdma_arena_page());
    hole->end   = hole->start + vkrdma_arena_extent((uintptr_t)address, length);

    pthread_mutex_lock(&vkrdma_arena_lock);
    ucs_list_add_tail(&vkrdma_arena_quarantine, &hole->link);
    if (++vkrdma_arena_quarantined > vkrdma_config.quarantine) {
        vkrdma_arena_discharge();
    }
    pthread_mutex_unlock(&vkrdma_arena_lock);
}

void vkrdma_arena_note_freed(const void *address, size_t length)
{
    pthread_mutex_lock(&vkrdma_arena_lock);
    vkrdma_arena_notes[vkrdma_arena_noted++ % VKRDMA_ARENA_NOTES] =
            (vkrdma_note_t){(uintptr_t)address, (uintptr_t)address + length};
    pthread_mutex_unlock(&vkrdma_arena_lock);
}

int vkrdma_arena_was_freed(const void *address, size_t length)
{
    uintptr_t start = (uintptr_t)address;
    const vkrdma_note_t *note;
    int found = 0;

    pthread_mutex_lock(&vkrdma_arena_lock);
    for (note = vkrdma_arena_notes;
         note < (vkrdma_arena_notes + VKRDMA_ARENA_NOTES); ++note) {
        found |= (start >= note->start) && (start < note->end) &&
                 (length <= (note->end - start));
    }
    pthread_mutex_unlock(&vkrdma_arena_lock);
    return found;
}
