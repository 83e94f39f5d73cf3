from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from fastbn._native.arrow_input import ArrowInput
from fastbn._native.columns import Families
from fastbn._native.pipeline import ColumnPlan

type Name = str | int
type Floats = NDArray[np.float64]
type Sum[Levels] = tuple[list[Levels], Floats, int, Floats, tuple[float, float, Floats, Floats]]

class BlockTabulator[Levels]:
    is_supported: bool
    infers_labels: bool
    infers_strings: bool
    table_bytes: int
    def __init__(
        self,
        plan: ColumnPlan[Levels],
        families: Families,
        layers: list[tuple[Mapping[Name, object], int | ArrowInput]],
        row_count: int,
        untyped_columns: Collection[Name],
        max_weight: float | None,
        has_column_statistics: bool,
    ) -> None: ...
    def measure_row_bytes(self, sample_row_count: int) -> tuple[int, int]: ...
    def tabulate_rows(
        self, start: int, stop: int, step: int, thread_count: int
    ) -> list[Sum[Levels]] | None: ...
