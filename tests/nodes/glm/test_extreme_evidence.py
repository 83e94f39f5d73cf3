"""Posteriors in which one term is many orders of magnitude larger than the others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb

NETWORK = fb.Network.from_tables(
    fb.Structure(
        {"calls": ["a", "x"], "late": ["b", "x"], "sold": ["a", "x"]},
        continuous=["x"],
        nodes={"calls": fb.Poisson(), "late": fb.Logistic(), "sold": fb.Binomial(9)},
    ),
    {
        "a": [0.2, 0.3, 0.5],
        "b": [0.4, 0.6],
        "x": (0, [], 1),
        "calls": (0, [-0.1, 0.2, 0.5]),
        "late": ([0], [[np.log(3), 0]]),
        "sold": (0, [0.3, -0.3, 2]),
    },
)


@pytest.mark.parametrize("x", [100, 1399, 9999])
def test_an_outlying_parent_selects_the_smallest_mean(x):
    given = {"x": x, "calls": 3, "late": 1}
    assert_allclose(NETWORK.query("a", given), [0, 1, 0])
    assert_allclose(NETWORK.query("b", given), np.array([0.4 / 2, 0.6 * 3 / 4]) / 0.65)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("exponent", [2, 4, 8, 12, 17, 100, 200, 308])
def test_a_posterior_sums_to_one_or_is_nan(exponent, sign):
    for counts in ({"calls": 0}, {"calls": 10**15}, {"sold": 4}, {"calls": 3, "sold": 9}):
        for target in ("a", "b", "late"):
            posterior = NETWORK.query(target, {"x": sign * 10.0**exponent, **counts})
            assert np.isnan(posterior).all() or posterior.sum() == pytest.approx(1, abs=1e-12)
