/* Log factorials, and binomial and Poisson sampling. */
#pragma once

#include "../glm.h"
#include "../inference/random.h"

#define FACTORIAL_TABLE_SIZE 64
#define MAX_INVERSION_MEAN 24 /* Up to this mean, a count is sampled by sequential CDF inversion. */

static void fill_log_factorials(double *log_probabilities) {
    double factorial = 1;
    for (int n = 0; n < FACTORIAL_TABLE_SIZE; factorial *= ++n)
        log_probabilities[n] = log(factorial);
}

/* Stirling's series beyond the table. lgamma is slower, and writes to a global. */
INLINE double compute_log_factorial(const double *table, double n) {
    if (n >= 0 && n < FACTORIAL_TABLE_SIZE) return table[(int)n];
    const double inverse = 1 / n, square = inverse * inverse;
    return (n + 0.5) * log(n) - n + log(2 * M_PI) / 2 +
           inverse * (1.0 / 12 - square * (1.0 / 360 - square / 1260));
}

/* Returns the term of a count's log probability that is independent of the coefficients. */
INLINE double compute_log_constant(const double *table, glm_family_t family, double count,
                                   double trials) {
    if (family == POISSON) return -compute_log_factorial(table, count);
    return compute_log_factorial(table, trials) - compute_log_factorial(table, count) -
           compute_log_factorial(table, trials - count);
}

/* Each row has a separate stream, because it consumes a variable number of random values. */
typedef struct {
    uint64_t stream, position;
} rng_t;

INLINE double next_uniform(rng_t *rng) {
    return bits_to_uniform(generate_random_bits(rng->stream, rng->position++));
}

/* Marsaglia and Tsang (2000), for a shape of at least 1. */
static double sample_gamma(rng_t *rng, double shape) {
    const double d = shape - 1.0 / 3, c = 1 / sqrt(9 * d);
    for (;;) {
        const double radius = sqrt(-2 * log(1 - next_uniform(rng))),
                     x = radius * cos(2 * M_PI * next_uniform(rng));
        const double t = c * x, excess = t * (3 + t * (3 + t));
        if (t > -1 && log(1 - next_uniform(rng)) < x * x / 2 + d * (3 * log1p(t) - excess))
            return d + d * excess;
    }
}

/* Returns the count at which the CDF exceeds `remaining`, where p(0) = probability and p(k + 1) =
 * p(k) (numerator - k decrement) / (k + 1). */
INLINE double invert_cdf(double remaining, double probability, double numerator, double decrement) {
    double count = 0;
    while ((remaining -= probability) >= 0) {
        probability *= (numerator - count * decrement) / (count + 1);
        if (!(probability > 1e-20)) break; /* Rounding left the sum short of 1. */
        count++;
    }
    return count;
}

/* Splits many trials at an order statistic of their uniforms, which is beta distributed (Devroye,
 * 1986, X.4). */
static double sample_binomial(rng_t *rng, double trials, double probability) {
    if (probability > 0.5) return trials - sample_binomial(rng, trials, 1 - probability);
    if (!(trials * probability > MAX_INVERSION_MEAN)) {
        const double odds = probability / (1 - probability);
        return MIN(trials, invert_cdf(next_uniform(rng), exp(trials * log1p(-probability)),
                                      trials * odds, odds));
    }
    const double rank = floor(trials * probability), lower_gamma = sample_gamma(rng, rank);
    const double split = lower_gamma / (lower_gamma + sample_gamma(rng, trials + 1 - rank));
    if (split > probability) return sample_binomial(rng, rank - 1, probability / split);
    return rank + sample_binomial(rng, trials - rank, (probability - split) / (1 - split));
}

/* Splits a long interval at an arrival time, which is gamma distributed (Devroye, 1986, X.3). */
static double sample_poisson(rng_t *rng, double mean) {
    if (!(mean > MAX_INVERSION_MEAN)) return invert_cdf(next_uniform(rng), exp(-mean), mean, 0);
    if (mean > 0x1p106) return mean; /* The standard deviation is below the rounding error. */
    const double rank = floor(mean - sqrt(mean)), time = sample_gamma(rng, rank);
    return time > mean ? sample_binomial(rng, rank - 1, mean / time)
                       : rank + sample_poisson(rng, mean - time);
}
