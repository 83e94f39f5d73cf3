"""Small tables merged into joint tables, so that a complete row is scored in fewer lookups."""

from collections.abc import Sequence
from math import prod

import numpy as np

from fastbn.arrays import Floats
from fastbn.data.batch import MAX_BYTE_STATES

MAX_TABLE_CELLS = 2**16
"""The kernel's cell indices are 16-bit."""
CACHE_CELLS = 2**16
"""Divided by the number of nodes, the size limit of a joint table, so that all fit in the cache."""
MIN_CELL_LIMIT = 256


def build_joint_tables(
    families: Sequence[Sequence[int]], log_tables: Sequence[Floats]
) -> list[tuple[list[int], Floats]]:
    """Return the axes and summed logs of each joint table, or none if a family is too large.

    Family n lists node indices and ends in n. Its log table has an axis for each of them.
    """
    sizes = [table.shape[-1] for table in log_tables]
    if max(sizes) > MAX_BYTE_STATES or max(table.size for table in log_tables) > MAX_TABLE_CELLS:
        return []
    joint_tables = []
    for scope, members in _group_families(families, sizes):
        axes = sorted(scope)
        total = np.zeros([sizes[axis] for axis in axes])
        for member in members:
            family = families[member]
            shape = [sizes[axis] if axis in family else 1 for axis in axes]
            total += log_tables[member].transpose(np.argsort(family).tolist()).reshape(shape)
        joint_tables.append((axes, total))
    return joint_tables


def _group_families(
    families: Sequence[Sequence[int]], sizes: Sequence[int]
) -> list[tuple[set[int], list[int]]]:
    """Add each family, largest first, to the recent group that it enlarges least, if it fits."""
    limit = max(CACHE_CELLS // len(sizes), MIN_CELL_LIMIT)

    def count_cells(axes: set[int]) -> int:
        return prod(max(sizes[axis], 2) for axis in axes)  # A single state still takes an axis.

    groups: list[tuple[set[int], list[int]]] = []
    last_groups: dict[int, int] = {}
    for member in sorted(range(len(families)), key=lambda index: -count_cells({*families[index]})):
        family = {*families[member]}
        recent = {last_groups[x] for x in family if x in last_groups} | {*range(len(groups))[-4:]}
        candidates = [x for x in sorted(recent) if count_cells(groups[x][0] | family) <= limit]
        best = min(
            candidates, key=lambda x: count_cells(family - groups[x][0]), default=len(groups)
        )
        if best == len(groups):
            groups.append((set(), []))
        groups[best][0].update(family)
        groups[best][1].append(member)
        last_groups.update(dict.fromkeys(family, best))
    return groups
