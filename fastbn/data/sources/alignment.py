"""Alignment of pandas Series by index, in a dict of columns and in options such as `weights`."""

import sys
from collections.abc import Mapping
from itertools import compress, repeat
from typing import TYPE_CHECKING

import numpy as np

from fastbn.data.labels import Name
from fastbn.data.options import Csv
from fastbn.data.schema import Coded, ScanSchema
from fastbn.errors import DataError, format_values

if TYPE_CHECKING:
    import pandas as pd

_REMEDY = "Give them the same index, or pass .to_numpy() to match the rows by position."


def align_columns(columns: Mapping[Name, object]) -> Mapping[Name, object]:
    """Return `columns` with every Series in the row order of the first longest one.

    A row that a shorter Series lacks is a missing value.
    """
    series = _select_series(columns)
    if _have_equal_indexes(series):
        return columns
    reference = max(series, key=lambda name: len(series[name]))
    if unindexed := [name for name in columns if name not in series]:
        raise DataError(
            f"The Series {format_values(series)} have different indexes, so the rows of "
            f"{format_values(unindexed)}, without an index, cannot be matched to them. {_REMEDY}"
        )
    index = series[reference].index
    aligned = {}
    for name, column in series.items():
        if not column.index.equals(index):
            description = f"Column {name!r} cannot be aligned with column {reference!r}"
            _find_rows(index, column.index, f"{description}: the index of {reference!r}")
            _require_unique(column.index, f"{description}: the index of {name!r}")
            if len(column) < len(index) and column.dtype.kind in "iub":
                column = column.convert_dtypes()  # float64 would round large integers.
            column = column.reindex(index)
        aligned[name] = column
    return aligned


def align_external_columns(data: object, schema: ScanSchema) -> Mapping[Name, object]:
    """Return `schema.external_columns` with every Series in the row order of `data`.

    If `data` has no pandas index, its rows are matched by position.
    """
    series = _select_series(schema.external_columns)
    if not series:
        return schema.external_columns
    options = {name: str(name).strip("<>") for name in series}
    indexes = _collect_indexes(data, schema)
    if indexes is None:
        if not _have_equal_indexes(series):
            raise DataError(
                f"The Series for {format_values(options.values())} have different indexes, and "
                f"the data has no index to align them with. {_REMEDY}"
            )
        return schema.external_columns
    index = indexes[0].append(indexes[1:]) if len(indexes) > 1 else indexes[0]
    aligned = dict(schema.external_columns)
    for name, column in series.items():
        if not column.index.equals(index):
            description = f"{options[name]} cannot be aligned with the data"
            if len(indexes) > 1:  # Batches often number their rows from 0 again.
                _require_unique(index, f"{description}: the index of the batches")
            rows = _find_rows(column.index, index, f"{description}: the index of {options[name]}")
            aligned[name] = column.iloc[rows]
    return aligned


def _collect_indexes(data: object, schema: ScanSchema) -> list[pd.Index] | None:
    """Return the index of each batch of `data`, or None unless every batch has one."""
    import pandas as pd

    if isinstance(data, Coded | Csv):
        return _collect_indexes(data.data, schema)
    if isinstance(data, pd.DataFrame):
        return [data.index]
    if isinstance(data, Mapping):
        series = _select_series(schema.select_columns(data)).values()
        return [max(series, key=len).index] if series else None
    if not isinstance(data, list | tuple):
        return None
    indexes = []
    for batch in data:
        if (batch_indexes := _collect_indexes(batch, schema)) is None:
            return None
        indexes += batch_indexes
    return indexes or None


def _select_series(columns: Mapping[Name, object]) -> dict[Name, pd.Series]:
    pandas = sys.modules.get("pandas")
    if pandas is None or {*map(type, columns.values())} == {np.ndarray}:
        return {}
    is_series = map(isinstance, columns.values(), repeat(pandas.Series))
    return dict(compress(columns.items(), is_series))


def _have_equal_indexes(series: Mapping[Name, pd.Series]) -> bool:
    indexes = [column.index for column in series.values()]
    return all(index.equals(indexes[0]) for index in indexes[1:])


def _require_unique(index: pd.Index, description: str) -> None:
    if not index.is_unique:
        repeated = index[index.duplicated()].unique()
        raise DataError(
            f"{description} repeats {format_values(repeated[:4].tolist(), 3)}. {_REMEDY}"
        )


def _find_rows(index: pd.Index, labels: pd.Index, description: str) -> np.ndarray:
    """Return the position in `index` of each of `labels`. `description` names `index` in errors."""
    _require_unique(index, description)
    rows = (
        index.get_indexer(labels) if index.nlevels == labels.nlevels else np.full(len(labels), -1)
    )
    if (rows < 0).any():
        raise DataError(
            f"{description} lacks {format_values(labels[rows < 0][:4].tolist(), 3)}. {_REMEDY}"
        )
    return np.asarray(rows)
