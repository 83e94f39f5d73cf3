"""Sampling rows from a network."""

from datetime import date
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import fastbn as fb
from tests import reference
from tests.inference.brute_force import generate_network


def test_a_sample_is_independent_of_threads_and_batches():
    network = generate_network(2, 30, 10)
    table = network.sample(250_001, seed=4, threads=1)
    assert table.column_names == [*network]
    assert table.equals(network.sample(250_001, seed=4, threads=3))
    batches = [*network.sample_batches(250_001, seed=4, batch_rows=77_777, threads=2)]
    assert [len(batch) for batch in batches] == [77_777] * 3 + [16_670]
    assert table.equals(pa.Table.from_batches(batches))
    assert table[:100].equals(network.sample(100, seed=4))
    assert not table[:100].equals(network.sample(100, seed=5))
    assert not network.sample(100).equals(network.sample(100))


def test_batches_are_sampled_lazily():
    network = generate_network(2, 3, 1)
    first = next(network.sample_batches(10**15, seed=1, batch_rows=5))
    assert first.to_pydict() == network.sample(5, seed=1).to_pydict()


@pytest.mark.parametrize("name", ["alarm", "ecoli70", "mixed"])
def test_fitting_a_sample_recovers_the_parameters(name):
    source = generate_network(11, 3, 5) if name == "mixed" else reference.read_network(name)
    fitted = fb.fit(source.structure, source.sample(200_000, seed=0))
    for node in source:
        truth, estimate = source[node], fitted[node]
        if source.structure.is_continuous(node):
            is_frequent = estimate.counts > 100
            errors = np.abs(estimate.term_values - truth.term_values).reshape(
                estimate.standard_errors.shape
            )
            assert (errors < 5 * estimate.standard_errors)[is_frequent].all()
            scaled = np.abs(estimate.variance / truth.variance - 1) * np.sqrt(estimate.counts / 2)
            assert (scaled < 5)[is_frequent].all()
        else:
            expected = truth.table * estimate.counts.sum(axis=-1, keepdims=True)
            assert (
                np.abs(estimate.counts - expected) <= 5 * expected**0.5 + 3 * (expected > 0)
            ).all()


def test_noise_is_normal_and_independent():
    structure = fb.Structure("[a][b]", continuous=True)
    network = fb.Network.from_tables(structure, dict.fromkeys("ab", (0, [], 1)))
    a, b = np.asarray(network.sample(1_000_000, seed=0)).T
    assert stats.kstest(a, "norm").pvalue > 0.001
    assert stats.kstest(np.arctan2(a[::2], a[1::2]), "uniform", (-np.pi, 2 * np.pi)).pvalue > 0.001
    assert 30 < (np.abs(a) > 4).sum() < 100
    series = [a[:-2], a[1:-1], a[2:], b[:-2], a[:-2] ** 2, a[1:-1] ** 2, b[:-2] ** 2]
    for first, second in combinations(series, 2):
        products = (first - first.mean()) * (second - second.mean())
        assert abs(products.mean()) < 4 * stats.sem(products)


@pytest.mark.parametrize(
    "states", [("b", "a"), (404, 200), (True, False), (date(2020, 1, 2), date(2020, 1, 1))]
)
def test_labels_keep_their_type(states):
    network = fb.Network.from_tables(fb.Structure({7: []}, states={7: states}), {7: [0, 1]})
    assert repr(network.sample(2).to_pydict()) == repr({"7": [states[1]] * 2})
    assert network.log_likelihood(network.sample(2)).tolist() == [0, 0]


def test_row_counts_are_validated():
    network = generate_network(0, 2, 1)
    assert network.sample(0).schema == network.sample(1).schema
    assert [len(batch) for batch in network.sample_batches(0)] == [0]
    with pytest.raises(ValueError, match="must not be negative"):
        network.sample(-1)
    with pytest.raises(ValueError, match="batch_rows"):
        network.sample_batches(5, batch_rows=0)
    with pytest.raises(TypeError, match="integer"):
        network.sample(1.5)
