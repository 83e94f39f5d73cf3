"""The link probabilities and the leak, from the family's counts."""

import numpy as np

from fastbn.arrays import Floats
from fastbn.nodes.noisy_max.causes import Causes
from fastbn.nodes.noisy_max.newton import LevelProblem, maximize_likelihood
from fastbn.nodes.noisy_max.rates import to_log_probabilities
from fastbn.statistics.sparse import SparseTable


def estimate_probabilities(causes: Causes, counts: SparseTable, pseudo_counts: Floats) -> Floats:
    """Return the probability of each of the node's states, with a row for each cause.

    `pseudo_counts` has that shape too. They are rows in which that cause alone is active.
    """
    *parent_codes, node_codes = counts.keys
    scale = max(counts.cells.max(initial=0), pseudo_counts.max()) or 1
    weights, pseudo_weights = counts.cells[:, 0] / scale, pseudo_counts[:, causes.levels] / scale
    row_levels = np.argsort(causes.levels)[node_codes]
    rates = np.zeros((causes.cause_count, len(causes.levels) - 1))
    lower_weights = np.zeros(causes.cause_count)
    for level in range(len(causes.levels)):
        rows = np.flatnonzero((row_levels == level) & (weights > 0))
        matrix = causes.build_matrix(len(rows), [codes[rows] for codes in parent_codes])
        if level:
            rates[:, level - 1] = _estimate_rates(
                LevelProblem(matrix, weights[rows], lower_weights, pseudo_weights[:, level])
            )
        lower_weights += matrix.sum_by_cause(weights[rows]) + pseudo_weights[:, level]
    return causes.to_state_order(np.exp(to_log_probabilities(rates)))


def _estimate_rates(problem: LevelProblem) -> Floats:
    """A cause that never fails has an infinite rate, so its rows say nothing of other causes."""
    is_certain = (problem.failures == 0) & (problem.sum_successes() > 0)
    if not is_certain.any():
        return maximize_likelihood(problem)
    if is_certain[0]:
        is_certain[1:] &= problem.pseudo_successes[1:] > 0  # The leak explains every row.
    is_explained = problem.successes.sum_by_row(is_certain.astype(np.float64)) > 0
    remainder = problem._replace(
        weights=np.where(is_explained, 0, problem.weights),
        pseudo_successes=np.where(is_certain, 0, problem.pseudo_successes),
    )
    return np.where(is_certain, np.inf, maximize_likelihood(remainder))
