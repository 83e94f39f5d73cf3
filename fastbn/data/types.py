"""The types of the arguments that supply rows and columns.

Other libraries' classes are protocols, because an untyped or absent library would disable checking.
"""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import Protocol

from fastbn.arrays import Array
from fastbn.data.labels import Name


class Column(Protocol):
    """One value per row: a list, a 1-D NumPy or Arrow array, or a pandas or polars Series."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[object]: ...
    def __getitem__(self, rows: slice, /) -> Column: ...


class ArrowStream(Protocol):
    """An object that exports Arrow record batches, such as a table, a batch or a reader."""

    def __arrow_c_stream__(self) -> object: ...


class Frame(Protocol):
    """A frame of pandas, polars, Dask or Spark, or a DuckDB relation."""

    @property
    def columns(self) -> object: ...


class ArrowDataset(Protocol):
    """A pyarrow dataset or scanner."""

    def to_batches(self) -> object: ...


class QueryResult(Protocol):
    """A DuckDB connection that has executed a query."""

    def to_arrow_reader(self) -> object: ...


class DataWrapper(Protocol):
    """Data with options on how to read it, such as `Coded` and `Csv`."""

    @property
    def data(self) -> object: ...


class CustomSource(Protocol):
    """An instance of a class that was passed to `register_source`."""

    def get_row_count(self) -> int | None: ...


type ColumnOption = Name | Column
"""The name of a column of the data, or the values of an external column."""

type ByName[T] = Mapping[str, T] | Mapping[int, T] | Mapping[Name, T]
"""A mapping by node or column name. It is a union because the key type is invariant."""

type InterventionOption = ColumnOption | ByName[ColumnOption]
"""A column that names each row's intervened node, or an indicator column for each node."""

type Data = (
    Array
    | ByName[object]
    | str
    | PathLike[str]
    | ArrowStream
    | DataWrapper
    | CustomSource
    | Frame
    | ArrowDataset
    | QueryResult
    | Iterable[Data]
)
"""Rows in any supported form. A mapping's values are columns, and an iterable's are batches."""
