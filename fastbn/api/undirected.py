"""Markov networks and log-linear models."""

from collections.abc import Iterable

from fastbn.api.network import Network
from fastbn.arrays import Floats
from fastbn.data.labels import Label, Name
from fastbn.data.options import ScanOptions
from fastbn.data.schema import UnknownPolicy
from fastbn.data.types import ColumnOption, Data
from fastbn.errors import emit_warnings
from fastbn.inference.marginals import compute_marginal
from fastbn.learning.contingency import ColumnSets
from fastbn.learning.undirected import UndirectedFit, fit_cliques
from fastbn.model.graph import to_names
from fastbn.model.structure import StatesOption
from fastbn.presentation import get_renderer


class UndirectedNetwork:
    """The maximum-likelihood distribution that factors over some cliques. See `fit_undirected`."""

    def __init__(self, result: UndirectedFit) -> None:
        self._result = result

    @property
    def cliques(self) -> tuple[tuple[Name, ...], ...]:
        """The columns of each clique."""
        return self._result.cliques

    @property
    def states(self) -> dict[Name, tuple[Label, ...]]:
        """The states of each variable."""
        return dict(self._result.parameters.states)

    @property
    def rows(self) -> float:
        """The complete rows, counted by their weight."""
        return self._result.rows

    @property
    def deviance(self) -> float:
        """G squared: twice the log-likelihood ratio against the saturated model."""
        if self._result.deviance is None:
            raise ValueError("This model was fitted with deviance=False.")
        return self._result.deviance

    @property
    def degrees_of_freedom(self) -> int:
        """Cells minus parameters. As in R's loglin, zero margins do not reduce it."""
        return self._result.degrees_of_freedom

    @property
    def trace(self) -> tuple[float, ...]:
        """The log-likelihood after each sweep."""
        return self._result.trace

    @property
    def converged(self) -> bool:
        """Whether every margin is within the tolerance."""
        return self._result.converged

    @property
    def network(self) -> Network:
        """The same distribution as a Bayesian network, to query, predict with, sample or save."""
        return Network(self._result.parameters)

    def marginal(self, names: Name | Iterable[Name]) -> Floats:
        """Return the joint probabilities of any variables, with an axis for each of `names`."""
        parameters = self._result.parameters
        names = parameters.structure.validate_node_names(to_names(names, "variables"), "marginal")
        if not names:
            raise ValueError("marginal needs the name of at least one variable.")
        return compute_marginal(parameters, names)

    def log_likelihood(
        self,
        data: Data,
        *,
        unknown: UnknownPolicy = "error",
        skipped: dict[Name, int] | None = None,
        unobserved: Name | Iterable[Name] | None = None,
        encoding: str | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> Floats:
        """Return each row's log probability. See `Network.log_likelihood` for the parameters."""
        return self.network.log_likelihood(
            data,
            unknown=unknown,
            skipped=skipped,
            unobserved=unobserved,
            encoding=encoding,
            threads=threads,
            progress=progress,
        )

    def __repr__(self) -> str:
        return get_renderer().format_undirected_fit(self._result)


def fit_undirected(
    cliques: ColumnSets,
    data: Data,
    *,
    weights: ColumnOption | None = None,
    states: StatesOption | None = None,
    deviance: bool = True,
    tolerance: float = 1e-12,
    max_iterations: int = 1000,
    unknown: UnknownPolicy = "error",
    encoding: str | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> UndirectedNetwork:
    """Fit a Markov network, or log-linear model, by iterative proportional fitting.

    Parameters
    ----------
    cliques : iterable of iterables of names
        The fit has the same margin on each clique as the complete rows.
    data : Data
        The rows, in any form that `summarize` accepts.
    deviance : bool
        Whether to count the distinct rows too, as the deviance requires. If False, memory does
        not grow with the row count.
    tolerance : float
        The largest accepted error of a margin, as a probability.
    max_iterations : int
        The maximum number of sweeps over the cliques.
    weights, states, unknown, encoding, threads, progress
        As in `contingency_tables`.

    Returns
    -------
    UndirectedNetwork
    """
    options = ScanOptions(
        weights=weights, unknown=unknown, encoding=encoding, threads=threads, progress=progress
    )
    result = fit_cliques(
        cliques,
        states,
        data,
        options,
        has_deviance=deviance,
        tolerance=tolerance,
        max_iterations=max_iterations,
    )
    emit_warnings(*result.warnings)
    return UndirectedNetwork(result)
