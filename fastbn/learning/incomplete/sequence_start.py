"""Initial parameters for sequences, and the search among them on a sample of windows.

A latent node's states come from k-means over its children. Regimes may differ in their mean, their
variance or their dynamics, and may last one step or many, so the candidates cluster different
features, averaged over windows of different lengths.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import product

import numpy as np

from fastbn.arrays import Array, Floats, get_missing_mask
from fastbn.data.labels import Name
from fastbn.learning.estimate import require_rows
from fastbn.learning.fixed_states import match_fixed_states
from fastbn.learning.incomplete.base_problem import Factors, Priors
from fastbn.learning.incomplete.e_step import EStepModel
from fastbn.learning.incomplete.iteration import MStep
from fastbn.learning.incomplete.latent import find_latent_nodes, run_kmeans, standardize_column
from fastbn.learning.incomplete.search import select_finalists, select_runs
from fastbn.learning.incomplete.sequence_problem import SequenceProblem, build_chunks
from fastbn.learning.incomplete.start import (
    MIN_CELL_FRACTION,
    RANDOM_ASSIGNMENT_FRACTION,
    SMOOTHING,
    find_unlabelled_nodes,
    impute_column,
    require_native,
)
from fastbn.learning.sequences import SequenceCounter
from fastbn.model.lags import get_base_node, get_lag_steps
from fastbn.nodes.protocol import EstimateOptions
from fastbn.statistics.tables import Tables

WINDOW_RADII = (0, 2, 6)
"""The steps on either side of a row over which its features are averaged."""
RANDOM_START_COUNT = 6

type Columns = dict[Name, Array]


class SequenceStarts:
    """The `Starts` of a run. `start` has the transition and initial factors of `start=`.

    It is None for a restart, whose first start is more random.
    """

    def __init__(
        self,
        problem: SequenceProblem,
        priors: Priors,
        generator: np.random.Generator,
        start: tuple[Factors, Factors] | None,
    ) -> None:
        self._problem, self.priors, self._generator = problem, priors, generator
        self._is_restart = start is None
        factors, initial = start or ({}, {})
        if not (
            factors.keys() >= {*problem.nodes} and initial.keys() >= {*problem.initial_indices}
        ):
            seeded = self._build_start(0, False, self._is_restart)
            factors, initial = {**seeded.factors, **factors}, {**seeded.initial_factors, **initial}
        factors = {node: factors[node] for node in problem.nodes}
        self.first = problem.build_model(factors, initial_factors=initial)

    @property
    def needs_search(self) -> bool:
        return any(len(self._problem.subgraph.states[node]) > 1 for node in self._latent)

    def search_models(self, m_step: MStep) -> list[EStepModel]:
        problem, sample = self._problem, self._problem.sample
        variants = [*product(WINDOW_RADII, [False, True])]
        starts = [self.first]
        starts += [self._build_start(*variant, False) for variant in variants[1:]]
        for index in self._generator.integers(len(variants), size=RANDOM_START_COUNT):
            starts.append(self._build_start(*variants[index], True))
        scale = problem.summary.weight / self._weights.sum()
        chunks = build_chunks(problem.subgraph, sample)
        e_step = partial(problem.expect_chunks, chunks=chunks, scale=scale)
        weight_per_row = problem.summary.weight / sample.batch.row_count
        runs = select_runs(problem, starts, e_step, m_step, weight_per_row)
        return [runs[0].step.model] if scale == 1 else select_finalists(runs, weight_per_row)

    @cached_property
    def _latent(self) -> list[Name]:
        return find_latent_nodes(self._problem)

    @cached_property
    def _columns(self) -> Columns:
        schema, batch = self._problem.subgraph.scan_schema, self._problem.sample.batch
        return dict(zip((*schema.discrete, *schema.continuous), batch.arrays, strict=True))

    @cached_property
    def _weights(self) -> Floats:
        batch = self._problem.sample.batch
        return np.ones(batch.row_count) if batch.weights is None else batch.weights

    def _build_start(self, radius: int, has_dynamics: bool, is_randomized: bool) -> EStepModel:
        """Return the estimate from the complete rows plus the sample, with its values imputed."""
        problem, generator = self._problem, self._generator
        random_columns = {
            node: impute_column(problem, node, x, generator) for node, x in self._columns.items()
        }
        columns = dict(self._columns)
        for node in self._latent if len(self._weights) else ():
            columns[node] = self._assign_clusters(
                node, columns, radius, has_dynamics, is_randomized
            )
        assigned = {**random_columns, **{node: columns[node] for node in self._latent}}
        imputed = self._count_sample(assigned).scale_weights(1 - RANDOM_ASSIGNMENT_FRACTION)
        imputed += self._count_sample(random_columns).scale_weights(RANDOM_ASSIGNMENT_FRACTION)
        # Where labelled rows determine the parameters, the sample counts as a single row.
        has_weight = bool(self._latent) or is_randomized
        weight = problem.summary.weight / (1 if has_weight else max(problem.complete.rows, 1))
        imputed = imputed.scale_weights(weight / (self._weights.sum() or 1))
        complete = problem.complete.resolved_tables
        tables, cells = complete + imputed, complete.cells.copy()
        indices = [*map(problem.structure.get_family_index, problem.nodes)]
        for index in [*indices, *problem.initial_indices.values()]:
            flat = tables.get_flat_cells(index)
            if not tables.layout.families[index].values:
                counts = imputed.get_flat_cells(index).reshape(-1, tables.get_shape(index)[-1])
                # No cell may start at zero, which no iteration could leave.
                noise = SMOOTHING * counts.mean(axis=1, keepdims=True) + MIN_CELL_FRACTION * weight
                flat = flat + (noise * generator.uniform(0.5, 1.5, counts.shape)).ravel()
            cells[tables.offsets[index] : tables.offsets[index + 1]] = flat
        unlabelled, options = find_unlabelled_nodes(problem, self._latent), EstimateOptions()
        statistics = match_fixed_states(problem.replace_cells(cells), unlabelled)
        require_rows(statistics, self.priors)
        transitions = problem.estimate_distributions(statistics, self.priors, options)
        initial = problem.estimate_initial(statistics, self.priors, options, transitions)
        factors, initial_factors = (
            {node: require_native(node, x.to_factor()) for node, x in distributions.items()}
            for distributions in (transitions, initial)
        )
        return problem.build_model(factors, initial_factors=initial_factors)

    def _count_sample(self, columns: Columns) -> Tables:
        structure, sample = self._problem.subgraph, self._problem.sample
        schema = structure.scan_schema
        named = zip(schema.discrete, sample.batch.codes, strict=True)
        batch = sample.batch._replace(
            codes=[codes._replace(values=columns[node]) for node, codes in named],
            values=[columns[node] for node in schema.continuous],
        )
        counter = SequenceCounter(structure, schema, None)
        return counter.count_whole_sequences(sample._replace(batch=batch), None, 1).tables

    def _assign_clusters(
        self, node: Name, columns: Columns, radius: int, has_dynamics: bool, is_randomized: bool
    ) -> Array:
        """Return a state for each row. Where the rows have labels, they and the clusters agree."""
        labels, state_count = columns[node], len(self._problem.subgraph.states[node])
        features = self._compute_features(node, columns, has_dynamics)
        if features:
            points, weights = _average_rows(np.hstack(features), radius), self._weights
            codes = run_kmeans(
                points, weights / weights.sum(), state_count, self._generator, is_randomized
            )
        else:
            codes = self._generator.integers(state_count, size=len(labels))
        if (has_label := labels >= 0).any():
            from scipy.optimize import linear_sum_assignment

            agreements = np.zeros((state_count, state_count))
            np.add.at(agreements, (codes[has_label], labels[has_label]), 1)
            codes = linear_sum_assignment(agreements, maximize=True)[1][codes]
        return np.where(has_label, labels, codes).astype(labels.dtype)

    def _compute_features(self, node: Name, columns: Columns, has_dynamics: bool) -> list[Floats]:
        """Return the standardized children and, with `has_dynamics`, their second moments."""
        structure = self._problem.subgraph
        features = []
        for child, parents in structure.parents.items():
            dependencies = [x for x in parents if get_base_node(x) == node]
            if child == node or not dependencies or get_missing_mask(columns[child]).all():
                continue
            others = [x for x in parents if get_base_node(x) != node]
            discrete = [_shift_column(columns, x) for x in others if not structure.is_continuous(x)]
            values = standardize_column(columns[child], discrete)
            terms = [values]
            if has_dynamics and structure.is_continuous(child):
                continuous = [x for x in others if structure.is_continuous(x)]
                terms += _compute_moment_features(
                    values, [_shift_column(columns, x) for x in continuous]
                )
            features += [np.roll(x, -get_lag_steps(dependencies[0]), axis=0) for x in terms]
        return features


def _shift_column(columns: Columns, name: Name) -> Array:
    """Return the column of a node or a lag. The few rows at the start of a window are inexact."""
    return np.roll(columns[get_base_node(name)], get_lag_steps(name))


def _compute_moment_features(values: Floats, parents: Sequence[Array]) -> list[Floats]:
    """Return the size of the residuals start `parents`, and their product with each parent."""
    regressors = [standardize_column(parent, []) for parent in parents]
    if regressors:
        design = np.hstack(regressors)
        values = values - design @ np.linalg.lstsq(design, values)[0]
    magnitudes = np.abs(values)
    products = [np.log(magnitudes + 0.1 * magnitudes.mean() + 1e-300)]
    products += [np.sign(values * regressor) for regressor in regressors]
    return [standardize_column(column[:, 0], []) for column in products]


def _average_rows(points: Floats, radius: int) -> Floats:
    """Return the mean of the rows within `radius` of each."""
    padded = np.pad(points, ((radius, radius), (0, 0)), "edge")
    offsets = range(2 * radius + 1)
    return np.asarray(sum(padded[x : x + len(points)] for x in offsets) / len(offsets))
