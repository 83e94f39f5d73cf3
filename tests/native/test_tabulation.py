"""The native call that tabulates a block in slices, against the validating path and NumPy."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from fastbn._native.tabulation import BlockTabulator
from fastbn.data.batch import Block
from fastbn.data.encoding.block import encode_block, run_kernel
from fastbn.data.options import ScanOptions
from fastbn.data.sources import partitioning
from fastbn.execution.dataset import open_dataset
from fastbn.statistics import block_tables
from fastbn.statistics.block_tables import BlockRejectedError, tabulate_block, tabulate_large_block
from fastbn.statistics.moments import MomentArray
from fastbn.statistics.reducers import TableReducer
from fastbn.statistics.tabulate import tabulate_batch

LABELS = ["low", "middle", "a label that is longer than a hash key", "high"]
GRAPH = "[a][b|a][x|a][y|b:x]"


@pytest.fixture(scope="module", autouse=True)
def small_slices():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(partitioning, "MAX_ROWS", 1024)
        monkeypatch.setattr(block_tables, "MAX_THREAD_SLICES", 2)
        yield


def split_array(generator, array):
    """Return `array` in chunks of random lengths, of which some are slices and some are copies."""
    bounds = [0, *np.sort(generator.integers(len(array), size=generator.integers(40))), len(array)]
    return pa.chunked_array(
        [
            array[start:stop] if generator.random() < 0.7 else array.take(np.arange(start, stop))
            for start, stop in pairwise(bounds)
        ]
    )


def draw_rows(generator, form, row_count, is_incomplete):
    """Return the data, and the states that it may declare."""
    codes = generator.integers(3, size=(2, row_count), dtype=np.int8)
    codes[1, generator.integers(row_count)] = 3  # Only one slice has this label.
    values = generator.normal(50, 2, size=(2, row_count))
    weights = generator.integers(4, size=row_count) / 2
    weights = weights.astype(generator.choice(["f4", "f8"]))
    columns = dict(zip("abxyw", [*codes, *values, weights], strict=True))
    masks = {name: generator.random(row_count) < 0.1 * is_incomplete for name in "abxy"}
    if form == "arrays":
        return columns, range(4)
    if form == "masked":
        return {x: np.ma.array(columns[x], mask=masks.get(x, False)) for x in columns}, range(4)
    if form == "row-major":
        return dict(zip(columns, np.column_stack([*columns.values()]).T, strict=True)), range(4)
    arrays = {name: pa.array(column, mask=masks.get(name)) for name, column in columns.items()}
    arrays["a"] = pa.DictionaryArray.from_arrays(arrays["a"], LABELS)
    arrays["b"] = pa.array(LABELS).take(arrays["b"])
    if form == "batch":
        return pa.record_batch(arrays), LABELS
    chunks = {name: split_array(generator, array) for name, array in arrays.items()}
    return (pa.table(chunks) if form == "table" else chunks), LABELS


def tabulate_in_slices(structure, data, **options):
    """Return the native tables, or None for a rejected block."""
    scan = open_dataset(data, structure.scan_schema, ScanOptions(**options)).open_scan()
    reducer = TableReducer(structure.layout, None, in_place=True)
    tables = scan.reduce_large_blocks(reducer.reduce_large_blocks, progress=False)
    return tables and tables.resolve_states()


def compute_scatter(cells, value_count):
    """Return what two equal sets of moments share, whatever the signs in their factors."""
    cells = cells.reshape(-1, MomentArray.get_cell_width(value_count))
    factors = cells[:, 2 + 2 * value_count :].reshape(-1, value_count, value_count)
    scatter = (factors.mT @ factors).reshape(len(cells), -1)
    return np.hstack([cells[:, : 2 + value_count], scatter])


@settings(max_examples=60)
@given(
    st.integers(0, 2**32),
    st.sampled_from(["arrays", "masked", "row-major", "batch", "table", "chunked columns"]),
    st.sampled_from([300, 1025, 9000]),
    st.booleans(),
    st.booleans(),
    st.sampled_from([None, "w"]),
)
def test_slices_equal_the_validating_path(seed, form, row_count, is_declared, has_nulls, weights):
    data, states = draw_rows(np.random.default_rng(seed), form, row_count, has_nulls)
    declared = dict.fromkeys("ab", states) if is_declared else None
    structure = fb.Structure(GRAPH, states=declared, continuous=["x", "y"])
    block = Block(row_count, {name: data[name] for name in "abxyw"})
    batch = encode_block(block, structure.scan_schema._replace(weights=weights))
    expected = tabulate_batch(structure.layout, batch).resolve_states()

    actual, threaded = (
        tabulate_in_slices(structure, data, weights=weights, threads=threads) for threads in (1, 3)
    )
    assert actual.cells.tobytes() == threaded.cells.tobytes()
    assert actual.columns.residuals.tobytes() == threaded.columns.residuals.tobytes()
    assert [x.labels for x in actual.levels] == [x.labels for x in expected.levels]
    assert (actual.row_count, actual.weighted) == (row_count, weights is not None)
    assert_array_equal(actual.epsilons, expected.epsilons)
    assert actual.columns[:2] == expected.columns[:2]
    pairs = [(actual.columns.moments, expected.columns.moments, 1)]
    for index, family in enumerate(structure.layout.families):
        pairs += [
            (actual.get_flat_cells(index), expected.get_flat_cells(index), len(family.values))
        ]
    for actual_cells, expected_cells, value_count in pairs:
        if value_count:
            actual_cells = compute_scatter(actual_cells, value_count)
            expected_cells = compute_scatter(expected_cells, value_count)
        assert_allclose(actual_cells, expected_cells, rtol=1e-9, atol=1e-8)


@pytest.mark.parametrize("form", ["arrays", "masked", "table"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_one_slice_has_the_bits_of_run_kernel(form, weights):
    data, _ = draw_rows(np.random.default_rng(1), form, 3000, is_incomplete=True)
    structure = fb.Structure(GRAPH, continuous=["x", "y"])
    schema, layout = structure.scan_schema._replace(weights=weights), structure.layout
    block = Block(3000, {name: data[name] for name in "abxyw"})
    actual = tabulate_block(layout, block, schema)
    expected = run_kernel(lambda batch: tabulate_batch(layout, batch), block, schema)
    assert actual.levels == expected.levels
    assert_array_equal(actual.cells, expected.cells)
    assert_array_equal(actual.columns.moments, expected.columns.moments)
    assert_array_equal(actual.columns.residuals, expected.columns.residuals)


def test_slices_of_one_buffer_keep_their_own_dictionaries():
    indices = pa.array(np.arange(4000, dtype=np.int8) % 2)
    chunks = [
        pa.DictionaryArray.from_arrays(indices[:1500], ["low", "high"]),
        pa.DictionaryArray.from_arrays(indices[1500:], ["middle", "low"]),
    ]
    structure = fb.Structure("[a]", states={"a": ["low", "middle", "high"]})
    tables = tabulate_in_slices(structure, pa.table({"a": pa.chunked_array(chunks)}))
    assert tables.get_flat_cells(0).tolist() == [2000, 1250, 750]


def test_a_label_that_the_sample_misses_is_counted():
    codes = np.zeros(100_000, np.int8)
    codes[::2], codes[55_555] = 1, 2
    structure = fb.Structure("[a]")
    tables = tabulate_block(structure.layout, Block(100_000, {"a": codes}), structure.scan_schema)
    assert_array_equal(tables.get_flat_cells(0), np.bincount(codes))


def test_an_outlier_in_any_slice_is_the_largest_residual():
    values = np.random.default_rng(0).normal(size=9000)
    values[5000] = 1000
    tables = tabulate_in_slices(fb.Structure("[x]", continuous=True), {"x": values}, threads=2)
    assert tables.columns.summarize_residuals([0]).max_square == pytest.approx(1e6, rel=0.01)


@pytest.mark.parametrize(
    ("name", "value"),
    [("a", 4), ("a", -1), ("y", np.inf), ("w", -1), ("w", np.nan), ("w", np.inf)],
)
@pytest.mark.parametrize("row", [0, 8999])
def test_an_invalid_cell_rejects_the_block_and_is_named(name, value, row):
    data, states = draw_rows(np.random.default_rng(0), "arrays", 9000, is_incomplete=False)
    data["w"][row] = 1
    data[name][row] = value
    structure = fb.Structure(GRAPH, states=dict.fromkeys("ab", states), continuous=["x", "y"])
    assert tabulate_in_slices(structure, data, weights="w", threads=3) is None
    with pytest.raises(fb.DataError, match=f"row {row}"):
        fb.fit(structure, data, weights="w", threads=3)


def test_a_sparse_table_rejects_the_block():
    structure, codes = fb.Structure("[a][b|a]"), np.arange(3000)
    with pytest.raises(BlockRejectedError):
        tabulate_block(
            structure.layout, Block(3000, {"a": codes, "b": codes}), structure.scan_schema
        )


def test_progress_covers_each_row_once():
    structure, counts = fb.Structure("[a]", states={"a": [0, 1]}), []
    block = Block(9000, {"a": np.ones(9000, np.int8)})
    (tables,) = tabulate_large_block(structure.layout, block, structure.scan_schema, counts.append)
    assert len(counts) > 2
    assert sum(counts) == tables.get_flat_cells(0)[1] == 9000


@pytest.mark.parametrize("rows", [(1, 10, 5), (0, 11, 5), (0, 10, 0), (0, 0, 5)])
def test_rows_must_be_consecutive_and_in_the_block(rows):
    structure, layers = fb.Structure("[a]"), [({"a": np.zeros(10, np.int8)}, 0)]
    plan, families = structure.scan_schema.column_plan, structure.layout.native
    tabulator = BlockTabulator(plan, families, layers, 10, (), None, False)
    with pytest.raises(ValueError, match="cannot tabulate rows"):
        tabulator.tabulate_rows(*rows, 1)


def test_a_chunked_column_can_be_both_a_node_and_the_weights():
    values = np.random.default_rng(0).random(9000)
    table = pa.table({"x": pa.chunked_array([chunk.copy() for chunk in np.split(values, 90)])})
    network = fb.fit(fb.Structure("[x]", continuous=True), table, weights="x", threads=3)
    assert network["x"].intercept == pytest.approx(np.average(values, weights=values))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_the_slice_size_may_change_when_labels_differ(monkeypatch, threads):
    monkeypatch.setattr(partitioning, "ENCODED_SLICE_BYTES", 1)
    monkeypatch.setattr(partitioning, "MIN_PARTITION_ROWS", 64)
    codes = np.random.default_rng(0).geometric(0.7, size=(2, 20_000)) - 1
    tables = tabulate_in_slices(
        fb.Structure("[a][b|a]"), dict(zip("ab", codes, strict=True)), threads=threads
    )
    indices = [np.unique(column, return_inverse=True)[1] for column in codes]
    expected = np.zeros(tables.sizes)
    np.add.at(expected, tuple(indices), 1)
    assert_array_equal(tables.get_flat_cells(1), expected.ravel())
