/*
 * Running a kernel, one thread after the other, with every access checked.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ptx.h"

#include <math.h>

#define PTX_RANGES 8

/* What a launch has read, or has written, of a mapping */
typedef struct {
    const double_mapping_t *mapping;
    int writes;
    CUdeviceptr start, end;
} ptx_range_t;

static ptx_range_t ranges[PTX_RANGES];

static uint64_t ptx_mask(unsigned bits)
{
    return UINT64_MAX >> (64 - bits);
}

static uint64_t ptx_extend(uint64_t value, char kind, unsigned bits)
{
    value &= ptx_mask(bits);
    return ((kind == 's') && (value >> (bits - 1))) ?
                   (value | ~ptx_mask(bits)) :
                   value;
}

static double ptx_real(uint64_t value, unsigned bits)
{
    double wide;
    float narrow;

    memcpy(&wide, &value, sizeof(wide));
    memcpy(&narrow, &value, sizeof(narrow));
    return (bits == 32) ? narrow : wide;
}

/* A GPU's NaN is not the CPU's. A double holds enough of a float's sum or
 * product for a second rounding. */
static uint64_t ptx_round(const ptx_step_t *step, uint64_t a, uint64_t b)
{
    const double x = ptx_real(a, step->bits), y = ptx_real(b, step->bits);
    const double wide  = (step->opcode == PTX_OP_add) ? (x + y) :
                         (step->opcode == PTX_OP_sub) ? (x - y) :
                                                        (x * y);
    const float narrow = (float)wide;
    uint64_t result    = 0;

    DOUBLE_INSIST(PTX_HAS(step, rn));
    memcpy(&result, (step->bits == 32) ? (void *)&narrow : (void *)&wide,
           step->bits / 8);
    return isnan(wide) ? ptx_mask(step->bits - 1) : result;
}

static int ptx_compare(const ptx_step_t *step, uint64_t a, uint64_t b)
{
    const uint64_t flip = (step->kind == 's') ? (UINT64_C(1) << 63) : 0;
    int less, equal, greater;

    if (step->kind == 'f') {
        less    = ptx_real(a, step->bits) < ptx_real(b, step->bits);
        equal   = ptx_real(a, step->bits) == ptx_real(b, step->bits);
        greater = ptx_real(a, step->bits) > ptx_real(b, step->bits);
    } else {
        a       = ptx_extend(a, step->kind, step->bits) ^ flip;
        b       = ptx_extend(b, step->kind, step->bits) ^ flip;
        less    = a < b;
        equal   = a == b;
        greater = a > b;
    }

    return (less && (PTX_HAS(step, lt) || PTX_HAS(step, ne))) ||
           (equal && (PTX_HAS(step, eq) || PTX_HAS(step, ge))) ||
           (greater &&
            (PTX_HAS(step, gt) || PTX_HAS(step, ge) || PTX_HAS(step, ne))) ||
           (!less && !equal && !greater && PTX_HAS(step, nan));
}

static uint64_t ptx_compute(const ptx_step_t *step, const uint64_t *slots)
{
    const uint64_t a = slots[step->operands[1]], b = slots[step->operands[2]],
                   c = slots[step->operands[3]], d = slots[step->operands[4]];
    uint64_t bits;

    switch (step->opcode) {
    case PTX_OP_add:
        return (step->kind == 'f') ? ptx_round(step, a, b) : (a + b);
    case PTX_OP_sub:
        return (step->kind == 'f') ? ptx_round(step, a, b) : (a - b);
    case PTX_OP_mul:
        return (step->kind == 'f') ? ptx_round(step, a, b) : (a * b);
    case PTX_OP_mad:
        DOUBLE_INSIST(step->kind != 'f');
        return (a * b) + c;
    case PTX_OP_div:
    case PTX_OP_shr:
        DOUBLE_INSIST((step->kind == 'u') && (b != 0));
        return (step->opcode == PTX_OP_div) ? (a / b) : (a >> b);
    case PTX_OP_and:
        return a & b;
    case PTX_OP_or:
        return a | b;
    case PTX_OP_xor:
        return a ^ b;
    case PTX_OP_bfe:
        return ptx_extend(a >> b, step->kind, c);
    case PTX_OP_bfi:
        bits = ptx_mask(d) << c;
        return (b & ~bits) | ((a << c) & bits);
    case PTX_OP_copysign:
        bits = ptx_mask(step->bits - 1);
        return (a & ~bits) | (b & bits);
    case PTX_OP_testp:
        return isinf(ptx_real(a, step->bits)) != 0;
    case PTX_OP_selp:
        return c ? a : b;
    case PTX_OP_setp:
        bits = ptx_compare(step, a, b);
        return PTX_HAS(step, and) ? (bits & c) :
               PTX_HAS(step, or)  ? (bits | c) :
               PTX_HAS(step, xor) ? (bits ^ c) :
                                    bits;
    default: /* mov, cvta and ld.param */
        return a;
    }
}

static char *ptx_reach(CUdeviceptr pointer, size_t size, int writes)
{
    ptx_range_t *range = ranges;

    while ((range->mapping != NULL) &&
           ((range->writes != writes) ||
            ((pointer - range->mapping->base) >= range->mapping->size))) {
        DOUBLE_INSIST(++range < &ranges[PTX_RANGES]);
    }

    if (range->mapping == NULL) {
        *range = (ptx_range_t){double_find(pointer), writes, pointer, pointer};
        DOUBLE_INSIST(double_kernel_may(range->mapping, writes));
    }

    DOUBLE_INSIST((pointer % size) == 0);
    DOUBLE_INSIST((pointer + size) <=
                  (range->mapping->base + range->mapping->size));
    range->start = (pointer < range->start) ? pointer : range->start;
    range->end   = ((pointer + size) > range->end) ? (pointer + size) :
                                                     range->end;
    return range->mapping->bytes + (pointer - range->mapping->base);
}

static void ptx_access(const ptx_step_t *step, uint64_t *slots)
{
    const size_t count = PTX_HAS(step, v4) ? 4 : PTX_HAS(step, v2) ? 2 : 1;
    const size_t size  = step->bits / 8;
    const int writes   = (step->opcode == PTX_OP_st);
    char *bytes        = ptx_reach(slots[step->operands[writes ? 0 : count]] +
                                           step->displacement,
                                   count * size, writes);
    uint64_t *slot;

    for (size_t i = 0; i < count; ++i, bytes += size) {
        slot = &slots[step->operands[i + writes]];
        if (writes) {
            memcpy(bytes, slot, size);
        } else {
            memcpy(slot, bytes, size);
            *slot = ptx_extend(*slot, step->kind, step->bits);
        }
    }
}

static void ptx_run_thread(CUmodule module)
{
    uint64_t *slots = module->values;
    const ptx_step_t *step;

    for (size_t next = 0; next < module->step_count;) {
        step = &module->steps[next++];
        if (slots[step->guard] == step->unless) {
            continue;
        } else if (step->opcode == PTX_OP_ret) {
            return;
        } else if (step->opcode == PTX_OP_bra) {
            next = slots[step->operands[0]];
        } else if (PTX_HAS(step, global) && (step->opcode != PTX_OP_cvta)) {
            ptx_access(step, slots);
        } else {
            slots[step->operands[0]] = ptx_compute(step, slots) &
                                       ptx_mask(step->bits
                                                << PTX_HAS(step, wide));
        }
    }
}

void ptx_run(CUmodule module, unsigned blocks, unsigned threads,
             CUstream stream)
{
    uint64_t *slots = module->values;

    memset(ranges, 0, sizeof(ranges));
    slots[PTX_SLOT_BLOCKS]  = blocks;
    slots[PTX_SLOT_THREADS] = threads;
    for (uint64_t i = 0; i < ((uint64_t)blocks * threads); ++i) {
        slots[PTX_SLOT_BLOCK]  = i / threads;
        slots[PTX_SLOT_THREAD] = i % threads;
        ptx_run_thread(module);
    }

    for (unsigned i = 0; (i < PTX_RANGES) && ranges[i].mapping; ++i) {
        double_note_use(&(double_use_t){.stream    = stream,
                                        .start     = ranges[i].start,
                                        .end       = ranges[i].end,
                                        .writes    = ranges[i].writes,
                                        .by_kernel = 1});
    }

    double_compute(stream);
}
