// One step of the heat equation, on a grid that has a halo all round: for all of
// the grid, for its four edges, or for the rest. The edges take their halos from
// a mailbox instead, and leave a copy of their results there.
// SPDX-License-Identifier: BSD-3-Clause
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) buffer Grids { float cell[]; };
layout(binding = 1) buffer Mailbox { float mail[]; };
layout(push_constant) uniform Step { uint columns, rows, from, to, part; };

const uint ALL = 0, EDGES = 1, INTERIOR = 2;

void main()
{
    uint x = gl_GlobalInvocationID.x, y = gl_GlobalInvocationID.y;
    uint pitch = columns + 2, side = y;

    if (part == EDGES) {
        y = (side < 2) ? side * (rows - 1) : x;
        x = (side < 2) ? x : (side - 2) * (columns - 1);
    }

    // Above, below, left and right. A corner belongs to its row, and a single
    // row is the upper one.
    bvec4 on = equal(uvec4(y, y, x, x), uvec4(0, rows - 1, 0, columns - 1));
    bool taken = (side == 1) ? rows == 1 : (side > 1 && any(on.xy));
    if (x >= columns || y >= rows || (part == EDGES && taken) ||
        (part == INTERIOR && any(on))) {
        return;
    }

    uint i = (y + 1) * pitch + x + 1;
    uvec4 slot = uvec4(x, columns + x, 2 * columns + y, 2 * columns + rows + y);
    vec4 near = vec4(cell[from + i - pitch], cell[from + i + pitch],
                     cell[from + i - 1], cell[from + i + 1]);
    for (int s = 0; s < 4 && part == EDGES; ++s) {
        if (on[s]) {
            near[s] = mail[2 * (columns + rows) + slot[s]];
        }
    }

    float value = 0.25 * (near[2] + near[3] + near[0] + near[1]);
    cell[to + i] = value;
    for (int s = 0; s < 4 && part == EDGES; ++s) {
        if (on[s]) {
            mail[slot[s]] = value;
        }
    }
}
