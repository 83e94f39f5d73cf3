"""Files that 0.1.0 saved keep their meaning. The expected values come from that release."""

import json
from dataclasses import replace

import numpy as np
import pytest

import fastbn as fb
from tests.saved.version_1 import DIRECTORY, describe_network, load_new_rows

EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
UPDATABLE_NAMES = [name for name, expected in EXPECTED.items() if "updated" in expected]


def restore_posteriors(network):
    """Return `network` with the conjugate posteriors that 0.1.0 also computed after EM."""
    distributions = {
        node: replace(fit, is_imputed=False)
        for node, fit in network.parameters.distributions.items()
    }
    return fb.Network(replace(network.parameters, distributions=distributions))


def assert_matches(network, expected):
    actual = describe_network(restore_posteriors(network))
    for key, values in expected.items():
        if isinstance(values[0], str):
            assert actual[key] == values, key
        else:
            np.testing.assert_allclose(actual[key], values, rtol=1e-9, atol=1e-12, err_msg=key)


def test_every_file_has_expected_values():
    assert {path.stem for path in DIRECTORY.glob("*.fbn")} == EXPECTED.keys()


@pytest.mark.parametrize("name", EXPECTED)
def test_load_and_save_preserve_the_results(name, tmp_path):
    network = fb.load(DIRECTORY / f"{name}.fbn")
    assert_matches(network, EXPECTED[name]["fitted"])
    fb.save(network, tmp_path / "copy.fbn")
    assert_matches(fb.load(tmp_path / "copy.fbn"), EXPECTED[name]["fitted"])


@pytest.mark.parametrize("name", UPDATABLE_NAMES)
def test_update_equals_that_of_the_release(name, tmp_path):
    network = fb.load(DIRECTORY / f"{name}.fbn")
    fb.save(network, tmp_path / "copy.fbn")
    for loaded in (network, fb.load(tmp_path / "copy.fbn")):
        updated = loaded.update(load_new_rows(), **EXPECTED[name]["update_options"])
        assert_matches(updated, EXPECTED[name]["updated"])
