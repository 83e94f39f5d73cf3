"""Many integer labels, which are merged and sorted as arrays."""

import numpy as np
import pytest

import fastbn as fb


@pytest.mark.filterwarnings("ignore:.*numeric states")
@pytest.mark.parametrize("offset", [-500, 2**63 - 500], ids=["int64", "beyond int64"])
def test_summands_with_overlapping_labels_add_by_label(offset):
    generator = np.random.default_rng(0)
    parts = [generator.integers(low, low + 600, 800).tolist() for low in (300, 0)]
    columns = [
        np.array([offset + x for x in part], "uint64" if offset > 0 else None) for part in parts
    ]
    left, right = (fb.summarize("[x]", {"x": column}) for column in columns)
    states, counts = np.unique(np.concatenate(columns), return_counts=True)
    node = fb.estimate(left + right)["x"]
    assert node.states == tuple(states.tolist())
    np.testing.assert_array_equal(node.counts, counts)
