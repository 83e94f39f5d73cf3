/* The primitives that differ between instruction sets. Kernels are written once, over these. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__AVX512VPOPCNTDQ__)
#include <immintrin.h>
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#include <immintrin.h>
#define VECTOR_BYTES 32
#elif defined(__SSE2__)
#include <emmintrin.h>
#define VECTOR_BYTES 16
#elif defined(__aarch64__)
#include <arm_neon.h>
#define VECTOR_BYTES 16
#else
#define VECTOR_BYTES 16
#endif

#define CACHE_LINE 64
#define DOUBLE_LANES (VECTOR_BYTES / 8)
#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Vectors may be loaded from any address, over data of any type. */
#define VECTOR_OF(type, bytes) type __attribute__((vector_size(bytes), aligned(1), may_alias))
typedef VECTOR_OF(uint8_t, VECTOR_BYTES) bytes_v;
typedef VECTOR_OF(uint64_t, VECTOR_BYTES) words_v;
typedef VECTOR_OF(double, VECTOR_BYTES) doubles_v;

/* Uses integer arithmetic: `offset` may be out of bounds, which is undefined for pointers. */
INLINE void prefetch(const void *base, int64_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset), 0, 2);
}

/* Returns the first cache line boundary. The allocation needs CACHE_LINE bytes of padding. */
INLINE void *align_to_cache_line(void *memory) {
    return (char *)memory + -(uintptr_t)memory % CACHE_LINE;
}

INLINE double sum_lanes(doubles_v vector) {
    double lanes[DOUBLE_LANES];
    memcpy(lanes, &vector, sizeof lanes);
    for (int half = DOUBLE_LANES / 2; half; half /= 2)
        for (int lane = 0; lane < half; lane++) lanes[lane] += lanes[lane + half];
    return lanes[0];
}

INLINE bytes_v max_bytes(bytes_v a, bytes_v b) {
#if VECTOR_BYTES == 64
    return (bytes_v)_mm512_max_epu8((__m512i)a, (__m512i)b);
#elif VECTOR_BYTES == 32
    return (bytes_v)_mm256_max_epu8((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return (bytes_v)_mm_max_epu8((__m128i)a, (__m128i)b);
#else
    for (int lane = 0; lane < VECTOR_BYTES; lane++) a[lane] = MAX(a[lane], b[lane]);
    return a;
#endif
}

/* table[index] for each index, all of which are below 16. */
INLINE bytes_v lookup_16(const uint8_t table[16], bytes_v index) {
#if VECTOR_BYTES == 64
    __m512i entries = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table));
    return (bytes_v)_mm512_shuffle_epi8(entries, (__m512i)index);
#elif VECTOR_BYTES == 32
    __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
    return (bytes_v)_mm256_shuffle_epi8(entries, (__m256i)index);
#elif defined(__aarch64__)
    return (bytes_v)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)index);
#else
    bytes_v result = {0};
    for (uint8_t entry = 0; entry < 16; entry++) result |= (bytes_v)(index == entry) & table[entry];
    return result;
#endif
}

/* table[index] for each index below `size`, and 0 for one of 128 or more. The table has 128
 * entries. */
INLINE bytes_v lookup_128(const uint8_t *table, int64_t size, bytes_v index) {
    bytes_v result = {0};
    for (uint8_t page = 0; page < size; page += 16)
        result |= (bytes_v)((index & 0xf0) == page) & lookup_16(table + page, index & 0x0f);
    return result;
}

INLINE int has_set_bit(words_v bits) {
    uint64_t combined = 0;
    for (int lane = 0; lane < VECTOR_BYTES / 8; lane++) combined |= bits[lane];
    return combined != 0;
}

/* One bit for each of 8 * VECTOR_BYTES codes, set where it equals `state`. The bit order differs
 * between instruction sets, which does not affect counts. */
INLINE void match_bits(const bytes_v codes[8], uint8_t state, words_v *bits) {
#if VECTOR_BYTES == 64
    for (int chunk = 0; chunk < 8; chunk++) {
        uint64_t mask =
            _mm512_cmpeq_epi8_mask((__m512i)codes[chunk], _mm512_set1_epi8((char)state));
        memcpy((char *)bits + 8 * chunk, &mask, 8);
    }
#else
    bytes_v low = {0}, high = {0};
    for (int chunk = 0; chunk < 4; chunk++) {
        low = low + low - (bytes_v)(codes[chunk] == state);
        high = high + high - (bytes_v)(codes[chunk + 4] == state);
    }
    *bits = (words_v)low | (words_v)high << 4;
#endif
}
