// Writes a smooth pattern of pattern.c, one run of 4 KiB for each workgroup.
// SPDX-License-Identifier: BSD-3-Clause
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) writeonly buffer Runs { uvec4 runs[][256]; };
layout(push_constant) uniform Pattern { uint seed, keep, set; };

void main()
{
    uint x = (seed + gl_WorkGroupID.x) * 2654435761u;

    x = (x ^ (x >> 15)) * 2246822519u;
    x = ((x ^ (x >> 13)) & keep) | set;
    for (uint i = gl_LocalInvocationID.x; i < 256; i += 64) {
        runs[gl_WorkGroupID.x][i] = uvec4(x);
    }
}
