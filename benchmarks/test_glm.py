"""GLM nodes compared with scikit-learn, which is given its dummy columns ready made."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import fastbn as fb
from benchmarks.timing import TimedCall

CASES = {
    "logistic": (2_000_000, 8, [], 2),
    "logistic_small": (1000, 8, [], 2),
    "logistic_mixed": (2_000_000, 4, [2, 3, 4, 5], 2),
    "logistic_100_states": (200_000, 4, [100], 2),
    "logistic_40_parents": (200_000, 40, [], 2),
    "softmax": (500_000, 8, [], 4),
    "poisson": (2_000_000, 8, [], 0),
}


def generate_problem(rows, measured, sizes, states):
    """A structure, its rows, and the matrix of its terms. No states stands for a count."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({f"x{index}": random.normal(size=rows) for index in range(measured)})
    continuous = [*frame]
    for index, size in enumerate(sizes):
        frame[f"d{index}"] = pd.Categorical.from_codes(
            random.integers(size, size=rows), range(size)
        )
    matrix = np.ascontiguousarray(pd.get_dummies(frame, drop_first=True, dtype=float))
    eta = matrix @ random.normal(0, 0.4, (matrix.shape[1], max(states, 1)))
    nodes = {"y": fb.Logistic() if states else fb.Poisson()}
    structure = fb.Structure({"y": [*frame]}, continuous=continuous, nodes=nodes)
    if states:
        frame["y"] = (eta + random.gumbel(size=eta.shape)).argmax(axis=1)
    else:
        frame["y"] = random.poisson(np.exp(eta[:, 0]))
    return structure, frame, matrix


@pytest.mark.parametrize("name", CASES)
def test_fit(compare_times, name):
    structure, frame, matrix = generate_problem(*CASES[name])
    labels = frame["y"].to_numpy()

    def fit_baseline(solver):
        if name == "poisson":
            return PoissonRegressor(alpha=0, solver=solver).fit(matrix, labels)
        return LogisticRegression(alpha=0, solver=solver).fit(matrix, labels)

    solvers = {
        f"scikit-learn {solver}": TimedCall(partial(fit_baseline, solver))
        for solver in ("lbfgs", "newton-cholesky")
    }
    expected = solvers["scikit-learn newton-cholesky"]().coef_
    expected = expected[1:] - expected[0] if name == "softmax" else expected
    np.testing.assert_allclose(fb.fit(structure, frame)["y"].coefficients, expected, atol=0.03)
    result = compare_times(lambda: fb.fit(structure, frame), solvers)
    target = {"logistic": 3, "logistic_small": 2}.get(name)
    result.report_speedup(target, min(solvers, key=result.seconds.get))


@pytest.mark.parametrize("query", ["predict", "predict_proba", "log_likelihood"])
def test_query(compare_times, query):
    """The log-likelihood also includes the parents' densities, which scikit-learn does not."""
    structure, frame, matrix = generate_problem(*CASES["logistic"])
    network = fb.fit(structure, frame)
    model = LogisticRegression(alpha=0).fit(matrix[:1000], frame["y"][:1000])
    expected = expit(network["y"].intercept + matrix @ network["y"].coefficients[0])
    np.testing.assert_allclose(network.predict_proba(frame, "y")[:, 1], expected)
    np.testing.assert_array_equal(network.predict(frame, "y"), expected > 0.5)
    assert network.log_likelihood(frame).sum() == pytest.approx(
        fb.score(network.statistics, "loglik")
    )
    run_fastbn, run_baseline = {
        "predict": (lambda: network.predict(frame, "y"), model.predict),
        "predict_proba": (lambda: network.predict_proba(frame, "y"), model.predict_proba),
        "log_likelihood": (lambda: network.log_likelihood(frame), model.predict_log_proba),
    }[query]
    result = compare_times(run_fastbn, {"scikit-learn": lambda: run_baseline(matrix)})
    result.report_time_ratio(0.5, "scikit-learn")
