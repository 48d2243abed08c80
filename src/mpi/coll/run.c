/*
 * A run is a chain of steps. Each starts something and names the next, which is
 * taken when all that has ended.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "run.h"

#include "keys.h"
#include "message.h"
#include "rounds.h"

#include <stdlib.h>

typedef void vkrdma_coll_step_t(vkrdma_coll_run_t *run);

struct vkrdma_coll_run {
    vkrdma_coll_task_t task;
    vkrdma_coll_step_t *next; /* NULL if no step is left */
    int may_pass_on;
    int shifts; /* On any rank */
    vkrdma_coll_keys_t *keys;
    size_t offset; /* How much of a slice has been reduced by keys */
    vkrdma_coll_rounds_t rounds;
    int in_rounds;
};

static vkrdma_coll_step_t vkrdma_coll_reduce_held_part;

/* No rank may return while another uses its buffers, or has failed on them. */
static void vkrdma_coll_conclude(vkrdma_coll_run_t *run)
{
    vkrdma_coll_agree(&run->task, 0);
}

/* A rank's own block goes last, to start with those that arrive. */
static void vkrdma_coll_post_blocks(vkrdma_coll_run_t *run)
{
    vkrdma_coll_task_t *task       = &run->task;
    const vkrdma_coll_plan_t *plan = task->plan;
    const int own                  = task->module->rank;
    const int is_plain = (plan->send[own].type == VKRDMA_MPI_NO_TYPE) &&
                         (plan->recv[own].type == VKRDMA_MPI_NO_TYPE);
    int from, to;

    for (int distance = is_plain; distance < task->module->size; distance++) {
        from = vkrdma_coll_peer(task, -distance);
        to   = vkrdma_coll_peer(task, distance);
        vkrdma_coll_recv(task, &task->streams[0], from, plan->recv[from]);
        vkrdma_coll_send(task, &task->streams[0], to, plan->send[to]);
    }

    if (is_plain) {
        vkrdma_coll_copy(task, vkrdma_place_local(plan->recv[own].address),
                         vkrdma_place_local(plan->send[own].address),
                         plan->send[own].length, 0);
    }
}

static void vkrdma_coll_enter_rounds(vkrdma_coll_run_t *run)
{
    if (run->task.status == UCS_OK) {
        run->in_rounds = 1;
        run->next      = vkrdma_coll_conclude;
    }
}

static void vkrdma_coll_use_messages(vkrdma_coll_run_t *run)
{
    const vkrdma_coll_pattern_t pattern = run->task.plan->pattern;

    if ((pattern != VKRDMA_COLL_SLICES) && (pattern != VKRDMA_COLL_SWAP)) {
        vkrdma_coll_post_blocks(run);
        return;
    }

    /* A rank without scratch could not even receive */
    vkrdma_coll_rounds_init(&run->rounds, &run->task);
    vkrdma_coll_agree(&run->task, 0);
    run->next = vkrdma_coll_enter_rounds;
}

static void vkrdma_coll_store_held_part(vkrdma_coll_run_t *run)
{
    vkrdma_coll_task_t *task = &run->task;
    vkrdma_coll_block_t part = vkrdma_coll_part(
            task->plan->recv[task->module->rank],
            run->offset - VKRDMA_COLL_KEYS_PART, VKRDMA_COLL_KEYS_PART);

    vkrdma_coll_copy(task, vkrdma_place_local(part.address),
                     vkrdma_place_local(task->scratch), part.length, 0);
    run->next = (run->offset <
                 vkrdma_coll_longest(task->plan->send, task->module->size)) ?
                        vkrdma_coll_reduce_held_part :
                        vkrdma_coll_conclude;
}

static void vkrdma_coll_await_readers(vkrdma_coll_run_t *run)
{
    vkrdma_coll_agree(&run->task, 0);
    run->next = vkrdma_coll_store_held_part;
}

/* A result that lands on another rank's slice waits until that has been read.
 */
static void vkrdma_coll_reduce_held_part(vkrdma_coll_run_t *run)
{
    run->offset = vkrdma_coll_keys_reduce(run->keys, &run->task, run->offset,
                                          1);
    run->next   = vkrdma_coll_await_readers;
}

static void vkrdma_coll_reduce_slice(vkrdma_coll_run_t *run)
{
    vkrdma_coll_task_t *task = &run->task;

    run->offset = vkrdma_coll_keys_reduce(run->keys, task, run->offset, 0);
    run->next   = (run->offset < task->plan->send[task->module->rank].length) ?
                          vkrdma_coll_reduce_slice :
                          vkrdma_coll_conclude;
}

static void vkrdma_coll_use_keys(vkrdma_coll_run_t *run)
{
    if (run->task.status != UCS_OK) {
        return;
    } else if (run->task.flags & VKRDMA_COLL_NO_KEYS) {
        run->next = vkrdma_coll_use_messages;
    } else if (run->task.plan->pattern == VKRDMA_COLL_SLICES) {
        run->next = run->shifts ? vkrdma_coll_reduce_held_part :
                                  vkrdma_coll_reduce_slice;
    } else {
        vkrdma_coll_keys_move(run->keys, &run->task);
        run->next = vkrdma_coll_conclude;
    }
}

static void vkrdma_coll_open_keys(vkrdma_coll_run_t *run)
{
    vkrdma_coll_agree(&run->task, vkrdma_coll_keys_open(run->keys, &run->task) ?
                                          0 :
                                          VKRDMA_COLL_NO_KEYS);
    run->next = vkrdma_coll_use_keys;
}

static void vkrdma_coll_choose_way(vkrdma_coll_run_t *run)
{
    vkrdma_coll_task_t *task = &run->task;

    run->shifts = !!(task->flags & VKRDMA_COLL_SHIFTS);
    if (task->status != UCS_OK) {
        return;
    } else if (run->may_pass_on && !(task->flags & VKRDMA_COLL_ON_DEVICE)) {
        task->status = UCS_INPROGRESS;
    } else if (task->flags & VKRDMA_COLL_NO_KEYS) {
        run->next = vkrdma_coll_use_messages;
    } else {
        vkrdma_coll_keys_exchange(run->keys, task);
        run->next = vkrdma_coll_open_keys;
    }
}

static void vkrdma_coll_begin(vkrdma_coll_run_t *run)
{
    vkrdma_coll_task_t *task       = &run->task;
    const vkrdma_coll_plan_t *plan = task->plan;
    const int own                  = task->module->rank;
    unsigned flags                 = 0;

    if ((task->status == UCS_OK) && (plan->pattern != VKRDMA_COLL_SLICES) &&
        (plan->send[own].length != plan->recv[own].length)) {
        task->status = UCS_ERR_MESSAGE_TRUNCATED;
    }

    if ((plan != NULL) && (plan->pattern == VKRDMA_COLL_PAIRS)) {
        run->next = (task->status == UCS_OK) ? vkrdma_coll_post_blocks : NULL;
        return;
    }

    if (task->status == UCS_OK) {
        run->keys = vkrdma_coll_keys_create(task);
        flags     = ((plan->input.on_device || plan->output.on_device) ?
                             VKRDMA_COLL_ON_DEVICE :
                             0) |
                ((run->keys == NULL) ? VKRDMA_COLL_NO_KEYS : 0) |
                (plan->shifts ? VKRDMA_COLL_SHIFTS : 0);
    }

    vkrdma_coll_agree(task, flags);
    run->next = vkrdma_coll_choose_way;
}

vkrdma_coll_run_t *vkrdma_coll_run_create(const vkrdma_coll_module_t *module,
                                          const vkrdma_coll_plan_t *plan,
                                          int tag, ucs_status_t status,
                                          int may_pass_on)
{
    vkrdma_coll_run_t *run = calloc(1, sizeof(*run));

    if ((run == NULL) ||
        !vkrdma_coll_task_init(&run->task, module, plan, tag)) {
        free(run);
        return NULL;
    }

    run->task.status = status;
    run->may_pass_on = may_pass_on;
    run->next        = vkrdma_coll_begin;
    return run;
}

int vkrdma_coll_run_advance(vkrdma_coll_run_t *run)
{
    vkrdma_coll_step_t *step;
    int gpu_is_idle;

    for (;;) {
        if (run->in_rounds &&
            !vkrdma_coll_rounds_advance(&run->rounds, &run->task)) {
            return 0;
        }

        run->in_rounds = 0;
        gpu_is_idle    = vkrdma_coll_gpu_is_idle(&run->task);
        if (!vkrdma_coll_has_agreed(&run->task) || !gpu_is_idle) {
            return 0;
        } else if (run->next == NULL) {
            return 1;
        }

        step      = run->next;
        run->next = NULL;
        step(run);
    }
}

ucs_status_t vkrdma_coll_run_finish(vkrdma_coll_run_t *run)
{
    ucs_status_t status;

    while (!vkrdma_coll_run_advance(run)) {
        vkrdma_coll_message_progress();
    }

    status = run->task.status;
    vkrdma_coll_keys_destroy(run->keys);
    vkrdma_coll_task_cleanup(&run->task);
    free(run);
    return status;
}
