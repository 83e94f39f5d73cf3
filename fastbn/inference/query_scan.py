"""A query over the rows of a dataset, with results as arrays or as Arrow batches."""

from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, cast

import numpy as np

from fastbn.arrays import Array
from fastbn.data.encoding.arrow import combine_chunks
from fastbn.data.labels import Name
from fastbn.data.options import ScanOptions
from fastbn.data.types import Column, Data
from fastbn.errors import Expression, Hint, StructureError, emit_warnings
from fastbn.execution.dataset import open_dataset
from fastbn.execution.progress import open_progress_bar
from fastbn.execution.scan import ScanBlock
from fastbn.inference.arrow_results import build_record_batch, get_passthrough_column
from fastbn.inference.compiled import CompiledNetwork
from fastbn.inference.lagged_columns import (
    PASSTHROUGH_ALIAS,
    QueryRows,
    add_lagged_columns,
    read_query_rows,
)
from fastbn.inference.scheduling import BlockEvaluation, OutputWriter
from fastbn.inference.sequence_engine import require_tractable
from fastbn.inference.sequence_queries import SequenceQueries
from fastbn.model.graph import to_names

if TYPE_CHECKING:
    import pyarrow as pa

ROW_INDEX_COLUMN = "<row index>"
MIN_IN_PLACE_ROWS = 2**13
"""Fewer rows are usually one block, whose results need no copy."""
BATCH_ROWS = 2**20
"""Of the results that are computed for whole sequences."""


class QueryScan:
    """One pass over `data`, which ignores the columns of unobserved nodes, and a row's `target`.

    The numbers of skipped cells are added to `skipped` or, if that is None, reported in a warning.
    """

    def __init__(
        self,
        network: CompiledNetwork,
        data: Data,
        options: ScanOptions,
        skipped: dict[Name, int] | None,
        target: Name | None = None,
        passthrough: tuple[Name, ...] = (),
    ) -> None:
        structure, schema = network.structure, network.scan_schema
        unobserved = to_names(options.unobserved, "unobserved nodes")
        excluded = {*structure.validate_node_names(unobserved, "unobserved"), *structure.hidden}
        self._network, self._target = network, target
        self._unknown_nodes = [node for node in structure.nodes if node in excluded]
        is_unlagged_target = target is not None and all(x.node != target for x in structure.lags)
        if structure.lags:
            require_tractable(structure, excluded, network.state_counts)
            if target is not None and is_unlagged_target:
                # Its other rows are evidence only if unknown values link the steps.
                schema = schema._replace(
                    optional_columns={target}, unknown_as_missing=() if excluded else {target}
                )
        elif target is not None:
            excluded.add(target)
        observed = structure.nodes
        if excluded:
            schema = schema.without_columns(frozenset(excluded))
            observed = tuple([node for node in observed if node not in excluded])
        schema = schema.with_settings(
            is_positional=True, unobservable_columns=observed, passthrough_columns=passthrough
        )
        self._options = options
        self._passthrough_keys = {name: name for name in passthrough}
        self._skipped_output, self._skipped = skipped, Counter[Name]()
        self._dataset = open_dataset(data, schema, options).split_by_threads()
        self._rows: QueryRows | None = None
        if structure.lags:
            self._rows = read_query_rows(self._dataset)
            self._skipped.update(self._rows.sequences.batch.skipped)
            self._passthrough_keys = {name: PASSTHROUGH_ALIAS.format(name) for name in passthrough}
            emit_warnings(*self._rows.sequences.intervals.collect_warnings())
        else:
            self._scan = self._dataset.open_scan()

    def decode_batches(self) -> Generator[pa.RecordBatch]:
        """Return the passthrough columns, and the most probable path of the unobserved nodes."""
        network = self._network
        nodes = [node for node in self._unknown_nodes if node in network.states]
        if not (self._rows and nodes):
            raise StructureError(
                t"Decoding needs a network with lags, and a discrete node that is hidden or listed "
                t"in {Hint('unobserved', Expression('[...]'))}."
            )
        return self._slice_batches(
            self._create_sequence_queries().decode_paths(nodes),
            lambda paths: {
                x: network.to_arrow_column(x, path) for x, path in zip(nodes, paths, strict=True)
            },
        )

    def collect_arrays(self, writer: OutputWriter) -> Sequence[Array]:
        """Return the arrays of all rows. Threads write many rows of a known number in place."""
        if (results := self._evaluate_sequences(writer)) is not None:
            self._report_skipped_cells()
            return results
        row_count = self._scan.row_count
        if row_count is None or row_count < MIN_IN_PLACE_ROWS:
            chunks = [evaluation.arrays for evaluation in self._evaluate_blocks(writer)]
            if len(chunks) == 1:
                return chunks[0]
            return [np.concatenate(column) for column in zip(*chunks, strict=True)]
        arrays = writer.allocate(row_count)
        self._scan.add_columns({ROW_INDEX_COLUMN: cast("Column", _RowSlices(row_count))})
        for _ in self._evaluate_blocks(writer, arrays):
            pass
        return arrays

    def iter_batches(
        self, writer: OutputWriter, to_columns: Callable[[Sequence[Array]], dict[Name, pa.Array]]
    ) -> Generator[pa.RecordBatch]:
        """Yield one or more batches of the passthrough columns and then the results."""
        if (results := self._evaluate_sequences(writer)) is not None:
            yield from self._slice_batches(results, to_columns)
            return
        with closing(self._evaluate_blocks(writer)) as evaluations:
            for evaluation in evaluations:
                columns = [
                    (name, get_passthrough_column(evaluation.block, key))
                    for name, key in self._passthrough_keys.items()
                ]
                yield build_record_batch([*columns, *to_columns(evaluation.arrays).items()])

    def _evaluate_sequences(self, writer: OutputWriter) -> Sequence[Array] | None:
        """Return the results if they need inference across steps, and otherwise open the scan."""
        if self._rows is None:
            return None
        structure, queries = self._network.structure, self._create_sequence_queries()
        has_unknown_lags = any(lag.node in queries.incomplete_nodes for lag in structure.lags)
        if has_unknown_lags or writer.is_smoothing:
            assert writer.evaluate_sequences
            return writer.evaluate_sequences(queries)
        lagged = add_lagged_columns(structure, self._dataset, self._rows, self._target)
        self._scan = lagged.open_scan()
        return None

    def _create_sequence_queries(self) -> SequenceQueries:
        assert self._rows
        sequences, schema, _ = self._rows
        names = (*schema.discrete, *schema.continuous)
        return SequenceQueries(self._network, sequences, names, self._options.threads)

    def _slice_batches(
        self, arrays: Sequence[Array], to_columns: Callable[[Sequence[Array]], dict[Name, pa.Array]]
    ) -> Generator[pa.RecordBatch]:
        table = self._rows.passthrough if self._rows else None
        for start in range(0, max(len(arrays[0]), 1), BATCH_ROWS):
            passthrough = [] if table is None else table.slice(start, BATCH_ROWS).columns
            columns = zip(self._passthrough_keys, map(combine_chunks, passthrough), strict=True)
            results = to_columns([array[start : start + BATCH_ROWS] for array in arrays])
            yield build_record_batch([*columns, *results.items()])
        self._report_skipped_cells()

    def _evaluate_blocks(
        self, writer: OutputWriter, out: Sequence[Array] | None = None
    ) -> Generator[BlockEvaluation]:
        def start_block(item: ScanBlock) -> BlockEvaluation:
            if out is None:
                return BlockEvaluation(writer, item, writer.allocate(item.block.row_count))
            rows = cast("slice", item.block.columns.get(ROW_INDEX_COLUMN, slice(0)))
            return BlockEvaluation(writer, item, [array[rows] for array in out])

        progress = bool(self._options.progress)
        with (
            open_progress_bar(progress, self._scan.row_count, "rows") as advance,
            closing(self._scan.map_blocks(start_block)) as evaluations,
        ):
            for evaluation in evaluations:
                evaluation.finish_rows(self._options.threads, advance)
                if evaluation.skipped:
                    self._skipped.update(evaluation.skipped)
                yield evaluation
        self._report_skipped_cells()

    def _report_skipped_cells(self) -> None:
        if self._skipped_output is not None:
            for node, count in self._skipped.items():
                self._skipped_output[node] = self._skipped_output.get(node, 0) + count
        elif self._skipped and self._options.unknown == "missing":
            emit_warnings(
                f"{describe_skipped_cells(self._skipped)} Pass a dict as skipped= to receive the "
                "counts instead of this warning."
            )


def describe_skipped_cells(skipped: Mapping[Name, int]) -> str:
    counts = ", ".join(f"{count:,} of {node!r}" for node, count in skipped.items())
    return (
        f"Cells with unknown labels were read as missing: {counts}. "
        "The results of their rows use only the other cells."
    )


class _RowSlices:
    """A column whose slices are the slice objects, so that each block learns its row indices."""

    def __init__(self, row_count: int) -> None:
        self._row_count = row_count

    def __len__(self) -> int:
        return self._row_count

    def __getitem__(self, rows: slice) -> slice:
        return rows
