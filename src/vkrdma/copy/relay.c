/*
 * Relaying each type of operation.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/relay.h"

#include "base/config.h"

/* The most rows that are on their way at a time */
#define VKRDMA_RELAY_ROWS VKRDMA_CHANNEL_DEPTH

size_t vkrdma_relay_half(void)
{
    return vkrdma_align_down(vkrdma_config.bounce_size / 2, VKRDMA_ELEMENT_MAX);
}

int vkrdma_relay_reads_gaps(const vkrdma_op_t *op)
{
    return (op->type == VKRDMA_OP_PACK) &&
           (ucs_max((size_t)(op->walk.high - op->walk.low), op->src.length) <=
            vkrdma_relay_half());
}

/* Start to bring a span down to the host, unless it is there. */
static ucs_status_t
vkrdma_relay_fetch(vkrdma_relay_t *relay, vkrdma_span_t *span, char *buffer)
{
    const vkrdma_span_t src = *span;

    if (span->block == NULL) {
        return UCS_OK;
    }

    *span = (vkrdma_span_t){NULL, (uintptr_t)buffer, span->length};
    return relay->start(relay, *span, src);
}

/* Wait, also after a failure to start, and give the first failure. */
static ucs_status_t
vkrdma_relay_settle(vkrdma_relay_t *relay, ucs_status_t status)
{
    ucs_status_t ended = relay->wait(relay);

    return (status != UCS_OK) ? status : ended;
}

/* Relay an operation that fits in each half of the buffer. */
static ucs_status_t vkrdma_relay_step(vkrdma_relay_t *relay, vkrdma_op_t op)
{
    char *low = relay->buffer, *high = low + vkrdma_relay_half();
    char *result = (op.dst.block != NULL) ? high : (char *)op.dst.offset;
    ucs_status_t status;

    if (op.type == VKRDMA_OP_PACK) {
        op.src.offset += op.walk.low;
        op.src.length = op.walk.high - op.walk.low;
    }

    status = vkrdma_relay_fetch(relay, &op.src, low);
    if ((status == UCS_OK) && (op.type == VKRDMA_OP_REDUCE)) {
        status = vkrdma_relay_fetch(relay, &op.other, high);
    }

    status = vkrdma_relay_settle(relay, status);
    if (status != UCS_OK) {
        return status;
    } else if (op.type == VKRDMA_OP_REDUCE) {
        vkrdma_arith_apply(op.arith, result, (void *)op.src.offset,
                           (void *)op.other.offset, op.dst.length);
        vkrdma_counters_add(relay->counters, VKRDMA_COUNTER_HOST_REDUCE,
                            op.dst.length);
    } else if (op.type == VKRDMA_OP_PACK) {
        vkrdma_layout_gather(result, low - op.walk.low, op.walk.layout,
                             op.walk.position, op.dst.length);
    } else {
        result = (char *)op.src.offset;
    }

    if (op.dst.block != NULL) {
        status = relay->start(relay, op.dst,
                              (vkrdma_span_t){NULL, (uintptr_t)result,
                                              op.dst.length});
    }
    return vkrdma_relay_settle(relay, status);
}

static ucs_status_t
vkrdma_relay_rows(vkrdma_relay_t *relay, const vkrdma_op_t *op)
{
    vkrdma_span_t strided = *vkrdma_op_strided(op);
    vkrdma_span_t packed  = *vkrdma_op_packed(op);
    const size_t origin   = strided.offset;
    ucs_status_t status   = UCS_OK;
    vkrdma_cursor_t cursor;
    unsigned count = 0;
    vkrdma_box_t box;

    vkrdma_cursor_init(&cursor, op->walk.layout, op->walk.position,
                       packed.length);
    while ((status == UCS_OK) && vkrdma_cursor_next(&cursor, &box)) {
        strided.offset = origin + box.offset;
        strided.length = packed.length = box.width;
        for (; (box.rows != 0) && (status == UCS_OK); --box.rows) {
            status = (op->type == VKRDMA_OP_PACK) ?
                             relay->start(relay, packed, strided) :
                             relay->start(relay, strided, packed);
            if ((++count % VKRDMA_RELAY_ROWS) == 0) {
                status = vkrdma_relay_settle(relay, status);
            }
            strided.offset += box.stride;
            packed.offset += box.width;
        }
    }
    return vkrdma_relay_settle(relay, status);
}

ucs_status_t vkrdma_relay_run(vkrdma_relay_t *relay, const vkrdma_op_t *op)
{
    ucs_status_t status = UCS_OK;
    vkrdma_op_t part    = *op;
    size_t rest, step;

    if (vkrdma_op_is_strided(op->type) && !vkrdma_relay_reads_gaps(op)) {
        return vkrdma_relay_rows(relay, op);
    }

    for (rest = op->src.length; (rest != 0) && (status == UCS_OK);
         rest -= step) {
        step            = ucs_min(rest, vkrdma_relay_half());
        part.dst.length = part.src.length = part.other.length = step;
        status = vkrdma_relay_step(relay, part);
        part.dst.offset += step;
        part.src.offset += step;
        part.other.offset += step;
    }
    return status;
}
