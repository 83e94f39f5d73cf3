"""Generalised linear models over a batch. See glm.h."""

from libc.stdint cimport int32_t, int64_t, uint64_t

from .columns cimport (
    FLOAT64, NOT_FINITE, Columns, check_status, column_t, status_t, wrap_code_columns,
    wrap_value_columns,
)

import numpy as np

from .cpu import ACTIVE_INDEX

cdef extern from "glm.h" nogil:
    """
    static int isa;
    """
    int isa

    ctypedef enum glm_family_t:
        LOGISTIC, BINOMIAL, POISSON

    ctypedef enum glm_task_t:
        COUNT_RESPONSES, LOG_LIKELIHOODS, DERIVATIVES, SCORE, MEANS, POINTS, SAMPLE

    ctypedef struct glm_t:
        glm_task_t task
        glm_family_t family
        int64_t row_count
        const column_t *values
        const column_t *codes
        int32_t value_count, code_count, one_hot_count
        const column_t *response
        const column_t *trials
        double fixed_trials
        const double *weights
        const double *centre
        const double *whitening
        const double *coefficients
        int32_t set_count, output_count, slots
        uint64_t stream
        int64_t first_row
        bint is_optimistic
        double *out
        const column_t *mode

    status_t run_glm "DISPATCH(run_glm, isa)"(const glm_t *job)

isa = ACTIVE_INDEX

GLM_FAMILIES = {"Logistic": LOGISTIC, "Binomial": BINOMIAL, "Poisson": POISSON}


cdef class Regression:
    """One node's columns in a batch. Coefficients have shape (output_count, slots).

    `trials` is a number or a column. If `response` is None, only means and samples are available.
    """

    cdef glm_t job
    cdef list borrowed

    def __cinit__(
        self, family, int32_t output_count, int64_t row_count, values, codes, sizes,
        int32_t one_hot_count, response, trials, weights, centre, whitening,
    ):
        cdef Columns value_list = wrap_value_columns(values, row_count)
        cdef Columns code_list = wrap_code_columns(codes, sizes, row_count)
        self.borrowed = [value_list, code_list]
        self.job.family = GLM_FAMILIES[family]
        self.job.output_count, self.job.row_count = output_count, row_count
        if not 0 < output_count <= (2**16 if self.job.family == LOGISTIC else 1):
            raise ValueError(f"output_count={output_count} is invalid for the {family} family")
        if not 0 <= one_hot_count <= code_list.count == len(sizes) or 0 in sizes:
            raise ValueError("each code column must have a size of at least 1")
        self.job.values, self.job.value_count = value_list.items, value_list.count
        self.job.codes, self.job.code_count = code_list.items, code_list.count
        self.job.one_hot_count = one_hot_count
        self.job.slots = 1 + value_list.count + sum(sizes) - one_hot_count
        if response is not None and self.job.family == LOGISTIC:
            self.job.response = self.retain_columns(
                wrap_code_columns([response], [output_count + 1], row_count)
            )
        elif response is not None:
            self.job.response = self.retain_columns(wrap_value_columns([response], row_count))
        if isinstance(trials, np.ndarray):
            self.job.trials = self.retain_columns(wrap_value_columns([trials], row_count))
        else:
            self.job.fixed_trials = trials
        if weights is not None:
            self.job.weights = self.retain_doubles(weights, row_count)
        self.job.centre = self.retain_doubles(centre, value_list.count)
        if whitening is not None:
            self.job.whitening = self.retain_doubles(
                whitening, <int64_t>value_list.count * len(values)
            )

    cdef const column_t *retain_columns(self, Columns columns) except NULL:
        self.borrowed.append(columns)
        return columns.items

    cdef const double *retain_doubles(self, array, int64_t count) except? NULL:
        flat = np.asarray(array, np.float64).ravel()
        return <const double *>self.retain_columns(wrap_value_columns([flat], count)).data

    cdef glm_t create_job(self, glm_task_t task, coefficients, int32_t set_count) except *:
        cdef glm_t job = self.job
        if task == MEANS or task == POINTS or task == SAMPLE:
            job.response = NULL
        elif not job.response:
            raise ValueError("this task requires a response column")
        job.task, job.set_count = task, set_count
        job.coefficients = self.retain_doubles(
            coefficients, <int64_t>set_count * job.output_count * job.slots
        )
        return job

    cdef run_task(self, glm_task_t task, coefficients, int32_t set_count, out):
        cdef glm_t job = self.create_job(task, coefficients, set_count)
        job.out = <double *>self.retain_doubles(out, out.size)
        with nogil:
            status = run_glm(&job)
        check_status(status)
        return out

    cdef bint try_task(self, glm_task_t task, coefficients, out) except -1:
        cdef glm_t job = self.create_job(task, coefficients, 1)
        cdef int64_t size = job.row_count * (job.output_count + 1 if task == MEANS else 1)
        cdef const column_t *column
        if not out.flags.writeable:
            raise ValueError("out must be writeable")
        if task == POINTS and job.family == LOGISTIC:
            job.mode = self.retain_columns(wrap_code_columns([out], [job.output_count + 1], size))
        else:
            column = self.retain_columns(wrap_value_columns([out], size))
            if column.type != FLOAT64:
                raise TypeError("out must have the type float64")
            job.out = <double *>column.data
        job.is_optimistic = True
        with nogil:
            status = run_glm(&job)
        if status == NOT_FINITE:
            return False
        check_status(status)
        return True

    def try_score_rows(self, coefficients, out):
        """Write what `score_rows` returns. Return False if a value is missing or infinite."""
        return self.try_task(SCORE, coefficients, out)

    def try_compute_means(self, coefficients, out):
        """Write what `compute_means` returns. Return False as `try_score_rows` does."""
        return self.try_task(MEANS, coefficients, out)

    def try_predict_points(self, coefficients, out):
        """Write the most probable codes, or the means. A near tie also returns False."""
        return self.try_task(POINTS, coefficients, out)

    def count_responses(self):
        """Return the row count, the log-likelihood's constant, and the weight (per state if
        discrete).
        """
        state_count = self.job.output_count + 1 if self.job.family == LOGISTIC else 1
        return self.run_task(COUNT_RESPONSES, (), 0, np.zeros(2 + state_count))

    def compute_log_likelihoods(self, coefficient_sets):
        """Return the log-likelihood, without its constant, under each set of coefficients."""
        return self.run_task(
            LOG_LIKELIHOODS, coefficient_sets, len(coefficient_sets),
            np.zeros(len(coefficient_sets)),
        )

    def compute_derivatives(self, coefficients):
        """Return the log-likelihood, its gradient and the information matrix, concatenated."""
        size = <int64_t>self.job.output_count * self.job.slots
        return self.run_task(DERIVATIVES, coefficients, 1, np.zeros(1 + size + size * size))

    def score_rows(self, coefficients):
        return self.run_task(SCORE, coefficients, 1, np.empty(self.job.row_count))

    def compute_means(self, coefficients):
        return self.run_task(
            MEANS, coefficients, 1, np.empty((self.job.row_count, self.job.output_count + 1))
        )

    def sample_responses(self, coefficients, uint64_t stream, int64_t first_row):
        self.job.stream, self.job.first_row = stream, first_row
        return self.run_task(SAMPLE, coefficients, 1, np.empty(self.job.row_count))
