"""The warning of a default fit whose omitted rows differ from the complete ones."""

import numpy as np
import pandas as pd
import pytest

import fastbn as fb
from fastbn.learning import missingness
from fastbn.learning.missingness import collect_missingness_warnings

NODE_TYPES = pytest.mark.parametrize(
    "continuous", ["b", "ab", ""], ids=["mixed", "gaussian", "table"]
)


def make_frame(generator, continuous, row_count, draw_noise=None):
    draw_noise = draw_noise or generator.standard_normal
    a = draw_noise(size=row_count) if "a" in continuous else generator.integers(3, size=row_count)
    b = a + draw_noise(size=row_count)
    return pd.DataFrame({"a": a, "b": b if "b" in continuous else b > np.median(b)})


def remove_values(frame, column, mask):
    dtype = "Float64" if frame[column].dtype == float else "Int64"
    return frame.assign(**{column: frame[column].astype(dtype).mask(mask)})


def make_structure(continuous):
    return fb.Structure("[a][b|a]", continuous=list(continuous))


@NODE_TYPES
@pytest.mark.parametrize("weight_scale", [None, 1e-3, 1e3])
def test_a_parent_that_is_missing_depending_on_its_child_warns(continuous, weight_scale):
    generator = np.random.default_rng(0)
    frame = make_frame(generator, continuous, 2000)
    probabilities = np.where(frame.b > frame.b.mean(), 0.5, 0.1)
    frame = remove_values(frame, "a", generator.random(2000) < probabilities)
    weights = weight_scale and weight_scale * generator.exponential(size=2000)
    with pytest.warns(fb.FitWarning, match=r"fit of 'b' omits .* in 'b'.*EM\(\)"):
        fb.fit(make_structure(continuous), frame, weights=weights)
    network = fb.fit(make_structure(continuous), frame, weights=weights, method=fb.EM())
    assert not network.report.warnings


@NODE_TYPES
def test_values_missing_completely_at_random_do_not_warn(continuous):
    generator = np.random.default_rng(1)
    for trial in range(100):
        row_count = generator.choice([30, 300, 5000])
        draw_noise = generator.standard_cauchy if trial % 2 else generator.lognormal
        frame = make_frame(generator, continuous, row_count, draw_noise)
        for column in "ab":
            rate = generator.choice([0, 0.005, 0.3, 0.8])
            frame = remove_values(frame, column, generator.random(row_count) < rate)
        weights = 1000 * generator.lognormal(size=row_count) if trial % 3 else None
        statistics = fb.summarize(make_structure(continuous), frame, weights=weights)
        assert not collect_missingness_warnings(statistics)


def test_a_significant_but_small_difference_does_not_warn():
    generator = np.random.default_rng(2)
    frame = make_frame(generator, "b", 400_000)
    probabilities = np.where(frame.b > 1, 0.31, 0.29)
    frame = remove_values(frame, "a", generator.random(400_000) < probabilities)
    assert not fb.fit(make_structure("b"), frame).report.warnings


def test_intervened_rows_are_not_taken_for_rows_with_missing_values():
    generator = np.random.default_rng(3)
    frame = make_frame(generator, "b", 20_000)
    frame["is_intervened"] = generator.random(20_000) < 0.05
    frame.loc[frame.is_intervened, "b"] = 20.0
    for column in "ab":
        frame = remove_values(frame, column, generator.random(20_000) < 0.4)
    network = fb.fit(make_structure("b"), frame, interventions={"b": "is_intervened"})
    assert not network.report.warnings


@NODE_TYPES
def test_the_warning_does_not_depend_on_the_index_size(continuous, monkeypatch, tmp_path):
    generator = np.random.default_rng(2)
    frame = make_frame(generator, continuous, 2000)
    frame = remove_values(frame, "a", (frame.b > frame.b.mean()) & (generator.random(2000) < 0.5))
    with pytest.warns(fb.FitWarning):
        network = fb.fit(make_structure(continuous), frame)
    fb.save(network, tmp_path / "fit.fbn")
    monkeypatch.setattr(missingness, "MAX_INDEX_SIZE", 0)
    monkeypatch.setattr(
        missingness, "_build_margin_index", missingness._build_margin_index.__wrapped__
    )
    actual = collect_missingness_warnings(network.statistics)
    assert tuple(actual) == fb.load(tmp_path / "fit.fbn").report.warnings
