"""The labelling of hidden states at the start of an iterative fit with fixed nodes.

Clusters come in an arbitrary order, whereas a fixed distribution gives each state a meaning. No
iteration swaps two states, so a start in the wrong order would end at a local maximum.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from fastbn.arrays import Array
from fastbn.data.labels import Name
from fastbn.model.lags import get_base_node
from fastbn.model.statistics import Statistics
from fastbn.model.tying import get_column_classes
from fastbn.nodes.factors import MIN_LOG_PROBABILITY, DenseFactor, Factor, GaussianFactor
from fastbn.nodes.gaussian.posterior import score_moments
from fastbn.statistics.tables import combine_tables

MAX_MATCHED_STATES = 32
"""The search takes time in the cube of the state count."""

type OrderScore = Callable[[Array], float]
"""The log-likelihood of a fixed family if state i has the rows of cluster order[i]."""


def match_fixed_states(statistics: Statistics, unlabelled: Collection[Name]) -> Statistics:
    """Permute the states of the `unlabelled` nodes to best fit the fixed distributions."""
    structure = statistics.structure
    if not structure.fixed_nodes:
        return statistics
    factors = {node: distribution.to_factor() for node, distribution in statistics.fixed.items()}
    classes = {name: names for names in get_column_classes(structure) for name in names}
    for columns in dict.fromkeys(classes.get(node, (node,)) for node in unlabelled):
        state_count = len(statistics.states[get_base_node(columns[0])])
        if state_count > MAX_MATCHED_STATES or not {*map(get_base_node, columns)} <= {*unlabelled}:
            continue
        scores = [
            _build_score(statistics, node, factors[structure.get_tied_group(node)[0]], columns)
            for node in structure.fixed_nodes
        ]
        order = _search_order([score for score in scores if score], state_count)
        tables = statistics.tables
        indices = [
            np.argsort(order).tolist() if name in columns else range(size)
            for name, size in zip(tables.layout.discrete, tables.sizes, strict=True)
        ]
        statistics = replace(statistics, tables=combine_tables(tables.levels, [(tables, indices)]))
    return statistics


def _build_score(
    statistics: Statistics, node: Name, factor: Factor, columns: Sequence[Name]
) -> OrderScore | None:
    """Return None unless the family of the fixed `node` is dense, and has one of `columns`."""
    structure, tables = statistics.structure, statistics.tables
    index = structure.get_family_index(node)
    family = tables.layout.families[index]
    axes = [axis for axis, x in enumerate(family.axes) if tables.layout.discrete[x] in columns]
    if not axes or index in tables.sparse_tables or node in structure.iterative_nodes:
        return None
    if not isinstance(factor, DenseFactor | GaussianFactor):
        return None
    cells = tables.get_flat_cells(index).reshape(*tables.get_shape(index), family.width)

    def score_order(order: Array) -> float:
        permuted = cells
        for axis in axes:
            permuted = permuted.take(order, axis)
        if isinstance(factor, DenseFactor):
            logs = np.maximum(factor.log_parameters, MIN_LOG_PROBABILITY)
            return float(np.vdot(permuted, logs))
        return float(score_moments(factor.parameters, permuted.reshape(-1, family.width)).sum())

    return score_order


def _search_order(scores: Sequence[OrderScore], state_count: int) -> Array:
    """Swap pairs of states for as long as that increases the sum of `scores`."""
    order = np.arange(state_count)
    best, has_improved = sum(score(order) for score in scores), bool(scores)
    while has_improved:
        has_improved = False
        for left, right in combinations(range(state_count), 2):
            swapped = order.copy()
            swapped[[left, right]] = order[[right, left]]
            if (total := sum(score(swapped) for score in scores)) > best:
                order, best, has_improved = swapped, total, True
    return order
