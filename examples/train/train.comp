// A training step of a linear layer. A workgroup takes one output, and so one
// row of the weights. A vec4 holds a value for each of the batch's four samples.
// SPDX-License-Identifier: BSD-3-Clause
#version 450

const uint INPUTS = 4096, THREADS = 128;

layout(local_size_x = THREADS) in;
layout(binding = 0) buffer Weights { float weight[]; };
layout(binding = 1) buffer Gradient { float gradient[]; };
layout(binding = 2) readonly buffer Batch { vec4 x[INPUTS], wanted[]; };
layout(push_constant) uniform Step { float rate; };

shared vec4 sums[THREADS];

void main()
{
    uint me = gl_LocalInvocationID.x, row = gl_WorkGroupID.x;
    vec4 sum = vec4(0);

    // Update by the gradient that the ranks have summed, and go forward
    for (uint i = me; i < INPUTS; i += THREADS) {
        uint at = row * INPUTS + i;
        float w = weight[at] - rate * gradient[at];

        weight[at] = w;
        sum += w * x[i];
    }

    sums[me] = sum;
    barrier();
    for (uint left = THREADS / 2; left > 0; left /= 2) {
        if (me < left) {
            sums[me] += sums[me + left];
        }
        barrier();
    }

    // This rank's gradient of half the squared error
    vec4 error = sums[0] - wanted[row];
    for (uint i = me; i < INPUTS; i += THREADS) {
        gradient[row * INPUTS + i] = dot(error, x[i]);
    }
}
