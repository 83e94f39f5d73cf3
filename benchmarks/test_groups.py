"""Grouped fits and cross-validation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from benchmarks import rows
from benchmarks.timing import TimedCall

ROW_COUNT = 2_000_000


@pytest.fixture(scope="module")
def alarm():
    frame = rows.to_pandas("alarm", rows.draw_matrix("alarm", ROW_COUNT))
    frame["segment"] = np.random.default_rng(0).integers(1000, size=ROW_COUNT)
    return rows.load_network("alarm").structure, frame


def read_tables(network):
    return [network[node].table for node in network]


def test_fit_1000_groups(compare_times, alarm):
    structure, frame = alarm

    def fit_groups():
        return [*map(read_tables, fb.fit(structure, frame, group_by="segment").values())]

    expected = read_tables(fb.fit(structure, frame[frame.segment == 517]))
    for actual_table, expected_table in zip(fit_groups()[517], expected, strict=True):
        assert_array_equal(actual_table, expected_table)
    baselines = {"one fit": lambda: read_tables(fb.fit(structure, frame))}
    compare_times(fit_groups, baselines).report_time_ratio(15, "one fit")


def test_score_1000_groups(compare_times, alarm):
    structure, frame = alarm
    grouped = fb.fit(structure, frame, group_by="segment")
    is_member = (frame.segment == 517).to_numpy()
    expected = grouped[517].log_likelihood(frame[is_member])
    assert_allclose(grouped.log_likelihood(frame)[is_member], expected)
    network = grouped.pooled
    baselines = {"one network": lambda: network.log_likelihood(frame)}
    comparison = compare_times(lambda: grouped.log_likelihood(frame), baselines)
    comparison.report_time_ratio(None, "one network")


def test_compare_1000_groups(compare_times, alarm):
    structure, frame = alarm
    halves = frame[: ROW_COUNT // 2], frame[ROW_COUNT // 2 :].assign(HR=frame.HR.cat.categories[0])
    old, new = (fb.fit(structure, half, group_by="segment") for half in halves)
    call = TimedCall(lambda: fb.compare(old, new))
    actual, expected = call()[517], fb.compare(old[517], new[517])
    assert_allclose(np.sort(actual.get_p_values()), np.sort(expected.get_p_values()))
    baselines = {"one pair of networks": lambda: fb.compare(old.pooled, new.pooled)}
    comparison = compare_times(call, baselines)
    comparison.report_time_ratio(None, "one pair of networks")


def test_fit_a_million_groups(compare_times):
    generator = np.random.default_rng(0)
    columns = {name: generator.integers(3, size=3_000_000, dtype=np.int8) for name in "abc"}
    columns["customer"] = generator.permutation(3_000_000) // 3

    @TimedCall
    def fit_groups():
        return fb.fit("[a][b|a][c|a:b]", columns, group_by="customer")

    expected = np.bincount(columns["a"][columns["customer"] == 517], minlength=3)
    assert_array_equal(fit_groups()[517]["a"].counts, expected)
    baselines = {"a sort of the labels": lambda: columns["customer"].argsort()}
    compare_times(fit_groups, baselines).report_time_ratio(None, "a sort of the labels")


def test_cross_validate(compare_times, alarm):
    structure, frame = alarm
    frame, prior = frame.assign(fold=frame.segment % 5), fb.BDeu(1)

    @TimedCall
    def refit_folds():
        masks = (frame.fold == fold for fold in range(5))
        return [
            fb.fit(structure, frame[~mask], prior=prior).log_likelihood(frame[mask]).mean()
            for mask in masks
        ]

    def validate():
        return fb.cross_validate(structure, frame, folds="fold", prior=prior).log_likelihood

    assert_allclose(validate(), refit_folds())
    compare_times(validate, {"refits": refit_folds}).report_time_ratio(None, "refits")
