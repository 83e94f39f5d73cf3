"""The protocol of a node's distribution given its parents."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np

from fastbn.arrays import Floats, Immutable, PublicDir, freeze_array
from fastbn.data.labels import Label, Name
from fastbn.errors import Expression, Hint, PriorError
from fastbn.nodes.configurations import Configurations, Given
from fastbn.nodes.factors import Factor
from fastbn.nodes.family import Family
from fastbn.nodes.parameter_table import ParameterTable
from fastbn.nodes.posteriors import EmpiricalPosterior, diagnose_chains
from fastbn.nodes.record import Record
from fastbn.presentation import get_renderer

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

type Point = Literal["mean", "mode"]

LABEL_CHUNK_SIZE = 1024


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _PosteriorFields:
    """The fields that replace the conjugate posterior after a fit to incomplete data."""

    joint_draws: Floats | None = None
    """`to_parameter_array` by chain and draw. Equal indices in two nodes are one joint draw."""
    is_imputed: bool = False
    """Whether its statistics count imputed values as observed, so that it has no posterior."""


class Distribution(_PosteriorFields, Immutable, PublicDir, ABC):
    """A node's distribution given its parents.

    A subclass is a dataclass, with `frozen=True, eq=False, repr=False`.
    `FamilyDistribution` is the shortest base for a new one.
    """

    node: Name
    """The name of the node."""
    parents: tuple[Name, ...]
    """The names of its parents."""
    configurations: Configurations
    """The discrete parents and their states."""
    states: tuple[Label, ...]
    """Only a discrete node has it."""

    record_kind: ClassVar[str]
    """The `Record.kind` of the default `to_record`: the `tag` of its node type."""
    parameter_names: ClassVar[tuple[str, ...]] = ()
    """The fields that contain its parameters, each an array of floats."""
    may_warn: bool = True
    """False if `collect_warnings` is known to return nothing, which saves a fit that call."""
    _public_names: ClassVar[tuple[str, ...]] = (
        "node",
        "parents",
        "parent_states",
        "to_frame",
        "plot",
    )

    @property
    def parent_states(self) -> dict[Name, tuple[Label, ...]]:
        """The states of each discrete parent: the labels of the arrays' first axes."""
        return dict(zip(self.configurations.parents, self.configurations.states, strict=True))

    @property
    @abstractmethod
    def totals(self) -> Floats:
        """The total weight of the rows in each stored configuration."""

    @property
    def free_parameters(self) -> int:
        """The number of free parameters, over all configurations."""
        return sum(np.size(values) for values in self.get_parameters().values())

    @abstractmethod
    def compute_log_likelihood(self) -> float:
        """Return the log-likelihood of the rows that were fitted."""

    def compute_log_evidence(self) -> float:
        """Return the log marginal likelihood of the rows that were fitted, under the prior."""
        raise PriorError(f"{self.node!r} has no prior, so it has no marginal likelihood.")

    def sample_parameters(self, generator: np.random.Generator) -> Distribution:
        """Return the distribution with parameters drawn from its posterior."""
        raise PriorError(f"{self.node!r} has no posterior to sample.")

    @abstractmethod
    def to_factor(self) -> Factor:
        """Return the form that queries and sampling read."""

    @abstractmethod
    def to_parameter_table(self) -> ParameterTable:
        """Return the form from which text, HTML, frames and plots are rendered."""

    def to_record(self) -> Record:
        """Return the form that a .fbn file stores."""
        return Record(self.record_kind, self.get_parameters())

    def get_parameters(self) -> dict[str, Floats]:
        """Return the fields in `parameter_names`."""
        return {name: getattr(self, name) for name in self.parameter_names}

    def replace_fields(self, values: Mapping[str, object]) -> Self:
        """Return a copy in which the dataclass fields named in `values` are replaced."""
        return replace(self, **values)  # type: ignore[arg-type]

    def rename_family(self, family: Family) -> Self:
        """Return the distribution, with the same arrays, under the names in a tied `family`."""
        configurations = self.configurations._replace(parents=family.configurations.parents)
        names = {"node": family.node, "parents": family.parents, "configurations": configurations}
        return self.replace_fields({x.name: names[x.name] for x in fields(self) if x.name in names})

    def get_diagnostics(self) -> dict[str, object]:
        """Return the entries of the fit's report for this node, by attribute of `Report`."""
        return {} if self.joint_draws is None else {**diagnose_chains(self.joint_posterior)}

    def collect_warnings(self) -> list[str]:
        """Return the messages that the fit emits as `FitWarning`."""
        return []

    def get_unseen_configurations(self) -> tuple[int, Iterator[tuple[Label, ...]]]:
        """Return the number of configurations that had no rows, and their labels."""
        configurations = self.configurations
        empty_rows = np.flatnonzero(self.totals == 0)
        count = len(empty_rows) + configurations.possible_count - configurations.stored_count
        chunks = (
            configurations.get_labels(empty_rows[start : start + LABEL_CHUNK_SIZE])
            for start in range(0, len(empty_rows), LABEL_CHUNK_SIZE)
        )
        return count, chain(chain.from_iterable(chunks), configurations.iter_unstored_labels())

    # A posterior from Gibbs sampling. A type that supports it overrides the first four members.

    @property
    def supports_joint_draws(self) -> bool:
        return False

    def to_parameter_array(self) -> Floats:
        """Return all the parameters as one array."""
        raise NotImplementedError

    def with_parameter_array(self, parameters: Floats) -> Distribution:
        """Return a distribution with the `parameters` of `to_parameter_array`, and no rows."""
        raise NotImplementedError

    def are_draws_valid(self, draws: Floats) -> bool:
        """Return whether the parameter arrays along the leading axes of `draws` are in range."""
        return True

    def with_joint_draws(self, mean: Floats, draws: Floats) -> Self:
        """Return the distribution, with its rows, the parameter array `mean`, and `draws`."""
        parameters = self.with_parameter_array(freeze_array(mean)).get_parameters()
        return replace(self, joint_draws=freeze_array(draws), is_imputed=False, **parameters)

    @cached_property
    def joint_posterior(self) -> EmpiricalPosterior:
        """The posterior of the parameter array, if it has `joint_draws`."""
        assert self.joint_draws is not None
        return EmpiricalPosterior(self.node, self.joint_draws)

    def remove_posterior(self) -> Self:
        """Return the distribution marked as `is_imputed`, unless it has `joint_draws`."""
        return replace(self, is_imputed=self.joint_draws is None)

    def require_posterior(self) -> None:
        """Raise `PriorError` if it `is_imputed`."""
        if self.is_imputed:
            raise PriorError(
                t"{self.node!r} has no posterior, standard errors or intervals: it was estimated "
                t"from expected statistics, which count missing and hidden values as observed. Fit "
                t"with {Hint('method', Expression('Gibbs()'))} and a prior or, if continuous "
                t"values are missing, bootstrap the rows."
            )

    def to_frame(self, *, counts: bool = False, interval: float | None = None) -> pd.DataFrame:
        """Return a pandas frame with a row for each parameter.

        Parameters
        ----------
        counts : bool, default False
            Whether to add the number of rows behind each parameter.
        interval : float, optional
            The level of the intervals to add as the columns "low" and "high", such as 0.95.
        """
        return get_renderer().build_parameter_frame(self.to_parameter_table(), counts, interval)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        interval: float | Literal["auto"] | None = "auto",
        limit: int = 40,
        given: Given | None = None,
    ) -> Axes:
        """Plot the table or the coefficients, and return the matplotlib axes.

        Parameters
        ----------
        ax : Axes, optional
            The axes to draw on. By default, those of a new figure.
        interval : float, None or "auto"
            The level of the intervals. "auto" is 0.95, or None if the node has no posterior.
        limit : int, default 40
            The maximum number of configurations: one for each state of each parent, and then
            those with the most rows.
        given : mapping, optional
            By parent, the state or the set of states whose configurations to show.
        """
        if interval == "auto":
            interval = 0.95
        elif interval is not None:
            self.require_posterior()
        return get_renderer().plot_parameters(self.to_parameter_table(), ax, interval, limit, given)

    def __dir__(self) -> list[str]:
        states = ["states"] if getattr(self, "states", None) else []
        return [*super().__dir__(), *states]

    def __repr__(self) -> str:
        return str(get_renderer().tabulate_parameters(self.to_parameter_table()))

    def _repr_html_(self) -> str:
        return get_renderer().tabulate_parameters(self.to_parameter_table()).to_html()


@dataclass(frozen=True, eq=False, repr=False)
class FamilyDistribution(Distribution):
    """A base for the distribution of a new node type, which takes its names from `family`."""

    family: Family

    def __post_init__(self) -> None:
        family = self.family
        vars(self).update(
            node=family.node,
            parents=family.parents,
            states=family.states,
            configurations=family.configurations,
        )

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.parameter_names]

    def rename_family(self, family: Family) -> Self:
        configurations = self.configurations._replace(parents=family.configurations.parents)
        family = family._replace(states=self.states, configurations=configurations)
        return replace(self, family=family)
