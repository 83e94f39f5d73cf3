"""The strength of learned edges."""

from collections.abc import Iterable

from fastbn.api.learning import resolve_method
from fastbn.data.labels import Name
from fastbn.data.options import ScanOptions
from fastbn.data.schema import UnknownPolicy
from fastbn.data.types import ColumnOption, Data, InterventionOption
from fastbn.errors import emit_warnings, validate_integer
from fastbn.learning.search.bootstrap import EdgeStrengths, run_bootstrap
from fastbn.learning.search.columns import suggest_exclusion
from fastbn.learning.search.constraints import EdgesOption, TiersOption
from fastbn.learning.search.method import StructureMethod
from fastbn.learning.search.problem import SearchOptions, build_problem
from fastbn.model.graph import Graph
from fastbn.model.structure import StatesOption
from fastbn.nodes.prior import PriorOption


def bootstrap_edges(
    data: Data,
    *,
    replicates: int = 100,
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
) -> EdgeStrengths:
    """Learn a graph from each of many resamples of the rows, and count each edge.

    A resample gives each row a Poisson weight, so no row is copied. See `learn_structure` for the
    other parameters.

    Parameters
    ----------
    replicates : int, default 100
        The number of resamples.

    Returns
    -------
    EdgeStrengths
    """
    replicates = validate_integer("replicates", replicates, 1)
    method = resolve_method(method)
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
        encoding=encoding,
        threads=threads,
        progress=progress,
    )
    problem = build_problem(data, options, scan_options)
    with suggest_exclusion():
        strengths, messages = run_bootstrap(problem, method, replicates)
    emit_warnings(*messages)
    return strengths
