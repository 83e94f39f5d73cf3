"""Contingency tables and moments: the two kernels without a graph."""

from collections.abc import Iterable

from fastbn.data.labels import Name
from fastbn.data.options import ScanOptions
from fastbn.data.schema import UnknownPolicy
from fastbn.data.types import ColumnOption, Data
from fastbn.learning.contingency import ColumnSets, ContingencyTable, count_contingency_tables
from fastbn.learning.moments import Moments, estimate_moments
from fastbn.model.structure import StatesOption
from fastbn.nodes.gaussian.priors import BGe, Normal


def contingency_tables(
    data: Data,
    column_sets: ColumnSets,
    *,
    states: StatesOption | None = None,
    weights: ColumnOption | None = None,
    unknown: UnknownPolicy = "error",
    encoding: str | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> list[ContingencyTable]:
    """Count a table for each set of columns, all in one pass.

    Parameters
    ----------
    data : Data
        The rows, in any form that `summarize` accepts. A 2-D array's columns are named by index.
    column_sets : iterable of iterables of names
        The columns of each table.
    states : mapping, optional
        The states of some columns, in order. Those of the others come from the data.
    weights, unknown, encoding, threads, progress
        As in `summarize`.

    Returns
    -------
    list of ContingencyTable

    Examples
    --------
    >>> (table,) = contingency_tables({"a": ["x", "y", "y"], "b": [1, 1, 2]}, [["a", "b"]])
    >>> table.counts.tolist(), table.states
    ([[1, 0], [1, 1]], {'a': ('x', 'y'), 'b': (1, 2)})
    """
    options = ScanOptions(
        weights=weights, unknown=unknown, encoding=encoding, threads=threads, progress=progress
    )
    return count_contingency_tables(column_sets, states, data, options)


def moments(
    data: Data,
    columns: Name | Iterable[Name] | None = None,
    *,
    prior: Normal | BGe | None = None,
    weights: ColumnOption | None = None,
    unbiased: bool = False,
    encoding: str | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Moments:
    """Estimate the mean and covariance of some columns, from the rows that have all of them.

    Parameters
    ----------
    data : Data
        The rows, in any form that `summarize` accepts.
    columns : iterable of names, optional
        Required, except for a 2-D array, whose columns are named by index and default to all.
    prior : Normal or BGe, optional
        With a prior the estimates are posterior means, and otherwise maximum likelihood.
    unbiased : bool
        Without a prior, divide the covariance by n - 1, not n.
    weights, encoding, threads, progress
        As in `summarize`.

    Returns
    -------
    Moments

    Examples
    --------
    >>> result = moments({"x": [0, 1, 2, 3], "y": [1, 3, 2, 6]}, ["x", "y"])
    >>> result.mean.tolist(), result.covariance.round(9).tolist()
    ([1.5, 3.0], [[1.25, 1.75], [1.75, 3.5]])
    """
    options = ScanOptions(weights=weights, encoding=encoding, threads=threads, progress=progress)
    return estimate_moments(columns, data, options, prior, unbiased)
