"""Cross-validation."""

from fastbn.data.labels import Name
from fastbn.data.options import ScanOptions
from fastbn.data.schema import UnknownPolicy
from fastbn.data.sequences.grid import StepOption
from fastbn.data.types import ColumnOption, Data, InterventionOption
from fastbn.errors import emit_warnings
from fastbn.learning.grouped.validation import CrossValidation, Validation
from fastbn.learning.method import FitMethod
from fastbn.model.fixed import FixedOption, fix_nodes
from fastbn.model.graph import Graph
from fastbn.model.structure import to_structure
from fastbn.nodes.distribution import Point
from fastbn.nodes.posteriors import Seed
from fastbn.nodes.prior import PriorOption
from fastbn.nodes.protocol import EstimateOptions


def cross_validate(
    structure: Graph,
    data: Data,
    *,
    folds: ColumnOption = 5,
    target: Name | None = None,
    prior: PriorOption = None,
    seed: Seed = 0,
    method: FitMethod | None = None,
    point: Point = "mean",
    unbiased: bool = False,
    fixed: FixedOption | None = None,
    weights: ColumnOption | None = None,
    interventions: InterventionOption | None = None,
    unknown: UnknownPolicy = "error",
    sequence: ColumnOption | None = None,
    time: ColumnOption | None = None,
    step: StepOption | None = None,
    absent_columns: UnknownPolicy = "error",
    encoding: str | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> CrossValidation:
    """Score the rows of each fold with the network that is fitted to the other folds.

    Parameters
    ----------
    structure, data
        As in `summarize`. Every fold's network has the states of all the rows.
    folds : int, column name or array, default 5
        The number of folds, or each row's fold.
    target : node, optional
        Also score the prediction of this node from the rest of each row.
    seed : int, default 0
        Determines the folds, together with the order of the rows or the ids of the sequences.
    sequence : column name or array, optional
        The rows with one id stay in one fold, also without lags.
    prior, method, point, unbiased, fixed
        As in `fit`.
    weights, interventions, unknown, time, step, absent_columns, encoding, threads, progress
        As in `summarize`.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> rows = {"rain": [0, 1, 0, 1], "wet": [0, 1, 0, 1], "week": [1, 1, 2, 2]}
    >>> cross_validate("[rain][wet|rain]", rows, folds="week", target="wet").accuracy
    array([1., 1.])
    """
    structure = to_structure(structure)
    validation = Validation(
        structure=structure if fixed is None else fix_nodes(structure, fixed),
        folds=folds,
        target=target,
        seed=seed,
        method=method,
        estimate_options=EstimateOptions(prior=prior, point=point, unbiased=unbiased),
    )
    options = ScanOptions(
        weights=weights,
        interventions=interventions,
        unknown=unknown,
        sequence=sequence,
        time=time,
        step=step,
        absent_columns=absent_columns,
        encoding=encoding,
        threads=threads,
        progress=progress,
    )
    result = validation.run(data, options)
    emit_warnings(*result.warnings)
    return result
