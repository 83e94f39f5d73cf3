"""Each feature through each interface, on generated inputs.

A feature that no peer does at these sizes is set against its own time from arrays, and the command
line against the same call made in Python.
"""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import fastbn as fb
from benchmarks import forms, generated, peers, pybnesian_client
from benchmarks.timing import TimedCall, to_timed_call

FORMS = ["arrays", "pandas", "polars", "Arrow", "Parquet", "command line"]


class Job(NamedTuple):
    structure: fb.Structure
    columns: dict
    call: Callable
    """From the data to numbers."""
    command: list | None
    """What comes between `fastbn` and the data, with a structure or a network for its file."""
    written: Callable | None
    """From the path of the command's output to the same numbers."""
    peer: tuple | None = None
    """Its name, and a function from a batch or a Parquet path to a call that gives the numbers."""


def prepare_fit(structure, columns, numbers, flags, peer=None, **options):
    def call(data):
        return numbers(fb.fit(structure, data, **options))

    command = ["fit", *flags, structure]
    return Job(structure, columns, call, command, lambda path: numbers(fb.load(path)), peer)


def get_last_counts(network):
    return np.sort(network[network.structure.nodes[-1]].counts, axis=None)[-3:]


def prepare_polars_baseline(structure, aggregate, prepare=lambda frame: frame):
    def prepare_peer(rows):
        is_file = isinstance(rows, Path)
        frame = pl.scan_parquet(rows) if is_file else forms.to_polars(structure, rows).lazy()
        families = [[*map(str, structure.parents[x]), x] for x in structure.nodes]
        queries = [prepare(frame).group_by(x).agg(total=aggregate).drop_nulls() for x in families]
        return lambda: np.sort(pl.collect_all(queries)[-1]["total"])[-3:]

    return "polars", prepare_peer


def prepare_reading_baseline(name, structure, prepare, fit_baseline):
    """A peer that is timed from Arrow's reading of a file, but gets rows in memory ready made."""

    def prepare_peer(rows):
        if isinstance(rows, Path):
            return lambda: fit_baseline(
                prepare(peers.to_single_batch(forms.read_parquet(structure, rows)))
            )
        prepared = prepare(rows)
        return lambda: fit_baseline(prepared)

    return name, prepare_peer


def to_matrix(batch, names):
    return np.stack([batch[name].to_numpy() for name in names]).T


def add_missing_values(columns):
    generator = np.random.default_rng(1)
    return {
        name: codes | -(generator.integers(10, size=len(codes), dtype=np.int8) == 0).view(np.int8)
        for name, codes in columns.items()
    }


def prepare_weights(rows):
    structure, columns = generated.generate_columns("8 nodes", rows)
    columns = {**columns, "w": np.random.default_rng(1).random(rows)}
    peer = prepare_polars_baseline(structure, pl.sum("w"))
    return prepare_fit(structure, columns, get_last_counts, ["--weights", "w"], peer, weights="w")


def prepare_missing_values_and_prior(rows):
    structure, columns = generated.generate_columns("8 nodes", rows)
    flags, peer = ["--prior", "bdeu:1"], prepare_polars_baseline(structure, pl.len())
    return prepare_fit(
        structure, add_missing_values(columns), get_last_counts, flags, peer, prior=fb.BDeu(1)
    )


def prepare_chains(rows):
    plain, columns = generated.generate_columns("8 nodes", rows)
    graph = {node: [fb.Lag(node), *parents[:1]] for node, parents in plain.parents.items()}
    structure = fb.Structure(graph, states=plain.states)
    shifted = [pl.col(node).shift().alias(str(fb.Lag(node))) for node in graph]
    peer = prepare_polars_baseline(structure, pl.len(), lambda frame: frame.with_columns(shifted))
    return prepare_fit(structure, columns, get_last_counts, [], peer)


def prepare_em(rows):
    structure, columns = generated.generate_columns("8 nodes", rows)
    flags, method = ["--method", "em:None,2,0,seed=0"], fb.EM(None, 2, 0, seed=0)
    return prepare_fit(
        structure, add_missing_values(columns), get_last_counts, flags, method=method
    )


def prepare_logistic(rows):
    generator, parents = np.random.default_rng(1), [f"x{number}" for number in range(6)]
    columns = {name: generator.normal(size=rows) for name in parents}
    pull = sum(column * generator.normal(0, 0.5) for column in columns.values())
    columns["y"] = (pull > generator.logistic(size=rows)).view(np.int8)
    structure = fb.Structure(
        {"y": parents}, states={"y": ["no", "yes"]}, continuous=parents, nodes={"y": fb.Logistic()}
    )

    def prepare(batch):
        is_yes = batch["y"].indices.to_numpy() == batch["y"].dictionary.index("yes").as_py()
        return to_matrix(batch, parents), is_yes

    def fit_baseline(prepared):
        return LogisticRegression(C=np.inf).fit(*prepared).coef_

    peer = prepare_reading_baseline("scikit-learn", structure, prepare, fit_baseline)
    return prepare_fit(structure, columns, lambda network: network["y"].coefficients, [], peer)


def prepare_moments(rows):
    structure, columns = generated.generate_columns("Gaussian", rows)
    names = structure.nodes
    peer = prepare_reading_baseline(
        "np.cov", structure, lambda x: to_matrix(x, names), lambda x: np.cov(x.T, bias=True)
    )
    return Job(structure, columns, lambda x: fb.moments(x, names).covariance, None, None, peer)


@cache
def fit_generated(shape):
    structure, columns = generated.generate_columns(shape, 100_000)
    batch = forms.to_batch(structure, columns)
    return fb.fit(structure, batch, prior=fb.Dirichlet(1e-9)), batch


def create_column_reader(name):
    return lambda path: pyarrow.parquet.read_table(path, columns=[name])[name][:100].to_numpy()


def prepare_score(rows):
    network, training_batch = fit_generated("8 nodes")
    structure, columns = generated.generate_columns("8 nodes", rows)
    peer = "PyBNesian", partial(pybnesian_client.prepare_score, network.structure, training_batch)

    def call(data):
        return network.log_likelihood(data)[:100]

    return Job(
        structure, columns, call, ["score", network], create_column_reader("log_likelihood"), peer
    )


def prepare_predict(rows):
    (network, _), (structure, columns) = (
        fit_generated("8 nodes"),
        generated.generate_columns("8 nodes", rows),
    )
    command = ["predict", "--probabilities", network, "n1"]

    def call(data):
        return network.predict_proba(data, "n1")[:100, 0]

    return Job(
        structure,
        add_missing_values(columns),
        call,
        command,
        create_column_reader("probability_s0"),
    )


def prepare_impute(rows):
    (network, _), (structure, columns) = (
        fit_generated("8 nodes"),
        generated.generate_columns("8 nodes", rows),
    )

    def call(data):
        return network.impute(data)["n1"].chunk(0).indices[:100].to_numpy()

    return Job(structure, add_missing_values(columns), call, None, None)


FEATURES = [
    prepare_weights,
    prepare_missing_values_and_prior,
    prepare_chains,
    prepare_em,
    prepare_logistic,
    prepare_moments,
    prepare_score,
    prepare_predict,
    prepare_impute,
]


@lru_cache(maxsize=1)
def prepare_job(feature, rows):
    job = feature(rows)
    return job, forms.to_batch(job.structure, job.columns), job.call(fb.Coded(job.columns))


def list_cases():
    for feature in FEATURES:
        for size, rows in forms.SIZES.items():
            for form in FORMS[: -1 if feature in (prepare_moments, prepare_impute) else None]:
                name = feature.__name__.removeprefix("prepare_").replace("_", " ")
                yield pytest.param(feature, rows, form, id=f"{name}, {size}, {form}")


@lru_cache(maxsize=1)
def prepare_memory_baseline(feature, rows):
    """The peer's call is the same for every form in memory."""
    job, batch, expected = prepare_job(feature, rows)
    return prepare_checked_baseline(job, batch, expected)


@lru_cache(maxsize=1)
def prepare_array_baseline(feature, rows):
    job = prepare_job(feature, rows)[0]
    return to_timed_call(partial(job.call, fb.Coded(job.columns)))


def prepare_checked_baseline(job, data, expected):
    baseline = to_timed_call(job.peer[1](data))
    assert_allclose(baseline()[: len(expected)], expected, rtol=1e-6, atol=5e-3)
    return baseline


@lru_cache(maxsize=1)
def write_parquet(feature, rows, directory):
    job, batch, _ = prepare_job(feature, rows)
    return forms.convert_rows("Parquet", job.structure, job.columns, batch, directory)


@pytest.mark.parametrize(("feature", "rows", "form"), [*list_cases()])
def test_feature(compare_times, feature, rows, form, directory):
    job, batch, expected = prepare_job(feature, rows)
    if form in ("Parquet", "command line"):
        data = write_parquet(feature, rows, directory)
    else:
        data = forms.convert_rows(form, job.structure, job.columns, batch, directory)
    call, target = TimedCall(partial(job.call, data)), None
    if form == "command line":
        name, baseline = "Python", call
        output = directory / ("out.fbn" if job.command[0] == "fit" else "out.parquet")
        call = forms.prepare_command(job.command, data, output)
        call()
        assert_allclose(job.written(output), expected, rtol=1e-6)
    else:
        assert_allclose(call(), expected, rtol=1e-6)
        if job.peer:
            name, target = job.peer[0], 2 if rows >= 100_000 else None
            if form == "Parquet":
                baseline = prepare_checked_baseline(job, data, expected)
            else:
                baseline = prepare_memory_baseline(feature, rows)
        else:
            name, baseline = "arrays", prepare_array_baseline(feature, rows)
    compare_times(call, {name: baseline}, forms.SECONDS).report_speedup(target, name)
