"""What every `FitMethod` guarantees."""

import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from fastbn.learning.method import FitMethod

pytestmark = pytest.mark.filterwarnings("ignore::fastbn.FitWarning")

LATENT = fb.Structure(
    "[h][a|h][b|a:h][x|h]", states={"a": 2, "b": 2}, continuous=["x"], hidden={"h": 2}
)
LOGISTIC = fb.Structure(
    "[a][x][b|a:x]", states={"a": 2, "b": 2}, continuous=["x"], nodes={"b": fb.Logistic()}
)
CONJUGATE_PRIOR = [fb.Dirichlet(1), fb.BGe()]
CASES = {
    fb.EM: (fb.EM(max_iterations=3, tolerance=0), LATENT, None),
    fb.MeanField: (fb.MeanField(max_iterations=3, tolerance=0), LATENT, CONJUGATE_PRIOR),
    fb.Gibbs: (fb.Gibbs(4, chains=1, warmup=0), LATENT, CONJUGATE_PRIOR),
    fb.MCMC: (fb.MCMC(8, seed=0, chains=1), LOGISTIC, {"b": fb.Normal(0, 4)}),
}


@pytest.fixture(params=CASES, ids=lambda method_type: method_type.__name__)
def method(request):
    return CASES[request.param][0]


def generate_frame(row_count=600):
    generator = np.random.default_rng(0)
    a = generator.integers(2, size=row_count)
    x = generator.normal(a)
    b = np.where(generator.random(row_count) < 0.1, np.nan, generator.logistic(x) > 0)
    return pd.DataFrame({"a": a, "b": b, "x": x})


def fit_case(method, data, **options):
    _, structure, prior = CASES[type(method)]
    return fb.fit(structure, data, method=method, prior=prior, **options)


def compute_outputs(network):
    """Return values that depend on every parameter, and the trace."""
    return np.concatenate([network.log_likelihood(generate_frame()), network.report.trace])


def test_every_exported_method_has_a_case():
    exported = [getattr(fb, name) for name in fb.__all__]
    assert {x for x in exported if isinstance(x, type) and issubclass(x, FitMethod)} == {*CASES}


def test_method_is_immutable_and_picklable(method):
    with pytest.raises(FrozenInstanceError):
        method.seed = 1
    assert repr(pickle.loads(pickle.dumps(method))) == repr(method)


def test_misspelled_option_is_a_type_error(method):
    with pytest.raises(TypeError, match="sead"):
        type(method)(sead=0)
    with pytest.raises(TypeError, match="wieghts"):
        fit_case(method, generate_frame(), wieghts=None)


@pytest.mark.usefixtures("shared_blocks")
def test_result_does_not_depend_on_the_thread_count(method):
    frame = generate_frame(70_000)
    one, three = (compute_outputs(fit_case(method, frame, threads=count)) for count in (1, 3))
    assert np.array_equal(one, three)


def test_seed_determines_the_result(method):
    first, second, other = (
        compute_outputs(fit_case(replace(method, seed=seed), generate_frame()))
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, second)
    assert not np.array_equal(first, other)


def test_every_source_gives_the_same_result(method, tmp_path):
    frame = generate_frame()
    frame.to_parquet(tmp_path / "rows.parquet")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    expected = compute_outputs(fit_case(method, frame))
    columns = {name: frame[name].to_numpy() for name in frame}
    files = [tmp_path / "rows.parquet", tmp_path / "rows.csv"]
    for data in (columns, pa.table(frame), pl.from_pandas(frame), [frame], *files):
        network = fit_case(method, data)
        assert_allclose(compute_outputs(network), expected, rtol=1e-7)
        assert network.report.rows_read == len(frame)


def test_input_is_not_modified(method):
    frame = generate_frame()
    fit_case(method, frame)
    assert frame.equals(generate_frame())


def test_result_survives_saving(method, tmp_path):
    frame = generate_frame()
    network = fit_case(method, frame)
    fb.save(network, tmp_path / "fit.fbn")
    for restored in (fb.load(tmp_path / "fit.fbn"), pickle.loads(pickle.dumps(network))):
        assert np.array_equal(compute_outputs(restored), compute_outputs(network))
        assert restored.report.to_dict() == network.report.to_dict()
