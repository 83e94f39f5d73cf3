"""The native block encoder against the validating encoder and against the generated values."""

import pickle
from collections import ChainMap
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastbn as fb
from fastbn.data.batch import Block, Codes
from fastbn.data.domain import Domain
from fastbn.data.encoding.block import encode_block, run_kernel
from fastbn.data.encoding.discrete import encode_discrete
from fastbn.data.levels import Levels
from fastbn.data.schema import ScanSchema
from fastbn.data.views import ArrowColumns, ColumnSlices, get_column_layers
from fastbn.statistics.layout import Layout
from fastbn.statistics.tabulate import tabulate_batch

TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]
STRING_TYPES = [pa.string(), pa.large_string(), pa.string_view()]
NUMBER_SETS = [
    (0, 1, 2),
    (1, 2, 5),
    (-1, 0, 1),
    (-100, 100),
    (0, 126),
    (0, 127, 255),
    (2020, 2021, 2024),
    tuple(range(40)),
    tuple(range(200)),
    (0, 2**31 + 1),
]
LAYOUTS = ["array", "strided", "reversed", "unaligned", "masked", "arrow", "chunks", "dictionary"]

seeds = st.integers(0, 2**32 - 1)
row_counts = st.sampled_from([1, 2, 17, 64, 300, 1031, 17_000])


def split_chunks(array, generator):
    bounds = [0, *sorted(generator.integers(len(array) + 1, size=3)), len(array)]
    return [array[start:stop] for start, stop in pairwise(bounds)]


def store_numbers(values, mask, layout, generator):
    """Return a column of `values`, and the mask of its nulls, which only some layouts have."""
    no_mask = np.zeros(len(values), bool)
    match layout:
        case "array":
            return values, no_mask
        case "strided":
            return np.repeat(values, 3)[1::3], no_mask
        case "reversed":
            return values[::-1].copy()[::-1], no_mask
        case "unaligned":
            return np.frombuffer(b"." + values.tobytes(), values.dtype, offset=1), no_mask
        case "masked":
            return np.ma.array(values, mask=mask), mask
    array = pa.array(np.r_[values[:1], values], mask=np.r_[False, mask])[1:]
    if layout == "arrow":
        return array, mask
    chunks = split_chunks(array, generator)
    if layout == "dictionary":
        chunks = [chunk.dictionary_encode() for chunk in chunks]
    return pa.chunked_array(chunks), mask


def store_columns(column, row_count, container):
    """Return a block in which `column` is "x"."""
    if container == "table" and hasattr(column, "null_count"):
        return Block(row_count, ArrowColumns(pa.table({"y": column, "z": column}), {"x": 1}))
    if container == "slices":
        return Block(row_count, ChainMap({}, ColumnSlices({"x": column}, 0, row_count)))
    return Block(row_count, {"x": column})


def get_remaining_columns(block, schema, validate=True):
    layers = get_column_layers(block.columns)
    return schema.column_plan.encode_columns(layers, block.row_count, (), validate)[3]


def decode_labels(codes):
    labels = [*codes.levels.labels, None]
    assert not len(codes.values) or -1 <= codes.values.min() <= codes.values.max() < len(labels) - 1
    return [labels[code] for code in codes.values.tolist()]


def decode_validated(batch):
    """A kernel that validates its input, as every kernel of `run_kernel` must."""
    tabulate_batch(Layout(["x"], [], [["x"]]), batch)
    return decode_labels(batch.codes[0])


def capture_outcome(function):
    try:
        return function()
    except fb.DataError as error:
        return str(error)


def assert_encoders_agree(block, schema):
    """Return the labels of the rows, or the error message."""
    expected = capture_outcome(lambda: decode_labels(encode_discrete(block, "x", schema)[0]))
    assert capture_outcome(lambda: decode_labels(encode_block(block, schema).codes[0])) == expected
    assert capture_outcome(lambda: run_kernel(decode_validated, block, schema)) == expected
    return expected


@settings(max_examples=400)
@given(
    seeds,
    row_counts,
    st.sampled_from(TYPES),
    st.sampled_from(NUMBER_SETS),
    st.sampled_from(LAYOUTS),
    st.sampled_from(["dict", "table", "slices"]),
    st.sampled_from([None, "equal", "reversed", "range"]),
    st.booleans(),
    st.sampled_from([None, None, -2, -1, 3, 127, 255, 2**32 + 1]),
)
def test_numbers_as_labels(seed, rows, dtype, numbers, layout, container, declared, coded, outlier):
    generator = np.random.default_rng(seed)
    values = generator.choice(numbers, rows)
    if outlier is not None:
        values[rows // 5] = outlier
    values = values.astype(dtype)
    mask = generator.random(rows) < generator.choice([0, 0.3])
    column, mask = store_numbers(values, mask, layout, generator)
    states = {"equal": numbers, "reversed": numbers[::-1], "range": (*range(len(numbers)),)}
    schema = ScanSchema({"x": declared and Domain(states[declared])}, coded=coded)
    labels = assert_encoders_agree(store_columns(column, rows, container), schema)
    if not coded and isinstance(labels, list):
        assert labels == np.ma.array(values, mask=mask).tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [*TYPES, "?"])
def test_valid_numbers_need_no_fallback(layout, dtype):
    generator = np.random.default_rng(0)
    values = generator.integers(2, size=100).astype(dtype)
    column, mask = store_numbers(values, generator.random(100) < 0.2, layout, generator)
    block = Block(100, {"x": column})
    is_supported = not (dtype == "?" and layout == "dictionary")
    for domain in None, Domain((0, 1)), Domain((1, 0, 3)):
        schema = ScanSchema({"x": domain})
        assert assert_encoders_agree(block, schema) == np.ma.array(values, mask=mask).tolist()
        assert get_remaining_columns(block, schema) == ([] if is_supported else [0])


@settings(max_examples=200)
@given(
    seeds,
    row_counts,
    st.sampled_from([1, 5, 100, 127, 128, 300]),
    st.sampled_from(STRING_TYPES),
    st.sampled_from([None, "i1", "u1", "i2", "i4", "u4", "i8"]),
    st.sampled_from(["one", "shared", "separate"]),
    st.sampled_from([None, "equal", "reversed", "incomplete"]),
    st.booleans(),
)
def test_strings(seed, rows, size, string_type, index_type, chunking, declared, ordered):
    generator = np.random.default_rng(seed)
    labels = tuple(f"{'long label ' * (code % 3)}{code}" for code in range(size))
    indices = generator.integers(size, size=rows)
    mask = generator.random(rows) < generator.choice([0, 0.3])
    expected = [None if null else labels[index] for index, null in zip(indices, mask, strict=True)]
    array = pa.array(expected, string_type)
    if index_type and size <= np.iinfo(index_type).max:
        index_array = pa.array(indices.astype(index_type), mask=mask)
        dictionary = pa.array(labels, string_type)
        array = pa.DictionaryArray.from_arrays(index_array, dictionary, ordered=ordered)
    chunks = [array] if chunking == "one" else split_chunks(array, generator)
    if chunking == "separate":
        chunks = [pa.array(x.to_pylist(), pa.string()).dictionary_encode() for x in chunks]
    states = {"equal": labels, "reversed": labels[::-1], "incomplete": (*labels[1:], "other")}
    schema = ScanSchema({"x": declared and Domain(states[declared])})
    block = store_columns(pa.chunked_array(chunks), rows, generator.choice(["dict", "table"]))
    actual = assert_encoders_agree(block, schema)
    if declared == "incomplete" and labels[0] in expected:
        assert f"has '0' in row {expected.index(labels[0])}" in actual
        return
    assert actual == expected
    if size <= 127 and declared != "incomplete":
        assert not get_remaining_columns(block, schema)
        levels = encode_block(block, schema).codes[0].levels
        assert levels.orders == encode_discrete(block, "x", schema)[0].levels.orders


@pytest.mark.parametrize("index", [-2, 2, 3, 127])
@pytest.mark.parametrize("states", [None, ("a", "b"), ("b", "a"), ("a", "b", "c", "d")])
@pytest.mark.parametrize("chunk_count", [1, 2])
def test_an_index_outside_its_dictionary_is_rejected(index, states, chunk_count):
    indices = pa.array([0, 1, index], pa.int8())
    first = pa.DictionaryArray.from_arrays(indices, ["a", "b"], safe=False)
    second = pa.DictionaryArray.from_arrays(indices[:2], ["c", "d"] if not states else ["a", "b"])
    column = pa.chunked_array([first, second][:chunk_count])
    schema = ScanSchema({"x": states and Domain(states)})
    with pytest.raises(fb.DataError, match="outside its dictionary"):
        run_kernel(decode_validated, Block(len(column), {"x": column}), schema)


@given(seeds, row_counts, st.sampled_from([3, 127, 200]), st.booleans(), st.booleans())
def test_categorical_codes(seed, rows, size, is_declared, is_valid):
    generator = np.random.default_rng(seed)
    labels = tuple(map(str, range(size)))
    codes = generator.integers(-1, size, rows).astype(np.int8 if size < 127 else np.int16)
    if not is_valid:
        codes[rows // 5] = generator.choice([-2, size])
    domain = Domain(tuple(generator.permutation(labels).tolist())) if is_declared else None
    block = Block(rows, {"x": Codes(codes, Levels.from_declared(labels))})
    actual = assert_encoders_agree(block, ScanSchema({"x": domain}))
    if is_valid:
        assert actual == [[*labels, None][code] for code in codes]
    else:
        assert "outside its categories" in actual


@settings(max_examples=150)
@given(seeds, row_counts, st.sampled_from([*TYPES, "?"]), st.sampled_from(LAYOUTS), st.booleans())
def test_continuous_values(seed, rows, dtype, layout, in_table):
    generator = np.random.default_rng(seed)
    values = (generator.random(rows) * 100).astype(dtype)
    column, mask = store_numbers(values, generator.random(rows) < 0.2, layout, generator)
    block = store_columns(column, rows, "table" if in_table else "dict")
    schema = ScanSchema({}, ("x",))
    [actual] = encode_block(block, schema).values
    assert_array_equal(actual, np.where(mask, np.nan, values))
    if layout != "dictionary" and dtype != "?":
        assert actual.dtype == ("f4" if dtype == "f4" else "f8")
        assert not get_remaining_columns(block, schema)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("layout", LAYOUTS[:-1])
def test_an_infinite_value_is_reported(dtype, layout):
    values = np.ones(100, dtype)
    values[70] = -np.inf
    column, _ = store_numbers(values, values == 0, layout, np.random.default_rng(0))
    with pytest.raises(fb.DataError, match="-inf in row 70"):
        encode_block(Block(100, {"x": column}), ScanSchema({}, ("x",)))


@settings(max_examples=120)
@given(
    seeds, row_counts, st.integers(1, 70), st.sampled_from(TYPES), st.sampled_from([4, 120, 127])
)
def test_row_major_matrices(seed, rows, width, dtype, size):
    generator = np.random.default_rng(seed)
    rows = min(rows, 40_000 // width)
    matrix = generator.integers(size + 1, size=(rows + 3, width)).astype(dtype)
    names = generator.permutation(width)[: generator.integers(1, width + 1)].tolist()
    continuous = tuple(names[: generator.choice([0, 1, len(names)])])
    schema = ScanSchema(dict.fromkeys(names[len(continuous) :]), continuous)
    columns = {name: matrix[:, name] for name in names}
    batch = encode_block(Block(rows, ColumnSlices(columns, 3, rows + 3)), schema)
    for name, codes in zip(schema.discrete, batch.codes, strict=True):
        assert_array_equal(np.array(codes.levels.labels)[codes.values], matrix[3:, name])
    for name, values in zip(continuous, batch.values, strict=True):
        assert_array_equal(values, matrix[3:, name])


def test_the_end_of_a_column_longer_than_a_batch(tmp_path):
    column = np.memmap(tmp_path / "sparse", np.int16, "w+", shape=2**31 + 2)
    column[-2:] = 5, -1
    block = Block(3, ColumnSlices({"x": column}, 2**31 - 1, len(column)))
    assert decode_labels(encode_block(block, ScanSchema({"x": None})).codes[0]) == [0, 5, -1]


def test_a_batch_keeps_only_the_arrow_arrays_that_it_views():
    before = pa.total_allocated_bytes()
    table = pa.table({"x": ["a", "bc"] * 50_000, "y": [0.5] * 100_000})
    block = Block(len(table), ArrowColumns(table, {"x": 0, "y": 1}))
    batch = encode_block(block, ScanSchema({"x": None}, ("y",)))
    del table, block
    assert 800_000 <= pa.total_allocated_bytes() - before < 850_000
    copy = pickle.loads(pickle.dumps(batch))
    assert decode_labels(copy.codes[0])[-2:] == ["a", "bc"]
    assert copy.values[0].sum() == 50_000
    del batch
    assert pa.total_allocated_bytes() <= before
