"""Families with too many cells for a dense array."""

import tracemalloc
from math import lgamma, log

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from fastbn._native import columns


def generate_star(parents, states, rows, continuous=False):
    names = [f"p{n}" for n in range(parents)]
    structure = fb.Structure(
        {**dict.fromkeys(names, ()), "y": names},
        states=dict.fromkeys(names, states) | ({} if continuous else {"y": 2}),
        continuous=["y"] if continuous else [],
    )
    generator = np.random.default_rng(0)
    return structure, np.column_stack(
        [generator.integers(states, size=(rows, parents)), np.arange(rows) % 2]
    )


@pytest.mark.parametrize(("parents", "states", "rows"), [(45, 2, 2), (5, 20, 5000), (1200, 2, 2)])
def test_memory_is_proportional_to_the_rows(parents, states, rows):
    structure, matrix = generate_star(parents, states, rows)
    fb.fit(*generate_star(45, 2, 2))["y"].to_frame()  # What this imports must not count.
    tracemalloc.start()
    network = fb.fit(structure, matrix).update(matrix)
    given = dict(zip(structure.nodes[:-1], matrix[0], strict=False))
    assert network["y"].probability(0, given) == 1
    assert network["y"].probability(0, dict.fromkeys(given, 0)) == 0.5
    assert network["y"].to_frame(counts=True)["count"].sum() == 2 * rows == network.report.rows["y"]
    distinct = len(np.unique(matrix[:, :-1], axis=0))
    assert network.report.unseen_counts["y"] == states**parents - distinct
    assert "configurations" in repr(network["y"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert "Unseen for y" in repr(network.report)


@pytest.mark.parametrize("parents", [45, 1200])
def test_a_prior_that_underflows_still_scores(parents):
    structure, matrix = generate_star(parents, 2, 2)
    statistics = fb.summarize(structure, matrix)
    assert fb.score(statistics, fb.BDeu(1), by_node=True)["y"] == pytest.approx(2 * log(0.5))
    k2 = 2 * (lgamma(2) - lgamma(3))
    assert fb.score(statistics, fb.Dirichlet(1), by_node=True)["y"] == pytest.approx(k2)
    assert fb.score(statistics, "bic") < -1e13


@pytest.mark.parametrize("field", ["table", "counts", "posterior"])
def test_a_dense_array_is_rejected_with_the_node_and_size(field):
    network = fb.fit(*generate_star(45, 2, 2), prior=fb.BDeu(1))
    with pytest.raises(fb.DataError, match=f"'y' would have {2**46:,} cells"):
        getattr(network["y"], field)


@pytest.mark.parametrize("point", ["mean", "mode"])
@pytest.mark.parametrize(
    "prior", [None, fb.BDeu(5), fb.Dirichlet(2.5), fb.Dirichlet({"y": np.full((3, 3, 3, 2), 2)})]
)
def test_a_sparse_table_equals_the_dense_one(prior, point, monkeypatch):
    structure, matrix = generate_star(3, 3, 40)
    weights = np.linspace(0, 2, 40)
    dense = fb.fit(structure, matrix, prior=prior, point=point, weights=weights)
    scores = [fb.score(dense.statistics, x) for x in ("bic", fb.BDeu(2))]
    monkeypatch.setattr(columns, "MIN_SPARSE_CELLS", 20)
    sparse = fb.fit(structure, matrix, prior=prior, point=point, weights=weights)
    assert sparse.statistics.tables.sparse_tables
    assert_allclose(sparse["y"].table, dense["y"].table)
    assert_allclose(sparse["y"].counts, dense["y"].counts)
    assert sorted(sparse.report.unseen["y"]) == dense.report.unseen["y"]
    assert [fb.score(sparse.statistics, x) for x in ("bic", fb.BDeu(2))] == pytest.approx(scores)
    if prior:
        actual, expected = (x["y"].to_frame(counts=True, interval=0.9) for x in (sparse, dense))
        actual, expected = (x[x["count"] > 0].to_numpy(float) for x in (actual, expected))
        assert_allclose(actual, expected)


@pytest.mark.filterwarnings("ignore:.* is a discrete node with:fastbn.FitWarning")
def test_two_columns_of_many_states():
    labels = np.arange(70_000)
    network = fb.fit("[a][b|a]", {"a": labels, "b": labels[::-1]})
    assert network["b"].probability(69_999, {"a": 0}) == 1
    (table,) = fb.contingency_tables({"a": labels[:3000], "b": labels[:3000]}, [["a", "b"]])
    assert table.counts.trace() == table.counts.sum() == table.to_frame()["count"].sum() == 3000


def test_a_sparse_gaussian_family():
    structure, matrix = generate_star(45, 2, 2, continuous=True)
    data = np.repeat(matrix, 3, axis=0).astype(float)
    data[:, -1] = [1, 2, 3, 10, 20, 30]
    frame = fb.fit(structure, data)["y"].to_frame(counts=True)
    assert_allclose(frame[["estimate", "variance", "count"]], [[2, 2 / 3, 3], [20, 200 / 3, 3]])


@pytest.mark.filterwarnings("ignore:.* is a discrete node with:fastbn.FitWarning")
def test_a_table_that_is_sparse_only_in_total_has_the_same_bits_for_any_split():
    generator = np.random.default_rng(0)
    rows = np.column_stack([np.arange(20_000) // 8, generator.integers(2500, size=20_000)])
    unsplit, split = (
        fb.fit("[a][b|a]", np.array_split(rows, chunk_count), prior=fb.BDeu(1))["b"]
        for chunk_count in (1, 4)
    )
    assert unsplit.get_occupied_cells()[1].tobytes() == split.get_occupied_cells()[1].tobytes()
    assert np.array_equal(unsplit.cell_states, split.cell_states)
    assert unsplit.compute_log_evidence() == split.compute_log_evidence()


@pytest.mark.parametrize("parents", [30, 130])
def test_configurations_are_listed_in_sorted_order(parents):
    structure, rows = generate_star(parents, 2, 50, continuous=True)
    rows[:25, : parents - 10] = 0
    frame = fb.fit(structure, rows, prior=fb.BGe())["y"].to_frame()
    assert np.array_equal(frame.iloc[:, :parents], np.unique(rows[:, :parents], axis=0))


def test_no_rows_and_no_prior_is_an_error_in_a_sparse_family_too():
    structure = fb.Structure({0: range(1, 46)}, states=dict.fromkeys(range(46), 2))
    with pytest.raises(fb.DataError, match="no rows to fit"):
        fb.fit(structure, np.zeros((0, 46), int))
