"""The text of bins in tables and in messages."""

import json

import numpy as np
import pytest

import fastbn as fb
from fastbn.cli import main
from fastbn.data.intervals import abbreviate_label


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ([-1 / 3, 200 / 3], "(-0.333333, 66.6667]"),
        ([0, 12.345678], "(0.0, 12.345678]"),
        ([1e-20 / 3, 0.1 + 0.2], "(3.33333e-21, 0.3]"),
        ([1e9 + 1 / 3, 1e9 + 2 / 3], "(1000000000.333, 1000000000.667]"),
        ([2**60 + 1, 2**60 + 2], f"({2**60 + 1}, {2**60 + 2}]"),
    ],
)
def test_only_long_edges_are_rounded(edges, expected):
    structure = fb.Structure("[x]", states={"x": fb.Bins(edges)})
    assert abbreviate_label(structure.states["x"][1]) == expected


def test_tables_round_quantiles_and_json_does_not(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    rows = np.random.default_rng(0).exponential(size=(3000, 2))
    rows[:, 0] = rows[:, 0].round(1)  # Too few distinct values for the check within the pass.
    np.savetxt("rows.csv", rows, "%.17g", ",", header="x,y", comments="")
    assert main(["learn", "rows.csv"]) == 1
    assert "--continuous x,y;" in capfd.readouterr().err

    assert main(["learn", "rows.csv", "--bins", "x,y=quantile:2", "-q", "-o", "model.fbn"]) == 0
    median = float(np.quantile(rows[:, 1], 0.5))
    for command in ("show", "query"):
        assert main([command, "model.fbn"]) == 0
        assert f"(-inf, {median:.6g}]" in capfd.readouterr().out
    assert main(["query", "model.fbn", "--json"]) == 0
    assert f"(-inf, {median}]" in json.loads(capfd.readouterr().out)["marginals"]["y"]
