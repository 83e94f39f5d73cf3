"""Version 1 pooled a Gaussian configuration by its row count, whatever its weight."""

import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from fastbn.learning.estimate import estimate_parameters
from fastbn.nodes.protocol import EstimateOptions

STRUCTURE = fb.Structure({"y": ["a", "x"]}, continuous=["x", "y"])
RANDOM = np.random.default_rng(0)
ROWS = {
    "a": np.repeat([0, 1], [28, 2]),
    "x": RANDOM.normal(size=30),
    "y": RANDOM.normal(size=30),
    "w": np.full(30, 5.0),
}

pytestmark = pytest.mark.filterwarnings("ignore::fastbn.FitWarning")


@pytest.fixture
def pooled():
    statistics = fb.summarize(STRUCTURE, ROWS, weights="w")
    network = fb.Network(estimate_parameters(statistics, EstimateOptions(pool_by_row_count=True)))
    assert network["y"].fit_result.pooled.tolist() == [False, True]
    return network


@pytest.fixture
def version_1_network(pooled, tmp_path):
    """Return `pooled`, loaded from a file that has version 1 and lacks the key."""
    fb.save(pooled, tmp_path / "old.fbn")
    body = (tmp_path / "old.fbn").read_bytes()[:-4]
    key = b',"pool_by_row_count":true'
    assert key in body
    body = body[:8] + struct.pack("<Q", 1) + body[16:].replace(key, b" " * len(key))
    (tmp_path / "old.fbn").write_bytes(body + struct.pack("<I", zlib.crc32(body)))
    return fb.load(tmp_path / "old.fbn")


def test_saving_again_preserves_the_standard_errors(pooled, version_1_network, tmp_path):
    fb.save(version_1_network, tmp_path / "copy.fbn")
    for network in (version_1_network, fb.load(tmp_path / "copy.fbn")):
        assert_array_equal(network["y"].standard_errors, pooled["y"].standard_errors)


def test_an_update_uses_the_current_rule(version_1_network):
    first_rows = {name: column[:28] for name, column in ROWS.items()}
    actual = version_1_network.update(first_rows, weights="w")
    expected = fb.fit(STRUCTURE, [ROWS, first_rows], weights="w")
    assert_allclose(actual["y"].coefficients, expected["y"].coefficients)


def test_a_new_fit_does_not_write_the_key(tmp_path):
    fb.save(fb.fit(STRUCTURE, ROWS, weights="w"), tmp_path / "new.fbn")
    assert b"pool_by_row_count" not in (tmp_path / "new.fbn").read_bytes()
