"""The distributions and the columns of a structure's tied groups."""

from collections.abc import Mapping

import numpy as np

from fastbn.data.labels import Name
from fastbn.errors import StructureError
from fastbn.model.structure import Structure
from fastbn.model.tied_groups import Groups, merge_overlapping_sets
from fastbn.nodes.distribution import Distribution


def get_column_classes(structure: Structure) -> Groups:
    """Return the sets of columns that share states: `state_classes`, and a node with its lags."""
    if not structure.lags:
        return structure.state_classes
    lagged = [{lag.node, lag} for lag in structure.lags if not structure.is_continuous(lag)]
    classes = merge_overlapping_sets([*map(set, structure.state_classes), *lagged])
    return tuple(tuple(sorted(names, key=structure.layout.discrete.index)) for names in classes)


def copy_to_tied_nodes[D: Distribution](structure: Structure, distribution: D) -> dict[Name, D]:
    """Return the distribution for its node and, with the same arrays, for each node tied to it."""
    return {
        node: distribution
        if node == distribution.node
        else distribution.rename_family(structure.build_declared_family(node))
        for node in structure.get_tied_group(distribution.node)
    }


def require_equal_parameters(
    structure: Structure, distributions: Mapping[Name, Distribution]
) -> None:
    """Raise `StructureError` if two tied nodes have different parameters."""
    for first, *others in structure.tied:
        expected = distributions[first].get_parameters().values()
        for node in others:
            actual = distributions[node].get_parameters().values()
            if not all(map(np.array_equal, actual, expected, strict=True)):
                raise StructureError(
                    f"{first!r} and {node!r} are tied, but were given different parameters. "
                    "Give them for one of the two."
                )
