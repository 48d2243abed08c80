/*
 * Pinned ranges of host memory, dropped when their pages are unmapped. The
 * registration cache of libucs is not used because its structures differ
 * between the UCX versions that one libvkrdma must run with.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/pin.h"

#include "base/config.h"
#include "base/service.h"

#include <ucm/api/ucm.h>

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define VKRDMA_PIN_ENTRIES 256

typedef struct {
    _Atomic uintptr_t start, end; /* The entry is free if "end" is 0 */
    atomic_int stale;
    vkrdma_engine_t engine;
    vkrdma_gpu_t *gpu;
    vkrdma_block_t *block; /* NULL if the driver refused the range */
    uint64_t used;
} vkrdma_pin_t;

static struct {
    vkrdma_lock_t lock;
    int works; /* UCM reports unmapped pages */
    uint64_t clock;
    size_t bytes;
    vkrdma_pin_t entries[VKRDMA_PIN_ENTRIES];
    const void *mremap_code;      /* In libc */
    uint8_t mremap_tried[16];     /* Its start, at the time of the last trial */
    int hears_remap;              /* What that trial found */
    _Atomic uintptr_t trial_page; /* Until an event covers it */
} vkrdma_pins = {.lock = VKRDMA_LOCK(PINS)};

#define vkrdma_pin_for_each(_pin) \
    for ((_pin) = vkrdma_pins.entries; \
         (_pin) < (vkrdma_pins.entries + VKRDMA_PIN_ENTRIES); ++(_pin))

/* Runs inside munmap() and free(), so it may take no lock and free nothing. */
static void vkrdma_pin_mark_stale(uintptr_t start, uintptr_t end)
{
    uintptr_t trial_page = vkrdma_pins.trial_page;
    vkrdma_pin_t *pin;

    if ((trial_page != 0) && (trial_page >= start) && (trial_page < end)) {
        vkrdma_pins.trial_page = 0;
    }

    vkrdma_pin_for_each(pin)
    {
        if ((pin->end > start) && (pin->start < end)) {
            pin->stale = 1;
        }
    }
}

static void
vkrdma_pin_unmapped(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    uintptr_t start = (uintptr_t)event->vm_unmapped.address;

    vkrdma_pin_mark_stale(start, start + event->vm_unmapped.size);
}

/* UCM does not report the pages that mremap() replaces as unmapped. */
static void
vkrdma_pin_mapped(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    uintptr_t start = (uintptr_t)event->vm_mapped.address;

    vkrdma_pin_mark_stale(start, start + event->vm_mapped.size);
}

/* After a fork, the first write to a page may move it away from its pin. */
static void vkrdma_pin_forked(void)
{
    vkrdma_pin_mark_stale(0, UINTPTR_MAX);
}

static void vkrdma_pin_drop(vkrdma_pin_t *pin)
{
    vkrdma_pins.bytes -= pin->end - pin->start;
    pin->end = 0;
    vkrdma_block_put(pin->block);
    pin->block = NULL;
}

static void vkrdma_pin_sweep(vkrdma_service_task_t *task)
{
    vkrdma_pin_t *pin;

    if (!vkrdma_trylock(&vkrdma_pins.lock)) {
        return;
    }

    vkrdma_pin_for_each(pin)
    {
        if ((pin->end != 0) && pin->stale) {
            vkrdma_pin_drop(pin);
        }
    }
    vkrdma_unlock(&vkrdma_pins.lock);
}

static void vkrdma_pin_init(void)
{
    static vkrdma_service_task_t sweep = {.run = vkrdma_pin_sweep};

    vkrdma_pins.mremap_code = dlsym(RTLD_DEFAULT, "mremap");
    vkrdma_pins.works =
            (vkrdma_pins.mremap_code != NULL) &&
            (vkrdma_service_repeat(&sweep) == UCS_OK) &&
            (pthread_atfork(NULL, vkrdma_pin_forked, NULL) == 0) &&
            (ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 1000,
                                   vkrdma_pin_unmapped, NULL) == UCS_OK) &&
            (ucm_set_event_handler(UCM_EVENT_VM_MAPPED |
                                           UCM_EVENT_FLAG_NO_INSTALL,
                                   1000, vkrdma_pin_mapped, NULL) == UCS_OK);
    if (!vkrdma_pins.works) {
        vkrdma_diag("UCX's memory events are off, so copies to and from host "
                    "memory go through a bounce buffer");
    }
}

/* Move one page over another, and see whether an event tells of the second. */
static int vkrdma_pin_try_remap(size_t page)
{
    char *pages = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
                       -1, 0);
    int moved, heard;

    if (pages == MAP_FAILED) {
        return 0;
    }

    vkrdma_pins.trial_page = (uintptr_t)pages;
    moved = mremap(pages + page, page, page, MREMAP_MAYMOVE | MREMAP_FIXED,
                   pages) == pages;
    heard = atomic_exchange(&vkrdma_pins.trial_page, 0) == 0;
    munmap(pages, moved ? page : (2 * page));
    return moved && heard;
}

/* Whether the pages that mremap() replaces are reported. UCX's hook does that,
 * but Open MPI writes one of its own over it that does not, and may do so after
 * the first pin. So the trial is repeated whenever the function's code changes.
 * The caller holds the lock. */
static int vkrdma_pin_hears_remap(size_t page)
{
    if (memcmp(vkrdma_pins.mremap_tried, vkrdma_pins.mremap_code,
               sizeof(vkrdma_pins.mremap_tried)) == 0) {
        return vkrdma_pins.hears_remap;
    }

    memcpy(vkrdma_pins.mremap_tried, vkrdma_pins.mremap_code,
           sizeof(vkrdma_pins.mremap_tried));
    vkrdma_pin_mark_stale(0, UINTPTR_MAX);
    vkrdma_pins.hears_remap = vkrdma_pin_try_remap(page);
    if (!vkrdma_pins.hears_remap) {
        vkrdma_diag("nothing reports the pages that mremap() replaces, as "
                    "under Open MPI without vk_rdma's component, so copies to "
                    "and from host memory go through a bounce buffer");
    }
    return vkrdma_pins.hears_remap;
}

/* Drop the least recently used entries until one of this length fits. */
static vkrdma_pin_t *vkrdma_pin_make_room(size_t length)
{
    vkrdma_pin_t *pin, *unused, *oldest;

    for (;;) {
        unused = oldest = NULL;
        vkrdma_pin_for_each(pin)
        {
            if (pin->end == 0) {
                unused = (unused != NULL) ? unused : pin;
            } else if ((oldest == NULL) || (pin->used < oldest->used)) {
                oldest = pin;
            }
        }

        if ((oldest == NULL) ||
            ((unused != NULL) &&
             (vkrdma_pins.bytes <= (vkrdma_config.pin_size - length)))) {
            return unused;
        }
        vkrdma_pin_drop(oldest);
    }
}

static vkrdma_pin_t *vkrdma_pin_get(vkrdma_engine_t engine, vkrdma_gpu_t *gpu,
                                    uintptr_t start, uintptr_t end)
{
    vkrdma_pin_t *pin;

    vkrdma_pin_for_each(pin)
    {
        if ((pin->end >= end) && (pin->start <= start) && !pin->stale &&
            (pin->gpu == gpu) && (pin->engine == engine)) {
            return pin;
        }
    }

    pin         = vkrdma_pin_make_room(end - start);
    pin->engine = engine;
    pin->gpu    = gpu;
    pin->stale  = 0;
    pin->start  = start;
    pin->end    = end;
    vkrdma_pins.bytes += end - start;
    (void)vkrdma_engines[engine]->pin(gpu, (void *)start, end - start,
                                      &pin->block);
    return pin;
}

void vkrdma_pin(vkrdma_engine_t engine, vkrdma_gpu_t *gpu, vkrdma_span_t *span)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uintptr_t page, start, end;
    vkrdma_pin_t *pin;

    if ((span->length < vkrdma_config.pin_min) ||
        (vkrdma_engines[engine]->pin == NULL)) {
        return;
    }

    pthread_once(&once, vkrdma_pin_init);
    page  = (uintptr_t)sysconf(_SC_PAGESIZE);
    start = vkrdma_align_down(span->offset, page);
    end   = vkrdma_align_up(span->offset + span->length, page);
    if (!vkrdma_pins.works || ((end - start) > vkrdma_config.pin_size)) {
        return;
    }

    vkrdma_lock(&vkrdma_pins.lock);
    if (!vkrdma_pin_hears_remap(page)) {
        vkrdma_unlock(&vkrdma_pins.lock);
        return;
    }

    pin       = vkrdma_pin_get(engine, gpu, start, end);
    pin->used = ++vkrdma_pins.clock;
    if (pin->block != NULL) {
        span->block = vkrdma_block_hold(pin->block);
        span->offset -= pin->start;
    }
    vkrdma_unlock(&vkrdma_pins.lock);
}
