/*
 * The product of complex numbers, by Annex G of the C standard. Each is two of
 * real.glsl's numbers, the real part first.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

bool complex_is_infinite(uvec4 z)
{
    return real_is_infinite(z.xy) || real_is_infinite(z.zw);
}

/* By the schoolbook. Tells whether one of the four terms was infinite. */
uvec4 complex_plain_product(uvec4 a, uvec4 b, out bool overflows)
{
    uvec4 straight = uvec4(real_multiply(a.xy, b.xy),
                           real_multiply(a.zw, b.zw));
    uvec4 crossed = uvec4(real_multiply(a.xy, b.zw), real_multiply(a.zw, b.xy));

    overflows = complex_is_infinite(straight) || complex_is_infinite(crossed);
    return uvec4(real_add(straight.xy, real_negate(straight.zw)),
                 real_add(crossed.xy, crossed.zw));
}

uvec2 complex_tame_part(uvec2 part, bool of_infinite)
{
    uint size = real_is_infinite(part) ? ONE : 0;

    return (of_infinite || real_is_nan(part)) ?
                   uvec2(0, (part.y & SIGN) | size) :
                   part;
}

/* Keep only the direction of an infinite number, and make NaNs zeros. */
uvec4 complex_tame(uvec4 z)
{
    return uvec4(complex_tame_part(z.xy, complex_is_infinite(z)),
                 complex_tame_part(z.zw, complex_is_infinite(z)));
}

uvec2 complex_times_infinity(uvec2 part)
{
    return uvec2(0, (real_is_nan(part) || real_is_zero(part)) ?
                            QUIET :
                            ((part.y & SIGN) | INFINITE));
}

/* An infinite product that came out as two NaNs takes a second turn. The loop
 * spares the driver compiling the arithmetic twice. */
uvec4 complex_multiply(uvec4 a, uvec4 b)
{
    bool recovers = false, again, overflows;
    uvec4 z;

    do {
        z     = complex_plain_product(a, b, overflows);
        again = !recovers && real_is_nan(z.xy) && real_is_nan(z.zw) &&
                (overflows || complex_is_infinite(a) || complex_is_infinite(b));
        if (again) {
            a        = complex_tame(a);
            b        = complex_tame(b);
            recovers = true;
        }
    } while (again);

    return recovers ? uvec4(complex_times_infinity(z.xy),
                            complex_times_infinity(z.zw)) :
                      z;
}
