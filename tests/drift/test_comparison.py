"""What `compare` measures, and how it shows it."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import fastbn as fb

GAUSSIAN = fb.Structure("[x][y|x]", continuous=True)


def fit_counts(graph, table, **options):
    """Return a fit to a table of counts, whose axes are the nodes in the order written."""
    table, structure = np.asarray(table, float), fb.Structure(graph)
    cells = np.indices(table.shape).reshape(table.ndim, -1).T
    return fb.fit(structure, cells, weights=table.ravel(), **options)


def sample_regression(seed, rows=200, intercept=1, slope=2, noise=1, centre=0):
    x, errors = np.random.default_rng(seed).normal(size=(2, rows))
    return {"x": centre + x, "y": intercept + slope * (centre + x) + noise * errors}


def test_a_change_is_attributed_to_its_node_and_not_to_its_children():
    old = fit_counts("[a][b|a]", [[900, 100], [500, 500]])
    drift = fb.compare(old, fit_counts("[a][b|a]", [[1400, 600], [250, 250]]))
    assert [(x.node, x.given) for x in drift.significant] == [("a", {}), ("b", {"a": 0})]
    assert (drift.tested, drift.largest) == (3, pytest.approx(0.3))
    changed, unchanged = drift["b"]
    assert (changed.old_rows, changed.new_rows, changed.most_moved) == (1000, 2000, 1)
    assert (changed.size, changed.old, changed.new) == pytest.approx((0.2, 0.1, 0.3))
    assert (unchanged.size, unchanged.p_value, unchanged.significant) == (0, 1, False)


def test_the_same_change_needs_enough_rows_and_priors_add_none():
    def compare_scaled(scale, **options):
        networks = (fit_counts("[a]", scale * np.array(x), **options) for x in ([8, 2], [4, 6]))
        return fb.compare(*networks)["a"][0]

    assert [compare_scaled(scale).significant for scale in (1, 10)] == [False, True]
    assert compare_scaled(1).size == compare_scaled(10).size == pytest.approx(0.4)
    smoothed = compare_scaled(1, prior=fb.Dirichlet(5))
    assert (smoothed.size, smoothed.p_value) == (pytest.approx(0.2), compare_scaled(1).p_value)


def test_states_are_matched_by_label_when_added_lost_or_reordered():
    old = fb.Structure("[site][ok|site]", states={"site": ["s", "n", "w"], "ok": ["TRUE", "FALSE"]})
    before = {"site": ["n", "s", "w"] * 100, "ok": [True, False, True] * 100}
    after = {"site": ["n", "s", "e"] * 100, "ok": [True, False, False] * 100}
    drift = fb.compare(fb.fit(old, before), fb.summarize("[ok|site][site]", after))
    assert (drift.added_states, drift.removed_states) == ({"site": ("e",)}, {"site": ("w",)})
    [actual] = drift.significant
    assert (actual.node, actual.most_moved, actual.size) == ("site", "e", pytest.approx(1 / 3))
    by_site = {x.given["site"]: (x.old_rows, x.new_rows, x.size) for x in drift["ok"]}
    expected = {"s": (100, 100, 0), "n": (100, 100, 0), "w": (100, 0, np.nan)}
    np.testing.assert_equal(by_site, expected | {"e": (0, 100, np.nan)})


def test_a_node_that_grows_past_127_states():
    old, new = ({"a": np.arange(size).repeat(3), "b": [0, 0, 1] * size} for size in (100, 300))
    drift = fb.compare(fb.summarize("[a][b|a]", old), fb.summarize("[a][b|a]", new))
    assert drift["a"][0].size == pytest.approx(2 / 3)
    assert [x.size for x in drift["b"] if x.old_rows] == [0] * 100


@pytest.mark.parametrize("prior", [None, [fb.BDeu(2), fb.BGe()]])
@pytest.mark.parametrize("copies", [45, 20])
def test_sparse_families_match_equivalent_dense_ones(prior, copies):
    """Parents that are copies of one column make a family sparse, and change nothing else."""
    generator = np.random.default_rng(0)
    names = [f"p{index}" for index in range(copies)]
    networks = {"sparse": [], "dense": []}
    for states in (1 + (copies == 45), 4):  # With 20 parents, only the new table is sparse.
        parent = generator.integers(0, 2, 400)
        rows = dict.fromkeys(names, parent) | {"x": generator.integers(0, states, 400)}
        rows["y"] = generator.normal(parent * states / 4)
        for storage, parents in (("sparse", names), ("dense", names[:1])):
            structure = fb.Structure({"x": parents, "y": parents}, continuous="y")
            networks[storage].append(fb.fit(structure, rows, prior=prior))
    sparse, dense = (fb.compare(*pair) for pair in networks.values())
    for node in "xy":
        actual, expected = (sorted(x[node], key=lambda x: x.given["p0"]) for x in (sparse, dense))
        assert [x.p_value for x in actual] == pytest.approx([x.p_value for x in expected], rel=1e-9)
        assert [x.size for x in actual] == pytest.approx(
            [x.size for x in expected], abs=0.01 if prior else 1e-12
        )


@pytest.mark.parametrize(
    ("change", "aspect"),
    [
        ({"intercept": 2}, "mean"),
        ({"slope": 3}, "coefficient of x"),
        ({"noise": 2}, "standard deviation"),
    ],
)
def test_a_regression_is_measured_over_its_parents_values(change, aspect):
    old, new = sample_regression(0), sample_regression(1, **change)
    networks = [fb.fit(GAUSSIAN, rows) for rows in (old, new)]
    [actual] = fb.compare(*networks).significant
    assert (actual.node, actual.most_moved) == ("y", aspect)
    x = np.concatenate([old["x"], new["x"]])
    first, second = (fit["y"].intercept + fit["y"].coefficients[0] * x for fit in networks)
    means = (0, np.sqrt(np.mean((first - second) ** 2)))
    grid = np.linspace(-20, 20, 100_001)
    densities = [
        stats.norm(m, f["y"].variance ** 0.5).pdf(grid)
        for m, f in zip(means, networks, strict=True)
    ]
    assert actual.size == pytest.approx(
        integrate.trapezoid(abs(np.subtract(*densities)), grid) / 2, 1e-5
    )


def test_a_large_offset_changes_no_test_result():
    near, far = (
        fb.compare(
            *(
                fb.fit(GAUSSIAN, sample_regression(seed, centre=centre, noise=seed))
                for seed in (1, 2)
            )
        )
        for centre in (0, 1e9)
    )
    for node in "xy":
        assert far[node][0].size == pytest.approx(near[node][0].size, abs=1e-5)
        assert far[node][0].p_value == pytest.approx(near[node][0].p_value, rel=1e-3)


def test_rounding_in_a_deterministic_node_is_not_drift():
    def summarize_deterministic(seed, **options):
        return fb.summarize(
            GAUSSIAN, sample_regression(seed, noise=0, slope=0.1, centre=100, **options)
        )

    for seed in range(1, 20):
        assert not fb.compare(summarize_deterministic(0), summarize_deterministic(seed))["y"][
            0
        ].significant
    assert (
        fb.compare(summarize_deterministic(0), summarize_deterministic(1, intercept=1.001)).largest
        == 1
    )


def test_given_parameters_are_exact():
    structure = fb.Structure("[a][x][y|x]", continuous=["x", "y"])
    tables = {"a": [0.9, 0.1, 0], "x": (0, [], 1), "y": (1, [2], 1)}
    exact = fb.Network.from_tables(structure, tables)
    rows = {"a": [0] * 165 + [1] * 35, **sample_regression(1, slope=2.2)}
    for drift in (fb.compare(exact, fit := fb.fit(structure, rows)), fb.compare(fit, exact)):
        assert drift["a"][0].p_value == pytest.approx(2 * stats.binom.sf(34, 200, 0.1), 0.01)
        assert {drift["a"][0].old_rows, drift["a"][0].new_rows} == {200, np.inf}
        design = np.column_stack([np.ones(200), rows["x"]])
        residual = np.linalg.lstsq(design, rows["y"])[1][0]
        gained = np.sum((rows["y"] - design @ [1, 2]) ** 2) - residual
        assert drift["y"][0].p_value == pytest.approx(2 * stats.chi2.sf(gained, 2))
    impossible = fb.fit(structure, rows | {"a": [0] * 180 + [1] * 19 + [2]})
    assert fb.compare(exact, impossible)["a"][0].significant
    with pytest.raises(fb.DataError, match="neither network was fitted"):
        fb.compare(exact, exact)


def test_two_given_networks_have_sizes_but_no_tests():
    structure = fb.Structure("[a][y|a]", continuous="y")
    old, new = (
        fb.Network.from_tables(structure, {"a": [p, 1 - p], "y": ([0, 4 * p], [], 1)})
        for p in (0.25, 0.5)
    )
    drift = fb.compare(old, new)
    assert [*drift.to_frame()["size"]] == pytest.approx([0.25, 0, 2 * stats.norm.cdf(0.5) - 1])
    assert (drift.tested, drift.significant, drift.largest) == (0, [], 0)
    assert "given" in str(drift).splitlines()[2]


@pytest.mark.parametrize("given", [False, True], ids=["fitted", "given"])
def test_the_order_of_nodes_and_of_parents_does_not_matter(given):
    graph = {"a": [], "b": [], "c": ["a", "b"], "u": [], "v": ["u"], "y": ["u", "a", "v", "b"]}
    backwards = {node: graph[node][::-1] for node in reversed(graph)}
    structures = [fb.Structure(x, continuous=["u", "v", "y"]) for x in (graph, backwards)]

    def rows(seed, slope):
        generator = np.random.default_rng(seed)
        a, b, c = (generator.integers(size, size=3000) for size in (2, 3, 2))
        u, v, y = generator.normal(size=(3, 3000))
        # Each column has its own rounding error: that of a float32 near 1e7 would hide y's noise.
        y = (slope * u + (a + b) * v + y) / 10 + 1e7
        return {"a": a, "b": b, "c": c | a > b, "u": u.astype("f4"), "v": u + v, "y": y}

    old = fb.fit(structures[0], rows(0, 1))
    if given:
        tables = {x: old[x].table for x in "abc"}
        tables |= {x: (old[x].intercept, old[x].coefficients, old[x].variance) for x in "uvy"}
        old = fb.Network.from_tables(
            fb.Structure(graph, states=old.parameters.states, continuous=[*"uvy"]), tables
        )
    expected, actual = (fb.compare(old, fb.fit(x, rows(1, 2))) for x in structures)
    assert isinstance(actual, fb.Drift)
    assert [x.node for x in actual.significant] == ["y"] * 6
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame())


def test_a_fit_to_no_rows():
    structure = fb.Structure("[a][y|a]", states={"a": 2}, continuous="y")
    prior = [fb.BDeu(1), fb.BGe(0)]
    empty = fb.fit(structure, {"a": [], "y": []}, prior=prior)
    nonempty = fb.fit(structure, {"a": [0, 1], "y": [1.0, 2.0]}, prior=prior)
    with pytest.warns(fb.FitWarning, match="side has no row"):
        assert fb.compare(empty, empty).to_frame().empty
    with pytest.warns(fb.FitWarning, match="The old side has no row"):
        drift = fb.compare(empty, nonempty)
    assert drift.to_frame()["size"].isna().sum() == 3
    assert str(drift).startswith("0 of 0 tested")


@pytest.mark.parametrize(("site", "y"), [("n", 1.0), (None, 1.0), (None, None)])
def test_nodes_with_too_few_rows_leave_the_others_to_be_compared(site, y):
    structure = fb.Structure("[x][y|x][site][ok|site]", continuous=["x", "y"])
    old = fb.summarize(structure, sample_regression(0) | {"site": ["n"] * 200, "ok": [0, 1] * 100})
    rows = {"x": sample_regression(1, centre=3)["x"], "site": [site] * 200, "ok": [0, 1] * 100}
    new = fb.summarize(structure, rows | {"y": [y] + [None] * 199})
    expected = fb.compare(
        *(
            fb.summarize(fb.Structure("[x]", continuous=True), x)
            for x in (sample_regression(0), rows)
        )
    )
    for drift in (fb.compare(old, new), fb.compare(new, fb.estimate(old))):
        assert drift.uncompared == (("y",) if site else ("y", "site", "ok"))
        assert {x.node for x in drift.significant} == ({"x", "y"} if site else {"x", "y", "site"})
        assert [(x.most_moved, x.size) for x in drift["y"]] == [("missing rate", 0.995 if y else 1)]
        assert drift["x"][0].size == pytest.approx(expected.largest)
        assert "too few rows to compare: 'y'" in str(drift)
    with pytest.raises(fb.DataError, match="nothing to compare"):
        fb.compare(old, fb.summarize(structure, []))


def test_bad_arguments():
    network = fit_counts("[a][b|a]", [[1, 2], [3, 4]])
    with pytest.raises(fb.StructureError, match="different graphs: the parents of 'b'"):
        fb.compare(network, fit_counts("[a][b]", [[1, 2], [3, 4]]))
    with pytest.raises(TypeError, match="not a str"):
        fb.compare(network, "new.fbn")
    with pytest.raises(ValueError, match="alpha"):
        fb.compare(network, network, alpha=5)
    with pytest.raises(ValueError, match="design_effect"):
        fb.compare(network, network, design_effect=(1, 0))
    with pytest.raises(KeyError, match="no node 'c'"):
        fb.compare(network, network)["c"]


@pytest.fixture
def special_label_drift():
    old = {"day": [date(2024, 1, 1)] * 100, "<b>": ["$a$"] * 100}
    new = old | {"<b>": ["$a$"] * 60 + ["<i>\n$\\x$"] * 40}
    return fb.compare(*(fb.fit({"<b>": ["day"]}, rows) for rows in (old, new)))


def test_text_html_frame_and_json(special_label_drift):
    assert (
        str(special_label_drift).splitlines()[0]
        == "1 of 2 tested configurations changed significantly (alpha = 0.01)"
    )
    assert r"<b> day=2024-01-01 <i>\n$\\x$: 0 -> 0.4 | 0.4000 100 100" in " ".join(
        str(special_label_drift).split()
    )
    page = special_label_drift._repr_html_()
    assert "&lt;i&gt;" in page
    assert "<i>" not in page
    frame = special_label_drift.to_frame()
    assert frame[frame.significant].iloc[0].tolist() == [*special_label_drift.significant[0]]
    assert pd.api.types.is_float_dtype(frame.adjusted_p_value)
    report = json.loads(json.dumps(special_label_drift.to_dict(), allow_nan=False))
    assert report["significant"][0]["given"] == {"day": "2024-01-01"}


def test_the_plot_has_a_bar_for_each_change(special_label_drift):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    ax = special_label_drift.plot(figure.subplots())
    figure.draw_without_rendering()
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([0.4, 0])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["<b> | day=2024-01-01", "day"]


def test_two_given_networks_are_not_described_as_unchanged():
    old, new = (fb.Network.from_tables("[a]", {"a": [p, 1 - p]}) for p in (0.1, 0.9))
    title, _, row = str(fb.compare(old, new)).splitlines()
    assert title == "Differences, not tested: neither network has rows"
    assert row.split()[-5:] == ["0.8000", "given", "given", "-", "-"]
