import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from tests import reference
from tests.inference.brute_force import generate_network
from tests.learning.incomplete.oracle import (
    compute_em_step,
    create_fixed_em,
    flatten_parameters,
    generate_mixture,
    is_monotone,
    sample_incomplete_rows,
)

SMALL = {"A": [0, 0, 1, 1, None], "B": [0, None, 1, 0, 1]}
PRIORS = {
    "none": {},
    "unbiased": {"unbiased": True},
    "mean": {"prior": [fb.BDeu(3), fb.BGe()]},
    "mode": {"prior": [fb.Dirichlet(2), fb.NormalInverseGamma(0, 4, 2, 1)], "point": "mode"},
    "known noise": {"prior": [fb.Dirichlet(0.5), fb.Normal(0, 4, noise=1.5)]},
}


def assert_equals_em_step(fitted, truth, columns, weights):
    with np.errstate(all="ignore"):
        expected = compute_em_step(truth, columns, weights)
    for node in truth:
        distribution = fitted[node]
        if not truth.structure.is_continuous(node):
            assert_allclose(distribution.counts, expected[node], atol=1e-10)
            assert_allclose(
                distribution.table * distribution.counts.sum(-1, keepdims=True),
                distribution.counts,
                atol=1e-10,
            )
            continue
        terms, variances, rows = expected[node]
        is_unpooled = ~distribution.fit_result.pooled
        assert_allclose(distribution.counts, rows, atol=1e-10)
        assert_allclose(
            distribution.term_values[is_unpooled],
            terms.reshape(len(is_unpooled), -1)[is_unpooled],
            atol=1e-7,
        )
        assert_allclose(
            distribution.variances[is_unpooled], np.ravel(variances)[is_unpooled], atol=1e-7
        )
    scores = fitted.log_likelihood(columns)
    assert fitted.report.trace == pytest.approx([scores[weights > 0] @ weights[weights > 0]])


@pytest.mark.parametrize("seed", range(12))
def test_one_step_equals_brute_force(seed):
    truth = generate_network(seed, 4 - seed % 3, seed % 3 * (1 + seed % 2), max_states=3)
    # A low missing rate makes the filter drop rows, and complete nodes make it drop families.
    incomplete_nodes = truth.structure.nodes[: 2 if seed % 4 == 3 else None]
    columns = sample_incomplete_rows(truth, 80, (0.3, 0.05)[seed // 6], seed, incomplete_nodes)
    weights = np.random.default_rng(seed).choice([0, 0.5, 1, 3], 80) if seed % 2 else None
    fitted = fb.fit(
        truth.structure, columns, weights=weights, method=create_fixed_em(1, start=truth)
    )
    assert_equals_em_step(fitted, truth, columns, np.ones(80) if weights is None else weights)


@pytest.mark.parametrize("seed", range(4))
def test_one_step_over_hidden_nodes_equals_brute_force(seed):
    truth = generate_network(seed, 3, 2, max_states=3)
    hidden = [*truth.structure.states][: 1 + seed // 2]
    columns = sample_incomplete_rows(truth, 300, 1, seed, hidden)
    weights = np.random.default_rng(seed).choice([0.5, 3], 300) if seed % 2 else None
    structure = fb.Structure(truth.structure, hidden=hidden)
    fitted = fb.fit(structure, columns, weights=weights, method=create_fixed_em(1, start=truth))
    assert_equals_em_step(fitted, truth, columns, np.ones(300) if weights is None else weights)


@pytest.mark.filterwarnings("ignore:The variance")
@pytest.mark.parametrize("options", PRIORS.values(), ids=PRIORS)
@pytest.mark.parametrize("seed", range(6))
def test_objective_is_monotone(seed, options):
    truth = generate_network(seed, 4, 3, max_states=3)
    hidden = [node for node in truth.structure.order if node in truth.structure.states][: seed % 2]
    structure = fb.Structure(truth.structure, hidden=hidden)
    columns = sample_incomplete_rows(truth, 300, 0.25, seed)
    trace = fb.fit(structure, columns, method=create_fixed_em(30), **options).report.trace
    assert len(trace) == 30
    assert is_monotone(trace)
    assert trace[-1] > trace[0]


@pytest.mark.parametrize(("point", "power"), [("mean", 3), ("mode", 2)])
def test_trace_is_the_log_posterior_under_a_prior(point, power):
    fitted = fb.fit("[A][B|A]", SMALL, method=fb.EM(), prior=fb.Dirichlet(3), point=point)
    prior = sum(power * np.log(fitted[node].table).sum() for node in fitted)
    assert fitted.report.trace[-1] == pytest.approx(fitted.log_likelihood(SMALL).sum() + prior)
    mass = fitted["B"].counts + power
    assert_allclose(fitted["B"].table, mass / mass.sum(axis=1, keepdims=True))
    assert fitted["B"].counts.sum() == pytest.approx(5)


def test_a_mode_with_zeros_leaves_every_row_possible():
    truth = generate_network(3, 5, 0)
    columns = sample_incomplete_rows(truth, 60, 0.4, 0)
    fitted = fb.fit(
        truth.structure, columns, method=create_fixed_em(30), prior=fb.BDeu(1), point="mode"
    )
    assert np.isfinite(fitted.report.trace).all()
    assert all(fitted.report.rows[node] == pytest.approx(60) for node in fitted)


@pytest.mark.parametrize("iterations", [1, 2, 10])
def test_em_matches_the_published_candy_example(iterations):
    candy = reference.read_json("classic", "candy_em.json")
    structure = fb.Structure(candy["parents"], states=candy["states"], hidden=candy["hidden"])
    rows = fb.Coded(np.argwhere(candy["counts"]))
    start = fb.Network.from_tables(structure, candy["start"])
    for start_option in (start, candy["start"]):
        method = create_fixed_em(iterations, start=start_option)
        fitted = fb.fit(structure, rows, weights=np.ravel(candy["counts"]), method=method)
        for node, table in candy["iterations"][str(iterations)].items():
            assert_allclose(fitted[node].table, table, rtol=1e-12)
        assert_allclose(fitted.report.trace, candy["loglik"][1 : iterations + 1], rtol=1e-12)


@pytest.mark.parametrize("method", [fb.EM(), fb.EM(tolerance=1e-14)])
def test_em_matches_a_closed_form_maximum(method):
    assert fb.fit("[A][B|A]", SMALL)["A"].probability(0) == 0.5
    fitted = fb.fit("[A][B|A]", SMALL, method=method)
    assert fitted["A"].probability(0) == pytest.approx(0.4, rel=1e-6)
    assert fitted["B"].probability(1, given={"A": 1}) == pytest.approx(2 / 3, rel=1e-6)
    assert fitted.report.converged


def test_em_corrects_the_bias_of_values_missing_at_random():
    generator, rows = np.random.default_rng(0), 100_000
    ill = generator.random(rows) < 0.3
    fever = generator.random(rows) < np.where(ill, 0.9, 0.2)
    dose = generator.normal(10, 2, rows)
    level = 1 + dose + generator.normal(0, 1, rows)
    columns = {
        "ill": np.where(generator.random(rows) < np.where(fever, 0.1, 0.8), np.nan, ill),
        "fever": fever,
        "dose": np.where(level > 12, np.nan, dose),
        "level": level,
    }
    structure = fb.Structure("[ill][fever|ill][dose][level|dose]", continuous=["dose", "level"])

    def compute_errors(distribution):
        actual = [
            distribution["ill"].table[1],
            distribution["fever"].table[0, 1],
            distribution["dose"].intercept,
        ]
        return np.abs(np.append(actual, distribution["level"].coefficients) - [0.3, 0.2, 10, 1])

    with pytest.warns(fb.FitWarning, match=r"'fever'.*'level' omits rows"):
        assert compute_errors(fb.fit(structure, columns)).min() > 0.08
    assert compute_errors(fb.fit(structure, columns, method=fb.EM())).max() < 0.02


@pytest.mark.filterwarnings("ignore:Best performing initialization")
def test_a_gaussian_mixture_matches_scikit_learn():
    mixtures = pytest.importorskip("sklearn.mixture")
    structure, columns = generate_mixture(2000, 1)
    probabilities, means = np.array([0.2, 0.3, 0.5]), np.array([[-2.0, 1], [1, 1], [3, 0]])
    start = {"kind": probabilities, "x": (means[:, 0], (), 2), "y": (means[:, 1], [0], 2)}
    actual = fb.fit(structure, columns, method=create_fixed_em(15, start=start))
    expected = mixtures.GaussianMixture(
        3,
        tol=0,
        reg_covar=0,
        max_iter=15,
        init_params="random",
        weights_init=probabilities,
        means_init=means,
        precisions_init=[np.eye(2) / 2] * 3,
    ).fit(points := np.column_stack([*columns.values()]))
    x, y = actual["x"], actual["y"]
    slopes = y.coefficients[:, 0]
    assert_allclose(actual["kind"].table, expected.weights_, rtol=1e-9)
    assert_allclose([x.intercept, y.intercept + slopes * x.intercept], expected.means_.T, rtol=1e-9)
    covariances = [x.variance, slopes * x.variance, y.variance + slopes**2 * x.variance]
    assert_allclose(covariances, expected.covariances_[:, [0, 0, 1], [0, 1, 1]].T, rtol=1e-9)
    assert actual.report.trace[-1] == pytest.approx(expected.score_samples(points).sum())


@pytest.mark.parametrize("seed", range(5))
def test_a_seeded_start_finds_a_mixture(seed):
    structure, columns = generate_mixture(3000, seed)
    fitted = fb.fit(structure, columns, method=fb.EM(seed=seed))
    assert_allclose(np.sort(fitted["x"].intercept), [-4, 0, 5], atol=0.2)


def test_large_offset_does_not_reduce_accuracy():
    structure, columns = generate_mixture(2000, 0)
    near = fb.fit(structure, columns, method=create_fixed_em(20))
    far = fb.fit(
        structure, {name: x + 1e9 for name, x in columns.items()}, method=create_fixed_em(20)
    )
    assert_allclose(far["y"].variance, near["y"].variance, rtol=1e-4)


def generate_two_classes(tied=None, missing=0.1):
    graph = {"class": [], **{f"q{index}": ["class"] for index in range(6)}}
    tables = dict.fromkeys(graph, ((0.85, 0.15), (0.25, 0.75))) | {"class": [0.3, 0.7]}
    columns = sample_incomplete_rows(fb.Network.from_tables(graph, tables), 20_000, missing, 0)
    return fb.Structure(graph, hidden={"class": 2}, tied=tied), columns


@pytest.mark.parametrize("tied", [None, [[f"q{index}" for index in range(6)]]])
def test_latent_classes_are_found_and_their_column_is_not_read(tied):
    structure, columns = generate_two_classes(tied)
    fitted = fb.fit(structure, columns | {"class": ["?"] * 20_000}, method=fb.EM())
    order = np.argsort(fitted["class"].table)
    assert_allclose(fitted["class"].table[order], [0.3, 0.7], atol=0.02)
    assert_allclose(fitted["q3"].table[order, 0], [0.85, 0.25], atol=0.02)
    assert np.array_equal(fitted["q0"].table, fitted["q5"].table) == bool(tied)
    del columns["class"]
    assert fitted.report.trace[-1] == pytest.approx(fitted.log_likelihood(columns).sum())
    assert fitted.predict_proba(columns, "class").shape == (20_000, 2)


def test_tied_nodes_pool_their_expected_counts():
    table = [[0.7, 0.3], [0.1, 0.9]]
    graph = {"a": [], "b": ["a"], "c": ["b"], "d": [], "e": ["d"]}
    tables = {"a": [0.5, 0.5], "b": table, "c": table, "d": [0.4, 0.6], "e": table}
    truth = fb.Network.from_tables(graph, tables)
    columns = sample_incomplete_rows(truth, 100, 0.3, 0, "abc")
    structure = fb.Structure(graph, tied=[["b", "c", "e"]])
    fitted = fb.fit(structure, columns, method=create_fixed_em(1, start=truth))
    expected = compute_em_step(truth, columns, np.ones(100))
    assert_allclose(fitted["e"].counts, expected["b"] + expected["c"] + expected["e"])
    smoothed = fb.fit(structure, columns, method=create_fixed_em(20), prior=fb.Dirichlet(2))
    prior = sum(2 * np.log(smoothed[node].table).sum() for node in "abd")
    assert smoothed.report.trace[-1] == pytest.approx(
        smoothed.log_likelihood(columns).sum() + prior
    )
    assert is_monotone(smoothed.report.trace)


def test_a_weight_is_a_frequency():
    truth = generate_network(2, 3, 2)
    columns = sample_incomplete_rows(truth, 400, 0.2, 0)
    weights = np.random.default_rng(0).integers(4, size=400)
    repeated = {node: np.repeat(column, weights) for node, column in columns.items()}
    method = create_fixed_em(5, start=truth)
    expected = flatten_parameters(fb.fit(truth.structure, repeated, method=method))
    for scale in (1, 1e-6):
        actual = fb.fit(truth.structure, columns, weights=scale * weights, method=method)
        assert_allclose(flatten_parameters(actual), expected, atol=1e-9)


def test_seed_determines_the_result_and_restarts_select_the_best():
    structure, columns = generate_mixture(500, 0)
    structure = fb.Structure(structure, hidden={"kind": 5})
    networks = [
        fb.fit(structure, columns, method=create_fixed_em(5, seed=seed)) for seed in (1, 1, 2)
    ]
    assert networks[0].report.trace == networks[1].report.trace != networks[2].report.trace
    symmetric_start = {"kind": [0.2] * 5, "x": (0, (), 9), "y": (0, [0], 9)}
    one, several = (
        fb.fit(structure, columns, method=create_fixed_em(5, start=symmetric_start, restarts=runs))
        for runs in (1, 3)
    )
    assert np.ptp(one["x"].intercept) < 1e-9
    assert several.report.trace[-1] > one.report.trace[-1] + 100


def test_a_start_is_matched_by_label():
    rows = {"A": ["x", "x", "y", "y", None], "B": SMALL["B"]}
    tables = {"A": [0.2, 0.8], "B": [[0.1, 0.9], [0.6, 0.4]]}
    reversed_start = fb.Network.from_tables(
        fb.Structure("[A][B|A]", states={"A": ["y", "x"], "B": ["1", "0"]}),
        {node: np.flip(table) for node, table in tables.items()},
    )
    first, second = (
        fb.fit("[A][B|A]", rows, method=create_fixed_em(1, start=start))
        for start in (tables, reversed_start)
    )
    assert_allclose(flatten_parameters(first), flatten_parameters(second))


def test_resuming_from_a_network_continues_the_run():
    structure, columns = generate_two_classes()
    early = fb.fit(structure, columns, method=create_fixed_em(3))
    later = fb.fit(structure, columns, method=create_fixed_em(4, start=early))
    full = fb.fit(structure, columns, method=create_fixed_em(7))
    assert_allclose(early.report.trace + later.report.trace, full.report.trace)


def test_reaching_max_iterations_is_reported():
    with pytest.warns(fb.FitWarning, match="EM had not converged after 4 iterations"):
        fitted = fb.fit(*generate_two_classes(), method=fb.EM(max_iterations=4))
    assert not fitted.report.converged


def test_small_gains_near_a_saddle_are_not_convergence():
    structure, columns = generate_two_classes(missing=0)
    nearly_equal = [[0.43001, 0.56999], [0.43, 0.57]]
    start = dict.fromkeys(structure.nodes, nearly_equal) | {"class": [0.5, 0.5]}
    report = fb.fit(structure, columns, method=fb.EM(start, tolerance=1e-6)).report
    assert np.diff(report.trace)[:10].min() < 1e-6 * 20_000
    best = fb.fit(structure, columns, method=fb.EM()).report.trace[-1]
    assert report.trace[-1] == pytest.approx(best, abs=0.1)


@pytest.mark.parametrize("start", [None, {"B": [[1, 1e-30], [0.5, 0.5]]}])
def test_count_growing_from_near_zero_is_not_convergence(start):
    rows = {"A": [0, 1, 1, 0, None], "B": [0, 1, 0, None, 1]}
    fitted = fb.fit("[A][B|A]", rows, weights=[1, 1, 1, 9, 9], method=fb.EM(start))
    assert fitted.report.converged
    assert_allclose(fitted["B"].table, [[1 / 9, 8 / 9], [1 / 3, 2 / 3]], atol=1e-3)


def test_only_user_specified_zeros_are_preserved():
    rows, weights = {"A": [0, 1, 1, 0, None], "B": [0, 1, 0, None, 1]}, [1, 1, 1, 9, 9]
    default_fit = fb.fit("[A][B|A]", rows, weights=weights)
    start_option = fb.Network.from_tables(
        "[A][B|A]", {node: default_fit[node].table for node in default_fit}
    )
    assert default_fit["B"].table[0, 1] == 0

    def run_em(start):
        return fb.fit("[A][B|A]", rows, weights=weights, method=fb.EM(start))

    assert_allclose(run_em(default_fit)["B"].table, [[1 / 9, 8 / 9], [1 / 3, 2 / 3]], atol=1e-3)
    assert (
        run_em(start_option)["B"].table[0, 1] == run_em(run_em(start_option))["B"].table[0, 1] == 0
    )


@pytest.mark.parametrize("copies", [1, 30])
def test_collapsing_variance_is_clamped(copies):
    values = np.append(np.random.default_rng(0).normal(size=200), [6.0] * copies)
    structure = fb.Structure("[kind][x|kind]", continuous=["x"], hidden={"kind": 2})
    method = create_fixed_em(60, start={"kind": [0.9, 0.1], "x": ([0, 5], (), [1, 1])})
    with pytest.warns(fb.FitWarning) as caught:
        fitted = fb.fit(structure, {"x": values}, method=method)
    assert any("variance of 'x' collapsed" in str(warning.message) for warning in caught)
    assert fitted["x"].variance.min() >= 0.999e-9 * values.var()
    assert fitted["x"].variance[0] == pytest.approx(values[:200].var())
    assert is_monotone(fitted.report.trace)
    with warnings.catch_warnings(action="error"):
        fb.fit(structure, {"x": values}, method=method, prior=fb.BGe())


@pytest.mark.parametrize("options", PRIORS.values(), ids=PRIORS)
def test_complete_rows_give_the_default_fit(options):
    truth = generate_network(1, 3, 2)
    columns = sample_incomplete_rows(truth, 500, 0, 0)
    fitted = fb.fit(truth.structure, columns, method=fb.EM(), **options)
    assert_allclose(
        flatten_parameters(fitted), flatten_parameters(fb.fit(truth.structure, columns, **options))
    )
    assert fitted.report.converged
