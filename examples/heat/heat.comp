// One step of the heat equation; the first and last columns stay as they are.
// SPDX-License-Identifier: BSD-3-Clause
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) buffer Grids { float cell[]; };
layout(push_constant) uniform Step { uint width, from, to; };

void main()
{
    uint x = gl_GlobalInvocationID.x;
    uint i = (gl_GlobalInvocationID.y + 1) * width + x;

    if (x > 0 && x < width - 1) {
        cell[to + i] = 0.25 * (cell[from + i - 1] + cell[from + i + 1] +
                               cell[from + i - width] + cell[from + i + width]);
    }
}
