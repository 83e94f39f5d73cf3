"""Two node types and a prior that fastbn does not have, written as a user would write them."""

from dataclasses import dataclass
from math import pi

import numpy as np

import fastbn as fb
from fastbn.nodes.distribution import FamilyDistribution
from fastbn.nodes.factors import build_dense_factor, build_gaussian_factor
from fastbn.nodes.parameter_table import ParameterTable
from fastbn.nodes.prior import Prior


@dataclass(frozen=True)
class PseudoTrials(Prior):
    """`count` successes and `count` failures for each cause of a noisy-OR node."""

    count: float

    tag = "test_pseudo_trials"


def list_active_causes(family):
    """Return, for each configuration, 1 for the leak and then the code of each parent."""
    return np.array([(1, *codes) for codes in np.ndindex(family.configurations.shape)])


@dataclass(frozen=True, eq=False, repr=False)
class NoisyOrDistribution(FamilyDistribution):
    strengths: np.ndarray
    """The probability that each cause alone activates the node: the leak, then the parents."""
    counts: np.ndarray

    record_kind = "test_noisy_or"
    parameter_names = ("strengths",)

    @property
    def table(self):
        inactive = np.prod((1 - self.strengths) ** list_active_causes(self.family), axis=1)
        return np.column_stack([inactive, 1 - inactive]).reshape(self.family.shape)

    @property
    def totals(self):
        return self.counts.sum(axis=-1).ravel()

    def compute_log_likelihood(self):
        return float(np.sum(self.counts * np.log(self.table)))

    def to_factor(self):
        return build_dense_factor(self.table)

    def to_parameter_table(self):
        strengths = dict(zip(("leak", *self.parents), self.strengths, strict=True))
        return ParameterTable.from_coefficients("NoisyOr", self.node, self.parents, strengths)


@fb.register_node_type
@dataclass(frozen=True)
class NoisyOr(fb.NodeType):
    """A binary node that each active binary parent activates independently."""

    iterations: int = 200

    tag = "test_noisy_or"
    prior_types = (PseudoTrials,)

    def estimate_distribution(self, statistics, prior, options):
        """Run EM on the family's counts, with each cause's success as the hidden variable."""
        causes = list_active_causes(statistics.family)
        counts = statistics.counts.reshape(-1, 2)
        pseudo_count = prior.count if prior else 0
        trials = counts.sum(axis=1) @ causes + 2 * pseudo_count
        strengths = np.full(causes.shape[1], 0.5)
        for _ in range(self.iterations):
            active = 1 - np.prod((1 - strengths) ** causes, axis=1)
            strengths = (strengths * ((counts[:, 1] / active) @ causes) + pseudo_count) / trials
        return NoisyOrDistribution(statistics.family, strengths, statistics.counts)

    def infer_state_count(self, node, parameters):
        return 2

    def build_distribution(self, family, parameters):
        strengths = np.array(parameters["strengths"], float)
        if strengths.shape != (len(family.parents) + 1,):
            raise fb.StructureError(f"{family.node!r} needs a leak, and a strength per parent.")
        return NoisyOrDistribution(family, strengths, np.zeros(family.shape))


@dataclass(frozen=True, eq=False, repr=False)
class EqualVarianceDistribution(FamilyDistribution):
    means: np.ndarray
    variance: np.ndarray
    weights: np.ndarray

    record_kind = "test_equal_variance"
    parameter_names = ("means", "variance")

    @property
    def totals(self):
        return self.weights

    def compute_log_likelihood(self):
        return float(-self.weights.sum() * (np.log(2 * pi * self.variance[0]) + 1) / 2)

    def to_factor(self):
        variances = np.repeat(self.variance, len(self.means))
        return build_gaussian_factor(self.means[:, None], variances, np.zeros_like(variances))

    def to_parameter_table(self):
        values = {f"mean {index}": mean for index, mean in enumerate(self.means)}
        values["variance"] = self.variance[0]
        return ParameterTable.from_coefficients("EqualVariance", self.node, self.parents, values)


@fb.register_node_type
@dataclass(frozen=True)
class EqualVariance(fb.NodeType):
    """A continuous node with a mean for each configuration of its parents, and one variance."""

    tag = "test_equal_variance"
    is_continuous = True

    def validate_family(self, family):
        if family.continuous_parents:
            raise fb.StructureError(f"{family.node!r} can have only discrete parents.")

    def estimate_distribution(self, statistics, prior, options):
        moments = statistics.to_moments()[1]
        variance = np.array([np.square(moments.factor).sum() / moments.weight.sum()])
        means = moments.mean[:, 0]
        return EqualVarianceDistribution(statistics.family, means, variance, moments.weight)

    def build_distribution(self, family, parameters):
        means, variance = (np.array(parameters[name], float) for name in ("means", "variance"))
        return EqualVarianceDistribution(family, means, variance, np.zeros(len(means)))
