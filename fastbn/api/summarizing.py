"""From rows to statistics."""

from typing import TYPE_CHECKING, overload

from fastbn.data.options import ScanOptions
from fastbn.data.schema import UnknownPolicy
from fastbn.data.sequences.grid import StepOption
from fastbn.data.types import ColumnOption, Data, InterventionOption
from fastbn.learning.fitting import compute_statistics
from fastbn.learning.inputs import InputTracker
from fastbn.model.graph import Graph
from fastbn.model.grouped import GroupedStatistics, wrap_if_grouped
from fastbn.model.statistics import Statistics
from fastbn.model.structure import to_structure

if TYPE_CHECKING:
    pass


@overload
def summarize(
    structure: Graph,
    data: Data,
    *,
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
    progress: bool = ...,
) -> Statistics: ...
@overload
def summarize(
    structure: Graph,
    data: Data,
    *,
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
    progress: bool = ...,
) -> GroupedStatistics: ...
@overload
def summarize(
    structure: Graph,
    data: Data,
    *,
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
    progress: bool = ...,
) -> Statistics | GroupedStatistics: ...
def summarize(
    structure: Graph,
    data: Data,
    *,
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
    progress: bool = False,
) -> Statistics | GroupedStatistics:
    """Count every table and accumulate every Gaussian moment, in one pass over `data`.

    GLM nodes take more passes, and are fitted here, by maximum likelihood.

    Parameters
    ----------
    structure : Structure or graph
        A graph is anything that `Structure` takes.
    data : frame, array, dict, path, stream, or a list or iterator of those
        Each partition of a Dask or Spark DataFrame is summarized on its worker.
    weights : column name or array, optional
        The frequency of each row.
    interventions : column name, array or mapping, optional
        A column that names each row's intervened node, or a mapping from node to a boolean
        column. Such a row does not count for that node.
    unknown : {"error", "missing"}, default "error"
        How to treat a label that is not among a node's declared states.
    sequence, time : column name or array, optional
        With lags, each row's sequence and its order within it. Dask and Spark need `time`.
    step : number, timedelta or str, optional
        The interval of a regular series, such as 1 or "15min". An absent step is a missing row.
    group_by : column name or array, optional
        Each row's group. The result is then a mapping from each label to that group's statistics.
    absent_columns : {"error", "missing"}, default "error"
        How to treat a file or frame that lacks a node's column.
    batch_id : object, optional
        Identifies these rows, instead of their files' digests, so that they never count twice.
    encoding : str, default "utf-8"
        Of CSV files. `Csv` has their other options.
    threads : int, optional
        By default, the cores that the process may use. The result does not depend on it.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    Statistics or GroupedStatistics
    """
    structure = to_structure(structure)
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
    with InputTracker(structure.nodes, data, options) as tracker:
        statistics = compute_statistics(structure, tracker.data, options)
        return wrap_if_grouped(tracker.attach_inputs(statistics))
