"""What remains to iterate on, once each family's complete rows have been counted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from fastbn._native.inference import Solver
from fastbn._native.patterns import MissingnessPatterns
from fastbn.arrays import Array, Floats
from fastbn.capabilities import Feature
from fastbn.data.batch import Batch, Codes, IndexedBatch
from fastbn.data.labels import Name
from fastbn.data.levels import Levels
from fastbn.execution.dataset import Dataset
from fastbn.execution.executor import FunctionReducer
from fastbn.learning.fitting import count_families
from fastbn.learning.incomplete.base_problem import Factors, FitProblem
from fastbn.learning.incomplete.e_step import (
    Cells,
    EStepModel,
    EStepResult,
    PatternEStep,
    add_cells,
)
from fastbn.learning.incomplete.preprocessing import (
    FilterSummary,
    IncompleteRowFilter,
    MissingnessSummary,
    Sample,
    summarize_missingness,
)
from fastbn.learning.optimization import Optimization
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure
from fastbn.nodes.factors import NativeFactor
from fastbn.nodes.prior import PriorOption
from fastbn.statistics.layout import Layout
from fastbn.statistics.tables import Tables

MAX_PATTERN_PARTITIONS = 32


class FirstPass(NamedTuple):
    layout: Layout
    batches: Dataset[IndexedBatch]
    summary: MissingnessSummary


def run_first_pass(structure: Structure, dataset: Dataset, max_bytes: float) -> FirstPass:
    """Find the missing values and, unless there are lags, count the complete families."""
    scanned = _remove_edges(structure) if structure.lags else structure
    if dataset.is_repeatable:
        max_bytes /= 4  # These batches are briefly cached together with the filtered ones.
    dataset = dataset.with_schema(scanned.scan_schema)
    return FirstPass(scanned.layout, *summarize_missingness(scanned.layout, dataset, max_bytes))


class IncompleteDataProblem(FitProblem):
    """Independent rows: no family that has a lag has a missing value."""

    def __init__(
        self,
        structure: Structure,
        dataset: Dataset,
        first_pass: FirstPass,
        prior: PriorOption,
        max_bytes: float,
    ) -> None:
        self._scanned_layout, self._batches, summary = first_pass
        super().__init__(structure, summary)
        self._max_bytes = max_bytes
        self._solvers: list[Solver] = []
        self._pattern_e_step: PatternEStep | None = None
        self._pattern_sample: Sample | None = None
        self._require_imputable(Feature.GLM, structure.iterative_nodes)
        if structure.lags:
            self.complete = count_families(structure, dataset)
        else:
            self.complete = Statistics(structure, summary.complete).validate_labels()
        if structure.iterative_nodes:
            self.complete = Optimization(self.complete, dataset, prior).fit_nodes()
        self._validate_complete()

    @cached_property
    def subgraph(self) -> Structure:
        """`nodes`, and their other parents as roots, with all states declared."""
        structure = self.structure
        roots = {parent: () for node in self.nodes for parent in structure.parents[node]}
        parents = {**roots, **{node: structure.parents[node] for node in self.nodes}}
        return Structure(
            parents,
            states={x: states for x, states in self.complete.states.items() if x in parents},
            continuous=[node for node in structure.continuous if node in parents],
        )

    @cached_property
    def complete_cells(self) -> Cells:
        """Of each of `nodes`, over the rows in which its family is complete."""
        return self.get_cells(self.complete.resolved_tables, self.structure)

    @property
    def sample(self) -> Sample:
        return self._pattern_sample or self._filter_summary.sample

    @cached_property
    def sample_columns(self) -> dict[Name, Array]:
        layout = self.subgraph.layout
        return dict(zip((*layout.discrete, *layout.continuous), self.sample.columns, strict=True))

    def prepare_iterations(self) -> None:
        """Make `compute_expected_statistics` solve each missingness pattern once, if it can."""
        if self.subgraph.continuous or Feature.PARTITIONED in self._batches.used_features:
            return
        model = EStepModel(self.subgraph, {})

        def collect_batch(indexed: IndexedBatch) -> tuple[MissingnessPatterns, Sample]:
            indexed = self._row_filter.project_batch(indexed)
            patterns = model.collect_patterns(indexed)
            if patterns is None or patterns.nbytes > self._max_bytes:
                raise _PatternLimitError
            return patterns, Sample.from_batch(indexed.batch)

        def merge_results(
            results: Iterable[tuple[MissingnessPatterns, Sample]],
        ) -> tuple[MissingnessPatterns, Sample]:
            results = iter(results)
            patterns, sample = next(results)
            for later_patterns, later_sample in results:
                patterns.merge_patterns(later_patterns)
                sample += later_sample
                if patterns.nbytes > self._max_bytes:
                    raise _PatternLimitError
            return patterns, sample

        with suppress(_PatternLimitError):
            reducer = FunctionReducer(collect_batch, merge_results)
            patterns, self._pattern_sample = self._batches.reduce_batches(reducer)
            threads = self._batches.options.threads
            self._pattern_e_step = PatternEStep(patterns, MAX_PATTERN_PARTITIONS, threads)

    def get_cells(self, tables: Tables, structure: Structure) -> dict[Name, Floats]:
        """Return the cells of `nodes` in `tables`, which has the layout of `structure`."""
        return {x: tables.get_flat_cells(structure.get_family_index(x)) for x in self.nodes}

    def build_batch(self, columns: Mapping[Name, Array], weights: Floats | None) -> Batch:
        """Return the batch with the codes or values of each node of `subgraph`."""
        layout, states = self.subgraph.layout, self.subgraph.states
        codes = [Codes(columns[x], Levels.from_declared(states[x])) for x in layout.discrete]
        values = [columns[node] for node in layout.continuous]
        return Batch(len(columns[self.nodes[0]]), codes, values, weights, {})

    def build_model(
        self,
        factors: Mapping[Name, NativeFactor],
        variance_terms: Mapping[Name, Sequence[NativeFactor]] | None = None,
        *,
        initial_factors: Factors | None = None,
    ) -> EStepModel:
        return EStepModel(self.subgraph, factors, variance_terms or {}, self._solvers)

    def build_statistics(self, cells: Cells, base: Cells | None = None) -> Statistics:
        """Return the statistics of all families, with `base` plus `cells` for those of `nodes`."""
        if base is not None:
            cells = add_cells(self.subgraph, base, cells)
        merged = self._template.cells.copy()
        for node, flat in cells.items():
            start = self._template.offsets[self.structure.get_family_index(node)]
            merged[start : start + flat.size] = flat
        return self.replace_cells(merged)

    def compute_expected_statistics(self, model: EStepModel) -> tuple[Statistics, float]:
        """Run the E step. Return the statistics of all the rows, and their log-likelihood."""
        if self._pattern_e_step and (result := self._pattern_e_step(model)):
            log_likelihood = result.log_likelihood + model.score_cells(self.complete_cells)
            return self.build_statistics(result.cells, self.complete_cells), log_likelihood
        return self._sum_filtered_rows(model, model.expect_batch, self.complete_cells)

    def compute_imputed_statistics(
        self, model: EStepModel, impute_batch: Callable[[IndexedBatch], EStepResult]
    ) -> tuple[Statistics, float]:
        """Run an E step in which `impute_batch` counts every family in each of its rows."""
        return self._sum_filtered_rows(model, impute_batch, self._dropped_cells)

    def _sum_filtered_rows(
        self, model: EStepModel, map_batch: Callable[[IndexedBatch], EStepResult], base: Cells
    ) -> tuple[Statistics, float]:
        dropped_log_likelihood = model.score_cells(self._dropped_cells)  # This filters the rows.
        result = self._batches.sum_batches(map_batch)
        log_likelihood = result.log_likelihood + dropped_log_likelihood
        return self.build_statistics(result.cells, base), log_likelihood

    @cached_property
    def _row_filter(self) -> IncompleteRowFilter:
        return IncompleteRowFilter(self._scanned_layout, self.subgraph)

    @cached_property
    def _filter_summary(self) -> FilterSummary:
        """The result of the second pass, which replaces the batches with the filtered ones."""
        self._batches, summary = self._batches.cache_and_sum(
            self._row_filter, self._row_filter.summarize_batch, self._max_bytes
        )
        return summary

    @cached_property
    def _dropped_cells(self) -> Cells:
        return self.get_cells(self._filter_summary.dropped, self.subgraph)


class _PatternLimitError(Exception):
    """The missingness patterns exceed the memory limit."""


def _remove_edges(structure: Structure) -> Structure:
    graph = dict.fromkeys(structure.nodes, ())
    return Structure(graph, states=structure.states, continuous=structure.continuous)
