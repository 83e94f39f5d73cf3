"""The default start and the acceleration of fits with latent nodes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from fastbn.learning.incomplete import preprocessing
from tests.learning.incomplete.oracle import (
    create_fixed_em,
    flatten_parameters,
    generate_mixture,
    is_monotone,
)


def generate_latent_classes(seed, row_count=3000):
    """Return the structure, the rows, and their log-likelihood under the true parameters."""
    generator = np.random.default_rng(seed)
    parents = {"h": [], **{f"x{index}": ["h"] for index in range(10)}}
    tables = {"h": generator.dirichlet([3] * 5)}
    tables |= {f"x{index}": generator.dirichlet([0.5] * 3, 5) for index in range(10)}
    truth = fb.Network.from_tables(parents, tables)
    rows = truth.sample(row_count, seed=seed).drop_columns(["h"])
    structure = fb.Structure(truth.structure, hidden=["h"])
    return structure, rows, truth.log_likelihood(rows, unobserved=["h"]).sum()


@pytest.mark.filterwarnings("ignore:The chains")
@pytest.mark.parametrize(
    ("method", "prior"),
    [
        (fb.EM(), None),
        (fb.MeanField(), fb.Dirichlet(1)),
        (fb.Gibbs(30, chains=1), fb.Dirichlet(1)),
    ],
    ids=["EM", "MeanField", "Gibbs"],
)
def test_default_start_reaches_the_generating_log_likelihood(method, prior):
    structure, rows, expected = generate_latent_classes(5)
    fitted = fb.fit(structure, rows, method=method, prior=prior)
    assert fitted.log_likelihood(rows).sum() > expected - 5


def test_small_distant_components_are_found_among_large_ones():
    generator = np.random.default_rng(0)
    tables = {
        "h": [0.6, 0.34, 0.02, 0.02, 0.02],
        "x": ([0, 40, 80, 83, 86], (), [36, 36, 0.1, 0.1, 0.1]),
    }
    truth = fb.Network.from_tables(fb.Structure("[h][x|h]", continuous=["x"]), tables)
    rows = truth.sample(1500, seed=generator).drop_columns(["h"])
    fitted = fb.fit(fb.Structure(truth.structure, hidden=["h"]), rows, method=fb.EM())
    assert_allclose(np.sort(fitted["x"].intercept), tables["x"][0], atol=1)
    assert is_monotone(fitted.report.trace)


def test_states_without_a_labelled_row_separate():
    values = [0] * 30 + [1] * 20 + [2] * 10
    columns = {"h": [0, 0] + [None] * 58, "x": values, "y": values}
    fitted = fb.fit(fb.Structure("[h][x|h][y|h]", states={"h": 3}), columns, method=fb.EM())
    expected = sum(count * np.log(count / 60) for count in (30, 20, 10))
    assert fitted.log_likelihood(columns).sum() == pytest.approx(expected, abs=1e-3)


def test_labelled_rows_outside_the_sample_determine_the_state_order(monkeypatch):
    monkeypatch.setattr(preprocessing, "SAMPLE_ROWS", 300)
    means = np.array([20.0, 0, 30, 10])
    classes = np.arange(3000) % 4
    values = np.random.default_rng(0).normal(means[classes])
    columns = {"h": np.where(np.arange(3000) < 4, classes, np.nan), "x": values}
    fitted = fb.fit(fb.Structure("[h][x|h]", continuous=["x"]), columns, method=fb.EM())
    assert_allclose(fitted["x"].intercept, means, atol=0.2)


def test_state_absent_from_the_sample_stays_possible(monkeypatch):
    monkeypatch.setattr(preprocessing, "SAMPLE_ROWS", 50)
    classes = np.arange(2000) % 2
    columns = {"a": np.append(classes, 2), "b": np.append(classes, 0)}
    fitted = fb.fit(fb.Structure("[h][a|h][b|h]", hidden={"h": 2}), columns, method=fb.EM())
    assert fitted.report.trace[-1] == pytest.approx(fitted.log_likelihood(columns).sum())
    assert fitted.report.trace[-1] > 2001 * np.log(0.5) - 10


@pytest.mark.parametrize(
    ("method_type", "prior"), [(fb.EM, None), (fb.MeanField, [fb.Dirichlet(1), fb.BGe()])]
)
def test_accelerated_run_is_monotone_and_ends_at_a_fixed_point(monkeypatch, method_type, prior):
    monkeypatch.setattr(preprocessing, "SAMPLE_ROWS", 256)
    generator = np.random.default_rng(1)
    columns = {"x": np.append(generator.normal(0, 1, 300), generator.normal(2.7, 1, 200))}
    structure = fb.Structure("[h][x|h]", continuous=["x"], hidden={"h": 2})
    fitted = fb.fit(structure, columns, prior=prior, method=method_type())
    start = {"h": [0.5, 0.5], "x": ([-1, 2], (), 1)}
    default_fit = fb.fit(structure, columns, prior=prior, method=method_type(start))
    assert is_monotone(fitted.report.trace)
    assert fitted.report.trace[-1] == pytest.approx(default_fit.report.trace[-1], abs=1e-3)
    assert len(fitted.report.trace) < len(default_fit.report.trace) / 3


def test_explicit_start_is_not_accelerated():
    structure, columns = generate_mixture(300, 0)
    start = {"kind": [0.3, 0.3, 0.4], "x": ([-1, 0, 1], (), 9), "y": (0, [0], 9)}
    short, long = (
        fb.fit(structure, columns, method=create_fixed_em(n, start=start)) for n in (10, 60)
    )
    assert long.report.trace[:10] == short.report.trace


def test_default_fit_does_not_depend_on_threads_or_on_rereading(monkeypatch):
    monkeypatch.setattr(preprocessing, "SAMPLE_ROWS", 256)
    structure, columns = generate_mixture(20_000, 0)
    batches = [{x: values[start::2] for x, values in columns.items()} for start in (0, 1)]
    expected = flatten_parameters(fb.fit(structure, iter(batches), method=fb.EM(), threads=1))
    actual = flatten_parameters(fb.fit(structure, batches, method=fb.EM(memory=0), threads=3))
    assert np.array_equal(actual, expected)


def test_search_accepts_weights_ties_and_missing_continuous_values():
    generator = np.random.default_rng(0)
    means = np.take([-5.0, 0, 5], generator.integers(3, size=400))
    columns = {
        node: np.where(generator.random(400) < 0.2, np.nan, generator.normal(means))
        for node in "xy"
    }
    structure = fb.Structure(
        "[h][x|h][y|h]", continuous=["x", "y"], hidden={"h": 3}, tied=[["x", "y"]]
    )
    fitted = fb.fit(structure, columns, weights=generator.random(400) + 0.5, method=fb.EM())
    assert_allclose(np.sort(fitted["y"].intercept), [-5, 0, 5], atol=0.3)
