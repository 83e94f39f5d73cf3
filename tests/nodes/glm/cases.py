"""Rows and structures that the tests of GLM nodes share."""

import numpy as np
import pandas as pd
from scipy.special import expit

import fastbn as fb

PARENTS = ["a", "x", "many", "z"]
NODE_TYPES = {"y": fb.Logistic(), "s": fb.Logistic(), "k": fb.Poisson(), "b": fb.Binomial("n")}
STRUCTURE = fb.Structure(
    dict.fromkeys(NODE_TYPES, PARENTS), continuous=["x", "z"], nodes=NODE_TYPES
)


def sample_frame(row_count, seed=0):
    random = np.random.default_rng(seed)
    a, many = random.integers(3, size=row_count), random.integers(7, size=row_count)
    x, z, n = (
        random.normal(size=row_count),
        random.normal(2, 3, row_count),
        random.integers(0, 9, row_count),
    )
    eta = 0.8 * x - 0.1 * z + 0.5 * (a == 1) + 0.1 * many - 0.3
    return pd.DataFrame(
        {
            "a": np.array(["p", "q", "r"])[a],
            "many": many,
            "x": x,
            "z": z,
            "n": n,
            "y": random.random(row_count) < expit(eta),
            "s": (np.outer(eta, [0, 1, -1]) + random.gumbel(size=(row_count, 3))).argmax(axis=1),
            "k": random.poisson(np.exp(eta)),
            "b": random.binomial(n, expit(eta)),
        }
    )


def build_structure(node_type, *continuous, discrete=(), **options):
    graph = {"y": [*continuous, *discrete]}
    return fb.Structure(graph, continuous=continuous, nodes={"y": node_type}, **options)


def assert_same_terms(first, second, nodes=NODE_TYPES, rtol=1e-8):
    for node in nodes:
        for name in ("term_values", "standard_errors"):
            actual, expected = getattr(first[node], name), getattr(second[node], name)
            np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol / 100)
