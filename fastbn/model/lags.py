"""Parents from earlier steps of a sequence."""

from numbers import Integral

import numpy as np

from fastbn.data.labels import Name
from fastbn.errors import StructureError

MAX_STEPS = 2**24


class Lag(str):
    """A parent that is the value of `node`, `steps` rows earlier in the same sequence.

    It is also the text that names its column in frames, plots and reports.

    >>> print(Lag("rain"), Lag("rain", 7))
    rain[t-1] rain[t-7]
    """

    node: Name
    steps: int

    def __new__(cls, node: Name, steps: int = 1) -> Lag:
        node = node.item() if isinstance(node, np.generic) else node
        if isinstance(node, Lag) or not isinstance(node, str | int):
            raise StructureError(f"Lag takes the name of a node, not {node!r}.")
        if not isinstance(steps, Integral) or not 1 <= int(steps) <= MAX_STEPS:
            raise StructureError(f"A lag is an integer number of steps, 1 to 2**24, not {steps!r}.")
        lag = super().__new__(cls, f"{node}[t-{int(steps)}]")
        vars(lag).update(node=node, steps=int(steps))
        return lag

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A Lag cannot be changed.")

    def __reduce__(self) -> tuple[object, ...]:
        return Lag, (self.node, self.steps)

    def __repr__(self) -> str:
        return f"Lag({self.node!r})" if self.steps == 1 else f"Lag({self.node!r}, {self.steps})"


def get_base_node(column: Name) -> Name:
    """Return the node whose values a column contains."""
    return column.node if isinstance(column, Lag) else column


def get_lag_steps(column: Name) -> int:
    """Return the lag of a column, or 0 if it is a node."""
    return column.steps if isinstance(column, Lag) else 0
