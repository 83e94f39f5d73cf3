from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

type _Floats = NDArray[np.float64]

class RegressionError(ValueError): ...

class Regressions:
    def __init__(
        self,
        cells: _Floats,
        starts: list[int],
        stops: list[int],
        value_columns: list[tuple[int, ...]],
        epsilons: _Floats,
        priors: Sequence[tuple[_Floats, float, float] | None],
        unbiased: bool,
        is_mode: bool,
        pool_by_row_count: bool,
    ) -> None: ...
    @property
    def has_redundant(self) -> list[bool]: ...
    def list_parameters(self) -> tuple[list[_Floats], list[_Floats]]: ...
    def get_details(self, index: int) -> tuple[_Floats, _Floats, _Floats]: ...
    def compute_scores(self) -> tuple[list[float], list[float]]: ...

def get_section(results: _Floats, name: str, row_count: int, p: int) -> _Floats: ...
