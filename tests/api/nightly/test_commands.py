"""The nightly job's options on the command line."""

import json
from pathlib import Path

import pytest

import fastbn as fb
from fastbn.cli import main


@pytest.fixture(autouse=True)
def daily_files(working_directory):
    for day in (1, 2, 3):
        Path(f"{day}.csv").write_text("a,b,w\nx,u,3\ny,u,1\n-,v,1\n")


def run_command(line):
    assert main([*line.split(), "--report", "report.json", "-q"]) == 0
    return json.loads(Path("report.json").read_text())


def test_retried_update_reports_an_unchanged_model(capfd):
    run_command("fit [a] 1.csv -o model.fbn")
    line = "update model.fbn 1.csv 2.csv --decay 0.5 --strict -o model.fbn"
    report = run_command(line)
    assert (report["inputs_counted"], report["inputs_skipped"]) == (["2.csv"], ["1.csv"])
    assert capfd.readouterr().err == ""
    expected = Path("model.fbn").read_bytes()
    assert run_command(line)["inputs_counted"] == []
    assert "The model is unchanged" in capfd.readouterr().err
    assert Path("model.fbn").read_bytes() == expected


def test_stored_options_and_their_overrides():
    run_command("fit [a] 1.csv --weights w --missing - -o model.fbn")
    assert run_command("update model.fbn 2.csv")["rows"] == {"a": 8}
    assert run_command("update model.fbn 2.csv --no-weights")["rows"] == {"a": 6}
    assert run_command("update model.fbn 2.csv --no-csv-options")["new_states"] == {"a": ["-"]}
    assert main(["update", "model.fbn", "2.csv", "--weights", "w", "--no-weights"]) == 2


def test_batch_id():
    run_command("fit [a] 1.csv --batch-id monday -o model.fbn")
    assert run_command("update model.fbn 2.csv --batch-id monday")["rows_read"] == 3
    assert run_command("update model.fbn 1.csv --batch-id tuesday")["rows_read"] == 6


@pytest.mark.parametrize("data", ["2.csv", {"a": ["x", "y", "z"]}])
def test_saved_statistics_are_added_once(data):
    fb.save(fb.summarize("[a]", data), "night.fbn")
    run_command("summarize [a] 1.csv -o total.fbn")
    run_command("fit [a] 1.csv -o model.fbn")
    for _ in range(2):
        assert run_command("merge total.fbn night.fbn night.fbn -o total.fbn")["rows_read"] == 6
        report = run_command("update model.fbn night.fbn --decay 0.5 -o model.fbn")
        assert report["rows"] == {"a": 4.5}
    assert report["inputs_skipped"] == ["night.fbn"]


def test_partial_overlap_names_the_file_and_the_input(capfd):
    run_command("summarize [a] 1.csv 2.csv -o left.fbn")
    run_command("summarize [a] 2.csv 3.csv -o right.fbn")
    assert main(["merge", "left.fbn", "right.fbn", "-o", "new/total.fbn"]) == 1
    message = capfd.readouterr().err
    assert "right.fbn" in message
    assert "'2.csv'" in message
    assert not Path("new").exists()
    run_command("summarize [a] 3.csv -o third.fbn")
    assert run_command("merge left.fbn right.fbn third.fbn -o total.fbn")["rows_read"] == 9


def test_statistics_without_declared_states_fit_a_structure_that_declares_them():
    run_command("summarize [b] 1.csv -o old.fbn")
    run_command("fit [b] old.fbn --states b=v,u,new -o model.fbn")
    assert fb.load("model.fbn")["b"].counts.tolist() == [1, 2, 0]


def test_align_and_new_declared_state(capfd):
    run_command("summarize [a][b|a] 1.csv --states b=u,v -o old.fbn")
    run_command("fit [a][b|a] old.fbn --states b=u,v,new -o model.fbn")
    assert fb.load("model.fbn")["b"].states == ("u", "v", "new")
    assert main(["fit", "[b][w]", "old.fbn", "2.csv"]) == 1
    assert "--align" in capfd.readouterr().err
    expected = {"b": 6, "w": 3}
    assert run_command("fit [b][w] old.fbn 2.csv --align")["rows"] == expected
    assert run_command("update model.fbn 2.csv --align [b][w]")["rows"] == expected
    run_command("summarize [b][w] 2.csv -o new.fbn")
    assert run_command("merge old.fbn new.fbn --align new.fbn -o total.fbn")["rows"] == expected
    assert run_command("summarize [a][c] 1.csv --absent-columns missing -o c.fbn")["rows"]["c"] == 0
