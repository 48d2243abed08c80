/*
 * Giving out inaccessible address ranges in rising order. UCP stages by bare
 * address, so bytes that are on their way to a freed buffer would reach the
 * next owner of its address. That comes only after a turn through terabytes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mem/arena.h"

#include "base/lock.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define VKRDMA_ARENA_SEGMENTS 256
#define VKRDMA_ARENA_SEGMENT  (4 * UCS_TBYTE)

/* A segment takes no more than this fraction of "ulimit -v". */
#define VKRDMA_ARENA_LIMIT_SHARE 16

static vkrdma_segment_t vkrdma_arena_segments[VKRDMA_ARENA_SEGMENTS];
static atomic_uint vkrdma_arena_count;
static vkrdma_lock_t vkrdma_arena_lock = VKRDMA_LOCK(LEAF);

/* Where the search for the next range starts */
static struct {
    vkrdma_segment_t *segment;
    uintptr_t address;
    ucs_list_link_t *above; /* The first range from there, or the list's head */
} vkrdma_arena_cursor;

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

const vkrdma_segment_t *vkrdma_arena_segment(unsigned index)
{
    return (index < vkrdma_arena_count) ? &vkrdma_arena_segments[index] : NULL;
}

static void vkrdma_arena_enter(size_t index)
{
    vkrdma_segment_t *segment = &vkrdma_arena_segments[index];

    vkrdma_arena_cursor.segment = segment;
    vkrdma_arena_cursor.address = (uintptr_t)segment->address;
    vkrdma_arena_cursor.above   = segment->ranges.next;
}

/* Move the cursor up its segment until "extent" bytes from it are free. */
static int vkrdma_arena_seek_in_segment(size_t extent)
{
    const vkrdma_segment_t *segment = vkrdma_arena_cursor.segment;
    const vkrdma_arena_range_t *range;

    while (vkrdma_arena_cursor.above != &segment->ranges) {
        range = ucs_container_of(vkrdma_arena_cursor.above,
                                 vkrdma_arena_range_t, link);
        if ((range->start - vkrdma_arena_cursor.address) >= extent) {
            return 1;
        }

        vkrdma_arena_cursor.address = range->end;
        vkrdma_arena_cursor.above   = range->link.next;
    }

    return ((uintptr_t)segment->address + segment->length -
            vkrdma_arena_cursor.address) >= extent;
}

/* The same, once round the whole arena. */
static int vkrdma_arena_seek(size_t extent)
{
    unsigned i, count = vkrdma_arena_count;

    for (i = 0; (count != 0) && (i <= count); ++i) {
        if (vkrdma_arena_seek_in_segment(extent)) {
            return 1;
        }

        vkrdma_arena_enter(
                (vkrdma_arena_cursor.segment - vkrdma_arena_segments + 1) %
                count);
    }
    return 0;
}

/* Add a segment, as large as can be had, and move the cursor to its start. */
static int vkrdma_arena_grow(size_t extent, size_t page)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    vkrdma_segment_t *segment;
    size_t wanted, length;
    void *address;

    if (vkrdma_arena_count == VKRDMA_ARENA_SEGMENTS) {
        return 0;
    }

    (void)getrlimit(RLIMIT_AS, &limit);
    wanted = ucs_min(limit.rlim_cur / VKRDMA_ARENA_LIMIT_SHARE,
                     VKRDMA_ARENA_SEGMENT);
    do {
        length  = ucs_max(vkrdma_align_down(wanted, page), extent);
        address = mmap(NULL, length, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        wanted /= 8;
    } while ((address == MAP_FAILED) && (length > extent));
    if (address == MAP_FAILED) {
        return 0;
    }

    (void)madvise(address, length, MADV_DONTDUMP);
    segment          = &vkrdma_arena_segments[vkrdma_arena_count];
    segment->address = address;
    segment->length  = length;
    ucs_list_head_init(&segment->ranges);
    vkrdma_arena_enter(vkrdma_arena_count++);
    return 1;
}

ucs_status_t vkrdma_arena_reserve(vkrdma_arena_range_t *range, size_t offset,
                                  size_t length, void **address_p)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    /* Whole pages, and one more so that no range runs on into the next */
    size_t extent = vkrdma_align_up((offset % page) + length, page) + page;
    int found;

    vkrdma_lock(&vkrdma_arena_lock);
    found = (length < (SIZE_MAX / 2)) &&
            (vkrdma_arena_seek(extent) || vkrdma_arena_grow(extent, page));
    if (found) {
        range->start                = vkrdma_arena_cursor.address;
        range->end                  = range->start + extent;
        vkrdma_arena_cursor.address = range->end;
        ucs_list_insert_before(vkrdma_arena_cursor.above, &range->link);
    }
    vkrdma_unlock(&vkrdma_arena_lock);

    if (!found) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY,
                           "no address space is left for %zu bytes: raise "
                           "ulimit -v, or free some memory",
                           length);
    }

    *address_p = (void *)(range->start + (offset % page));
    return UCS_OK;
}

void vkrdma_arena_release(vkrdma_arena_range_t *range)
{
    vkrdma_lock(&vkrdma_arena_lock);
    if (vkrdma_arena_cursor.above == &range->link) {
        vkrdma_arena_cursor.above = range->link.next;
    }
    ucs_list_del(&range->link);
    vkrdma_unlock(&vkrdma_arena_lock);
}
