"""A table to write in each format, and its comparison with the writer's own read."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import fastbn as fb

ROW_COUNT = 400
random = np.random.default_rng(7)
TABLE = pa.table(
    {
        "label": pa.array(
            random.choice(["north", "a b/é%=", "2020-01-01", "x" * 40], ROW_COUNT),
            mask=random.random(ROW_COUNT) < 0.1,
        ),
        "group": random.integers(3, size=ROW_COUNT),
        "flag": random.random(ROW_COUNT) < 0.5,
        "id": [f"id{row}" for row in range(ROW_COUNT)],
        "value": random.normal(size=ROW_COUNT).round(6),
    }
)


def get_counts(node):
    return {x: count for x, count in zip(node.states, node.counts.tolist(), strict=True) if count}


def assert_same_rows(data, expected_table):
    """Compare each column's counts, and the means by group, with those of `expected_table`."""
    expected = pa.table(expected_table).to_pydict()
    structure = fb.Structure("[label][group][flag][value|group]", continuous=["value"])
    network = fb.fit(structure, data, threads=2)
    assert network.report.rows_read == len(expected["value"]) > 0
    for name in ("label", "group", "flag"):
        assert get_counts(network[name]) == Counter(x for x in expected[name] if x is not None)
    values, groups = np.array(expected["value"]), np.array(expected["group"])
    means = [values[groups == state].mean() for state in network["group"].states]
    assert np.ravel(network["value"].intercept) == pytest.approx(means)
    ids = fb.Structure("[id]", states={"id": TABLE["id"].to_pylist()})
    assert get_counts(fb.fit(ids, data)["id"]) == Counter(expected["id"])
