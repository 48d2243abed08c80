#version 450
// The shader that the manual's fragment takes for granted.
// SPDX-License-Identifier: BSD-3-Clause

layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { float values[]; };

void main()
{
    values[gl_GlobalInvocationID.x] *= 2;
}
