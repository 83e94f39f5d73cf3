import gzip
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import fastbn as fb
from fastbn.cli.commands.convert import command as convert
from fastbn.formats.common.export import export_distributions, export_tables
from fastbn.nodes.factors import SparseFactor
from tests.formats import networks
from tests.formats.networks import (
    FORMATS,
    assert_same,
    build_labelled_network,
    build_unequal_network,
    save_network,
)

# Each label, and the formats that support it as a state.
LABELS = {
    "Zürich東京": "bif net xml xdsl",
    "table": "bif net xml xdsl",
    "01": "bif net xml xdsl",
    **dict.fromkeys(
        ["(0, 1]", "a b", "<5", " a", "a//b", "/*", "50%", ";", "}", ","], "bif net xml"
    ),
    **dict.fromkeys(["</NAME><NAME>", "]]>&amp;", "a\xa0b"], "bif net xml"),
    **dict.fromkeys(['a"b', "a\\", "a\r\nb\t", ""], "xml"),
    "\x00": "",
}


@pytest.mark.parametrize("extension", [*FORMATS, "xmlbif", "bifxml", "hugin", "bif.gz", "fbn.gz"])
def test_round_trip_keeps_every_bit(tmp_path, extension):
    actual = fb.load(save_network(tmp_path, extension, build_unequal_network()))
    assert_same(actual, build_unequal_network())
    assert list(actual) == list(build_unequal_network()) or "xdsl" in extension


@pytest.mark.parametrize(
    "build_network", [networks.build_gaussian_network, networks.build_mixed_network]
)
def test_net_keeps_gaussian_nodes(tmp_path, build_network):
    assert_same(fb.load(save_network(tmp_path, "net", build_network())), build_network())


def test_net_gaussian_syntax_is_hugins(tmp_path):
    text = save_network(tmp_path, "net", networks.build_gaussian_network()).read_text()
    assert "continuous node y" in text
    assert "data = normal ( 1000000000.0 - 3e-10 * z + 7.0 * x, 2.25 );" in text


def test_xdsl_lists_parents_before_their_children(tmp_path):
    actual = fb.load(save_network(tmp_path, "xdsl", build_unequal_network()))
    order = list(actual)
    assert all(order.index(x) < order.index(node) for node in actual for x in actual[node].parents)


def test_gzip_gives_the_same_bytes_each_time(tmp_path):
    compressed = save_network(tmp_path, "net.gz", build_unequal_network()).read_bytes()
    assert (
        gzip.decompress(compressed)
        == save_network(tmp_path, "net", build_unequal_network()).read_bytes()
    )
    assert compressed[3:8] == bytes(5)  # no name and no time


@pytest.mark.parametrize("extension", FORMATS)
def test_special_states_round_trip_or_are_rejected(tmp_path, extension):
    for label, extensions in LABELS.items():
        if extension in extensions.split():
            assert_same(
                fb.load(save_network(tmp_path, extension, build_labelled_network(label))),
                build_labelled_network(label),
            )
        else:
            with pytest.raises(fb.FormatError, match="states of 'x'") as caught:
                save_network(tmp_path, extension, build_labelled_network(label))
            assert repr(label) in str(caught.value)


TEXT = st.text(
    st.sampled_from("a1_ \t\n\r\"'\\/*:%<>&;,|(){}[]=é\x1c\x85") | st.characters(), max_size=5
)


@pytest.mark.parametrize("extension", FORMATS)
@given(label=TEXT, name=st.just("x") | TEXT.filter(lambda text: text != "z"))
def test_no_text_is_changed_silently(tmp_path, extension, label, name):
    network = build_labelled_network(label, name)
    try:
        path = save_network(tmp_path, extension, network)
    except fb.FormatError:
        assert extension != "xml" or not (label + name).isprintable()
    else:
        assert_same(fb.load(path), network)


@pytest.mark.parametrize("extension", FORMATS)
def test_typed_labels_return_as_text_and_still_match_typed_data(tmp_path, extension):
    rows = {"a": [200, 404, 200], "b": [True, False, False], "c": ["one"] * 3}
    fitted = fb.fit("[a][b|a][c|b]", rows)
    actual = fb.load(save_network(tmp_path, extension, fitted))
    assert (actual["a"].states, actual["b"].states) == (("200", "404"), ("False", "True"))
    assert_same(fb.fit(actual.structure, rows, prior=fb.BDe(actual, 8)), actual, 1e-15)


@pytest.mark.parametrize("extension", FORMATS)
def test_colliding_labels_are_rejected(tmp_path, extension):
    network = networks.build_random_network({"a": []}, {"a": [1, "1"]})
    with pytest.raises(fb.FormatError, match="1 and '1' among the states of 'a'"):
        save_network(tmp_path, extension, network)


@pytest.mark.parametrize("extension", ["bif", "xml", "xdsl", "bif.gz"])
def test_failed_save_preserves_the_old_file(tmp_path, extension):
    path = save_network(tmp_path, extension, build_unequal_network())
    before = path.read_bytes()
    with pytest.raises(fb.FormatError, match=r"'x' is a Gaussian node.*\.net"):
        fb.save(networks.build_mixed_network(), path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.mark.parametrize("extension", FORMATS)
def test_unsupported_nodes_and_parents_are_rejected_by_name(tmp_path, extension):
    rows = {"b": [1, 2, 1, 3, 2, 2]}
    poisson = fb.fit(fb.Structure({"b": []}, nodes={"b": fb.Poisson()}), rows)
    lagged = fb.fit(fb.Structure({"b": [fb.Lag("b")]}), rows, prior=fb.BDeu(1))
    for network, message in ((poisson, "is a Poisson"), (lagged, "has the parent")):
        with pytest.raises(fb.FormatError, match=f"'b' {message}"):
            save_network(tmp_path, extension, network)


def test_sparse_factors_are_expanded():
    generator = np.random.default_rng(0)
    rows = {name: generator.integers(200, size=300) for name in "abc"}
    rows["x"] = generator.normal(size=300)
    states = {"a": 1200, "b": 1100, "c": 200}
    structure = fb.Structure("[a][b][c][x|b:a]", states=states, continuous=["x"])
    network = fb.fit(structure, rows, prior=[fb.BDeu(1), fb.NormalInverseGamma(0, 10, 2, 1)])
    assert network["x"].to_factor().keys is not None
    regressions = export_distributions(network.parameters, "a test")["x"]
    assert np.array_equal(regressions.term_values[..., 0], network["x"].intercept)
    assert np.array_equal(regressions.variances, network["x"].variance)

    network = fb.fit(
        fb.Structure("[a][b][c|a:b]", states=dict.fromkeys("abc", 200)), rows, prior=fb.BDeu(1)
    )
    assert isinstance(network["c"].to_factor(), SparseFactor)
    assert np.array_equal(export_tables(network.parameters, "a test")["c"], network["c"].table)


@pytest.mark.parametrize("extension", FORMATS)
def test_oversized_sparse_table_is_rejected(tmp_path, extension):
    roots = [f"p{number}" for number in range(45)]
    network = fb.fit({"wide": roots}, {name: np.arange(2) for name in ["wide", *roots]})
    with pytest.raises(fb.FormatError, match=r"'wide'.*70,368,744,177,664 cells"):
        save_network(tmp_path, extension, network)


def test_invalid_paths_and_values(tmp_path):
    with pytest.raises(fb.FormatError, match=r"must name the format.*\.bif.*\.xdsl"):
        save_network(tmp_path, "atomic", build_unequal_network())
    with pytest.raises(fb.FormatError, match=r"only a \.fbn file stores statistics"):
        save_network(tmp_path, "bif", fb.summarize("[a]", {"a": [1]}))
    with pytest.raises(fb.FormatError, match="needs parameters"):
        save_network(tmp_path, "bif", build_unequal_network().structure)
    with pytest.raises(fb.FormatError, match="does not read"):
        fb.load(save_network(tmp_path, "dot", build_unequal_network()))
    with pytest.raises(TypeError, match="not a str"):
        fb.save("a.bif", build_unequal_network())
    with pytest.raises(FileNotFoundError):
        fb.load(tmp_path / "absent.bif")


def test_graphviz_reads_the_dot_file(tmp_path):
    network = networks.build_mixed_network()
    graph = pygraphviz.AGraph(str(save_network(tmp_path, "dot", network)))
    assert {*graph.edges()} == {(x, node) for node in network for x in network[node].parents}
    assert [node for node in graph if node.attr["shape"] == "ellipse"] == ["x", "z", "y"]


@pytest.mark.parametrize("name", ['a"]; evil -> b [x="', "a\\", "\\N", "<b>", "&lt;", "%1", "node"])
def test_special_names_are_escaped_in_dot(name):
    graph = pygraphviz.AGraph(string=build_labelled_network("a", name).to_dot())
    assert (len(graph.nodes()), len(graph.edges())) == (3, 2)
    drawing = ElementTree.fromstring(graph.draw(format="svg", prog="dot"))
    assert {text.text for text in drawing.findall(".//{*}text")} == {name, "z", "child"}


@pytest.mark.parametrize("control", ["\x1b", "\r", "\n", "\x7f", "\x9b", "\u202e"])
def test_control_characters_are_escaped_in_dot(control):
    escaped = repr(control)[1:-1]
    text = fb.fit({control: [], escaped: [control]}, {control: [0], escaped: [0]}).to_dot()
    assert all(line.isprintable() for line in text.split("\n"))
    graph = pygraphviz.AGraph(string=text)
    assert (len(graph.nodes()), len(graph.edges())) == (2, 1)
    drawing = ElementTree.fromstring(graph.draw(format="svg", prog="dot"))
    assert [element.text for element in drawing.findall(".//{*}text")] == [escaped, escaped]


def test_a_lag_is_a_node_in_dot(tmp_path):
    structure = fb.Structure({"x": [fb.Lag("x", 2), "a"]}, continuous=["x"])
    graph = pygraphviz.AGraph(str(save_network(tmp_path, "dot", structure)))
    assert {*graph.edges()} == {("x[t-2]", "x"), ("a", "x")}
    assert {node for node in graph if node.attr["shape"] == "ellipse"} == {"x", "x[t-2]"}


def test_model_string(tmp_path):
    text = "[d|c:a:b][a][b|a][c][e|d:b][alone]"
    assert build_unequal_network().to_model_string() == text
    assert save_network(tmp_path, "modelstring", fb.Structure(text)).read_text() == f"{text}\n"
    for name in ("a:b", "a]", " a"):
        with pytest.raises(fb.FormatError, match="among the nodes"):
            build_labelled_network("a", name).to_model_string()


def test_convert_command(tmp_path):
    path = save_network(tmp_path, "bif", build_unequal_network())
    for extension in ("net.gz", "fbn", "xdsl", "xml"):
        source, path = path, tmp_path / f"converted.{extension}"
        assert CliRunner().invoke(convert, [str(source), str(path)]).exit_code == 0
    assert_same(fb.load(path), build_unequal_network())
    assert CliRunner().invoke(convert, [str(path), str(tmp_path / "a.doc")]).exit_code == 2


def test_only_fbn_supports_a_lone_surrogate(tmp_path):
    text = "caf\udce9"
    for node, states in [(text, ["x"]), ("a", [text])]:
        structure = fb.Structure({node: []}, states={node: states})
        network = fb.Network.from_tables(structure, {node: [1]})
        for extension in ("bif", "xml", "net", "xdsl", *["dot", "modelstring"] * (node == text)):
            with pytest.raises(fb.FormatError, match=r"'caf\\udce9'.*not valid Unicode"):
                fb.save(network, tmp_path / f"network.{extension}")
        fb.save(network, tmp_path / "network.fbn")
        assert fb.load(tmp_path / "network.fbn").structure == structure
