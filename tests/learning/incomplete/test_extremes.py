"""Degenerate rows and structures give a finite fit, or a clear error."""

import numpy as np
import pytest

import fastbn as fb
from tests.learning.incomplete.oracle import create_fixed_em, flatten_parameters, is_monotone

pytestmark = pytest.mark.filterwarnings("ignore::fastbn.FitWarning")

X = np.random.default_rng(0).normal(size=600)
CODES = np.arange(600) % 300
NAN_PATTERN = np.where(np.arange(600) % 7, 1, np.nan)
CASES = {
    "one row": ("[h][a|h]", {"h": 3}, {"a": [1]}),
    "one state": ("[h][x|h]", {"h": 1}, {"x": X}),
    "more states than rows": ("[h][x|h]", {"h": 9}, {"x": X[:4]}),
    "hidden over hidden": ("[g][h|g][x|h][a|g]", {"g": 2, "h": 3}, {"x": X, "a": CODES % 3}),
    "two hidden parents": ("[g][h][x|g:h]", {"g": 2, "h": 2}, {"x": X}),
    "many states": ("[h][a|h][b|a]", {"h": 200}, {"a": CODES * NAN_PATTERN, "b": CODES % 2}),
    "a constant": ("[h][x|h]", {"h": 2}, {"x": np.full(600, 3.0)}),
    "float32": ("[h][x|h]", {"h": 2}, {"x": X.astype(np.float32)}),
    "deterministic": ("[x][y|x]", {}, {"x": X * NAN_PATTERN, "y": 2 * X}),
    "collinear": ("[x][z][y|x:z]", {}, {"x": X, "z": 2 * X, "y": X[::-1] * NAN_PATTERN}),
    "never together": (
        "[x][y|x]",
        {},
        {"x": X * NAN_PATTERN, "y": np.where(NAN_PATTERN > 0, np.nan, X)},
    ),
}


@pytest.mark.parametrize("has_prior", [False, True])
@pytest.mark.parametrize(("graph", "hidden", "columns"), CASES.values(), ids=CASES)
def test_the_fit_is_finite(graph, hidden, columns, has_prior):
    continuous = [node for node in columns if node in "xyz"]
    structure = fb.Structure(graph, continuous=continuous, hidden=hidden)
    prior = {x: fb.BGe() if x in continuous else fb.BDeu(1) for x in structure.nodes if has_prior}
    fitted = fb.fit(structure, columns, prior=prior, method=create_fixed_em(8, restarts=2))
    assert np.isfinite([*flatten_parameters(fitted), *fitted.report.trace]).all()
    assert is_monotone(fitted.report.trace) or fitted.report.deterministic
    assert list(fitted.report.rows.values()) == pytest.approx(
        [fitted.report.rows_read] * len(fitted)
    )


def test_hidden_leaf_is_its_prior():
    structure, columns = fb.Structure("[a][h|a]", hidden={"h": 2}), {"a": CODES % 2}
    fitted = fb.fit(structure, columns, prior=fb.BDeu(100), method=fb.EM())
    np.testing.assert_allclose(fitted["h"].table, 0.5, atol=1e-2)
    with pytest.raises(fb.DataError, match="no rows to fit 'h'"):
        fb.fit(structure, columns, method=fb.EM())


def test_no_rows_give_the_prior():
    structure = fb.Structure("[h][a|h]", states={"a": 2}, hidden={"h": 2})
    fitted = fb.fit(structure, {"a": []}, prior=fb.Dirichlet(1), method=fb.EM())
    assert flatten_parameters(fitted).tolist() == [0.5] * 6
    with pytest.raises(fb.DataError, match="no rows to fit"):
        fb.fit(structure, iter([]), method=fb.EM())
