"""Markov networks and log-linear models, from one pass of clique counts."""

from functools import partial, reduce
from math import log, prod
from typing import NamedTuple

import numpy as np

from fastbn.arrays import Array
from fastbn.data.batch import Batch
from fastbn.data.labels import Name
from fastbn.data.levels import collect_label_warnings
from fastbn.data.options import ScanOptions
from fastbn.data.types import Data
from fastbn.errors import DataError
from fastbn.execution.dataset import open_dataset
from fastbn.learning.contingency import ColumnSets, ContingencyTable, parse_column_sets
from fastbn.learning.ipf import JunctionTree, count_parameters
from fastbn.learning.missingness import collect_incomplete_row_warnings
from fastbn.model.parameters import Parameters
from fastbn.model.structure import StatesOption, Structure
from fastbn.statistics.layout import Layout
from fastbn.statistics.reducers import compute_tables


class UndirectedFit(NamedTuple):
    parameters: Parameters
    """The same distribution, as a Bayesian network."""
    cliques: tuple[tuple[Name, ...], ...]
    rows: float
    deviance: float | None
    degrees_of_freedom: int
    trace: tuple[float, ...]
    converged: bool
    warnings: list[str]


def fit_cliques(
    cliques: ColumnSets,
    states: StatesOption | None,
    data: Data,
    options: ScanOptions,
    *,
    has_deviance: bool,
    tolerance: float,
    max_iterations: int,
) -> UndirectedFit:
    """Count the margins of `cliques` in one pass, and fit them by IPF."""
    if not (tolerance > 0 and max_iterations >= 1):
        raise ValueError("tolerance must be positive, and max_iterations at least 1.")
    column_sets, schema = parse_column_sets(cliques, states)
    names = [*schema.discrete]
    # The deviance needs the saturated model, whose table is that of all the columns.
    layout = Layout(names, (), [*column_sets, names] if has_deviance else column_sets)
    build_row_masks = partial(_mask_incomplete_rows, len(column_sets))
    dataset = open_dataset(data, schema, options)
    tables = compute_tables(dataset, layout, build_row_masks).resolve_states()
    weight = tables.get_total_weight(0)
    if not weight:
        raise DataError(
            f"None of the {tables.row_count:,} rows has weight and a value in every column."
        )

    sizes = dict(zip(names, tables.sizes, strict=True))
    targets = {
        clique: ContingencyTable(tables, index).counts / weight
        for index, clique in enumerate(column_sets)
    }
    tree = JunctionTree(targets, sizes)
    error = np.inf
    trace: list[float] = []
    while error > tolerance and len(trace) < max_iterations:
        error = tree.run_sweep()
        trace.append(weight * tree.compute_mean_log_likelihood())

    deviance = None
    if has_deviance:
        counts = tables.to_sparse_table(len(column_sets)).cells[:, 0]
        deviance = max(2 * (float(counts @ (np.log(counts) - log(weight))) - trace[-1]), 0)
    levels = dict(zip(names, tables.levels, strict=True))
    warnings = [text for name in names for text in collect_label_warnings(name, levels[name])]
    warnings += collect_incomplete_row_warnings(tables)
    if error > tolerance:
        warnings.append(
            f"IPF did not converge in {max_iterations} sweeps: a margin still has an error of "
            f"{error:.1e}. With empty cells the maximum may be at infinity, so convergence is slow."
        )
    # Columns that are named by index keep their order, for scoring 2-D arrays.
    nodes = sorted(names) if all(isinstance(name, int) for name in names) else names
    structure = Structure(
        {name: tree.scopes[name][1:] for name in nodes},
        states={name: levels[name].labels for name in names},
    )
    conditionals = {name: tree.compute_conditional(name) for name in names}
    return UndirectedFit(
        Parameters.from_tables(structure, conditionals),
        tuple(column_sets),
        weight,
        deviance,
        prod(sizes.values()) - count_parameters([*map(frozenset, column_sets)], sizes),
        tuple(trace),
        error <= tolerance,
        warnings,
    )


def _mask_incomplete_rows(family_count: int, batch: Batch) -> dict[int, Array]:
    """Omit incomplete rows from every clique. IPF cannot converge on inconsistent margins."""
    signed = [codes.values for codes in batch.codes if codes.values.dtype.kind == "i"]
    incomplete = [values for values in signed if values.min(initial=0) < 0]
    if not incomplete:
        return {}
    row_mask = -(reduce(np.bitwise_or, incomplete) < 0).view(np.int8)
    return dict.fromkeys(range(family_count), row_mask)
