"""The first phase of PC-stable: remove each edge for which some neighbors separate its nodes."""

from collections.abc import Callable
from functools import lru_cache
from math import comb

import numpy as np

from fastbn.arrays import Array, Mask
from fastbn.learning.search.count_statistics import (
    DEGREES_OF_FREEDOM,
    IS_X_DETERMINED,
    IS_Y_DETERMINED,
    STATISTIC,
)
from fastbn.learning.search.independence import IndependenceTester, compute_p_values

MAX_LEVEL_TESTS = 2 * 10**7
"""The search stops before a level above 1 that could take more tests."""
MAX_ROUND_TESTS = 2**18
MIN_ROUND_TESTS = 64
MIN_GAUSSIAN_ROUND_TESTS = 2**10
MIN_UNCACHED_ROUND_TESTS = 2**14
"""Each of these is about the fixed cost of a round, as a number of tests."""


class SkeletonSearch:
    """A level tests the sets of one size, among the neighbors at its start.

    It runs in rounds, each of which is one batch with the next few sets of every remaining edge.
    A node's sets are in colexicographic order over its neighbors, from the most dependent one.
    """

    def __init__(
        self, tester: IndependenceTester, alpha: float, advance: Callable[[int], object]
    ) -> None:
        self._tester, self._alpha, self._advance = tester, alpha, advance
        constraints = tester.summary.constraints
        self._is_required = constraints.required | constraints.required.T
        self.adjacency = constraints.allowed | constraints.allowed.T
        shape = self.adjacency.shape
        self.p_values = np.full(shape, np.nan)
        """For a removed edge, that of the test that separated its nodes."""
        self.strengths = np.full(shape, np.inf)
        """The smallest standardized statistic of each pair's tests."""
        self._separating_sets: list[Array] = []
        self._set_locations = np.zeros((*shape, 2), np.int32)
        self._is_determined_by = np.zeros(shape, bool)
        self._has_determined_nodes = False
        self._marginal_strengths = self.strengths
        self.skipped_level: int | None = None

    def get_separating_set(self, x: int, y: int) -> list[int]:
        round_index, row = self._set_locations[x, y].tolist()
        nodes: list[int] = self._separating_sets[round_index][row].tolist()
        return nodes

    def remove_edges(self, max_level: int) -> None:
        pairs = np.argwhere(np.triu(self.adjacency))
        results = self._run_round(pairs)
        y, x = pairs.T
        # Of two copies, only the earlier counts as determined, so that it keeps its edges.
        self._is_determined_by[x, y] = results[IS_X_DETERMINED] > results[IS_Y_DETERMINED]
        self._is_determined_by[y, x] = results[IS_Y_DETERMINED]
        self._has_determined_nodes = bool(self._is_determined_by.any())
        self._marginal_strengths = self.strengths.copy()
        for level in range(1, max_level + 1):
            if not self._run_level(level):
                break

    def _run_level(self, level: int) -> bool:
        """Return whether there were sets of this size to test."""
        adjacency = self.adjacency.copy()
        degrees = adjacency.sum(axis=1)
        set_counts = np.array([comb(max(x - 1, 0), level) for x in degrees.tolist()], float)
        x, y = np.nonzero(adjacency & ~self._is_required & (set_counts > 0)[:, None])
        if level > 1 and set_counts[x].sum() > MAX_LEVEL_TESTS:
            self.skipped_level = level
            return False
        if not len(x):
            return False
        keys = np.where(adjacency, -self._marginal_strengths, np.inf)
        neighbors = np.argsort(keys, axis=1, kind="stable")
        positions = np.argsort(neighbors, axis=1)
        binomials = _compute_binomials(int(degrees.max()), level)
        min_test_count, start = self._get_min_round_size(), 0
        while len(x):
            width = min(max(start, min_test_count // len(x)), MAX_ROUND_TESTS // len(x))
            ranks = np.arange(start, min(start + max(width, 1), int(set_counts[x].max())))
            # The tests are in order of rank, so that the first success is independent of `width`.
            rank_indices, pairs = np.nonzero(ranks[:, None] < set_counts[x])
            xs, ys = x[pairs, None], y[pairs, None]
            members = _unrank_sets(ranks, binomials)[rank_indices]
            given = neighbors[xs, members + (members >= positions[xs, ys])]
            # A set among the neighbors of both nodes is tested once, at the lower of its two ranks.
            members = np.sort(positions[ys, given], axis=1)
            is_shared = members[:, -1] < degrees[ys[:, 0]]
            members = (members - (members > positions[ys, xs])).clip(max=len(binomials) - 1)
            other_ranks = binomials[members, np.arange(level)].sum(axis=1)
            rank_limits: Array = ranks[rank_indices] + (ys < xs)[:, 0]
            is_skipped = is_shared & (other_ranks < rank_limits)
            is_skipped |= self._is_uninformative(xs, ys, given)
            self._run_round(np.hstack([given, ys, xs])[~is_skipped])
            start += len(ranks)
            is_active = self.adjacency[x, y] & (set_counts[x] > start)
            x, y = x[is_active], y[is_active]
        return True

    def _get_min_round_size(self) -> int:
        if self._tester.dataset.cached_items is None:
            return MIN_UNCACHED_ROUND_TESTS
        return MIN_ROUND_TESTS if self._tester.problem.discrete_count else MIN_GAUSSIAN_ROUND_TESTS

    def _is_uninformative(self, x: Array, y: Array, given: Array) -> Mask:
        """Return which tests could remove a true edge. `x` and `y` are columns."""
        discrete_count = self._tester.problem.discrete_count
        is_uninformative = np.zeros(len(given), bool)
        if self._has_determined_nodes:
            # Given a node that determines it, a node is independent of every other.
            is_determined = self._is_determined_by[x, given] | self._is_determined_by[y, given]
            is_uninformative |= is_determined.any(axis=1)
        if 0 < discrete_count < len(self.adjacency):
            # Discrete nodes have discrete parents, and their test given others is approximate.
            is_discrete_pair = np.maximum(x, y)[:, 0] < discrete_count
            is_uninformative |= is_discrete_pair & (given.max(axis=1) >= discrete_count)
        return is_uninformative

    def _run_round(self, tests: Array) -> Array:
        """Run `tests`, and remove each edge at its first test that finds independence."""
        self._tester.problem.raise_if_cancelled()
        options = self._tester.options
        results = self._tester.run_tests(tests)
        self._advance(len(tests))
        statistics, freedom = results[STATISTIC], results[DEGREES_OF_FREEDOM]
        if options.name != "fisher_z":
            statistics = np.sqrt(statistics) / np.sqrt(freedom.clip(min=1))
        first, second = np.minimum(*tests.T[-2:]), np.maximum(*tests.T[-2:])
        # Rounded, so that ties do not depend on the order in which the rows were summed.
        strengths = abs(statistics).astype(np.float32).astype(float)
        np.minimum.at(self.strengths, (first, second), strengths)
        self.strengths[second, first] = self.strengths[first, second]

        p_values = compute_p_values(results, options)
        passed = np.flatnonzero((p_values > self._alpha) & ~self._is_required[first, second])
        pair_ids = first[passed] * len(self.adjacency) + second[passed]
        passed = passed[np.unique(pair_ids, return_index=True)[1]]
        for pair in ((first[passed], second[passed]), (second[passed], first[passed])):
            self.adjacency[pair] = False
            self.p_values[pair] = p_values[passed]
            self._set_locations[*pair, 0] = len(self._separating_sets)
            self._set_locations[*pair, 1] = np.arange(len(passed))
        self._separating_sets.append(tests[passed, :-2])
        return results


@lru_cache(maxsize=64)
def _compute_binomials(count: int, size: int) -> Array:
    """Return the array whose [n, k] is n choose k + 1."""
    return np.array([[comb(n, k + 1) for k in range(size)] for n in range(count)], float)


def _unrank_sets(ranks: Array, binomials: Array) -> Array:
    """Return the ascending members of the sets that have these ranks in colexicographic order."""
    members = np.empty((len(ranks), binomials.shape[1]), np.intp)
    for index in reversed(range(binomials.shape[1])):
        members[:, index] = np.searchsorted(binomials[:, index], ranks, "right") - 1
        ranks = ranks - binomials[members[:, index], index]
    return members
