"""One input file: its location, its identity, and the check that it does not change."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from fastbn.data.sources.files.uris import redact_message, redact_uri
from fastbn.errors import DataError

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow.dataset import FileFragment
    from pyarrow.fs import FileInfo, FileSystem

type AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]
type PartitionKeys = Mapping[str, str | pa.Scalar | None]

CODECS = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "zst": "zstd", "zstd": "zstd", "lz4": "lz4"}
COMPRESSED = frozenset({*CODECS, "xz"})
CORRUPTION_ADVICE = " It may be corrupt or truncated."
UNSUPPORTED_ADVICE = (
    " pyarrow does not support that feature. Pass a query of the library that wrote the file, "
    "such as polars.scan_parquet(path) or polars.scan_ipc(path)."
)


@dataclass(frozen=True, slots=True)
class FileIdentity:
    """Equal for all paths to one file. Do not persist it: inode numbers are reused."""

    key: tuple[int, int] | str
    """The device and inode of an existing local file. Otherwise the canonical path."""
    filesystem: FileSystem | None = field(default=None, hash=False, repr=False)
    """None for the local file system."""

    @classmethod
    def from_stat(cls, status: os.stat_result, path: str) -> FileIdentity:
        """Build the identity of a local file. Some network file systems report every inode as 0."""
        return cls((status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path))


@dataclass(slots=True)
class ReadDigest:
    """The digest of a file's bytes, which its reader computes so that they are read only once."""

    is_requested: bool = False
    value: int | None = None
    """The XXH3 of the whole file, or None until a reader has reached its end."""


@dataclass(frozen=True, eq=False)
class File:
    """A file as it was when it was listed. It is accepted as data wherever a path is."""

    location: str = field(repr=False)
    """The path on `filesystem`. It may contain credentials: messages use `path`."""
    filesystem: FileSystem | None
    """As `unwrap_filesystem` returns it: None for the local file system."""
    identity: FileIdentity
    size: int | None
    """None for a pipe, which can be read only once and from its start."""
    modified_ns: int | None
    keys: PartitionKeys = field(default_factory=dict)
    """The values that its partition gives to every row."""
    fragment: FileFragment | None = None
    """Set if it is part of a pyarrow dataset, which may use only some of its row groups."""
    schema: pa.Schema | None = None
    """The columns of the dataset or table that it is part of."""
    row_mask: pa.BooleanArray | None = None
    """False for each row that its table has deleted. Rows beyond its end are not deleted."""
    table_root: str | None = None
    """The directory of the Delta Lake table that it is part of."""
    read_digest: ReadDigest = field(default_factory=ReadDigest, repr=False)

    @classmethod
    def from_stat(cls, path: str, status: os.stat_result, keys: PartitionKeys) -> File:
        identity = FileIdentity.from_stat(status, path)
        return cls(path, None, identity, status.st_size, status.st_mtime_ns, keys)

    @classmethod
    def from_info(cls, info: FileInfo, filesystem: FileSystem) -> File:
        identity = FileIdentity(posixpath.normpath(info.path), filesystem)
        return cls(info.path, filesystem, identity, info.size, info.mtime_ns)

    @classmethod
    def from_path(cls, path: str, filesystem: FileSystem | None = None) -> File:
        """Look up a regular file. Raises `FileNotFoundError` if there is none."""
        path, filesystem = unwrap_filesystem(path, filesystem)
        if filesystem is None:
            return cls.from_stat(path, os.stat(path), {})
        info = filesystem.get_file_info(path)
        if not info.is_file:
            raise FileNotFoundError("no such file")
        return cls.from_info(info, filesystem)

    @property
    def path(self) -> str:
        """The path as it was given, without credentials."""
        return self.location if self.filesystem is None else redact_uri(self.location)

    @property
    def canonical_path(self) -> str:
        """A name to persist: independent of links and the working directory; no credentials."""
        if self.filesystem is None:
            return os.path.realpath(self.location)
        return f"{self.filesystem.type_name}:{posixpath.normpath(self.path)}"

    @cached_property
    def suffix(self) -> str:
        return os.path.splitext(self.path)[1][1:].lower()

    def open(self) -> pa.NativeFile:
        import pyarrow as pa

        if self.size is None:
            return open(self.location, "rb")
        if self.filesystem is None:
            return pa.OSFile(os.fsencode(self.location))
        return self.filesystem.open_input_file(self.location)

    @contextmanager
    def open_decompressed(self) -> Iterator[pa.NativeFile]:
        """Open a binary stream, with the codec that the suffix names."""
        import lzma

        import pyarrow as pa

        is_xz = self.suffix == "xz"
        with self.open() as raw, lzma.open(raw) if is_xz else nullcontext(raw) as source:
            try:
                yield pa.input_stream(source, CODECS.get(self.suffix))
            except (EOFError, lzma.LZMAError) as error:
                raise OSError(error) from error

    @contextmanager
    def guard_read(self, format_name: str) -> Iterator[None]:
        """Wrap a read: raises `DataError` if a library fails, or if the file has changed."""
        try:
            yield
        except Exception:
            self.validate_unchanged()
            with wrap_read_errors(f"{self.path} as {format_name}", CORRUPTION_ADVICE):
                raise
        self.validate_unchanged()

    def validate_unchanged(self) -> None:
        """Raise `DataError` if the file was modified, replaced or removed since it was listed."""
        if self.size is None:
            return
        try:
            current = File.from_path(self.location, self.filesystem)
        except OSError:
            raise DataError(f"{self.path} became unavailable while it was being read.") from None
        before = (self.identity, self.size, self.modified_ns)
        if (current.identity, current.size, current.modified_ns) != before:
            raise DataError(
                f"{self.path} changed while it was being read (from {self.size:,} to "
                f"{current.size:,} bytes). Retry when its writer has finished, or read a copy."
            ) from None


def get_file_identity(path: AnyPath, filesystem: FileSystem | None = None) -> FileIdentity:
    """Return the identity of `path`, which need not exist, on a pyarrow or the local file system.

    >>> get_file_identity("model.fbn") == get_file_identity(os.path.abspath("model.fbn"))
    True
    """
    path, filesystem = unwrap_filesystem(os.fsdecode(path), filesystem)
    if filesystem is not None:
        return FileIdentity(posixpath.normpath(path), filesystem)
    try:
        return FileIdentity.from_stat(os.stat(path), path)
    except OSError:
        return FileIdentity(os.path.realpath(path))


def unwrap_filesystem(path: str, filesystem: FileSystem | None) -> tuple[str, FileSystem | None]:
    """Return `path` on the file system below any wrappers, which is None if it is the local one."""
    while filesystem is not None and filesystem.type_name == "subtree":
        path, filesystem = filesystem.base_path + path, filesystem.base_fs
    if filesystem is None or filesystem.type_name == "local":
        return path, None
    fsspec_filesystem = getattr(getattr(filesystem, "handler", None), "fs", None)
    if "local" in getattr(fsspec_filesystem, "protocol", ()):
        return path.removeprefix("file://"), None
    return path, filesystem


@contextmanager
def wrap_read_errors(subject: str, advice: str = "") -> Iterator[None]:
    """Convert a library's exception to a `DataError` that names `subject`."""
    import pyarrow as pa

    try:
        yield
    except MemoryError:
        raise
    except (OSError, pa.ArrowException, UnicodeError) as error:
        message = " ".join(str(error).split()).rstrip(".")
        cause = redact_message(message)
        if isinstance(error, PermissionError | FileNotFoundError):
            advice = ""
        elif advice and isinstance(error, pa.ArrowNotImplementedError):
            advice = UNSUPPORTED_ADVICE
        # A traceback prints the chained exception too.
        chained = error if cause == message else None
        raise DataError(f"Cannot read {subject} ({cause}).{advice}") from chained
