"""The methods that maximize a score: `OrderSearch` and `HillClimbing`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from numbers import Real
from time import monotonic

import numpy as np

from fastbn._native.search import Search
from fastbn.arrays import Mask
from fastbn.data.batch import Batch
from fastbn.errors import validate_integer, validate_memory
from fastbn.execution.progress import open_progress_bar
from fastbn.execution.threads import resolve_thread_count
from fastbn.learning.search.columns import MAX_CACHED_BYTES, ColumnSummary, load_search_rows
from fastbn.learning.search.criteria import Criteria, build_criteria
from fastbn.learning.search.finishing import Finisher
from fastbn.learning.search.method import LearnedGraph, SearchProblem
from fastbn.learning.search.resident import collect_resident_rows, merge_duplicate_rows, sample_rows

MAX_THREADS = 16
"""The number of restarts in one round of the kernel."""
MIN_THREADED_CLIMB_CELLS = 10**6
"""Hill climbing uses threads only to start. Below this, creating them costs more than they save."""
MAX_COUNT = 2**31 - 1
MAX_TABU_SIZE = 10**6
MIN_FAILURES = 16
MAX_FAILURES = 64
FAILURES_PER_DISCRETE_NODE = 0.75
FAILURES_PER_CONTINUOUS_NODE = 0.4
"""By default, the search ends after this many consecutive restarts without a better graph."""
MAX_RESTART_NODE_PAIRS = 2 * 10**7
"""Limits the default restarts times the squared node count, with which their cost grows."""
PILOT_ROWS = 30_000
MIN_PILOTED_ROWS = 120_000
"""From this many rows, the restarts run on a pilot sample, whose graph is then refined on all."""
PILOT_FAILURE_FACTOR = 3
"""The refinement has no restarts, so the pilot searches longer."""
MAX_REFINEMENT_LOSS = 500
"""In nats. The refinement tries no order beyond one that is this much worse."""
MAX_EXACT_NODES = 8


@dataclass(frozen=True)
class SearchRun:
    """What the stages of one search share."""

    problem: SearchProblem
    summary: ColumnSummary
    criteria: Criteria
    memory: int
    deadline: float

    def create_search(self, rows: Batch, max_threads: int = MAX_THREADS) -> Search:
        constraints = self.summary.constraints
        return Search(
            rows.row_count,
            [codes.to_contiguous().values for codes in rows.codes],
            self.summary.state_counts,
            rows.values,
            rows.weights,
            self.problem.build_row_masks(rows),
            criteria=self.criteria.by_node,
            centers=self.criteria.centers,
            precisions=self.criteria.precisions,
            allowed=constraints.allowed,
            required=constraints.required,
            max_parents=constraints.max_parents,
            thread_count=min(
                resolve_thread_count(self.problem.dataset.options.threads), max_threads
            ),
            max_cache_bytes=self.memory // 2,
        )

    def is_overdue(self) -> bool:
        return monotonic() >= self.deadline

    @contextmanager
    def open_stage(self, unit: str) -> Iterator[Callable[[int], bool]]:
        """Yield a function that shows a count of `unit`, and returns whether to stop."""
        shown_count = 0
        with open_progress_bar(self.problem.dataset.options.progress, None, unit) as advance:

            def should_stop(count: int) -> bool:
                nonlocal shown_count
                self.problem.raise_if_cancelled()
                advance(count - shown_count)
                shown_count = count
                return self.is_overdue()

            yield should_stop

    def climb_hill(self, search: Search, tabu_size: int) -> Mask:
        with self.open_stage("moves") as should_stop:
            return search.climb_hill(self.summary.constraints.start, tabu_size, should_stop)


class ScoreSearch(ABC):
    """Searches the resident rows and, if they are a sample, finishes on all rows."""

    time_limit: float | None
    memory: float

    def __post_init__(self) -> None:
        validate_memory(self.memory)
        limit = self.time_limit
        if not (limit is None or (isinstance(limit, Real) and limit > 0)):
            raise ValueError(f"time_limit must be a positive number of seconds, not {limit!r}.")

    @abstractmethod
    def _search_rows(self, run: SearchRun, rows: Batch) -> tuple[Mask, Search]:
        """Return the best graph for `rows`, and the search that found it."""

    def learn_graph(self, problem: SearchProblem) -> LearnedGraph:
        deadline = monotonic() + (self.time_limit or inf)
        criteria = build_criteria(problem)
        dataset, summary = load_search_rows(problem, self.memory)
        summary.validate_total_weight()
        run = SearchRun(problem, summary, criteria, int(min(self.memory, 2**62)), deadline)
        rows = collect_resident_rows(problem, dataset, summary, run.memory)
        if run.is_overdue():
            message = (
                f"time_limit={self.time_limit} passed while the rows were read, so no edge was "
                "searched for. Increase it."
            )
            return LearnedGraph(summary.constraints.start, [*summary.warnings, message])
        is_sample = rows.row_count < summary.row_count
        if problem.interventions is None:
            rows = merge_duplicate_rows(rows, summary.state_counts)
        edges, search = self._search_rows(run, rows)
        if is_sample and not run.is_overdue():
            with run.open_stage("passes") as should_stop:
                finisher = Finisher(problem, dataset, summary, search)
                edges = finisher.improve_graph(edges, should_stop)
        return LearnedGraph(edges, summary.warnings)


@dataclass(frozen=True)
class OrderSearch(ScoreSearch):
    """Iterated local search over node orders. On up to 8 nodes the search is exact.

    Parameters
    ----------
    restarts : int, optional
        The number of local searches from a perturbed order. Each round of up to 16 also searches
        from a random orientation of all edges. By default they continue until a run of them, which
        grows with the node count, finds no better graph; on hundreds of nodes their total is
        limited too. From 120,000 rows, unless `start` is given, they run on a sample, and the
        result is refined on all rows.
    time_limit : float, optional
        Seconds after which the best graph so far is returned.
    memory : float, default 2**30
        The byte limit of the rows that are kept in memory. The score cache gets half as much.
    """

    restarts: int | None = None
    time_limit: float | None = None
    memory: float = MAX_CACHED_BYTES

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.restarts is not None:
            validate_integer("restarts", self.restarts, 0)

    def _get_restart_limits(self, problem: SearchProblem) -> tuple[int, int]:
        """Return the limits on all restarts, and on consecutive ones without an improvement."""
        if self.restarts is not None:
            return min(self.restarts, MAX_COUNT), MAX_COUNT
        node_count = len(problem.nodes)
        failures = FAILURES_PER_DISCRETE_NODE * problem.discrete_count
        failures += FAILURES_PER_CONTINUOUS_NODE * (node_count - problem.discrete_count)
        failures = min(max(failures, MIN_FAILURES), MAX_FAILURES)
        return MAX_RESTART_NODE_PAIRS // node_count**2, int(failures)

    def _search_rows(self, run: SearchRun, rows: Batch) -> tuple[Mask, Search]:
        problem, constraints = run.problem, run.summary.constraints
        node_count = len(problem.nodes)
        is_exact = node_count <= MAX_EXACT_NODES
        is_unpenalized = problem.score.criterion == "loglik" or problem.score.penalty == 0
        if is_unpenalized and constraints.max_parents == node_count - 1 and not is_exact:
            # No edge lowers this score, so orders make no difference but take far longer.
            search = run.create_search(rows)
            return run.climb_hill(search, 0), search

        max_restarts, max_failures = self._get_restart_limits(problem)
        seed = int(np.random.SeedSequence(problem.seed).generate_state(1, np.uint64)[0])

        def search_orders(search: Search, start: Mask, restarts: int, max_loss: float) -> Mask:
            with run.open_stage("restarts") as should_stop:
                return search.search_orders(
                    start, restarts, max_failures, seed, should_stop, max_loss
                )

        # The search of complete continuous columns reads their rows only once.
        is_counting = problem.discrete_count or np.ptp(run.summary.observed_weights)
        # A sample could lead away from the caller's start, to a graph with a lower score.
        has_start = (constraints.start != constraints.required).any()
        if is_exact or has_start or not is_counting or rows.row_count < MIN_PILOTED_ROWS:
            search = run.create_search(rows)
            return search_orders(search, constraints.start, max_restarts, inf), search
        max_failures = min(PILOT_FAILURE_FACTOR * max_failures, MAX_COUNT)
        pilot = sample_rows(rows, PILOT_ROWS / rows.row_count, [problem.seed])
        search = run.create_search(pilot)
        edges = search_orders(search, constraints.start, max_restarts, inf)
        if run.is_overdue():
            return edges, search
        del search  # Frees its cache before the next one is allocated.
        search = run.create_search(rows)
        return search_orders(search, edges, 0, MAX_REFINEMENT_LOSS), search


@dataclass(frozen=True)
class HillClimbing(ScoreSearch):
    """Greedy search that adds, removes or reverses one edge at a time.

    At a local optimum it tries up to 10 moves that keep the score, which may lead to a better one.

    Parameters
    ----------
    tabu_size : int, default 0
        If positive, the search continues past a local optimum. It never returns to the last
        `tabu_size` graphs, and ends after that many moves without a better one.
    time_limit, memory
        As in `OrderSearch`.
    """

    tabu_size: int = 0
    time_limit: float | None = None
    memory: float = MAX_CACHED_BYTES

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_integer("tabu_size", self.tabu_size, 0, MAX_TABU_SIZE)

    def _search_rows(self, run: SearchRun, rows: Batch) -> tuple[Mask, Search]:
        is_small = rows.row_count * len(run.problem.nodes) < MIN_THREADED_CLIMB_CELLS
        search = run.create_search(rows, 1 if is_small else MAX_THREADS)
        return run.climb_hill(search, self.tabu_size), search
