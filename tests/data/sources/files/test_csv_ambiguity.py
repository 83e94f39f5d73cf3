"""Text that resembles data but is not, and valid data that resembles such text."""

import csv
from pathlib import Path

import pytest

import fastbn as fb
from tests.data.sources.files.csv_helpers import read_columns

BODY = "a,x\nu,1\nv,2\nu,4\n"


@pytest.fixture(autouse=True)
def _enter_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(text, name="rows.csv"):
    Path(name).write_bytes(text.encode())
    return name


@pytest.mark.parametrize(
    "footer",
    [
        ",7",
        "All,7",
        "Total all regions,7",
        "Total,-",
        "Total,7\nMean,2.3",
        "Total,7\nProvisional,",
        "* provisional,",
        "(1) estimated,",
    ],
)
def test_footer_is_rejected(footer):
    path, line_count = write_file(f"{BODY}{footer}\n"), len(footer.splitlines())
    with pytest.raises(fb.DataError, match=rf"row 5 .*skip_footer={line_count}"):
        read_columns(path, ["a"], ["x"])
    assert read_columns(fb.Csv(path, skip_footer=line_count), [], ["x"]) == {"x": [1, 2, 4]}


@pytest.mark.parametrize("row_count", [3, 20_000])
def test_total_after_row_name_is_rejected(row_count):
    rows = "".join(f'"{index}","u",2\n' for index in range(row_count))
    path = write_file(f'"","a","x"\n{rows}"{row_count}","Total",{2 * row_count}\n')
    with pytest.raises(fb.DataError, match="skip_footer=1"):
        read_columns(path, ["a"], ["x"])


@pytest.mark.parametrize("row", [",6", "All,6", "Total Recall,9", "Average,7", "#1,", "w,"])
def test_last_row_is_data(row):
    assert len(read_columns(write_file(f"{BODY}{row}\n"), ["a"], ["x"])["x"]) == 4


@pytest.mark.parametrize(
    "text", ['a,b\nu,"p\nv,q"\nu,p\n', 'a,b\n"u,p\nv",q\nu,p\n', 'a\n"u\nv"\nu\n']
)
def test_quote_that_joins_two_rows_is_rejected(text):
    path = write_file(text)
    with pytest.raises(fb.DataError, match="would join 2 lines"):
        read_columns(path, ["a"])
    assert len(read_columns(fb.Csv(path, quote=""), ["a"])["a"]) == 3


@pytest.mark.parametrize(
    "row",
    [
        ["u", "1 Main St\nBoston, MA 02134"],
        ["u", "p", "Late.\nCold, wet, and dark."],
        ["u", "Yes, twice.\nNo, never.", "p"],
        ["two\nlines"],
    ],
)
def test_multiline_prose_is_one_field(row):
    names = [*"abc"[: len(row)]]
    with Path("rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([names, row, ["z"] * len(row)])
    expected = {name: [field, "z"] for name, field in zip(names, row, strict=True)}
    assert read_columns("rows.csv", names) == expected


@pytest.mark.parametrize("structure", ["[B]", "[B][1]"])
def test_first_data_row_is_not_a_header(structure):
    with pytest.raises(fb.DataError, match=r"no header, pass Csv\(data, names="):
        fb.fit(structure, write_file("B,1,1\nR,1,2\nB,2,2\n"))


def test_header_may_have_a_number():
    assert read_columns(write_file("a,2020\nu,1\nv,2\n"), ["a"]) == {"a": ["u", "v"]}


def test_spreadsheet_error_warns():
    path = write_file("a\nu\n#DIV/0!\nv\n")
    with pytest.warns(fb.FitWarning, match=r"missing=\['#DIV/0!'\]"):
        fb.fit("[a]", path)
    assert fb.fit("[a]", fb.Csv(path, missing=["#DIV/0!"]))["a"].states == ("u", "v")


@pytest.mark.parametrize("surplus", ["5", "{5}"])
def test_surplus_arff_value_is_rejected(surplus):
    text = "@relation r\n@attribute a {u,'v,w'}\n@attribute x numeric\n@data\n'v,w',1\n% a,b,c\nu,2"
    assert read_columns(write_file(text, "rows.arff"), ["a"]) == {"a": ["v,w", "u"]}
    with pytest.raises(fb.DataError, match=r"Line 7 of rows\.arff has more values"):
        read_columns(write_file(f"{text},{surplus}\n", "rows.arff"), ["a"])


def test_repeated_multiline_label_in_one_column():
    labels = ["x\ny\nz", "yes", "x\ny\nz", "no", "maybe"] * 50
    with Path("rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([label] for label in ["a", *labels])
    assert read_columns("rows.csv", ["a"]) == {"a": labels}


@pytest.mark.parametrize("discrete", [[], ["tags"]])
@pytest.mark.parametrize("padding_count", [0, 200])
def test_column_of_lists_is_no_evidence_for_decimal_commas(discrete, padding_count):
    rows = [("1.125", "1")] * padding_count + [("1.125", '"1,2"'), ("2.250", '"3,4"')]

    def write_rows(delimiter):
        return write_file("".join(f"{x}{delimiter}{tags}\n" for x, tags in [("x", "tags"), *rows]))

    expected = [float(x) for x, _ in rows]
    assert read_columns(write_rows(","), discrete, ["x"])["x"] == expected
    for delimiter in "\t|":
        path = write_rows(delimiter)
        with pytest.raises(fb.DataError, match=r"'1\.125'.*decimal="):
            read_columns(path, discrete, ["x"])
        assert read_columns(fb.Csv(path, decimal="."), discrete, ["x"])["x"] == expected
    assert read_columns(write_rows(";"), discrete, ["x"])["x"][-2:] == [1125, 2250]
