"""Digests of input files, by which statistics recognize the files that they have counted."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, partial
from io import FileIO
from math import inf
from threading import Event
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

from fastbn.data.sources.files.file import File
from fastbn.data.sources.files.registry import CSV, FORMATS_BY_EXTENSION, PARQUET

type ReadRange = Callable[[int, int], bytes]
"""Takes a byte count and an offset."""

SMALL_FILE_BYTES = 2**17
"""Up to this size, the sample of a file is the whole file."""
SAMPLE_BLOCK_COUNT, SAMPLE_BLOCK_BYTES, SAMPLE_TAIL_BYTES = 8, 2**12, 2**15
BLOCK_BYTES = 2**19
"""Small enough to be hashed while it is still in the CPU cache."""
MAX_WHOLE_PARQUET_BYTES = 2**20
"""Up to this size, hashing a whole Parquet file is faster than locating its columns."""
MAX_FULL_BINARY_BYTES = 2**23
"""Above this many bytes in scope, a fit only samples a Parquet or Arrow IPC file. They are decoded
so fast that hashing every byte would add a quarter to its CPU time."""
WHOLE_FILE_SCOPE, SAMPLE_SCOPE = 0, 1
UNKNOWN_TIME, IMMUTABLE_TIME = 0, 1
TABLE_SHIFT = 24
PARQUET_MAGIC = b"PAR1"
ARROW_MAGICS = (b"ARRO", b"\xff" * 4)


class Location(NamedTuple):
    """Two digests of a file's location. If either one is equal, it is the same location."""

    path: int
    """Of the path with its symbolic links resolved."""
    inode: int
    """Of the inode number and modification time, which hard links and renames preserve.
    For a file of a Delta Lake table: `hash_table(root)` in the high bits, then part of `path`."""


class Content(NamedTuple):
    size: int
    sample: int
    """Of evenly spaced blocks and the end of the file, whichever columns are read."""
    modified: int
    """Of the modification time, or `UNKNOWN_TIME`, or `IMMUTABLE_TIME` for a Delta Lake file."""
    scope: int = WHOLE_FILE_SCOPE
    """What `full` covers: `WHOLE_FILE_SCOPE`, `SAMPLE_SCOPE` (nothing), or a digest of the names
    of Parquet columns."""
    full: int = 0
    """Of the bytes in scope. It is 0 if `sample` covers the whole file."""


def hash_text(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogatepass"))


def hash_table(root: str) -> int:
    return hash_text(root) >> TABLE_SHIFT


class Locator:
    """Computes locations, and resolves each directory only once."""

    def __init__(self) -> None:
        self._resolve_directory = cache(os.path.realpath)
        self._format_partition = cache(_format_partition)

    def compute_location(self, file: File) -> Location:
        row_groups = _format_row_groups(file)
        if file.table_root is not None:
            deleted_count = 0 if file.row_mask is None else file.row_mask.false_count
            digest = hash_text(f"{file.table_root}\0{file.canonical_path}\0{deleted_count}")
            table_bits = hash_table(file.table_root) << TABLE_SHIFT
            return Location(digest, table_bits | digest % 2**TABLE_SHIFT)
        if file.filesystem is not None:
            digest = hash_text(file.canonical_path + row_groups)
            return Location(digest, digest)
        directory, separator, name = file.location.rpartition("/")
        directory = target_directory = self._resolve_directory(directory + separator)
        if os.path.islink(file.location):
            target_directory, name = os.path.split(file.canonical_path)
        suffix = self._format_partition(directory, target_directory) + row_groups
        key = file.identity.key
        inode = key[1] if isinstance(key, tuple) else key  # Device numbers change between mounts.
        return Location(
            hash_text(f"{target_directory}/{name}\0{suffix}"),
            hash_text(f"{inode}\0{file.modified_ns}\0{suffix}"),
        )


def _format_partition(*directories: str) -> str:
    """Return the `key=value` parts. Links to one file from two partitions are different rows."""
    return "/".join(sorted({x for path in directories for x in path.split("/") if "=" in x}))


def compute_content(
    file: File, columns: Collection[str], cancelled: Event, is_update: bool
) -> Content:
    """Digest `file`, of which the caller reads `columns`. Stops early once `cancelled` is set.

    An update hashes every byte that it uses, unless that would download a file a second time and
    the modification time can identify the content instead.
    """
    size, modified = file.size or 0, _hash_modification_time(file)
    with _open_ranges(file) as read:
        sample = _hash_sample(read, size)
        if size <= SMALL_FILE_BYTES:
            return Content(size, sample, modified)
        if file.filesystem is not None and (modified != UNKNOWN_TIME or not is_update):
            return Content(size, sample, modified, SAMPLE_SCOPE)
        magic = read(4, 0)
        is_limited = magic in (PARQUET_MAGIC, *ARROW_MAGICS) and not is_update
        max_bytes = MAX_FULL_BINARY_BYTES if is_limited else inf
        scope, ranges = WHOLE_FILE_SCOPE, [(0, size)]
        if magic == PARQUET_MAGIC and size > MAX_WHOLE_PARQUET_BYTES:
            scope = hash_text("\0".join(sorted(columns)))
            ranges = _list_column_ranges(file, columns, max_bytes)
        if sum(stop - start for start, stop in ranges) > max_bytes:
            return Content(size, sample, modified, SAMPLE_SCOPE)
        digest = xxh3_64()
        for start, stop in ranges:
            for offset in range(start, min(stop, size), BLOCK_BYTES):
                if cancelled.is_set():
                    break
                digest.update(read(min(BLOCK_BYTES, stop - offset), offset))
        return Content(size, sample, modified, scope, digest.intdigest())


def request_read_digest(file: File) -> Content | None:
    """Return the content without `full`, if the pass will give that as `file.read_digest`."""
    size, file_format = file.size or 0, FORMATS_BY_EXTENSION.get(file.suffix)
    is_small_parquet = file_format is PARQUET and size <= MAX_WHOLE_PARQUET_BYTES
    is_read_whole = is_small_parquet or file_format is CSV
    if file.filesystem is not None or size <= SMALL_FILE_BYTES or not is_read_whole:
        return None
    with _open_ranges(file) as read:
        if not is_small_parquet and read(4, 0) in (PARQUET_MAGIC, *ARROW_MAGICS):
            return None  # `compute_content` may choose another scope.
        sample = _hash_sample(read, size)
    file.read_digest.is_requested, file.read_digest.value = True, None
    return Content(size, sample, _hash_modification_time(file))


def _hash_modification_time(file: File) -> int:
    if file.table_root is not None:
        return IMMUTABLE_TIME
    return UNKNOWN_TIME if file.modified_ns is None else hash_text(str(file.modified_ns))


def starts_with_rows(file: File, size: int, sample: int, columns: Collection[str]) -> bool:
    """Whether `file` is earlier content of `size` and `sample`, not just a header, plus more."""
    if size >= (file.size or 0):
        return False
    with _open_ranges(file) as read:
        if _hash_sample(read, size) != sample:
            return False
        return size > SMALL_FILE_BYTES or not _is_header(read(size, 0), columns)


def _is_header(content: bytes, columns: Collection[str]) -> bool:
    """Whether `content` is one line of text that names a column, and is not a JSON record."""
    if len(content.strip().splitlines()) > 1 or b"\0" in content or content.startswith(b"{"):
        return False
    text = content.decode(errors="replace")
    return any(column in text for column in columns)


@contextmanager
def _open_ranges(file: File) -> Iterator[ReadRange]:
    if file.filesystem is not None:
        with file.guard_read("data"), file.open() as handle:
            yield handle.read_at
        return
    try:
        with FileIO(file.location) as local_file:
            yield partial(_read_range, local_file)
    except OSError:
        with file.guard_read("data"):
            raise


def _read_range(local_file: FileIO, byte_count: int, offset: int) -> bytes:
    local_file.seek(offset)
    return local_file.read(byte_count)


def _hash_sample(read: ReadRange, size: int) -> int:
    if size <= SMALL_FILE_BYTES:
        return xxh3_64_intdigest(read(size, 0))
    offsets = (size * index // SAMPLE_BLOCK_COUNT for index in range(SAMPLE_BLOCK_COUNT))
    blocks = [read(SAMPLE_BLOCK_BYTES, offset) for offset in offsets]
    return xxh3_64_intdigest(b"".join([*blocks, read(SAMPLE_TAIL_BYTES, size - SAMPLE_TAIL_BYTES)]))


def _list_column_ranges(
    file: File, columns: Collection[str], max_bytes: float
) -> list[tuple[int, int]]:
    """Return the byte ranges of the Parquet chunks of `columns`, until they exceed `max_bytes`.

    Adjacent ranges are merged.
    """
    from pyarrow.parquet import ParquetReader

    ranges: list[tuple[int, int]] = []
    with file.guard_read("Parquet"), file.open() as handle:
        reader = ParquetReader()
        reader.open(handle)
        leaves = [index for index, path in enumerate(reader.column_paths) if path[0] in columns]
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        byte_count = 0
        for chunk in (group.column(leaf) for group in groups for leaf in leaves):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            stop = start + chunk.total_compressed_size
            byte_count += stop - start
            if ranges and ranges[-1][1] == start:
                start = ranges.pop()[0]
            ranges.append((start, stop))
            if byte_count > max_bytes:
                break
    return ranges


def _format_row_groups(file: File) -> str:
    """Return the row groups of a Parquet dataset fragment that selects only some, else ""."""
    if file.fragment is None:
        return ""
    with file.guard_read("Parquet"):
        groups = [group.id for group in file.fragment.row_groups]
        return "" if len(groups) == file.fragment.metadata.num_row_groups else f"\0{groups}"
