"""Tables of one structure, converted for another whose states or families differ."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from fastbn._native.cells import merge_cells
from fastbn.data.binning import describe_different_edges
from fastbn.data.domain import Domain
from fastbn.data.labels import Name
from fastbn.data.levels import Levels
from fastbn.errors import StructureError, format_values
from fastbn.model.lags import get_base_node
from fastbn.model.structure import Structure
from fastbn.statistics import sparse
from fastbn.statistics.columns import MOMENT_WIDTH, RESIDUAL_WIDTH, ColumnStatistics
from fastbn.statistics.moments import MomentArray
from fastbn.statistics.sparse import SparseTable
from fastbn.statistics.tables import Tables, combine_tables


class _Family(NamedTuple):
    columns: tuple[Name, ...]
    """The parents, then the node."""
    depth: int = 0
    """The node's longest lag. The family counts only the steps that have it."""
    is_initial: bool = False
    """Whether it instead counts only the steps before those."""


def merge_declared_states(left: Structure, right: Structure) -> tuple[Structure, Structure]:
    """Return both, with the longer declaration of each node where it includes the other's."""
    states = {}
    for node in left.states.keys() & right.states.keys():
        if left.states[node] != right.states[node]:
            if edges := describe_different_edges(node, left.states[node], right.states[node]):
                raise StructureError(
                    f"Cannot add statistics in which {edges}. Summarize the rows again, with the "
                    "same bins."
                )
            longer, shorter = sorted([left.states[node], right.states[node]], key=len, reverse=True)
            if {*shorter} <= {*longer}:
                states[node] = longer
    if not states:
        return left, right
    return Structure(left, states=states), Structure(right, states=states)


def redeclare_states(tables: Tables, old: Structure, new: Structure) -> Tables:
    """Return `tables`, counted for `old`, with the labels that `new` declares."""
    if old.states == new.states:
        return tables
    levels = list(tables.levels)
    positions: list[Sequence[int]] = [range(size) for size in tables.sizes]
    for axis, column in enumerate(tables.layout.discrete):
        node = get_base_node(column)
        states = new.states.get(node)
        if states == old.states.get(node) or node not in new.parents or new.is_continuous(node):
            continue
        labels = levels[axis].labels
        if states is None:
            levels[axis] = Levels(labels)
            continue
        indices = Domain(states).get_codes(labels, levels[axis].untyped)
        weights = tables.get_flat_cells(tables.layout.first_marginal + axis)
        entries = zip(labels, indices, weights, strict=True)
        if undeclared := [label for label, index, weight in entries if index is None and weight]:
            raise StructureError(
                f"The statistics have rows in which {node!r} is {format_values(undeclared)}, "
                f"which is not among its declared states ({format_values(states)}). Add it to "
                "the states."
            )
        levels[axis] = Levels.from_declared(states)
        positions[axis] = [-1 if index is None else index for index in indices]
    return combine_tables(levels, [(tables, positions)])


def remove_unused_labels(tables: Tables) -> Tables:
    """Return `tables` without the labels that have no weight and that nothing declares."""
    levels = list(tables.levels)
    positions: list[Sequence[int]] = [range(size) for size in tables.sizes]
    for axis, column in enumerate(tables.levels):
        is_used = tables.get_flat_cells(tables.layout.first_marginal + axis) > 0
        tokens = column.missing_tokens and column.missing_tokens.intersection(column.labels)
        if is_used.all() and tokens == column.missing_tokens:
            continue
        declared = {label for order in column.orders for label in order}
        is_used |= np.array([x in declared or isinstance(x, bool) for x in column.labels], bool)
        labels = tuple(label for label, used in zip(column.labels, is_used, strict=True) if used)
        levels[axis] = column._replace(
            labels=labels, missing_tokens=tokens and tokens.intersection(labels)
        )
        positions[axis] = np.where(is_used, np.cumsum(is_used) - 1, -1).tolist()
    return tables if levels == [*tables.levels] else combine_tables(levels, [(tables, positions)])


def align_tables(tables: Tables, old: Structure, new: Structure, is_intervened: bool) -> Tables:
    """Return the tables of `new`: each summed out of a table of `old` if possible, else zero.

    If `is_intervened`, each family omits the rows in which its node was intervened on, so it
    serves only that node.
    """
    from fastbn.statistics.grouped import GroupedTables, get_grouped_layout

    tables = redeclare_states(tables, old, new)
    layout, sources = new.layout, _find_sources(tables, old, new, is_intervened)
    if isinstance(tables, GroupedTables):
        layout = get_grouped_layout(layout)
        sources += layout.match_added_families(tables.layout)
    old_axes = {name: axis for axis, name in enumerate(tables.layout.discrete)}
    levels = [
        tables.levels[old_axes[name]] if name in old_axes else _build_empty_levels(new, name)
        for name in layout.discrete
    ]
    sizes = [len(column.labels) for column in levels]
    offsets, sparse_families = layout.native.compute_offsets(sizes)
    cells, sparse_tables = np.zeros(offsets[-1]), {}
    for index, family in enumerate(layout.families):
        shape = [sizes[axis] for axis in family.axes]
        table = SparseTable(
            sparse.unravel_cells(np.zeros(0, np.int64), shape), np.zeros((0, family.width))
        )
        if (source := sources[index]) is not None:
            discrete = [layout.discrete[axis] for axis in family.axes]
            continuous = [layout.continuous[value] for value in family.values]
            table = _sum_out(tables, source, discrete, continuous) or table
        if index in sparse_families:
            sparse_tables[index] = table
        else:
            table.write_dense(cells[offsets[index] : offsets[index + 1]], shape)
    epsilons = dict(zip(tables.layout.continuous, tables.epsilons, strict=True))
    return type(tables)(
        layout,
        levels,
        cells,
        sparse_tables,
        tables.row_count,
        tables.weighted,
        np.array([epsilons.get(name, np.finfo(float).eps) for name in layout.continuous]),
        {node: count for node, count in tables.skipped.items() if node in new.parents},
        tables.columns and _align_columns(tables.columns, old, new),
    )


def _align_columns(columns: ColumnStatistics, old: Structure, new: Structure) -> ColumnStatistics:
    """Give a new column no observed values, and a changed family no residuals."""
    old_indices = {name: index for index, name in enumerate(old.layout.continuous)}
    moments = np.zeros((len(new.layout.continuous), MOMENT_WIDTH))
    residuals = np.zeros((*columns.residuals.shape[:-2], len(moments), RESIDUAL_WIDTH))
    for index, name in enumerate(new.layout.continuous):
        if name in old_indices:
            moments[index] = columns.moments[old_indices[name]]
            if old.parents.get(name) == new.parents.get(name):
                residuals[..., index, :] = columns.residuals[..., old_indices[name], :]
    return columns._replace(moments=moments, residuals=residuals)


def _build_empty_levels(structure: Structure, column: Name) -> Levels:
    states = structure.states.get(get_base_node(column))
    return Levels(()) if states is None else Levels.from_declared(states)


def _list_families(structure: Structure) -> list[_Family]:
    """Describe the families of `structure.layout`, other than the marginals."""
    column_sets = cast("Sequence[tuple[Name, ...]]", structure.layout.column_sets)
    return [
        _Family(columns, structure.max_lags.get(columns[-1], 0), index >= len(structure.order))
        for index, columns in enumerate(column_sets)
    ]


def _find_sources(
    tables: Tables, old: Structure, new: Structure, is_intervened: bool
) -> list[int | None]:
    """Return, for each table of `new`, the index of the old table to sum it out of, or None."""
    families = _list_families(old)
    marginals = {x: i for i, x in enumerate(old.layout.discrete, old.layout.first_marginal)}
    by_column: dict[Name, list[int]] = {}
    for index, family in enumerate(families):
        for column in family.columns:
            by_column.setdefault(column, []).append(index)

    def find_source(family: _Family) -> int | None:
        node = family.columns[-1]
        if any(old.is_continuous(x) != new.is_continuous(x) for x in family.columns):
            return None
        candidates = [
            index
            for index in by_column.get(node, [])
            if {*family.columns} <= {*families[index].columns}
            and families[index][1:] == family[1:]
            and (families[index].columns[-1] == node or not is_intervened)
        ]
        if unchanged := [index for index in candidates if families[index] == family]:
            return unchanged[0]
        if family == _Family((node,)) and node in marginals and not is_intervened:
            return marginals[node]
        # A table omits the rows that lack any of its columns, so choose that of most weight.
        return max(candidates, key=tables.get_total_weight, default=None)

    return [*map(find_source, _list_families(new)), *map(marginals.get, new.layout.discrete)]


def _sum_out(
    tables: Tables, source: int, discrete: Sequence[Name], continuous: Sequence[Name]
) -> SparseTable | None:
    """Reduce the table `source` to these columns, in this order. Returns None if it is empty."""
    layout, table = tables.layout, tables.to_sparse_table(source)
    if not len(table.cells):
        return None
    family = layout.families[source]
    old_discrete = [layout.discrete[axis] for axis in family.axes]
    old_continuous = [layout.continuous[value] for value in family.values]
    cells = table.cells
    if continuous != old_continuous:
        moments = MomentArray(cells, len(old_continuous))
        indices = [*map(old_continuous.index, continuous)]
        cells = moments.select_columns(indices).cells if indices else moments.weight[:, None].copy()
    if discrete == old_discrete:
        return SparseTable(table.keys, cells)
    if not discrete:
        return SparseTable(
            (), merge_cells(cells, np.zeros(len(cells), np.int32), 1, len(continuous))
        )
    axes, shape = [*map(old_discrete.index, discrete)], tables.get_shape(source)
    projected = SparseTable(tuple(table.keys[axis] for axis in axes), cells)
    return sparse.merge_tables([projected], [shape[axis] for axis in axes], len(continuous))
