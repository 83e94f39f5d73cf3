"""The p-values of `compare`: against exact tests, and by their type I error rate."""

import numpy as np
import pytest
from scipy import stats

import fastbn as fb
from fastbn.drift.significance import apply_holm_correction, compute_table_p_values

LEVELS = np.array([0.05, 0.01, 0.001])


def compute_p_values(old, new):
    """Return the p-values of tables with a row for each configuration."""
    old, new = np.atleast_2d(old, new)
    rows = np.arange(len(old)).repeat(old.shape[1])
    with np.errstate(all="ignore"):
        return compute_table_p_values(rows, old.ravel() * 1.0, new.ravel() * 1.0, 0.05)


def assert_type_1_error_rate(p_values, levels=LEVELS):
    rejections = (np.asarray(p_values)[:, None] <= levels).sum(axis=0)
    assert (rejections <= stats.binom.ppf(0.999, len(p_values), levels)).all(), rejections


def test_two_states_get_fishers_exact_test_far_into_its_tail():
    generator = np.random.default_rng(0)
    a, b, c, d = np.floor(10 ** generator.uniform(-0.5, 4, (4, 2000)))
    exact = stats.hypergeom(a + b + c + d, a + b, a + c)
    expected = np.minimum(2 * np.minimum(exact.cdf(a), exact.sf(a - 1)), 1)
    p_values = compute_p_values(np.column_stack([a, b]), np.column_stack([c, d]))
    compared = ~np.isnan(p_values) & (expected > 1e-100) & (expected < 0.2)
    assert compared.sum() > 700
    ratios = p_values[compared] / expected[compared]
    assert 0.8 < ratios.min() < ratios.max() < 1.2


def test_a_slight_change_in_many_states_and_a_rare_new_one_are_both_detected():
    assert compute_p_values([1000] * 200, [1070, 930] * 100) < 1e-20
    assert compute_p_values([10**6, 10**6, 0], [1000, 1000, 4]) < 1e-10


@pytest.mark.parametrize("states", [2, 3, 30])
@pytest.mark.parametrize("rows", [(4, 6), (30, 30), (10, 100_000), (400, 500), (10**9, 10**5)])
def test_one_configuration_keeps_its_type_1_error_rate_at_any_count(states, rows):
    generator = np.random.default_rng(0)
    skews = generator.choice([0.2, 1, 50], (60_000 // states, 1))
    probabilities = generator.gamma(skews, size=(len(skews), states))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    assert_type_1_error_rate(
        compute_p_values(*(generator.multinomial(n, probabilities) for n in rows))
    )


def test_regressions_get_chows_test_and_the_f_test():
    generator, structure = np.random.default_rng(0), fb.Structure("[x][y|x]", continuous=True)

    def compute_residual_squares(rows):
        return np.linalg.lstsq(np.column_stack([np.ones(len(rows)), rows[:, 0]]), rows[:, 1])[1][0]

    for shift, scale in ((1, 1), (0, 3)):
        old, new = generator.normal(size=(12, 2)), generator.normal([0, shift], [1, scale], (30, 2))
        separate_squares = compute_residual_squares(old) + compute_residual_squares(new)
        chow = stats.f.sf(
            (compute_residual_squares(np.vstack([old, new])) - separate_squares)
            / 2
            / (separate_squares / 38),
            2,
            38,
        )
        ratio, f_distribution = (
            (compute_residual_squares(old) / 10) / (compute_residual_squares(new) / 28),
            stats.f(10, 28),
        )
        expected = 2 * min(chow, 2 * f_distribution.cdf(ratio), 2 * f_distribution.sf(ratio))
        drift = fb.compare(fb.fit(structure, old), fb.fit(structure, new))
        assert drift["y"][0].p_value == pytest.approx(expected)


@pytest.mark.parametrize("rows", [(2, 40), (4, 4), (25, 60)])
@pytest.mark.parametrize(("weight", "effect"), [(1, 1), (0.3, 1), (1000, 1000)])
def test_regressions_keep_their_type_1_error_rate_with_few_rows_and_with_weights(
    rows, weight, effect
):
    generator = np.random.default_rng(0)
    structure = fb.Structure("[k][x][y|k:x]", continuous=["x", "y"])

    def summarize_sample(rows_per_configuration):
        k, x = (
            np.arange(4000).repeat(rows_per_configuration),
            generator.normal(size=4000 * rows_per_configuration),
        )
        return weight * fb.summarize(structure, {"k": k, "x": x, "y": generator.normal(k + x)})

    drift = fb.compare(*map(summarize_sample, rows), design_effect=effect)
    assert_type_1_error_rate([change.p_value for change in drift["y"]])


def test_the_family_wise_error_rate_is_controlled():
    generator = np.random.default_rng(0)
    structure = fb.Structure(
        "[a][b|a][c|a:b][x|a][y|x:b]", states={"a": 6, "b": 5, "c": 3}, continuous=["x", "y"]
    )
    tables = {"a": (6,), "b": (6, 5), "c": (6, 5, 3)}
    tables = {x: generator.dirichlet([1] * shape[-1], shape[:-1]) for x, shape in tables.items()}
    truth = fb.Network.from_tables(structure, tables | {"x": (0, [], 1), "y": (1, [2], 3)})
    networks = [fb.fit(structure, truth.sample(2000, seed=seed)) for seed in range(400)]
    drifts = [fb.compare(*networks[index : index + 2], alpha=0.05) for index in range(0, 400, 2)]
    assert_type_1_error_rate([0 if drift.significant else 1 for drift in drifts], LEVELS[:1])
    assert np.mean([drift.to_frame().p_value.min() <= 0.05 for drift in drifts[:40]]) > 0.4


def test_weights_are_frequencies_unless_a_design_effect_is_given():
    old, new = (fb.summarize("[a]", {"a": [0] * n + [1] * (100 - n)}) for n in (50, 60))
    unweighted, inflated = fb.compare(old, new), fb.compare(old * 1000, new * 50)
    assert (unweighted.largest, inflated.largest) == (0, pytest.approx(0.1))
    assert ["not frequencies" in str(drift) for drift in (unweighted, inflated)] == [False, True]
    corrected = fb.compare(old * 1000, new * 50, design_effect=(1000, 50))
    assert corrected["a"][0].p_value == pytest.approx(unweighted["a"][0].p_value)


def test_holms_adjustment_counts_only_what_could_be_tested():
    adjusted = apply_holm_correction(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.9])
    assert np.isnan(compute_p_values([1, 0], [0, 2]))
