/*
 * The operators on 16 bytes of elements, with the bits of copy/arith.c.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* vkrdma_type_t */
const uint INT8 = 0, UINT8 = 1, INT16 = 2, UINT16 = 3, INT32 = 4, UINT32 = 5,
           INT64 = 6, UINT64 = 7, FLOAT = 8, DOUBLE = 9, FLOAT_COMPLEX = 10,
           DOUBLE_COMPLEX = 11, INT32_INT32 = 12, FLOAT_INT32 = 13,
           FLOAT_FLOAT = 14, DOUBLE_DOUBLE = 15;

/* vkrdma_operator_t */
const uint SUM = 0, PROD = 1, MIN = 2, MAX = 3, LAND = 4, LOR = 5, LXOR = 6,
           BAND = 7, BOR = 8, BXOR = 9, MINLOC = 10, MAXLOC = 11;

layout(constant_id = 0) const uint TYPE     = 0;
layout(constant_id = 1) const uint OPERATOR = 0;
layout(constant_id = 2) const int BITS      = 8; /* Of a number, or a part */

const bool WIDE = (BITS == 64);

#include "long.glsl"
#include "real.glsl"
#include "complex.glsl"

/* From here on, a number of any type lies at the top of 64 bits. */

bool is_less(uvec2 a, uvec2 b, bool is_real)
{
    bool is_signed = (TYPE > UINT64) || ((TYPE & 1) == 0);
    uvec2 flip     = uvec2(0, is_signed ? SIGN : 0);

    return is_real ? real_less(a, b) : long_less(a ^ flip, b ^ flip);
}

uvec2 integer_multiply(uvec2 a, uvec2 b)
{
    return WIDE ? (long_product(a.x, b.x) +
                   uvec2(0, (a.x * b.y) + (a.y * b.x))) :
                  uvec2(0, a.y * (b.y >> ((32 - BITS) & 31)));
}

uvec2 combine_numbers(uvec2 a, uvec2 b)
{
    bool is_real = (TYPE >= FLOAT);
    bool p = (a != uvec2(0)), q = (b != uvec2(0));
    bool truth;

    if (OPERATOR == SUM) {
        return is_real ? real_add(a, b) : long_add(a, b);
    } else if (OPERATOR == PROD) {
        return is_real ? real_multiply(a, b) : integer_multiply(a, b);
    } else if (OPERATOR == MIN) {
        return is_less(b, a, is_real) ? b : a;
    } else if (OPERATOR == MAX) {
        return is_less(a, b, is_real) ? b : a;
    }

    truth = (OPERATOR == LAND) ? (p && q) :
            (OPERATOR == LOR)  ? (p || q) :
                                 (p != q);
    return long_left(uvec2(truth, 0), 64 - BITS);
}

/* A value, and then its index */
uvec4 combine_pairs(uvec4 a, uvec4 b)
{
    bool is_real = (TYPE != INT32_INT32);
    bool equal   = is_real ? real_equal(a.xy, b.xy) : (a.xy == b.xy);

    if ((OPERATOR == MINLOC) ? is_less(a.xy, b.xy, is_real) :
                               is_less(b.xy, a.xy, is_real)) {
        return a;
    }
    return (equal && is_less(a.zw, b.zw, TYPE >= FLOAT_FLOAT)) ?
                   uvec4(b.xy, a.zw) :
                   b;
}

uvec4 combine_two(uvec4 a, uvec4 b)
{
    if (TYPE >= INT32_INT32) {
        return combine_pairs(a, b);
    } else if ((TYPE >= FLOAT_COMPLEX) && (OPERATOR == PROD)) {
        return complex_multiply(a, b);
    }
    return uvec4(combine_numbers(a.xy, b.xy), combine_numbers(a.zw, b.zw));
}

/* One number from each of two words */
uvec4 spread(uvec2 words, int shift)
{
    words = (words << shift) & (~0u << ((32 - BITS) & 31));
    return uvec4(0, words.x, 0, words.y);
}

uvec4 combine(uvec4 a, uvec4 b)
{
    uvec4 result = uvec4(0);
    uvec4 two;

    if (OPERATOR == BAND) {
        return a & b;
    } else if (OPERATOR == BOR) {
        return a | b;
    } else if (OPERATOR == BXOR) {
        return a ^ b;
    }

    /* Two numbers at a time, from the first two words and the last by turns */
    [[unroll]] for (int turn = 0; turn < (64 / BITS); ++turn) {
        bool is_first = ((turn & 1) == 0);
        int shift     = (turn >> 1) * BITS;

        two = combine_two(WIDE ? a : spread(is_first ? a.xy : a.zw, shift),
                          WIDE ? b : spread(is_first ? b.xy : b.zw, shift));
        result |= WIDE     ? two :
                  is_first ? uvec4(two.yw >> shift, 0, 0) :
                             uvec4(0, 0, two.yw >> shift);
    }
    return result;
}
