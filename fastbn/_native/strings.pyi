from typing import Any

import numpy as np
from numpy.typing import NDArray

type _OutputBuffer = NDArray[np.int8]
type _Coded = tuple[NDArray[Any], tuple[str, ...]] | None

class StringDictionary:
    labels: tuple[str, ...]
    def __init__(self, labels: tuple[Any, ...] = ()) -> None: ...

def merge_labels(
    left: tuple[Any, ...], right: tuple[Any, ...]
) -> tuple[tuple[str, ...], list[int]]: ...
def encode_arrow_strings(
    column: Any, output_buffer: _OutputBuffer, declared: StringDictionary | None = None
) -> _Coded: ...
def encode_padded_strings(column: NDArray[Any], output_buffer: _OutputBuffer) -> _Coded: ...
def encode_object_strings(column: NDArray[Any], output_buffer: _OutputBuffer) -> _Coded: ...
def get_dictionary_labels(
    array: Any, declared: StringDictionary | None = None
) -> tuple[str, ...] | None: ...
