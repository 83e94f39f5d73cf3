"""False positives and power of `compare` when the noise is far from normal."""

import numpy as np
import pytest

import fastbn as fb
from fastbn.statistics.moments import MomentArray

NOISES = {
    "lognormal": lambda generator, size: generator.lognormal(size=size),
    "pareto": lambda generator, size: generator.pareto(2.2, size),
    "student": lambda generator, size: generator.standard_t(3, size),
    "zeros": lambda generator, size: (
        generator.exponential(size=size) * (generator.random(size) < 0.05)
    ),
}
STRUCTURE = fb.Structure("[k][x][root][y|k:x]", continuous=["x", "root", "y"])


def summarize_sample(generator, noise, row_count, shift=0, scale=1, slope=1):
    x = generator.normal(size=row_count)
    root, y = (NOISES[noise](generator, row_count) for _ in range(2))
    k = generator.integers(5, size=row_count)
    columns = {"k": k, "x": x, "root": scale * root + shift, "y": k + slope * x + y}
    return fb.summarize(STRUCTURE, columns)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("row_counts", [(300, 300), (20_000, 300), (3000, 3000)])
def test_samples_of_one_distribution_rarely_differ(noise, row_counts):
    generator = np.random.default_rng(5)
    sizes = [
        fb.compare(*(summarize_sample(generator, noise, count) for count in row_counts)).largest
        for _ in range(40)
    ]
    assert np.mean(np.greater(sizes, 0.1)) <= 0.05


@pytest.mark.parametrize(
    ("noise", "row_count", "change", "expected"),
    [
        ("lognormal", 300, {"shift": 2.16 / 2}, ("root", "mean")),
        ("student", 300, {"shift": 3**0.5 / 2}, ("root", "mean")),
        ("student", 5000, {"scale": 2}, ("root", "standard deviation")),
        ("lognormal", 1000, {"slope": 2.5}, ("y", "coefficient of x")),
    ],
)
def test_real_changes_are_detected(noise, row_count, change, expected):
    generator = np.random.default_rng(6)
    detection_count = 0
    for _ in range(20):
        old = summarize_sample(generator, noise, 10_000)
        drift = fb.compare(old, summarize_sample(generator, noise, row_count, **change))
        detection_count += expected in [(x.node, x.most_moved) for x in drift.significant]
    assert detection_count >= 17


def test_the_residual_summary_of_a_small_batch_equals_numpy():
    generator = np.random.default_rng(0)
    x = generator.normal(size=400)
    y = 1e6 + 3 * x + generator.standard_t(4, 400)
    tables = fb.summarize(fb.Structure("[x][y|x]", continuous=True), {"x": x, "y": y}).tables
    squares = (y - np.polyval(np.polyfit(x, y, 1), x)) ** 2
    summary, standard = tables.columns.summarize_residuals([1]), squares / squares.mean()
    assert summary.sample_rows == 400
    assert summary.fourth_powers == pytest.approx(np.sum(standard**2))
    assert summary.leveraged_squares == pytest.approx(standard @ (x - x.mean()) ** 2 / x.var())
    assert summary[-2:] == pytest.approx((standard.max(), squares.max()))


def test_an_outlier_outside_the_sample_is_recorded():
    y = np.random.default_rng(0).normal(size=200_000)
    y[150_001] = 500
    statistics = fb.summarize(fb.Structure("[y]", continuous=True), {"y": y})
    assert statistics.tables.columns.summarize_residuals([0]).max_square == pytest.approx(
        500**2, rel=1e-3
    )


def test_column_moments_cover_rows_with_missing_parents_and_add_and_scale():
    generator = np.random.default_rng(0)
    x, y, weights = generator.random((3, 1001))
    x[::3], y[::7] = np.nan, np.nan
    structure = fb.Structure("[x][y|x]", continuous=True)
    first, second = (
        fb.summarize(structure, {"x": x[rows], "y": y[rows]}, weights=weights[rows])
        for rows in (slice(400), slice(400, None))
    )
    columns = (0.5 * first + second).tables.columns
    weights[:400] *= 0.5
    assert columns[:2] == pytest.approx((weights.sum(), weights @ weights))
    moments, is_observed = MomentArray(columns.moments, 1), ~np.isnan(y)
    y, weights = y[is_observed], weights[is_observed]
    mean = np.average(y, weights=weights)
    actual = (moments.weight[1], moments.mean[1, 0], moments.factor[1, 0, 0] ** 2)
    assert actual == pytest.approx((weights.sum(), mean, weights @ (y - mean) ** 2))


def test_one_outlier_among_a_few_rows_is_not_drift():
    generator, structure = np.random.default_rng(0), fb.Structure("[k][y|k]", continuous="y")
    old, new = (
        {"k": np.arange(50).repeat(count), "y": generator.normal(size=50 * count)}
        for count in (600, 8)
    )
    new["y"][0] = 1000
    assert not fb.compare(fb.summarize(structure, old), fb.summarize(structure, new)).significant
