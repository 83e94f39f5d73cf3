"""Posterior sampling for iterative node types, after their optimizers."""

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from fastbn.capabilities import require_supported
from fastbn.errors import (
    Expression,
    Hint,
    PriorError,
    StructureError,
    format_values,
    validate_integer,
)
from fastbn.execution.dataset import Dataset
from fastbn.learning.estimate import estimate_parameters
from fastbn.learning.fitting import count_families
from fastbn.learning.method import FitMethod
from fastbn.learning.optimization import Optimization
from fastbn.model.parameters import Parameters
from fastbn.model.structure import Structure
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.optimizer import ChainOptions, Passes
from fastbn.nodes.posteriors import MIN_DRAWS, Seed
from fastbn.nodes.protocol import EstimateOptions


@runtime_checkable
class PosteriorSampler(Protocol):
    """An `Optimizer` that can sample its node's posterior once it has finished."""

    def is_separated(self) -> bool:
        """Return whether the likelihood has no maximum, so that the posterior is improper."""

    def sample_posterior(
        self, estimate: Distribution, options: ChainOptions, generator: np.random.Generator
    ) -> Passes[tuple[Distribution, bool]]:
        """Return `estimate` with posterior draws, and whether the chains converged."""


@dataclass(frozen=True)
class MCMC(FitMethod):
    """Sample the exact posterior of each GLM node. Other nodes have theirs in closed form.

    Parameters
    ----------
    draws : int
        The number of draws that each chain retains.
    seed : int or numpy.random.Generator, optional
        Makes the draws reproducible.
    chains : int
        The number of chains.
    thin : int
        The number of steps per retained draw. Increase it if many proposals are rejected.
    """

    draws: int = 1000
    seed: Seed = None
    chains: int = 4
    thin: int = 1

    def __post_init__(self) -> None:
        validate_integer("draws", self.draws, MIN_DRAWS)
        validate_integer("chains", self.chains, 1)
        validate_integer("thin", self.thin, 1)

    def fit(self, structure: Structure, dataset: Dataset, options: EstimateOptions) -> Parameters:
        if not structure.iterative_nodes:
            raise StructureError(
                "MCMC is for Logistic, Binomial and Poisson nodes, and this structure has none. "
                "Without a method, the posterior of a table or a Gaussian node is already exact."
            )
        require_supported({**structure.used_features, **dataset.used_features})
        generator = np.random.default_rng(self.seed)
        optimization = Optimization(count_families(structure, dataset), dataset, options.prior)
        samplers = {
            node: optimizer
            for node, optimizer in optimization.optimizers.items()
            if isinstance(optimizer, PosteriorSampler)
        }
        if unsupported := [node for node in optimization.optimizers if node not in samplers]:
            raise StructureError(
                f"The node types of {format_values(unsupported)} do not implement MCMC. "
                "Fit without a method."
            )
        statistics = optimization.fit_nodes()
        if separated := [node for node, sampler in samplers.items() if sampler.is_separated()]:
            raise PriorError(
                t"There is separation in {format_values(separated)}, so without a prior the "
                t"posterior is improper. Pass {Hint('prior', Expression('Normal(0, 10)'))}."
            )
        estimate = estimate_parameters(statistics, options)
        chain_options = ChainOptions(self.chains, self.draws, self.thin, options.point == "mean")
        algorithms = {
            node: sampler.sample_posterior(
                estimate.distributions[node], chain_options, *generator.spawn(1)
            )
            for node, sampler in samplers.items()
        }

        distributions = dict(estimate.distributions)
        warnings = [*estimate.report.warnings]
        converged = estimate.report.converged
        for node, (distribution, has_converged) in optimization.run_passes(algorithms).items():
            distributions[node] = distribution
            warnings += distribution.collect_warnings()
            converged &= has_converged
        report = replace(
            estimate.report,
            distributions=distributions,
            warnings=tuple(dict.fromkeys(warnings)),
            converged=converged,
        )
        return replace(estimate, distributions=distributions, report=report)
