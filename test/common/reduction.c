/*
 * An element at a time, with none of the library's code.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/reduction.h"

#include <complex.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* An element is one or two parts, each of one of these kinds. */
typedef enum {
    NONE,
    SIGNED,
    UNSIGNED,
    REAL
} kind_t;

static const struct {
    size_t part; /* Bytes */
    kind_t first, second;
} types[TEST_TYPES] = {
        [VKRDMA_TYPE_INT8]           = {1, SIGNED},
        [VKRDMA_TYPE_UINT8]          = {1, UNSIGNED},
        [VKRDMA_TYPE_INT16]          = {2, SIGNED},
        [VKRDMA_TYPE_UINT16]         = {2, UNSIGNED},
        [VKRDMA_TYPE_INT32]          = {4, SIGNED},
        [VKRDMA_TYPE_UINT32]         = {4, UNSIGNED},
        [VKRDMA_TYPE_INT64]          = {8, SIGNED},
        [VKRDMA_TYPE_UINT64]         = {8, UNSIGNED},
        [VKRDMA_TYPE_FLOAT]          = {4, REAL},
        [VKRDMA_TYPE_DOUBLE]         = {8, REAL},
        [VKRDMA_TYPE_FLOAT_COMPLEX]  = {4, REAL, REAL},
        [VKRDMA_TYPE_DOUBLE_COMPLEX] = {8, REAL, REAL},
        [VKRDMA_TYPE_INT32_INT32]    = {4, SIGNED, SIGNED},
        [VKRDMA_TYPE_FLOAT_INT32]    = {4, REAL, SIGNED},
        [VKRDMA_TYPE_FLOAT_FLOAT]    = {4, REAL, REAL},
        [VKRDMA_TYPE_DOUBLE_DOUBLE]  = {8, REAL, REAL},
};

size_t test_type_size(vkrdma_type_t type)
{
    return types[type].part * ((types[type].second != NONE) ? 2 : 1);
}

size_t test_type_alignment(vkrdma_type_t type)
{
    return types[type].part;
}

int test_type_takes(vkrdma_type_t type, vkrdma_operator_t operation)
{
    if (type >= VKRDMA_TYPE_INT32_INT32) {
        return operation >= VKRDMA_OPERATOR_MINLOC;
    }

    return operation <= ((type >= VKRDMA_TYPE_FLOAT_COMPLEX) ?
                                 VKRDMA_OPERATOR_PROD :
                         (type >= VKRDMA_TYPE_FLOAT) ? VKRDMA_OPERATOR_MAX :
                                                       VKRDMA_OPERATOR_BXOR);
}

static void put_real(void *part, size_t size, double value)
{
    float narrow = isnan(value) ? NAN : (float)value;

    value = isnan(value) ? NAN : value;
    memcpy(part, (size == 4) ? (void *)&narrow : (void *)&value, size);
}

static void make_part(void *part, size_t size, kind_t kind, uint64_t *state)
{
    const double least        = (size == 4) ? FLT_MIN : DBL_MIN;
    const double reals[]      = {0,
                                 1,
                                 0.5,
                                 3,
                                 INFINITY,
                                 NAN,
                                 least,
                                 least / 1024,
                                 least * 1.5,
                                 sqrt(least),
                            (size == 4) ? FLT_MAX : DBL_MAX};
    const uint64_t top        = UINT64_C(1) << ((8 * size) - 1);
    const uint64_t integers[] = {0, 1, 2, UINT64_MAX, top, top - 1};
    const uint64_t choice     = test_random(state);
    uint64_t bits             = test_random(state);
    const double sign         = (choice & 4) ? -1 : 1;

    if ((kind == REAL) && ((choice % 4) != 0)) {
        /* A special value, a neighbour of one, or a plain one */
        put_real(part, size,
                 sign *
                         (((choice % 4) == 3) ?
                                  1 :
                                  reals[(choice >> 8) % TEST_COUNT(reals)]) *
                         (((choice % 4) == 1) ? 1 :
                                                (double)(bits >> 11) / 0x1p52));
    } else {
        bits = ((choice % 2) == 0) ? bits :
                                     integers[bits % TEST_COUNT(integers)];
        memcpy(part, &bits, size);
    }
}

void test_elements(void *data, size_t count, vkrdma_type_t type, uint64_t seed)
{
    const size_t size = types[type].part;

    for (char *part = data; count-- > 0; part += test_type_size(type)) {
        make_part(part, size, types[type].first, &seed);
        if (types[type].second != NONE) {
            make_part(part + size, size, types[type].second, &seed);
        }
    }
}

static uint64_t get_bits(const void *part, size_t size)
{
    uint64_t bits = 0;

    memcpy(&bits, part, size);
    return bits;
}

static double get_real(const void *part, size_t size)
{
    double wide;
    float narrow;

    memcpy((size == 4) ? (void *)&narrow : (void *)&wide, part, size);
    return (size == 4) ? narrow : wide;
}

static int is_less(const void *a, const void *b, size_t size, kind_t kind)
{
    const uint64_t flip = (kind == SIGNED) ? (UINT64_C(1) << ((8 * size) - 1)) :
                                             0;

    return (kind == REAL) ?
                   (get_real(a, size) < get_real(b, size)) :
                   ((get_bits(a, size) ^ flip) < (get_bits(b, size) ^ flip));
}

static uint64_t
integer_result(uint64_t a, uint64_t b, vkrdma_operator_t operation)
{
    const uint64_t results[] = {
            [VKRDMA_OPERATOR_SUM] = a + b,     [VKRDMA_OPERATOR_PROD] = a * b,
            [VKRDMA_OPERATOR_LAND] = a && b,   [VKRDMA_OPERATOR_LOR] = a || b,
            [VKRDMA_OPERATOR_LXOR] = !a != !b, [VKRDMA_OPERATOR_BAND] = a & b,
            [VKRDMA_OPERATOR_BOR] = a | b,     [VKRDMA_OPERATOR_BXOR] = a ^ b};

    return results[operation];
}

static double complex get_complex(const char *parts, size_t size)
{
    return __builtin_complex(get_real(parts, size),
                             get_real(parts + size, size));
}

/* A double holds enough of a float's sum or product for one more rounding. */
static void real_result(char *dst, const char *a, const char *b,
                        vkrdma_type_t type, int is_sum)
{
    const size_t size = types[type].part;
    double complex z;

    if (types[type].second == NONE) {
        put_real(dst, size,
                 is_sum ? (get_real(a, size) + get_real(b, size)) :
                          (get_real(a, size) * get_real(b, size)));
        return;
    } else if (is_sum) {
        z = get_complex(a, size) + get_complex(b, size);
    } else if (size == 4) {
        z = (float complex)get_complex(a, size) *
            (float complex)get_complex(b, size);
    } else {
        z = get_complex(a, size) * get_complex(b, size);
    }

    put_real(dst, size, creal(z));
    put_real(dst + size, size, cimag(z));
}

static void pair_result(char *dst, const char *a, const char *b,
                        vkrdma_type_t type, int is_min)
{
    const size_t size = types[type].part;
    const kind_t kind = types[type].first;

    memcpy(dst, is_less(is_min ? a : b, is_min ? b : a, size, kind) ? a : b,
           2 * size);
    if (((kind == REAL) ? (get_real(a, size) == get_real(b, size)) :
                          !memcmp(a, b, size)) &&
        is_less(a + size, b + size, size, types[type].second)) {
        memcpy(dst + size, a + size, size);
    }
}

static void result(char *dst, const char *a, const char *b, vkrdma_type_t type,
                   vkrdma_operator_t operation)
{
    const size_t size = types[type].part;
    const kind_t kind = types[type].first;
    uint64_t bits;

    if (operation >= VKRDMA_OPERATOR_MINLOC) {
        pair_result(dst, a, b, type, operation == VKRDMA_OPERATOR_MINLOC);
    } else if (operation == VKRDMA_OPERATOR_MIN) {
        memcpy(dst, is_less(b, a, size, kind) ? b : a, size);
    } else if (operation == VKRDMA_OPERATOR_MAX) {
        memcpy(dst, is_less(a, b, size, kind) ? b : a, size);
    } else if (kind == REAL) {
        real_result(dst, a, b, type, operation == VKRDMA_OPERATOR_SUM);
    } else {
        bits = integer_result(get_bits(a, size), get_bits(b, size), operation);
        memcpy(dst, &bits, size);
    }
}

void test_accumulate(void *a, const void *b, size_t count, vkrdma_type_t type,
                     vkrdma_operator_t operation)
{
    const size_t size = test_type_size(type);
    char element[16];

    for (size_t at = 0; at < count * size; at += size) {
        result(element, (char *)a + at, (const char *)b + at, type, operation);
        memcpy((char *)a + at, element, size);
    }
}

static void write_range(test_range_t range, const void *data)
{
    range.buffer->memory->write(range.buffer, range.offset, data, range.length);
}

void test_reduce(test_range_t dst, test_range_t a, test_range_t b,
                 vkrdma_type_t type, vkrdma_operator_t operation)
{
    const size_t size = test_type_size(type), count = dst.length / size;
    const uint64_t seed = test_seed();
    char *x = malloc(3 * dst.length), *y = x + dst.length,
         *got = y + dst.length;
    char expected[16];

    test_check(x != NULL);
    test_context("type %d, operator %d, %zu elements at %s+%zu", type,
                 operation, count, dst.buffer->memory->name, dst.offset);
    test_elements(x, count, type, test_seed());
    test_elements(y, count, type, test_seed());
    test_fill(dst, seed);
    write_range(a, x);
    write_range(b, y);
    test_ok(vkrdma_reduce(test_address(dst), test_address(a), test_address(b),
                          count, type, operation));

    dst.buffer->memory->read(dst.buffer, dst.offset, got, dst.length);
    for (size_t at = 0; at < dst.length; at += size) {
        result(expected, x + at, y + at, type, operation);
        for (size_t i = 0, part = types[type].part; i < size; i += part) {
            if (memcmp(got + at + i, expected + i, part) != 0) {
                test_fail("at byte %zu, %#lx and %#lx gave %#lx, not %#lx",
                          at + i, get_bits(x + at + i, part),
                          get_bits(y + at + i, part),
                          get_bits(got + at + i, part),
                          get_bits(expected + i, part));
            }
        }
    }

    /* With the pattern back, this checks the guards. */
    test_pattern(got, dst.length, seed);
    write_range(dst, got);
    test_verify(dst, seed);
    free(x);
}

static size_t reduce_in_several_shapes(test_buffer_t *const *buffers,
                                       vkrdma_type_t type,
                                       vkrdma_operator_t operation)
{
    static const size_t counts[] = {1, 3, 4099, 61, 4096};
    static uint64_t state        = 1;
    test_range_t ranges[3];
    size_t shift, total = 0;

    for (size_t i = 0; i < TEST_COUNT(counts); ++i) {
        for (size_t j = 0; j < 3; ++j) {
            /* The last shape is aligned throughout. */
            shift     = (counts[i] == 4096) ? 0 : (test_random(&state) % 16);
            ranges[j] = test_range(buffers[j],
                                   512 + (shift * test_type_alignment(type)),
                                   counts[i] * test_type_size(type));
        }

        test_reduce(ranges[test_random(&state) % 3], ranges[1], ranges[2], type,
                    operation);
        total += ranges[0].length;
    }
    return total;
}

size_t test_reduce_every_way(const test_memory_t *memory)
{
    test_buffer_t *buffers[3];
    size_t total = 0;

    for (size_t i = 0; i < TEST_COUNT(buffers); ++i) {
        buffers[i] = test_alloc(NULL, memory, 68 * TEST_KIB);
    }

    for (vkrdma_type_t type = 0; type < TEST_TYPES; ++type) {
        for (vkrdma_operator_t operation = 0; operation < TEST_OPERATORS;
             ++operation) {
            if (test_type_takes(type, operation)) {
                total += reduce_in_several_shapes(buffers, type, operation);
            }
        }
    }
    return total;
}
