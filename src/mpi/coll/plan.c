/*
 * The thresholds, and the cutting of buffers into blocks.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "plan.h"

#include <stdlib.h>
#include <string.h>

/* Where ranks share a GPU, each waits for its turn on it, and a reduction of
 * less than this is faster on the host. */
#define VKRDMA_COLL_REDUCE_MIN UCS_MBYTE

/* Of all blocks of a call together, and of each. Below either, an Alltoall is
 * faster as two copies and host messages; unless the CPU window takes it. */
#define VKRDMA_COLL_TOTAL_MIN  (256 * UCS_KBYTE)
#define VKRDMA_COLL_BLOCK_MIN  (16 * UCS_KBYTE)
#define VKRDMA_COLL_WINDOW_MAX (4 * UCS_KBYTE)

/* Of a block, in the calls that do not otherwise wait for every rank */
#define VKRDMA_COLL_LONG_BLOCK (128 * UCS_KBYTE)

/* On more ranks, MPI does well not to post all blocks at once. */
#define VKRDMA_COLL_PAIRS_RANKS 64

#define VKRDMA_COLL_SLICE_ALIGNMENT 256

static size_t vkrdma_coll_bytes(const vkrdma_coll_side_t *side)
{
    const vkrdma_mpi_layout_t *layout = &side->layout;
    vkrdma_mpi_span_t span;

    if (vkrdma_coll_is_in_place(side) || (layout->pieces == 0)) {
        return 0;
    } else if (layout->counts == NULL) {
        return layout->count * vkrdma_mpi_type_size(layout->type);
    }
    return vkrdma_mpi_layout_measure(layout, &span) ? span.size : 0;
}

static int vkrdma_coll_has_long_block(const vkrdma_mpi_layout_t *layout)
{
    MPI_Datatype type;
    MPI_Count count;

    for (int i = 0; i < layout->pieces; i++) {
        type  = layout->types ? layout->types[i] : layout->type;
        count = vkrdma_mpi_entry(layout->counts, layout->wide, i);
        if ((count > 0) &&
            (count * vkrdma_mpi_type_size(type) >= VKRDMA_COLL_LONG_BLOCK)) {
            return 1;
        }
    }
    return 0;
}

static int vkrdma_coll_is_large(size_t total, int ranks)
{
    return (total >= VKRDMA_COLL_TOTAL_MIN) &&
           (total >= ranks * VKRDMA_COLL_BLOCK_MIN);
}

static const vkrdma_coll_side_t *
vkrdma_coll_input(const vkrdma_coll_args_t *args)
{
    return &args->sides[vkrdma_coll_is_in_place(&args->sides[0])];
}

static vkrdma_coll_pattern_t
vkrdma_coll_for_reduction(const vkrdma_coll_args_t *args)
{
    const vkrdma_coll_side_t *input = vkrdma_coll_input(args);
    const size_t total              = vkrdma_coll_bytes(input);
    vkrdma_arith_t arith;

    return ((total >= VKRDMA_COLL_REDUCE_MIN) &&
            vkrdma_coll_is_large(total, args->module->size) &&
            vkrdma_coll_arith(input->layout.type, args->op, &arith)) ?
                   VKRDMA_COLL_SLICES :
                   VKRDMA_COLL_PASS_ON;
}

/* On two ranks such a call is one message already, which is zero-copy in an MPI
 * that knows GPU memory. The root makes all copies. */
static vkrdma_coll_pattern_t
vkrdma_coll_for_rooted(const vkrdma_coll_args_t *args)
{
    const int gathers  = (args->kind == VKRDMA_COLL_GATHER);
    const int is_root  = (args->module->rank == args->root);
    const size_t bytes = vkrdma_coll_bytes(&args->sides[is_root == gathers]);
    const size_t least = (args->kind == VKRDMA_COLL_BCAST) ?
                                 VKRDMA_COLL_TOTAL_MIN :
                                 (VKRDMA_COLL_LONG_BLOCK *
                                  (is_root ? args->module->size : 1));

    if ((args->module->size <= (VKRDMA_MPI_KNOWS_GPUS ? 2 : 1)) ||
        (bytes < least)) {
        return VKRDMA_COLL_PASS_ON;
    }
    return gathers ? VKRDMA_COLL_PULL : VKRDMA_COLL_PUSH;
}

static vkrdma_coll_pattern_t
vkrdma_coll_for_exchange(const vkrdma_coll_args_t *args)
{
    const vkrdma_coll_side_t *in = &args->sides[0], *out = &args->sides[1];
    const int swaps = (args->kind != VKRDMA_COLL_ALLGATHER) &&
                      vkrdma_coll_is_in_place(in);
    const int ranks = args->module->size;

    if ((ranks == 1) ||
        ((args->kind != VKRDMA_COLL_ALLTOALLV) &&
         !vkrdma_coll_is_large(vkrdma_coll_bytes(out), ranks))) {
        return VKRDMA_COLL_PASS_ON;
    } else if (swaps) {
        return VKRDMA_COLL_SWAP;
    } else if (args->kind != VKRDMA_COLL_ALLTOALLV) {
        return VKRDMA_COLL_PULL;
    }

    return ((ranks <= VKRDMA_COLL_PAIRS_RANKS) &&
            (vkrdma_coll_has_long_block(&in->layout) ||
             vkrdma_coll_has_long_block(&out->layout))) ?
                   VKRDMA_COLL_PAIRS :
                   VKRDMA_COLL_PASS_ON;
}

static vkrdma_coll_pattern_t vkrdma_coll_by_size(const vkrdma_coll_args_t *args)
{
    switch (args->kind) {
    case VKRDMA_COLL_BCAST:
    case VKRDMA_COLL_GATHER:
    case VKRDMA_COLL_SCATTER:
        return vkrdma_coll_for_rooted(args);
    case VKRDMA_COLL_ALLGATHER:
    case VKRDMA_COLL_ALLTOALL:
    case VKRDMA_COLL_ALLTOALLV:
        return vkrdma_coll_for_exchange(args);
    default:
        return vkrdma_coll_for_reduction(args);
    }
}

static void vkrdma_coll_stage_short_blocks(vkrdma_coll_args_t *args)
{
    size_t total = vkrdma_coll_bytes(&args->sides[1]);

    for (unsigned i = 0; i < args->side_count; i++) {
        if ((total > VKRDMA_COLL_WINDOW_MAX) ||
            !vkrdma_region_is_ours(*args->sides[i].base_p)) {
            args->sides[i].policy = VKRDMA_MPI_ALWAYS;
        }
    }
}

vkrdma_coll_pattern_t vkrdma_coll_choose(vkrdma_coll_args_t *args)
{
    vkrdma_coll_pattern_t pattern;

    if ((args->kind == VKRDMA_COLL_OTHER) ||
        vkrdma_coll_is_inter(args->module)) {
        return VKRDMA_COLL_PASS_ON;
    }

    pattern = vkrdma_coll_by_size(args);
    if (pattern == VKRDMA_COLL_PASS_ON) {
        if ((args->kind == VKRDMA_COLL_ALLTOALL) && (args->module->size > 1) &&
            !vkrdma_mpi_is_host_only() &&
            !vkrdma_mpi_job_has_foreign_collectives()) {
            vkrdma_coll_stage_short_blocks(args);
        }
    } else if (!vkrdma_coll_may_plan(args)) {
        return VKRDMA_COLL_PASS_ON;
    } else if (pattern == VKRDMA_COLL_SLICES) {
        args->sides[0].policy = args->sides[1].policy = VKRDMA_MPI_CHECK;
    }
    return pattern;
}

/* One of the "count" blocks that a side consists of; it may be empty. */
static vkrdma_coll_block_t
vkrdma_coll_block(const vkrdma_coll_side_t *side, int index, int count)
{
    vkrdma_mpi_layout_t piece = side->layout;

    if (vkrdma_coll_is_in_place(side) || (piece.pieces == 0)) {
        return (vkrdma_coll_block_t){NULL};
    } else if (piece.counts != NULL) {
        piece = vkrdma_mpi_piece(&side->layout, index);
    } else {
        piece.count /= count;
        piece.offset = index * piece.count * vkrdma_mpi_extent(piece.type);
    }

    if ((piece.type == VKRDMA_MPI_NO_TYPE) ||
        (piece.count * vkrdma_mpi_type_size(piece.type) == 0)) {
        return (vkrdma_coll_block_t){NULL};
    }
    return (vkrdma_coll_block_t){vkrdma_mpi_at(*side->base_p, piece.offset),
                                 piece.count * vkrdma_mpi_type_size(piece.type),
                                 vkrdma_mpi_type_is_dense(piece.type) ?
                                         VKRDMA_MPI_NO_TYPE :
                                         piece.type};
}

static void
vkrdma_coll_cut_blocks(vkrdma_coll_plan_t *plan, const vkrdma_coll_args_t *args)
{
    const vkrdma_coll_side_t *in = &args->sides[0], *out = &args->sides[1];
    const int ranks = args->module->size, own = args->module->rank;

    for (int peer = 0; peer < ranks; peer++) {
        switch (args->kind) {
        case VKRDMA_COLL_BCAST:
        case VKRDMA_COLL_SCATTER:
            plan->send[peer]       = (args->kind == VKRDMA_COLL_BCAST) ?
                                             vkrdma_coll_block(in, 0, 1) :
                                             vkrdma_coll_block(in, peer, ranks);
            plan->recv[args->root] = vkrdma_coll_block(out, 0, 1);
            break;
        case VKRDMA_COLL_GATHER:
            plan->send[args->root] = vkrdma_coll_block(in, 0, 1);
            plan->recv[peer]       = vkrdma_coll_block(out, peer, ranks);
            break;
        case VKRDMA_COLL_ALLGATHER:
            plan->send[peer] = vkrdma_coll_is_in_place(in) ?
                                       vkrdma_coll_block(out, own, ranks) :
                                       vkrdma_coll_block(in, 0, 1);
            plan->recv[peer] = vkrdma_coll_block(out, peer, ranks);
            break;
        default:
            plan->send[peer] = vkrdma_coll_block(vkrdma_coll_input(args), peer,
                                                 ranks);
            plan->recv[peer] = vkrdma_coll_block(out, peer, ranks);
        }
    }

    if (vkrdma_coll_is_in_place(in) || vkrdma_coll_is_in_place(out) ||
        (args->kind == VKRDMA_COLL_BCAST)) {
        plan->send[own] = plan->recv[own] = (vkrdma_coll_block_t){NULL};
    }
}

/* The slices, and so the order of each sum, follow from the counts alone. */
static void
vkrdma_coll_cut_slices(vkrdma_coll_plan_t *plan, const vkrdma_coll_args_t *args)
{
    const vkrdma_coll_side_t *in = vkrdma_coll_input(args);
    const int ranks = args->module->size, own = args->module->rank;
    const size_t total = vkrdma_coll_bytes(in);
    const size_t even  = vkrdma_align_up((total + ranks - 1) / ranks,
                                         VKRDMA_COLL_SLICE_ALIGNMENT);
    char *input = (char *)*in->base_p, *output = (char *)*args->sides[1].base_p;
    size_t offset = 0, length;

    vkrdma_coll_arith(in->layout.type, args->op, &plan->arith);
    plan->root   = (args->kind == VKRDMA_COLL_REDUCE) ? args->root :
                   (args->kind == VKRDMA_COLL_ALLREDUCE) ?
                                                        VKRDMA_COLL_EVERY_RANK :
                                                        VKRDMA_COLL_ITS_OWNER;
    plan->shifts = (plan->root == VKRDMA_COLL_ITS_OWNER) && (input == output);

    for (int peer = 0; peer < ranks; peer++, offset += length) {
        length           = (plan->root != VKRDMA_COLL_ITS_OWNER) ?
                                   ucs_min(even, total - offset) :
                           (args->counts != NULL) ?
                                   (vkrdma_mpi_entry(args->counts, args->wide, peer) *
                          vkrdma_mpi_type_size(in->layout.type)) :
                                   (total / ranks);
        plan->send[peer] = (vkrdma_coll_block_t){input + offset, length};
        if ((plan->root == own) || (plan->root == VKRDMA_COLL_EVERY_RANK)) {
            plan->recv[peer] = (vkrdma_coll_block_t){output + offset, length};
        } else if ((plan->root == VKRDMA_COLL_ITS_OWNER) && (peer == own)) {
            plan->recv[peer] = (vkrdma_coll_block_t){output, length};
        }
    }

    if (ranks == 1) {
        plan->pattern = VKRDMA_COLL_PULL;
        plan->shifts  = 0;
    }
}

/* Keep the long blocks, and take those out of the counts that MPI gets. */
static int
vkrdma_coll_share_out(vkrdma_coll_plan_t *plan, const vkrdma_coll_args_t *args)
{
    const int ranks   = args->module->size;
    const size_t size = args->sides[1].layout.wide ? sizeof(MPI_Count) :
                                                     sizeof(int);
    char *counts = plan->counts = calloc(ranks, 2 * size);
    const char *given;

    if (counts == NULL) {
        return 0;
    }

    for (int i = 0; i < 2 * ranks; i++) {
        given = args->sides[i / ranks].layout.counts;
        if (plan->blocks[i].length < VKRDMA_COLL_LONG_BLOCK) {
            memcpy(counts + (i * size), given + ((i % ranks) * size), size);
            plan->blocks[i] = (vkrdma_coll_block_t){NULL};
        }
    }

    for (int side = 0; side < 2; side++, counts += ranks * size) {
        memcpy(args->count_args[side], &counts, sizeof(counts));
    }
    return 1;
}

/* A swap goes piece by piece, which takes plain bytes. */
static int vkrdma_coll_make_room_to_pack(vkrdma_coll_plan_t *plan, int ranks)
{
    size_t total = 0;

    for (int peer = 0; peer < ranks; peer++) {
        total += (plan->recv[peer].type != VKRDMA_MPI_NO_TYPE) ?
                         plan->recv[peer].length :
                         0;
    }
    if ((total == 0) || ((plan->packed = malloc(total)) == NULL)) {
        return total == 0;
    }

    for (int peer = 0; peer < ranks; peer++) {
        if (plan->recv[peer].type != VKRDMA_MPI_NO_TYPE) {
            total -= plan->recv[peer].length;
            plan->send[peer].address = plan->packed + total;
            plan->send[peer].type    = VKRDMA_MPI_NO_TYPE;
        }
    }
    return 1;
}

static vkrdma_coll_range_t vkrdma_coll_range(vkrdma_coll_plan_t *plan,
                                             const vkrdma_coll_block_t *blocks,
                                             int count)
{
    uintptr_t low = UINTPTR_MAX, high = 0;

    for (int i = 0; i < count; i++) {
        plan->has_types |= (blocks[i].type != VKRDMA_MPI_NO_TYPE);
        if ((blocks[i].length != 0) && (blocks[i].type == VKRDMA_MPI_NO_TYPE)) {
            low  = ucs_min(low, (uintptr_t)blocks[i].address);
            high = ucs_max(high,
                           (uintptr_t)blocks[i].address + blocks[i].length);
        }
    }

    if (high == 0) {
        return (vkrdma_coll_range_t){NULL};
    }
    return (vkrdma_coll_range_t){(char *)low, high - low,
                                 !vkrdma_mpi_is_host_only() &&
                                         vkrdma_mpi_is_device((void *)low)};
}

vkrdma_coll_plan_t *vkrdma_coll_plan_create(const vkrdma_coll_args_t *args,
                                            vkrdma_coll_pattern_t pattern)
{
    const int ranks = args->module->size;
    vkrdma_coll_plan_t *plan =
            calloc(1, sizeof(*plan) + (2 * sizeof(plan->blocks[0]) * ranks));

    if (plan == NULL) {
        return NULL;
    }

    plan->pattern = pattern;
    plan->send    = plan->blocks;
    plan->recv    = plan->blocks + ranks;
    if (pattern == VKRDMA_COLL_SLICES) {
        vkrdma_coll_cut_slices(plan, args);
    } else {
        vkrdma_coll_cut_blocks(plan, args);
    }

    if ((pattern == VKRDMA_COLL_PAIRS) && !vkrdma_coll_share_out(plan, args)) {
        goto err_free;
    }

    plan->input  = vkrdma_coll_range(plan, plan->send, ranks);
    plan->output = vkrdma_coll_range(plan, plan->recv, ranks);
    if ((pattern == VKRDMA_COLL_SWAP) &&
        !vkrdma_coll_make_room_to_pack(plan, ranks)) {
        goto err_free;
    }
    return plan;

err_free:
    vkrdma_coll_plan_free(plan);
    return NULL;
}

void vkrdma_coll_plan_free(vkrdma_coll_plan_t *plan)
{
    if (plan != NULL) {
        free(plan->packed);
        free(plan->counts);
        free(plan);
    }
}

/* CUDA memory that has been freed looks like the host's. */
static ucs_status_t vkrdma_coll_range_check(const vkrdma_coll_range_t *range)
{
    ucs_status_t status = range->on_device ?
                                  vkrdma_mpi_check_range(range->address,
                                                         range->length) :
                                  UCS_OK;

    return (status == UCS_ERR_NO_ELEM) ? UCS_ERR_INVALID_ADDR : status;
}

ucs_status_t vkrdma_coll_plan_check(const vkrdma_coll_plan_t *plan)
{
    ucs_status_t status = vkrdma_coll_range_check(&plan->input);

    return (status == UCS_OK) ? vkrdma_coll_range_check(&plan->output) : status;
}

size_t vkrdma_coll_longest(const vkrdma_coll_block_t *blocks, int count)
{
    size_t longest = 0;

    for (int i = 0; i < count; i++) {
        longest = ucs_max(longest, blocks[i].length);
    }
    return longest;
}
