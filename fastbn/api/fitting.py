"""From rows to a network."""

from __future__ import annotations  # for `inspect.signature`, with TYPE_CHECKING imports

from dataclasses import replace
from typing import TYPE_CHECKING, overload

from fastbn.api.network import Network, finish_fit
from fastbn.data.options import ScanOptions
from fastbn.data.schema import UnknownPolicy
from fastbn.data.sequences.grid import StepOption
from fastbn.data.types import ColumnOption, Data, InterventionOption
from fastbn.learning.fitting import fit_parameters
from fastbn.learning.inputs import InputTracker
from fastbn.learning.method import FitMethod
from fastbn.model.graph import Graph
from fastbn.model.structure import to_structure
from fastbn.nodes.distribution import Point
from fastbn.nodes.prior import PriorOption
from fastbn.nodes.protocol import EstimateOptions

if TYPE_CHECKING:
    from fastbn.api.grouped import GroupedNetwork
    from fastbn.model.fixed import FixedOption


@overload
def fit(
    structure: Graph,
    data: Data,
    *,
    method: FitMethod | None = ...,
    prior: PriorOption = ...,
    point: Point = ...,
    unbiased: bool = ...,
    fixed: FixedOption | None = ...,
    weights: ColumnOption | None = ...,
    interventions: InterventionOption | None = ...,
    unknown: UnknownPolicy = ...,
    sequence: ColumnOption | None = ...,
    time: ColumnOption | None = ...,
    step: StepOption | None = ...,
    group_by: None = ...,
    absent_columns: UnknownPolicy = ...,
    batch_id: object = ...,
    encoding: str | None = ...,
    threads: int | None = ...,
    progress: bool | None = ...,
) -> Network: ...
@overload
def fit(
    structure: Graph,
    data: Data,
    *,
    method: FitMethod | None = ...,
    prior: PriorOption = ...,
    point: Point = ...,
    unbiased: bool = ...,
    fixed: FixedOption | None = ...,
    weights: ColumnOption | None = ...,
    interventions: InterventionOption | None = ...,
    unknown: UnknownPolicy = ...,
    sequence: ColumnOption | None = ...,
    time: ColumnOption | None = ...,
    step: StepOption | None = ...,
    group_by: ColumnOption,
    absent_columns: UnknownPolicy = ...,
    batch_id: object = ...,
    encoding: str | None = ...,
    threads: int | None = ...,
    progress: bool | None = ...,
) -> GroupedNetwork: ...
@overload
def fit(
    structure: Graph,
    data: Data,
    *,
    method: FitMethod | None = ...,
    prior: PriorOption = ...,
    point: Point = ...,
    unbiased: bool = ...,
    fixed: FixedOption | None = ...,
    weights: ColumnOption | None = ...,
    interventions: InterventionOption | None = ...,
    unknown: UnknownPolicy = ...,
    sequence: ColumnOption | None = ...,
    time: ColumnOption | None = ...,
    step: StepOption | None = ...,
    group_by: ColumnOption | None,
    absent_columns: UnknownPolicy = ...,
    batch_id: object = ...,
    encoding: str | None = ...,
    threads: int | None = ...,
    progress: bool | None = ...,
) -> Network | GroupedNetwork: ...
def fit(
    structure: Graph,
    data: Data,
    *,
    method: FitMethod | None = None,
    prior: PriorOption = None,
    point: Point = "mean",
    unbiased: bool = False,
    fixed: FixedOption | None = None,
    weights: ColumnOption | None = None,
    interventions: InterventionOption | None = None,
    unknown: UnknownPolicy = "error",
    sequence: ColumnOption | None = None,
    time: ColumnOption | None = None,
    step: StepOption | None = None,
    group_by: ColumnOption | None = None,
    absent_columns: UnknownPolicy = "error",
    batch_id: object = None,
    encoding: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Network | GroupedNetwork:
    """Fit a network to rows. Without `method`, this is `estimate(summarize(structure, data))`.

    Parameters
    ----------
    structure, data
        As in `summarize`.
    method : EM, MeanField, Gibbs or MCMC, optional
        An iterative method, which may read `data` many times.
    prior, point, unbiased
        As in `estimate`.
    fixed : mapping, optional
        By node, parameters to keep under any method and through updates. See `estimate`.
    weights, interventions, unknown, sequence, time, step
        As in `summarize`.
    absent_columns, batch_id, encoding, threads
        As in `summarize`.
    group_by : column name or array, optional
        Each row's group. The result is then a mapping from each label to that group's network.
    progress : bool, optional
        Whether to show a progress bar. By default, only a slow iterative fit in a terminal or a
        notebook does.

    Returns
    -------
    Network or GroupedNetwork

    Examples
    --------
    >>> network = fit("[rain][wet|rain]", {"rain": [0, 1, 1, 1], "wet": [0, 1, 1, 0]})
    >>> network["rain"].table
    array([0.25, 0.75])
    """
    structure = to_structure(structure)
    if fixed is not None:
        from fastbn.model.fixed import fix_nodes

        structure = fix_nodes(structure, fixed)
    estimate_options = EstimateOptions(prior=prior, point=point, unbiased=unbiased)
    options = ScanOptions(
        weights=weights,
        interventions=interventions,
        unknown=unknown,
        sequence=sequence,
        time=time,
        step=step,
        group_by=group_by,
        absent_columns=absent_columns,
        batch_id=batch_id,
        encoding=encoding,
        threads=threads,
        progress=progress,
    )
    if group_by is not None:
        from fastbn.api.grouped import finish_grouped_fit
        from fastbn.learning.grouped.fitting import fit_groups

        return finish_grouped_fit(fit_groups(structure, data, options, estimate_options, method))
    with InputTracker(structure.nodes, data, options) as tracker:
        parameters = fit_parameters(structure, tracker.data, options, estimate_options, method)
        assert parameters.statistics is not None
        statistics = tracker.attach_inputs(parameters.statistics)
    if statistics is not parameters.statistics:
        parameters = replace(parameters, statistics=statistics)
    return finish_fit(parameters)
