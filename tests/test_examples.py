"""The scripts in examples/, against the truth from which they generate their data."""

import os
import re
import runpy
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import fastbn as fb

EXAMPLES = Path(__file__).parents[1] / "examples"


def run_example(name, directory, capsys):
    example = runpy.run_path(str(EXAMPLES / f"{name}.py"))
    example["main"](directory)
    return example, capsys.readouterr().out


def test_learn_from_csv_recovers_the_graph_and_the_effect(tmp_path, capsys):
    _, output = run_example("learn_from_csv", tmp_path, capsys)
    edges = [("plan", "age"), ("plan", "spend"), ("plan", "tickets"), ("tickets", "discount")]
    edges += [("tickets", "churn"), ("discount", "churn")]
    assert {*fb.load(tmp_path / "churn.fbn").structure.edges} == {*edges}

    complaining = sum(p * (1 - np.exp(-x) * (1 + x)) for p, x in [(0.4, 0.7), (0.6, 1.8)])
    churn = 0.2 + 0.5 * complaining
    observed_no, forced_no, observed_yes, forced_yes = map(float, re.findall(r" = (.*)", output))
    assert [forced_no, forced_yes] == pytest.approx([churn, churn - 0.1], abs=0.015)
    assert observed_yes > observed_no + 0.15
    # The best rule predicts churn for exactly the customers who complain.
    best_accuracy = complaining * (0.7 - 0.07) + (1 - complaining) * (0.8 + 0.01)
    accuracy = float(re.search(r"mean \|.*", output)[0].split()[-2])
    assert accuracy == pytest.approx(best_accuracy, abs=0.01)
    assert "<svg" in (tmp_path / "churn.html").read_text(encoding="utf-8")
    assert (tmp_path / "churn.png").read_bytes().startswith(b"\x89PNG")


def test_nightly_equals_a_refit_and_alerts_once(tmp_path, capsys, monkeypatch):
    example, output = run_example("nightly", tmp_path, capsys)
    assert "Exit statuses: [0, 0, 0, 0, 0, 0, 0, 3]" in output
    assert "night-3.parquet: already counted" in output
    assert re.findall(r"^  (\w+) +(depot=\w+, rain=\w+)", output, re.MULTILINE) == [
        ("late", "depot=south, rain=True")
    ]
    model_path = tmp_path / "model.fbn"
    *accepted, drifted = sorted(tmp_path.glob("night-*"))
    refit = fb.fit(example["STRUCTURE"], accepted, group_by="depot", prior=example["PRIOR"])
    model = fb.load(model_path)
    assert [*model] == ["north", "south", "west"]
    for depot, network in model.items():
        np.testing.assert_array_equal(network["late"].table, refit[depot]["late"].table)
        np.testing.assert_allclose(network["late"].table[:, 1], [0.1, 0.25], atol=0.015)
        np.testing.assert_allclose(network["minutes"].coefficients, 2, atol=0.1)
    assert [example["run_night"](x, model_path) for x in (accepted[0], drifted)] == [0, 3]

    def raise_save_error(*_):
        raise KeyboardInterrupt

    late_file = example["write_deliveries"](8, tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", raise_save_error)
        with pytest.raises(KeyboardInterrupt):
            example["run_night"](late_file, model_path)
    assert fb.load(model_path).rows == model.rows
    assert example["run_night"](late_file, model_path) == 0
    assert fb.load(model_path).report.rows_read == model.report.rows_read + 30_000


def test_refit_expert_changes_only_the_probabilities(tmp_path, capsys):
    _, output = run_example("refit_expert", tmp_path, capsys)
    paths = EXAMPLES / "pump.xdsl", tmp_path / "pump-refit.xdsl"
    expert, refit = map(fb.load, paths)
    np.testing.assert_array_equal(refit["Alarm"].table, expert["Alarm"].table)
    np.testing.assert_allclose(refit["Bearing"].table[:, 0], [0.05, 0.1, 0.35], atol=0.04)
    np.testing.assert_allclose(refit["Vibration"].table, expert["Vibration"].table, atol=0.06)
    assert output.startswith("1 of ")
    assert re.search(r"Bearing +Load=high .* yes", output)
    before, after = (
        ElementTree.canonicalize(from_file=x, strip_text=True, with_comments=True) for x in paths
    )
    numbers = re.compile(r"<(probabilities|parameters)>[^<]*")
    assert numbers.sub("", after) == numbers.sub("", before)
