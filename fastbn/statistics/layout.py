"""Which tables to fill, over which columns."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fastbn._native.columns import Families
from fastbn._native.objects import create_named_tuples, look_up_names
from fastbn.data.labels import Name
from fastbn.statistics.moments import MomentArray


class ColumnSet(NamedTuple):
    """A table with an axis for each of some discrete columns, given by index.

    A cell contains a count or, if there are `values`, the moments of those continuous columns.
    """

    axes: tuple[int, ...]
    values: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        """Floats in a cell. `MomentArray` names them."""
        return MomentArray.get_cell_width(len(self.values))


class Layout:
    """The requested families, then a marginal for each column, to detect unused labels."""

    def __init__(
        self,
        discrete: Sequence[Name],
        continuous: Sequence[Name],
        column_sets: Iterable[Sequence[Name]],
        has_column_statistics: bool = True,
    ) -> None:
        self.has_column_statistics = has_column_statistics
        self.discrete = tuple(discrete)
        self.continuous = tuple(continuous)
        self.column_sets = tuple(map(tuple, column_sets))
        self.axis_indices = axes = {name: index for index, name in enumerate(discrete)}
        values = {name: index for index, name in enumerate(continuous)}
        self.first_marginal = len(self.column_sets)
        family_axes = [*look_up_names(axes, self.column_sets), *zip(range(len(discrete)))]
        family_values = look_up_names(values, self.column_sets) + [()] * len(discrete)
        self.families = create_named_tuples(ColumnSet, family_axes, family_values)
        value_counts = [*map(len, family_values)]
        widths = {count: MomentArray.get_cell_width(count) for count in {*value_counts}}
        self.widths = [widths[count] for count in value_counts]
        self.native = Families(self.families, len(discrete), len(continuous))

    def __reduce__(self) -> tuple[type[Layout], tuple[object, ...]]:
        arguments = self.discrete, self.continuous, self.column_sets, self.has_column_statistics
        return Layout, arguments
