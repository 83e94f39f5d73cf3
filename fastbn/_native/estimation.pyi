from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

type _Floats = NDArray[np.float64]
type _PseudoCounts = Sequence[tuple[float, float] | _Floats | None]

def estimate_tables(
    cells: _Floats,
    starts: list[int],
    stops: list[int],
    shapes: list[tuple[int, ...]],
    pseudo_counts: _PseudoCounts,
    is_mode: bool,
) -> tuple[list[_Floats], list[_Floats]]: ...
def score_tables(
    cells: _Floats,
    starts: list[int],
    stops: list[int],
    shapes: list[tuple[int, ...]],
    pseudo_counts: _PseudoCounts,
) -> tuple[list[float], list[float]]: ...
def sum_log_rising_factorials(alpha: float, log_alpha: float, counts: _Floats) -> float: ...
def compute_bic_penalty(weight: float) -> float: ...
def sum_cells(cells: _Floats, start: int) -> float: ...
def find_empty_tables(cells: _Floats, offsets: list[int], count: int) -> list[int]: ...
