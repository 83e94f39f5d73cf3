"""Gibbs sampling: the E step draws the missing values, and the M step the parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import islice, starmap
from operator import add

import numpy as np

from fastbn.arrays import Floats
from fastbn.capabilities import Feature, require_supported
from fastbn.data.batch import IndexedBatch
from fastbn.data.labels import Name
from fastbn.errors import DataError, Expression, Hint, Message, StructureError, validate_integer
from fastbn.execution.dataset import Dataset
from fastbn.inference.engine import create_random_streams
from fastbn.learning.incomplete.base_problem import Distributions, Priors
from fastbn.learning.incomplete.coordinate_ascent import MIN_SEARCH_ITERATIONS
from fastbn.learning.incomplete.e_step import (
    Cells,
    EStepModel,
    EStepResult,
    add_cells,
    tabulate_completed,
)
from fastbn.learning.incomplete.em import EM
from fastbn.learning.incomplete.iteration import Step, run_iterations
from fastbn.learning.incomplete.method import FitContext, IterativeMethod, RunResult, initialize_run
from fastbn.learning.incomplete.preprocessing import MAX_CHUNK_ROWS, take_rows
from fastbn.learning.incomplete.problem import IncompleteDataProblem
from fastbn.learning.incomplete.search import find_clustering_nodes
from fastbn.learning.incomplete.start import require_native
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure
from fastbn.model.tying import copy_to_tied_nodes
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.posteriors import MIN_DRAWS, Seed, have_chains_mixed
from fastbn.nodes.protocol import EstimateOptions

MAX_STORED_VALUES = 2**28
"""In all the draws together."""
MAX_TOTAL_WEIGHT = 2**40
_EM_HINT = Hint("method", Expression("EM()"))


@dataclass(frozen=True, eq=False)
class Gibbs(IterativeMethod):
    """Posterior draws, for missing or hidden discrete values. Every node needs a prior.

    A node whose family has missing values gets a `.posterior` made of the draws, with `.r_hat` and
    `.effective_size`. Every other node keeps its exact conjugate posterior.

    Parameters
    ----------
    draws : int, default 1000
        The number of draws that each chain retains.
    seed : int, numpy.random.Generator or None, default 0
        The same seed gives the same draws, on any number of threads.
    chains : int, default 4
        The number of chains. They share one start, so they agree on the order of hidden states.
    warmup : int, optional
        The sweeps that each chain discards. By default, half of `draws`.
    start, memory
        As in `EM`.
    """

    draws: int = 1000
    seed: Seed = 0
    chains: int = field(default=4, kw_only=True)
    warmup: int | None = field(default=None, kw_only=True)

    features = (Feature.ITERATIVE_METHOD, Feature.BAYESIAN_METHOD, Feature.GIBBS)

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_integer("draws", self.draws, MIN_DRAWS)
        validate_integer("chains", self.chains, 1)
        if self.warmup is None:
            object.__setattr__(self, "warmup", self.draws // 2)
        validate_integer("warmup", self.warmup, 0)

    def _validate_arguments(
        self, structure: Structure, dataset: Dataset, options: EstimateOptions
    ) -> None:
        super()._validate_arguments(structure, dataset, options)
        if options.point != "mean":
            raise ValueError(
                Message(
                    t"Gibbs gives the posterior mean. For {Hint('point', 'mode')}, pass {_EM_HINT}."
                )
            )

    def _run_method(self, context: FitContext) -> RunResult:
        problem, warmup = context.independent_problem, self.warmup or 0
        self._validate_size(problem)
        start_generator, *generators = np.random.default_rng(self.seed).spawn(self.chains + 1)
        initial, priors = initialize_run(context, start_generator, is_first=True)
        if self.start is None and find_clustering_nodes(problem):
            method = EM(max_iterations=MIN_SEARCH_ITERATIONS)
            initial = method.run_restart(context, start_generator, is_first=True).step.model
        recorder = _DrawRecorder(problem, self.chains, self.draws)
        for chain, generator in enumerate(generators):
            sweeps = islice(_run_chain(context, priors, initial, generator), warmup + self.draws)
            for index, (step, draw, objective) in enumerate(sweeps, -warmup):
                context.on_iteration(objective)
                if index >= 0:
                    recorder.add_draw((chain, index), step, draw, objective)
        return recorder.build_result(priors, context.options)

    def _validate_size(self, problem: IncompleteDataProblem) -> None:
        if problem.summary.weight > MAX_TOTAL_WEIGHT:
            raise DataError(
                t"Gibbs imputes each copy of a weighted row separately, so the weights must sum to "
                t"at most 2**40, not {problem.summary.weight:.3g}. Pass {_EM_HINT}."
            )
        cell_count = sum(cells.size for cells in problem.complete_cells.values())
        if (value_count := cell_count * self.chains * self.draws) > MAX_STORED_VALUES:
            raise StructureError(
                f"The draws would have {value_count:,} values, and the limit is 2**28. Take fewer "
                "draws or chains, or use MeanField."
            )


def _run_chain(
    context: FitContext, priors: Priors, start: EStepModel, generator: np.random.Generator
) -> Iterator[tuple[Step, Distributions, float]]:
    """Yield each sweep's conditional posteriors, its draw from them, and the log-likelihood."""
    problem = context.independent_problem
    draw: dict[Name, Distribution] = {}

    def draw_values(model: EStepModel) -> tuple[Statistics, float]:
        impute_batch = partial(_impute_batch, model, int(generator.integers(2**63)))
        return problem.compute_imputed_statistics(model, impute_batch)

    def draw_parameters(statistics: Statistics, previous: Step | None) -> Step:
        distributions = problem.estimate_distributions(statistics, priors, context.options)
        for node in problem.groups:
            if not distributions[node].supports_joint_draws:
                require_supported({Feature.NON_CONJUGATE: [node]}, Feature.PARAMETER_POSTERIORS)
            sampled = distributions[node].sample_parameters(generator)
            draw.update(copy_to_tied_nodes(problem.structure, sampled))
        factors = {node: require_native(node, draw[node].to_factor()) for node in problem.nodes}
        return Step(statistics, distributions, problem.build_model(factors))

    for step, objective in run_iterations(problem, start, draw_values, draw_parameters):
        yield step, draw, objective


def _impute_batch(model: EStepModel, seed: int, indexed: IndexedBatch) -> EStepResult:
    """Return every family's cells, over the batch's rows with their missing values drawn."""
    structure, engine = model.structure, model.engine
    generator = np.random.default_rng([seed, *indexed.key])
    streams = create_random_streams(generator, len(engine.state_counts))

    def impute_chunk(first_row: int, chunk: IndexedBatch) -> EStepResult:
        logs, columns = engine.sample_posterior(model.build_evidence(chunk), streams, first_row)
        tables = tabulate_completed(structure, chunk.batch, columns)
        cells = {x: tables.get_flat_cells(structure.get_family_index(x)) for x in model.factors}
        return EStepResult(structure, float(logs.sum()), cells)

    return reduce(add, starmap(impute_chunk, _repeat_rows(indexed)))


def _repeat_rows(indexed: IndexedBatch) -> Iterator[tuple[int, IndexedBatch]]:
    """Yield chunks, with their offsets, in which each row is repeated according to its weight."""
    batch = indexed.batch
    if batch.weights is None or not batch.row_count:
        yield 0, indexed
        return
    ends = np.cumsum(batch.weights).astype(np.int64)
    unweighted = indexed._replace(batch=batch._replace(weights=None))
    for start in range(0, ends[-1], MAX_CHUNK_ROWS):
        counts = np.diff(ends.clip(start, start + MAX_CHUNK_ROWS), prepend=start)
        yield start, take_rows(unweighted, np.repeat(np.arange(batch.row_count), counts))


class _DrawRecorder:
    """The draws, and the sums over them."""

    def __init__(self, problem: IncompleteDataProblem, chain_count: int, draw_count: int) -> None:
        self._problem = problem
        self._objectives = np.empty((chain_count, draw_count))
        self._draws: dict[Name, Floats] = {}
        self._mean_sums: dict[Name, Floats] = {}
        self._cells: Cells = {x: np.zeros(flat.size) for x, flat in problem.complete_cells.items()}

    def add_draw(
        self, index: tuple[int, int], step: Step, draw: Distributions, objective: float
    ) -> None:
        problem = self._problem
        self._objectives[index] = objective
        for node in problem.groups:
            # The mean given the imputed rows has a lower variance than the draw.
            mean = step.distributions[node].to_parameter_array()
            if node not in self._draws:
                self._draws[node] = np.empty((*self._objectives.shape, *mean.shape))
            self._draws[node][index] = draw[node].to_parameter_array()
            self._mean_sums[node] = self._mean_sums.get(node, 0) + mean
        cells = problem.get_cells(step.statistics.tables, problem.structure)
        self._cells = add_cells(problem.subgraph, self._cells, cells)

    def build_result(self, priors: Priors, options: EstimateOptions) -> RunResult:
        problem, count = self._problem, self._objectives.size
        statistics = problem.build_statistics(self._compute_mean_cells(count))
        distributions = problem.estimate_distributions(statistics, priors, options)
        for node, draws in self._draws.items():
            sampled = distributions[node].with_joint_draws(self._mean_sums[node] / count, draws)
            distributions |= copy_to_tied_nodes(problem.structure, sampled)
        warnings = _collect_mixing_warnings([distributions[node] for node in self._draws])
        trace = self._objectives.mean(axis=0).tolist()
        return RunResult(statistics, distributions, trace, not warnings, warnings)

    def _compute_mean_cells(self, count: int) -> Cells:
        problem = self._problem
        tables = problem.build_statistics(self._cells).tables.scale_weights(1 / count)
        means = problem.get_cells(tables, problem.structure)
        for node in filter(problem.structure.is_continuous, means):
            width = tables.layout.families[problem.structure.get_family_index(node)].width
            means[node][::width] /= count  # Scaling does not change a record's row count.
        return means


def _collect_mixing_warnings(distributions: Sequence[Distribution]) -> tuple[str, ...]:
    posteriors = [x.joint_posterior for x in distributions if x.joint_draws is not None]
    if not posteriors:
        return ()
    worst = max(posteriors, key=lambda posterior: posterior.r_hat.max())
    r_hat = worst.r_hat.max()
    effective_size = min(posterior.effective_size.min() for posterior in posteriors)
    if have_chains_mixed(r_hat, effective_size):
        return ()
    return (
        f"The chains of Gibbs have not mixed: R-hat reaches {r_hat:.3f}, at {worst.node!r}, and "
        f"the effective sample size falls to {effective_size:.0f}. Increase draws. If hidden "
        "states switch labels, pass a prior that distinguishes them.",
    )
