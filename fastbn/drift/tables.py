"""The drift of a node whose factor is discrete."""

from collections.abc import Sequence
from math import inf

import numpy as np

from fastbn._native import counting
from fastbn.arrays import Array, Floats
from fastbn.data.labels import Label, Name
from fastbn.drift.networks import ComparedNetwork, concatenate_shared_codes, group_configurations
from fastbn.drift.result import NO_DRIFT, NodeDrift
from fastbn.drift.significance import EXACT_ROW_COUNT, compute_table_p_values
from fastbn.errors import StructureError
from fastbn.nodes.configurations import Configurations
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.factors import DenseFactor, Factor, GaussianFactor, NativeFactor, SparseFactor
from fastbn.statistics import sparse


def compare_tables(
    node: Name, networks: Sequence[ComparedNetwork], factors: Sequence[Factor], alpha: float
) -> NodeDrift:
    states = networks[0].shared_states
    names = (*networks[0].parameters.structure.parents[node], node)
    pairs = [*zip(networks, factors, strict=True)]
    local_codes, local_counts = zip(*(_list_cells(node, *pair) for pair in pairs), strict=True)
    codes = concatenate_shared_codes(names, networks, local_codes)
    shape = [len(states[name]) for name in names]
    has_cells = [x.is_fitted or isinstance(factor, NativeFactor) for x, factor in pairs]
    if not any(has_cells):
        raise StructureError(
            f"Cannot compare {node!r}: it has too many configurations to list, and neither network "
            "has rows. Compare one of them with a fit."
        )
    if not all(has_cells):
        codes = _append_all_states(codes, shape[-1])
    cell_indices, first_indices = counting.group_rows(codes, shape, len(codes[0]))
    if not (cell_count := len(first_indices)):
        return NO_DRIFT
    codes = [column[first_indices] for column in codes]
    configurations, rows = group_configurations(names[:-1], codes[:-1], states, cell_count)

    counts, probabilities = np.zeros((2, 2, cell_count))
    local_cells = np.split(cell_indices, np.cumsum([*map(len, local_counts)]))
    for index, network in enumerate(networks):
        distribution = network.parameters.distributions[node]
        cell_codes, mask = network.to_local_codes(names, codes, cell_count)
        columns = {name: cell_codes[name] for name in (*distribution.parents, node)}
        probabilities[index, mask] = _get_probabilities(factors[index], distribution, columns)
        if has_cells[index]:
            counts[index] = np.bincount(local_cells[index], local_counts[index], cell_count)
        else:
            counts[index] = EXACT_ROW_COUNT * probabilities[index]
    return compare_cells(
        configurations, states[node], networks, rows, codes[-1], counts, probabilities, alpha
    )


def compare_cells(
    configurations: Configurations,
    states: tuple[Label, ...],
    networks: Sequence[ComparedNetwork],
    rows: Array,
    codes: Array,
    counts: Floats,
    probabilities: Floats,
    alpha: float,
) -> NodeDrift:
    """Compare the cells whose configurations are `rows` and whose states are `codes`.

    `counts` and `probabilities` have a row for each of `networks`.
    """
    totals = []
    for network, weights in zip(networks, counts, strict=True):
        total = np.bincount(rows, weights)
        totals.append(total if network.is_fitted else np.where(total > 0, inf, 0))
    difference = probabilities[1] - probabilities[0]
    # The second term is the net change of the cells that a sparse table does not list.
    sizes = (np.bincount(rows, np.abs(difference)) + np.abs(np.bincount(rows, difference))) / 2
    # Of two states with equal changes, as in any binary node, report the one that increased.
    order = np.lexsort((np.abs(difference) + 1e-9 * difference, rows))
    largest = order[np.bincount(rows).cumsum() - 1]
    p_values = np.full(len(sizes), np.nan)
    if any(network.is_fitted for network in networks):
        old, new = (counts[index] / x.design_effect for index, x in enumerate(networks))
        p_values = compute_table_p_values(rows, old, new, alpha)
    values = [*probabilities[:, largest]]
    return NodeDrift.from_arrays(
        configurations, states, totals, sizes, p_values, codes[largest], values
    )


def _list_cells(
    node: Name, network: ComparedNetwork, factor: Factor
) -> tuple[dict[Name, Array], Floats]:
    """Return the codes and counts of the cells in the configurations that have rows.

    If the parameters were given, every stored configuration has `EXACT_ROW_COUNT` rows. A
    `BatchFactor` stores none.
    """
    distribution = network.parameters.distributions[node]
    statistics = network.get_family_statistics(node)
    if isinstance(factor, DenseFactor):
        table = statistics.counts if statistics else EXACT_ROW_COUNT * factor.parameters
        has_rows = table.reshape(-1, factor.state_count).any(axis=1)
        cells = np.flatnonzero(np.repeat(has_rows, factor.state_count))
        codes, counts = sparse.unravel_cells(cells, table.shape), table.ravel()[cells]
    elif statistics:
        codes, occupied = statistics.list_occupied_cells()
        counts = occupied[:, 0]
    elif isinstance(factor, SparseFactor):
        codes = (*distribution.configurations.get_codes(_get_cell_rows(factor)), factor.cell_states)
        counts = EXACT_ROW_COUNT * np.exp(factor.parameters)
    else:
        codes = (np.empty(0, np.int32),) * (len(distribution.parents) + 1)
        counts = np.empty(0)
    return dict(zip((*distribution.parents, node), codes, strict=True)), counts


def _append_all_states(codes: Sequence[Array], state_count: int) -> list[Array]:
    """Return the cells of `codes`, followed by the configuration of each with every state."""
    *parent_codes, node_codes = codes
    all_states = np.tile(np.arange(state_count, dtype=node_codes.dtype), len(node_codes))
    repeated = [np.append(column, column.repeat(state_count)) for column in parent_codes]
    return [*repeated, np.append(node_codes, all_states)]


def _get_probabilities(
    factor: Factor, distribution: Distribution, columns: dict[Name, Array]
) -> Floats:
    """Return the probability of each row of `columns`: the parents' codes, then the node's."""
    codes, configurations = [*columns.values()], distribution.configurations
    if isinstance(factor, DenseFactor):
        return np.asarray(factor.parameters[tuple(codes)])
    if not isinstance(factor, SparseFactor):
        assert not isinstance(factor, GaussianFactor)
        return np.exp(factor.score_rows(len(codes[-1]), columns))
    rows = configurations.find_rows(codes[:-1], len(codes[-1]))
    shape = (configurations.stored_count, factor.state_count)
    cells = sparse.find_keys((_get_cell_rows(factor), factor.cell_states), (rows, codes[-1]), shape)
    stored = np.append(factor.parameters, 0)[cells]
    logs: Floats = np.where(cells < 0, factor.log_parameters[rows], stored)
    return np.exp(logs)


def _get_cell_rows(factor: SparseFactor) -> Array:
    cell_counts = np.diff(factor.first_cells)
    return np.repeat(np.arange(len(cell_counts), dtype=np.int32), cell_counts)
