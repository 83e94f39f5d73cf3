"""The methods of a `Network` that draw it, or write it as a page."""

from __future__ import annotations  # for `inspect.signature`, with TYPE_CHECKING imports

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from fastbn.api.evidence_queries import Queries
from fastbn.data.labels import Name
from fastbn.data.types import ByName
from fastbn.errors import DataError, StructureError
from fastbn.inference.options import DEFAULT_MEMORY, IntractableError
from fastbn.presentation import get_renderer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastbn.display.marginals import Posteriors
    from fastbn.inference.likelihood_weighting import LikelihoodWeighting

PAGE_DRAWS = 100_000
"""Of likelihood weighting, for a page whose marginals have no exact values."""


class Presenting(Queries):
    def plot(
        self,
        ax: Axes | None = None,
        *,
        around: Name | Iterable[Name] | None = None,
        given: ByName[object] | None = None,
        memory: float = DEFAULT_MEMORY,
        method: LikelihoodWeighting | None = None,
    ) -> Axes:
        """Draw the graph, and return the axes.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default, those of a new figure.
        around : node or list of nodes, optional
            Draw only these nodes, with their parents and children.
        given : mapping, optional
            Evidence, as in `query`. Each node then shows its posterior; `{}` shows the marginals.
        memory, method
            As in `query`.
        """
        from fastbn.inference.given import list_observed_nodes

        if given is None:
            return get_renderer().plot_graph(self._parameters.structure, ax, around)
        posteriors = self._compute_posteriors(given, memory, method)
        observed = list_observed_nodes(given)
        return get_renderer().plot_posteriors(self._parameters, posteriors, observed, ax, around)

    def to_html(
        self, title: str = "Bayesian network", *, given: ByName[object] | None = None
    ) -> str:
        """Return one self-contained page: the graph, marginals, tables, prior and fit report.

        Parameters
        ----------
        title : str, default "Bayesian network"
            The heading of the page.
        given : mapping, optional
            Evidence, as in `query`, on which the marginals are conditioned.
        """
        from fastbn.inference.given import list_observed_nodes
        from fastbn.inference.likelihood_weighting import LikelihoodWeighting

        posteriors: Posteriors | str
        note = ""
        try:
            try:
                posteriors = self._compute_posteriors(given or {}, DEFAULT_MEMORY, None)
            except IntractableError:
                method = LikelihoodWeighting(PAGE_DRAWS)
                posteriors = self._compute_posteriors(given or {}, DEFAULT_MEMORY, method)
                note = f"They have no exact values, and are estimated from {PAGE_DRAWS:,} draws."
        except (DataError, StructureError) as error:
            if given:
                raise
            posteriors = f"There are no marginals. {error}"
        observed = list_observed_nodes(given or {})
        return get_renderer().format_page(self._parameters, title, posteriors, observed, note)

    def _repr_html_(self) -> str:
        return get_renderer().format_notebook_html(self._parameters)

    def _compute_posteriors(
        self, given: ByName[object], memory: float, method: LikelihoodWeighting | None
    ) -> Posteriors:
        posteriors = self.query_marginals(given, memory=memory, method=method)
        if any(np.isnan(posterior[0]) for posterior in posteriors.values()):
            raise DataError(f"The evidence {given!r} has probability zero, so it has no posterior.")
        return posteriors
