"""A node whose distribution follows from linear functions of its parents."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from fastbn.arrays import Array, Floats, freeze_array
from fastbn.data.labels import Label, Name
from fastbn.errors import DataError, Message, PriorError, format_values
from fastbn.nodes.configurations import Configurations, Given, encode_value, validate_given
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.factors import Factor
from fastbn.nodes.glm.design import Design
from fastbn.nodes.glm.factor import GlmFactor, build_glm_factor
from fastbn.nodes.glm.laplace import PRIOR_HINT, LaplacePosterior, Mode
from fastbn.nodes.parameter_table import IntervalType, ParameterTable, index_interval
from fastbn.nodes.posteriors import (
    EmpiricalGlmPosterior,
    EmpiricalPosterior,
    diagnose_chains,
    have_chains_mixed,
)
from fastbn.nodes.record import Record


@dataclass(frozen=True, eq=False, repr=False)
class GlmDistribution(Distribution):
    """A Logistic node's arrays have a leading axis for its states after the first."""

    node: Name
    design: Design
    term_values: Floats
    """By output, the intercept and then the coefficients."""
    mode: Mode | None = None
    weighted: bool = False
    draws: Floats | None = None
    """By chain, draw, output and term."""

    configurations = Configurations((), ())  # Discrete parents are terms, so there is only one.
    _public_names = (
        "terms",
        "intercept",
        "coefficients",
        "standard_errors",
        "counts",
        "posterior",
        "probability",
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "parents", self.design.parents)

    @property
    def states(self) -> tuple[Label, ...]:  # type: ignore[override]
        """The states of a Logistic node, of which the first is the reference."""
        if self.design.is_count:
            raise AttributeError(f"{self.node!r} is a count, so it has no states.")
        return self.design.states[self.node]

    @property
    def parent_states(self) -> dict[Name, tuple[Label, ...]]:
        """The states of each discrete parent, of which the first is the reference."""
        return {x: self.design.states[x] for x in self.parents if x in self.design.states}

    @property
    def terms(self) -> tuple[Name, ...]:
        """The intercept, then each parent's name, or "parent=state" for its later states."""
        return self.design.terms

    @property
    def intercept(self) -> Floats | float:
        """A number for a count; for a Logistic node, one for each state after the first."""
        return self._to_public_shape(self.term_values)[..., 0][()]

    @property
    def coefficients(self) -> Floats:
        """The coefficients, whose last axis corresponds to `terms[1:]`."""
        return self._to_public_shape(self.term_values)[..., 1:]

    @property
    def standard_errors(self) -> Floats:
        """The standard deviations of `posterior`, with the intercept's first."""
        return self.posterior.deviation

    @property
    def counts(self) -> Array:
        """The number of fitted rows, by state if Logistic: integers, unless they had weights."""
        weights = np.zeros(self.design.count_size) if self.mode is None else self.mode.counts
        counts: Array = weights if self.weighted else weights.astype(np.int64)
        return counts[0] if self.design.is_count else counts

    @cached_property
    def posterior(self) -> LaplacePosterior | EmpiricalGlmPosterior:
        """The Laplace approximation or, after `method=MCMC()`, draws from the exact posterior."""
        if self.draws is not None:
            return EmpiricalGlmPosterior(self.node, self._to_public_shape(self.draws))
        mode = self._require_mode()
        mean = self._to_public_shape(mode.term_values)
        return LaplacePosterior(self.node, self.terms, mean, mode.covariance_factor)

    @property
    def totals(self) -> Floats:
        return np.array([self.counts.sum()], np.float64)

    @property
    def free_parameters(self) -> int:
        return self.term_values.size

    @property
    def converged(self) -> bool:
        """Whether Newton's method converged, and any Markov chains mixed."""
        return (self.mode is None or self.mode.converged) and self._have_chains_mixed()

    def probability(self, state: object, given: Given | None = None) -> float:
        """Return the probability of a state or a count.

        Parameters
        ----------
        state : label or int
            The node's value.
        given : mapping
            A value for each parent, and for any column of trials.
        """
        design, given = self.design, validate_given(given)
        if given.keys() != {*design.inputs}:
            raise DataError(
                f"given must have a value for each of [{format_values(design.inputs)}], on which "
                f"{self.node!r} depends, and no other; it has [{format_values(given)}]."
            )
        values = {**given, self.node: state}
        row = {name: encode_value(name, design.states.get(name), x) for name, x in values.items()}
        factor = GlmFactor(design, self.term_values)
        factor.validate_rows(row, lambda _: "this query")
        return float(np.exp(factor.score_rows(1, row)[0]))

    def compute_log_likelihood(self) -> float:
        """Return the log-likelihood at the mode."""
        return self._require_mode().log_likelihood

    def compute_log_evidence(self) -> float:
        """Return the Laplace approximation of the log marginal likelihood."""
        log_evidence = self._require_mode().log_evidence
        return super().compute_log_evidence() if log_evidence is None else log_evidence

    def sample_parameters(self, generator: np.random.Generator) -> GlmDistribution:
        term_values = self.posterior.sample(1, seed=generator).reshape(self.term_values.shape)
        return GlmDistribution(self.node, self.design, freeze_array(term_values))

    def get_diagnostics(self) -> dict[str, object]:
        diagnostics: dict[str, object] = {}
        if redundant_terms := self._list_redundant_terms():
            diagnostics["redundant"] = redundant_terms
        if self.mode and self.mode.outcome == "separated":
            diagnostics["separated"] = True
        return diagnostics | self._diagnose_chains()

    def collect_warnings(self) -> list[str]:
        warnings: list[str] = []
        if redundant_terms := self._list_redundant_terms():
            warnings.append(
                f"{self.node!r} has redundant terms, which are constant, never seen, or collinear "
                f"with earlier ones: {format_values(redundant_terms)}. Their coefficients are 0."
            )
        if self.mode and self.mode.outcome == "separated":
            warnings.append(
                Message(
                    t"{self.node!r} shows separation: some rows can be predicted perfectly, so "
                    t"its likelihood has no maximum, and the fit did not converge. Some "
                    t"coefficients grow without bound, and have huge standard errors. Pass "
                    t"{PRIOR_HINT}, or merge rare states."
                )
            )
        elif self.mode and not self.mode.converged:
            warnings.append(
                Message(
                    t"The fit of {self.node!r} did not converge in {len(self.mode.trace)} passes. "
                    t"Check its columns for extreme values, or pass {PRIOR_HINT}."
                )
            )
        if not self._have_chains_mixed():
            diagnostics = self._diagnose_chains()
            warnings.append(
                f"The chains for {self.node!r} have not converged: R-hat reaches "
                f"{diagnostics['r_hat']:.3f}, and the effective sample size falls to "
                f"{diagnostics['effective_size']:.0f}. Increase MCMC's draws or thin."
            )
        return warnings

    def to_factor(self) -> Factor:
        return build_glm_factor(self.design, self.term_values)

    def to_record(self) -> Record:
        draws = {} if self.draws is None else {"draws": self.draws}
        return Record("glm", {"terms": self.term_values, **draws})

    def to_parameter_table(self) -> ParameterTable:
        statistics: dict[str, Floats] = {}
        interval_type: IntervalType | None = None
        if self.mode:
            statistics["standard_error"] = self.standard_errors
            interval_type = "confidence" if self.mode.prior is None else "credible"
            if isinstance(posterior := self.posterior, EmpiricalPosterior):
                statistics |= {"r_hat": posterior.r_hat, "effective_size": posterior.effective_size}
                interval_type = "credible"
        counts = output_counts = np.ravel(self.counts)
        outputs, description, shape = self.configurations, self.design.scale, self.term_values.shape
        if not self.design.is_count:
            states, output_counts = self.states, counts[1:]
            outputs = Configurations((self.node,), (states,), (np.arange(1, len(states)),))
            description += f" against {states[0]}"
        return ParameterTable(
            layout="coefficients",
            symbol=self.design.type_name,
            node=self.node,
            parents=self.parents,
            configurations=outputs,
            columns=self.terms,
            estimates=self.term_values,
            cell_statistics={name: values.reshape(shape) for name, values in statistics.items()},
            totals=counts.astype(np.float64) if self.mode else None,
            counts=np.broadcast_to(output_counts[:, None], shape),
            weighted=self.weighted,
            compute_interval=index_interval(lambda level: self.posterior.interval(level), shape[1]),
            interval_type=interval_type,
            description=description,
        )

    def _list_redundant_terms(self) -> list[Name]:
        return [*compress(self.terms, self.mode.redundant)] if self.mode else []

    def _diagnose_chains(self) -> dict[str, float]:
        if self.mode is None or not isinstance(self.posterior, EmpiricalPosterior):
            return {}
        return diagnose_chains(self.posterior)

    def _have_chains_mixed(self) -> bool:
        diagnostics = self._diagnose_chains()
        return not diagnostics or have_chains_mixed(**diagnostics)

    def _require_mode(self) -> Mode:
        if self.mode is None:
            raise PriorError(f"{self.node!r} was given, not fitted, so it has no posterior.")
        return self.mode

    def _to_public_shape(self, by_output: Floats) -> Floats:
        """Drop the output axis of a count."""
        return by_output[..., 0, :] if self.design.is_count else by_output
