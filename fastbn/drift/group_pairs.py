"""The drift of many pairs of groups. A small table is compared for a batch of pairs at once."""

from collections.abc import Container, Iterator, Sequence
from itertools import batched, pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from fastbn.arrays import Array, Floats
from fastbn.data.labels import Name
from fastbn.drift.comparison import NothingToCompareError, compare_networks
from fastbn.drift.networks import ComparedNetwork, match_states
from fastbn.drift.partial_fit import estimate_partial_parameters
from fastbn.drift.result import NO_DRIFT, Drift, NodeDrift
from fastbn.drift.tables import compare_cells
from fastbn.learning.grouped.estimates import EstimatedParameters
from fastbn.model.grouped import GroupedParameters, GroupedStatistics
from fastbn.model.parameters import Parameters
from fastbn.nodes.configurations import Configurations
from fastbn.statistics import sparse

BATCH_SIZE = 256
MAX_TABLE_CELLS = 2**12
"""A larger table is compared group by group, where the fixed cost no longer matters."""


def compare_group_pairs(
    old: GroupedParameters | GroupedStatistics,
    new: GroupedParameters | GroupedStatistics,
    pairs: Sequence[tuple[int, int]],
    alpha: float,
    design_effects: Sequence[float],
) -> Iterator[Drift | None]:
    """Yield the drift of each pair of group indices, or None if it has nothing to compare."""
    if not pairs:
        return
    sides = [_to_parameters(groups) for groups in (old, new)]
    templates = match_states(sides[0].template, sides[1].template, design_effects)
    left, right = (template.parameters.distributions for template in templates)
    nodes = [node for node in left if node in right]
    for batch in batched(pairs, BATCH_SIZE, strict=False):
        old_groups, new_groups = map(
            _ComparedGroups, sides, templates, np.transpose(batch), strict=True
        )
        with np.errstate(all="ignore"):  # A configuration without rows yields NaN.
            results = {x: _compare_stacked_tables(x, old_groups, new_groups, alpha) for x in nodes}
        stacked = {node: drifts for node, drifts in results.items() if drifts is not None}
        old_networks = old_groups.iter_networks(old, stacked)
        new_networks = new_groups.iter_networks(new, stacked)
        for index, networks in enumerate(zip(old_networks, new_networks, strict=True)):
            compared = {node: drifts[index] for node, drifts in stacked.items()}
            try:
                yield compare_networks(networks, alpha, compared)
            except NothingToCompareError:
                yield None


def _to_parameters(groups: GroupedParameters | GroupedStatistics) -> GroupedParameters:
    if isinstance(groups, GroupedParameters):
        return groups
    pooled = estimate_partial_parameters(groups.pooled)
    return EstimatedParameters(groups, pooled, pooled.report)


class _ComparedGroups(NamedTuple):
    """Some groups of one of the two sides. `template` has the states that they all have."""

    parameters: GroupedParameters
    template: ComparedNetwork
    indices: Array

    def iter_networks(
        self, source: GroupedParameters | GroupedStatistics, skipped: Container[Name]
    ) -> Iterator[ComparedNetwork]:
        """Yield each group's network. If `source` is statistics, it lacks the `skipped` nodes."""
        for run in np.split(self.indices, 1 + np.flatnonzero(np.diff(self.indices) <= 0)):
            networks: Iterator[Parameters]
            if isinstance(source, GroupedStatistics):
                statistics = source.iter_statistics(run.tolist())
                networks = (estimate_partial_parameters(x, skipped) for x in statistics)
            else:
                networks = source.iter_parameters(run.tolist())
            yield from (self.template._replace(parameters=network) for network in networks)

    def stack_table(self, names: Sequence[Name]) -> Floats | None:
        """Return the probabilities and the counts of the last of `names`, over the shared states.

        The axes are those two, the group, and `names`. Return None unless the table is dense.
        """
        node, template = names[-1], self.template
        distinct, inverse = np.unique(self.indices, return_inverse=True)
        if (stack := self.parameters.stack_table(node, distinct.tolist())) is None:
            return None
        local_names = (*template.parameters.distributions[node].parents, node)
        axes = [2 + local_names.index(name) for name in names]
        shared = np.zeros((2, len(inverse), *(len(template.shared_states[x]) for x in names)))
        codes = np.ix_(*(template.shared_codes[name] for name in names))
        index: tuple[slice | Array, ...] = (slice(None), slice(None), *codes)
        shared[index] = np.array([array[inverse] for array in stack]).transpose(0, 1, *axes)
        return shared


def _compare_stacked_tables(
    node: Name, old: _ComparedGroups, new: _ComparedGroups, alpha: float
) -> list[NodeDrift] | None:
    """Return the drift of `node` in each pair of groups, or None unless it is a small table."""
    states, parents = old.template.shared_states, old.template.parameters.structure.parents[node]
    names = (*parents, node)
    if not all(name in states for name in names):
        return None
    shape = [len(states[name]) for name in names]
    if prod(shape) > MAX_TABLE_CELLS:
        return None
    old_stack, new_stack = old.stack_table(names), new.stack_table(names)
    if old_stack is None or new_stack is None:
        return None

    # The axes are now the side, the field, the configuration of every group, and the state.
    stacks = np.array([old_stack, new_stack]).reshape(2, 2, -1, shape[-1])
    occupied = np.flatnonzero(stacks[:, 1].any(axis=(0, 2)))
    if not len(occupied):
        return [NO_DRIFT] * len(old.indices)
    probabilities, counts = stacks[:, :, occupied].reshape(2, 2, -1).swapaxes(0, 1)
    rows, codes = np.divmod(np.arange(counts.shape[1]), shape[-1])
    groups, *keys = sparse.unravel_cells(occupied, (len(old.indices), *shape[:-1]))
    configurations = Configurations(parents, tuple(states[name] for name in parents))
    networks = old.template, new.template
    drift = compare_cells(
        configurations, states[node], networks, rows, codes, counts, probabilities, alpha
    )

    def slice_drift(start: int, stop: int) -> NodeDrift:
        stored_keys = tuple(key[start:stop] for key in keys) or None
        stored = Configurations(parents, configurations.states, stored_keys)
        return drift.slice_rows(stored, start, stop)

    bounds = groups.searchsorted(np.arange(len(old.indices) + 1)).tolist()
    return [slice_drift(start, stop) for start, stop in pairwise(bounds)]
