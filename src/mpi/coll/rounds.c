/*
 * A round takes the next piece of every block. The GPU works on one round at a
 * time, in order, and only once that round's sends have ended; so a result
 * never lands on input that is still to be read.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rounds.h"

#include "message.h"

/* A round's pieces together; and their alignment, which is the least of each */
#define VKRDMA_COLL_ROUND_SIZE      (16 * UCS_MBYTE)
#define VKRDMA_COLL_PIECE_ALIGNMENT (4 * UCS_KBYTE)

/* Between the blocks of a swap that are not plain bytes and their copies. */
static void vkrdma_coll_convert(const vkrdma_coll_task_t *task, int pack)
{
    const vkrdma_coll_plan_t *plan = task->plan;

    for (int rank = 0; rank < task->module->size; rank++) {
        if (plan->recv[rank].type != VKRDMA_MPI_NO_TYPE) {
            vkrdma_coll_message_convert(plan->recv[rank],
                                        plan->send[rank].address, pack);
        }
    }
}

/* The block of which a rank sends this one its pieces is as long as this. */
static vkrdma_coll_block_t
vkrdma_coll_counterpart(const vkrdma_coll_task_t *task, int rank)
{
    return task->plan->send[(task->plan->pattern == VKRDMA_COLL_SWAP) ?
                                    rank :
                                    task->module->rank];
}

void vkrdma_coll_rounds_init(vkrdma_coll_rounds_t *rounds,
                             vkrdma_coll_task_t *task)
{
    const int ranks      = task->module->size;
    const size_t longest = vkrdma_coll_longest(task->plan->send, ranks);

    *rounds        = (vkrdma_coll_rounds_t){0};
    rounds->piece  = vkrdma_align_up(VKRDMA_COLL_ROUND_SIZE / ranks,
                                     VKRDMA_COLL_PIECE_ALIGNMENT);
    rounds->stride = ucs_min(rounds->piece,
                             vkrdma_align_up(longest, VKRDMA_ELEMENT_MAX));
    rounds->count  = (longest + rounds->piece - 1) / rounds->piece;
    for (unsigned i = 0; i < VKRDMA_COLL_DEPTH; i++) {
        rounds->slots[i].index = i;
    }

    vkrdma_coll_get_scratch(task, ucs_min(rounds->count, VKRDMA_COLL_DEPTH) *
                                          (ranks - 1) * rounds->stride);
    vkrdma_coll_convert(task, 1);
}

static vkrdma_coll_block_t vkrdma_coll_piece(const vkrdma_coll_rounds_t *rounds,
                                             size_t index,
                                             vkrdma_coll_block_t block)
{
    return vkrdma_coll_part(block, index * rounds->piece, rounds->piece);
}

/* Where the piece of the rank at some distance lies in scratch. */
static vkrdma_coll_block_t
vkrdma_coll_arrival(const vkrdma_coll_rounds_t *rounds,
                    const vkrdma_coll_task_t *task, size_t index, int distance)
{
    size_t place = ((index % VKRDMA_COLL_DEPTH) * (task->module->size - 1)) +
                   distance - 1;
    vkrdma_coll_block_t like =
            vkrdma_coll_counterpart(task, vkrdma_coll_peer(task, distance));

    return (vkrdma_coll_block_t){task->scratch + (place * rounds->stride),
                                 vkrdma_coll_piece(rounds, index, like).length};
}

static vkrdma_coll_stream_t *
vkrdma_coll_stream(vkrdma_coll_task_t *task, size_t index)
{
    return &task->streams[1 + (index % VKRDMA_COLL_DEPTH)];
}

static void vkrdma_coll_collect(const vkrdma_coll_rounds_t *rounds,
                                vkrdma_coll_task_t *task, size_t index)
{
    vkrdma_coll_stream_t *stream = vkrdma_coll_stream(task, index);
    int to;

    for (int distance = 1; distance < task->module->size; distance++) {
        to = vkrdma_coll_peer(task, -distance);
        vkrdma_coll_recv(task, stream, vkrdma_coll_peer(task, distance),
                         vkrdma_coll_arrival(rounds, task, index, distance));
        vkrdma_coll_send(task, stream, to,
                         vkrdma_coll_piece(rounds, index,
                                           task->plan->send[to]));
    }
}

/* Where this rank's piece is summed: in the output, or else in scratch. */
static vkrdma_coll_block_t
vkrdma_coll_result(const vkrdma_coll_rounds_t *rounds,
                   const vkrdma_coll_task_t *task, size_t index)
{
    vkrdma_coll_block_t output = task->plan->recv[task->module->rank];

    return ((output.length == 0) || task->plan->shifts) ?
                   vkrdma_coll_arrival(rounds, task, index, 1) :
                   vkrdma_coll_piece(rounds, index, output);
}

static void vkrdma_coll_sum(const vkrdma_coll_rounds_t *rounds,
                            vkrdma_coll_task_t *task, size_t index)
{
    const vkrdma_coll_plan_t *plan = task->plan;
    const int ranks = task->module->size, own = task->module->rank;
    vkrdma_coll_block_t result = vkrdma_coll_result(rounds, task, index);

    task->places[0] = vkrdma_place_local(
            vkrdma_coll_piece(rounds, index, plan->send[own]).address);
    for (int distance = 1; distance < ranks; distance++) {
        task->places[distance] = vkrdma_place_local(
                vkrdma_coll_arrival(rounds, task, index, distance).address);
    }

    task->places[ranks] = vkrdma_place_local(result.address);
    vkrdma_coll_reduce(task, 1, result.length);
    if (plan->shifts) {
        vkrdma_coll_copy(task,
                         vkrdma_place_local(vkrdma_coll_piece(rounds, index,
                                                              plan->recv[own])
                                                    .address),
                         task->places[ranks], result.length, 1);
    }
}

static void vkrdma_coll_put_in_place(const vkrdma_coll_rounds_t *rounds,
                                     vkrdma_coll_task_t *task, size_t index)
{
    vkrdma_coll_block_t home;

    for (int distance = 1; distance < task->module->size; distance++) {
        home = vkrdma_coll_piece(
                rounds, index,
                task->plan->send[vkrdma_coll_peer(task, distance)]);
        vkrdma_coll_copy(task, vkrdma_place_local(home.address),
                         vkrdma_place_local(vkrdma_coll_arrival(rounds, task,
                                                                index, distance)
                                                    .address),
                         home.length, 0);
    }
}

static void vkrdma_coll_spread(const vkrdma_coll_rounds_t *rounds,
                               vkrdma_coll_task_t *task, size_t index)
{
    const vkrdma_coll_plan_t *plan = task->plan;
    vkrdma_coll_stream_t *stream   = vkrdma_coll_stream(task, index);
    int from, to;

    for (int distance = 1; distance < task->module->size; distance++) {
        from = vkrdma_coll_peer(task, distance);
        to   = vkrdma_coll_peer(task, -distance);
        vkrdma_coll_recv(task, stream, from,
                         vkrdma_coll_piece(rounds, index, plan->recv[from]));
        if ((plan->root == to) || (plan->root == VKRDMA_COLL_EVERY_RANK)) {
            vkrdma_coll_send(task, stream, to,
                             vkrdma_coll_result(rounds, task, index));
        }
    }
}

/* Take the round in a slot to its next state, or return 0. */
static int vkrdma_coll_round_step(vkrdma_coll_rounds_t *rounds,
                                  vkrdma_coll_task_t *task, unsigned slot)
{
    const int swaps    = (task->plan->pattern == VKRDMA_COLL_SWAP);
    const size_t index = rounds->slots[slot].index;

    if ((index >= rounds->count) ||
        !vkrdma_coll_stream_is_idle(task, vkrdma_coll_stream(task, index))) {
        return 0;
    }

    switch (rounds->slots[slot].state) {
    case VKRDMA_COLL_ROUND_NEW:
        vkrdma_coll_collect(rounds, task, index);
        break;
    case VKRDMA_COLL_ROUND_COLLECTING:
        if (index != rounds->worked) {
            return 0;
        }
        (swaps ? vkrdma_coll_put_in_place : vkrdma_coll_sum)(rounds, task,
                                                             index);
        break;
    case VKRDMA_COLL_ROUND_WORKING:
        if (!vkrdma_coll_gpu_is_idle(task)) {
            return 0;
        } else if (!swaps) {
            vkrdma_coll_spread(rounds, task, index);
        }
        rounds->worked++;
        break;
    case VKRDMA_COLL_ROUND_SPREADING:
        rounds->slots[slot].index += VKRDMA_COLL_DEPTH;
        rounds->slots[slot].state = VKRDMA_COLL_ROUND_NEW;
        return 1;
    }

    rounds->slots[slot].state++;
    return 1;
}

int vkrdma_coll_rounds_advance(vkrdma_coll_rounds_t *rounds,
                               vkrdma_coll_task_t *task)
{
    int moved, ended;

    do {
        moved = 0;
        ended = 1;
        for (unsigned slot = 0; slot < VKRDMA_COLL_DEPTH; slot++) {
            moved |= vkrdma_coll_round_step(rounds, task, slot);
            ended &= (rounds->slots[slot].index >= rounds->count);
        }
    } while (moved);

    if (ended && (task->status == UCS_OK)) {
        vkrdma_coll_convert(task, 0);
    }
    return ended;
}
