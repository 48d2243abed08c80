/*
 * Chooses, fills and empties a stand-in. It is either a shadow, host memory
 * with the caller's layout, which suits any call; or the packed data.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "stage.h"

#include "host.h"

#include "base/job.h"
#include "mem/driver.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Data is packed on the GPU from the first size if a queue can do that, and
 * from the second if it takes a kernel or CUDA, and so a context switch. */
#define VKRDMA_MPI_SCRATCH_MIN (128 * UCS_KBYTE)
#define VKRDMA_MPI_KERNEL_MIN  UCS_MBYTE

/* UCX does as well with this few rows, or with rows of this width. */
#define VKRDMA_MPI_FEW_ROWS  4
#define VKRDMA_MPI_LONG_ROWS UCS_MBYTE

#define VKRDMA_MPI_SPARSE_MIN UCS_GBYTE /* A shadow is only reserved */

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

/* UCX's own transports learn of CUDA memory from its hooks, which do not load
 * without the CUDA runtime. */
static int vkrdma_mpi_ucx_has_cuda_hooks(void)
{
    void *hooks = dlopen("libucm_cuda.so.0", RTLD_LAZY | RTLD_NOLOAD);

    return (hooks != NULL) && (dlclose(hooks) == 0);
}

int vkrdma_mpi_takes_cuda(void)
{
    const vkrdma_driver_t *cuda = vkrdma_drivers[VKRDMA_DRIVER_CUDA];

    if ((cuda == NULL) || !cuda->is_present()) {
        return 0;
    } else if (!vkrdma_mpi_job_runs_on_ucx()) {
        return !VKRDMA_MPI_KNOWS_GPUS; /* Such an MPI then gets host copies */
    }
    return vkrdma_job_cuda_is_ours ||
           (vkrdma_job_cuda_is_stock && vkrdma_mpi_ucx_has_cuda_hooks());
}

/* Open MPI looks only at the argument to tell the kind of memory. */
static int vkrdma_mpi_stage_is_recognised(const vkrdma_mpi_stage_t *stage)
{
    return stage->one_region &&
           ((stage->span.start == 0) || vkrdma_mpi_is_device(stage->base));
}

/* Whether MPI could copy the blocks itself, however slowly. */
static int vkrdma_mpi_stage_is_optional(const vkrdma_mpi_stage_t *stage)
{
    return VKRDMA_MPI_KNOWS_GPUS && vkrdma_mpi_stage_is_recognised(stage);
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
        /* MPICH may fail to see that a derived type is contiguous */
        return stage->span.dense && (VKRDMA_MPI_KNOWS_GPUS ||
                                     vkrdma_mpi_type_is_basic(layout->type));
    case VKRDMA_MPI_PARTITIONS:
        return stage->span.dense && VKRDMA_MPI_KNOWS_GPUS;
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

static int vkrdma_mpi_stage_wants_scratch(const vkrdma_mpi_stage_t *stage,
                                          const vkrdma_block_t *block)
{
    const vkrdma_layout_t *layout = &stage->parts.list->layout;
    const size_t size             = stage->span.size;

    return (size >= VKRDMA_MPI_KERNEL_MIN) ||
           ((size >= VKRDMA_MPI_SCRATCH_MIN) &&
            (block->kind == VKRDMA_KIND_VULKAN) &&
            vkrdma_layout_has_rows(layout) &&
            (vkrdma_layout_unit(layout, (uintptr_t)stage->base +
                                                stage->parts.list->offset) >=
             sizeof(uint32_t)));
}

/* Scratch on the GPU, or else host memory. With "is_optional", or else nothing:
 * Open MPI then takes the blocks one by one, which is the slowest. */
static ucs_status_t vkrdma_mpi_stage_pack(vkrdma_mpi_stage_t *stage,
                                          int may_be_on_gpu, int is_optional)
{
    const size_t size = stage->parts.packed_size;
    vkrdma_region_t *region;

    if (may_be_on_gpu &&
        (vkrdma_region_get(vkrdma_mpi_at(stage->base,
                                         stage->parts.list->offset),
                           &region) == UCS_OK)) {
        if (vkrdma_mpi_stage_wants_scratch(stage, region->block)) {
            stage->scratch = vkrdma_scratch_get(region->block, size);
        }
        vkrdma_region_put(region);
    }

    if (stage->scratch != NULL) {
        stage->stand_in = stage->scratch->address;
    } else if (is_optional && !vkrdma_mpi_host_has_room(size)) {
        return UCS_OK;
    } else {
        stage->stand_in = stage->host = vkrdma_mpi_host_get(size, &stage->kept);
    }

    stage->packed = 1;
    return (stage->stand_in != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

static ucs_status_t vkrdma_mpi_stage_message(vkrdma_mpi_stage_t *stage)
{
    const vkrdma_mpi_part_t *part = stage->parts.list;

    if (part->size > INT_MAX) {
        return (!vkrdma_mpi_host_has_room(part->size) &&
                vkrdma_mpi_stage_is_optional(stage)) ?
                       UCS_OK :
                       vkrdma_mpi_stage_shadow(stage);
    } else if (vkrdma_layout_is_plain(&part->layout)) {
        stage->packed   = 1;
        stage->stand_in = vkrdma_mpi_at(stage->base, part->offset);
        return UCS_OK;
    }
    return vkrdma_mpi_stage_pack(stage, 1, vkrdma_mpi_stage_is_optional(stage));
}

/* For a call that keeps its counts and displacements, and gets another type. */
static ucs_status_t vkrdma_mpi_stage_retype(vkrdma_mpi_stage_t *stage,
                                            const vkrdma_mpi_layout_t *layout,
                                            vkrdma_mpi_policy_t policy)
{
    const vkrdma_mpi_parts_t *parts = &stage->parts;
    const int is_optional           = (policy == VKRDMA_MPI_BLOCKWISE);
    MPI_Datatype packed             = VKRDMA_MPI_NO_TYPE;
    ucs_status_t status;

    if (is_optional &&
        ((parts->rows <= VKRDMA_MPI_FEW_ROWS) ||
         ((stage->span.size / parts->rows) >= VKRDMA_MPI_LONG_ROWS))) {
        return UCS_OK;
    }

    /* Displacements may leave most of a packed buffer unused. */
    if ((layout->type_p != NULL) && (parts->list->shape != NULL) &&
        ((parts->packed_size / 4) <=
         (stage->span.size + VKRDMA_MPI_SCRATCH_MIN))) {
        packed = vkrdma_mpi_shape_packed(parts->list->shape);
    } else if ((layout->type_p != NULL) && (policy == VKRDMA_MPI_PARTITIONS) &&
               stage->span.dense) {
        packed = layout->type;
    }

    if (packed == VKRDMA_MPI_NO_TYPE) {
        return is_optional ? UCS_OK :
               (policy == VKRDMA_MPI_PARTITIONS) ?
                             UCS_ERR_UNSUPPORTED :
                             vkrdma_mpi_stage_shadow(stage);
    }

    status = vkrdma_mpi_stage_pack(
            stage,
            VKRDMA_MPI_KNOWS_GPUS && (policy != VKRDMA_MPI_ALWAYS) &&
                    ((policy != VKRDMA_MPI_COLLECTIVE) ||
                     !vkrdma_mpi_job_has_foreign_collectives()),
            is_optional);
    if ((status == UCS_OK) && stage->packed) {
        *layout->type_p = packed;
    }
    return status;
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
           (((layout->type == VKRDMA_MPI_NO_TYPE) ||
             vkrdma_mpi_type_has_runs(layout->type)) &&
            vkrdma_mpi_layout_any(layout, vkrdma_mpi_probe_block,
                                  &(vkrdma_mpi_probe_t){stage->base}));
}

/* Check the range, and find the parts if that takes them. UCS_ERR_NO_ELEM for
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

    status = vkrdma_mpi_parts_init(&stage->parts, layout);
    return (status == UCS_OK) ?
                   vkrdma_mpi_parts_check(&stage->parts, stage->base) :
                   status;
}

static ucs_status_t vkrdma_mpi_stage_decide(vkrdma_mpi_stage_t *stage,
                                            const vkrdma_mpi_layout_t *layout,
                                            vkrdma_mpi_policy_t policy)
{
    ucs_status_t status = vkrdma_mpi_stage_locate(stage, layout);

    stage->on_device = (status == UCS_OK);
    if (status != UCS_OK) {
        return (status == UCS_ERR_NO_ELEM) ? UCS_OK : status;
    } else if (VKRDMA_MPI_KNOWS_GPUS && !vkrdma_mpi_job_runs_on_ucx()) {
        /* Open MPI's own transports copy large messages with the CPU */
        return UCS_ERR_UNREACHABLE;
    } else if ((policy == VKRDMA_MPI_CHECK) ||
               ((policy == VKRDMA_MPI_BLOCKWISE) && stage->span.dense) ||
               vkrdma_mpi_stage_is_direct(stage, layout, policy)) {
        return UCS_OK;
    } else if (policy == VKRDMA_MPI_REFUSE) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (stage->one_region) {
        status = vkrdma_mpi_parts_init(&stage->parts, layout);
        if (status != UCS_OK) {
            return status;
        }
    }
    return (policy == VKRDMA_MPI_MESSAGE) ?
                   vkrdma_mpi_stage_message(stage) :
                   vkrdma_mpi_stage_retype(stage, layout, policy);
}

/* UCP gets only the stand-in, or the buffer only later, so no request of its
 * own keeps the buffer. */
static void vkrdma_mpi_stage_claim(vkrdma_mpi_stage_t *stage)
{
    const void *first = vkrdma_mpi_at(stage->base, stage->span.start);
    vkrdma_region_t *region;

    if (!vkrdma_region_is_ours(first) ||
        (vkrdma_region_get(first, &region) != UCS_OK)) {
        return;
    }

    if (region->origin == VKRDMA_REGION_LAYER) {
        ++region->requests;
        stage->claimed = region;
    } else {
        vkrdma_region_put(region);
    }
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
    if ((policy == VKRDMA_MPI_PARTITIONS) && stage->on_device &&
        (status == UCS_OK)) {
        stage->partitions = layout->partitions;
        stage->stored     = calloc(stage->partitions, sizeof(*stage->stored));
        status = (stage->stored != NULL) ? status : UCS_ERR_NO_MEMORY;
    }

    if (!vkrdma_mpi_stage_lasts(stage)) {
        vkrdma_mpi_parts_cleanup(&stage->parts);
        return status;
    } else if (stage->host != NULL) {
        stage->held = (stage->mapped > 0) ? stage->span.size : stage->kept;
        vkrdma_mpi_held += stage->held;
    }

    stage->filled = vkrdma_mpi_type_is_usable(layout->source_type) ?
                            ucs_min(stage->span.size,
                                    layout->source_count *
                                            vkrdma_mpi_type_size(
                                                    layout->source_type)) :
                            stage->span.size;
    vkrdma_mpi_stage_claim(stage);
    return status;
}

/* For a stage without a copy. CUDA memory that has been freed looks like the
 * host's. */
static ucs_status_t vkrdma_mpi_stage_check(const vkrdma_mpi_stage_t *stage)
{
    ucs_status_t status = vkrdma_mpi_check_range(
            vkrdma_mpi_at(stage->base, stage->span.start), stage->span.length);

    return (status == UCS_ERR_NO_ELEM) ? UCS_ERR_INVALID_ADDR : status;
}

/* CUDA memory that has been freed meanwhile looks like the host's, which only
 * the copies of a list make sure of. */
static ucs_status_t vkrdma_mpi_stage_copy(const vkrdma_mpi_stage_t *stage,
                                          const vkrdma_mpi_parts_t *parts,
                                          int loads, size_t limit)
{
    const vkrdma_mpi_transfer_t transfer = {
            stage->base, stage->stand_in, loads, stage->packed,
            stage->one_region &&
                    vkrdma_mpi_is_device(
                            vkrdma_mpi_at(stage->base, stage->span.start))};

    return vkrdma_mpi_parts_copy(parts, &transfer, limit);
}

static ucs_status_t
vkrdma_mpi_stage_copy_partitions(const vkrdma_mpi_stage_t *stage, size_t first,
                                 size_t count)
{
    vkrdma_mpi_part_t part   = *stage->parts.list;
    vkrdma_mpi_parts_t parts = stage->parts;
    const size_t size        = part.size / stage->partitions;
    size_t elements;

    if (part.shape == NULL) {
        part.offset += (MPI_Aint)(first * size);
        part.layout.block = count * size;
    } else {
        elements = size / vkrdma_layout_size(&part.shape->layout);
        part.offset += (MPI_Aint)(first * elements) * part.shape->extent;
        part.layout = vkrdma_mpi_shape_repeat(part.shape, count * elements);
    }

    part.place = first * size;
    part.size  = count * size;
    parts.list = &part;
    return vkrdma_mpi_stage_copy(stage, &parts, stage->role == VKRDMA_MPI_READ,
                                 part.size);
}

ucs_status_t vkrdma_mpi_stage_partitions(const vkrdma_mpi_stage_t *stage,
                                         size_t first, size_t end)
{
    ucs_status_t status = UCS_OK;
    size_t next;

    if (!vkrdma_mpi_stage_has_copy(stage)) {
        return vkrdma_mpi_stage_check(stage);
    }

    for (; (first < end) && (status == UCS_OK); first = next + 1) {
        for (next = first; (next < end) && !stage->stored[next]; next++) {
        }

        if (next != first) {
            status = vkrdma_mpi_stage_copy_partitions(stage, first,
                                                      next - first);
        }
        while ((status == UCS_OK) && (first < next) &&
               (stage->role != VKRDMA_MPI_READ)) {
            stage->stored[first++] = 1;
        }
    }
    return status;
}

ucs_status_t vkrdma_mpi_stage_load(const vkrdma_mpi_stage_t *stage)
{
    if (!vkrdma_mpi_stage_has_copy(stage)) {
        return vkrdma_mpi_stage_check(stage);
    }

    for (size_t i = 0; i < stage->partitions; i++) {
        stage->stored[i] = 0;
    }

    return ((stage->partitions == 0) && ((stage->role == VKRDMA_MPI_READ) ||
                                         (stage->role == VKRDMA_MPI_UPDATE))) ?
                   vkrdma_mpi_stage_copy(stage, &stage->parts, 1,
                                         stage->span.size) :
                   UCS_OK;
}

ucs_status_t
vkrdma_mpi_stage_store(const vkrdma_mpi_stage_t *stage, size_t limit)
{
    if (stage->role == VKRDMA_MPI_READ) {
        return UCS_OK;
    }
    return (stage->partitions != 0) ?
                   vkrdma_mpi_stage_partitions(stage, 0, stage->partitions) :
                   vkrdma_mpi_stage_copy(stage, &stage->parts, 0,
                                         ucs_min(limit, stage->filled));
}

void vkrdma_mpi_stage_cleanup(vkrdma_mpi_stage_t *stage)
{
    if (stage->scratch != NULL) {
        vkrdma_scratch_put(stage->scratch);
    } else if (stage->mapped > 0) {
        munmap(stage->host, stage->mapped);
    } else if (stage->host != NULL) {
        vkrdma_mpi_host_put(stage->host, stage->kept);
    }

    if (stage->claimed != NULL) {
        (void)vkrdma_region_end_request(stage->claimed);
        vkrdma_region_put(stage->claimed);
    }

    vkrdma_mpi_parts_cleanup(&stage->parts);
    free(stage->stored);
    vkrdma_mpi_held -= stage->held;
}
