// Draws the next frame into a buffer of the ring, or adds that buffer to a digest.
// SPDX-License-Identifier: BSD-3-Clause
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) buffer Frame { uint pixel[]; };
layout(binding = 1) buffer State { uint state[]; }; // A pixel's count, or digest
layout(push_constant) uniform Role { uint width, is_producer; };

void main()
{
    uint x = gl_GlobalInvocationID.x, y = gl_GlobalInvocationID.y;
    uint i = y * width + x;

    if (is_producer != 0) {
        uint frame = state[i]++;

        pixel[i] = ((x + frame) & 255) | (((y + 2 * frame) & 255) << 8) |
                   (((x ^ y ^ frame) & 255) << 16) | (frame >> 8 << 24);
    } else {
        state[i] = state[i] * 31 + pixel[i];
    }
}
