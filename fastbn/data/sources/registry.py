"""The source of each type of data. To add one, write its module and list it in `SOURCES`."""

import sys
from collections.abc import Callable
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

from fastbn.data.sources.custom import ValidatedSource
from fastbn.data.sources.protocol import Source

type SourceFactory = Callable[[Any], Source]

SOURCES = (
    ("numpy", "ndarray", "numpy_array:ArraySource"),
    ("collections.abc", "Mapping", "mapping:MappingSource"),
    ("pandas", "DataFrame", "pandas_frame:PandasSource"),
    ("pyarrow", "RecordBatch", "arrow_table:ArrowTableSource"),
    ("pyarrow", "Table", "arrow_table:ArrowTableSource"),
    ("polars", "DataFrame", "polars_frame:PolarsSource"),
    ("polars", "LazyFrame", "polars_frame:LazyFrameSource"),
    ("pyarrow.dataset", "Dataset", "files.datasets:DatasetSource"),
    ("pyarrow.dataset", "Scanner", "files.datasets:ScannerSource"),
    ("duckdb", "DuckDBPyRelation", "duckdb_query:RelationSource"),
    ("duckdb", "DuckDBPyConnection", "duckdb_query:ResultSource"),
)
"""A library, its class, and the source in this package, which is imported on the first match."""

_custom_sources: dict[type, SourceFactory] = {}


def register_source[T](data_type: type[T], create_source: Callable[[T], Source]) -> None:
    """Accept instances of `data_type` wherever fastbn takes `data`.

    Parameters
    ----------
    data_type : type
        A class, with its subclasses. It takes precedence over the built-in sources, except for
        paths, and replaces an earlier registration of the same class.
    create_source : callable
        Takes an instance of `data_type` and returns a `Source`, as a `Source` subclass may.
    """
    if not isinstance(data_type, type):
        raise TypeError(f"data_type must be a class, not {data_type!r}.")
    if not callable(create_source):
        raise TypeError(f"create_source must be callable, not {create_source!r}.")
    _custom_sources[data_type] = lambda data: ValidatedSource(create_source(data))
    find_source_factory.cache_clear()


@lru_cache(maxsize=256)
def find_source_factory(data_type: type) -> SourceFactory | None:
    """Return the registered factory for `data_type`, without importing any library."""
    for base in data_type.__mro__:
        if base in _custom_sources:
            return _custom_sources[base]
    for library, class_name, source_name in SOURCES:
        if issubclass(data_type, getattr(sys.modules.get(library), class_name, ())):
            factory: SourceFactory = resolve_name(f"fastbn.data.sources.{source_name}")
            return factory
    return None
