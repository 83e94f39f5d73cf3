"""The parameters of a distribution, in the form from which text, HTML, frames and plots come."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fastbn.arrays import Array, Floats, Mask
from fastbn.data.labels import Label, Name
from fastbn.nodes.configurations import Configurations

type Cells = tuple[Array, Array]
"""The row index and the column index of each of some cells."""
type IntervalType = Literal["credible", "confidence"]
type IntervalFunction = Callable[[float, Cells], Sequence[Floats]]
"""Returns the lower and the upper bounds of the cells' central intervals at a level."""


class Matrix(Protocol):
    """A 2-D array, or an object that is indexed like one and stores fewer values."""

    def __getitem__(self, cells: Cells, /) -> Array: ...


@dataclass(frozen=True)
class LazyMatrix:
    """A matrix that is computed only if it is indexed."""

    compute_values: Callable[[], Array]

    def __getitem__(self, cells: Cells, /) -> Array:
        return self.compute_values()[cells]


class Footnote(NamedTuple):
    row_mask: Mask
    text: str


@dataclass(frozen=True, eq=False, kw_only=True)
class ParameterTable:
    """A matrix of parameters: a row per stored configuration, and a column per state or term."""

    layout: Literal["probabilities", "regressions", "coefficients"]
    """A distribution over the states in each row, a regression in each row, or one list."""
    symbol: str
    """The title's prefix, such as "P" in "P(b | a)"."""
    node: Name
    parents: tuple[Name, ...]
    configurations: Configurations = field(default=Configurations((), ()))
    columns: Sequence[Label]
    estimates: Matrix
    cell_statistics: Mapping[str, Matrix] = field(default_factory=dict)
    """Further values of each parameter, such as "standard_error"."""
    row_parameters: Mapping[str, Floats] = field(default_factory=dict)
    """Parameters with one value in each row, such as "variance"."""
    totals: Floats | None = None
    """The weight of the data in each row. None if the parameters were not fitted."""
    counts: Matrix | None = None
    """The weight of the data behind each parameter."""
    weighted: bool = False
    list_cells: Callable[[], Cells] | None = None
    """Returns the cells that a frame lists, if it does not list all."""
    compute_interval: IntervalFunction | None = None
    interval_type: IntervalType | None = None
    """None if plots show no intervals."""
    description: str = ""
    footnote: Footnote | None = None

    @classmethod
    def from_probabilities(
        cls,
        node: Name,
        states: Sequence[Label],
        configurations: Configurations,
        probabilities: ArrayLike,
    ) -> ParameterTable:
        """Return the table of `probabilities`, whose last axis runs over `states`."""
        return cls(
            layout="probabilities",
            symbol="P",
            node=node,
            parents=configurations.parents,
            configurations=configurations,
            columns=states,
            estimates=np.reshape(probabilities, (-1, len(states))),
        )

    @classmethod
    def from_coefficients(
        cls, symbol: str, node: Name, parents: tuple[Name, ...], coefficients: Mapping[Name, float]
    ) -> ParameterTable:
        """Return the list of `coefficients`, which are keyed by term."""
        return cls(
            layout="coefficients",
            symbol=symbol,
            node=node,
            parents=parents,
            columns=list(coefficients),
            estimates=np.array([list(coefficients.values())], np.float64),
        )


def index_interval(
    compute_bounds: Callable[[float], Sequence[Floats]], column_count: int
) -> IntervalFunction:
    """Adapt `compute_bounds`, which returns the bounds of all parameters, to selected cells."""
    return lambda level, cells: [
        bounds.reshape(-1, column_count)[cells] for bounds in compute_bounds(level)
    ]
