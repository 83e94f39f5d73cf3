"""Posteriors and scores against closed forms, and against their theoretical properties."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastbn as fb

CANDY = {"bag": ["a"] * 4 + ["b"], "flavour": ["cherry"] * 3 + ["lime"] * 2}
WRAPPED = fb.Structure("[bag][flavour|bag]", states={"bag": ["a", "b", "c"]})
TRIAL_GRAPH = "[trial][a|trial][x][y|trial:x]"
LINE = fb.Structure("[x][y|x]", continuous=True)
POINTS = {"x": np.array([0.0, 1, 2, 3, 5]), "y": np.array([1.0, 3, 2, 6, 7])}
DESIGN = np.column_stack([np.ones(5), POINTS["x"]])
MEAN, COVARIANCE = np.array([1.0, -1]), np.array([[2, 0.5], [0.5, 1]])


def test_scores_match_closed_forms():
    statistics = fb.summarize(
        "[A][B][C|A:B]", {"A": [0, 0, 0, 1], "B": [0, 0, 1, 0], "C": [0, 1, 1, 0]}
    )
    actual = [
        fb.score(statistics, x) for x in ("loglik", "aic", "bic", fb.BDeu(1), fb.Dirichlet(1))
    ]
    assert_allclose(actual, [-5.884976, -11.884976, -10.043859, -10.867211, -9.169518], atol=1e-6)
    assert sum(fb.score(statistics, "bic", by_node=True).values()) == pytest.approx(actual[2])


@pytest.mark.parametrize(
    ("alpha", "point", "cherry"),
    [
        (2, "mean", [5 / 8, 2 / 5, 0.5]),
        (2, "mode", [4 / 6, 1 / 3, 0.5]),
        (0.5, "mode", [2.5 / 3, 0, 0.5]),
    ],
)
def test_mean_and_mode(alpha, point, cherry):
    network = fb.fit(WRAPPED, CANDY, prior=fb.Dirichlet(alpha), point=point)
    assert_allclose(network["flavour"].table[:, 0], cherry)
    assert network["flavour"].counts.tolist() == [[3, 1], [0, 1], [0, 0]]


@pytest.mark.parametrize(
    "alpha",
    [
        [[3, 1]] * 3,
        {"lime": 1, "cherry": 3},
        {bag: {"lime": 1, "cherry": 3} for bag in "cba"},
        {bag: [3, 1] for bag in "cba"},
        {(bag, x): n for bag in "abc" for x, n in [("lime", 1), ("cherry", 3)]},
    ],
)
def test_pseudo_count_formats_are_equivalent(alpha):
    for prior in fb.Dirichlet({"flavour": alpha}), {"flavour": fb.Dirichlet(alpha)}:
        network = fb.fit(WRAPPED, CANDY, prior=prior)
        assert_allclose(network["flavour"].table[:, 0], [6 / 8, 3 / 5, 3 / 4])
        assert_allclose(network["bag"].table, [0.8, 0.2, 0])


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (lambda: fb.Dirichlet(-1), "positive"),
        (lambda: fb.Dirichlet(1e308), "up to 1e280"),
        (lambda: fb.BDeu(float("nan")), "positive"),
        (lambda: fb.Dirichlet({"bag": [1, 1]}), r"'bag' has the shape \(2,\).*\(3,\)"),
        (lambda: fb.Dirichlet({"bag": [1, -1, 1]}), "'bag' must be from 0 to 1e280"),
        (lambda: fb.Dirichlet({"bag": {"a": 1, "z": 1}}), "'z', which is not a state of 'bag'"),
        (lambda: fb.Dirichlet({"bag": {"a": 1, "b": 1}}), "no pseudo-count for {'bag': 'c'}"),
        (lambda: fb.Dirichlet({"bag": {("a", "b"): 1}}), "no cell"),
        (lambda: fb.Dirichlet({"bags": 1}), "'bags', which is not a node"),
        (lambda: fb.BGe(), "applies to no node"),
        (lambda: {"bag": fb.BGe()}, "does not apply to 'bag'. A table node takes a Dirichlet"),
        (lambda: [fb.BDeu(1), fb.Dirichlet(1)], "only one for each type"),
        (lambda: "BDeu", "not a prior"),
        (lambda: fb.BDe(fb.fit("[bag]", CANDY), 1), "'bag' has the states"),
        (lambda: fb.BDe(fb.fit("[flavour]", CANDY), 1), "no discrete node 'bag'"),
        (lambda: fb.BDe("asia.bif", 1), "takes a Network"),
    ],
)
def test_an_invalid_discrete_prior_is_rejected(prior, message):
    with pytest.raises(fb.PriorError, match=message):
        fb.fit(WRAPPED, CANDY, prior=prior())


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (lambda: fb.Normal([0, 0, 0], 1, 1), "prior mean for 'y'.*'intercept', 'x'"),
        (lambda: fb.Normal(0, [[1, 2], [2, 1]], 1), "positive definite"),
        (lambda: fb.Normal(0, [[1, 0.5], [0, 1]], 1), "symmetric"),
        (lambda: fb.Normal(0, np.eye(3), 1), "a row and a column"),
        (lambda: fb.Normal(0, 1), "noise variance"),
        (lambda: fb.Normal(np.nan, 1, 1), "finite"),
        (lambda: fb.NormalInverseGamma(0, 1, 0, 1), "shape must be a positive"),
        (lambda: fb.BGe(scatter_size=3), "must exceed 3"),
        (lambda: fb.BGe({"x": 0, "z": 0}), "must name the continuous nodes"),
        (lambda: fb.BDeu(1), "does not apply to 'y'. A Gaussian node takes a Normal"),
    ],
)
def test_an_invalid_gaussian_prior_is_rejected(prior, message):
    with pytest.raises(fb.PriorError, match=message):
        fb.fit(LINE, POINTS, prior={"y": prior()})


def test_a_dirichlet_posterior_matches_scipy():
    node = fb.fit(WRAPPED, CANDY, prior=fb.Dirichlet(2))["flavour"]
    beta, (low, high) = stats.beta(5, 3), node.posterior.interval(0.9)
    assert_allclose([low[0, 0], high[0, 0]], beta.interval(0.9))
    assert node.posterior.to_scipy("cherry", given={"bag": "a"}).args == (5, 3)
    assert_allclose(node.posterior.to_scipy(given={"bag": "b"}).alpha, [2, 3])
    draws = node.posterior.sample(4000, seed=1)
    assert draws.shape == (4000, 3, 2)
    assert stats.kstest(draws[:, 0, 0], beta.cdf).pvalue > 0.01
    assert (draws == node.posterior.sample(4000, seed=1)).all()
    row = node.to_frame(counts=True, interval=0.9).iloc[0].tolist()
    assert row == ["a", "cherry", 5 / 8, 3, low[0, 0], high[0, 0]]


def test_sampling_tables_handles_underflowing_pseudo_counts():
    draws = fb.fit(WRAPPED, CANDY, prior=fb.BDeu(1e-6))["flavour"].posterior.sample(2000, seed=0)
    assert_allclose(draws.sum(axis=-1), 1)
    assert draws[:, 2, 0].mean() == pytest.approx(0.5, abs=0.05)


def test_a_table_without_a_prior_has_no_posterior():
    with pytest.raises(fb.PriorError, match="no prior"):
        fb.fit(WRAPPED, CANDY)["bag"].posterior.interval()


def generate_network(generator, graph, sizes):
    structure = fb.Structure(graph, states=sizes)
    shapes = {node: [sizes[x] for x in parents] for node, parents in structure.parents.items()}
    tables = {node: generator.dirichlet(np.ones(sizes[node]), shapes[node]) for node in shapes}
    return fb.Network.from_tables(structure, tables)


def test_bde_uses_the_family_marginals_of_the_prior_network():
    sizes = {"a": 2, "b": 3, "c": 4, "d": 2}
    prior_network = generate_network(np.random.default_rng(0), "[a][b|a][c|a][d|c:b]", sizes)
    joint = np.einsum("a,ab,ac,cbd->abcd", *(prior_network[node].table for node in "abcd"))
    structure = fb.Structure("[d][b][a|d:b]", states={"a": [1, 0], "b": 3, "d": 2})
    network = fb.fit(structure, {"a": [0], "b": [2], "d": [1]}, prior=fb.BDe(prior_network, 7))
    expected = 7 * np.einsum("abcd->dba", joint)[..., ::-1]
    assert_allclose(network["a"].posterior.alpha - network["a"].counts, expected)


def test_a_normal_prior_by_its_closed_form():
    prior = {"x": fb.Normal(0, 1, 1), "y": fb.Normal(MEAN, COVARIANCE, 0.5)}
    network = fb.fit(LINE, POINTS, prior=prior)
    covariance = np.linalg.inv(np.linalg.inv(COVARIANCE) + DESIGN.T @ DESIGN / 0.5)
    mean = covariance @ (np.linalg.solve(COVARIANCE, MEAN) + DESIGN.T @ POINTS["y"] / 0.5)
    distribution, errors = network["y"], np.sqrt(np.diag(covariance))
    assert_allclose(
        [distribution.intercept, *distribution.coefficients, distribution.variance], [*mean, 0.5]
    )
    assert_allclose(distribution.standard_errors, errors)
    assert_allclose(distribution.posterior.interval(), stats.norm(mean, errors).interval(0.95))
    assert_allclose(distribution.posterior.to_scipy().cov, covariance)
    assert_allclose(np.cov(distribution.posterior.sample(50_000, seed=0).T), covariance, rtol=0.05)
    rows = stats.multivariate_normal(
        DESIGN @ MEAN, DESIGN @ COVARIANCE @ DESIGN.T + 0.5 * np.eye(5)
    )
    score = fb.score(network.statistics, prior, by_node=True)["y"]
    assert score == pytest.approx(rows.logpdf(POINTS["y"]))


def test_a_normal_inverse_gamma_prior_by_its_closed_form():
    prior = {"x": fb.BGe(), "y": fb.NormalInverseGamma(MEAN, COVARIANCE, 3, 2)}
    prior_precision = np.linalg.inv(COVARIANCE)
    posterior_precision, y = prior_precision + DESIGN.T @ DESIGN, POINTS["y"]
    mean = np.linalg.solve(posterior_precision, prior_precision @ MEAN + DESIGN.T @ y)
    shape, scale = (
        3 + 5 / 2,
        2 + (y @ y + MEAN @ prior_precision @ MEAN - mean @ posterior_precision @ mean) / 2,
    )
    network = fb.fit(LINE, POINTS, prior=prior)
    distribution = network["y"]
    assert_allclose(
        [distribution.intercept, *distribution.coefficients, distribution.variance],
        [*mean, scale / (shape - 1)],
    )
    mode = fb.estimate(network.statistics, prior=prior, point="mode")["y"]
    assert mode.variance == pytest.approx(scale / (shape + 2))
    slope = stats.t(
        2 * shape, mean[1], np.sqrt(scale / shape * np.linalg.inv(posterior_precision)[1, 1])
    )
    assert_allclose(np.array(distribution.posterior.interval())[:, 1], slope.interval(0.95))
    assert_allclose(
        [distribution.standard_errors[1], distribution.posterior.to_scipy("x").std()], slope.std()
    )
    assert stats.kstest(distribution.posterior.sample(4000, seed=0)[:, 1], slope.cdf).pvalue > 0.01
    rows = stats.multivariate_t(
        DESIGN @ MEAN, 2 / 3 * (np.eye(5) + DESIGN @ COVARIANCE @ DESIGN.T), 6
    )
    assert fb.score(network.statistics, prior, by_node=True)["y"] == pytest.approx(rows.logpdf(y))


def test_without_a_prior_gaussian_intervals_are_the_classical_ones():
    line = stats.linregress(POINTS["x"], POINTS["y"])
    expected = stats.t(3, [line.intercept, line.slope], [line.intercept_stderr, line.stderr])
    assert_allclose(fb.fit(LINE, POINTS)["y"].posterior.interval(), expected.interval(0.95))


def test_gaussian_priors_work_by_configuration_on_the_complete_rows_of_each_family():
    structure = fb.Structure("[g][x][y|x:g]", states={"g": 3}, continuous=["x", "y"])
    data = {"g": [0] * 5 + [1, 0], "x": [*POINTS["x"], 9, None], "y": [*POINTS["y"], 9, 99]}
    prior = {"y": fb.NormalInverseGamma(MEAN, COVARIANCE, 3, 2)}
    distribution, expected = (
        fb.fit(structure, data, prior=prior)["y"],
        fb.fit(LINE, POINTS, prior=prior)["y"],
    )
    assert_allclose(distribution.coefficients[[0, 2], 0], [expected.coefficients[0], MEAN[1]])
    assert_allclose(distribution.variance[[0, 2]], [expected.variance, 1])
    assert (
        distribution.posterior.sample(7, seed=0).shape
        == (7, *distribution.standard_errors.shape)
        == (7, 3, 2)
    )


def test_bge_is_accurate_at_a_large_offset():
    far = fb.summarize(LINE, {name: column + 1e9 for name, column in POINTS.items()})
    assert fb.score(far, fb.BGe()) == pytest.approx(fb.score(fb.summarize(LINE, POINTS), fb.BGe()))


def test_priors_on_a_mean_vector():
    matrix, noise = np.column_stack([*POINTS.values()]), np.array([[1, 0.3], [0.3, 2]])
    actual = fb.moments(matrix, prior=fb.Normal(MEAN, COVARIANCE, noise))
    covariance = np.linalg.inv(np.linalg.inv(COVARIANCE) + 5 * np.linalg.inv(noise))
    weighted_sum = np.linalg.solve(COVARIANCE, MEAN) + np.linalg.solve(noise, matrix.sum(axis=0))
    assert_allclose(actual.mean, covariance @ weighted_sum)
    assert_allclose(actual.posterior.covariance, covariance)

    actual, difference = fb.moments(matrix, prior=fb.BGe(MEAN, 2, 6, 1)), matrix.mean(axis=0) - MEAN
    scatter = 2 * np.eye(2) + 4 * np.cov(matrix.T) + 10 / 7 * np.outer(difference, difference)
    assert_allclose(actual.mean, (2 * MEAN + matrix.sum(axis=0)) / 7)
    assert_allclose(actual.covariance, stats.invwishart(11, scatter).mean())
    assert_allclose(actual.posterior.covariance, actual.covariance / 7)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("prior_name", ["BDeu", "BDe", "BGe"])
def test_equivalent_graphs_score_equally(prior_name, seed):
    generator, sizes = np.random.default_rng(seed), {"a": 2, "b": 3, "c": 4, "d": 2}
    data = {node: generator.integers(size, size=60) for node, size in sizes.items()}
    prior_network = generate_network(generator, "[a][b|a][c|a][d|c:b]", sizes)
    prior = {
        "BDeu": fb.BDeu(3),
        "BDe": fb.BDe(prior_network, 3),
        "BGe": fb.BGe([1, 2, 0, 1], 2, 8),
    }[prior_name]
    *equivalent, other = (
        fb.score(fb.summarize(fb.Structure(graph, continuous=prior_name == "BGe"), data), prior)
        for graph in [
            "[a][b|a][c|a:b][d|c]",
            "[a|b:c][b|c][c|d][d]",
            "[a|c][b|a:c][c][d|c]",
            "[a][b|a][c|a:b:d][d]",
        ]
    )
    assert_allclose(equivalent, equivalent[0], rtol=1e-12)
    assert abs(other - equivalent[0]) > 1e-3


def test_intervals_cover_parameters_drawn_from_the_prior():
    """Each of many configurations is one independent trial."""
    generator, trials, rows = np.random.default_rng(0), 4000, 6
    trial = np.repeat(np.arange(trials), rows)
    table = generator.dirichlet([0.8] * 3, trials)
    variance = 2 / generator.gamma(3, size=trials)
    terms = (
        MEAN + generator.multivariate_normal([0, 0], COVARIANCE, trials) * variance[:, None] ** 0.5
    )
    x = generator.normal(size=len(trial))
    data = {
        "trial": trial,
        "a": (generator.random((len(trial), 1)) > table.cumsum(axis=1)[trial, :2]).sum(axis=1),
        "x": x,
        "y": generator.normal(terms[trial, 0] + terms[trial, 1] * x, variance[trial] ** 0.5),
    }
    structure = fb.Structure(TRIAL_GRAPH, states={"trial": trials}, continuous=["x", "y"])
    prior = {"a": fb.Dirichlet(0.8), "y": fb.NormalInverseGamma(MEAN, COVARIANCE, 3, 2)}
    network = fb.fit(structure, data, prior=prior)
    for node, true_values in ("a", table), ("y", terms):
        low, high = network[node].posterior.interval(0.95)
        assert_allclose(((low < true_values) & (true_values < high)).mean(axis=0), 0.95, atol=0.012)


def test_the_error_of_the_mle_decreases_with_the_square_root_of_the_row_count():
    generator, trials, lengths = np.random.default_rng(0), 300, [50, 200, 800, 3200]
    structure = fb.Structure(TRIAL_GRAPH, states={"trial": trials}, continuous=["x", "y"])
    errors = []
    for rows in lengths:
        x, noise = generator.normal(size=(2, trials * rows))
        data = {"trial": np.arange(len(x)) % trials, "a": generator.random(len(x)) < 0.3}
        network = fb.fit(structure, {**data, "x": x, "y": 2 * x + noise})
        difference = network["a"].table[:, 1] - 0.3, network["y"].coefficients[:, 0] - 2
        errors.append(np.sqrt(np.mean(np.square(difference), axis=1)))
    assert_allclose(np.polyfit(np.log(lengths), np.log(errors), 1)[0], -0.5, atol=0.04)


def test_networks_are_sampled_from_the_posterior():
    structure = fb.Structure("[bag][flavour|bag][y]", continuous=["y"])
    network = fb.fit(
        structure, {**CANDY, **POINTS}, prior=[fb.Dirichlet(2), fb.BGe(scatter_size=9)]
    )
    draws = list(network.posterior_networks(1500, seed=0))
    assert (
        stats.kstest([x["flavour"].table[0, 0] for x in draws], stats.beta(5, 3).cdf).pvalue > 0.01
    )
    assert np.mean([x["y"].variance for x in draws]) == pytest.approx(
        network["y"].variance, rel=0.05
    )
    assert next(network.posterior_networks(1, seed=0))["y"].intercept == draws[0]["y"].intercept


@pytest.mark.parametrize(
    "interventions",
    ["do", ["g", None, "y", None, None], {"g": "set_g", "y": [False, False, True, None, False]}],
)
def test_an_intervened_node_does_not_count_but_its_children_do(interventions):
    data = {"g": [0, 0, 1, 1, 1], "y": [1, 3, 99, 2, 6], "do": ["g", None, "y", None, None]}
    structure = fb.Structure("[g][y|g]", continuous=["y"])
    network = fb.fit(structure, {**data, "set_g": [1, 0, 0, 0, 0]}, interventions=interventions)
    assert network["g"].counts.tolist() == [1, 3]
    assert network["y"].intercept.tolist() == [2, 4]


def test_an_intervention_must_name_a_node():
    with pytest.raises(fb.DataError, match="'do' has 'z' in row 0"):
        fb.fit("[a]", {"a": [1], "do": ["z"]}, interventions="do", unknown="missing")
    with pytest.raises(fb.StructureError, match="interventions names 'z'"):
        fb.fit("[a]", {"a": [1]}, interventions={"z": [True]})


def test_given_parameters():
    structure = fb.Structure("[g][x][y|g:x]", continuous=["x", "y"])
    tables = {"g": [0.5, 0.5], "x": {"intercept": 1, "variance": 2}, "y": ([0, 1], [[2], [3]], 4)}
    network = fb.Network.from_tables(structure, tables)
    assert (network["g"].states, network["x"].variance) == ((0, 1), 2)
    assert (network["y"].coefficients.tolist(), network["y"].variance.tolist()) == (
        [[2], [3]],
        [4, 4],
    )
    invalid = {
        "g": [[0.5, 0.6], [[0.5, 0.5]], [-1, 2], 1],
        "y": [(0, [1, 2], 1), (0, [1], -1), [1]],
    }
    for node, parameters in ((node, x) for node, options in invalid.items() for x in options):
        with pytest.raises(fb.StructureError, match=repr(node)):
            fb.Network.from_tables(structure, tables | {node: parameters})
    with pytest.raises(fb.DataError, match="no statistics to update"):
        network.update({})


def test_a_priors_defaults_are_computed_at_each_estimate():
    for prior, (structure, data) in zip(
        [fb.BDeu(4), fb.BGe()], [("[bag][flavour|bag]", CANDY), (LINE, POINTS)], strict=True
    ):
        first, second = (
            {name: x[rows] for name, x in data.items()} for rows in (slice(3), slice(3, 5))
        )
        updated, refitted = (
            fb.fit(structure, first, prior=prior).update(second),
            fb.fit(structure, data, prior=prior),
        )
        assert repr(updated) == repr(refitted)
