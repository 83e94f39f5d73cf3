"""Tests of whether two tables of counts have one distribution, in each configuration.

Counts may be fractions. A p-value is NaN where there are too few rows for a test.
"""

import numpy as np
from scipy import special

from fastbn.arrays import Array, Floats

MIN_EXPECTED_COUNT = 10
"""The expected count that a state needs in both tables to be included in the G test."""
EXACT_ROW_COUNT = 1e18
"""Given probabilities are tested as if they had been counted from this many rows."""


def compute_table_p_values(rows: Array, old: Floats, new: Floats, alpha: float) -> Floats:
    """Return a p-value for each configuration. `rows` is the configuration of each cell.

    A test of each state against the rest is valid at any count, and detects growth of a rare state.
    A G test detects small changes in many common states. They are combined by Bonferroni's rule.
    """
    old_totals, new_totals = np.bincount(rows, old), np.bincount(rows, new)
    tails = _compute_fisher_tail(old, old_totals[rows] - old, new, new_totals[rows] - new)
    min_p_values = np.ones(len(old_totals))
    np.minimum.at(min_p_values, rows, 2 * tails)
    state_counts = np.bincount(rows, old + new > 0)
    p_values = min_p_values * np.where(state_counts > 2, state_counts, 1)
    if state_counts.max(initial=0) > 2:
        fraction = np.minimum(old_totals, new_totals) / (old_totals + new_totals)
        is_common = (old + new) * fraction[rows] >= MIN_EXPECTED_COUNT
        g_p_values = _compute_g_test(
            rows[is_common], old[is_common], new[is_common], len(min_p_values)
        )
        p_values = np.where(np.isnan(g_p_values), p_values, 2 * np.minimum(p_values, g_p_values))
    # Tarone's method: exclude the tests whose minimum attainable p-value exceeds alpha.
    log_min_p_value = special.betaln(old_totals + 1, new_totals + 1) + np.log1p(
        old_totals + new_totals
    )
    return np.where(log_min_p_value <= np.log(alpha), np.minimum(p_values, 1), np.nan)


def _compute_fisher_tail(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """Return the smaller tail of Fisher's exact test of [[a, b], [c, d]].

    It uses Skovgaard's saddlepoint approximation, which takes constant time and accepts fractions.
    """
    total = a + b + c + d
    excess = a * (d / total) - b * (c / total)
    a, b, c, d = np.where(excess < 0, [b, a, d, c], [a, b, c, d])
    excess = np.abs(excess) - 0.5
    cells = [a - 0.5, b + 0.5, c + 0.5, d - 0.5]
    expected = [row * (column / total) for row in (a + b, c + d) for column in (a + c, b + d)]
    signs = (1, -1, -1, 1)
    root = np.sqrt(
        sum(_compute_deviance(x, s * excess) for x, s in zip(expected, signs, strict=True))
    )
    log_odds = sum(sign * np.log(cell) for cell, sign in zip(cells, signs, strict=True))
    information = cells[0] * (cells[1] / (a + b)) / (a + c) * (total / (b + d))
    information *= cells[2] * (cells[3] / (c + d))
    wald = 2 * np.sinh(log_odds / 2) * np.sqrt(information)
    # The correction is 0 / 0 at the centre, where it affects no decision.
    adjusted = np.where(root > 1e-3, root + np.log(wald / root) / root, 0)
    # It is least accurate for the most extreme table, whose probability has a closed form.
    low, high = np.minimum(a, d), np.maximum(a, d)
    extreme = np.exp(special.betaln(low, b + c + high + 1) - special.betaln(low, b + c + 1))
    return np.where(excess > 0, np.where(b * c == 0, extreme, special.ndtr(-adjusted)), 0.5)


def _compute_deviance(expected: Floats, excess: Floats) -> Floats:
    relative_excess: Floats = (excess / expected).clip(min=-1)
    logs: Floats = special.xlog1py(expected + excess, relative_excess)
    half_deviances: Floats = (logs - excess).clip(min=0)
    return 2 * half_deviances


def _compute_g_test(rows: Array, old: Floats, new: Floats, count: int) -> Floats:
    """Return p-values with Williams's correction, or NaN for fewer than three states."""
    old_totals, new_totals = np.bincount(rows, old, count), np.bincount(rows, new, count)
    totals, pooled = old_totals + new_totals, old + new
    old_fraction, new_fraction = (old_totals / totals)[rows], (new_totals / totals)[rows]
    excess = old * new_fraction - new * old_fraction
    deviances = _compute_deviance(pooled * old_fraction, excess) + _compute_deviance(
        pooled * new_fraction, -excess
    )
    freedom = np.bincount(rows, minlength=count) - 1
    bias = (totals / old_totals + totals / new_totals - 1) / (6 * freedom)
    bias *= np.bincount(rows, 1 / pooled, count) - 1 / totals
    p_values = special.chdtrc(freedom, np.bincount(rows, deviances, count) / (1 + bias))
    return np.where(freedom > 1, p_values, np.nan)


def apply_holm_correction(p_values: Floats) -> Floats:
    """Return p-values that control the family-wise error rate under any dependence."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
