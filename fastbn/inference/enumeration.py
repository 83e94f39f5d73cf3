"""Exact inference in a network with batch factors.

The wrapped engine sees a node with such a factor as a uniform root. The factor is evaluated for
each row, which needs a complete family, so the states of missing discrete members are enumerated.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import log, prod
from typing import NamedTuple

import numpy as np

from fastbn._native.counting import group_rows
from fastbn.arrays import Array, Floats, Mask
from fastbn.data.labels import Name
from fastbn.errors import StructureError, format_values
from fastbn.inference.delegation import repair_impossible_rows
from fastbn.inference.engine import (
    Evidence,
    Parents,
    allocate_columns,
    get_column_dtype,
    get_posterior_width,
    select_points,
)
from fastbn.inference.exact import ExactEngine
from fastbn.inference.mixtures import (
    log_sum_exp,
    marginalize_terms,
    mix_posteriors,
    subtract_maximum,
)
from fastbn.inference.options import APPROXIMATION_HINT, Imputation, IntractableError
from fastbn.model.graph import sort_topologically
from fastbn.nodes.factors import BatchFactor

MAX_COMPLETIONS = 2**16
MAX_COMPLETED_CELLS = 2**20
MIN_ACCURATE_TOTAL = -1e6
"""Below this log-likelihood, rounding changes a posterior by more than about 1e-10."""


class EnumerationPlan(NamedTuple):
    """The treatment of rows that have the same missing values."""

    enumerated: Sequence[Name]
    scored: Sequence[Name]
    """The nodes whose batch factors are evaluated."""
    barren: Sequence[Name]
    """Missing nodes with batch factors, whose value affects nothing and is set to 0."""


class Completions(NamedTuple):
    """Rows of one plan, each repeated for every configuration of the enumerated nodes."""

    rows: Array | slice
    evidence: Evidence
    repeats: int
    plan: EnumerationPlan


class EnumerationEngine:
    """An `InferenceEngine`. In `engine`, each node of `factors` must be a uniform root."""

    def __init__(
        self, engine: ExactEngine, parents: Parents, factors: Mapping[Name, BatchFactor]
    ) -> None:
        self.state_counts = engine.state_counts
        self._engine, self._factors = engine, factors
        self._indices = {node: index for index, node in enumerate(self.state_counts)}
        self._inputs = {**parents, **{node: factor.inputs for node, factor in factors.items()}}
        graph = {node: tuple(x for x in self._inputs[node] if x in parents) for node in parents}
        self._depths: dict[Name, int] = {}
        """In topological order, the maximum number of batch factors on a path to each node."""
        for node in sort_topologically(graph):
            depth = max((self._depths.get(parent, 0) for parent in graph[node]), default=0)
            self._depths[node] = depth + 1 if node in factors else depth

    def score_rows(
        self, evidence: Evidence, out: Floats, node_terms: Sequence[Floats] | None = None
    ) -> None:
        for completions in self._iter_completions(evidence):
            totals, terms = self._score_completions(completions, by_node=node_terms is not None)
            out[completions.rows] = log_sum_exp(totals)
            if node_terms is not None:
                for column, values in zip(node_terms, marginalize_terms(terms), strict=True):
                    column[completions.rows] = values
        if node_terms is not None:
            for node, column in zip(self.state_counts, node_terms, strict=True):
                column[evidence.get_missing_mask(node)] = 0

    def find_possible_rows(self, evidence: Evidence) -> Mask:
        """A factor with a missing numeric input is taken to be positive, as that of a GLM is."""
        is_possible = np.empty(evidence.row_count, bool)
        for completions in self._iter_completions(evidence, skip_intractable=True):
            totals, _ = self._score_completions(completions, by_node=False)
            is_possible[completions.rows] = totals.max(axis=1) != -np.inf
        return is_possible

    def compute_posterior(self, evidence: Evidence, node: Name, out: Floats) -> None:
        state_count = self.state_counts[node]
        for completions in self._iter_completions(evidence, node):
            log_weights, completed = self._compute_log_weights(completions), completions.evidence
            if node in completions.plan.enumerated:
                posteriors = np.eye(state_count)[completed.columns[node]]
            elif node in self._factors:
                posteriors = self._factors[node].predict_rows(
                    completed.row_count, completed.columns
                )
            else:
                posteriors = np.empty((completed.row_count, out.shape[1]))
                self._engine.compute_posterior(completed, node, posteriors)
            out[completions.rows] = mix_posteriors(posteriors, log_weights, state_count > 0)

    def predict_point(self, evidence: Evidence, node: Name, out: Array) -> None:
        state_count = self.state_counts[node]
        posteriors = np.empty((evidence.row_count, get_posterior_width(state_count)))
        self.compute_posterior(evidence, node, posteriors)
        out[:] = select_points(posteriors, state_count)

    def impute_rows(self, evidence: Evidence, out: Sequence[Array]) -> None:
        self.score_rows(evidence, np.empty(evidence.row_count))  # This validates complete rows too.
        imputation = evidence.options.imputation
        completed = self._complete_jointly(evidence) if imputation is Imputation.JOINT else evidence
        for node, column in zip(self.state_counts, out, strict=True):
            column[:] = completed.columns.get(node, 0)
            if len(rows := np.flatnonzero(completed.get_missing_mask(node))):
                predictions = np.empty(len(rows), column.dtype)
                self.predict_point(completed.take_rows(rows), node, predictions)
                column[rows] = predictions
        if imputation is Imputation.POSSIBLE:
            repair_impossible_rows(self, self.impute_rows, evidence, out)

    def sample_rows(
        self,
        streams: Array,
        first_row: int,
        out: Sequence[Array],
        is_fixed: bytes | None = None,
        inputs: Mapping[Name, Array] | None = None,
    ) -> None:
        """As `ExactEngine.sample_rows`, one depth of the graph at a time."""
        columns = dict(zip(self.state_counts, out, strict=True))
        sampled = [x for index, x in enumerate(columns) if not (is_fixed and is_fixed[index])]
        for node in sampled:
            columns[node][:] = 0
        for name, value in (inputs or {}).items():
            if name not in columns:
                columns[name] = value.repeat(len(out[0]))
        for depth in range(max(self._depths.values()) + 1):
            nodes = [node for node in sampled if self._depths[node] == depth]
            for node in nodes:
                if node in self._factors:
                    self._sample_node(node, columns, int(streams[self._indices[node]]), first_row)
            if native := {*nodes} - self._factors.keys():
                flags = bytes(node not in native for node in self.state_counts)
                self._engine.sample_rows(streams, first_row, out, flags)

    def _complete_jointly(self, evidence: Evidence) -> Evidence:
        """Return `evidence` with the most probable joint codes, in each row that is possible."""
        sizes = {node: count for node, count in self.state_counts.items() if count}
        modes = allocate_columns(sizes, evidence.row_count)
        for node, column in modes.items():
            column[:] = evidence.columns.get(node, -1)
        for completions in self._iter_completions(evidence, requires_discrete=True):
            rows = completions.evidence
            columns = allocate_columns(self.state_counts, rows.row_count)
            self._engine.impute_rows(rows, [*columns.values()])
            completed = rows.with_columns({x: columns[x] for x in sizes})
            totals, _ = self._score_completions(
                completions._replace(evidence=completed), by_node=False
            )
            best: Array = totals.argmax(axis=1) + completions.repeats * np.arange(len(totals))
            is_possible: Mask = totals.max(axis=1) > -np.inf
            for node, column in modes.items():
                best_codes: Array = columns[node][best]
                previous: Array = column[completions.rows]
                codes: Array = np.where(is_possible, best_codes, previous)
                column[completions.rows] = codes
        return evidence.with_columns(modes)

    def _sample_node(
        self, node: Name, columns: Mapping[Name, Array], stream: int, first_row: int
    ) -> None:
        factor, column = self._factors[node], columns[node]
        if absent := [name for name in factor.inputs if name not in columns]:
            raise StructureError(
                f"{node!r} cannot be sampled: it depends on the column {absent[0]!r}, which is not "
                "a node. Add that column as a node, or replace it with a number."
            )
        factor.validate_rows(columns, lambda row: f"row {first_row + row} of the sample")
        column[:] = factor.sample_rows(len(column), columns, stream, first_row)

    def _iter_completions(
        self,
        evidence: Evidence,
        target: Name | None = None,
        *,
        skip_intractable: bool = False,
        requires_discrete: bool = False,
    ) -> Iterator[Completions]:
        for factor in self._factors.values():
            factor.validate_rows(evidence.columns, evidence.describe_row)
        members = dict.fromkeys(x for node in self._factors for x in (*self._inputs[node], node))
        is_missing = {name: evidence.get_missing_mask(name) for name in members}
        is_relevant = self._find_relevant_rows(evidence, target, requires_discrete)
        masks = [*is_missing.values(), *(is_relevant[node] for node in self._factors)]
        for rows in _group_equal_rows(masks, evidence.row_count):
            row = 0 if rows is None else int(rows[0])
            missing = {name for name in members if is_missing[name][row]}
            barren = [x for x in self._factors if x in missing and not is_relevant[x][row]]
            scored = [node for node in self._factors if node not in barren]
            if skip_intractable:
                numeric = {name for name in missing if not self.state_counts.get(name)}
                scored = [x for x in scored if numeric.isdisjoint((*self._inputs[x], x))]
                barren += [node for node in self._factors if node in numeric]
            evaluated = [*scored, target] if target in barren else scored
            dependents = {name: node for node in evaluated for name in self._inputs[node]}
            dependents |= {node: node for node in scored}
            enumerated = {name: node for name, node in dependents.items() if name in missing}
            self._validate_enumeration(enumerated, evidence.describe_row(row))
            yield from self._complete_rows(
                evidence, rows, EnumerationPlan([*enumerated], scored, barren)
            )

    def _find_relevant_rows(
        self, evidence: Evidence, target: Name | None, requires_discrete: bool
    ) -> dict[Name, Mask]:
        """Return, by node, the rows in which a descendant is observed or is the target.

        With `requires_discrete`, every discrete node is relevant itself.
        """
        nodes = (node for node, depth in self._depths.items() if depth)
        masks = dict.fromkeys(nodes, np.zeros(evidence.row_count, bool))
        for node in reversed(masks):
            if requires_discrete and self.state_counts[node]:
                masks[node] = np.ones(evidence.row_count, bool)
            is_required = masks[node] | ~evidence.get_missing_mask(node) | (node == target)
            masks |= {x: masks[x] | is_required for x in self._inputs[node] if x in masks}
        return masks

    def _validate_enumeration(self, dependents: Mapping[Name, Name], row_name: str) -> None:
        """Check the missing columns in `dependents`, each with a node whose factor needs it."""
        for name, node in dependents.items():
            if not self.state_counts.get(name):
                raise create_numeric_input_error(name, node, self._factors[node], row_name)
        if (count := prod(self.state_counts[name] for name in dependents)) > MAX_COMPLETIONS:
            raise create_enumeration_error(dependents, count, MAX_COMPLETIONS, row_name)

    def _complete_rows(
        self, evidence: Evidence, rows: Array | None, plan: EnumerationPlan
    ) -> Iterator[Completions]:
        """Yield the completions of `rows`, or of all rows if None, in chunks of bounded size."""
        shape = [self.state_counts[name] for name in plan.enumerated]
        repeats = prod(shape)
        configurations = np.indices(shape).reshape(len(shape), repeats)
        step = max(MAX_COMPLETED_CELLS // (repeats * len(self.state_counts)), 1)
        row_count = evidence.row_count if rows is None else len(rows)
        for start in range(0, row_count, step):
            stop = min(start + step, row_count)
            if rows is None and repeats == 1:
                chunk = evidence.slice_rows(start, stop)
            else:
                indices = np.arange(start, stop) if rows is None else rows[start:stop]
                chunk = evidence.take_rows(indices.repeat(repeats))
            columns = dict(chunk.columns)
            for node in plan.barren:
                columns[node] = np.zeros(chunk.row_count, get_column_dtype(self.state_counts[node]))
            for name, codes, size in zip(plan.enumerated, configurations, shape, strict=True):
                columns[name] = np.tile(codes.astype(get_column_dtype(size)), stop - start)
            selection = slice(start, stop) if rows is None else rows[start:stop]
            yield Completions(selection, chunk._replace(columns=columns), repeats, plan)

    def _score_completions(
        self, completions: Completions, *, by_node: bool
    ) -> tuple[Floats, Floats]:
        """Return the totals by row and completion, and, if `by_node`, each node's terms."""
        row_count, columns = completions.evidence.row_count, completions.evidence.columns
        totals = np.empty(row_count)
        terms = np.empty((len(self.state_counts) if by_node else 0, row_count))
        self._engine.score_rows(completions.evidence, totals, [*terms] if by_node else None)
        for node, factor in self._factors.items():
            term = factor.score_rows(row_count, columns) if node in completions.plan.scored else 0
            totals += term + log(factor.state_count or 1)  # This cancels the uniform root.
            if by_node:
                terms[self._indices[node]] = term
        shape = (row_count // completions.repeats, completions.repeats)
        return totals.reshape(shape), terms.reshape(len(terms), *shape)

    def _compute_log_weights(self, completions: Completions) -> Floats:
        """Return the log weights by row and completion, up to a constant for each row."""
        totals, _ = self._score_completions(completions, by_node=False)
        if completions.repeats == 1:
            return totals
        is_extreme = totals.max(axis=1, keepdims=True) < MIN_ACCURATE_TOTAL
        if not is_extreme.any():
            return totals
        # One node's huge term would absorb the others in their sum.
        _, terms = self._score_completions(completions, by_node=True)
        return np.where(is_extreme, subtract_maximum(terms).sum(axis=0), totals)


def create_numeric_input_error(
    name: Name, node: Name, factor: BatchFactor, row_name: str
) -> IntractableError:
    """`name` is the unknown numeric column that the `factor` of `node` reads."""
    reason = (
        f"the {factor.type_name} node {node!r} depends on it, and a numeric input of such a node "
        "cannot be integrated out in closed form"
        if name != node
        else "observed or queried nodes depend on it, and a count is not summed out"
    )
    return IntractableError(
        t"There is no exact result for {row_name}: {name!r} is unknown, but {reason}. Give it a "
        t"value, or omit the row. To query, predict or impute, pass {APPROXIMATION_HINT}."
    )


def create_enumeration_error(
    nodes: Iterable[Name], count: int, limit: int, row_name: str
) -> IntractableError:
    return IntractableError(
        t"In {row_name}, the unknown nodes to enumerate ({format_values(nodes)}) have {count:,} "
        t"combinations of states, and the limit for exact inference is {limit:,}. Give values for "
        t"more of them, or omit the row. To query, predict or impute, pass {APPROXIMATION_HINT}."
    )


def _group_equal_rows(masks: Sequence[Mask], row_count: int) -> Sequence[Array | None]:
    """Return the groups of rows that are equal in every mask. None represents all rows."""
    varying = [mask.view(np.int8) for mask in masks if mask.any() and not mask.all()]
    if not varying:
        return [None] if row_count else []
    groups, _ = group_rows(varying, [2] * len(varying), row_count)
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
