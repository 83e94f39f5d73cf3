"""From statistics to parameters.

The initial time slices of sequences, in which a node's lags do not yet exist, are fitted as a
separate network: the same one without its lags.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fastbn._native.estimation import find_empty_tables
from fastbn.arrays import freeze_array
from fastbn.data.labels import Name
from fastbn.data.levels import Levels
from fastbn.errors import DataError, Expression, Hint, Message, format_values
from fastbn.learning.batches import split_into_batches
from fastbn.learning.groups import (
    estimate_tied_group,
    get_family_statistics,
    merge_group_priors,
    validate_tied_states,
)
from fastbn.learning.missingness import collect_missingness_warnings
from fastbn.learning.priors import assign_priors
from fastbn.model.label_warnings import collect_state_warnings
from fastbn.model.parameters import Parameters
from fastbn.model.report import Report
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure
from fastbn.model.tying import copy_to_tied_nodes
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.optimizer import sum_traces
from fastbn.nodes.prior import Prior
from fastbn.nodes.protocol import EstimateOptions

type Distributions = dict[Name, Distribution]


def estimate_parameters(statistics: Statistics, options: EstimateOptions) -> Parameters:
    """Fit every node. Raise `DataError` if one has neither usable rows nor a prior."""
    priors = assign_priors(statistics.structure, options.prior)
    require_rows(statistics, priors)
    return _build_parameters(statistics, options, priors)


def estimate_unchecked(statistics: Statistics, options: EstimateOptions) -> Parameters:
    """Fit every node. A table node with neither usable rows nor a prior is uniform."""
    priors = assign_priors(statistics.structure, options.prior)
    return _build_parameters(statistics, options, priors)


def estimate_distributions(
    statistics: Statistics, options: EstimateOptions, priors: Mapping[Name, Prior]
) -> tuple[Distributions, Distributions]:
    """Return the distribution of each node, and the initial one of each node with lags."""
    structure = statistics.structure
    statistics.validate_states()
    if structure.tied:
        validate_tied_states(statistics)
    distributions = estimate_nodes(statistics, None, priors, options)
    if not structure.lags:
        return distributions, {}
    initial = estimate_initial_distributions(statistics, options, priors, distributions)
    return distributions, initial


def estimate_nodes(
    statistics: Statistics,
    nodes: tuple[Name, ...] | None,
    priors: Mapping[Name, Prior],
    options: EstimateOptions,
) -> Distributions:
    """Return the distributions of `nodes`, in that order. None is all, in the structure's order.

    A tied node must come with its group.
    """
    batches, other_nodes = split_into_batches(statistics, nodes)
    order = statistics.structure.nodes if nodes is None else nodes
    distributions: Distributions = dict.fromkeys(order)  # type: ignore[assignment]
    for node_type, batch in batches:
        batch_nodes = batch.columns.nodes
        batch_priors = [*map(priors.get, batch_nodes)] if priors else [None] * len(batch_nodes)
        estimates = node_type.estimate_distributions(batch, batch_priors, options)
        distributions.update(zip(batch_nodes, estimates, strict=True))
    for node in other_nodes:
        distributions |= estimate_tied_group(statistics, node, priors, options)
    return distributions


def require_rows(statistics: Statistics, priors: Mapping[Name, Prior]) -> None:
    """Raise `DataError` if a node that is estimated from counts has neither counts nor a prior.

    Continuous and iterative nodes check their own rows, against their number of coefficients.
    """
    structure, tables = statistics.structure, statistics.resolved_tables
    if len(priors) == len(structure.order):
        return
    empty_tables = find_empty_tables(tables.cells, tables.offsets, len(structure.order))
    if not empty_tables:
        return
    if len({*priors, *structure.fixed_nodes}) == len(structure.order):
        return
    if tables.is_empty:
        raise DataError(
            f"There are no rows to fit: {statistics.rows:,} were read, and none has weight and "
            "values. A fit without rows needs a prior for every node."
        )
    if not statistics.states:
        return
    statistics.validate_states()
    # A sparse table has no dense cells.
    without_rows = [
        structure.order[index]
        for index in empty_tables
        if index not in tables.sparse_tables or not tables.sparse_tables[index].cells.any()
    ]
    determined = {*structure.order}.difference(without_rows).union(
        priors, structure.iterative_nodes, structure.fixed_nodes
    )
    empty_nodes = [
        node
        for node in statistics.states
        if node not in determined and determined.isdisjoint(structure.get_tied_group(node))
    ]
    if empty_nodes:
        raise DataError(
            t"There are no rows to fit {format_values(empty_nodes)}: of the {statistics.rows:,} "
            t"that were read, none has weight, no intervention on the node, and a value for the "
            t"node and each of its parents. Add such rows, drop parents, or pass a prior such as "
            t"{Hint('prior', Expression('BDeu(1)'))}."
        )


def _build_parameters(
    statistics: Statistics, options: EstimateOptions, priors: Mapping[Name, Prior]
) -> Parameters:
    distributions, initial = estimate_distributions(statistics, options, priors)
    warnings = [text for x in distributions.values() if x.may_warn for text in x.collect_warnings()]
    warnings += [
        Message(t"In the initial time slices: {text}")
        for distribution in initial.values()
        for text in distribution.collect_warnings()
    ]
    warnings += collect_state_warnings(statistics)
    warnings += collect_missingness_warnings(statistics)
    trace: tuple[float, ...] = ()
    converged = True
    if results := statistics.optimizer_results.values():
        trace, converged = sum_traces(results), all(result.converged for result in results)
    tables = statistics.resolved_tables
    report = Report(distributions, tables.row_count, tables.skipped, (*warnings,), trace, converged)
    return Parameters(statistics.structure, distributions, report, statistics, options, initial)


def get_initial_statistics(statistics: Statistics) -> Statistics:
    """Return those of the structure without its lags. A lagged node has only its initial slices."""
    tables = statistics.resolved_tables
    unlagged = statistics.structure.unlagged
    if len(unlagged.states) < len(statistics.states):  # Otherwise its layout is already cached.
        unlagged = Structure(unlagged, states=statistics.states)
    layout, full = unlagged.layout, tables.layout
    family_indices = {columns: index for index, columns in enumerate(full.column_sets)}
    families = [family_indices[columns] for columns in layout.column_sets]
    families += [full.first_marginal + full.discrete.index(node) for node in layout.discrete]
    initial_tables = replace(
        tables,
        layout=layout,
        levels=[Levels.from_declared(statistics.states[node]) for node in layout.discrete],
        cells=freeze_array(np.concatenate([*map(tables.get_flat_cells, families)])),
        sparse_tables={
            new: tables.sparse_tables[old]
            for new, old in enumerate(families)
            if old in tables.sparse_tables
        },
        epsilons=tables.epsilons[[full.continuous.index(node) for node in layout.continuous]],
    )
    return cache_as_resolved(Statistics(unlagged, initial_tables))


def cache_as_resolved(statistics: Statistics) -> Statistics:
    """Fill the cache of `resolved_tables`. Resolving them again would slow each EM iteration."""
    vars(statistics)["resolved_tables"] = statistics.tables
    return statistics


def estimate_initial_distributions(
    statistics: Statistics,
    options: EstimateOptions,
    priors: Mapping[Name, Prior],
    transitions: Distributions,
) -> Distributions:
    """Return each lagged node's initial distribution, given its fit to the transition slices."""
    structure = statistics.structure
    max_lags = structure.max_lags
    if fixed := tuple([node for node in structure.fixed_nodes if node in max_lags]):
        # Their initial distributions are estimated as if the transitions were too.
        free = replace(statistics, structure=structure.free_structure)
        transitions = transitions | estimate_nodes(free, fixed, priors, options)
    initial = get_initial_statistics(statistics)
    distributions: Distributions = {}
    for node, max_lag in max_lags.items():
        if node in distributions:
            continue
        node_type = initial.structure.node_types[node]
        group = initial.structure.get_tied_group(node)
        sums = get_family_statistics(initial, group)
        prior = None
        if group_priors := [priors[member] for member in group if member in priors]:
            prior = node_type.derive_initial_prior(sums.family, group_priors, transitions[node])
            prior = prior or merge_group_priors(initial, sums, priors)
        distribution = node_type.estimate_initial_distribution(
            sums, prior, options, transitions[node], max_lag * len(group)
        )
        distributions |= copy_to_tied_nodes(initial.structure, distribution)
    return {node: distributions[node] for node in max_lags}
