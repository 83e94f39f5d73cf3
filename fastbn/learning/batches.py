"""The division of a structure's families into one batch for each node type."""

from collections.abc import Sequence

from fastbn.data.labels import Name
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure
from fastbn.nodes.batch import BatchSelector, FamilyBatch
from fastbn.nodes.defaults import AnyNodeType

type BatchPlan = tuple[list[tuple[AnyNodeType, BatchSelector]], list[Name]]


def split_into_batches(
    statistics: Statistics, nodes: tuple[Name, ...] | None
) -> tuple[list[tuple[AnyNodeType, FamilyBatch]], Sequence[Name]]:
    """Return the batches of `nodes`, by default all, and the nodes to estimate one by one.

    Those are the sparse families, and the first node of each tied group.
    """
    structure, tables = statistics.structure, statistics.resolved_tables
    sparse_families = frozenset(tables.sparse_tables)
    # A structure is immutable, so it stores its plans as it does its cached properties.
    plans: dict[object, BatchPlan] = vars(structure).setdefault("_batch_plans", {})
    if (plan := plans.get((nodes, sparse_families))) is None:
        plan = _plan_batches(
            structure, structure.order if nodes is None else nodes, sparse_families
        )
        plans[nodes, sparse_families] = plan
    selectors, other_nodes = plan
    results = statistics.optimizer_results
    return [(x, selector.select_batch(tables, results)) for x, selector in selectors], other_nodes


def _plan_batches(
    structure: Structure, nodes: Sequence[Name], sparse_families: frozenset[int]
) -> BatchPlan:
    indices, tied, node_types = (
        structure.family_indices,
        structure.tied_groups,
        structure.node_types,
    )
    separate = {x: None for x in nodes if x in tied or indices[x] in sparse_families}
    batched = [node for node in nodes if node not in separate]
    type_ids = [*map(id, [node_types[node] for node in batched])]
    members: dict[int, dict[Name, int]] = {type_id: {} for type_id in type_ids}
    for node, type_id in zip(batched, type_ids, strict=True):
        members[type_id][node] = indices[node]
    lagged_nodes: dict[Name, Name] = {lag: lag.node for lag in structure.lags}
    selectors = [
        (
            node_types[next(iter(families))],
            BatchSelector(
                structure.layout, families, structure.parents, lagged_nodes, structure.continuous
            ),
        )
        for families in members.values()
    ]
    return selectors, [node for node in separate if structure.get_tied_group(node)[0] == node]
