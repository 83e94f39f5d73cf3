"""In-memory data reaches the kernels without Python for each column, however it is chunked."""

from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from fastbn.data.options import ScanOptions
from fastbn.data.sources import arrow_table, partitioning
from fastbn.execution.dataset import open_dataset
from fastbn.statistics.reducers import compute_tables
from tests.call_counts import count_calls

LABELS = ["low", "mid", "high"]


def to_dictionaries(matrix):
    return {str(i): pa.DictionaryArray.from_arrays(x, LABELS) for i, x in enumerate(matrix.T)}


def to_strings(matrix):
    return {name: x.cast(pa.string()) for name, x in to_dictionaries(matrix).items()}


def to_columns(matrix):
    return {str(index): column.copy() for index, column in enumerate(matrix.T)}


FORMS = {
    "row-major": (fb.Coded, LABELS),
    "dict": (to_columns, None),
    "declared integers": (to_columns, [2, 1, 0]),
    "Arrow dictionaries": (lambda x: pa.record_batch(to_dictionaries(x)), LABELS[::-1]),
    "Arrow strings": (lambda x: pa.record_batch(to_strings(x)), None),
    "Arrow floats": (lambda x: pa.record_batch(to_columns(x / 2)), "continuous"),
    "chunks": (lambda x: pa.table(pa.table(to_dictionaries(x)).to_reader(20)), LABELS),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_calls_of_a_pass_do_not_grow_with_the_nodes(form, is_weighted):
    convert, states = FORMS[form]
    weights = np.ones(400) if is_weighted else None

    def count_summary_calls(node_count):
        names = [*map(str, range(node_count))]
        parents = {name: names[index - 1 : index] for index, name in enumerate(names)}
        if states == "continuous":
            structure = fb.Structure(parents, continuous=True)
        else:
            structure = fb.Structure(parents, states=states and dict.fromkeys(names, states))
        data = convert(np.random.default_rng(0).integers(3, size=(400, node_count), dtype=np.int8))
        dataset = open_dataset(data, structure.scan_schema, ScanOptions(weights=weights))
        return count_calls(lambda: compute_tables(dataset, structure.layout))

    assert count_summary_calls(5) == count_summary_calls(50)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(partitioning, "MAX_ROWS", 1024)
    monkeypatch.setattr(arrow_table, "MAX_EXPORTED_CHUNKS", 16)


def split_column(column, bounds):
    return pa.chunked_array([column[start:stop] for start, stop in pairwise(bounds)])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    "second_bounds",
    [range(0, 6001, 100), range(0, 6001, 75), [*range(0, 3000, 100), 6000], [0, 0, 6000]],
)
def test_the_chunks_of_columns_need_not_line_up(second_bounds):
    generator = np.random.default_rng(0)
    codes, values = generator.integers(3, size=6000, dtype=np.int8), generator.normal(size=6000)
    first = pa.DictionaryArray.from_arrays(codes, LABELS)
    table = pa.table(
        {
            "a": split_column(first, range(0, 6001, 100)),
            "b": split_column(pa.array(values), second_bounds),
        }
    )
    structure = fb.Structure("[a][b|a]", states={"a": LABELS}, continuous="b")
    one, three = (fb.fit(structure, table, threads=threads) for threads in (1, 3))
    assert_array_equal(one["a"].counts, np.bincount(codes))
    assert_allclose(one["b"].intercept, [values[codes == code].mean() for code in range(3)])
    assert_array_equal(one["b"].intercept, three["b"].intercept)


@pytest.mark.usefixtures("small_blocks")
def test_an_invalid_cell_of_a_chunked_table_is_named():
    codes = np.zeros(6000, np.int8)
    codes[4321] = 7
    table = pa.table({"a": split_column(pa.array(codes), range(0, 6001, 100))})
    with pytest.raises(fb.DataError, match="has 7 in row 4321"):
        fb.fit(fb.Structure("[a]", states={"a": [0, 1]}), table)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(LABELS)])
def test_a_polars_frame_keeps_its_chunks(dtype):
    generator = np.random.default_rng(0)
    codes, values = generator.integers(3, size=(4, 1500)), generator.normal(size=(4, 1500))
    parts = [
        pl.DataFrame({"a": pl.Series(LABELS).cast(dtype).gather(part_codes), "b": part_values})
        for part_codes, part_values in zip(codes, values, strict=True)
    ]
    frame = pl.concat(parts, rechunk=False)
    network = fb.fit(fb.Structure("[a][b|a]", states={"a": LABELS}, continuous="b"), frame)
    assert frame.n_chunks("all") == [4, 4]
    assert_array_equal(network["a"].counts, np.bincount(codes.ravel()))
    assert_allclose(network["b"].intercept, [values[codes == code].mean() for code in range(3)])
