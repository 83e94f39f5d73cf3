"""The interface of inference engines. docs/engine.md describes the algorithms."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fastbn.arrays import Array, Floats, Mask, get_missing_mask
from fastbn.data.batch import Batch, get_code_dtype
from fastbn.data.labels import Name
from fastbn.data.schema import ScanSchema
from fastbn.inference.options import Imputation, InferenceOptions
from fastbn.nodes.posteriors import Seed

type Parents = Mapping[Name, Sequence[Name]]
"""The parents of each node, with the nodes in topological order."""


class Evidence(NamedTuple):
    """Rows of codes and values. A node without a column is missing in every row."""

    row_count: int
    columns: Mapping[Name, Array]
    describe_row: Callable[[int], str] = "row {}".format
    options: InferenceOptions = InferenceOptions()

    @classmethod
    def from_batch(
        cls, batch: Batch, schema: ScanSchema, describe_row: Callable[[int], str]
    ) -> Evidence:
        names = (*schema.discrete, *schema.continuous)
        return cls(batch.row_count, dict(zip(names, batch.arrays, strict=True)), describe_row)

    def slice_rows(self, start: int, stop: int) -> Evidence:
        if stop - start == self.row_count:
            return self
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return Evidence(
            stop - start, columns, lambda row: self.describe_row(start + row), self.options
        )

    def take_rows(self, rows: Array) -> Evidence:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Evidence(
            len(rows), columns, lambda row: self.describe_row(int(rows[row])), self.options
        )

    def with_columns(self, columns: Mapping[Name, Array]) -> Evidence:
        """Return the rows with `columns` added or replaced."""
        return self._replace(columns={**self.columns, **columns})

    def with_imputation(self, imputation: Imputation) -> Evidence:
        return self._replace(options=self.options._replace(imputation=imputation))

    def get_missing_mask(self, name: Name) -> Mask:
        column = self.columns.get(name)
        return np.ones(self.row_count, bool) if column is None else get_missing_mask(column)


type BlockWriter = Callable[[Evidence, Sequence[Array]], None]
"""Writes the results of a query on some rows to arrays with an entry for each row."""


class InferenceEngine(Protocol):
    """Evaluates queries about rows of evidence. Any number of threads may use it at once.

    A row's result does not depend on the other rows. Evidence of probability zero gives a
    log-likelihood of -inf, and otherwise NaN or the code -1.
    """

    @property
    def state_counts(self) -> Mapping[Name, int]:
        """Of each node, or 0 if it is numeric. Sequences of arrays follow this order."""

    def score_rows(
        self, evidence: Evidence, out: Floats, node_terms: Sequence[Floats] | None = None
    ) -> None:
        """Write the log-likelihoods to `out`, and each node's term of them to `node_terms`."""

    def find_possible_rows(self, evidence: Evidence) -> Mask:
        """Return which rows have a positive probability, even if that has no closed form."""

    def compute_posterior(self, evidence: Evidence, node: Name, out: Floats) -> None:
        """Write the probabilities of `node`, or its mean and variance. It must have no column."""

    def predict_point(self, evidence: Evidence, node: Name, out: Array) -> None:
        """Write the most probable code of `node`, or its mean. It must have no column."""

    def impute_rows(self, evidence: Evidence, out: Sequence[Array]) -> None:
        """Write each node's column, with missing values imputed as `evidence.options` says."""


def get_column_dtype(state_count: int) -> type[np.int8 | np.int32 | np.float64]:
    return get_code_dtype(state_count) if state_count else np.float64


def get_posterior_width(state_count: int) -> int:
    """Return the number of states or, for a numeric node, 2: the mean and the variance."""
    return state_count or 2


def allocate_columns(state_counts: Mapping[Name, int], row_count: int) -> dict[Name, Array]:
    """Return a column for each node. Those of one dtype share an allocation, for huge pages."""
    dtypes = [*map(get_column_dtype, state_counts.values())]
    matrices = {x: iter(np.empty((dtypes.count(x), row_count), x)) for x in set(dtypes)}
    return {node: next(matrices[dtype]) for node, dtype in zip(state_counts, dtypes, strict=True)}


def create_random_streams(seed: Seed, node_count: int) -> Array:
    """Return the key of a counter-based random stream for each node."""
    return np.random.default_rng(seed).integers(2**64, size=node_count, dtype=np.uint64)


def select_most_probable(probabilities: Floats) -> Array:
    """Return the code of each row's most probable state, or -1 if the row is NaN."""
    return np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1))


def select_points(posteriors: Floats, state_count: int) -> Array:
    """Return each row's most probable code or, for a numeric node, its mean."""
    return select_most_probable(posteriors) if state_count else posteriors[:, 0]


def has_missing_values(column: Array) -> bool:
    return bool(get_missing_mask(column.min(initial=0, keepdims=True))[0])
