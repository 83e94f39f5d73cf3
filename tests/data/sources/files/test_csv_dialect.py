"""Separators, missing-value tokens, quotes, headers and footers: one dialect for each file."""

import gzip
import os
import random
import re
import threading
from pathlib import Path

import pandas as pd
import pytest

import fastbn as fb
from fastbn.cli import main
from fastbn.data.sources.files.csv import footer
from fastbn.data.sources.files.csv import reader as csv_files
from tests import reference
from tests.data.sources.files.csv_helpers import read_columns

CONTINUOUS = fb.Structure("[x]", continuous=True)


@pytest.fixture(autouse=True, params=["one chunk", "many chunks"])
def _chunk_size(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.param == "many chunks":
        request.getfixturevalue("tiny_blocks")
        monkeypatch.setattr(csv_files, "SAMPLE_BYTES", 2048)


def write_csv(text, name="rows.csv", **options):
    Path(name).write_bytes(text.encode())
    return fb.Csv(name, **options)


def read_numbers(data):
    return read_columns(data, continuous=["x"])["x"]


def read_labels(data):
    return read_columns(data, ["a"])["a"]


def get_counts(network, node="a"):
    return dict(zip(network[node].states, network[node].counts.tolist(), strict=True))


@pytest.mark.parametrize("delimiter", ";\t|")
@pytest.mark.parametrize(
    ("last_row", "expected"),
    [("1,5;1", 1200), ("1;0,6", 1200), ("1.200.000;1", 1200), ("1.5;1", 1.2), ("1;0.600", 1.2)],
)
@pytest.mark.parametrize("row_count", [1, 1000])
def test_any_numeric_column_decides_the_decimal(delimiter, last_row, expected, row_count):
    text = "x;y\n" + "1.200;1\n" * row_count + "800;1\n" * row_count + last_row
    data = write_csv(text.replace(";", delimiter))
    if last_row == "1;0,6" and delimiter != ";":  # `0,6` may be a list.
        with pytest.raises(fb.DataError, match="decimal="):
            read_numbers(data)
        data = fb.Csv(data, decimal=",")
    values = read_numbers(data)
    assert values[:-1] == [expected] * row_count + [800] * row_count


@pytest.mark.parametrize("thread_count", [1, 3])
def test_late_evidence_in_a_compressed_file(thread_count):
    Path("rows.csv.gz").write_bytes(gzip.compress(b"x;y\n" + b"1.500;a\n" * 999 + b"500,0;a\n"))
    assert fb.fit(CONTINUOUS, "rows.csv.gz", threads=thread_count)["x"].intercept == pytest.approx(
        1499
    )


def test_quoted_decimal_commas_between_commas():
    rows = "x,y\n" + "1.200,1\n" * 500
    assert {*read_numbers(write_csv(rows))} == {1.2}
    data = write_csv(rows + '1.200,"0,6"\n')
    assert {*read_columns(data, continuous=["x", "y"])["x"]} == {1200}
    assert {*read_numbers(data)} == {1.2}
    assert read_numbers(write_csv('x,y\n"1,200",0.5\n"1,000,000.5",1\n')) == [1200, 1000000.5]


@pytest.mark.parametrize("text", ["x;y\n1.200;a\n800;1,5\n", "x\ty\n1.200\t1\n800\t1\n"])
def test_ambiguous_separator_names_both_options(text):
    with pytest.raises(fb.DataError, match=r"'1\.200' in row 2 .*decimal='\.'.*thousands='\.'"):
        read_numbers(write_csv(text))
    assert read_numbers(write_csv(text, decimal=".")) == [1.2, 800]
    assert read_numbers(write_csv(text, decimal=",")) == [1200, 800]
    assert read_numbers(write_csv(text, thousands=".")) == [1200, 800]


@pytest.mark.parametrize("row_count", [1, 1000])
@pytest.mark.parametrize(("first", "last"), [("1,5", "2.5"), ("1.5", "2,5"), ("1,5", "12.34.567")])
def test_two_decimal_separators_are_rejected(first, last, row_count):
    with pytest.raises(fb.DataError, match=rf"'{last}' in row {row_count + 2} "):
        read_numbers(write_csv("x;y\n" + f"{first};a\n" * row_count + f"{last};a\n"))


def test_spaces_and_apostrophes_separate_thousands():
    text = "x;y\n1 200,5;a\n-1\u00a0200;a\n1'000'000;a\n"
    assert read_numbers(write_csv(text)) == [1200.5, -1200, 10**6]
    with pytest.raises(fb.DataError, match="'1 200,5' in row 2"):
        read_numbers(write_csv(text, thousands=""))


def test_small_files_have_their_own_decimal():
    texts = ["x;y\n1.200;0,5\n", "x;y\n1.200;0.5\n", "x;y\n7;1\n"]
    paths = [write_csv(text, f"{index}.csv").data for index, text in enumerate(texts)]
    assert read_numbers(paths) == [1200, 1.2, 7]
    assert [*map(float, read_columns(paths, ["x"])["x"])] == [1200, 1.2, 7]


def test_labels_and_times_use_the_number_format():
    data = write_csv("a;t;y\n1.000;1.200;0,5\n2;800;1\n2;900;1\n")
    network = fb.fit({"a": [fb.Lag("a")]}, data, time="t")
    assert (network["a"].states, network["a"].counts.tolist()) == ((2, 1000), [[1, 1], [0, 0]])
    assert read_labels(write_csv("a;y\nv;0,5\n1.000;1\n1,2;1\n")) == ["v", "1.000", "1,2"]
    with pytest.raises(fb.DataError, match=r"'1\.000' in row 2 .*thousands="):
        read_labels(write_csv("a;y\n1.000;1\n2;1\n"))


def test_pipe_has_one_decimal():
    os.mkfifo("pipe")
    text = "x;y\n1.200;0,5\n" + "1.200;1\n" * 999
    threading.Thread(target=Path("pipe").write_text, args=[text], daemon=True).start()
    assert read_numbers("pipe") == [1200] * 1000


@pytest.mark.parametrize("token", ["?", "#N/A", "\\N", "<NA>", "NaN", "nan", "NULL", "null"])
@pytest.mark.parametrize("empty_row", ["", ",,1\n"])
def test_tokens_are_missing_and_counted(token, empty_row):
    data = write_csv("a,x,y\n" + f"u,1,1\n{token},{token},1\n{empty_row}v,{token},1\nv,3,1\n" * 50)
    structure = fb.Structure("[a][x]", continuous="x")
    for network in fb.fit(structure, data), fb.fit(structure, data, method=fb.EM()):
        assert network["a"].states == ("u", "v")
        assert network["x"].intercept == pytest.approx(2, rel=1e-3)  # EM's tolerance.
        assert network.report.skipped == {"a": 50, "x": 100}
    assert get_counts(fb.fit("[a]", fb.Csv(data, missing=[])))[token] == 50
    declared = fb.fit(fb.Structure("[a]", states={"a": ["u", "v", token]}), data)
    assert (get_counts(declared)[token], declared.report.skipped) == (50, {})
    network_with_skipped_cells = fb.fit(
        fb.Structure("[a]", states={"a": ["u"]}), data, unknown="missing"
    )
    assert network_with_skipped_cells.report.skipped == {"a": 150}


def test_tokens_are_counted_across_small_files():
    texts = ["a,b\nu,1\n?,1\n", "b,a\n1,?\n", "a;b\nNULL;1\n"]
    paths = [write_csv(text, f"{index}.csv").data for index, text in enumerate(texts)]
    assert fb.fit("[a]", paths).report.skipped == {"a": 3}


@pytest.mark.parametrize("token", ["NA", "N/A"])
@pytest.mark.parametrize(("labels", "states"), [("1 2", (1, 2)), ("TRUE FALSE", (False, True))])
def test_na_is_missing_only_if_every_value_is_typed(token, labels, states):
    text = "a,b\n" + f"{token},1\n" * 600 + "".join(f"{x},1\n" for x in labels.split()) * 300
    network = fb.fit("[a]", write_csv(text))
    assert (network["a"].states, network.report.skipped) == (states, {"a": 600})
    with pytest.warns(fb.FitWarning, match=f"'{token}' among its states"):
        assert get_counts(fb.fit("[a]", write_csv(text + "EU,1\n")))[token] == 600


def test_unquoted_na_under_a_quoted_header_is_missing():
    text = '"a","b"\n' + '"EU",1\nNA,1\n' * 100 + '"NA",1\n'
    assert read_labels(write_csv(text)) == ["EU", None] * 100 + ["NA"]
    network = fb.fit(fb.Structure("[a]", states={"a": ["EU", "NA"]}), "rows.csv")
    assert (get_counts(network), network.report.skipped) == ({"EU": 100, "NA": 1}, {"a": 100})


@pytest.mark.parametrize("terminator", ["\n", "\r\n", "\r"])
def test_empty_line_in_one_column_is_missing(terminator):
    text = "a\n" + '\nu\n\n""\nv\n' * 80
    expected = [None, "u", None, None, "v"] * 80
    paths = [write_csv(text.replace("\n", terminator), f"{index}.csv").data for index in (0, 1)]
    assert read_labels(paths) == expected * 2
    with pytest.raises(fb.DataError, match="'v' in row 6 "):
        fb.fit(fb.Structure("[a]", states={"a": ["u"]}), paths)


@pytest.mark.parametrize("row_count", [0, 1, 500])
@pytest.mark.parametrize(
    ("first", "last"), [('"big one', '"so called"'), ('"big', '5"'), ('"', '"'), ('"big', "none")]
)
def test_unbalanced_quote_does_not_join_rows(first, last, row_count):
    text = f"a,note\nu,ok\nu,{first}\n" + "v,ok\n" * row_count + f"v,{last}\nu,ok\n"
    with pytest.raises(fb.DataError, match=r"row 3 of rows\.csv.*quote=''"):
        read_labels(write_csv(text))
    columns = read_columns(write_csv(text, quote=""), ["a", "note"])
    assert (len(columns["a"]), columns["note"][1]) == (row_count + 4, first)


def test_explicit_quote_accepts_lines_that_look_like_rows():
    assert read_labels(write_csv('b,a\n1,"u\n2,v\n3,w"\n', quote='"')) == ["u\n2,v\n3,w"]
    assert read_labels(write_csv('b,a\n1,"Main St\nSalem, OR"\n')) == ["Main St\nSalem, OR"]
    assert read_labels(write_csv("a,b\n'u,''v''',\"\n", quote="'")) == ["u,'v'"]


@pytest.mark.parametrize("label", ['5" pipe', '5"', '"', '""', 'u",v', 'u",', 'u"\nv', '"u"'])
@pytest.mark.parametrize(
    "template", ["a,b\n{0},1\n{0},2\n", "b,a\n1,{0}\n2,{0}\n", "a\n{0}\n{0}\n"]
)
def test_backslash_escapes_are_read_or_named(label, template):
    text = template.format('"' + label.replace('"', '\\"') + '"')
    assert read_labels(write_csv(text, escape="\\")) == [label] * 2
    with pytest.raises(fb.DataError, match="escape="):
        read_labels(write_csv(text))


def test_backslash_is_otherwise_literal():
    text = 'a,b\n"C:\\dir\\",1\nC:\\dir\\,"2"\n'
    assert read_labels(write_csv(text)) == ["C:\\dir\\"] * 2


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " ", ", ", "   "])
def test_names_read_every_row(delimiter):
    text = 'u,1\n"v",2\n'.replace(",", delimiter) * 100
    columns = read_columns(write_csv(text, names=["a", "x"]), ["a"], ["x"])
    assert columns == {"a": ["u", "v"] * 100, "x": [1, 2] * 100}
    with pytest.raises(fb.DataError, match=r"no header, pass Csv\(data, names="):
        read_labels("rows.csv")


def test_names_and_a_header():
    with pytest.raises(fb.DataError, match="header=True"):
        read_labels(write_csv("a,b\nu,v\n", names=["a", "b"]))
    assert read_labels(write_csv("p,q\nu,v\n", names=["b", "a"], header=True)) == ["v"]
    assert read_labels(write_csv("a,b\nu,v\n", names=["a", "b"], header=False)) == ["a", "u"]
    with pytest.raises(fb.DataError, match=r"names= has 3 fields, but row 1 of rows\.csv has 2"):
        read_labels(write_csv("u,v\nu,v\n", names=["a", "b", "c"]))


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("0,0\n1,0\n1,1\n", [0, 1]),
        ("0,1\n1,0\n1,1\n", [0, 1]),
        ("1,0\n1,1\n0,0\n", [0, 1]),
        ("u,1,1\nv,3,4\nu,2,2\n", [3, 4]),
        ("b,b\na,b\nb,a\n", ["a", "b"]),
        ("sun,1\nfog,2\nrain,3\nfog,4\n", ["rain"]),
    ],
)
def test_data_row_is_not_a_header(text, nodes):
    with pytest.raises(fb.DataError, match=r"no header.*names="):
        read_columns(write_csv(text), nodes)


def test_numbered_header_is_read():
    assert read_columns(write_csv("0,1,2\n1,0,1\n0,1,1\n"), [0, 1]) == {
        0: ["1", "0"],
        1: ["0", "1"],
    }
    assert read_columns(write_csv("0,1\n1,0\n0,1\n", header=True), [0]) == {0: ["1", "0"]}
    assert read_columns(write_csv("0,1\n1,0\n", names=[0, 1]), [0]) == {0: ["0", "1"]}


@pytest.mark.parametrize("index", [False, True])
def test_aligned_columns(index):
    frame = pd.DataFrame({"a": ["north", "s"] * 60, "x": [1200.5, 5] * 60})
    columns = read_columns(write_csv(frame.to_string(index=index)), ["a"], ["x"])
    assert columns == frame.to_dict("list")


def test_two_spaces_can_enclose_an_empty_field():
    assert read_labels(write_csv("b a c\n1 u 1\n2  2\n3 v \n")) == ["u", None, "v"]


@pytest.mark.parametrize("text", ["a,x\n1,1,5\n2,2,5\n", "a x\nNew York 1\nSan Jose 2\n"])
def test_extra_fields_are_not_taken_for_row_names(text):
    with pytest.raises(fb.DataError):
        read_labels(write_csv(text))


@pytest.mark.parametrize(
    "lines",
    [
        ["Total,3"],
        ['"Grand Total:",3', ","],
        ["TOTAL,3", "", "Source: the census", "Revised, twice, in May"],
        ["Exported on Monday"],
        ["Figures are provisional,"],
        ["Source: census, 2020"],
        ["(200 rows)", ""],
        ["Total,3", *["A note that fills the line"] * 7],
    ],
)
@pytest.mark.parametrize("terminator", ["\n", "\r\n", "\r"])
def test_footer_names_its_line_count(lines, terminator):
    text = terminator.join(["a,x", *["u,1", "v,2"] * 100, *lines, ""])
    with pytest.raises(fb.DataError, match=rf"row 202 of .*skip_footer={len(lines)}\)"):
        fb.fit(CONTINUOUS, write_csv(text))
    assert read_numbers(write_csv(text, skip_footer=len(lines))) == [1, 2] * 100


def test_long_footer_is_skipped():
    text = "x,y\n" + "1,2\n" * 900 + 'An "unbalanced,"quote\n' * 900
    assert read_numbers(write_csv(text, skip_footer=900)) == [1] * 900


def test_total_can_be_a_state():
    text = "a,x\nu,1\nTotal,3\n"
    assert read_labels(write_csv(text, skip_footer=0)) == ["u", "Total"]
    assert fb.summarize(fb.Structure("[a]", states={"a": ["u", "Total"]}), "rows.csv").rows == 2
    with pytest.raises(fb.DataError, match="skip_footer=1"):
        fb.fit(fb.Structure("[a]", states={"a": ["u"]}), "rows.csv", unknown="missing")
    assert read_labels(write_csv(text + "Total,4\n")) == ["u", "Total", "Total"]


def test_escaped_formulas_match_their_states():
    states = ["=1+1", "@SUM(A1)", "+cmd|x", "=x", "'=x", "y"]
    data = write_csv("'=a\n'=1+1\n'@SUM(A1)\n'+cmd|x\n'=x\n''=x\n")
    network = fb.fit(fb.Structure({"=a": []}, states={"=a": states}), data)
    assert network["=a"].counts.tolist() == [1, 1, 1, 0, 2, 0]
    with pytest.raises(fb.DataError, match="not among its states"):
        network.log_likelihood(write_csv("=a\n'y\n"))
    with pytest.raises(fb.DataError, match="not among its states"):
        network.log_likelihood({"=a": ["'=1+1"]})


def test_command_line_flags():
    write_csv("'u\\'s';1.200\nv;800\nTotal;2.000\n")
    flags = ["--names", "a,n", "--quote", "'", "--escape", "\\", "--thousands", "."]
    command = ["fit", "[a]", "rows.csv", "--weights", "n", "-q", "-o", "a.fbn", *flags]
    assert main(command) == 1
    assert main([*command, "--skip-footer", "1"]) == 0
    assert get_counts(fb.load("a.fbn")) == {"u's": 1200, "v": 800}


@pytest.mark.parametrize(
    "options",
    [
        {"thousands": "ab"},
        {"thousands": ".", "decimal": "."},
        {"quote": "''"},
        {"escape": ";", "delimiter": ";"},
        {"names": "a,b"},
        {"header": "yes"},
        {"skip_footer": -1},
    ],
)
def test_invalid_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fb.Csv("rows.csv", **options)


def test_real_file_without_header():
    path = reference.get_path("user_files", "balance_scale_no_header.csv")
    with pytest.raises(fb.DataError, match="no header"):
        fb.fit([(3, 4)], path)
    expected = pd.read_csv(path, header=None, dtype=str).to_dict("list")
    assert read_columns(fb.Csv(path, names=range(5)), range(5)) == expected


def test_real_file_with_footer(monkeypatch):
    monkeypatch.setattr(footer, "FOOTER_BYTES", 1024)
    data = fb.Csv(
        reference.get_path("user_files", "latin1_footer_notes.csv"), "latin-1", missing="-"
    )
    with pytest.raises(fb.DataError, match=r"'Total'.*skip_footer=8"):
        read_columns(data, continuous=["Branca"])
    columns = read_columns(fb.Csv(data, skip_footer=8), continuous=["Branca", "Preta"])
    assert [*map(sum, columns.values())] == [43980, 3450]  # The file's own totals.


def generate_file(rng):
    """Return random CSV text, the options that it needs, and its columns."""
    delimiter, quote = rng.choice(",;\t|"), rng.choice('""\'')
    escape, terminator = rng.choice([quote, "\\"]), rng.choice(["\n", "\r\n", "\r"])
    decimal, thousands = rng.choice([".,", ",."])
    row_count, quotes_all = rng.choice([3, 300]), rng.random() < 0.3
    alphabet = ["u", "é", " ", "\\", "\n", delimiter, quote]
    labels = [
        "w" + "".join(rng.choices(alphabet, k=4)) + rng.choice(["z", quote]) for _ in range(5)
    ]
    columns = {
        "a": rng.choices([*labels, None], k=row_count),
        "x": rng.choices([1200, 800, -35000, None], k=row_count),
        "y": [1] * row_count,
    }
    # The only evidence. A comma in a column that is not read counts only between semicolons.
    evidence_column = rng.choice("xy" if delimiter == ";" or decimal == "." else "xx")
    columns[evidence_column][rng.randrange(row_count)] = 1234.5

    def format_field(value):
        if value is None:
            return rng.choice(["", "NULL"])
        if not isinstance(value, str):
            value = f"{value:,}".translate(str.maketrans(".,", decimal + thousands))
        if not (quotes_all or re.search(f"[{delimiter}{quote}\n]", value)):
            return value
        value = value.replace("\\", "\\\\") if escape == "\\" else value
        return quote + value.replace(quote, escape + quote) + quote

    names = rng.sample([*columns], 3)
    options = {"quote": quote, "escape": escape, "skip_footer": rng.choice([None, 2])}
    rows = [*zip(*map(columns.get, names), strict=True)]
    if rng.random() < 0.3:
        options["names"] = names
    else:
        rows.insert(0, names)
    lines = [delimiter.join(map(format_field, row)) for row in rows]
    lines += ["Source: a note", "and another"] if options["skip_footer"] else []
    return terminator.join(lines) + rng.choice(["", terminator]), options, columns


@pytest.mark.parametrize("seed", range(40))
def test_result_is_independent_of_chunk_size(seed, monkeypatch):
    rng = random.Random(seed)
    text, options, columns = generate_file(rng)
    for chunk_bytes in (rng.randrange(30, 200), 1000, 2**20):
        monkeypatch.setattr(csv_files, "CHUNK_BYTES", chunk_bytes)
        monkeypatch.setattr(footer, "FOOTER_BYTES", chunk_bytes)
        actual = read_columns(write_csv(text, **options), ["a"], ["x"])
        assert actual == {"a": columns["a"], "x": columns["x"]}


def test_small_files_with_one_header_keep_their_partition_keys():
    for day in (1, 2):
        Path(f"rows/day={day}").mkdir(parents=True)
        for index in range(day):
            write_csv("a,b\nu,1\n", f"rows/day={day}/{index}.csv")
    assert get_counts(fb.fit("[a][day]", "rows"), "day") == {1: 1, 2: 2}
