/*
 * The data that crosses a link, and its comparison. paint.comp and the kernel
 * in cuda.c compute the same words.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "end.h"

#include <string.h>

static inline uint32_t info_pattern_word(info_pattern_t pattern, size_t offset)
{
    uint32_t x = pattern.seed + (pattern.is_smooth ? (offset / INFO_RUN_SIZE) :
                                                     (offset / sizeof(x)));

    x *= 2654435761u;
    x ^= x >> 15;
    x *= 2246822519u;
    x ^= x >> 13;
    return (x & pattern.keep) | pattern.set;
}

void info_pattern_write(const info_pattern_t *pattern, size_t offset,
                        uint8_t *bytes, size_t length)
{
    size_t done, skip, part;
    uint32_t word;

    for (done = 0; done < length; done += part) {
        word = info_pattern_word(*pattern, offset + done);
        skip = (offset + done) % sizeof(word);
        part = ucs_min(sizeof(word) - skip, length - done);
        if (ucs_likely(part == sizeof(word))) {
            memcpy(bytes + done, &word, sizeof(word));
        } else {
            memcpy(bytes + done, (uint8_t *)&word + skip, part);
        }
    }
}

void info_fill(const info_memory_t *memory, const info_pattern_t *pattern,
               size_t length)
{
    if (pattern->is_smooth && (memory->paint != NULL)) {
        memory->paint(pattern, length);
        return;
    }

    info_pattern_write(pattern, 0, memory->staging, length);
    if (memory->upload != NULL) {
        memory->upload(length);
    }
}

info_damage_t info_compare(const info_memory_t *memory, const uint8_t *expected,
                           size_t span, size_t offset, size_t length)
{
    const uint8_t *found = memory->staging;
    info_damage_t damage = {0};
    size_t i;

    if (memory->download != NULL) {
        memory->download(span);
    }

    if (memcmp(found, expected, span) == 0) {
        return damage;
    }

    for (i = 0; i < span; ++i) {
        if (found[i] == expected[i]) {
            continue;
        }

        damage.outside += (i < offset) || (i >= offset + length);
        if (damage.count++ == 0) {
            damage.first    = (ssize_t)i - (ssize_t)offset;
            damage.found    = found[i];
            damage.expected = expected[i];
        }
    }

    return damage;
}
