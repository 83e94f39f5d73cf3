"""pyAgrum's models, readers and writers. Cells are looked up by label."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

import fastbn as fb
from fastbn.model.third_party_graphs import read_third_party_graph
from tests.formats import networks
from tests.formats.networks import (
    PARENTS,
    STATES,
    assert_same,
    build_labelled_network,
    build_unequal_network,
    save_network,
)

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # It warns of its own deprecations when imported.
    import pyagrum as gum
    from pyagrum.influence_diagram import fastID
    from pyagrum.markov_random_field import fastMRF


def assert_tables_match(model, network, tolerance=0):
    for node in network:
        distribution = network[node]
        cells = networks.list_cells(distribution)
        assert {*model.cpt(node).names} == {*cells[0]}
        actual = [model.cpt(node)[cell] for cell in cells]
        np.testing.assert_allclose(actual, distribution.table.ravel(), rtol=tolerance)


@pytest.mark.parametrize("label", ["(0, 1]", "a b", "<5", "Zürich東京", 'a"b'])
def test_pyagrum_reads_special_labels_from_xmlbif(tmp_path, label):
    path = str(save_network(tmp_path, "bifxml", build_labelled_network(label)))
    assert_tables_match(gum.loadBN(path), build_labelled_network(label), 1e-6)


def test_discrete_models_round_trip():
    model = build_unequal_network().to_pyagrum()
    assert_tables_match(model, build_unequal_network())
    assert_same(fb.Network.from_peer(model), build_unequal_network())
    assert fb.Structure(model) == fb.Structure(PARENTS, states=STATES)
    assert list(fb.Network.from_peer(model)) == list(PARENTS)


def test_one_state_nodes_and_typed_labels():
    network = fb.fit("[a][b|c:a][c]", {"a": [5, 9, 9], "b": [True, False, True], "c": ["k"] * 3})
    actual = fb.Network.from_peer(network.to_pyagrum())
    assert actual["a"].states == ("5", "9")
    assert actual["b"].table.tolist() == [[[0, 1], [0.5, 0.5]]]


def test_unsupported_models_are_rejected_by_name():
    with pytest.raises(fb.StructureError, match="'d' is a decision or utility node"):
        fb.Network.from_peer(fastID("a->*d->$u"))
    with pytest.raises(TypeError, match="not a dict"):
        fb.Network.from_peer({})
    with pytest.raises(fb.FormatError, match="'y' is a Gaussian node"):
        networks.build_gaussian_network().to_pyagrum()
    assert read_third_party_graph(pd.DataFrame(columns=["cpt", "variable", "nodes"])) is None


@pytest.mark.parametrize("extension", ["bif", "bifxml", "net"])
def test_files_pass_to_and_from_pyagrum(tmp_path, extension):
    """Not XDSL, whose tables it fills in the wrong order. It parses text to single precision."""
    path = str(save_network(tmp_path, extension, build_unequal_network()))
    assert_tables_match(gum.loadBN(path), build_unequal_network(), 1e-6)
    gum.initRandom(1)  # fastBN draws its tables.
    model = gum.fastBN("b{x|y|z}->c{p|q}<-a{k|l|m|n};c->d{r|s|t}<-a")
    gum.saveBN(model, path)
    assert_tables_match(model, fb.load(path), 1e-5)


def test_pyagrum_reads_xdsl_where_no_node_has_two_parents(tmp_path):
    network = networks.build_random_network(
        {"b": ["a"], "a": [], "c": ["b"]}, {x: STATES[x] for x in "abc"}
    )
    assert_tables_match(gum.loadBN(str(save_network(tmp_path, "xdsl", network))), network, 1e-6)


def test_pyagrum_is_imported_safely_where_warnings_are_errors():
    program = "import fastbn; print(fastbn.fit('[a]', {'a': [1, 2]}).to_pyagrum().size())"
    assert subprocess.check_output([sys.executable, "-Werror", "-c", program]).strip() == b"1"


def test_a_model_made_in_pyagrum():
    gum.initRandom(1)
    model = gum.fastBN("b[1,3]->c{p|q}<-a[0.5,1,2,3,4];e{1|5}")
    model.erase("e")
    model.add(gum.LabelizedVariable("f", "", ["u", "v"]))
    model.cpt("f").fillWith([0.333, 0.666])
    network = fb.Network.from_peer(model)
    assert network["c"].parents == ("b", "a")
    assert network["f"].table == pytest.approx([1 / 3, 2 / 3], rel=1e-15)
    model.cpt("f").normalize()
    assert_tables_match(model, network, 1e-12)


def test_pyagrum_nodes_that_store_no_table():
    model = gum.fastBN("a;b;c[3]")
    model.addAND(gum.LabelizedVariable("both", "", 2))
    model.addNoisyORNet(gum.LabelizedVariable("noisy", "", 2), 0)
    for parent, weight in (("a", 0.5), ("b", 0.75)):
        model.addArc(parent, "both")
        model.addWeightedArc(parent, "noisy", weight)
    model.addMAX(gum.RangeVariable("most", "", 0, 3))
    model.addArc("c", "most")
    model.addArc("a", "most")
    network = fb.Network.from_peer(model)
    assert network["most"].table.tolist() == np.eye(4)[[[0, 1], [1, 1], [2, 2]]].tolist()
    assert network["both"].table[..., 1].tolist() == [[0, 0], [0, 1]]
    assert network["noisy"].table[..., 1].tolist() == [[0, 0.75], [0.5, 0.875]]


def test_a_markov_field_is_not_taken_for_a_list_of_edges():
    with pytest.raises(fb.StructureError, match="not a Bayesian network"):
        fb.Structure(fastMRF("a--b"))
