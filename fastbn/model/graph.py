"""The ways to write a graph, each read as a mapping from node to parents."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Set
from itertools import chain
from typing import Protocol

import numpy as np

from fastbn.data.labels import Name
from fastbn.data.types import ByName
from fastbn.errors import StructureError, format_values, suggest_names
from fastbn.model.lags import Lag, get_base_node

type Parents = Mapping[Name, tuple[Name, ...]]


class DirectedGraph(Protocol):
    """A networkx graph, or a pgmpy model."""

    def is_directed(self) -> bool: ...


class PyAgrumModel(Protocol):
    def topologicalOrder(self) -> object: ...


class HasStructure(Protocol):
    """A `Network` or `Statistics`."""

    @property
    def structure(self) -> object: ...


class HasParents(Protocol):
    """A `Structure`."""

    @property
    def parents(self) -> Parents: ...


type Graph = (
    str
    | ByName[Iterable[Name] | Name | None]
    | Iterable[Collection[Name]]
    | DirectedGraph
    | PyAgrumModel
    | HasStructure
    | HasParents
)
"""A graph in any form that `Structure` reads."""

_FAMILY_PATTERN = re.compile(r"\s*\[([^][|]+)(?:\|([^][|]+))?\]\s*")


def parse_graph(graph: object) -> Parents:
    """Return the nodes in the order given, then the parents that have no entry, as roots."""
    families: Iterable[tuple[object, object]]
    if isinstance(graph, str):
        families = _read_model_string(graph)
    elif isinstance(graph, Mapping):
        families = graph.items()
    elif hasattr(graph, "is_directed"):
        if not graph.is_directed():
            raise StructureError("The graph must be directed, such as a networkx DiGraph.")
        families = [(node, list(parents)) for node, parents in graph.pred.items()]  # type: ignore[attr-defined]
    elif isinstance(graph, Iterable):
        families = _read_edges(graph)
    else:
        raise StructureError(
            "A graph is a mapping from node to parents, a list of edges, a string such as "
            f'"[a][b|a]" or a networkx graph, not a {type(graph).__name__}.'
        )
    parents = {to_name(node): to_names(names, f"parents of {node!r}") for node, names in families}
    for node, family in list(parents.items()):
        if isinstance(node, Lag):  # Edges and networkx graphs list it like any root.
            if parents.pop(node):
                raise StructureError(f"{node!r} can only be a parent; it cannot have any.")
            family = (node,)
        for parent in family:
            parents.setdefault(get_base_node(parent), ())
    for parent in chain.from_iterable(parents.values()):
        if isinstance(parent, Lag) and parent in parents:
            raise StructureError(f"The node {str(parent)!r} has the name of {parent!r}. Rename it.")
    if not parents:
        raise StructureError("The graph has no nodes.")
    return parents


def to_name(node: object) -> Name:
    node = node.item() if isinstance(node, np.generic) else node
    if not isinstance(node, (str, int)):
        raise StructureError(f"A node's name must be text or an integer, not {node!r}.")
    return node


def to_names(value: object, description: str) -> tuple[Name, ...]:
    """Return distinct names from one name or several. A set is unordered, so it is sorted."""
    if value is None:
        return ()
    if isinstance(value, str) or not isinstance(value, (list, tuple, Iterable)):
        return (to_name(value),)
    names = tuple([x if type(x) is str else to_name(x) for x in _sort_if_set(value)])
    validate_unique(names, description)
    return names


def validate_node_names(
    names: Iterable[Name], graph: Collection[Name], option: str
) -> tuple[Name, ...]:
    """Return `names`. Raise `StructureError`, which names `option`, if one is not in `graph`."""
    names = tuple(names)
    for name in names:
        if name not in graph:
            raise StructureError(
                f"{option} names {name!r}, which is not a node. {suggest_names(name, graph)}"
            )
    return names


def validate_unique(values: Collection[object], description: str) -> None:
    if len({*values}) < len(values):
        repeated = [value for value, count in Counter(values).items() if count > 1]
        raise StructureError(f"The {description} have {format_values(repeated)} repeated.")


def sort_topologically(parents: Parents) -> tuple[Name, ...]:
    """Return a depth-first order with parents first. It does not depend on the order given."""
    visited: dict[Name, None] = {}
    for start in sorted(parents, key=repr):
        path = {} if start in visited else {start: iter(parents[start])}
        while path:
            node = next(reversed(path))
            parent = next(path[node], None)
            if parent is None:
                visited[path.popitem()[0]] = None
            elif parent in path:
                cycle = [parent, *reversed([*path][[*path].index(parent) :])]
                raise StructureError(f"The graph has a cycle: {' -> '.join(map(str, cycle))}.")
            elif parent not in visited and not isinstance(parent, Lag):
                path[parent] = iter(parents[parent])
    return tuple(visited)


def _sort_if_set(values: Iterable[object]) -> Iterable[object]:
    return sorted(values, key=repr) if isinstance(values, (set, frozenset)) else values


def _read_edges(edges: Iterable[object]) -> list[tuple[Name, list[Name]]]:
    parents: dict[Name, list[Name]] = {}
    for edge in _sort_if_set(edges):
        if isinstance(edge, str | Set) or not isinstance(edge, Collection) or len(edge) != 2:
            raise StructureError(f"An edge must be a pair (parent, child), not {edge!r}.")
        parent, child = map(to_name, edge)
        parents.setdefault(parent, [])
        parents.setdefault(child, []).append(parent)
    return list(parents.items())


def _read_model_string(text: str) -> list[tuple[str, list[str]]]:
    families = []
    offset = 0
    while offset < len(text):
        match = _FAMILY_PATTERN.match(text, offset)
        node = match[1].strip() if match else ""
        parents = [name.strip() for name in match[2].split(":")] if match and match[2] else []
        if not (match and node and all(parents)):
            raise StructureError(
                f"Cannot read the model string at {text[offset : offset + 30]!r}. "
                'It should look like "[a][b|a][c|a:b]".'
            )
        families.append((node, parents))
        offset = match.end()
    validate_unique([node for node, _ in families], "nodes of the model string")
    return families
