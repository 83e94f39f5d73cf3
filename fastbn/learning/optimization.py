"""Runs the optimizers of iterative node types. All the nodes share each pass over the rows."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from fastbn._native.columns import InvalidBatchError
from fastbn.arrays import Array, Floats
from fastbn.data.batch import Batch, Codes, get_code_dtype
from fastbn.data.domain import Domain
from fastbn.data.encoding.arrow import are_codes_in_range
from fastbn.data.labels import Name
from fastbn.execution.dataset import Dataset
from fastbn.execution.progress import open_progress_bar
from fastbn.execution.scan import ScanBlock
from fastbn.learning.interventions import Interventions
from fastbn.learning.priors import assign_priors
from fastbn.model.statistics import Statistics
from fastbn.nodes.optimizer import BatchFunction, Optimizer, OptimizerBatch, Passes, Summable
from fastbn.nodes.prior import PriorOption

MAX_CACHE_BYTES = 32 * 2**20
"""Encoded columns up to this size are cached between passes. Larger ones are read again."""
PILOT_ROWS = 2**15
MAX_PILOT_CELLS = 2**21
MIN_SAMPLE_STRIDE = 12
"""A pilot fit to a sample saves two or three passes, so with a smaller stride it costs more."""
MAX_SMALL_CELLS = 2**17
"""Up to this size, the sample has every row, because a pass costs more than its arithmetic."""


class Optimization:
    """The optimizers of a structure, and the columns that they read."""

    def __init__(self, statistics: Statistics, dataset: Dataset, prior: PriorOption) -> None:
        statistics.validate_states()
        structure = statistics.structure
        priors = assign_priors(structure, prior)
        self.optimizers = {
            node: structure.node_types[node].create_optimizer(
                structure.build_family(node, statistics.states), priors.get(node)
            )
            for node in structure.iterative_nodes
        }
        self._statistics = statistics
        self._progress = bool(dataset.options.progress)
        dataset = dataset.without_progress() if self._progress else dataset
        self._dataset = _select_columns(statistics, dataset, self.optimizers)

    def fit_nodes(self) -> Statistics:
        """Return the statistics, with the result of each optimizer."""
        column_count = sum(len(x.columns) + 1 for x in self.optimizers.values())
        stride = self._statistics.rows // min(PILOT_ROWS, max(MAX_PILOT_CELLS // column_count, 1))
        stride = stride if stride >= MIN_SAMPLE_STRIDE else 0
        if self._statistics.rows * column_count <= MAX_SMALL_CELLS:
            stride = 1
        algorithms = {node: x.optimize(stride) for node, x in self.optimizers.items()}
        return replace(self._statistics, optimizer_results=self.run_passes(algorithms))

    def run_passes[Result](self, algorithms: Mapping[Name, Passes[Result]]) -> dict[Name, Result]:
        """Run each node's algorithm to its end, and return the results in the same order."""
        results: dict[Name, Result] = {}
        sums: Mapping[Name, Summable | None] = dict.fromkeys(algorithms)
        with open_progress_bar(self._progress, None, "passes") as advance:
            while True:
                functions = {}
                for node, total in sums.items():
                    try:
                        functions[node] = algorithms[node].send(total)
                    except StopIteration as stop:
                        results[node] = stop.value
                if not functions:
                    return {node: results[node] for node in algorithms}
                sums = self._dataset.reduce_batches(_SumReducer(functions))
                advance(1)


class _SharedBatch(NamedTuple):
    """The `OptimizerBatch` of each node. They share their columns."""

    by_node: Mapping[Name, OptimizerBatch]
    nbytes: int


class _SumReducer(NamedTuple):
    functions: Mapping[Name, BatchFunction]

    def map_batch(self, batch: _SharedBatch) -> dict[Name, Summable]:
        return {node: function(batch.by_node[node]) for node, function in self.functions.items()}

    def merge_results(self, results: Iterable[dict[Name, Summable]]) -> dict[Name, Summable]:
        results = iter(results)
        totals = next(results)
        for result in results:
            with np.errstate(all="ignore"):  # An optimizer rejects a sum that is not finite.
                totals = {node: total + result[node] for node, total in totals.items()}
        return totals


class _BatchEncoder(NamedTuple):
    """Encodes blocks with the states that the counting pass found."""

    domains: Mapping[Name, Domain]
    family_indices: Mapping[Name, int]
    interventions: Interventions | None
    row_bytes: int
    copy: bool
    """A source may reuse its buffers, or slice them from far larger ones."""

    def encode_block(self, block: ScanBlock) -> list[_SharedBatch]:
        return [block.run_kernel(partial(self._convert_batch, block))]

    def _convert_batch(self, block: ScanBlock, batch: Batch) -> _SharedBatch:
        columns = dict(zip(block.schema.continuous, batch.values, strict=True))
        for (name, domain), codes in zip(self.domains.items(), batch.codes, strict=True):
            columns[name] = _remap_to_states(codes, domain)
        weights: Floats | None = batch.weights
        if self.copy:
            columns = {name: column.copy() for name, column in columns.items()}
            weights = None if weights is None else weights.copy()
        row_masks = self.interventions.build_row_masks(batch) if self.interventions else {}
        describe_row = block.block._replace(columns={}).describe_row
        by_node = {}
        for node, family_index in self.family_indices.items():
            node_weights = weights
            if family_index in row_masks:
                is_intervened = row_masks[family_index]
                node_weights = np.where(is_intervened, 0.0, 1.0 if weights is None else weights)
            by_node[node] = OptimizerBatch(batch.row_count, columns, node_weights, describe_row)
        return _SharedBatch(by_node, self.row_bytes * batch.row_count)


def _select_columns(
    statistics: Statistics, dataset: Dataset, optimizers: Mapping[Name, Optimizer]
) -> Dataset[_SharedBatch]:
    """Return the columns that `optimizers` read, cached if they fit in `MAX_CACHE_BYTES`."""
    structure, states = statistics.structure, statistics.states
    names = dict.fromkeys(name for optimizer in optimizers.values() for name in optimizer.columns)
    domains = {x: Domain(states[x]) for x in structure.scan_schema.discrete if x in names}
    schema = structure.scan_schema  # It caches these variants, each with its encoder.
    schema = schema.without_columns(frozenset(schema.discrete.keys() - names)).with_settings(
        continuous=tuple([name for name in names if name not in domains])
    )
    row_bytes = sum(np.dtype(get_code_dtype(len(states[name]))).itemsize for name in domains)
    row_bytes += 8 * len(schema.continuous)
    if dataset.options.weights is not None:
        row_bytes += 8
    interventions = None
    if dataset.options.interventions is not None:
        interventions = Interventions(structure, schema, dataset.options.interventions)
        schema = interventions.schema
        row_bytes += 8 * len(optimizers)
    dataset = dataset.with_schema(schema)
    is_cached = row_bytes * statistics.rows <= MAX_CACHE_BYTES and not dataset.is_distributed
    family_indices = {node: structure.get_family_index(node) for node in optimizers}
    encoder = _BatchEncoder(domains, family_indices, interventions, row_bytes, copy=is_cached)
    if is_cached:
        return dataset.cache_batches(encoder.encode_block, inf)
    return dataset.transform_batches(encoder.encode_block)


def _remap_to_states(codes: Codes, domain: Domain) -> Array:
    """Return indices in the states. A label that is no state occurs only in rows of weight 0."""
    remapped, first_invalid_row = codes.remap_to_domain(domain)
    if first_invalid_row >= 0 or not are_codes_in_range(remapped.values, len(domain.states)):
        raise InvalidBatchError
    return remapped.values
