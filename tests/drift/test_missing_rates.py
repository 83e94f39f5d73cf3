"""Drift in the fraction of rows in which a column is missing."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import fastbn as fb
from fastbn.cli.commands.compare import command

STRUCTURE = fb.Structure("[plan][amount|plan]", continuous="amount")
COLUMNS = pytest.mark.parametrize("column", ["plan", "amount"])


def create_frame(seed, **missing_rates):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "plan": pd.array(generator.integers(3, size=2000), "Int64"),
            "amount": generator.normal(size=2000),
            "weight": generator.random(2000),
            "is_intervened": generator.random(2000) < 0.2 + 0.5 * (seed % 2),
            "id": np.arange(2000) // (2 + 18 * (seed % 2)),
        }
    )
    for column, rate in missing_rates.items():
        frame[column] = frame[column].mask(generator.random(2000) < rate)
    return frame


def get_rate_changes(drift):
    return [(x.node, x.old, x.new) for x in drift.significant if x.most_moved == "missing rate"]


def to_version_1(statistics):
    return replace(statistics, tables=replace(statistics.tables, columns=None))


@COLUMNS
@pytest.mark.parametrize("rate", [0.4, 1])
@pytest.mark.parametrize(
    ("graph", "options"),
    [
        ("[plan][amount|plan]", {}),
        ("[plan][amount|plan]", {"weights": "weight"}),
        (
            "[plan][amount|plan]",
            {"interventions": {"plan": "is_intervened", "amount": "is_intervened"}},
        ),
        ({"plan": [fb.Lag("plan", 1)], "amount": [fb.Lag("amount", 1)]}, {"sequence": "id"}),
    ],
    ids=["default", "weights", "interventions", "lags"],
)
def test_only_the_column_whose_missing_rate_changed_is_reported(
    tmp_path, column, rate, graph, options
):
    frames = create_frame(0, **{column: 0.1}), create_frame(1, **{column: rate})
    structure = fb.Structure(graph, continuous="amount")
    old, new = (fb.summarize(structure, frame, **options) for frame in frames)
    fb.save(0.5 * old, tmp_path / "old.fbn")
    drift = fb.compare(fb.load(tmp_path / "old.fbn"), new)
    expected = [
        np.average(x[column].isna(), weights=x.weight if "weights" in options else None)
        for x in frames
    ]
    assert get_rate_changes(drift) == [(column, *map(pytest.approx, expected))]
    assert drift.largest == pytest.approx(expected[1] - expected[0])


def test_a_missing_rate_gets_fishers_exact_test():
    frames = create_frame(0, amount=0.1), create_frame(1, amount=0.13)
    change = fb.compare(*(fb.summarize(STRUCTURE, frame) for frame in frames))["amount"][-1]
    counts = [frame.amount.isna().value_counts() for frame in frames]
    assert change.p_value == pytest.approx(stats.fisher_exact(counts).pvalue, rel=0.05)


@COLUMNS
@pytest.mark.parametrize("weights", [None, "weight"])
def test_statistics_without_column_summaries(column, weights):
    old, same, changed = (
        fb.summarize(STRUCTURE, create_frame(seed, **rates), weights=weights)
        for seed, rates in enumerate([{"plan": 0.2}, {"plan": 0.2}, {column: 1}])
    )
    assert not fb.compare(to_version_1(old), same).significant
    for new in (changed, to_version_1(changed)):
        changes = get_rate_changes(fb.compare(to_version_1(old), new))
        assert (column, 1) in [(node, rate) for node, _, rate in changes]


def test_only_a_null_column_is_drift_from_an_imputed_fit():
    old = fb.fit(STRUCTURE, create_frame(0, amount=0.3), method=fb.EM())
    same, null = (fb.summarize(STRUCTURE, create_frame(1, amount=rate)) for rate in (0.3, 1))
    assert not fb.compare(old, same).significant
    assert get_rate_changes(fb.compare(old, null)) == [("amount", 0, 1)]


def test_statistics_that_share_an_input_are_rejected(tmp_path):
    paths = [tmp_path / f"day{day}.parquet" for day in range(2)]
    for seed, path in enumerate(paths):
        create_frame(seed).to_parquet(path)
    with pytest.raises(fb.DataError, match=r"day1\.parquet"):
        fb.compare(fb.fit(STRUCTURE, paths), fb.summarize(STRUCTURE, paths[1]))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("null.fbn --fail-above 0.5", 3),
        ("same.fbn --fail-above 0 --strict", 0),
        ("empty.fbn --strict", 1),
        ("same.fbn --fail-above nan", 2),
        ("same.fbn --alpha nan", 2),
        ("same.fbn --design-effect nan", 2),
    ],
)
def test_exit_status(tmp_path, monkeypatch, arguments, expected):
    monkeypatch.chdir(tmp_path)
    structure = fb.Structure(STRUCTURE, states={"plan": 3})
    frames = {"old": create_frame(0), "same": create_frame(1), "null": create_frame(2, amount=1)}
    for name, frame in (frames | {"empty": create_frame(3)[:0]}).items():
        fb.save(fb.summarize(structure, frame), f"{name}.fbn")
    assert CliRunner().invoke(command, f"old.fbn {arguments}").exit_code == expected
