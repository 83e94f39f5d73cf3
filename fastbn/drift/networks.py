"""The two compared networks, with their states matched by label."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastbn.arrays import Array, Mask
from fastbn.data.batch import get_code_dtype
from fastbn.data.binning import describe_different_edges
from fastbn.data.domain import Domain
from fastbn.data.labels import Label, Name
from fastbn.errors import StructureError
from fastbn.learning.groups import get_family_statistics
from fastbn.model.lags import get_base_node, get_lag_steps
from fastbn.model.parameters import Parameters
from fastbn.model.structure import States
from fastbn.nodes.configurations import Configurations
from fastbn.nodes.family import FamilyStatistics


class ComparedNetwork(NamedTuple):
    """One of the two networks. Shared codes are indices into the union of their states."""

    parameters: Parameters
    shared_states: States
    shared_codes: Mapping[Name, Array]
    """By node, the shared code of each of this network's states."""
    design_effect: float

    @property
    def is_fitted(self) -> bool:
        return self.parameters.statistics is not None

    def get_family_statistics(self, node: Name) -> FamilyStatistics | None:
        """Return the statistics of `node` and the nodes tied to it, or None if it was given."""
        statistics = self.parameters.statistics
        group = self.parameters.structure.get_tied_group(node)
        return get_family_statistics(statistics, group) if statistics else None

    def find_absent_states(self) -> dict[Name, tuple[Label, ...]]:
        """Return, by node, the states that only the other network has."""
        absent = {}
        for node, states in self.shared_states.items():
            if len(self.shared_codes[node]) < len(states) and not get_lag_steps(node):
                codes = np.setdiff1d(range(len(states)), self.shared_codes[node])
                absent[node] = tuple(states[code] for code in codes)
        return absent

    def to_local_codes(
        self, names: Sequence[Name], shared_codes: Sequence[Array], row_count: int
    ) -> tuple[dict[Name, Array], Mask]:
        """Return this network's codes for the rows whose states it has, and the mask of those."""
        codes = {}
        mask = np.ones(row_count, bool)
        for name, column in zip(names, shared_codes, strict=True):
            state_count = len(self.shared_codes[name])
            lookup = np.full(len(self.shared_states[name]), -1, get_code_dtype(state_count))
            lookup[self.shared_codes[name]] = np.arange(state_count)
            codes[name] = lookup[column]
            mask &= codes[name] >= 0
        return {name: column[mask] for name, column in codes.items()}, mask


def match_states(
    old: Parameters, new: Parameters, design_effects: Sequence[float]
) -> tuple[ComparedNetwork, ComparedNetwork]:
    # Statistics also have the states of the nodes that could not be fitted.
    old_states, new_states = (x.statistics.states if x.statistics else x.states for x in (old, new))
    states, old_codes, new_codes = {}, {}, {}
    for name in (*old.structure.nodes, *old.structure.lags):
        if (node := get_base_node(name)) in old_states:
            if edges := describe_different_edges(node, old_states[node], new_states[node]):
                raise StructureError(
                    f"Cannot compare networks in which {edges}. Fit both with the same bins."
                )
            states[name], codes = _merge_states(old_states[node], new_states[node])
            dtype = get_code_dtype(len(states[name]))
            old_codes[name] = np.arange(len(old_states[node]), dtype=dtype)
            new_codes[name] = np.array(codes, dtype)
    return (
        ComparedNetwork(old, states, old_codes, design_effects[0]),
        ComparedNetwork(new, states, new_codes, design_effects[1]),
    )


def concatenate_shared_codes(
    names: Sequence[Name],
    networks: Sequence[ComparedNetwork],
    local_codes: Sequence[Mapping[Name, Array]],
) -> list[Array]:
    """Return, for each of `names`, the `local_codes` of both networks as one shared column."""
    pairs = [*zip(networks, local_codes, strict=True)]
    return [
        np.concatenate([network.shared_codes[name][codes[name]] for network, codes in pairs])
        for name in names
    ]


def group_configurations(
    parents: tuple[Name, ...], codes: Sequence[Array], states: States, row_count: int
) -> tuple[Configurations, Array]:
    """Return the distinct rows of shared `codes`, and the index in them of each row."""
    if not parents:
        return Configurations((), ()), np.zeros(row_count, np.int32)
    return Configurations(parents, tuple(states[name] for name in parents)).select_distinct(codes)


def _merge_states(
    old: tuple[Label, ...], new: tuple[Label, ...]
) -> tuple[tuple[Label, ...], Sequence[int]]:
    """Return the union, which starts with `old`, and the index in it of each of `new`."""
    if new == old:
        return old, range(len(old))
    domain = Domain(old)
    exact_matches = {*old} & {*new}
    used_codes = {*map(domain.get_code, exact_matches)}
    states, codes = [*old], []
    for label in new:
        code = domain.get_code(label)
        if code is None or (code in used_codes and label not in exact_matches):
            code = len(states)
            states.append(label)
        used_codes.add(code)
        codes.append(code)
    return tuple(states), codes
