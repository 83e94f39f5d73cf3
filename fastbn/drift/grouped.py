"""The comparison of two sets of networks, group by group."""

from __future__ import annotations  # for `inspect.signature`, with TYPE_CHECKING imports

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from fastbn.data.domain import Domain
from fastbn.data.labels import Label, Name
from fastbn.drift.result import Change, Drift
from fastbn.model.grouped import (
    GroupedParameters,
    GroupedStatistics,
    GroupMapping,
    require_same_grouping,
)
from fastbn.model.report import MAX_LISTED, to_json_value
from fastbn.presentation import get_renderer

if TYPE_CHECKING:
    import pandas as pd

type Groups = GroupedParameters | GroupedStatistics


@dataclass(frozen=True, eq=False, repr=False)
class GroupedDrift(GroupMapping[Drift]):
    """The `Drift` of each group that both sides have, by label.

    The p-values are adjusted for the tests of all the groups, so `alpha` is the probability of any
    significant change in any group if nothing changed.
    """

    _public_names = (
        *("significant", "significant_groups", "largest", "tested", "alpha"),
        *("added_groups", "removed_groups", "uncompared_groups", "to_frame", "to_dict"),
    )

    _labels: tuple[Label, ...]
    _drifts: Sequence[Drift]
    column: Name
    """The key of the group's label in `Change.given`."""
    alpha: float
    """The family-wise error rate of the tests of all the groups."""
    added_groups: tuple[Label, ...]
    """The groups that only the new network has."""
    removed_groups: tuple[Label, ...]
    """The groups that only the old network has."""
    uncompared_groups: tuple[Label, ...]
    """The groups in which every node has too few rows in one of the two networks."""

    @property
    def labels(self) -> tuple[Label, ...]:
        return self._labels

    def get_by_index(self, index: int) -> Drift:
        return self._drifts[index]

    @cached_property
    def significant(self) -> list[Change]:
        """The significant changes of all groups, largest first, with the group in `given`."""
        changes = [
            self._add_group(change, label)
            for label in self.significant_groups
            for change in self[label].significant
        ]
        return sorted(changes, key=lambda change: -change.size)

    @cached_property
    def significant_groups(self) -> list[Label]:
        """The groups that have a significant change, that with the largest first."""
        labels = [label for label, drift in self.items() if drift.significant_count]
        return sorted(labels, key=lambda label: -self[label].largest)

    @property
    def largest(self) -> float:
        """The size of the largest significant change, or 0."""
        return self.significant[0].size if self.significant else 0.0

    @property
    def tested(self) -> int:
        """The number of configurations, in all groups, that had enough rows for a test."""
        return sum(drift.tested for drift in self._drifts)

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas frame with a row for each `Change`, and a first column "group"."""
        by_group = {label: drift.list_changes() for label, drift in self.items()}
        changes = [change for group_changes in by_group.values() for change in group_changes]
        frame = get_renderer().build_change_frame(changes)
        frame.insert(0, "group", [label for label, x in by_group.items() for _ in x])
        return frame

    def to_dict(self) -> dict[str, object]:
        """Return the summary and the first 1,000 significant changes, in JSON types."""
        summary = {
            "alpha": self.alpha,
            "tested": self.tested,
            "significant_count": len(self.significant),
            "largest": self.largest,
            "significant": [change._asdict() for change in self.significant[:MAX_LISTED]],
            "significant_groups": self.significant_groups,
            "added_groups": self.added_groups,
            "removed_groups": self.removed_groups,
            "uncompared_groups": self.uncompared_groups,
        }
        return {name: to_json_value(value) for name, value in summary.items()}

    def __repr__(self) -> str:
        return str(get_renderer().tabulate_grouped_drift(self))

    def _repr_html_(self) -> str:
        return get_renderer().tabulate_grouped_drift(self).to_html()

    def _add_group(self, change: Change, label: Label) -> Change:
        return change._replace(given={self.column: label, **change.given})


def compare_groups(
    old: Groups, new: Groups, alpha: float, design_effects: Sequence[float]
) -> GroupedDrift:
    """Compare the groups that have the same label, and adjust for all their tests at once."""
    # These import scipy.
    from fastbn.drift.comparison import require_comparable
    from fastbn.drift.group_pairs import compare_group_pairs
    from fastbn.drift.significance import apply_holm_correction

    require_comparable(old.structure, new.structure)
    left, right = (x if isinstance(x, GroupedStatistics) else x.statistics for x in (old, new))
    if left is not None and right is not None:
        require_same_grouping(left.joint, right.joint, "compare")
        left.joint.inputs.require_disjoint(right.joint.inputs, "compare")

    matches = Domain(old.labels).get_codes(new.labels, False)
    pairs = [(match, index) for index, match in enumerate(matches) if match is not None]
    results = compare_group_pairs(old, new, pairs, alpha, design_effects)
    by_label = {new.labels[index]: drift for (_, index), drift in zip(pairs, results, strict=True)}
    drifts = {label: drift for label, drift in by_label.items() if drift is not None}
    uncompared = [label for label in by_label if label not in drifts]
    p_values = [drift.get_p_values() for drift in drifts.values()]
    adjusted = apply_holm_correction(np.concatenate([np.empty(0), *p_values]))
    bounds = pairwise(np.cumsum([0, *map(len, p_values)]))
    matched = {*matches}
    return GroupedDrift(
        tuple(drifts),
        [
            replace(drift, _adjusted=adjusted[start:stop])
            for drift, (start, stop) in zip(drifts.values(), bounds, strict=True)
        ],
        "group" if new.group_by is None else new.group_by,
        alpha,
        tuple(label for label, match in zip(new.labels, matches, strict=True) if match is None),
        tuple(label for index, label in enumerate(old.labels) if index not in matched),
        tuple(uncompared),
    )
