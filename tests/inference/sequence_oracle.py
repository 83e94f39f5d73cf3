"""Inference on a short sequence by enumeration, and textbook Baum-Welch. Neither uses an engine.

A sequence is a dict of float columns, with codes for discrete nodes and NaN for unknown values.
"""

from itertools import product

import numpy as np

import fastbn as fb


def create_network(graph, sizes, seed, hidden=(), **options):
    """Return a network with random parameters. A node of size 0 is continuous."""
    generator = np.random.default_rng(seed)
    structure = fb.Structure(
        graph,
        states={node: size for node, size in sizes.items() if size},
        continuous=[node for node, size in sizes.items() if not size],
        hidden=hidden,
        **options,
    )

    def draw_parameters(node, parents):
        parent_sizes = [sizes[split_lag(parent)[0]] for parent in parents]
        shape = tuple(filter(None, parent_sizes))
        if sizes[node]:
            return generator.dirichlet(np.full(sizes[node], 2), shape)
        coefficients = generator.uniform(-0.7, 0.7, (*shape, parent_sizes.count(0)))
        return generator.normal(0, 2, shape), coefficients, generator.uniform(0.5, 2, shape)

    tables = {node: draw_parameters(node, graph[node]) for node in graph}
    initial = {x: draw_parameters(x, structure.unlagged.parents[x]) for x in structure.max_lags}
    return fb.Network.from_tables(structure, tables, initial=initial)


def split_lag(parent):
    return (parent.node, parent.steps) if isinstance(parent, fb.Lag) else (parent, 0)


def sample_columns(network, row_count, length, seed):
    """Return every node's column, hidden ones too, and the column "sequence"."""
    table = network.sample(row_count, length=length, seed=seed)
    names = [*network.structure.nodes, "sequence"]
    return {name: np.array(table[name].to_pylist(), float) for name in names}


class Enumeration:
    """Every assignment of the unknown discrete values, with the Gaussian of the continuous ones."""

    def __init__(self, network, columns):
        self.network, self.structure = network, network.structure
        self.length = len(next(iter(columns.values())))
        cells = [(node, row) for row in range(self.length) for node in self.structure.order]
        values = {(x, row): columns[x][row] if x in columns else np.nan for x, row in cells}
        self.indices = {x: i for i, x in enumerate(x for x in cells if self.is_continuous(x))}
        discrete = [cell for cell in cells if not self.is_continuous(cell)]
        choices = [
            range(len(network[x[0]].states)) if np.isnan(values[x]) else [int(values[x])]
            for x in discrete
        ]
        self.codes = [dict(zip(discrete, codes, strict=True)) for codes in product(*choices)]
        numbers = np.array([values[cell] for cell in self.indices])
        results = [self._evaluate_codes(codes, numbers) for codes in self.codes]
        logs, self.means, self.covariances = map(np.array, zip(*results, strict=True))
        self.log_likelihood = np.logaddexp.reduce(logs)
        self.weights = np.exp(logs - self.log_likelihood)

    def is_continuous(self, cell):
        return self.structure.is_continuous(cell[0])

    def get_family(self, node, row):
        """Return whether the row is initial, its distribution, and its parents' cells by type."""
        is_initial = row < self.structure.max_lags.get(node, 0)
        distribution = self.network.initial[node] if is_initial else self.network[node]
        parents = [(name, row - steps) for name, steps in map(split_lag, distribution.parents)]
        continuous = [cell for cell in parents if self.is_continuous(cell)]
        return is_initial, distribution, [x for x in parents if x not in continuous], continuous

    def _evaluate_codes(self, codes, numbers):
        log_probability, count = 0, len(numbers)
        system, intercepts, variances = np.eye(count), np.zeros(count), np.zeros(count)
        for cell in [*codes, *self.indices]:
            _, distribution, discrete, continuous = self.get_family(*cell)
            configuration = tuple(codes[parent] for parent in discrete)
            if cell in codes:
                with np.errstate(divide="ignore"):
                    log_probability += np.log(distribution.table[(*configuration, codes[cell])])
                continue
            index = self.indices[cell]
            intercepts[index] = np.asarray(distribution.intercept)[configuration]
            variances[index] = np.asarray(distribution.variance)[configuration]
            parent_indices = [self.indices[parent] for parent in continuous]
            system[index, parent_indices] -= distribution.coefficients[configuration]
        inverse = np.linalg.inv(system)
        mean, covariance = inverse @ intercepts, inverse * variances @ inverse.T
        is_observed = ~np.isnan(numbers)
        residuals, block = (
            (numbers - mean)[is_observed],
            covariance[np.ix_(is_observed, is_observed)],
        )
        precision = np.linalg.inv(block)
        log_determinant = np.linalg.slogdet(2 * np.pi * block)[1]
        log_probability -= (residuals @ precision @ residuals + log_determinant) / 2
        gain = covariance[:, is_observed] @ precision
        return log_probability, mean + gain @ residuals, covariance - gain @ covariance[is_observed]

    def compute_posterior(self, node, row):
        """Return the probabilities of a cell, or its mean and variance."""
        if (index := self.indices.get((node, row))) is None:
            codes = [codes[node, row] for codes in self.codes]
            return np.bincount(codes, self.weights, len(self.network[node].states))
        mean = self.weights @ self.means[:, index]
        squares = self.covariances[:, index, index] + (self.means[:, index] - mean) ** 2
        return np.array([mean, self.weights @ squares])

    def decode_path(self, nodes):
        """Return the most probable codes of `nodes`, with a row for each node."""
        totals = {}
        for codes, weight in zip(self.codes, self.weights, strict=True):
            path = tuple(tuple(codes[x, row] for row in range(self.length)) for x in nodes)
            totals[path] = totals.get(path, 0) + weight
        return np.array(max(totals, key=totals.get))

    def add_expectations(self, sums, weight):
        """Add, by (node, is_initial), counts or the products of (1, parents, node) to `sums`."""
        for node, row in product(self.structure.order, range(self.length)):
            is_initial, distribution, discrete, continuous = self.get_family(node, row)
            cases = zip(
                self.codes, weight * self.weights, self.means, self.covariances, strict=True
            )
            for codes, case_weight, means, covariance in cases:
                configuration = tuple(codes[parent] for parent in discrete)
                if (node, row) in codes:
                    counts = sums.setdefault((node, is_initial), np.zeros(distribution.table.shape))
                    counts[(*configuration, codes[node, row])] += case_weight
                    continue
                indices = [self.indices[cell] for cell in [*continuous, (node, row)]]
                products = np.outer(*[np.append(1, means[indices])] * 2)
                products[1:, 1:] += covariance[np.ix_(indices, indices)]
                shape = (*np.shape(distribution.intercept), *products.shape)
                total = sums.setdefault((node, is_initial), np.zeros(shape))
                total[configuration] += case_weight * products


def run_forward_backward(initial, transitions, log_emissions):
    """Return the rows' log-likelihoods, filtered and smoothed probabilities, and pair counts."""
    with np.errstate(divide="ignore"):
        log_transitions, forward = np.log(transitions), [np.log(initial) + log_emissions[0]]
    backward = [np.zeros(len(initial))]
    for earlier, later in zip(log_emissions[1:], log_emissions[:0:-1], strict=True):
        forward.append(np.logaddexp.reduce(forward[-1][:, None] + log_transitions) + earlier)
        backward.append(np.logaddexp.reduce(log_transitions + later + backward[-1], axis=1))
    forward, backward = np.array(forward), np.array(backward[::-1])
    totals = np.logaddexp.reduce(forward, axis=1)
    pairs = forward[:-1, :, None] + log_transitions + (log_emissions + backward)[1:, None]
    return (
        np.diff(totals, prepend=0),
        np.exp(forward - totals[:, None]),
        np.exp(forward + backward - totals[-1]),
        np.exp(pairs - totals[-1]).sum(axis=0),
    )


def run_viterbi(initial, transitions, log_emissions):
    with np.errstate(divide="ignore"):
        log_transitions, scores = np.log(transitions), [np.log(initial) + log_emissions[0]]
    for logs in log_emissions[1:]:
        scores.append((scores[-1][:, None] + log_transitions).max(axis=0) + logs)
    path = [scores.pop().argmax()]
    while scores:
        path.append((scores.pop() + log_transitions[:, path[-1]]).argmax())
    return path[::-1]


def compute_log_emissions(output, values):
    """Return the log probability of each value under each state of the only parent."""
    if hasattr(output, "table"):
        return np.log(output.table.T[values.astype(int)])
    squares = (values[:, None] - output.intercept) ** 2
    return -(squares / output.variance + np.log(2 * np.pi * output.variance)) / 2
