"""Markov equivalence classes of graphs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fastbn.data.labels import Name
from fastbn.model.graph import Parents
from fastbn.model.lags import Lag

type Edge = tuple[Name, Name]


@dataclass(frozen=True, repr=False)
class Cpdag:
    """The graphs that imply the same independences, as a completed partially directed graph."""

    nodes: frozenset[Name]
    """The names of the nodes."""
    directed: frozenset[Edge]
    """The (parent, child) edges that have this direction in all of those graphs."""
    undirected: frozenset[Edge]
    """The other edges. Each is listed once, with its two names sorted."""

    def __repr__(self) -> str:
        directed, undirected = (sorted(x, key=repr) for x in (self.directed, self.undirected))
        return f"Cpdag(directed={directed}, undirected={undirected})"

    def find_differences(self, other: Cpdag) -> set[Edge]:
        """Return the sorted pairs of nodes whose edge differs in `other`."""
        edges = (self.directed ^ other.directed) | (self.undirected ^ other.undirected)
        return {*map(sort_edge, edges)}


def sort_names(names: Iterable[Name]) -> list[Name]:
    """Return `names` in an order that does not depend on the one given: integers, then text."""
    return sorted(names, key=lambda name: (isinstance(name, str), name))


def sort_edge(edge: Edge) -> Edge:
    first, second = sort_names(edge)
    return first, second


def build_cpdag(parents: Parents, order: Sequence[Name]) -> Cpdag:
    """Label the edges as Chickering (1995) does. `order` is topological.

    An edge from a lag cannot be reversed, and so neither can the edges that it compels.
    """
    ranks = {node: rank for rank, node in enumerate(order)}
    families = {node: frozenset(family) for node, family in parents.items()}
    compelled: dict[Name, frozenset[Name]] = {}
    for node in order:
        family = compelled[node] = families[node]
        if not family:
            continue
        last = max(family, key=lambda parent: ranks.get(parent, -1))
        if isinstance(last, Lag):
            continue
        is_collider = not family - {last} <= families[last]
        if not is_collider and compelled[last] <= family:
            compelled[node] = compelled[last]
    directed = frozenset((parent, node) for node in order for parent in compelled[node])
    undirected = ((x, node) for node in order for x in families[node] - compelled[node])
    return Cpdag(frozenset(order), directed, frozenset(map(sort_edge, undirected)))
