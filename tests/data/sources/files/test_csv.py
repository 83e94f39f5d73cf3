"""CSV files as people and spreadsheets write them."""

import bz2
import csv
import gzip
import io
import lzma
import os
import threading

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastbn as fb
from fastbn.data.encoding.continuous import encode_continuous
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.files.csv.syntax import Syntax
from fastbn.data.sources.opening import is_repeatable, open_source

MIXED = fb.Structure({"rain": [], "wet": ["rain"], "delay": []}, continuous=["delay"])
HEADER = "rain,wet,delay\n"
BODY = "no,0,1.5\nyes,1,2.25\nyes,0,\n,1,4\nno,0,-0.5\n"
CLEAN = HEADER + BODY
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def write_file(tmp_path):
    def write_file(content, name="rows.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_file


def assert_clean(data, copies=1):
    network = fb.fit(MIXED, data)
    assert network.statistics.rows == 5 * copies
    assert [list(network[x].states) for x in ("rain", "wet")] == [["no", "yes"], [0, 1]]
    assert (network["wet"].counts / copies).tolist() == [[2, 0], [1, 1]]
    assert network["delay"].intercept == pytest.approx(7.25 / 4)


def get_counts(data, states=None, **options):
    fit = fb.fit(fb.Structure({"a": []}, states=states and {"a": states}), data, **options)["a"]
    return dict(zip(fit.states, fit.counts.tolist(), strict=True))


def quote_fields(text):
    return "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines())


VARIANTS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": quote_fields(CLEAN).replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace("rain,wet,", "rain, wet, ").replace(",0", ", 0"),
    "minus signs": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "bars": CLEAN.replace(",", "|"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": "\ufeff" + quote_fields(CLEAN),
    "no last line break": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "title": "Rain, by day\n\nrain\n" + SEMICOLONS,
    "padded title": "Rain and wet delay,,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "header case and padding": " RAIN,Wet , delay\n" + BODY,
    "other columns": CLEAN.replace("\n", ',"x\n""y"", z",5" pipe\n'),
    "padded numbers and marks": CLEAN.replace("1.5", " 1.5 ").replace("0,\n", "0, n/A \n"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_equals_the_clean_file(variant, write_file):
    assert_clean(write_file(VARIANTS[variant]))


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("variant", ["CRLF", "CR", "decimal commas", "other columns"])
@pytest.mark.filterwarnings("ignore:The fit of .wet. omits rows")  # Copies make it significant.
def test_file_is_split_between_rows(variant, write_file):
    text = VARIANTS[variant]
    assert_clean(write_file(text + text[text.index("no") :] * 99), copies=100)


@pytest.mark.filterwarnings("ignore:The fit of .wet. omits rows")  # Copies make it significant.
def test_small_files_have_separate_layouts(write_file):
    assert_clean(
        [write_file(text, f"{name}.csv") for name, text in VARIANTS.items()], len(VARIANTS)
    )


COMPRESSORS = {
    "gz": lambda data: gzip.compress(data[:20]) + gzip.compress(data[20:]),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_complete_and_truncated_compressed_files(suffix, write_file):
    compressed = COMPRESSORS[suffix](CLEAN.encode())
    assert_clean(write_file(compressed, f"rows.csv.{suffix}"))
    with pytest.raises(fb.DataError, match=r"cut\.csv"):
        fb.fit(MIXED, write_file(compressed[:-6], f"cut.csv.{suffix}"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_is_never_inferred(encoding, write_file):
    path = write_file("a\nBern\nZürich\n".encode(encoding))
    assert get_counts(fb.Csv(path, encoding=encoding)) == {"Bern": 1, "Zürich": 1}
    with pytest.raises(fb.DataError, match=r"rows\.csv.*encoding="):
        get_counts(path)


def test_unusual_labels_are_preserved(write_file):
    labels = ["None", "C#", "#1", "01", "1"]
    assert get_counts(write_file("\n".join(["a", *labels]))) == dict.fromkeys(labels, 1)


def test_numeric_missing_token_matches_by_value(write_file):
    data = fb.Csv(write_file("a\n1\n-999\n -999.0\n3\n"), missing=-999)
    assert get_counts(data) == {1: 1, 3: 1}
    assert fb.fit(fb.Structure({"a": []}, continuous=True), data)["a"].intercept == 2


def test_case_and_spaces(write_file):
    path = write_file("a\nyes\nYes\n yes\n")
    assert get_counts(path, ["no", "yes"]) == {"no": 0, "yes": 3}
    with pytest.warns(fb.FitWarning, match="' yes' and 'Yes' and 'yes'"):
        assert len(get_counts(path)) == 3


def test_accents_match_in_any_normalization_form(write_file):
    assert get_counts(write_file("a\nZu\u0308rich\n"), ["Zürich"]) == {"Zürich": 1}


def test_only_a_blank_row_may_lack_its_weight(write_file):
    assert get_counts(write_file("a,n\nx,2\n,\nx,3\n"), weights="n") == {"x": 5}
    with pytest.raises(fb.DataError, match="weight in row 3"):
        get_counts(write_file("a,n\nx,2\nx,\n"), weights="n")


def test_label_type_is_resolved_over_all_files(write_file):
    numbers, text = write_file("a\n10\n9\n", "1.csv"), write_file("a\nx\n", "2.csv")
    assert [*get_counts(numbers)] == [9, 10]
    assert [*get_counts([numbers, text])] == ["10", "9", "x"]
    assert get_counts([write_file("a\nTRUE\ntrue\n"), {"a": [True]}]) == {False: 0, True: 3}


def test_options_nest_with_coded(write_file):
    path = write_file("a:b\n1:x\n-1:x\nNA:x\n")
    for data in fb.Coded(fb.Csv(path, delimiter=":")), fb.Csv(fb.Coded([path]), delimiter=":"):
        assert get_counts(data, ["no", "yes"]) == {"no": 0, "yes": 1}


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("no,0\nno,0,1\n", "3 fields, but {} has 2"),
        ("no,0,1,2\n", "{} has 4 fields instead of 3"),
        ("no", "{} has 1 fields instead of 3, so it may be truncated"),
        ('no,0,"1', "quote in {} is never closed"),
        ("no,0,late\n", "'delay' must hold numbers, but has 'late' in {}"),
        ("no,0,1_0\n", "'1_0' in {}"),
        ('no,0,"1,23"\n', "'1,23' in {}.*decimal=','"),
        ("no,0,inf\n", "inf in {}"),
        ("maybe,0,1\n", "'maybe' in {}"),
    ],
)
def test_error_names_its_file_and_row(row, message, write_file):
    structure = fb.Structure(MIXED.parents, states={"rain": ["no", "yes"]}, continuous=["delay"])
    path = write_file("Title\n" + HEADER + BODY * 20 + '\n"no\n",0,1\n' + row)
    with pytest.raises(fb.DataError, match=message.format(r"row 106 of \S*rows.csv")):
        fb.fit(structure, path)


def test_error_among_small_files_names_its_file(write_file):
    paths = [
        write_file("a\nx\nx", "1.csv"),
        write_file("a\nx\ny\n", "2.csv"),
        write_file("a\nx\n", "3.csv"),
    ]
    with pytest.raises(fb.DataError, match=r"'y' in row 3 of \S*2.csv"):
        get_counts(paths, ["x"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "is empty"),
        ("a,bb\n1,2\n", "no column 'b'.*'bb'"),
        ("a,b,b\n1,2,3\n", "'b' appears 2 times"),
        ("a,b\nx,y\n" * 2, "header is repeated in row 3"),
    ],
)
def test_invalid_headers(text, message, write_file):
    with pytest.raises(fb.DataError, match=message):
        fb.fit("[a][b]", write_file(text))


def test_exact_header_has_precedence_and_header_only_file_has_no_rows(write_file):
    assert get_counts(write_file("A,a\nx,y\n")) == {"y": 1}
    assert fb.summarize(MIXED, write_file(HEADER)).rows == 0


@pytest.mark.parametrize("last_line", ["", " na"])
def test_floats_are_rounded_correctly(last_line, write_file):
    texts = [f"{x:.20e}" for x in np.random.default_rng(0).lognormal(0, 99, 500)]
    texts += ["9007199254740993", "9007199254740993.0000000001", "2.2250738585072011e-308"]
    source, _ = open_source(write_file("\n".join(["x", *texts, last_line])), ScanSchema({}, ("x",)))
    ((block,),) = (partition.read_blocks() for partition in source.partitions)
    assert encode_continuous(block, "x")[: len(texts)].tolist() == [*map(float, texts)]


@pytest.mark.parametrize("option", [{"encoding": "no"}, {"delimiter": "ab"}, {"decimal": ";"}])
def test_invalid_options(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        fb.Csv("rows.csv", **option)


def test_a_pipe_is_read_once(tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe")
    assert not is_repeatable(pipe)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert not is_repeatable("~/pipe")
    threading.Thread(target=pipe.write_text, args=[CLEAN], daemon=True).start()
    assert_clean(pipe)


@given(st.lists(st.text('a,"\n', max_size=30), min_size=20, max_size=20))
def test_rows_end_where_the_csv_module_ends_them(texts):
    for text in texts:
        stream = io.StringIO(text + "a")
        ends = [stream.tell() for _ in csv.reader(iter(stream.readline, ""))]
        assert Syntax(",").find_last_row_end(text.encode()) == [0, *ends][-2]
