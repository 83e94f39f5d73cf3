"""Groups of nodes that share one distribution, and the columns that must then share states."""

from collections.abc import Iterable, Mapping, Sequence, Set

from fastbn.capabilities import Feature, require_supported
from fastbn.data.labels import Label, Name
from fastbn.errors import StructureError, format_values
from fastbn.model.graph import Parents
from fastbn.model.lags import get_base_node, get_lag_steps
from fastbn.nodes.defaults import AnyNodeType

type Groups = tuple[tuple[Name, ...], ...]


def validate_tied_pair(
    left: Name,
    right: Name,
    parents: Parents,
    node_types: Mapping[Name, AnyNodeType],
    continuous: Set[Name],
) -> None:
    """Raise `StructureError` if the two nodes cannot share a distribution."""
    if iterative_nodes := [node for node in (left, right) if node_types[node].is_iterative]:
        require_supported({Feature.GLM: iterative_nodes, Feature.TIED: (left, right)})
    reason = _describe_parent_mismatch(parents[left], parents[right], continuous)
    if (left in continuous) != (right in continuous):
        reason = "only one of them is continuous"
    elif not reason and rename_type(node_types[left], left, right, parents) != node_types[right]:
        reason = "they have different node types"
    if reason:
        raise StructureError(f"{left!r} and {right!r} cannot be tied: {reason}.")


def rename_type(node_type: AnyNodeType, node: Name, other: Name, parents: Parents) -> AnyNodeType:
    """Return the type of `node` under the names in the family of the tied node `other`."""
    names = zip((node, *parents[node]), (other, *parents[other]), strict=True)
    return node_type.rename_columns(dict(names))


def _describe_parent_mismatch(
    left: Sequence[Name], right: Sequence[Name], continuous: Set[Name]
) -> str | None:
    if len(left) != len(right):
        return f"they have {len(left)} and {len(right)} parents"
    for one, other in zip(left, right, strict=True):
        if (one in continuous) != (other in continuous):
            return f"parents are paired in order, and only one of {one!r} and {other!r} is discrete"
        if get_lag_steps(one) != get_lag_steps(other):
            return f"parents are paired in order, and {one!r} and {other!r} differ in their lag"
    return None


def find_state_classes(tied: Groups, parents: Parents, continuous: Set[Name]) -> list[set[Name]]:
    """Return the sets of discrete nodes that are on the same axis of a shared distribution."""
    return merge_overlapping_sets(
        set(map(get_base_node, axis))
        for group in tied
        for axis in zip(*((*parents[node], node) for node in group), strict=True)
        if axis[0] not in continuous
    )


def propagate_states(
    declared: Mapping[Name, tuple[Label, ...]], classes: Groups
) -> dict[Name, tuple[Label, ...]]:
    """Return `declared`, with the states of one node of a class declared for all of it."""
    states = dict(declared)
    for nodes in classes:
        declared_nodes = [node for node in nodes if node in declared]
        for node in declared_nodes:
            first = declared_nodes[0]
            if declared[node] != declared[first]:
                raise StructureError(
                    f"{first!r} and {node!r} share an axis of a tied distribution, so they need "
                    f"the same states in the same order, not [{format_values(declared[first])}] "
                    f"and [{format_values(declared[node])}]."
                )
        if declared_nodes:
            states |= dict.fromkeys(nodes, declared[declared_nodes[0]])
    return states


def merge_overlapping_sets[Member](sets: Iterable[set[Member]]) -> list[set[Member]]:
    """Return the unions of the sets that overlap, directly or through others."""
    unions: list[set[Member]] = []
    for members in sets:
        overlapping = [union for union in unions if union & members]
        unions = [*(union for union in unions if not union & members), members.union(*overlapping)]
    return unions


def sort_groups(groups: Iterable[Iterable[Name]], indices: Mapping[Name, int]) -> Groups:
    """Return the groups of two or more nodes, in the order of `indices` within and between them."""
    ordered = [tuple(sorted(group, key=indices.__getitem__)) for group in groups]
    return tuple(sorted((x for x in ordered if len(x) > 1), key=lambda group: indices[group[0]]))
