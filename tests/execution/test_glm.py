"""GLM fits and MCMC, with one job on the cluster for each pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from tests.nodes.glm.cases import assert_same_terms, sample_frame

NODE_TYPES = {"s": fb.Logistic(), "k": fb.Poisson(), "b": fb.Binomial("n")}
STRUCTURE = fb.Structure(dict.fromkeys(NODE_TYPES, ("a", "x")), continuous=["x"], nodes=NODE_TYPES)
FRAME = sample_frame(600).sort_values("a", ascending=False, ignore_index=True)


def test_fit_equals_the_local_fit(distribute):
    frame = FRAME.assign(w=[1, 2, 0] * 200, intervened=["k", None, None, None] * 150)
    frame.loc[::7, "x"] = None
    options = {"weights": "w", "interventions": "intervened", "prior": fb.Normal(0, 9)}
    actual, expected = (
        fb.fit(STRUCTURE, data, **options) for data in (distribute(frame, 2), frame)
    )
    assert_same_terms(actual, expected, NODE_TYPES)
    assert actual.report.rows == expected.report.rows


def test_mcmc_equals_the_local_draws(distribute):
    structure = fb.Structure({"k": ["x"]}, continuous=["x"], nodes={"k": fb.Poisson()})
    method = fb.MCMC(300, seed=0)
    actual, expected = (
        fb.fit(structure, x, method=method)["k"] for x in (distribute(FRAME, 2), FRAME)
    )
    assert_allclose(actual.posterior.draws, expected.posterior.draws, atol=1e-8)


def test_an_invalid_count_is_rejected_on_a_worker(distribute):
    frame = FRAME.assign(k=np.where(FRAME.index == 500, -1, FRAME.k))
    with pytest.raises(fb.DataError, match="'k' has -1 in row"):
        fb.fit(STRUCTURE, distribute(frame, 2))
