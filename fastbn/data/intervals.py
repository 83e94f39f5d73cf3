"""`Bin`: the label of an interval of numbers. Edges travel with a node's states in these labels."""

import re
import sys
from collections.abc import Sequence
from functools import cache
from math import ceil, isfinite, log10
from numbers import Integral, Real
from typing import Literal, Protocol, Self, TypeGuard

type Edge = int | float
type Closed = Literal["right", "left", "both", "neither"]

BRACKETS: dict[Closed, str] = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}
MAX_EXACT_INTEGER = 2**53
"""From this magnitude up, a float64 does not distinguish consecutive integers."""
MAX_DISPLAYED_DIGITS, ROUNDED_DIGITS = 10, 6
"""An edge with more significant digits than the first is displayed with at least the second."""

_INTERVAL = re.compile(r"([(\[])([^,]+),([^,]+)([)\]])")


class Interval(Protocol):
    """A `Bin` or a `pandas.Interval`."""

    @property
    def left(self) -> Edge: ...
    @property
    def right(self) -> Edge: ...
    @property
    def closed(self) -> Closed: ...


class Bin(str):
    """The text of an interval, with its edges. It also equals that `pandas.Interval`."""

    left: Edge
    right: Edge
    closed: Closed
    is_from_pandas: bool
    """Whether it was a `pandas.Interval`, whose edges `pandas.cut` may have rounded."""

    def __new__(
        cls, text: str, left: Edge, right: Edge, closed: Closed, is_from_pandas: bool = False
    ) -> Self:
        is_numeric = isinstance(left, Real) and isinstance(right, Real)
        if not (isinstance(text, str) and is_numeric and left <= right and closed in BRACKETS):
            raise ValueError(f"{text!r} is not an interval from {left!r} to {right!r}")
        label = super().__new__(cls, text)
        label.left, label.right = to_edge(left), to_edge(right)
        label.closed, label.is_from_pandas = closed, bool(is_from_pandas)
        return label

    @classmethod
    def from_edges(cls, left: Edge, right: Edge, closed: Closed) -> Self:
        """Return the bin with the text that pandas gives it."""
        opening, closing = BRACKETS[closed][0], BRACKETS[closed][1]
        return cls(f"{opening}{left}, {right}{closing}", left, right, closed)

    def get_arguments(self) -> tuple[str, Edge, Edge, Closed, bool]:
        return str(self), self.left, self.right, self.closed, self.is_from_pandas

    def to_prediction(self) -> object:
        """Return the value that `predict` gives: a pandas Interval again, if it was one."""
        if not (self.is_from_pandas and "pandas" in sys.modules):
            return self
        return _create_pandas_interval(*self.get_arguments()[:4])

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Bin):
            return str.__eq__(self, other) and _get_extent(self) == _get_extent(other)
        if is_pandas_interval(other):
            return _get_extent(self) == _get_extent(other)
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        is_equal = self.__eq__(other)
        return is_equal if is_equal is NotImplemented else not is_equal

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[object, ...]:
        return Bin, self.get_arguments()


def abbreviate_label(label: object) -> str:
    """Return the text to display. The long edges of a bin, as quantiles have, are rounded."""
    if not (isinstance(label, Bin) and label == Bin.from_edges(*_get_extent(label))):
        return str(label)
    width = label.right - label.left

    def round_edge(edge: Edge) -> Edge:
        if float(f"{edge:.{MAX_DISPLAYED_DIGITS}g}") == edge or not width:
            return edge
        decimals = max(ROUNDED_DIGITS - ceil(log10(min(abs(edge), 1000 * width))), 2)
        return round(edge, decimals)

    return str(Bin.from_edges(round_edge(label.left), round_edge(label.right), label.closed))


def to_edge(number: Real | Edge) -> Edge:
    """Return a float, except for an integer that is too large for one."""
    if isinstance(number, Integral) and abs(int(number)) >= MAX_EXACT_INTEGER:
        return int(number)
    return float(number) + 0.0  # Without the sign of -0.0.


def is_pandas_interval(value: object) -> TypeGuard[Interval]:
    return isinstance(value, getattr(sys.modules.get("pandas"), "Interval", ()))


def convert_pandas_interval(interval: Interval) -> str:
    """Return the text of `interval`, which is a `Bin` unless the edges are times."""
    if not isinstance(interval.left, Real):
        return str(interval)
    return Bin(str(interval), interval.left, interval.right, interval.closed, True)


def parse_interval(text: str) -> Bin | None:
    """Parse text such as `(0, 15]`, or return None."""
    if not (match := _INTERVAL.fullmatch(text.strip())):
        return None
    closed = next(name for name, pair in BRACKETS.items() if pair == match[1] + match[4])
    try:
        return Bin(text, parse_edge(match[2]), parse_edge(match[3]), closed, True)
    except ValueError:
        return None


def parse_edge(text: str) -> Edge:
    """Parse a number. An integer is not rounded."""
    number = float(text)
    return int(text) if isfinite(number) and text.strip().lstrip("+-").isdecimal() else number


def are_bins(labels: Sequence[object]) -> TypeGuard[Sequence[Bin]]:
    return bool(labels) and type(labels[0]) is Bin and {*map(type, labels)} == {Bin}


def sort_bins(bins: Sequence[Bin]) -> list[Bin]:
    return sorted(bins, key=_get_extent)


def _get_extent(interval: Interval) -> tuple[Edge, Edge, Closed]:
    return interval.left, interval.right, interval.closed


def _create_pandas_interval(text: str, left: Edge, right: Edge, closed: Closed) -> object:
    """The text determines whether the edges were integers, which pandas prints differently."""
    if "." not in text and isfinite(left) and isfinite(right) and left % 1 == right % 1 == 0:
        left, right = int(left), int(right)
    return _create_interval_type()(left, right, closed)


@cache
def _create_interval_type() -> type:
    import pandas as pd

    class Interval(pd.Interval):  # type: ignore[misc]
        """A pandas Interval that also equals its text, which is the node's state."""

        def __eq__(self, other: object) -> bool:
            return str(self) == other if type(other) is str else super().__eq__(other)

        def __ne__(self, other: object) -> bool:
            return not self == other

        __hash__ = pd.Interval.__hash__

        def __reduce__(self) -> tuple[object, ...]:
            return pd.Interval, (self.left, self.right, self.closed)

    return Interval
