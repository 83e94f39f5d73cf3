"""The static type of `network[node]`. It is imported only by type checkers."""

from collections.abc import Mapping
from typing import Any, Protocol

import pandas as pd
from matplotlib.axes import Axes

from fastbn.arrays import Array, Floats
from fastbn.data.labels import Label, Name
from fastbn.data.types import ByName
from fastbn.nodes.posteriors import Seed


class PosteriorView(Protocol):
    """A node's posterior. Other members, such as `to_scipy`, depend on the node type."""

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the bounds of each parameter's central interval of probability `level`."""

    def sample(self, n: int = 1, *, seed: Seed = None) -> Floats:
        """Return `n` draws along a new first axis. The same `seed` gives the same draws."""

    def __getattr__(self, name: str) -> Any: ...


class NodeView(Protocol):
    """The documented members of a node's distribution, whose type is known only at run time."""

    node: Name
    parents: tuple[Name, ...]
    parent_states: Mapping[Name, tuple[Label, ...]]
    counts: Array
    posterior: PosteriorView

    def to_frame(self, *, counts: bool = False, interval: float | None = None) -> pd.DataFrame: ...
    def plot(
        self, ax: Axes | None = None, *, interval: float | None = 0.95, limit: int = 40
    ) -> Axes: ...

    # Of discrete nodes.
    states: tuple[Label, ...]
    table: Floats

    def probability(self, state: object, given: ByName[object] | None = None) -> float: ...

    # Of Gaussian and GLM nodes. Without discrete parents, an intercept or a variance is a scalar.
    continuous_parents: tuple[Name, ...]
    terms: tuple[Name, ...]
    intercept: Floats
    coefficients: Floats
    standard_errors: Floats
    variance: Floats
