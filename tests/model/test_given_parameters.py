"""Arguments other than the data: priors, given parameters, interventions, `Coded`."""

from math import log

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastbn as fb

ROWS = {"a": list("xyyxy"), "b": [1, 1, 2, 2, 2], "u": [1, 2, 4, 3, 9], "v": [2, 1, 7, 3, 4]}
TABLES = fb.Structure("[a][b|a]", states={"a": ["x", "y"]})
LINE = fb.Structure("[u][v|u]", continuous=True)


@pytest.mark.parametrize("stacked", [False, True])
def test_pandas_pseudo_counts_are_matched_by_label(stacked):
    by_cell = pd.DataFrame([[40, 30], [20, 10]], index=["y", "x"], columns=[2, 1])
    alpha = {"a": pd.Series({"y": 100, "x": 1}), "b": by_cell.stack() if stacked else by_cell}
    network = fb.fit(TABLES, ROWS, prior=fb.Dirichlet(alpha))
    assert network["a"].posterior.alpha.tolist() == [3, 103]
    assert network["b"].posterior.alpha.tolist() == [[11, 21], [31, 42]]
    assert network["b"].probability(1, given=pd.Series({"a": "x"})) == 11 / 32


def test_a_series_of_prior_means_is_matched_by_label():
    prior = fb.BGe(pd.Series({"v": 103, "u": 5}))
    assert_allclose(fb.moments(ROWS, ["u", "v"], prior=prior).mean, [4, 20])
    assert fb.fit(LINE, ROWS, prior=prior)["u"].intercept == pytest.approx(4)


def test_labels_are_rejected_where_they_would_be_ignored():
    labeled = pd.Series({"y": 0.9, "x": 0.1})
    with pytest.raises(fb.PriorError, match="mean is read by position"):
        fb.Normal(labeled, 1, 1)
    with pytest.raises(fb.PriorError, match="covariance is read by position"):
        fb.NormalInverseGamma(0, pd.DataFrame(ROWS)[["v", "u"]].cov(), 1, 1)
    with pytest.raises(fb.StructureError, match="table of 'a' is read by position"):
        fb.Network.from_tables(TABLES, {"a": labeled, "b": np.eye(2)})
    with pytest.raises(fb.StructureError, match="coefficients of 'v' is read by position"):
        fb.Network.from_tables(LINE, {"u": (0, [], 1), "v": (0, labeled[:1], 1)})
    unlabeled = fb.Network.from_tables(TABLES, {"a": pd.Series([0.9, 0.1]), "b": np.eye(2)})
    assert unlabeled["a"].table.tolist() == [0.9, 0.1]


def test_the_error_names_a_non_numeric_argument():
    for prior in fb.BGe({"u": "high", "v": 1}), fb.Normal(None, None, 1):
        with pytest.raises(fb.PriorError, match="must be a number"):
            fb.fit(LINE, ROWS, prior=prior)
    with pytest.raises(fb.StructureError, match="table of 'a' must be a number"):
        fb.Network.from_tables(TABLES, {"a": ["x", "y"], "b": np.eye(2)})
    with pytest.raises(fb.DataError, match="given must be a mapping"):
        fb.fit(TABLES, ROWS)["b"].probability(1, given="x")


@pytest.mark.parametrize("size", [1e12, 1e16, 1e200])
def test_a_very_strong_prior_scores_as_known_parameters(size):
    tables, line = fb.summarize(TABLES, ROWS), fb.summarize(LINE, ROWS)
    assert fb.score(tables, fb.BDeu(size)) == pytest.approx(10 * log(0.5), rel=1e-9)
    in_one_row = fb.Dirichlet({"a": 1, "b": [[size, size], [1, 1]]})
    assert fb.score(tables, in_one_row, by_node=True)["b"] == pytest.approx(log(1 / 48), rel=1e-9)
    assert fb.score(line, fb.NormalInverseGamma(0, 1, size, size)) == pytest.approx(
        fb.score(line, fb.Normal(0, 1, 1)), rel=1e-9
    )


@pytest.mark.parametrize(
    ("interventions", "message"),
    [
        (["a", None, "c", None, None], r"'c' in row 2, .* missing or one of 'a', 'b'\.$"),
        ({"a": [0, 1, 2, 0, 0]}, r"2 in row 2, .* missing or one of False, True\.$"),
    ],
)
def test_an_invalid_intervention_lists_the_valid_values(interventions, message):
    with pytest.raises(fb.DataError, match=message):
        fb.fit(TABLES, ROWS, interventions=interventions, unknown="missing")


@pytest.mark.parametrize(
    "column",
    [
        np.array([0.0, 0, 1, np.nan]),
        [0.0, 0.0, 1.0, -1.0],
        pa.array([0, 0, 1, None]).dictionary_encode(),
    ],
)
@pytest.mark.parametrize("states", [[1, 0], ["no", "yes"]])
def test_coded_integers_are_indices_in_any_column_type(column, states):
    network = fb.fit(fb.Structure("[a]", states={"a": states}), fb.Coded({"a": column}))
    assert network["a"].counts.tolist() == [2, 1]


def test_categories_stay_labels_in_coded_data():
    data = fb.Coded({"a": pd.Categorical([0, 0, 1])})
    assert fb.fit(fb.Structure("[a]", states={"a": [1, 0]}), data)["a"].counts.tolist() == [1, 2]
    with pytest.raises(fb.DataError, match=r"'yes'\)\. Add the state"):
        fb.fit(fb.Structure("[a]", states={"a": ["no", "yes"]}), data)


@pytest.mark.parametrize("is_saved", [False, True])
def test_from_tables_keeps_the_labels_of_a_fitted_structure(is_saved, tmp_path):
    rows = {"origin": ["JFK", "EWR", "JFK"], "late": [False, False, True]}
    network = fb.fit("[origin][late|origin]", rows)
    if is_saved:
        fb.save(network, tmp_path / "model.fbn")
        network = fb.load(tmp_path / "model.fbn")
    rebuilt = fb.Network.from_tables(network.structure, {x: network[x].table for x in network})
    assert rebuilt.structure.states == {"origin": ("EWR", "JFK"), "late": (False, True)}
    assert rebuilt.log_likelihood(rows).tolist() == network.log_likelihood(rows).tolist()

    new_rows = {"origin": ["LGA"], "late": [True]}
    assert network.update(new_rows)["origin"].states == ("EWR", "JFK", "LGA")
    assert fb.fit(network.structure, new_rows).structure.fitted_states["origin"] == ("LGA",)
