"""Learning a graph from rows."""

from collections.abc import Iterable

from fastbn.data.labels import Name
from fastbn.data.options import ScanOptions
from fastbn.data.schema import UnknownPolicy
from fastbn.data.types import ColumnOption, Data, InterventionOption
from fastbn.errors import emit_warnings
from fastbn.learning.search.columns import suggest_exclusion
from fastbn.learning.search.constraints import EdgesOption, TiersOption
from fastbn.learning.search.method import StructureMethod
from fastbn.learning.search.problem import SearchOptions, build_problem, build_structure
from fastbn.learning.search.score_search import OrderSearch
from fastbn.model.graph import Graph
from fastbn.model.structure import StatesOption, Structure
from fastbn.nodes.prior import PriorOption


def learn_structure(
    data: Data,
    *,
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
) -> Structure:
    """Learn a graph over the columns of `data`. The result does not depend on their order.

    Parameters
    ----------
    data : Data
        The rows, in any form that `summarize` accepts.
    columns : list, optional
        The nodes. By default, every column that `weights` and `interventions` do not name.
    exclude : list, optional
        Columns to omit, such as identifiers.
    continuous : list or bool, optional
        The Gaussian nodes, or True for all that are not in `states`. Every other column is
        discrete, and raises `DataError` if it contains fractions.
    states : mapping, optional
        As in `Structure`. The result declares these states, and no others.
    score : {"bic", "aic", "loglik"} or prior, default "bic"
        The criterion to maximize, as in `fastbn.score`.
    penalty : float, default 1
        Multiplies the penalty of BIC or AIC. A larger value gives fewer edges.
    method : OrderSearch, HillClimbing, ChowLiu, TreeAugmented or PC, default OrderSearch()
        `OrderSearch()` by default, or `HillClimbing`, `ChowLiu`, `TreeAugmented` or `PC`.
    max_parents : int, optional
        The most parents that a node may have.
    required, forbidden : list of (parent, child), optional
        Edges that the graph must have, and must not have. Each applies to one direction.
    tiers : list of lists, optional
        No edge runs from a later tier to an earlier one. A node in no tier is unconstrained.
    start : Structure or graph, optional
        The graph from which a search starts. Its `states` and `continuous` are the defaults.
    seed : int, default 0
        One seed gives the same graph on any number of threads.
    weights, interventions, unknown, encoding, threads, progress
        As in `fit`.

    Returns
    -------
    Structure

    Raises
    ------
    StructureError
        If the constraints contradict one another.
    """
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
        graph = method.learn_graph(problem)
    emit_warnings(*graph.warnings)
    return build_structure(problem, graph.edges)


def resolve_method(method: StructureMethod | None) -> StructureMethod:
    if method is None:
        method = OrderSearch()
    if isinstance(method, type) or not isinstance(method, StructureMethod):
        raise TypeError(
            "method must be an instance of OrderSearch, HillClimbing, ChowLiu, TreeAugmented or "
            f"PC, not {method!r}."
        )
    return method
