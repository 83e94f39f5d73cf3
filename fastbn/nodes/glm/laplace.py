"""The result of Newton's method for a GLM node, and the normal approximation at that mode."""

from dataclasses import dataclass
from typing import Literal, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from fastbn.arrays import Floats, Immutable, Mask
from fastbn.data.labels import Name
from fastbn.errors import Expression, Hint, PriorError, format_values
from fastbn.nodes.gaussian.priors import Normal, build_mahalanobis_rows
from fastbn.nodes.glm.design import Design
from fastbn.nodes.posteriors import Seed, get_sample_shape, get_tail_probability
from fastbn.nodes.record import RecordReader, RecordValue, require_valid

type Outcome = Literal["converged", "separated", "unfinished"]

PRIOR_HINT = Hint("prior", Expression("Normal(0, 10)"))


@dataclass(frozen=True, eq=False)
class Mode(Immutable):
    """The `OptimizerResult` of a GLM node: the maximum of its likelihood, or of one posterior."""

    term_values: Floats
    """By output and term."""
    covariance_factor: Floats
    """A square F, such that F F' is the covariance of the flattened `term_values`."""
    counts: Floats
    """The weight of the rows in each state or, for a count, in total."""
    log_likelihood: float
    prior: Floats | None
    """The result of `build_prior_rows`."""
    log_evidence: float | None
    redundant: Mask
    """By term, whether earlier terms determine it."""
    outcome: Outcome
    trace: tuple[float, ...]

    @property
    def converged(self) -> bool:
        return self.outcome == "converged"

    def has_prior(self, prior_rows: Floats | None) -> bool:
        """Return whether it was found under `prior_rows`, up to another machine's rounding."""
        if prior_rows is None or self.prior is None:
            return prior_rows is self.prior
        scales = np.abs(prior_rows).max(axis=-1, keepdims=True)
        return bool((np.abs(prior_rows - self.prior) <= 1e-10 * scales).all())

    def to_fields(self) -> dict[str, RecordValue]:
        fields: dict[str, RecordValue] = {
            "terms": self.term_values,
            "root": self.covariance_factor,
            "counts": self.counts,
            "log_likelihood": self.log_likelihood,
            "redundant": np.flatnonzero(self.redundant).tolist(),
            "outcome": self.outcome,
            "trace": np.array(self.trace),
        }
        if self.prior is not None and self.log_evidence is not None:
            fields |= {"prior": self.prior, "log_evidence": self.log_evidence}
        return fields

    @classmethod
    def from_fields(cls, design: Design, record: RecordReader) -> Mode:
        shape = (design.output_count, len(design.terms))
        size = design.output_count * len(design.terms)
        counts = record.read_array("counts", [design.count_size])
        require_valid(counts.min() >= 0, "a count is negative")
        trace = record.read_array("trace", [None])
        outcome = record.read_scalar("outcome", str)
        require_valid(len(trace) and outcome in get_args(Outcome.__value__), "a fit has no outcome")
        redundant = np.zeros(len(design.terms), bool)
        redundant[record.read_indices("redundant")] = True
        has_prior = "prior" in record
        return cls(
            record.read_array("terms", shape),
            record.read_array("root", [size, size]),
            counts,
            record.read_scalar("log_likelihood", float),
            record.read_array("prior", [*shape, len(design.terms) + 1]) if has_prior else None,
            record.read_scalar("log_evidence", float) if has_prior else None,
            redundant,
            cast("Outcome", outcome),
            tuple(trace.tolist()),
        )


def build_prior_rows(design: Design, prior: Normal | None) -> Floats | None:
    """Return, by output, rows [A, b] such that |A x - b| is the prior's Mahalanobis distance."""
    if prior is None:
        return None
    means: list[ArrayLike] = [prior.mean] * design.output_count
    if np.ndim(prior.mean) == 2:
        means = [*np.asarray(prior.mean)]
    if len(means) != design.output_count:
        raise PriorError(
            f"The prior mean for {design.node!r} must be a number, a vector, or a matrix with a "
            f"row for each state after the first, of which there are {design.output_count}."
        )
    return np.array(
        [build_mahalanobis_rows(x, prior.covariance, design.terms, design.node) for x in means]
    )


@dataclass(frozen=True, eq=False, repr=False)
class LaplacePosterior(Immutable):
    """The normal approximation at the mode. Results are shaped like `standard_errors`."""

    node: Name
    terms: tuple[Name, ...]
    mean: Floats
    covariance_factor: Floats

    @property
    def deviation(self) -> Floats:
        """The standard deviation of each term."""
        deviations = np.hypot.reduce(self.covariance_factor, axis=1, initial=0)
        return np.reshape(deviations, self.mean.shape)

    @property
    def covariance(self) -> Floats:
        """Over the terms; for a Logistic node, those of each state after the first in turn."""
        return np.asarray(self.covariance_factor @ self.covariance_factor.T)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the bounds of each term's central interval: Wald's, if there is no prior."""
        from statistics import NormalDist

        half_width = -NormalDist().inv_cdf(get_tail_probability(level)) * self.deviation
        return self.mean - half_width, self.mean + half_width

    def sample(self, n: int = 1, *, seed: Seed = None) -> Floats:
        """Return `n` draws of the terms, along a new first axis."""
        noise = np.random.default_rng(seed).standard_normal(get_sample_shape(n, (self.mean.size,)))
        offsets: Floats = noise @ self.covariance_factor.T
        return self.mean + offsets.reshape(n, *self.mean.shape)

    def __repr__(self) -> str:
        return f"<Laplace posterior of {self.node!r}, over {format_values(self.terms)}>"
