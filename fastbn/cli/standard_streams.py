"""Standard output and error, whose failure must not misreport whether a file was written."""

import errno
import io
import os
import sys
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TextIO

import click

from fastbn.data.control_characters import escape_control_characters

OUTPUT_WRITTEN = "fastbn.output_written"


def print_message(message: str) -> None:
    """Print `message`, which may contain users' text, to standard error."""
    click.echo(escape_control_characters(message), err=True)


def record_output_written() -> None:
    """Record that an output file was replaced. Later write errors no longer fail the command."""
    click.get_current_context().meta[OUTPUT_WRITTEN] = True


def handle_write_error(error: OSError) -> None:
    """Raise `error`, unless an output file was already replaced: then only print a warning."""
    context = click.get_current_context(silent=True)
    if context is None or not context.meta.get(OUTPUT_WRITTEN):
        raise error
    if not isinstance(error, BrokenPipeError):
        print_message(f"Warning: cannot write {error.filename!r}: {error.strerror}.")


@contextmanager
def guard_standard_streams() -> Iterator[None]:
    """Pass write errors of stdout to `handle_write_error`, and ignore those of stderr."""
    stdout = _wrap_stream(sys.stdout, "standard output", handle_write_error)
    stderr = _wrap_stream(sys.stderr, "standard error", lambda _: None)
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield


def _wrap_stream(
    stream: TextIO | None, name: str, on_error: Callable[[OSError], None]
) -> TextIO | None:
    if stream is not None and not hasattr(stream, "buffer"):  # In memory, so it cannot fail.
        return stream
    encoding = stream.encoding if stream else "utf-8"
    guarded_stream = _GuardedStream(stream, name, on_error)
    return io.TextIOWrapper(guarded_stream, encoding, "backslashreplace", write_through=True)


class _GuardedStream(io.RawIOBase):
    """An unbuffered view of `stream`, which is None if the process started with it closed."""

    def __init__(
        self, stream: TextIO | None, name: str, on_error: Callable[[OSError], None]
    ) -> None:
        self._stream, self.name, self._on_error = stream, name, on_error
        self._has_failed = False

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    def fileno(self) -> int:
        return self._get_stream().fileno()

    def write(self, data: Buffer) -> int:
        size = memoryview(data).nbytes
        if size and not self._has_failed:
            try:
                self._get_stream().buffer.write(data)
                self._get_stream().buffer.flush()
            except OSError as error:
                self._discard_output()
                error.filename = self.name
                self._on_error(error)
        return size

    def _get_stream(self) -> TextIO:
        if self._stream is None:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        return self._stream

    def _discard_output(self) -> None:
        """Python flushes the stream again at exit, and a failure there changes the exit status."""
        self._has_failed = True
        with suppress(OSError), open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), self.fileno())
