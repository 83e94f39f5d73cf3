"""`BGe()` does not depend on the units of the columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import multigammaln

import fastbn as fb
from fastbn.cli.priors import parse_prior

LINE = fb.Structure("[x][y|x]", continuous=True)
UNITS = {"x": 1e-3, "y": 700.0}


def generate_rows(row_count=40, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(3, 1, row_count)
    return {"x": x, "y": 2 * x + generator.normal(size=row_count)}


def rescale_rows(rows):
    return {name: values * UNITS.get(name, 1) for name, values in rows.items()}


def assert_rescaled(actual, expected, parent_units):
    assert_allclose(actual.intercept, expected.intercept * 700, rtol=1e-7, atol=1e-7)
    assert_allclose(actual.coefficients * parent_units / 700, expected.coefficients, atol=1e-8)
    assert_allclose(actual.variance, expected.variance * 700**2, rtol=1e-7)


def test_a_slope_is_recovered_in_small_units():
    rows = {name: values / 1000 for name, values in generate_rows(1000).items()}
    assert fb.fit(LINE, rows, prior=fb.BGe())["y"].coefficients[0] == pytest.approx(2, abs=0.1)


def test_the_score_is_the_normal_wishart_marginal_likelihood():
    rows = rescale_rows(generate_rows())
    matrix = np.column_stack([*rows.values()])
    prior_matrix = np.diag(matrix.var(axis=0)) / 2
    posterior_matrix = prior_matrix + 39 * np.cov(matrix.T)
    expected = (
        -40 * np.log(np.pi)
        - np.log(41)
        + multigammaln(22, 2)
        - multigammaln(2, 2)
        + 2 * np.linalg.slogdet(prior_matrix)[1]
        - 22 * np.linalg.slogdet(posterior_matrix)[1]
    )
    for graph in ("[x][y|x]", "[y][x|y]"):
        statistics = fb.summarize(fb.Structure(graph, continuous=True), rows)
        assert fb.score(statistics, fb.BGe()) == pytest.approx(expected, rel=1e-11)
    moments = fb.moments(rows, ["x", "y"], prior=fb.BGe())
    assert_allclose(moments.covariance, stats.invwishart(44, posterior_matrix).mean())


@pytest.mark.parametrize("constant", [None, "x", "y"])
def test_the_fit_is_equivariant_in_the_units(constant):
    rows = generate_rows()
    if constant:
        rows[constant] = np.full(40, 0.3)
    weights = np.linspace(0.1, 3, 40)
    actual, expected = (
        fb.fit(LINE, x, prior=fb.BGe(), weights=weights)["y"] for x in (rescale_rows(rows), rows)
    )
    assert_rescaled(actual, expected, 1e-3)
    assert_allclose(actual.standard_errors, expected.standard_errors * [700, 700e3])


def test_a_column_of_zeros_has_a_proper_prior():
    statistics = fb.summarize(LINE, {"x": np.zeros(5), "y": np.zeros(5)})
    assert fb.score(statistics, fb.BGe()) == fb.score(statistics, fb.BGe(scale=1))


def test_lags_and_initial_slices_are_equivariant_in_the_units():
    structure = fb.Structure({"y": ["x", fb.Lag("y")]}, continuous=True)
    rows, sequence = generate_rows(), np.arange(40) // 5
    actual, expected = (
        fb.fit(structure, x, prior=fb.BGe(), sequence=sequence) for x in (rescale_rows(rows), rows)
    )
    assert_rescaled(actual["y"], expected["y"], np.array([1e-3, 700]))
    assert_rescaled(actual.initial["y"], expected.initial["y"], 1e-3)


def test_em_is_equivariant_in_the_units():
    rows = generate_rows()
    rows["x"][::4] = np.nan
    method = fb.EM(max_iterations=200, tolerance=0)
    actual, expected = (
        fb.fit(LINE, x, prior=fb.BGe(), method=method)["y"] for x in (rescale_rows(rows), rows)
    )
    assert_rescaled(actual, expected, 1e-3)


def test_update_equals_a_refit(tmp_path):
    old, new = generate_rows(), rescale_rows(generate_rows(seed=1))
    fb.save(fb.fit(LINE, old, prior=fb.BGe()), tmp_path / "model.fbn")
    actual = fb.load(tmp_path / "model.fbn").update(new)["y"]
    expected = fb.fit(LINE, {x: np.append(old[x], new[x]) for x in old}, prior=fb.BGe())["y"]
    assert_allclose(actual.coefficients, expected.coefficients)
    assert_allclose(actual.variance, expected.variance)


def test_an_explicit_scale_is_a_variance_by_node():
    rows = generate_rows()
    statistics, variances = fb.summarize(LINE, rows), {x: rows[x].var() for x in rows}
    for scale in (variances, [variances["x"], variances["y"]]):
        assert_allclose(fb.score(statistics, fb.BGe(scale=scale)), fb.score(statistics, fb.BGe()))
    assert parse_prior("bge:scale=1").scale == 1


@pytest.mark.parametrize("scale", [0, -1, np.nan, [1, 0], [1, 2, 3], {"x": 1}, {"x": 1, "y": "a"}])
def test_an_invalid_scale_is_rejected(scale):
    with pytest.raises(fb.PriorError, match="BGe's scale"):
        fb.fit(LINE, generate_rows(), prior=fb.BGe(scale=scale))
