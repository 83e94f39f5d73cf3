from collections.abc import Sequence

from fastbn.arrays import Array, Floats

type _Factor = tuple[Floats, Sequence[tuple[int, int]]]
type _SparseFactor = tuple[Floats, Sequence[tuple[int, int]], SparseFactorIndex]

def compare_ids(ids: Array, lag: int) -> tuple[Array, Array, int, bool]: ...

class SparseFactorIndex:
    def __init__(
        self, keys: Array, first_cells: Array = ..., cell_states: Array = ..., size: int = 0
    ) -> None: ...

class SequenceSampler:
    def __init__(
        self,
        columns: Sequence[Array],
        sizes: Sequence[int],
        factors: Sequence[Sequence[_Factor | _SparseFactor]],
        streams: Array,
    ) -> None: ...
    def sample_steps(self, start: int, stop: int, origin: int, length: int) -> None: ...
