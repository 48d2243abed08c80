// One step of the heat equation, on a grid that has a halo all round: for all of
// the grid, for its four edges, or for the rest.
// SPDX-License-Identifier: BSD-3-Clause
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) buffer Grids { float cell[]; };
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

    // A corner belongs to its row, and a single row is the upper one.
    bool in_row = y == 0 || y == rows - 1;
    bool on_edge = in_row || x == 0 || x == columns - 1;
    bool taken = (side == 1) ? rows == 1 : (side > 1 && in_row);
    if (x >= columns || y >= rows || (part == EDGES && taken) ||
        (part == INTERIOR && on_edge)) {
        return;
    }

    uint i = (y + 1) * pitch + x + 1;
    cell[to + i] = 0.25 * (cell[from + i - 1] + cell[from + i + 1] +
                           cell[from + i - pitch] + cell[from + i + pitch]);
}
