"""BDe priors from networks that have GLM nodes."""

import numpy as np
import pytest

import fastbn as fb


@pytest.fixture
def rows():
    generator = np.random.default_rng(0)
    sizes = {"a": 2, "b": 3, "c": 2}
    columns = {name: generator.integers(size, size=300) for name, size in sizes.items()}
    return {**columns, "x": generator.normal(size=300)}


def test_logistic_node_with_discrete_parents_gives_its_probabilities(rows):
    prior_network = fb.fit(fb.Structure("[a][b][c|b:a]", nodes={"c": fb.Logistic()}), rows)
    network = fb.fit("[a][b][c|a:b]", rows, prior=fb.BDe(prior_network, 1e12))
    cells = dict(zip("abc", np.indices((2, 3, 2)).reshape(3, -1), strict=True))
    expected = prior_network.log_likelihood(cells)
    np.testing.assert_allclose(network.log_likelihood(cells), expected, rtol=1e-7)


def test_logistic_node_with_continuous_parent_is_rejected(rows):
    structure = fb.Structure("[x][c|x]", continuous=["x"], nodes={"c": fb.Logistic()})
    with pytest.raises(fb.StructureError, match=r"Cannot combine GLM nodes .* BDe"):
        fb.fit("[c]", rows, prior=fb.BDe(fb.fit(structure, rows), 10))
