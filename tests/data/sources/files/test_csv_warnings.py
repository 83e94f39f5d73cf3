"""Labels from CSV that may be mistakes are named, whatever other rows they join."""

from functools import partial

import pytest

import fastbn as fb
from fastbn.cli import main

EARLIER = {"a": ["no", "yes"]}


@pytest.fixture
def rows(tmp_path):
    def write(*labels):
        (tmp_path / "rows.csv").write_text("\n".join(["a", *labels]))
        return tmp_path / "rows.csv"

    return write


def test_missing_token_must_match_the_entire_label(rows):
    with pytest.warns(fb.FitWarning, match=r"has ' Null ' and 'n/A' among"):
        fb.fit("[a]", rows("n/A", "?", " Null ", "nanny", "tuna", "na na", "why?"))
    assert not fb.fit("[a]", [rows("x\0NA"), {"a": ["NA"]}]).report.warnings


@pytest.mark.parametrize(("label", "message"), [("NA", "'NA' among"), ("Yes", "'Yes' and 'yes'")])
def test_warnings_when_combined_with_typed_rows(label, message, rows, tmp_path):
    path = rows(label)
    fb.save(fb.summarize("[a]", [path, EARLIER]), tmp_path / "sum.fbn")
    for fit in [
        lambda: fb.fit("[a]", EARLIER).update(path),
        lambda: fb.fit("[a]", [EARLIER, path], method=fb.EM()),
        lambda: fb.estimate(fb.load(tmp_path / "sum.fbn")),
        lambda: fb.fit_undirected([["a"]], [EARLIER, path]),
    ]:
        with pytest.warns(fb.FitWarning, match=message):
            fit()


def test_retained_token_does_not_suppress_the_case_warning(rows):
    with pytest.warns(fb.FitWarning, match="'Yes' and 'yes'") as caught:
        network = fb.fit("[a]", fb.Csv(rows("NA", "Yes", "yes"), missing=[]))
    assert (len(caught), network["a"].states) == (1, ("NA", "Yes", "yes"))


def test_na_from_a_typed_source_does_not_warn(rows, tmp_path):
    assert fb.fit("[a]", [{"a": ["NA"]}, rows("EU")])["a"].states == ("EU", "NA")
    (directory := tmp_path / "region=NA").mkdir()
    rows("x").rename(directory / "rows.csv")
    assert fb.summarize("[a][region]", directory).states["region"] == ("NA",)


def test_token_combined_with_typed_numbers_names_its_option(rows):
    with pytest.raises(fb.DataError, match=r"missing=\['NA'\]"):
        fb.fit("[a]", [{"a": [1, 2]}, rows("NA")])


def test_padded_numbers_are_numbers(rows):
    node = fb.fit("[a]", [rows(" 9", "10", "9 "), {"a": [9]}])["a"]
    assert (node.states, node.counts.tolist()) == ((9, 10), [3, 1])


@pytest.mark.usefixtures("tiny_blocks")
def test_missing_token_among_sequence_ids(tmp_path, capsys):
    path, chain = tmp_path / "rows.csv", {"a": [fb.Lag("a")]}
    path.write_text("id,t,a\n7,-1,x\n7,0,x\n" + "".join(f"NA,{t},y\n" for t in range(100)))
    network = fb.fit(chain, fb.Csv(path, missing=[]), sequence="id")
    assert network["a"].counts.tolist() == [[1, 0], [0, 99]]
    for call in (partial(fb.fit, chain), network.log_likelihood):
        with pytest.warns(fb.FitWarning, match=r"'id' has 'NA' among its ids.*missing=\[\]"):
            call(path, sequence="id")
    with pytest.raises(fb.DataError, match="gives the sequence, but is missing in row 4 "):
        fb.fit(chain, fb.Csv(path, missing="NA"), sequence="id")
    with pytest.raises(fb.DataError, match="gives the time, but is missing in row 2 "):
        fb.fit(chain, fb.Csv(path, missing=-1), sequence="id", time="t")

    fb.save(network, model := tmp_path / "chain.fbn")
    assert main(["fit", str(model), str(path), "--sequence", "id", "-q"]) == 0
    (message_text,) = capsys.readouterr().err.splitlines()
    assert message_text.endswith("To keep it, pass --missing ''.")


def test_passthrough_column_does_not_warn_and_is_only_unindented(tmp_path):
    (path := tmp_path / "rows.csv").write_text('a, id\nno, NA\nno, "007"\nno, \n')
    assert fb.fit("[a]", EARLIER).impute(path, keep="id")["id"].to_pylist() == ["NA", "007", None]
