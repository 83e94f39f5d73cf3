"""Inference on the steps of sequences, each given the steps before it.

A step is a row of a static network in which each lag is an observed root with a factor of 1. There
is one such network for each stage: the steps at which the same nodes have all their lags.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

import numpy as np

from fastbn.arrays import Array, Floats
from fastbn.data.labels import Name
from fastbn.errors import DataError, format_values
from fastbn.inference.delegation import DelegatingEngine, RoutedRows, open_row_buffers
from fastbn.inference.engine import Evidence, InferenceEngine, Parents
from fastbn.model.graph import sort_topologically
from fastbn.model.lags import Lag
from fastbn.model.structure import Structure
from fastbn.nodes.factors import Factor, create_unit_factor

STAGE_COLUMN = "<stage>"


class TemporalEngine(DelegatingEngine):
    """An `InferenceEngine` that wraps one engine for each stage.

    Its evidence has a column for each lag. Without `STAGE_COLUMN`, all rows are in the last stage.
    """

    def __init__(
        self,
        structure: Structure,
        factors: Mapping[Name, Factor],
        initial_factors: Mapping[Name, Factor],
        create_stage_engine: Callable[[Parents, Mapping[Name, Factor]], InferenceEngine],
        score_initial: bool,
    ) -> None:
        self.state_counts = {node: factors[node].state_count for node in structure.order}
        self._lags = structure.lags
        self._stages: list[InferenceEngine] = []
        self._unscored_nodes: dict[InferenceEngine, Sequence[Name]] = {}
        """By stage, the nodes whose terms are omitted from log-likelihoods."""
        for first_step in sorted({0, *structure.max_lags.values()}):
            initial_nodes = [node for node, lag in structure.max_lags.items() if lag > first_step]
            parents = {**structure.parents}
            parents |= {node: structure.unlagged.parents[node] for node in initial_nodes}
            stage_factors = {**factors, **{node: initial_factors[node] for node in initial_nodes}}
            engine = create_stage_engine(*add_lag_roots(parents, stage_factors))
            self._stages.append(engine)
            self._unscored_nodes[engine] = () if score_initial else initial_nodes

    def _score_routed_rows(
        self, engine: InferenceEngine, rows: Evidence, totals: Floats, terms: Sequence[Floats]
    ) -> None:
        if not (unscored_nodes := self._unscored_nodes[engine]):
            super()._score_routed_rows(engine, rows, totals, terms)
            return
        terms = terms or [np.empty(rows.row_count) for _ in self.state_counts]
        super()._score_routed_rows(engine, rows, totals, terms)
        for node, term in zip(self.state_counts, terms, strict=True):
            if node in unscored_nodes:
                term[:] = 0
        totals[:] = sum(terms)

    def _route_rows(self, evidence: Evidence, out: Sequence[Array]) -> Iterator[RoutedRows]:
        """The last stage writes all rows in place, and each earlier one overwrites its rows."""
        require_lags(self._lags, evidence.columns)
        yield self._stages[-1], evidence, out
        if STAGE_COLUMN not in evidence.columns:
            return
        for index, engine in enumerate(self._stages[:-1]):
            if len(rows := np.flatnonzero(evidence.columns[STAGE_COLUMN] == index)):
                with open_row_buffers(out, rows) as buffers:
                    yield engine, evidence.take_rows(rows), buffers


def require_lags(lags: Iterable[Lag], columns: Container[Name]) -> None:
    if absent := [lag for lag in lags if lag not in columns]:
        raise DataError(
            "A network with lags must be given them all, but there is no value for "
            f"{format_values(absent)}."
        )


def add_lag_roots(
    parents: Parents, factors: Mapping[Name, Factor]
) -> tuple[Parents, Mapping[Name, Factor]]:
    """Return the static network in which each lag is a root, named by its text."""
    graph: dict[Name, tuple[Name, ...]] = {}
    static_factors = dict(factors)
    for node, node_parents in parents.items():
        graph[node] = tuple(str(x) if isinstance(x, Lag) else x for x in node_parents)
        for lag in (parent for parent in node_parents if isinstance(parent, Lag)):
            state_count = factors[lag.node].state_count
            graph[str(lag)] = ()
            static_factors[lag] = create_unit_factor([state_count] if state_count else [])
    return {node: graph[node] for node in sort_topologically(graph)}, static_factors
