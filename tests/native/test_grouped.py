"""Joint tables give the counts of NumPy, and leave invalid codes to the general kernel."""

import numpy as np
import pytest

from fastbn.data.batch import Batch, Codes
from fastbn.data.levels import Levels
from fastbn.statistics.grouped import GroupedLayout
from fastbn.statistics.joint_counts import count_by_joint_tables
from fastbn.statistics.layout import Layout


def generate_batch(seed):
    generator = np.random.default_rng(seed)
    sizes = [*generator.integers(1, 7, 9).tolist(), int(generator.choice([1, 5, 200]))]
    row_count = 32 * sizes[-1] + int(generator.integers(5000))
    dtypes = [*generator.choice([np.int8, np.uint8], 9), np.int32]
    codes = [
        Codes(generator.integers(size, size=row_count).astype(dtype), Levels(tuple(range(size))))
        for size, dtype in zip(sizes, dtypes, strict=True)
    ]
    column_sets = [generator.permutation(9)[: generator.integers(1, 5)].tolist() for _ in range(8)]
    layout = GroupedLayout(Layout(range(9), (), column_sets))
    return layout, Batch(row_count, codes, [], None, {}), sizes


def count_with_numpy(layout, batch, sizes):
    tables = []
    for family in layout.families:
        shape = [sizes[axis] for axis in family.axes]
        codes = np.array([batch.codes[axis].values for axis in family.axes], int)
        cells = np.ravel_multi_index(codes[:, (codes >= 0).all(axis=0)], shape)
        tables.append(np.bincount(cells, minlength=np.prod(shape)))
    return np.concatenate(tables)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("missing_rows", [slice(0), slice(None), slice(-9, None)])
def test_counts_equal_numpy(seed, missing_rows):
    layout, batch, sizes = generate_batch(seed)
    generator = np.random.default_rng(seed)
    for column in batch.codes[:-1]:
        if column.values.dtype == np.int8:
            codes = column.values[missing_rows]
            codes[generator.random(len(codes)) < 0.3] = -1
    expected = count_with_numpy(layout, batch, sizes)
    np.testing.assert_array_equal(count_by_joint_tables(layout, batch), expected)


@pytest.mark.parametrize("row_count", [255, 256, 257, 512, 70_000])
def test_counters_carry(row_count):
    layout = GroupedLayout(Layout([0], (), [[0]]))
    codes = [
        Codes(np.repeat(np.int8([127, -1]), row_count), Levels(tuple(range(128)))),
        Codes(np.ones(2 * row_count, np.int32), Levels((0, 1))),
    ]
    batch = Batch(2 * row_count, codes, [], None, {})
    expected = count_with_numpy(layout, batch, [128, 2])
    np.testing.assert_array_equal(count_by_joint_tables(layout, batch), expected)


@pytest.mark.parametrize(
    ("column", "dtype", "code"),
    [
        *((3, np.int8, code) for code in (-128, -2, None)),
        *((3, np.uint8, code) for code in (255, None)),
        *((-1, np.int32, code) for code in (-1, None)),
    ],
)
def test_invalid_code_is_not_counted(column, dtype, code):
    layout, batch, sizes = generate_batch(0)
    values = batch.codes[column].values.astype(dtype)
    values[-1] = sizes[column] if code is None else code
    batch.codes[column] = batch.codes[column]._replace(values=values)
    assert count_by_joint_tables(layout, batch) is None
