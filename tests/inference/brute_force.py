"""Small random networks, and their posteriors by enumerating every discrete completion of a row."""

from itertools import product

import numpy as np

import fastbn as fb


def generate_network(seed, discrete, continuous, zeros=0.0, max_states=4):
    """Return a network whose states are 0, 1, ..., with its nodes in a random order."""
    generator = np.random.default_rng(seed)
    names = [f"n{index}" for index in generator.permutation(discrete + continuous)]
    sizes = {node: int(generator.integers(1, max_states + 1)) for node in names[:discrete]}
    graph, tables = {}, {}
    for index, node in enumerate(names):
        graph[node] = [*generator.permutation(names[:index])[: generator.integers(4)]]
        shape = [sizes[parent] for parent in graph[node] if parent in sizes]
        if node in sizes:
            table = generator.dirichlet(np.ones(sizes[node]), shape)
            table *= (generator.random(table.shape) >= zeros) | (table == table.max(-1)[..., None])
            tables[node] = table / table.sum(axis=-1, keepdims=True)
        else:
            slopes = generator.normal(size=(*shape, len(graph[node]) - len(shape)))
            tables[node] = generator.normal(size=shape), slopes, generator.uniform(0.3, 2, shape)
    structure = fb.Structure(dict(sorted(graph.items())), continuous=names[discrete:])
    return fb.Network.from_tables(structure, tables)


def generate_rows(network, row_count, missing, seed):
    """Return float columns with NaN for missing values. They are not samples of `network`."""
    generator = np.random.default_rng(seed)
    states = network.parameters.states
    cells = {
        node: generator.integers(len(states[node]), size=row_count)
        if node in states
        else generator.normal(0, 2, row_count)
        for node in network
    }
    return {x: np.where(generator.random(row_count) < missing, np.nan, cells[x]) for x in network}


def iter_rows(columns):
    """Yield the observed cells of each row."""
    for cells in zip(*columns.values(), strict=True):
        yield {x: cell for x, cell in zip(columns, cells, strict=True) if not np.isnan(cell)}


class Posterior:
    """A weight, a mean and a covariance of the continuous nodes for each discrete completion."""

    def __init__(self, network, observed, tables=None):
        self.network, self.states = network, network.parameters.states
        self.continuous = [*network.structure.continuous]
        choices = [
            [int(observed[node])] if node in observed else range(len(states))
            for node, states in self.states.items()
        ]
        self.codes = [dict(zip(self.states, codes, strict=True)) for codes in product(*choices)]
        tables = tables or {node: network[node].table for node in self.states}
        solved = [self._condition_on_evidence(codes, observed, tables) for codes in self.codes]
        logs, self.means, self.covariances = map(np.array, zip(*solved, strict=True))
        self.log_likelihood = np.logaddexp.reduce(logs)
        with np.errstate(invalid="ignore"):
            self.weights = np.exp(logs - self.log_likelihood)

    def get_marginal(self, node):
        """Return the probabilities of `node`, or its mean and variance."""
        if node in self.states:
            codes = [codes[node] for codes in self.codes]
            return np.bincount(codes, self.weights, len(self.states[node]))
        index = self.continuous.index(node)
        mean = self.weights @ self.means[:, index]
        second_moments = self.covariances[:, index, index] + (self.means[:, index] - mean) ** 2
        return np.array([mean, self.weights @ second_moments])

    def _condition_on_evidence(self, codes, observed, tables):
        count, log = len(self.continuous), 0.0
        slopes, intercepts, variances = np.zeros((count, count)), np.zeros(count), np.zeros(count)
        for node in self.network:
            distribution = self.network[node]
            cell = tuple(codes[parent] for parent in distribution.parents if parent in codes)
            if node in codes:
                with np.errstate(divide="ignore"):
                    log += np.log(tables[node][(*cell, codes[node])])
                continue
            index = self.continuous.index(node)
            slopes[index, [*map(self.continuous.index, distribution.continuous_parents)]] = (
                distribution.coefficients[cell]
            )
            intercepts[index], variances[index] = (
                distribution.intercept[cell],
                distribution.variance[cell],
            )
        effects = np.linalg.inv(np.eye(count) - slopes)
        mean, covariance = effects @ intercepts, effects * variances @ effects.T
        observed_indices = [index for index, node in enumerate(self.continuous) if node in observed]
        residuals = (
            np.array([observed[self.continuous[index]] for index in observed_indices])
            - mean[observed_indices]
        )
        block = covariance[np.ix_(observed_indices, observed_indices)]
        gain = np.linalg.solve(block, covariance[observed_indices]).T
        log -= (
            np.linalg.slogdet(2 * np.pi * block)[1] + residuals @ np.linalg.solve(block, residuals)
        ) / 2
        return log, mean + gain @ residuals, covariance - gain @ covariance[observed_indices]
