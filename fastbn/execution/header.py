"""The names of the columns that some data has, for a caller that was given none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, NoReturn, cast

from fastbn.data.options import Csv, ScanOptions
from fastbn.data.schema import Coded, ScanSchema
from fastbn.data.sources.opening import is_repeatable
from fastbn.data.sources.registry import find_source_factory
from fastbn.data.types import Data
from fastbn.errors import DataError, Hint
from fastbn.execution.dataset import open_dataset

if TYPE_CHECKING:
    import pandas as pd

ROW_LABEL_COLUMNS = ("", "__index_level_0__")
"""The names under which pandas and R write a frame's row labels."""


class _StopAtHeader(Exception):
    """Ends a pass at its first header."""

    def __init__(self, header: Sequence[object]) -> None:
        self.header = [*header]


class _HeaderSchema(ScanSchema):
    """Every source gives its header to `locate_columns` before it reads a row."""

    def locate_columns(self, header: Sequence[object], source_name: str | None = None) -> NoReturn:
        raise _StopAtHeader(header)


def read_column_names(data: Data, encoding: str | None) -> tuple[list[object], Data]:
    """Return the columns of the first frame, file or batch, and data that still has every row."""
    options = ScanOptions(encoding=encoding, threads=1)
    first = data
    if not open_dataset(data, ScanSchema({}), options).is_distributed:
        first, data = _peek_first_batch(data)
    header: list[object] = []
    try:
        open_dataset(first, _HeaderSchema({}), options).sum_batches(lambda block: 0)
    except _StopAtHeader as error:
        header = error.header
    if hasattr(first, "iloc"):  # A source also offers the named levels of a pandas index.
        header = [name for name in header if name in cast("pd.DataFrame", first).columns]
    if names := [name for name in header if name not in ROW_LABEL_COLUMNS]:
        return names, data
    raise DataError(t"Found no columns in the data. If it has any, list them in {Hint('columns')}.")


def _peek_first_batch(data: Data) -> tuple[Data, Data]:
    """Return data with the same header that can be opened, and a replacement for `data`."""
    if isinstance(data, Coded | Csv) and data.data is not None:
        first, rest = _peek_first_batch(data.data)
        return replace(data, data=first), replace(data, data=rest)
    if is_repeatable(data):
        return data, data
    if isinstance(data, list | tuple):
        batches: list[Data] = [*data]
        first, batches[0] = _peek_first_batch(batches[0])
        return first, batches
    if description := getattr(data, "description", None):  # The result of a DB-API query.
        return dict.fromkeys([column[0] for column in description], ()), data
    if hasattr(data, "__arrow_c_stream__") and not find_source_factory(type(data)):
        import pyarrow as pa

        reader = pa.RecordBatchReader.from_stream(data)
        return reader.schema.empty_table(), reader
    if isinstance(data, Iterator):
        head: list[Data] = [*islice(data, 1)]
        first, replacement = _peek_first_batch(head)
        return first, chain(cast("list[Data]", replacement), data)
    raise DataError(
        t"This data can be read only once, so its columns must be listed in {Hint('columns')}."
    )
