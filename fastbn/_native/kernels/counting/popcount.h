/* Population count of the intersection of two bitmaps. Only this file, matching.h and simd.h
 * differ between instruction sets. */
#pragma once

#include "../simd.h"

/* BITMAP_STEP_CYCLES is the cost of count_common_bits per row, for the planner. Longer bitmaps
 * amortize its final reduction, and shorter ones stay in cache. */
#if VECTOR_BYTES == 64
#define BITMAP_VECTORS 16
#define MAX_BITMAP_VECTORS 16
#define BITMAP_STEP_CYCLES 0.004
#else
#define BITMAP_VECTORS 32
#define MAX_BITMAP_VECTORS 128
#define BITMAP_STEP_CYCLES (VECTOR_BYTES == 32 ? 0.007 : 0.02)
#endif
#define VECTOR_ROWS (VECTOR_BYTES * 8)
#define ROUND_VECTORS 16 /* counted in each iteration */

INLINE words_v intersect_vector(const words_v *left, const words_v *right, words_v *product,
                                int64_t vector) {
    words_v intersection = left[vector] & right[vector];
    if (product) product[vector] = intersection;
    return intersection;
}

#if VECTOR_BYTES == 64

/* Counts the bits set in both bitmaps, of at most 256 vectors, and writes the intersection to
 * `product` unless it is NULL. */
INLINE int32_t count_common_bits(const words_v *left, const words_v *right, words_v *product,
                                 int64_t vector_count) {
    words_v counts = {0};
    int64_t vector = 0;
#define COUNT_NEXT \
    (words_v) _mm512_popcnt_epi64((__m512i)intersect_vector(left, right, product, vector++))
    while (vector + ROUND_VECTORS <= vector_count) {
#pragma GCC unroll 16
        for (int step = 0; step < ROUND_VECTORS; step++) counts += COUNT_NEXT;
    }
    while (vector < vector_count) counts += COUNT_NEXT;
#undef COUNT_NEXT
    return (int32_t)_mm512_reduce_add_epi64((__m512i)counts);
}

#else

INLINE words_v popcount_bytes(words_v bits) {
#if VECTOR_BYTES == 32
    static const uint8_t nibble_popcounts[16] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
    const uint64_t low = 0x0f0f0f0f0f0f0f0f;
    return (words_v)lookup_16(nibble_popcounts, (bytes_v)(bits & low)) +
           (words_v)lookup_16(nibble_popcounts, (bytes_v)(bits >> 4 & low));
#elif defined(__aarch64__)
    return (words_v)vcntq_u8((uint8x16_t)bits);
#else
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return (bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f;
#endif
}

/* Returns the sum of the bytes of `ones`, plus 16 times that of `sixteens`. */
INLINE int32_t sum_bytes(words_v ones, words_v sixteens) {
#if VECTOR_BYTES == 32
    const __m256i zero = _mm256_setzero_si256();
    __m256i sums =
        _mm256_sad_epu8((__m256i)ones, zero) + (_mm256_sad_epu8((__m256i)sixteens, zero) << 4);
    __m128i half = _mm_add_epi64(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    return _mm_cvtsi128_si32(_mm_add_epi64(half, _mm_unpackhi_epi64(half, half)));
#elif defined(__SSE2__)
    const __m128i zero = _mm_setzero_si128();
    __m128i sums = _mm_sad_epu8((__m128i)ones, zero) + (_mm_sad_epu8((__m128i)sixteens, zero) << 4);
    return (int32_t)(sums[0] + sums[1]);
#else
    int32_t sum = 0;
    for (int lane = 0; lane < VECTOR_BYTES; lane++)
        sum += ((bytes_v)ones)[lane] + 16 * ((bytes_v)sixteens)[lane];
    return sum;
#endif
}

/* Two addends in every bit, as the first and their exclusive or. */
typedef struct {
    words_v first, parity;
} bit_pair_t;

/* Two full adders in eight operations (Demenkov, Kojevnikov, Kulikov and Yaroslavtsev, 2010): adds
 * both pairs to `digit`, and returns the two carries. */
INLINE bit_pair_t add_pairs(words_v *digit, bit_pair_t left, bit_pair_t right) {
    const words_v sum = *digit ^ left.parity;
    const words_v left_change = left.parity | (left.first ^ *digit),
                  right_change = ~right.parity & (right.first ^ sum);
    *digit = sum ^ right.parity;
    bit_pair_t carries = {sum ^ left_change, left_change ^ right_change};
#ifdef __SSE2__
    /* Fixes the order of evaluation. GCC's own needs more than the 16 registers. */
    __asm__ volatile("" : "+x"(*digit), "+x"(carries.first), "+x"(carries.parity));
#endif
    return carries;
}

/* Adds four vectors of the intersection to `digit`, and returns the two carries. */
INLINE bit_pair_t add_four_vectors(words_v *digit, const words_v *left, const words_v *right,
                                   words_v *product, int64_t start) {
    words_v bits[4];
#pragma GCC unroll 4
    for (int offset = 0; offset < 4; offset++)
        bits[offset] = intersect_vector(left, right, product, start + offset);
    return add_pairs(digit, (bit_pair_t){bits[0], bits[0] ^ bits[1]},
                     (bit_pair_t){bits[2], bits[2] ^ bits[3]});
}

INLINE bit_pair_t add_eight_vectors(words_v digits[2], const words_v *left, const words_v *right,
                                    words_v *product, int64_t start) {
    const bit_pair_t carries = add_four_vectors(digits, left, right, product, start);
    return add_pairs(digits + 1, carries,
                     add_four_vectors(digits, left, right, product, start + 4));
}

/* Counts the bits set in both bitmaps, of at most 256 vectors, and writes the intersection to
 * `product` unless it is NULL. Population count is expensive without a hardware instruction, so the
 * vectors are first added, bit by bit, into four binary digits (Harley and Seal's method). */
INLINE int32_t count_common_bits(const words_v *left, const words_v *right, words_v *product,
                                 int64_t vector_count) {
    words_v ones = {0}, sixteens = {0};
    if (vector_count >= ROUND_VECTORS) {
        words_v digits[4] = {0};
        for (; vector_count >= ROUND_VECTORS; vector_count -= ROUND_VECTORS) {
            bit_pair_t carries = add_eight_vectors(digits, left, right, product, 0);
            carries =
                add_pairs(digits + 2, carries, add_eight_vectors(digits, left, right, product, 8));
            left += ROUND_VECTORS, right += ROUND_VECTORS;
            if (product) product += ROUND_VECTORS;
            sixteens += popcount_bytes((carries.parity & digits[3]) |
                                       (~carries.parity & carries.first));
            digits[3] ^= carries.parity;
        }
#pragma GCC unroll 4
        for (int digit = 0; digit < 4; digit++) ones += popcount_bytes(digits[digit]) << digit;
    }
#pragma GCC unroll 1
    for (int64_t vector = 0; vector < vector_count; vector++)
        ones += popcount_bytes(intersect_vector(left, right, product, vector));
    return sum_bytes(ones, sixteens);
}

#endif
