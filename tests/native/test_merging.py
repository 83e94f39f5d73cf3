"""The laws of `+` and `*`: any split of the rows, in any order, gives the same total."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from fastbn._native import columns

STRUCTURE = fb.Structure("[a][b|a][c|b:a][x|a][y|x:b:c]", continuous=["x", "y"])
PRIORS = [fb.BDeu(3), fb.BGe()]
seeds = st.integers(0, 2**32 - 1)


def generate_rows(generator, rows):
    def generate_labels(choices):
        samples = generator.choice(choices, rows, p=generator.dirichlet(np.full(len(choices), 0.5)))
        return np.ma.array(samples, mask=generator.random(rows) < 0.1)

    x = np.where(generator.random(rows) < 0.1, np.nan, generator.normal(1e6, 1, rows))
    discrete = {
        "a": generate_labels([3, 0, 9]),
        "b": generate_labels([-5, 2**40, 7, 1]),
        "c": generate_labels(range(6)),
    }
    return {**discrete, "x": x, "y": generator.normal(size=rows)}


def take_rows(data, rows):
    return {name: column[rows] for name, column in data.items()}


def assert_same_fit(actual, expected):
    assert actual.states == expected.states
    actual, expected = (fb.estimate(x, prior=PRIORS) for x in (actual, expected))
    for node in STRUCTURE.nodes:
        assert_allclose(actual[node].counts, expected[node].counts, rtol=1e-12)
        for field in ["coefficients", "variance"] if node in "xy" else ["table"]:
            assert_allclose(
                getattr(actual[node], field), getattr(expected[node], field), 1e-7, 1e-8
            )


@given(seeds, st.integers(30, 300), st.integers(1, 9), st.sampled_from([2**22, 30, 100]))
def test_any_split_in_any_order_gives_the_same_total(seed, rows, partition_count, min_sparse_cells):
    generator = np.random.default_rng(seed)
    data = generate_rows(generator, rows)
    unsplit = fb.summarize(STRUCTURE, data)
    expected = fb.estimate(unsplit, prior=PRIORS)
    partition_indices = generator.integers(partition_count, size=rows)
    with pytest.MonkeyPatch.context() as patch:
        # A low limit makes tables switch between dense and sparse as their labels change.
        patch.setattr(columns, "MIN_SPARSE_CELLS", min_sparse_cells)
        summaries = [
            fb.summarize(STRUCTURE, take_rows(data, partition_indices == n))
            for n in range(partition_count)
        ]
        total = sum(pickle.loads(pickle.dumps(summary)) for summary in summaries)
        assert_same_fit(total, sum(reversed(summaries)))
        actual, score = fb.estimate(total, prior=PRIORS), fb.score(total, PRIORS)
    assert total.rows == rows
    assert total.states == unsplit.states
    assert score == pytest.approx(fb.score(unsplit, PRIORS), rel=1e-9)
    for node in STRUCTURE.nodes:
        assert_array_equal(actual[node].counts, expected[node].counts)
    assert_allclose(actual["c"].table, expected["c"].table, rtol=1e-12)
    assert_allclose(actual["y"].coefficients, expected["y"].coefficients, rtol=1e-7, atol=1e-8)


@given(seeds, st.sampled_from([0, 0.25, 0.9, 3]), st.sampled_from([2**22, 30]))
def test_a_multiple_is_a_weight(seed, factor, min_sparse_cells):
    data, old = generate_rows(np.random.default_rng(seed), 200), np.arange(200) < 120
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "MIN_SPARSE_CELLS", min_sparse_cells)
        earlier, later = (fb.summarize(STRUCTURE, take_rows(data, rows)) for rows in (old, ~old))
        total = np.float64(factor) * earlier + later
        assert_same_fit(total, fb.summarize(STRUCTURE, data, weights=np.where(old, factor, 1)))
    assert total.rows == 200
