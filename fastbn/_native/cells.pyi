from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastbn._native.columns import Families

def add_tables(
    families: Families,
    destination: NDArray[np.float64],
    new_sizes: Sequence[int],
    cells: NDArray[np.float64],
    positions: Sequence[Sequence[int] | NDArray[np.int32]],
) -> None: ...
def merge_cells(
    cells: NDArray[np.float64], groups: NDArray[np.int32], group_count: int, p: int
) -> NDArray[np.float64]: ...
