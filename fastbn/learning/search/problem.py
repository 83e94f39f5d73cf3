"""From the arguments of `learn_structure` to a `SearchProblem`, and from its graph back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from numbers import Real

from fastbn.arrays import Mask
from fastbn.data.batch import IndexedBatch
from fastbn.data.labels import Name
from fastbn.data.options import ScanOptions
from fastbn.data.schema import ScanSchema
from fastbn.data.types import Data
from fastbn.errors import (
    Expression,
    Hint,
    Message,
    PriorError,
    StructureError,
    format_values,
    validate_integer,
)
from fastbn.execution.dataset import Dataset, open_dataset
from fastbn.execution.header import read_column_names
from fastbn.execution.scan import ScanBlock
from fastbn.learning.interventions import Interventions
from fastbn.learning.priors import assign_priors, find_nodes_without_prior
from fastbn.learning.scores import CRITERIA
from fastbn.learning.search.constraints import (
    EdgesOption,
    TiersOption,
    get_node_index,
    parse_constraints,
    to_parents,
)
from fastbn.learning.search.method import Score, SearchProblem
from fastbn.model.cpdag import sort_names
from fastbn.model.graph import Graph, to_names
from fastbn.model.stored_options import list_option_columns
from fastbn.model.structure import StatesOption, Structure, to_structure
from fastbn.nodes.prior import PriorOption


@dataclass(frozen=True, kw_only=True, eq=False)
class SearchOptions:
    """The arguments that `learn_structure` documents, other than the method and the scan's."""

    columns: Iterable[Name] | None = None
    exclude: Name | Iterable[Name] | None = None
    continuous: Iterable[Name] | bool | None = None
    states: StatesOption | None = None
    score: str | PriorOption = "bic"
    penalty: float = 1
    max_parents: int | None = None
    required: EdgesOption | None = None
    forbidden: EdgesOption | None = None
    tiers: TiersOption | None = None
    start: Graph | None = None
    seed: int = 0


def build_problem(data: Data, options: SearchOptions, scan_options: ScanOptions) -> SearchProblem:
    """Validate the options. At most the header of `data` is read."""
    seed = validate_integer("seed", options.seed, 0)
    if options.columns is None:
        header, data = read_column_names(data, scan_options.encoding)
        option_columns = _list_reserved_columns(scan_options)
        columns = to_names([x for x in header if str(x) not in option_columns], "data's columns")
    else:
        columns = to_names(options.columns, "columns")
    has_no_edges = isinstance(options.start, list | tuple) and not options.start
    start = None if options.start is None or has_no_edges else to_structure(options.start)
    structure = _declare_nodes(_exclude_columns(columns, options.exclude), options, start)

    names = sort_names(structure.nodes)
    discrete = [name for name in names if not structure.is_continuous(name)]
    continuous = tuple([name for name in names if structure.is_continuous(name)])
    nodes = (*discrete, *continuous)
    constraints = parse_constraints(
        nodes,
        len(discrete),
        required=options.required,
        forbidden=options.forbidden,
        tiers=options.tiers,
        max_parents=options.max_parents,
        start=start,
    )
    score = _parse_score(structure, options.score, options.penalty)

    schema = _order_schema(structure, nodes)._replace(
        # Integers are the indices of a 2-D array's columns. Other names label them in order.
        array_order=None if all(isinstance(name, int) for name in columns) else columns,
    )
    batches, interventions = _open_batches(structure, data, schema, scan_options)
    return SearchProblem(
        structure, nodes, len(discrete), constraints, score, seed, batches, interventions
    )


def with_rows(problem: SearchProblem, data: Data, options: ScanOptions) -> SearchProblem:
    """Return the same problem for other rows, whose columns have names."""
    schema = _order_schema(problem.structure, problem.nodes)
    batches, interventions = _open_batches(problem.structure, data, schema, options)
    return replace(problem, dataset=batches, interventions=interventions)


def _order_schema(structure: Structure, nodes: Sequence[Name]) -> ScanSchema:
    schema = structure.scan_schema
    return schema._replace(
        discrete={name: schema.discrete[name] for name in nodes if name in schema.discrete},
        continuous=tuple([name for name in nodes if structure.is_continuous(name)]),
    )


def _open_batches(
    structure: Structure, data: Data, schema: ScanSchema, options: ScanOptions
) -> tuple[Dataset[IndexedBatch], Interventions | None]:
    dataset = open_dataset(data, schema, options)
    interventions = None
    if options.interventions is not None:
        interventions = Interventions(structure, dataset.schema, options.interventions)
        dataset = dataset.with_schema(interventions.schema)
    return dataset.transform_batches(_encode_block), interventions


def build_structure(problem: SearchProblem, edges: Mask) -> Structure:
    """Return the graph, with the nodes in the caller's order and the caller's declarations."""
    return add_edges(problem.structure, problem.nodes, edges)


def add_edges(structure: Structure, nodes: Sequence[Name], edges: Mask) -> Structure:
    """Return the nodes and declarations of `structure`, with `edges`, which index `nodes`."""
    parents = to_parents(edges, nodes)
    graph = {node: parents[node] for node in structure.nodes}
    return Structure(graph, **structure.get_options())


def _encode_block(block: ScanBlock) -> list[IndexedBatch]:
    return [IndexedBatch(block.key, block.encode_batch(), str)]


def _list_reserved_columns(options: ScanOptions) -> set[str]:
    """Return the columns that `weights` and `interventions` name, as text, like a CSV header."""
    values = list_option_columns(options.interventions)
    return {str(value) for value in (options.weights, *values) if isinstance(value, str | int)}


def _exclude_columns(
    columns: tuple[Name, ...], exclude: Name | Iterable[Name] | None
) -> list[Name]:
    indices = {name: index for index, name in enumerate(columns)}
    names = to_names(exclude, "excluded columns")
    excluded = {get_node_index(name, indices, "exclude") for name in names}
    if len(excluded) == len(columns):
        raise StructureError("A structure needs at least one column.")
    return [name for index, name in enumerate(columns) if index not in excluded]


def _declare_nodes(
    columns: list[Name], options: SearchOptions, start: Structure | None
) -> Structure:
    """Return a structure without edges. The declarations of `start` are the defaults."""
    states, continuous = options.states, options.continuous
    if start is not None:
        if start.lags or start.hidden or start.tied or start.declared_types:
            raise StructureError(
                "start must have only table and Gaussian nodes, none of them hidden, tied or "
                "lagged. Pass only its edges: structure.edges, or a model string."
            )
        declarations = start.get_options()
        states = declarations.get("states") if states is None else states
        continuous = declarations.get("continuous") if continuous is None else continuous
    if continuous is True and isinstance(states, Mapping):
        continuous = [name for name in columns if name not in states]
    return Structure(dict.fromkeys(columns, ()), states=states, continuous=continuous)


def _parse_score(structure: Structure, score: str | PriorOption, penalty: float) -> Score:
    if not isinstance(penalty, Real) or not 0 <= penalty < inf:
        raise ValueError(f"penalty must be a finite number of at least 0, not {penalty!r}.")
    criterion = score.lower() if isinstance(score, str) else None
    if score is None or criterion not in (*CRITERIA, None):
        raise ValueError(
            Message(
                t"score must be {format_values(CRITERIA)} or a prior, not {score!r}. For example, "
                t"pass {Hint('score', Expression('BDeu(10)'))}."
            )
        )
    if penalty != 1 and criterion not in ("aic", "bic"):
        raise ValueError(f"penalty applies only to 'bic' and 'aic', not to the score {score!r}.")
    if isinstance(score, str):
        return Score(criterion, float(penalty), {})
    priors = assign_priors(structure, score)
    if nodes := find_nodes_without_prior(structure, priors):
        raise PriorError(
            t"A marginal likelihood needs a prior for every node, and {format_values(nodes)} have "
            t"none. For mixed data pass one of each type, such as "
            t"{Hint('score', Expression('[BDeu(1), BGe()]'))}."
        )
    return Score(None, 1.0, priors)
