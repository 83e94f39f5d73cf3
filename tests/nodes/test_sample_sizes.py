"""What a fit does with few rows, with few rows of large weight, and with none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb

pytestmark = pytest.mark.filterwarnings("ignore::fastbn.FitWarning")

DISJOINT_ROWS = {"a": [0, 1, None, None], "b": [None, None, 0, 1], "c": [0, 0, 1, 1]}


def assert_equal_regressions(actual, expected):
    for name in ("intercept", "coefficients", "variance", "counts"):
        assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-9, err_msg=name)


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_integer_weights_equal_repeated_rows(seed, unbiased):
    generator = np.random.default_rng(seed)
    row_count = 1 + seed
    rows = {name: generator.normal(size=row_count) for name in "xyz"}
    rows["group"] = generator.integers(4, size=row_count)
    weights = np.append(50, generator.choice([1, 1, 2, 50], row_count - 1))
    structure = fb.Structure("[group][x|group][z][y|x:z:group]", continuous=["x", "y", "z"])
    actual = fb.fit(structure, rows, weights=weights, unbiased=unbiased)
    repeated_rows = {name: np.repeat(values, weights) for name, values in rows.items()}
    expected = fb.fit(structure, repeated_rows, unbiased=unbiased)
    assert actual.report.pooled == expected.report.pooled
    for node in "xyz":
        assert_equal_regressions(actual[node], expected[node])


def test_a_weighted_sequence_equals_repeated_sequences():
    structure, values = fb.Structure({"x": [fb.Lag("x")]}, continuous=True), [9.0, 1, 3, 2, 5]
    actual = fb.fit(structure, {"x": values}, weights=[50] * 5)
    expected = fb.fit(structure, {"x": values * 50}, sequence=np.arange(250) // 5)
    assert_equal_regressions(actual.initial["x"], expected.initial["x"])
    assert actual.initial["x"].intercept == pytest.approx(9)


def test_a_node_without_rows_needs_a_prior():
    with pytest.raises(fb.DataError, match=r"no rows to fit 'b'.*BDeu"):
        fb.fit("[a][b|a]", DISJOINT_ROWS)
    network = fb.fit("[a][b|a]", DISJOINT_ROWS, prior={"b": fb.BDeu(1)})
    assert_allclose(network["b"].table, 0.5)


def test_a_sparse_node_without_rows_needs_a_prior():
    structure = fb.Structure("[a][b|a]", states={"a": 3000, "b": 3000})
    with pytest.raises(fb.DataError, match="no rows to fit 'b'"):
        fb.fit(structure, DISJOINT_ROWS)


def test_a_tied_node_uses_the_rows_of_its_group():
    network = fb.fit(fb.Structure("[a][b|a][c|a]", tied=[["b", "c"]]), DISJOINT_ROWS)
    assert_allclose(network["b"].table, [[1, 0], [1, 0]])
