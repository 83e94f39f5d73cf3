"""Every counting strategy against the oracle."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from fastbn._native import counting
from fastbn._native.columns import Families, InvalidBatchError, Tabulation
from tests.native import oracle

# Around the edges of a vector, a block of each instruction set, and a stripe.
LENGTHS = [0, 1, 63, 129, 1023, 1025, 4096, 8191, 8193, 16_385, 20_000, 65_536, 70_001]
# Small tables are counted by bitmaps, medium ones by groups, and large ones directly.
SIZES = [[1, 2, 3], [2], [2, 3, 4, 5], [2, 7, 12, 21], [2, 60, 127], [3, 128, 300]]
seeds = st.integers(0, 2**32 - 1)


def generate_codes(generator, size, row_count, missingness):
    """Return skewed codes, so that some cells are empty, with none, many or the last missing."""
    codes = generator.choice(size, row_count, p=generator.dirichlet(np.full(size, 0.3)))
    if missingness == "many":
        codes[generator.random(row_count) < 0.1] = -1
    elif missingness == "late" and row_count:
        codes[-1] = -1
    if size > 127 or generator.random() < 0.05:
        return codes.astype(np.int32)
    return codes.astype(np.uint8 if missingness == "none" and generator.random() < 0.5 else np.int8)


def generate_families(generator, sizes, count):
    families = []
    for _ in range(count):
        axes = generator.permutation(len(sizes))[: generator.integers(1, 9)]
        families.append(tuple(axes[np.cumprod(np.take(sizes, axes), dtype=float) < 200_000]))
    return families + [(axis,) for axis in range(len(sizes))]


def count_tables(families, columns, sizes, weights=None):
    native = Families([(axes, ()) for axes in families], len(columns), 0)
    tabulation = Tabulation(native, len(columns[0]), columns, sizes, [], weights)
    counting.count_cells(tabulation)
    return np.split(tabulation.cells, tabulation.offsets[1:-1])


@settings(max_examples=200)
@given(
    seeds,
    st.sampled_from(LENGTHS),
    st.sampled_from([*SIZES, [2, 66_000]]),
    st.sampled_from([["none"], ["none", "many"], ["none", "late"], ["many"]]),
    st.booleans(),
)
def test_tables_equal_the_oracle(seed, row_count, choices, missingness, weighted):
    generator = np.random.default_rng(seed)
    sizes = generator.choice(choices, generator.integers(1, 25)).tolist()
    columns = [
        generate_codes(generator, size, row_count, generator.choice(missingness)) for size in sizes
    ]
    families = generate_families(generator, sizes, generator.integers(1, 20))
    weights = generator.integers(4, size=row_count) / 4 if weighted else None
    assert_tables_equal_the_oracle(families, columns, sizes, weights)


def assert_tables_equal_the_oracle(families, columns, sizes, weights=None):
    for axes, table in zip(families, count_tables(families, columns, sizes, weights), strict=True):
        expected = oracle.count_cells(
            [columns[axis] for axis in axes], np.take(sizes, axes), weights
        )
        assert_array_equal(table, expected.ravel())


@pytest.mark.parametrize("missingness", ["none", "many"])
@pytest.mark.parametrize("size", range(1, 19))
def test_bitmaps_of_each_state_count_are_exact_and_validated(size, missingness):
    generator, sizes, families = np.random.default_rng(size), [size, 2], [(0, 1), (1, 0), (0,)]
    columns = [generate_codes(generator, n, 20_001, missingness).astype(np.int8) for n in sizes]
    assert_tables_equal_the_oracle(families, columns, sizes)
    for code in (size, 32, -2):
        columns[0][generator.integers(20_001)] = code
        with pytest.raises(InvalidBatchError):
            count_tables(families, columns, sizes)
        columns[0][columns[0] == code] = 0


def test_full_bitmaps_do_not_overflow_byte_counters():
    for row_count in (16_384 - 256, 70_000):
        columns = [np.zeros(row_count, np.uint8)] * 3
        assert_tables_equal_the_oracle([(0, 1, 2)], columns, [2, 2, 2])


@pytest.mark.parametrize("column_count", [3, 17, 41])
def test_reused_bitmap_buffers_do_not_overwrite_live_columns(column_count):
    """Column 0 is live throughout, and the steps of its families let the builder run ahead."""
    generator, row_count = np.random.default_rng(column_count), 140_001
    sizes = generator.integers(1, 4, column_count).tolist()
    columns = [generator.integers(size, size=row_count, dtype=np.int8) for size in sizes]
    columns[1][::7] = -1
    families = [(column - 1, column) for column in range(1, column_count)]
    families += [(0, column_count - 2, column_count - 1)] * 20
    assert_tables_equal_the_oracle(families, columns, sizes)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("skewed_count", [0, 1, 4, 6])
def test_groups_with_and_without_repeated_slots_equal_the_oracle(skewed_count, weighted):
    generator, row_count = np.random.default_rng(skewed_count), 30_001
    sizes = [17, 3, 19] * 7
    columns = [generator.integers(-1, size, row_count, dtype=np.int8) for size in sizes]
    for column in columns[len(columns) - 3 * skewed_count :]:
        column.sort()
    orders = [(0, 1, 2), (2, 0), (1, 2), (0, 1)]
    families = [tuple(first + axis for axis in x) for first in range(0, 21, 3) for x in orders]
    weights = generator.integers(4, size=row_count) / 4 if weighted else None
    assert_tables_equal_the_oracle(families, columns, sizes, weights)


@pytest.mark.parametrize("weighted", [False, True])
def test_groups_that_need_several_passes_equal_the_oracle(weighted):
    generator, row_count = np.random.default_rng(0), 70_001
    sizes = [2, 3, *generator.integers(90, 110, 9).tolist()]
    columns = [generator.integers(size, size=row_count, dtype=np.int8) for size in sizes]
    columns[4][-1] = -1
    families = [(0, 1), (2,), *itertools.combinations(range(2, len(sizes)), 2)]
    weights = generator.integers(4, size=row_count) / 4 if weighted else None
    assert_tables_equal_the_oracle(families, columns, sizes, weights)


@given(seeds, st.sampled_from(LENGTHS[1:]), st.sampled_from(SIZES), st.booleans())
def test_an_out_of_range_code_is_rejected_in_any_row(seed, row_count, choices, weighted):
    generator = np.random.default_rng(seed)
    sizes = generator.choice(choices, 4).tolist()
    columns = [
        generate_codes(generator, n, row_count, generator.choice(["none", "many"])) for n in sizes
    ]
    families = generate_families(generator, sizes, 5)
    axis = generator.choice(families[0])
    limits = np.iinfo(columns[axis].dtype)
    invalid_codes = [sizes[axis], limits.max, *([-2, limits.min] if limits.min else [])]
    columns[axis][generator.choice([0, row_count // 2, row_count - 1])] = generator.choice(
        invalid_codes
    )
    with pytest.raises(InvalidBatchError):
        count_tables(families, columns, sizes, np.ones(row_count) if weighted else None)


@given(seeds, st.sampled_from(LENGTHS[:11]), st.sampled_from(SIZES), st.integers(1, 90))
def test_groups_are_the_distinct_complete_rows(seed, row_count, choices, width):
    generator = np.random.default_rng(seed)
    sizes = generator.choice(choices, width).tolist()
    repeats = generator.integers(max(row_count // 2, 1), size=row_count)
    columns = [
        generate_codes(generator, size, row_count, "many" if axis == width // 2 else "none")[
            repeats
        ]
        for axis, size in enumerate(sizes)
    ]
    groups, first_rows = counting.group_rows(columns, sizes, row_count)
    group_indices = {}
    keys = zip(*(column.tolist() for column in columns), strict=True)
    assert groups.tolist() == [
        -1 if -1 in x else group_indices.setdefault(x, len(group_indices)) for x in keys
    ]
    assert first_rows.tolist() == [np.argmax(groups == n) for n in range(len(first_rows))]
    assert len(first_rows) == len(group_indices)


@pytest.mark.usefixtures("shared_blocks")
@pytest.mark.filterwarnings("ignore:.* is a discrete node with:fastbn.FitWarning")
@settings(max_examples=25)
@given(seeds, st.sampled_from(SIZES), st.booleans(), st.booleans())
def test_fits_equal_the_oracle_for_any_thread_count(seed, choices, weighted, declared):
    generator, row_count = np.random.default_rng(seed), 150_000 + seed % 999
    sizes = generator.choice(choices, 12).tolist()
    columns = [generate_codes(generator, n, row_count, "many") for n in sizes]
    graph = {
        node: generator.permutation(node)[: 2 if max(sizes) < 100 else 1] for node in range(12)
    }
    structure = fb.Structure(graph, states=dict(enumerate(sizes)) if declared else None)
    weights = generator.random(row_count) if weighted else None
    data = fb.Coded(dict(enumerate(columns)))
    one, *others = (fb.fit(structure, data, weights=weights, threads=n) for n in (1, 2, 5))
    for node in range(0, 12, 3):
        axes = [*graph[node], node]
        expected = oracle.count_cells(
            [columns[axis] for axis in axes], np.take(sizes, axes), weights
        )
        assert_allclose(one[node].counts, expected[np.ix_(*(one[x].states for x in axes))], 1e-11)
    for other in others:
        assert all(one[node].counts.tobytes() == other[node].counts.tobytes() for node in one)


@pytest.mark.parametrize(
    ("columns", "sizes", "error"),
    [
        ([np.zeros(3, np.int8), np.zeros(2, np.int8)], [2, 2], ValueError),
        ([np.zeros(3, np.int8), np.zeros(6, np.int8)[::2]], [2, 2], ValueError),
        ([np.zeros(3, np.int8), np.zeros(3, np.int64)], [2, 2], TypeError),
        ([np.zeros(3, np.int8), np.zeros(3, ">i4")], [2, 2], TypeError),
        ([np.zeros(3, np.int8)], [2], IndexError),
    ],
)
def test_the_binding_rejects_unsupported_arrays(columns, sizes, error):
    with pytest.raises(error):
        count_tables([(0, 1)], columns, sizes)
