"""Concurrent writers of one .fbn file: a lock, and the detection of a lost update."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from xxhash import xxh3_64

from fastbn.formats.atomic import FilePath, is_stream, list_missing_directories

BUFFER_BYTES = 2**20


@contextmanager
def lock_file(path: FilePath, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Hold the exclusive, reentrant lock of `path`. It is released if the process is killed.

    `on_wait` is called first if another writer holds the lock.
    """
    if is_stream(path):
        yield
        return
    from filelock import FileLock, Timeout

    target = Path(os.path.realpath(path))
    new_directories = list_missing_directories(target)
    # Readers of a directory skip names that start with a dot. 60 characters fit in 240 bytes.
    lock_path = target.with_name(f".{target.name[:60]}.lock")
    lock = FileLock(lock_path, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if on_wait:
            on_wait()
        lock.acquire()
    except OSError as error:
        if not os.path.exists(lock_path):
            error.filename = os.fspath(path)
        raise
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            # This is safe while the lock is held: filelock retries if it locks an unlinked file.
            with suppress(OSError):
                lock_path.unlink()
                for directory in new_directories:
                    directory.rmdir()  # It fails once the output is in it.
        lock.release()


def compute_file_version(path: FilePath) -> int | None:
    """Return a digest of the content of `path`, or None if it is not a regular file."""
    if not os.path.isfile(path):
        return None
    digest = xxh3_64()
    with open(path, "rb") as file:
        while chunk := file.read(BUFFER_BYTES):
            digest.update(chunk)
    return digest.intdigest()
