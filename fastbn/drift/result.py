"""The result of a comparison of two networks."""

from __future__ import annotations  # for `inspect.signature`, with TYPE_CHECKING imports

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isnan
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastbn.arrays import Array, Floats, PublicDir
from fastbn.data.labels import Label, Name
from fastbn.errors import suggest_names
from fastbn.model.report import MAX_LISTED, to_json_value
from fastbn.nodes.configurations import Configurations
from fastbn.presentation import get_renderer

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class NodeDrift(NamedTuple):
    """The arrays have an entry for each configuration that is stored in either network."""

    configurations: Configurations
    aspects: tuple[Label, ...]
    """A table's states, or the parameters of a regression."""
    old_rows: Floats
    new_rows: Floats
    sizes: Floats
    p_values: Floats
    most_moved: Array
    """Indices into `aspects`."""
    old_values: Floats
    new_values: Floats

    @classmethod
    def from_arrays(
        cls,
        configurations: Configurations,
        aspects: tuple[Label, ...],
        rows: Sequence[Floats],
        sizes: Floats,
        p_values: Floats,
        most_moved: Array,
        values: Sequence[Floats],
    ) -> NodeDrift:
        """Set the results to NaN where either network has no rows, and so only a default value."""
        has_rows = (rows[0] > 0) & (rows[1] > 0)
        sizes, p_values, old, new = np.where(
            has_rows, [np.minimum(sizes, 1), p_values, *values], np.nan
        )
        return cls(configurations, aspects, rows[0], rows[1], sizes, p_values, most_moved, old, new)

    def slice_rows(self, configurations: Configurations, start: int, stop: int) -> NodeDrift:
        """Return the entries from `start` to `stop`, which are those of `configurations`."""
        return NodeDrift(configurations, self.aspects, *[array[start:stop] for array in self[2:]])


NO_DRIFT = NodeDrift(Configurations((), ()), (), *[np.empty(0)] * 7)
"""The result for a node that has no configuration to compare."""


class Change(NamedTuple):
    """One node, in one configuration of its discrete parents."""

    node: Name
    """The node that was compared."""
    given: dict[Name, Label]
    """The state of each discrete parent."""
    old_rows: float
    """The rows of the old network in this configuration, counted as `new_rows` is."""
    new_rows: float
    """By weight. Infinite for parameters that were given."""
    size: float
    """The fraction of the probability that moved. NaN if either network has no rows."""
    p_value: float
    """Of this test alone."""
    adjusted_p_value: float
    """Adjusted for all tests of the comparison. Both p-values are NaN if rows are too few."""
    significant: bool
    """Whether `adjusted_p_value` is at most `alpha`."""
    most_moved: Label | None
    """The state, regression parameter or "missing rate" whose values are `old` and `new`."""
    old: float
    """The value of `most_moved` in the old network."""
    new: float
    """Its value in the new network."""


@dataclass(frozen=True, eq=False, repr=False)
class Drift(PublicDir):
    """How two networks differ, by node and configuration of its discrete parents."""

    _public_names = (
        *("significant", "largest", "tested", "alpha", "added_states", "removed_states"),
        *("uncompared", "to_frame", "to_dict", "plot"),
    )

    _node_drifts: Sequence[tuple[Name, NodeDrift]]
    """The distribution of each node, then the missing rate of each that has missing values."""
    _adjusted: Floats
    alpha: float
    """The family-wise error rate of the tests."""
    added_states: Mapping[Name, tuple[Label, ...]]
    """By node, the states that only the new network has."""
    removed_states: Mapping[Name, tuple[Label, ...]]
    """By node, the states that only the old network has."""
    uncompared: tuple[Name, ...]
    """The nodes that have too few rows for a fit in either set of statistics."""
    assumes_frequencies: bool
    """Whether weights were counted as rows, with no design effect."""

    @cached_property
    def significant(self) -> list[Change]:
        """The statistically significant changes, largest first."""
        return self.get_top_changes(self.significant_count)

    @cached_property
    def significant_count(self) -> int:
        return int(np.count_nonzero(self._adjusted <= self.alpha))

    @property
    def largest(self) -> float:
        """The size of the largest significant change, or 0."""
        return self.get_top_changes(1)[0].size if self.significant_count else 0.0

    @property
    def tested(self) -> int:
        """The number of configurations that had enough rows for a test."""
        return int(np.count_nonzero(~np.isnan(self._adjusted)))

    @property
    def configuration_count(self) -> int:
        return len(self._adjusted)

    def __getitem__(self, node: Name) -> list[Change]:
        """Return each configuration that either network has rows for, then any missing rate."""
        names = [name for name, _ in self._node_drifts]
        if node not in names:
            raise KeyError(f"There is no node {node!r}. {suggest_names(node, names)}")
        is_selected = np.repeat([name == node for name in names], np.diff(self._offsets))
        return self._build_changes(np.flatnonzero(is_selected))

    def get_top_changes(self, limit: int) -> list[Change]:
        """Return at most `limit` changes: the significant by size, then the others by p-value."""
        return self._build_changes(self._ranking[:limit])

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas frame with a row for each `Change`, significant or not."""
        return get_renderer().build_change_frame(self.list_changes())

    def list_changes(self) -> list[Change]:
        return self._build_changes(np.arange(self.configuration_count))

    def get_p_values(self) -> Floats:
        """Return the p-value of each configuration, before any adjustment."""
        return np.concatenate([drift.p_values for _, drift in self._node_drifts])

    def to_dict(self) -> dict[str, object]:
        """Return the summary and the first 1,000 significant changes, in JSON types."""
        changes = self.get_top_changes(min(self.significant_count, MAX_LISTED))
        summary = {
            "alpha": self.alpha,
            "tested": self.tested,
            "significant_count": self.significant_count,
            "largest": self.largest,
            "significant": [change._asdict() for change in changes],
            "added_states": self.added_states,
            "removed_states": self.removed_states,
            "uncompared": self.uncompared,
        }
        return {name: to_json_value(value) for name, value in summary.items()}

    def plot(self, ax: Axes | None = None, *, limit: int = 20) -> Axes:
        """Draw the changes that `repr` lists as bars, and return the axes.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, the axes of a new figure.
        limit : int
            The maximum number of bars.
        """
        return get_renderer().plot_drift(self, ax, limit)

    def __repr__(self) -> str:
        return str(get_renderer().tabulate_drift(self))

    def _repr_html_(self) -> str:
        return get_renderer().tabulate_drift(self).to_html()

    @cached_property
    def _offsets(self) -> Array:
        """The index of each drift's first configuration, and then the total count."""
        return np.cumsum([0, *(len(drift.sizes) for _, drift in self._node_drifts)])

    @cached_property
    def _ranking(self) -> Array:
        """The indices of the configurations that have a size, in the order of `get_top_changes`."""
        sizes = np.concatenate([drift.sizes for _, drift in self._node_drifts])
        p_values = self.get_p_values()
        order = np.lexsort((-sizes, np.where(self._adjusted <= self.alpha, -1, p_values)))
        return order[~np.isnan(sizes[order])]

    def _build_changes(self, indices: Array) -> list[Change]:
        """Return the changes at `indices` into the concatenated configurations of all the nodes."""
        changes = {}
        sorted_indices = np.sort(indices)
        chunks = np.split(sorted_indices, np.searchsorted(sorted_indices, self._offsets[1:-1]))
        for (node, drift), offset, chunk in zip(
            self._node_drifts, self._offsets, chunks, strict=False
        ):
            if not len(chunk):
                continue
            rows = chunk - offset
            row_labels = drift.configurations.get_labels(rows)
            for index, row, labels in zip(chunk.tolist(), rows.tolist(), row_labels, strict=True):
                size = float(drift.sizes[row])
                adjusted_p_value = float(self._adjusted[index])
                changes[index] = Change(
                    node=node,
                    given=dict(zip(drift.configurations.parents, labels, strict=True)),
                    old_rows=float(drift.old_rows[row]),
                    new_rows=float(drift.new_rows[row]),
                    size=size,
                    p_value=float(drift.p_values[row]),
                    adjusted_p_value=adjusted_p_value,
                    significant=adjusted_p_value <= self.alpha,
                    most_moved=None if isnan(size) else drift.aspects[int(drift.most_moved[row])],
                    old=float(drift.old_values[row]),
                    new=float(drift.new_values[row]),
                )
        return [changes[index] for index in indices.tolist()]
