"""The binning kernel against `numpy.searchsorted` and the validating encoder."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastbn as fb
from fastbn.data.batch import Block
from fastbn.data.domain import Domain
from fastbn.data.intervals import Bin
from fastbn.data.schema import ScanSchema
from tests.native.test_pipeline import (
    LAYOUTS,
    TYPES,
    assert_encoders_agree,
    get_remaining_columns,
    seeds,
    store_columns,
    store_numbers,
)


@settings(max_examples=200)
@given(
    seeds,
    st.sampled_from([1, 7, 511, 512, 1100, 2400]),
    st.sampled_from(TYPES + ["f4", "f8"] * 3),
    st.sampled_from([0, 1, 4, 24, 25, 49, 97, 126, 127, 200]),
    st.sampled_from(LAYOUTS),
    st.sampled_from(["dict", "table", "slices"]),
    st.booleans(),
)
def test_codes_equal_searchsorted(seed, row_count, dtype, edge_count, layout, container, right):
    generator = np.random.default_rng(seed)
    edges = np.sort(generator.choice(1200, edge_count, replace=False)) / 10
    pool = np.r_[edges, np.nextafter(edges, 200), np.nextafter(edges, 0), 0, 127]
    if dtype[0] == "f":
        pool = np.r_[pool, np.tile([np.nan, np.inf, -np.inf, -0.0, -3e38], 1 + edge_count // 10)]
    values = generator.choice(pool, row_count).astype(dtype)
    column, mask = store_numbers(values, generator.random(len(values)) < 0.2, layout, generator)
    block = store_columns(column, len(values), container)
    states = tuple(fb.Bins(edges, right=right))
    schema = ScanSchema({"x": Domain(states)})

    codes = edges.searchsorted(values.astype(float), "left" if right else "right")
    is_missing = mask | np.isnan(values)
    expected = [
        None if missing else states[code] for code, missing in zip(codes, is_missing, strict=True)
    ]
    assert assert_encoders_agree(block, schema) == expected
    assert layout == "dictionary" or not get_remaining_columns(block, schema)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_edges_outside_the_range_of_float32(dtype):
    states = tuple(fb.Bins([-1e300, 1e-300, 1e300]))
    block = Block(6, {"x": np.array([-np.inf, -3.4e38, 0, 1e-45, 3.4e38, np.inf], dtype)})
    labels = assert_encoders_agree(block, ScanSchema({"x": Domain(states)}))
    assert [*map(states.index, labels)] == [0, 1, 1, 2, 2, 3]


@pytest.mark.parametrize(("last", "is_native"), [(2.0, True), (2.5, False), (0.0, False)])
def test_bounded_bins_in_any_order(last, is_native):
    high, low = Bin.from_edges(1, 2, "right"), Bin.from_edges(0, 1, "right")
    block = Block(4, {"x": np.array([1, 1.5, np.nan, last])})
    schema = ScanSchema({"x": Domain((high, low))})
    assert assert_encoders_agree(block, schema) == [low, high, None, high if is_native else None]
    assert (not get_remaining_columns(block, schema)) == is_native


@pytest.mark.parametrize("dtype", ["i2", "i8", "f4", "f8"])
def test_row_major_matrix(dtype):
    matrix = np.random.default_rng(0).integers(-3, 9, (700, 3)).astype(dtype)
    bins = fb.Bins([-1, 4])
    tables = fb.contingency_tables(matrix, [[0], [1], [2]], states=dict.fromkeys(range(3), bins))
    for table, column in zip(tables, matrix.T, strict=True):
        assert table.counts.tolist() == np.bincount(np.searchsorted([-1, 4], column)).tolist()
