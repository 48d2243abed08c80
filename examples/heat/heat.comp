// One step of the heat equation, on a grid that has a halo all round.
// SPDX-License-Identifier: BSD-3-Clause
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) buffer Grids { float cell[]; };
layout(push_constant) uniform Step { uint columns, from, to; };

void main()
{
    uint pitch = columns + 2;
    uint i = (gl_GlobalInvocationID.y + 1) * pitch + gl_GlobalInvocationID.x + 1;

    if (gl_GlobalInvocationID.x < columns) {
        cell[to + i] = 0.25 * (cell[from + i - 1] + cell[from + i + 1] +
                               cell[from + i - pitch] + cell[from + i + pitch]);
    }
}
