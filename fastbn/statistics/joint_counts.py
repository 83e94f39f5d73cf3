"""The fast path of grouped counting: unweighted rows of small discrete families.

An increment for each family and row would miss the first-level cache. So families share joint
tables, which are filled one at a time while each stays in the second-level cache.
"""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from fastbn._native.grouped import count_joint
from fastbn.arrays import Floats, Indices
from fastbn.data.batch import Batch
from fastbn.statistics.layout import Layout
from fastbn.statistics.sparse import ravel_codes, unravel_cells

MAX_JOINT_COUNTS = 2**19
"""The size, over all groups, up to which families share a joint table."""
MAX_JOINT_SLOTS = 4096
MAX_CANDIDATES = 128
"""The families that are tried for one joint table, which bounds the time of planning."""
SAMPLE_ROWS = 4096
"""The first rows, in which missing codes are looked for before counting."""
MIN_GROUP_ROWS = 32
"""With fewer rows in the mean group, summing the joint tables costs more than they save."""


class JointTable(NamedTuple):
    axes: list[int]
    families: list[int]
    cells: Indices
    """For each family, its cell for each slot of the joint table, or -1 if a code is missing."""


def count_by_joint_tables(layout: Layout, batch: Batch) -> Floats | None:
    """Return the cells of a grouped layout, or None if the batch needs the general kernel."""
    *codes, groups = [column.values for column in batch.codes]
    *sizes, group_count = all_sizes = [len(column.levels.labels) for column in batch.codes]
    if batch.values or batch.weights is not None or not all(all_sizes):
        return None
    if batch.row_count < MIN_GROUP_ROWS * group_count or any(x.itemsize > 1 for x in codes):
        return None
    offsets, sparse_families = layout.native.compute_offsets(all_sizes)
    max_slots = min(min(MAX_JOINT_COUNTS, batch.row_count) // group_count, MAX_JOINT_SLOTS)
    max_slots = 1 << max_slots.bit_length() >> 1  # Similar blocks then share a plan.
    if sparse_families:
        return None
    groups = groups.astype(np.int32, copy=False)
    cells = np.empty(offsets[-1])

    def fill_tables(has_missing: tuple[bool, ...]) -> bool:
        plan = _plan_joint_tables(layout, tuple(sizes), has_missing, max_slots)
        return bool(plan) and all(
            count_joint(
                groups,
                group_count,
                [codes[axis] for axis in axes],
                [sizes[axis] for axis in axes],
                [has_missing[axis] for axis in axes],
                family_cells,
                offsets[families],
                cells,
            )
            for axes, families, family_cells in plan
        )

    has_missing = tuple(bool(column[:SAMPLE_ROWS].min() < 0) for column in codes)
    if any(has_missing) or not fill_tables(has_missing):
        flagged = zip(has_missing, codes, strict=True)
        has_missing = tuple(flag or bool(column.min() < 0) for flag, column in flagged)
        if not (any(has_missing) and fill_tables(has_missing)):
            return None
    # The families end with each column by group, and the group alone. Then come the marginals.
    *bounds, stop = offsets[layout.first_marginal - len(all_sizes) :].tolist()
    ones = np.ones(group_count)
    for axis, size in enumerate(sizes):
        by_group = cells[bounds[axis] : bounds[axis + 1]].reshape(group_count, size)
        start = bounds[len(all_sizes) + axis]
        cells[start : start + size] = ones @ by_group
    cells[bounds[-1] : stop] = cells[bounds[len(sizes)] : bounds[len(sizes) + 1]]
    return cells


@lru_cache(maxsize=8)
def _plan_joint_tables(
    layout: Layout, sizes: tuple[int, ...], has_missing: tuple[bool, ...], max_slots: int
) -> list[JointTable]:
    """Cover the families greedily. The plan is empty if one has over `MAX_JOINT_SLOTS` cells."""
    family_axes = [family.axes[1:] for family in layout.families[: layout.first_marginal]]
    slot_counts = [size + flag for size, flag in zip(sizes, has_missing, strict=True)]

    def count_slots(axes: set[int] | tuple[int, ...]) -> int:
        return prod([slot_counts[axis] for axis in axes])

    pending = sorted(range(len(family_axes)), key=lambda x: -count_slots(family_axes[x]))
    if count_slots(family_axes[pending[0]]) > MAX_JOINT_SLOTS:
        return []
    plan = []
    while pending:
        axes, members, candidates = {*family_axes[pending[0]]}, [], pending[:MAX_CANDIDATES]
        while candidates:
            growth = {x: count_slots({*family_axes[x]} - axes) for x in candidates}
            members += [x for x in candidates if axes.issuperset(family_axes[x])]
            limit = max_slots // count_slots(axes)
            candidates = [x for x in candidates if x not in members and growth[x] <= limit]
            if candidates:
                # Prefer the family that adds the fewest slots for its own size.
                best = min(candidates, key=lambda x: growth[x] ** 2 / count_slots(family_axes[x]))
                axes.update(family_axes[best])
        members = [x for x in pending if axes.issuperset(family_axes[x])]
        pending = [x for x in pending if not axes.issuperset(family_axes[x])]
        slot_count = count_slots(axes)
        order = sorted(axes)
        slots = unravel_cells(np.arange(slot_count), [slot_counts[axis] for axis in order])
        codes = {x: y.astype(np.int32) - has_missing[x] for x, y in zip(order, slots, strict=True)}
        cells = []
        for family in members:
            columns = [codes[axis] for axis in family_axes[family]]
            shape = [sizes[axis] for axis in family_axes[family]]
            is_missing = np.any([column < 0 for column in columns], axis=0)
            cells.append(np.where(is_missing, -1, ravel_codes(columns, shape, slot_count)))
        plan.append(JointTable(order, members, np.array(cells, np.int32)))
    return plan
