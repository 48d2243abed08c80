/*
 * Packs or unpacks a layout of copy/layout.h. Each invocation finds where its
 * units lie, and copies them. Offsets wrap around, so they may be negative.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

layout(local_size_x = 128) in;

/* vkrdma_vk_pack_args_t */
layout(push_constant) uniform Arguments {
    uint dst_start, src_start, table_start; /* Bytes into each binding */
    uint unpacks;
    uint position, units, unit;
    uint block, runs;
    uint counts[3], strides[4];
};

#ifdef BYTES
layout(binding = 0) writeonly buffer DstBytes { uint8_t dst_bytes[]; };
layout(binding = 1) readonly buffer SrcBytes { uint8_t src_bytes[]; };
#else
layout(binding = 0) writeonly buffer DstUnits { uvec4 dst_units[]; };
layout(binding = 0) writeonly buffer DstWords { uint dst_words[]; };
layout(binding = 1) readonly buffer SrcUnits { uvec4 src_units[]; };
layout(binding = 1) readonly buffer SrcWords { uint src_words[]; };
#endif

/* Each vkrdma_run_t: x is its position, and z its offset. */
layout(binding = 2) readonly buffer Table { uvec4 table[]; };

uint locate(uint at)
{
    uint element = at / block, offset = at % block;

    if (runs != 0) {
        uint low = table_start >> 4, high = low + runs;

        while ((high - low) > 1) {
            uint middle = (low + high) >> 1;

            if (table[middle].x <= offset) {
                low = middle;
            } else {
                high = middle;
            }
        }
        offset += table[low].z - table[low].x;
    }

    for (int i = 0; i < 3; ++i) {
        offset += (element % counts[i]) * strides[i];
        element /= counts[i];
    }
    return offset + (element * strides[3]);
}

void main()
{
    for (uint i = gl_GlobalInvocationID.x; i < units;
         i += gl_NumWorkGroups.x * gl_WorkGroupSize.x) {
        uint plain = i * unit, strided = locate(position + plain);
        uint to    = dst_start + ((unpacks != 0) ? strided : plain);
        uint from  = src_start + ((unpacks != 0) ? plain : strided);

#ifdef BYTES
        for (uint byte = 0; byte < unit; ++byte) {
            dst_bytes[to + byte] = uint8_t(uint(src_bytes[from + byte]));
        }
#else
        if (unit == 16) {
            dst_units[to >> 4] = src_units[from >> 4];
        } else {
            for (uint word = 0; word < (unit >> 2); ++word) {
                dst_words[(to >> 2) + word] = src_words[(from >> 2) + word];
            }
        }
#endif
    }
}
