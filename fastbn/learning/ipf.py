"""Iterative proportional fitting on a junction tree."""

from collections.abc import Iterator, Mapping, Sequence
from math import log
from typing import NamedTuple

import numpy as np

from fastbn.arrays import Floats
from fastbn.data.labels import Name
from fastbn.errors import StructureError
from fastbn.inference.ordering import compute_elimination_order

MAX_TREE_CELLS = 2**27
type Scope = tuple[Name, ...]


class Margin(NamedTuple):
    """A clique's target, with its axes in the order of elimination, and its current potential."""

    scope: Scope
    target: Floats
    log_potential: Floats


class JunctionTree:
    """A distribution as a cluster for each variable: it, and its neighbours when eliminated.

    A cluster's parent is that of the first eliminated neighbour. All axes are in the order of
    elimination, so that sums and products need no transposing.
    """

    def __init__(self, targets: Mapping[Scope, Floats], sizes: Mapping[Name, int]) -> None:
        order = compute_elimination_order(targets, sizes, MAX_TREE_CELLS)
        if order is None:
            raise StructureError(
                "The cliques are too densely connected for exact fitting: their junction tree "
                "would have more than 2**27 cells. Drop some of the cliques that form cycles."
            )
        rank = {name: index for index, name in enumerate(order)}.__getitem__
        self._margins: dict[Name, list[Margin]] = {name: [] for name in order}
        members = {name: {name} for name in order}
        for clique, target in targets.items():
            scope = tuple(sorted(clique, key=rank))
            target = target.transpose([clique.index(name) for name in scope])
            self._margins[scope[0]].append(Margin(scope, target, np.zeros(target.shape)))
            members[scope[0]].update(scope)

        self.scopes: dict[Name, Scope] = {}
        self._children: dict[Name | None, list[Name]] = {name: [] for name in (None, *order)}
        for name in order:
            self.scopes[name] = tuple(sorted(members[name], key=rank))
            neighbours = self.scopes[name][1:]
            self._children[neighbours[0] if neighbours else None].append(name)
            if neighbours:
                members[neighbours[0]].update(neighbours)
        shapes = {name: [sizes[x] for x in scope] for name, scope in self.scopes.items()}
        self._beliefs = {x: np.full(shape, 1 / np.prod(shape)) for x, shape in shapes.items()}
        self._log_uniform = -sum(map(log, sizes.values()))

    def run_sweep(self) -> float:
        """Match each margin in turn, and return the largest error before its update."""
        error = 0.0
        for source, cluster, is_first_visit in self._traverse_tree():
            if source is not None:
                separator = self.scopes[cluster if is_first_visit else source][1:]
                self._set_marginal(cluster, separator, self._compute_marginal(source, separator))
            for scope, target, log_potential in self._margins[cluster] if is_first_visit else ():
                previous = self._set_marginal(cluster, scope, target)
                error = max(error, float(np.abs(previous - target).max()))
                log_potential += np.log(_divide_safely(target, previous, default=1) + (target == 0))
        return error

    def compute_mean_log_likelihood(self) -> float:
        margins = [margin for margins in self._margins.values() for margin in margins]
        return self._log_uniform + sum(float(np.vdot(x.target, x.log_potential)) for x in margins)

    def compute_conditional(self, name: Name) -> Floats:
        """Return P(name | the rest of its cluster), with the variable's own axis last."""
        belief = np.moveaxis(self._beliefs[name], 0, -1)
        return _divide_safely(
            belief, belief.sum(axis=-1, keepdims=True), default=1 / belief.shape[-1]
        )

    def _traverse_tree(self) -> Iterator[tuple[Name | None, Name, bool]]:
        """Yield each edge down and up, depth first, so that the current cluster is calibrated."""
        path: list[tuple[Name | None, Iterator[Name]]] = [(None, iter(self._children[None]))]
        while path:
            cluster, children = path[-1]
            if (child := next(children, None)) is not None:
                path.append((child, iter(self._children[child])))
                yield cluster, child, True
                continue
            path.pop()
            if path and (parent := path[-1][0]) is not None:
                yield cluster, parent, False

    def _get_other_axes(self, cluster: Name, scope: Scope) -> tuple[int, ...]:
        return tuple(axis for axis, name in enumerate(self.scopes[cluster]) if name not in scope)

    def _compute_marginal(self, cluster: Name, scope: Scope) -> Floats:
        marginal: Floats = self._beliefs[cluster].sum(axis=self._get_other_axes(cluster, scope))
        return marginal

    def _set_marginal(self, cluster: Name, scope: Scope, target: Floats) -> Floats:
        """Scale the cluster to the marginal `target`, and return its previous marginal."""
        previous = self._compute_marginal(cluster, scope)
        ratio = _divide_safely(target, previous, default=0)
        self._beliefs[cluster] *= np.expand_dims(ratio, self._get_other_axes(cluster, scope))
        return previous


def _divide_safely(numerator: Floats, denominator: Floats, default: float) -> Floats:
    ratio: Floats = np.divide(
        numerator, denominator, out=np.full(numerator.shape, default, float), where=denominator > 0
    )
    return ratio


def count_parameters(cliques: Sequence[frozenset[Name]], sizes: Mapping[Name, int]) -> int:
    """Count a log-linear model's parameters, including the constant, by inclusion-exclusion."""
    maximal: list[frozenset[Name]] = []
    parameter_count = 0
    for clique in sorted({*cliques}, key=len, reverse=True):
        if not any(clique <= other for other in maximal):
            parameter_count += int(np.prod([sizes[name] for name in clique], dtype=np.int64))
            parameter_count -= count_parameters([clique & other for other in maximal], sizes)
            maximal.append(clique)
    return parameter_count
