"""EM on ALARM. The peers' runs are small, and are compared for each row and iteration."""

from functools import cache

import numpy as np
import pandas as pd
import pyagrum
import pytest

import fastbn as fb
from benchmarks import peers, rows
from benchmarks.timing import TimedCall

PEER_ROWS = {0.1: 2000, 0.3: 400}
"""By the share of cells that are missing."""
ITERATIONS = 3


def sample_incomplete_columns(count, missing):
    """Distinct draws, as codes with -1 for a missing value."""
    network, generator = rows.load_network("alarm"), np.random.default_rng(1)
    table, columns = network.sample(count, seed=0), {}
    for node in network:
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in table[node].chunks])
        is_missing = generator.integers(100, size=count, dtype=np.uint8) < 100 * missing
        columns[node] = codes | -is_missing.view(np.int8)
    return columns


def to_data_frame(columns):
    states = rows.load_network("alarm").structure.states
    return pd.DataFrame({x: pd.Categorical.from_codes(columns[x], states[x]) for x in columns})


def fit_em(data, iterations, hidden=()):
    """The whole call, from the rows to the network."""
    structure = fb.Structure(rows.load_network("alarm").structure, hidden=hidden)
    method = fb.EM(max_iterations=iterations, tolerance=0)
    return lambda: fb.fit(structure, data, method=method)


def measure_per_row(result, run_fastbn, run_baseline):
    """Scale the times to one iteration over a million rows, given each side's rows in all."""
    for name in result.seconds:
        result.seconds[name] *= 1e6 / (run_fastbn if name == "fastbn" else run_baseline)
    return result


@cache
def prepare_pyagrum(missing, directory):
    structure, path = rows.load_network("alarm").structure, directory / "rows.csv"
    frame = to_data_frame(sample_incomplete_columns(PEER_ROWS[missing], missing))
    frame.to_csv(path, index=False, na_rep="?")
    template = pyagrum.BayesNet()
    for node, states in structure.states.items():
        template.add(pyagrum.LabelizedVariable(node, node, list(states)))
    template.addArcs(peers.list_edges(structure))
    learner = pyagrum.BNLearner(str(path), template, ["?"])
    learner.useSmoothingPrior(1e-6)
    learner.useEM(1e-12)
    learner.EMsetMaxIter(ITERATIONS)
    call = TimedCall(lambda: learner.learnParameters(template.dag()))
    call()
    assert learner.EMnbrIterations() == ITERATIONS
    return call


@pytest.mark.parametrize(("missing", "target"), [(0.1, 1000), (0.3, None)])
@pytest.mark.parametrize("count", [20_000, 1_000_000])
def test_em_against_pyagrum(compare_times, directory, count, missing, target):
    frame = to_data_frame(sample_incomplete_columns(count, missing))
    run_fastbn = fit_em(frame, ITERATIONS)
    assert np.abs(run_fastbn()["HR"].table - rows.load_network("alarm")["HR"].table).max() < 0.03
    result = compare_times(run_fastbn, {"pyAgrum": prepare_pyagrum(missing, directory)})
    measure_per_row(result, count * ITERATIONS, PEER_ROWS[missing] * ITERATIONS)
    result.report_speedup(target, "pyAgrum")


def test_em_is_linear_in_the_rows(compare_times):
    large = sample_incomplete_columns(10_000_000, 0.1)
    small = {node: codes[:1_000_000] for node, codes in large.items()}
    result = compare_times(
        fit_em(fb.Coded(large), 3), {"a tenth of the rows": fit_em(fb.Coded(small), 3)}
    )
    result.report_time_ratio(11, "a tenth of the rows")


def test_a_hidden_node_against_pgmpy(compare_times):
    pytest.importorskip("pgmpy")
    from pgmpy.estimators import ExpectationMaximization
    from pgmpy.models import DiscreteBayesianNetwork

    structure = rows.load_network("alarm").structure
    frame = to_data_frame(sample_incomplete_columns(500, 0)).drop(columns="LVEDVOLUME")
    model = DiscreteBayesianNetwork(peers.list_edges(structure), latents={"LVEDVOLUME"})

    def run_baseline():
        options = {"max_iter": ITERATIONS, "atol": 0, "seed": 0, "show_progress": False}
        return ExpectationMaximization(model, frame).get_parameters({"LVEDVOLUME": 3}, **options)

    run_fastbn = fit_em(frame, ITERATIONS, ["LVEDVOLUME"])
    assert run_fastbn().report.rows["CVP"] == pytest.approx(len(frame))
    compare_times(run_fastbn, {"pgmpy": run_baseline}).report_speedup(None, "pgmpy")


@pytest.mark.parametrize("columns", [1, 4])
def test_a_mixture_against_scikit_learn(compare_times, columns):
    mixtures = pytest.importorskip("sklearn.mixture")
    generator = np.random.default_rng(0)
    points = generator.normal(4 * generator.integers(3, size=(200_000, 1)), 1, (200_000, columns))
    graph = {**{axis: ["kind", *range(axis)] for axis in range(columns)}, "kind": []}
    structure = fb.Structure(graph, continuous=range(columns), hidden={"kind": 3})
    run_baseline = mixtures.GaussianMixture(3, tol=0, max_iter=10, init_params="k-means++")

    def run_fastbn():
        return fb.fit(structure, dict(enumerate(points.T)), method=fb.EM(None, 10, tolerance=0))

    assert np.abs(np.sort(run_fastbn()[0].intercept) - [0, 4, 8]).max() < 0.1
    compare_times(run_fastbn, {"scikit-learn": lambda: run_baseline.fit(points)}).report_speedup(
        None, "scikit-learn"
    )
