"""An update reads rows as the fit did, unless its arguments say otherwise."""

from pathlib import Path

import numpy as np
import pytest

import fastbn as fb
from tests import saved

ROWS = {"a": ["x", "y"], "w": [3, 1], "forced": ["a", None]}


def fit_and_reload(*arguments, **options):
    fb.save(fb.fit(*arguments, **options), "model.fbn")
    return fb.load("model.fbn")


@pytest.mark.parametrize(
    ("name", "value", "stored_counts", "disabled_counts"),
    [("weights", "w", [6, 2], [4, 2]), ("interventions", "forced", [0, 2], [1, 2])],
)
def test_column_option_applies_unless_overridden(name, value, stored_counts, disabled_counts):
    network = fit_and_reload("[a]", ROWS, **{name: value})
    assert network.update(ROWS)["a"].counts.tolist() == stored_counts
    overridden = network.update(ROWS, **{name: None})
    assert overridden["a"].counts.tolist() == disabled_counts
    expected = np.add(disabled_counts, network["a"].counts)
    assert overridden.update(ROWS)["a"].counts.tolist() == expected.tolist()


def test_unknown_and_coded():
    structure = fb.Structure("[a]", states={"a": [1, 0]})
    network = fit_and_reload(structure, fb.Coded({"a": [0]}), unknown="missing")
    assert network.update({"a": [0, 7]})["a"].counts.tolist() == [2, 0]
    assert network.update({"a": [0]}, coded=False)["a"].counts.tolist() == [1, 1]
    with pytest.raises(fb.DataError, match="7"):
        network.update({"a": [7]}, unknown="error")


def test_csv_options():
    for day in (1, 2):
        Path(f"{day}.csv").write_text("a\né\n-\n", "cp1252")
    network = fit_and_reload("[a]", fb.Csv("1.csv", missing="-"), encoding="cp1252")
    assert network.update("2.csv")["a"].counts.tolist() == [2]
    assert network.update(fb.Csv("2.csv", missing=[]))["a"].states == ("-", "é")
    Path("3.csv").write_text("a\né\n-\n", "utf-8")
    assert network.update("3.csv", encoding="utf-8")["a"].counts.tolist() == [2]
    assert network.update("3.csv", csv_options=False)["a"].counts.tolist() == [1, 2]
    assert network.update({"a": ["é"]})["a"].counts.tolist() == [2]


def test_sequence_and_time_apply_if_their_columns_are_present():
    rows = {"a": [1, 0, 1, 0], "id": [7, 7, 8, 8], "t": [2, 1, 2, 1]}
    network = fit_and_reload({"a": [fb.Lag("a")]}, rows, sequence="id", time="t")
    Path("rows.csv").write_text("a,t\n1,2\n0,1\n")
    for data, expected in [
        (rows, [[0, 4], [0, 0]]),
        ("rows.csv", [[0, 3], [0, 0]]),
        ({"a": [1, 0]}, [[0, 2], [1, 0]]),
    ]:
        assert network.update(data, new_sequences=True)["a"].counts.tolist() == expected


def test_options_that_cannot_be_known_must_be_given():
    conflicting = fb.summarize("[a]", ROWS, weights="w") + fb.summarize("[a]", ROWS)
    for network in (fit_and_reload("[a]", ROWS, weights=[3, 1]), fb.estimate(conflicting)):
        with pytest.raises(fb.DataError, match="weights= or weights=None"):
            network.update(ROWS)
        added = network.update(ROWS, weights="w").update(ROWS)["a"].counts - network["a"].counts
        assert added.tolist() == [6, 2]
        with pytest.raises(fb.DataError, match="weights= or weights=None"):
            network.update(ROWS, weights=[1, 1]).update(ROWS)


def test_weighted_version_1_file_requires_weights():
    network = fb.load(Path(saved.__file__).with_name("priors.fbn"))
    assert network.statistics.tables.weighted
    with pytest.raises(fb.DataError, match="weights= or weights=None"):
        network.update(network.sample(5, seed=0))


def test_decay_does_not_make_the_weights_unknown():
    fb.save(fb.fit("[a]", ROWS).update(ROWS, decay=0.5), "model.fbn")
    assert fb.load("model.fbn").update(ROWS)["a"].counts.tolist() == [2.5, 2.5]
