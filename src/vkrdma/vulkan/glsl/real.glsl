/*
 * IEEE 754 arithmetic on the bits of a float or, if WIDE, of a double. A float
 * lies in the high word, with a low word of 0.
 *
 * Vulkan lets a driver flush denormals, and ignore infinities, NaNs and the
 * sign of zero. So the GPU's own arithmetic is trusted only where operands and
 * result are normal numbers, and integers do the rest.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

const int FRACTION     = WIDE ? 52 : 23; /* Bits */
const int EXPONENT_AT  = WIDE ? 20 : 23; /* In the high word */
const int EXPONENT_MAX = WIDE ? 2047 : 255;
const int BIAS         = WIDE ? 1023 : 127;

/* High words */
const uint ONE      = WIDE ? 0x3ff00000u : 0x3f800000u;
const uint INFINITE = WIDE ? 0x7ff00000u : 0x7f800000u;
const uint QUIET    = WIDE ? 0x7ff80000u : 0x7fc00000u;

uvec2 real_abs(uvec2 a)
{
    return uvec2(a.x, a.y & ~SIGN);
}

uvec2 real_negate(uvec2 a)
{
    return uvec2(a.x, a.y ^ SIGN);
}

int real_exponent(uvec2 a)
{
    return int((a.y & ~SIGN) >> EXPONENT_AT);
}

bool real_is_normal(uvec2 a)
{
    return uint(real_exponent(a) - 1) < uint(EXPONENT_MAX - 1);
}

bool real_is_zero(uvec2 a)
{
    return real_abs(a) == uvec2(0);
}

bool real_is_infinite(uvec2 a)
{
    return real_abs(a) == uvec2(0, INFINITE);
}

bool real_is_nan(uvec2 a)
{
    return long_less(uvec2(0, INFINITE), real_abs(a));
}

/* An unsigned integer in the same order, which both zeros share */
uvec2 real_rank(uvec2 a)
{
    return (a.y >= SIGN) ? long_subtract(uvec2(0, SIGN), real_abs(a)) :
                           real_negate(a);
}

bool real_less(uvec2 a, uvec2 b)
{
    return !real_is_nan(a) && !real_is_nan(b) &&
           long_less(real_rank(a), real_rank(b));
}

bool real_equal(uvec2 a, uvec2 b)
{
    return !real_is_nan(a) && (real_rank(a) == real_rank(b));
}

/* The digits of a finite number, with the units' bit at 61 */
uvec2 real_digits(uvec2 a)
{
    uint unit = 1u << EXPONENT_AT;

    a.y = (a.y & (unit - 1)) | ((real_exponent(a) != 0) ? unit : 0);
    return long_left(a, 29 - EXPONENT_AT);
}

/* The biased exponent that goes with them */
int real_scale(uvec2 a)
{
    return max(real_exponent(a), 1);
}

/* Shift digits to the right. The lowest bit tells whether any were lost. */
uvec2 real_drop(uvec2 digits, int bits)
{
    int n      = min(bits, 63);
    uvec2 kept = long_right(digits, n);

    return uvec2(kept.x | uint(long_left(kept, n) != digits), kept.y);
}

/* The nearest number, or the even one of two, to digits that are not 0 and
 * have the units' bit at 62. */
uvec2 real_round(uint sign_bit, int scale, uvec2 digits)
{
    int lead = 62 - long_top(digits);
    uint up;

    scale -= lead;
    if (scale >= EXPONENT_MAX) {
        return uvec2(0, sign_bit | INFINITE);
    }

    /* Two bits stay below the last place: its half, and all the rest. */
    digits = real_drop(long_left(digits, lead),
                       (60 - FRACTION) + max(1 - scale, 0));
    up     = uint(((digits.x & 2) != 0) && ((digits.x & 5) != 0));
    digits = long_add(long_right(digits, 2), uvec2(up, 0));
    digits = WIDE ? digits : uvec2(0, digits.x);

    /* The units' bit, and a carry out of it, add to the exponent. */
    digits.y += uint(max(scale - 1, 0)) << EXPONENT_AT;
    return uvec2(digits.x, digits.y | sign_bit);
}

uvec2 real_soft_add(uvec2 a, uvec2 b)
{
    bool swaps   = long_less(real_abs(a), real_abs(b));
    bool opposed = (a.y ^ b.y) >= SIGN;
    uvec2 large  = swaps ? b : a;
    uvec2 small  = swaps ? a : b;
    uvec2 digits;

    if (real_is_nan(large) || (opposed && real_is_infinite(small))) {
        return uvec2(0, QUIET);
    } else if (opposed && (real_abs(a) == real_abs(b))) {
        return uvec2(0);
    } else if (real_is_infinite(large) || real_is_zero(small)) {
        return large;
    }

    digits = real_drop(real_digits(small),
                       real_scale(large) - real_scale(small));
    digits = opposed ? long_subtract(real_digits(large), digits) :
                       long_add(real_digits(large), digits);
    return real_round(large.y & SIGN, real_scale(large) + 1, digits);
}

/* The high half of a product of digits, as real_drop() would leave it */
uvec2 real_high_product(uvec2 a, uvec2 b)
{
    uvec2 low    = long_product(a.x, b.x);
    uvec2 first  = long_add(long_product(a.y, b.x), uvec2(low.y, 0));
    uvec2 second = long_add(long_product(a.x, b.y), uvec2(first.x, 0));
    uvec2 high   = long_add(long_product(a.y, b.y),
                            long_add(uvec2(first.y, 0), uvec2(second.y, 0)));

    return uvec2(high.x | uint((low.x | second.x) != 0), high.y);
}

uvec2 real_soft_multiply(uvec2 a, uvec2 b)
{
    uint sign_bit = (a.y ^ b.y) & SIGN;
    bool zero     = real_is_zero(a) || real_is_zero(b);
    bool infinite = real_is_infinite(a) || real_is_infinite(b);
    int a_lead, b_lead;

    if (real_is_nan(a) || real_is_nan(b) || (zero && infinite)) {
        return uvec2(0, QUIET);
    } else if (zero || infinite) {
        return uvec2(0, sign_bit | (zero ? 0 : INFINITE));
    }

    a_lead = 63 - long_top(real_digits(a));
    b_lead = 62 - long_top(real_digits(b));
    return real_round(sign_bit,
                      (real_scale(a) - a_lead) + (real_scale(b) - b_lead) +
                              (4 - BIAS),
                      real_high_product(long_left(real_digits(a), a_lead),
                                        long_left(real_digits(b), b_lead)));
}

/* The GPU's own sum or product; 0 for a double if it has none */
uvec2 real_native(uvec2 a, uvec2 b, bool is_sum)
{
    if (!WIDE) {
        float x = uintBitsToFloat(a.y), y = uintBitsToFloat(b.y);
        precise float result = is_sum ? (x + y) : (x * y);

        return uvec2(0, floatBitsToUint(result));
    }

#ifdef HAS_FLOAT64
    double x = packDouble2x32(a), y = packDouble2x32(b);
    precise double result = is_sum ? (x + y) : (x * y);

    return unpackDouble2x32(result);
#else
    return uvec2(0);
#endif
}

bool real_is_trusted(uvec2 a, uvec2 b, uvec2 result)
{
    return all(bvec3(real_is_normal(a), real_is_normal(b),
                     real_is_normal(result)));
}

uvec2 real_add(uvec2 a, uvec2 b)
{
    uvec2 result = real_native(a, b, true);

    return real_is_trusted(a, b, result) ? result : real_soft_add(a, b);
}

uvec2 real_multiply(uvec2 a, uvec2 b)
{
    uvec2 result = real_native(a, b, false);

    return real_is_trusted(a, b, result) ? result : real_soft_multiply(a, b);
}
