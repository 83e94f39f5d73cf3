import numpy as np
from numpy.typing import NDArray

type _Floats = NDArray[np.float64]

def compute_margins(
    cells: _Floats, starts: list[int], stops: list[int], counts: list[int]
) -> tuple[_Floats, _Floats]: ...
def build_normal_wishart_rows(
    means: _Floats, diagonal: _Floats, counts: list[int], mean_size: float
) -> list[_Floats]: ...
