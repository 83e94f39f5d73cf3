"""From a path, a directory, a glob or a URI to its files."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, TypeIs

from fastbn.data.sources.files.file import File, unwrap_filesystem, wrap_read_errors
from fastbn.data.sources.files.table_formats import (
    TableResolver,
    reject_enclosing_table,
    reject_table_metadata,
)
from fastbn.data.sources.files.uris import is_uri, redact_message, redact_uri
from fastbn.errors import DataError

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

type InputPath = str | os.PathLike[str] | File

DIRECTORY_MARKER_SUFFIX = "_$folder$"
"""Hadoop's S3 clients write an empty object with this suffix for each directory."""
NULL_PARTITION_VALUES = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_WILDCARD = re.compile(r"[*?[]")
_DIGITS = re.compile(r"([0-9]+)")


def is_path(data: object) -> TypeIs[InputPath]:
    return isinstance(data, str | os.PathLike | File)


def is_pipe(path: InputPath) -> bool:
    if isinstance(path, File):
        return path.size is None
    path = os.path.expanduser(path)
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def find_files(paths: Iterable[InputPath]) -> list[File]:
    """Return the files of each path in turn. A file that is reached twice is listed twice."""
    tables = TableResolver()
    files: list[File] = []
    for path in paths:
        files += [path] if isinstance(path, File) else _expand_path(os.fsdecode(path), tables)
    if not files and tables.delta_roots:
        raise DataError(
            f"The current version of the Delta Lake table {tables.delta_roots[0]} has no data "
            "file at the given path."
        )
    return files


def _expand_path(path: str, tables: TableResolver) -> list[File]:
    path, filesystem = _open_uri(path) if is_uri(path) else (os.path.expanduser(path), None)
    if filesystem is None and is_pipe(path):
        return [replace(File.from_path(path), size=None)]
    is_glob = filesystem is None and _WILDCARD.search(path) and not os.path.lexists(path)
    files: list[File] = []
    for match in _match_glob(path) if is_glob else [path]:
        with wrap_read_errors(redact_uri(match)):
            if filesystem is None:
                files += _walk_local(match, tables)
            else:
                reject_enclosing_table(match, filesystem)
                files += _walk_remote(match, filesystem)
    # A shell expands `table/*` to paths of which some are not in the table's current version.
    if not files and not path.endswith(DIRECTORY_MARKER_SUFFIX) and not tables.is_in_table(path):
        path = redact_uri(path)
        raise DataError(
            f"No file matches {path}." if is_glob else f"{path} contains no data files."
        )
    return sorted(files, key=lambda file: _get_natural_sort_key(file.path))


def _open_uri(uri: str) -> tuple[str, FileSystem | None]:
    import pyarrow as pa
    from pyarrow import fs

    redacted = redact_uri(uri)
    try:
        filesystem, path = fs.FileSystem.from_uri(uri)
    except (OSError, ValueError, ImportError, pa.ArrowException) as error:
        cause = redact_message(str(error).replace(uri, redacted))
        if redacted != uri and cause.startswith("Cannot parse URI"):  # It quotes the character.
            cause = "invalid URI; percent-encode the special characters in its credentials"
        raise DataError(f"Cannot read {redacted} ({cause}).") from None
    return unwrap_filesystem(path, filesystem)


def _match_glob(pattern: str) -> list[str]:
    """As a shell's wildcards skip `.name`, these skip `_SUCCESS` and `_temporary`."""
    import glob
    from fnmatch import fnmatchcase

    parts = pattern.split("/")
    explicit_parts = [part for part in parts if part.startswith("_")]

    def is_visible(path: str) -> bool:
        hidden = (x for x in path.split("/") if x.startswith("_") and _is_hidden(x))
        return all(any(fnmatchcase(name, part) for part in explicit_parts) for name in hidden)

    for depth, part in enumerate(parts, 1):
        # A broken link matches nothing below it, and `**` would follow a cycle.
        if part == "**" or (depth < len(parts) and _WILDCARD.search(part)):
            for path in filter(is_visible, glob.iglob("/".join(parts[:depth]), recursive=True)):
                _validate_link(path)
    return [*filter(is_visible, glob.glob(pattern, recursive=True))]


def _validate_link(path: str) -> None:
    """Reject a symbolic link that is broken or forms a cycle."""
    from pathlib import Path

    if not os.path.islink(path):
        return
    if not os.path.exists(path):
        raise DataError(
            f"{path} is a link to {os.readlink(path)}, which cannot be found. "
            "Restore that, or remove the link."
        )
    if os.path.isdir(path) and any(x.samefile(path) for x in Path(os.path.abspath(path)).parents):
        raise DataError(f"{path} is a link to a directory that contains it. Remove the link.")


def _walk_local(path: str, tables: TableResolver) -> Iterator[File]:
    try:
        status = os.stat(path)
    except FileNotFoundError, NotADirectoryError:
        _validate_link(path)
        raise DataError(f"There is no file or directory {redact_uri(path)}.") from None
    is_directory = stat.S_ISDIR(status.st_mode)
    keys = _parse_partition_keys(path if is_directory else os.path.dirname(path))
    if (table_files := tables.find_table_files(path, is_directory)) is not None:
        yield from (replace(file, keys={**keys, **file.keys}) for file in table_files)
    elif is_directory:
        with os.scandir(path) as listing:
            entries = [entry for entry in listing if not _is_hidden(entry.name)]
        for entry in entries:
            if entry.is_file(follow_symlinks=False):
                yield File.from_stat(entry.path, os.stat(entry.path), keys)
            else:
                _validate_link(entry.path)
                yield from _walk_local(entry.path, tables)
    elif not path.endswith(DIRECTORY_MARKER_SUFFIX):
        yield File.from_stat(path, status, keys)


def _walk_remote(path: str, filesystem: FileSystem) -> Iterator[File]:
    from pyarrow import fs

    info = filesystem.get_file_info(path)
    if info.type == fs.FileType.Directory:
        selector = fs.FileSelector(path.rstrip("/") or "/", recursive=True)
        entries = filesystem.get_file_info(selector)
    elif info.is_file:
        entries = [info]
    else:
        raise DataError(f"There is no file or directory {redact_uri(path)}.")
    for entry in entries:
        reject_table_metadata(entry.path)
        if entry.is_file and not any(map(_is_hidden, entry.path.removeprefix(path).split("/"))):
            keys = _parse_partition_keys(os.path.dirname(entry.path))
            yield replace(File.from_info(entry, filesystem), keys=keys)


def _parse_partition_keys(directory: str) -> dict[str, str | None]:
    """Return the Hive partition values in a directory's path, as it was given."""
    if "=" not in directory:
        return {}
    from urllib.parse import unquote

    pairs = [
        name.split("=", 1) for name in os.path.normpath(directory).split(os.sep) if "=" in name
    ]
    return {
        unquote(key): None if value in NULL_PARTITION_VALUES else unquote(value)
        for key, value in pairs
    }


def _is_hidden(name: str) -> bool:
    if name.startswith(".") or name.endswith(DIRECTORY_MARKER_SUFFIX):
        return True
    return name.startswith("_") and "=" not in name


def _get_natural_sort_key(path: str) -> tuple[list[str | int], str]:
    tokens = _DIGITS.split(path)
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], path
