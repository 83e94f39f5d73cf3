"""Testing one independence, and comparing two graphs."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from fastbn.data.labels import Name
from fastbn.data.options import ScanOptions
from fastbn.data.schema import UnknownPolicy
from fastbn.data.types import ColumnOption, Data
from fastbn.errors import DataError, Hint, StructureError, emit_warnings, format_values
from fastbn.learning.search.count_statistics import DEGREES_OF_FREEDOM, STATISTIC, WEIGHT
from fastbn.learning.search.independence import (
    TestName,
    compute_p_values,
    run_tests_in_one_pass,
    select_test,
)
from fastbn.learning.search.problem import SearchOptions, build_problem
from fastbn.model.cpdag import Cpdag, sort_names
from fastbn.model.graph import Graph, to_name, to_names, validate_unique
from fastbn.model.graph_methods import Nodes
from fastbn.model.structure import StatesOption, to_structure

EDGE_LIST_TYPES = (list, tuple, set, frozenset)


class IndependenceResult(NamedTuple):
    """The result of `check_independence`."""

    statistic: float
    """The test statistic."""
    degrees_of_freedom: float
    """Of the statistic's distribution under independence."""
    p_value: float
    """The probability of so extreme a statistic under independence."""
    test: str
    """The name of the test that was used."""
    rows: float
    """The rows that the test used, counted by their weight."""


def check_independence(
    data: Data,
    x: Name,
    y: Name,
    given: Nodes | None = (),
    *,
    test: TestName | None = None,
    continuous: Iterable[Name] | bool | None = None,
    states: StatesOption | None = None,
    adjusted: bool = False,
    weights: ColumnOption | None = None,
    unknown: UnknownPolicy = "error",
    encoding: str | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> IndependenceResult:
    """Test whether `x` and `y` are independent given `given`, over the rows that have them all.

    Parameters
    ----------
    data : Data
        The rows, in any form that `summarize` accepts. They are read once.
    x, y : column
    given : column or list of columns
    test : {"g", "chi2", "fisher_z", "conditional_gaussian"}, optional
        By default "g" if all these columns are discrete, "fisher_z" if all are continuous, and
        otherwise "conditional_gaussian".
    continuous, states
        As in `learn_structure`; other columns in them are ignored. With "fisher_z", every column
        is continuous by default.
    adjusted : bool, default False
        For discrete columns, count degrees of freedom only for the states that occur in each
        configuration of `given`.
    weights, unknown, encoding, threads, progress
        As in `summarize`. Weights are frequencies, so their scale affects the p-value.

    Returns
    -------
    IndependenceResult

    Examples
    --------
    >>> rows = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [30, 10, 10, 30]}
    >>> check_independence(rows, "a", "b", test="chi2", weights="n").statistic
    20.0
    """
    columns = [to_name(x), to_name(y), *to_names(given, "given columns")]
    validate_unique(columns, "columns x, y and given")
    if continuous is None:
        continuous = test == "fisher_z"
    if not isinstance(continuous, bool):
        continuous = [name for name in to_names(continuous, "continuous") if name in columns]
    if isinstance(states, Mapping):
        states = {name: labels for name, labels in states.items() if name in columns}
    problem = build_problem(
        data,
        SearchOptions(columns=columns, continuous=continuous, states=states),
        ScanOptions(
            weights=weights, unknown=unknown, encoding=encoding, threads=threads, progress=progress
        ),
    )
    options = select_test(problem, test, adjusted)
    tests = np.array([[*map(problem.nodes.index, reversed(columns))]])
    results, _ = run_tests_in_one_pass(problem, tests, options)
    statistic, freedom, weight = results[[STATISTIC, DEGREES_OF_FREEDOM, WEIGHT], 0].tolist()
    if not weight:
        raise DataError(f"Too few rows have all of {format_values(columns)} for a test.")
    if weight < freedom:
        message = (
            t"The test has {freedom:,.0f} degrees of freedom but only {weight:,.6g} rows, so its "
            t"p-value is unreliable. If a column is a measurement, list it in {Hint('continuous')}."
        )
        emit_warnings(message)
    p_value = compute_p_values(results, options).item()
    freedom = int(freedom) if freedom.is_integer() else freedom
    return IndependenceResult(statistic, freedom, p_value, options.name, weight)


def compute_shd(a: Graph | Cpdag, b: Graph | Cpdag) -> int:
    """Return the structural Hamming distance: the node pairs whose edge differs in the CPDAGs.

    Parameters
    ----------
    a, b : Structure, graph or CPDAG
        They must have the same nodes, except that a list of edges omits the nodes that have none.

    Examples
    --------
    >>> compute_shd("[a][b|a][c|b]", "[c][b|c][a|b]"), compute_shd("[a][b|a]", "[a][b]")
    (0, 1)
    """
    left, right = _to_cpdag(a), _to_cpdag(b)
    for graph, absent in ((a, right.nodes - left.nodes), (b, left.nodes - right.nodes)):
        if absent and not isinstance(graph, EDGE_LIST_TYPES):
            raise StructureError(
                f"Only one of the graphs has the nodes {format_values(sort_names(absent))}."
            )
    return len(left.find_differences(right))


def _to_cpdag(graph: Graph | Cpdag) -> Cpdag:
    if isinstance(graph, EDGE_LIST_TYPES) and not graph:
        return Cpdag(frozenset(), frozenset(), frozenset())
    return graph if isinstance(graph, Cpdag) else to_structure(graph).to_cpdag()
