"""Exact inference in the native solver, for networks of native factors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastbn._native.inference import GROUP_NODES, Model, Solver, TreewidthError
from fastbn._native.patterns import MissingnessPatterns
from fastbn.arrays import Array, Floats, Mask
from fastbn.capabilities import Feature, require_supported
from fastbn.data.labels import Name
from fastbn.errors import Hint, format_values
from fastbn.inference.engine import Evidence, Parents, allocate_columns
from fastbn.inference.joint_tables import build_joint_tables
from fastbn.inference.options import APPROXIMATION_HINT, Imputation, IntractableError
from fastbn.nodes.factors import NativeFactor


class ExpectedCells(NamedTuple):
    log_likelihoods: Floats
    """Of each row, without its weight. That of a row of weight 0 is unspecified."""
    cells: dict[Name, Floats]
    """For each node, flat: a table's counts or a Gaussian node's moments, as expectations over the
    rows in which its family has a missing value. `tabulate_batch` omits exactly those rows."""


class ExactEngine:
    """An `InferenceEngine` that also samples, and computes expected statistics.

    `solvers` is a pool of idle solvers. Engines of one graph can share it, and so their plans.
    """

    def __init__(
        self,
        parents: Parents,
        factors: Mapping[Name, NativeFactor],
        solvers: list[Solver] | None = None,
    ) -> None:
        self.state_counts = {node: factors[node].state_count for node in parents}
        self._has_continuous_nodes = 0 in self.state_counts.values()
        self._sparse_nodes = [node for node in parents if factors[node].keys is not None]
        self.indices = {node: index for index, node in enumerate(parents)}
        self._solvers = [] if solvers is None else solvers
        self._families: list[tuple[int, list[int], list[int], NativeFactor]] = []
        for node, state_count in self.state_counts.items():
            family = (*parents[node], node)
            discrete = [self.indices[name] for name in family if self.state_counts[name]]
            continuous = [self.indices[name] for name in family if not self.state_counts[name]]
            self._families.append((state_count, discrete, continuous, factors[node]))
        self.model = Model(self._families)

    def score_rows(
        self, evidence: Evidence, out: Floats, node_terms: Sequence[Floats] | None = None
    ) -> None:
        with self._acquire_solver(evidence) as solver:
            model = self._scoring_model if node_terms is None else self.model
            solver.score_rows(model, self._get_columns(evidence), out, node_terms)

    def find_possible_rows(self, evidence: Evidence) -> Mask:
        log_likelihoods = np.empty(evidence.row_count)
        self.score_rows(evidence, log_likelihoods)
        return log_likelihoods != -np.inf

    def compute_posterior(self, evidence: Evidence, node: Name, out: Floats) -> None:
        with self._acquire_solver(evidence) as solver:
            columns = self._get_columns(evidence)
            solver.compute_posterior(self.model, columns, self.indices[node], out)

    def predict_point(self, evidence: Evidence, node: Name, out: Array) -> None:
        with self._acquire_solver(evidence) as solver:
            solver.impute_rows(self.model, self._get_columns(evidence), [out], self.indices[node])

    def impute_rows(self, evidence: Evidence, out: Sequence[Array]) -> None:
        with self._acquire_solver(evidence) as solver:
            imputation = evidence.options.imputation
            solver.impute_rows(
                self.model,
                self._get_columns(evidence),
                out,
                is_joint=imputation is Imputation.JOINT,
                checks_zeros=imputation is Imputation.POSSIBLE,
            )

    def sample_rows(
        self,
        streams: Array,
        first_row: int,
        out: Sequence[Array],
        is_fixed: bytes | None = None,
        inputs: Mapping[Name, Array] | None = None,
    ) -> None:
        """Write the rows of a sample from `first_row` on, except the columns that are fixed.

        `inputs` has one value for each column that is no node. Native factors read none.
        """
        self.model.sample_rows(streams, first_row, out, is_fixed)

    def sample_posterior(
        self, evidence: Evidence, streams: Array, first_row: int
    ) -> tuple[Floats, dict[Name, Array]]:
        """Return the log-likelihoods, and the columns with missing values sampled jointly.

        A row's draw depends only on `streams` and on its index, counted from `first_row`.
        """
        log_likelihoods = np.empty(evidence.row_count)
        samples = allocate_columns(self.state_counts, evidence.row_count)
        with self._acquire_solver(evidence) as solver:
            columns = self._get_columns(evidence)
            solver.sample_posterior(
                self.model, columns, log_likelihoods, [*samples.values()], streams, first_row
            )
        return log_likelihoods, samples

    def compute_expected_cells(
        self, evidence: Evidence, weights: Floats | None = None
    ) -> ExpectedCells:
        """Run the E step. The cells are undefined if a row with weight has probability zero."""
        if self._sparse_nodes:
            require_supported({Feature.SPARSE: self._sparse_nodes}, Feature.MISSING_IN_FAMILY)
        log_likelihoods = np.empty(evidence.row_count)
        with self._acquire_solver(evidence) as solver:
            columns = self._get_columns(evidence)
            cells = solver.compute_expected_cells(self.model, columns, log_likelihoods, weights)
        return ExpectedCells(log_likelihoods, self._split_by_node(cells))

    def collect_patterns(
        self, evidence: Evidence, weights: Floats | None = None
    ) -> MissingnessPatterns | None:
        """Return the distinct missingness patterns, if all factors are dense tables."""
        with self._acquire_solver(evidence) as solver:
            return solver.collect_patterns(self.model, self._get_columns(evidence), weights)

    def compute_expected_pattern_cells(
        self, patterns: MissingnessPatterns, partition: int
    ) -> tuple[float, dict[Name, Floats]]:
        """Run the E step on one partition. The log-likelihood covers only its groups."""
        with self._acquire_solver(Evidence(0, {})) as solver:
            total, cells = solver.compute_expected_pattern_cells(self.model, patterns, partition)
        return total, self._split_by_node(cells)

    @cached_property
    def result_bounds(self) -> list[int]:
        """The offsets of the nodes' marginals in the output of a `Propagation`."""
        return [int(offset) for offset in self.model.result_offsets]

    @cached_property
    def is_discrete(self) -> Mask:
        return np.array([*self.state_counts.values()], bool)

    @cached_property
    def _scoring_model(self) -> Model:
        """The model with joint tables, which score complete rows faster."""
        if self._sparse_nodes or self._has_continuous_nodes:
            return self.model
        scopes = [discrete for _, discrete, _, _ in self._families]
        log_tables = [np.asarray(factor.log_parameters) for *_, factor in self._families]
        return Model(self._families, build_joint_tables(scopes, log_tables))

    def _split_by_node(self, cells: Floats) -> dict[Name, Floats]:
        bounds = zip(self.state_counts, pairwise(self.model.offsets.tolist()), strict=True)
        return {node: cells[start:stop] for node, (start, stop) in bounds}

    def _get_columns(self, evidence: Evidence) -> list[Array]:
        """Return a column for each node. Columns of `evidence` that are not nodes are ignored."""
        columns = evidence.columns
        if columns.keys() >= self.state_counts.keys():
            return [columns[node] for node in self.state_counts]
        codes = np.full(evidence.row_count, -1, np.int8)
        values = np.full(
            evidence.row_count if self._has_continuous_nodes else 0, np.nan, np.float32
        )
        return [
            columns.get(x, codes if count else values) for x, count in self.state_counts.items()
        ]

    @contextmanager
    def _acquire_solver(self, evidence: Evidence) -> Iterator[Solver]:
        try:
            solver = self._solvers.pop()
        except IndexError:
            solver = Solver()
        solver.max_cells = evidence.options.max_cells
        try:
            yield solver
        except TreewidthError as error:
            row, indices = error.args
            nodes = [*self.state_counts]
            raise IntractableError(
                t"In {evidence.describe_row(row)}, {len(indices):,} unknown nodes form a group "
                t"whose treewidth is too high for exact inference: "
                t"{format_values(nodes[index] for index in indices)}. The limit for one group "
                t"is {evidence.options.describe_limit()} and {GROUP_NODES:,} nodes. Give values "
                t"for more of them, or omit the row. To score, predict or impute, increase "
                t"{Hint('memory')}; the last two also take {APPROXIMATION_HINT}."
            ) from None
        finally:
            self._solvers.append(solver)
