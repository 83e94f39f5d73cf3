"""The option `step`, and the warning that suggests it."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from fastbn import Lag

CHAIN = fb.Structure({"x": [Lag("x"), Lag("x", 2)]}, states={"x": 2})
GENERATOR = np.random.default_rng(0)
STEPS = np.flatnonzero((GENERATOR.random(300) < 0.8) | (np.arange(300) == 0))
VALUES = GENERATOR.integers(2, size=len(STEPS))
FILLED = np.full(STEPS[-1] + 1, np.nan)
FILLED[STEPS] = VALUES
GRIDS = [
    (STEPS.astype(np.uint16) * 5, 5, "5"),
    (1e9 + STEPS * 0.25, 0.25, "0.25"),
    (
        np.datetime64("2024-01-01", "s") + (900 * STEPS).astype("m8[s]"),
        timedelta(minutes=15),
        "'15min'",
    ),
    (np.datetime64("2024-01-01") + (7 * STEPS).astype("m8[D]"), "7d", "'1w'"),
    ((np.datetime64("2000-01") + STEPS.astype("m8[M]")).astype("M8[D]"), "1mo", None),
]


@pytest.mark.parametrize(("times", "step", "suggestion"), GRIDS)
def test_absent_steps_are_missing_rows(times, step, suggestion):
    order = np.random.default_rng(1).permutation(len(times))
    rows, options = {"x": VALUES[order], "t": times[order]}, {"time": "t", "step": step}
    network, expected = fb.fit(CHAIN, rows, **options), fb.fit(CHAIN, {"x": FILLED})
    assert_array_equal(network["x"].counts, expected["x"].counts)
    assert network.report.rows_read == len(times)
    logs = network.log_likelihood({"x": FILLED})[STEPS[order]]
    assert_allclose(network.log_likelihood(rows, **options), logs)
    method = fb.EM(start=network, max_iterations=2, tolerance=0)
    trace = fb.fit(CHAIN, {"x": FILLED}, method=method).report.trace
    assert_allclose(fb.fit(CHAIN, rows, method=method, **options).report.trace, trace)
    if suggestion:
        for call in (lambda x, **y: fb.fit(CHAIN, x, **y), network.log_likelihood):
            with pytest.warns(fb.FitWarning, match=f"pass step={suggestion}"):
                call({"x": VALUES, "t": times}, time="t")


def test_irregular_times_give_no_warning():
    for times in (np.cumsum(GENERATOR.integers(1, 60, 5000)), np.cumsum(GENERATOR.random(5000))):
        assert not fb.fit(CHAIN, {"x": np.arange(5000) % 2}, time=times).report.warnings


def test_update_reuses_the_saved_step(tmp_path):
    rows = {"x": VALUES, "t": GRIDS[2][0]}
    network = fb.fit(CHAIN, rows, time="t", step=timedelta(minutes=15))
    fb.save(network, tmp_path / "chain.fbn")
    updated = fb.load(tmp_path / "chain.fbn").update(rows, new_sequences=True)
    assert_array_equal(updated["x"].counts, 2 * network["x"].counts)


def test_many_absent_steps_are_counted_but_not_expanded():
    rows = {"x": [0, 1, 1, 0, 0, 1], "t": [0, 1, 2, *range(10**15, 10**15 + 3)]}
    network = fb.fit(CHAIN, rows, time="t", step=1)
    assert network["x"].counts.sum() == 2
    with pytest.raises(fb.DataError, match="The times 2 and 1000000000000000 are the furthest"):
        network.log_likelihood(rows, time="t", step=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "t", "step": 2}, "The times 2 and 5 do not differ by a multiple of step=2"),
        ({"time": "t", "step": "1h"}, "must be a number, not '1h'"),
        ({"step": 1}, "needs time"),
        *(({"time": "t", "step": x}, "positive number") for x in (0, -1, np.nan, "1 m", True, ".")),
    ],
)
def test_invalid_step_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        fb.fit(CHAIN, {"x": [0, 1, 1], "t": [0, 2, 5]}, **options)


@pytest.mark.parametrize(
    ("frequency", "zone", "step"),
    [
        ("D", "Europe/Paris", "1d"),
        ("W", "America/New_York", "1w"),
        ("MS", None, "1mo"),
        ("QE", None, "3mo"),
        ("YS", None, "1y"),
    ],
)
def test_calendar_steps_vary_in_length(frequency, zone, step):
    times = pd.date_range("2021-03-01", periods=60, freq=frequency, tz=zone)
    rows = pd.DataFrame({"t": times, "x": np.arange(60) % 3})
    chain = {"x": [fb.Lag("x")]}
    assert not fb.fit(chain, rows, time="t").report.warnings
    rows = rows.drop([10, 40, 41])
    with pytest.warns(fb.FitWarning, match=f"step='{step}'"):
        fb.fit(chain, rows, time="t")
    assert fb.fit(chain, rows, time="t", step=step)["x"].counts.sum() == 54


@pytest.mark.parametrize(
    ("start", "frequency", "zone"),
    [
        ("2021-01-01", "MS", "Europe/London"),
        ("2021-01-01 01:00", "MS", "Europe/Paris"),
        ("2021-01-31 19:00", "ME", "America/New_York"),
        ("2021-01-01", "MS", "Australia/Sydney"),
    ],
)
def test_monthly_steps_span_daylight_saving(start, frequency, zone):
    times = pd.date_range(start, periods=30, freq=frequency, tz=zone)
    for column in (times, times.astype(str)):
        rows = pd.DataFrame({"t": column, "x": np.arange(30) % 3}).drop([10])
        assert fb.fit({"x": [fb.Lag("x")]}, rows, time="t", step="1mo")["x"].counts.sum() == 27


@pytest.mark.parametrize(
    ("zone", "days_and_hours"),
    [("America/New_York", [(28, 21)]), ("Europe/Berlin", [(1, 0), (1, 9), (17, 3)])],
)
def test_monthly_steps_count_local_months(zone, days_and_hours):
    times = [
        pd.Timestamp(2021, month, *days_and_hours[month % len(days_and_hours)], tz=zone)
        for month in range(1, 13)
    ]
    rows = pd.DataFrame({"t": times, "x": np.arange(12) % 3}).drop([6])
    assert fb.fit({"x": [fb.Lag("x")]}, rows, time="t", step="1mo")["x"].counts.sum() == 9
