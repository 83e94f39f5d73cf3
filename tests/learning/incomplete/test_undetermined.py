"""Parameters that the rows determine poorly or not at all: variance floors and empty rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from tests.learning.incomplete.oracle import create_fixed_em, is_monotone

NOISE = np.random.default_rng(0).normal(size=(2, 600))


@pytest.mark.parametrize("row_count", [8, 600])
def test_default_floor_keeps_a_small_residual_variance(row_count):
    x, noise = NOISE[:, :row_count]
    columns = {"x": x, "y": np.append(np.nan, (1e6 * x + noise)[1:])}
    structure = fb.Structure("[x][y|x]", continuous=True)
    expected = fb.fit(structure, columns)["y"].variance
    assert fb.fit(structure, columns, method=fb.EM())["y"].variance == pytest.approx(expected, 1e-3)
    with pytest.warns(fb.FitWarning, match="collapsed"):
        clamped = fb.fit(structure, columns, method=fb.EM(variance_floor=1e-3))
    assert clamped["y"].variance == pytest.approx(1e-3 * np.nanvar(columns["y"]))


@pytest.mark.parametrize("label_count", [0, 599])
def test_default_floor_keeps_the_variances_of_distant_components(label_count):
    classes = np.arange(600) % 2
    values = 1e7 * classes + NOISE[0]
    columns = {"h": np.where(np.arange(600) < label_count, classes, np.nan), "x": values}
    structure = fb.Structure("[h][x|h]", states={"h": 2}, continuous=["x"])
    fitted = fb.fit(structure, columns, method=fb.EM())
    expected = [values[classes == state].var() for state in (0, 1)]
    assert_allclose(np.sort(fitted["x"].variance), np.sort(expected), rtol=1e-6)
    assert is_monotone(fitted.report.trace)


@pytest.mark.parametrize("as_network", [False, True])
@pytest.mark.parametrize("has_missing_values", [False, True])
def test_configuration_without_rows_keeps_the_start(tmp_path, has_missing_values, as_network):
    structure = fb.Structure("[a][b|a][x|a]", states={"a": 3, "b": 2}, continuous=["x"])
    start = {
        "a": [0.4, 0.4, 0.2],
        "b": [[0.5, 0.5], [0.5, 0.5], [0.9, 0.1]],
        "x": ([0, 0, 7], (), [1, 1, 3]),
    }
    columns = {"a": [0, 0, 0, 1, 1, 1], "b": [0, 1, 1, 1, 1, 0], "x": NOISE[0, :6].copy()}
    if has_missing_values:
        columns["b"][0], columns["x"][0] = None, np.nan
    if as_network:
        start = fb.Network.from_tables(structure, start)
    fitted = fb.fit(structure, columns, method=fb.EM(start))
    fb.save(fitted, tmp_path / "fit.fbn")
    for network in (fitted, fb.load(tmp_path / "fit.fbn")):
        assert_allclose(network["b"].table[1:], [[1 / 3, 2 / 3], [0.9, 0.1]])
        assert (network["x"].intercept[2], network["x"].variance[2]) == (7, 3)


def test_configuration_excluded_by_zeros_of_the_start_stays_excluded():
    structure = fb.Structure("[h][b|h]", states={"b": 3}, hidden={"h": 2})
    start = {"h": [0.5, 0.5], "b": [[0.5, 0.5, 0], [0, 0, 1]]}
    fitted = fb.fit(structure, {"b": [0, 1, 1]}, method=create_fixed_em(3, start=start))
    assert_allclose(fitted["b"].table, [[1 / 3, 2 / 3, 0], [0, 0, 1]])


def test_node_without_values_or_observed_descendants_needs_a_prior_or_a_start():
    structure = fb.Structure("[a][b|a][c|b]", states={"b": 2, "c": 2})
    columns = {"a": [0, 1, 1], "b": [None] * 3, "c": [None] * 3}
    with pytest.raises(fb.DataError, match="no rows to fit 'b', 'c'"):
        fb.fit(structure, columns, method=fb.EM())
    fitted = fb.fit(structure, columns, prior=fb.BDeu(4), method=fb.EM())
    assert_allclose(fitted["c"].table, 0.5, atol=1e-3)
    start = dict.fromkeys("bc", ((0.9, 0.1), (0.2, 0.8)))
    assert_allclose(fb.fit(structure, columns, method=fb.EM(start))["c"].table, start["c"])
