"""The optimal directed spanning forest of a dense graph, in time quadratic in its nodes."""

import numpy as np

from fastbn.arrays import Array, Floats, Mask

ROOT_COST = 2.0**51
"""Exceeds the sum of all the rounded gains. Every sum of those integers is exact."""


def find_best_forest(gains: Floats, allowed: Mask, can_be_root: Mask) -> Mask:
    """Return the forest with the fewest roots and then the largest sum of `gains[parent, child]`.

    Among equal forests, the roots are the earliest nodes. One must exist.
    """
    node_count = len(gains)
    largest_gain = gains.max(initial=0, where=allowed) or 1
    # A further node is the parent of the roots. Rows are children, as the search reads them.
    weights = np.full((node_count + 1, node_count + 1), -np.inf)
    rounded = np.rint(gains / largest_gain * (ROOT_COST / 2 / node_count))
    weights[:-1, :-1] = np.where(allowed, rounded, -np.inf).T
    weights[:-1, -1] = np.where(can_be_root, -ROOT_COST - np.arange(node_count), -np.inf)
    edges = np.zeros((node_count + 1, node_count), bool)
    edges[_find_arborescence(weights), np.arange(node_count)] = True
    return edges[:-1]


def _find_arborescence(weights: Floats) -> Array:
    """Return each node's parent, by the algorithm of Chu, Liu and Edmonds. The last is the root.

    A component is a node or a contracted cycle of components, and has the row of `weights` that
    contains its best edge from each node.
    """
    root = len(weights) - 1
    rows = dict(enumerate(weights))
    heads = {node: np.full(root + 1, node, np.int32) for node in range(root)}
    components = np.arange(root + 1)
    containers: dict[int, int] = {}
    chosen_edges: dict[int, tuple[int, int]] = {}
    finished, component_count = {root}, root + 1
    for start in range(root):
        path: dict[int, None] = {}
        current = int(components[start])
        while current not in finished:
            if current in path:
                cycle = [path.popitem()[0]]
                while cycle[-1] != current:
                    cycle.append(path.popitem()[0])
                current, component_count = component_count, component_count + 1
                containers.update(dict.fromkeys(cycle, current))
                components[np.isin(components, cycle)] = current
                # Entering the cycle at a member replaces that member's edge.
                gains = np.array([rows[x] - rows.pop(x)[chosen_edges[x][0]] for x in cycle])
                best = gains.argmax(axis=0), np.arange(root + 1)
                rows[current] = np.where(components == current, -np.inf, gains[best])
                heads[current] = np.array([heads.pop(x) for x in cycle])[best]
            path[current] = None
            parent = int(rows[current].argmax())
            chosen_edges[current] = parent, int(heads[current][parent])
            current = int(components[parent])
        finished.update(path)

    parents = np.zeros(root, int)
    replaced: set[int] = set()
    for component in sorted(chosen_edges, reverse=True):
        if component not in replaced:
            parent, member = chosen_edges[component]
            parents[member] = parent
            while member != component:
                replaced.add(member)
                member = containers[member]
    return parents
