"""`fixed=`: nodes that keep their parameters under every method, update and file."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import fastbn as fb

GRAPH = {"a": [], "b": [], "c": ["a", "b"]}
STATES = {"a": ["yes", "no"], "b": ["low", "mid", "high"], "c": ["on", "off"]}
TABLE = np.array([[[0.9, 0.1], [0.7, 0.3], [0.6, 0.4]], [[0.5, 0.5], [0.2, 0.8], [0.05, 0.95]]])
SOURCE_NETWORK = fb.Network.from_tables(
    fb.Structure(GRAPH, states=STATES), {"a": [0.3, 0.7], "b": [0.2, 0.3, 0.5], "c": TABLE}
)
FIXED = {"c": SOURCE_NETWORK["c"]}
SENSOR = [[0.95, 0.05], [0.1, 0.9]]

MIXED_GRAPH = {"a": [], "b": [], "x": [], "z": [], "y": ["a", "x", "b", "z"]}
RANDOM = np.random.default_rng(0).uniform(0.2, 0.8, 40)
TYPED_CASES = {
    "Gaussian": (None, (RANDOM[:6].reshape(2, 3), RANDOM[6:18].reshape(2, 3, 2), 0.5)),
    "Logistic": (fb.Logistic(), ([0.2, -0.3], RANDOM[:10].reshape(2, 5))),
    "Poisson": (fb.Poisson(), (-0.5, RANDOM[:5])),
    "Binomial": (fb.Binomial(4), (-0.5, RANDOM[:5])),
}


def sample_rows(network=SOURCE_NETWORK, row_count=400, seed=0):
    return pd.DataFrame(network.sample(row_count, seed=seed).to_pydict())


def build_typed_network(name):
    node_type, parameters = TYPED_CASES[name]
    states = {"a": STATES["a"], "b": STATES["b"]}
    states |= {"y": ["p", "q", "r"]} if name == "Logistic" else {}
    continuous = ["x", "z"] if node_type else ["x", "z", "y"]
    nodes = {"y": node_type} if node_type else {}
    structure = fb.Structure(MIXED_GRAPH, states=states, continuous=continuous, nodes=nodes)
    tables = {"a": [0.3, 0.7], "b": [0.2, 0.3, 0.5], "x": (0, [], 1), "z": (1, [], 2)}
    return fb.Network.from_tables(structure, tables | {"y": parameters})


def reverse_orders(structure):
    """Return the structure with each node's parents and states in reverse order."""
    graph = {node: parents[::-1] for node, parents in structure.parents.items()}
    states = {node: labels[::-1] for node, labels in structure.states.items()}
    return fb.Structure(graph, **structure.get_options() | {"states": states})


def score_node(network, rows, node):
    return network.log_likelihood(rows, by_node=True)[node]


def save_and_load(value, directory):
    fb.save(value, directory / "saved.fbn")
    return fb.load(directory / "saved.fbn")


@pytest.mark.parametrize("prior", [None, fb.BDeu(2), {"a": fb.Dirichlet(3)}])
def test_other_nodes_are_fitted_as_without_it(prior):
    rows = sample_rows()
    network = fb.fit(SOURCE_NETWORK.structure, rows, prior=prior, fixed={"c": TABLE})
    free = fb.fit(SOURCE_NETWORK.structure, rows, prior=prior)
    assert_array_equal(network["c"].table, TABLE)
    assert_array_equal(network["c"].counts, free["c"].counts)
    assert_array_equal(network["a"].table, free["a"].table)
    assert network.report.rows == free.report.rows
    assert (network.report.fixed, free.report.fixed) == (["c"], [])
    assert network.structure == SOURCE_NETWORK.structure


def test_the_callers_array_is_copied():
    table = TABLE.copy()
    network = fb.fit(SOURCE_NETWORK.structure, sample_rows(), fixed={"c": table})
    table[:] = 0.5
    assert_array_equal(network.update(sample_rows(seed=1))["c"].table, TABLE)


def test_scores_count_no_parameters_for_it():
    rows = sample_rows()
    statistics = fb.fit(GRAPH, rows, fixed=FIXED).statistics
    free = fb.summarize(GRAPH, rows)
    for criterion in ("loglik", "aic", "bic", fb.BDeu(1)):
        expected = fb.score(free, criterion, by_node=True)
        expected["c"] = score_node(SOURCE_NETWORK, rows, "c").sum()
        assert fb.score(statistics, criterion, by_node=True) == pytest.approx(expected)


@pytest.mark.parametrize("use_estimate", [False, True])
@pytest.mark.parametrize("is_declared", [False, True])
def test_a_distribution_is_aligned_by_name_and_label(is_declared, use_estimate):
    structure = reverse_orders(SOURCE_NETWORK.structure)
    structure = structure if is_declared else fb.Structure(structure.parents)
    rows = sample_rows()
    seen = rows[rows.b != "mid"]
    if use_estimate:
        network = fb.estimate(fb.summarize(structure, seen), fixed=FIXED)
    else:
        network = fb.fit(structure, seen, fixed=FIXED)
    assert network["c"].parents == ("b", "a")
    assert network["b"].states == tuple(STATES["b"][:: -1 if is_declared else 1])
    assert_allclose(network["c"].probability("on", {"a": "no", "b": "mid"}), 0.2)
    assert_array_equal(score_node(network, seen, "c"), score_node(SOURCE_NETWORK, seen, "c"))


def test_a_file_with_text_states_fixes_integer_columns(tmp_path):
    tables = {"a": [0.5, 0.5], "b": SENSOR}
    fb.save(fb.Network.from_tables("[a][b|a]", tables), tmp_path / "expert.bif")
    fixed = {"b": fb.load(tmp_path / "expert.bif")["b"]}
    rows = {"a": [0, 1, 1], "b": [0, 1, 0]}
    for structure in ("[a][b|a]", fb.Structure("[a][b|a]", states={"a": [1, 0], "b": [1, 0]})):
        network = fb.fit(structure, rows, fixed=fixed)
        assert network["b"].probability(1, {"a": 0}) == 0.05
        assert network["a"].probability(1) == 2 / 3


@pytest.mark.parametrize("name", TYPED_CASES)
def test_each_type_is_aligned_scored_updated_and_saved(name, tmp_path):
    source = build_typed_network(name)
    rows, later = sample_rows(source), sample_rows(source, seed=1)
    rows.loc[:20, "x"] = np.nan if name == "Poisson" else 0
    network = fb.fit(reverse_orders(source.structure), rows, fixed={"y": source["y"]})
    network = save_and_load(pickle.loads(pickle.dumps(network)), tmp_path).update(later, decay=0.5)
    assert_allclose(score_node(network, later, "y"), score_node(source, later, "y"))
    complete = rows.dropna()
    expected = score_node(source, complete, "y").sum() / 2 + score_node(source, later, "y").sum()
    assert fb.score(network.statistics, "bic", by_node=True)["y"] == pytest.approx(expected)
    assert network.report.rows["y"] == len(complete) / 2 + len(later)
    assert "fixed" in repr(network["y"])
    assert len(network["y"].to_frame(counts=True)) >= 6


def test_a_noisy_max_distribution_keeps_its_form_and_levels(tmp_path):
    states = {"a": ["no", "yes"], "b": ["none", "some", "much"], "c": ["none", "some", "much"]}
    links = {"a": [[1, 0, 0], [0.3, 0.5, 0.2]], "b": [[1, 0, 0], [0.5, 0.4, 0.1], [0.1, 0.2, 0.7]]}
    tables = {"a": [0.5, 0.5], "b": [0.4, 0.3, 0.3], "c": (links, [0.9, 0.07, 0.03])}
    structure = fb.Structure(GRAPH, states=states, nodes={"c": fb.NoisyMax()})
    source = fb.Network.from_tables(structure, tables)
    rows = sample_rows(source)
    undeclared_type = reverse_orders(fb.Structure(GRAPH, states=states))
    for structure in (undeclared_type, reverse_orders(source.structure), GRAPH):
        network = fb.fit(structure, rows, fixed={"c": source["c"]})
        network = save_and_load(network, tmp_path).update(fb.summarize(structure, rows))
        expected = score_node(source, rows, "c")
        assert_allclose(score_node(network, rows, "c"), expected)
        assert sorted(network["c"].leak) == [0.03, 0.07, 0.9]
        score = fb.score(network.statistics, "aic", by_node=True)["c"]
        assert score == pytest.approx(2 * expected.sum())
    fb.save(network, tmp_path / "network.xdsl")
    assert sorted(fb.load(tmp_path / "network.xdsl")["c"].leak) == [0.03, 0.07, 0.9]


def test_a_glm_that_estimate_fixes_cannot_be_scored_or_freed(tmp_path):
    source = build_typed_network("Poisson")
    statistics = fb.summarize(source.structure, sample_rows(source))
    network = save_and_load(fb.estimate(statistics, fixed={"y": source["y"]}), tmp_path)
    assert_allclose(network["y"].coefficients, source["y"].coefficients)
    with pytest.raises(fb.DataError, match="'y' has no sufficient statistics"):
        fb.score(network.statistics, "bic")
    with pytest.raises(fb.DataError, match="'y' was fixed"):
        fb.estimate(network.statistics, fixed={})


def test_mcmc_samples_only_the_free_glm_nodes():
    nodes = {"a": fb.Logistic(), "b": fb.Logistic()}
    rows = {"a": [0, 1] * 50, "b": [0, 1, 1, 0] * 25}
    method = fb.MCMC(draws=400, seed=0)
    network = fb.fit(
        fb.Structure("[a][b|a]", nodes=nodes), rows, method=method, fixed={"b": (0.5, [2])}
    )
    assert network["b"].coefficients.tolist() == [[2]]
    assert [*network.report.r_hat] == ["a"]


def test_updates_and_sums_keep_it(tmp_path):
    rows, later = sample_rows(), sample_rows(seed=1)
    network = save_and_load(fb.fit(GRAPH, rows, prior=fb.BDeu(1), fixed=FIXED), tmp_path)
    expected = fb.fit(GRAPH, pd.concat([rows, later]), prior=fb.BDeu(1), fixed=FIXED)
    summary = fb.summarize(GRAPH, later)
    total = save_and_load(summary + network.statistics, tmp_path)
    for updated in (
        network.update(later),
        network.update(summary),
        network.update(later, align=GRAPH),
        fb.estimate(total, prior=fb.BDeu(1)),
    ):
        assert repr(updated) == repr(expected)
        assert_array_equal(updated["c"].table, TABLE)
    freed = fb.estimate(total, fixed={})
    assert_allclose(
        freed["c"].table, expected["c"].counts / expected["c"].counts.sum(-1)[..., None]
    )

    changed = network.update(later, align={"a": [], "b": ["a"], "c": ["b", "a"]})
    assert_array_equal(changed["c"].table, TABLE.swapaxes(0, 1))
    with pytest.raises(fb.StructureError, match="fixed distribution of 'c' has the parents"):
        network.update(later, align={"a": [], "b": [], "c": ["a"]})
    other = fb.estimate(summary, fixed={"c": np.full(TABLE.shape, 0.5)})
    with pytest.raises(fb.StructureError, match="'c' is fixed at different parameters"):
        network.statistics + other.statistics


def test_a_table_stays_with_its_labels_if_later_rows_order_them_differently():
    def to_frame(categories):
        return pd.DataFrame({"a": pd.Categorical(["y", "x"], categories)})

    network = fb.fit("[a]", to_frame(["y", "x"]), fixed={"a": [0.9, 0.1]})
    assert network.update(to_frame(["x", "y"]))["a"].probability("y") == 0.9
    with pytest.raises(fb.DataError, match="'z'"):
        network.update({"a": ["z"]})
    with pytest.raises(fb.DataError, match=r"'a' is 'z'.*fixed nodes"):
        network.update(fb.summarize("[a]", {"a": ["z"]}))


@pytest.mark.parametrize("name", ["EM", "MeanField", "Gibbs"])
def test_methods_recover_a_prevalence_through_a_known_sensor(name, tmp_path):
    method = {"EM": fb.EM(), "MeanField": fb.MeanField(), "Gibbs": fb.Gibbs(300, chains=2)}[name]
    structure = fb.Structure("[sick][test|sick]", hidden={"sick": 2})
    prior = None if name == "EM" else {"sick": fb.Dirichlet(1)}
    rows = {"test": [1] * 220 + [0] * 780}
    network = fb.fit(structure, rows, method=method, prior=prior, fixed={"test": SENSOR})
    for copy in (network, save_and_load(network, tmp_path)):
        assert_array_equal(copy["test"].table, SENSOR)
        assert_allclose(copy["sick"].table, [0.8, 0.2], atol=1e-5 if name == "EM" else 0.01)
    if prior:
        assert_array_equal(next(network.posterior_networks(1, seed=0))["test"].table, SENSOR)
    else:
        assert network.report.trace[-1] == pytest.approx(220 * np.log(0.22) + 780 * np.log(0.78))


@pytest.mark.parametrize("method", [fb.EM(), fb.MeanField(), fb.Gibbs(20)], ids=type)
def test_methods_accept_that_every_incomplete_family_is_fixed(method):
    rows = {"a": [0, 1, 1, 1], "b": [0, None, 1, 1]}
    network = fb.fit("[a][b|a]", rows, method=method, prior=fb.Dirichlet(1), fixed={"b": SENSOR})
    assert_array_equal(network["b"].table, SENSOR)
    assert_allclose(network["a"].table, [2 / 6, 4 / 6])


def test_a_start_does_not_replace_it_in_the_first_e_step():
    structure = fb.Structure("[sick][test|sick]", states={"test": 2}, hidden={"sick": 2})
    tables = {"sick": [0.5, 0.5], "test": [[0.3, 0.7], [0.6, 0.4]]}
    for start in (tables, fb.Network.from_tables(structure, tables)):
        method = fb.EM(start, max_iterations=1, tolerance=0)
        network = fb.fit(structure, {"test": [0, 1]}, method=method, fixed={"test": SENSOR})
        assert network["sick"].table[0] == pytest.approx((0.95 / 1.05 + 0.05 / 0.95) / 2)


def test_em_equals_a_general_optimizer_with_fixed_components():
    values = np.random.default_rng(0).normal([0, 0, 2], [1, 1, 0.5], (200, 3)).ravel()
    structure = fb.Structure("[h][x|h]", continuous=["x"], hidden={"h": 2})
    fixed = {"x": ([2, 0], [], [0.25, 1])}
    network = fb.fit(structure, {"x": values}, method=fb.EM(), fixed=fixed)
    densities = stats.norm([2, 0], [0.5, 1]).pdf(values[:, None])
    best = optimize.minimize_scalar(
        lambda weight: -np.log(densities @ [weight, 1 - weight]).sum(), bounds=(0, 1)
    )
    assert network["h"].table[0] == pytest.approx(best.x, abs=1e-4)
    assert network["x"].variance.tolist() == [0.25, 1]


@pytest.mark.parametrize("order", [(1, 4, 2, 0, 3), (3, 0, 4, 2, 1)])
def test_hidden_states_are_aligned_to_a_weak_fixed_child(order):
    structure = fb.Structure("[h][x|h][s|h]", continuous=["x"], states={"h": 5, "s": 5})
    sensor, means = 0.3 * np.eye(5) + 0.14, 10.0 * np.array(order)
    tables = {"h": np.full(5, 0.2), "x": (means, [], 1), "s": sensor}
    rows = sample_rows(fb.Network.from_tables(structure, tables), 600).drop(columns="h")
    hidden = fb.Structure(structure, hidden=["h"])
    network = fb.fit(hidden, rows, method=fb.EM(), fixed={"s": sensor})
    assert_allclose(network["x"].intercept, means, atol=0.5)


@pytest.mark.parametrize("means", [[10, 0, 5], [10, 5, 0]])
def test_regimes_are_aligned_to_fixed_transitions(means):
    graph = {"h": [fb.Lag("h")], "x": ["h"]}
    transitions = [[0.95, 0.04, 0.01], [0.1, 0.7, 0.2], [0.5, 0.1, 0.4]]
    structure = fb.Structure(graph, continuous=["x"], states={"h": 3})
    expected = fb.Network.from_tables(structure, {"h": transitions, "x": (means, [], 1)})
    rows = {"x": sample_rows(expected, 800).x.to_numpy()}
    hidden = fb.Structure(structure, hidden=["h"])
    method = fb.EM()
    network = fb.fit(hidden, rows, method=method, fixed={"h": transitions})
    assert_array_equal(network["h"].table, transitions)
    assert_allclose(network["x"].intercept, means, atol=0.6)


def test_fixing_one_tied_node_fixes_its_group():
    structure = fb.Structure({"b": ["a"], "d": ["c"]}, tied=[["b", "d"]])
    rows = {"a": [0, 1, 1], "b": [0, 1, 0], "c": [0, 0, 1], "d": [1, 0, 1]}
    network = fb.fit(structure, rows, prior=fb.BDeu(1), fixed={"d": SENSOR}).update(rows)
    assert network["b"].table.tolist() == network["d"].table.tolist() == SENSOR
    assert (network["b"].parents, network["d"].parents) == (("a",), ("c",))
    scores = fb.score(network.statistics, "bic", by_node=True)
    expected = 2 * np.log([0.95, 0.9, 0.1, 0.05, 0.95, 0.9]).sum()
    assert scores["b"] + scores["d"] == pytest.approx(expected)
    fb.fit(structure, rows, fixed={"b": SENSOR, "d": np.array(SENSOR)})
    with pytest.raises(fb.StructureError, match="are tied, but are fixed at different"):
        fb.fit(structure, rows, fixed={"b": SENSOR, "d": np.eye(2)})


@pytest.mark.parametrize("prior", [None, [fb.BDeu(1), fb.NormalInverseGamma(0, 1, 2, 1)]])
def test_with_lags_only_the_transitions_are_fixed(prior, tmp_path):
    structure = fb.Structure({"s": [fb.Lag("s")], "x": [fb.Lag("x")]}, continuous=["x"])
    generator = np.random.default_rng(0)
    rows = {"s": generator.integers(2, size=60), "x": generator.normal(size=60)}
    options = {"sequence": np.arange(60) // 6, "prior": prior}
    free = fb.fit(structure, rows, **options)
    network = fb.fit(structure, rows, fixed={"s": SENSOR, "x": (1, [0.5], 2)}, **options)
    network = save_and_load(network, tmp_path)
    assert_array_equal(network["s"].table, SENSOR)
    assert (network["x"].coefficients, network["x"].variance) == (0.5, 2)
    assert repr(network.initial) == repr(free.initial)
    # Only the initial time slices have free parameters: one probability, a mean and a variance.
    scores = [fb.score(network.statistics, criterion) for criterion in ("loglik", "aic")]
    assert scores[0] - scores[1] == pytest.approx(3)
    if prior is None:
        terms = network.log_likelihood(rows, sequence=options["sequence"])
        assert scores[0] == pytest.approx(terms.sum())


def test_a_sparse_family_is_scored_under_its_fixed_table():
    table = np.full((2100, 2100), 1 / 2100)
    structure = fb.Structure("[a][b|a]", states={"a": 2100, "b": 2100})
    network = fb.fit(structure, {"a": [0, 5, 5], "b": [7, 1, 2]}, fixed={"b": table})
    assert fb.score(network.statistics, "bic", by_node=True)["b"] == pytest.approx(
        -3 * np.log(2100)
    )


def test_it_needs_no_rows_and_has_no_posterior():
    network = fb.fit(
        SOURCE_NETWORK.structure, {"a": ["no"], "b": ["low"], "c": [None]}, fixed=FIXED
    )
    assert network.report.rows["c"] == 0
    assert "c" not in network.report.unseen
    with pytest.raises(AttributeError):
        _ = network["c"].coefficients
    with pytest.raises(fb.PriorError, match="'c' is fixed"):
        _ = network["c"].posterior


def test_it_prints_plots_and_exports(tmp_path):
    from matplotlib.figure import Figure
    from matplotlib.text import Text

    network = fb.fit(GRAPH, sample_rows(), fixed=FIXED)
    assert "fixed" in repr(network["c"])
    assert "fixed" not in repr(network["a"])
    assert "fixed" in network.to_html()
    assert "Fixed: 'c'" in repr(network.report)
    figure = network["c"].plot(Figure().subplots()).figure
    assert any("fixed" in text.get_text() for text in figure.findobj(Text))
    assert network["c"].to_frame(counts=True)["count"].sum() == 400
    assert {"table", "counts", "probability"} <= {*dir(network["c"])}
    fb.save(network, tmp_path / "network.xdsl")
    assert_allclose(fb.load(tmp_path / "network.xdsl")["c"].table, TABLE)
    drift = fb.compare(network, fb.fit(GRAPH, sample_rows(seed=1), fixed=FIXED))
    assert len(drift.to_frame()) >= 3


def test_rows_of_probability_zero_are_reported():
    rows, fixed = {"a": [0, 0, 1, 0], "b": [0, 1, 1, 1]}, {"b": np.eye(2)}
    with pytest.warns(fb.FitWarning, match="zero to 2 rows, such as {'a': 0, 'b': 1}"):
        network = fb.fit("[a][b|a]", rows, fixed=fixed)
    assert network["a"].table.tolist() == [0.75, 0.25]
    assert fb.score(network.statistics, "bic") == -np.inf
    rows = {"a": [0, None, 1], "b": [1, 0, 1]}
    with pytest.raises(fb.DataError, match=r"fixed parameters of 'b'.* probability of zero"):
        fb.fit("[a][b|a]", rows, method=fb.EM(), fixed=fixed)


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        (
            {"fixed": {"c": SENSOR}},
            fb.StructureError,
            r"'c' has the shape \(2, 2\).*'b' has 'high'",
        ),
        ({"fixed": {"a": [0.5, 0.6]}}, fb.StructureError, "'a' must have probabilities that sum"),
        ({"fixed": {"a": [np.nan, 1]}}, fb.StructureError, "'a' must have probabilities that sum"),
        ({"fixed": {"b": [0.5, 0.5]}}, fb.StructureError, r"needs \(3,\)"),
        ({"fixed": {"d": [1.0]}}, fb.StructureError, "fixed names 'd', which is not a node"),
        ({"fixed": {"a": SOURCE_NETWORK["c"]}}, fb.StructureError, "has the parents"),
        ({"fixed": {"a": SOURCE_NETWORK["b"]}}, fb.DataError, "'a'.*'(yes|no)'"),
        ({"fixed": {"a": build_typed_network("Gaussian")["x"]}}, fb.StructureError, "continuous"),
        ({"fixed": SOURCE_NETWORK}, TypeError, "fixed must be a mapping"),
        ({"fixed": FIXED, "prior": {"c": fb.BDeu(1)}}, fb.PriorError, "names 'c', whose"),
        ({"fixed": FIXED, "prior": fb.Dirichlet({"c": 2})}, fb.PriorError, "names 'c', whose"),
    ],
)
def test_conflicts_are_named(arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        fb.fit(GRAPH, sample_rows(), **arguments)


@pytest.mark.parametrize(
    ("states", "message"),
    [({"b": ["low", "other"]}, "parameters only for"), ({"c": ["on"]}, "Declare them all")],
)
def test_declared_states_must_be_in_the_distribution(states, message):
    with pytest.raises(fb.StructureError, match=message):
        fb.fit(fb.Structure(GRAPH, states=states), "absent.csv", fixed=FIXED)


@pytest.mark.parametrize("method", [None, fb.EM()], ids=type)
def test_every_group_keeps_it(method, tmp_path):
    rows = sample_rows().assign(site=np.arange(400) % 2)
    grouped = fb.fit(GRAPH, rows, group_by="site", method=method, fixed=FIXED)
    grouped = save_and_load(grouped, tmp_path)
    results = [grouped]
    if method is None:
        statistics = fb.summarize(GRAPH, rows, group_by="site")
        results += [grouped.update(rows), fb.estimate(statistics, fixed=FIXED)]
    first = rows[rows.site == 0]
    expected = fb.fit(GRAPH, first, fixed=FIXED)
    for result in results:
        assert_array_equal(result[1]["c"].table, TABLE)
        assert_allclose(result.log_likelihood(first), expected.log_likelihood(first))
