"""Markov chains, compared with the table of the same pairs given as two columns."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastbn as fb

STEPS = 10**8
CHAIN = fb.Structure({"x": [fb.Lag("x")]})
PAIRS = fb.Structure("[before][x|before]")


@cache
def generate_steps(states):
    block = np.random.default_rng(0).integers(states, size=STEPS // 100 + 1, dtype=np.int8)
    return np.resize(block, STEPS)


@pytest.mark.parametrize("states", [3, 20])
def test_one_sequence(compare_times, states):
    x = generate_steps(states)
    pairs = {"before": x[:-1].copy(), "x": x[1:].copy()}
    assert_array_equal(fb.fit(CHAIN, {"x": x})["x"].counts, fb.fit(PAIRS, pairs)["x"].counts)
    result = compare_times(
        lambda: fb.fit(CHAIN, {"x": x}), {"two columns": lambda: fb.fit(PAIRS, pairs)}
    )
    result.report_time_ratio(3, "two columns")


@pytest.mark.parametrize("ids", ["int32", "int64"])
@pytest.mark.parametrize("states", [3, 20])
def test_sequences_of_ten(compare_times, states, ids):
    x = generate_steps(states)
    rows = {"x": x, "id": np.arange(STEPS // 10, dtype=ids).repeat(10)}
    pairs = {"before": x.reshape(-1, 10)[:, :-1].ravel(), "x": x.reshape(-1, 10)[:, 1:].ravel()}

    def run_fastbn():
        return fb.fit(CHAIN, rows, sequence="id")

    assert_array_equal(run_fastbn()["x"].counts, fb.fit(PAIRS, pairs)["x"].counts)
    compare_times(run_fastbn, {"two columns": lambda: fb.fit(PAIRS, pairs)}).report_time_ratio(
        3, "two columns"
    )
