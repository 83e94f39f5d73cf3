"""The log-likelihood of rows under parameters that were not fitted to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import isfinite, nan

import numpy as np

from fastbn.arrays import Array, Floats, get_missing_mask
from fastbn.data.labels import Name
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.factors import DenseFactor, Factor, GaussianFactor, NativeFactor, SparseFactor
from fastbn.nodes.optimizer import ChainOptions, OptimizerBatch, Passes
from fastbn.nodes.record import RecordReader, RecordValue, require_valid


def score_rows(factor: Factor, row_count: int, columns: Mapping[Name, Array]) -> Floats:
    """Return the log probabilities of complete rows: the parents in order, and the node last."""
    if isinstance(factor, DenseFactor):
        scores: Floats = factor.log_parameters[(*columns.values(),)]
        return scores
    assert not isinstance(factor, GaussianFactor | SparseFactor)
    return factor.score_rows(row_count, columns)


@dataclass(frozen=True)
class LikelihoodSum:
    """The `OptimizerResult` of a fixed node without sufficient statistics. It adds and scales."""

    weight: float
    log_likelihood: float = nan
    """NaN if the rows were summarized under other parameters."""

    converged = True

    @classmethod
    def from_fields(cls, record: RecordReader) -> LikelihoodSum:
        weight = record.read_scalar("weight", float)
        require_valid(weight >= 0, "a weight is out of range")
        return cls(weight, float(record.read_scalar("log_likelihood", str)))

    @property
    def trace(self) -> tuple[float, ...]:
        return (self.log_likelihood if isfinite(self.log_likelihood) else 0.0,)

    def to_fields(self) -> Mapping[str, RecordValue]:
        # As text, since a file's numbers are finite.
        return {"weight": self.weight, "log_likelihood": repr(self.log_likelihood)}

    def __add__(self, other: LikelihoodSum) -> LikelihoodSum:
        return LikelihoodSum(self.weight + other.weight, self.log_likelihood + other.log_likelihood)

    def __mul__(self, factor: float) -> LikelihoodSum:
        return LikelihoodSum(self.weight * factor, self.log_likelihood * factor if factor else 0.0)


@dataclass(frozen=True)
class LikelihoodPass:
    """The `Optimizer` and `PosteriorSampler` of such a node: one pass, which scores the rows."""

    columns: tuple[Name, ...]
    factor: Factor

    def optimize(self, sample_stride: int) -> Passes[LikelihoodSum]:
        total: LikelihoodSum = yield partial(_score_batch, self.factor, self.columns)
        return total

    def is_separated(self) -> bool:
        return False

    def sample_posterior(
        self, estimate: Distribution, options: ChainOptions, generator: np.random.Generator
    ) -> Passes[tuple[Distribution, bool]]:
        yield from ()
        return estimate, True


def _score_batch(factor: Factor, names: tuple[Name, ...], batch: OptimizerBatch) -> LikelihoodSum:
    weights = np.ones(batch.row_count) if batch.weights is None else batch.weights
    is_used = weights > 0
    for name in names:
        is_used &= ~get_missing_mask(batch.columns[name])
    rows = np.flatnonzero(is_used)
    columns, weights = {name: batch.columns[name][rows] for name in names}, weights[rows]
    if not isinstance(factor, NativeFactor):
        factor.validate_rows(columns, lambda row: batch.describe_row(int(rows[row])))
    logs = score_rows(factor, len(rows), columns)
    return LikelihoodSum(float(weights.sum()), float(np.sum(weights * logs)))
