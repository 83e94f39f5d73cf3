"""The E step of sequences in which unknown values link the steps."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fastbn.arrays import Floats
from fastbn.data.sequences.batch import SequenceBatch, concatenate_batches
from fastbn.data.sequences.ids import SequenceIds
from fastbn.data.sequences.ordered import OrderedSequences
from fastbn.errors import DataError, Hint
from fastbn.execution.dataset import Dataset
from fastbn.execution.executor import add_all
from fastbn.execution.sequences import SequenceReader, add_sequence_columns
from fastbn.inference.engine import has_missing_values
from fastbn.inference.sequence_engine import (
    SequenceChunk,
    group_dependent_nodes,
    require_tractable,
    split_chunks,
)
from fastbn.learning.incomplete.base_problem import FitProblem
from fastbn.learning.incomplete.e_step import EStepModel
from fastbn.learning.incomplete.preprocessing import MissingnessSummary
from fastbn.learning.incomplete.sequence_sums import SequenceEStep, SumLayout, get_state_counts
from fastbn.learning.sequences import SequenceCounter, SequenceTables
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure
from fastbn.statistics.layout import Layout
from fastbn.statistics.tabulate import tabulate_batch

SAMPLE_ROWS, MIN_WINDOW_ROWS = 8192, 128


@dataclass(frozen=True)
class SequenceSummary:
    """The result of the first pass."""

    counted: SequenceTables
    missingness: MissingnessSummary

    def __add__(self, other: SequenceSummary) -> SequenceSummary:
        return SequenceSummary(self.counted + other.counted, self.missingness + other.missingness)


class SequenceProblem(FitProblem):
    def __init__(self, structure: Structure, dataset: Dataset, max_bytes: float) -> None:
        state_counts = {node: len(structure.states[node]) for node in structure.hidden}
        require_tractable(structure, structure.hidden, state_counts)
        dataset = add_sequence_columns(dataset)
        self._step, self._threads = dataset.options.step, dataset.options.threads
        self._reader = SequenceReader(dataset, max_bytes)
        counter = SequenceCounter(structure, dataset.schema, None)
        self._sequences: OrderedSequences | None = None
        step, threads = self._step, self._threads

        def summarize_group(rows: SequenceBatch) -> SequenceSummary:
            sequences = OrderedSequences.from_rows(rows, step)
            return _summarize_sequences(counter, sequences, rows.sequence_ids, threads)

        if self._reader.cached_rows is None:
            summary = self._reader.reduce_groups(summarize_group, add_all)
        # That pass caches the rows if it finds the sequences interleaved.
        if (rows := self._reader.cached_rows) is not None:
            self._sequences = OrderedSequences.from_rows(rows, step)
            summary = _summarize_sequences(counter, self._sequences, rows.sequence_ids, threads)
            self._reader.cached_rows = None  # This frees the times and the ids.
        super().__init__(structure, summary.missingness)
        self.complete = Statistics(structure, summary.counted.finish_tables()).validate_labels()
        self._validate_complete()

    @cached_property
    def subgraph(self) -> Structure:
        return Structure(self.structure, states=self.complete.states)

    @cached_property
    def sample(self) -> OrderedSequences:
        """Windows of consecutive steps from all over the data, with the codes of `subgraph`."""
        structure, step = self.subgraph, self._step
        window_rows = max(MIN_WINDOW_ROWS, 16 * max(structure.max_lags.values()))
        if self._sequences is not None:
            return _sample_windows(window_rows, _remap_states(structure, self._sequences))

        def sample_group(rows: SequenceBatch) -> OrderedSequences:
            sequences = _remap_states(structure, OrderedSequences.from_rows(rows, step))
            return _sample_windows(window_rows, sequences)

        merge_samples = partial(_merge_samples, window_rows)
        sample: OrderedSequences = self._reader.reduce_groups(sample_group, merge_samples)
        return sample

    def compute_expected_statistics(self, model: EStepModel) -> tuple[Statistics, float]:
        if self._sequences is not None:
            return self.expect_chunks(model, self._chunks)
        step, threads = self._step, self._threads

        def sum_groups(e_step: SequenceEStep) -> Floats:
            def sum_group(rows: SequenceBatch) -> Floats:
                chunks = build_chunks(model.structure, OrderedSequences.from_rows(rows, step))
                return e_step.sum_chunks(chunks, threads)

            return self._reader.reduce_groups(sum_group, add_all)

        return self._run_e_step(model, sum_groups)

    def expect_chunks(
        self, model: EStepModel, chunks: Sequence[SequenceChunk], scale: float = 1
    ) -> tuple[Statistics, float]:
        """Run the E step on `chunks`, with each weight multiplied by `scale`."""
        return self._run_e_step(model, lambda x: scale * x.sum_chunks(chunks, self._threads))

    def _run_e_step(
        self, model: EStepModel, compute_sums: Callable[[SequenceEStep], Floats]
    ) -> tuple[Statistics, float]:
        cells = self._template.cells.copy()
        log_likelihood = self._sum_layout.write_expected_cells(model, compute_sums, cells)
        return self.replace_cells(cells), log_likelihood

    @cached_property
    def _chunks(self) -> list[SequenceChunk]:
        assert self._sequences is not None
        return build_chunks(self.subgraph, self._sequences)

    @cached_property
    def _sum_layout(self) -> SumLayout:
        groups = group_dependent_nodes(self.structure, self.summary.incomplete_columns)
        groups = [[node for node in group if node in self.nodes] for group in groups]
        return SumLayout(self, [group for group in groups if group], self._template.offsets)


def build_chunks(structure: Structure, sequences: OrderedSequences) -> list[SequenceChunk]:
    """Return the chunks of `sequences`. `structure` declares all the states."""
    schema = structure.scan_schema
    arrays = _remap_states(structure, sequences).batch.arrays
    named = zip((*schema.discrete, *schema.continuous), arrays, strict=True)
    columns = {node: array for node, array in named if node not in structure.hidden}
    return [build() for build in split_chunks(sequences, columns, get_state_counts(structure))]


def _remap_states(structure: Structure, sequences: OrderedSequences) -> OrderedSequences:
    pairs = zip(sequences.batch.codes, structure.scan_schema.discrete.values(), strict=True)
    codes = [codes.remap_to_domain(domain)[0] for codes, domain in pairs if domain]
    return sequences._replace(batch=sequences.batch._replace(codes=codes))


def _summarize_sequences(
    counter: SequenceCounter,
    sequences: OrderedSequences,
    ids: SequenceIds | None,
    threads: int | None,
) -> SequenceSummary:
    batch, schema = sequences.batch, counter.schema
    counted = counter.count_whole_sequences(sequences, ids, threads)
    weights = batch.weights
    margins = Layout((), schema.continuous, [[node] for node in schema.continuous], False)
    no_rows = tabulate_batch(margins, batch.take_rows(slice(0))._replace(codes=()))
    assert counted.tables.columns
    columns = zip((*schema.discrete, *schema.continuous), batch.arrays, strict=True)
    incomplete = frozenset(name for name, column in columns if has_missing_values(column))
    if incomplete:
        _require_constant_weights(sequences)
    missingness = MissingnessSummary(
        counted.tables,
        replace(no_rows, cells=counted.tables.columns.moments[: len(schema.continuous)].ravel()),
        incomplete,
        batch.row_count if weights is None else float(weights.sum()),
        weights is not None and bool((weights != np.floor(weights)).any()),
    )
    return SequenceSummary(counted, missingness)


def _require_constant_weights(sequences: OrderedSequences) -> None:
    if (weights := sequences.batch.weights) is None:
        return
    has_changed = weights[1:] != weights[:-1]
    has_changed[sequences.starts[1:-1] - 1] = False
    if has_changed.any():
        row = int(has_changed.argmax()) + 1
        raise DataError(
            t"Hidden or missing values link the steps of a sequence, so {Hint('weights')} must be "
            t"constant within each. They change from {weights[row - 1]:g} to {weights[row]:g} at "
            t"{sequences.describe_row(row)}."
        )


def _sample_windows(window_rows: int, sequences: OrderedSequences) -> OrderedSequences:
    """Return about `SAMPLE_ROWS` rows of positive weight: all, or evenly spaced windows."""
    starts, stops, batch = sequences.starts[:-1], sequences.starts[1:], sequences.batch
    if batch.weights is not None:
        has_weight = batch.weights[starts] > 0
        starts, stops = starts[has_weight], stops[has_weight]
    if (stops - starts).sum() > max(SAMPLE_ROWS, 4 * window_rows):
        window_counts = -((starts - stops) // window_rows)
        bounds = np.append(0, window_counts.cumsum())
        mean_rows = (stops - starts).sum() / bounds[-1]
        indices = np.linspace(0, bounds[-1] - 1, max(int(SAMPLE_ROWS / mean_rows), 4), dtype=int)
        owners = bounds.searchsorted(indices, "right") - 1
        starts = starts[owners] + (indices - bounds[owners]) * window_rows
        stops = np.minimum(starts + window_rows, stops[owners])
    offsets = np.append(0, (stops - starts).cumsum())
    rows = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(stops - starts)
    return OrderedSequences(batch.take_rows(rows), offsets)


def _merge_samples(window_rows: int, results: Iterable[OrderedSequences]) -> OrderedSequences:
    samples = [*results]
    lengths = np.concatenate([np.diff(sample.starts) for sample in samples])
    batch = concatenate_batches([sample.batch for sample in samples])
    return _sample_windows(window_rows, OrderedSequences(batch, np.append(0, lengths.cumsum())))
