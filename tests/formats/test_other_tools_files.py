"""Files that other tools wrote, compared with their expected tables."""

import numpy as np
import pytest

import fastbn as fb
from fastbn.interop.optional_imports import import_optional_library
from tests import reference
from tests.formats.networks import assert_same

INVALID_FILES = {
    "agrum_short_table.bif": "line 58: The table of 'n6' has 10 values, but needs 12",
    "carpo.bif": "'N117' is declared, but its probabilities are absent",
    "javabayes_dog_v02.xml": "line 1: .*XMLBIF 0.2",
}


def load_example(name):
    return fb.load(reference.get_path("formats", name))


def test_files_load_to_their_expected_tables():
    index = reference.read_json("formats", "index.json")
    entries = [entry for entry in index if entry["expected"] and entry["file"] not in INVALID_FILES]
    assert len(entries) == 27
    for entry in entries:
        network, expected = (
            load_example(entry["file"]),
            reference.read_json("formats", entry["expected"]),
        )
        assert network.structure == reference.build_structure(expected), entry["file"]
        for node, table in expected["fits"]["file"].items():
            normalized = table / np.sum(table, axis=-1, keepdims=True)
            np.testing.assert_allclose(network[node].table, normalized, 1e-12, 0, err_msg=node)


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_files_are_rejected_with_the_cause(name):
    with pytest.raises(fb.FormatError, match=f"{name}.*{INVALID_FILES[name]}"):
        load_example(name)


def test_hugin_relative_weights():
    network = fb.load(reference.get_path("user_files", "hugin_relative_weights.net"))
    np.testing.assert_allclose(network["C4"].table, [0.1, 0.9])
    np.testing.assert_allclose(network["C2"].table[..., 0], [[2 / 10, 2 / 11], [7 / 12, 29 / 36]])


@pytest.mark.parametrize("seed", range(5))
def test_xdsl_written_by_pyagrum_has_its_tables(tmp_path, seed):
    gum, generator = import_optional_library("pyagrum"), np.random.default_rng(seed)
    gum.initRandom(seed + 1)
    model, names = gum.BayesNet(), list("abcde")
    for index, name in enumerate(names):
        model.add(name, int(generator.integers(2, 5)))
        for parent in generator.permutation(names[:index]).tolist():
            model.addArc(parent, name)
    model.generateCPTs()
    gum.saveBN(model, str(tmp_path / "model.xdsl"))
    network = fb.load(tmp_path / "model.xdsl")
    for name in names:
        axes = (*network[name].parents, name)
        for codes, actual in np.ndenumerate(network[name].table):
            expected = model.cpt(name)[dict(zip(axes, codes, strict=True))]
            assert actual == pytest.approx(expected, abs=1e-5)


def test_hugin_conditional_gaussian_nodes():
    network = load_example("hugin_clg.net")
    assert network.structure.continuous == ("C", "D", "G", "H", "I")
    assert (network["C"].intercept, network["C"].variance) == (0.8, 2.25)
    assert network["G"].coefficients.tolist() == [0.3, -0.8]
    assert network["H"].intercept.tolist() == [[2, -1], [3, 2], [5, 1.5]]
    assert network["I"].parents == ("B", "A", "C", "D")
    assert network["I"].intercept.tolist() == [[0.5, -0.1], [2.1, 2.1], [1.5, 0]]
    assert network["I"].coefficients[:, 1].tolist() == [[-0.5, 0.2], [1.25, 0.9], [0, 0.3]]
    assert network["I"].variance[2].tolist() == [2.25, 0.0625]


def test_genie_equations_are_the_network_behind_bnlearns_gaussian_data():
    network = load_example("genie_gauss.xdsl")
    assert network["F"].parents == ("E", "G", "A", "D")
    assert network["F"].coefficients.tolist() == [1, 1.5, 2, 1]
    fitted = fb.fit(network.structure, reference.read_case("gaussian.test")[1])
    for node in network:
        assert network[node].intercept == pytest.approx(fitted[node].intercept, abs=0.1)
        assert network[node].coefficients == pytest.approx(fitted[node].coefficients, abs=0.05)
        assert network[node].variance == pytest.approx(fitted[node].variance, rel=0.1)


@pytest.mark.parametrize("name", ["munin", "barley"])
def test_large_gzipped_files(name):
    network = fb.load(reference.get_path("networks", f"{name}.bif.gz"))
    assert_same(network, reference.read_network(name), 1e-6)
