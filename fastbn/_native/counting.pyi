from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbn._native.columns import Tabulation

def count_cells(tabulation: Tabulation) -> None: ...
def group_rows(
    codes: Sequence[NDArray[Any]], sizes: Sequence[int], row_count: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...
