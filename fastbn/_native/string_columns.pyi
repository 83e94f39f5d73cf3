from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbn._native.strings import StringDictionary

type _OutputBuffer = NDArray[np.int8]
type _Coded = tuple[NDArray[Any], tuple[str, ...] | StringDictionary] | None

class TableEncoder:
    @property
    def labels(self) -> list[tuple[str, ...]]: ...
    @property
    def row_count(self) -> int: ...
    def __init__(
        self, indices: list[int], declared: list[StringDictionary | None], codes: _OutputBuffer
    ) -> None: ...
    def append_table(self, table: Any, row_count: int) -> list[int]: ...

def encode_arrow_strings(
    column: Any, output_buffer: _OutputBuffer, declared: StringDictionary | None = None
) -> _Coded: ...
def encode_padded_strings(column: NDArray[Any], output_buffer: _OutputBuffer) -> _Coded: ...
def encode_object_strings(column: NDArray[Any], output_buffer: _OutputBuffer) -> _Coded: ...
