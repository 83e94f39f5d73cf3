import signal
import threading

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fastbn as fb
from fastbn.learning.search import score_search
from tests.learning.search.examples import (
    CONTINUOUS_NODES,
    GRAPH,
    list_pairs,
    remove_values,
    sample_rows,
)

METHODS = [fb.OrderSearch(), fb.HillClimbing(tabu_size=10)]
COPY_COUNT = 3


def sample_copies(node_types, row_count=2000):
    """Return the graph and the rows of independent copies of `GRAPH`: too many for exact search."""
    parents, graph, rows = fb.Structure(GRAPH).parents, {}, {}
    for copy in range(COPY_COUNT):
        for node, values in sample_rows(node_types, row_count, copy).items():
            graph[f"{node}{copy}"] = [f"{parent}{copy}" for parent in parents[node]]
            rows[f"{node}{copy}"] = values
    continuous = [node for node in graph if node[0] in CONTINUOUS_NODES[node_types]]
    return fb.Structure(graph, continuous=continuous), rows


def compute_score(structure, rows, score="bic", **options):
    return fb.score(fb.summarize(structure, rows, **options), score)


@pytest.mark.parametrize("node_types", CONTINUOUS_NODES)
@pytest.mark.parametrize("score", ["bic", "aic", [fb.BDeu(1), fb.BGe()]])
def test_default_reaches_the_score_of_the_true_graph(node_types, score):
    expected, rows = sample_copies(node_types)
    actual = fb.learn_structure(rows, continuous=expected.continuous, score=score)
    assert compute_score(actual, rows, score) >= compute_score(expected, rows, score) - 1e-6
    assert list_pairs(actual.edges) >= list_pairs(expected.edges)


@pytest.mark.parametrize("method", METHODS)
def test_result_is_independent_of_column_order_and_threads(method):
    expected, rows = sample_copies("mixed", 300)
    results = [
        fb.learn_structure(data, continuous=expected.continuous, method=method, threads=threads)
        for data, threads in [(rows, 1), (dict(reversed(rows.items())), 3)]
    ]
    assert {*results[0].edges} == {*results[1].edges}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("column_count", [7, 15])
def test_constraints_hold(method, column_count):
    rows = dict([*sample_copies("discrete")[1].items()][:column_count])
    required = [("e0", "a0"), ("a0", "a1"), ("d0", "e0"), ("b1", "a1")]
    actual = fb.learn_structure(
        rows,
        method=method,
        required=required,
        forbidden=[("c0", "d0"), ("d0", "c0")],
        tiers=[["c0"], ["b0"]],
        max_parents=2,
    )
    assert {*actual.edges} >= {*required, ("c0", "b0")}
    assert frozenset(["c0", "d0"]) not in list_pairs(actual.edges)
    assert max(map(len, actual.parents.values())) == 2


def test_hill_climbing_keeps_an_optimal_start():
    expected, rows = sample_copies("discrete")
    actual = fb.learn_structure(rows, method=fb.HillClimbing(), start=expected)
    assert {*actual.edges} == {*expected.edges}


def test_penalty_controls_the_edge_count():
    rows = sample_copies("gaussian", 300)[1]
    counts = [len(fb.learn_structure(rows, continuous=True, penalty=x).edges) for x in (0, 1, 1e3)]
    assert counts[0] == 15 * 14 / 2
    assert 12 <= counts[1] < 25
    assert counts[2] == 0


@pytest.mark.parametrize("node_types", CONTINUOUS_NODES)
def test_weights_equal_repeated_rows(node_types):
    expected, rows = sample_copies(node_types, 300)
    weights = np.random.default_rng(0).poisson(1.5, 300)
    repeated = {node: np.repeat(values, weights) for node, values in rows.items()}
    actual = fb.learn_structure(rows, continuous=expected.continuous, weights=weights)
    assert actual.edges == fb.learn_structure(repeated, continuous=expected.continuous).edges


@pytest.mark.parametrize("memory", [2**30, 1])
@pytest.mark.parametrize(("cause", "effect"), ["xy", "yx"])
def test_interventions_direct_an_edge(cause, effect, memory):
    generator = np.random.default_rng(0)
    causes, noise = generator.integers(2, size=(2, 3000))
    is_intervened = generator.random(3000) < 0.4
    effects = np.where(is_intervened | (generator.random(3000) < 0.2), noise, causes)
    actual = fb.learn_structure(
        {cause: causes, effect: effects},
        interventions={effect: is_intervened},
        method=fb.OrderSearch(memory=memory),
    )
    assert actual.edges == ((cause, effect),)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("node_types", CONTINUOUS_NODES)
def test_no_parent_wins_by_dropping_rows(node_types, method):
    rows, generator = sample_rows(node_types, 5000), np.random.default_rng(5)
    noise = generator.integers(2, size=(3, 5000))
    rows["half"] = np.where(generator.random(5000) < 0.5, np.nan, noise[0])
    rows["rare"] = np.where(generator.random(5000) < 0.995, np.nan, noise[1])
    rows["selective"] = np.where(abs(rows["d"]) < 0.5, noise[2], np.nan)
    actual = fb.learn_structure(rows, continuous=CONTINUOUS_NODES[node_types], method=method)
    assert list_pairs(actual.edges) >= list_pairs(fb.Structure(GRAPH).edges)
    assert not {"half", "rare", "selective"} & {node for edge in actual.edges for node in edge}


@pytest.mark.parametrize("node_types", CONTINUOUS_NODES)
def test_missing_values_leave_the_skeleton(node_types):
    rows = remove_values(sample_rows(node_types, 5000), 0.1)
    actual = fb.learn_structure(rows, continuous=CONTINUOUS_NODES[node_types])
    assert list_pairs(actual.edges) == list_pairs(fb.Structure(GRAPH).edges)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("score", ["bic", [fb.BDeu(1), fb.BGe()]])
def test_degenerate_columns(method, score):
    generator = np.random.default_rng(0)
    x, y, z = generator.normal(size=(3, 1000))
    label = generator.integers(3, size=1000)
    continuous = {"x": x, "y": y, "sum": x + y, "z": z, "twice": 2 * z + 1e6, "level": x * 0 + 0.1}
    discrete = {"label": label, "copy": label, "constant": label * 0}
    # Unless its states are declared, an identifier is isolated before the search.
    states = {"id": range(1000)} if score == "bic" else {}
    discrete |= dict.fromkeys(states, np.arange(1000))
    actual = fb.learn_structure(
        continuous | discrete,
        continuous=[*continuous],
        states=states,
        method=method,
        score=score,
    )
    groups = [{"x", "y", "sum"}, {"z", "twice"}, {"label", "copy"}]
    assert all(any({*edge} <= group for group in groups) for edge in actual.edges)
    assert {node for edge in actual.edges for node in edge} == set().union(*groups)


@pytest.mark.parametrize("row_count", [1, 2, 5])
@pytest.mark.parametrize("node_types", CONTINUOUS_NODES)
@pytest.mark.filterwarnings("ignore::fastbn.FitWarning")
def test_very_few_rows_give_a_graph_that_can_be_fitted(node_types, row_count):
    expected, rows = sample_copies(node_types, row_count)
    actual = fb.learn_structure(rows, continuous=expected.continuous)
    assert np.isfinite(fb.fit(actual, rows).log_likelihood(rows)).all()


@pytest.mark.parametrize("node_types", CONTINUOUS_NODES)
def test_passes_find_an_edge_that_the_sample_misses(node_types):
    rows, generator = sample_rows(node_types, 40_000), np.random.default_rng(6)
    weak = 0.05 * rows["a"] + generator.normal(size=40_000)
    rows["weak"] = weak if node_types == "gaussian" else (weak > 0).astype(int)
    continuous = [node for node, values in rows.items() if values.dtype == float]
    actual = fb.learn_structure(rows, continuous=continuous, method=fb.OrderSearch(memory=1))
    expected = fb.learn_structure(rows, continuous=continuous)
    assert frozenset(["a", "weak"]) in list_pairs(expected.edges)
    assert list_pairs(actual.edges) == list_pairs(expected.edges)


@pytest.mark.parametrize("memory", [2**30, 1])
def test_dask(memory):
    frame = dd.from_pandas(pd.DataFrame(sample_rows("mixed", 4000)), npartitions=3)
    actual = fb.learn_structure(frame, continuous=[*"cde"], method=fb.OrderSearch(memory=memory))
    assert {*actual.edges} == {*fb.Structure(GRAPH).edges}


def sample_and_gates(window_size, seed, row_count=4000):
    """Each noisy AND gate has an input of its own, and two of the last `window_size` gates."""
    generator, graph, rows = np.random.default_rng(seed), {}, {}
    for index in range(30):
        recent = [f"gate{x}" for x in range(max(index - window_size, 0), index)]
        graph[f"input{index}"], rows[f"input{index}"] = [], generator.random(row_count) < 0.5
        graph[f"gate{index}"] = [f"input{index}", *generator.permutation(recent)[:2].tolist()]
        is_active = np.all([rows[parent] for parent in graph[f"gate{index}"]], axis=0)
        rows[f"gate{index}"] = generator.random(row_count) < np.where(is_active, 0.9999, 0.1)
    return fb.Structure(graph), rows


@pytest.mark.parametrize("window_size", [2, 5])
def test_default_reaches_the_score_of_and_gates_in_most_samples(window_size):
    """A window of 2 tends to misdirect a region; with 5, some parents gain only together."""
    success_count = 0
    for seed in range(8):
        expected, rows = sample_and_gates(window_size, seed)
        actual = fb.learn_structure(rows)
        success_count += compute_score(actual, rows) >= compute_score(expected, rows) - 1e-6
    assert success_count >= 6


def test_parents_of_an_xor_gate_are_found():
    generator = np.random.default_rng(7)
    rows = {f"x{index}": generator.random(2000) < 0.5 for index in range(8)}
    rows["xor"] = rows["x2"] ^ rows["x5"] ^ (generator.random(2000) < 0.1)
    edges = fb.learn_structure(rows).edges
    assert len(edges) == 2
    assert {node for edge in edges for node in edge} == {"x2", "x5", "xor"}


def test_pilot_sample_leads_to_the_same_graph(monkeypatch):
    expected, rows = sample_copies("discrete", 8000)
    monkeypatch.setattr(score_search, "PILOT_ROWS", 300)
    monkeypatch.setattr(score_search, "MIN_PILOTED_ROWS", 1000)
    assert fb.compute_shd(fb.learn_structure(rows), expected) == 0


def test_time_limit_ends_the_restarts(monkeypatch):
    expected, rows = sample_copies("discrete")
    ticks = iter(range(10**6))
    monkeypatch.setattr(score_search, "monotonic", lambda: next(ticks))
    actual = fb.learn_structure(rows, method=fb.OrderSearch(restarts=10**12, time_limit=20))
    assert list_pairs(actual.edges) >= list_pairs(expected.edges)
    with pytest.warns(fb.FitWarning, match="time_limit=0.5 passed while the rows were read"):
        assert not fb.learn_structure(rows, method=fb.HillClimbing(time_limit=0.5)).edges


def test_time_limit_in_the_pilot_search_skips_indexing_all_rows(monkeypatch):
    ticks, row_counts = iter(range(10**6)), []
    create_search = score_search.SearchRun.create_search

    def record_row_count(run, rows):
        row_counts.append(rows.row_count)
        return create_search(run, rows)

    monkeypatch.setattr(score_search.SearchRun, "create_search", record_row_count)
    monkeypatch.setattr(score_search, "monotonic", lambda: next(ticks))
    monkeypatch.setattr(score_search, "PILOT_ROWS", 500)
    monkeypatch.setattr(score_search, "MIN_PILOTED_ROWS", 1000)
    method = fb.OrderSearch(restarts=10**12, time_limit=1.5)
    fb.learn_structure(sample_copies("discrete")[1], method=method)
    assert row_counts == [500]


def test_ctrl_c_stops_the_search():
    rows = sample_copies("discrete")[1]
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start() or fb.learn_structure(rows, method=fb.OrderSearch(10**12), threads=2)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)


def test_progress(capsys):
    fb.learn_structure(sample_copies("discrete")[1], progress=True)
    assert "restarts" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("method", "option", "value"),
    [
        (fb.OrderSearch, "restarts", -1),
        (fb.OrderSearch, "restarts", 1.5),
        (fb.OrderSearch, "restarts", True),
        (fb.OrderSearch, "time_limit", 0),
        (fb.OrderSearch, "time_limit", np.nan),
        (fb.HillClimbing, "memory", 0),
        (fb.HillClimbing, "tabu_size", -1),
    ],
)
def test_invalid_options(method, option, value):
    with pytest.raises(ValueError, match=f"{option} must be"):
        method(**{option: value})


@pytest.mark.parametrize("method", [fb.OrderSearch, fb.HillClimbing, fb.PC])
@pytest.mark.parametrize("memory", [8e9, 2e4, np.inf])
def test_memory_may_be_a_float(method, memory):
    rows = sample_copies("discrete")[1]
    expected = fb.learn_structure(rows, method=method(memory=int(min(memory, 2**40))))
    assert fb.learn_structure(rows, method=method(memory=memory)) == expected


@pytest.mark.parametrize(
    "score",
    [
        [fb.Dirichlet({"a": [1, 2, 3], "b": 1}), fb.BGe()],
        [fb.BDeu(1), fb.Normal([0, 1], noise=1)],
    ],
)
def test_prior_of_a_single_parent_set_is_rejected(score):
    with pytest.raises(fb.PriorError, match="every parent set"):
        fb.learn_structure(sample_rows("mixed"), continuous=[*"cde"], score=score)
