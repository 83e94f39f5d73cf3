"""No output replaces an input or another output."""

import shutil
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "line",
    [
        "fit [rain] --report rows.csv rows.csv",
        "fit [rain] rows.csv -o model.fbn --report model.fbn",
        "show model.fbn --html model.fbn",
    ],
)
def test_a_report_never_replaces_rows_or_a_network(run_successfully, run_failing, line):
    run_successfully("fit [rain] rows.csv -o model.fbn")
    assert "not as a report" in run_failing(line, 2)


@pytest.fixture
def inputs(run_successfully):
    Path("events/day=1").mkdir(parents=True)
    shutil.copy("rows.csv", "events/day=1/part.csv")
    shutil.copy("rows.csv", "rows.txt")
    Path("structure.json").write_text('{"parents": {"rain": []}}')
    Path("latest").symlink_to("events/day=1")
    Path("link.csv").symlink_to("rows.csv")
    Path("hard.csv").hardlink_to("rows.csv")
    run_successfully("fit [rain] rows.csv -o model.fbn")
    run_successfully("summarize [rain] events -o day.fbn")
    Path("model.html").symlink_to("model.fbn")


@pytest.mark.parametrize(
    "line",
    [
        "score model.fbn events -o events/day=1/part.csv",
        "score model.fbn events/**/*.csv -o latest/part.csv",
        "score model.fbn latest -o new/../events/day=1/part.csv",
        "predict model.fbn rain rows.csv -o link.csv",
        "predict model.fbn rain link.csv -o hard.csv",
        "score model.fbn *.txt -o out.csv --report rows.txt",
        "fit structure.json rows.csv --report structure.json",
        "fit model.fbn rows.csv -o model.fbn",
        "fit [rain] d*.fbn -o day.fbn",
        "fit [rain] rows.csv --prior bde:model.fbn,10 -o model.fbn",
        "fit [rain] rows.csv --method em:start='model.fbn' -o model.fbn",
        "summarize [rain] day.fbn -o day.fbn",
        "update model.fbn day.fbn -o day.fbn",
        "update model.fbn *.fbn -o model.fbn",
        "update model.fbn rows.txt --report model.html",
        "update model.fbn events --align structure.json --report structure.json",
        "merge *.fbn -o day.fbn",
        "merge model.fbn --report model.html -o total.fbn",
        "show model.fbn --html model.html",
        "compare day.fbn model.fbn --report model.html",
        "convert model.fbn ./model.fbn",
    ],
)
def test_output_that_is_an_input_is_rejected(inputs, run_failing, line):
    assert "would replace an input" in run_failing(line, 2)


@pytest.mark.parametrize(
    "line",
    [
        "show model.fbn --html out.txt --report ./out.txt",
        "fit [rain] rows.csv -o model.fbn --report model.html",
        "score model.fbn rows.csv --report -",
    ],
)
def test_outputs_that_collide_are_rejected(inputs, run_failing, line):
    assert "both write to" in run_failing(line, 2)


@pytest.mark.parametrize(
    "line",
    [
        "update model.fbn events -o ./model.fbn",
        "merge model.fbn day.fbn -o model.fbn",
        "fit [rain] rows.csv -o model.fbn",
        "score model.fbn rows.csv --decimal . -o events/day=1/part.csv",
        "show model.fbn --html /dev/null --report /dev/null",
    ],
)
def test_legal_replacements(inputs, run_command, line):
    assert run_command(line).status == 0


def test_node_name_is_not_an_input(inputs, run_successfully):
    Path("rain").touch()
    run_successfully("show model.fbn rain --report rain")
    assert "rows_read" in Path("rain").read_text()


@pytest.mark.parametrize("option", ["--report", "--html"])
@pytest.mark.parametrize("name", ["day1.txt", "part-0000"])
def test_report_replaces_only_an_earlier_report(
    inputs, run_successfully, run_failing, option, name
):
    run_successfully(f"show model.fbn {option} {name}")
    run_successfully(f"show model.fbn {option} {name}")
    shutil.copy("rows.csv", name)
    assert "not a report" in run_failing(f"show model.fbn {option} {name}", 2)


def test_missing_output_directories_are_created_only_on_success(run_successfully, run_failing):
    run_successfully("fit [rain] rows.csv -o models/2027/model.fbn --report reports/fit.json")
    run_successfully("score models/2027/model.fbn rows.csv -o scores/day=1/part.parquet")
    assert Path("reports/fit.json").is_file()
    assert Path("scores/day=1/part.parquet").is_file()
    run_failing("score models/2027/model.fbn absent.csv -o failed/scores.csv")
    assert not Path("failed").exists()


def test_uri_and_tilde_are_not_created_as_directories(
    run_successfully, run_failing, working_directory, monkeypatch
):
    assert "secret" not in run_failing("fit [rain] rows.csv -o s3://key:secret@bucket/model.fbn", 2)
    monkeypatch.setenv("HOME", str(working_directory / "home"))
    run_successfully("fit [rain] rows.csv -o ~/model.fbn")
    run_successfully("show ~/model.fbn")
    assert sorted(path.name for path in working_directory.iterdir()) == ["home", "rows.csv"]
