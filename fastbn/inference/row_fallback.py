"""Rows that an engine rejects as intractable, each solved as a query of its own."""

from collections.abc import Sequence

import numpy as np

from fastbn.arrays import Array
from fastbn.inference.compiled import CompiledNetwork
from fastbn.inference.engine import BlockWriter, Evidence, get_column_dtype
from fastbn.inference.given import QueryEvidence
from fastbn.inference.options import Imputation, IntractableError
from fastbn.inference.propagation import ExactSolver


def add_row_fallback(write: BlockWriter, write_row: BlockWriter) -> BlockWriter:
    """Return a writer that bisects a block until `write` succeeds, or fails on one row."""

    def write_block(evidence: Evidence, out: Sequence[Array]) -> None:
        try:
            return write(evidence, out)
        except IntractableError:
            row_count = evidence.row_count
        if row_count == 1:
            return write_row(evidence, out)
        for start, stop in ((0, row_count // 2), (row_count // 2, row_count)):
            write_block(evidence.slice_rows(start, stop), [array[start:stop] for array in out])
        return None

    return write_block


def add_mode_search(write: BlockWriter, network: CompiledNetwork) -> BlockWriter:
    """Return a joint imputation that takes a row's codes from a MAP query, if `write` fails."""

    def write_row(row: Evidence, out: Sequence[Array]) -> None:
        evidence = to_query_evidence(row)
        nodes = [node for node in network.states if node not in evidence.columns]
        solver = ExactSolver(network.select_static(row), evidence, nodes, row.options)
        modes = {
            node: np.full(1, code, get_column_dtype(network.state_counts[node]))
            for node, code in zip(nodes, solver.compute_mode(nodes) or (), strict=False)
        }
        completed = row.with_columns(modes)
        write(completed.with_imputation(Imputation.MARGINAL), out)

    return add_row_fallback(write, write_row)


def to_query_evidence(row: Evidence) -> QueryEvidence:
    columns = {x: column for x, column in row.columns.items() if not row.get_missing_mask(x)[0]}
    return QueryEvidence(columns, {}, row.describe_row(0))
