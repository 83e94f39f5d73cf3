"""A distribution as inference reads it.

The kernel reads the three native variants, whose layout is that of `node_t` in
`_native/kernels/inference.h`. Configurations are those of the discrete parents, in the order of the
node's parents, with the last one changing fastest.
"""

from collections.abc import Callable, Mapping, Sequence
from math import log, pi
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from fastbn.arrays import Array, Floats
from fastbn.data.labels import Name

MIN_STANDARD_DEVIATION = 1e-150
"""A column of zeros has no rounding error to serve as the floor of its standard deviation."""
MIN_LOG_PROBABILITY = -50
"""Replaces the log of zero in the score of a permutation of hidden states."""


class DenseFactor(NamedTuple):
    """A table with an axis for each parent, then one for the node.

    Its rows may sum to less than 1, as those of mean field do, in the E step and posterior samples.
    """

    parameters: Floats
    log_parameters: Floats

    @property
    def state_count(self) -> int:
        return int(self.parameters.shape[-1])

    @property
    def keys(self) -> None:
        return None


class SparseFactor(NamedTuple):
    """A table that stores only some cells. A last, empty row represents all unstored rows."""

    state_count: int
    parameters: Floats
    """The log probability of each stored cell."""
    log_parameters: Floats
    """For each row, the log probability of each state that has no stored cell."""
    keys: Array
    """The parents' codes, with a row for each stored configuration."""
    first_cells: Array
    """The offset of each row's cells, then the number of cells."""
    cell_states: Array


class GaussianFactor(NamedTuple):
    """A linear regression on the continuous parents for each configuration."""

    parameters: Floats
    """By row: the intercept, the coefficients, 1 / standard deviation, and the log constant."""
    keys: Array | None = None
    """As in `SparseFactor`, if only some configurations are stored."""
    variances: Floats | None = None
    """By row, without the floor that densities use. None if the factor is no distribution."""

    @property
    def state_count(self) -> int:
        return 0

    @property
    def log_parameters(self) -> None:
        return None


class BatchFactor(Protocol):
    """A distribution that is evaluated for each row, so that no table over its parents is needed.

    `columns` maps each name in `inputs` to codes or floats. Only `validate_rows` can receive
    missing values or absent columns. Any number of threads may call the methods at once.
    """

    @property
    def state_count(self) -> int:
        """The number of the node's states, or 0 if it is numeric."""

    @property
    def is_integer(self) -> bool:
        """Whether the values of a numeric node are integers."""

    @property
    def type_name(self) -> str:
        """The name of the node's type in messages, such as "Poisson"."""

    @property
    def inputs(self) -> tuple[Name, ...]:
        """The parents, and any other numeric columns on which the distribution depends."""

    def validate_rows(
        self, columns: Mapping[Name, Array], describe_row: Callable[[int], str]
    ) -> None:
        """Raise `DataError` if a value of the node or of an input is outside its domain."""

    def score_rows(self, row_count: int, columns: Mapping[Name, Array]) -> Floats:
        """Return the log probability of each value in the node's column."""

    def predict_rows(self, row_count: int, columns: Mapping[Name, Array]) -> Floats:
        """Return, for each row, the probabilities of the states, or the mean and the variance."""

    def sample_rows(
        self, row_count: int, columns: Mapping[Name, Array], stream: int, first_row: int
    ) -> Array:
        """Return a value for each row, which depends only on its inputs, `stream` and its index."""


@runtime_checkable
class OptimisticFactor(BatchFactor, Protocol):
    """A `BatchFactor` that detects missing values while it computes, which saves a pass.

    Each method writes to a contiguous `out`. It must return False, with `out` unspecified, if a
    value that it reads is missing or infinite, and may do so for any other reason.
    """

    def try_score_rows(self, columns: Mapping[Name, Array], out: Floats) -> bool:
        """Write the result of `score_rows`."""

    def try_predict_rows(self, columns: Mapping[Name, Array], out: Floats) -> bool:
        """Write the result of `predict_rows`."""

    def try_predict_points(self, columns: Mapping[Name, Array], out: Array) -> bool:
        """Write the code of each row's most probable state, or its mean."""


@runtime_checkable
class ChainFactor(BatchFactor, Protocol):
    """A discrete `BatchFactor` whose parents act one at a time, on a running state of the node."""

    @property
    def initial_code(self) -> int:
        """The state to which the running state never returns, once it has another."""

    def build_chain(self) -> list[Floats]:
        """Return the first state's distribution, then for each input (state, input, next state)."""


NativeFactor = DenseFactor | SparseFactor | GaussianFactor  # Not `type`, which isinstance rejects.
type Factor = NativeFactor | BatchFactor


def create_unit_factor(shape: Sequence[int]) -> DenseFactor | GaussianFactor:
    """Return a factor that is 1 everywhere: a table of `shape` or, if that is empty, a root."""
    if not shape:
        return GaussianFactor(np.zeros((1, 3)))
    return DenseFactor(np.ones(shape), np.zeros(shape))


def build_dense_factor(table: Floats) -> DenseFactor:
    """Return the factor of `table`, which has an axis for each parent and one for the node."""
    with np.errstate(divide="ignore"):
        return DenseFactor(table, np.log(table))


def build_gaussian_factor(
    term_values: Floats, variances: Floats, floors: Floats, keys: tuple[Array, ...] | None = None
) -> GaussianFactor:
    """Return the factor of a regression for each row. `floors` bound the standard deviations."""
    standard_deviations = np.maximum(np.sqrt(variances), floors)
    scales = 1 / np.maximum(standard_deviations, MIN_STANDARD_DEVIATION)
    parameters = np.column_stack([term_values, scales, np.log(scales) - log(2 * pi) / 2])
    return GaussianFactor(parameters, None if keys is None else np.column_stack(keys), variances)
