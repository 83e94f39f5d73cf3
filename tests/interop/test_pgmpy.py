"""pgmpy's models, readers and writers. Cells are looked up by label."""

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
from tests.optional_libraries import import_pgmpy

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # It warns of its own deprecations when imported.
    import_pgmpy()
    from pgmpy import parameter_estimator, readwrite
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

PGMPY_FORMATS = {"bif": "BIF", "xml": "XMLBIF", "net": "NET", "xdsl": "XDSL"}
EDGES = [(x, node) for node, parents in PARENTS.items() for x in parents]


def assert_tables_match(model, network, tolerance=0):
    for node in network:
        distribution = network[node]
        cells = networks.list_cells(distribution)
        assert model.check_model()
        cpd = model.get_cpds(node)
        actual = [cpd.values[tuple(cpd.name_to_no[x][y[x]] for x in cpd.variables)] for y in cells]
        np.testing.assert_allclose(actual, distribution.table.ravel(), rtol=tolerance)


@pytest.mark.parametrize("label", ["(0, 1]", "a b", "<5", "Zürich東京", 'a"b'])
def test_pgmpy_reads_special_labels_from_xmlbif(tmp_path, label):
    path = str(save_network(tmp_path, "bifxml", build_labelled_network(label)))
    assert_tables_match(readwrite.XMLBIFReader(path).get_model(), build_labelled_network(label))


def test_discrete_models_round_trip():
    model = build_unequal_network().to_pgmpy()
    assert_tables_match(model, build_unequal_network())
    assert_same(fb.Network.from_peer(model), build_unequal_network())
    assert fb.Structure(model) == fb.Structure(PARENTS, states=STATES)
    assert list(fb.Network.from_peer(model)) == list(PARENTS)


def test_one_state_nodes_and_typed_labels():
    network = fb.fit("[a][b|c:a][c]", {"a": [5, 9, 9], "b": [True, False, True], "c": ["k"] * 3})
    actual = fb.Network.from_peer(network.to_pgmpy())
    assert actual["a"].states == (5, 9)
    assert actual["b"].table.tolist() == [[[0, 1], [0.5, 0.5]]]


@pytest.mark.parametrize("extension", PGMPY_FORMATS)
@pytest.mark.filterwarnings("ignore:::pgmpy", "ignore:::pyparsing")
def test_files_pass_to_and_from_pgmpy(tmp_path, extension):
    format_name, path = (
        PGMPY_FORMATS[extension],
        str(save_network(tmp_path, extension, build_unequal_network())),
    )
    model = getattr(readwrite, f"{format_name}Reader")(path).get_model()
    assert_tables_match(model, build_unequal_network())
    getattr(readwrite, f"{format_name}Writer")(model).write(path)
    for node, fit in fb.load(path).parameters.distributions.items():
        assert fit.table == pytest.approx(
            build_unequal_network()[node].table, abs=2e-4
        )  # its NET has 4 decimals


def test_gaussian_model_round_trips():
    network = networks.build_gaussian_network()
    model = network.to_pgmpy()
    y = model.get_cpds("y")
    assert (y.evidence, y.beta.tolist(), y.std) == (["z", "x"], [1e9, -3e-10, 7], 1.5)
    assert_same(fb.Network.from_peer(model), network, 1e-15)
    assert read_third_party_graph(LinearGaussianBayesianNetwork([("a", "b")])) == (
        {"a": [], "b": ["a"]},
        {},
        ["a", "b"],
    )


def build_two_nodes(states):
    model = DiscreteBayesianNetwork([("a", "b")])
    values, names = [[0.1, 0.7], [0.9, 0.3]], {"b": ["t", "f"], "a": states}
    model.add_cpds(TabularCPD("a", 2, [[0.5], [0.5]], state_names={"a": ["y", "n"]}))
    model.add_cpds(TabularCPD("b", 2, values, ["a"], [2], names))
    return model


def test_a_pgmpy_table_with_its_own_order_of_a_parents_states():
    assert (
        fb.Network.from_peer(build_two_nodes(["n", "y"]))["b"].probability("t", {"a": "n"}) == 0.1
    )


@pytest.fixture
def frame():
    generator = np.random.default_rng(1)
    return pd.DataFrame({node: generator.choice(states, 300) for node, states in STATES.items()})


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("bayesian", [False, True])
@pytest.mark.filterwarnings("ignore:::pgmpy")
def test_the_estimator_gives_pgmpys_own_tables(frame, weighted, bayesian):
    names = {"a": ["yes", "no", "never"]}
    estimator = fb.PgmpyEstimator(fb.BDeu(7) if bayesian else None, state_names=names)
    baseline = parameter_estimator.DiscreteMLE(state_names=names)
    if bayesian:
        baseline = parameter_estimator.DiscreteBayesianEstimator(
            state_names=names, prior_type="BDeu", equivalent_sample_size=7
        )
    weights = np.linspace(0.5, 2, len(frame)) if weighted else None
    actual, expected = (
        DiscreteBayesianNetwork(EDGES).fit(frame, x, weights) for x in (estimator, baseline)
    )
    for cpd, other in zip(actual.cpds, expected.cpds, strict=True):
        assert (cpd.variables, cpd.state_names) == (other.variables, other.state_names)
        np.testing.assert_allclose(cpd.values, other.values, rtol=1e-12)
    assert estimator.network_.report.rows_read == 300
    assert estimator.clone().get_params()["state_names"] == names


def test_the_estimator_gives_pgmpys_own_regressions():
    frame = pd.DataFrame(np.random.default_rng(2).normal(size=(20, 3)), columns=[*"xyz"])
    edges = [("z", "y"), ("x", "y")]
    actual, expected = (
        LinearGaussianBayesianNetwork(edges).fit(frame, x) for x in (fb.PgmpyEstimator(), None)
    )
    for cpd, other in zip(actual.cpds, expected.cpds, strict=True):
        assert cpd.variables == other.variables
        assert [*cpd.beta, cpd.std] == pytest.approx([*other.beta, other.std], rel=1e-12)


def test_estimator_reads_files_and_rejects_latent_nodes(frame, tmp_path):
    frame.to_parquet(tmp_path / "rows.parquet")
    model = DiscreteBayesianNetwork(EDGES).fit(tmp_path / "rows.parquet", fb.PgmpyEstimator())
    assert_tables_match(model, fb.fit(EDGES, frame))
    with pytest.raises(fb.StructureError, match="'a' is latent"):
        DiscreteBayesianNetwork(EDGES, latents={"a"}).fit(frame, fb.PgmpyEstimator())


@pytest.mark.filterwarnings("ignore:::pgmpy")
@pytest.mark.parametrize(
    "column",
    [
        pd.cut([1, 4, 4, 1, 4], 2),
        [0.5, 10.0, 10.0, 0.5, np.nan],
        pd.Categorical([1.5, 2, 2, 1.5, 2]),
    ],
    ids=["intervals", "fractions", "categories"],
)
def test_the_estimator_keeps_the_labels_that_pgmpy_would(column):
    frame = pd.DataFrame({"a": column, "b": [0.25, 0.25, 1, 0.25, 1]})
    actual, expected = (
        DiscreteBayesianNetwork([("a", "b")]).fit(frame, x) for x in (fb.PgmpyEstimator(), None)
    )
    for cpd, other in zip(actual.cpds, expected.cpds, strict=True):
        assert cpd.state_names == other.state_names
        np.testing.assert_allclose(cpd.values, other.values, rtol=1e-12)


def test_the_estimator_is_imported_only_on_use():
    program = (
        "import sys; from fastbn import *; import fastbn; assert 'pgmpy' not in sys.modules;"
        "assert not hasattr(fastbn, 'Estimator'); sys.modules['pgmpy'] = None;"
        "fastbn.PgmpyEstimator"
    )
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "pip install 'fastbn[pgmpy]'" in error


def test_latent_nodes_are_hidden_nodes():
    model = build_two_nodes(["y", "n"])
    model.latents = {"a"}
    assert fb.Structure(model).hidden == ("a",)
    assert fb.Structure(model, hidden=[]).hidden == ()
    assert fb.Network.from_peer(model).to_pgmpy().latents == {"a"}
    bare = DiscreteBayesianNetwork([("a", "b")], latents={"a"})
    assert fb.Structure(bare, states={"a": 2}) == fb.Structure("[a][b|a]", hidden={"a": 2})


def test_unsupported_models_are_rejected_by_name():
    with pytest.raises(fb.StructureError, match=r"'a' has the states .* in that of 'b'"):
        fb.Network.from_peer(build_two_nodes(["y", "maybe"]))
    stale = build_two_nodes(["y", "n"])
    stale.remove_edge("a", "b")
    with pytest.raises(fb.StructureError, match="The CPD of 'b' has the parents"):
        fb.Network.from_peer(stale)
    with pytest.raises(fb.StructureError, match="no CPD for 'a', 'b'"):
        fb.Network.from_peer(DiscreteBayesianNetwork([("a", "b")]))
    with pytest.raises(fb.FormatError, match="'a' is discrete and 'x' is not"):
        networks.build_mixed_network().to_pgmpy()
