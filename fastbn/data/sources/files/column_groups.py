"""Columns that decode sequentially, shared by the threads that read slices of their rows."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from threading import Lock

from fastbn.data.types import Column

type Columns = dict[str, Column]


class ColumnGroupDecoder:
    """Slices of a few columns, which decode sequentially. Threads read each once, in any order."""

    def __init__(self, slices: Iterator[Columns]) -> None:
        self.lock = Lock()
        self._slices = enumerate(slices)
        self._decoded: dict[int, Columns] = {}
        self._error: Exception | None = None

    def read_slice(self, index: int) -> Columns:
        """Return a slice, and cache earlier ones for other threads. The caller holds `lock`."""
        while index not in self._decoded:
            if self._error:
                raise self._error
            try:
                self._decoded.update([next(self._slices, (index, {}))])
            except Exception as error:
                self._error = error
        return self._decoded.pop(index)


def gather_slices(decoders: Sequence[ColumnGroupDecoder], index: int) -> Columns:
    """Return a slice of every decoder's columns. Those that another thread has locked are last."""
    columns: Columns = {}
    pending = list(decoders)
    for blocking in (False, True):
        for decoder in pending.copy():
            if decoder.lock.acquire(blocking):
                try:
                    columns.update(decoder.read_slice(index))
                finally:
                    decoder.lock.release()
                pending.remove(decoder)
    return columns


class SharedColumns:
    """Whole columns. Every thread that needs them takes part in decoding them, a few at a time."""

    def __init__(
        self,
        name_batches: list[Sequence[str]],
        decode_columns: Callable[[Iterator[Sequence[str]]], Columns],
    ) -> None:
        self._remaining_names = iter(name_batches)
        self._decode_columns = decode_columns
        self._decodings: list[Future[Columns]] = []

    def read_columns(self) -> Columns:
        """Decode the columns that no thread has started, and wait for the others."""
        decoding: Future[Columns] = Future()
        self._decodings.append(decoding)
        try:
            decoding.set_result(self._decode_columns(self._remaining_names))
        except BaseException as error:  # Other threads must not wait forever after Ctrl-C.
            decoding.set_exception(error)
            raise
        return {name: x for other in [*self._decodings] for name, x in other.result().items()}
