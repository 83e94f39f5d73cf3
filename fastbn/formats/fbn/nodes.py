"""The distributions in a .fbn document, each as the record of its node type.

The parameters are stored, so that they load with the same bits on any machine and in any release.
Whatever derives from the statistics alone, such as a posterior, is estimated again.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fastbn.data.labels import Name
from fastbn.formats.fbn.container import (
    Json,
    get_fields,
    require_known,
    require_type,
)
from fastbn.formats.fbn.records import read_fields, write_fields
from fastbn.formats.fbn.values import ValueReader, ValueWriter
from fastbn.learning.estimate import Distributions, estimate_unchecked
from fastbn.learning.priors import assign_priors
from fastbn.model.parameters import Parameters
from fastbn.model.statistics import Statistics
from fastbn.model.structure import States, Structure
from fastbn.model.tying import copy_to_tied_nodes
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.protocol import EstimateOptions
from fastbn.nodes.record import require_valid
from fastbn.nodes.registry import NODE_TYPES


class StoredNode(NamedTuple):
    kind: str
    distribution: Distribution | None
    """It has no fitted rows. None if the node is stored only as its statistics."""


def write_nodes(
    writer: ValueWriter, distributions: Mapping[Name, Distribution], states: States
) -> Json:
    entries = []
    for node, distribution in distributions.items():
        kind, values = distribution.to_record()
        entry = {"name": node, "kind": kind, "parameters": write_fields(writer, values)}
        if node in states:
            entry["states"] = writer.write_values(states[node])
        entries.append(entry)
    return entries


def read_nodes(
    reader: ValueReader,
    entries: Json,
    initial_entries: Json,
    structure: Structure,
    statistics: Statistics | None,
    options: EstimateOptions,
) -> tuple[Distributions, Distributions]:
    """Return the distributions of the nodes, and those of the initial time slices."""
    nodes = [
        get_fields(x, "name", "kind", "parameters", "states?") for x in require_type(entries, list)
    ]
    initial_nodes = [
        get_fields(x, "name", "kind", "parameters") for x in require_type(initial_entries, list)
    ]
    for rows, names in ((nodes, structure.nodes), (initial_nodes, structure.max_lags)):
        require_valid([name for name, *_ in rows] == [*names], "its nodes are not the structure's")
    states = {
        name: reader.read_labels(labels)
        for name, _, _, labels in nodes
        if not structure.is_continuous(name)
    }
    expected = structure.states if statistics is None else statistics.states
    require_valid(all(states.values()), "a node has no states")
    require_valid(all(states[x] == expected[x] for x in expected), "a node's states disagree")

    stored = {
        node: _read_node(reader, structure, states, node, kind, entry)
        for node, (_, kind, entry, _) in zip(structure.nodes, nodes, strict=True)
    }
    initial = {
        node: _read_node(reader, structure.unlagged, states, node, kind, entry)
        for node, (_, kind, entry) in zip(structure.max_lags, initial_nodes, strict=True)
    }
    if statistics is None:
        return _get_distributions(stored), _get_distributions(initial)
    estimate = _estimate_again(statistics, options, stored, initial)
    return (
        _restore_distributions(structure, stored, estimate.distributions),
        _restore_distributions(structure, initial, estimate.initial),
    )


def _read_node(
    reader: ValueReader, structure: Structure, states: States, node: Name, kind: Json, entry: Json
) -> StoredNode:
    # The parameters of a fixed group may name the parents of its first node.
    first_node = structure.get_tied_group(node)[0]
    node_type = structure.node_types[first_node]
    if kind not in node_type.record_kinds:
        require_known(kind, _list_record_kinds(), "kind of node")
        raise ValueError("a node has the wrong type")
    read_record = partial(node_type.read_record, structure.build_family(first_node, states))
    distribution = read_fields(reader, entry, read_record, kind)
    if distribution is not None and node != first_node:
        distribution = distribution.rename_family(structure.build_family(node, states))
    return StoredNode(kind, distribution)


def _list_record_kinds() -> set[str]:
    """Return the kinds of all registered types. By default, the kind is the type's tag."""
    kinds: set[str] = set()
    for tag, node_type in NODE_TYPES.items():
        declared: object = node_type.record_kinds
        kinds.update(declared if isinstance(declared, tuple) else [tag])
    return kinds


def _get_distributions(stored: Mapping[Name, StoredNode]) -> Distributions:
    distributions = {node: x for node, (_, x) in stored.items() if x is not None}
    require_valid(len(distributions) == len(stored), "a sparse table lacks its statistics")
    return distributions


def _estimate_again(
    statistics: Statistics,
    options: EstimateOptions,
    stored: Mapping[Name, StoredNode],
    initial: Mapping[Name, StoredNode],
) -> Parameters:
    """Estimate from `statistics`, at a cost that is proportional to the size of the file."""
    structure = statistics.structure
    families = [*(stored[node] for node in structure.order), *initial.values()]
    for family_index, (_, distribution) in enumerate(families):
        if distribution is None or distribution.configurations.keys is not None:
            is_sparse = family_index in statistics.resolved_tables.sparse_tables
            require_valid(is_sparse, "a small table is stored as a sparse one")
    priors = assign_priors(structure, options.prior)
    restored_priors = {
        node: structure.node_types[node].restore_prior(distribution, priors.get(node))
        for node, (_, distribution) in stored.items()
    }
    return estimate_unchecked(statistics, replace(options, prior=restored_priors))


def _restore_distributions(
    structure: Structure, stored: Mapping[Name, StoredNode], estimates: Mapping[Name, Distribution]
) -> Distributions:
    distributions = {}
    for node, (kind, distribution) in stored.items():
        estimate = estimates[node]
        require_valid(estimate.to_record().kind == kind, "a node has the wrong type")
        if distribution is not None:
            estimate = structure.node_types[node].restore_distribution(estimate, distribution)
        distributions[node] = estimate
    return distributions


def write_draws(writer: ValueWriter, network: Parameters) -> Json:
    """Write the draws of each tied group once. A network without its statistics has none."""
    if network.statistics is None or not network.statistics.is_expected:
        return []
    return [
        {"name": node, "numbers": writer.write_array(distribution.joint_draws)}
        for node, distribution in network.distributions.items()
        if distribution.joint_draws is not None
        and network.structure.get_tied_group(node)[0] == node
    ]


def read_draws(reader: ValueReader, entries: Json, network: Parameters) -> Parameters:
    """Return `network` with the draws in `entries`."""
    is_expected = network.statistics is not None and network.statistics.is_expected
    require_valid(is_expected, "it has draws of no iterative fit")
    distributions = dict(network.distributions)
    for entry in require_type(entries, list):
        node, array = get_fields(entry, "name", "numbers")
        distribution = distributions[node]
        require_valid(distribution.supports_joint_draws, "a node of this type cannot have draws")
        mean = distribution.to_parameter_array()
        draws = reader.read_array(array, [None, None, *mean.shape])
        is_valid = draws.size and distribution.are_draws_valid(draws)
        require_valid(is_valid, "a node's draws are absent or negative")
        distribution = distribution.with_joint_draws(mean, draws)
        distributions |= copy_to_tied_nodes(network.structure, distribution)
    report = replace(network.report, distributions=distributions)
    return replace(network, distributions=distributions, report=report)
