"""Rows with the irregularities of production data, and a comparison with the batch fit."""

import numpy as np
import pandas as pd

import fastbn as fb

STRUCTURE = fb.Structure(
    "[site][code|site][ok|code:site][load.avg|site][delay|load.avg:ok]",
    continuous=["load.avg", "delay"],
)


def make_events(count=3000, seed=0):
    """Return rows with missing values, an unused column, and labels only in the last rows."""
    generator = np.random.default_rng(seed)
    load = generator.normal(1e6, 1, count)
    frame = pd.DataFrame(
        {
            "unused": generator.random(count),
            "site": generator.choice(["north", "south", "Zürich"], count),
            "code": pd.array(generator.choice([200, 404, 1000], count), "Int64"),
            "ok": pd.array(generator.random(count) < 0.7, "boolean"),
            "load.avg": load,
            "delay": 2 * load + generator.normal(0, 1, count),
        }
    )
    frame.loc[count - 20 :, "site"] = "east"
    frame.loc[count - 5 :, "code"] = 99
    frame = frame.mask(generator.random(frame.shape) < 0.05)
    frame["weight"] = generator.integers(0, 5, count) / 2
    frame["intervened"] = pd.array(
        generator.choice(np.array([None, "ok", "delay"]), count), "string"
    )
    return frame


def assert_same_fit(network, batch):
    assert list(network) == list(batch)
    assert network.report.rows_read == batch.report.rows_read
    assert network.report.skipped == batch.report.skipped
    for node in batch:
        actual, expected = network[node], batch[node]
        assert repr(actual.parent_states) == repr(expected.parent_states)
        np.testing.assert_array_equal(actual.counts, expected.counts, strict=True)
        if batch.structure.is_continuous(node):
            np.testing.assert_allclose(actual.coefficients, expected.coefficients, rtol=1e-10)
            np.testing.assert_allclose(actual.variance, expected.variance, rtol=1e-10)
            np.testing.assert_allclose(actual.intercept, expected.intercept, atol=1e-4)  # of 2e6
        else:
            assert repr(actual.states) == repr(expected.states)
            np.testing.assert_array_equal(actual.table, expected.table)
