"""Newton's method for one GLM node. It requests sums over the rows, and does not read them."""

from collections.abc import Callable
from functools import lru_cache, partial
from math import inf, log, pi
from typing import NamedTuple

import numpy as np

from fastbn._native.glm import Regression
from fastbn.arrays import Array, Floats, Mask, freeze_array
from fastbn.errors import DataError
from fastbn.nodes.gaussian.posterior import compute_r_factor
from fastbn.nodes.glm.basis import MIN_PIVOT, Basis, compute_cholesky, invert_r_factor, is_all_true
from fastbn.nodes.glm.design import Design
from fastbn.nodes.glm.initial_statistics import InitialStatistics
from fastbn.nodes.glm.laplace import PRIOR_HINT, Mode, Outcome
from fastbn.nodes.glm.pilot import MAX_STEP, PilotFit, PilotProblem, fit_pilot
from fastbn.nodes.optimizer import OptimizerBatch

MAX_PASSES = 200
STEP_TOLERANCE = 1e-8
"""Relative to the coefficients. The error after such a step is near its square."""
MAX_ROUNDING_STEP = 1e-4
"""Steps that stop shrinking are rounding error below this size, and separation above it."""
GAIN_TOLERANCE = 1e-12
"""A gain below this fraction of the rows' information is indistinguishable from rounding error."""
RANK_TOLERANCE = 1e-11
PILOT_STEP_TOLERANCE = 0.02
MAX_CACHED_INDEX_SLOTS = 128
MAX_PILOT_GAIN = 0.05
"""The pilot fit is discarded if the predicted gain exceeds this fraction of the information."""


class Iterate(NamedTuple):
    """Coefficients in the working basis, by output and term, and the results of a pass there."""

    coefficients: Floats
    log_likelihood: float
    objective: float
    """The log-likelihood plus the log prior. Both omit their constants."""
    covariance_factor: Floats
    """It maps the free coefficients to all the flattened coefficients."""
    log_determinant: float
    """Of `covariance_factor`."""


class NewtonSolver:
    """Pass the sum of `build_derivative_function()` to `update`, until `outcome` is set."""

    def __init__(self, design: Design, initial: InitialStatistics, prior: Floats | None) -> None:
        if prior is None and not initial.moments.row_counts[0]:
            raise DataError(
                t"No row has weight and a value for {design.node!r} and each of its parents. "
                t"Add rows, drop parents, or pass {PRIOR_HINT}."
            )
        self.design = design
        self._initial = initial
        self._prior = prior
        self._is_independent = initial.find_independent_parents()
        self._is_free = np.full(len(design.terms), True)
        if prior is None:
            self._is_free[design.continuous_term_indices] = self._is_independent
        self.basis = Basis.from_moments(initial.moments, self._is_independent)
        self._trial = np.zeros((design.output_count, len(design.terms)))
        """The coefficients that the next pass evaluates."""
        self._trial[:, 0] = initial.estimate_intercepts(design)
        self.outcome: Outcome | None = None
        self._trace: list[float] = []
        self.best = Iterate(self._trial, -inf, -inf, np.empty((0, 0)), 0)
        self._start = self._trial
        """The best coefficients so far, in the basis of the next pass."""
        self._best_basis = self.basis
        self._to_first_basis: Floats | None = None
        """None until the basis changes."""
        self._information_scale = 0.0
        self._last_step_size = inf
        self._gradient_indices, self._information_indices = _get_derivative_indices(design)

    def start_from_sample(self, has_every_row: bool) -> None:
        """Start from a pilot fit to the sampled rows, if that converges quickly.

        If the sample has every row, the pilot's passes are the solver's own, and usually its last.
        """
        batch = self._initial.concatenate_sample()
        kernel = self.design.bind_columns(*batch[:3], *self.basis)
        sums = kernel.compute_derivatives(self.design.to_slot_order(self._trial))
        if not is_all_true(np.isfinite(sums)):
            return
        information, is_free = sums[self._information_indices], self._is_free
        if self._prior is None:
            is_free = self._find_free_terms(information)
            if not is_all_true(
                is_free[self.design.continuous_term_indices] == self._is_independent
            ):
                return
        tolerance = STEP_TOLERANCE if has_every_row else PILOT_STEP_TOLERANCE
        with np.errstate(all="ignore"):
            pilot = self._fit_pilot(kernel, sums, is_free, tolerance)
        if pilot is None or not self._is_well_conditioned(pilot.sums, is_free):
            return
        self._trial = np.zeros(self._trial.shape)
        coefficients = pilot.coefficients if has_every_row else pilot.coefficients + pilot.step
        self._trial[:, is_free] = coefficients.reshape(len(self._trial), -1)
        if has_every_row:
            constant = self._initial.log_constant + self._compute_log_prior_constant()
            self._trace = [objective + constant for objective in pilot.trace]
            self._is_free, self._information_scale = is_free, information[0, 0]
            self.update(pilot.sums)

    def build_derivative_function(self) -> Callable[[OptimizerBatch], Floats]:
        """Return the function that gives a batch's log-likelihood, gradient and information."""
        coefficients = self.design.to_slot_order(self._trial)
        return partial(_compute_derivatives, self.design, self.basis, coefficients)

    def to_term_values(self, coefficients: Floats) -> Floats:
        """Convert the last axis of `coefficients` from the working basis to the parents' units."""
        return np.asarray(coefficients @ self.basis.build_term_matrix(self.design).T)

    def compute_prior_residuals(self, coefficients: Floats) -> Floats:
        """Return values shaped (..., outputs, terms), half of whose squares sum to the penalty."""
        if self._prior is None:
            return np.zeros(coefficients.shape)
        term_values = self.to_term_values(coefficients)
        scaled: Floats = np.einsum("kij,...kj->...ki", self._prior[..., :-1], term_values)
        return scaled - self._prior[..., -1]

    def update(self, sums: Floats) -> None:
        """Choose the next trial, or set `outcome`, from the derivatives at the current trial."""
        is_first_pass = not self._trace
        if is_first_pass and self._trial is not self._start and not self._is_near_mode(sums):
            self._trial = self._start
            return
        residuals = self.compute_prior_residuals(self._trial).ravel()
        objective = float(sums[0]) - float(residuals.dot(residuals)) / 2
        noise = GAIN_TOLERANCE * (abs(self.best.objective) + self._information_scale)
        if is_all_true(np.isfinite(sums)) and objective >= self.best.objective - noise:
            if is_first_pass:
                information = sums[self._information_indices]
                self._information_scale = information[0, 0]
                if self._prior is None and self._drop_redundant_terms(information):
                    return
            self._accept_trial(sums, objective, residuals)
        elif is_first_pass:
            raise DataError(f"The weights are too large to fit {self.design.node!r}.")
        else:
            self._trial = (self._trial + self._start) / 2
        objective = self.best.objective + self._initial.log_constant
        self._trace.append(objective + self._compute_log_prior_constant())
        if not self.outcome and len(self._trace) >= MAX_PASSES:
            self._set_outcome("unfinished")

    def to_mode(self) -> Mode:
        """Return the result, in the parents' units."""
        assert self.outcome
        best, size = self.best, self.best.coefficients.size
        log_evidence = None
        if self._prior is not None:
            log_scales = np.log(np.abs(self.basis.whitening.diagonal())).sum()
            log_volume = best.log_determinant + self.design.output_count * log_scales
            log_evidence = float(self._trace[-1] + (log_volume + size * log(2 * pi) / 2))
        # The first row is the coefficients, and the others are the factor's columns.
        rows = np.zeros((1 + size, size))
        rows[0], rows[1 : 1 + best.covariance_factor.shape[1]] = (
            best.coefficients.ravel(),
            best.covariance_factor.T,
        )
        rows = self.to_term_values(rows.reshape(-1, len(self._is_free))).reshape(-1, size)
        covariance_factor = rows[1:].T.copy()
        return Mode(
            freeze_array(rows[0].reshape(best.coefficients.shape).copy()),
            freeze_array(covariance_factor),
            freeze_array(self._initial.counts),
            best.log_likelihood + self._initial.log_constant,
            self._prior,
            log_evidence,
            ~self._is_free,
            self.outcome,
            tuple(self._trace),
        )

    def _get_free_indices(self, is_free: Mask | None = None) -> Array:
        """Return the indices of the free coefficients among all the flattened ones."""
        is_free = self._is_free if is_free is None else is_free
        if self.design.output_count > 1:
            is_free = np.concatenate([is_free] * self.design.output_count)
        return is_free.nonzero()[0]

    def _fit_pilot(
        self, kernel: Regression, sums: Floats, is_free: Mask, tolerance: float
    ) -> PilotFit | None:
        free = self._get_free_indices(is_free)
        gradient_indices = self._gradient_indices[free]
        by_slot = np.zeros(self.design.output_count * self.design.slot_count)
        slots = gradient_indices - 1

        def compute_sums(coefficients: Floats) -> Floats:
            by_slot[slots] = coefficients
            return kernel.compute_derivatives(by_slot)

        prior_rows = None
        if self._prior is not None:
            rows = self._build_prior_rows(self._prior)
            prior_rows = np.column_stack([rows, self._prior[..., -1].ravel()])
        information_indices = _select_block(self._information_indices, free)
        problem = PilotProblem(compute_sums, gradient_indices, information_indices, prior_rows)
        return fit_pilot(problem, self._trial.ravel()[free], sums, tolerance)

    def _is_well_conditioned(self, sums: Floats, is_free: Mask) -> bool:
        """Return whether no term is nearly constant or collinear under the weights of `sums`."""
        information, free = sums[self._information_indices], self._get_free_indices(is_free)
        variances = information.diagonal()[: len(is_free)]
        is_scaled = variances[self.design.continuous_term_indices] >= MIN_PIVOT * variances[0]
        if self._prior is not None:  # The prior determines the terms that no row does.
            free = free[information.diagonal()[free] > 0]
        _, has_pivot = compute_cholesky(_select_block(information, free), MIN_PIVOT)
        return bool(is_all_true(has_pivot) and is_all_true(is_scaled[self._is_independent]))

    def _is_near_mode(self, sums: Floats) -> bool:
        """Return whether the pilot fit is usable. A sample can omit the most influential rows."""
        if not is_all_true(np.isfinite(sums)):
            return False
        gradient, information = sums[self._gradient_indices], sums[self._information_indices]
        free = self._get_free_indices()
        r_factor, has_pivot = compute_cholesky(_select_block(information, free), RANK_TOLERANCE)
        if not has_pivot.all():
            return False
        whitened = np.linalg.solve(r_factor.T, gradient[free])
        return bool(whitened @ whitened < MAX_PILOT_GAIN * information[0, 0])

    def _find_free_terms(self, information: Floats) -> Mask:
        """Return which of the free terms the earlier ones do not determine."""
        is_free, free = self._is_free.copy(), self._is_free.nonzero()[0]
        is_free[free] = compute_cholesky(_select_block(information, free), RANK_TOLERANCE)[1]
        return is_free

    def _drop_redundant_terms(self, information: Floats) -> bool:
        """Fix the terms that earlier ones determine at 0. Return whether to repeat the pass."""
        self._is_free = self._find_free_terms(information)
        is_independent = self._is_free[self.design.continuous_term_indices]
        if is_all_true(is_independent == self._is_independent):
            return False
        self._is_independent = is_independent
        self.basis = Basis.from_moments(self._initial.moments, is_independent)
        return True

    def _accept_trial(self, sums: Floats, objective: float, residuals: Floats) -> None:
        """Make the trial the best iterate, then test for convergence and take a step."""
        gradient, information = sums[self._gradient_indices], sums[self._information_indices]
        free = self._get_free_indices()
        r_factor, has_pivot = compute_cholesky(_select_block(information, free))
        prior_gradient: Floats | float = 0
        if self._prior is not None:
            r_factor, prior_gradient = self._add_prior(self._prior, r_factor, residuals)
        elif not is_all_true(has_pivot):
            if not self._trace:
                raise DataError(
                    f"The states of {self.design.node!r} differ too much in weight to be fitted."
                )
            self._set_outcome("separated")
            return
        factor = np.zeros((len(gradient), len(r_factor)))
        factor[free] = invert_r_factor(r_factor)
        whitened = gradient @ factor - prior_gradient
        step = (factor @ whitened).reshape(self._trial.shape)
        log_determinant = -sum([log(abs(pivot)) for pivot in r_factor.diagonal().tolist()])
        self.best = Iterate(self._trial, float(sums[0]), objective, factor, log_determinant)
        self._best_basis = self.basis

        first_trial, first_step = self._trial, step
        if self._to_first_basis is not None:
            first_trial, first_step = (x @ self._to_first_basis.T for x in (self._trial, step))
        relative_steps = (abs(first_step) / (1 + abs(first_trial))).ravel()
        step_size = float(relative_steps[relative_steps.argmax()])
        is_flat = whitened @ whitened <= GAIN_TOLERANCE * self._information_scale
        has_stalled = is_flat and step_size > self._last_step_size / 2
        self._last_step_size = step_size
        if step_size < STEP_TOLERANCE or (has_stalled and step_size < MAX_ROUNDING_STEP):
            self.best = self.best._replace(
                coefficients=self._trial + step,
                log_likelihood=self.best.log_likelihood + float(gradient @ step.ravel()),
            )
            self._set_outcome("converged")
        elif has_stalled and self._prior is None:
            self._set_outcome("separated")
        else:
            self._take_step(step, information)

    def _take_step(self, step: Floats, information: Floats) -> None:
        start = self._trial
        products = np.einsum("kikj->ij", information.reshape(*step.shape, *step.shape))
        if products[0, 0] > 0 and (
            change := self.basis.improve_conditioning(self.design, products, self._is_independent)
        ):
            self.basis, conversion = change
            start, step = start @ conversion.T, step @ conversion.T
            inverse = np.asarray(np.linalg.inv(conversion), np.float64)
            previous = self._to_first_basis
            self._to_first_basis = inverse if previous is None else previous @ inverse
        max_step = max(MAX_STEP, np.abs(start).max())
        self._start = start
        self._trial = start + step * min(1, max_step / np.abs(step).max())

    def _add_prior(
        self, prior: Floats, r_factor: Floats, residuals: Floats
    ) -> tuple[Floats, Floats]:
        """Return the R factor of the posterior precision, and the whitened gradient of the penalty.

        A prior on the intercept is too ill-conditioned to square if a parent is far from 0, so it
        is stacked on the factor. QR is stable for rows of any scale if the largest come first.
        """
        stack = np.vstack([self._build_prior_rows(prior), r_factor])
        order = np.argsort(-np.abs(stack).max(axis=1), kind="stable")
        targets = np.append(residuals, np.zeros(len(r_factor)))
        factor = compute_r_factor(np.column_stack([stack, targets])[order])[: len(r_factor)]
        return factor[:, :-1], factor[:, -1]

    def _build_prior_rows(self, prior: Floats) -> Floats:
        """Return the Jacobian of `compute_prior_residuals`, for the flattened coefficients."""
        rows = prior[0, :, :-1] @ self.basis.build_term_matrix(self.design)
        return np.kron(np.eye(self.design.output_count), rows)

    def _compute_log_prior_constant(self) -> float:
        if self._prior is None:
            return 0
        log_determinant = np.log(np.diagonal(self._prior, axis1=1, axis2=2)).sum()
        return float(log_determinant - self._trial.size * log(2 * pi) / 2)

    def _set_outcome(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.basis = self._best_basis


def _compute_derivatives(
    design: Design, basis: Basis, coefficients: Floats, batch: OptimizerBatch
) -> Floats:
    kernel = design.bind_columns(batch.row_count, batch.columns, batch.weights, *basis)
    return kernel.compute_derivatives(coefficients)


def _select_block(matrix: Array, indices: Array) -> Array:
    """Return the rows and columns of `matrix` at the increasing `indices`."""
    return matrix if len(indices) == len(matrix) else matrix[indices[:, None], indices]


def _get_derivative_indices(design: Design) -> tuple[Array, Array]:
    """Return `_index_derivatives`, which is cached for small nodes."""
    is_small = design.slot_count * design.output_count <= MAX_CACHED_INDEX_SLOTS
    index_derivatives = _index_derivatives if is_small else _index_derivatives.__wrapped__
    return index_derivatives((*design.slots.tolist(),), design.slot_count, design.output_count)


@lru_cache(maxsize=16)
def _index_derivatives(
    term_slots: tuple[int, ...], width: int, output_count: int
) -> tuple[Array, Array]:
    """Return the indices of the gradient and the information matrix in the kernel's sums.

    After the log-likelihood, the sums have the gradient by output and slot. Then they have a block
    of slots by slots for each pair of outputs. Only lower triangles are filled, at both levels.
    """
    slots, first_cell = np.array(term_slots), 1 + output_count * width
    cells = (
        first_cell + np.maximum(slots[:, None], slots) * width + np.minimum(slots[:, None], slots)
    )
    if output_count == 1:
        return 1 + slots, cells
    outputs = np.arange(output_count)
    blocks = np.maximum(outputs[:, None], outputs) * output_count
    blocks += np.minimum(outputs[:, None], outputs)
    cells = blocks[:, None, :, None] * width**2 + cells[:, None]
    gradient_indices = (1 + outputs[:, None] * width + slots).ravel()
    return gradient_indices, cells.reshape(len(gradient_indices), -1)
