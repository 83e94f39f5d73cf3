"""Gaussian nodes, mainly on ill-conditioned and degenerate columns."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from tests.native import oracle

LINE = fb.Structure("[A][B|A]", continuous=True)
SMALL = {"A": [0, 1, 2, 3], "B": [1, 3, 2, 6]}


def fit_in_batches(parents, node, batches=1, **options):
    structure = fb.Structure({"y": range(len(parents))}, continuous=True)
    columns = {**dict(enumerate(parents)), "y": node}
    chunks = np.array_split(np.arange(len(node)), batches)
    subsets = ({name: x[rows] for name, x in columns.items()} for rows in chunks)
    return fb.estimate(sum(fb.summarize(structure, subset) for subset in subsets), **options)


def test_regression_matches_known_coefficients():
    distribution, unbiased = fb.fit(LINE, SMALL)["B"], fb.fit(LINE, SMALL, unbiased=True)["B"]
    assert_allclose(
        [distribution.intercept, *distribution.coefficients, distribution.variance],
        [0.9, 1.4, 1.05],
    )
    assert_allclose([unbiased.variance, *unbiased.standard_errors**2], [2.1, 1.47, 0.42])
    assert distribution.counts == 4
    assert isinstance(distribution.intercept, float)


@pytest.mark.parametrize(
    "column",
    [
        [1, 3, None, 2, 6],
        ["1", "3", None, "2", "6.0"],
        np.array([1, 3, np.nan, 2, 6], ">f4"),
        np.ma.array([1, 3, 99, 2, 6], mask=[0, 0, 1, 0, 0]),
        pd.array([1, 3, None, 2, 6], "Int16"),
        pd.Categorical([1, 3, None, 2, 6]),
        pl.Series([1, 3, float("nan"), 2, 6], dtype=pl.Float64),
        pa.chunked_array([[0.0, 1, 3], [None, 2, 6]])[1:],
        pa.array([Decimal(1), Decimal(3), None, Decimal(2), Decimal("6.0")]),
    ],
)
def test_numbers_of_any_type_with_a_missing_value(column):
    network = fb.fit(LINE, {"A": [0, 1, 9, 2, 3], "B": column})
    assert_allclose(network["B"].coefficients, [1.4])
    assert network.report.rows == {"A": 5, "B": 4}


def generate_ill_conditioned(case, row_count):
    generator = np.random.default_rng(1)
    parents, noise = generator.normal(size=(3, row_count)), generator.normal(size=row_count)
    if case == "centered at 1e9":
        parents += 1e9
    elif case == "different scales":
        parents *= [[1e6], [0.5], [1e-6]]
    elif case == "tiny residual":
        noise *= 1e-8
    elif case == "outlier in first row":
        parents[0, 0] = 1e8
    elif case == "sorted":
        parents[0] = np.sort(parents[0]) + np.arange(row_count)
    node = 5 + np.array([1, -2, 3]) @ parents + noise
    dtype = np.float32 if case == "float32" else np.float64
    return (parents + 100 * (case == "float32")).astype(dtype), node.astype(dtype)


@pytest.mark.parametrize("batches", [1, 7])
@pytest.mark.parametrize(
    "case",
    [
        "centered at 1e9",
        "different scales",
        "tiny residual",
        "outlier in first row",
        "sorted",
        "float32",
    ],
)
def test_as_accurate_as_qr(case, batches):
    parents, node = generate_ill_conditioned(case, 30_000)
    distribution = fit_in_batches(parents, node, batches)["y"]
    intercept, slopes, variance = oracle.fit_regression(parents, node)
    # Rounding errors must be negligible compared with the statistical ones.
    errors = (
        np.append(distribution.intercept - intercept, distribution.coefficients - slopes)
        / distribution.standard_errors
    )
    assert np.abs(errors).max() < 1e-4
    assert distribution.variance == pytest.approx(variance, rel=1e-8)


@pytest.mark.parametrize(("center", "dtype"), [(0, "f8"), (1e9, "f8"), (0, "f4"), (1000, "f4")])
@pytest.mark.parametrize("case", ["sum", "copy", "constant"])
@pytest.mark.parametrize("row_count", [50, 300_000])
def test_a_redundant_parent_gets_zero(case, center, dtype, row_count):
    generator = np.random.default_rng(2)
    first, second, last = (generator.normal(size=(3, row_count)) + center).astype(dtype)
    constant = np.full(row_count, center + 0.1, dtype)
    third = {"sum": first + second, "copy": first, "constant": constant}[case]
    node = first - second + last + generator.normal(size=row_count)
    with pytest.warns(fb.FitWarning) as caught:
        network = fit_in_batches([first, second, third, last], node, batches=3)
    assert any(
        "'y' has redundant parents" in str(x.message) and ": 2." in str(x.message) for x in caught
    )
    _, slopes, variance = oracle.fit_regression([first, second, last], node)
    assert_allclose(network["y"].coefficients, np.insert(slopes, 2, 0), rtol=1e-6)
    assert network["y"].variance == pytest.approx(variance, rel=1e-6)
    assert np.isfinite(network["y"].standard_errors).all()
    assert network.report.redundant == {"y": [2]}


@pytest.mark.parametrize("node", [[1.1, 3.3, 5.5, 7.7], [0.1] * 4, [0] * 4])
def test_a_deterministic_node_is_reported_and_scores_finitely(node):
    with pytest.warns(fb.FitWarning, match="'B' is deterministic"):
        network = fb.fit(LINE, {**SMALL, "B": node})
    assert network["B"].variance < 1e-28
    assert network.report.deterministic == network.report.to_dict()["deterministic"] == ["B"]
    assert np.isfinite(fb.score(network.statistics, "bic"))


def test_too_few_rows_need_a_prior():
    with pytest.raises(fb.DataError, match="'B' has 1 complete rows, too few for 2"):
        fb.fit(LINE, {"A": [1], "B": [2]})
    assert fb.fit(LINE, {"A": [1], "B": [2]}, prior=fb.BGe())["B"].variance > 0


def test_small_and_empty_configurations_get_the_pooled_regression():
    structure = fb.Structure("[g][A][B|A:g]", states={"g": 3}, continuous=["A", "B"])
    data = {"g": [0, 0, 0, 0, 1, 1], "A": [*SMALL["A"], 5, 7], "B": [*SMALL["B"], 1, 0]}
    network, pooled = (
        fb.fit(structure, data, weights=[1] * 4 + [0.75] * 2),
        fb.fit(LINE, data, weights=[1] * 4 + [0.75] * 2)["B"],
    )
    assert_allclose(network["B"].coefficients, [[1.4], pooled.coefficients, pooled.coefficients])
    assert_allclose(network["B"].variance, [1.05, pooled.variance, pooled.variance])
    assert_allclose(network["B"].counts, [4, 1.5, 0])
    assert (network.report.pooled, network.report.unseen["B"]) == ({"B": [(1,)]}, [(2,)])


@pytest.mark.parametrize("scale", [1e-200, 1e-3, 1e200])
def test_scaling_the_weights_does_not_change_the_fit(scale):
    weights = np.array([1, 2, 1, 3])
    repeated = fb.fit(LINE, {name: np.repeat(x, weights) for name, x in SMALL.items()})["B"]
    for network in (
        fb.fit(LINE, SMALL, weights=scale * weights),
        fb.estimate(scale * fb.summarize(LINE, SMALL, weights=weights)),
    ):
        assert_allclose(network["B"].coefficients, repeated.coefficients)
        assert_allclose(network["B"].variance, repeated.variance)


def test_unbiased_rejects_too_little_weight():
    with pytest.raises(fb.DataError, match="'B' has a total weight of 2"):
        fb.fit(LINE, SMALL, weights=[0.5] * 4, unbiased=True)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1, 2, np.inf, 4], "'B' has inf in row 2"),
        (np.array([-np.inf, 2, 3, 4], np.float32), "'B' has -inf in row 0"),
        ([1, 2, 3, 1e200], "'B' reaches 1e.200"),
        ([1e-170, 2e-170, 5e-170, 3e-170], "'B' is about 3e-170 in size"),
        ([1, 2, "x", 4], "'B' must (hold|contain) numbers, but has 'x' in row 2"),
        (np.arange(4).astype("M8[D]"), "'B' must (hold|contain) numbers"),
    ],
)
def test_invalid_values_are_rejected(column, message):
    with pytest.raises(fb.DataError, match=message):
        fb.fit(LINE, {**SMALL, "B": column})


def test_infinity_in_a_row_of_no_weight_is_absent():
    network = fb.fit(
        LINE, {"A": [np.inf, 0, 1, 2, 3], "B": [0, 1, 3, 2, 6]}, weights=[0, 1, 1, 1, 1]
    )
    assert_allclose(network["B"].coefficients, [1.4])


def test_moments_and_the_joint_of_a_complete_graph_match_numpy():
    generator = np.random.default_rng(3)
    matrix, weights = (
        generator.normal(size=(5000, 9)) @ generator.normal(size=(9, 9)),
        generator.random(5000),
    )
    mean, covariance = np.average(matrix, 0, weights), np.cov(matrix.T, aweights=weights, bias=True)
    moments = fb.moments(matrix, weights=weights)
    structure = fb.Structure({node: range(node + 1, 9) for node in range(9)}, continuous=True)
    for pair in (
        (moments.mean, moments.covariance),
        fb.fit(structure, matrix, weights=weights).joint_gaussian(),
    ):
        assert_allclose(pair[0], mean, atol=1e-12)
        assert_allclose(pair[1], covariance, atol=1e-11)
    assert_allclose(fb.moments(matrix, [4, 2], unbiased=True).covariance, np.cov(matrix.T[[4, 2]]))


def test_a_mixed_network_has_no_joint_gaussian():
    with pytest.raises(fb.StructureError, match="'A' is not"):
        fb.fit(fb.Structure("[A][B]", continuous=["B"]), SMALL).joint_gaussian()
