"""The option `fixed=`, which becomes part of the structure that a fit works on.

A fixed node has the type `Fixed`, so every method, executor and file carries it like any other.
"""

from collections.abc import Mapping
from copy import deepcopy

from fastbn.data.labels import Label, Name
from fastbn.data.types import ByName
from fastbn.errors import StructureError, format_values
from fastbn.model.lags import get_base_node
from fastbn.model.structure import States, Structure
from fastbn.model.tied_groups import rename_type
from fastbn.nodes.alignment import Alignment
from fastbn.nodes.defaults import AnyNodeType
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.fixed.distribution import FixedDistribution
from fastbn.nodes.fixed.node_type import Fixed

type FixedOption = ByName[object]
"""By node, a distribution, or parameters as `Network.from_tables` takes them."""


def fix_nodes(structure: Structure, fixed: FixedOption) -> Structure:
    """Return `structure` with exactly the nodes of `fixed` fixed, and those tied to them.

    A distribution declares the states of its node and its parents, unless they are declared.
    """
    if not isinstance(fixed, Mapping):
        raise TypeError(
            "fixed must be a mapping from node to its table or distribution, such as "
            f"{{node: network[node]}}, not a {type(fixed).__name__}."
        )
    structure = structure.free_structure
    values = {
        node: value.source if isinstance(value, FixedDistribution) else value
        for node, value in fixed.items()
    }
    structure.validate_node_names(values, "fixed")
    if states := _collect_states(structure, values):
        structure = Structure(structure, states=states)
    fixed_types: dict[Name, AnyNodeType] = {}
    for node, value in values.items():
        node_type = _create_fixed_type(structure, node, value)
        if node in fixed_types and fixed_types[node] != node_type:
            raise StructureError(
                f"{format_values(structure.get_tied_group(node))} are tied, but are fixed at "
                "different parameters. Fix one of them; that applies to the group."
            )
        for member in structure.get_tied_group(node):
            fixed_types[member] = rename_type(node_type, node, member, structure.parents)
    if not fixed_types:
        return structure
    return Structure(structure, nodes={**structure.declared_types, **fixed_types})


def get_fixed_distributions(structure: Structure, states: States) -> dict[Name, Distribution]:
    """Return the distribution, with labels, of each fixed node or first node of a fixed group."""
    return {
        node: node_type.build_source(structure.build_family(node, states))
        for node in structure.fixed_nodes
        if isinstance(node_type := structure.node_types[node], Fixed)
        and structure.get_tied_group(node)[0] == node
    }


def _collect_states(structure: Structure, fixed: Mapping[Name, object]) -> States:
    """Return the undeclared states that distributions have. The first one decides their order."""
    classes = {node: nodes[0] for nodes in structure.state_classes for node in nodes}
    states: dict[Name, tuple[Label, ...]] = {}
    for node, value in fixed.items():
        if not isinstance(value, Distribution):
            continue
        for column, labels in {node: getattr(value, "states", ()), **value.parent_states}.items():
            name = get_base_node(column)
            is_in_family = column == node or column in structure.parents[node]
            if is_in_family and not (name in structure.states or structure.is_continuous(name)):
                states[classes.get(name, name)] = states.get(classes.get(name, name)) or labels
    return {node: labels for node, labels in states.items() if labels}


def _create_fixed_type(structure: Structure, node: Name, value: object) -> Fixed:
    from fastbn.nodes.noisy_max.node_type import NoisyMax

    family, node_type = structure.build_declared_family(node), structure.node_types[node]
    if isinstance(value, Distribution):
        alignment = Alignment.from_distribution(value, family)
        # A noisy-MAX distribution keeps its form, since its table may not fit in memory.
        candidates = [node_type] if node in structure.declared_types else [NoisyMax(), node_type]
        aligned = next(filter(None, (x.align_distribution(alignment) for x in candidates)), None)
        if aligned is None:
            raise StructureError(
                f"{node!r} is a {node_type.name} node, but its fixed distribution is of another "
                f"type. Declare that type with Structure(..., nodes={{{node!r}: ...}})."
            )
        node_type, value = aligned
    fixed_type = Fixed(node_type, deepcopy(value))
    if all(family.configurations.states) and (family.states or node_type.is_continuous):
        fixed_type.build_source(family)  # Invalid parameters fail before the pass over the rows.
    return fixed_type
