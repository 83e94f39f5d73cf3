"""The edges that a learned graph must have, and those that it may have."""

from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from fastbn.arrays import Mask
from fastbn.data.labels import Name
from fastbn.errors import Hint, StructureError, format_values, suggest_names, validate_integer
from fastbn.model.graph import sort_topologically, to_name, to_names, validate_unique
from fastbn.model.structure import Structure

type EdgesOption = Iterable[Collection[Name]]
type TiersOption = Iterable[Name | Iterable[Name]]


@dataclass(frozen=True, eq=False)
class Constraints:
    """Consistent constraints. Each matrix is indexed [parent, child], in the problem's order."""

    allowed: Mask
    """Includes `required`. Excludes loops, and the reverse of each required edge."""
    required: Mask
    """Acyclic, and within `max_parents`."""
    start: Mask
    """An acyclic graph that satisfies all the constraints. By default it is `required`."""
    max_parents: int
    """At most the node count minus 1."""

    def isolate_nodes(self, indices: Sequence[int]) -> Constraints:
        """Return constraints under which the nodes at `indices` have only their required edges."""
        if not indices:
            return self
        allowed = self.allowed.copy()
        allowed[indices, :] = allowed[:, indices] = False
        allowed |= self.required
        return replace(self, allowed=allowed, start=self.start & allowed)


def parse_constraints(
    nodes: Sequence[Name],
    discrete_count: int,
    *,
    required: EdgesOption | None = None,
    forbidden: EdgesOption | None = None,
    tiers: TiersOption | None = None,
    max_parents: int | None = None,
    start: Structure | None = None,
) -> Constraints:
    """Validate the options of `learn_structure`. The first `discrete_count` nodes are discrete."""
    indices = {node: index for index, node in enumerate(nodes)}
    is_continuous = np.arange(len(nodes)) >= discrete_count
    exclusions = {
        "it is a loop": np.eye(len(nodes), dtype=bool),
        "it is also in forbidden": _parse_edges(forbidden, indices, "forbidden"),
        "it runs from a later tier to an earlier one": _parse_tiers(tiers, indices),
        "a discrete node cannot have a continuous parent": np.outer(is_continuous, ~is_continuous),
    }
    limit = _parse_max_parents(max_parents, len(nodes))
    start_edges = required_edges = _parse_edges(required, indices, "required")
    _validate_graph(required_edges, nodes, exclusions, limit, "required")
    if start is not None:
        edges = [(parent, node) for node in start.nodes for parent in start.parents[node]]
        start_edges = required_edges | _parse_edges(edges, indices, "start")
        option = "start, with the required edges," if required_edges.any() else "start"
        _validate_graph(start_edges, nodes, exclusions, limit, option)
    allowed = ~np.logical_or.reduce([*exclusions.values(), required_edges.T])
    return Constraints(allowed, required_edges, start_edges, limit)


def to_parents(edges: Mask, nodes: Sequence[Name]) -> dict[Name, tuple[Name, ...]]:
    """Return each node's parents in a matrix that is indexed [parent, child]."""
    parents: dict[Name, list[Name]] = {node: [] for node in nodes}
    for parent, child in np.argwhere(edges).tolist():
        parents[nodes[child]].append(nodes[parent])
    return {node: tuple(names) for node, names in parents.items()}


def get_node_index(name: object, indices: Mapping[Name, int], option: str) -> int:
    node = to_name(name)
    if node not in indices:
        raise StructureError(
            f"{option} names {node!r}, which is not among the columns. "
            f"{suggest_names(node, indices)}"
        )
    return indices[node]


def _parse_edges(edges: EdgesOption | None, indices: Mapping[Name, int], option: str) -> Mask:
    matrix = np.zeros((len(indices), len(indices)), bool)
    if edges is None:
        return matrix
    is_list = isinstance(edges, Iterable) and not isinstance(edges, str | Mapping)
    for edge in edges if is_list else [None]:
        if isinstance(edge, str | Set) or not isinstance(edge, Collection) or len(edge) != 2:
            raise StructureError(
                f"{option} must be a list of (parent, child) pairs, such as [('a', 'b')], but it "
                f"has {edge if is_list else edges!r}."
            )
        parent, child = (get_node_index(name, indices, option) for name in edge)
        matrix[parent, child] = True
    return matrix


def _parse_tiers(tiers: TiersOption | None, indices: Mapping[Name, int]) -> Mask:
    """Return the edges that run backwards. A node in no tier has the rank NaN, and so has none."""
    if isinstance(tiers, str | Set | Mapping) or not isinstance(tiers, Iterable | None):
        raise StructureError(
            f"tiers must be a list of lists, such as [['a', 'b'], ['c']], not {tiers!r}."
        )
    groups = [to_names(tier, "nodes of a tier") for tier in (() if tiers is None else tiers)]
    validate_unique([node for group in groups for node in group], "tiers")
    ranks = np.full(len(indices), np.nan)
    for rank, group in enumerate(groups):
        ranks[[get_node_index(node, indices, "tiers") for node in group]] = rank
    return np.greater.outer(ranks, ranks)


def _parse_max_parents(max_parents: object, node_count: int) -> int:
    if max_parents is None:
        return node_count - 1
    limit = validate_integer("max_parents", max_parents, 0, error_type=StructureError)
    return min(limit, node_count - 1)


def _validate_graph(
    edges: Mask, nodes: Sequence[Name], exclusions: Mapping[str, Mask], limit: int, option: str
) -> None:
    if not edges.any():
        return
    for reason, excluded in exclusions.items():
        for parent, child in np.argwhere(edges & excluded)[:1].tolist():
            raise StructureError(
                f"{option} has the edge {nodes[parent]!r} -> {nodes[child]!r}, but {reason}."
            )
    parents = to_parents(edges, nodes)
    try:
        sort_topologically(parents)
    except StructureError as error:
        raise StructureError(f"{option} is not acyclic. {error}") from None
    for node, names in parents.items():
        if len(names) > limit:
            raise StructureError(
                t"{option} gives {node!r} {len(names)} parents ({format_values(names)}), which "
                t"exceeds {Hint('max_parents', limit)}."
            )
