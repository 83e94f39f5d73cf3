"""Incomplete rows of small networks, and the textbook EM step by enumeration."""

import numpy as np

import fastbn as fb
from tests.inference.brute_force import Posterior, iter_rows


def sample_incomplete_rows(network, row_count, missing_rate, seed, incomplete_nodes=None):
    """Return float columns, with NaN at random in `incomplete_nodes` (by default, in all)."""
    generator, table = np.random.default_rng(seed), network.sample(row_count, seed=seed)
    columns = {}
    for node in network:
        column = table[node].combine_chunks()
        cells = np.array(getattr(column, "indices", column), float)
        cells[
            generator.random(row_count)
            < missing_rate * (incomplete_nodes is None or node in incomplete_nodes)
        ] = np.nan
        columns[node] = cells
    return columns


def compute_em_step(network, columns, weights):
    """Return each table's expected counts, and each Gaussian node's (terms, variance, rows)."""
    structure, states = network.structure, network.parameters.states
    continuous = [*structure.continuous]
    sums = {}
    for node in network:
        shape = [len(states[x]) for x in (*structure.parents[node], node) if x in states]
        size = len(structure.get_continuous_parents(node)) + 2
        sums[node] = np.zeros(shape if node in states else (*shape, size, size))
    for observed, weight in zip(iter_rows(columns), weights, strict=True):
        posterior = Posterior(network, observed)
        for codes, probability, mean, covariance in zip(
            posterior.codes, posterior.weights, posterior.means, posterior.covariances, strict=True
        ):
            for node in network:
                family = (*structure.parents[node], node)
                cell = tuple(codes[name] for name in family if name in states)
                if node in states:
                    sums[node][cell] += weight * probability
                    continue
                indices = [continuous.index(name) for name in family if name not in states]
                center = np.append(1, mean[indices])
                square = np.outer(center, center) + np.pad(
                    covariance[np.ix_(indices, indices)], (1, 0)
                )
                sums[node][cell] += weight * probability * square
    return {
        node: node_sums if node in states else _solve_regression(node_sums)
        for node, node_sums in sums.items()
    }


def _solve_regression(squares):
    terms = np.linalg.solve(squares[..., :-1, :-1], squares[..., :-1, -1:])[..., 0]
    residual = squares[..., -1, -1] - (terms * squares[..., :-1, -1]).sum(axis=-1)
    return terms, residual / squares[..., 0, 0], squares[..., 0, 0]


def flatten_parameters(network):
    """Return every parameter, in one vector."""
    fields = ("table", "term_values", "variances")
    arrays = [getattr(network[node], name, ()) for node in sorted(network) for name in fields]
    return np.concatenate([np.ravel(array) for array in arrays])


def is_monotone(trace):
    return bool((np.diff(trace) >= -1e-11 * np.abs(trace[1:])).all())


def create_fixed_em(count, **options):
    """Return an EM that runs exactly `count` iterations."""
    return fb.EM(max_iterations=count, tolerance=0, **options)


def generate_mixture(row_count, seed):
    """Return a structure, and three clusters in the plane with different slopes."""
    generator = np.random.default_rng(seed)
    component = generator.choice(3, row_count, p=[0.5, 0.3, 0.2])
    x = generator.normal(np.take([-4, 0, 5], component), np.take([1, 0.6, 1.2], component))
    y = np.take([0.5, -1, 0], component) * x + generator.normal(np.take([2, 4, -1], component), 0.7)
    graph = {"kind": [], "x": ["kind"], "y": ["kind", "x"]}
    return fb.Structure(graph, continuous=["x", "y"], hidden={"kind": 3}), {"x": x, "y": y}
