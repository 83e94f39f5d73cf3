from libc.stdint cimport int64_t

from .columns cimport status_t, tabulation_t


cdef status_t run_accumulate_moments(const tabulation_t *job) noexcept nogil
cdef status_t run_accumulate_with_marginals(
    const tabulation_t *job, double *residuals, double *marginals
) noexcept nogil
cdef status_t run_complete_marginals(
    const tabulation_t *job, double *marginals, double weight
) noexcept nogil
cdef double run_sum_weights(const double *weights, int64_t count, double *totals) noexcept nogil
