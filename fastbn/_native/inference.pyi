from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbn._native.patterns import MissingnessPatterns

_Columns = Sequence[NDArray[Any]]
_Floats = NDArray[np.float64]

DEFAULT_CELLS: int
GROUP_CELLS: int
GROUP_NODES: int

class TreewidthError(Exception): ...
class SearchLimitError(Exception): ...

class Model:
    offsets: NDArray[np.int64]
    result_offsets: NDArray[np.int64]
    def __init__(
        self,
        nodes: Sequence[tuple[int, Sequence[int], Sequence[int], Any]],
        joints: Sequence[tuple[Sequence[int], _Floats]] = (),
    ) -> None: ...
    def sample_rows(
        self,
        streams: NDArray[np.uint64],
        first_row: int,
        outputs: _Columns,
        is_fixed: bytes | None = None,
    ) -> None: ...

class Solver:
    max_cells: int
    @property
    def plan_count(self) -> int: ...
    def score_rows(
        self, model: Model, columns: _Columns, totals: _Floats, terms: _Columns | None = None
    ) -> None: ...
    def compute_posterior(
        self, model: Model, columns: _Columns, target: int, out: _Floats
    ) -> None: ...
    def impute_rows(
        self,
        model: Model,
        columns: _Columns,
        output_columns: _Columns,
        target: int | None = None,
        is_joint: bool = False,
        checks_zeros: bool = False,
    ) -> None: ...
    def sample_posterior(
        self,
        model: Model,
        columns: _Columns,
        totals: _Floats,
        output_columns: _Columns,
        streams: NDArray[np.uint64],
        first_row: int,
    ) -> None: ...
    def compute_expected_cells(
        self, model: Model, columns: _Columns, totals: _Floats, weights: _Floats | None
    ) -> _Floats: ...
    def collect_patterns(
        self, model: Model, columns: _Columns, weights: _Floats | None
    ) -> MissingnessPatterns | None: ...
    def compute_expected_pattern_cells(
        self, model: Model, patterns: MissingnessPatterns, partition: int
    ) -> tuple[float, _Floats]: ...

class Propagation:
    cell_count: float
    is_solved: NDArray[np.bool_]
    def __init__(
        self,
        model: Model,
        evidence: _Floats,
        likelihoods: Mapping[int, _Floats],
        targets: Sequence[int],
        is_joint: bool,
        max_cells: int,
        checks_zeros: bool = True,
    ) -> None: ...
    def write_marginals(self, out: _Floats) -> bool: ...
    def compute_joint(self) -> _Floats | None: ...
    def compute_covariance(self) -> _Floats | None: ...
    def compute_mode(self) -> _Floats | None: ...
    def search_mode(self) -> _Floats | None: ...
    def prepare_sampling(self) -> bool: ...
    def sample_rows(
        self, streams: NDArray[np.uint64], first_row: int, outputs: _Columns
    ) -> None: ...

def compute_elimination_order(
    scopes: Iterable[Sequence[int]], sizes: Sequence[int], eliminated_count: int, limit: float
) -> list[int] | None: ...
