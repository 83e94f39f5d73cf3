"""Expectation maximization: the M step is the point that `estimate` returns."""

from dataclasses import dataclass, field
from numbers import Real

from fastbn.data.labels import Name
from fastbn.errors import Expression, Hint, Message
from fastbn.learning.incomplete.base_problem import Distributions, Factors, Priors
from fastbn.learning.incomplete.coordinate_ascent import CoordinateAscent
from fastbn.learning.incomplete.iteration import MStep, Step
from fastbn.learning.incomplete.method import FitContext
from fastbn.learning.incomplete.start import fill_from_start, require_native
from fastbn.model.statistics import Statistics
from fastbn.model.tying import copy_to_tied_nodes
from fastbn.nodes.conjugate import ConjugateDistribution, VarianceFloor
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.factors import Factor
from fastbn.nodes.protocol import EstimateOptions


@dataclass(frozen=True, eq=False)
class EM(CoordinateAscent):
    """Exact EM, for missing values and hidden nodes. With a prior it maximizes the posterior.

    With lags it is the Baum-Welch algorithm.

    Parameters
    ----------
    start : Network or mapping, optional
        The start of the first run: a network, or the parameters of some nodes.
    max_iterations : int, default 1000
        The limit of each run. An iteration is one E step and one M step.
    tolerance : float, default 1e-9
        A run ends once its estimated remaining gain per row is lower. With 0, it never ends early.
    restarts : int, default 1
        The number of runs, of which the best is returned.
    seed : int, numpy.random.Generator or None, default 0
        The seed of the starts that are not given.
    variance_floor : float, optional
        The minimum variance of a Gaussian node without a prior, as a fraction of its column's.
        By default it is 1e-9, and applies only to a variance that collapses.
    memory : float, default 2**28
        The bytes of rows to cache between iterations. Larger data is read in each iteration.

    Examples
    --------
    >>> from fastbn import fit
    >>> rows = {"a": [0, 0, 1, 1, None], "b": [0, None, 1, 0, 1]}
    >>> fit("[a][b|a]", rows, method=EM())["a"].table.round(3)
    array([0.4, 0.6])
    """

    variance_floor: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        floor = self.variance_floor
        if not (floor is None or (isinstance(floor, Real) and 0 <= floor < 1)):
            raise ValueError(f"variance_floor must be from 0 to 1, not {floor!r}.")

    def _create_m_step(self, context: FitContext, priors: Priors) -> MStep:
        problem, options = context.problem, context.options
        transitions = _Maximizer(context, self.variance_floor, is_initial=False)
        initial_slices = _Maximizer(context, self.variance_floor, is_initial=True)

        def maximize_objective(statistics: Statistics, previous: Step | None) -> Step:
            distributions = problem.estimate_distributions(statistics, priors, options)
            initial = {}
            if problem.initial_indices:
                initial = problem.estimate_initial(statistics, priors, options, distributions)
            log_prior, warnings = transitions.constrain_estimates(distributions, previous)
            initial_log_prior, more_warnings = initial_slices.constrain_estimates(initial, previous)
            model = problem.build_model(
                _build_factors(distributions, options),
                initial_factors=_build_factors(initial, options),
            )
            offset = log_prior + initial_log_prior
            return Step(statistics, distributions, model, offset, warnings + more_warnings, initial)

        return maximize_objective

    def _score_complete_family(self, distribution: Distribution, options: EstimateOptions) -> float:
        return distribution.compute_log_likelihood() + _compute_log_prior(distribution, options)


class _Maximizer:
    """Turns the estimates of the transition families, or of the initial ones, into an M step."""

    def __init__(self, context: FitContext, floor: float | None, is_initial: bool) -> None:
        problem = context.problem
        self._options, self._is_initial = context.options, is_initial
        self._nodes = [x for x in problem.groups if not is_initial or x in problem.initial_indices]
        is_unlagged = is_initial and self._nodes
        self._structure = problem.structure.unlagged if is_unlagged else problem.structure
        self._start = context.initial_start if is_initial else context.start
        self._floors = {
            node: VarianceFloor(
                floor,
                min(problem.margins[member][1] for member in problem.groups[node]),
                problem.sum_group_cells(problem.complete, node, is_initial),
            )
            for node in self._nodes
            if problem.structure.is_continuous(node)
        }

    def constrain_estimates(
        self, distributions: dict[Name, Distribution], previous: Step | None
    ) -> tuple[float, tuple[str, ...]]:
        """Apply the variance floors and the start in place. Return the log prior and warnings."""
        log_prior, warnings = 0.0, []
        for node in self._nodes:
            distribution = distributions[node]
            if node in self._floors and isinstance(distribution, ConjugateDistribution):
                last: Distribution | Factor | None = self._start.get(node)
                if previous:
                    last = (previous.initial if self._is_initial else previous.distributions)[node]
                distribution, has_collapsed = distribution.apply_variance_floor(
                    self._floors[node], last
                )
                if has_collapsed:
                    warnings.append(_describe_collapse(node, self._is_initial))
            distribution = fill_from_start(distribution, self._start)
            if distribution is not distributions[node]:
                distributions |= copy_to_tied_nodes(self._structure, distribution)
            log_prior += _compute_log_prior(distribution, self._options)
        return log_prior, tuple(warnings)


def _build_factors(distributions: Distributions, options: EstimateOptions) -> Factors:
    return {x: require_native(x, _build_factor(distributions[x], options)) for x in distributions}


def _compute_log_prior(distribution: Distribution, options: EstimateOptions) -> float:
    if isinstance(distribution, ConjugateDistribution):
        return distribution.compute_log_prior(options)
    return 0


def _build_factor(distribution: Distribution, options: EstimateOptions) -> Factor:
    if isinstance(distribution, ConjugateDistribution):
        return distribution.to_point_factor(options)
    return distribution.to_factor()


def _describe_collapse(node: Name, is_initial: bool) -> str:
    subject = "initial variance" if is_initial else "variance"
    return Message(
        t"The {subject} of {node!r} collapsed onto rows that it fits exactly, and was clamped. "
        t"If those rows are outliers, remove them: each takes a hidden state from the other rows. "
        t"Else pass {Hint('prior', Expression('BGe()'))}, increase restarts, use fewer hidden "
        t"states or, if the variance really is that small, decrease EM's variance_floor."
    )
