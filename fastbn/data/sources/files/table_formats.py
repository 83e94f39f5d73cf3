"""Directories in which a log determines the valid files: Delta Lake, Iceberg, Hudi and Spark sinks.

They retain removed and uncommitted files, so they are never read by listing the directory.
"""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from fastbn.data.sources.files.file import File
from fastbn.data.sources.files.uris import redact_uri
from fastbn.errors import DataError

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem


class TableFormat(NamedTuple):
    description: str
    reader: str
    """An expression that gives the table's current rows."""
    metadata_suffixes: tuple[str, ...] = ("",)
    """The metadata directory must contain a file with one of these suffixes."""


DELTA_LOG = "_delta_log"
TABLE_FORMATS = {
    DELTA_LOG: TableFormat(
        "a Delta Lake table on a remote file system", "deltalake.DeltaTable(uri).scan()"
    ),
    ".hoodie": TableFormat("a Hudi table", 'spark.read.format("hudi").load(path)'),
    "_spark_metadata": TableFormat(
        "the output of a Spark streaming query (it has _spark_metadata)", "spark.read.load(path)"
    ),
    "metadata": TableFormat(
        "an Iceberg table",
        "table.scan().to_arrow_batch_reader() from PyIceberg",
        (".metadata.json", ".metadata.json.gz"),
    ),
}
"""By the name of the metadata directory. Delta Lake is first: it can also write the others'."""
DELTA_FILE_SUFFIXES = ("", ".parquet", ".bin")
"""Any other file in a Delta table's directory is not managed by the table."""


class TableResolver:
    """Finds the table that contains a local path. Each directory and each log is read once."""

    def __init__(self) -> None:
        self.delta_roots: list[str] = []
        self._real_paths: dict[str, str] = {}
        self._indexes: dict[str, dict[str, list[File]] | None] = {}

    def find_table_files(self, path: str, is_directory: bool) -> list[File] | None:
        """Return the current files at or below `path`, or None if it is in no table."""
        for real_path in self._resolve_links(path, is_directory):
            index = self._get_index(real_path if is_directory else os.path.dirname(real_path))
            if index is None:
                continue
            if real_path in index:
                return index[real_path]
            if is_directory or os.path.splitext(real_path)[1] in DELTA_FILE_SUFFIXES:
                return []
        return None

    def is_in_table(self, path: str) -> bool:
        return self.find_table_files(path, os.path.isdir(path)) is not None

    def _resolve_links(self, path: str, is_directory: bool) -> Iterator[str]:
        """Yield the real path. A link to a file is looked up under its own name first."""
        directory, name = os.path.split(path)
        if directory not in self._real_paths:
            self._real_paths[directory] = os.path.realpath(directory)
        real_path = os.path.normpath(os.path.join(self._real_paths[directory], name))
        if os.path.islink(path):
            if not is_directory:
                yield real_path
            real_path = os.path.realpath(path)
        if is_directory:
            self._real_paths[path] = real_path
        yield real_path

    def _get_index(self, directory: str) -> dict[str, list[File]] | None:
        """Return the files of the table that contains `directory`, by each path above them."""
        if directory not in self._indexes:
            parent = os.path.dirname(directory)
            metadata_name = _find_metadata_directory(directory, None)
            if metadata_name == DELTA_LOG:
                from fastbn.data.sources.files.delta import list_delta_files

                self.delta_roots.append(directory)
                self._indexes[directory] = _index_files(directory, list_delta_files(directory))
            elif metadata_name:
                raise _build_error(directory, metadata_name)
            else:
                self._indexes[directory] = None if parent == directory else self._get_index(parent)
        return self._indexes[directory]


def reject_enclosing_table(path: str, filesystem: FileSystem) -> None:
    """Raise `DataError` if a remote `path` is in a table."""
    from pathlib import PurePosixPath

    parents = [str(parent) for parent in PurePosixPath(path).parents if parent.name]
    for directory in (path, *parents):
        if metadata_name := _find_metadata_directory(directory, filesystem):
            raise _build_error(directory, metadata_name)


def reject_table_metadata(path: str) -> None:
    """Raise `DataError` if `path`, from a remote listing, is a table's metadata file."""
    directory, metadata_name = posixpath.split(posixpath.dirname(path))
    table_format = TABLE_FORMATS.get(metadata_name)
    if table_format and path.endswith(table_format.metadata_suffixes):
        raise _build_error(directory, metadata_name)


def _find_metadata_directory(directory: str, filesystem: FileSystem | None) -> str | None:
    for metadata_name, table_format in TABLE_FORMATS.items():
        names = _list_names(f"{directory}/{metadata_name}", filesystem)
        if any(name.endswith(table_format.metadata_suffixes) for name in names):
            return metadata_name
    return None


def _list_names(directory: str, filesystem: FileSystem | None) -> list[str]:
    """A directory that is absent has no names. Credentials may not cover a remote path's parent."""
    if filesystem is None:
        return os.listdir(directory) if os.path.isdir(directory) else []
    from pyarrow import fs

    with suppress(OSError):
        return [info.base_name for info in filesystem.get_file_info(fs.FileSelector(directory))]
    return []


def _index_files(root: str, files: list[File]) -> dict[str, list[File]]:
    index = {root: files}
    for file in files:
        path = file.location
        while path.startswith(root + os.sep):
            index.setdefault(path, []).append(file)
            path = os.path.dirname(path)
    return index


def _build_error(directory: str, metadata_name: str) -> DataError:
    table_format = TABLE_FORMATS[metadata_name]
    return DataError(
        f"{redact_uri(directory)} is {table_format.description}, so its files may include removed "
        f"or uncommitted rows. Pass {table_format.reader} as the data, or export the table's rows "
        "to Parquet."
    )
