"""EM and mean field, with one job on the cluster for each iteration."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from tests.learning.incomplete.oracle import create_fixed_em, flatten_parameters, generate_mixture


def test_em_equals_the_local_fit(distribute):
    structure, columns = generate_mixture(600, 0)
    structure = fb.Structure({**structure.parents, "sign": ["kind"]}, **structure.get_options())
    frame = pd.DataFrame(columns).assign(w=[1, 2, 0] * 200)
    frame["sign"] = frame.x.gt(0).map({True: "plus", False: "minus"})
    frame.loc[::7, "y"], frame.loc[::5, "sign"] = None, None
    method = create_fixed_em(2, start=fb.fit(structure, frame, method=create_fixed_em(1)))
    actual, expected = (
        fb.fit(structure, x, weights="w", method=method) for x in (distribute(frame), frame)
    )
    assert_allclose(flatten_parameters(actual), flatten_parameters(expected), atol=1e-10)
    assert_allclose(actual.report.trace, expected.report.trace)


def test_mean_field_runs_from_a_seed_and_gibbs_is_rejected(to_dask):
    frame = pd.DataFrame({"a": [0, 0, 1, 1, None, 1], "b": [0, None, 1, 0, 1, 1]})
    options = {"prior": fb.Dirichlet(1), "method": fb.MeanField(max_iterations=3, tolerance=0)}
    actual, expected = (fb.fit("[a][b|a]", x, **options) for x in (to_dask(frame), frame))
    assert_allclose(actual.report.trace, expected.report.trace)
    with pytest.raises(fb.DataError, match="Dask or Spark DataFrame with Gibbs"):
        fb.fit("[a][b|a]", to_dask(frame), prior=fb.Dirichlet(1), method=fb.Gibbs())


def test_default_em_searches_for_its_start(to_dask):
    structure, columns = generate_mixture(600, 0)
    fitted = fb.fit(structure, to_dask(pd.DataFrame(columns)), method=fb.EM())
    expected = fb.fit(structure, columns, method=fb.EM())
    assert fitted.report.trace[-1] == pytest.approx(expected.report.trace[-1])
