"""The evaluation of subsets of the rows by other engines."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from fastbn.arrays import Array, Floats, Mask
from fastbn.data.labels import Name
from fastbn.inference.engine import BlockWriter, Evidence, InferenceEngine, allocate_columns
from fastbn.inference.options import Imputation

type RoutedRows = tuple[InferenceEngine, Evidence, Sequence[Array]]
"""An engine, the rows that it evaluates, and the arrays to which it writes."""


class DelegatingEngine(ABC):
    """The base of an `InferenceEngine` whose delegates have its nodes, and possibly others."""

    state_counts: Mapping[Name, int]

    @abstractmethod
    def _route_rows(self, evidence: Evidence, out: Sequence[Array]) -> Iterator[RoutedRows]:
        """Yield each delegate's rows. Its arrays are in `out` once the iteration continues."""

    def score_rows(
        self, evidence: Evidence, out: Floats, node_terms: Sequence[Floats] | None = None
    ) -> None:
        for engine, rows, (totals, *terms) in self._route_rows(
            evidence, [out, *(node_terms or ())]
        ):
            self._score_routed_rows(engine, rows, totals, terms)

    def find_possible_rows(self, evidence: Evidence) -> Mask:
        is_possible = np.empty(evidence.row_count, bool)
        for engine, rows, (mask,) in self._route_rows(evidence, [is_possible]):
            mask[:] = engine.find_possible_rows(rows)
        return is_possible

    def compute_posterior(self, evidence: Evidence, node: Name, out: Floats) -> None:
        for engine, rows, (posteriors,) in self._route_rows(evidence, [out]):
            engine.compute_posterior(rows, node, posteriors)

    def predict_point(self, evidence: Evidence, node: Name, out: Array) -> None:
        for engine, rows, (points,) in self._route_rows(evidence, [out]):
            engine.predict_point(rows, node, points)

    def impute_rows(self, evidence: Evidence, out: Sequence[Array]) -> None:
        for engine, rows, columns in self._route_rows(evidence, out):
            engine.impute_rows(rows, self._add_scratch_columns(engine.state_counts, columns))

    def _score_routed_rows(
        self, engine: InferenceEngine, rows: Evidence, totals: Floats, terms: Sequence[Floats]
    ) -> None:
        """`terms` is empty if only `totals` are requested."""
        if not terms:
            engine.score_rows(rows, totals)
            return
        numeric_nodes = dict.fromkeys(engine.state_counts, 0)
        engine.score_rows(rows, totals, self._add_scratch_columns(numeric_nodes, terms))

    def _add_scratch_columns(
        self, state_counts: Mapping[Name, int], arrays: Sequence[Array]
    ) -> list[Array]:
        """Return a column for each of a delegate's nodes: that in `arrays`, or else a new one."""
        columns = dict(zip(self.state_counts, arrays, strict=True))
        further_nodes = {node: count for node, count in state_counts.items() if node not in columns}
        columns |= allocate_columns(further_nodes, len(arrays[0]))
        return [columns[node] for node in state_counts]


@contextmanager
def open_row_buffers(out: Sequence[Array], rows: Array) -> Iterator[list[Array]]:
    """Yield uninitialized arrays, which are copied to `rows` of `out` when the block ends."""
    buffers = [np.empty_like(array[: len(rows)]) for array in out]
    yield buffers
    for array, values in zip(out, buffers, strict=True):
        array[rows] = values


def repair_impossible_rows(
    engine: InferenceEngine, impute_rows: BlockWriter, evidence: Evidence, out: Sequence[Array]
) -> None:
    """Impute the rows jointly in which the codes of `out` have probability zero together."""
    columns = zip(engine.state_counts.items(), out, strict=True)
    codes = {node: column for (node, state_count), column in columns if state_count}
    if len(rows := np.flatnonzero(~engine.find_possible_rows(evidence.with_columns(codes)))):
        with open_row_buffers(out, rows) as buffers:
            impute_rows(evidence.take_rows(rows).with_imputation(Imputation.JOINT), buffers)
