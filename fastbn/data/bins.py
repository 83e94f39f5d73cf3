"""`Bins`: the states of a discrete node over a numeric column."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from numbers import Real

from fastbn.data.intervals import Bin, Closed, Edge, are_bins, to_edge
from fastbn.errors import StructureError, format_values


@dataclass(frozen=True, init=False, repr=False)
class Bins:
    """The states of a discrete node whose column has numbers, for `states=`.

    Parameters
    ----------
    edges : list of numbers
        The increasing boundaries between the bins. The first and the last bin are unbounded.
    right : bool
        Whether a bin includes its right edge, as in `pandas.cut`. Otherwise it includes its left.

    Examples
    --------
    >>> list(Bins([0, 15]))
    ['(-inf, 0.0]', '(0.0, 15.0]', '(15.0, inf]']
    """

    edges: tuple[Edge, ...]
    right: bool

    def __init__(self, edges: Iterable[float], *, right: bool = True) -> None:
        is_list = isinstance(edges, Iterable) and not isinstance(edges, str | bytes)
        values: list[object] = [*edges] if is_list else []
        numbers = [to_edge(x) for x in values if isinstance(x, Real) and not isinstance(x, bool)]
        if not is_list or len(numbers) < len(values):
            raise StructureError(
                f"Bins takes a list of numbers, not {format_values(values) or repr(edges)}. For "
                "a number of bins, call compute_bins(data, columns, count)."
            )
        numbers = numbers[1:] if numbers[:1] == [-inf] else numbers
        numbers = numbers[:-1] if numbers[-1:] == [inf] else numbers
        for lower, upper in pairwise([-inf, *numbers, inf]):
            if not lower < upper or sys.float_info.max < abs(upper) < inf:
                raise StructureError(
                    f"The edges of Bins must increase within the range of a float64, but "
                    f"{upper} follows {lower}."
                )
        vars(self).update(edges=tuple(numbers), right=bool(right))

    @classmethod
    def from_states(cls, states: Sequence[object]) -> Bins | None:
        """Return the `Bins` that has exactly these `states`, or None if there is none."""
        if not are_bins(states):
            return None
        edges = sorted({state.right for state in states[:-1]} - {-inf, inf})
        bins = cls(edges, right=states[0].closed == "right")
        return bins if [*bins] == [*states] else None

    def __iter__(self) -> Iterator[Bin]:
        closed: Closed = "right" if self.right else "left"
        return (Bin.from_edges(*pair, closed) for pair in pairwise([-inf, *self.edges, inf]))

    def __len__(self) -> int:
        return len(self.edges) + 1

    def __repr__(self) -> str:
        return f"Bins({[*self.edges]}{'' if self.right else ', right=False'})"


def abbreviate_states[State](states: Sequence[State]) -> Bins | list[State]:
    """Return `states` as a `Bins` if it declares the same ones, and otherwise as a list."""
    if are_bins(states) and not states[0].is_from_pandas and (bins := Bins.from_states(states)):
        return bins
    return [*states]
