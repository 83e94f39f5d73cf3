from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

def count_joint(
    groups: NDArray[np.int32],
    group_count: int,
    codes: Sequence[NDArray[Any]],
    sizes: Sequence[int],
    has_missing: Sequence[bool],
    cells: NDArray[np.int32],
    offsets: NDArray[np.int64],
    out: NDArray[np.float64],
) -> bool: ...

class StackedInstances[Instance](Sequence[Instance]):
    def __init__(
        self,
        cls: type[Instance],
        count: int,
        columns: dict[str, NDArray[Any]],
        constants: dict[str, object],
    ) -> None: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Instance: ...  # type: ignore[override]
