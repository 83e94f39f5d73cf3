"""Exact inference across the steps of sequences, whose lags may be hidden or missing.

Nodes whose unknown values share no family are independent given the observed ones, so each group of
dependent nodes has its own native model.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import NamedTuple, cast

import numpy as np

from fastbn._native import markov
from fastbn.arrays import Array, Floats
from fastbn.capabilities import Feature, require_supported
from fastbn.data.labels import Name
from fastbn.data.sequences.ordered import OrderedSequences
from fastbn.errors import DataError, StructureError, format_values
from fastbn.model.lags import get_base_node, get_lag_steps
from fastbn.model.structure import Structure
from fastbn.model.tied_groups import merge_overlapping_sets
from fastbn.nodes.factors import DenseFactor, Factor, GaussianFactor

MAX_JOINT_STATES = 1024
"""Of the hidden values that dependent chains pass from one step to the next."""

type Factors = Mapping[Name, Factor]


class SequenceChunk(NamedTuple):
    """Whole sequences, with a native column for each node in `structure.order`."""

    native: markov.Sequences
    describe_row: Callable[[int], str]


def split_chunks(
    sequences: OrderedSequences, columns: Mapping[Name, Array], state_counts: Mapping[Name, int]
) -> Iterator[Callable[[], SequenceChunk]]:
    """Yield functions that build the chunks. A node that is not in `columns` is hidden."""

    def create_builder(rows: slice, starts: Array) -> Callable[[], SequenceChunk]:
        def slice_column(node: Name, state_count: int) -> Array:
            column: Array = columns[node][rows]
            return np.ascontiguousarray(column, column.dtype if state_count else np.float64)

        def build_chunk() -> SequenceChunk:
            arrays = [
                slice_column(node, count) if node in columns else None
                for node, count in state_counts.items()
            ]
            weights = None if sequences.batch.weights is None else sequences.batch.weights[rows]
            native = markov.Sequences(arrays, [*state_counts.values()], starts, weights)
            return SequenceChunk(native, lambda row: sequences.describe_row(rows.start + row))

        return build_chunk

    return (create_builder(rows, starts) for rows, starts in sequences.iter_chunks())


def group_dependent_nodes(structure: Structure, incomplete: Collection[Name]) -> list[list[Name]]:
    """Return the nodes in groups, each in `order`, that share no `incomplete` column."""
    families = {
        node: {*map(get_base_node, structure.parents[node]), node}.intersection(incomplete)
        for node in structure.order
    }
    unions = merge_overlapping_sets(filter(None, families.values()))
    indices = {name: index for index, names in enumerate(unions) for name in names}
    groups: dict[int, list[Name]] = {}
    for node, names in families.items():
        groups.setdefault(indices[next(iter(names))] if names else -1, []).append(node)
    return [*groups.values()]


def require_tractable(
    structure: Structure, hidden: Collection[Name], state_counts: Mapping[Name, int]
) -> None:
    """Raise `StructureError` if dependent `hidden` chains exceed `MAX_JOINT_STATES`."""
    max_lags = {lag.node: lag.steps for lag in sorted(structure.lags, key=get_lag_steps)}
    for group in group_dependent_nodes(structure, hidden):
        chains = [x for x in group if x in hidden and x in max_lags and state_counts[x] > 1]
        if prod(state_counts[x] ** min(max_lags[x], 64) for x in chains) > MAX_JOINT_STATES:
            factors = (f"{state_counts[x]}**{max_lags[x]}".removesuffix("**1") for x in chains)
            raise StructureError(
                f"The hidden nodes {format_values(chains)} have {' * '.join(factors)} joint states "
                f"over their lags, and the limit is {MAX_JOINT_STATES:,}. Use fewer states, fewer "
                "chains with a common child, or shorter lags."
            )


def require_dense(node: Name, factor: Factor) -> DenseFactor | GaussianFactor:
    if not isinstance(factor, DenseFactor | GaussianFactor) or factor.keys is not None:
        require_supported({Feature.SPARSE: [node]}, Feature.SEQUENCE_INFERENCE)
    return cast("DenseFactor | GaussianFactor", factor)


class SequenceEngine:
    """Evaluates the factors of one group of nodes. Any number of threads may use it at once.

    The nodes' other parents must have no missing value.
    """

    def __init__(
        self,
        structure: Structure,
        nodes: Sequence[Name],
        state_counts: Mapping[Name, int],
        factors: Factors,
        initial_factors: Factors,
    ) -> None:
        self.nodes = nodes
        members = {get_base_node(x) for node in nodes for x in (*structure.parents[node], node)}
        order = sorted(members, key=structure.get_family_index)
        self._indices = {node: index for index, node in enumerate(order)}
        described = {node: [self._describe_factor(structure, node, factors)] for node in nodes}
        for node in filter(structure.max_lags.__contains__, nodes):
            described[node].append(self._describe_factor(structure.unlagged, node, initial_factors))
        self._model = markov.Model(
            [
                (structure.get_family_index(node), state_counts[node], described.get(node, ()))
                for node in order
            ]
        )

    def compute_expected_sums(self, chunk: SequenceChunk, centers: Floats) -> Floats:
        """Return the log-likelihood followed by the flat sums, which all add across chunks.

        Each node has those of its transition factor and then of any initial one.
        `_native/kernels/markov.h` gives their layout, which `centers` shares.
        """
        with self._name_intractable_row(chunk):
            return self._model.compute_expected_sums(chunk.native, centers)

    def score_rows(self, chunk: SequenceChunk, by_node: bool) -> tuple[Floats, list[Floats]]:
        """Return each row's log-likelihood given the earlier ones and, `by_node`, its terms."""
        indices = [self._indices[node] for node in self.nodes] if by_node else []
        with self._name_intractable_row(chunk):
            return self._model.score_rows(chunk.native, indices)

    def compute_posteriors(self, chunk: SequenceChunk, node: Name, smooth: bool) -> Floats:
        """Return each row's probabilities of `node`, or its mean and variance."""
        with self._name_intractable_row(chunk):
            return self._model.compute_posteriors(chunk.native, self._indices[node], smooth)

    def decode_paths(self, chunk: SequenceChunk, nodes: Sequence[Name]) -> list[Array]:
        """Return the most probable joint codes of `nodes`, with the other nodes summed out."""
        with self._name_intractable_row(chunk):
            return self._model.decode_paths(chunk.native, [self._indices[x] for x in nodes])

    def _describe_factor(
        self, structure: Structure, node: Name, factors: Factors
    ) -> tuple[Floats, list[tuple[int, int]]]:
        factor = require_dense(node, factors[node])
        values = factor.parameters if factor.log_parameters is None else factor.log_parameters
        parents = structure.parents[node]
        return values.ravel(), [
            (self._indices[get_base_node(x)], get_lag_steps(x)) for x in parents
        ]

    @contextmanager
    def _name_intractable_row(self, chunk: SequenceChunk) -> Iterator[None]:
        try:
            yield
        except markov.FrontierError as error:
            raise DataError(
                f"At {chunk.describe_row(error.args[0])}, too many unknown values of "
                f"{format_values(self.nodes)} depend on each other for exact inference: the limit "
                f"is {markov.FRONTIER_CELLS:,} joint states. Start a new sequence after a long "
                "run of missing values, or fill some of them in."
            ) from None
