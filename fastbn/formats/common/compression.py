"""Streaming gzip output."""

import io
import zlib
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS


@contextmanager
def compress_to(file: BinaryIO, level: int) -> Iterator[BinaryIO]:
    """Yield a file whose bytes reach `file` as gzip, with no name or time in the header.

    After a failed write, `gzip.GzipFile` would print a second error from its finalizer.
    """
    compressor = zlib.compressobj(level, wbits=GZIP_WINDOW_BITS)

    class Writer(io.RawIOBase):
        def writable(self) -> bool:
            return True

        def write(self, data: Buffer) -> int:
            file.write(compressor.compress(data))
            return memoryview(data).nbytes

    yield cast("BinaryIO", Writer())
    file.write(compressor.flush())
