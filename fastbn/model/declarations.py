"""Parsing of the options with which a `Structure` declares node types, states and tied groups."""

from collections.abc import Iterable, Mapping
from numbers import Integral

from fastbn.data.labels import Label, Name, to_label
from fastbn.data.types import ByName
from fastbn.errors import StructureError
from fastbn.model.graph import Parents, to_names, validate_node_names, validate_unique
from fastbn.nodes.defaults import CONTINUOUS_DEFAULT, DISCRETE_DEFAULT, AnyNodeType
from fastbn.nodes.protocol import NodeType

MAX_STATES = 2**24


def parse_node_types(
    graph: Parents, nodes: ByName[AnyNodeType] | None, continuous: Iterable[Name] | bool | None
) -> tuple[dict[Name, AnyNodeType], frozenset[Name]]:
    """Return the node types that are not the defaults, and all the continuous nodes."""
    if not isinstance(nodes, Mapping | None):
        raise StructureError("nodes must be a mapping from node to its type, such as Logistic().")
    node_types: dict[Name, AnyNodeType] = dict((nodes or {}).items())
    validate_node_names(node_types, graph, "nodes")
    if isinstance(continuous, bool):
        continuous = [node for node in graph if continuous and node not in node_types]
    names = {*validate_node_names(to_names(continuous, "continuous nodes"), graph, "continuous")}
    for node, node_type in node_types.items():
        if not isinstance(node_type, NodeType):
            raise StructureError(
                f"The type of {node!r} must be a NodeType, such as Logistic(), Binomial(trials) "
                f"or Poisson(), not {node_type!r}."
            )
        if node_type.is_continuous:
            names.add(node)
        elif node in names:
            raise StructureError(f"{node!r} is {node_type.name}, so it cannot be continuous.")
    defaults = (DISCRETE_DEFAULT, CONTINUOUS_DEFAULT)
    return {node: x for node, x in node_types.items() if x not in defaults}, frozenset(names)


def parse_declared_states(
    graph: Parents, raw_states: Mapping[Name, object], continuous: frozenset[Name]
) -> dict[Name, tuple[Label, ...]]:
    """Return the states of each node in `raw_states`, which must be discrete."""
    validate_node_names(raw_states, graph, "states")
    states = {node: parse_states(node, labels) for node, labels in raw_states.items()}
    if continuous_nodes := [node for node in states if node in continuous]:
        raise StructureError(f"{continuous_nodes[0]!r} is continuous, so it cannot have states.")
    return states


def parse_states(node: Name, raw_states: object) -> tuple[Label, ...]:
    """Return the states that the user declared, as a list or as their number."""
    if isinstance(raw_states, Integral):
        if not 0 < int(raw_states) <= MAX_STATES:
            raise StructureError(f"{node!r} must have from 1 to 2**24 states, not {raw_states}.")
        return tuple(range(raw_states))
    if isinstance(raw_states, (str, set, frozenset)) or not isinstance(raw_states, Iterable):
        raise StructureError(
            f"The states of {node!r} must be a list or a number, not {raw_states!r}."
        )
    try:
        labels = [x if type(x) is str else to_label(x) for x in raw_states]
    except TypeError as error:
        raise StructureError(f"The states of {node!r} cannot be used: {error}.") from None
    states = tuple([label for label in labels if label is not None])
    if not states or len(states) < len(labels):
        raise StructureError(f"{node!r} needs at least one state, and None or NaN cannot be one.")
    validate_unique(states, f"states of {node!r}")
    return states


def parse_tied_groups(graph: Parents, tied: Iterable[Iterable[Name]]) -> list[tuple[Name, ...]]:
    """Return the groups in `tied`, which must be disjoint."""
    raw_groups = list(tied) if isinstance(tied, Iterable) else [tied]
    if any(isinstance(group, str) or not isinstance(group, Iterable) for group in raw_groups):
        raise StructureError(f'tied must be a list of groups, such as [["a", "b"]], not {tied!r}.')
    groups = [validate_node_names(to_names(x, "tied nodes"), graph, "tied") for x in raw_groups]
    validate_unique([node for group in groups for node in group], "groups in tied")
    return groups
