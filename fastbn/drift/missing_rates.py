"""Drift in the fraction of rows in which a column is missing."""

from collections.abc import Sequence
from itertools import compress
from math import inf
from typing import NamedTuple

import numpy as np

from fastbn.data.labels import Name
from fastbn.drift.result import NodeDrift
from fastbn.drift.significance import EXACT_ROW_COUNT, compute_table_p_values
from fastbn.learning.missingness import TOLERANCE, get_observed_weights
from fastbn.model.parameters import Parameters
from fastbn.model.statistics import Statistics
from fastbn.nodes.configurations import Configurations


class ObservedWeights(NamedTuple):
    total: float
    by_node: dict[Name, float]

    def get_counts(self, node: Name) -> tuple[float, float]:
        """Return the weight of the rows in which `node` is missing, and of the others."""
        observed = self.by_node[node]
        missing = self.total - observed
        return (missing if missing > TOLERANCE * self.total else 0), observed


def compare_missing_rates(
    old: Parameters, new: Parameters, design_effects: Sequence[float], alpha: float
) -> dict[Name, NodeDrift]:
    """Return a change for each node that has missing values in either network.

    A network with given or imputed values has no missing rates. Against it, only a column that is
    always missing is a change.
    """
    statistics = [
        None if x.statistics and x.statistics.is_expected else x.statistics for x in (old, new)
    ]
    is_exact = all(x.tables.columns for x in statistics if x)
    weights = [_get_weights(x, is_exact) if x else None for x in statistics]
    if any(x and not x.total for x in weights):
        return {}
    nodes = old.structure.nodes
    # The axes are the network, the node, and whether it is missing or observed.
    counts = np.array(
        [[x.get_counts(node) if x else (0, EXACT_ROW_COUNT) for node in nodes] for x in weights]
    ).reshape(2, len(nodes), 2)
    has_change = counts[..., 0].any(axis=0) if all(weights) else ~counts[..., 1].all(axis=0)
    if not has_change.any():
        return {}
    counts = counts[:, has_change]
    node_count = counts.shape[1]
    rates = counts[..., 0] / counts.sum(axis=2)
    old_counts, new_counts = (counts.reshape(2, -1).T / design_effects).T
    drift = NodeDrift.from_arrays(
        Configurations((), ()),
        ("missing rate",),
        [np.full(node_count, x.total if x else inf) for x in weights],
        np.abs(rates[1] - rates[0]),
        compute_table_p_values(np.arange(node_count).repeat(2), old_counts, new_counts, alpha),
        np.zeros(node_count, int),
        list(rates),
    )
    return {
        node: drift.slice_rows(drift.configurations, index, index + 1)
        for index, node in enumerate(compress(nodes, has_change))
    }


def _get_weights(statistics: Statistics, is_exact: bool) -> ObservedWeights:
    """Unless `is_exact`, use only what a version 1 file has, so that both biases are equal.

    A continuous column is then observed in as many rows as its most complete family, and weighted
    rows total as much as the most complete column.
    """
    structure, tables = statistics.structure, statistics.tables
    if is_exact and tables.columns:
        return ObservedWeights(tables.columns.weight, get_observed_weights(tables, tables.columns))
    layout = tables.layout
    family_weights = [tables.get_total_weight(index) for index in range(len(layout.families))]
    for node, index in structure.initial_family_indices.items():
        family_weights[structure.get_family_index(node)] += family_weights[index]
    observed = dict(zip(layout.discrete, family_weights[layout.first_marginal :], strict=True))
    for family, weight in zip(layout.families, family_weights, strict=True):
        for name in map(layout.continuous.__getitem__, family.values):
            observed[name] = max(observed.get(name, 0), weight)
    by_node = {node: observed[node] for node in structure.nodes}
    total = max(by_node.values()) if tables.weighted else tables.row_count
    return ObservedWeights(total or tables.row_count, by_node)
