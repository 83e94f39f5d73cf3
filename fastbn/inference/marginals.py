"""Exact joint distributions: of a few discrete nodes, or of all nodes of a Gaussian network."""

from collections.abc import Callable, Sequence
from math import inf, prod
from weakref import WeakKeyDictionary

import numpy as np

from fastbn.arrays import Floats
from fastbn.capabilities import Feature, require_supported
from fastbn.data.labels import Name
from fastbn.errors import StructureError, format_values
from fastbn.inference.compiled import CompiledNetwork, compile_network
from fastbn.inference.given import QueryEvidence
from fastbn.inference.options import InferenceOptions, IntractableError
from fastbn.inference.propagation import ExactSolver
from fastbn.model.parameters import Parameters
from fastbn.nodes.factors import DenseFactor, GaussianFactor

type Potential = tuple[tuple[Name, ...], Floats]
"""A scope, and an array with an axis for each node in it."""

MAX_FRONTIER_CELLS = 2**12
MAX_FRONTIER_NODES = 24
MAX_CACHED_CELLS = 2**22
ENTRY_OVERHEAD_CELLS = 64
"""The memory that a cached marginal takes in addition to its cells."""


def compute_marginal(parameters: Parameters, nodes: Sequence[Name]) -> Floats:
    """Return P(nodes), with an axis for each node in the order of `nodes`."""
    if parameters.structure.lags:
        require_supported(parameters.structure.used_features, Feature.JOINT)
    network = compile_network(parameters)
    if parameters not in _CACHES:
        _CACHES[parameters] = _MarginalCache(network)
    potential = _CACHES[parameters].compute_marginal(frozenset(nodes))
    if potential:
        return _multiply_potentials([potential], tuple(nodes)).copy()
    try:
        return _query_joint(network, nodes)
    except IntractableError:
        require_supported(network.structure.used_features, Feature.JOINT)
        raise StructureError(
            f"The treewidth is too high for an exact marginal of {format_values(nodes)}."
        ) from None


class _MarginalCache:
    """Marginals that share their work, so that all those of a chain or a tree take linear time.

    If `node` is no ancestor of the other nodes of a frontier, the frontier's marginal follows from
    the table of `node` and the marginal of the frontier in which its parents replace it.
    """

    def __init__(self, network: CompiledNetwork) -> None:
        self._network = network
        self._structure = structure = network.structure
        self._first_children = {
            parent: structure.get_family_index(node)
            for node in reversed(structure.order)
            for parent in structure.parents[node]
        }
        self._max_cells = MAX_CACHED_CELLS + 4 * ENTRY_OVERHEAD_CELLS * len(structure.order)
        self._potentials: dict[frozenset[Name], Potential] = {}
        self._cell_count = 0

    def compute_marginal(self, frontier: frozenset[Name]) -> Potential | None:
        """Return None if a frontier on the path to the roots is too large or is not of tables."""
        max_cells = max(MAX_FRONTIER_CELLS, self._count_cells(frontier))
        path: list[tuple[frozenset[Name], Potential]] = []
        while (potential := self._potentials.get(frontier)) is None and frontier:
            if len(frontier) > MAX_FRONTIER_NODES:
                return None
            node = self._select_node(frontier)
            if (table := _to_potential(self._network, node)) is None:
                return None
            path.append((frontier, table))
            frontier = self._replace_by_parents(frontier, node)
            if self._count_cells(frontier) > max_cells:
                return None
        potential = potential or ((), np.ones(()))
        for frontier, table in reversed(path):
            scope = tuple(sorted(frontier, key=self._structure.get_family_index))
            potential = scope, _multiply_potentials([potential, table], scope)
            self._store_marginal(frontier, potential)
        return potential

    def _select_node(self, frontier: frozenset[Name]) -> Name:
        """Return the node without descendants in `frontier` that leaves the fewest cells."""
        nodes = sorted(frontier, key=self._structure.get_family_index, reverse=True)
        last_index = self._structure.get_family_index(nodes[0])
        candidates = [x for x in nodes if self._first_children.get(x, inf) > last_index]
        return min(
            candidates, key=lambda node: self._count_cells(self._replace_by_parents(frontier, node))
        )

    def _replace_by_parents(self, frontier: frozenset[Name], node: Name) -> frozenset[Name]:
        return (frontier - {node}).union(self._structure.get_discrete_parents(node))

    def _count_cells(self, frontier: frozenset[Name]) -> int:
        return prod(self._network.state_counts[node] for node in frontier)

    def _store_marginal(self, frontier: frozenset[Name], potential: Potential) -> None:
        if potential[1].size > MAX_FRONTIER_CELLS:
            return
        if self._cell_count > self._max_cells:
            self._potentials, self._cell_count = {}, 0
        self._potentials[frontier] = potential
        self._cell_count += potential[1].size + ENTRY_OVERHEAD_CELLS


_CACHES: WeakKeyDictionary[Parameters, _MarginalCache] = WeakKeyDictionary()


def _query_joint(network: CompiledNetwork, nodes: Sequence[Name]) -> Floats:
    solver = ExactSolver(network.static, QueryEvidence({}, {}), nodes, InferenceOptions())
    joint = solver.compute_joint(nodes)
    assert joint is not None
    return joint


def _to_potential(network: CompiledNetwork, node: Name) -> Potential | None:
    """Return the table of `node`, or None if its factor is not a dense table."""
    if not isinstance(factor := network.factors[node], DenseFactor):
        return None
    return (*network.structure.parents[node], node), factor.parameters


def _multiply_potentials(potentials: Sequence[Potential], output_scope: tuple[Name, ...]) -> Floats:
    """Return the product of `potentials`, summed over every node that is not in `output_scope`."""
    einsum: Callable[..., Floats] = np.einsum  # Its stubs lack the form with lists of axes.
    scope, product = potentials[0]
    for other_scope, other in potentials[1:]:
        axes = {node: axis for axis, node in enumerate(dict.fromkeys((*scope, *other_scope)))}
        product = einsum(
            product,
            [axes[x] for x in scope],
            other,
            [axes[x] for x in other_scope],
            [*axes.values()],
        )
        scope = tuple(axes)
    return einsum(product, range(len(scope)), [scope.index(node) for node in output_scope])


def compute_joint_gaussian(network: CompiledNetwork) -> tuple[Floats, Floats]:
    """Return the mean and covariance, in the order of the structure's nodes."""
    structure = network.structure
    require_supported(structure.used_features, Feature.JOINT)
    indices = {node: index for index, node in enumerate(structure.nodes)}
    mean, covariance = np.zeros(len(indices)), np.zeros((len(indices), len(indices)))
    for node in structure.order:
        factor = network.factors[node]
        if not isinstance(factor, GaussianFactor) or factor.variances is None:
            raise StructureError(
                f"A joint Gaussian needs every node Gaussian, and {node!r} is not."
            )
        intercept, coefficients = factor.parameters[0, 0], factor.parameters[0, 1:-2]
        index, parents = indices[node], [indices[parent] for parent in structure.parents[node]]
        mean[index] = intercept + coefficients @ mean[parents]
        covariance[index] = covariance[:, index] = coefficients @ covariance[parents]
        covariance[index, index] = factor.variances[0] + coefficients @ covariance[index, parents]
    return mean, covariance
