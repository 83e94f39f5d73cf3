from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastbn as fb
from tests import reference

TRIANGLE = [(0, 1), (1, 2), (0, 2)]


def fit_counts(cliques, counts, **options):
    cells = np.argwhere(np.ones(np.shape(counts)))
    states = dict(enumerate(np.shape(counts)))
    return fb.fit_undirected(cliques, cells, weights=np.ravel(counts), states=states, **options)


def compute_margin(table, clique):
    return table.sum(axis=tuple({*range(table.ndim)} - {*clique}), keepdims=True)


def test_ucb_admissions_match_loglin():
    expected = reference.read_json("classic", "ipf_UCBAdmissions.json")
    names, counts = expected["variables"], np.array(expected["counts"])
    data = fb.Coded(dict(zip(names, np.indices(counts.shape).reshape(3, -1), strict=True)))
    result = fb.fit_undirected(
        expected["margins"], data, weights=counts.ravel(), states=expected["states"]
    )
    assert_allclose(result.marginal(names) * result.rows, expected["fitted"], rtol=0, atol=1e-6)
    assert result.deviance == pytest.approx(expected["G2"], abs=1e-6)
    assert (result.degrees_of_freedom, result.converged) == (expected["df"], True)
    assert "deviance 20.2043 on 5 degrees" in repr(result)


def test_a_decomposable_graph_has_its_closed_form():
    counts = np.random.default_rng(0).poisson(3, (2, 3, 2, 4, 2)) + 0.5
    cliques, separators = [(2, 1, 0), (1, 2, 3), (4,)], [(1, 2), ()]
    expected = np.ones(counts.shape)
    for scopes, power in (cliques, 1), (separators, -1):
        for scope in scopes:
            expected = expected * (compute_margin(counts, scope) / counts.sum()) ** power
    assert_allclose(fit_counts(cliques, counts).marginal(range(5)), expected, rtol=1e-12)


@settings(max_examples=25)
@given(st.integers(0, 2**32 - 1))
def test_random_cliques_against_ipf_on_the_full_table(seed):
    generator = np.random.default_rng(seed)
    counts = generator.poisson(4, generator.integers(1, 4, size=6)) + 1.0
    cliques = [generator.permutation(6)[: generator.integers(1, 4)] for _ in range(7)]
    cliques += [[variable] for variable in range(6)]
    joint = np.ones(counts.shape)
    for clique in cliques * 100:
        joint *= compute_margin(counts, clique) / compute_margin(joint, clique)
    result = fit_counts(cliques, counts)
    assert_allclose(result.marginal(range(6)) * result.rows, joint, rtol=1e-8)
    assert result.deviance == pytest.approx(2 * np.sum(counts * np.log(counts / joint)), abs=1e-7)
    assert np.diff(result.trace).min(initial=0) > -1e-8

    cells = np.argwhere(counts)
    indicators = [np.unique(cells[:, clique], axis=0, return_inverse=True)[1] for clique in cliques]
    design = np.hstack([np.eye(x.max() + 1)[x.ravel()] for x in indicators])
    assert result.degrees_of_freedom == counts.size - np.linalg.matrix_rank(design)
    assert_allclose(result.log_likelihood(cells), np.log(joint / joint.sum()).ravel(), atol=1e-8)


def test_a_zero_margin_stays_zero():
    counts = np.random.default_rng(0).poisson(9, (2, 3, 2)) + 1
    counts[1, 2] = 0
    result = fit_counts(TRIANGLE, counts)
    joint = result.marginal([0, 1, 2]) * result.rows
    assert result.converged
    assert not joint[1, 2].any()
    for clique in TRIANGLE:
        assert_allclose(compute_margin(joint, clique), compute_margin(counts, clique))
    assert result.log_likelihood(np.array([[1, 2, 0]])) == [-np.inf]


def test_a_maximum_at_infinity_is_reported():
    with pytest.warns(fb.FitWarning, match="did not converge in 50 sweeps"):
        result = fit_counts(
            TRIANGLE, np.reshape([0, 1, 1, 1, 1, 1, 1, 0], (2, 2, 2)), max_iterations=50
        )
    assert not result.converged


def test_a_loop_of_a_hundred_variables():
    generator = np.random.default_rng(0)
    matrix = (generator.random((5000, 100)) < 0.1).cumsum(axis=1) % 2
    result = fb.fit_undirected(list(pairwise([*range(100), 0])), matrix)
    assert result.converged
    assert result.degrees_of_freedom == 2**100 - 201
    assert_allclose(
        result.marginal([99, 0]), np.histogram2d(matrix[:, 99], matrix[:, 0], 2)[0] / 5000
    )
    assert result.log_likelihood(matrix).sum() == pytest.approx(result.trace[-1])


def test_only_complete_rows_count():
    data = {"a": ["x", "y", "y", "x"], "b": [1, 2, 1, 1], "c": [1, 1, 1, None]}
    result = fb.fit_undirected([["a", "b"], ["b", "c"]], data, deviance=False)
    assert_allclose(result.marginal("a"), [1 / 3, 2 / 3])
    assert (result.rows, result.states["a"]) == (3, ("x", "y"))
    with pytest.raises(ValueError, match="deviance=False"):
        _ = result.deviance
    with pytest.raises(fb.DataError, match="None of the 4 rows"):
        fb.fit_undirected([["a", "c"]], {**data, "c": [None] * 4})


def test_a_graph_of_high_treewidth_is_rejected():
    with pytest.raises(fb.StructureError, match="too densely connected"):
        fb.fit_undirected(list(combinations(range(40), 2)), np.eye(40, dtype=int))


def test_a_mapping_is_not_taken_for_its_keys():
    with pytest.raises(fb.StructureError, match="not a mapping"):
        fb.fit_undirected({"a": ["b"], "b": ["a"]}, {"a": [0, 1], "b": [0, 1]})
