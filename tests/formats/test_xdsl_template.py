"""An XDSL file keeps its layout, names and comments through a refit, but not its cases."""

import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import fastbn as fb
from fastbn.cli import main

DOCUMENT = """<?xml version="1.0" encoding="ISO-8859-1"?>
<!-- For internal use -->
<smile version="1.0" id="Pumps" numsamples="500">
<properties><property id="owner">Müller &amp; sons</property></properties>
<nodes>
<cpt id="Wear" diagtype="target"><state id="worn" fault="true"/><state id="good"/>
 <probabilities>0.2 0.8</probabilities><property id="source">a &lt; b</property>
 <intervals>0 1 2</intervals></cpt>
<cpt id="Load"><state id="high"/><state id="low"/><probabilities>0.4 0.6</probabilities></cpt>
<noisymax id="Noise"><state id="loud"/><state id="quiet"/><parents>Wear Load</parents>
 <strengths>0 1 1 0</strengths><parameters>0.7 0.3 0 1 0.4 0.6 0 1 0.1 0.9</parameters></noisymax>
<deterministic id="Stop"><state id="yes"/><state id="no"/><parents>Wear Load</parents>
 <resultingstates>yes no no no</resultingstates></deterministic>
</nodes>
<observationcost><node id="Wear"><cost>5</cost></node></observationcost>
<extensions><genie version="1.0" app="GeNIe 4" name="Pumps">
<comment>Two
  lines</comment>
<submodel id="Inside"><name>Inside</name>
<node id="Wear"><name>Verschleiß</name><position>1 2 30 40</position>
<state id="worn"><fix>Replace</fix></state><state id="good"><fix>None</fix></state>
</node></submodel>
<node id="Load"><defcomment row="0" col="0">Measured</defcomment></node>
<node id="Stop"><defcomment row="0" col="1">Guessed</defcomment></node>
<node id="Noise"><name>Noise</name><arccomment parent="Wear" child="Noise">Sure</arccomment></node>
</genie></extensions>
</smile>"""


@pytest.fixture(autouse=True)
def source_network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "expert.xdsl").write_text(DOCUMENT, encoding="latin-1")
    return fb.load("expert.xdsl")


def read_without_numbers(path):
    text = ElementTree.canonicalize(from_file=path, strip_text=True, with_comments=True)
    return re.sub(r"<(probabilities|parameters)>[^<]*", r"<\1>", text)


def assert_equal_tables(actual, expected):
    for node in expected:
        assert actual[node].states == expected[node].states
        np.testing.assert_allclose(actual[node].table, expected[node].table, atol=1e-12)


def copy_through_file(network):
    fb.save(network, "model.fbn")
    return fb.load("model.fbn")


@pytest.mark.parametrize(
    "transform",
    [
        lambda network: network,
        copy_through_file,
        lambda network: pickle.loads(pickle.dumps(network)),
        lambda network: copy_through_file(network).update(network.sample(50, seed=1)),
        lambda network: fb.estimate(network.statistics + network.statistics),
        lambda network: fb.fit(network, network.sample(200, seed=1), method=fb.EM()),
        lambda network: fb.fit(network, network.sample(200, seed=1), group_by=[1] * 200)[1],
    ],
)
def test_a_refit_changes_only_the_numbers(source_network, transform):
    rows = source_network.sample(500, seed=0)
    network = transform(
        fb.fit(source_network.structure, rows, fixed={"Load": source_network["Load"]})
    )
    fb.save(network, "refit.xdsl")
    assert read_without_numbers("refit.xdsl") == read_without_numbers("expert.xdsl")
    assert_equal_tables(fb.load("refit.xdsl"), network)
    assert network["Wear"].table[0] != 0.2


def test_the_command_line_changes_only_the_numbers():
    assert main(["sample", "expert.xdsl", "500", "--seed", "0", "-o", "rows.csv"]) == 0
    assert main(["fit", "expert.xdsl", "rows.csv", "-q", "-o", "refit.xdsl"]) == 0
    assert read_without_numbers("refit.xdsl") == read_without_numbers("expert.xdsl")


def test_a_deterministic_node_that_a_prior_smooths_becomes_a_table(source_network):
    network = fb.fit(source_network, source_network.sample(100, seed=0), prior=fb.BDeu(1))
    fb.save(network, "refit.xdsl")
    assert ElementTree.parse("refit.xdsl").find("nodes/*[@id='Stop']").tag == "cpt"
    assert_equal_tables(fb.load("refit.xdsl"), network)


def test_other_states_keep_the_layout_but_not_what_refers_to_the_old_ones(source_network):
    structure = fb.Structure(source_network, states={"Wear": ["broken", "worn", "new"]}, nodes={})
    network = fb.fit(structure, {node: [] for node in structure.nodes}, prior=fb.BDeu(1))
    fb.save(network, "refit.xdsl")
    root = ElementTree.parse("refit.xdsl").getroot()
    assert [section.tag for section in root] == ["properties", "nodes", "extensions"]
    assert root.findtext(".//node[@id='Wear']/name") == "Verschleiß"
    assert root.find(".//state[@id='worn']").get("fault") == "true"
    assert [x.text for x in root.iter("fix")] == ["Replace"]
    assert [x.text for x in root.iter("defcomment")] == ["Measured"]
    assert [x.tag for x in root.find("nodes/cpt")[3:]] == ["probabilities", "property"]
    assert_equal_tables(fb.load("refit.xdsl"), network)


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16"])
def test_saved_models_have_no_cases_and_no_old_parameters(tmp_path, encoding):
    cases = '<cases><case name="Jane Doe"><evidence node="Wear" state="worn"/></case></cases>'
    text = DOCUMENT.replace("ISO-8859-1", encoding).replace("<extensions>", f"{cases}<extensions>")
    text = text.replace("0.2 0.8", "<![CDATA[0.1234 0.8766]]>")
    (tmp_path / "cases.xdsl").write_text(text, encoding=encoding)
    expert = fb.load("cases.xdsl")
    network = copy_through_file(fb.fit(expert, expert.sample(500, seed=0)))
    fb.save(network, "refit.xdsl")
    assert read_without_numbers("refit.xdsl") == read_without_numbers("expert.xdsl")
    template = network.structure.xdsl_template.decode()
    assert "Jane" not in template
    assert "0.1234" not in template


def test_a_deeply_nested_layout_is_dropped(source_network, tmp_path):
    text = DOCUMENT.replace("Sure", "<a>" * 5000 + "</a>" * 5000)
    (tmp_path / "nested.xdsl").write_text(text, encoding="latin-1")
    fb.save(fb.load("nested.xdsl"), "copy.xdsl")
    assert_equal_tables(fb.load("copy.xdsl"), source_network)


def test_separate_fits_of_groups_store_one_template(source_network, tmp_path):
    text = DOCUMENT.replace("Sure", "x" * 100_000)
    (tmp_path / "large.xdsl").write_text(text, encoding="latin-1")
    rows = source_network.sample(1000, seed=0)
    networks = fb.fit(
        fb.load("large.xdsl"), rows, prior=fb.BDeu(1), method=fb.EM(), group_by=[0, 1] * 500
    )
    fb.save(copy_through_file(networks)[1], "group.xdsl")
    assert (tmp_path / "model.fbn").stat().st_size < 200_000
    assert ElementTree.parse("group.xdsl").findtext(".//arccomment") == "x" * 100_000


def test_a_file_of_agrum_is_written_in_the_standard_order(tmp_path):
    table = '<cpt id="Heat"><state id="a"/><state id="b"/><parents>Wear Load</parents>'
    table += "<probabilities>.1 .9 .2 .8 .3 .7 .4 .6</probabilities></cpt></nodes>"
    text = DOCUMENT.replace("GeNIe 4", "aGrUM").replace("</nodes>", table)
    (tmp_path / "agrum.xdsl").write_text(text, encoding="latin-1")
    network = fb.load("agrum.xdsl")
    fb.save(network, "copy.xdsl")
    assert_equal_tables(fb.load("copy.xdsl"), network)


def test_a_prior_network_does_not_bring_its_template(source_network):
    structure = fb.Structure({"Wear": []}, states={"Wear": ["worn", "good"]})
    network = copy_through_file(
        fb.fit(structure, {"Wear": ["worn"]}, prior=fb.BDe(source_network, 1))
    )
    assert network.structure.xdsl_template is None
    assert network.prior.network.structure.xdsl_template is None
