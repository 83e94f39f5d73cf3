"""A GLM node's terms, and its columns as the kernel reads them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from fastbn._native.glm import Regression
from fastbn.arrays import Array, Floats
from fastbn.data.labels import Label, Name
from fastbn.errors import DataError, StructureError

MAX_ONE_HOT_STATES = 5
"""A parent with more states is faster to accumulate by code than with a column for each state."""
MAX_COEFFICIENTS = 2048
MAX_COUNT = 2**53


@dataclass(frozen=True, eq=False)
class Design:
    """The terms of a GLM node: the intercept, then those of each parent in order."""

    node: Name
    parents: tuple[Name, ...]
    states: Mapping[Name, tuple[Label, ...]]
    """Of the discrete parents, and of the node if it is Logistic."""
    type_name: str
    """The kernel's name for the response distribution: "Logistic", "Binomial" or "Poisson"."""
    scale: str
    """The quantity that the linear predictor gives, for display."""
    trials: int | str | None = None
    """The number of trials of a Binomial node, or the name of their column."""

    def __post_init__(self) -> None:
        if self.output_count < 1:
            raise DataError(
                f"{self.node!r} is Logistic, so it needs two or more states, but has only "
                f"{[*self.states[self.node]]}. Declare its states."
            )
        count = self.output_count * (1 + sum(self._term_counts.values()))
        if count > MAX_COEFFICIENTS:
            raise StructureError(
                f"{self.node!r} would have {count:,} coefficients, and the limit is "
                f"{MAX_COEFFICIENTS:,}. Each state of a discrete parent needs one: declare numeric "
                "parents continuous, or merge rare states."
            )

    @property
    def is_count(self) -> bool:
        """Whether the node is a count, which its children read as a number."""
        return self.node not in self.states

    @cached_property
    def output_count(self) -> int:
        """The number of linear predictors: 1 for a count, else 1 per state after the first."""
        return 1 if self.is_count else len(self.states[self.node]) - 1

    @property
    def count_size(self) -> int:
        """The length of the node's row counts: 1 for a count, else 1 per state."""
        return 1 if self.is_count else len(self.states[self.node])

    @cached_property
    def terms(self) -> tuple[Name, ...]:
        terms: list[Name] = ["intercept"]
        for parent in self.parents:
            states = self.states.get(parent)
            terms += [f"{parent}={state}" for state in states[1:]] if states else [parent]
        return tuple(terms)

    @cached_property
    def continuous_parents(self) -> tuple[Name, ...]:
        return tuple(parent for parent in self.parents if parent not in self.states)

    @cached_property
    def continuous_term_indices(self) -> Array:
        """The index in `terms` of each continuous parent."""
        offsets = accumulate(self._term_counts.values(), initial=1)
        by_parent = dict(zip(self.parents, offsets, strict=False))
        return np.array([by_parent[parent] for parent in self.continuous_parents], np.intp)

    @cached_property
    def inputs(self) -> tuple[Name, ...]:
        """The parents, and any column of trials."""
        if isinstance(self.trials, str) and self.trials not in self.parents:
            return (*self.parents, self.trials)
        return self.parents

    @cached_property
    def slots(self) -> Array:
        """The index of each term in the kernel's linear predictor."""
        if len(self.continuous_parents) == len(self.parents):
            return np.arange(1 + len(self.parents))
        by_parent, stop = {}, 1
        for parent in (*self.continuous_parents, *self._one_hot_parents, *self._coded_parents):
            # A coded parent also has a slot for its first state.
            start = stop + 1 if parent in self._coded_parents else stop
            stop = start + self._term_counts[parent]
            by_parent[parent] = range(start, stop)
        return np.array([0, *(slot for parent in self.parents for slot in by_parent[parent])])

    @cached_property
    def slot_count(self) -> int:
        return len(self.terms) + len(self._coded_parents)

    def to_slot_order(self, coefficients: Floats) -> Floats:
        """Convert the last axis of `coefficients` from terms to slots."""
        by_slot = np.zeros((*coefficients.shape[:-1], self.slot_count))
        by_slot[..., self.slots] = coefficients
        return by_slot

    def get_trials(self, columns: Mapping[Name, Array]) -> Array | int:
        """Return the trials of each row, or of all rows: 1 unless the node is Binomial."""
        return columns[self.trials] if isinstance(self.trials, str) else self.trials or 1

    def bind_columns(
        self,
        row_count: int,
        columns: Mapping[Name, Array],
        weights: Floats | None = None,
        centre: Floats | None = None,
        whitening: Floats | None = None,
        *,
        reads_parents: bool = True,
    ) -> Regression:
        """Return the kernel for these rows. The node's column may be absent."""
        continuous_parents = self.continuous_parents if reads_parents else ()
        one_hot_parents = self._one_hot_parents if reads_parents else ()
        discrete_parents = (*one_hot_parents, *self._coded_parents) if reads_parents else ()
        return Regression(
            self.type_name,
            self.output_count,
            row_count,
            [columns[parent] for parent in continuous_parents],
            [columns[parent] for parent in discrete_parents],
            [len(self.states[parent]) for parent in discrete_parents],
            len(one_hot_parents),
            columns.get(self.node),
            self.get_trials(columns),
            weights,
            np.zeros(len(continuous_parents)) if centre is None else centre,
            whitening,
        )

    def validate_counts(
        self,
        columns: Mapping[Name, Array],
        describe_row: Callable[[int], str],
        weights: Floats | None = None,
    ) -> None:
        """Raise `DataError` if a row with weight has an invalid count or number of trials."""
        limits: dict[Name, Array | int] = {}
        if isinstance(self.trials, str) and self.trials in columns:
            limits = {self.trials: MAX_COUNT, self.node: columns[self.trials]}
        elif self.is_count:
            limits = {self.node: self.trials if isinstance(self.trials, int) else MAX_COUNT}
        for name, limit in limits.items():
            if (counts := columns.get(name)) is None:
                continue
            is_invalid = (counts < 0) | (counts > limit) | (np.floor(counts) < counts)
            if weights is not None:
                is_invalid &= weights > 0
            if np.count_nonzero(is_invalid):
                row = int(is_invalid.argmax())
                maximum = np.broadcast_to(limit, counts.shape)[row]
                bound = f"to {maximum:.0f}" if maximum < MAX_COUNT else "up"
                raise DataError(
                    f"Column {name!r} has {counts[row]:.15g} in {describe_row(row)}, but "
                    f"{self.node!r} is {self.type_name}, so it must be an integer from 0 {bound}. "
                    "Correct the value, or make it missing."
                )

    @cached_property
    def _term_counts(self) -> dict[Name, int]:
        return {x: len(self.states[x]) - 1 if x in self.states else 1 for x in self.parents}

    @cached_property
    def _one_hot_parents(self) -> tuple[Name, ...]:
        return tuple(x for x in self.parents if x in self.states and x not in self._coded_parents)

    @cached_property
    def _coded_parents(self) -> tuple[Name, ...]:
        return tuple(x for x in self.parents if len(self.states.get(x, ())) > MAX_ONE_HOT_STATES)
