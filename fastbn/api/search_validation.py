"""Cross-validation of structure learning."""

from collections.abc import Iterable

from fastbn.api.learning import resolve_method
from fastbn.data.labels import Name
from fastbn.data.options import ScanOptions
from fastbn.data.schema import UnknownPolicy
from fastbn.data.types import ColumnOption, Data, InterventionOption
from fastbn.errors import emit_warnings
from fastbn.learning.grouped.search_validation import validate_search
from fastbn.learning.grouped.validation import CrossValidation, Validation
from fastbn.learning.search.columns import suggest_exclusion
from fastbn.learning.search.constraints import EdgesOption, TiersOption
from fastbn.learning.search.method import StructureMethod
from fastbn.learning.search.problem import SearchOptions, build_problem
from fastbn.model.graph import Graph, to_names
from fastbn.model.structure import StatesOption
from fastbn.nodes.prior import PriorOption
from fastbn.nodes.protocol import EstimateOptions


def cross_validate_learning(
    data: Data,
    *,
    folds: ColumnOption = 5,
    target: Name | None = None,
    prior: PriorOption = None,
    sequence: ColumnOption | None = None,
    columns: Iterable[Name] | None = None,
    exclude: Name | Iterable[Name] | None = None,
    continuous: Iterable[Name] | bool | None = None,
    states: StatesOption | None = None,
    score: str | PriorOption = "bic",
    penalty: float = 1,
    method: StructureMethod | None = None,
    max_parents: int | None = None,
    required: EdgesOption | None = None,
    forbidden: EdgesOption | None = None,
    tiers: TiersOption | None = None,
    start: Graph | None = None,
    seed: int = 0,
    weights: ColumnOption | None = None,
    interventions: InterventionOption | None = None,
    unknown: UnknownPolicy = "error",
    encoding: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> CrossValidation:
    """Score the rows of each fold with a graph and parameters that are learned without them.

    `cross_validate` of a learned graph scores too well, since the search has seen every fold. The
    encoded rows are kept in memory. See `learn_structure` for the other parameters.

    Parameters
    ----------
    folds, target, prior, sequence
        As in `cross_validate`. A column of folds or of sequence ids is a node only if `columns`
        lists it.
    seed : int, default 0
        Of the searches, and of the folds, which are those of `cross_validate` with this seed.

    Returns
    -------
    CrossValidation
        Its `structures` has the graph of each fold.
    """
    method = resolve_method(method)
    if columns is None:
        fold_columns = [column for column in (folds, sequence) if isinstance(column, str)]
        exclude = [*dict.fromkeys([*to_names(exclude, "excluded columns"), *fold_columns])]
    options = SearchOptions(
        columns=columns,
        exclude=exclude,
        continuous=continuous,
        states=states,
        score=score,
        penalty=penalty,
        max_parents=max_parents,
        required=required,
        forbidden=forbidden,
        tiers=tiers,
        start=start,
        seed=seed,
    )
    scan_options = ScanOptions(
        weights=weights,
        interventions=interventions,
        unknown=unknown,
        sequence=sequence,
        encoding=encoding,
        threads=threads,
        progress=progress,
    )
    problem = build_problem(data, options, scan_options)
    validation = Validation(
        structure=problem.structure,
        folds=folds,
        target=target,
        seed=seed,
        method=None,
        estimate_options=EstimateOptions(prior=prior),
    )
    with suggest_exclusion():
        result = validate_search(validation, problem, method)
    emit_warnings(*result.warnings)
    return result
