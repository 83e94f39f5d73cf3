"""Saving and loading .fbn files: what comes back, and what old files still mean."""

import dataclasses
import inspect
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Mapping
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastbn as fb
from fastbn.model.parameters import Parameters
from fastbn.model.report import Report
from fastbn.nodes.prior import Prior
from fastbn.nodes.protocol import EstimateOptions
from fastbn.statistics.tables import Tables
from tests import saved

NAMES = list(saved.examples())
UNSAVED_FIELDS = {"layout", "file_versions", "is_scaled", "counted", "inputs_counted"}


def assert_same(actual, expected, rtol=0):
    """Through every field, with the types of labels; to the bit unless there is a tolerance."""
    actual, expected = (getattr(x, "parameters", x) for x in (actual, expected))
    assert type(actual) is type(expected)
    if isinstance(actual, np.ndarray | float) and rtol:
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol)
    elif isinstance(actual, np.ndarray):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.tobytes() == expected.tobytes()
    elif dataclasses.is_dataclass(actual):
        for field in dataclasses.fields(actual):
            if field.name not in UNSAVED_FIELDS:
                assert_same(getattr(actual, field.name), getattr(expected, field.name), rtol)
    elif isinstance(actual, Mapping):
        assert actual.keys() == expected.keys()
        for key in actual:
            assert_same(actual[key], expected[key], rtol)
    elif isinstance(actual, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, rtol)
    elif isinstance(actual, frozenset):
        assert sorted(map(repr, actual)) == sorted(map(repr, expected))
    else:
        assert repr(actual) == repr(expected)


@pytest.fixture(scope="module")
def round_trip(tmp_path_factory):
    path = tmp_path_factory.mktemp("fbn") / "value.fbn"

    def save_and_load(value):
        fb.save(value, path)
        return fb.load(path)

    return save_and_load


@pytest.mark.parametrize("suffix", [".fbn", ".fbn.gz"])
@pytest.mark.parametrize("name", NAMES)
def test_round_trip_is_exact_and_writes_identical_bytes(name, suffix, tmp_path):
    first, second = tmp_path / f"first{suffix}", tmp_path / f"second{suffix}"
    fb.save(saved.examples()[name], first)
    loaded = fb.load(first)
    assert_same(loaded, saved.examples()[name])
    assert repr(pickle.loads(pickle.dumps(loaded))) == repr(loaded)
    fb.save(loaded, second)
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("name", NAMES)
def test_files_of_earlier_releases_still_open(name):
    old, recomputed = (
        fb.load(Path(saved.__file__).with_name(f"{name}.fbn")),
        saved.examples()[name],
    )
    if name == "priors":  # In a version 1 file, BGe has scale=1.
        prior = recomputed.prior | {"w": dataclasses.replace(recomputed.prior["w"], scale=1)}
        recomputed = fb.estimate(recomputed.statistics, prior=prior, point="mode")
    assert repr(old.structure) == repr(recomputed.structure)
    if isinstance(old, fb.Statistics):
        old, recomputed = fb.estimate(old + recomputed), fb.estimate(recomputed + recomputed)
    elif old.statistics is not None and not old.report.warnings:
        assert_same(old.prior, recomputed.prior)
        old, recomputed = (
            x.update(recomputed.statistics, new_sequences=True) for x in (old, recomputed)
        )
    assert old.report.rows == recomputed.report.rows
    assert old.report.skipped == recomputed.report.skipped
    assert len(old.report.warnings) == len(recomputed.report.warnings)
    for node in recomputed:
        pd.testing.assert_frame_equal(old[node].to_frame(), recomputed[node].to_frame(), rtol=1e-9)


def test_schema_covers_every_field_and_prior():
    """If this fails, a class has a new field, which the format must store."""
    retained = {
        Parameters: "structure distributions report statistics options initial",
        EstimateOptions: "prior point unbiased pool_by_row_count",
        Report: "distributions rows_read skipped warnings trace converged "
        "inputs_counted inputs_skipped new_states",
        fb.Statistics: "structure tables optimizer_results inputs options file_versions "
        "is_expected imputed_nodes",
        Tables: "layout levels cells sparse_tables row_count weighted epsilons skipped columns "
        "warnings",
        fb.Dirichlet: "alpha",
        fb.BDeu: "size",
        fb.BDe: "network size per_configuration",
        fb.Normal: "mean covariance noise",
        fb.NormalInverseGamma: "mean covariance shape scale",
        fb.BGe: "mean mean_size scatter_size scale",
        fb.Logistic: "",
        fb.Binomial: "trials",
        fb.Poisson: "",
        fb.Lag: "node steps",
    }
    for value_type, names in retained.items():
        assert {*inspect.signature(value_type).parameters} == {*names.split()}
    public = (getattr(fb, name) for name in fb.__all__)
    assert {x for x in public if isinstance(x, type) and issubclass(x, Prior)} <= retained.keys()


LABELS = st.one_of(
    st.lists(labels, min_size=1, max_size=5, unique=True)
    for labels in (
        st.text(st.characters(codec="utf-8")),
        st.integers(),
        st.booleans(),
        st.dates(),
        st.floats(allow_nan=False, allow_infinity=False),
        st.sampled_from(["1", "true", "2024-01-01", "null", 2, 2.5, date(2024, 1, 2)]),
    )
)


@given(name=st.text() | st.integers(), labels=LABELS)
def test_any_name_and_labels_keep_their_types(round_trip, name, labels):
    structure = fb.Structure({name: []}, states={name: labels})
    network = fb.fit(structure, fb.Coded(np.arange(len(labels))[:, None]))
    assert_same(round_trip(network), network)


def test_loaded_levels_resolve_to_the_same_states(round_trip, tmp_path):
    (tmp_path / "codes.csv").write_text("a\n10\n9\n")
    numbers = round_trip(fb.summarize("[a]", tmp_path / "codes.csv"))
    assert numbers.states == {"a": (9, 10)}
    assert (numbers + fb.summarize("[a]", {"a": ["x"]})).states == {"a": ("10", "9", "x")}

    def summarize_levels(*levels):
        return fb.summarize("[a]", {"a": pd.Categorical(["lo"], levels)})

    assert (round_trip(summarize_levels("lo", "hi")) + summarize_levels("lo", "mid", "hi")).states[
        "a"
    ][2] == "hi"
    assert (
        round_trip(summarize_levels("lo", "hi") + summarize_levels("hi", "lo"))
        + summarize_levels("lo", "hi")
    ).states == {"a": ("hi", "lo")}


def test_empty_scaled_and_sampled_values(round_trip):
    sparse = saved.examples()["wide"]
    empty = fb.summarize(saved.WEATHER, dict.fromkeys(saved.WEATHER.nodes, ()))
    for value in (empty, 0.3 * sparse.statistics):
        assert_same(round_trip(value), value)
    assert round_trip(0 * sparse.statistics).states == (0 * sparse.statistics).states
    sampled = next(saved.examples()["priors"].posterior_networks(1, seed=0))
    assert_same(round_trip(sampled)["b"].table, sampled["b"].table)
    assert_same(round_trip(sampled)["v"], sampled["v"])


def test_em_fit_and_initial_distributions(round_trip):
    rows = {"a": [0, 0, 1, 1, None], "b": [0, None, 1, 0, 1]}
    filled = fb.fit("[a][b|a]", rows, method=fb.EM())
    loaded = round_trip(filled)
    assert_same(dict(loaded.parameters.distributions), dict(filled.parameters.distributions))
    assert loaded.report.trace == filled.report.trace
    chain = fb.Network.from_tables({"a": [fb.Lag("a")]}, {"a": np.eye(2)}, initial={"a": [1, 0]})
    assert_same(round_trip(chain), chain)


def test_sparse_family_with_an_array_prior(round_trip):
    prior = {"x": fb.Dirichlet(np.ones((2,) * 22))}
    network = fb.fit({"x": saved.WIDE}, saved.wide_rows(), prior=prior)
    assert_same(round_trip(network), network)


def test_parameters_are_those_stored_even_if_the_statistics_would_give_others(round_trip):
    fitted = saved.examples()["network"].parameters
    distributions = dict(fitted.distributions)
    distributions["day"] = dataclasses.replace(distributions["day"], table=np.array([0.125, 0.875]))
    distributions["load"] = dataclasses.replace(distributions["load"], variances=np.array([7.0]))
    report = dataclasses.replace(
        fitted.report, distributions=distributions, trace=(-np.inf, -1.5), converged=False
    )
    changed = fb.Network(dataclasses.replace(fitted, distributions=distributions, report=report))
    assert_same(round_trip(changed), changed)


def test_prior_network_is_saved_once_without_its_statistics(tmp_path):
    rows, sizes = {"a": [0, 1, 1], "b": [0, 1, 0]}, []
    network = fb.fit("[a][b|a]", rows)
    for _ in range(5):
        prior = {node: fb.BDe(network, 4) for node in "ab"}
        fb.save(fb.fit("[a][b|a]", rows, prior=prior), tmp_path / "night.fbn")
        network = fb.load(tmp_path / "night.fbn")
        sizes.append((tmp_path / "night.fbn").stat().st_size)
    assert network.prior["a"].prior_parameters is network.prior["b"].prior_parameters
    assert len({*sizes[1:]}) == 1


def test_unsupported_value_is_rejected_and_preserves_the_old_file(tmp_path):
    class Homemade(fb.BDeu):
        pass

    path = tmp_path / "model.fbn"
    path.write_bytes(b"old")
    with pytest.raises(fb.FormatError, match="cannot store a Homemade"):
        fb.save(fb.fit("[a]", {"a": [0]}, prior=Homemade(1)), path)
    overflowed = dataclasses.replace(
        fb.summarize("[a]", {"a": [0]}).tables, cells=np.full(2, np.inf)
    )
    with pytest.raises(fb.FormatError, match="not finite"):
        fb.save(fb.Statistics(fb.Structure("[a]"), overflowed), path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [(path.name, b"old")]


@pytest.mark.parametrize("killed", [False, True])
def test_full_disk_or_kill_during_write_preserves_the_old_file(tmp_path, killed):
    """A limit on file size stops the write part-way: with an error, or with a fatal signal."""
    path = tmp_path / "model.fbn"
    fb.save(saved.examples()["network"], path)
    before = path.read_bytes()
    program = (
        "import resource, signal, sys, numpy, fastbn as fb;"
        "network = fb.fit('[a]', numpy.arange(20000)[:, None]);"
        f"signal.signal(signal.SIGXFSZ, signal.{'SIG_DFL' if killed else 'SIG_IGN'});"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100000, 100000));"
        "fb.save(network, sys.argv[1])"
    )
    job = subprocess.run([sys.executable, "-B", "-c", program, path], capture_output=True)
    assert job.returncode == (-signal.SIGXFSZ if killed else 1)
    assert path.read_bytes() == before
    temporary_files = [file for file in tmp_path.iterdir() if file != path]
    assert [(file.name[0], file.stat().st_size) for file in temporary_files] == [
        (".", 100000)
    ] * killed


def test_a_save_keeps_the_link_and_the_permissions(tmp_path):
    (real := tmp_path / "real.fbn").touch(0o640)
    os.symlink(real, link := tmp_path / "current.fbn")
    fb.save(saved.examples()["given"], link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    assert_same(fb.load(real), saved.examples()["given"])
