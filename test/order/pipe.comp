// One step of a pipe: check what the last step has received, and write the next
// pattern. With "ending" set it counts the step instead.
// SPDX-License-Identifier: BSD-3-Clause
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) buffer Words { uint word[]; }; // Those to send, then the received
layout(binding = 1) buffer State { uint step, wrong; };
layout(push_constant) uniform Pipe { uint count, own, first, senders, delay, ending; };

uint pattern(uint who, uint when, uint i)
{
    return (i + 1) * 2654435761u + (when + 1) * 40503u * (2 * i + 1) + (who << 28);
}

void main()
{
    uint i = gl_GlobalInvocationID.x, expected = 0, slow = step;

    if (ending != 0) {
        if (i == 0) {
            ++step;
        }
        return;
    }

    for (uint who = first; who < first + senders; ++who) {
        expected += pattern(who, step - 1, i);
    }
    if (step > 0 && word[count + i] != expected) {
        atomicAdd(wrong, 1);
    }

    // The state of this generator is never 0, which the compiler cannot know.
    slow |= 1;
    for (uint n = 0; n < delay; ++n) {
        slow ^= slow << 13;
        slow ^= slow >> 17;
        slow ^= slow << 5;
    }
    word[i] = pattern(own, step, i) + uint(slow == 0);
}
