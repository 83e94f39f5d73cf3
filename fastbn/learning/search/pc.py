"""The PC-stable algorithm (Colombo and Maathuis, 2014)."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import combinations
from math import isnan
from numbers import Real

import numpy as np

from fastbn.capabilities import Feature, require_supported
from fastbn.data.labels import Name
from fastbn.errors import format_values, validate_integer, validate_memory
from fastbn.execution.progress import open_progress_bar
from fastbn.learning.search.columns import MAX_CACHED_BYTES, load_search_rows
from fastbn.learning.search.independence import (
    IndependenceTester,
    TestName,
    select_test,
    validate_test_name,
)
from fastbn.learning.search.method import LearnedGraph, SearchProblem
from fastbn.learning.search.orientation import PartialGraph
from fastbn.learning.search.skeleton import MAX_LEVEL_TESTS, SkeletonSearch


@dataclass(frozen=True)
class PC:
    """Remove the edges that independence tests refute, then direct the rest.

    Parameters
    ----------
    alpha : float, default 0.05
        An edge is removed if a test's p-value exceeds it. A smaller value gives fewer edges.
    test : {"g", "chi2", "fisher_z", "conditional_gaussian"}, optional
        As in `check_independence`.
    adjusted : bool, default False
        As in `check_independence`.
    max_given : int, optional
        The most nodes that a test is conditioned on. By default, `max_parents`.
    memory : float, default 2**30
        The byte limit of the rows that are kept in memory between passes.
    """

    alpha: float = 0.05
    test: TestName | None = None
    _: KW_ONLY
    adjusted: bool = False
    max_given: int | None = None
    memory: float = MAX_CACHED_BYTES

    def __post_init__(self) -> None:
        if not isinstance(self.alpha, Real) or not 0 < self.alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, not {self.alpha!r}.")
        validate_test_name(self.test)
        validate_memory(self.memory)
        if self.max_given is not None:
            validate_integer("max_given", self.max_given, 0)

    def learn_graph(self, problem: SearchProblem) -> LearnedGraph:
        problem.reject_score_options("PC")
        if problem.interventions is not None:
            require_supported({}, Feature.INTERVENTIONS, Feature.PC)
        options = select_test(problem, self.test, self.adjusted)
        dataset, summary = load_search_rows(problem, self.memory)
        summary.validate_total_weight()
        tester = IndependenceTester(problem, dataset, summary, options)
        max_level = problem.constraints.max_parents if self.max_given is None else self.max_given
        with open_progress_bar(dataset.options.progress, None, "tests") as advance:
            search = SkeletonSearch(tester, self.alpha, advance)
            search.remove_edges(max_level)
        graph = PartialGraph(search.adjacency, search.strengths, summary.constraints)
        conflicts = [
            (x, middle, y)
            for x, middle, y in _list_colliders(search)
            if {x, y} <= graph.neighbors[middle] and not graph.direct_edges([x, y], middle)
        ]
        edges = graph.extend_to_dag()
        messages = _describe_problems(problem.nodes, search, graph, conflicts)
        return LearnedGraph(edges, [*summary.warnings, *messages])


def _list_colliders(search: SkeletonSearch) -> list[tuple[int, int, int]]:
    """Return each x -> middle <- y that the tests imply, those with the best evidence first."""
    colliders = []
    for middle, row in enumerate(search.adjacency):
        for x, y in combinations(np.flatnonzero(row).tolist(), 2):
            is_separated = not isnan(search.p_values[x, y])
            if is_separated and middle not in search.get_separating_set(x, y):
                strength = min(search.strengths[x, middle], search.strengths[y, middle])
                colliders.append((-strength, x, middle, y))
    return [collider[1:] for collider in sorted(colliders)]


def _describe_problems(
    nodes: Sequence[Name],
    search: SkeletonSearch,
    graph: PartialGraph,
    conflicts: list[tuple[int, int, int]],
) -> Iterator[str]:
    def format_edges(edges: list[tuple[int, int]]) -> str:
        return format_values([f"{nodes[parent]} -> {nodes[child]}" for parent, child in edges], 4)

    if search.skipped_level is not None:
        yield (
            f"PC did not condition on {search.skipped_level} or more nodes, which could take over "
            f"{MAX_LEVEL_TESTS:,} tests, so the graph may have extra edges. Decrease alpha, or "
            f"accept this with PC(max_given={search.skipped_level - 1})."
        )
    details = []
    if conflicts:
        texts = [f"{nodes[x]} -> {nodes[middle]} <- {nodes[y]}" for x, middle, y in conflicts]
        details.append(
            f"{len(texts)} colliders gave way to stronger ones or to the constraints "
            f"({format_values(texts, 4)})"
        )
    if edges := graph.untested_colliders:
        details.append(
            f"{len(edges)} edges form colliders that no test found ({format_edges(edges)})"
        )
    if edges := graph.dropped_edges:
        details.append(
            f"{len(edges)} edges were dropped for the constraints ({format_edges(edges)})"
        )
    if details:
        yield (
            f"PC's tests conflict, so no acyclic graph agrees with all: {'; '.join(details)}. "
            "The directions of these edges are unreliable."
        )
