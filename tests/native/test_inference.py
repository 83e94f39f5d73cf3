"""The engine against brute force, on small random networks of every type."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from fastbn._native.columns import InvalidBatchError
from fastbn._native.inference import Model, Solver
from fastbn.inference.compiled import compile_network
from fastbn.inference.engine import Evidence, allocate_columns, create_random_streams
from fastbn.inference.exact import ExactEngine
from fastbn.inference.ordering import compute_elimination_order
from fastbn.nodes.factors import build_dense_factor
from fastbn.statistics.moments import MomentArray
from tests.inference.brute_force import Posterior, generate_network, generate_rows, iter_rows

NODE_COUNTS = {"discrete": (6, 0), "gaussian": (0, 6), "mixed": (3, 4)}
each_network_type = pytest.mark.parametrize("network_type", NODE_COUNTS)
few_examples = settings(max_examples=12)
seeds = st.integers(0, 10**6)


def generate_problem(network_type, seed, row_count=6, zeros=0.15):
    network = generate_network(seed, *NODE_COUNTS[network_type], zeros=zeros * (seed % 2))
    return network, generate_rows(network, row_count, (0.15, 0.4, 0.7)[seed % 3], seed)


def build_evidence(network, columns):
    states = network.parameters.states
    coded = {x: np.nan_to_num(columns[x], nan=-1).astype(np.int8) for x in columns if x in states}
    return Evidence(len(next(iter(columns.values()))), {**columns, **coded})


def drop_node(observed, node):
    return {name: cell for name, cell in observed.items() if name != node}


@each_network_type
@few_examples
@given(seeds)
def test_log_likelihood_and_its_terms(network_type, seed):
    network, columns = generate_problem(network_type, seed)
    totals, terms = network.log_likelihood(columns), network.log_likelihood(columns, by_node=True)
    assert [*terms] == [*network]
    assert_allclose(sum(terms.values()), totals, atol=1e-9)
    for row, observed in enumerate(iter_rows(columns)):
        assert_allclose(totals[row], Posterior(network, observed).log_likelihood, atol=1e-9)
        if row == 0 and np.isfinite(totals[row]):
            earlier, total = {}, 0
            for node in network.structure.order:
                earlier |= {node: observed[node]} if node in observed else {}
                total += terms[node][row]
                assert_allclose(total, Posterior(network, earlier).log_likelihood, atol=1e-9)


@each_network_type
@few_examples
@given(seeds)
def test_predictions(network_type, seed):
    network, columns = generate_problem(network_type, seed, row_count=3)
    for node in [*network][seed % 2 :: 2]:
        expected = np.array(
            [Posterior(network, drop_node(x, node)).get_marginal(node) for x in iter_rows(columns)]
        )
        actual, points = network.predict_proba(columns, node), network.predict(columns, node)
        if network.structure.is_continuous(node):
            assert_allclose(np.column_stack(actual), expected, atol=1e-9)
            assert_allclose(points, expected[:, 0], atol=1e-9)
        else:
            assert_allclose(actual, expected, atol=1e-12)
            assert points.tolist() == [None if np.isnan(p[0]) else p.argmax() for p in expected]
        assert_allclose(
            network.query(node, drop_node(next(iter_rows(columns)), node)), expected[0], atol=1e-9
        )


@each_network_type
@few_examples
@given(seeds)
def test_imputation(network_type, seed):
    network, columns = generate_problem(network_type, seed)
    engine = compile_network(network.parameters).engine
    imputed = allocate_columns(engine.state_counts, 6)
    engine.impute_rows(build_evidence(network, columns), [*imputed.values()])
    for row, observed in enumerate(iter_rows(columns)):
        posterior = Posterior(network, observed)
        for node in network:
            marginal = posterior.get_marginal(node)
            if node in posterior.states:
                marginal = [-1 if np.isnan(marginal).any() else marginal.argmax()]
            assert_allclose(imputed[node][row], observed.get(node, marginal[0]), atol=1e-9)


def compute_expected_products(network, node, posteriors, weights):
    """Return, for each cell, the expected products of (1, the continuous members)."""
    family = (*network[node].parents, node)
    states, continuous = network.parameters.states, network.structure.continuous
    values = [continuous.index(name) for name in family if name not in states]
    shape = [len(states[name]) for name in family if name in states]
    products = np.zeros((*shape, len(values) + 1, len(values) + 1))
    for (observed, posterior), weight in zip(posteriors, weights, strict=True):
        if observed.keys() >= {*family}:
            continue
        for index, codes in enumerate(posterior.codes):
            mean = np.append(1, posterior.means[index][values])
            outer_product = np.outer(mean, mean)
            outer_product[1:, 1:] += posterior.covariances[index][np.ix_(values, values)]
            cell = tuple(codes[name] for name in family if name in states)
            products[cell] += weight * posterior.weights[index] * outer_product
    return products.reshape(-1, *products.shape[-2:])


@each_network_type
@pytest.mark.parametrize("scale", [1, 1e-120], ids=["linear space", "log space"])
@few_examples
@given(seed=seeds)
def test_expected_statistics_under_unnormalised_tables(network_type, scale, seed):
    network, columns = generate_problem(network_type, seed, row_count=5, zeros=0)
    generator = np.random.default_rng(seed)
    weights = generator.integers(4, size=5) / 2
    tables = {x: network[x].table for x in network.parameters.states}
    tables = {
        x: scale * table * generator.uniform(0.2, 1, table.shape) for x, table in tables.items()
    }
    factors = compile_network(network.parameters).factors | {
        x: build_dense_factor(tables[x]) for x in tables
    }
    engine = ExactEngine({x: network[x].parents for x in network.structure.order}, factors)
    totals, cells = engine.compute_expected_cells(build_evidence(network, columns), weights)

    posteriors = [
        (observed, Posterior(network, observed, tables)) for observed in iter_rows(columns)
    ]
    expected = np.array([posterior.log_likelihood for _, posterior in posteriors])
    assert_allclose(totals[weights > 0], expected[weights > 0], atol=1e-9)
    for node in network:
        products = compute_expected_products(network, node, posteriors, weights)
        if node in tables:
            assert_allclose(cells[node], products.ravel(), atol=1e-12)
            continue
        moments = MomentArray(cells[node].reshape(len(products), -1), products.shape[1] - 1)
        means = np.column_stack([np.ones(len(products)), moments.mean])
        actual = np.einsum("c,ci,cj->cij", moments.weight, means, means)
        actual[:, 1:, 1:] += moments.factor.mT @ moments.factor
        assert_allclose(actual, products, atol=1e-9)


@each_network_type
@pytest.mark.parametrize("seed", range(3))
def test_draws_follow_the_joint_posterior(network_type, seed):
    network, row_count = generate_network(seed, *NODE_COUNTS[network_type]), 20_000
    engine = compile_network(network.parameters).engine
    observed = next(iter_rows(generate_rows(network, 1, 0.6, seed)))
    columns = {node: np.full(row_count, observed.get(node, np.nan)) for node in network}
    totals, samples = engine.sample_posterior(
        build_evidence(network, columns), create_random_streams(seed, len(network)), 0
    )
    posterior = Posterior(network, observed)
    assert_allclose(totals, posterior.log_likelihood)
    assert_distributed_as(posterior, samples, row_count)

    tail = build_evidence(network, {node: column[:9] for node, column in columns.items()})
    for node, column in engine.sample_posterior(
        tail, create_random_streams(seed, len(network)), 301
    )[1].items():
        assert_array_equal(column, samples[node][301:310])


@each_network_type
@pytest.mark.parametrize("seed", range(3))
def test_samples_follow_the_network(network_type, seed):
    network, row_count = generate_network(seed, *NODE_COUNTS[network_type], zeros=0.2), 50_001
    engine = compile_network(network.parameters).engine
    samples, later = (
        allocate_columns(engine.state_counts, row_count),
        allocate_columns(engine.state_counts, 600),
    )
    engine.sample_rows(create_random_streams(seed, len(network)), 0, [*samples.values()])
    assert_distributed_as(Posterior(network, {}), samples, row_count)
    engine.sample_rows(create_random_streams(seed, len(network)), 77, [*later.values()])
    for node in network:
        assert_array_equal(later[node], samples[node][77:677])


def assert_distributed_as(posterior, samples, row_count):
    """Assert that each discrete completion has its expected frequency, mean and covariance."""
    values = np.array([samples[node] for node in posterior.continuous]).reshape(-1, row_count)
    for index, codes in enumerate(posterior.codes):
        is_selected = np.all(
            [np.ones(row_count), *(samples[x] == code for x, code in codes.items())], axis=0
        )
        count, expected = is_selected.sum(), row_count * posterior.weights[index]
        assert abs(count - expected) <= 5 * expected**0.5 + 2 * (expected > 0)
        if len(values) and count > 500:
            residuals = values[:, is_selected] - posterior.means[index][:, None]
            scale = np.abs(np.diag(posterior.covariances[index])) ** 0.5 + 1e-6
            assert (np.abs(residuals.mean(axis=1)) < 5 * scale / count**0.5).all()
            error = np.abs(residuals @ residuals.T / count - posterior.covariances[index])
            assert (error < 7 * np.outer(scale, scale) / count**0.5).all()


@pytest.mark.parametrize("seed", range(3))
def test_cliques_with_outer_axes(seed):
    generator = np.random.default_rng(seed)
    sizes = dict(zip("abcde", generator.permutation([2, 3, 4, 7, 150]).tolist(), strict=True))
    graph = {"a": "", "b": "a", "c": "ba", "d": "acb", "e": "db"}
    tables = {
        node: generator.dirichlet(np.ones(sizes[node]), [sizes[parent] for parent in parents])
        for node, parents in graph.items()
    }
    network = fb.Network.from_tables({node: [*graph[node]] for node in graph}, tables)
    for node in "abcd":
        joint = np.einsum(f"a,ab,bac,acbd,db->{node}", *[*tables.values()][:4], tables["e"][..., 1])
        assert_allclose(network.query(node, {"e": 1}), joint / joint.sum())


@few_examples
@given(seeds)
def test_joint_tables_score_complete_rows(seed):
    network = generate_network(seed, 40, 0, zeros=0.002, max_states=5)
    columns = generate_rows(network, 600, 0, seed)
    codes = build_evidence(network, columns).columns
    cells = [network[x].table[*map(codes.get, (*network[x].parents, x))] for x in network]
    complete = network.log_likelihood(fb.Coded(codes))
    assert_allclose(np.exp(complete), np.prod(cells, axis=0), rtol=1e-12)
    codes["n7"][300] = -1
    incomplete = network.log_likelihood(fb.Coded(codes))
    assert_array_equal(np.delete(incomplete, 300), np.delete(complete, 300))
    assert_allclose(incomplete[300], network.log_likelihood(columns, unobserved="n7")[300])
    codes["n7"][599] = 5
    with pytest.raises(fb.DataError, match="'n7' has 5 in row 599"):
        network.log_likelihood(fb.Coded(codes))


@few_examples
@given(seeds)
def test_gaussian_rows_are_scored_in_place_to_the_same_bits(seed):
    network = generate_network(seed, 0, 9)
    columns = generate_rows(network, 1100, 0, seed)
    complete = network.log_likelihood(columns)
    for row in (0, 255, 700, 1099):
        observed = {node: cells[row] for node, cells in columns.items()}
        assert_allclose(complete[row], Posterior(network, observed).log_likelihood)
    columns["n7"][[0, 511]] = np.nan
    incomplete = network.log_likelihood(columns)
    assert_array_equal(np.delete(incomplete, [0, 511]), np.delete(complete, [0, 511]))
    assert_allclose(incomplete[511], network.log_likelihood(columns, unobserved="n7")[511])
    columns["n3"][600] = -np.inf
    with pytest.raises(fb.DataError, match="'n3' has -inf in row 600"):
        network.log_likelihood(columns)


@pytest.mark.parametrize("seed", range(4))
def test_predictions_from_an_observed_markov_blanket(seed):
    """Few values are missing, so most rows need no plan. They span two blocks."""
    network = generate_network(seed, 6, 0, zeros=0.15 * (seed % 2))
    columns = generate_rows(network, 300, 0.05, seed)
    rows = [*iter_rows(columns)]
    for node in network:
        actual = network.predict_proba(columns, node)
        for row in range(250, 262):
            evidence = drop_node(rows[row], node)
            joints = np.exp(
                [
                    Posterior(network, evidence | {node: code}).log_likelihood
                    for code in range(actual.shape[1])
                ]
            )
            assert_allclose(actual[row], joints / joints.sum() if joints.any() else np.nan)


def test_scores_are_independent_of_block_and_dtype():
    network = generate_network(5, 70, 70, max_states=3)
    columns = generate_rows(network, 700, 0.01, 0)
    columns = {node: column.astype(np.float32).astype(float) for node, column in columns.items()}
    engine, expected = compile_network(network.parameters).engine, network.log_likelihood(columns)
    evidence_columns = build_evidence(network, columns).columns
    retyped = {
        x: y.astype(np.int32 if y.itemsize == 1 else np.float32)
        for x, y in evidence_columns.items()
    }
    for start, stop in [(0, 1), (255, 258), (300, 700)]:
        actual = np.empty(stop - start)
        engine.score_rows(
            Evidence(len(actual), {x: y[start:stop] for x, y in retyped.items()}), actual
        )
        assert_array_equal(actual, expected[start:stop])


def test_plans_are_reused_until_the_model_shape_changes():
    def build_model(table):
        return Model([(len(table), [0], [], build_dense_factor(np.array(table)))])

    solver, totals, missing_columns = Solver(), np.empty(2), [np.full(2, -1, np.int8)]
    for table in ([0.5, 0.5], [0.1, 0.3], [0.2, 0.2, 0.6]):
        assert_allclose(
            solver.compute_expected_cells(build_model(table), missing_columns, totals, None),
            2 * np.divide(table, sum(table)),
        )
        assert solver.plan_count == 1


@pytest.mark.parametrize(
    "column", [np.int8([0, 2]), np.int8([-2, 0]), np.uint8([0, 255]), np.int32([0, 2**30])]
)
def test_an_out_of_range_code_is_rejected(column):
    with pytest.raises(InvalidBatchError):
        Solver().score_rows(
            Model([(2, [0], [], build_dense_factor(np.ones(2) / 2))]), [column], np.empty(2)
        )


@pytest.mark.parametrize(
    "node", [(3, [0], []), (2, [1], []), (2, [0, 0], []), (2, [], [0]), (0, [0], [])]
)
def test_a_malformed_model_is_rejected(node):
    with pytest.raises(ValueError, match="family"):
        Model([(*node, build_dense_factor(np.ones(2) / 2))])


def test_a_long_loop_is_eliminated_in_small_tables():
    sizes = dict.fromkeys(range(200), 3)
    scopes = [(node, (node + 1) % 200) for node in sizes]
    assert sorted(compute_elimination_order(scopes, sizes, 200 * 27)) == [*sizes]
    assert sorted(compute_elimination_order(scopes, sizes, 200 * 27, retained=[0, 7])) == [
        *sizes.keys() - {0, 7}
    ]
    assert compute_elimination_order(scopes, sizes, 100 * 27) is None
