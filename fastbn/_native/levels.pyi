from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def count_labels(levels: Sequence[tuple[object, ...]]) -> list[int]: ...
def have_states(
    levels: Sequence[tuple[object, ...]], states: Sequence[tuple[object, ...]]
) -> bool: ...
def resolve_simple_levels[T](
    levels: Sequence[T],
    cells: NDArray[np.float64],
    offsets: list[int],
    first_table: int,
    shared: set[int],
    max_labels: int,
) -> tuple[list[T], dict[int, list[int]], list[int]]: ...
