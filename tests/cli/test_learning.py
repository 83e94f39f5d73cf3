from pathlib import Path

import pandas as pd
import pytest

import fastbn as fb
from tests.learning.search.examples import GRAPH, sample_rows

LEARN = "learn sample.csv --continuous c,d,e --exclude id --weights n"
OPTIONS = {"continuous": [*"cde"], "exclude": ["id"], "weights": "n"}


@pytest.fixture(autouse=True)
def _sample(working_directory):
    rows = sample_rows("mixed", 1000) | {"id": range(1000), "n": 1}
    pd.DataFrame(rows).to_csv("sample.csv", index=False)


def test_the_structure_is_printed_saved_and_fitted(run_successfully, run_failing):
    output = run_successfully(f"{LEARN} --method pc:alpha=0.001 -o graph.json")
    assert output == "5 nodes, 4 edges\n  a\n  b\n  c <- a, b\n  d <- c\n  e <- d\n"
    assert fb.load("graph.json") == fb.Structure(GRAPH, continuous=[*"cde"])
    assert run_successfully(f"{LEARN} --method pc:0.001 --prior bdeu:2 -o model.fbn -q") == ""
    expected = fb.fit(fb.load("graph.json"), "sample.csv", prior=fb.BDeu(2))
    assert fb.load("model.fbn")["a"].table.tolist() == expected["a"].table.tolist()
    assert "only a structure" in run_failing("show graph.json")


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (
            "--score bdeu:2 --score bge --max-parents 1 --seed 3",
            {"score": [fb.BDeu(2), fb.BGe()], "max_parents": 1, "seed": 3},
        ),
        (
            "--method hill_climbing --score aic --penalty 9 --start [e][d|e]",
            {"method": fb.HillClimbing(), "score": "aic", "penalty": 9, "start": "[e][d|e]"},
        ),
        ("--method tan:b", {"method": fb.TreeAugmented("b")}),
        (
            "--method chow_liu --required a,e --forbidden e,d --tier d --tier c --states a=2,1,0",
            {
                "method": fb.ChowLiu(),
                "required": [("a", "e")],
                "forbidden": [("e", "d")],
                "tiers": ["d", "c"],
                "states": {"a": [*"210"]},
            },
        ),
    ],
)
def test_options_match_the_function(run_successfully, arguments, options):
    Path("graph.json").write_text("{}")
    run_successfully(f"{LEARN} {arguments} -o graph.json")
    assert fb.load("graph.json") == fb.learn_structure("sample.csv", **OPTIONS, **options)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("learn sample.csv --method pc -o out.json", 1, "--continuous c"),
        ("learn sample.csv --method pc --columns a,id --strict -o out.json", 1, "--exclude id"),
        (f"{LEARN} --method pc --required a,b --forbidden a,b", 1, "'a' -> 'b'"),
        (f"{LEARN} --method pc --required a", 2, "PARENT,CHILD"),
        (f"{LEARN} --method em", 2, "is not a method"),
        (f"{LEARN} --prior bdeu:1 -o out.json", 2, "use --score"),
        (f"{LEARN} --group-by a -o out.json", 2, "apply only to the fit"),
        (f"{LEARN} --start graph.json -o graph.json", 2, "would replace an input"),
        ("learn graph.json -o graph.json", 2, "would replace an input"),
        (f"{LEARN} -o out.csv", 2, "must end in"),
    ],
)
def test_errors_change_no_file(run_failing, arguments, status, message):
    Path("graph.json").write_text('{"parents": {"a": []}}')
    assert message in run_failing(arguments, status)
