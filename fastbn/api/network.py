"""A Bayesian network with its parameters."""

from __future__ import annotations  # for `inspect.signature`, with TYPE_CHECKING imports

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from fastbn.api.presenting import Presenting
from fastbn.api.stored import Default
from fastbn.data.labels import Name
from fastbn.data.schema import UnknownPolicy
from fastbn.data.sequences.grid import StepOption
from fastbn.data.types import ByName, ColumnOption, Data, InterventionOption
from fastbn.errors import emit_warnings, suggest_names
from fastbn.model.graph import Graph
from fastbn.model.intervention import apply_intervention
from fastbn.model.parameters import Parameters
from fastbn.model.report import Report
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure, to_structure
from fastbn.model.third_party_graphs import is_pgmpy, is_pyagrum
from fastbn.nodes.posteriors import Seed
from fastbn.nodes.prior import PriorOption
from fastbn.presentation import get_renderer

if TYPE_CHECKING:
    from pgmpy.base import DAG
    from pyagrum import BayesNet

    from fastbn.api.node_view import NodeView


class Network(Presenting):
    """An immutable structure with a distribution for each node: `network[node]`.

    It comes from `fit`, `estimate`, `load` or `Network.from_tables`.
    """

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters

    @classmethod
    def from_tables(
        cls,
        structure: Graph,
        tables: ByName[object],
        *,
        initial: ByName[object] | None = None,
    ) -> Self:
        """Build a network from known parameters.

        Parameters
        ----------
        structure : Structure or graph
            A graph is anything that `Structure` takes.
        tables : mapping
            By node: an array shaped like a discrete node's `.table`; (intercept, coefficients,
            variance) for a Gaussian node; (intercept, coefficients) for a GLM node. A mapping with
            those keys may replace a tuple.
        initial : mapping, optional
            The same for the initial time slices of nodes with lags. By default they are uniform,
            or standard normal.
        """
        return cls(Parameters.from_tables(to_structure(structure), tables, initial))

    @classmethod
    def from_peer(cls, model: DAG | BayesNet) -> Self:
        """Convert `model`: a discrete or linear Gaussian pgmpy network, or a pyAgrum `BayesNet`."""
        from fastbn.interop.pgmpy import from_pgmpy
        from fastbn.interop.pyagrum import from_pyagrum

        if not is_pgmpy(model) and not is_pyagrum(model):
            raise TypeError(
                "from_peer takes a Bayesian network of pgmpy or pyAgrum, not a "
                f"{type(model).__name__}."
            )
        return cls(from_pgmpy(model) if is_pgmpy(model) else from_pyagrum(model))

    @property
    def parameters(self) -> Parameters:
        """The value on which fastbn's lower layers work. It is not public."""
        return self._parameters

    @property
    def structure(self) -> Structure:
        """The graph and the declarations about its nodes."""
        return self._parameters.fitted_structure

    @property
    def statistics(self) -> Statistics | None:
        """The statistics that it was fitted to, or None if its parameters were given."""
        return self._parameters.statistics

    @property
    def initial(self) -> Mapping[Name, NodeView]:
        """Each node given its unlagged parents, at the steps before all its lags exist."""
        distributions = {**self._parameters.distributions, **self._parameters.initial}
        return cast("Mapping[Name, NodeView]", distributions)

    @property
    def prior(self) -> PriorOption:
        """The prior that it was estimated with."""
        return self._parameters.options.prior

    @property
    def report(self) -> Report:
        """The rows that the fit used, its diagnostics and its warnings."""
        return self._parameters.report

    def update(
        self,
        data: Data | Statistics,
        *,
        decay: float | None = None,
        align: Graph | None = None,
        new_sequences: bool = False,
        weights: ColumnOption | Default | None = Default.STORED,
        interventions: InterventionOption | Default | None = Default.STORED,
        unknown: UnknownPolicy | Default = Default.STORED,
        sequence: ColumnOption | Default | None = Default.STORED,
        time: ColumnOption | Default | None = Default.STORED,
        step: StepOption | Default | None = Default.STORED,
        coded: bool | Default = Default.STORED,
        csv_options: bool = True,
        absent_columns: UnknownPolicy = "error",
        batch_id: object = None,
        encoding: str | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> Network:
        """Return the fit to the earlier rows and these, with the same prior.

        Files and batch ids that are already counted are skipped.

        Parameters
        ----------
        data : data or Statistics
            The new rows, as `summarize` takes them or returns them.
        decay : float, optional
            The factor for the weight of the earlier rows. It applies only if any input is new.
        align : Structure or graph, optional
            A changed structure, to which `Statistics.align_families` converts the earlier rows.
        new_sequences : bool, default False
            Required with lags, to confirm that no sequence continues from the earlier rows.
        weights, interventions, unknown, sequence, time, step
            As in `summarize`. The fit's values apply unless they are given, even as None.
        coded : bool, optional
            Whether `data` is read as `Coded`. By default, as in the fit.
        csv_options : bool, default True
            Whether the fit's `Csv` options apply.
        absent_columns, batch_id, encoding, threads, progress
            As in `summarize`.
        """
        from fastbn.api.updating import build_update_options, split_update_data
        from fastbn.learning.updating import update_parameters

        rows, summaries = split_update_data(data)
        options = build_update_options(
            bool(summaries),
            decay=decay,
            align=align,
            new_sequences=new_sequences,
            weights=weights,
            interventions=interventions,
            unknown=unknown,
            sequence=sequence,
            time=time,
            step=step,
            coded=coded,
            csv_options=csv_options,
            absent_columns=absent_columns,
            batch_id=batch_id,
            encoding=encoding,
            threads=threads,
            progress=progress,
        )
        return finish_fit(update_parameters(self._parameters, rows, summaries, options))

    def posterior_networks(self, n: int, *, seed: Seed = None) -> Iterator[Network]:
        """Draw `n` networks from the posterior, to carry its uncertainty into any later result.

        The same `seed` gives the same networks.
        """
        generator = np.random.default_rng(seed)
        return (Network(self._parameters.sample_parameters(generator)) for _ in range(n))

    def apply_intervention(self, values: ByName[object]) -> Network:
        """Return the network after do(node = value), for each node and state or number in `values`.

        Each loses its parents and becomes a point mass, at every step of a sequence. All states
        are retained, but no statistics are.
        """
        return Network(apply_intervention(self._parameters, values))

    def to_pgmpy(self) -> DAG:
        """Return a `DiscreteBayesianNetwork` or a `LinearGaussianBayesianNetwork`."""
        from fastbn.interop.pgmpy import to_pgmpy

        return to_pgmpy(self._parameters)

    def to_pyagrum(self) -> BayesNet:
        """Return a `BayesNet`, in which names and states are text."""
        from fastbn.interop.pyagrum import to_pyagrum

        return to_pyagrum(self._parameters)

    def to_dot(self) -> str:
        """Return the graph in Graphviz's DOT language."""
        from fastbn.formats.dot import format_dot

        return format_dot(self._parameters.structure)

    def to_model_string(self) -> str:
        """Return the graph as bnlearn's model string, such as "[a][b|a]"."""
        from fastbn.formats.modelstring import format_model_string

        return format_model_string(self._parameters.structure)

    def __getitem__(self, node: Name) -> NodeView:
        try:
            return self._parameters.distributions[node]  # type: ignore[return-value]
        except KeyError:
            suggestion = suggest_names(node, self._parameters.distributions)
            raise KeyError(f"There is no node {node!r}. {suggestion}") from None

    def __iter__(self) -> Iterator[Name]:
        return iter(self._parameters.distributions)

    def __len__(self) -> int:
        return len(self._parameters.distributions)

    def __contains__(self, node: object) -> bool:
        return node in self._parameters.distributions

    def __dir__(self) -> list[str]:
        names = super().__dir__()
        return [x for x in names if x.startswith("__") or not (x[0] == "_" or x == "parameters")]

    def __repr__(self) -> str:
        return get_renderer().format_network(self._parameters)


def finish_fit(parameters: Parameters) -> Network:
    """Emit the warnings of a new fit at the user's call, and list its inputs in its report."""
    emit_warnings(*parameters.report.warnings)
    assert parameters.statistics is not None
    inputs = parameters.statistics.inputs
    if inputs.counted or inputs.skipped:
        report = replace(
            parameters.report, inputs_counted=inputs.counted, inputs_skipped=inputs.skipped
        )
        parameters = replace(parameters, report=report)
    return Network(parameters)
