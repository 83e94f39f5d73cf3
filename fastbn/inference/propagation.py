"""Exact results of the queries on one row of evidence, from the kernel's `Propagation`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import inf, prod
from typing import Protocol

import numpy as np

from fastbn._native.inference import GROUP_NODES, Propagation, SearchLimitError
from fastbn.arrays import Array, Floats
from fastbn.data.labels import Name
from fastbn.errors import Hint, format_values
from fastbn.inference.engine import allocate_columns, create_random_streams
from fastbn.inference.given import QueryEvidence
from fastbn.inference.options import APPROXIMATION_HINT, InferenceOptions, IntractableError
from fastbn.inference.static import StaticNetwork

type RowWriter = Callable[[Array, int, Sequence[Array]], None]
"""Takes each node's random stream and the index of the first row, and fills each node's column."""

MIN_SPLIT_CELLS = 2**20
"""The marginals of a smaller plan come from one propagation."""
MAX_SPLIT_GROWTH = 3
"""Targets share a plan if it has at most this many times the cells of that for the evidence."""
SPLIT_PLAN_COUNT = 25
"""A typical cost of all the split plans, as a multiple of that of the plan for the evidence."""


class QuerySolver(Protocol):
    """Evaluates queries about unobserved nodes. Evidence of probability zero gives None."""

    def compute_marginals(self, nodes: Sequence[Name]) -> Mapping[Name, Floats] | None:
        """Return each node's probabilities, or its mean and variance."""

    def compute_joint(self, nodes: Sequence[Name]) -> Floats | None:
        """Return a table with an axis for each discrete node."""

    def compute_covariance(self, nodes: Sequence[Name]) -> tuple[Floats, Floats] | None:
        """Return the mean and the covariance of continuous nodes."""

    def compute_mode(self, nodes: Sequence[Name]) -> Sequence[int] | None:
        """Return the most probable joint codes of discrete nodes."""

    def create_row_writer(self) -> RowWriter | None:
        """Return a sampler of all nodes, which any number of threads may call."""


class ExactSolver:
    """A `QuerySolver` for `targets`, or for any subset of them."""

    def __init__(
        self,
        network: StaticNetwork,
        evidence: QueryEvidence,
        targets: Sequence[Name],
        options: InferenceOptions,
    ) -> None:
        self._network, self._evidence, self._options = network, evidence, options
        self._engine, self._columns = network.reduce_to_native(
            evidence.columns, evidence.likelihoods, targets, evidence.description
        )
        self._indices = indices = self._engine.indices
        self._values = np.full(len(indices), np.nan)
        for name, column in self._columns.items():
            if name in indices:
                self._values[indices[name]] = column[0]
        self._likelihoods = {indices[node]: x for node, x in evidence.likelihoods.items()}

    def compute_marginals(self, nodes: Sequence[Name]) -> Mapping[Name, Floats] | None:
        bounds = self._engine.result_bounds
        out = np.empty(bounds[-1])
        indices = [self._indices[node] for node in nodes]
        if not self._write_marginals(indices, out):
            return None
        return {x: out[bounds[i] : bounds[i + 1]] for x, i in zip(nodes, indices, strict=True)}

    def compute_joint(self, nodes: Sequence[Name]) -> Floats | None:
        table = self._plan_joint_query(nodes).compute_joint()
        shape = [self._network.state_counts[node] for node in nodes]
        return None if table is None else table.reshape(shape)

    def compute_covariance(self, nodes: Sequence[Name]) -> tuple[Floats, Floats] | None:
        if (moments := self._plan_joint_query(nodes).compute_covariance()) is None:
            return None
        count = len(nodes)
        lower = moments[count:].reshape(count, count)
        return moments[:count], lower + np.tril(lower, -1).T

    def compute_mode(self, nodes: Sequence[Name]) -> Sequence[int] | None:
        try:
            codes = self._plan_joint_query(nodes).compute_mode()
        except IntractableError as error:
            codes = self._search_mode(nodes, error)
        return None if codes is None else codes.astype(int).tolist()

    def create_row_writer(self) -> RowWriter | None:
        """Sample the evidence's ancestors from their posterior, and then the others forward."""
        network, indices = self._network, self._indices
        upstream = network.find_ancestors([*self._columns, *self._evidence.likelihoods])
        nodes = [node for node in network.state_counts if node in upstream]
        propagation = self._plan_query([indices[x] for x in nodes if x not in self._columns], False)
        if not propagation.prepare_sampling():
            return None
        is_fixed = bytes(node in upstream for node in network.state_counts)
        auxiliary = {
            node: count
            for node, count in self._engine.state_counts.items()
            if node not in network.state_counts
        }

        def write_rows(streams: Array, first_row: int, out: Sequence[Array]) -> None:
            columns = dict(zip(network.state_counts, out, strict=True))
            columns |= allocate_columns(auxiliary, len(out[0]))
            all_streams = create_random_streams(int(streams[0]), len(indices))
            propagation.sample_rows(all_streams, first_row, [columns[node] for node in indices])
            network.engine.sample_rows(streams, first_row, out, is_fixed, self._evidence.columns)

        return write_rows

    def _search_mode(self, nodes: Sequence[Name], error: IntractableError) -> Floats | None:
        """Branch and bound needs no constrained elimination order. Raise `error` if it fails."""
        targets = [self._indices[node] for node in nodes]
        likelihoods = {self._indices[x]: np.ones(self._network.state_counts[x]) for x in nodes}
        likelihoods |= self._likelihoods
        max_cells = self._options.max_cells
        search = Propagation(
            self._engine.model, self._values, likelihoods, targets, False, max_cells
        )
        if search.cell_count < inf and len(targets) <= GROUP_NODES:
            with suppress(SearchLimitError):
                return search.search_mode()
        raise error

    def _write_marginals(self, targets: Sequence[int], out: Floats) -> bool:
        """Use one propagation, unless the barren targets make it much larger than several are."""
        max_cells = self._options.max_cells
        if len(targets) < 2:
            return self._plan_query(targets, False).write_marginals(out)
        propagation = self._create_propagation(targets, False, min(MIN_SPLIT_CELLS, max_cells))
        if propagation.cell_count < inf:
            return propagation.write_marginals(out)
        nodes = [*self._indices]
        upstream = self._network.find_ancestors([*self._columns, *self._evidence.likelihoods])
        base = self._plan_query([x for x in targets if nodes[x] in upstream], False)
        pending = sorted((x for x in targets if nodes[x] not in upstream), reverse=True)
        split_cells = min(SPLIT_PLAN_COUNT * int(base.cell_count), max_cells)
        if pending and split_cells > MIN_SPLIT_CELLS:
            propagation = self._create_propagation(targets, False, split_cells)
            if propagation.cell_count < inf:
                return propagation.write_marginals(out)
        budget = min(max(MIN_SPLIT_CELLS, MAX_SPLIT_GROWTH * int(base.cell_count)), max_cells)
        if not base.write_marginals(out):
            return False
        del base
        count = (len(pending) + 7) // 8
        while pending:
            batch = pending[:count]
            propagation = self._create_propagation(
                batch, False, budget if len(batch) > 1 else max_cells, checks_zeros=False
            )
            if propagation.cell_count == inf and len(batch) > 1:
                count = (len(batch) + 3) // 4
                continue
            self._validate_size(propagation).write_marginals(out)
            is_done = propagation.is_solved & self._engine.is_discrete
            pending = [x for x in pending[count:] if not is_done[x]]
            count += (count + 1) // 2
        return True

    def _plan_joint_query(self, nodes: Sequence[Name]) -> Propagation:
        return self._plan_query([self._indices[node] for node in nodes], True)

    def _plan_query(self, targets: Sequence[int], is_joint: bool) -> Propagation:
        """A group without a target is checked for probability zero only within the limit."""
        max_cells = self._options.max_cells
        propagation = self._create_propagation(targets, is_joint, max_cells)
        if propagation.cell_count == inf:
            required = self._create_propagation(targets, is_joint, 0, checks_zeros=False)
            if (required.is_solved != propagation.is_solved).any():
                propagation = self._create_propagation(
                    targets, is_joint, max_cells, checks_zeros=False
                )
        return self._validate_size(propagation)

    def _create_propagation(
        self, targets: Sequence[int], is_joint: bool, max_cells: int, *, checks_zeros: bool = True
    ) -> Propagation:
        model, values = self._engine.model, self._values
        return Propagation(
            model, values, self._likelihoods, targets, is_joint, max_cells, checks_zeros
        )

    def _validate_size(self, propagation: Propagation) -> Propagation:
        if propagation.cell_count < inf:
            return propagation
        solved = zip(self._indices, propagation.is_solved, strict=True)
        nodes = [x for x, is_solved in solved if is_solved and x in self._network.state_counts]
        raise IntractableError(
            t"In {self._evidence.description}, {len(nodes):,} unknown nodes form a group whose "
            t"treewidth is too high for exact inference: {format_values(nodes)}. The limit is "
            t"{self._options.describe_limit()} and {GROUP_NODES:,} nodes. Give values for more of "
            t"them, query fewer nodes jointly, increase {Hint('memory')}, or pass "
            t"{APPROXIMATION_HINT}."
        )


def validate_joint_size(
    nodes: Sequence[Name], shape: Sequence[int], options: InferenceOptions
) -> None:
    if (cell_count := prod(shape)) > options.max_cells or len(shape) > 64:
        raise IntractableError(
            t"The joint table of {format_values(nodes)} is too large: it has {len(shape)} axes and "
            t"{cell_count:,} cells, and the limit is 64 axes and {options.describe_limit()}. Query "
            t"fewer nodes, increase {Hint('memory')}, or query their marginals or MAP states."
        )
