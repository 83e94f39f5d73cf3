import pickle

import numpy as np
import pytest

import fastbn as fb
from tests.inference.brute_force import generate_network
from tests.learning.incomplete.oracle import (
    create_fixed_em,
    flatten_parameters,
    sample_incomplete_rows,
)

pytestmark = pytest.mark.filterwarnings("ignore:The chains")

PRIOR = [fb.BDeu(2), fb.BGe()]


@pytest.mark.parametrize(
    ("method", "prior"),
    [(create_fixed_em(3), None), (fb.MeanField(None, 3, 0), PRIOR), (fb.Gibbs(8, chains=2), PRIOR)],
    ids=["EM", "MeanField", "Gibbs"],
)
def test_fit_survives_saving_and_pickling(tmp_path, method, prior):
    truth = generate_network(5, 4, 2)
    structure = fb.Structure(truth.structure, hidden=truth.structure.order[:1])
    columns = sample_incomplete_rows(truth, 400, 0.2, 0, truth.structure.states)
    fitted = fb.fit(structure, columns, method=method, prior=prior)
    fb.save(fitted, tmp_path / "fit.fbn")
    for loaded in (fb.load(tmp_path / "fit.fbn"), pickle.loads(pickle.dumps(fitted))):
        assert loaded.structure == structure
        assert np.array_equal(flatten_parameters(loaded), flatten_parameters(fitted))
        assert loaded.report.to_dict() == fitted.report.to_dict()
        assert repr(loaded) == repr(fitted)
        for node in structure.nodes if prior else ():
            actual, expected = (x[node].posterior.sample(3, seed=0) for x in (loaded, fitted))
            assert np.array_equal(actual, expected)
        with pytest.raises(fb.DataError, match="counts depend on its parameters"):
            loaded.update(columns)


def test_gibbs_network_can_be_exported_and_used_as_a_prior(tmp_path):
    rows = {"a": [0, 0, 1, 1, None], "b": [0, None, 1, 0, 1], "c": [1, 0, None, 0, 1]}
    structure = fb.Structure("[a][b|a][c|b]", tied=[["b", "c"]])
    fitted = fb.fit(structure, rows, prior=fb.Dirichlet(1), method=fb.Gibbs(8))
    fb.save(fitted, tmp_path / "fit.fbn")
    assert np.array_equal(
        fb.load(tmp_path / "fit.fbn")["c"].posterior.draws, fitted["b"].posterior.draws
    )
    fb.save(fitted, tmp_path / "fit.bif")
    assert np.allclose(
        flatten_parameters(fb.load(tmp_path / "fit.bif")), flatten_parameters(fitted)
    )
    later = fb.fit(structure, rows, prior=fb.BDe(fitted, 5))
    fb.save(later, tmp_path / "later.fbn")
    assert np.array_equal(
        flatten_parameters(fb.Network(fb.load(tmp_path / "later.fbn").prior.prior_parameters)),
        flatten_parameters(fitted),
    )
