"""Every `InferenceEngine` and composition of engines, against brute-force enumeration."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from fastbn.inference.compiled import compile_network
from fastbn.inference.engine import Evidence, allocate_columns, get_column_dtype
from fastbn.inference.enumeration import EnumerationEngine
from fastbn.inference.exact import ExactEngine
from fastbn.inference.factory import create_engine
from fastbn.inference.temporal import STAGE_COLUMN, TemporalEngine
from fastbn.nodes.factors import build_dense_factor
from tests.inference.brute_force import Posterior, generate_network, generate_rows, iter_rows

ROW_COUNT = 12
ENGINES = {
    "exact": (ExactEngine, False, False),
    "enumeration": (EnumerationEngine, True, False),
    "temporal": (TemporalEngine, False, True),
    "temporal over enumeration": (TemporalEngine, True, True),
}


class FunctionFactor(NamedTuple):
    """The part of `BatchFactor` that queries use, for a discrete node."""

    node: str
    inputs: tuple
    state_count: int
    compute_probabilities: object

    def validate_rows(self, columns, describe_row):
        pass

    def predict_rows(self, row_count, columns):
        probabilities = self.compute_probabilities(*(columns[name] for name in self.inputs))
        return np.broadcast_to(probabilities, (row_count, self.state_count)).copy()

    def score_rows(self, row_count, columns):
        with np.errstate(divide="ignore"):
            logs = np.log(self.predict_rows(row_count, columns))
        return logs[np.arange(row_count), columns[self.node]]


def to_batch_factor(node, parents, table):
    return FunctionFactor(node, tuple(parents), table.shape[-1], lambda *codes: table[codes])


class Problem:
    """A random network and rows. With lags, one discrete root also depends on its last value."""

    def __init__(self, seed, has_batch_factors, has_lags):
        self.network = network = generate_network(seed, 4, 2, zeros=0.2 * (seed % 2))
        states, generator = network.parameters.states, np.random.default_rng(seed)
        values = generate_rows(network, ROW_COUNT, 0.4, seed)
        self.rows = [*iter_rows(values)]
        columns = values | {x: np.nan_to_num(values[x], nan=-1).astype(np.int8) for x in states}
        graph = dict(network.structure.parents)
        tables = {node: network[node].table for node in states}
        self.row_tables = [dict(tables) for _ in range(ROW_COUNT)]
        initial_factors = {}
        if has_lags:
            root = next(node for node in states if not graph[node])
            lag, size = fb.Lag(root), len(states[root])
            graph[root] = [lag]
            initial_factors[root] = build_dense_factor(tables[root])
            tables[root] = generator.dirichlet(np.ones(size), size)
            columns[lag] = generator.integers(size, size=ROW_COUNT, dtype=np.int8)
            columns[STAGE_COLUMN] = generator.integers(2, size=ROW_COUNT, dtype=np.int8)
            for row in np.flatnonzero(columns[STAGE_COLUMN]):
                self.row_tables[row][root] = tables[root][columns[lag][row]]
        factors = dict(compile_network(network.parameters).factors)
        factors |= {node: build_dense_factor(table) for node, table in tables.items()}
        if has_batch_factors:
            factors |= {x: to_batch_factor(x, graph[x], tables[x]) for x in [*states][::2]}
        self.structure = fb.Structure(graph, continuous=network.structure.continuous)
        self.engine = create_engine(self.structure, factors, initial_factors)
        self.evidence = Evidence(ROW_COUNT, columns)

    def compute_posteriors(self, unobserved=None):
        return [
            Posterior(self.network, {x: row[x] for x in row if x != unobserved}, tables)
            for row, tables in zip(self.rows, self.row_tables, strict=True)
        ]


@pytest.fixture(params=range(6))
def seed(request):
    return request.param


@pytest.fixture(params=ENGINES.values(), ids=ENGINES)
def problem(request, seed):
    engine_type, has_batch_factors, has_lags = request.param
    problem = Problem(seed, has_batch_factors, has_lags)
    assert type(problem.engine) is engine_type
    return problem


def predict_point(marginal, state_count):
    if not state_count:
        return marginal[0]
    return -1 if np.isnan(marginal).any() else marginal.argmax()


def test_nodes_are_in_topological_order(problem):
    states = problem.network.parameters.states
    expected = [(node, len(states.get(node, ()))) for node in problem.structure.order]
    assert [*problem.engine.state_counts.items()] == expected


def test_log_likelihoods_and_node_terms(problem):
    engine, evidence = problem.engine, problem.evidence
    expected = np.array([posterior.log_likelihood for posterior in problem.compute_posteriors()])
    totals, terms = np.empty(ROW_COUNT), np.empty((len(problem.network), ROW_COUNT))
    engine.score_rows(evidence, totals)
    assert_allclose(totals, expected, atol=1e-9)
    assert_array_equal(engine.find_possible_rows(evidence), np.isfinite(expected))
    engine.score_rows(evidence, totals, [*terms])
    assert_allclose([totals, terms.sum(axis=0)], [expected, expected], atol=1e-9)
    for node, node_terms in zip(engine.state_counts, terms, strict=True):
        assert not node_terms[evidence.get_missing_mask(node)].any()


def test_posteriors_and_point_predictions(problem):
    for node, state_count in problem.engine.state_counts.items():
        columns = {name: x for name, x in problem.evidence.columns.items() if name != node}
        evidence = Evidence(ROW_COUNT, columns)
        expected = [posterior.get_marginal(node) for posterior in problem.compute_posteriors(node)]
        posteriors = np.empty((ROW_COUNT, state_count or 2))
        problem.engine.compute_posterior(evidence, node, posteriors)
        assert_allclose(posteriors, expected, atol=1e-9)
        points = np.empty(ROW_COUNT, get_column_dtype(state_count))
        problem.engine.predict_point(evidence, node, points)
        assert_allclose(points, [predict_point(x, state_count) for x in expected], atol=1e-9)


def test_imputation(problem):
    columns = allocate_columns(problem.engine.state_counts, ROW_COUNT)
    problem.engine.impute_rows(problem.evidence, [*columns.values()])
    for index, posterior in enumerate(problem.compute_posteriors()):
        for node, state_count in problem.engine.state_counts.items():
            expected = problem.rows[index].get(
                node, predict_point(posterior.get_marginal(node), state_count)
            )
            assert_allclose(columns[node][index], expected, atol=1e-9)


def test_a_row_does_not_depend_on_the_other_rows(problem):
    expected = np.empty(ROW_COUNT)
    problem.engine.score_rows(problem.evidence, expected)
    for start, stop in [(0, 0), (0, 1), (5, ROW_COUNT)]:
        actual = np.empty(stop - start)
        problem.engine.score_rows(problem.evidence.slice_rows(start, stop), actual)
        assert_array_equal(actual, expected[start:stop])


def test_a_noisy_or_of_100_parents_needs_no_table():
    causes = [f"cause{index}" for index in range(100)]

    def compute_probabilities(*codes):
        absent = 0.99 * 0.9 ** np.sum(codes, axis=0)
        return np.column_stack([absent, 1 - absent])

    factors = dict.fromkeys(causes, build_dense_factor(np.array([0.8, 0.2])))
    factors["effect"] = FunctionFactor("effect", tuple(causes), 2, compute_probabilities)
    engine = create_engine(fb.Structure({"effect": causes}), factors, {})
    posterior = np.empty((1, 2))
    columns = dict.fromkeys(causes[3:], np.ones(1, np.int8))
    engine.compute_posterior(Evidence(1, columns), "effect", posterior)
    assert posterior[0, 0] == pytest.approx(0.99 * 0.9**97 * (0.8 + 0.2 * 0.9) ** 3)
    with pytest.raises(fb.DataError, match="limit for exact inference"):
        engine.compute_posterior(Evidence(1, {}), "effect", posterior)
