"""Each fold's score equals that of a refit."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastbn as fb
from fastbn.learning.grouped.folds import RowFolds
from tests.learning.grouped.cases import CASES, ITERATIVE_CASES, PRIORS, generate_rows

ALL_CASES = CASES | ITERATIVE_CASES
ROWS = generate_rows()
MIXED = CASES["mixed"].build_structure()


def score_refit(case, training, held_out, target):
    network = fb.fit(case.build_structure(True), training, **case.options)
    weights = held_out.weight if "weights" in case.options else np.ones(len(held_out))
    terms = network.log_likelihood(held_out, by_node=True, **case.query_options)
    is_scored = held_out[target].notna()
    if "interventions" in case.options:
        terms = {node: x * (held_out.intervened != node) for node, x in terms.items()}
        is_scored &= held_out.intervened != target
    scores = {"log_likelihood": np.average(sum(terms.values()), weights=weights)}
    posteriors = network.predict_proba(held_out, target, **case.query_options)
    values, weights = held_out[target][is_scored], weights[is_scored]
    if target in "xyz":
        errors = posteriors.mean[is_scored] - values
        return scores | {"rmse": np.average(errors**2, weights=weights) ** 0.5}
    codes = [network[target].states.index(value) for value in values]
    posteriors = posteriors[is_scored]
    return scores | {
        "accuracy": np.average(posteriors.argmax(axis=1) == codes, weights=weights),
        "log_loss": np.average(-np.log(posteriors[np.arange(len(codes)), codes]), weights=weights),
    }


@pytest.mark.parametrize(
    ("name", "target_index"),
    [*((x, -1) for x in ALL_CASES), *((x, 0) for x in ("missing", "interventions", "lags"))],
)
def test_scores_equal_refits(name, target_index):
    case = ALL_CASES[name]
    rows = case.generate_rows().assign(fold=ROWS.unit % 3)
    target = [node for node in case.graph if node in rows][target_index]
    result = fb.cross_validate(
        case.build_structure(), rows, folds="fold", target=target, **case.options
    )
    assert result.folds == (0, 1, 2)
    for fold in result.folds:
        expected = score_refit(case, rows[rows.fold != fold], rows[rows.fold == fold], target)
        actual = {score: values[fold] for score, values in result.scores.items()}
        assert actual == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", ["weights", "interventions", "glm"])
def test_seeded_folds_equal_their_column(name):
    case = ALL_CASES[name]
    key = int(np.random.default_rng(7).integers(2**64, dtype=np.uint64))
    actual, expected = (
        fb.cross_validate(case.build_structure(), ROWS, folds=folds, seed=7, **case.options)
        for folds in (4, RowFolds(4, key)[0 : len(ROWS)])
    )
    np.testing.assert_allclose(actual.log_likelihood, expected.log_likelihood)


@pytest.mark.parametrize("fold_count", [2, 5, 37, 5000])
def test_row_folds_are_balanced_and_independent_of_slices(fold_count):
    folds = RowFolds(fold_count, 123)
    all_folds = folds[0:10_007]
    assert np.ptp(np.bincount(all_folds, minlength=fold_count)) <= 1
    bounds = [0, 0, 1, 36, 38, 4099, 10_007]
    slices = [folds[start:stop] for start, stop in pairwise(bounds)]
    np.testing.assert_array_equal(np.concatenate(slices), all_folds)
    assert (RowFolds(fold_count, 124)[0:10_007] != all_folds).mean() > 0.4
    assert (
        all_folds[fold_count:] != all_folds[:-fold_count]
    ).mean() > 0.4  # No period of the data.


@pytest.mark.parametrize("name", ["priors", "lags"])
def test_folds_do_not_depend_on_the_source(name, tmp_path):
    case = CASES[name]

    def run_validation(data, **options):
        structure = case.build_structure()
        return fb.cross_validate(structure, data, target="b", **case.options, **options).log_loss

    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    ROWS.to_parquet(tmp_path / "rows.parquet", row_group_size=77)
    batches = pa.Table.from_pandas(ROWS).to_batches(53)
    expected = run_validation(ROWS, threads=1)
    for data in (tmp_path / "rows.csv", tmp_path / "rows.parquet", batches, iter(batches)):
        np.testing.assert_allclose(run_validation(data, threads=3), expected)
    assert not np.allclose(run_validation(ROWS, seed=1), expected)


def test_folds_do_not_split_sequences():
    case, rows = CASES["lags"], ROWS[:50].sample(frac=1, random_state=0)
    actual, expected = (
        fb.cross_validate(case.build_structure(), rows, folds=folds, **case.options)
        for folds in (5, "unit")
    )
    np.testing.assert_allclose(np.sort(actual.log_likelihood), np.sort(expected.log_likelihood))
    result = fb.cross_validate(MIXED, ROWS[:70], folds=3, sequence="unit", prior=PRIORS)
    assert result.rows.tolist() == [30, 20, 20]
    with pytest.raises(fb.DataError, match="these rows are one sequence"):
        fb.cross_validate(case.build_structure(), ROWS)


def test_training_moments_are_not_subtracted():
    rows = ROWS.assign(x=np.where(ROWS.segment == "west", ROWS.x * 1e14, ROWS.x))
    structure = fb.Structure("[x]", continuous=True)
    result = fb.cross_validate(structure, rows, folds="segment")
    refit = fb.fit(structure, rows[rows.segment != "west"])
    expected = refit.log_likelihood(rows[rows.segment == "west"]).mean()
    assert result.log_likelihood[2] == pytest.approx(expected, rel=1e-10)


def test_state_of_one_fold_needs_a_prior():
    with pytest.warns(fb.FitWarning, match="fold 'west' is -inf.*prior"):
        result = fb.cross_validate("[c]", ROWS, folds="segment", target="c")
    assert np.isfinite(result.log_likelihood).tolist() == [True, True, False]
    assert result.log_loss[2] == np.inf
    assert result.to_dict()["log_likelihood"][2] is None
    result = fb.cross_validate("[c]", ROWS, folds="segment", prior=fb.BDeu(1))
    assert np.isfinite(result.log_likelihood).all()
    assert "west" in repr(result)


def test_leave_one_out():
    result = fb.cross_validate("[a]", {"a": [0, 0, 0, 1, 1]}, folds=5)
    assert np.sort(np.exp(result.log_likelihood)) == pytest.approx([0.25, 0.25, 0.5, 0.5, 0.5])


def test_coded_rows_of_undeclared_nodes():
    rows = pd.DataFrame({"a": ROWS.a * 2 + 1, "c": ROWS.c - 1})
    actual = fb.cross_validate("[a][c|a]", fb.Coded(rows))
    expected = fb.cross_validate("[a][c|a]", rows.mask(rows < 0))
    np.testing.assert_allclose(actual.log_likelihood, expected.log_likelihood)


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"folds": 10**9}, fb.DataError, "is too many.* only 600"),
        ({"folds": 61, "sequence": "unit"}, fb.DataError, "is too many.* only 60"),
        ({"folds": 1}, ValueError, "folds must be from 2"),
        ({"folds": 2.0}, TypeError, "folds must be an integer"),
        ({"folds": np.zeros(600, int)}, fb.DataError, "at least 2 labels"),
        ({"folds": "intervened"}, fb.DataError, "'intervened' .* is missing in row"),
        ({"folds": "z"}, fb.DataError, "'z' gives the group, but has the fraction"),
        ({"folds": "unit", "weights": "unit"}, fb.DataError, "also a discrete node or the column"),
        ({"target": "q"}, fb.StructureError, "'q'"),
        ({"folds": np.arange(600) > 0}, fb.DataError, "Without fold True: 'y' has 1 complete"),
    ],
)
def test_invalid_arguments(options, error_type, message):
    with pytest.raises(error_type, match=message):
        fb.cross_validate(MIXED, ROWS, **options)
