"""Counting the steps of sequences, whatever the source and its block boundaries."""

import pickle
from collections import Counter, defaultdict
from datetime import UTC, datetime
from itertools import pairwise
from uuid import UUID

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from fastbn import Lag
from tests import reference

CHAIN = fb.Structure({"x": [Lag("x")]})
DYNAMIC = {"x": [Lag("x", 3), "y", Lag("y")], "y": [Lag("x")], "z": ["x"]}
SMALL = {"s": [*"aaabbbcccddd"], "x": [*map(int, "000000001110")], "t": [1, 2, 3] * 4}
SMALL_COUNTS = [[5, 1], [1, 1]]


def count_expected(graph, rows):
    """Return the weight of each label combination, by node and by whether it is initial."""
    counts, histories = defaultdict(Counter), defaultdict(list)
    for row in rows:
        history = histories[row.get("s")]
        history.append(row)
        for node, parents in graph.items():
            columns = [(getattr(x, "node", x), getattr(x, "steps", 0)) for x in (*parents, node)]
            first = any(steps >= len(history) for _, steps in columns)
            key = tuple(history[-1 - steps][x] for x, steps in columns if not (first and steps))
            if None not in key and row.get("w", 1) and row.get("intervened") != node:
                counts[node, first][key] += row.get("w", 1)
    return counts


def collect_counts(network):
    counts = defaultdict(Counter)
    for node in network:
        for first in {False, node in network.structure.max_lags}:
            distribution = network.initial[node] if first else network[node]
            axes = (*distribution.parent_states.values(), distribution.states)
            for cell in np.argwhere(distribution.counts):
                labels = tuple(states[code] for states, code in zip(axes, cell, strict=True))
                counts[node, first][labels] = distribution.counts[tuple(cell)]
    return counts


@pytest.mark.parametrize("name", ["alofi", "holson"])
def test_published_chains(name):
    expected = reference.read_json("classic", f"markov_{name}.json")
    file, options = reference.get_path("classic", expected["data"]), {"sequence": "sequence"}
    for data in (file, pd.read_csv(file).sample(frac=1, random_state=0)):
        network = fb.fit({"state": [Lag("state")]}, data, time="time", **options)
        assert [*map(str, network["state"].states)] == expected["states"]
        assert network["state"].counts.tolist() == expected["counts"]
        assert network.initial["state"].counts.tolist() == expected["initial_counts"]
        assert_allclose(network["state"].table, expected["transition"], rtol=1e-12)
        conditional_score = fb.score(network.statistics, "loglik", initial=False)
        assert_allclose(conditional_score, expected["loglik"], rtol=1e-12)


def test_four_short_sequences():
    network = fb.fit(CHAIN, SMALL, sequence="s")
    assert network["x"].probability(0, given={Lag("x"): 0}) == 5 / 6
    assert network["x"].probability(1, given={Lag("x"): 1}) == 1 / 2
    assert network.initial["x"].table.tolist() == [0.75, 0.25]
    assert network.statistics.rows == 12


CELL = st.sampled_from([0, 1, 1, 5, None])
ROW = st.fixed_dictionaries(
    {"s": st.integers(0, 4), "w": st.sampled_from([0, 1, 2]), "x": CELL, "y": CELL, "z": CELL}
    | {"intervened": st.sampled_from([None, None, "x", "z"])}
)


@given(st.lists(ROW, min_size=1, max_size=30), st.data())
def test_any_split_and_order_gives_the_expected_counts(rows, data):
    roles = {"sequence": "s", "time": "t", "weights": "w", "interventions": "intervened"}
    options = {role: x for role, x in roles.items() if data.draw(st.booleans())}
    as_text, grouped = data.draw(st.booleans()), data.draw(st.booleans())
    rows = sorted(rows, key=lambda row: -row["s"]) if grouped else rows
    rows = [
        row | {"t": t, "s": str(row["s"]) if as_text else row["s"]} for t, row in enumerate(rows)
    ]
    rows = [{name: row[name] for name in [*"xyz", *options.values()]} for row in rows]
    expected = count_expected(DYNAMIC, rows)
    if "time" in options and not grouped:
        rows = data.draw(st.permutations(rows))
    boundaries = sorted(data.draw(st.lists(st.integers(0, len(rows)), max_size=8)))
    batches = [
        {name: [row[name] for row in rows[start:stop]] for name in rows[0]}
        for start, stop in pairwise([0, *boundaries, len(rows)])
    ]
    structure = fb.Structure(DYNAMIC, states=dict.fromkeys("xyz", (5, 0, 1)))
    options |= {"prior": fb.BDeu(1), "threads": data.draw(st.integers(1, 3))}
    assert collect_counts(fb.fit(structure, batches, **options)) == expected
    try:
        streamed = fb.fit(structure, iter(batches), **options)
    except fb.DataError as error:
        message = str(error)
    else:
        message = None
        assert collect_counts(streamed) == expected
    assert message is None or (not grouped and "not in sequence order" in message)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=25), st.integers(1, 6))
def test_any_split_into_files(tmp_path_factory, values, size):
    directory = tmp_path_factory.mktemp("steps")
    rows = [{"s": t // 7, "t": t + 5, "x": x} for t, x in enumerate(values)]
    for start in range(0, len(rows), size):
        frame = pd.DataFrame(rows[start : start + size])
        if start % 2:
            frame.to_csv(directory / f"{start:02}.csv")
        else:
            frame.to_parquet(directory / f"{start:02}.parquet")
    graph = {"x": [Lag("x"), Lag("x", 2)]}
    network = fb.fit(graph, sorted(directory.iterdir()), sequence="s", time="t", prior=fb.BDeu(1))
    assert collect_counts(network) == count_expected(graph, rows)


@pytest.mark.parametrize("length", [3, 1000, 10**7])
@pytest.mark.parametrize("id_order", ["increasing", "spaced", "scattered", "resumed"])
@pytest.mark.usefixtures("shared_blocks")
def test_large_arrays_on_threads(length, id_order):
    generator = np.random.default_rng(0)
    x = generator.integers(3, size=600_000, dtype=np.int8)
    x[[0, -1]] = 3, 4  # A sample of a block does not see these.
    ids = np.arange(len(x)) // length
    ids = {"spaced": ids * 9, "scattered": ids * 7919 % 1000003, "resumed": ids % 100_000}.get(
        id_order, ids
    )
    order = np.argsort(ids, kind="stable")
    cells = (x[order][:-1] * 5 + x[order][1:])[np.diff(ids[order]) == 0]
    for threads in (1, 3):
        network = fb.fit(CHAIN, {"x": x, "s": ids}, sequence="s", threads=threads)
        assert_array_equal(network["x"].counts.ravel(), np.bincount(cells, minlength=25))
        assert network.initial["x"].counts.sum() == len(np.unique(ids))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(
    "convert",
    [
        lambda rows: rows.astype({"s": "category", "t": "category"}),
        lambda rows: rows.assign(s=rows.s.map(ord) / 2, t=rows.t / 8),
        lambda rows: rows.assign(s=rows.s.map(ord).astype("uint8"), t=(rows.t + 7).astype(str)),
        lambda rows: rows.assign(t=pd.to_datetime(rows.t, utc=True)),
        lambda rows: rows.assign(t=pd.to_timedelta(rows.t)),
        lambda rows: rows.assign(t=pd.to_datetime(rows.t, unit="D").dt.date),
        lambda rows: rows.assign(t=pd.to_datetime(rows.t, unit="h").astype(str)),
        lambda rows: rows.assign(t=pd.to_datetime(rows.t, unit="h", utc=True).astype(str)),
    ],
)
def test_types_of_ids_and_times(frame, convert):
    rows = convert(pd.DataFrame(SMALL).sample(frac=1, random_state=1))
    assert fb.fit(CHAIN, frame(rows), sequence="s", time="t")["x"].counts.tolist() == SMALL_COUNTS


@pytest.mark.parametrize("times", [[" 10", " 8", "9 "], np.array([9, 1, 2], "M8[M]")])
def test_padded_and_monthly_times(times):
    network = fb.fit(CHAIN, {"x": [0, 1, 1], "t": times}, time="t")
    assert network["x"].counts.tolist() == [[0, 0], [1, 1]]


def test_times_with_decimal_commas(tmp_path):
    (tmp_path / "steps.csv").write_text("x;t\n0;10\n1;9,25\n1;9,5\n")
    assert fb.fit(CHAIN, tmp_path / "steps.csv", time="t")["x"].counts.tolist() == [[0, 0], [1, 1]]


def test_uuids_are_ids_that_match_their_text():
    ids = [UUID(int=2**127 + index) for index in (0, 1, 0, 1)]
    typed = pa.array([x.bytes for x in ids[:3]], pa.binary(16)).cast(pa.uuid())
    tables = [pa.table({"x": [0, 1, 1], "s": typed}), pa.table({"x": [1], "s": [str(ids[3])]})]
    assert fb.fit(CHAIN, tables, sequence="s")["x"].counts.tolist() == [[0, 1], [0, 1]]


def test_ids_and_times_as_external_columns():
    structure, rows = fb.Structure(CHAIN, states={"x": [*"no"]}), np.array(SMALL["x"])[::-1, None]
    network = fb.fit(structure, fb.Coded(rows), sequence=SMALL["s"][::-1], time=SMALL["t"][::-1])
    assert network["x"].counts.tolist() == SMALL_COUNTS


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"t": [1, 2, 3, 1, 1, 2] * 2}, "time 1 of sequence 'b' is repeated, in row 4"),
        ({"t": [2, 1, 2] * 4}, "time 2 of sequence 'a' is repeated, in rows 0 and 2"),
        ({"t": [1, None, 3] * 4}, "gives the time, but is missing in row 1"),
        ({"t": np.array([1, 2, np.nan] * 4)}, "gives the time, but is missing in row 2"),
        ({"s": [None, *"a" * 11]}, "gives the sequence, but is missing in row 0"),
        ({"t": ["Mon", "Tue", "Wed"] * 4}, "numbers, dates or timestamps.* 'Mon' in row 0"),
        ({"t": ["1", "2", "NA"] * 4}, "has 'NA' in row 2"),
        ({"t": ["1", "NaN", "3"] * 4}, "has 'NaN' in row 1"),
        ({"t": pd.Categorical(["1", "2", "3", "2024-01-31"] * 3)}, "has '2024-01-31' in row 3"),
    ],
)
def test_invalid_ids_and_times_are_rejected(changes, message):
    with pytest.raises(fb.DataError, match=message):
        fb.summarize(CHAIN, SMALL | changes, sequence="s", time="t")


def test_a_time_repeated_across_batches():
    with pytest.raises(fb.DataError, match="time 2 is repeated"):
        fb.summarize(CHAIN, iter([{"x": [0, 1], "t": [1, 2]}, {"x": [0], "t": [2]}]), time="t")


def test_sums_and_updates_start_new_sequences():
    old, new = {"x": ["b", "b", "c"]}, {"x": ["a", "b"]}
    network = fb.fit(CHAIN, old)
    with pytest.raises(fb.DataError, match="new_sequences=True"):
        network.update(new)
    total = pickle.loads(pickle.dumps(network.statistics)) + fb.summarize(CHAIN, new)
    for both in (network.update(new, new_sequences=True), fb.estimate(total)):
        assert both["x"].counts.tolist() == [[0, 1, 0], [0, 1, 1], [0, 0, 0]]
        assert both.initial["x"].counts.tolist() == [1, 1, 0]


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.usefixtures("shared_blocks")
def test_one_long_autoregression(unbiased):
    generator = np.random.default_rng(0)
    x, u = generator.normal(size=(2, 300_000))
    structure = fb.Structure({"x": [Lag("x"), "u", Lag("x", 2)]}, continuous=True)
    serial, parallel = (
        fb.fit(structure, {"x": x, "u": u}, threads=n, unbiased=unbiased) for n in (1, 3)
    )
    design = np.column_stack([np.ones(len(x) - 2), x[1:-1], u[2:], x[:-2]])
    solution = np.linalg.lstsq(design, x[2:])[0]
    assert_allclose([serial["x"].intercept, *serial["x"].coefficients], solution, atol=1e-12)
    assert_array_equal(serial["x"].coefficients, parallel["x"].coefficients)
    first = serial.initial["x"]
    assert first.counts == 2
    assert_allclose([*first.coefficients, first.intercept], np.polyfit(u, x, 1), atol=1e-12)


@pytest.mark.parametrize(
    "prior", [None, fb.BGe({"x": 1}), fb.NormalInverseGamma([0, 0.5], [9, 1], 2, 1)]
)
def test_many_gaussian_sequences_have_an_initial_distribution(prior):
    x = np.random.default_rng(0).normal(size=(40, 5))
    rows = {"x": x.ravel(), "s": np.arange(200) // 5}
    network = fb.fit(fb.Structure(CHAIN, continuous=True), rows, sequence="s", prior=prior)
    if isinstance(prior, fb.NormalInverseGamma):
        prior = fb.NormalInverseGamma(0, 9, 2, 1)
    expected = fb.fit(fb.Structure("[x]", continuous=True), {"x": x[:, 0]}, prior=prior)["x"]
    first = network.initial["x"]
    assert_allclose([first.intercept, first.variance], [expected.intercept, expected.variance])


def test_a_prior_shaped_like_the_transitions():
    network = fb.fit(CHAIN, SMALL, sequence="s", prior=fb.Dirichlet({"x": [[4, 1], [2, 3]]}))
    assert network["x"].posterior.alpha.tolist() == [[9, 2], [3, 4]]
    assert network.initial["x"].posterior.alpha.tolist() == [6, 3]
    (sampled,) = network.posterior_networks(1, seed=0)
    assert sampled.initial["x"].table.tolist() != network.initial["x"].table.tolist()


def test_tied_chains():
    structure = fb.Structure({"x": [Lag("x")], "y": [Lag("y")]}, tied=[["x", "y"]])
    network = fb.fit(structure, {"x": [0, 0, 1], "y": [2, 0, 0]})
    assert network["y"].counts.tolist() == [[2, 1, 0], [0, 0, 0], [1, 0, 0]]
    assert network.initial["y"].counts.tolist() == [1, 0, 1]


def test_a_sparse_chain():
    graph = {"x": [Lag("x", steps) for steps in range(1, 31)]}
    network = fb.fit(graph, {"x": [0] * 32 + [1]})
    assert network["x"].probability(1, dict.fromkeys(graph["x"], 0)) == 1 / 3
    assert network.initial["x"].counts.tolist() == [30, 0]


def test_ways_to_write_lags():
    edges = [(Lag("x"), "x")]
    assert fb.Structure(edges) == fb.Structure(nx.DiGraph(edges)) == CHAIN
    assert repr(pickle.loads(pickle.dumps(CHAIN))) == "Structure({'x': [Lag('x')]})"
    assert fb.Structure({"y": Lag("x", 2)}).nodes == ("y", "x")


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: Lag("x", 0), "integer number of steps"),
        (lambda: Lag(Lag("x")), "name of a node"),
        (lambda: fb.Structure([("x", Lag("x"))]), "only be a parent"),
        (lambda: fb.Structure({"x": [Lag("x"), Lag("x", 1)]}), "repeated"),
        (lambda: fb.Structure({"x": [Lag("x")], "x[t-1]": []}), "Rename"),
        (lambda: fb.Structure({"x": [Lag("y")]}, continuous=["y"]), "continuous parents"),
        (lambda: fb.Structure({"x": [Lag("x")], "y": ["x"]}, tied=[[*"xy"]]), "their lag"),
    ],
)
def test_invalid_lags_are_rejected(construct, message):
    with pytest.raises(fb.StructureError, match=message):
        construct()


HOURS = [datetime(2024, 1, 1, hour) for hour in (1, 2, 3, 4)]
AWARE_HOURS = [hour.replace(tzinfo=UTC) for hour in HOURS]


@pytest.mark.parametrize("convert", [list, pa.array, lambda times: [*map(str, times)]])
@pytest.mark.parametrize("rows", [(0, 1, 2, 3), (0, 2, 1, 3)])
def test_naive_and_aware_times_in_different_batches_are_rejected(convert, rows):
    naive = {"x": [0, 1], "t": convert([HOURS[row] for row in rows[:2]])}
    aware = {"x": [0, 1], "t": convert([AWARE_HOURS[row] for row in rows[2:]])}
    with pytest.raises(fb.DataError, match="time zone"):
        fb.fit(CHAIN, [naive, aware], time="t")


@pytest.mark.parametrize("times", [[HOURS[0], AWARE_HOURS[1]], [AWARE_HOURS[0], HOURS[1]]])
def test_naive_and_aware_times_in_one_column_are_rejected(times):
    for data in ({"x": [0, 1], "t": times}, pd.DataFrame({"x": [0, 1], "t": times})):
        with pytest.raises(fb.DataError, match=r"'t' has timestamps with and without .* row 1"):
            fb.fit(CHAIN, data, time="t")


def test_times_in_different_zones_are_ordered_as_instants():
    utc = pa.array([AWARE_HOURS[0], AWARE_HOURS[2]])
    tokyo = pa.array([AWARE_HOURS[1], AWARE_HOURS[3]], pa.timestamp("us", "Asia/Tokyo"))
    network = fb.fit(CHAIN, [{"x": [0, 0], "t": utc}, {"x": [1, 1], "t": tokyo}], time="t")
    assert network["x"].counts.tolist() == [[0, 2], [1, 0]]


def test_periods_are_times_and_ids():
    months = pd.period_range("2020-11", periods=4, freq="M")
    rows = pd.DataFrame(SMALL).assign(s=months.repeat(3), t=months[[0, 1, 2] * 4])
    network = fb.fit(CHAIN, rows.sample(frac=1, random_state=1), sequence="s", time="t")
    assert network["x"].counts.tolist() == SMALL_COUNTS


@pytest.mark.parametrize("ids", [["ann", "ann", "Ann", "bo"], ["ann", "Ann", "ann", "bo"]])
@pytest.mark.parametrize("file_count", [1, 4])
def test_ids_that_differ_in_case_get_a_warning(tmp_path, ids, file_count):
    for index, file_ids in enumerate(np.split(np.array(ids), file_count)):
        lines = "".join(f"{name},0\n" for name in file_ids)
        (tmp_path / f"{index}.csv").write_text(f"s,x\n{lines}")
    with pytest.warns(fb.FitWarning, match="'s' has ids that differ .*: 'ann' and 'Ann'") as caught:
        network = fb.fit(CHAIN, tmp_path, sequence="s")
    assert network.report.warnings == (str(caught[0].message),)
    assert network.initial["x"].counts.sum() == 3
    assert not fb.fit(CHAIN, {"s": ids, "x": [0] * 4}, sequence="s").report.warnings


def test_ids_that_differ_in_padding_get_a_warning(tmp_path):
    (tmp_path / "rows.csv").write_text("s,x\n7,0\n7,1\n7 ,1\n8,0\n")
    with pytest.warns(fb.FitWarning, match="'7' and '7 '"):
        fb.fit(CHAIN, tmp_path / "rows.csv", sequence="s")
