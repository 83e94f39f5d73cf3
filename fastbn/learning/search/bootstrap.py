"""How often each edge is learned from resampled rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import permutations
from math import inf
from numbers import Real
from typing import TYPE_CHECKING
from zlib import crc32

import numpy as np

from fastbn.arrays import Floats, Mask
from fastbn.data.batch import IndexedBatch
from fastbn.data.labels import Name
from fastbn.execution.dataset import Dataset
from fastbn.execution.progress import open_progress_bar
from fastbn.execution.threads import ordered_map
from fastbn.learning.search.columns import MAX_CACHED_BYTES, load_search_rows
from fastbn.learning.search.constraints import Constraints
from fastbn.learning.search.method import SearchProblem, StructureMethod
from fastbn.learning.search.orientation import PartialGraph, find_reversible_edges
from fastbn.learning.search.problem import add_edges
from fastbn.model.cpdag import Edge
from fastbn.model.graph_methods import Nodes
from fastbn.model.structure import Structure
from fastbn.presentation import get_renderer

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MIN_DIRECTION = 0.6
"""An edge whose two directions are both less frequent counts as undirected."""


class EdgeMatrix(Mapping[Edge, float]):
    """A value for each ordered pair of distinct nodes."""

    def __init__(self, nodes: Sequence[Name], values: Floats) -> None:
        self._indices = {node: index for index, node in enumerate(nodes)}
        self._values = values

    def __getitem__(self, edge: Edge) -> float:
        match edge:
            case (x, y) if x != y and x in self._indices and y in self._indices:
                return float(self._values[self._indices[x], self._indices[y]])
        raise KeyError(edge)

    def __iter__(self) -> Iterator[Edge]:
        return permutations(self._indices, 2)

    def __len__(self) -> int:
        return len(self._indices) * (len(self._indices) - 1)

    def __repr__(self) -> str:
        return f"<{len(self):,} values, by (parent, child)>"


@dataclass(frozen=True, eq=False, repr=False)
class EdgeStrengths:
    """The result of `bootstrap_edges`."""

    replicates: int
    _structure: Structure
    _nodes: tuple[Name, ...]
    _constraints: Constraints
    _counts: Floats
    """The replicates with each edge [parent, child]. An undirected one adds half to each."""

    @cached_property
    def strength(self) -> Mapping[Edge, float]:
        """For each pair (a, b), the fraction of replicates that have an edge, in any direction."""
        return EdgeMatrix(self._nodes, self._strengths)

    @cached_property
    def direction(self) -> Mapping[Edge, float]:
        """The fraction of those edges that are a -> b. An undirected one counts half; none is 0."""
        return EdgeMatrix(self._nodes, self._directions)

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas frame with a row for each pair that has an edge, strongest first."""
        edges = self._list_edges(0)
        columns = {
            "parent": [parent for parent, _ in edges],
            "child": [child for _, child in edges],
            "strength": [self.strength[edge] for edge in edges],
            "direction": [self.direction[edge] for edge in edges],
        }
        return get_renderer().build_data_frame(columns.items())

    def to_structure(self, threshold: float = 0.5) -> Structure:
        """Return an acyclic graph of the edges whose strength is at least `threshold`.

        It satisfies the constraints. Stronger edges take their more frequent direction first.
        """
        skeleton = self._select_pairs(threshold)
        graph = PartialGraph(skeleton, self._strengths, self._constraints)
        for parent, child in graph.sort_edges(skeleton & (self._directions >= MIN_DIRECTION)):
            if parent in graph.neighbors[child]:
                graph.direct_edges([parent], child)
        return add_edges(self._structure, self._nodes, graph.extend_to_dag())

    def plot(
        self, ax: Axes | None = None, *, threshold: float = 0.25, around: Nodes | None = None
    ) -> Axes:
        """Draw the edges whose strength is at least `threshold`, and return the axes.

        An edge without a clear direction has no arrowhead. `ax` and `around` are as in
        `Network.plot`.
        """
        structure = self.to_structure(threshold)
        # An undirected edge is laid out as the acyclic graph has it.
        edges = [
            edge[::-1]
            if self.direction[edge] < MIN_DIRECTION and edge[1] in structure.parents[edge[0]]
            else edge
            for edge in self._list_edges(threshold)
        ]
        undirected = {edge for edge in edges if self.direction[edge] < MIN_DIRECTION}
        strengths = {edge: self.strength[edge] for edge in edges}
        return get_renderer().plot_strengths(structure, strengths, undirected, ax, around)

    def __repr__(self) -> str:
        return (
            f"<EdgeStrengths of {len(self._nodes):,} nodes from {self.replicates:,} replicates: "
            f"{len(self._list_edges(0.5)):,} edges have a strength of at least 0.5>"
        )

    @cached_property
    def _strengths(self) -> Floats:
        return (self._counts + self._counts.T) / self.replicates

    @cached_property
    def _directions(self) -> Floats:
        return self._counts / (self._counts + self._counts.T).clip(min=1)

    def _select_pairs(self, threshold: float) -> Mask:
        if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be from 0 to 1, not {threshold!r}.")
        return (self._strengths >= threshold) & (self._strengths > 0)

    def _list_edges(self, threshold: float) -> list[Edge]:
        """Return each selected pair once, in its more frequent direction, strongest first."""
        counts = self._counts
        is_listed = (counts > counts.T) | np.triu(counts == counts.T)
        is_listed &= self._select_pairs(threshold)
        pairs = np.argwhere(is_listed)[np.argsort(-self._strengths[is_listed], kind="stable")]
        return [(self._nodes[parent], self._nodes[child]) for parent, child in pairs.tolist()]


def run_bootstrap(
    problem: SearchProblem, method: StructureMethod, replicates: int
) -> tuple[EdgeStrengths, Sequence[str]]:
    """Return the strengths, and the warnings about the columns."""
    dataset, summary = load_search_rows(problem, getattr(method, "memory", MAX_CACHED_BYTES))
    summary.validate_total_weight()
    options = dataset.options
    is_parallel = dataset.cached_items is not None and replicates > 1
    dataset = dataset._replace(
        options=replace(options, progress=False, threads=1 if is_parallel else options.threads)
    )
    can_reverse = summary.constraints.allowed.T.copy()
    if problem.interventions is not None:
        build_row_masks = problem.build_row_masks
        intervened = dataset.sum_batches(lambda item: Counter([*build_row_masks(item.batch)]))
        # An intervention identifies the direction of each edge of its node.
        can_reverse[[*intervened], :] = can_reverse[:, [*intervened]] = False
    problem = replace(problem, constraints=summary.constraints)

    def run_replicate(index: int) -> Floats:
        seed = int(np.random.SeedSequence([problem.seed, index]).generate_state(1)[0])
        resampled = _resample_rows(dataset, seed)
        edges = summary.constraints.required
        if not _is_empty(resampled):
            replicate = replace(problem, dataset=resampled, seed=seed)
            edges = method.learn_graph(replicate).edges
        reversible = find_reversible_edges(edges, can_reverse)
        return np.where(reversible | reversible.T, 0.5, edges)

    counts = np.zeros(problem.constraints.allowed.shape)
    with open_progress_bar(options.progress, replicates, "replicates") as advance:
        thread_count = options.threads if is_parallel else 1
        for directions in ordered_map(
            run_replicate, range(replicates), thread_count, cancel_items=problem.cancellation.set
        ):
            counts += directions
            advance(1)
    result = EdgeStrengths(
        replicates, problem.structure, problem.nodes, summary.constraints, counts
    )
    return result, summary.warnings


def _resample_rows(dataset: Dataset[IndexedBatch], seed: int) -> Dataset[IndexedBatch]:
    resample = partial(_resample_batch, seed, dataset.is_distributed)
    if dataset.cached_items is None:
        return dataset.transform_batches(resample)
    return dataset.cache_batches(resample, inf)


def _resample_batch(seed: int, is_distributed: bool, item: IndexedBatch) -> list[IndexedBatch]:
    """Give each row a Poisson number of copies, as a weight. Its mean is the row's own weight."""
    batch, entropy = item.batch, [seed, *item.key]
    if is_distributed:  # Every partition has the same keys, so its content distinguishes it.
        entropy += map(crc32, batch.arrays)
    means = 1 if batch.weights is None else batch.weights
    weights = np.random.default_rng(entropy).poisson(means, batch.row_count).astype(float)
    return [item._replace(batch=batch._replace(weights=weights))]


def _is_empty(dataset: Dataset[IndexedBatch]) -> bool:
    """Return whether no row was drawn, as may happen with very few."""
    items = dataset.cached_items
    return items is not None and not any(np.any(item.batch.weights) for item in items)
