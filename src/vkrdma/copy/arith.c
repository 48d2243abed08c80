/*
 * A loop for each type and operator.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/arith.h"

#include <complex.h>
#include <fenv.h>
#include <math.h>
#include <string.h>

typedef void (*vkrdma_arith_loop_t)(char *dst, const char *a, const char *b,
                                    size_t length);

typedef struct {
    int32_t value, index;
} vkrdma_int32_int32_t;

typedef struct {
    float value;
    int32_t index;
} vkrdma_float_int32_t;

typedef struct {
    float value, index;
} vkrdma_float_float_t;

typedef struct {
    double value, index;
} vkrdma_double_double_t;

/* Processors differ in which NaN they give. */
#define VKRDMA_ONE_NAN(_value) (isnan(_value) ? NAN : (_value))

static float complex vkrdma_one_nan_float(float complex z)
{
    return __builtin_complex(VKRDMA_ONE_NAN(crealf(z)),
                             VKRDMA_ONE_NAN(cimagf(z)));
}

static double complex vkrdma_one_nan_double(double complex z)
{
    return __builtin_complex(VKRDMA_ONE_NAN(creal(z)),
                             VKRDMA_ONE_NAN(cimag(z)));
}

#define VKRDMA_LOC(_better) \
    ({ \
        if (x.value _better y.value) { \
            y = x; \
        } else if ((x.value == y.value) && (x.index < y.index)) { \
            y.index = x.index; \
        } \
        y; \
    })

/* The operators of each class of types, as expressions of x and y */
/* clang-format off */
#define VKRDMA_ORDERED(_each, ...) \
    _each(__VA_ARGS__, MIN, (y < x) ? y : x) \
    _each(__VA_ARGS__, MAX, (y > x) ? y : x)
#define VKRDMA_INTEGER(_each, ...) \
    VKRDMA_ORDERED(_each, __VA_ARGS__) \
    _each(__VA_ARGS__, SUM, (uint64_t)x + (uint64_t)y) \
    _each(__VA_ARGS__, PROD, (uint64_t)x * (uint64_t)y) \
    _each(__VA_ARGS__, LAND, !!x & !!y) \
    _each(__VA_ARGS__, LOR, !!x | !!y) \
    _each(__VA_ARGS__, LXOR, !!x ^ !!y) \
    _each(__VA_ARGS__, BAND, x & y) \
    _each(__VA_ARGS__, BOR, x | y) \
    _each(__VA_ARGS__, BXOR, x ^ y)
#define VKRDMA_REAL(_each, ...) \
    VKRDMA_ORDERED(_each, __VA_ARGS__) \
    _each(__VA_ARGS__, SUM, VKRDMA_ONE_NAN(x + y)) \
    _each(__VA_ARGS__, PROD, VKRDMA_ONE_NAN(x * y))
#define VKRDMA_COMPLEX(_each, _name, _type, _part) \
    _each(_name, _type, _part, SUM, vkrdma_one_nan_##_part(x + y)) \
    _each(_name, _type, _part, PROD, vkrdma_one_nan_##_part(x * y))
#define VKRDMA_PAIR(_each, ...) \
    _each(__VA_ARGS__, MINLOC, VKRDMA_LOC(<)) \
    _each(__VA_ARGS__, MAXLOC, VKRDMA_LOC(>))

/* Each type: its name, its C type, and the part that it is aligned to */
#define VKRDMA_LOOPS(_each) \
    VKRDMA_INTEGER(_each, INT8, int8_t, int8_t) \
    VKRDMA_INTEGER(_each, UINT8, uint8_t, uint8_t) \
    VKRDMA_INTEGER(_each, INT16, int16_t, int16_t) \
    VKRDMA_INTEGER(_each, UINT16, uint16_t, uint16_t) \
    VKRDMA_INTEGER(_each, INT32, int32_t, int32_t) \
    VKRDMA_INTEGER(_each, UINT32, uint32_t, uint32_t) \
    VKRDMA_INTEGER(_each, INT64, int64_t, int64_t) \
    VKRDMA_INTEGER(_each, UINT64, uint64_t, uint64_t) \
    VKRDMA_REAL(_each, FLOAT, float, float) \
    VKRDMA_REAL(_each, DOUBLE, double, double) \
    VKRDMA_COMPLEX(_each, FLOAT_COMPLEX, float complex, float) \
    VKRDMA_COMPLEX(_each, DOUBLE_COMPLEX, double complex, double) \
    VKRDMA_PAIR(_each, INT32_INT32, vkrdma_int32_int32_t, int32_t) \
    VKRDMA_PAIR(_each, FLOAT_INT32, vkrdma_float_int32_t, float) \
    VKRDMA_PAIR(_each, FLOAT_FLOAT, vkrdma_float_float_t, float) \
    VKRDMA_PAIR(_each, DOUBLE_DOUBLE, vkrdma_double_double_t, double)
/* clang-format on */

#define VKRDMA_LOOP(_name, _type, _part, _operator, _result) \
    static void vkrdma_arith_##_name##_##_operator(char *dst, const char *a, \
                                                   const char *b, \
                                                   size_t length) \
    { \
        _type x, y; \
\
        for (size_t at = 0; at < length; at += sizeof(x)) { \
            memcpy(&x, a + at, sizeof(x)); \
            memcpy(&y, b + at, sizeof(y)); \
            x = (_result); \
            memcpy(dst + at, &x, sizeof(x)); \
        } \
    }

VKRDMA_LOOPS(VKRDMA_LOOP)

#define VKRDMA_LOOP_ENTRY(_name, _type, _part, _operator, _result) \
    [VKRDMA_TYPE_##_name][VKRDMA_OPERATOR_##_operator] = { \
            vkrdma_arith_##_name##_##_operator, sizeof(_type), sizeof(_part)},

static const struct {
    vkrdma_arith_loop_t loop;
    uint8_t size, alignment;
} vkrdma_arith_table[VKRDMA_TYPE_LAST][VKRDMA_OPERATOR_LAST] = {
        VKRDMA_LOOPS(VKRDMA_LOOP_ENTRY)};

size_t vkrdma_arith_size(vkrdma_arith_t arith)
{
    return (((unsigned)arith.type < VKRDMA_TYPE_LAST) &&
            ((unsigned)arith.operation < VKRDMA_OPERATOR_LAST)) ?
                   vkrdma_arith_table[arith.type][arith.operation].size :
                   0;
}

size_t vkrdma_arith_alignment(vkrdma_arith_t arith)
{
    return vkrdma_arith_table[arith.type][arith.operation].alignment;
}

void vkrdma_arith_apply(vkrdma_arith_t arith, void *dst, const void *a,
                        const void *b, size_t length)
{
    fenv_t callers;

    vkrdma_assert((vkrdma_arith_size(arith) != 0) &&
                  ((length % vkrdma_arith_size(arith)) == 0));

    /* The program may round otherwise, trap, or flush denormals to zero. */
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    vkrdma_arith_table[arith.type][arith.operation].loop(dst, a, b, length);
    fesetenv(&callers);
}
