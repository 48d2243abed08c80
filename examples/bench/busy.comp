// Keeps the GPU computing until the host says stop, or for a few seconds.
// SPDX-License-Identifier: BSD-3-Clause
#version 450

layout(local_size_x = 1) in;
layout(binding = 0) volatile coherent buffer Flags { uint started, stop; };
layout(push_constant) uniform Limit { uint turns; };

void main()
{
    started = 1;
    memoryBarrierBuffer();
    for (uint i = 0; i < turns && stop == 0; ++i) {
        memoryBarrierBuffer();
    }
}
