"""Atomic file replacement: a killed job or a full disk leaves the old file intact."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from fastbn.data.sources.files.uris import is_uri, redact_uri
from fastbn.errors import FormatError

type FilePath = str | os.PathLike[str]

MAX_STEM_BYTES = 100
"""Of the target's name within the temporary file's name. File systems limit names in bytes."""
MAX_LINK_DEPTH = 40


@contextmanager
def open_atomically(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` if the block ends without an error.

    Missing directories are created. A stream (see `is_stream`) is written in place. An `OSError`
    of the write has `path` as its filename.
    """
    path = to_local_path(path)
    try:
        if (descriptor := _find_descriptor(path)) is not None:
            with open(descriptor, "wb", closefd=False) as file:
                yield file
        elif is_stream(path):
            with open(path, "wb") as file:
                yield file
        else:
            with _replace_file(Path(os.path.realpath(path)), path) as file:
                yield file
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = path
        raise


def to_local_path(path: FilePath) -> str:
    """Expand `~` and reject a URI. Either would otherwise be created as a directory."""
    name = os.fsdecode(path)
    if is_uri(name):
        raise FormatError(
            f"{redact_uri(name)} is a URI, but network files and outputs must be local. "
            "Pass a local path, and copy the file."
        )
    return os.path.expanduser(name)


def is_stream(path: FilePath) -> bool:
    """Return whether `path` is a pipe, a device, or an open descriptor such as /dev/stdout."""
    is_special_file = os.path.exists(path) and not os.path.isfile(path)
    return is_special_file or _find_descriptor(path) is not None


def list_missing_directories(path: FilePath) -> list[Path]:
    """Return the ancestors of `path` that do not exist, innermost first."""
    parents = Path(os.path.realpath(path)).parents
    return list(takewhile(lambda directory: not os.path.lexists(directory), parents))


def _find_descriptor(path: FilePath) -> int | None:
    """Return the descriptor that `path` names, or the standard stream redirected to `path`."""
    link = Path(path)
    for _ in range(MAX_LINK_DEPTH):
        if link.name.isdecimal() and os.path.realpath(link.parent) == os.path.realpath("/dev/fd"):
            return int(link.name)
        if not os.path.islink(link):
            break
        link = link.parent / link.readlink()
    for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
        with suppress(OSError, ValueError):
            if os.path.samestat(os.stat(path), os.fstat(stream.fileno())):
                return stream.fileno()
    return None


@contextmanager
def _replace_file(target: Path, display_name: str) -> Iterator[BinaryIO]:
    stem = os.fsencode(target.name)[:MAX_STEM_BYTES].decode(errors="ignore")
    # Readers of a directory skip names that start with a dot.
    temporary = target.with_name(f".{stem}.{os.urandom(6).hex()}.tmp")
    new_directories = list_missing_directories(target)
    try:
        with ExitStack() as rollback:
            for directory in reversed(new_directories):
                directory.mkdir(exist_ok=True)
                rollback.callback(_remove_if_empty, directory)
            rollback.callback(temporary.unlink, missing_ok=True)
            # A replacement is private until it has the target's permissions.
            mode = 0o600 if target.exists() else 0o666
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                yield file
                file.flush()
                with suppress(FileNotFoundError):
                    _copy_metadata(target, file.fileno())
                os.fsync(file.fileno())
            os.replace(temporary, target)
            rollback.pop_all()
    except OSError as error:
        if error.filename in map(str, (temporary, *new_directories)):
            error.filename = display_name
        raise
    for entry in (target, *new_directories):
        _sync_directory(entry.parent)


def _copy_metadata(source: Path, descriptor: int) -> None:
    """Copy the owner, group, extended attributes and mode, each where it is permitted."""
    status = source.stat()
    if sys.platform != "win32":
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.fchown(descriptor, owner, group)
    if sys.platform == "linux":
        with suppress(OSError):  # An ACL inherited from the directory would widen access.
            os.removexattr(descriptor, "system.posix_acl_access")
        with suppress(OSError):
            # The ACL is last, since it can revoke the write permission that user.* names need.
            for name in sorted(os.listxattr(source), reverse=True):
                with suppress(OSError):
                    os.setxattr(descriptor, name, os.getxattr(source, name))
    with suppress(PermissionError):
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def _sync_directory(directory: Path) -> None:
    """Make a rename durable. The file is already replaced, so a failure is not a failed write."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
