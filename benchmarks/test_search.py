"""Score-based structure search."""

import time
from statistics import geometric_mean

import networkx
import numpy as np
import pandas as pd
import pytest

import fastbn as fb
from benchmarks import pybnesian_client, rows
from benchmarks.search_quality import compute_bic, draw_frame
from benchmarks.timing import TimedCall

SEED = 2027
NETWORKS = ["alarm", "insurance", "hepar2", "andes"]


@pytest.fixture(scope="module")
def speedups():
    return {}


@pytest.mark.parametrize("name", NETWORKS)
def test_default_search(compare_times, name, speedups):
    """It takes at most twice the time of PyBNesian's hill climbing, and finds a better graph."""
    structure, frame = draw_frame(name, 20_000, SEED)
    edges = fb.learn_structure(frame).edges
    assert compute_bic(edges, frame) >= compute_bic(structure.edges, frame)
    baseline = pybnesian_client.prepare_hill_climbing(structure, rows.to_arrow(frame))
    result = compare_times(lambda: fb.learn_structure(frame), {"PyBNesian": baseline})
    result.report_time_ratio(2, "PyBNesian")
    speedups[name] = result.seconds["PyBNesian"] / result.seconds["fastbn"]


def test_geometric_mean_of_default_search(measured, speedups):
    if len(speedups) < len(NETWORKS):
        pytest.skip("needs every case of test_default_search")
    mean = geometric_mean(speedups.values())
    measured(f"{mean:.2f} x the speed of PyBNesian", ">= 1", mean >= 1)


def measure_search(data, **options):
    start = time.perf_counter()
    structure = fb.learn_structure(data, **options)
    return time.perf_counter() - start, structure.edges


def test_default_search_of_500_000_rows(compare_times):
    structure, frame = draw_frame("alarm", 500_000, SEED)
    assert fb.compute_shd(fb.learn_structure(frame), structure) == 0
    baseline = pybnesian_client.prepare_hill_climbing(structure, rows.to_arrow(frame))
    result = compare_times(lambda: fb.learn_structure(frame), {"PyBNesian": baseline})
    result.report_time_ratio(0.25, "PyBNesian")


@pytest.mark.parametrize("name", ["alarm", "insurance", "hepar2"])
def test_hill_climbing(compare_times, name):
    structure, frame = draw_frame(name, 20_000, SEED)
    baseline = pybnesian_client.prepare_hill_climbing(structure, rows.to_arrow(frame))

    def climb():
        return fb.learn_structure(frame, method=fb.HillClimbing())

    # Ties between edge directions lead to different local optima of about the same score.
    expected = compute_bic(baseline(), frame)
    assert compute_bic(climb().edges, frame) == pytest.approx(expected, rel=0.02)
    compare_times(climb, {"PyBNesian": baseline}).report_speedup(8, "PyBNesian")


@pytest.mark.parametrize("name", ["ecoli70", "magic-irri", "arth150"])
def test_gaussian_search(compare_times, name):
    flopsearch = pytest.importorskip("flopsearch")
    _, frame = draw_frame(name, 10_000, SEED)
    matrix = frame.to_numpy()

    @TimedCall
    def run_flop():
        return flopsearch.flop(matrix, 1.0, restarts=20)

    def search():
        return fb.learn_structure(frame, continuous=True)

    expected = compute_bic(extend_cpdag(run_flop(), frame.columns), frame)
    assert compute_bic(search().edges, frame) >= expected - 1e-3
    compare_times(search, {"FLOP": run_flop}).report_time_ratio(0.5, "FLOP")


def extend_cpdag(matrix, names):
    """Orient the undirected edges (2) by maximum cardinality search, which adds no collider."""
    undirected = networkx.from_numpy_array(matrix == 2)
    edges, visited = np.argwhere(matrix == 1).tolist(), set()
    while pending := sorted(undirected.nodes - visited):
        node = max(pending, key=lambda x: len(visited.intersection(undirected[x])))
        edges += [(parent, node) for parent in visited.intersection(undirected[node])]
        visited.add(node)
    return [(names[parent], names[child]) for parent, child in edges]


def test_1000_nodes(measured):
    generator, columns, edges = np.random.default_rng(SEED), {}, []
    for node in range(1000):
        parents = generator.choice(node, min(node, generator.integers(3)), replace=False)
        signal = sum(2 * columns[f"n{parent}"] - 1 for parent in parents)
        columns[f"n{node}"] = (signal + generator.logistic(size=10_000) > 0).astype(np.int8)
        edges += [(f"n{parent}", f"n{node}") for parent in parents]
    frame = pd.DataFrame(columns)
    seconds, learned = measure_search(frame)
    assert compute_bic(learned, frame) >= compute_bic(edges, frame)
    measured(f"{seconds:.1f} s for 10,000 rows", None, True)


def test_10_million_rows(measured):
    network = rows.load_network("alarm")
    frame = network.sample(10_000_000, seed=SEED)
    start = time.perf_counter()
    structure = fb.learn_structure(frame)
    seconds = time.perf_counter() - start
    assert fb.compute_shd(structure, network.structure) == 0
    measured(f"{seconds:.1f} s for ALARM", None, True)
