"""--fixed FILE:NODE,..."""

import pytest

import fastbn as fb

GRAPH = "[rain][wet|rain]"


@pytest.fixture(autouse=True)
def fixed_network_file(working_directory):
    structure = fb.Structure(GRAPH, states={"rain": ["yes", "no"], "wet": ["yes", "no"]})
    tables = {"rain": [0.5, 0.5], "wet": [[0.9, 0.1], [0.2, 0.8]]}
    fb.save(fb.Network.from_tables(structure, tables), "v1:expert.xdsl")


@pytest.mark.parametrize("source", ["rows.csv", "rows.csv --method em", "statistics.fbn"])
def test_fit_keeps_the_nodes_of_the_file(source, run_successfully):
    run_successfully(f"summarize {GRAPH} rows.csv -o statistics.fbn")
    run_successfully(f"fit {GRAPH} {source} --fixed v1:expert.xdsl:wet -o model.fbn")
    assert "fixed" in run_successfully("show model.fbn")
    network = fb.load("model.fbn")
    assert network["wet"].probability("yes", {"rain": "no"}) == 0.2
    assert network["rain"].probability("yes") == 0.4


def test_update_and_a_fit_to_its_statistics_keep_them(run_successfully, working_directory):
    (working_directory / "later.csv").write_text("rain,wet\nyes,no\n")
    run_successfully(f"fit {GRAPH} rows.csv --fixed v1:expert.xdsl:wet -o model.fbn")
    run_successfully(f"summarize {GRAPH} later.csv -o later.fbn")
    for line in ("update model.fbn later.csv", "update model.fbn later.fbn"):
        run_successfully(f"{line} -o updated.fbn")
        network = fb.load("updated.fbn")
        assert (network.report.fixed, network["rain"].probability("yes")) == (["wet"], 0.5)
    run_successfully("fit model.fbn model.fbn later.fbn -o refitted.fbn")
    assert fb.load("refitted.fbn").report.fixed == ["wet"]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--fixed expert", 2, "FILE:NODE"),
        ("--fixed v1:expert.xdsl:rain,wett", 1, "'wett', which is not a node of the structure"),
        ("--fixed v1:expert.xdsl:wet,wet", 2, "'wet' twice"),
        ("--fixed v1:expert.xdsl:wet -o v1:expert.xdsl", 2, "would replace an input"),
    ],
)
def test_invalid_options_are_named(options, status, message, run_failing):
    assert message in run_failing(f"fit {GRAPH} rows.csv {options}", status)
