"""Queries whose batch factors have complete inputs, without the passes that find missing values."""

from collections.abc import Mapping, Sequence
from math import log

import numpy as np

from fastbn.arrays import Array, Floats, Mask
from fastbn.data.labels import Name
from fastbn.inference.engine import Evidence, Parents, get_column_dtype
from fastbn.inference.enumeration import EnumerationEngine
from fastbn.inference.exact import ExactEngine
from fastbn.nodes.factors import (
    MIN_STANDARD_DEVIATION,
    DenseFactor,
    GaussianFactor,
    NativeFactor,
    OptimisticFactor,
)

CACHED_CELLS = 2**19
"""Rows that are read more than once are processed in chunks of this many cells."""


class OptimisticEngine(EnumerationEngine):
    """It evaluates the factors directly, and enumerates only if they reject the rows.

    Both paths give a row the same bits, so its result does not depend on the other rows.
    """

    def __init__(
        self,
        engine: ExactEngine,
        parents: Parents,
        factors: Mapping[Name, OptimisticFactor],
        native_factors: Mapping[Name, NativeFactor],
    ) -> None:
        super().__init__(engine, parents, factors)
        self._optimistic_factors = factors
        self._positive_nodes = {node for node, x in native_factors.items() if _is_positive(x)}
        self._downstream_nodes = {node for node, depth in self._depths.items() if depth}
        """The nodes with batch factors, and their descendants."""

    def score_rows(
        self, evidence: Evidence, out: Floats, node_terms: Sequence[Floats] | None = None
    ) -> None:
        factors = self._optimistic_factors
        members = {name for node, factor in factors.items() for name in (*factor.inputs, node)}
        if node_terms is not None or not members <= evidence.columns.keys():
            super().score_rows(evidence, out, node_terms)
            return
        for factor in factors.values():
            factor.validate_rows(evidence.columns, evidence.describe_row)
        step = max(CACHED_CELLS // len(evidence.columns), 2**12)
        for start in range(0, evidence.row_count, step):
            stop = min(start + step, evidence.row_count)
            if not self._try_score_rows(evidence.slice_rows(start, stop), out[start:stop]):
                super().score_rows(evidence.slice_rows(start, evidence.row_count), out[start:])
                return

    def compute_posterior(self, evidence: Evidence, node: Name, out: Floats) -> None:
        factor = self._find_direct_factor(evidence, node, out)
        if factor is None or not factor.try_predict_rows(evidence.columns, out):
            super().compute_posterior(evidence, node, out)
        elif (is_impossible := self._find_impossible_rows(evidence, node)) is not None:
            out[is_impossible] = np.nan

    def predict_point(self, evidence: Evidence, node: Name, out: Array) -> None:
        factor = self._find_direct_factor(evidence, node, out)
        if factor is None or not factor.try_predict_points(evidence.columns, out):
            super().predict_point(evidence, node, out)
        elif (is_impossible := self._find_impossible_rows(evidence, node)) is not None:
            out[is_impossible] = -1 if factor.state_count else np.nan

    def _try_score_rows(self, evidence: Evidence, out: Floats) -> bool:
        factors = self._optimistic_factors.values()
        terms = np.empty((len(factors), evidence.row_count))
        for factor, term in zip(factors, terms, strict=True):
            if not factor.try_score_rows(evidence.columns, term):
                return False
            term += log(factor.state_count or 1)  # This cancels the uniform root.
        self._engine.score_rows(evidence, out)
        for term in terms:
            out += term
        return True

    def _find_direct_factor(
        self, evidence: Evidence, node: Name, out: Array
    ) -> OptimisticFactor | None:
        """Return the factor of `node`, if no other batch factor affects its posterior."""
        factor, observed = self._optimistic_factors.get(node), evidence.columns.keys()
        if factor is None or not out.flags.c_contiguous or not observed >= {*factor.inputs}:
            return None
        if not self._downstream_nodes.isdisjoint(observed):
            return None
        for other in self._factors.values():
            other.validate_rows(evidence.columns, evidence.describe_row)
        return factor

    def _find_impossible_rows(self, evidence: Evidence, node: Name) -> Mask | None:
        """Return the rows of probability zero, or None if the network has none.

        The wrapped engine also validates the columns that the factor of `node` has not read.
        """
        observed = evidence.columns.keys()
        if observed <= {*self._inputs[node]} and self._positive_nodes >= self._indices.keys():
            return None
        placeholders = {
            name: np.zeros(evidence.row_count, get_column_dtype(factor.state_count))
            for name, factor in self._factors.items()
        }
        completed = evidence.with_columns(placeholders)
        return ~self._engine.find_possible_rows(completed)


def _is_positive(factor: NativeFactor) -> bool:
    """Return whether every value has a positive probability or density."""
    if isinstance(factor, GaussianFactor):
        return bool((factor.parameters[:, -2] < 1 / MIN_STANDARD_DEVIATION).all())
    return isinstance(factor, DenseFactor) and bool((factor.parameters > 0).all())
