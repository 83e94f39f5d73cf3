import pytest

import fastbn as fb


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: {0: x}])
def test_prior_network_is_loaded_as_a_network(wrap, tmp_path):
    prior_network = fb.Network.from_tables({0: []}, {0: [0.25, 0.75]})
    network = fb.fit({0: []}, {0: [0, 1]}, prior=wrap(fb.BDe(prior_network, 4)))
    fb.save(network, tmp_path / "model.fbn")
    prior = fb.load(tmp_path / "model.fbn").prior
    loaded = (prior if isinstance(prior, fb.BDe) else prior[0]).network
    assert isinstance(loaded, fb.Network)
    assert loaded[0].table.tolist() == [0.25, 0.75]
