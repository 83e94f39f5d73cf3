"""One set of parameters as the engine reads it, and the E step under it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from itertools import product
from math import fsum, prod
from operator import add

import numpy as np

from fastbn._native.cells import merge_cells
from fastbn._native.inference import Solver
from fastbn._native.patterns import MissingnessPatterns
from fastbn.arrays import Array, Floats
from fastbn.data.batch import Batch, IndexedBatch
from fastbn.data.labels import Name
from fastbn.errors import DataError
from fastbn.execution.threads import ordered_map
from fastbn.inference.engine import Evidence
from fastbn.inference.exact import ExactEngine, ExpectedCells
from fastbn.model.graph import sort_topologically
from fastbn.model.lags import get_base_node
from fastbn.model.structure import Structure
from fastbn.nodes.factors import NativeFactor, create_unit_factor
from fastbn.nodes.gaussian.posterior import score_moments
from fastbn.statistics.tables import Tables
from fastbn.statistics.tabulate import tabulate_batch

MAX_ENUMERATED_STATES = 32
MIN_ENUMERATED_ROWS = 256
MIN_LOG_RESPONSIBILITY = -500
"""A lower one counts as zero, which keeps its products clear of slow, subnormal floats."""
MIN_PARTITION_BYTES = 2**19
"""Of the missingness patterns that one thread solves."""

type Cells = Mapping[Name, Floats]
"""The flat counts or moments of each node that is being fitted."""


@dataclass(frozen=True)
class EStepResult:
    """The log-likelihood and the expected cells of some rows."""

    structure: Structure
    log_likelihood: float
    cells: Cells

    def __add__(self, other: EStepResult) -> EStepResult:
        cells = add_cells(self.structure, self.cells, other.cells)
        return EStepResult(self.structure, self.log_likelihood + other.log_likelihood, cells)


@dataclass(frozen=True)
class EStepModel:
    """The terms of the log-likelihood that change from one iteration to the next."""

    structure: Structure
    """The nodes that are being fitted, and their other parents as roots with unit factors."""
    factors: Mapping[Name, NativeFactor]
    variance_terms: Mapping[Name, Sequence[NativeFactor]] = field(default_factory=dict)
    """Further factors of Gaussian nodes: regressions on the same parents, evaluated at zero."""
    solvers: list[Solver] = field(default_factory=list)
    initial_factors: Mapping[Name, NativeFactor] = field(default_factory=dict)
    """Of the nodes that have lags. Only a `SequenceProblem` runs the E step of such a model."""

    def __reduce__(self) -> tuple[object, ...]:
        solvers: list[Solver] = []
        arguments = self.structure, self.factors, self.variance_terms, solvers, self.initial_factors
        return EStepModel, arguments

    @cached_property
    def engine(self) -> ExactEngine:
        structure, order = self.structure, self.structure.order
        factors, parents = dict(self.factors), dict(structure.parents)
        for root in parents.keys() - factors.keys():
            factors[root] = create_unit_factor(get_table_shape(structure, root))
        if self._auxiliary_nodes:
            for name, (node, factor) in self._auxiliary_nodes.items():
                factors[name], parents[name] = factor, parents[node]
            order = sort_topologically(parents)
        return ExactEngine({node: parents[node] for node in order}, factors, self.solvers)

    def build_evidence(self, indexed: IndexedBatch) -> Evidence:
        batch, schema = indexed.batch, self.structure.scan_schema
        evidence = Evidence.from_batch(batch, schema, indexed.describe_row)
        if not self._auxiliary_nodes:
            return evidence
        zeros = dict.fromkeys(self._auxiliary_nodes, np.zeros(batch.row_count, np.float32))
        return evidence.with_columns(zeros)

    def expect_batch(self, indexed: IndexedBatch) -> EStepResult:
        """Return the log-likelihood of all the rows, and each family's incomplete rows' cells."""
        weights, evidence = indexed.batch.weights, self.build_evidence(indexed)
        enumerated = self._expect_by_enumeration(evidence, indexed.batch)
        logs, cells = enumerated or self.engine.compute_expected_cells(evidence, weights)
        total = float(logs.sum() if weights is None else (logs * weights).sum())
        return EStepResult(self.structure, total, {node: cells[node] for node in self.factors})

    def collect_patterns(self, indexed: IndexedBatch) -> MissingnessPatterns | None:
        return self.engine.collect_patterns(self.build_evidence(indexed), indexed.batch.weights)

    def score_cells(self, cells: Cells) -> float:
        """Return the sum of the nodes' log factors over the rows that `cells` summarize."""
        return fsum([self._score_node(node, flat) for node, flat in cells.items()])

    def _score_node(self, node: Name, cells: Floats) -> float:
        factor = self.factors[node]
        if factor.log_parameters is not None:
            has_rows = cells > 0
            return float((cells[has_rows] * factor.log_parameters.ravel()[has_rows]).sum())
        records = cells.reshape(len(factor.parameters), -1)
        has_rows = records[:, 1] > 0
        total, *variance_terms = (
            float(score_moments(term.parameters[has_rows], records[has_rows], term is factor).sum())
            for term in (factor, *self.variance_terms.get(node, ()))
        )
        return total + sum(variance_terms)

    @cached_property
    def _auxiliary_nodes(self) -> dict[Name, tuple[Name, NativeFactor]]:
        """For each variance term, by a generated name, its node and its factor."""
        return {
            f"<variance term {index} of {node!r}>": (node, factor)
            for node, factors in self.variance_terms.items()
            for index, factor in enumerate(factors)
        }

    def _expect_by_enumeration(self, evidence: Evidence, batch: Batch) -> ExpectedCells | None:
        """Run the E step if only a few hidden nodes are missing, as in a mixture; else return None.

        Each joint state of those nodes completes every row identically. So the vector kernels for
        complete rows apply, which are several times faster than solving each row.
        """
        if batch.row_count < MIN_ENUMERATED_ROWS:
            return None
        structure, hidden = self.structure, _find_hidden_columns(self.structure, batch)
        if not hidden or prod(hidden.values()) > MAX_ENUMERATED_STATES:
            return None
        constants = [np.full(batch.row_count, x, np.int8) for x in range(max(hidden.values()))]
        states = [
            {node: constants[code] for node, code in zip(hidden, codes, strict=True)}
            for codes in product(*map(range, hidden.values()))
        ]
        responsibilities = np.empty((len(states), batch.row_count))
        for state, logs in zip(states, responsibilities, strict=True):
            self.engine.score_rows(evidence.with_columns(state), logs)
        maxima = responsibilities.max(axis=0)
        if not maxima.min() > -np.inf:
            return None
        responsibilities -= maxima
        is_significant = responsibilities > MIN_LOG_RESPONSIBILITY
        np.exp(responsibilities, out=responsibilities, where=is_significant)
        sums = np.maximum(responsibilities, 0, out=responsibilities).sum(axis=0)
        responsibilities /= sums

        tables = unweighted = _tabulate_states(structure, batch, states, responsibilities)
        if batch.weights is not None:
            tables = _tabulate_states(structure, batch, states, responsibilities * batch.weights)
        cells = {}
        for index, node in enumerate(structure.order):
            cells[node] = tables.get_flat_cells(index)
            if hidden.keys().isdisjoint((*structure.parents[node], node)):
                cells[node] = np.zeros_like(cells[node])
            elif structure.is_continuous(node):
                # A record's row count is the sum of its responsibilities, without the weights.
                width = structure.layout.families[index].width
                cells[node][::width] = unweighted.get_flat_cells(index)[1::width]
        return ExpectedCells(maxima + np.log(sums), cells)


class PatternEStep:
    """The E step of a network of tables, which solves each distinct missingness pattern once."""

    def __init__(self, patterns: MissingnessPatterns, max_partitions: int, threads: int | None):
        self._patterns, self._threads = patterns, threads
        self._partition_count = patterns.sort_and_partition(MIN_PARTITION_BYTES, max_partitions)

    def __call__(self, model: EStepModel) -> EStepResult | None:
        """Return the result for the incomplete families, or None if a pattern is intractable.

        Only a pass over the rows can name the row in that error.
        """
        solve = partial(model.engine.compute_expected_pattern_cells, self._patterns)
        try:
            results = ordered_map(solve, range(self._partition_count), self._threads)
            return reduce(add, (EStepResult(model.structure, *result) for result in results))
        except DataError:
            return None


def add_cells(structure: Structure, left: Cells, right: Cells) -> dict[Name, Floats]:
    total = {}
    for node, cells in left.items():
        if not structure.is_continuous(node):
            total[node] = cells + right[node]
            continue
        family = structure.layout.families[structure.get_family_index(node)]
        records = np.concatenate([cells, right[node]]).reshape(-1, family.width)
        group_count = len(records) // 2
        groups = np.arange(len(records), dtype=np.int32) % group_count
        total[node] = merge_cells(records, groups, group_count, len(family.values)).ravel()
    return total


def get_table_shape(structure: Structure, node: Name) -> list[int]:
    """Return the state count of each discrete column in the family of `node`."""
    columns = (*map(get_base_node, structure.parents[node]), node)
    return [len(structure.states[name]) for name in columns if name in structure.states]


def _find_hidden_columns(structure: Structure, batch: Batch) -> dict[Name, int]:
    """Return the state count of each column without values, or none if another is incomplete."""
    hidden = {}
    for node, codes in zip(structure.layout.discrete, batch.codes, strict=True):
        if codes.values.min() < 0:
            if codes.values.max() >= 0:
                return {}
            hidden[node] = len(codes.levels.labels)
    return {} if hidden and any(np.isnan(values.min()) for values in batch.values) else hidden


def _tabulate_states(
    structure: Structure, batch: Batch, states: list[dict[Name, Array]], weights: Floats
) -> Tables:
    tables = (
        tabulate_completed(structure, batch._replace(weights=state_weights), state)
        for state, state_weights in zip(states, weights, strict=True)
    )
    return reduce(add, tables)


def tabulate_completed(structure: Structure, batch: Batch, columns: Mapping[Name, Array]) -> Tables:
    """Return the tables of `batch`, with the codes of the discrete nodes in `columns` replaced."""
    named = zip(structure.layout.discrete, batch.codes, strict=True)
    codes = [x._replace(values=columns.get(node, x.values)) for node, x in named]
    return tabulate_batch(structure.layout, batch._replace(codes=codes))
