"""Factors with too many parents for a table, as chains of small tables over auxiliary nodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from math import log2

import numpy as np

from fastbn.arrays import Array
from fastbn.data.labels import Name
from fastbn.inference.delegation import (
    DelegatingEngine,
    RoutedRows,
    open_row_buffers,
    repair_impossible_rows,
)
from fastbn.inference.engine import Evidence, InferenceEngine, Parents
from fastbn.inference.enumeration import EnumerationEngine
from fastbn.inference.exact import ExactEngine
from fastbn.inference.options import Imputation
from fastbn.nodes.factors import ChainFactor, Factor, build_dense_factor

MAX_ENUMERATED_BITS = 6
"""A row with more than 2**6 completions of the chain factors' members uses the chains."""


def list_auxiliary_nodes(node: Name, factor: ChainFactor) -> list[Name]:
    return [f"<{node!r} after {index} parents>" for index in range(len(factor.inputs))]


def decompose_factors(
    parents: Parents, factors: Mapping[Name, Factor]
) -> tuple[Parents, Mapping[Name, Factor]]:
    """Return the network in which each chain factor is tables. Its auxiliary nodes precede it."""
    new_parents: dict[Name, Sequence[Name]] = {}
    new_factors = dict(factors)
    for node, node_parents in parents.items():
        factor = factors[node]
        if isinstance(factor, tuple) or not isinstance(factor, ChainFactor):
            new_parents[node] = node_parents
            continue
        chain = [*list_auxiliary_nodes(node, factor), node]
        chain_parents = [(), *zip(chain[:-1], factor.inputs, strict=True)]
        new_parents.update(zip(chain, chain_parents, strict=True))
        new_factors.update(zip(chain, map(build_dense_factor, factor.build_chain()), strict=True))
    return new_parents, new_factors


class DecomposingEngine(DelegatingEngine):
    """An `InferenceEngine` that enumerates a row's few missing parents, or else uses the chains."""

    def __init__(
        self,
        engine: EnumerationEngine,
        factors: Mapping[Name, ChainFactor],
        create_chain_engine: Callable[[], InferenceEngine],
    ) -> None:
        self.state_counts, self.sample_rows = engine.state_counts, engine.sample_rows
        self._engine, self._create_chain_engine = engine, create_chain_engine
        self._members = {name: None for node, x in factors.items() for name in (*x.inputs, node)}

    def impute_rows(self, evidence: Evidence, out: Sequence[Array]) -> None:
        """A joint imputation enumerates, since the chains would maximize the auxiliary nodes."""
        if evidence.options.imputation is Imputation.JOINT:
            self._engine.impute_rows(evidence, out)
            return
        super().impute_rows(evidence.with_imputation(Imputation.MARGINAL), out)
        if evidence.options.imputation is Imputation.POSSIBLE:
            repair_impossible_rows(self, super().impute_rows, evidence, out)

    @cached_property
    def _chain_engine(self) -> InferenceEngine:
        return self._create_chain_engine()

    def _route_rows(self, evidence: Evidence, out: Sequence[Array]) -> Iterator[RoutedRows]:
        bits = np.zeros(evidence.row_count)
        for name in self._members:
            if (is_missing := evidence.get_missing_mask(name)).any():
                bits += is_missing * log2(self.state_counts[name])
        uses_chains = bits > MAX_ENUMERATED_BITS
        if not uses_chains.any():
            yield self._engine, evidence, out
            return
        for engine, mask in ((self._engine, ~uses_chains), (self._chain_engine, uses_chains)):
            if len(rows := np.flatnonzero(mask)):
                with open_row_buffers(out, rows) as buffers:
                    yield engine, evidence.take_rows(rows), buffers


type SamplingEngine = ExactEngine | EnumerationEngine | DecomposingEngine
"""The engine of a network without lags, which also has `sample_rows`."""
