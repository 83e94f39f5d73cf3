"""A pandas DataFrame."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd

from fastbn._native.frames import read_pandas_blocks
from fastbn.data.batch import Codes
from fastbn.data.labels import Name
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.memory import CATEGORY_CACHE, partition_columns
from fastbn.data.sources.partitioning import InMemoryRows
from fastbn.data.sources.protocol import Source


class PandasSource(Source):
    """A named index level is read as a column, unless a column has that name."""

    is_repeatable = True

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame

    def iter_partitions(self, schema: ScanSchema) -> InMemoryRows:
        frame = self.frame
        header = _list_header(frame.columns)
        levels = [name for name in frame.index.names if name is not None and name not in header]
        indices = schema.locate_columns([*header, *levels])
        read_columns = _read_blocks if _are_blocks_readable() else _read_series
        if not levels:
            return partition_columns(read_columns(frame, indices), schema, len(frame))
        stored = read_columns(frame, {name: x for name, x in indices.items() if x < len(header)})
        columns = {
            name: stored[name]
            if name in stored
            else frame.index.get_level_values(levels[index - len(header)])
            for name, index in indices.items()
        }
        return partition_columns(columns, schema, len(frame))


def _read_series(frame: pd.DataFrame, indices: Mapping[Name, int]) -> dict[Name, object]:
    return {name: frame.iloc[:, index] for name, index in indices.items()}


def _read_blocks(frame: pd.DataFrame, indices: Mapping[Name, int]) -> dict[Name, object]:
    """Use private attributes, because creating a Series takes as long as counting 50,000 rows."""
    return read_pandas_blocks(frame._mgr, indices, pd.Categorical, CATEGORY_CACHE)


def _list_header(columns: pd.Index) -> list[object]:
    """Return `columns.tolist()`, which is slow for Arrow strings."""
    array = columns.array if isinstance(columns.dtype, pd.StringDtype) else None
    if isinstance(array, pd.arrays.ArrowStringArray):
        header: list[object] = array.__arrow_array__().to_pylist()
    else:
        header = columns.tolist()
    return header


@cache
def _are_blocks_readable() -> bool:
    """Return whether `_read_blocks` is correct for the installed release of pandas."""
    frame = pd.DataFrame(np.arange(9).reshape(3, 3))
    frame.insert(1, 3, pd.Categorical.from_codes([1, -1, 0], dtype=pd.CategoricalDtype([7, 5])))
    try:
        columns = _read_blocks(frame, {index: index for index in range(4)}).values()
        values = [np.asarray(x.values if isinstance(x, Codes) else x).tolist() for x in columns]
    except AttributeError, LookupError, TypeError, ValueError:
        return False
    return values == [[0, 3, 6], [1, -1, 0], [1, 4, 7], [2, 5, 8]]
