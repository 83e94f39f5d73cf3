"""Encoded rows in memory, of which any subset can be fitted."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from fastbn._native import recode
from fastbn.arrays import Array
from fastbn.data.batch import Codes
from fastbn.data.labels import Name
from fastbn.data.levels import Levels, resolve_states
from fastbn.data.options import ScanOptions
from fastbn.data.schema import ScanSchema
from fastbn.data.sequences.batch import SequenceBatch, encode_sequence_block
from fastbn.errors import DataError
from fastbn.execution.dataset import Dataset
from fastbn.execution.executor import FunctionReducer
from fastbn.execution.scan import ScanBlock
from fastbn.learning.grouped.counting import add_group_column, require_group_labels
from fastbn.learning.interventions import Interventions
from fastbn.model.structure import Structure
from fastbn.statistics.grouped import explain_fractional_groups

SEQUENCE_COLUMN, TIME_COLUMN = "<sequence ids>", "<times>"
MAX_STREAM_BYTES = 2**30
"""For the encoded rows of data that can be read only once, whose size is not known in advance."""


class LoadedRows(NamedTuple):
    columns: Mapping[Name, Codes | Array]
    """Discrete columns have their final states, as if declared, so every subset has them too."""
    options: ScanOptions
    """With which to read `columns`. They name columns where the caller passed arrays."""
    skipped: Mapping[Name, int]
    row_count: int
    inferred_levels: Mapping[Name, Levels]
    """For each column whose states were not declared, levels that do not declare them either."""

    def without_inferred_states(self) -> LoadedRows:
        """Return the same rows, of which a subset has only the undeclared states that it uses."""
        columns = {
            name: Codes(x.values, self.inferred_levels[name])
            for name, x in self.columns.items()
            if isinstance(x, Codes) and name in self.inferred_levels
        }
        return self._replace(columns={**self.columns, **columns})

    def take_rows(self, rows: Array) -> dict[Name, Codes | Array]:
        return {
            name: Codes(x.values[rows], x.levels) if isinstance(x, Codes) else x[rows]
            for name, x in self.columns.items()
        }


def build_full_schema(structure: Structure, dataset: Dataset) -> ScanSchema:
    """Return a schema with every column that a fit reads, except for sequence ids and times."""
    schema, options = dataset.schema, dataset.options
    extra = (name for x in structure.declared_types.values() for name in x.extra_columns)
    schema = schema._replace(continuous=tuple(dict.fromkeys((*schema.continuous, *extra))))
    if options.interventions is not None:
        schema = Interventions(structure, schema, options.interventions).schema
    return schema if options.group_by is None else add_group_column(schema, options.group_by)


def load_rows(structure: Structure, dataset: Dataset) -> LoadedRows:
    """Read all the rows of local data, in one pass."""
    options, schema = dataset.options, build_full_schema(structure, dataset)
    if structure.lags:
        schema = schema.with_sequences(options.sequence, options.time)

    def read_block(item: ScanBlock) -> list[SequenceBatch]:
        if structure.lags:
            return [encode_sequence_block(item.block, item.schema)]
        batch = item.encode_batch()
        if schema.group is not None:
            codes = batch.codes[[*schema.discrete].index(schema.group)].values
            require_group_labels(codes, batch, schema.group, item.block)
        return [SequenceBatch(batch, None, None)]

    reducer = FunctionReducer(read_block)
    if not dataset.is_repeatable:
        reducer = FunctionReducer(read_block, _collect_stream)
    with explain_fractional_groups(schema.group, schema.group):
        blocks = dataset.with_schema(schema).reduce_batches(reducer)
    batch, ids, times = SequenceBatch.concatenate(blocks)
    columns: dict[Name, Codes | Array] = dict(zip(schema.continuous, batch.values, strict=True))
    inferred_levels = {}
    for name, codes in zip(schema.discrete, batch.codes, strict=True):
        if name not in structure.hidden:
            columns[name] = declared = _declare_states(name, codes)
            if not codes.levels.orders:
                tokens = codes.levels.missing_tokens
                inferred_levels[name] = Levels(declared.levels.labels, missing_tokens=tokens)
    for (name, domain), flags in zip(
        schema.indicator_columns.items(), batch.indicators, strict=True
    ):
        columns.setdefault(name, Codes(flags, domain.levels))
    if schema.weights is not None and batch.weights is not None:
        columns[schema.weights] = batch.weights
    if ids:
        columns[SEQUENCE_COLUMN] = ids.codes
    if times:
        columns[TIME_COLUMN] = times.values
    options = replace(
        options,
        weights=schema.weights,
        interventions=name_intervention_columns(schema, options),
        group_by=schema.group,
        sequence=SEQUENCE_COLUMN if ids else None,
        time=TIME_COLUMN if times else None,
        encoding=None,
    )
    return LoadedRows(columns, options, batch.skipped, batch.row_count, inferred_levels)


def _collect_stream(results: Iterable[list[SequenceBatch]]) -> list[SequenceBatch]:
    blocks: list[SequenceBatch] = []
    byte_count = row_count = 0
    for block in chain.from_iterable(results):
        blocks.append(block)
        batch, ids, times = block
        arrays = [*batch.arrays, *([ids.codes] if ids else []), *([times.values] if times else [])]
        byte_count += sum(array.nbytes for array in arrays)
        row_count += batch.row_count
        if byte_count > MAX_STREAM_BYTES:
            raise DataError(
                f"These rows can be read only once, so they must be held in memory, and the first "
                f"{row_count:,} exceed the limit of {MAX_STREAM_BYTES:,} bytes. Write them to "
                "files and pass the paths, or pass a list of the batches."
            )
    return blocks


def name_intervention_columns(
    schema: ScanSchema, options: ScanOptions
) -> Name | dict[Name, Name] | None:
    """Return `options.interventions`, with each array replaced by its name in `schema`."""
    columns = options.interventions
    if isinstance(columns, Mapping):
        return {x: schema.with_column(f"interventions on {x}", y)[1] for x, y in columns.items()}
    return None if columns is None else schema.with_column("interventions", columns)[1]


def _declare_states(name: Name, codes: Codes) -> Codes:
    is_present = recode.get_present_mask(codes.values, len(codes.levels.labels))
    states, indices = resolve_states(name, codes.levels, is_present)
    return codes.remap_codes(indices, Levels.from_declared(states))[0]
