import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastbn._native.sequences import SequenceSampler, SparseFactorIndex, compare_ids

STREAMS = np.array([1, 2], np.uint64)


@given(st.sampled_from("bhiq"), st.integers(0, 700), st.integers(1, 200), st.booleans())
def test_ids_are_compared_as_numpy_does(dtype, row_count, lag, is_sorted):
    limits = np.iinfo(dtype)
    ids = np.random.default_rng(row_count).choice(
        np.array([limits.min, 0, 1, limits.max], dtype), row_count
    )
    ids = np.sort(ids) if is_sorted else ids
    transition, initial, change_count, has_decrease = compare_ids(ids, lag)
    changed = ids[lag:] != ids[:-lag]
    assert_array_equal(transition, -changed.astype(int))
    assert_array_equal(initial, changed - 1)
    assert (change_count, has_decrease) == (changed.sum(), (ids[lag:] < ids[:-lag]).any())


@pytest.mark.parametrize("size", [1, 2, 9, 127, 300])
def test_deterministic_transitions(size):
    """A cyclic counter, and a value that adds it to its own value at lag 2."""
    states, values = np.empty(900, np.int8 if size < 128 else np.int32), np.empty(900)
    counter_factor = np.roll(np.eye(size), 1, axis=1).cumsum(axis=1)
    sum_factor = np.column_stack([np.arange(size), np.ones(size), np.zeros(size)])
    factors = [
        ((np.ones((1, size)), []), (counter_factor, [(0, 1)])),
        ((np.zeros((1, 2)), []), (sum_factor, [(0, 0), (1, 2)])),
    ]
    sampler = SequenceSampler([states, values], [size, 0], factors, STREAMS)
    sampler.sample_steps(0, 123, 0, 450)
    sampler.sample_steps(123, 900, 0, 450)
    expected = np.arange(450) % size
    assert_array_equal(states, np.tile(expected, 2))
    sums = (expected * (np.arange(450) > 1)).reshape(-1, 2).cumsum(axis=0).ravel()
    assert_array_equal(values, np.tile(sums, 2))
    with pytest.raises(IndexError, match="lagged rows"):
        sampler.sample_steps(1, 5, 10, 450)


def test_states_are_sampled_with_their_probabilities():
    probabilities = np.arange(21) % 3 / 21
    factor, states = (
        (probabilities.cumsum()[None] / probabilities.cumsum()[-1], []),
        np.empty(200_000, np.int8),
    )
    SequenceSampler([states], [21], [(factor, factor)], STREAMS).sample_steps(0, len(states), 0, 1)
    assert_allclose(np.bincount(states) / len(states), probabilities, rtol=0.05)


def test_a_sparse_factor():
    """0 leads to 5, 5 to 200, and any other state to a uniform one."""
    sparse_index = SparseFactorIndex(
        np.array([[0, 1], [5, 0]]), np.array([0, 2, 4, 5]), np.array([0, 200, 0, 5, 0]), 201
    )
    transition = (np.array([[0.0], [1], [0], [1], [1]]), [(0, 1)], sparse_index)
    states = np.empty(20_000, np.int32)
    SequenceSampler([states], [201], [((np.ones((1, 201)), []), transition)], STREAMS).sample_steps(
        0, len(states), 0, 4
    )
    assert (states.reshape(-1, 4)[:, :3] == [0, 5, 200]).all()
    assert_array_equal(np.unique(states[3::4]), np.arange(201))
    with pytest.raises(ValueError, match="index in keys"):
        SparseFactorIndex(np.array([[0, 1]]))


@pytest.mark.parametrize("parents", [[(0, 0)], [(1, 1)], [(0, 1), (0, 2)]])
def test_a_factor_must_match_its_parents(parents):
    factors = [((np.ones((1, 2)), []), (np.ones((2, 2)), parents))]
    with pytest.raises((IndexError, ValueError)):
        SequenceSampler([np.empty(4, np.int8)], [2], factors, STREAMS)
