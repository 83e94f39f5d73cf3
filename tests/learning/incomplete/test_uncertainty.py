"""After EM, no posterior counts imputed values as observed."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb

VERSION_1 = Path(__file__).parents[2] / "saved" / "version_1"
STRUCTURE = fb.Structure("[a][b|a][x][y|x]", continuous=["x", "y"])
COLUMNS = {
    "a": [0, 0, 1, 1, 0, 1],
    "b": [0, None, 1, 0, 1, 1],
    "x": [0.1, 1.2, -0.7, 2.0, 0.4, -1.5],
    "y": [0.3, np.nan, -0.2, 2.5, 0.1, -1.0],
}
PRIOR = [fb.Dirichlet(1), fb.BGe()]


@pytest.fixture(params=["fitted", "loaded", "pickled", "estimated"])
def network(request, tmp_path):
    fitted = fb.fit(STRUCTURE, COLUMNS, prior=PRIOR, method=fb.EM())
    fb.save(fitted, tmp_path / "fit.fbn")
    return {
        "fitted": fitted,
        "loaded": fb.load(tmp_path / "fit.fbn"),
        "pickled": pickle.loads(pickle.dumps(fitted)),
        "estimated": fb.estimate(fitted.statistics, prior=PRIOR),
    }[request.param]


def test_incomplete_families_reject_every_measure_of_uncertainty(network):
    for call in (
        lambda: network["b"].posterior,
        lambda: network["y"].posterior,
        lambda: network["y"].standard_errors,
        lambda: network["b"].to_frame(interval=0.9),
        lambda: network["y"].to_frame(interval=0.9),
        lambda: network["b"].plot(interval=0.9),
        lambda: network["y"].plot(interval=0.9),
        lambda: list(network.posterior_networks(1)),
    ):
        with pytest.raises(fb.PriorError, match="method=Gibbs"):
            call()
    assert network["y"].to_frame()["standard_error"].isna().all()


def test_complete_families_keep_their_posterior(network):
    default_fit = fb.fit(STRUCTURE, COLUMNS, prior=PRIOR)
    assert_allclose(network["a"].posterior.interval(), default_fit["a"].posterior.interval())
    assert_allclose(network["x"].standard_errors, default_fit["x"].standard_errors)


@pytest.mark.parametrize("node", ["b", "y"])
def test_default_plot_has_no_intervals(node):
    figures = pytest.importorskip("matplotlib.figure")
    for method, has_intervals in ((None, True), (fb.EM(), False)):
        figure = figures.Figure()
        fb.fit(STRUCTURE, COLUMNS, prior=PRIOR, method=method)[node].plot(figure.subplots())
        texts = figure.findobj(lambda artist: hasattr(artist, "get_text"))
        assert any("intervals" in text.get_text() for text in texts) == has_intervals


def test_statistics_of_gibbs_give_no_conjugate_posterior():
    with pytest.warns(fb.FitWarning, match="chains"):
        fitted = fb.fit("[a][b|a]", COLUMNS, prior=PRIOR[0], method=fb.Gibbs(8))
    with pytest.raises(fb.PriorError, match="method=Gibbs"):
        _ = fb.estimate(fitted.statistics, prior=PRIOR[0])["b"].posterior


def test_version_1_em_file_has_no_posterior_for_an_incomplete_family():
    loaded = fb.load(VERSION_1 / "em_missing.fbn")
    for network in (loaded, fb.estimate(loaded.statistics, prior=PRIOR)):
        for node in ("region", "grade", "load", "size"):
            with pytest.raises(fb.PriorError, match="method=Gibbs"):
                _ = network[node].posterior


@pytest.mark.parametrize("name", ["mean_field", "mean_field_tied_bge"])
def test_version_1_mean_field_file_keeps_its_posteriors(name, tmp_path):
    loaded = fb.load(VERSION_1 / f"{name}.fbn")
    fb.save(loaded, tmp_path / "copy.fbn")
    for network in (loaded, fb.load(tmp_path / "copy.fbn")):
        assert_allclose(network["kind"].posterior.alpha, network["kind"].counts + 1)
        assert (network["left"].standard_errors > 0).all()


def test_complete_table_is_inferred_from_statistics_without_a_list():
    weights = [0.1, 2, 3.3, 1, 0.7, 5]
    fitted = fb.fit(STRUCTURE, COLUMNS, weights=weights, prior=PRIOR, method=fb.EM())
    estimated = fb.estimate(replace(fitted.statistics, imputed_nodes=None), prior=PRIOR[0])
    assert_allclose(estimated["a"].posterior.alpha, fitted["a"].posterior.alpha)
    with pytest.raises(fb.PriorError, match="method=Gibbs"):
        _ = estimated["b"].posterior


def test_complete_rows_are_inferred_from_statistics_without_a_list():
    structure = fb.Structure("[a][x|a]", continuous=["x"])
    fitted = fb.fit(structure, COLUMNS, method=fb.EM())
    estimated = fb.estimate(replace(fitted.statistics, imputed_nodes=None))
    assert_allclose(estimated["x"].standard_errors, fb.fit(structure, COLUMNS)["x"].standard_errors)


def test_version_1_gibbs_statistics_give_no_conjugate_posterior():
    loaded = fb.load(VERSION_1 / "gibbs.fbn")
    with pytest.raises(fb.PriorError, match="method=Gibbs"):
        _ = fb.estimate(loaded.statistics, prior=PRIOR)["grade"].posterior
