/*
 * Chooses, fills and empties a stand-in. It is either a shadow, host memory
 * with the caller's layout, which suits any call; or a message's packed bytes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "stage.h"

#include "host.h"
#include "job.h"

#include "copy/memcpy.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>

#define VKRDMA_MPI_BATCH       4096 /* Copies in one submission */
#define VKRDMA_MPI_GAP_MAX     4096 /* Reading this is cheaper than skipping */
#define VKRDMA_MPI_BLOCK_MIN   256  /* Worth a copy of its own on the GPU */
#define VKRDMA_MPI_SCRATCH_MIN (16 * UCS_KBYTE) /* UCX stages what is less */
#define VKRDMA_MPI_SPARSE_MIN  UCS_GBYTE        /* A shadow is only reserved */

/* Host memory in stand-ins, past which further messages do without one. */
#define VKRDMA_MPI_HELD_MAX UCS_GBYTE

/* CUDA reserves addresses in units of this, so none holds host memory too. */
#define VKRDMA_MPI_GRANULE (2 * UCS_MBYTE)

/* A search for GPU memory among the blocks of a buffer. */
typedef struct vkrdma_mpi_probe {
    const void *base;
    uintptr_t on_host[64]; /* Granules, by their low bits */
} vkrdma_mpi_probe_t;

static atomic_size_t vkrdma_mpi_held;

atomic_int vkrdma_mpi_watching;

int vkrdma_mpi_is_device(const void *address)
{
    vkrdma_region_t *region;
    ucs_status_t status;

    status = vkrdma_region_get(address, &region);
    if (status == UCS_OK) {
        vkrdma_region_put(region);
    } else if (ucs_unlikely(!vkrdma_mpi_watching)) {
        vkrdma_mpi_watching = 1;
    }
    return status != UCS_ERR_NO_ELEM;
}

ucs_status_t vkrdma_mpi_check_range(const void *address, size_t length)
{
    vkrdma_region_t *region;
    ucs_status_t status;
    void *end;

    status = vkrdma_region_get_range(address, length, &region, &end);
    if (status == UCS_OK) {
        vkrdma_region_put(region);
    }
    return status;
}

/* Check each block that is on a device; UCS_ERR_NO_ELEM if none is. */
static ucs_status_t vkrdma_mpi_check_blocks(const vkrdma_mpi_stage_t *stage)
{
    ucs_status_t result = UCS_ERR_NO_ELEM, status;

    for (size_t i = 0; i < stage->blocks.count; i++) {
        status = vkrdma_mpi_check_range(
                vkrdma_mpi_at(stage->base, stage->blocks.list[i].offset),
                stage->blocks.list[i].length);
        if (status == UCS_OK) {
            result = UCS_OK;
        } else if (status != UCS_ERR_NO_ELEM) {
            return status;
        }
    }
    return result;
}

/* Open MPI looks only at the argument to tell the kind of memory. */
static int vkrdma_mpi_stage_is_recognised(const vkrdma_mpi_stage_t *stage)
{
    return stage->one_region &&
           ((stage->span.start == 0) || vkrdma_mpi_is_device(stage->base));
}

/* HCOLL and UCC know CUDA memory, and take any other for the host's. */
static int vkrdma_mpi_collectives_reach(const void *address)
{
    return !vkrdma_region_is_ours(address) ||
           !vkrdma_mpi_job_has_foreign_collectives();
}

/* Open MPI copies to and from MPI_PACKED as if that side were on the host. */
static int vkrdma_mpi_stage_is_direct(const vkrdma_mpi_stage_t *stage,
                                      const vkrdma_mpi_layout_t *layout,
                                      vkrdma_mpi_policy_t policy)
{
    int packed = (layout->type == MPI_PACKED);

    if (!vkrdma_mpi_stage_is_recognised(stage)) {
        return 0;
    }

    for (int i = 0; (layout->types != NULL) && (i < layout->pieces); i++) {
        packed |= (layout->types[i] == MPI_PACKED);
    }

    switch (policy) {
    case VKRDMA_MPI_SCATTERED:
        return stage->span.dense && !packed;
    case VKRDMA_MPI_COLLECTIVE:
        return stage->span.dense && !packed &&
               vkrdma_mpi_collectives_reach(stage->base);
    case VKRDMA_MPI_MESSAGE:
        return stage->span.dense;
    case VKRDMA_MPI_NEVER:
        return 1;
    default:
        return 0;
    }
}

static ucs_status_t vkrdma_mpi_stage_shadow(vkrdma_mpi_stage_t *stage)
{
    size_t skew = (uintptr_t)vkrdma_mpi_at(stage->base, stage->span.start) %
                  VKRDMA_MPI_HOST_ALIGNMENT;
    size_t length = stage->span.length + skew;
    void *host;

    if (length < VKRDMA_MPI_SPARSE_MIN) {
        stage->host = vkrdma_mpi_host_get(length, &stage->kept);
    } else {
        host          = mmap(NULL, length, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        stage->host   = (host == MAP_FAILED) ? NULL : host;
        stage->mapped = length;
    }

    stage->stand_in = vkrdma_mpi_at(stage->host,
                                    (MPI_Aint)skew - stage->span.start);
    return (stage->host == NULL) ? UCS_ERR_NO_MEMORY : UCS_OK;
}

/* The first stand-in may have any size, so one message at a time is fast. */
static int vkrdma_mpi_host_has_room(size_t size)
{
    size_t held = vkrdma_mpi_held;

    return (held == 0) || (held + size <= VKRDMA_MPI_HELD_MAX);
}

static int vkrdma_mpi_is_vulkan(const void *address)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND};

    return (vkrdma_query(address, &attr) == UCS_OK) &&
           (attr.kind == VKRDMA_KIND_VULKAN);
}

/* Scratch on the GPU, or else host memory, or else nothing: Open MPI can copy
 * the blocks through the accelerator as it sends them, which is the slowest. */
static ucs_status_t vkrdma_mpi_stage_message(vkrdma_mpi_stage_t *stage)
{
    void *first  = vkrdma_mpi_at(stage->base, stage->blocks.list[0].offset);
    size_t count = stage->blocks.count;
    size_t size  = stage->span.size;
    int small    = (size / count) < VKRDMA_MPI_BLOCK_MIN;

    if ((count == 1) && (size <= INT_MAX)) {
        stage->packed   = 1;
        stage->stand_in = first;
        return UCS_OK;
    }

    if (!small && (size >= VKRDMA_MPI_SCRATCH_MIN) &&
        vkrdma_mpi_is_vulkan(first)) {
        stage->scratch = vkrdma_mpi_scratch_get(first, size);
    }
    if (stage->scratch != NULL) {
        stage->packed   = 1;
        stage->stand_in = stage->scratch->address;
        return UCS_OK;
    }

    if (!vkrdma_mpi_host_has_room(size) &&
        vkrdma_mpi_stage_is_recognised(stage)) {
        return UCS_OK;
    } else if ((size > INT_MAX) ||
               (small && (stage->role == VKRDMA_MPI_READ) &&
                (stage->span.length / count <= VKRDMA_MPI_GAP_MAX))) {
        return vkrdma_mpi_stage_shadow(stage);
    }

    stage->packed   = 1;
    stage->stand_in = stage->host = malloc(size);
    return (stage->host == NULL) ? UCS_ERR_NO_MEMORY : UCS_OK;
}

/* Asking CUDA is slow, and an irregular datatype may have a million blocks. */
static int vkrdma_mpi_probe_block(MPI_Aint offset, void *arg)
{
    vkrdma_mpi_probe_t *probe = arg;
    const void *address       = vkrdma_mpi_at(probe->base, offset);
    uintptr_t granule         = (uintptr_t)address / VKRDMA_MPI_GRANULE;
    uintptr_t *known =
            &probe->on_host[granule % ucs_static_array_size(probe->on_host)];

    if (*known == granule) {
        return vkrdma_region_is_ours(address);
    }

    *known = granule;
    return vkrdma_mpi_is_device(address);
}

/* Whether data that begins on the host has a part on a device. Only a datatype
 * that lists addresses can lead there and back again. */
static int vkrdma_mpi_stage_reaches_device(const vkrdma_mpi_stage_t *stage,
                                           const vkrdma_mpi_layout_t *layout,
                                           const void *last)
{
    return vkrdma_mpi_is_device(last) ||
           (((layout->type == NULL) || (layout->type->super.desc.used > 1)) &&
            vkrdma_mpi_layout_any(layout, vkrdma_mpi_probe_block,
                                  &(vkrdma_mpi_probe_t){stage->base}));
}

/* Check the range, and flatten the layout if that takes it. UCS_ERR_NO_ELEM for
 * host memory. Data that begins on a device must stay within its allocation,
 * unless the addresses are absolute: a stride could overrun into the next. */
static ucs_status_t vkrdma_mpi_stage_locate(vkrdma_mpi_stage_t *stage,
                                            const vkrdma_mpi_layout_t *layout)
{
    void *first = vkrdma_mpi_at(stage->base, stage->span.start);
    void *last  = vkrdma_mpi_at(first, (MPI_Aint)(stage->span.length - 1));
    ucs_status_t status;

    if (stage->span.length == SIZE_MAX) {
        return !vkrdma_mpi_is_device(first) ?
                       UCS_ERR_NO_ELEM :
                       vkrdma_fail(UCS_ERR_OUT_OF_RANGE,
                                   "the length of the buffer at %p overflows: "
                                   "check its count and datatype",
                                   first);
    }

    if (stage->base != MPI_BOTTOM) {
        status            = vkrdma_mpi_check_range(first, stage->span.length);
        stage->one_region = (status == UCS_OK);
        if ((status != UCS_ERR_NO_ELEM) ||
            !vkrdma_mpi_stage_reaches_device(stage, layout, last)) {
            return status;
        }
    }

    status = vkrdma_mpi_layout_flatten(layout, &stage->blocks);
    return (status == UCS_OK) ? vkrdma_mpi_check_blocks(stage) : status;
}

static ucs_status_t vkrdma_mpi_stage_decide(vkrdma_mpi_stage_t *stage,
                                            const vkrdma_mpi_layout_t *layout,
                                            vkrdma_mpi_policy_t policy)
{
    ucs_status_t status = vkrdma_mpi_stage_locate(stage, layout);

    if (status != UCS_OK) {
        return (status == UCS_ERR_NO_ELEM) ? UCS_OK : status;
    } else if (!vkrdma_mpi_job_runs_on_ucx()) {
        /* Open MPI's own transports copy large messages with the CPU */
        return UCS_ERR_UNREACHABLE;
    } else if ((policy == VKRDMA_MPI_CHECK) ||
               vkrdma_mpi_stage_is_direct(stage, layout, policy)) {
        return UCS_OK;
    } else if ((policy == VKRDMA_MPI_NEVER) || (policy == VKRDMA_MPI_REFUSE)) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (stage->one_region) {
        status = vkrdma_mpi_layout_flatten(layout, &stage->blocks);
        if (status != UCS_OK) {
            return status;
        }
    }
    return (policy == VKRDMA_MPI_MESSAGE) ? vkrdma_mpi_stage_message(stage) :
                                            vkrdma_mpi_stage_shadow(stage);
}

ucs_status_t vkrdma_mpi_stage_init(vkrdma_mpi_stage_t *stage, const void *base,
                                   const vkrdma_mpi_layout_t *layout,
                                   vkrdma_mpi_role_t role,
                                   vkrdma_mpi_policy_t policy)
{
    ucs_status_t status;

    *stage = (vkrdma_mpi_stage_t){.role     = role,
                                  .base     = base,
                                  .stand_in = (void *)base};
    if (!vkrdma_mpi_layout_measure(layout, &stage->span)) {
        return UCS_OK;
    }

    status = vkrdma_mpi_stage_decide(stage, layout, policy);
    if (!vkrdma_mpi_stage_has_copy(stage)) {
        free(stage->blocks.list);
    } else if (stage->host != NULL) {
        stage->held = ((stage->packed || (stage->mapped > 0)) ?
                               stage->span.size :
                               stage->span.length) +
                      (stage->blocks.capacity * sizeof(*stage->blocks.list));
        vkrdma_mpi_held += stage->held;
    }
    return status;
}

/* Extend a read into a shadow over a short gap and the next block. */
static int vkrdma_mpi_extend(vkrdma_copy_t *copy, const vkrdma_copy_t *next)
{
    size_t distance = (uintptr_t)next->src - (uintptr_t)copy->src;

    if (distance > copy->length + VKRDMA_MPI_GAP_MAX) {
        return 0;
    }

    copy->length = ucs_max(copy->length, distance + next->length);
    return 1;
}

/* The common case, without the system call by which vkrdma_memcpy() makes sure
 * of a host address. */
static ucs_status_t vkrdma_mpi_stage_copy_block(const vkrdma_mpi_stage_t *stage,
                                                int load, size_t length)
{
    MPI_Aint offset       = stage->blocks.list->offset;
    vkrdma_place_t theirs = vkrdma_place_local(
            vkrdma_mpi_at(stage->base, offset));
    vkrdma_place_t ours     = {&vkrdma_space_not_cuda,
                               (uintptr_t)vkrdma_mpi_at(stage->stand_in, offset)};
    vkrdma_copier_t *copier = vkrdma_copier_borrow();
    ucs_status_t status;

    if (copier == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = vkrdma_copier_run(copier, load ? ours : theirs,
                               load ? theirs : ours, length);
    vkrdma_copier_give_back(copier);
    return status;
}

static ucs_status_t
vkrdma_mpi_stage_copy_blocks(const vkrdma_mpi_stage_t *stage, int load,
                             size_t limit)
{
    const vkrdma_mpi_block_t *block = stage->blocks.list;
    int extend          = load && stage->one_region && !stage->packed;
    size_t room         = ucs_min(stage->blocks.count, VKRDMA_MPI_BATCH);
    vkrdma_copy_t *list = malloc(room * sizeof(*list));
    ucs_status_t status = (list == NULL) ? UCS_ERR_NO_MEMORY : UCS_OK;
    size_t count = 0, done = 0;
    void *theirs, *ours;
    vkrdma_copy_t copy;

    for (; (done < limit) && (status == UCS_OK); block++) {
        theirs = vkrdma_mpi_at(stage->base, block->offset);
        ours   = vkrdma_mpi_at(stage->stand_in,
                             stage->packed ? (MPI_Aint)done : block->offset);
        copy   = (vkrdma_copy_t){load ? ours : theirs, load ? theirs : ours,
                               ucs_min(block->length, limit - done)};
        if (!extend || (count == 0) ||
            !vkrdma_mpi_extend(&list[count - 1], &copy)) {
            list[count++] = copy;
        }

        done += copy.length;
        if ((count == room) || (done == limit)) {
            status = vkrdma_memcpy_list(list, count);
            count  = 0;
        }
    }

    free(list);
    return status;
}

/* Copy the first "limit" bytes of the data, in or out of the stand-in. CUDA
 * memory that has been freed meanwhile looks like the host's. */
static ucs_status_t
vkrdma_mpi_stage_copy(const vkrdma_mpi_stage_t *stage, int load, size_t limit)
{
    return ((stage->blocks.count == 1) && stage->one_region && !stage->packed &&
            vkrdma_mpi_is_device(stage->base)) ?
                   vkrdma_mpi_stage_copy_block(stage, load, limit) :
                   vkrdma_mpi_stage_copy_blocks(stage, load, limit);
}

ucs_status_t vkrdma_mpi_stage_load(const vkrdma_mpi_stage_t *stage)
{
    if ((stage->role != VKRDMA_MPI_READ) &&
        (stage->role != VKRDMA_MPI_UPDATE)) {
        return UCS_OK;
    }
    return vkrdma_mpi_stage_copy(stage, 1, stage->span.size);
}

ucs_status_t
vkrdma_mpi_stage_store(const vkrdma_mpi_stage_t *stage, size_t limit)
{
    if (stage->role == VKRDMA_MPI_READ) {
        return UCS_OK;
    }
    return vkrdma_mpi_stage_copy(stage, 0, ucs_min(limit, stage->span.size));
}

void vkrdma_mpi_stage_cleanup(vkrdma_mpi_stage_t *stage)
{
    if (stage->scratch != NULL) {
        vkrdma_mpi_scratch_put(stage->scratch);
    } else if (stage->mapped > 0) {
        munmap(stage->host, stage->mapped);
    } else if (stage->kept > 0) {
        vkrdma_mpi_host_put(stage->host, stage->kept);
    } else {
        free(stage->host);
    }
    free(stage->blocks.list);
    vkrdma_mpi_held -= stage->held;
}
