/* Counter-based random numbers, which depend only on a stream and a position, so that any thread
 * can generate any row. Nothing here branches or calls libm, so loops over it are vectorised. */
#pragma once

#include <math.h>

#include "../simd.h"

INLINE double bits_to_double(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE uint64_t double_to_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* SplitMix64 (Steele, Lea and Flood, 2014) hashes a counter with this increment. */
#define RANDOM_STEP 0x9e3779b97f4a7c15

INLINE uint64_t mix_bits(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

INLINE uint64_t generate_random_bits(uint64_t stream, uint64_t position) {
    return mix_bits(stream + position * RANDOM_STEP);
}

/* In [0, 1), from the upper 52 bits. */
INLINE double bits_to_uniform(uint64_t bits) {
    return bits_to_double(bits >> 12 | double_to_bits(1)) - 1;
}

/* For x = 2^e m with m near 1, log x = e log 2 + 2 atanh((m - 1) / (m + 1)). The series is accurate
 * to 1e-12 if it ends at the power 13, and to the last digit at 19. */
INLINE double compute_log_series(double x, const int last_power) {
    uint64_t biased = (double_to_bits(x) + (double_to_bits(1) - double_to_bits(M_SQRT1_2))) >> 52;
    double exponent = bits_to_double(biased | double_to_bits(0x1p52)) - (0x1p52 + 1023);
    double m = bits_to_double(double_to_bits(x) - (biased << 52) + double_to_bits(1));
    double t = (m - 1) / (m + 1), square = t * t, sum = 0;
#pragma GCC unroll 10
    for (int power = last_power; power > 0; power -= 2) sum = sum * square + 2.0 / power;
    return exponent * M_LN2 + t * sum;
}

INLINE double approximate_log(double x) { return compute_log_series(x, 13); }

/* Box and Muller's transform: a radius times a direction is two independent standard normals. The
 * upper 40 of the random bits give the radius, and the others the direction. */
INLINE double compute_radius(uint64_t bits) {
    return sqrt(-2 * approximate_log(1 - bits_to_uniform(bits >> 24 << 24 | 1 << 23)));
}

/* Single precision is sufficient for 24 random bits. */
INLINE void compute_direction(uint32_t bits, float *x, float *y) {
    /* Half of an angle in the right half plane, where the Taylor series are short. */
    const float half = ((int32_t)(bits & 0x7fffff) - 4194303.5f) * (float)(M_PI_2 * 0x1p-23);
    const float z = half * half, sign = bits & 0x800000 ? -1 : 1;
    const float sine =
        half * (1 - z * (1.f / 6 - z * (1.f / 120 - z * (1.f / 5040 - z * (1.f / 362880)))));
    const float cosine = 1 - z * (1.f / 2 - z * (1.f / 24 - z * (1.f / 720 - z * (1.f / 40320))));
    *x = sign * (1 - 2 * sine * sine);
    *y = 2 * sine * cosine;
}
