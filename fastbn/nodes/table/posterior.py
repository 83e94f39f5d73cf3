"""The Dirichlet posterior of a table node."""

from dataclasses import dataclass

import numpy as np

from fastbn.arrays import Floats, Immutable
from fastbn.data.labels import Label, Name
from fastbn.errors import PriorError
from fastbn.nodes.configurations import Configurations, Given, encode_state
from fastbn.nodes.posteriors import (
    ScipyDistribution,
    Seed,
    create_point_mass,
    get_sample_shape,
    get_tail_probability,
)


@dataclass(frozen=True, eq=False, repr=False)
class DirichletPosterior(Immutable):
    """An independent Dirichlet distribution for each row of a table."""

    node: Name
    states: tuple[Label, ...]
    configurations: Configurations
    alpha: Floats
    """Counts plus pseudo-counts, shaped like the table."""

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return each probability's central credible interval, as two arrays like the table."""
        return compute_beta_interval(self.alpha, self.alpha.sum(axis=-1, keepdims=True), level)

    def sample(self, n: int = 1, *, seed: Seed = None) -> Floats:
        """Return `n` tables, along a new first axis."""
        generator = np.random.default_rng(seed)
        shape = get_sample_shape(n, self.alpha.shape)
        # A row without weight has no posterior. It gets the limit of ever weaker uniform priors.
        alpha = np.where(self.alpha.any(axis=-1, keepdims=True), self.alpha, 1e-300)
        # In logs, because most gamma variates of a small shape underflow.
        with np.errstate(divide="ignore", over="ignore"):
            shrinkage = generator.standard_exponential(shape) / alpha
            logs = np.log(generator.standard_gamma(alpha + 1, shape)) - shrinkage
        tables: Floats = np.exp(logs - logs.max(axis=-1, keepdims=True))
        tables /= tables.sum(axis=-1, keepdims=True)
        return tables

    def to_scipy(self, state: object = None, *, given: Given | None = None) -> ScipyDistribution:
        """Return one row's `scipy.stats.dirichlet` or, for one `state`, `scipy.stats.beta`."""
        from scipy import stats

        rows = self.alpha.reshape(-1, len(self.states))
        alpha = rows[self.configurations.find_given_row(self.node, given)]
        if not (alpha.all() if state is None else alpha.any()):
            raise PriorError(
                f"Some states of {self.node!r} have no rows and no pseudo-count here, which scipy "
                "does not support. Give every cell a pseudo-count, or use interval or sample."
            )
        if state is None:
            return stats.dirichlet(alpha)
        state_alpha = alpha[encode_state(self.node, self.states, state)[0]]
        other_alpha = alpha.sum() - state_alpha
        if state_alpha and other_alpha:
            return stats.beta(state_alpha, other_alpha)
        return create_point_mass(float(state_alpha > 0))

    def __repr__(self) -> str:
        return f"<Dirichlet posterior of {self.node!r}, shaped {self.alpha.shape}>"


def compute_beta_interval(alpha: Floats, totals: Floats, level: float) -> tuple[Floats, Floats]:
    """Return the central interval of Beta(alpha, totals - alpha)."""
    from scipy.special import betainccinv, betaincinv

    tail = get_tail_probability(level)
    beta = totals - alpha
    # A cell with none of its row's weight has probability 0, and one with all of it has 1.
    low = np.where(alpha > 0, np.where(beta > 0, betaincinv(alpha, beta, tail), 1), 0)
    high = np.where(beta > 0, np.where(alpha > 0, betainccinv(alpha, beta, tail), 0), 1)
    return low, high
