"""A discrete node whose state is the highest that any of its independent causes produces."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NoReturn

import numpy as np

from fastbn.arrays import Array, Floats, freeze_array
from fastbn.capabilities import Feature, create_restriction_error
from fastbn.data.labels import Label, Name
from fastbn.errors import PriorError, format_values
from fastbn.nodes.configurations import Configurations, Given, encode_state
from fastbn.nodes.distribution import FamilyDistribution
from fastbn.nodes.factors import Factor, build_dense_factor
from fastbn.nodes.noisy_max.causes import Causes
from fastbn.nodes.noisy_max.factor import NoisyMaxFactor
from fastbn.nodes.parameter_table import ParameterTable
from fastbn.statistics.sparse import SparseTable, validate_dense_size

MAX_TABLE_CELLS = 2**18
"""Up to this size, inference reads the expanded table."""


@dataclass(frozen=True, eq=False, repr=False)
class NoisyMaxDistribution(FamilyDistribution):
    causes: Causes
    probabilities: Floats
    """For each cause, the distribution of the state that it produces."""
    cells: SparseTable | None = None
    """The counts of the family. None if the parameters were given."""
    weighted: bool = False
    has_prior: bool = False

    record_kind = "noisy_max"
    parameter_names = ("probabilities",)
    _public_names = ("link_probabilities", "leak", "table", "counts", "probability")

    @property
    def leak(self) -> Floats:
        """The distribution of the node when every parent is absent."""
        return np.asarray(self.probabilities[0])

    @property
    def link_probabilities(self) -> dict[Name, Floats]:
        """By parent, the state that each of its states produces, without the leak."""
        no_effect = self.causes.no_effect
        return {
            parent: np.where(lookup[:, None] > 0, self.probabilities[lookup], no_effect)
            for parent, lookup in zip(self.parents, self.causes.lookups, strict=True)
        }

    @cached_property
    def table(self) -> Floats:
        """The expansion, with an axis for each parent and then one for the node."""
        validate_dense_size(f"The table of {self.node!r}", self.family.shape)
        return freeze_array(self._factor.expand_table())

    @property
    def counts(self) -> Array:
        """The rows in each cell of `table`: integers, unless the rows had weights."""
        validate_dense_size(f"The table of {self.node!r}", self.family.shape)
        counts = np.zeros(self.family.shape, np.float64 if self.weighted else np.int64)
        if self.cells is not None:
            counts[self.cells.keys] = self.cells.cells[:, 0]
        return counts

    @property
    def posterior(self) -> NoReturn:
        raise PriorError(f"{self.node!r} is a noisy-MAX node, which has no posterior.")

    @property
    def totals(self) -> Floats:
        """The configurations share their parameters, so there is one total."""
        return np.zeros(1) if self.cells is None else self.cells.cells.sum(axis=0)

    @property
    def free_parameters(self) -> int:
        return self.causes.cause_count * (len(self.states) - 1)

    def probability(self, state: object, given: Given | None = None) -> float:
        """Return the probability of `state`. `given` maps each parent to its state."""
        codes = self.configurations.encode_given(self.node, given)
        columns = dict(zip(self.parents, codes, strict=True))
        columns[self.node] = encode_state(self.node, self.states, state)
        return float(np.exp(self._factor.score_rows(1, columns)[0]))

    def compute_log_likelihood(self) -> float:
        if self.cells is None:
            return 0
        columns = dict(zip((*self.parents, self.node), self.cells.keys, strict=True))
        weights = self.cells.cells[:, 0]
        return float(np.sum(weights * self._factor.score_rows(len(weights), columns)))

    def compute_log_evidence(self) -> float:
        raise create_restriction_error(
            Feature.NON_CONJUGATE, Feature.MARGINAL_LIKELIHOOD, [self.node]
        )

    def to_factor(self) -> Factor:
        shape = self.family.shape
        if prod(shape) > MAX_TABLE_CELLS or len(shape) > np.log2(MAX_TABLE_CELLS):
            return self._factor
        return build_dense_factor(self.table)

    def to_parameter_table(self) -> ParameterTable:
        return ParameterTable(
            layout="probabilities",
            symbol="NoisyMax",
            node=self.node,
            parents=self.parents,
            configurations=Configurations(("cause",), (self._cause_labels,)),
            columns=self.states,
            estimates=self.probabilities,
            totals=self._cause_totals,
            weighted=self.weighted,
            description="the state that each cause produces alone",
        )

    def get_unseen_configurations(self) -> tuple[int, Iterator[tuple[Label, ...]]]:
        """No configuration needs rows of its own."""
        return 0, iter(())

    def collect_warnings(self) -> list[str]:
        if self.has_prior or self.cells is None or self._cause_totals is None:
            return []
        messages = []
        if unseen := [self._cause_labels[int(x)] for x in np.flatnonzero(self._cause_totals == 0)]:
            messages.append(
                f"No row of the noisy-MAX node {self.node!r} has the causes "
                f"{format_values(unseen)}, so they have no effect."
            )
        axes = zip(self.parents, self.cells.keys[:-1], self.causes.parent_levels, strict=True)
        never_absent = [parent for parent, codes, levels in axes if (codes != levels[0]).all()]
        if never_absent and self._cause_totals[0]:
            messages.append(
                f"No row of the noisy-MAX node {self.node!r} has {format_values(never_absent)} in "
                "the absent state, so the division between those links and the leak is arbitrary. "
                "Remove such a parent, or pass a prior."
            )
        return messages

    @cached_property
    def _factor(self) -> NoisyMaxFactor:
        return NoisyMaxFactor(self.family, self.causes, self.probabilities)

    @cached_property
    def _cause_labels(self) -> tuple[str, ...]:
        axes = zip(self.parents, self.configurations.states, self.causes.parent_levels, strict=True)
        labels = [f"{x}={states[code]!r}" for x, states, levels in axes for code in levels[1:]]
        return ("(leak)", *labels)

    @cached_property
    def _cause_totals(self) -> Floats | None:
        """The weight of the rows in which each cause is active."""
        if self.cells is None:
            return None
        weights = np.ascontiguousarray(self.cells.cells[:, 0])
        return self.causes.build_matrix(len(weights), self.cells.keys[:-1]).sum_by_cause(weights)
