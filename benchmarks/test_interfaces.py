"""Structure learning, groups, validation, bins and sequences, through each interface.

Each task's answer from arrays is checked against an independent one. Every other interface must
give the same answer, and is timed against the arrays; the command line, against the same call in
Python. The other files compare these tasks with peers.
"""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastbn as fb
from benchmarks import forms
from benchmarks.timing import TimedCall

ROW_COUNTS = [3000, 300_000]
FORMS = ["pandas", "polars", "Arrow", "Parquet", "CSV", "command line"]
SECONDS = 0.15
CHAIN = [f"c{index}" for index in range(8)]
STATES = dict.fromkeys(CHAIN, ("a", "b", "c"))
STRUCTURE = fb.Structure({x: CHAIN[:index][-1:] for index, x in enumerate(CHAIN)}, states=STATES)
COPY_PROBABILITY, GROUP_COUNT, SEQUENCE_LENGTH = 0.7, 20, 50
TRANSITIONS = COPY_PROBABILITY * np.eye(3) + (1 - COPY_PROBABILITY) / 3
PRIOR = fb.Dirichlet(1)


class Task(NamedTuple):
    call: Callable
    """From the data to a result."""
    to_numbers: Callable
    expected: object
    """The numbers, from the generating model or from NumPy."""
    tolerance: float = 1e-9
    command: tuple = ()
    """What comes between `fastbn` and the data."""
    output: str = "out.fbn"
    to_arrays: Callable = fb.Coded


@cache
def draw_columns(row_count):
    """Return a chain of discrete nodes, groups, a noisy-OR, and the output of two regimes."""
    generator, columns = np.random.default_rng(41), {}
    codes = generator.integers(3, size=row_count, dtype=np.int8)
    for node in CHAIN:
        noise = generator.integers(3, size=row_count, dtype=np.int8)
        columns[node] = codes = np.where(
            generator.random(row_count) < COPY_PROBABILITY, codes, noise
        )
    survival = 0.9 * np.where(columns["c0"], 0.5, 1) * np.where(columns["c7"], 0.5, 1)
    regimes = (generator.random(row_count) < 0.05).cumsum() % 2
    return columns | {
        "effect": (generator.random(row_count) > survival).astype(np.int8),
        "segment": generator.integers(GROUP_COUNT, size=row_count),
        "unit": np.arange(row_count) // SEQUENCE_LENGTH,
        "regime": regimes,
        "load": 6 * regimes + generator.normal(size=row_count),
    }


def count_cells(columns, *names):
    shape = [columns[name].max() + 1 for name in names]
    cells = np.ravel_multi_index([columns[name] for name in names], shape)
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)


def create_search_task(method, argument):
    def create_task(columns):
        return Task(
            partial(fb.learn_structure, columns=CHAIN, method=method),
            lambda structure: fb.compute_shd(structure, STRUCTURE),
            0,
            command=("learn", "--columns", ",".join(CHAIN), "--method", argument),
            output="out.json",
        )

    return create_task


def create_bootstrap_task(columns):
    call = partial(fb.bootstrap_edges, columns=CHAIN, replicates=5)
    return Task(call, lambda result: [result.strength[edge] for edge in STRUCTURE.edges], 1)


def create_independence_task(columns):
    call = partial(fb.check_independence, x="c0", y="c2", given=["c1"], test="chi2")
    tables = count_cells(columns, "c1", "c0", "c2")
    expected = sum(stats.chi2_contingency(table).statistic for table in tables)
    return Task(call, lambda result: result.statistic, expected)


def get_group_counts(grouped):
    return [network["c1"].counts for network in grouped.values()]


def create_grouped_fit_task(columns):
    expected = count_cells(columns, "segment", "c0", "c1")
    command = "fit", "--group-by", "segment", STRUCTURE
    call = partial(fb.fit, STRUCTURE, group_by="segment")
    return Task(call, get_group_counts, expected, command=command)


def fit_groups(columns):
    return fb.fit(STRUCTURE, forms.to_batch(STRUCTURE, columns), group_by="segment", prior=PRIOR)


def create_grouped_update_task(columns):
    expected = 2 * count_cells(columns, "segment", "c0", "c1")
    return Task(fit_groups(columns).update, get_group_counts, expected)


def create_grouped_prediction_task(columns):
    counts = count_cells(columns, "segment", "c6", "c7")[columns["segment"], columns["c6"]] + 1
    call = partial(fit_groups(columns).predict_proba, node="c7")
    return Task(call, np.asarray, counts / counts.sum(axis=1, keepdims=True))


def create_validation_task(columns):
    call = partial(fb.cross_validate, STRUCTURE, folds="segment", target="c7", prior=PRIOR)
    is_copied = columns["c7"] == columns["c6"]
    expected = np.bincount(columns["segment"], is_copied) / np.bincount(columns["segment"])
    return Task(call, lambda result: result.accuracy, expected)


def create_binning_task(columns):
    def bin_and_fit(data):
        return fb.fit(fb.Structure({"load": []}, states=fb.compute_bins(data, "load", 5)), data)

    command = "fit", "--bins", "load=quantile:5", "[load]"
    return Task(
        bin_and_fit, lambda network: network["load"].table, 0.2, command=command, to_arrays=dict
    )


def create_fixed_task(columns):
    counts = count_cells(columns, "c1", "c2")
    expected = [TRANSITIONS, counts / counts.sum(axis=1, keepdims=True)]
    call = partial(fb.fit, STRUCTURE, fixed={"c1": TRANSITIONS})
    return Task(call, lambda network: [network["c1"].table, network["c2"].table], expected)


def create_noisy_or_task(columns):
    structure = fb.Structure({"effect": CHAIN}, states=STATES, nodes={"effect": fb.NoisyOr()})
    call = partial(fb.fit, structure)
    return Task(call, lambda network: network["effect"].link_probabilities["c0"][1:], 0.5, 0.1)


def build_regime_network():
    graph = {"state": [fb.Lag("state")], "load": ["state"]}
    structure = fb.Structure(graph, continuous=["load"], hidden={"state": 2})
    tables = {"state": [[0.9, 0.1], [0.1, 0.9]], "load": ([1, 5], [], [1, 1])}
    return fb.Network.from_tables(structure, tables)


def create_baum_welch_task(columns):
    start = build_regime_network()
    call = partial(fb.fit, start.structure, sequence="unit", method=fb.EM(start, 5, 0))
    return Task(call, lambda network: network["load"].intercept, [0, 6], 0.1)


def create_smoothing_task(columns):
    call = partial(build_regime_network().predict_proba, node="state", smooth=True, sequence="unit")
    return Task(call, lambda result: np.abs(result[:, 1] - columns["regime"]).mean(), 0, 0.01)


def create_decoding_task(columns):
    network = build_regime_network()
    return Task(
        partial(network.decode_sequences, sequence="unit"),
        lambda table: np.mean(table["state"].cast("int8").to_numpy() == columns["regime"]),
        1,
        0.01,
        ("decode", "--sequence", "unit", network),
        "out.parquet",
    )


def create_likelihood_weighting_task(columns):
    network = fb.Network.from_tables(
        STRUCTURE, dict.fromkeys(CHAIN, TRANSITIONS) | {"c0": [1 / 3] * 3}
    )
    call = partial(network.predict_proba, node="c0", method=fb.LikelihoodWeighting(100, seed=0))
    return Task(call, np.asarray, TRANSITIONS[columns["c1"]], 0.2)


TASKS = {
    "order search": create_search_task(fb.OrderSearch(), "order_search"),
    "hill climbing": create_search_task(fb.HillClimbing(), "hill_climbing"),
    "Chow-Liu": create_search_task(fb.ChowLiu(), "chow_liu"),
    "PC": create_search_task(fb.PC(alpha=0.001), "pc:alpha=0.001"),
    "bootstrap": create_bootstrap_task,
    "independence test": create_independence_task,
    "grouped fit": create_grouped_fit_task,
    "grouped update": create_grouped_update_task,
    "grouped prediction": create_grouped_prediction_task,
    "cross-validation": create_validation_task,
    "quantile bins": create_binning_task,
    "fixed table": create_fixed_task,
    "noisy-OR": create_noisy_or_task,
    "Baum-Welch": create_baum_welch_task,
    "smoothing": create_smoothing_task,
    "decoding": create_decoding_task,
    "likelihood weighting": create_likelihood_weighting_task,
}
COMMAND_TASKS = {"order search", "PC", "grouped fit", "quantile bins", "decoding"}


@cache
def convert_rows(row_count, form, directory):
    columns, directory = draw_columns(row_count), directory / str(row_count)
    directory.mkdir(exist_ok=True)
    batch = forms.to_batch(STRUCTURE, columns)
    return forms.convert_rows(form, STRUCTURE, columns, batch, directory)


@lru_cache(maxsize=1)
def prepare_task(name, row_count):
    """Return the task, its checked call on arrays, and the numbers of that call."""
    columns = draw_columns(row_count)
    task = TASKS[name](columns)
    call = TimedCall(partial(task.call, task.to_arrays(columns)))
    numbers = task.to_numbers(call())
    assert_allclose(numbers, task.expected, atol=task.tolerance)
    return task, call, numbers


CASES = [
    pytest.param(task, row_count, form, id=f"{task}, {row_count}, {form}")
    for task in TASKS
    for row_count in ROW_COUNTS
    for form in FORMS
    if form != "command line" or task in COMMAND_TASKS
]


@pytest.mark.parametrize(("task", "row_count", "form"), CASES)
def test_task(compare_times, directory, task, row_count, form):
    task, array_call, expected = prepare_task(task, row_count)
    data = convert_rows(row_count, "Parquet" if form == "command line" else form, directory)
    call = partial(task.call, data)
    if form == "command line":
        name, baseline, output = "Python", call, directory / task.output
        call = forms.prepare_command(task.command, data, output)
        call()
        result = (pyarrow.parquet.read_table if output.suffix == ".parquet" else fb.load)(output)
    else:
        name, baseline, result = "arrays", array_call, call()
    assert_allclose(task.to_numbers(result), expected, atol=1e-9)
    compare_times(call, {name: baseline}, SECONDS).report_speedup(None, name)
