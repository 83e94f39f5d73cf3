import numpy as np
from numpy.typing import NDArray

from fastbn._native.columns import Tabulation

def accumulate_moments(
    tabulation: Tabulation,
    residuals: NDArray[np.float64] | None = None,
    marginals: NDArray[np.float64] | None = None,
    groups: NDArray[np.int32] | None = None,
) -> None: ...
def complete_marginals(
    tabulation: Tabulation, marginals: NDArray[np.float64], weight: float
) -> None: ...
def sum_weights(weights: NDArray[np.float64]) -> tuple[float, float]: ...
