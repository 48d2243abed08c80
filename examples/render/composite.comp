// Keeps the nearest of the ranks' pixels. In a tie the lowest rank wins, as
// the earliest sphere does under the depth test.
// SPDX-License-Identifier: BSD-3-Clause
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Colours { uint colours[]; };
layout(binding = 1) readonly buffer Depths { float depths[]; };
layout(binding = 2) writeonly buffer Stripe { uint stripe[]; };
layout(push_constant) uniform Shape { uint pixels, ranks; };

void main()
{
    uint i = gl_GlobalInvocationID.x, nearest = i;

    if (i < pixels) {
        for (uint j = i + pixels; j < ranks * pixels; j += pixels) {
            nearest = depths[j] < depths[nearest] ? j : nearest;
        }
        stripe[i] = colours[nearest];
    }
}
