"""Fits and scores against R's bnlearn, and regressions against NIST's certified values."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from tests import reference

DISCRETE = ["asia", "alarm", "coronary", "learning.test", "housevotes84", "sachs"]
CONTINUOUS = ["gaussian.test", "clgaussian.test", "sachs.continuous", "adult"]
NIST = ["Norris", "Pontius", "Longley", "Filip"]
NIST += [f"Wampler{n}" for n in range(1, 6)] + [f"NumAcc{n}" for n in range(1, 5)]


def to_codes(frame, states):
    return {node: pd.Categorical(frame[node], labels).codes for node, labels in states.items()}


def to_matrix(frame, structure, dtype, order):
    codes = to_codes(frame, structure.states)
    return fb.Coded(np.array(np.transpose([codes[x] for x in structure.nodes]), dtype, order=order))


def to_duckdb(frame, structure):
    import duckdb

    return duckdb.from_arrow(pa.table(frame))


INPUTS = {
    "pandas text": lambda frame, _: frame,
    "pandas objects": lambda frame, _: frame.astype(object),
    "pandas categories": lambda frame, _: frame.astype("category"),
    "lists": lambda frame, _: frame.to_dict("list"),
    "arrow": lambda frame, _: pa.table(frame),
    "arrow dictionaries": lambda frame, _: pa.table(frame.astype("category")),
    "arrow stream": lambda frame, _: pa.table(frame).to_reader(max_chunksize=97),
    "polars": lambda frame, _: pl.from_pandas(frame),
    "polars categories": lambda frame, s: pl.from_pandas(frame).cast(
        dict.fromkeys(s.nodes, pl.Categorical)
    ),
    "duckdb": to_duckdb,
    "coded columns": lambda frame, s: fb.Coded(to_codes(frame, s.states)),
    "int8 rows": lambda frame, s: to_matrix(frame, s, np.int8, "C"),
    "int32 columns": lambda frame, s: to_matrix(frame, s, np.int32, "F"),
    "int64 rows": lambda frame, s: to_matrix(frame, s, np.int64, "C"),
}


def assert_tables_match(network, expected):
    for node, table in expected.items():
        table = np.array(table, float)
        uniform = 1 / table.shape[-1]
        assert_allclose(network[node].table, np.nan_to_num(table, nan=uniform), rtol=0, atol=1e-12)


@pytest.mark.parametrize("form", INPUTS)
@pytest.mark.parametrize("name", DISCRETE)
def test_tables_match_bnlearn(name, form):
    expected, frame = reference.read_case(name)
    structure = reference.build_structure(expected)
    statistics = fb.summarize(structure, INPUTS[form](frame, structure))
    assert_tables_match(fb.estimate(statistics), expected["fits"]["mle"])
    assert_tables_match(fb.estimate(statistics, prior=fb.BDeu(10)), expected["fits"]["bdeu10"])


@pytest.mark.parametrize("name", DISCRETE)
def test_undeclared_states_match_bnlearn(name):
    expected, frame = reference.read_case(name)
    assert_tables_match(fb.fit(expected["parents"], frame), expected["fits"]["mle"])


@pytest.mark.parametrize("name", CONTINUOUS)
def test_regressions_match_bnlearn(name):
    expected, frame = reference.read_case(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if name == "adult" else "error", fb.FitWarning)
        network = fb.fit(reference.build_structure(expected), frame, unbiased=True)
    parameters = expected["fits"]["mle"]
    assert_tables_match(network, {node: parameters[node] for node in expected["states"]})
    for node in expected["continuous"]:
        distribution, bnlearn = (
            network[node],
            {key: np.array(x, float) for key, x in parameters[node].items()},
        )
        assert_allclose(distribution.counts, bnlearn["n"])
        defined = bnlearn["n"] > len(distribution.terms)
        slopes = np.nan_to_num(bnlearn["coefficients"].reshape(np.shape(distribution.coefficients)))
        for values, reference_values in [
            (distribution.intercept, bnlearn["intercept"]),
            (distribution.coefficients, slopes),
            (np.sqrt(distribution.variance), bnlearn["sd"]),
        ]:
            assert_allclose(
                np.asarray(values)[defined], reference_values[defined], rtol=1e-9, atol=1e-9
            )


def test_adult_reports_its_degenerate_fits():
    expected, frame = reference.read_case("adult")
    with pytest.warns(fb.FitWarning):
        report = fb.fit(reference.build_structure(expected), frame).report
    rows = np.array(expected["fits"]["mle"]["hours-per-week"]["n"])
    assert "education-num" in report.deterministic
    assert len(report.unseen["hours-per-week"]) == (rows == 0).sum()
    assert len(report.pooled["hours-per-week"]) == ((rows > 0) & (rows <= 2)).sum()
    assert report.rows["hours-per-week"] == rows.sum() < report.rows_read == len(frame)


@pytest.mark.parametrize("name", [*DISCRETE, *CONTINUOUS])
def test_scores_match_bnlearn(name):
    expected, frame = reference.read_case(name)
    statistics = fb.summarize(reference.build_structure(expected), frame)
    priors = {"bde10": fb.BDeu(10), "k2": fb.Dirichlet(1), "bge": fb.BGe(scale=1)}
    expected_scores = {key: x for key, x in (expected["scores"] or {}).items() if key != "bde10_do"}
    actual = {
        key: fb.score(statistics, priors.get(key, key), unbiased=True) for key in expected_scores
    }
    assert actual == pytest.approx(expected_scores, rel=1e-9)
    assert bool(expected_scores) == (name not in ("housevotes84", "adult"))


@pytest.mark.parametrize("form", ["names", "flags"])
def test_interventions_match_bnlearn(form):
    expected, frame = reference.read_case("sachs")
    intervened = frame["INT"].map(dict(enumerate(frame.columns, start=1)))
    flags = {node: intervened == node for node in expected["parents"]}
    statistics = fb.summarize(
        reference.build_structure(expected),
        frame.assign(intervened=intervened),
        interventions="intervened" if form == "names" else flags,
    )
    assert_tables_match(fb.estimate(statistics), expected["fits"]["mle_do"])
    assert_tables_match(fb.estimate(statistics, prior=fb.BDeu(10)), expected["fits"]["bdeu10_do"])
    assert fb.score(statistics, fb.BDeu(10)) == pytest.approx(
        expected["scores"]["bde10_do"], rel=1e-9
    )


def count_correct_digits(actual, certified):
    certified = np.asarray(certified, float)
    error = np.abs(actual - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(error.max(), 1e-15))


@pytest.mark.filterwarnings("ignore:.*is deterministic")
@pytest.mark.parametrize("batches", [1, 3])
@pytest.mark.parametrize("name", NIST)
def test_nist_is_within_two_digits_of_householder(name, batches):
    certified = reference.read_json("nist", f"{name}.json")
    frame = pd.read_csv(reference.get_path("nist", f"{name}.csv"), dtype=str).map(float)
    node, *parents = frame.columns
    structure = fb.Structure({node: parents}, continuous=True)
    chunks = np.array_split(np.arange(len(frame)), batches)
    statistics = sum(fb.summarize(structure, frame.iloc[rows]) for rows in chunks)
    distribution = fb.estimate(statistics, unbiased=True)[node]

    method = "householder_qr" if parents else "numpy_two_pass"
    expected = [certified["intercept"], *certified["coefficients"]]
    assert (
        count_correct_digits(np.append(distribution.intercept, distribution.coefficients), expected)
        >= certified["digits"][method] - 2
    )
    assert (
        count_correct_digits(np.sqrt(distribution.variance), certified["sd"])
        >= certified["sd_digits"][method] - 2
    )
    if parents and certified["sd"]:
        assert count_correct_digits(distribution.standard_errors, certified["standard_errors"]) >= 6
