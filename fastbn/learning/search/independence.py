"""Tests of conditional independence, in batches over the counting and moment kernels.

A batch is an array with a row of node indices for each test: the given nodes, then y, then x.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from fastbn.arrays import Array, Floats
from fastbn.data.batch import IndexedBatch
from fastbn.errors import Hint, StructureError, format_values
from fastbn.execution.dataset import Dataset
from fastbn.execution.threads import ordered_map, resolve_thread_count
from fastbn.learning.search.columns import (
    ColumnSummary,
    build_layout,
    explain_column_errors,
    summarize_columns,
    tabulate_layout,
)
from fastbn.learning.search.count_statistics import (
    DEGREES_OF_FREEDOM,
    FIELDS,
    IS_X_DETERMINED,
    IS_Y_DETERMINED,
    STATISTIC,
    WEIGHT,
    compute_count_statistics,
)
from fastbn.learning.search.method import SearchProblem
from fastbn.learning.search.moment_statistics import (
    GaussianCells,
    MomentGroup,
    compute_correlation_statistics,
    compute_covariances,
    compute_group_statistics,
    select_covariances,
)
from fastbn.statistics.layout import Layout
from fastbn.statistics.moments import MomentArray
from fastbn.statistics.tables import Tables

type TestName = Literal["g", "chi2", "fisher_z", "conditional_gaussian"]

TEST_NAMES = ("g", "chi2", "fisher_z", "conditional_gaussian")
MAX_PASS_CELLS = 2**22
CACHED_PASS_TESTS = 512
"""The tests in one pass over rows in memory. Such passes run in parallel."""
CORRELATION_CHUNK_TESTS = 2**13
MAX_SHARED_CELLS = 128
"""Per column of each test. A shared family with more covariances is slower than one per test."""


class TestOptions(NamedTuple):
    name: TestName | Literal["likelihood"]
    """With "likelihood", the statistic is twice the gain in maximum log-likelihood."""
    is_adjusted: bool = False


def validate_test_name(name: object) -> None:
    if name is not None and name not in TEST_NAMES:
        raise ValueError(f"test must be one of {format_values(TEST_NAMES)}, not {name!r}.")


def select_test(problem: SearchProblem, name: TestName | None, is_adjusted: bool) -> TestOptions:
    """Return the test `name`, or the default, if it suits the types of the problem's nodes."""
    validate_test_name(name)
    discrete = problem.nodes[: problem.discrete_count]
    continuous = problem.nodes[problem.discrete_count :]
    if name is None:
        name = "g" if not continuous else "conditional_gaussian" if discrete else "fisher_z"
    mixed_hint = "test='conditional_gaussian'"
    if name == "fisher_z" and discrete:
        raise StructureError(
            t"The test 'fisher_z' needs continuous columns, but {format_values(discrete)} are "
            t"discrete. List them in {Hint('continuous')}, or pass {mixed_hint}."
        )
    if name in ("g", "chi2") and continuous:
        raise StructureError(
            t"The test {name!r} needs discrete columns, but {format_values(continuous)} are "
            t"continuous. Pass {mixed_hint}."
        )
    if is_adjusted and continuous:
        raise ValueError("adjusted=True applies only to tests of discrete columns.")
    return TestOptions(name, is_adjusted)


def compute_p_values(results: Floats, options: TestOptions) -> Floats:
    """Return each test's p-value, which is 1 if it has no degrees of freedom."""
    from scipy import special

    statistics, freedom = results[STATISTIC], results[DEGREES_OF_FREEDOM]
    if options.name == "fisher_z":
        return np.asarray(2 * special.ndtr(-abs(statistics)))
    p_values: Floats = special.chdtrc(freedom.clip(min=1), statistics)
    return np.where(freedom > 0, p_values, 1)


def run_tests_in_one_pass(
    problem: SearchProblem, tests: Array, options: TestOptions
) -> tuple[Floats, ColumnSummary]:
    """Return the results of `tests`, from a pass that also finds the states."""
    plan = _Plan(problem, tests, shares_families=False)
    with explain_column_errors():
        tables = plan.tabulate_rows(problem.dataset, build_layout(problem, plan.column_sets))
        tables = tables.resolve_states()
    summary = summarize_columns(problem, tables)
    return _finish_results(
        plan.evaluate_tests(tables, summary, options), tests, summary, options
    ), summary


@dataclass(frozen=True, eq=False)
class IndependenceTester:
    """Runs batches of tests on the rows that `load_search_rows` returned."""

    problem: SearchProblem
    dataset: Dataset[IndexedBatch]
    summary: ColumnSummary
    options: TestOptions

    def run_tests(self, tests: Array) -> Floats:
        """Return an array with a row for each of `FIELDS`, and a column for each test."""
        results = np.zeros((len(FIELDS), len(tests)))
        needs_rows = np.ones(len(tests), bool)
        if self._correlations is not None:
            needs_rows = (tests < self.problem.discrete_count).any(axis=1)
            indices = np.flatnonzero(~needs_rows)
            for start in range(0, len(indices), CORRELATION_CHUNK_TESTS):
                chunk = indices[start : start + CORRELATION_CHUNK_TESTS]
                results[:, chunk] = self._test_correlations(tests[chunk], *self._correlations)
        if needs_rows.any():
            results[:, needs_rows] = self._test_rows(tests[needs_rows])
        return _finish_results(results, tests, self.summary, self.options)

    @cached_property
    def _correlations(self) -> tuple[Floats, float] | None:
        """Those of all the continuous nodes, and their weight, if all have the same rows."""
        problem = self.problem
        columns = range(problem.discrete_count, len(problem.nodes))
        if not columns or problem.interventions is not None:
            return None
        layout = build_layout(problem, [columns], has_moment_marginals=False)
        tables = tabulate_layout(problem, self.dataset, layout, ())
        moments = MomentArray(tables.get_flat_cells(0)[None], len(columns))
        weight = float(moments.weight[0])
        if not weight or weight < self.summary.observed_weights[columns].max() * (1 - 1e-12):
            return None
        return compute_covariances(moments, self.summary.standard_deviations), weight

    def _test_correlations(self, tests: Array, correlations: Floats, weight: float) -> Floats:
        if weight <= tests.shape[1] + 1 and self.options.name != "likelihood":
            return np.zeros((len(FIELDS), len(tests)))
        blocks = select_covariances(correlations, tests - self.problem.discrete_count)
        cells = GaussianCells(blocks, np.full(len(tests), weight), np.arange(len(tests)))
        name = "fisher_z" if self.options.name == "fisher_z" else "likelihood"
        return compute_correlation_statistics(cells, len(tests), name)

    def _test_rows(self, tests: Array) -> Floats:
        """Split `tests` into passes. The split does not depend on the thread count."""
        dataset, thread_count = self.dataset, 1
        value_counts = (tests >= self.problem.discrete_count).sum(axis=1)
        costs = _get_sizes(self.summary)[tests].prod(axis=1) * (value_counts + 1) ** 2
        if dataset.cached_items is not None:
            costs = costs.clip(min=MAX_PASS_CELLS / CACHED_PASS_TESTS)
        pass_indices = (costs.clip(max=MAX_PASS_CELLS).cumsum() - 1) // MAX_PASS_CELLS
        bounds = [0, *(np.flatnonzero(np.diff(pass_indices)) + 1).tolist(), len(tests)]
        if dataset.cached_items is not None and len(dataset.cached_items) < len(bounds) - 1:
            thread_count = resolve_thread_count(dataset.options.threads)
            dataset = dataset._replace(options=replace(dataset.options, threads=1))
        shares_families = self._correlations is not None

        def run_pass(chunk: Array) -> Floats:
            plan = _Plan(self.problem, chunk, shares_families)
            layout = build_layout(self.problem, plan.column_sets, has_moment_marginals=False)
            tables = plan.tabulate_rows(dataset, layout)
            return plan.evaluate_tests(tables, self.summary, self.options)

        chunks = [tests[start:stop] for start, stop in pairwise(bounds)]
        return np.hstack([*ordered_map(run_pass, chunks, thread_count)])


class _Plan:
    """The families that some tests need: a table for each discrete test, and then moments.

    If `shares_families`, all continuous columns have the same rows, so tests that have the same
    discrete columns can read one family.
    """

    def __init__(self, problem: SearchProblem, tests: Array, shares_families: bool) -> None:
        self._problem, self._tests = problem, tests
        is_discrete = tests < problem.discrete_count
        self._is_counted = is_discrete.all(axis=1)
        self._is_swapped = is_discrete[:, -1] & ~is_discrete[:, -2]
        self.column_sets: list[list[int]] = tests[self._is_counted].tolist()
        self._x_nodes: list[int] = tests[self._is_counted, -1].tolist()
        self._groups: list[MomentGroup] = []
        if len(indices := np.flatnonzero(~self._is_counted)):
            self._add_moment_groups(indices, shares_families)

    def _add_moment_groups(self, indices: Array, shares_families: bool) -> None:
        discrete_count = self._problem.discrete_count
        tests = np.hstack([np.sort(self._tests[:, :-2]), self._tests[:, -2:]])
        tests[self._is_swapped, -2:] = tests[self._is_swapped][:, [-1, -2]]
        members: dict[tuple[int, ...], list[int]] = {}
        for index, key in zip(
            indices.tolist(), tests[indices].clip(max=discrete_count).tolist(), strict=True
        ):
            members.setdefault(tuple(key), []).append(index)
        for key, group in members.items():
            axes = [node for node in key if node < discrete_count]
            nodes = tests[group][:, np.equal(key, discrete_count)]
            union = np.unique(nodes).tolist()
            is_shared = shares_families and len(union) ** 2 <= MAX_SHARED_CELLS * nodes.size
            value_sets = [union] if is_shared else nodes.tolist()
            families = range(len(self.column_sets), len(self.column_sets) + len(value_sets))
            self.column_sets += [axes + values for values in value_sets]
            self._x_nodes += self._tests[group[: len(value_sets)], -1].tolist()
            tested_count = sum(node < discrete_count for node in key[-2:])
            columns = nodes - discrete_count
            self._groups.append(MomentGroup(np.array(group), columns, tested_count, families))

    def tabulate_rows(self, dataset: Dataset[IndexedBatch], layout: Layout) -> Tables:
        return tabulate_layout(self._problem, dataset, layout, self._x_nodes)

    def evaluate_tests(
        self, tables: Tables, summary: ColumnSummary, options: TestOptions
    ) -> Floats:
        results = np.zeros((len(FIELDS), len(self._tests)))
        if self._is_counted.any():
            shapes = np.array(tables.sizes)[self._tests[self._is_counted]]
            results[:, self._is_counted] = compute_count_statistics(
                tables, shapes, options.name == "chi2", options.is_adjusted
            )
        for group in self._groups:
            results[:, group.test_indices] = compute_group_statistics(
                tables, group, summary.standard_deviations, options.name
            )
        flags = results[IS_X_DETERMINED : IS_Y_DETERMINED + 1]
        flags[:, self._is_swapped] = flags[::-1, self._is_swapped]
        return results


def _get_sizes(summary: ColumnSummary) -> Floats:
    """Return the state count of each node, and 1 for a continuous one."""
    return np.array([*summary.state_counts, *[1] * len(summary.standard_deviations)], float)


def _finish_results(
    results: Floats, tests: Array, summary: ColumnSummary, options: TestOptions
) -> Floats:
    """Set the degrees of freedom, and scale Fisher's statistic."""
    if options.name == "fisher_z":
        results[DEGREES_OF_FREEDOM] = (results[WEIGHT] - tests.shape[1] - 1).clip(min=0)
        results[STATISTIC] *= np.sqrt(results[DEGREES_OF_FREEDOM])
        return results
    results[STATISTIC] = results[STATISTIC].clip(min=0)
    if not options.is_adjusted:
        sizes, is_continuous = _get_sizes(summary)[tests], tests >= len(summary.domains)
        given_count, configuration_count = is_continuous[:, :-2].sum(axis=1), sizes[:, :-2].prod(1)

        def count_parameters(*columns: int) -> Floats:
            """For one given configuration, those of the given continuous nodes and `columns`."""
            count = given_count + is_continuous[:, columns].sum(axis=1)
            return np.asarray(sizes[:, columns].prod(axis=1) * (count + 1) * (count + 2) / 2)

        excess = count_parameters(-1, -2) - count_parameters(-1) - count_parameters(-2)
        excess += (given_count + 1) * (given_count + 2) / 2
        results[DEGREES_OF_FREEDOM] = (configuration_count * excess).clip(min=0)
    return results
