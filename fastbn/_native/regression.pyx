# cython: cdivision=True
"""Estimates and scores of many Gaussian families in one call, from their moments."""

from libc.math cimport fabs, isinf, sqrt
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

cimport numpy as cnp

from .array_views cimport create_buffer, create_view
from .float_buffers cimport count_rows, floats_t, get_floats
from .least_squares cimport solve_regression, sum_residual_squares

import numpy as np

cnp.import_array()

cdef extern from "moment_layout.h" nogil:
    enum: MOMENTS_ROW_COUNT, MOMENTS_WEIGHT, MOMENTS_MEAN
    int MOMENTS_FACTOR(int p)
    int64_t get_cell_width(int64_t p)
    void merge_moments(double *destination, const double *other, int p, double *scratch)

cdef extern from "posterior.h" nogil:
    ctypedef struct posterior_t:
        double log_determinant, squares

    int64_t get_posterior_scratch_size(int64_t p)
    double compute_prior_log_determinant(const double *prior, int p, double *scratch)
    posterior_t update_prior(
        const double *prior, const double *moments, int p, double *location, double *factor,
        double *scratch,
    )

cdef extern from "family_scores.h" nogil:
    double compute_gaussian_log_likelihood(double weight, double squares, double variance)
    double compute_gaussian_log_evidence(
        double weight, double log_determinant_ratio, double squares, double shape, double scale
    )

# The square of a smaller value underflows.
cdef double MIN_COLUMN_MAGNITUDE = 1e-150


# A family's results are consecutive sections of one array. Those up to TERMS have a value for each
# configuration. TOTAL, the moments of all the rows, is filled only if a configuration needs it.
cdef enum:
    VARIANCES, FLOORS, SHAPE, SCALE, POOLED, LOG_EVIDENCE, TERMS, REDUNDANT, TOTAL, FACTOR, END

cdef dict SECTIONS = {
    "shape": SHAPE, "scale": SCALE, "pooled": POOLED, "log_evidence": LOG_EVIDENCE,
    "redundant": REDUNDANT, "total": TOTAL, "factor": FACTOR,
}


cdef inline int64_t get_section_offset(int section, int64_t row_count, int64_t p) noexcept nogil:
    if section <= TERMS:
        return section * row_count
    if section <= TOTAL:
        return (TERMS + (section - TERMS) * p) * row_count
    return (TERMS + 2 * p + (section - FACTOR) * p * p) * row_count + get_cell_width(p)


def get_section(results, str name, int64_t row_count, int64_t p):
    """Return a flat view of one section of a family's `results`."""
    cdef int section = SECTIONS[name]
    return results[
        get_section_offset(section, row_count, p):get_section_offset(section + 1, row_count, p)
    ]


cdef struct family_t:
    const double *moments
    double *results
    int64_t row_count
    int p


cdef struct options_t:
    bint unbiased, is_mode, pool_by_row_count


cdef struct prior_t:
    const double *rows
    double shape, scale


cdef inline double *locate(const family_t *family, int section) noexcept nogil:
    return family.results + get_section_offset(section, family.row_count, family.p)


cdef inline int64_t get_results_size(const family_t *family) noexcept nogil:
    return get_section_offset(END, family.row_count, family.p)


cdef inline int64_t get_scratch_size(int64_t p) noexcept nogil:
    """Enough for `solve_least_squares`, which needs the most, or `get_merge_scratch_size`."""
    return max(p * (p + 4) + 2, get_posterior_scratch_size(p))


cdef void merge_configurations(
    const family_t *family, double *total, double *scratch
) noexcept nogil:
    cdef int64_t row, width = get_cell_width(family.p)
    memset(total, 0, width * sizeof(double))
    for row in range(family.row_count):
        merge_moments(total, family.moments + row * width, family.p, scratch)


cdef inline double get_sample_size(const double *moments, options_t options) noexcept nogil:
    if options.pool_by_row_count:
        return moments[MOMENTS_ROW_COUNT]
    return max(moments[MOMENTS_ROW_COUNT], moments[MOMENTS_WEIGHT])


cdef inline bint has_low_weight(const double *moments, int p, options_t options) noexcept nogil:
    return options.unbiased and moments[MOMENTS_WEIGHT] <= p


cdef bint pool_configurations(
    const family_t *family, options_t options, double *scratch
) noexcept nogil:
    """Flag the configurations with too few rows. If there are any, fill TOTAL and return true."""
    cdef const double *moments
    cdef int64_t row
    cdef bint has_pooled = False
    for row in range(family.row_count):
        moments = family.moments + row * get_cell_width(family.p)
        if get_sample_size(moments, options) <= family.p or has_low_weight(
            moments, family.p, options
        ):
            locate(family, POOLED)[row] = has_pooled = True
    if has_pooled:
        merge_configurations(family, locate(family, TOTAL), scratch)
    return has_pooled


cdef bint solve_least_squares(
    const family_t *family, const double *epsilons, options_t options, double *scratch
) noexcept nogil:
    """Solve each configuration, and return whether any has a redundant column."""
    cdef int p = family.p, column
    cdef int64_t row
    cdef double *solution = scratch + <int64_t>p * (p + 2)
    cdef uint8_t *redundant = <uint8_t *>(solution + p + 2)
    cdef const double *moments
    cdef double squares, residual_dof
    cdef bint has_redundant = False
    for row in range(family.row_count):
        moments = family.moments + row * get_cell_width(p)
        if locate(family, POOLED)[row]:
            moments = locate(family, TOTAL)
        memset(solution, 0, p * sizeof(double))
        solve_regression(
            moments, p, epsilons, scratch + 2 * p, scratch, <int *>(scratch + p), solution,
            locate(family, FACTOR) + row * (p - 1) * (p - 1), redundant,
        )
        for column in range(p):
            locate(family, TERMS)[row * p + column] = solution[column]
            locate(family, REDUNDANT)[row * p + column] = redundant[column]
            has_redundant |= redundant[column]
        squares, residual_dof = solution[p] * solution[p], moments[MOMENTS_WEIGHT] - p
        locate(family, VARIANCES)[row] = squares / (
            residual_dof if options.unbiased else moments[MOMENTS_WEIGHT]
        )
        locate(family, FLOORS)[row] = solution[p + 1]
        locate(family, SHAPE)[row] = residual_dof / 2
        locate(family, SCALE)[row] = squares / 2
    return has_redundant


cdef void apply_prior(
    const family_t *family, prior_t prior, options_t options, double *scratch
) noexcept nogil:
    """Replace the least-squares results, other than the floors, with those of the posterior."""
    cdef int p = family.p
    cdef int64_t row
    cdef const double *moments
    cdef double weight, shape, scale, divisor
    cdef double log_determinant = compute_prior_log_determinant(prior.rows, p, scratch)
    cdef posterior_t posterior
    memset(locate(family, REDUNDANT), 0, family.row_count * p * sizeof(double))
    for row in range(family.row_count):
        moments = family.moments + row * get_cell_width(p)
        posterior = update_prior(
            prior.rows, moments, p, locate(family, TERMS) + row * p,
            locate(family, FACTOR) + row * p * p, scratch,
        )
        weight = moments[MOMENTS_WEIGHT]
        shape, scale = prior.shape + weight / 2, prior.scale + posterior.squares / 2
        if isinf(shape):
            scale, divisor = prior.scale, 1
        elif options.is_mode:
            divisor = shape + 1 + p / 2.0
        else:  # Where the mean of the variance is infinite, its marginal mode.
            divisor = shape - 1 if shape > 1 else shape + 1
        locate(family, SHAPE)[row], locate(family, SCALE)[row] = shape, scale
        locate(family, VARIANCES)[row] = scale / divisor
        if weight > 0:
            locate(family, LOG_EVIDENCE)[row] = compute_gaussian_log_evidence(
                weight, log_determinant - posterior.log_determinant, posterior.squares,
                prior.shape, prior.scale,
            )


cdef double measure_last_column(const double *moments, int p) noexcept nogil:
    cdef double magnitude = fabs(moments[MOMENTS_MEAN + p - 1])
    cdef int64_t row
    for row in range(p):
        magnitude = max(magnitude, fabs(moments[MOMENTS_FACTOR(p) + row * p + p - 1]))
    return magnitude


class RegressionError(ValueError):
    """Its arguments are the index of a family, the cause, and the value that is too small."""


cdef bint solve_family(
    const family_t *family, Py_ssize_t index, const double *epsilons, prior, options_t options,
    double *scratch,
) except -1:
    """Fill the family's results, and return whether they have a redundant column."""
    cdef int p = family.p
    cdef double *total = locate(family, TOTAL)
    if prior is None and pool_configurations(family, options, scratch):
        if get_sample_size(total, options) < p:
            raise RegressionError(index, "row_count", total[MOMENTS_ROW_COUNT])
        if has_low_weight(total, p, options):
            raise RegressionError(index, "weight", total[MOMENTS_WEIGHT])
        if family.row_count == 1:
            locate(family, POOLED)[0] = False
    cdef bint has_redundant = solve_least_squares(family, epsilons, options, scratch)
    if has_redundant:
        merge_configurations(family, total, scratch)
        if 0 < measure_last_column(total, p) < MIN_COLUMN_MAGNITUDE:
            raise RegressionError(index, "magnitude", measure_last_column(total, p))
    if prior is None:
        return has_redundant
    rows, shape, scale = prior
    rows = np.ascontiguousarray(rows, np.float64)
    cdef floats_t row_values = get_floats(rows)
    if row_values.size != <int64_t>p * (p + 1):
        raise ValueError(f"a prior must have {p} rows of {p + 1} values")
    apply_prior(family, prior_t(row_values.data, shape, scale), options, scratch)
    return False


cdef class Regressions:
    """The regressions of many families, of which each has the moments cells[start:stop].

    `value_columns` has each family's indices in `epsilons`, and a prior is None or (rows, shape,
    scale). Without a prior, a configuration with too few rows gets the regression of all the rows.
    """

    cdef object cells, results
    cdef list priors
    cdef family_t *families
    cdef Py_ssize_t count
    cdef readonly list has_redundant  # by family, whether any column is redundant

    def __cinit__(
        self, cells, list starts not None, list stops not None, list value_columns not None,
        epsilons, list priors not None, bint unbiased, bint is_mode, bint pool_by_row_count,
    ):
        self.cells, self.priors, self.has_redundant = cells, priors[:], []
        self.count = len(starts)
        self.families = <family_t *>calloc(self.count + 1, sizeof(family_t))
        if not self.families:
            raise MemoryError
        cdef floats_t cell_values = get_floats(cells)
        cdef family_t *family
        cdef Py_ssize_t index
        cdef int64_t size = 0, start, column
        cdef int max_p = 0, position
        for index in range(self.count):
            family, start = &self.families[index], starts[index]
            family.p = len(value_columns[index])
            if not family.p:
                raise ValueError("a regression needs at least one value column")
            family.row_count = count_rows(
                cell_values, start, stops[index], get_cell_width(family.p)
            )
            family.moments = cell_values.data + start
            size += get_results_size(family)
            max_p = max(max_p, family.p)
        cdef double *results
        self.results = create_buffer(size + max_p + get_scratch_size(max_p), &results)

        cdef double *family_epsilons = results + size
        cdef floats_t all_epsilons = get_floats(epsilons)
        cdef options_t options = options_t(unbiased, is_mode, pool_by_row_count)
        cdef tuple columns
        for index in range(self.count):
            family, columns = &self.families[index], value_columns[index]
            family.results = results
            results += get_results_size(family)
            for position in range(family.p):
                column = columns[position]
                if not 0 <= column < all_epsilons.size:
                    raise IndexError(f"value column {column} has no epsilon")
                family_epsilons[position] = all_epsilons.data[column]
            self.has_redundant.append(solve_family(
                family, index, family_epsilons, self.priors[index], options,
                family_epsilons + max_p,
            ))

    def __dealloc__(self):
        free(self.families)

    def list_parameters(self):
        """Return two lists by family: the terms and the variances."""
        cdef list terms = [], variances = []
        cdef const family_t *family
        cdef Py_ssize_t index
        cdef Py_ssize_t shape[2]
        for index in range(self.count):
            family = &self.families[index]
            shape[0], shape[1] = family.row_count, family.p
            terms.append(create_view(self.results, locate(family, TERMS), 2, shape))
            variances.append(create_view(self.results, locate(family, VARIANCES), 1, shape))
        return terms, variances

    def get_details(self, Py_ssize_t index):
        """Return a family's floors, its flat results (for `get_section`) and its flat moments."""
        if not 0 <= index < self.count:
            raise IndexError(f"family {index} is out of range")
        cdef const family_t *family = &self.families[index]
        cdef Py_ssize_t row_count = family.row_count, size = get_results_size(family)
        cdef Py_ssize_t cell_count = row_count * get_cell_width(family.p)
        return (
            create_view(self.results, locate(family, FLOORS), 1, &row_count),
            create_view(self.results, family.results, 1, &size),
            create_view(self.cells, family.moments, 1, &cell_count),
        )

    def compute_scores(self):
        """Return each family's score, and the total weight of its rows.

        The score is the log marginal likelihood or, without a prior, the log-likelihood.
        """
        cdef list scores = [], weights = []
        cdef const family_t *family
        cdef Py_ssize_t index
        cdef int64_t row
        cdef const double *moments
        cdef long double score, weight
        cdef double deviation, squares
        for index in range(self.count):
            family, score, weight = &self.families[index], 0, 0
            for row in range(family.row_count):
                moments = family.moments + row * get_cell_width(family.p)
                weight += moments[MOMENTS_WEIGHT]
                if self.priors[index] is not None:
                    score += locate(family, LOG_EVIDENCE)[row]
                    continue
                deviation = max(sqrt(locate(family, VARIANCES)[row]), locate(family, FLOORS)[row])
                squares = sum_residual_squares(
                    moments, family.p, locate(family, TERMS) + row * family.p, 1
                )
                score += compute_gaussian_log_likelihood(
                    moments[MOMENTS_WEIGHT], squares, deviation * deviation
                )
            scores.append(<double>score)
            weights.append(<double>weight)
        return scores, weights
