"""The estimates and scores of batches of families, against NumPy and closed forms."""

from math import fsum, inf, lgamma, log, pi

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastbn._native.estimation import estimate_tables, score_tables, sum_log_rising_factorials
from fastbn._native.normal_wishart import compute_margins
from fastbn._native.regression import Regressions, get_section

EPSILONS = np.full(4, np.finfo(float).eps)


def to_ranges(arrays):
    """Return the concatenated cells, after one unused cell, and each array's start and stop."""
    bounds = np.cumsum([1, *(array.size for array in arrays)]).tolist()
    return np.concatenate([[np.nan], *map(np.ravel, arrays)]), bounds[:-1], bounds[1:]


def to_moments(rows):
    column_count = rows.shape[1]
    mean, factor = rows.mean(axis=0), np.linalg.qr(rows - rows.mean(axis=0), mode="r")
    factor *= np.sign(np.diag(factor))[:, None]
    return np.r_[len(rows), len(rows), mean, np.zeros(column_count), factor.ravel()]


@pytest.mark.parametrize("is_mode", [False, True])
@pytest.mark.parametrize("prior_type", ["none", "uniform", "array"])
def test_tables_equal_the_closed_forms(prior_type, is_mode):
    generator = np.random.default_rng(0)
    shapes = [(1,), (2,), (5, 2), (4, 2, 3), (6, 4), (3, 7)]
    counts = [generator.poisson(0.6, shape).astype(float) for shape in shapes]
    alphas = [generator.uniform(0.1, 2, shape[::-1]).T for shape in shapes]
    priors = alphas
    if prior_type != "array":
        alpha = 0.4 if prior_type == "uniform" else 0
        alphas = [np.full(shape, alpha) for shape in shapes]
        priors = [(alpha, log(alpha)) if alpha else None] * len(shapes)
    tables, views = estimate_tables(*to_ranges(counts), shapes, priors, is_mode)
    scores, weights = score_tables(*to_ranges(counts), shapes, priors)
    log_gamma = np.vectorize(lgamma)
    for index, (count, alpha) in enumerate(zip(counts, alphas, strict=True)):
        mass = count + alpha
        if is_mode and prior_type != "none":
            mass = np.where((mass > 1).any(-1, keepdims=True), np.maximum(mass - 1, 0), mass)
        mass = np.where(mass.any(-1, keepdims=True), mass, 1)
        expected = mass / mass.sum(-1, keepdims=True)
        assert_allclose(tables[index], expected, rtol=1e-14)
        assert np.array_equal(views[index], count)
        assert weights[index] == count.sum()
        if prior_type == "none":
            score = count[count > 0] @ np.log(expected[count > 0])
        else:
            score = np.sum(log_gamma(alpha + count) - log_gamma(alpha))
            score -= np.sum(log_gamma((alpha + count).sum(-1)) - log_gamma(alpha.sum(-1)))
        assert scores[index] == pytest.approx(score, abs=1e-11)


@pytest.mark.parametrize("alpha", [1e-300, 0.5, 9.9e5, 1.1e6, 1e12, 1e280])
def test_rising_factorials_equal_the_sum_of_logs(alpha):
    expected = fsum(log(alpha + step) for count in (1, 300) for step in range(count))
    actual = sum_log_rising_factorials(alpha, log(alpha), np.array([1.0, 0, 300]))
    assert actual == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("shape", [None, 2.5, inf])
def test_regressions_equal_least_squares_on_the_stacked_rows(shape):
    generator = np.random.default_rng(1)
    term_counts, scale = [3, 1, 4, 2], 0.7
    samples = [generator.normal(3, 1, (2, 12, count)) for count in term_counts]
    prior_rows = [generator.normal(size=(count, count + 1)) for count in term_counts]
    ranges = to_ranges([np.array([*map(to_moments, sample)]) for sample in samples])
    priors = [shape and (rows, shape, scale) for rows in prior_rows]
    columns = [tuple(range(count)) for count in term_counts]
    regressions = Regressions(*ranges, columns, EPSILONS, priors, False, False, False)
    terms, variances = regressions.list_parameters()
    results = [regressions.get_details(index)[1] for index in range(4)]
    scores, weights = regressions.compute_scores()
    assert weights == [24] * 4
    assert not any(regressions.has_redundant)
    for index, count in enumerate(term_counts):
        expected_score = 0
        for row, sample in enumerate(samples[index]):
            stack = np.c_[np.ones(12), sample]
            stack = np.r_[stack, prior_rows[index]] if shape else stack
            design = stack[:, :-1]
            solution, (squares,), *_ = np.linalg.lstsq(design, stack[:, -1])
            assert_allclose(terms[index][row], solution, rtol=1e-9)
            if shape is None:
                assert_allclose(variances[index][row], squares / 12)
                expected_score -= 6 * (log(2 * pi * squares / 12) + 1)
                continue
            factor = get_section(results[index], "factor", 2, count).reshape(2, count, count)[row]
            assert_allclose(factor @ factor.T, np.linalg.inv(design.T @ design), atol=1e-12)
            expected_score += np.linalg.slogdet(design[12:])[1] - 6 * log(2 * pi)
            expected_score -= np.linalg.slogdet(design.T @ design)[1] / 2
            if shape == inf:
                assert variances[index][row] == scale
                expected_score -= 6 * log(scale) + squares / (2 * scale)
            else:
                assert_allclose(variances[index][row], (scale + squares / 2) / (shape + 5))
                expected_score += lgamma(shape + 6) - lgamma(shape) + shape * log(scale)
                expected_score -= (shape + 6) * log(scale + squares / 2)
        assert_allclose(scores[index], expected_score)

    means, column_variances = compute_margins(*ranges, term_counts)
    assert_allclose(means, np.concatenate([sample.mean(axis=(0, 1)) for sample in samples]))
    assert_allclose(column_variances, np.concatenate([x.var(axis=(0, 1)) for x in samples]))


@pytest.mark.parametrize(
    ("start", "stop", "shape"), [(-2, 2, (2, 2)), (2, 8, (3, 2)), (0, 5, (2, 2)), (0, 4, (3, 2))]
)
def test_a_range_outside_the_cells_or_of_another_shape_is_rejected(start, stop, shape):
    with pytest.raises(ValueError, match="cells"):
        estimate_tables(np.ones(6), [start], [stop], [shape], [None], False)
    with pytest.raises(ValueError, match="cells"):
        Regressions(np.ones(4), [start], [stop], [(0,)], EPSILONS, [None], False, False, False)
