"""fit, summarize, merge, update and show."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastbn as fb
from tests import reference

GRAPH = "[rain][wet|rain]"
MIXED = f"{GRAPH}[load][delay|load] --continuous load,delay"
STRUCTURE = fb.Structure(MIXED.split()[0], continuous=["load", "delay"])


def test_fit_prints_the_tables_and_the_report(run_successfully):
    network = fb.fit(GRAPH, "rows.csv")
    assert run_successfully(f"fit {GRAPH} rows.csv") == f"{network}\n\n{network.report}\n"


def test_every_table_is_printed_in_full(run_successfully):
    names = [f"x{index}" for index in range(60)]
    rows = [",".join([str(row)] + ["a"] * 59) for row in range(100)]
    Path("many.csv").write_text("\n".join([",".join(names), *rows]))
    line = "fit [x0][x1|x0]" + "".join(f"[{name}]" for name in names[2:]) + " many.csv"
    line += " --states x0=" + ",".join(map(str, range(100)))
    assert run_successfully(line).count("P(") == 60
    assert "of 100 configurations" not in run_successfully(line)
    assert "7 of 100 configurations" in run_successfully(f"{line} --max-rows 7")
    assert "of 100 states" not in run_successfully(line)


@pytest.mark.parametrize("case", ["coronary", "clgaussian.test"])
def test_a_reference_case_from_its_own_files(run_successfully, case):
    expected, frame = reference.read_case(case)
    files = f"{reference.get_path('cases', case, 'expected.json')} {reference.find_case_file(case)}"
    run_successfully(f"fit {files} --strict -o fit.fbn")
    assert repr(fb.load("fit.fbn")) == repr(fb.fit(reference.build_structure(expected), frame))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("--prior k2", {"prior": fb.Dirichlet(1)}),
        ("--prior dirichlet:3 --point mode", {"prior": fb.Dirichlet(3), "point": "mode"}),
        ("--prior bdeu:10 --prior bge", {"prior": [fb.BDeu(10), fb.BGe()]}),
        ("--prior BDeu(2.5) --unbiased", {"prior": fb.BDeu(2.5), "unbiased": True}),
        ('--prior dirichlet:{"rain":[1,9]}', {"prior": fb.Dirichlet({"rain": [1, 9]})}),
        ("--prior normal:-1,10,noise=2", {"prior": fb.Normal(-1, 10, 2)}),
        ("--prior nig:0,1,2,3", {"prior": fb.NormalInverseGamma(0, 1, 2, 3)}),
        ("--weights n --threads 1", {"weights": "n"}),
        ("--interventions forced", {"interventions": "forced"}),
    ],
)
def test_options_mean_what_they_do_in_python(run_successfully, text, options):
    printed = run_successfully(f"fit {MIXED} rows.csv {text}")
    assert printed.startswith(repr(fb.fit(STRUCTURE, "rows.csv", **options)))
    assert printed != run_successfully(f"fit {MIXED} rows.csv")


def test_a_network_file_as_the_structure_and_as_the_prior(run_successfully):
    structure = fb.Structure(GRAPH, states={"rain": ["yes", "no"], "wet": ["yes", "no"]})
    tables = {"rain": [0.2, 0.8], "wet": [[0.5, 0.5], [0.5, 0.5]]}
    fb.save(fb.Network.from_tables(structure, tables), "pri,or.bif")
    assert run_successfully("fit pri,or.bif rows.csv --prior bde:pri,or.bif,5 -q -o fit.fbn") == ""
    assert fb.load("fit.fbn")["rain"].table == pytest.approx([0.3, 0.7])


def test_csv_options_states_and_unknown_values(run_successfully):
    text = "a\tx\tset\nZürich\t1,5\tfalse\n-\t2,5\tfalse\nBern\t-\tfalse\nZürich\t9\ttrue\n"
    Path("dialect.csv").write_text(text, encoding="cp1252")
    csv = "--encoding cp1252 --delimiter tab --decimal , --missing -"
    options = "--continuous x --states a=Zürich,Genf --unknown missing --interventions x=set"
    report = json.loads(
        run_successfully(f"fit [a][x] dialect.csv {csv} {options} --report - -o fit.fbn")
    )
    assert (report["rows"], report["skipped"]) == ({"a": 2, "x": 2}, {"a": 1})
    assert (fb.load("fit.fbn")["a"].states, fb.load("fit.fbn")["x"].intercept) == (
        ("Zürich", "Genf"),
        2,
    )


@pytest.mark.parametrize("option", ["--states", "--interventions"])
def test_a_node_that_is_assigned_twice_is_rejected(run_failing, option):
    message = run_failing(f"fit [rain] rows.csv {option} rain=first {option} rain=second")
    assert f"nodes of {option} have 'rain' repeated" in message


def test_conflicting_hidden_state_counts_are_rejected(run_failing):
    message = run_failing("fit [h][rain|h] rows.csv --method em --hidden h=2 --hidden h=3", 2)
    assert "'h' two different state counts" in message


def test_a_misspelled_key_is_named_and_others_are_ignored(run_command, run_failing):
    document = {"parents": {"load": []}, "continous": ["load"], "source": "", "scores": {}}
    Path("s.json").write_text(json.dumps(document))
    status, _, err = run_command("fit s.json rows.csv")
    assert status == 0
    assert err == "Warning: s.json: the key 'continous' is ignored. Did you mean 'continuous'?\n"
    assert "continous" in run_failing("fit s.json rows.csv --strict")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"parent": {"a": []}}', "nearest names are 'parent'"),
        ('{"parents": {"a": ["b"], "a": []}}', "'a' repeated"),
        ('{"parents": {"a": ["a"]}}', "cycle"),
        ('{"parents": {"a": []}, "states": 3}', "mapping"),
        ('{"parents": ', "line 1"),
        ("[1]", '"parents"'),
    ],
)
def test_a_bad_json_structure(run_failing, text, cause):
    Path("s.json").write_text(text)
    message = run_failing("fit s.json rows.csv")
    assert message.startswith("Error: s.json: ")
    assert cause in message


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("fit absent.json rows.csv", 1, "neither a file nor a model string"),
        ("fit [rian] rows.csv", 1, "nearest names are 'rain'"),
        ("fit [rain] absent.csv", 1, "absent.csv"),
        ("fit [delay] rows.csv", 1, "pass --continuous delay"),
        ("fit [rain] rows.csv --states rain=no", 1, "--unknown missing"),
        ("fit [rain] rows.csv --states rain", 2, "NODE="),
        ("fit [rain] rows.csv --prior flat", 1, "bdeu:SIZE"),
        ("fit [rain] rows.csv --prior bdeu", 1, "bdeu:SIZE"),
        ("fit [rain] rows.csv --prior bdeu:-1", 1, "positive"),
        ("fit [rain] rows.csv --prior bdeu:exit(0)", 1, "Cannot read"),
        ("fit [rain] absent.csv --prior bge", 1, "applies to no node"),
        ("fit [rain] absent.csv -o fit.pkl", 2, ".fbn"),
        ("fit [rain] absent.csv -o rows.csv/fit.fbn", 2, "not a writable directory"),
        ("fit [rain] rows.csv --thread 0", 2, "--threads"),
        (f"fit {MIXED} rows.csv -o fit.bif --report report.json", 1, "load"),
        ("summarize [rain] rows.csv -o statistics.bif", 2, ".fbn"),
        ("show absent.fbn", 1, "absent.fbn: No such file"),
        ("fitt", 2, "The commands are"),
    ],
)
def test_errors_are_one_line(run_failing, line, status, cause):
    assert cause in run_failing(line, status)


@pytest.mark.parametrize("command", ["fit", "summarize"])
def test_strict_fails_on_a_warning_and_writes_nothing(run_command, run_failing, command):
    Path("tokens.csv").write_text("a\nx\nNA\n")
    line = f"{command} [a] tokens.csv -o out.fbn --report report.json"
    assert "pass --missing NA" in run_failing(f"{line} --strict")
    assert run_command(f"{line} --strict --missing NA").status == 0
    status, _, err = run_command(line)
    assert (status, err.count("\n"), err[:8]) == (0, 1, "Warning:")
    assert len(json.loads(Path("report.json").read_text())["warnings"]) == 1


def test_partitions_merged_and_updated_give_the_batch_fit(run_successfully):
    header, *rows = Path("rows.csv").read_text().splitlines()
    for index, row in enumerate(rows):
        Path(f"{index}.csv").write_text(f"{header}\n{row}\n")
        run_successfully(f"summarize {MIXED} {index}.csv --weights n -o day{index}.fbn")
    assert "Statistics of 3 rows" in run_successfully("merge day[0-1].fbn day4.fbn -o merged.fbn")
    run_successfully("fit merged.fbn merged.fbn --prior bdeu:4 --unbiased -o model.fbn")
    printed = run_successfully("update model.fbn day2.fbn 3.csv --weights n -o model.fbn")
    tables = run_successfully("show model.fbn")
    assert printed == f"{tables}Inputs counted (2): 'day2.fbn', '3.csv'\nNew states of wet: 'yes'\n"
    refit = run_successfully(f"fit {MIXED} rows.csv --weights n --prior bdeu:4 --unbiased")
    assert refit == f"{tables}Inputs counted (1): 'rows.csv'\n"


def test_an_update_applies_decay_and_saves_only_to_the_output(run_successfully):
    run_successfully("fit [rain] rows.csv -o model.fbn")
    Path("rows.csv").copy("later.csv")
    assert json.loads(run_successfully("update model.fbn later.csv --decay 0.5 --report -"))[
        "rows"
    ] == {"rain": 7.5}
    np.testing.assert_array_equal(fb.load("model.fbn")["rain"].counts, [3, 2])


def test_files_of_the_wrong_type(run_successfully, run_failing):
    run_successfully("summarize [rain] rows.csv -o rain.fbn")
    run_successfully("summarize [wet] rows.csv -o wet.fbn")
    run_successfully("fit [rain] rows.csv -o rain.bif")
    Path("truncated.fbn").write_bytes(Path("rain.fbn").read_bytes()[:-9])
    assert "wet.fbn is of a different structure" in run_failing(
        "merge rain.fbn wet.fbn -o rain.fbn"
    )
    assert "contains statistics" in run_failing("update rain.fbn rows.csv")
    assert "--prior bde:rain.bif" in run_failing("update rain.bif rows.csv")
    assert "truncated" in run_failing("show truncated.fbn")
    assert "need rows" in run_failing("fit [rain] rain.fbn --weights n", 2)


def test_show(run_successfully, run_failing):
    run_successfully(f"fit {GRAPH} rows.csv -o model.fbn")
    network = fb.load("model.fbn")
    assert run_successfully("show model.fbn wet") == f"{network['wet']}\n\n"
    assert "'wet'" in run_failing("show model.fbn west")
    assert json.loads(run_successfully("show model.fbn --report -")) == network.report.to_dict()
    assert run_successfully("show model.fbn --html page.html") == ""
    assert "P(wet | rain)" in Path("page.html").read_text()
    summary = run_successfully(f"summarize {GRAPH} rows.csv -o statistics.fbn")
    assert summary == run_successfully("show statistics.fbn") + "Inputs counted (1): 'rows.csv'\n"
    summary = json.loads(run_successfully("show statistics.fbn --report -"))
    assert (summary["rows"], summary["states"]["wet"]) == ({"rain": 5, "wet": 4}, ["no", "yes"])


def test_sequences(run_successfully, run_failing):
    Path("chain.json").write_text('{"parents": {"rain": [{"lag": "rain"}]}}')
    assert "Initial time slices: P(rain)" in run_successfully(
        "fit chain.json rows.csv -o chain.fbn"
    )
    np.testing.assert_array_equal(fb.load("chain.fbn")["rain"].counts, [[2, 1], [0, 1]])
    assert "--new-sequences" in run_failing("update chain.fbn rows.csv")
    Path("rows.csv").copy("later.csv")
    run_successfully("update chain.fbn later.csv --new-sequences --sequence rain -o more.fbn")
    np.testing.assert_array_equal(fb.load("more.fbn")["rain"].counts, [[4, 1], [0, 2]])
    run_successfully("fit chain.json later.csv --sequence rain -o later.fbn")
    assert "rain[t-1]=no" in run_successfully("compare chain.fbn later.fbn")
