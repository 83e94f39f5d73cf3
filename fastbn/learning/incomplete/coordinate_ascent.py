"""The base class of EM and mean field: restarts, each from the best of several starts."""

from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from numbers import Real
from typing import Protocol

import numpy as np

from fastbn.errors import DataError, validate_integer
from fastbn.learning.incomplete.base_problem import Priors
from fastbn.learning.incomplete.e_step import EStepModel
from fastbn.learning.incomplete.iteration import MStep, Trajectory
from fastbn.learning.incomplete.method import FitContext, IterativeMethod, RunResult, initialize_run
from fastbn.learning.incomplete.search import StartSearch, find_clustering_nodes
from fastbn.learning.incomplete.sequence_problem import SequenceProblem
from fastbn.learning.incomplete.sequence_start import SequenceStarts
from fastbn.learning.incomplete.start import StartOption
from fastbn.learning.priors import assign_priors
from fastbn.nodes.posteriors import Seed

MIN_SEARCH_ITERATIONS = 50
"""A lower `max_iterations` requests less work than the search for a start takes."""
FINALIST_ITERATIONS = 10
"""On all the rows, after which only the best of the search's starts continues."""


@dataclass(frozen=True, eq=False)
class CoordinateAscent(IterativeMethod):
    """A method whose every iteration increases an objective."""

    start: StartOption = None
    max_iterations: int = 1000
    tolerance: float = 1e-9
    restarts: int = 1
    seed: Seed = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_integer("max_iterations", self.max_iterations, 1)
        validate_integer("restarts", self.restarts, 1)
        if not (isinstance(self.tolerance, Real) and 0 <= self.tolerance < inf):
            raise ValueError(f"tolerance must be a number of at least 0, not {self.tolerance!r}.")

    def run_restart(
        self, context: FitContext, generator: np.random.Generator, is_first: bool
    ) -> Trajectory:
        """Run until convergence. Only the first run starts from `start`."""
        problem = context.problem
        starts = _create_starts(context, generator, is_first)
        m_step = self._create_m_step(context, starts.priors)
        create_run = partial(
            Trajectory,
            problem,
            e_step=problem.compute_expected_statistics,
            m_step=m_step,
            tolerance=self.tolerance * problem.summary.weight,
            on_iteration=context.on_iteration,
        )
        has_start = is_first and self.start is not None
        is_short = self.max_iterations < MIN_SEARCH_ITERATIONS
        if has_start or is_short or not starts.needs_search:
            run = create_run(starts.first, is_accelerated=False)
        else:
            models = [starts.first]
            # If the error is not due to the sample, the run below raises it with the true row.
            with suppress(DataError):
                models = starts.search_models(m_step)
            finalists = [create_run(model, is_accelerated=True) for model in models]
            for finalist in finalists:
                finalist.run_until(FINALIST_ITERATIONS)
            run = max(finalists, key=Trajectory.get_rank)
        run.run_until(self.max_iterations)
        return run

    @abstractmethod
    def _create_m_step(self, context: FitContext, priors: Priors) -> MStep:
        """Return the M step of one run."""

    def _run_method(self, context: FitContext) -> RunResult:
        context.problem.prepare_iterations()
        generators = np.random.default_rng(self.seed).spawn(self.restarts)
        runs = (self.run_restart(context, x, index == 0) for index, x in enumerate(generators))
        run = max(runs, key=Trajectory.get_rank)
        step, warnings = run.step, run.step.warnings
        if self.tolerance and not run.converged:
            warning = (
                f"{type(self).__name__} had not converged after {len(run.trace):,} iterations. "
                "Increase max_iterations, or continue with this network as the start."
            )
            warnings = (*warnings, warning)
        return RunResult(
            step.statistics, step.distributions, run.trace, run.converged, warnings, step.initial
        )


class Starts(Protocol):
    """The starts of one run."""

    first: EStepModel
    priors: Priors
    """In the form that is cheapest to apply."""

    @property
    def needs_search(self) -> bool:
        """Whether a latent node has too few labelled rows to start near the global maximum."""

    def search_models(self, m_step: MStep) -> list[EStepModel]:
        """Return the starts to compare on all the rows, best first."""


class _IndependentStarts:
    def __init__(self, context: FitContext, generator: np.random.Generator, is_first: bool) -> None:
        self._problem, self._generator = context.independent_problem, generator
        self.first, self.priors = initialize_run(context, generator, is_first)

    @property
    def needs_search(self) -> bool:
        return bool(find_clustering_nodes(self._problem))

    def search_models(self, m_step: MStep) -> list[EStepModel]:
        search = StartSearch(self._problem, self.priors, m_step, self._generator)
        return search.find_starts(self.first)


def _create_starts(context: FitContext, generator: np.random.Generator, is_first: bool) -> Starts:
    if not isinstance(context.problem, SequenceProblem):
        return _IndependentStarts(context, generator, is_first)
    priors = assign_priors(context.problem.structure, context.options.prior)
    start = (context.start, context.initial_start) if is_first else None
    return SequenceStarts(context.problem, priors, generator, start)
