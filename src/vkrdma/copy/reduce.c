/*
 * Cutting a reduction into operations on two inputs, each within its blocks.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/reduce.h"

/* The places of an operation: dst, src and, for a reduction, other. */
typedef struct {
    vkrdma_op_t op;
    vkrdma_place_t places[3];
} vkrdma_reduction_step_t;

/* For an element that lies in two blocks. It blocks. */
static ucs_status_t
vkrdma_reduction_element(vkrdma_copier_t *copier,
                         const vkrdma_reduction_step_t *step, size_t offset)
{
    const size_t size = vkrdma_arith_size(step->op.arith);
    char values[3][VKRDMA_ELEMENT_MAX];
    ucs_status_t status = UCS_OK;
    vkrdma_place_t place;
    unsigned i;

    vkrdma_dispatch_drain(&copier->dispatcher);
    for (i = 3; (i-- > 0) && (status == UCS_OK);) {
        place = (vkrdma_place_t){step->places[i].space,
                                 step->places[i].address + offset};
        if (i > 0) {
            status = vkrdma_copier_run(copier, vkrdma_place_local(values[i]),
                                       place, size);
        } else {
            vkrdma_arith_apply(step->op.arith, values[0], values[1], values[2],
                               size);
            status = vkrdma_copier_run(copier, place,
                                       vkrdma_place_local(values[0]), size);
        }
    }
    return status;
}

/* Post the piece of a step that starts at *done_p, and move past it. */
static ucs_status_t
vkrdma_reduction_post_piece(vkrdma_copier_t *copier,
                            const vkrdma_reduction_step_t *step, size_t length,
                            size_t *done_p, ucs_list_link_t *jobs)
{
    const int reduces      = (step->op.type == VKRDMA_OP_REDUCE);
    const size_t size      = reduces ? vkrdma_arith_size(step->op.arith) : 1;
    vkrdma_op_t op         = step->op;
    vkrdma_span_t *spans[] = {&op.dst, &op.src, &op.other};
    size_t piece           = length - *done_p;
    ucs_status_t status    = UCS_OK;
    unsigned held;

    for (held = 0; held < (reduces ? 3 : 2); ++held) {
        status = vkrdma_place_resolve(step->places[held], *done_p, piece,
                                      spans[held]);
        if (status != UCS_OK) {
            goto out;
        }
        piece = spans[held]->length;
    }

    if (piece < size) {
        status = vkrdma_reduction_element(copier, step, *done_p);
        *done_p += size;
    } else {
        op.dst.length = op.src.length = op.other.length = piece -
                                                          (piece % size);
        status = vkrdma_dispatch(&copier->dispatcher, &op, jobs);
        *done_p += op.src.length;
    }

out:
    while (held-- > 0) {
        vkrdma_span_put(spans[held]);
    }
    return status;
}

static ucs_status_t vkrdma_reduction_check(const vkrdma_place_t *places,
                                           unsigned count, size_t length)
{
    ucs_status_t status = UCS_OK;

    while ((count-- > 0) && (status == UCS_OK)) {
        status = vkrdma_place_check(places[count], length);
    }
    return status;
}

/* The first output gathers the inputs, and is then copied to the others. */
static vkrdma_reduction_step_t
vkrdma_reduction_step(const vkrdma_reduction_t *reduction, unsigned index)
{
    const vkrdma_place_t *inputs  = reduction->inputs,
                         *outputs = reduction->outputs;
    const unsigned sums           = reduction->input_count - 1;

    if (index >= sums) {
        return (vkrdma_reduction_step_t){{VKRDMA_OP_COPY, .follows = 1},
                                         {outputs[index - sums + 1],
                                          outputs[0]}};
    }
    return (vkrdma_reduction_step_t){{VKRDMA_OP_REDUCE, .follows = (index > 0),
                                      .arith = reduction->arith},
                                     {outputs[0],
                                      (index > 0) ? outputs[0] : inputs[0],
                                      inputs[index + 1]}};
}

static ucs_status_t vkrdma_reduction_post(vkrdma_copier_t *copier,
                                          const vkrdma_reduction_t *reduction,
                                          ucs_list_link_t *jobs)
{
    const unsigned steps = reduction->input_count + reduction->output_count - 2;
    const size_t length  = reduction->length;
    vkrdma_reduction_step_t step;
    ucs_status_t status;
    unsigned index;
    size_t done;

    vkrdma_assert((reduction->input_count >= 2) &&
                  (reduction->output_count >= 1));
    status = vkrdma_reduction_check(reduction->inputs, reduction->input_count,
                                    length);
    if (status == UCS_OK) {
        status = vkrdma_reduction_check(reduction->outputs,
                                        reduction->output_count, length);
    }

    for (index = 0; (index < steps) && (status == UCS_OK); ++index) {
        step = vkrdma_reduction_step(reduction, index);
        for (done = 0; (done < length) && (status == UCS_OK);) {
            status = vkrdma_reduction_post_piece(copier, &step, length, &done,
                                                 jobs);
        }
    }
    return status;
}

ucs_status_t vkrdma_reduction_start(vkrdma_copier_t *copier,
                                    const vkrdma_reduction_t *reduction,
                                    const vkrdma_copier_params_t *params)
{
    UCS_LIST_HEAD(jobs);
    ucs_status_t status = vkrdma_reduction_post(copier, reduction, &jobs);

    return vkrdma_copier_adopt(copier, &jobs, status, params);
}

ucs_status_t vkrdma_reduction_run(vkrdma_copier_t *copier,
                                  const vkrdma_reduction_t *reduction)
{
    UCS_LIST_HEAD(jobs);
    ucs_status_t posted = vkrdma_reduction_post(copier, reduction, &jobs);
    ucs_status_t ended  = vkrdma_dispatch_wait(&copier->dispatcher, &jobs);

    return (posted != UCS_OK) ? posted : ended;
}
