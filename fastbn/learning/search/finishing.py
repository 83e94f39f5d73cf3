"""Improves a graph that was found on a sample, by passes over all rows.

Each pass counts the neighbors of the current families, and is followed by hill climbing among all
families counted so far.
"""

from collections.abc import Callable, Iterator, Sequence
from math import inf, prod

import numpy as np

from fastbn._native.search import Search
from fastbn.arrays import Mask
from fastbn.data.batch import IndexedBatch
from fastbn.execution.dataset import Dataset
from fastbn.learning.search.columns import ColumnSummary, build_layout, tabulate_layout
from fastbn.learning.search.method import SearchProblem
from fastbn.statistics.layout import ColumnSet
from fastbn.statistics.sparse import SparseTable

type Family = tuple[int, tuple[int, ...]]
"""A child, and its parents in ascending order."""

CANDIDATE_COUNT = 12
"""The new parents of each node that are counted: those with the highest gain on the sample."""
MAX_CANDIDATE_CELLS = 2**20
MAX_PASS_CELLS = 2**22
MAX_ROUNDS = 20
TOLERANCE_PER_WEIGHT = 1e-10


class Finisher:
    def __init__(
        self,
        problem: SearchProblem,
        dataset: Dataset[IndexedBatch],
        summary: ColumnSummary,
        search: Search,
    ) -> None:
        """`search` has the sample. It ranks candidates, and scores the tables of all rows."""
        self._problem, self._dataset, self._search = problem, dataset, search
        self._constraints, self._state_counts = summary.constraints, summary.state_counts
        self._tolerance = TOLERANCE_PER_WEIGHT * summary.observed_weights.max()
        self._scores: dict[Family, float] = {}
        self._baselines = dict.fromkeys(range(len(problem.nodes)), (0.0, 0.0))

    def improve_graph(self, start: Mask, should_stop: Callable[[int], bool]) -> Mask:
        """Return a graph whose score on all rows is at least that of `start`."""
        parents = [tuple(np.flatnonzero(column).tolist()) for column in start.T]
        pass_count = 0
        for _ in range(MAX_ROUNDS):
            neighbors = dict.fromkeys(self._list_neighbors(parents))
            if not (families := [family for family in neighbors if family not in self._scores]):
                break
            for chunk in self._split_families(families):
                if should_stop(pass_count):
                    return _to_edges(parents)
                self._score_families(chunk)
                pass_count += 1
            while self._apply_best_move(parents):
                if should_stop(pass_count):
                    return _to_edges(parents)
        return _to_edges(parents)

    def _list_neighbors(self, parents: Sequence[tuple[int, ...]]) -> Iterator[Family]:
        """Yield first the family without parents, whose baseline the child's others need."""
        for child, nodes in enumerate(parents):
            yield child, ()
            yield child, nodes
            for node in nodes:
                if not self._constraints.required[node, child]:
                    yield child, _toggle_node(nodes, node)
            gains = self._search.evaluate_family(child, nodes)[1]
            children = [node for node, others in enumerate(parents) if child in others]
            for node in [*np.argsort(-gains, kind="stable")[:CANDIDATE_COUNT].tolist(), *children]:
                family = child, _toggle_node(nodes, node)
                if gains[node] > -inf and self._count_cells(family) <= MAX_CANDIDATE_CELLS:
                    yield family

    def _count_cells(self, family: Family) -> int:
        nodes = (*family[1], family[0])
        sizes = [self._state_counts[x] for x in nodes if x < self._problem.discrete_count]
        return prod(sizes) * ColumnSet((), nodes[len(sizes) :]).width

    def _split_families(self, families: Sequence[Family]) -> Iterator[Sequence[Family]]:
        start = cell_count = 0
        for stop, family in enumerate(families, 1):
            cell_count += self._count_cells(family)
            if cell_count >= MAX_PASS_CELLS or stop == len(families):
                yield families[start:stop]
                start, cell_count = stop, 0

    def _score_families(self, families: Sequence[Family]) -> None:
        layout = build_layout(self._problem, [(*nodes, child) for child, nodes in families])
        children = [child for child, _ in families]
        tables = tabulate_layout(self._problem, self._dataset, layout, children)
        for index, (child, nodes) in enumerate(families):
            if (table := tables.sparse_tables.get(index)) is None:
                cells = tables.get_flat_cells(index).reshape(-1, layout.families[index].width)
                table = SparseTable.from_dense(cells, tables.get_shape(index))
            self._scores[child, nodes], self._baselines[child] = self._search.score_table(
                child, nodes, table.keys, table.cells, self._baselines[child]
            )

    def _apply_best_move(self, parents: list[tuple[int, ...]]) -> bool:
        """Add, remove or reverse an edge, if the counted families show that it gains."""
        gains = {}
        for (child, nodes), score in self._scores.items():
            if len(toggled := {*nodes} ^ {*parents[child]}) == 1:
                gains[toggled.pop(), child] = score - self._scores[child, parents[child]]
        moves = []
        for (node, child), gain in gains.items():
            if self._constraints.required[node, child]:
                continue
            moves.append((gain, [(node, child)]))
            if node in parents[child] and (child, node) in gains:
                moves.append((gain + gains[child, node], [(node, child), (child, node)]))
        # Rounding makes equivalent moves tie, whatever the order in which the tables were summed.
        ranked = [(-round(gain / self._tolerance), edges) for gain, edges in moves if gain > 0]
        for negated_gain, edges in sorted(ranked):
            candidate = [*parents]
            for node, child in edges:
                candidate[child] = _toggle_node(candidate[child], node)
            if negated_gain and not _is_on_cycle(candidate, child):
                parents[:] = candidate
                return True
        return False


def _is_on_cycle(parents: Sequence[tuple[int, ...]], node: int) -> bool:
    ancestors, pending = {*parents[node]}, [*parents[node]]
    while pending:
        new_nodes = {*parents[pending.pop()]} - ancestors
        ancestors |= new_nodes
        pending += new_nodes
    return node in ancestors


def _toggle_node(nodes: tuple[int, ...], node: int) -> tuple[int, ...]:
    return tuple(sorted({*nodes} ^ {node}))


def _to_edges(parents: Sequence[tuple[int, ...]]) -> Mask:
    edges = np.zeros((len(parents), len(parents)), bool)
    for child, nodes in enumerate(parents):
        edges[[*nodes], child] = True
    return edges
