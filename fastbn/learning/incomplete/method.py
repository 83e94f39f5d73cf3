"""The base class of the iterative methods: their validation, their problem and their result."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from types import MappingProxyType
from typing import ClassVar, NamedTuple

import numpy as np

from fastbn.capabilities import Feature, require_supported
from fastbn.data.labels import Name
from fastbn.errors import DataError, Expression, Hint, PriorError, format_values
from fastbn.execution.dataset import Dataset
from fastbn.execution.progress import DELAY_SECONDS, is_interactive
from fastbn.learning.estimate import estimate_distributions, estimate_parameters, require_rows
from fastbn.learning.expected_statistics import remove_invalid_posteriors
from fastbn.learning.incomplete.base_problem import (
    Distributions,
    Factors,
    FitProblem,
    Priors,
    find_incomplete_nodes,
)
from fastbn.learning.incomplete.e_step import EStepModel
from fastbn.learning.incomplete.iteration import ProgressCallback
from fastbn.learning.incomplete.latent import assign_clusters, find_latent_nodes
from fastbn.learning.incomplete.problem import IncompleteDataProblem, run_first_pass
from fastbn.learning.incomplete.sequence_problem import SequenceProblem
from fastbn.learning.incomplete.start import (
    StartOption,
    build_start_factors,
    build_start_statistics,
    fill_from_start,
    read_initial_start,
    read_start,
)
from fastbn.learning.method import FitMethod
from fastbn.learning.priors import assign_priors, find_nodes_without_prior
from fastbn.model.lags import get_base_node
from fastbn.model.parameters import HasParameters, Parameters
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure
from fastbn.nodes.conjugate import ConjugateDistribution
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.protocol import EstimateOptions

DEFAULT_MEMORY = 2**28


class FitContext(NamedTuple):
    """What all the runs of one fit share."""

    problem: FitProblem
    options: EstimateOptions
    start: Factors
    initial_start: Factors
    on_iteration: ProgressCallback

    @property
    def independent_problem(self) -> IncompleteDataProblem:
        """The problem of a method that `RESTRICTIONS` limits to independent rows."""
        assert isinstance(self.problem, IncompleteDataProblem)
        return self.problem


class RunResult(NamedTuple):
    statistics: Statistics
    distributions: Distributions
    """Of `problem.nodes`."""
    trace: Sequence[float]
    """The objective, without the terms of the other nodes."""
    converged: bool
    warnings: tuple[str, ...] = ()
    initial: Distributions = MappingProxyType({})


@dataclass(frozen=True, eq=False)
class IterativeMethod(FitMethod):
    """The base of EM, mean field and Gibbs sampling."""

    memory: float = field(default=DEFAULT_MEMORY, kw_only=True)
    start: StartOption = field(default=None, kw_only=True)
    features: ClassVar[tuple[Feature, ...]] = (Feature.ITERATIVE_METHOD,)
    has_conjugate_posterior: ClassVar[bool] = False
    """Whether the method's posterior is the conjugate one of the expected statistics."""

    def __post_init__(self) -> None:
        if not (isinstance(self.memory, Real) and float(self.memory) >= 0):
            raise ValueError(f"memory must be a number of bytes, not {self.memory!r}.")
        if not isinstance(self.start, Parameters | Mapping | HasParameters | None):
            raise TypeError(f"start must be a network or a mapping by node, not {self.start!r}.")

    def __dir__(self) -> list[str]:
        return [option.name for option in fields(self)]

    def fit(self, structure: Structure, dataset: Dataset, options: EstimateOptions) -> Parameters:
        self._validate_arguments(structure, dataset, options)
        progress_bar = _open_progress_bar(type(self).__name__, dataset.options.progress)
        with progress_bar as on_iteration:
            dataset = dataset.without_progress()
            problem = self._create_problem(structure, dataset, options)
            options = _fix_prior_defaults(problem, options)
            start = read_start(problem, self.start)
            specified = [*start, *assign_priors(structure, options.prior), *structure.fixed_nodes]
            _require_determined_nodes(problem, specified)
            result = RunResult(problem.complete, {}, [0], converged=True)
            if problem.nodes:
                require_supported(problem.used_features, *self.features)
                initial_start = read_initial_start(problem, self.start, start)
                context = FitContext(problem, options, start, initial_start, on_iteration)
                result = self._run_method(context)

        imputed_nodes = () if self.has_conjugate_posterior else tuple(problem.nodes)
        statistics = replace(result.statistics, is_expected=True, imputed_nodes=imputed_nodes)
        network = estimate_parameters(statistics, options)
        complete = [x for x in network.distributions.values() if x.node not in result.distributions]
        complete_initial = [x for x in network.initial.values() if x.node not in result.initial]
        offset = sum(
            self._score_complete_family(x, options) / len(structure.get_tied_group(x.node))
            for x in [*complete, *complete_initial]
        )
        filled = {x.node: fill_from_start(x, start) for x in complete}
        distributions = {**network.distributions, **filled, **result.distributions}
        report = replace(
            network.report,
            warnings=(*network.report.warnings, *result.warnings),
            trace=tuple(float(objective + offset) for objective in result.trace),
            converged=result.converged and network.report.converged,
        )
        initial = {**network.initial, **result.initial}
        network = replace(network, distributions=distributions, report=report, initial=initial)
        return remove_invalid_posteriors(network)

    def _create_problem(
        self, structure: Structure, dataset: Dataset, options: EstimateOptions
    ) -> FitProblem:
        """Read the rows, as whole sequences if unknown values may link their steps."""
        is_bayesian = Feature.BAYESIAN_METHOD in self.features
        lagged_nodes: Sequence[Name] = [*structure.max_lags]
        if not lagged_nodes or not (
            structure.hidden
            or dataset.options.step is not None
            or not (dataset.is_repeatable or is_bayesian)
        ):
            first_pass = run_first_pass(structure, dataset, self.memory)
            incomplete = find_incomplete_nodes(structure, first_pass.summary)
            lagged_nodes = [node for node in incomplete if node in structure.max_lags]
            if not lagged_nodes:
                return IncompleteDataProblem(
                    structure, dataset, first_pass, options.prior, self.memory
                )
            del first_pass  # It may have cached batches.
        require_supported({Feature.SEQUENCE_INFERENCE: lagged_nodes}, *self.features)
        return SequenceProblem(structure, dataset, self.memory)

    @abstractmethod
    def _run_method(self, context: FitContext) -> RunResult:
        """Fit `context.problem.nodes`."""

    def _score_complete_family(self, distribution: Distribution, options: EstimateOptions) -> float:
        """Return the term of a complete family in the objective."""
        return distribution.compute_log_likelihood()

    def _validate_arguments(
        self, structure: Structure, dataset: Dataset, options: EstimateOptions
    ) -> None:
        """Reject what the method does not support, before any row is read."""
        name, scan_options = type(self).__name__, dataset.options
        unused = ["unobserved"] if structure.lags else ["sequence", "time", "step", "unobserved"]
        if passed := [option for option in unused if getattr(scan_options, option) is not None]:
            raise TypeError(f"A fit by {name} does not take {format_values(passed)}.")
        features = [*self.features]
        if scan_options.interventions is not None:
            features.append(Feature.INTERVENTIONS)
        if structure.lags and Feature.BAYESIAN_METHOD in features:
            features.append(Feature.METHOD_WITH_LAGS)
        require_supported({**structure.used_features, **dataset.used_features}, *features)
        if Feature.BAYESIAN_METHOD in features and (
            nodes := find_nodes_without_prior(structure, options.prior)
        ):
            raise PriorError(
                t"{name} needs a prior for every node, and {format_values(nodes)} have none. Pass "
                t"one such as {Hint('prior', Expression('Dirichlet(1)'))}, or for a mixed network "
                t"{Hint('prior', Expression('[BDeu(10), BGe()]'))}."
            )


def initialize_run(
    context: FitContext, generator: np.random.Generator, is_first: bool
) -> tuple[EStepModel, Priors]:
    """Return the start of a run, and the priors in the form that is cheapest to apply."""
    problem = context.independent_problem
    priors = assign_priors(problem.structure, context.options.prior)
    latent = find_latent_nodes(problem)
    assignments = assign_clusters(problem, latent, generator, is_randomized=not is_first)
    statistics = build_start_statistics(problem, assignments, generator, is_randomized=not is_first)
    # Estimating every node raises the errors of complete families before the iterations.
    require_rows(statistics, priors)
    distributions, _ = estimate_distributions(statistics, EstimateOptions(), priors)
    factors = build_start_factors(problem, distributions, latent)
    if is_first:
        factors |= {node: context.start[node] for node in problem.nodes if node in context.start}
    for node in priors.keys() & problem.nodes:
        if isinstance(distribution := distributions[node], ConjugateDistribution):
            priors[node] = distribution.get_resolved_prior() or priors[node]
    return problem.build_model(factors), priors


def _require_determined_nodes(problem: FitProblem, specified: Iterable[Name]) -> None:
    """Raise `DataError` for a node that no row affects and that has no prior or start.

    The likelihood does not depend on its table, so the result would be the random start.
    """
    structure, label_counts = problem.structure, problem.label_counts
    barren = {x for x in problem.nodes if x in label_counts and not label_counts[x].any()}
    pending = [node for node in structure.order if node not in barren]
    while pending:
        parents = barren.intersection(map(get_base_node, structure.parents[pending.pop()]))
        barren -= parents
        pending += parents
    barren.difference_update(specified)
    if nodes := [x for x in problem.nodes if barren.issuperset(structure.get_tied_group(x))]:
        raise DataError(
            t"There are no rows to fit {format_values(nodes)}: none has weight and a value for the "
            t"node or a descendant. Add such rows, remove the node, or pass "
            t"{Hint('prior', Expression('BDeu(1)'))}."
        )


def _fix_prior_defaults(problem: FitProblem, options: EstimateOptions) -> EstimateOptions:
    """Fix any defaults that would follow the imputed rows, and so change the objective."""
    priors = assign_priors(problem.structure, options.prior)
    distinct = {id(priors[node]): priors[node] for node in problem.nodes if node in priors}
    fixed = {key: prior.with_defaults(problem.margins) for key, prior in distinct.items()}
    if all(fixed[key] is prior for key, prior in distinct.items()):
        return options
    priors |= {node: fixed[id(priors[node])] for node in problem.nodes if node in priors}
    return replace(options, prior=priors)


@contextmanager
def _open_progress_bar(title: str, progress: bool | None) -> Iterator[ProgressCallback]:
    if not (is_interactive() if progress is None else progress):
        yield lambda objective: None
        return
    from tqdm import tqdm

    delay = 0 if progress else DELAY_SECONDS
    with tqdm(desc=title, unit=" iterations", delay=delay) as bar:

        def advance_bar(objective: float) -> None:
            bar.set_postfix_str(f"objective {objective:.10g}", refresh=False)
            bar.update()

        yield advance_bar
