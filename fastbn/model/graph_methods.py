"""The methods of a `Structure` that depend only on its graph."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import ClassVar

from fastbn.arrays import PublicDir
from fastbn.data.labels import Name
from fastbn.errors import StructureError, format_values
from fastbn.model.cpdag import Cpdag, Edge, build_cpdag, sort_names
from fastbn.model.graph import Parents, to_name, to_names, validate_node_names
from fastbn.model.separation import find_connected_nodes, find_markov_blanket, list_children

type Nodes = Name | Iterable[Name]


class GraphMethods(PublicDir):
    """The graph is that of one time step: each `Lag` is a further root, whose edges are fixed."""

    parents: Parents
    order: tuple[Name, ...]

    _public_names: ClassVar[tuple[str, ...]] = (
        *("edges", "children"),
        *("to_cpdag", "get_markov_blanket", "is_d_separated"),
    )

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """The (parent, child) pairs."""
        return tuple([(x, node) for node, parents in self.parents.items() for x in parents])

    @cached_property
    def children(self) -> Mapping[Name, tuple[Name, ...]]:
        """The children of each node, and of each lag."""
        return MappingProxyType(list_children(self.parents))

    def to_cpdag(self) -> Cpdag:
        """Return the edges, as `.directed` if no equivalent graph reverses them, or `.undirected`.

        Graphs are equivalent if they imply the same independences. Node types are ignored.
        """
        return build_cpdag(self.parents, self.order)

    def get_markov_blanket(self, node: Name) -> tuple[Name, ...]:
        """Return the parents of `node`, its children, and their other parents, sorted."""
        validate_node_names([node := to_name(node)], self.parents, "node")
        return tuple(sort_names(find_markov_blanket(self.parents, self.children, node)))

    def is_d_separated(self, x: Nodes, y: Nodes, given: Nodes | None = ()) -> bool:
        """Return whether the graph implies that `x` and `y` are independent, given `given`.

        Parameters
        ----------
        x, y, given : node or list of nodes
            Disjoint sets. They may contain lags, which are assumed to depend on one another.
        """
        sources, targets, conditions = (
            {*validate_node_names(to_names(names, f"nodes of {option}"), self.children, option)}
            for option, names in {"x": x, "y": y, "given": given}.items()
        )
        if not (sources and targets):
            raise StructureError("x and y must each name at least one node.")
        if shared := (sources & targets) | (conditions & (sources | targets)):
            raise StructureError(
                f"x, y and given must be disjoint, but share {format_values(sort_names(shared))}."
            )
        return targets.isdisjoint(
            find_connected_nodes(self.parents, self.children, sources, conditions)
        )
