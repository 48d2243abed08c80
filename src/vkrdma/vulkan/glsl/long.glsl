/*
 * Integers of 64 bits as two words, the low one first, so that the device
 * needs no feature for them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

const uint SIGN = 0x80000000u;

bool long_less(uvec2 a, uvec2 b)
{
    return (a.y < b.y) || ((a.y == b.y) && (a.x < b.x));
}

uvec2 long_add(uvec2 a, uvec2 b)
{
    uint low = a.x + b.x;

    return uvec2(low, a.y + b.y + uint(low < a.x));
}

uvec2 long_subtract(uvec2 a, uvec2 b)
{
    return uvec2(a.x - b.x, a.y - b.y - uint(a.x < b.x));
}

uvec2 long_product(uint a, uint b)
{
    uint high, low;

    umulExtended(a, b, high, low);
    return uvec2(low, high);
}

/* Shifts are by 0 to 63 bits. That of a word is undefined from 32. */
uvec2 long_left(uvec2 a, int bits)
{
    int n = bits & 31;

    return (bits < 32) ? uvec2(a.x << n, (a.y << n) | (a.x >> 1 >> (31 - n))) :
                         uvec2(0, a.x << n);
}

uvec2 long_right(uvec2 a, int bits)
{
    int n = bits & 31;

    return (bits < 32) ? uvec2((a.x >> n) | (a.y << 1 << (31 - n)), a.y >> n) :
                         uvec2(a.y >> n, 0);
}

/* The position of the highest bit that is set */
int long_top(uvec2 a)
{
    return (a.y != 0) ? (32 + findMSB(a.y)) : findMSB(a.x);
}
