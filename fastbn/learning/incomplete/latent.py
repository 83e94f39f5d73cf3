"""Latent nodes: discrete nodes with too few labelled rows to identify their states.

Their initial states come from k-means over their children, matched to any labelled rows.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from fastbn.arrays import Array, Floats, get_missing_mask
from fastbn.data.batch import get_code_dtype
from fastbn.data.labels import Name
from fastbn.learning.incomplete.base_problem import FitProblem
from fastbn.learning.incomplete.e_step import get_table_shape
from fastbn.learning.incomplete.problem import IncompleteDataProblem
from fastbn.model.structure import Structure
from fastbn.nodes.factors import MIN_LOG_PROBABILITY, DenseFactor, GaussianFactor, NativeFactor
from fastbn.nodes.gaussian.posterior import score_moments

MIN_LABELS_PER_STATE = 30
"""A node that is missing in most rows is latent if its states average fewer labelled rows."""
MAX_INDICATORS = 16
"""The features of one discrete column. Further states reuse them."""
KMEANS_ITERATIONS = 10
CENTER_CANDIDATES = 4
"""For each new center, of which the best is selected."""

type Assignments = Mapping[Name, Array]
"""For each latent node, its state in each row of the sample."""


def find_latent_nodes(problem: FitProblem) -> list[Name]:
    """Return the latent nodes, children first."""
    weight, label_counts = problem.summary.weight, problem.label_counts
    parents = {parent for node in problem.nodes for parent in problem.subgraph.parents[node]}

    def is_latent(node: Name) -> bool:
        counts = label_counts[node]
        if not (labelled_weight := counts.sum()):
            return True
        if node not in parents or labelled_weight >= weight / 2:
            return False
        mean_row_count = counts.mean() * problem.complete.rows / weight
        return bool(mean_row_count < MIN_LABELS_PER_STATE or not counts.all())

    return [x for x in reversed(problem.subgraph.order) if x in label_counts and is_latent(x)]


def get_children(structure: Structure, node: Name) -> list[Name]:
    return [child for child in structure.order if node in structure.parents[child]]


def assign_clusters(
    problem: IncompleteDataProblem,
    latent: Sequence[Name],
    generator: np.random.Generator,
    is_randomized: bool,
) -> Assignments:
    """Cluster the sample by each latent node's children. If `is_randomized`, results vary more."""
    weights = problem.sample.weights / problem.sample.weights.sum()
    assignments: dict[Name, Array] = {}
    shuffle_seed = generator.integers(2**63)
    for node in latent:
        state_count = len(problem.subgraph.states[node])
        if get_children(problem.subgraph, node):
            features = compute_features(problem, latent, node, assignments)
            codes = run_kmeans(features, weights, state_count, generator, is_randomized)
        else:
            codes = generator.integers(state_count, size=len(weights))
        # Nodes with equal state counts are labelled identically, as tied ones must be.
        labels = np.arange(state_count)
        if is_randomized:
            np.random.default_rng(shuffle_seed).shuffle(labels)
        assignments[node] = labels[codes].astype(get_code_dtype(state_count))
    return assignments


def compute_features(
    problem: IncompleteDataProblem, latent: Sequence[Name], node: Name, assignments: Assignments
) -> Floats:
    """Return the sample's coordinates for clustering by `node`: those of its children."""
    subgraph, columns = problem.subgraph, {**problem.sample_columns, **assignments}
    children = get_children(subgraph, node)
    features = []
    for child in [child for child in children if child not in latent] or children:
        other_parents = [columns[x] for x in subgraph.get_discrete_parents(child) if x != node]
        features.append(standardize_column(columns[child], other_parents))
    return np.hstack(features)


def standardize_column(column: Array, parents: Sequence[Array]) -> Floats:
    """Return the column's residuals given `parents`, with unit variance. A missing value is 0."""
    is_observed = ~get_missing_mask(column)
    if column.dtype.kind == "f":
        features = column.astype(np.float64)[:, None]
    else:
        count = max(min(int(column.max()) + 1, MAX_INDICATORS), 1)
        features = (column[:, None] % MAX_INDICATORS == np.arange(count)).astype(np.float64)
    features[~is_observed] = 0
    for codes in (np.zeros(len(column), np.int8), *parents):
        groups = np.unique(codes, return_inverse=True)[1]
        means = _compute_group_means(features, groups, is_observed.astype(np.float64))
        features -= means[groups] * is_observed[:, None]
    scale = np.sqrt((features**2).sum() / max(int(is_observed.sum()), 1))
    return features / scale if scale > 0 else features


def run_kmeans(
    points: Floats,
    weights: Floats,
    cluster_count: int,
    generator: np.random.Generator,
    is_randomized: bool = False,
) -> Array:
    """Return each point's cluster, numbered along the first axis."""
    candidate_count, iteration_count = CENTER_CANDIDATES, KMEANS_ITERATIONS
    if is_randomized:
        candidate_count, iteration_count = 1, 1
        points = points * generator.exponential(size=points.shape[1])
    centers, min_squares = [], np.full(len(points), np.inf)
    for _ in range(cluster_count):
        # k-means++ (Arthur and Vassilvitskii, 2007): distant points are more probable.
        odds: Floats = weights * min_squares if 0 < min_squares.max() < np.inf else weights
        probabilities: Floats = odds / odds.sum()
        rows: Array = generator.choice(len(points), candidate_count, p=probabilities)
        candidates: Floats = points[rows]
        squares = np.minimum(min_squares, [((points - x) ** 2).sum(axis=1) for x in candidates])
        best = (squares * weights).sum(axis=1).argmin()
        centers.append(candidates[best])
        min_squares = squares[best]
    means = np.array(centers)
    for _ in range(iteration_count):
        means = means[np.argsort(means[:, 0], kind="stable")]
        distances = (means**2).sum(axis=1) - 2 * np.einsum("pf,cf->pc", points, means)
        groups: Array = distances.argmin(axis=1)
        occupied: Array = np.unique(groups)
        group_means: Floats = _compute_group_means(points, groups, weights)[occupied]
        means[occupied] = group_means
    return groups


def _compute_group_means(points: Floats, groups: Array, weights: Floats) -> Floats:
    totals = np.bincount(groups, weights)
    sums = np.column_stack([np.bincount(groups, weights * axis) for axis in points.T])
    means: Floats = sums / np.where(totals > 0, totals, 1)[:, None]
    return means


def align_states(
    problem: IncompleteDataProblem, factors: Mapping[Name, NativeFactor], node: Name
) -> dict[Name, NativeFactor]:
    """Return `factors` with the states of `node` permuted to best fit its labelled rows."""
    subgraph, permuted = problem.subgraph, dict(factors)
    members = [x for x in (node, *get_children(subgraph, node)) if x in factors]
    if not any(problem.complete_cells[member].any() for member in members):
        return permuted
    from scipy.optimize import linear_sum_assignment

    axes = {x: (*subgraph.get_discrete_parents(x), x).index(node) for x in members}
    scores = sum(_score_labels(problem, x, factors[x], axes[x]) for x in members)
    order = linear_sum_assignment(np.asarray(scores), maximize=True)[1]
    for member, axis in axes.items():
        shape = get_table_shape(subgraph, member)
        indices = [order if x == axis else np.arange(size) for x, size in enumerate(shape)]
        permuted[member] = select_states(factors[member], shape, indices)
    return permuted


def _score_labels(
    problem: IncompleteDataProblem, member: Name, factor: NativeFactor, axis: int
) -> Floats:
    """Return, by label and state on `axis`, the log-likelihood of `member` in its complete rows."""
    shape = get_table_shape(problem.subgraph, member)
    cells = problem.complete_cells[member].reshape(*shape, -1)
    states = np.arange(shape[axis])
    scores = np.empty((len(states), len(states)))
    for shift in states:
        shifted: Floats = np.roll(cells, shift, axis).reshape(-1, cells.shape[-1])
        if factor.log_parameters is None:
            logs = score_moments(factor.parameters, shifted)
        else:
            log_table: Floats = np.maximum(factor.log_parameters, MIN_LOG_PROBABILITY)
            logs = shifted.ravel() * log_table.ravel()
        by_state = np.moveaxis(logs.reshape(shape), axis, 0).reshape(len(states), -1)
        scores[states - shift, states] = by_state.sum(axis=1)
    return scores


def select_states(
    factor: NativeFactor, shape: Sequence[int], indices: Sequence[Array]
) -> DenseFactor | GaussianFactor:
    """Return `factor`, whose discrete columns have `shape`, for the states at `indices`."""
    cells = np.arange(np.prod(shape, dtype=np.intp)).reshape(shape)[np.ix_(*indices)]
    if not isinstance(factor, GaussianFactor):
        return DenseFactor(factor.parameters.take(cells), factor.log_parameters.take(cells))
    rows = np.ravel(cells)
    variances = None if factor.variances is None else factor.variances[rows]
    return GaussianFactor(factor.parameters[rows], None, variances)
