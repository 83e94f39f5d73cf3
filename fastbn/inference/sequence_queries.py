"""The queries of sequences in which unknown values link the steps."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from fastbn.arrays import Array, Floats, get_missing_mask
from fastbn.data.labels import Name
from fastbn.data.sequences.ordered import OrderedSequences, compute_step_indices
from fastbn.execution.threads import ordered_map
from fastbn.inference.compiled import CompiledNetwork, SequenceInputs
from fastbn.inference.engine import (
    get_column_dtype,
    get_posterior_width,
    has_missing_values,
    select_points,
)
from fastbn.inference.sequence_engine import (
    SequenceChunk,
    SequenceEngine,
    group_dependent_nodes,
    split_chunks,
)


class SequenceQueries:
    """Each result has an entry for each row of the data, in its original order."""

    def __init__(
        self,
        network: CompiledNetwork,
        sequences: OrderedSequences,
        names: Sequence[Name],
        threads: int | None,
    ) -> None:
        """`names` are those of the arrays of `sequences.batch`. Any other node is unobserved."""
        self._network, self._sequences, self._threads = network, sequences, threads
        self._columns = dict(zip(names, sequences.batch.arrays, strict=True))

    @cached_property
    def incomplete_nodes(self) -> Collection[Name]:
        columns = self._columns
        nodes = self._network.structure.order
        return {x for x in nodes if x not in columns or has_missing_values(columns[x])}

    def score_rows(self, by_node: bool, initial: bool) -> list[Array]:
        """Return the log-likelihoods and then, if `by_node`, each node's terms."""
        structure = self._inputs.structure
        totals = np.zeros(self._sequences.batch.row_count)
        terms: dict[Name, Array] = {}
        for nodes in group_dependent_nodes(structure, self.incomplete_nodes):
            group_totals, *group_terms = self._score_group(nodes, by_node or not initial)
            totals += group_totals
            terms.update(zip(nodes, group_terms, strict=False))
        if not initial:
            steps = compute_step_indices(self._sequences.starts)
            for node, max_lag in structure.max_lags.items():
                terms[node][steps < max_lag] = 0
            totals[:] = sum(terms.values())
        arrays = [totals, *(terms[node] for node in self._network.state_counts if by_node)]
        return [*map(self._select_data_rows, arrays)]

    def compute_posteriors(self, node: Name, smooth: bool) -> Floats:
        """Return the probabilities of `node`, or its mean and variance."""
        self._network.validate_constants(self._columns)
        groups = group_dependent_nodes(self._inputs.structure, {node, *self.incomplete_nodes})
        engine = self._create_engine(next(nodes for nodes in groups if node in nodes))
        (posteriors,) = self._map_chunks(
            lambda chunk: [engine.compute_posteriors(chunk, node, smooth)],
            [np.empty((0, get_posterior_width(self._network.state_counts[node])))],
        )
        return self._select_data_rows(posteriors)

    def predict_point(self, node: Name, smooth: bool) -> Array:
        """Return the most probable codes of `node`, or its means."""
        posteriors = self.compute_posteriors(node, smooth)
        state_count = self._network.state_counts[node]
        return select_points(posteriors, state_count).astype(get_column_dtype(state_count))

    def impute_rows(self) -> list[Array]:
        """Return each node's column, with the filtered prediction of each missing value."""
        arrays = []
        for node, state_count in self._network.state_counts.items():
            if node not in self._columns:
                arrays.append(self.predict_point(node, smooth=False))
                continue
            column = self._select_data_rows(self._columns[node])
            column = column.astype(get_column_dtype(state_count))
            if has_missing_values(column):
                predictions = self.predict_point(node, smooth=False)
                np.copyto(column, predictions, where=get_missing_mask(column))
            arrays.append(column)
        return arrays

    def decode_paths(self, nodes: Sequence[Name]) -> list[Array]:
        """Return the most probable joint codes of `nodes`."""
        paths: dict[Name, Array] = {}
        for group in group_dependent_nodes(self._inputs.structure, self.incomplete_nodes):
            if decoded := [node for node in group if node in nodes]:
                paths |= self._decode_group(group, decoded)
        return [self._select_data_rows(paths[node]) for node in nodes]

    def _score_group(self, nodes: Sequence[Name], by_node: bool) -> list[Array]:
        engine = self._create_engine(nodes)

        def score_chunk(chunk: SequenceChunk) -> list[Array]:
            totals, terms = engine.score_rows(chunk, by_node)
            return [totals, *terms]

        return self._map_chunks(score_chunk, [np.empty(0)] * (1 + len(nodes) if by_node else 1))

    def _decode_group(self, group: Sequence[Name], nodes: Sequence[Name]) -> Mapping[Name, Array]:
        engine = self._create_engine(group)
        templates = [np.empty(0, get_column_dtype(self._network.state_counts[x])) for x in nodes]
        paths = self._map_chunks(lambda chunk: engine.decode_paths(chunk, nodes), templates)
        return dict(zip(nodes, paths, strict=True))

    def _create_engine(self, nodes: Sequence[Name]) -> SequenceEngine:
        structure, factors, initial_factors, _ = self._inputs
        return SequenceEngine(structure, nodes, self._state_counts, factors, initial_factors)

    @cached_property
    def _inputs(self) -> SequenceInputs:
        return self._network.bind_sequences(self._sequences, self._columns)

    @cached_property
    def _state_counts(self) -> dict[Name, int]:
        return {x: self._inputs.factors[x].state_count for x in self._inputs.structure.order}

    def _map_chunks(
        self, function: Callable[[SequenceChunk], Sequence[Array]], templates: Sequence[Array]
    ) -> list[Array]:
        """Concatenate the results of the chunks. `templates` are the results for no rows."""
        builders = split_chunks(self._sequences, self._inputs.columns, self._state_counts)
        results = [*ordered_map(lambda build: function(build()), builders, self._threads)]
        if len(results) == 1:
            pairs = zip(templates, results[0], strict=True)
            return [array.astype(template.dtype, copy=False) for template, array in pairs]
        columns = zip(templates, *results, strict=True)
        return [np.concatenate(arrays, dtype=arrays[0].dtype) for arrays in columns]

    def _select_data_rows(self, array: Array) -> Array:
        positions = self._sequences.positions
        return array if positions is None else array[positions]
