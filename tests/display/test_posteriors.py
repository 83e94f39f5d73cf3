"""What plots and the page show of posteriors, and of the rows of large tables."""

import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import fastbn as fb
from fastbn.display import plot_style

TABLES = {"rain": [0.8, 0.2], "wet": [[0.9, 0.1], [0.2, 0.8]], "delay": ([1, 5], [], [1, 4])}
STRUCTURE = fb.Structure(
    "[rain][wet|rain][delay|wet]",
    states={"rain": ["no", "yes"], "wet": ["dry", "<b>$wet$"]},
    continuous=["delay"],
)
NETWORK = fb.Network.from_tables(STRUCTURE, TABLES)


def get_texts(ax):
    return [text.get_text() for text in ax.texts]


def get_note(ax):
    return " ".join(ax.get_xlabel().split())


def read_text(html):
    parts = []
    parser = HTMLParser()
    parser.handle_data = parts.append
    parser.feed(html)
    return " ".join(" ".join(parts).split())


def test_the_graph_shows_each_posterior_and_highlights_the_evidence():
    ax = NETWORK.plot(Figure().subplots(), given={"wet": "<b>$wet$", "delay": None})
    texts = " ".join(get_texts(ax))
    assert "rain no 33.3% yes 66.7%" in texts
    assert "wet dry 0% <b>$wet$ 100%" in texts
    assert "delay mean 5 s.d. 2" in texts
    assert [x.get_text() for x in ax.texts if x.get_color() == "white"] == ["wet"]
    bars = [x.get_width() for x in ax.patches if to_hex(x.get_facecolor()) == plot_style.BLUE]
    assert bars[1] / bars[0] == pytest.approx(2)


def test_the_least_probable_of_many_states_share_a_bar():
    network = fb.Network.from_tables("[a]", {"a": np.arange(1, 21) / 210})
    texts = get_texts(network.plot(Figure().subplots(), given={}))
    assert texts[1:-1:2] == [*map(str, range(13, 20)), "(13 others)"]
    assert texts[-2] == f"{91 / 210:.1%}"


def test_impossible_evidence_is_not_drawn():
    network = fb.Network.from_tables(STRUCTURE, TABLES | {"rain": [1, 0]})
    with pytest.raises(fb.DataError, match="probability zero"):
        network.plot(Figure().subplots(), given={"rain": "yes"})


@pytest.fixture(scope="module")
def skewed_node():
    generator = np.random.default_rng(0)
    rows = {
        "a": generator.choice(["common", "rare"], 5000, p=[0.99, 0.01]),
        "b": generator.integers(30, size=5000),
        "y": generator.integers(2, size=5000),
    }
    return fb.fit("[a][b][y|a:b]", rows)["y"]


def test_a_table_plot_keeps_every_parent_state_or_names_it(skewed_node):
    ax = skewed_node.plot(Figure().subplots(), limit=31)
    texts = get_texts(ax)
    assert {"a", "b", "(rows)", "common", "rare", *map(str, range(30))} <= {*texts}
    assert get_note(ax) == "31 of 60 configurations"
    ax = skewed_node.plot(Figure().subplots(), limit=5)
    assert "rare" in get_texts(ax)
    assert "no row shows b = " in get_note(ax)


def test_given_filters_the_rows_of_a_table_plot(skewed_node):
    ax = skewed_node.plot(Figure().subplots(), given={"a": "common", "b": {3, 7}})
    expected = [f" {x:.3f}" for x in skewed_node.table[0, [3, 7]].ravel()]
    assert get_texts(ax)[:10] == [*expected, "a", "common", "common", "b", "3", "7"]
    for given, message in ({"y": 0}, "labelled by 'a', 'b'"), ({"a": "x"}, "not a state of 'a'"):
        with pytest.raises(fb.DataError, match=message):
            skewed_node.plot(given=given)


def test_the_page_has_marginals_shading_and_the_prior():
    network = fb.fit(STRUCTURE, NETWORK.sample(200, seed=0), prior=fb.BDeu(3))
    page = network.to_html(given={"rain": "yes"})
    text = read_text(page)
    assert "rain (evidence) no 0% yes 100%" in text
    assert f"dry {network['wet'].table[1, 0]:.1%} <b>$wet$" in text
    assert "P(wet | rain) given wet rain dry <b>$wet$ (rows)" in text
    assert "BDeu(size=3): rain, wet No prior (maximum likelihood): delay" in text
    assert f"/{network['wet'].table[0, 0] / 2:.2f})" in page


def test_a_page_labels_approximate_marginals():
    structure = fb.Structure("[x][y|x]", continuous=["x"], nodes={"y": fb.Logistic()})
    network = fb.Network.from_tables(structure, {"x": (0, [], 1), "y": (0, [1])})
    assert "are estimated from 100,000 draws" in read_text(network.to_html())


@pytest.mark.parametrize("evidence", [{0, 1}, fb.Likelihood({0: 1, 1: 3})])
def test_a_page_highlights_set_and_likelihood_evidence(evidence):
    network = fb.Network.from_tables("[a]", {"a": [0.25, 0.25, 0.5]})
    counts = [network.to_html(given={"a": x}).count("evidence") for x in (evidence, 1, None)]
    assert counts[0] == counts[1] > counts[2]


MEASURE_PAGE = """<body><iframe src="page.html" width="1000" onload="
  const page = this.contentDocument, width = x => x.getBoundingClientRect().width;
  const fractions = [...page.querySelectorAll('.track')].map(x => width(x.firstChild) / width(x));
  const links = [...page.querySelectorAll('a')].map(x => x.getAttribute('href'));
  document.body.textContent = [
    ...fractions.map(x => x.toFixed(2)),
    links.every(x => page.querySelector(x)),
    page.documentElement.scrollWidth <= 1000,
    page.querySelectorAll('td b').length,
  ].join(' ');
"></iframe></body>"""


def test_a_browser_lays_out_the_page(tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    (tmp_path / "page.html").write_text(NETWORK.to_html(), encoding="utf-8")
    (tmp_path / "measure.html").write_text(MEASURE_PAGE)
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [browser, *flags, f"--user-data-dir={tmp_path}", (tmp_path / "measure.html").as_uri()]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert read_text(output) == "0.80 0.20 0.76 0.24 true true 0"
