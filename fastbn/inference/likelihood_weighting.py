"""Approximate inference: forward samples with the evidence fixed, weighted by its likelihood."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from fastbn._native.causes import generate_uniforms
from fastbn.arrays import Array, Floats
from fastbn.capabilities import Feature, require_supported
from fastbn.data.labels import Name
from fastbn.errors import emit_warnings, validate_integer
from fastbn.inference.compiled import CompiledNetwork
from fastbn.inference.engine import (
    BlockWriter,
    Evidence,
    allocate_columns,
    create_random_streams,
    get_posterior_width,
    select_points,
)
from fastbn.inference.given import QueryEvidence
from fastbn.inference.options import Imputation
from fastbn.inference.propagation import RowWriter
from fastbn.inference.row_fallback import add_row_fallback, to_query_evidence
from fastbn.inference.static import StaticNetwork
from fastbn.nodes.posteriors import Seed

MIN_EFFECTIVE_DRAWS = 100
MIN_MODE_DRAWS = 10
CHUNK_CELLS = 2**21


@dataclass(frozen=True)
class LikelihoodWeighting:
    """Approximate inference, for `method=` in queries and predictions.

    A `FitWarning` reports an effective sample size under 100.

    Parameters
    ----------
    draws : int, default 10_000
        The number of weighted draws for a query, or for each row that has no exact result.
    seed : int or numpy.random.Generator, default 0
        One seed gives the same result on any number of threads.
    """

    draws: int = 10_000
    seed: Seed = 0

    def __post_init__(self) -> None:
        validate_integer("draws", self.draws, 1)


class WeightingRun:
    """The random streams of one call, which all its rows share, and its one warning."""

    def __init__(self, method: LikelihoodWeighting) -> None:
        if not isinstance(method, LikelihoodWeighting):
            raise TypeError(f"method must be LikelihoodWeighting(...) or None, not {method!r}.")
        self.draw_count = method.draws
        self.seed = int(create_random_streams(method.seed, 1)[0])
        self._has_warned = False

    def warn_once(self, problem: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            emit_warnings(
                f"{problem}, so the result is unreliable. Use over {self.draw_count:,} draws."
            )


class WeightedSolver:
    """A `QuerySolver` for `targets`. If no draw has a positive weight, its results are None."""

    def __init__(
        self,
        network: StaticNetwork,
        evidence: QueryEvidence,
        targets: Sequence[Name],
        run: WeightingRun,
    ) -> None:
        self._state_counts, self._run = network.state_counts, run
        self._columns, log_weights = _draw_weighted_rows(network, evidence, targets, run)
        self._weights: Floats | None = None
        effective_count = 0.0
        if (maximum := log_weights.max()) > -np.inf:
            weights = np.exp(log_weights - maximum)
            self._weights = weights = weights / weights.sum()
            effective_count = 1 / np.square(weights).sum()
        if round(effective_count) < MIN_EFFECTIVE_DRAWS:
            run.warn_once(
                f"In {evidence.description}, likelihood weighting has an effective sample size of "
                f"{effective_count:.1f}"
            )

    def compute_marginals(self, nodes: Sequence[Name]) -> Mapping[Name, Floats] | None:
        if (weights := self._weights) is None:
            return None
        marginals = {}
        for node in nodes:
            column = self._columns[node]
            if state_count := self._state_counts[node]:
                marginals[node] = np.bincount(column, weights, state_count).astype(float)
            else:
                mean = (weights * column).sum()
                marginals[node] = np.array([mean, (weights * (column - mean) ** 2).sum()])
        return marginals

    def compute_joint(self, nodes: Sequence[Name]) -> Floats | None:
        if self._weights is None:
            return None
        shape = [self._state_counts[node] for node in nodes]
        cells = np.zeros(len(self._weights), np.intp)
        for node, size in zip(nodes, shape, strict=True):
            cells = cells * size + self._columns[node]
        return np.bincount(cells, self._weights, prod(shape)).astype(float).reshape(shape)

    def compute_covariance(self, nodes: Sequence[Name]) -> tuple[Floats, Floats] | None:
        if (weights := self._weights) is None:
            return None
        values = np.array([self._columns[x] for x in nodes]).reshape(len(nodes), len(weights))
        mean = values @ weights
        residuals = (values - mean[:, None]) * np.sqrt(weights)
        return mean, residuals @ residuals.T

    def compute_mode(self, nodes: Sequence[Name]) -> Sequence[int] | None:
        if self._weights is None:
            return None
        if not nodes:
            return []
        codes = np.column_stack([self._columns[node] for node in nodes])
        distinct, indices = np.unique(codes, axis=0, return_inverse=True)
        mode = np.bincount(indices, self._weights).argmax()
        if (count := np.count_nonzero(indices == mode)) < MIN_MODE_DRAWS:
            self._run.warn_once(f"The most probable states occur in only {count} of the draws")
        return [int(code) for code in distinct[mode]]

    def create_row_writer(self) -> RowWriter | None:
        """Resample the draws in proportion to their weights."""
        if self._weights is None:
            return None
        cumulative = self._weights.cumsum()

        def write_rows(streams: Array, first_row: int, out: Sequence[Array]) -> None:
            uniforms = generate_uniforms(int(streams[0]), first_row, len(out[0]))
            rows = cumulative.searchsorted(uniforms * cumulative[-1], "right")
            for node, column in zip(self._state_counts, out, strict=True):
                column[:] = self._columns[node][rows]

        return write_rows


class RowApproximation:
    """Writers that use likelihood weighting in the rows that have no exact result."""

    def __init__(self, network: CompiledNetwork, method: LikelihoodWeighting) -> None:
        require_supported(network.structure.used_features, Feature.APPROXIMATE_ROWS)
        self._network, self._run = network, WeightingRun(method)

    def wrap_posterior_writer(self, write: BlockWriter, node: Name) -> BlockWriter:
        def write_row(row: Evidence, out: Sequence[Array]) -> None:
            out[0][0] = self._estimate_marginals(row, [node])[node]

        return add_row_fallback(write, write_row)

    def wrap_point_writer(self, write: BlockWriter, node: Name) -> BlockWriter:
        def write_row(row: Evidence, out: Sequence[Array]) -> None:
            out[0][:] = self._to_point(node, self._estimate_marginals(row, [node])[node])

        return add_row_fallback(write, write_row)

    def wrap_imputation_writer(self, write: BlockWriter) -> BlockWriter:
        return add_row_fallback(write, self._impute_row)

    def _impute_row(self, row: Evidence, out: Sequence[Array]) -> None:
        state_counts = self._network.state_counts
        missing = [node for node in state_counts if row.get_missing_mask(node)[0]]
        columns = dict(zip(state_counts, out, strict=True))
        for node in columns.keys() - missing:
            columns[node][:] = row.columns[node]
        solver = self._create_solver(row, missing)
        marginals = self._get_marginals(solver, missing)
        for node in missing:
            columns[node][:] = self._to_point(node, marginals[node])
        discrete = [node for node in missing if state_counts[node]]
        completed = row.with_columns({x: columns[x] for x in discrete})
        is_joint = row.options.imputation is Imputation.JOINT
        if is_joint or not self._network.engine.find_possible_rows(completed)[0]:
            for node, code in zip(discrete, solver.compute_mode(discrete) or (), strict=False):
                columns[node][:] = code

    def _to_point(self, node: Name, posterior: Floats) -> Array:
        return select_points(posterior[None], self._network.state_counts[node])

    def _estimate_marginals(self, row: Evidence, nodes: Sequence[Name]) -> Mapping[Name, Floats]:
        return self._get_marginals(self._create_solver(row, nodes), nodes)

    def _get_marginals(
        self, solver: WeightedSolver, nodes: Sequence[Name]
    ) -> Mapping[Name, Floats]:
        state_counts = self._network.state_counts
        marginals = solver.compute_marginals(nodes)
        return marginals or {
            node: np.full(get_posterior_width(state_counts[node]), np.nan) for node in nodes
        }

    def _create_solver(self, row: Evidence, targets: Sequence[Name]) -> WeightedSolver:
        evidence = to_query_evidence(row)
        return WeightedSolver(self._network.select_static(row), evidence, targets, self._run)


def _draw_weighted_rows(
    network: StaticNetwork, evidence: QueryEvidence, targets: Sequence[Name], run: WeightingRun
) -> tuple[dict[Name, Array], Floats]:
    """Return the draws of `targets`, and their log weights. Only ancestors are sampled."""
    state_counts, engine, observed = network.state_counts, network.engine, evidence.columns
    upstream = network.find_ancestors([*observed, *evidence.likelihoods])
    relevant = upstream | network.find_ancestors(targets)
    is_fixed = bytes(node in observed or node not in relevant for node in state_counts)
    streams = create_random_streams(run.seed, len(state_counts))
    draws = allocate_columns({node: state_counts[node] for node in targets}, run.draw_count)
    log_weights = np.zeros(run.draw_count)
    step = max(CHUNK_CELLS // len(state_counts), 256)
    for start in range(0, run.draw_count, step):
        chunk_weights = log_weights[start : start + step]
        row_count = len(chunk_weights)
        columns = allocate_columns(state_counts, row_count)
        for node, column in columns.items():
            column[:] = observed.get(node, 0)
        engine.sample_rows(streams, start, [*columns.values()], is_fixed, observed)
        for node, column in draws.items():
            column[start : start + step] = columns[node]
        scored = {x: columns[x] for x in state_counts if x in upstream}
        scored |= {x: observed[x].repeat(row_count) for x in observed if x not in columns}
        terms = np.empty((len(state_counts), row_count))
        rows = Evidence(row_count, scored, lambda row: evidence.description)
        engine.score_rows(rows, np.empty(row_count), [*terms])
        chunk_weights += terms[[node in observed for node in state_counts]].sum(axis=0)
        with np.errstate(divide="ignore"):
            for node, weights in evidence.likelihoods.items():
                chunk_weights += np.log(weights)[columns[node]]
    return draws, log_weights
