"""Variational Bayes: the M step takes each factor's expected log under the posterior."""

from dataclasses import dataclass

from fastbn.capabilities import Feature, create_restriction_error
from fastbn.learning.incomplete.base_problem import Priors
from fastbn.learning.incomplete.coordinate_ascent import CoordinateAscent
from fastbn.learning.incomplete.iteration import MStep, Step
from fastbn.learning.incomplete.method import FitContext
from fastbn.learning.incomplete.start import require_native
from fastbn.model.statistics import Statistics
from fastbn.nodes.conjugate import ConjugateDistribution
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.factors import NativeFactor
from fastbn.nodes.protocol import EstimateOptions


@dataclass(frozen=True, eq=False)
class MeanField(CoordinateAscent):
    """Variational Bayes, for missing or hidden discrete values. Every node needs a prior.

    Each node gets a conjugate `.posterior`, and `report.trace` is the lower bound on the log
    evidence.

    Parameters
    ----------
    start, max_iterations, tolerance, restarts, seed, memory
        As in `EM`.
    """

    features = (Feature.ITERATIVE_METHOD, Feature.BAYESIAN_METHOD)
    has_conjugate_posterior = True

    def _create_m_step(self, context: FitContext, priors: Priors) -> MStep:
        problem = context.independent_problem

        def update_posteriors(statistics: Statistics, previous: Step | None) -> Step:
            distributions = problem.estimate_distributions(statistics, priors, context.options)
            factors = {node: _build_factors(distributions[node]) for node in problem.nodes}
            model = problem.build_model(
                {node: first for node, (first, *_) in factors.items()},
                {node: others for node, (_, *others) in factors.items()},
            )
            # The KL divergence of a conjugate posterior from its prior is the expected
            # log-likelihood of its rows, less their log evidence.
            cells = {x: problem.sum_group_cells(statistics, x).ravel() for x in problem.groups}
            log_evidence = sum(distributions[x].compute_log_evidence() for x in problem.groups)
            return Step(statistics, distributions, model, log_evidence - model.score_cells(cells))

        return update_posteriors

    def _score_complete_family(self, distribution: Distribution, options: EstimateOptions) -> float:
        return distribution.compute_log_evidence()


def _build_factors(distribution: Distribution) -> list[NativeFactor]:
    if not isinstance(distribution, ConjugateDistribution):
        raise create_restriction_error(
            Feature.NON_CONJUGATE, Feature.PARAMETER_POSTERIORS, [distribution.node]
        )
    return [require_native(distribution.node, x) for x in distribution.to_expected_log_factors()]
