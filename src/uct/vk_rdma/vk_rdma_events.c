/*
 * Memory events. UCP takes an address that its memory-type cache lacks for the
 * host's, and keeps registrations until it hears of a free. Ranges are
 * announced with an unknown type, which makes UCP ask the copy domain each
 * time: only so does it learn the GPU's PCI device on every version, and can a
 * bad range be refused.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_events.h"

#include "vk_rdma_types.h"
#include "vk_rdma_version.h"

#include <ucm/event/event.h>
#include <ucs/config/global_opts.h>

/* How many frees in the arena UCX hears of as one. Each event takes memory in
 * its registration cache until the next registration, which may never come. */
#define UCT_VK_RDMA_FREES_PER_EVENT 4096

/* The segments of the arena that the caches have heard of */
static atomic_uint uct_vk_rdma_segments_announced;

/* Addresses that cover the frees which UCX has yet to hear of */
static struct {
    vkrdma_lock_t lock;
    uintptr_t start, end;
    unsigned count;
} uct_vk_rdma_freed = {VKRDMA_LOCK(LEAF), UINTPTR_MAX};

/* To one handler, or to all if that is NULL. */
static void uct_vk_rdma_event(ucm_event_handler_t *handler,
                              ucm_event_type_t type, void *address,
                              size_t length)
{
    ucm_event_t event = {.mem_type = {.address  = address,
                                      .size     = length,
                                      .mem_type = UCS_MEMORY_TYPE_UNKNOWN,
                                      UCT_VK_RDMA_EVENT_FIELDS}};

    ucm_event_enter();
    if (handler != NULL) {
        handler->cb(type, &event, handler->arg);
    } else {
        ucm_event_dispatch(type, &event);
    }
    ucm_event_leave();
}

/* UCP skips detection while the cache is empty, and looks without the lock, so
 * it could see it empty in the middle of an update. Hence one more entry, in
 * the first page, which no mapping ever has. */
static void uct_vk_rdma_events_anchor(ucm_event_handler_t *handler)
{
    uct_vk_rdma_event(handler, UCM_EVENT_MEM_TYPE_ALLOC,
                      (void *)UCS_PGT_ADDR_ALIGN, UCS_PGT_ADDR_ALIGN);
}

/* The stock transports keep the cache for the CUDA memory that is theirs. */
static int uct_vk_rdma_events_cover(const vkrdma_region_t *region)
{
    return (region->origin != VKRDMA_REGION_DETECTED) || uct_vk_rdma_types.cuda;
}

/* Whole segments are announced, so that a freed address is still ours. Returns
 * how many there are. */
static unsigned
uct_vk_rdma_events_announce_arena(unsigned first, ucm_event_handler_t *handler)
{
    const vkrdma_segment_t *segment;
    unsigned i;

    for (i = first; (segment = vkrdma_arena_segment(i)) != NULL; ++i) {
        uct_vk_rdma_events_anchor(handler);
        uct_vk_rdma_event(handler, UCM_EVENT_MEM_TYPE_ALLOC, segment->address,
                          segment->length);
    }
    return i;
}

static void uct_vk_rdma_events_announce(vkrdma_region_t *region, void *handler)
{
    if (!region->reserved && uct_vk_rdma_events_cover(region)) {
        uct_vk_rdma_events_anchor(handler);
        uct_vk_rdma_event(handler, UCM_EVENT_MEM_TYPE_ALLOC, region->address,
                          region->length);
    }
}

/* Called with the lock. Unlike a free, an unmapping leaves the memory-type
 * cache as it is, so it may cover live regions: UCP registers those again. */
static void uct_vk_rdma_events_report_freed(void)
{
    ucm_vm_munmap((void *)uct_vk_rdma_freed.start,
                  uct_vk_rdma_freed.end - uct_vk_rdma_freed.start);
    uct_vk_rdma_freed.start = UINTPTR_MAX;
    uct_vk_rdma_freed.end   = 0;
    uct_vk_rdma_freed.count = 0;
}

static void uct_vk_rdma_events_published(vkrdma_region_t *region)
{
    if (!region->reserved) {
        uct_vk_rdma_events_announce(region, NULL);
        return;
    }

    uct_vk_rdma_segments_announced = uct_vk_rdma_events_announce_arena(
            uct_vk_rdma_segments_announced, NULL);

    /* An address that comes round again must not find its old registration. */
    vkrdma_lock(&uct_vk_rdma_freed.lock);
    if ((region->range.start < uct_vk_rdma_freed.end) &&
        (region->range.end > uct_vk_rdma_freed.start)) {
        uct_vk_rdma_events_report_freed();
    }
    vkrdma_unlock(&uct_vk_rdma_freed.lock);
}

static void uct_vk_rdma_events_note_freed(const vkrdma_arena_range_t *range)
{
    vkrdma_lock(&uct_vk_rdma_freed.lock);
    uct_vk_rdma_freed.start = ucs_min(uct_vk_rdma_freed.start, range->start);
    uct_vk_rdma_freed.end   = ucs_max(uct_vk_rdma_freed.end, range->end);
    if (++uct_vk_rdma_freed.count == UCT_VK_RDMA_FREES_PER_EVENT) {
        uct_vk_rdma_events_report_freed();
    }
    vkrdma_unlock(&uct_vk_rdma_freed.lock);
}

static void uct_vk_rdma_events_retired(vkrdma_region_t *region)
{
    if (!region->reserved) {
        if (uct_vk_rdma_events_cover(region)) {
            uct_vk_rdma_event(NULL, UCM_EVENT_MEM_TYPE_FREE, region->address,
                              region->length);
        }
    } else if (region->offered) {
        /* A NIC's registration keeps the memory allocated. */
        ucm_vm_munmap(region->address, region->length);
    } else {
        uct_vk_rdma_events_note_freed(&region->range);
    }
}

/* Nothing hooks every CUDA allocator, so the cache cannot be trusted. */
static void uct_vk_rdma_events_distrust_cache(ucm_event_handler_t *handler)
{
    ucs_global_opts.enable_memtype_cache = UCS_NO;
    uct_vk_rdma_events_anchor(handler);
}

/* For a cache that is younger than the memory. */
static void uct_vk_rdma_events_existing(ucm_event_handler_t *handler)
{
    if ((handler == NULL) || (handler->events & UCM_EVENT_MEM_TYPE_ALLOC)) {
        (void)uct_vk_rdma_events_announce_arena(0, handler);
        vkrdma_region_foreach(NULL, SIZE_MAX, uct_vk_rdma_events_announce,
                              handler);
        if (uct_vk_rdma_types.cuda) {
            uct_vk_rdma_events_distrust_cache(handler);
        }
    }
}

static ucs_status_t uct_vk_rdma_events_install(int events)
{
    return UCS_OK;
}

void uct_vk_rdma_events_start(void)
{
    static vkrdma_region_listener_t listener = {
            .published = uct_vk_rdma_events_published,
            .retired   = uct_vk_rdma_events_retired,
    };
    static ucm_event_installer_t installer = {
            .install            = uct_vk_rdma_events_install,
            .get_existing_alloc = uct_vk_rdma_events_existing,
    };

    ucs_list_add_tail(&ucm_event_installer_list, &installer.list);
    vkrdma_region_listen(&listener);
    uct_vk_rdma_events_existing(NULL);
}
