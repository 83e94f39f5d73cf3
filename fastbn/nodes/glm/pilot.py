"""Newton's method on rows in memory, without the safeguards that `NewtonSolver` pays for."""

from collections.abc import Callable
from math import isfinite
from typing import NamedTuple

import numpy as np

from fastbn._native.cholesky import solve_factored
from fastbn.arrays import Array, Floats
from fastbn.nodes.glm.basis import compute_cholesky

MAX_PILOT_PASSES = 12
MAX_STEP = 4
"""Or the largest coefficient, if that is larger. Beyond it, the quadratic model is unreliable."""


class PilotProblem(NamedTuple):
    """An objective over the free coefficients, which are 0 elsewhere."""

    compute_sums: Callable[[Floats], Floats]
    """Returns the kernel's sums, of which the first is the log-likelihood."""
    gradient_indices: Array
    information_indices: Array
    prior_rows: Floats | None
    """Rows [A, b] such that the penalty is |A x - b|^2 / 2."""


class PilotFit(NamedTuple):
    coefficients: Floats
    sums: Floats
    """At `coefficients`."""
    step: Floats
    trace: list[float]
    """The best objective after each pass before the last."""


def fit_pilot(
    problem: PilotProblem, start: Floats, sums: Floats, tolerance: float
) -> PilotFit | None:
    """Iterate from `start`, which has `sums`, until a step is under `tolerance`, or return None."""
    trial = best = start
    best_objective, trace = -np.inf, list[float]()
    for _ in range(MAX_PILOT_PASSES):
        objective = float(sums[0])
        gradient, information = sums[problem.gradient_indices], sums[problem.information_indices]
        if problem.prior_rows is not None:
            rows = problem.prior_rows[:, :-1]
            residuals = rows @ trial - problem.prior_rows[:, -1]
            objective -= float(residuals @ residuals) / 2
            gradient -= residuals @ rows
            information += rows.T @ rows
        # Rounding error may lower the objective in the last steps.
        if objective >= best_objective - 1e-12 * abs(objective):
            step = solve_factored(compute_cholesky(information)[0], gradient)
            magnitudes = abs(step)
            step_size = float(magnitudes[magnitudes.argmax()])  # `max` has a higher fixed cost.
            if not isfinite(step_size):
                return None
            if step_size < tolerance:
                return PilotFit(trial, sums, step, trace)
            if step_size > MAX_STEP:
                step *= min(1, max(MAX_STEP, abs(trial).max()) / step_size)
            best, best_objective, trial = trial, objective, trial + step
        else:
            trial = (trial + best) / 2
        trace.append(best_objective)
        sums = problem.compute_sums(trial)
    return None
