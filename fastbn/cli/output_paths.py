"""Arguments that name a file to write, and how such a file is opened."""

import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from fastbn.cli.standard_streams import record_output_written
from fastbn.data.sources.files.registry import FORMATS_BY_EXTENSION
from fastbn.formats.atomic import (
    is_stream,
    list_missing_directories,
    open_atomically,
    to_local_path,
)
from fastbn.formats.registry import get_formats_by_extension, split_extension

STANDARD_OUTPUT = "-"


class OutputPath(click.Path):
    """A file to write. An invalid directory or extension fails now, not after a long pass."""

    def __init__(self, formats: Callable[[], Collection[str]] | None = None) -> None:
        super().__init__(dir_okay=False, readable=False, allow_dash=True)
        self.formats = formats

    def convert(
        self,
        value: str | os.PathLike[str],
        param: click.Parameter | None,
        ctx: click.Context | None,
    ) -> str:
        try:
            path = to_local_path(value)
            self.validate_name(path)
            _validate_directory(path)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        return os.fsdecode(super().convert(path, param, ctx))

    def validate_name(self, path: str) -> None:
        """Raise `ValueError` if the extension of `path` is invalid for this parameter."""
        if self.formats and split_extension(path)[0] not in (formats := self.formats()):
            extensions = ", ".join(f".{extension}" for extension in sorted(formats))
            raise ValueError(f"{path!r} must end in the name of its format: {extensions}.")


class ReportPath(OutputPath):
    """An option mistaken for a flag would consume the first DATA argument, and overwrite it."""

    def validate_name(self, path: str) -> None:
        extensions = {*FORMATS_BY_EXTENSION, *get_formats_by_extension()} - {"txt", "json"}
        if split_extension(path)[0] in extensions:
            raise ValueError(f"{path!r} is named as rows or a network are, not as a report.")


@contextmanager
def open_output(path: str) -> Iterator[BinaryIO]:
    """Yield standard output for "-", and otherwise a file that replaces `path` atomically."""
    if path == STANDARD_OUTPUT:
        yield sys.stdout.buffer
        return
    with open_atomically(path) as file:
        yield file
    if not is_stream(path):
        record_output_written()


def _validate_directory(path: str) -> None:
    if path == STANDARD_OUTPUT or is_stream(path):
        return
    if not os.path.basename(path):
        raise ValueError(f"{path!r} has no file name.")
    directory = [Path(os.path.realpath(path)), *list_missing_directories(path)][-1].parent
    if not (directory.is_dir() and os.access(directory, os.W_OK | os.X_OK)):
        raise ValueError(f"Cannot write {path!r}: {str(directory)!r} is not a writable directory.")
