"""The states and counts of discrete columns of every type and memory layout."""

import tracemalloc
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastbn as fb


def count_states(data, states=None, **options):
    """Return the states of the single node `a`, with their types, and their counts."""
    structure = fb.Structure("[a]", states={"a": states} if states else None)
    parts = data if isinstance(data, tuple) else [data]
    frames = (
        x if isinstance(x, fb.Coded | pd.DataFrame | pl.DataFrame) else {"a": x} for x in parts
    )
    node = fb.estimate(sum(fb.summarize(structure, x, **options) for x in frames))["a"]
    return repr(dict(zip(node.states, node.counts.tolist(), strict=True)))


class UnreadableColumn:
    def __getattr__(self, name):
        raise AssertionError("an unused column was read")


@pytest.mark.parametrize(
    "data",
    [
        {"junk": UnreadableColumn(), "b": [1, 1], "a": [0, 1]},
        pd.DataFrame({"junk": [object(), {}], "b": [1, 1], "a": [0, 1]}),
        pl.DataFrame(
            {"junk": pl.Series([object(), {}], dtype=pl.Object), "b": [1, 1], "a": [0, 1]}
        ),
        pa.table({"junk": [[1], []], "b": [1, 1], "a": [0, 1]}),
        np.array([(0.5, 1, 0), (0.5, 1, 1)], [("junk", "f8"), ("b", "i2"), ("a", "u1")]),
    ],
)
def test_unused_columns_are_ignored_in_any_order(data):
    assert_array_equal(fb.fit("[a][b|a]", data)["b"].counts, [[1], [1]])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"Rain": [1], "wind": [1]}, "no column 'rain'. The nearest names are 'Rain'"),
        (pd.DataFrame([[1, 2]], columns=["rain", "rain"]), "'rain' appears 2 times"),
        (pa.table([[1], [2]], names=["rain", "rain"]), "'rain' appears 2 times"),
        (np.zeros((3, 2)), r"not \(3, 2\)"),
        ({"rain": np.zeros((3, 2))}, "1-D array"),
        ({"rain": 3}, "1-D array"),
        (3, "Cannot read rows from a int"),
    ],
)
def test_data_of_the_wrong_shape(data, message):
    with pytest.raises(fb.DataError, match=message):
        fb.fit("[rain]", data)


def test_columns_of_different_lengths():
    with pytest.raises(fb.DataError, match="same length"):
        fb.fit("[a][b]", {"a": [1, 2], "b": [1]})


@pytest.mark.parametrize("labels", [[0, 5, 9], [-7, -1, 10], [2, 10, 2**40], [1, 2**63, 2**70]])
def test_integers_are_labels_in_numeric_order(labels):
    low, middle, high = labels
    assert count_states([high, low, middle, high]) == repr({low: 1, middle: 1, high: 2})


@pytest.mark.parametrize(
    "column",
    [
        np.array([0, 1, np.nan, 1]),
        np.array([0, 1, np.nan, 1], np.float16),
        [0, 1, None, 1],
        [0, 1.0, float("nan"), np.int8(1)],
        [Decimal("0.00"), Decimal(1), None, Decimal("1.0")],
        pa.array([Decimal("0.00"), Decimal(1), None, Decimal("1.0")]),
        pd.array([0, 1, None, 1], "Int64"),
        pd.Series([0, 1, pd.NA, 1], dtype=object, index=[9, 8, 7, 6]),
        pd.array([0, 1, None, 1], "Float32"),
        pd.array([0, 1, None, 1], "uint8[pyarrow]"),
        pd.arrays.SparseArray([0, 1, np.nan, 1]),
        np.ma.array([0, 1, 999_999, 1], mask=[0, 0, 1, 0]),
        pa.array([0, 1, None, 1]),
        pl.Series([0, 1, float("nan"), 1], dtype=pl.Float64),
    ],
)
def test_missing_values_in_numeric_columns(column):
    assert count_states(column) == count_states(column, 2) == "{0: 1, 1: 2}"


@pytest.mark.parametrize(
    "column",
    [
        [False, True, None, True],
        pd.array([False, True, None, True], "boolean"),
        np.ma.array([False, True, True, True], mask=[0, 0, 1, 0]),
        np.array([False, True, True]),
        pl.Series([False, True, None, True]),
    ],
)
def test_booleans_stay_booleans(column):
    assert count_states(column) == "{False: 1, True: 2}"


@pytest.mark.parametrize(
    "column",
    [
        np.array(["y", "x", "y"]),
        np.array([b"y", b"x", b"y"]),
        np.array(["y", "x", "y"], np.dtypes.StringDType()),
        np.array(["y", "x", np.nan, "y"], object),
        np.ma.array(["y", "x", "z", "y"], mask=[0, 0, 1, 0]),
        pa.array(["z", "y", "x", None, "y"], pa.large_string())[1:],
        pa.array(["z", "y", "x", None, "y"], pa.string_view())[1:],
        pa.chunked_array([["y"], [], ["x", None, "y"]], pa.string()),
        pa.DictionaryArray.from_arrays(
            pa.array([0, 3, 1, None, 2], "uint64"), ["y", None, "y", "x", "z"]
        ),
        pa.DictionaryArray.from_arrays([300, 301, 300], [*map(str, range(300)), "y", "x"]),
        pa.chunked_array(
            [
                pa.array(x).dictionary_encode(null_encoding="encode")
                for x in (["y", None], ["x", "y"])
            ]
        ),
        pl.DataFrame({"a": pl.Series(["y", "x", None, "y"], dtype=pl.Categorical)}),
    ],
)
def test_text_is_sorted_in_every_representation(column):
    assert count_states(column) == "{'x': 1, 'y': 2}"


def test_a_value_is_one_state_in_any_type():
    assert count_states(([200], np.array([200.0]), ["200", "404"])) == "{200: 3, 404: 1}"
    assert count_states((["TRUE"], [True, False])) == "{False: 1, True: 2}"
    assert count_states(([True], [0, 1])) == count_states(([0, 1], [True])) == "{0: 1, 1: 2}"
    assert count_states([200, 200.0], ["404", "200"]) == "{'404': 0, '200': 2}"
    assert count_states([True], ["FALSE", "TRUE"]) == "{'FALSE': 0, 'TRUE': 1}"
    assert count_states(["200"], [404, 200]) == "{404: 0, 200: 1}"
    assert count_states(["01", "1", "1.0"]) == "{'01': 1, '1': 1, '1.0': 1}"


@pytest.mark.parametrize("parts", [([1], ["x"]), ([1], ["01"]), ([1], ["1", "1.0"]), ([1, "x"],)])
def test_a_real_conflict_of_types(parts):
    with pytest.raises(fb.DataError, match="'a' has labels of different types"):
        count_states(parts)


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pa.table])
def test_fractions_list_the_columns_to_declare_continuous(form):
    with pytest.raises(fb.DataError, match=r"0\.37.*continuous=\['x', 'y'\]"):
        fb.fit("[a][x][y]", form({"a": [1.0], "x": [0.37], "y": np.array([2.5])}))


def test_fractions_are_labels_where_declared():
    assert count_states(np.array([0.1, 2], np.float32), [2, 0.1]) == "{2: 1, 0.1: 1}"
    assert count_states(pd.Categorical([0.5, 0.5])) == "{0.5: 2}"


@pytest.mark.parametrize("form", [list, pa.array, pl.Series, lambda x: np.array(x, "M8[D]")])
def test_dates_are_labels(form):
    days = [date(2020, 2, 1), date(2019, 12, 31)]
    assert count_states(form([*days, None])) == repr(dict.fromkeys(sorted(days), 1))


@pytest.mark.parametrize(
    "column",
    [
        [date(2020, 1, 1), datetime(2020, 1, 1, 12)],
        np.array(["2020-01-01T12"], "M8[ns]"),
        pd.Series(pd.to_datetime(["2020-01-01"], utc=True)),
        np.array([1], "m8[ns]"),
        np.array([1j]),
        [[1], [2]],
        pa.array([[1], [2]]),
        np.array([np.inf]),
    ],
)
def test_values_that_are_not_labels(column):
    with pytest.raises(fb.DataError, match="'a'"):
        count_states(column)


@pytest.mark.parametrize("states", [["no", "yes"], ["TRUE", "FALSE"]])
def test_positions_need_coded(states):
    with pytest.raises(fb.DataError, match="Coded"):
        count_states(np.array([0, 1], np.uint8), states)
    assert count_states(fb.Coded({"a": [0, 1, 1, -1]}), states) == repr(
        {states[0]: 1, states[1]: 2}
    )


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u8", "f8"])
@pytest.mark.parametrize("coded", [False, True])
@pytest.mark.parametrize("invalid", [2, -1, -2])
def test_a_value_outside_the_states(dtype, coded, invalid):
    column = np.append(np.arange(70_000) % 2, invalid).astype(dtype)
    data = fb.Coded({"a": column}) if coded else {"a": column}
    structure, is_missing = fb.Structure("[a]", states={"a": 2}), coded and column[-1] == -1
    if not is_missing:
        with pytest.raises(fb.DataError, match=f"'a' has {int(column[-1])} in row 70000.*unknown="):
            fb.fit(structure, data)
    network = fb.fit(structure, data, unknown="missing")
    assert_array_equal(network["a"].counts, [35_000, 35_000])
    assert network.report.skipped == ({} if is_missing else {"a": 1})


@pytest.mark.parametrize("row", [600, 50_001, 99_000])
@pytest.mark.parametrize("label", [2, 100, -1])
def test_a_rare_label_outside_the_sample(row, label):
    column = (np.arange(100_000) % 2).astype(np.int8)
    column[row] = label
    assert count_states(column) == repr(
        dict(zip(*(x.tolist() for x in np.unique_counts(column)), strict=True))
    )


def test_a_declared_state_that_never_occurs_is_kept():
    structure = fb.Structure("[a][b|a]", states={"a": ["z", "x"]})
    data = {"a": ["x", "x"], "b": [0, 1]}
    assert_array_equal(fb.fit(structure, data)["a"].table, [0, 1])
    assert_array_equal(fb.fit(structure, data, prior=fb.Dirichlet(1))["a"].table, [0.25, 0.75])
    assert fb.fit(structure, data).report.unseen == {"b": [("z",)]}


def test_categories_keep_their_order_while_all_batches_agree():
    first = pd.Categorical(["low"], ["low", "mid", "high"])
    enum = pl.DataFrame({"a": pl.Series(["low"], dtype=pl.Enum(["low", "mid", "high"]))})
    assert count_states(first) == count_states(enum) == "{'low': 1, 'mid': 0, 'high': 0}"
    shorter, other = (pd.Categorical(["high"], x) for x in (["low", "high"], ["high", "low"]))
    assert count_states((shorter, first)) == "{'low': 1, 'mid': 0, 'high': 1}"
    assert (
        count_states((first, other))
        == count_states((other, first))
        == "{'high': 1, 'low': 1, 'mid': 0}"
    )
    assert count_states((first, ["new"])) == "{'high': 0, 'low': 1, 'mid': 0, 'new': 1}"
    assert count_states(first, ["high", "low"]) == "{'high': 0, 'low': 1}"
    assert count_states(pd.cut([1, 7], [0, 5, 10])) == "{'(0, 5]': 1, '(5, 10]': 1}"


def test_an_update_equals_a_refit():
    network = fb.fit("[A][B|A]", {"A": [0] * 9 + [1], "B": [0] * 9 + [1]})
    assert network.update({"A": [1], "B": [0]})["B"].probability(0, given={"A": 1}) == 0.5
    assert network.update({"A": [-1], "B": [0]})["B"].counts.tolist() == [[1, 0], [9, 0], [0, 1]]
    assert network["B"].probability(0, given={"A": 1}) == 0


def test_a_missing_value_drops_a_row_only_from_families_that_contain_it():
    network = fb.fit("[A][B|A]", {"A": [0, 0, 1, 1, None], "B": [0, None, 1, 0, 1]})
    assert network["A"].probability(0) == 0.5
    assert (network.report.rows, network.statistics.rows) == ({"A": 4, "B": 3}, 5)


@pytest.mark.parametrize("size", [127, 128, 256, 300, 70_000])
@pytest.mark.parametrize("form", [np.array, pd.Categorical, lambda x: pa.array(x).cast("string")])
@pytest.mark.filterwarnings("ignore:.* is a discrete node with:fastbn.FitWarning")
def test_many_states(size, form):
    labels = np.arange(3 * size) % size
    network = fb.fit("[a][b|a]", {"a": form(labels), "b": np.arange(3 * size) // size > 0})
    assert_array_equal(network["b"].counts, [[1, 2]] * size)


def copy_unaligned(matrix):
    return np.frombuffer(b"\0" + matrix.tobytes(), matrix.dtype, offset=1).reshape(matrix.shape)


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda x: np.repeat(np.repeat(x, 2, 0), 3, 1)[::2, ::3],
    "inset": lambda x: np.pad(x, 2)[2:-2, 2:-2],
    "reversed": lambda x: x[::-1],
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "unaligned": copy_unaligned,
    "masked": np.ma.array,
    "views": lambda x: dict(zip("abc", x.T, strict=True)),
    "frame": lambda x: pd.DataFrame(x, columns=[*"abc"], copy=False),
}


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u4", "i8", "f4"])
@pytest.mark.parametrize("layout", [*LAYOUTS, "mapped"])
def test_any_layout_in_memory(layout, dtype, tmp_path):
    matrix = np.random.default_rng(0).integers(3, size=(3001, 3)).astype(dtype)
    expected = np.histogramdd(matrix, 3)[0]
    matrix.setflags(write=False)
    np.save(tmp_path / "rows.npy", matrix)
    data = LAYOUTS.get(layout, lambda _: np.load(tmp_path / "rows.npy", "r"))(matrix)
    assert_array_equal(fb.fit("[a][b][c|a:b]", data)["c"].counts, expected)


@pytest.mark.parametrize(
    "empty", [[], np.array([], int), pa.array([], "string"), pd.Categorical([])]
)
def test_no_rows(empty):
    structure = fb.Structure("[a]", states={"a": ["x", "y"]})
    assert fb.summarize("[a]", {"a": empty}).rows == 0
    assert count_states((empty, ["x"])) == "{'x': 1}"
    assert_array_equal(
        fb.fit(structure, {"a": empty}, prior=fb.Dirichlet({"a": [1, 3]}))["a"].table, [0.25, 0.75]
    )
    with pytest.raises(fb.DataError, match="no rows"):
        fb.fit(structure, {"a": empty})
    with pytest.raises(fb.DataError, match="declare their states"):
        fb.fit("[a]", {"a": empty}, prior=fb.BDeu(1))


def test_one_row_and_one_state():
    assert fb.fit("[a][b|a]", {"a": ["x"], "b": [7]})["b"].table.tolist() == [[1]]


def test_a_cell_count_may_exceed_32_bits():
    rows = 2**32 + 5
    assert count_states(np.broadcast_to(np.uint8(1), rows), 2) == repr({0: 0, 1: rows})


@pytest.mark.parametrize("form", [np.array, list, pd.Series, pl.Series, pa.array])
def test_weights_are_frequencies(form):
    assert count_states(["x", "y", "x"], weights=form([2, 1, 3])) == "{'x': 5.0, 'y': 1.0}"


def test_negative_zero_is_a_valid_weight():
    assert count_states(["x", "y"], weights=[2, -0.0]) == "{'x': 2.0}"


@pytest.mark.parametrize("absent", [9, 0.37, "z"])
@pytest.mark.parametrize("states", [None, [1, 2]])
def test_a_row_of_weight_zero_is_as_if_absent(absent, states):
    frame = pd.DataFrame({"a": [1, absent, 2], "n": [1, 0, 3]})
    assert count_states(frame, states, weights="n") == "{1: 1.0, 2: 3.0}"
    assert not fb.fit(
        fb.Structure("[a]", states={"a": 3}), frame, weights="n", unknown="missing"
    ).report.skipped


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "row 1 is -1"),
        ([np.nan, 1], "row 0 is nan"),
        ([1, None], "row 1 is nan"),
        ([1, np.inf], "row 1 is inf"),
        ([1e308, 1e308], "too large"),
        ([1], "length of 1"),
        ([1, 1, 1], "length of 3"),
        (["x", "y"], "must hold numbers"),
        ("n", "no column 'n'"),
        (2.0, "a column's name, or an array"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(fb.DataError, match=message):
        count_states([0, 0], weights=weights)


@pytest.mark.parametrize("order", "CF")
def test_the_input_is_neither_copied_nor_changed(order):
    matrix = np.ones((4_000_000, 10), np.int32, order)
    tracemalloc.start()
    fb.fit({node: [] for node in range(10)}, matrix, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 4
    assert matrix.all()


@pytest.mark.parametrize("states", [None, ["x", "y"], ["y", "x", "z"]])
@pytest.mark.parametrize(("unused", "dtype"), [(1, np.int8), (1, np.int32), (300, np.int32)])
def test_a_long_arrow_dictionary_in_one_chunk(states, unused, dtype):
    indices = (np.arange(60_001) % 3 == 0).astype(dtype)
    column = pa.DictionaryArray.from_arrays(indices, ["y", "x", *map(str, range(unused))])[1:]
    structure = fb.Structure("[a]", states={"a": states} if states else None)
    node = fb.fit(structure, pa.table({"a": column}))["a"]
    assert node.states == tuple(states or "xy")
    assert [node.counts[node.states.index(x)] for x in "xy"] == [20_000, 40_000]


@pytest.mark.parametrize("type_name", ["string", "large_string"])
def test_an_empty_chunk_may_lack_offsets(type_name):
    empty = pa.Array.from_buffers(pa.type_for_alias(type_name), 0, [None, None, pa.py_buffer(b"")])
    column = pa.chunked_array([empty, pa.array([None, "x", "y"] * 30_000, type_name)])
    assert fb.fit("[a]", {"a": column})["a"].counts.tolist() == [30_000, 30_000]


def test_sparse_pandas_columns_are_read_as_the_dense_ones():
    generator = np.random.default_rng(0)
    codes = generator.integers(3, size=5000)
    frame = pd.DataFrame(
        {
            "id": np.arange(5000) // 10,
            "flag": codes == 0,
            "code": np.where(generator.random(5000) < 0.5, np.nan, codes),
            "size": np.where(codes, generator.normal(size=5000), 0),
            "weight": generator.integers(3, size=5000),
        }
    )
    sparse = frame.apply(pd.arrays.SparseArray)
    assert all(isinstance(x, pd.SparseDtype) for x in sparse.dtypes)
    structure = fb.Structure("[flag][code|flag][size]", continuous=["size"])
    actual, expected = (fb.fit(structure, x, weights="weight") for x in (sparse, frame))
    assert np.array_equal(actual["code"].counts, expected["code"].counts)
    assert actual["size"].variance == pytest.approx(expected["size"].variance)
    assert expected.impute(sparse, keep="id").equals(expected.impute(frame, keep="id"))
