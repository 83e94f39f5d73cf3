"""The search kernel, against the scores of `fb.score` and an exhaustive search."""

from functools import cache
from itertools import combinations, permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbn as fb
from fastbn._native.search import Search
from fastbn.data.options import ScanOptions
from fastbn.learning.search.columns import load_search_rows
from fastbn.learning.search.criteria import build_criteria
from fastbn.learning.search.problem import SearchOptions, build_problem
from fastbn.learning.search.resident import collect_resident_rows
from fastbn.learning.search.score_search import SearchRun

SIZES = [2, 3, 1, 4, 2, 40, 200]


def sample_columns(sizes, continuous_count, row_count, seed=0):
    """Return columns 0, 1, ..., each of which depends on up to two earlier ones."""
    generator, columns = np.random.default_rng(seed), {}
    for node in range(len(sizes) + continuous_count):
        parents = generator.choice(node, min(node, 2), replace=False)
        signal = sum(columns[parent] % 5 for parent in parents)
        if node < len(sizes):
            noise = (generator.random(row_count) ** 3 * sizes[node]).astype(int)
            is_dependent = generator.random(row_count) < 0.7
            columns[node] = (signal * is_dependent + noise) % sizes[node]
        else:
            columns[node] = signal + generator.normal(1e4, 1, row_count)
    return columns


def declare_columns(sizes, columns):
    states = {node: range(size) for node, size in enumerate(sizes)}
    return {"states": states, "continuous": [*columns][len(sizes) :]}


def create_search(sizes, columns, *, memory=2**26, scan=None, **options):
    options = SearchOptions(**declare_columns(sizes, columns), **options)
    problem = build_problem(columns, options, ScanOptions(**{"threads": 1, **(scan or {})}))
    dataset, summary = load_search_rows(problem)
    rows = collect_resident_rows(problem, dataset, summary, 2**30)
    summary = summary._replace(constraints=problem.constraints)
    return SearchRun(problem, summary, build_criteria(problem), memory, np.inf).create_search(rows)


def score_family(sizes, columns, child, parents, score="bic", **scan):
    graph = dict.fromkeys(columns, ()) | {child: parents}
    statistics = fb.summarize(
        fb.Structure(graph, **declare_columns(sizes, columns)), columns, **scan
    )
    return fb.score(statistics, score, by_node=True)[child]


def score_graph(search, edges):
    return sum(
        search.evaluate_family(x, np.flatnonzero(y).tolist())[0] for x, y in enumerate(edges.T)
    )


SCAN_OPTIONS = {
    "plain": {},
    "counts": {"weights": np.random.default_rng(1).poisson(1, 1100) + (np.arange(1100) == 3) * 90},
    "fractions": {"weights": np.random.default_rng(1).exponential(size=1100)},
    "interventions": {"interventions": {1: np.arange(1100) % 3 == 0, 9: np.arange(1100) < 900}},
}
SCORES = {
    "bic": "bic",
    "aic": "aic",
    "loglik": "loglik",
    "bdeu, bge": [fb.BDeu(3), fb.BGe()],
    "k2, fixed bge": [fb.Dirichlet(1), fb.BGe([3, 1e4, 9], 2, 8, {7: 1, 8: 2, 9: 3})],
    "inverse gamma": [fb.Dirichlet(0.1), fb.NormalInverseGamma(0.5, 100, 2, 3)],
    "normal": [fb.BDeu(1), fb.Normal(0.5, 100, noise=2)],
}
FAMILIES = [(0, ()), (1, (0, 2, 3)), (3, (5,)), (1, (4, 6)), (6, (0,)), (7, ()), (9, (0, 3, 7))]


@pytest.mark.parametrize(
    ("score", "scan"),
    [
        *((x, "plain") for x in SCORES),
        *((x, y) for x in [*SCORES][::3] for y in [*SCAN_OPTIONS][1:]),
    ],
)
def test_scores_and_gains_equal_those_of_fb_score(score, scan):
    columns, score, scan = sample_columns(SIZES, 3, 1100), SCORES[score], SCAN_OPTIONS[scan]
    search = create_search(SIZES, columns, score=score, scan=scan)
    for child, parents in FAMILIES:
        actual, gains = search.evaluate_family(child, parents)
        assert actual == pytest.approx(score_family(SIZES, columns, child, parents, score, **scan))
        for node in {0, 1, 4, 5, 6, 8} - {child, *parents}:
            if node >= len(SIZES) > child:
                assert gains[node] == -np.inf
                continue
            if child >= len(SIZES) > node > 4:  # Some configurations have too few rows.
                continue
            expected = search.evaluate_family(child, sorted([*parents, node]))[0] - actual
            if gains[node] > -np.inf or expected > 0:
                assert gains[node] == pytest.approx(expected, abs=1e-4, rel=1e-6)


def test_configurations_with_too_few_rows_are_pooled():
    columns = sample_columns(SIZES, 3, 300)
    actual = create_search(SIZES, columns).evaluate_family(9, (0, 5, 7))[0]
    assert actual == pytest.approx(score_family(SIZES, columns, 9, (0, 5, 7)))


@pytest.mark.parametrize(("sizes", "count"), [([3, 2] * 100, 0), ([2, 3], 30)])
def test_many_columns_and_rows(sizes, count):
    columns = sample_columns(sizes, count, 17_000)
    search = create_search(sizes, columns, scan={"threads": 2})
    child, parents = len(columns) - 1, (1, len(columns) - 2)
    score, gains = search.evaluate_family(child, parents)
    for node in (0, len(columns) - 3):
        subset = {new: columns[old] for new, old in enumerate(sorted([*parents, node, child]))}
        subset_sizes = [sizes[x] for x in sorted([*parents, node, child]) if x < len(sizes)]
        expected = score_family(subset_sizes, subset, 3, (0, 1, 2))
        assert score + gains[node] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("child", [1, 5])
def test_gains_with_missing_values_compare_equal_rows(child):
    sizes, generator = [3, 3, 2, 4], np.random.default_rng(2)
    columns = sample_columns(sizes, 2, 900)
    columns = {x: np.where(generator.random(900) < 0.2, np.nan, y) for x, y in columns.items()}
    gains = create_search(sizes, columns, score="aic").evaluate_family(child, (0,))[1]
    for node in [2, 3, 4][: 2 + (child == 5)]:
        rows = {x: y[~np.isnan(columns[node])] for x, y in columns.items()}
        scores = [score_family(sizes, rows, child, x, "aic") for x in [(0, node), (0,)]]
        assert gains[node] == pytest.approx(scores[0] - scores[1])


@pytest.mark.parametrize(("sizes", "count"), [([2, 3, 2, 3, 2], 0), ([], 5), ([2, 3], 3)])
@pytest.mark.parametrize("max_parents", [1, None])
def test_few_nodes_get_the_optimum(sizes, count, max_parents):
    search = create_search(sizes, sample_columns(sizes, count, 400), max_parents=max_parents)

    @cache
    def find_best_score(child, predecessors):
        nodes = sorted(x for x in predecessors if x < len(sizes) or child >= len(sizes))
        sets = [x for size in range((max_parents or 4) + 1) for x in combinations(nodes, size)]
        return max(search.evaluate_family(child, parents)[0] for parents in sets)

    expected = max(
        sum(find_best_score(node, frozenset(order[:index])) for index, node in enumerate(order))
        for order in permutations(range(5))
    )
    edges = search.search_orders(np.zeros((5, 5)), 0, 0, 0)
    assert score_graph(search, edges) == pytest.approx(expected)


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_result_is_independent_of_threads_and_cache_size(missing_fraction):
    sizes, start, generator = [2, 3, 4] * 3, np.zeros((11, 11)), np.random.default_rng(3)
    columns = {
        node: np.where(generator.random(500) < missing_fraction, np.nan, values)
        for node, values in sample_columns(sizes, 2, 500).items()
    }
    results = []
    for threads, memory in [(1, 2**26), (3, 2**26), (3, 2**19), (2, 1)]:
        search = create_search(sizes, columns, memory=memory, scan={"threads": threads})
        results.append([search.search_orders(start, 20, 20, 7), search.climb_hill(start, 5)])
        assert_array_equal(results[-1], results[0])
    assert results[0][0].sum() > 5


def test_hill_climbing_ends_at_a_local_optimum():
    sizes, start = [2, 3, 4] * 3, np.zeros((12, 12), bool)
    search = create_search(sizes, sample_columns(sizes, 3, 2000, seed=1))
    edges = search.climb_hill(start, 0)
    score, neighbor_count = score_graph(search, edges), 0
    for parent, child in permutations(range(12), 2):
        toggled = edges.copy()
        toggled[parent, child] ^= True
        reversal = toggled.copy()
        reversal[child, parent] = edges[parent, child]
        for graph in (toggled, reversal):
            if not (np.linalg.matrix_power(graph, 12).any() or graph[9:, :9].any()):
                assert score_graph(search, graph) <= score + 1e-6
                neighbor_count += 1
    assert neighbor_count > 50
    assert score_graph(search, search.climb_hill(start, 30)) > score


def test_table_of_other_rows_gets_the_same_score():
    columns = sample_columns([2, 3], 0, 300)
    search = create_search([2, 3], columns)
    keys, counts = np.unique([columns[0], columns[1]], axis=1, return_counts=True)
    _, baseline = search.score_table(1, (), [range(3)], np.bincount(columns[1])[:, None])
    actual, _ = search.score_table(1, (0,), keys, counts[:, None], baseline)
    assert_allclose(actual, search.evaluate_family(1, (0,))[0])
    with pytest.raises(ValueError, match="out of range"):
        search.score_table(1, (0,), keys + 1, counts[:, None], baseline)


def test_callback_stops_the_search_or_raises():
    sizes, start = [2, 3] * 6, np.zeros((12, 12), bool)
    search = create_search(sizes, sample_columns(sizes, 0, 500), scan={"threads": 2})
    edges = search.search_orders(start, 2**31, 2**31, 0, lambda count: count > 0)
    assert score_graph(search, edges) > score_graph(search, start)
    with pytest.raises(ZeroDivisionError):
        search.search_orders(start, 2**31, 2**31, 0, lambda count: count > 0 and 1 / 0)


def test_invalid_arguments_are_rejected():
    columns = sample_columns([2, 2], 1, 10)
    search = create_search([2, 2], columns)
    for child, parents in [(3, ()), (0, (0,)), (0, (2,)), (2, (1, 0))]:
        with pytest.raises(ValueError, match="valid parents"):
            search.evaluate_family(child, parents)
    with pytest.raises(ValueError, match="acyclic"):
        search.climb_hill(np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]]), 0)
    criteria = build_criteria(build_problem({0: [0]}, SearchOptions(), ScanOptions()))
    options = dict(zip(["criteria", "centers", "precisions"], criteria, strict=True))
    options |= {"allowed": [[0]], "required": [[0]], "max_parents": 0, "thread_count": 1}
    with pytest.raises(ValueError, match="out of range"):
        Search(1, [np.int8([2])], [2], [], None, {}, **options, max_cache_bytes=0)


def test_reorientations_keep_the_graph_acyclic_with_required_edges():
    sizes, required = [2] * 128, [(100, 0), (0, 50)]
    columns, start = sample_columns(sizes, 0, 200), np.zeros((128, 128), bool)
    start[*np.transpose(required)] = True
    search = create_search(sizes, columns, required=required, penalty=3, scan={"threads": 2})
    edges = search.search_orders(start, 32, 32, 0)
    assert edges[start].all()
    assert not np.linalg.matrix_power(edges, 128).any()
    assert score_graph(search, edges) > score_graph(search, search.search_orders(start, 0, 0, 0))
