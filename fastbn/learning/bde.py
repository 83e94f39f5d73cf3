"""The BDe prior: pseudo-counts from a prior network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastbn.arrays import Array, Floats
from fastbn.data.domain import Domain
from fastbn.data.labels import Label, Name
from fastbn.errors import PriorError, format_values
from fastbn.inference.marginals import compute_marginal
from fastbn.model.parameters import HasParameters, Parameters, to_parameters
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.family import Family
from fastbn.nodes.fixed.distribution import FixedDistribution
from fastbn.nodes.noisy_max.causes import Causes
from fastbn.nodes.noisy_max.distribution import NoisyMaxDistribution
from fastbn.nodes.noisy_max.estimation import estimate_probabilities
from fastbn.nodes.noisy_max.prior import CausePrior
from fastbn.nodes.prior import validate_positive
from fastbn.nodes.registry import register_prior
from fastbn.nodes.table.distribution import TableDistribution
from fastbn.nodes.table.priors import PseudoCounts
from fastbn.statistics.sparse import SparseTable, validate_dense_size


@register_prior
@dataclass(frozen=True, eq=False)
class BDe(CausePrior):
    """A prior that divides `size` pseudo-observations over each table as `network` predicts.

    Parameters
    ----------
    network : Network
        The prior network. It may have another graph and more nodes. States are matched by label.
    size : float
        The equivalent sample size.
    per_configuration : bool, default False
        Give each configuration of a node's parents `size` pseudo-observations, however improbable
        it is. Otherwise a single row can outweigh the prior of a rare configuration.
    """

    network: HasParameters | Parameters
    size: float
    per_configuration: bool = False

    tag = "bde"
    _public_names = ("network", "size", "per_configuration")

    def __post_init__(self) -> None:
        validate_positive("BDe's size", self.size)
        if not isinstance(getattr(self.network, "parameters", self.network), Parameters):
            raise PriorError(f"BDe takes a Network, not a {type(self.network).__name__}.")

    @property
    def prior_parameters(self) -> Parameters:
        return to_parameters(self.network)

    def build_pseudo_counts(self, family: Family) -> PseudoCounts:
        validate_dense_size(f"The BDe prior for {family.node!r}", family.shape)
        names = (*family.configurations.parents, family.node)
        axes = zip(names, (*family.configurations.states, family.states), strict=True)
        codes = [self._find_codes(name, states) for name, states in axes]
        compute = self._compute_conditional if self.per_configuration else self._compute_joint
        probabilities: Floats = compute(names)[np.ix_(*codes)]
        return self.size * probabilities

    def build_cause_counts(self, family: Family, causes: Causes) -> Floats:
        """Each cause gets the pseudo-observations in which it is active."""
        axes = zip(family.parents, family.configurations.states, causes.parent_levels, strict=True)
        codes = {name: np.array(self._find_codes(name, x))[levels] for name, x, levels in axes}
        weights = np.ones(causes.cause_count)
        if codes and not self.per_configuration:
            weights[1:] = np.hstack([self._compute_joint([x])[y[1:]] for x, y in codes.items()])
        return self.size * weights[:, None] * self._compute_links(family, causes, codes)

    def _compute_links(self, family: Family, causes: Causes, codes: dict[Name, Array]) -> Floats:
        """Return the prior network's leak and links, or else those that best fit its table.

        `codes` has each parent's codes in the prior network, starting with the absent state.
        """
        node_codes = np.array(self._find_codes(family.node, family.states))
        source = self._get_distribution(family.node)
        if isinstance(source, NoisyMaxDistribution):
            levels = zip(source.parents, source.causes.parent_levels, strict=True)
            has_equal_causes = {x: y[0] for x, y in levels} == {x: y[0] for x, y in codes.items()}
            if has_equal_causes and (node_codes[causes.levels] == source.causes.levels).all():
                links = source.link_probabilities
                rows = np.vstack([source.leak, *(links[x][y[1:]] for x, y in codes.items())])
                return rows[:, node_codes]
        cells = SparseTable.from_dense(
            np.reshape(self.build_pseudo_counts(family), (-1, 1)), family.shape
        )
        no_prior = np.zeros((causes.cause_count, len(node_codes)))
        return estimate_probabilities(causes, cells, no_prior)

    def _compute_joint(self, names: Sequence[Name]) -> Floats:
        return compute_marginal(self.prior_parameters, names)

    def _compute_conditional(self, names: Sequence[Name]) -> Floats:
        """Return the distribution of the last of `names`, given the others."""
        *parents, node = names
        source = self._get_distribution(node)
        # Its own table also has the configurations of probability zero.
        has_equal_parents = {*source.parents} == {*parents}
        if has_equal_parents and isinstance(source, TableDistribution | NoisyMaxDistribution):
            return source.table.transpose([[*source.parents, node].index(x) for x in names])
        joint = self._compute_joint(names)
        totals = joint.sum(axis=-1, keepdims=True)
        return joint / np.where(totals > 0, totals, 1)

    def _get_distribution(self, node: Name) -> Distribution:
        distribution = self.prior_parameters.distributions[node]
        return distribution.source if isinstance(distribution, FixedDistribution) else distribution

    def _find_codes(self, node: Name, states: tuple[Label, ...]) -> list[int]:
        """Return the code of each of `states` in the prior network."""
        if node not in self.prior_parameters.states:
            raise PriorError(f"The network of the BDe prior has no discrete node {node!r}.")
        domain = Domain(self.prior_parameters.states[node])
        codes = [code for state in states if (code := domain.get_code(state)) is not None]
        if len(codes) < len(states) or sorted(codes) != [*range(len(domain.states))]:
            raise PriorError(
                f"{node!r} has the states {format_values(states)}, but the network of the BDe "
                f"prior has {format_values(domain.states)}. Declare the same states in both."
            )
        return codes
