"""Node types defined outside fastbn are compared through their factors and statistics."""

import numpy as np
import pytest

import fastbn as fb
from tests.contracts.custom_node_types import EqualVariance, NoisyOr


@pytest.mark.parametrize("node_type", [NoisyOr(), EqualVariance()])
def test_p_values_equal_those_of_the_built_in_type(node_type):
    generator = np.random.default_rng(0)

    def sample_rows(strength):
        cause = generator.integers(2, size=4000)
        mean = 0.1 + strength * cause
        if node_type.is_continuous:
            return {"cause": cause, "y": generator.normal(mean)}
        return {"cause": cause, "y": generator.binomial(1, mean)}

    samples = [sample_rows(0.3), sample_rows(0.7)]
    custom = fb.Structure("[cause][y|cause]", nodes={"y": node_type})
    built_in = fb.Structure("[cause][y|cause]", continuous=custom.continuous)
    actual, expected = (
        fb.compare(*(fb.fit(structure, rows) for rows in samples))
        for structure in (custom, built_in)
    )
    assert [(x.node, x.given) for x in actual.significant] == [("y", {"cause": 1})]
    assert [x.p_value for x in actual["y"]] == pytest.approx([x.p_value for x in expected["y"]])
    assert actual.largest == pytest.approx(expected.largest, abs=0.01)
