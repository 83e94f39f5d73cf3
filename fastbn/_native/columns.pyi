from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

MIN_SPARSE_CELLS: int

class InvalidBatchError(ValueError): ...

class Families:
    def __init__(
        self,
        families: Iterable[tuple[Sequence[int], Sequence[int]]],
        code_count: int,
        value_count: int,
    ) -> None: ...
    def compute_offsets(
        self, sizes: Sequence[int]
    ) -> tuple[NDArray[np.int64], tuple[int, ...]]: ...

class Tabulation:
    offsets: NDArray[np.int64]
    cells: NDArray[np.float64]
    def __init__(
        self,
        families: Families,
        row_count: int,
        codes: Sequence[NDArray[Any]],
        sizes: Sequence[int],
        values: Sequence[NDArray[Any]],
        weights: NDArray[np.float64] | None,
    ) -> None: ...
