"""The files behind a `data` argument, without reading their rows."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, cast

import numpy as np

from fastbn.data.options import Csv
from fastbn.data.schema import Coded
from fastbn.data.sources.files.deduplication import FileDeduplicator
from fastbn.data.sources.files.file import File
from fastbn.data.sources.files.paths import find_files, is_path
from fastbn.data.sources.files.uris import is_uri
from fastbn.errors import DataError

if TYPE_CHECKING:
    from fastbn.data.types import Data


def list_input_files(data: object) -> list[File]:
    """Return the files that reading `data` reads in full, each once.

    In-memory data, iterators, queries and filtered datasets contribute none.
    """
    files: list[File] = []

    def record_file(file: File) -> bool:
        files.append(file)
        return True

    filter_input_files(data, record_file)
    return files


def filter_input_files(data: object, predicate: Callable[[File], bool]) -> object:
    """Return `data` with its paths and datasets replaced by the files that satisfy `predicate`.

    Wrappers such as `Csv` and all other data are preserved.
    """
    return _filter_item(data, predicate, FileDeduplicator())


def _filter_item(
    item: object, predicate: Callable[[File], bool], deduplicator: FileDeduplicator
) -> object:
    """As a recursive closure, this would be a reference cycle that keeps the data alive."""
    if isinstance(item, Csv | Coded):
        return replace(item, data=cast("Data", _filter_item(item.data, predicate, deduplicator)))
    if (files := expand_to_files(item)) is not None:
        return [file for file in deduplicator.select_new(files) if predicate(file)]
    if isinstance(item, list | tuple):
        reject_row(item[0])
        return [_filter_item(child, predicate, deduplicator) for child in item]
    return item


def expand_to_files(data: object) -> list[File] | None:
    """Return the files of a path, a list of paths or an unfiltered dataset; otherwise None."""
    if is_path(data):
        return find_files([data])
    if isinstance(data, list | tuple) and all(map(is_path, data)):
        # An iterator of rows yields lists of strings too.
        if len(data) > 1 and not any(isinstance(x, str) and {"/", "."} & {*x} for x in data):
            reject_row(data)
        return find_files(data)
    dataset_module = sys.modules.get("pyarrow.dataset")
    if dataset_module and isinstance(data, dataset_module.FileSystemDataset):
        from fastbn.data.sources.files.datasets import list_dataset_files

        return list_dataset_files(data)
    return None


def reject_row(item: object) -> None:
    """Raise `DataError` if the first item of a list or an iterator is a row instead of a batch."""
    if isinstance(item, Mapping):
        if item and all(map(_is_scalar, item.values())):
            raise DataError(
                "The data is a list of rows, as dicts of single values. Pass "
                "pyarrow.Table.from_pylist(rows), pandas.DataFrame(rows) or a dict of columns."
            )
    elif isinstance(item, list | tuple) and all(map(_is_scalar, item)):
        has_path = any(map(_is_probable_path, item))
        if item and not has_path:
            raise DataError(
                "The data is a list of rows, or of paths that do not exist. For rows, pass "
                "pandas.DataFrame(rows) with its columns renamed to the nodes, or "
                "numpy.array(rows, dtype=object) with the columns in the order of the structure's "
                "nodes."
            )


def _is_scalar(value: object) -> bool:
    return value is None or isinstance(value, date) or np.isscalar(value)


def _is_probable_path(value: object) -> bool:
    if not isinstance(value, str):
        return False
    return is_uri(value) or "*" in value or os.path.lexists(os.path.expanduser(value))
