"""A sparse table, stored as the cells that have rows."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from fastbn._native import counting, recode
from fastbn._native.cells import merge_cells
from fastbn.arrays import Array, Floats, Indices
from fastbn.data.batch import get_code_dtype
from fastbn.data.levels import LabelIndices
from fastbn.errors import DataError

MAX_DENSE_CELLS = 2**28


class SparseTable(NamedTuple):
    keys: tuple[Array, ...]
    """For each axis, the code of each cell."""
    cells: Floats
    """A row for each cell."""

    @classmethod
    def from_dense(cls, cells: Floats, shape: Sequence[int]) -> SparseTable:
        occupied = np.flatnonzero(cells[:, 0])
        return cls(unravel_cells(occupied, shape), cells[occupied])

    def write_dense(self, flat_cells: Floats, shape: Sequence[int]) -> None:
        """Write the occupied cells into `flat_cells`, a dense table of `shape`."""
        dense = flat_cells.reshape(-1, self.cells.shape[1])
        dense[ravel_codes(self.keys, shape, len(self.cells))] = self.cells

    def remap_codes(self, lookups: Sequence[LabelIndices], shape: Sequence[int]) -> SparseTable:
        """Return the table with each code replaced by its lookup. Keys may repeat, or be -1."""
        keys = [
            recode.remap_codes(key, np.array(lookup, np.int32), get_code_dtype(size))[0]
            for key, lookup, size in zip(self.keys, lookups, shape, strict=True)
        ]
        return SparseTable(tuple(keys), self.cells)

    def sort_cells(self, shape: Sequence[int]) -> SparseTable:
        """Return the table with its cells in the order of a dense table."""
        words = []  # Several keys sort faster as one integer.
        start = 0
        for stop in range(1, len(shape) + 1):
            if stop == len(shape) or prod(shape[start : stop + 1]) >= 2**63:
                words.append(ravel_codes(self.keys[start:stop], shape[start:stop], len(self.cells)))
                start = stop
        order = np.lexsort(words[::-1]) if words[1:] else np.argsort(words[0])
        return SparseTable(
            tuple(key.take(order) for key in self.keys), self.cells.take(order, axis=0)
        )


def merge_tables(
    tables: Sequence[SparseTable], shape: Sequence[int], value_count: int
) -> SparseTable:
    """Return the sum of tables over the same axes, with each key once."""
    keys = [np.concatenate(axis) for axis in zip(*(table.keys for table in tables), strict=True)]
    cells = np.concatenate([table.cells for table in tables])
    groups, first_rows = counting.group_rows(keys, shape, len(cells))
    pooled = merge_cells(cells, groups, len(first_rows), value_count)
    occupied = pooled[:, 0] > 0
    return SparseTable(tuple(key[first_rows[occupied]] for key in keys), pooled[occupied])


def find_keys(keys: Sequence[Array], codes: Sequence[Array], shape: Sequence[int]) -> Indices:
    """Return the index of each row of `codes` among the distinct `keys`, or -1."""
    key_count = len(keys[0])
    concatenated = [np.concatenate(pair) for pair in zip(keys, codes, strict=True)]
    groups = counting.group_rows(concatenated, shape, len(concatenated[0]))[0][key_count:]
    return np.where(groups < key_count, groups, np.int32(-1))


def unravel_cells(cells: Array, shape: Sequence[int]) -> tuple[Array, ...]:
    """Return each axis's codes for cells of a dense table."""
    codes = []
    for size in reversed(shape):
        cells, code = np.divmod(cells, max(size, 1))
        codes.append(code.astype(get_code_dtype(size)))
    return tuple(reversed(codes))


def ravel_codes(codes: Sequence[Array], shape: Sequence[int], row_count: int) -> Array:
    """Return the cell of a dense table for each row of codes."""
    cells = np.zeros(row_count, np.int64)
    for code, size in zip(codes, shape, strict=True):
        cells *= size
        cells += code
    return cells


def validate_dense_size(name: str, shape: Sequence[int]) -> None:
    """Reject a dense array that is too large."""
    if prod(shape) > MAX_DENSE_CELLS or len(shape) > 64:
        raise DataError(
            f"{name} would have {prod(shape):,} cells on {len(shape)} axes, past the limit of "
            "2**28 cells and 64 axes for a dense array. Its to_frame() lists the cells with rows."
        )
