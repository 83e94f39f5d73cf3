"""The protocol of node types that have no sufficient statistics, and so need several passes.

An algorithm is a generator. It yields a function of a batch, and is sent the sum of that function
over all the rows. It never reads the data, so that many nodes share each pass on any executor.
"""

from collections.abc import Callable, Collection, Generator, Mapping
from math import fsum
from typing import Any, NamedTuple, Protocol, Self

from fastbn.arrays import Array, Floats
from fastbn.data.labels import Name
from fastbn.nodes.record import RecordValue


class OptimizerBatch(NamedTuple):
    """Consecutive rows, as one node's optimizer reads them. The arrays may be borrowed."""

    row_count: int
    columns: Mapping[Name, Array]
    """Floats with NaN for a missing value, or indices in the node's states with -1 for one."""
    weights: Floats | None
    """0 in the rows that have an intervention on the node."""
    describe_row: Callable[[int], str] = str
    """Returns the location of a row in the data, for an error message."""


class Summable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


type BatchFunction = Callable[[OptimizerBatch], Summable]
"""It must be picklable and thread-safe. Its results are added in row order."""

type Passes[Result] = Generator[BatchFunction, Any, Result]


class OptimizerResult(Protocol):
    """What `Statistics` stores for a node in place of sufficient statistics."""

    @property
    def trace(self) -> tuple[float, ...]:
        """The objective after each pass."""

    @property
    def converged(self) -> bool: ...

    def to_fields(self) -> Mapping[str, RecordValue]:
        """Return the values that `NodeType.read_optimizer_result` reads."""


class Optimizer(Protocol):
    """The iterative fit of one node."""

    @property
    def columns(self) -> tuple[Name, ...]:
        """The columns that its batch functions read, the node's included."""

    def optimize(self, sample_stride: int) -> Passes[OptimizerResult]:
        """Fit the node. It may cache one row in `sample_stride`, or none if that is 0."""


class ChainOptions(NamedTuple):
    """The settings of `MCMC`, and whether the point estimate is the mean of the draws."""

    chains: int
    draws: int
    thin: int
    use_mean: bool


def sum_traces(results: Collection[OptimizerResult]) -> tuple[float, ...]:
    """Return the sum of the objectives after each pass. A finished node keeps its last value."""
    traces = [result.trace for result in results]
    return tuple(
        fsum(trace[min(index, len(trace) - 1)] for trace in traces)
        for index in range(max(map(len, traces), default=0))
    )
