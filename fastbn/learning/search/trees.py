"""The trees of maximum likelihood: Chow-Liu, and tree-augmented naive Bayes."""

from dataclasses import dataclass

import numpy as np

from fastbn.arrays import Array, Floats, Mask
from fastbn.data.labels import Name
from fastbn.errors import StructureError, format_values
from fastbn.learning.search.arborescence import find_best_forest
from fastbn.learning.search.columns import ColumnSummary, load_search_rows
from fastbn.learning.search.constraints import get_node_index
from fastbn.learning.search.count_statistics import STATISTIC
from fastbn.learning.search.independence import (
    IndependenceTester,
    TestOptions,
    run_tests_in_one_pass,
)
from fastbn.learning.search.method import LearnedGraph, SearchProblem

LIKELIHOOD_GAIN = TestOptions("likelihood")


@dataclass(frozen=True)
class ChowLiu:
    """The spanning tree of maximum likelihood. Constraints may make it a forest.

    Parameters
    ----------
    root : node, optional
        The node from which the edges point away. By default, the first in sorted order that the
        constraints allow.
    """

    root: Name | None = None

    def learn_graph(self, problem: SearchProblem) -> LearnedGraph:
        return _learn_tree(problem, "ChowLiu", None, self.root)


@dataclass(frozen=True)
class TreeAugmented:
    """A classifier: `target` is a parent of every other node, and those form the best tree.

    Parameters
    ----------
    target : node
        The class node.
    root : node, optional
        The root of that tree, as in `ChowLiu`.
    """

    target: Name
    root: Name | None = None

    def learn_graph(self, problem: SearchProblem) -> LearnedGraph:
        indices = {node: index for index, node in enumerate(problem.nodes)}
        target = get_node_index(self.target, indices, "target")
        constraints = problem.constraints
        is_blocked = ~constraints.allowed[target] | (constraints.max_parents == 0)
        is_blocked[target] = False
        if blocked := [problem.nodes[index] for index in np.flatnonzero(is_blocked)]:
            raise StructureError(
                f"TreeAugmented makes {self.target!r} a parent of every other node, but it cannot "
                f"be one of {format_values(blocked)}. Check required, forbidden, tiers and "
                "max_parents; a continuous target can have only continuous children."
            )
        if self.root == self.target:
            raise StructureError(f"root and target must differ, but both are {self.root!r}.")
        return _learn_tree(problem, "TreeAugmented", target, self.root)


def _learn_tree(
    problem: SearchProblem, method: str, target: int | None, root: Name | None
) -> LearnedGraph:
    problem.reject_score_options(method, "loglik")
    allowed, required = _restrict_to_tree(problem, method, target, root)
    gains, summary = _compute_gains(problem, allowed, target)
    edges = find_best_forest(gains, allowed & summary.constraints.allowed, ~required.any(axis=0))
    if target is not None:
        edges[target] = summary.constraints.allowed[target]
    return LearnedGraph(edges, summary.warnings)


def _restrict_to_tree(
    problem: SearchProblem, method: str, target: int | None, root: Name | None
) -> tuple[Mask, Mask]:
    """Return the allowed and the required edges of the tree, which excludes `target`."""
    nodes, constraints = problem.nodes, problem.constraints
    allowed, required = constraints.allowed.copy(), constraints.required.copy()
    limits = np.full(len(nodes), min(1, constraints.max_parents - (target is not None)))
    if target is not None:
        allowed[target] = required[target] = False
        limits[target] = 0
    if root is not None:
        index = get_node_index(root, {node: index for index, node in enumerate(nodes)}, "root")
        limits[index] = 0
        if index >= problem.discrete_count > (target is not None):
            raise StructureError(
                f"The root {root!r} is continuous, so it cannot be an ancestor of the discrete "
                "nodes. Pass a discrete node as root, or none."
            )
    for child in np.flatnonzero(required.sum(axis=0) > limits.clip(min=0)):
        parents = [nodes[parent] for parent in np.flatnonzero(required[:, child])]
        raise StructureError(
            f"required gives {nodes[child]!r} the parents {format_values(parents)}, but its limit "
            f"in the tree of {method} is {max(limits[child], 0)}."
        )
    return np.where(required.any(axis=0), required, allowed & (limits > 0)), required


def _compute_gains(
    problem: SearchProblem, allowed: Mask, target: int | None
) -> tuple[Floats, ColumnSummary]:
    """Return twice the log-likelihood that each edge adds, over the rows that have both nodes."""
    is_symmetric = problem.interventions is None

    def list_tests(edges: Mask) -> Array:
        pairs = np.argwhere(np.triu(edges | edges.T) if is_symmetric else edges)
        return pairs if target is None else np.insert(pairs, 0, target, axis=1)

    if problem.dataset.is_repeatable and not problem.dataset.is_distributed:
        # The rows are cached, so that no identifier is paired and the moments are shared.
        dataset, summary = load_search_rows(problem)
        tests = list_tests(allowed & summary.constraints.allowed)
        tester = IndependenceTester(problem, dataset, summary, LIKELIHOOD_GAIN)
        results = tester.run_tests(tests)
    else:
        tests = list_tests(allowed)
        results, summary = run_tests_in_one_pass(problem, tests, LIKELIHOOD_GAIN)
    gains = np.zeros(allowed.shape)
    gains[tests[:, -2], tests[:, -1]] = results[STATISTIC]
    return gains + gains.T if is_symmetric else gains, summary
