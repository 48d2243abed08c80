/*
 * dst = a op b, for ranges that start at any byte. Each invocation makes one
 * unit of 16 bytes. Only whole words are written: kernel.c copies the bytes of
 * the first and last, if they are ragged, from "edges".
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#extension GL_EXT_control_flow_attributes : require

#include "arith.glsl"

layout(local_size_x = 128) in;

/* vkrdma_vk_kernel_args_t */
layout(push_constant) uniform Arguments {
    int dst_start, a_start, b_start; /* Bytes into each binding */
    int size;
    int lead; /* Bytes of the first unit that lie before the ranges */
};

layout(binding = 0) writeonly buffer DstUnits { uvec4 dst_units[]; };
layout(binding = 0) writeonly buffer DstWords { uint dst_words[]; };
layout(binding = 1) readonly buffer AUnits { uvec4 a_units[]; };
layout(binding = 1) readonly buffer AWords { uint a_words[]; };
layout(binding = 2) readonly buffer BUnits { uvec4 b_units[]; };
layout(binding = 2) readonly buffer BWords { uint b_words[]; };
layout(binding = 3) writeonly buffer Edges { uint edges[2]; };

/* "at" counts bytes from the start of a range, and may be negative. */

bool touches_range(int at)
{
    return (at > -4) && (at < size);
}

uint load_word(bool is_a, int start, int at)
{
    if (!touches_range(at)) {
        return 0;
    } else if (is_a) {
        return a_words[(start + at) >> 2];
    }
    return b_words[(start + at) >> 2];
}

uvec4 load_unaligned(bool is_a, int start, int at)
{
    int skew = (start + at) & 3;
    uvec4 low, high;

    [[unroll]] for (int i = 0; i < 4; ++i) {
        low[i] = load_word(is_a, start, at - skew + (4 * i));
    }

    if (skew == 0) {
        return low;
    }

    high = uvec4(low.yzw, load_word(is_a, start, at - skew + 16));
    return (low >> (8 * skew)) | (high << (32 - (8 * skew)));
}

void store_word(int at, uint word)
{
    if ((at >= 0) && ((at + 4) <= size)) {
        dst_words[(dst_start + at) >> 2] = word;
    } else if (touches_range(at)) {
        edges[(at < 0) ? 0 : 1] = word;
    }
}

void main()
{
    int at        = (16 * int(gl_GlobalInvocationID.x)) - lead;
    bool is_whole = (at >= 0) && ((at + 16) <= size);
    uvec4 a, b, result;

    if (at >= size) {
        return;
    }

    if (is_whole && ((((a_start + at) | (b_start + at)) & 15) == 0)) {
        a = a_units[(a_start + at) >> 4];
        b = b_units[(b_start + at) >> 4];
    } else {
        a = load_unaligned(true, a_start, at);
        b = load_unaligned(false, b_start, at);
    }

    result = combine(a, b);
    if (is_whole && (((dst_start + at) & 15) == 0)) {
        dst_units[(dst_start + at) >> 4] = result;
    } else {
        [[unroll]] for (int i = 0; i < 4; ++i) {
            store_word(at + (4 * i), result[i]);
        }
    }
}
