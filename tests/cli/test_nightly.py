"""A nightly job of two commands: the first night, reruns, and the drift alert."""

import json
from pathlib import Path

import pytest

import fastbn as fb


def write_night(name, late_count):
    lines = ["north,yes"] * late_count + ["north,no"] * (400 - late_count)
    Path(name).write_text("\n".join(["depot,late", *lines, *["south,yes", "south,no"] * 200]))


@pytest.mark.parametrize("options", ["", "--group-by depot", "--fixed expert.fbn:late"])
def test_drift_blocks_the_update_until_it_is_accepted(run_command, options):
    def run_night(name, threshold="--fail-above 0.1"):
        fit = run_command(f"fit [late] {name} {options} -o model.fbn --no-clobber -q")
        assert (fit.status, fit.err) == (0, "")
        return run_command(f"update model.fbn {name} {threshold} -o model.fbn --report report.json")

    fb.save(fb.fit("[late]", {"late": ["no", "yes"]}), "expert.fbn")
    for name, late_count in {"1.csv": 40, "2.csv": 45, "3.csv": 240}.items():
        write_night(name, late_count)
    assert [run_night(name).status for name in ("1.csv", "1.csv", "2.csv", "2.csv")] == [0] * 4
    before = Path("model.fbn").read_bytes()
    for _ in range(2):
        result = run_night("3.csv")
        assert (result.status, Path("model.fbn").read_bytes()) == (3, before)
        assert "'late'" in result.err
        assert "changed significantly" in result.out
    expected = (240 - 42.5) / (400 if "group" in options else 800)
    assert json.loads(Path("report.json").read_text())["largest"] == pytest.approx(expected)
    assert [run_night("3.csv", "").status, run_night("3.csv").status] == [0, 0]
    assert fb.load("model.fbn").report.rows_read == 2400


@pytest.mark.parametrize("grouping", ["", "--group-by depot"])
def test_a_night_without_rows_warns_that_drift_is_not_tested(run_command, grouping):
    write_night("1.csv", 40)
    Path("2.csv").write_text("depot,late\n")
    run_command(f"fit [late] 1.csv {grouping} -o model.fbn")
    result = run_command("update model.fbn 2.csv --fail-above 0.1 -q")
    assert result.status == 0
    assert "too few rows for any drift test" in result.err


def test_compare_explains_how_to_compare_rows(run_successfully, run_failing):
    run_successfully("fit [rain] rows.csv -o model.fbn")
    assert "fastbn summarize model.fbn rows.csv" in run_failing("compare model.fbn rows.csv")


def test_learn_cross_validates_the_search(run_successfully, run_failing):
    write_night("1.csv", 40)
    output = run_successfully("learn 1.csv --folds 4 --target late --report r.json -o model.fbn")
    expected = fb.cross_validate_learning("1.csv", folds=4, target="late").to_dict()
    assert json.loads(Path("r.json").read_text()) == expected
    assert "Cross-validation in 4 folds" in output
    assert len(fb.load("model.fbn").structure.edges) == 1
    assert "need --folds" in run_failing("learn 1.csv --target late", status=2)


def test_the_page_is_conditioned_on_evidence(run_successfully, run_failing):
    run_successfully("fit [rain][wet|rain][n] rows.csv -o model.fbn")
    run_successfully("show model.fbn --html page.html --do wet=yes --given n=1")
    forced = fb.load("model.fbn").apply_intervention({"wet": "yes"})
    expected = forced.to_html("model.fbn, do(wet=yes)", given={"n": 1})
    assert Path("page.html").read_text(encoding="utf-8") == expected
    assert "needs --html" in run_failing("show model.fbn --given n=1", status=2)


def test_new_and_absent_groups_are_reported(run_command, run_failing):
    write_night("1.csv", 40)
    Path("2.csv").write_text(Path("1.csv").read_text().replace("south", "west"))
    Path("3.csv").write_text("depot,late\n" + "east,yes\n" * 400)
    for night in "13":
        run_command(f"fit [late] {night}.csv --group-by depot -o {night}.fbn")
    result = run_command("update 1.fbn 2.csv --fail-above 0.1 --report report.json")
    assert result.status == 0
    assert "new groups: 'west'" in result.err
    assert "without new rows: 'south'" in result.err
    drift = json.loads(Path("report.json").read_text())["drift"]
    assert (drift["added_groups"], drift["removed_groups"]) == (["west"], ["south"])

    before = Path("1.fbn").read_bytes()
    error = run_failing("update 1.fbn 3.csv --fail-above 0.1 --strict -o 1.fbn")
    assert "new groups: 'east'" in error
    assert Path("1.fbn").read_bytes() == before
    assert "Only NEW has the groups 'east'" in run_failing("compare 1.fbn 3.fbn --fail-above 0.1")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("update model.fbn rows.csv --alpha 0.1", "need --fail-above"),
        ("learn rows.csv --folds 2 --group-by rain -o model.fbn", "cannot be used with --group-by"),
    ],
)
def test_an_option_without_effect_is_rejected(run_failing, command, message):
    assert message in run_failing(command, status=2)


def test_learn_does_not_repeat_a_warning_for_the_folds(run_command):
    Path("1.csv").write_text("id,a\n" + "".join(f"c{x},{x % 2}\n" for x in range(100)))
    result = run_command("learn 1.csv --folds 2 --prior bdeu:1 -o graph.json")
    assert (result.status, result.err.count("'id' has")) == (0, 1)
