"""Fields that are created on first use."""

import pickle
from copy import copy, deepcopy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb


@pytest.mark.parametrize(
    "duplicate", [lambda x: x, copy, deepcopy, replace, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_gaussian_node_has_its_own_diagnostics_after_a_copy(duplicate):
    rows = np.random.default_rng(0).normal(size=(50, 3)) * [1, 10, 100]
    network = fb.fit(fb.Structure("[a][b][c]", continuous=True), rows)
    for node, column in zip("abc", rows.T, strict=True):
        distribution = duplicate(network[node])
        assert_allclose(distribution.standard_errors, [column.std() / 50**0.5])
        assert distribution.counts == 50
        assert not distribution.floors.flags.writeable
