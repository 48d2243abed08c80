/*
 * Streaming loads and stores. An ordinary load from write-combined memory
 * makes one trip over PCIe for a few bytes; a streaming one fetches a whole
 * line, and several of them travel at once.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/wc.h"

#include "base/base.h"

#include <string.h>

#define VKRDMA_WC_LINE 64

/* Copies whole lines. The write-combined side is aligned to one. */
typedef void (*vkrdma_wc_lines_t)(void *dst, const void *src, size_t length);

#if !defined(__aarch64__)

static void vkrdma_wc_plain(void *dst, const void *src, size_t length)
{
    memcpy(dst, src, length);
}

static vkrdma_wc_lines_t vkrdma_wc_load  = vkrdma_wc_plain;
static vkrdma_wc_lines_t vkrdma_wc_store = vkrdma_wc_plain;

/* Less than a line is written best by ordinary stores, aligned or not. */
#define VKRDMA_WC_STORES_FREELY 1
#define vkrdma_wc_store_part    memcpy

#endif

#if defined(__x86_64__)

#include <immintrin.h>

#define vkrdma_wc_load_fence  _mm_mfence
#define vkrdma_wc_store_fence _mm_sfence

#define VKRDMA_WC_DEFINE(_name, _target, _vector, _load, _store) \
    static __attribute__((target(_target))) void _name(void *dst, \
                                                       const void *src, \
                                                       size_t length) \
    { \
        size_t i; \
\
        _Pragma("GCC unroll 4") for (i = 0; i < length; i += sizeof(_vector)) \
        { \
            _store((_vector *)((char *)dst + i), \
                   _load((_vector *)((const char *)src + i))); \
        } \
    }

/* clang-format off */
VKRDMA_WC_DEFINE(vkrdma_wc_load_sse, "sse4.1", __m128i,
                 _mm_stream_load_si128, _mm_storeu_si128)
VKRDMA_WC_DEFINE(vkrdma_wc_store_sse, "sse4.1", __m128i,
                 _mm_loadu_si128, _mm_stream_si128)
VKRDMA_WC_DEFINE(vkrdma_wc_load_avx2, "avx2", __m256i,
                 _mm256_stream_load_si256, _mm256_storeu_si256)
VKRDMA_WC_DEFINE(vkrdma_wc_store_avx2, "avx2", __m256i,
                 _mm256_loadu_si256, _mm256_stream_si256)
VKRDMA_WC_DEFINE(vkrdma_wc_load_avx512, "avx512f", __m512i,
                 _mm512_stream_load_si512, _mm512_storeu_si512)
/* clang-format on */

UCS_STATIC_INIT
{
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2")) {
        vkrdma_wc_load  = __builtin_cpu_supports("avx512f") ?
                                  vkrdma_wc_load_avx512 :
                                  vkrdma_wc_load_avx2;
        vkrdma_wc_store = vkrdma_wc_store_avx2;
    } else if (__builtin_cpu_supports("sse4.1")) {
        vkrdma_wc_load  = vkrdma_wc_load_sse;
        vkrdma_wc_store = vkrdma_wc_store_sse;
    }
}

#elif defined(__aarch64__)

/* A C11 fence orders only among the CPUs; these reach the devices too. A read
 * needs none after it: its values have been stored, and so have arrived, before
 * any release that lets the GPU overwrite them. */
#define vkrdma_wc_load_fence()  __asm__ volatile("dsb sy" ::: "memory")
#define vkrdma_wc_store_fence() __asm__ volatile("dsb st" ::: "memory")

/* Some Arm machines map video memory as device memory, where an access that is
 * not aligned faults, and memcpy() makes such. Volatile ones stay as written.
 */
#define VKRDMA_WC_STORES_FREELY 0

typedef uint8_t vkrdma_wc_vector_t __attribute__((vector_size(16), may_alias));
typedef uint32_t vkrdma_wc_word_t __attribute__((may_alias));

static void vkrdma_wc_load(void *dst, const void *src, size_t length)
{
    const volatile vkrdma_wc_vector_t *from = src;
    vkrdma_wc_vector_t value;

    for (size_t i = 0; i < length; i += sizeof(value)) {
        value = *from++;
        memcpy((char *)dst + i, &value, sizeof(value));
    }
}

static void vkrdma_wc_store(void *dst, const void *src, size_t length)
{
    volatile vkrdma_wc_vector_t *to = dst;
    vkrdma_wc_vector_t value;

    for (size_t i = 0; i < length; i += sizeof(value)) {
        memcpy(&value, (const char *)src + i, sizeof(value));
        *to++ = value;
    }
}

static void vkrdma_wc_store_part(char *dst, const char *src, size_t length)
{
    uint32_t word;
    size_t step;

    for (; length != 0; length -= step, dst += step, src += step) {
        if ((length >= sizeof(word)) &&
            (((uintptr_t)dst % sizeof(word)) == 0)) {
            step = sizeof(word);
            memcpy(&word, src, step);
            *(volatile vkrdma_wc_word_t *)dst = word;
        } else {
            step                  = 1;
            *(volatile char *)dst = *src;
        }
    }
}

#else

#define vkrdma_wc_load_fence  __sync_synchronize
#define vkrdma_wc_store_fence __sync_synchronize

#endif

/* The bytes from an address to the next line, but no more than "length". */
static size_t vkrdma_wc_head(const void *address, size_t length)
{
    return ucs_min(length, -(uintptr_t)address % VKRDMA_WC_LINE);
}

static void vkrdma_wc_read_part(void *dst, const char *src, size_t length)
{
    size_t skip = (uintptr_t)src % VKRDMA_WC_LINE;
    char line[VKRDMA_WC_LINE];

    if (length != 0) {
        vkrdma_wc_load(line, src - skip, sizeof(line));
        memcpy(dst, line + skip, length);
    }
}

void vkrdma_wc_read(void *dst, const void *src, size_t length)
{
    size_t head      = vkrdma_wc_head(src, length);
    size_t tail      = (length - head) % VKRDMA_WC_LINE;
    const char *from = src;
    char *to         = dst;

    /* Streaming loads may otherwise run ahead of the load that said that the
     * data is ready, or reuse a line that an earlier one fetched. */
    vkrdma_wc_load_fence();
    vkrdma_wc_read_part(to, from, head);
    vkrdma_wc_load(to + head, from + head, length - head - tail);
    vkrdma_wc_read_part(to + length - tail, from + length - tail, tail);
}

static void vkrdma_wc_post(void *dst, const void *src, size_t length)
{
    size_t head      = vkrdma_wc_head(dst, length);
    size_t tail      = (length - head) % VKRDMA_WC_LINE;
    const char *from = src;
    char *to         = dst;

    vkrdma_wc_store_part(to, from, head);
    vkrdma_wc_store(to + head, from + head, length - head - tail);
    vkrdma_wc_store_part(to + length - tail, from + length - tail, tail);
}

void vkrdma_wc_write(void *dst, const void *src, size_t length)
{
    vkrdma_wc_post(dst, src, length);
    vkrdma_wc_store_fence();
}

void vkrdma_wc_move(void *dst, const void *src, size_t length)
{
    _Alignas(VKRDMA_WC_LINE) char buffer[16 * UCS_KBYTE];
    size_t done, step;

    for (done = 0; done < length; done += step) {
        step = ucs_min(length - done, sizeof(buffer));
        vkrdma_wc_read(buffer, (const char *)src + done, step);
        vkrdma_wc_write((char *)dst + done, buffer, step);
    }
}

static void vkrdma_wc_rows(char *packed, char *origin,
                           const vkrdma_layout_t *layout, size_t position,
                           size_t length, int scatters)
{
    vkrdma_cursor_t cursor;
    vkrdma_box_t box;

    vkrdma_cursor_init(&cursor, layout, position, length);
    while (vkrdma_cursor_next(&cursor, &box)) {
        for (; box.rows-- > 0; box.offset += box.stride, packed += box.width) {
            if (scatters) {
                vkrdma_wc_post(origin + box.offset, packed, box.width);
            } else {
                vkrdma_wc_read(packed, origin + box.offset, box.width);
            }
        }
    }
}

void vkrdma_wc_gather(void *packed, const void *origin,
                      const vkrdma_layout_t *layout, size_t position,
                      size_t length)
{
    vkrdma_wc_rows(packed, (char *)origin, layout, position, length, 0);
}

void vkrdma_wc_scatter(void *origin, const void *packed,
                       const vkrdma_layout_t *layout, size_t position,
                       size_t length)
{
    if (VKRDMA_WC_STORES_FREELY && (layout->block < VKRDMA_WC_LINE)) {
        vkrdma_layout_scatter(origin, packed, layout, position, length);
    } else {
        vkrdma_wc_rows((char *)packed, origin, layout, position, length, 1);
    }
    vkrdma_wc_store_fence();
}
