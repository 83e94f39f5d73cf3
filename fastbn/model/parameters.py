"""A network as plain data, which every layer below the public `Network` works on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from fastbn.data.labels import Label, Name
from fastbn.data.types import ByName
from fastbn.errors import StructureError, format_values
from fastbn.model.report import Report
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure
from fastbn.model.tying import copy_to_tied_nodes, require_equal_parameters
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.protocol import EstimateOptions, NodeType


@dataclass(frozen=True, eq=False, repr=False)
class Parameters:
    structure: Structure
    distributions: Mapping[Name, Distribution]
    """In the order of the structure's nodes."""
    report: Report
    statistics: Statistics | None = None
    """None if the parameters were given, not fitted."""
    options: EstimateOptions = field(default_factory=EstimateOptions)
    initial: Mapping[Name, Distribution] = field(default_factory=dict)
    """For each node with lags, its distribution in the initial time slices."""

    @classmethod
    def from_tables(
        cls, structure: Structure, tables: ByName[object], initial: ByName[object] | None = None
    ) -> Parameters:
        """Build each node from the parameters that its type takes. A tied group needs only one."""
        by_node = _expand_tied_groups(structure, tables, "tables")
        if absent := [node for node in structure.nodes if node not in by_node]:
            raise StructureError(f"There are no parameters for {format_values(absent)}.")
        states = {
            node: structure.fitted_states.get(node)
            or node_type.infer_state_count(node, by_node[node])
            for node, node_type in structure.node_types.items()
            if not node_type.is_continuous and node not in structure.states
        }
        if states:
            structure = Structure(structure, states=states)
        distributions = {x: build_distribution(structure, x, by_node[x]) for x in structure.nodes}
        require_equal_parameters(structure, distributions)

        by_node = _expand_tied_groups(structure, initial or {}, "initial")
        if unlagged := [node for node in by_node if node not in structure.max_lags]:
            raise StructureError(f"initial names {format_values(unlagged)}, which have no lags.")
        initial_distributions = {
            node: _build_initial_distribution(structure.unlagged, node, by_node.get(node))
            for node in structure.max_lags
        }
        require_equal_parameters(structure, distributions | initial_distributions)
        return cls(structure, distributions, Report({}), initial=initial_distributions)

    @cached_property
    def states(self) -> dict[Name, tuple[Label, ...]]:
        """The states of each discrete node."""
        continuous = {*self.structure.continuous}
        return {node: x.states for node, x in self.distributions.items() if node not in continuous}

    @cached_property
    def fitted_structure(self) -> Structure:
        """`structure` without fixed nodes, and with the `fitted_states` that `from_tables` uses."""
        structure = self.structure.free_structure
        if self.states.keys() <= structure.states.keys():
            return structure
        return structure.with_fitted_states(self.states)

    def sample_parameters(self, generator: np.random.Generator) -> Parameters:
        """Return parameters drawn from the posterior."""
        structure = Structure(self.structure, states=self.states)
        distributions = _sample_distributions(structure, self.distributions, generator)
        initial = {}
        if self.initial:
            initial = _sample_distributions(structure.unlagged, self.initial, generator)
        return Parameters(structure, distributions, Report({}), initial=initial)


def build_distribution(structure: Structure, node: Name, parameters: object) -> Distribution:
    """Return the node with the user's `parameters`. `structure` must declare all states."""
    family = structure.build_declared_family(node)
    node_type: NodeType = structure.node_types[node]
    return node_type.build_distribution(family, parameters)


def _build_initial_distribution(
    unlagged: Structure, node: Name, parameters: object
) -> Distribution:
    if parameters is not None:
        return build_distribution(unlagged, node, parameters)
    family = unlagged.build_declared_family(node)
    node_type: NodeType = unlagged.node_types[node]
    return node_type.build_default_distribution(family)


def _sample_distributions(
    structure: Structure, distributions: Mapping[Name, Distribution], generator: np.random.Generator
) -> dict[Name, Distribution]:
    """Sample each tied group once. All the nodes with `joint_draws` take the same draw."""
    has_joint_draws = any(x.joint_draws is not None for x in distributions.values())
    draw_fraction = generator.random() if has_joint_draws else 0
    samples: dict[Name, Distribution] = {}
    for node, distribution in distributions.items():
        if node in samples:
            continue
        distribution.require_posterior()
        if distribution.joint_draws is None:
            sample = distribution.sample_parameters(generator)
        else:
            draws = distribution.joint_posterior.pooled
            sample = distribution.with_parameter_array(draws[int(draw_fraction * len(draws))])
        samples |= copy_to_tied_nodes(structure, sample)
    return {node: samples[node] for node in distributions}


def _expand_tied_groups(
    structure: Structure, parameters: ByName[object], option: str
) -> dict[Name, object]:
    """Return `parameters`, with those of a tied node also for the nodes of its group without."""
    by_node: dict[Name, object] = dict(parameters.items())
    nodes = structure.validate_node_names(by_node, option)
    return {x: by_node[node] for node in nodes for x in structure.get_tied_group(node)} | by_node


@runtime_checkable
class HasParameters(Protocol):
    """The public `Network`, which the lower layers cannot import."""

    @property
    def parameters(self) -> Parameters: ...


def to_parameters(network: HasParameters | Parameters) -> Parameters:
    return network if isinstance(network, Parameters) else network.parameters
