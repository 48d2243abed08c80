/*
 * A worker's buffers: their layout, their pattern and its check.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "worker.h"

#include <string.h>

#define TRAFFIC_ALIGN 256
#define TRAFFIC_POOL  (128 * MIB) /* Well above the cache of any GPU */

const memory_ops_t *memory_ops_of(memory_t kind)
{
    if (kind == MEMORY_HOST) {
        return &host_ops;
    }

    return (kind == MEMORY_VULKAN) ? &vulkan_ops : &cuda_ops;
}

buffer_t buffer_create(memory_t kind, size_t length)
{
    buffer_t buffer = {.ops    = memory_ops_of(kind),
                       .kind   = kind,
                       .length = bench_round_up(length, BUFFER_GRAIN)};

    buffer.ops->alloc(&buffer);
    return buffer;
}

void buffer_publish(buffer_t *buffer)
{
    if (buffer->ops->publish != NULL) {
        buffer->ops->publish(buffer);
    }
}

/* The word at an offset of a rank's send buffer. No byte of it is 0. */
static inline uint64_t traffic_word(int rank, size_t offset)
{
    return ((offset + 1 + rank) * UINT64_C(0x9e3779b97f4a7c15)) |
           UINT64_C(0x0101010101010101);
}

static void traffic_fill(const buffer_t *buffer)
{
    uint64_t *words = buffer->ops->scratch();
    size_t offset, length, i;

    for (offset = 0; offset < buffer->length; offset += length) {
        length = bench_min(BUFFER_SCRATCH, buffer->length - offset);
        for (i = 0; i < length / sizeof(*words); ++i) {
            words[i] = traffic_word(worker_role.rank,
                                    offset + (i * sizeof(*words)));
        }
        buffer->ops->write(buffer, offset, length);
    }
}

void traffic_release(traffic_t *traffic)
{
    if (traffic->send.ops != NULL) {
        traffic->send.ops->free(&traffic->send);
        traffic->recv.ops->free(&traffic->recv);
    }

    *traffic = (traffic_t){0};
}

int traffic_prepare(traffic_t *traffic, memory_t kind, size_t bytes,
                    size_t slots)
{
    size_t stride = bench_round_up(bytes, TRAFFIC_ALIGN);
    size_t length;
    int is_new;

    slots  = bench_min(slots, bench_max(1, TRAFFIC_POOL / stride));
    length = bench_round_up(slots * stride, BUFFER_GRAIN);
    is_new = (traffic->send.kind != kind) || (traffic->send.length != length);
    if (is_new) {
        traffic_release(traffic);
        traffic->send = buffer_create(kind, length);
        traffic->recv = buffer_create(kind, length);
        buffer_publish(&traffic->send);
        buffer_publish(&traffic->recv);
        traffic_fill(&traffic->send);
    }

    traffic->bytes  = bytes;
    traffic->stride = stride;
    traffic->slots  = slots;
    return is_new;
}

/* Checking every slot would take longer than the measurement. */
static size_t traffic_checked_slots(const traffic_t *traffic)
{
    return bench_min(traffic->slots,
                     bench_max(1, BUFFER_SCRATCH / traffic->stride));
}

void traffic_restart(traffic_t *traffic)
{
    const buffer_t *buffer = &traffic->recv;
    size_t end             = traffic_checked_slots(traffic) * traffic->stride;
    size_t offset;

    memset(buffer->ops->scratch(), 0, bench_min(BUFFER_SCRATCH, end));
    for (offset = 0; offset < end; offset += BUFFER_SCRATCH) {
        buffer->ops->write(buffer, offset,
                           bench_min(BUFFER_SCRATCH, end - offset));
    }

    traffic->sent = traffic->received = 0;
}

/* Compare the part of a slot from "start", whose padding must still be 0. */
static void traffic_compare(const traffic_t *traffic, int sender, size_t slot,
                            size_t start, const uint64_t *words, size_t length)
{
    size_t source = ((slot + 1) % traffic->slots) * traffic->stride;
    uint64_t expected, whole;
    size_t at;

    for (at = start; at < start + length; at += sizeof(*words)) {
        expected = whole = traffic_word(sender, source + at);
        if (at + sizeof(*words) > traffic->bytes) {
            expected = 0;
            memcpy(&expected, &whole,
                   traffic->bytes - bench_min(at, traffic->bytes));
        }
        if (*words++ != expected) {
            worker_quit(OUTCOME_FAILED,
                        "wrong bytes at offset %zu of message %zu", at, slot);
        }
    }
}

void traffic_verify(const traffic_t *traffic, int sender)
{
    const buffer_t *buffer = &traffic->recv;
    const uint64_t *words  = buffer->ops->scratch();
    size_t stride          = traffic->stride;
    size_t end = bench_min(traffic_checked_slots(traffic), traffic->received) *
                 stride;
    size_t offset, length, done, part;

    for (offset = 0; offset < end; offset += length) {
        length = bench_min(BUFFER_SCRATCH, end - offset);
        buffer->ops->read(buffer, offset, length);
        for (done = 0; done < length; done += part) {
            part = bench_min(stride, length - done);
            traffic_compare(traffic, sender, (offset + done) / stride,
                            (offset + done) % stride,
                            words + (done / sizeof(*words)), part);
        }
    }
}
