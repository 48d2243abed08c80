/*
 * Turning a strided copy into packs and unpacks, each within its blocks.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "strided.h"

#include "base/config.h"
#include "copy/choose.h"
#include "copy/memcpy.h"
#include "scratch.h"

/* Between two layouts, data is packed in pieces of at most this size: on the
 * GPU if both are there and it has the least, and otherwise on the host. */
#define VKRDMA_STRIDED_SCRATCH_MIN (16 * UCS_KBYTE)
#define VKRDMA_STRIDED_SCRATCH_MAX (16 * UCS_MBYTE)
#define VKRDMA_STRIDED_HOST_MAX    (2 * UCS_MBYTE)

/* Fewer runs are not worth a kernel, or the table that it reads. */
#define VKRDMA_STRIDED_KERNEL_ROWS 32

/* A side of a copy, once it has been checked */
typedef struct {
    vkrdma_strided_t super;
    uint64_t start, end;
    vkrdma_walk_t walk;
    vkrdma_span_t first; /* Held */
} vkrdma_side_t;

typedef struct {
    vkrdma_copier_t *copier;
    vkrdma_op_type_t type;
    vkrdma_strided_t strided;
    vkrdma_place_t packed; /* Of the layout's position 0 */
    ucs_list_link_t jobs;
} vkrdma_packing_t;

static vkrdma_place_t vkrdma_place_at(vkrdma_place_t place, ptrdiff_t offset)
{
    return (vkrdma_place_t){place.space, place.address + offset};
}

/* The copy of a list that a kernel can read beside a block; or NULL. */
static const vkrdma_span_t *vkrdma_strided_table(vkrdma_copier_t *copier,
                                                 vkrdma_runs_t *runs,
                                                 const vkrdma_block_t *near)
{
    const size_t length = runs->count * sizeof(*runs->list);
    vkrdma_run_table_t *table;
    UCS_LIST_HEAD(jobs);
    ucs_status_t status;
    void *address;

    for (table = runs->tables; table != NULL; table = table->next) {
        if (vkrdma_scratch_suits(table->span.block, near)) {
            return (table->span.length != 0) ? &table->span : NULL;
        }
    }

    table = malloc(sizeof(*table));
    if ((table == NULL) || (vkrdma_scratch_alloc(near, length, &table->span,
                                                 &address) != UCS_OK)) {
        free(table);
        return NULL;
    }

    status = vkrdma_dispatch(&copier->dispatcher,
                             &(vkrdma_op_t){VKRDMA_OP_COPY,
                                            table->span,
                                            {NULL, (uintptr_t)runs->list,
                                             length}},
                             &jobs);
    if ((vkrdma_dispatch_wait(&copier->dispatcher, &jobs) != UCS_OK) ||
        (status != UCS_OK)) {
        table->span.length = 0;
    }

    table->next = runs->tables;
    while (!atomic_compare_exchange_weak(&runs->tables, &table->next, table)) {
    }
    return (table->span.length != 0) ? &table->span : NULL;
}

static vkrdma_op_t vkrdma_packing_op(vkrdma_op_type_t type, vkrdma_walk_t walk,
                                     vkrdma_span_t strided,
                                     vkrdma_span_t packed)
{
    strided.offset -= walk.low;
    strided.length = packed.length;
    return (type == VKRDMA_OP_PACK) ?
                   (vkrdma_op_t){type, packed, strided, .walk = walk} :
                   (vkrdma_op_t){type, strided, packed, .walk = walk};
}

static vkrdma_walk_t vkrdma_packing_walk(vkrdma_copier_t *copier,
                                         vkrdma_walk_t walk, size_t length,
                                         const vkrdma_block_t *block)
{
    if ((walk.layout->runs != NULL) &&
        (vkrdma_layout_rows(walk.layout, length) >=
         VKRDMA_STRIDED_KERNEL_ROWS)) {
        walk.table = vkrdma_strided_table(copier, walk.layout->runs, block);
    }
    return walk;
}

static ucs_status_t
vkrdma_packing_dispatch(vkrdma_packing_t *self, vkrdma_walk_t walk,
                        vkrdma_span_t strided, vkrdma_span_t packed)
{
    vkrdma_op_t op = vkrdma_packing_op(self->type,
                                       vkrdma_packing_walk(self->copier, walk,
                                                           packed.length,
                                                           strided.block),
                                       strided, packed);

    return vkrdma_dispatch(&self->copier->dispatcher, &op, &self->jobs);
}

/* A range of CUDA memory may run over several blocks. Halving it soon leaves
 * parts that lie in one, or that have a single row. */
static ucs_status_t
vkrdma_packing_post(vkrdma_packing_t *self, size_t position, size_t length)
{
    const vkrdma_layout_t *layout = self->strided.layout;
    const vkrdma_walk_t walk = vkrdma_layout_walk(layout, position, length);
    const size_t extent      = walk.high - walk.low;
    const vkrdma_place_t places[] = {vkrdma_place_at(self->strided.origin,
                                                     walk.low),
                                     vkrdma_place_at(self->packed, position)};
    const int packs               = (self->type == VKRDMA_OP_PACK);
    vkrdma_span_t strided, packed;
    vkrdma_cursor_t cursor;
    ucs_status_t status;
    vkrdma_box_t box;
    size_t half;

    vkrdma_cursor_init(&cursor, layout, position, length);
    if (vkrdma_cursor_next(&cursor, &box) && (box.width == length)) {
        return vkrdma_copier_post(self->copier, places[packs], places[!packs],
                                  length, &self->jobs);
    }

    status = vkrdma_place_resolve(places[0], 0, extent, &strided);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_place_resolve(places[1], 0, length, &packed);
    if (status == UCS_OK) {
        status = ((strided.length == extent) && (packed.length == length)) ?
                         vkrdma_packing_dispatch(self, walk, strided, packed) :
                         UCS_INPROGRESS;
        vkrdma_span_put(&packed);
    }

    vkrdma_span_put(&strided);
    if (status != UCS_INPROGRESS) {
        return status;
    }

    half   = length / 2;
    half   = (half > layout->block) ? (half - (half % layout->block)) :
             (half > box.width)     ? half :
                                      box.width;
    status = vkrdma_packing_post(self, position, half);
    return (status == UCS_OK) ?
                   vkrdma_packing_post(self, position + half, length - half) :
                   status;
}

/* Pack some of a side's data to a place, or unpack it from there. The place is
 * on the host, or on the same GPU. */
static ucs_status_t vkrdma_side_move(vkrdma_copier_t *copier,
                                     vkrdma_op_type_t type,
                                     const vkrdma_side_t *side, size_t position,
                                     vkrdma_place_t place, size_t length)
{
    const vkrdma_layout_t *layout = side->super.layout;
    const vkrdma_place_t own = vkrdma_place_at(side->super.origin, position);
    vkrdma_packing_t packing = {copier, type, side->super,
                                vkrdma_place_at(place, -position)};
    ucs_status_t status, ended;

    if (layout == NULL) {
        return (type == VKRDMA_OP_PACK) ?
                       vkrdma_copier_run(copier, place, own, length) :
                       vkrdma_copier_run(copier, own, place, length);
    } else if (side->first.block == NULL) {
        if (type == VKRDMA_OP_PACK) {
            vkrdma_layout_gather((void *)place.address,
                                 (void *)side->super.origin.address, layout,
                                 position, length);
        } else {
            vkrdma_layout_scatter((void *)side->super.origin.address,
                                  (void *)place.address, layout, position,
                                  length);
        }
        return UCS_OK;
    }

    ucs_list_head_init(&packing.jobs);
    status = vkrdma_packing_post(&packing, position, length);
    ended  = vkrdma_dispatch_wait(&copier->dispatcher, &packing.jobs);
    return (status != UCS_OK) ? status : ended;
}

static vkrdma_gpu_t *vkrdma_side_gpu(const vkrdma_side_t *side)
{
    return (side->first.block != NULL) ? side->first.block->gpu : NULL;
}

/* Whether a side's many rows are better left to a kernel, which reaches only
 * the GPU's memory, than packed straight to or from the host. */
static int vkrdma_side_wants_kernel(vkrdma_copier_t *copier,
                                    vkrdma_op_type_t type,
                                    const vkrdma_side_t *side, size_t length)
{
    const uint64_t ways        = copier->dispatcher.ways;
    const vkrdma_span_t host   = {.length = length};
    const vkrdma_span_t on_gpu = {side->first.block, 0,
                                  ucs_min(length, side->first.length)};
    vkrdma_walk_t walk;
    double direct;

    if ((side->super.layout == NULL) || (on_gpu.block == NULL) ||
        (vkrdma_layout_rows(side->super.layout, length) <
         VKRDMA_STRIDED_KERNEL_ROWS)) {
        return 0;
    }

    /* The kernel may have to wait for its turn on the GPU. */
    walk   = vkrdma_packing_walk(copier, side->walk, length, on_gpu.block);
    direct = vkrdma_choose_cost(vkrdma_packing_op(type, walk, side->first,
                                                  host),
                                ways) -
             VKRDMA_CONTEXT_SWITCH;
    return (direct > 0) &&
           (direct >
            (vkrdma_choose_cost(
                     vkrdma_packing_op(type, walk, side->first, on_gpu), ways) +
             vkrdma_choose_cost((vkrdma_op_t){VKRDMA_OP_COPY, host, on_gpu},
                                ways)));
}

/* Pack one side and unpack the other, in scratch beside "near" if that is not
 * NULL. Sides that overlap are packed whole, so that no byte is read too late.
 */
static ucs_status_t
vkrdma_strided_through(vkrdma_copier_t *copier, const vkrdma_side_t *dst,
                       const vkrdma_side_t *src, const vkrdma_block_t *near,
                       size_t length, int overlap)
{
    size_t piece              = ucs_min(length,
                           overlap ? SIZE_MAX : VKRDMA_STRIDED_SCRATCH_MAX);
    vkrdma_scratch_t *scratch = NULL;
    ucs_status_t status       = UCS_OK;
    vkrdma_place_t place;
    void *host = NULL;

    if (near != NULL) {
        scratch = vkrdma_scratch_get(near, piece);
    }

    if (scratch != NULL) {
        place = vkrdma_place_local(scratch->address);
    } else {
        piece = ucs_min(length, overlap ? SIZE_MAX : VKRDMA_STRIDED_HOST_MAX);
        host  = malloc(piece);
        place = (vkrdma_place_t){&vkrdma_space_not_cuda, (uintptr_t)host};
        if (host == NULL) {
            return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a copy");
        }
    }

    for (size_t done = 0; (done < length) && (status == UCS_OK);
         done += piece) {
        piece  = ucs_min(piece, length - done);
        status = vkrdma_side_move(copier, VKRDMA_OP_PACK, src, done, place,
                                  piece);
        if (status == UCS_OK) {
            status = vkrdma_side_move(copier, VKRDMA_OP_UNPACK, dst, done,
                                      place, piece);
        }
    }

    if (scratch != NULL) {
        vkrdma_scratch_put(scratch);
    }
    free(host);
    return status;
}

/* Whether a side can be packed straight to or from another. */
static int
vkrdma_side_takes(const vkrdma_side_t *side, const vkrdma_side_t *other)
{
    return (other->super.layout == NULL) &&
           ((side->super.layout == NULL) || (other->first.block == NULL) ||
            (vkrdma_side_gpu(other) == vkrdma_side_gpu(side)));
}

/* The block beside which to pack on the way, or NULL. */
static const vkrdma_block_t *
vkrdma_strided_near(vkrdma_copier_t *copier, const vkrdma_side_t *dst,
                    const vkrdma_side_t *src, size_t length)
{
    if (vkrdma_side_gpu(src) == vkrdma_side_gpu(dst)) {
        return (length >= VKRDMA_STRIDED_SCRATCH_MIN) ? src->first.block : NULL;
    } else if (dst->super.layout == NULL) {
        return vkrdma_side_wants_kernel(copier, VKRDMA_OP_PACK, src, length) ?
                       src->first.block :
                       NULL;
    }
    return ((src->super.layout == NULL) &&
            vkrdma_side_wants_kernel(copier, VKRDMA_OP_UNPACK, dst, length)) ?
                   dst->first.block :
                   NULL;
}

static ucs_status_t vkrdma_strided_run(vkrdma_copier_t *copier,
                                       const vkrdma_side_t *dst,
                                       const vkrdma_side_t *src, size_t length)
{
    const int overlap = (dst->super.origin.space == src->super.origin.space) &&
                        (dst->start < src->end) && (src->start < dst->end);
    const vkrdma_block_t *near = vkrdma_strided_near(copier, dst, src, length);
    const int is_direct        = !overlap &&
                          ((near == NULL) ||
                           (vkrdma_side_gpu(src) == vkrdma_side_gpu(dst)));

    if (is_direct && vkrdma_side_takes(src, dst)) {
        return vkrdma_side_move(copier, VKRDMA_OP_PACK, src, 0,
                                dst->super.origin, length);
    } else if (is_direct && vkrdma_side_takes(dst, src)) {
        return vkrdma_side_move(copier, VKRDMA_OP_UNPACK, dst, 0,
                                src->super.origin, length);
    }
    return vkrdma_strided_through(copier, dst, src, near, length, overlap);
}

static ucs_status_t
vkrdma_side_init(vkrdma_side_t *side, vkrdma_strided_t strided, size_t length)
{
    vkrdma_walk_t walk = {.high = (ptrdiff_t)length};
    vkrdma_place_t start;
    ucs_status_t status;

    if ((strided.layout != NULL) && vkrdma_layout_is_plain(strided.layout)) {
        strided.layout = NULL;
    } else if (strided.layout != NULL) {
        walk = vkrdma_layout_walk(strided.layout, 0, length);
    }

    start  = vkrdma_place_at(strided.origin, walk.low);
    *side  = (vkrdma_side_t){strided, start.address,
                             strided.origin.address + walk.high, walk};
    status = vkrdma_place_resolve(start, 0, side->end - side->start,
                                  &side->first);
    if ((status == UCS_OK) &&
        (side->first.length < (side->end - side->start)) &&
        ((status = vkrdma_place_check(start, side->end - side->start)) !=
         UCS_OK)) {
        vkrdma_span_put(&side->first);
    }
    return status;
}

ucs_status_t
vkrdma_strided_copy(vkrdma_strided_t dst, vkrdma_strided_t src, size_t length)
{
    vkrdma_copier_t *copier;
    vkrdma_side_t to, from;
    ucs_status_t status;

    if (length == 0) {
        return UCS_OK;
    }

    status = vkrdma_side_init(&from, src, length);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_side_init(&to, dst, length);
    if (status == UCS_OK) {
        copier = vkrdma_copier_borrow();
        if (copier != NULL) {
            status = vkrdma_strided_run(copier, &to, &from, length);
            vkrdma_copier_give_back(copier);
        } else {
            status = vkrdma_fail(UCS_ERR_NO_MEMORY,
                                 "no host memory for a copy");
        }
        vkrdma_span_put(&to.first);
    }
    vkrdma_span_put(&from.first);
    return status;
}

/* Check a side of the public call, and give its layout. */
static ucs_status_t
vkrdma_strided_describe(const vkrdma_strided_copy_t *copy, const void *address,
                        size_t row_pitch, size_t plane_pitch,
                        vkrdma_layout_t *layout)
{
    const unsigned __int128 plane = ((unsigned __int128)(copy->rows - 1) *
                                     row_pitch) +
                                    copy->width;
    const unsigned __int128 extent = ucs_min(plane,
                                             (unsigned __int128)SIZE_MAX) +
                                     ((unsigned __int128)(copy->planes - 1) *
                                      plane_pitch);
    int gpu;

    if (((copy->rows > 1) && (row_pitch < copy->width)) ||
        ((copy->planes > 1) && (plane_pitch < plane))) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "the rows or planes at %p overlap: make a row's "
                           "pitch at least its width, and a plane's at least "
                           "the span of its rows",
                           address);
    } else if (extent > PTRDIFF_MAX) {
        return vkrdma_fail(UCS_ERR_OUT_OF_RANGE,
                           "the span of the rows at %p overflows: check the "
                           "counts and the pitches",
                           address);
    }

    *layout = (vkrdma_layout_t){copy->width};
    (void)vkrdma_layout_repeat(layout, copy->rows, (ptrdiff_t)row_pitch,
                               VKRDMA_LAYOUT_DIMS);
    (void)vkrdma_layout_repeat(layout, copy->planes, (ptrdiff_t)plane_pitch,
                               VKRDMA_LAYOUT_DIMS);
    return vkrdma_memcpy_check_range(address, (size_t)extent, &gpu);
}

ucs_status_t vkrdma_memcpy_strided(const vkrdma_strided_copy_t *copy)
{
    ucs_status_t status = vkrdma_config_load();
    vkrdma_layout_t dst, src;

    VKRDMA_CHECK_ARG(copy);
    if ((copy->width == 0) || (copy->rows == 0) || (copy->planes == 0)) {
        return status;
    }

    VKRDMA_CHECK_ARG(copy->dst);
    VKRDMA_CHECK_ARG(copy->src);
    if (status == UCS_OK) {
        status = vkrdma_strided_describe(copy, copy->dst, copy->dst_row_pitch,
                                         copy->dst_plane_pitch, &dst);
    }
    if (status == UCS_OK) {
        status = vkrdma_strided_describe(copy, copy->src, copy->src_row_pitch,
                                         copy->src_plane_pitch, &src);
    }
    if (status != UCS_OK) {
        return status;
    }

    return vkrdma_strided_copy((vkrdma_strided_t){vkrdma_place_local(copy->dst),
                                                  &dst},
                               (vkrdma_strided_t){vkrdma_place_local(copy->src),
                                                  &src},
                               vkrdma_layout_size(&dst));
}
