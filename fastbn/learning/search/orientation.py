"""Between partially directed graphs, which may be inconsistent, and acyclic graphs."""

from collections.abc import Iterable
from heapq import heapify, heappop, heappush

import numpy as np

from fastbn.arrays import Floats, Mask
from fastbn.learning.search.constraints import Constraints, to_parents
from fastbn.model.cpdag import build_cpdag
from fastbn.model.graph import sort_topologically

type IndexPair = tuple[int, int]


class PartialGraph:
    """A skeleton in which some edges are directed. The directed edges never form a cycle."""

    def __init__(self, skeleton: Mask, strengths: Floats, constraints: Constraints) -> None:
        """Direct the edges that `constraints` allow one way. Drop any that closes a cycle."""
        self._strengths, self._constraints = strengths, constraints
        self.neighbors = [{*np.flatnonzero(row).tolist()} for row in skeleton]
        self._children: list[set[int]] = [set() for _ in skeleton]
        self.dropped_edges: list[IndexPair] = []
        self.untested_colliders: list[IndexPair] = []
        """Edges that `extend_to_dag` had to direct into a new collider."""
        is_one_way = skeleton & constraints.allowed & ~constraints.allowed.T
        for parent, child in self.sort_edges(is_one_way):
            if not self.direct_edges([parent], child):
                self.neighbors[parent].remove(child)
                self.neighbors[child].remove(parent)
                self.dropped_edges.append((parent, child))

    def sort_edges(self, edges: Mask) -> list[IndexPair]:
        """Return the required edges first, and then the others from the strongest."""
        parents, children = np.nonzero(edges)
        order = np.lexsort((-self._strengths[edges], ~self._constraints.required[edges]))
        return [*zip(parents[order].tolist(), children[order].tolist(), strict=True)]

    def direct_edges(self, parents: Iterable[int], child: int) -> bool:
        """Direct the edges from all of `parents`, or none if one descends from `child`."""
        parents = {*parents}
        pending, descendants = [child], {child}
        while pending:
            children = self._children[pending.pop()] - descendants
            if not parents.isdisjoint(children):
                return False
            descendants |= children
            pending += children
        for parent in parents:
            self._children[parent].add(child)
        return True

    def extend_to_dag(self) -> Mask:
        """Direct the other edges without a new collider, if that is possible (Dor and Tarsi, 1992).

        Each step removes a sink. Beyond `max_parents`, a node's weakest edges are dropped.
        """
        neighbors = [{*nodes} for nodes in self.neighbors]
        children = [{*nodes} for nodes in self._children]

        def list_new_colliders(node: int) -> list[int]:
            undirected = [x for x in neighbors[node] if node not in children[x]]
            return [x for x in undirected if len(neighbors[node] - neighbors[x]) > 1]

        def rank_sink(node: int) -> tuple[int, int]:
            return len(list_new_colliders(node)), -node

        edges = np.zeros(self._strengths.shape, bool)
        ranks = {node: rank_sink(node) for node in range(len(edges)) if not children[node]}
        heapify(queue := [*ranks.values()])
        while queue:
            rank = heappop(queue)
            if ranks.get(sink := -rank[1]) != rank:
                continue
            del ranks[sink]
            self.untested_colliders += [(x, sink) for x in sorted(list_new_colliders(sink))]
            edges[[*neighbors[sink]], sink] = True
            for node in neighbors[sink]:
                neighbors[node].remove(sink)
                children[node].discard(sink)
                if not children[node]:
                    ranks[node] = rank_sink(node)
                    heappush(queue, ranks[node])
        limit = self._constraints.max_parents
        for child in np.flatnonzero(edges.sum(axis=0) > limit):
            for edge in self.sort_edges(edges & (np.arange(len(edges)) == child))[limit:]:
                edges[edge] = False
                self.dropped_edges.append(edge)
        return edges


def find_reversible_edges(edges: Mask, can_reverse: Mask) -> Mask:
    """Return the edges reversed by an equivalent graph that reverses only those in `can_reverse`.

    Starting from the CPDAG, this applies rules 1, 2 and 4 of Meek (1995). Rule 3 adds nothing.
    """
    parents = to_parents(edges, range(len(edges)))
    reversible = np.zeros_like(edges)
    for x, y in build_cpdag(parents, sort_topologically(parents)).undirected:
        reversible[int(x), int(y)] = reversible[int(y), int(x)] = True
    has_changed = bool((reversible & edges & ~can_reverse).any())
    directed, adjacent = edges & ~(reversible & can_reverse), edges | edges.T
    while has_changed:
        has_changed = False
        for parent, child in np.argwhere(edges & ~directed).tolist():
            sources = adjacent[parent] & ~adjacent[child]
            adds_collider = directed[sources, parent].any()
            sources[parent] = True
            if adds_collider or directed[np.ix_(sources, directed[:, child])].any():
                directed[parent, child] = has_changed = True
    return edges & ~directed
