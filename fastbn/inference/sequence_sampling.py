"""Sequences sampled from a network with lags. They depend only on the seed and their length."""

from collections.abc import Callable, Mapping, Sequence
from operator import index

import numpy as np

from fastbn._native.sequences import SequenceSampler, SparseFactorIndex
from fastbn.arrays import Array, Floats
from fastbn.data.labels import Name
from fastbn.errors import StructureError
from fastbn.inference.compiled import CompiledNetwork
from fastbn.inference.engine import allocate_columns
from fastbn.model.lags import get_base_node, get_lag_steps
from fastbn.model.structure import Structure
from fastbn.nodes.factors import DenseFactor, Factor, GaussianFactor, SparseFactor

type _Parents = Sequence[tuple[int, int]]
type _SamplingFactor = tuple[Floats, _Parents] | tuple[Floats, _Parents, SparseFactorIndex]


class SequenceGenerator:
    """A `RowGenerator` of one sequence or, with a `length`, of as many as fill `row_count`."""

    def __init__(
        self, network: CompiledNetwork, streams: Array, row_count: int, length: int | None
    ) -> None:
        if length is not None and index(length) < 1:
            raise ValueError(f"length must be at least 1, not {length}.")
        structure = network.structure
        self.sequence_length = max(min(length or row_count, row_count), 1)
        self._state_counts, self._streams = network.state_counts, streams
        self._max_lag = max(structure.max_lags.values())
        self._previous_batch: Mapping[Name, Array] = {}
        self._factors = []
        for node in structure.order:
            initial = transition = _to_sampling_factor(structure, node, network.factors[node])
            if factor := network.initial_factors.get(node):
                initial = _to_sampling_factor(structure.unlagged, node, factor)
            self._factors.append((initial, transition))

    def create_writer(self, columns: Mapping[Name, Array]) -> Callable[[int, int], None]:
        kernel = self._create_kernel(columns)
        return lambda start, stop: kernel.sample_steps(start, stop, 0, self.sequence_length)

    def sample_batch(self, start: int, stop: int) -> Mapping[Name, Array]:
        overlap = min(self._max_lag, start % self.sequence_length)
        row_count = overlap + stop - start
        columns = allocate_columns(self._state_counts, row_count)
        if overlap:
            for node, column in columns.items():
                column[:overlap] = self._previous_batch[node][-overlap:]
        kernel = self._create_kernel(columns)
        kernel.sample_steps(overlap, row_count, start - overlap, self.sequence_length)
        self._previous_batch = columns
        return {node: column[overlap:] for node, column in columns.items()}

    def _create_kernel(self, columns: Mapping[Name, Array]) -> SequenceSampler:
        state_counts = [*self._state_counts.values()]
        return SequenceSampler([*columns.values()], state_counts, self._factors, self._streams)


def _to_sampling_factor(structure: Structure, node: Name, factor: Factor) -> _SamplingFactor:
    """Convert `factor` to the layout in `_native/kernels/sequences.h`."""
    names = (*structure.get_discrete_parents(node), *structure.get_continuous_parents(node))
    parents = [(structure.get_family_index(get_base_node(x)), get_lag_steps(x)) for x in names]
    match factor:
        case DenseFactor(parameters=table):
            sums = np.cumsum(table, axis=-1).reshape(-1, factor.state_count)
            return np.ascontiguousarray(sums / sums[:, -1:]), parents
        case GaussianFactor(parameters, keys, variances) if variances is not None:
            values = np.column_stack([parameters[:, :-2], np.sqrt(variances)])
            values = np.ascontiguousarray(values)
            if keys is None:
                return values, parents
            return values, parents, SparseFactorIndex(_sort_keys(keys))
        case SparseFactor():
            sums, sparse_index = _accumulate_sparse_cells(factor)
            return sums, parents, sparse_index
    raise StructureError(
        f"{node!r} cannot be sampled in a sequence: it is neither a table nor Gaussian."
    )


def _accumulate_sparse_cells(factor: SparseFactor) -> tuple[Floats, SparseFactorIndex]:
    """Return each row's cumulative probabilities: a uniform part, then the excess of each cell."""
    unstored = np.exp(factor.log_parameters)
    starts, cell_counts = factor.first_cells[:-1], np.diff(factor.first_cells)
    excess = np.maximum(np.exp(factor.parameters) - unstored.repeat(cell_counts), 0)
    sums = np.insert(excess, starts, unstored * factor.state_count).cumsum()
    offsets = factor.first_cells + np.arange(len(factor.first_cells))
    bounds = np.append(0, sums)[offsets]
    sums = (sums - bounds[:-1].repeat(cell_counts + 1)) / np.diff(bounds).repeat(cell_counts + 1)
    states = np.insert(factor.cell_states, starts, 0)
    keys = _sort_keys(factor.keys)
    return sums[:, None], SparseFactorIndex(keys, offsets, states, factor.state_count)


def _sort_keys(keys: Array) -> Array:
    """Return the rows of `keys` in lexicographic order, each followed by its original index."""
    order = np.lexsort(keys.T[::-1])
    return np.column_stack([keys[order], order])
