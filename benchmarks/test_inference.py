"""Scoring, sampling and prediction, compared with the fastest peers."""

import numpy as np
import pyagrum
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pgmpy.inference import VariableElimination

import fastbn as fb
from benchmarks import pybnesian_client, rows
from tests.inference.test_published_networks import get_observed_codes, sample_incomplete_codes

PREDICTED_ROWS, PEER_PREDICTED_ROWS = 200_000, 200


def draw_batch(name, count):
    return rows.load_network(name).sample(count, seed=1).to_batches()[0]


@pytest.mark.parametrize(
    ("name", "count", "target"),
    [
        ("alarm", rows.PEER_ROWS, 5),
        ("hepar2", rows.PEER_ROWS, 5),
        ("ecoli70", rows.PEER_ROWS, 4),
        ("magic-irri", rows.PEER_ROWS // 2, 4),
        ("alarm", 1000, None),
    ],
)
def test_scoring(compare_times, name, count, target):
    batch = draw_batch(name, count)
    structure = rows.load_network(name).structure
    network = fb.fit(structure, batch, unbiased=True)  # as PyBNesian's variances are
    baseline = pybnesian_client.prepare_score(structure, batch, batch)
    assert_allclose(network.log_likelihood(batch), baseline(), atol=1e-8)
    result = compare_times(lambda: network.log_likelihood(batch), {"PyBNesian": baseline})
    result.report_speedup(target, "PyBNesian")


@pytest.mark.parametrize(
    ("name", "count", "target"),
    [
        ("alarm", rows.PEER_ROWS, 15),
        ("hepar2", rows.PEER_ROWS // 2, 15),
        ("ecoli70", rows.PEER_ROWS // 2, 15),
        ("magic-irri", rows.PEER_ROWS // 4, 15),
        ("alarm", 1000, None),
    ],
)
def test_sampling(compare_times, name, count, target):
    structure, batch = rows.load_network(name).structure, draw_batch(name, 200_000)
    network = fb.fit(structure, batch, unbiased=True)
    baseline_sample = pybnesian_client.prepare_sample(structure, batch, 50_000)()
    run_fastbn, run_baseline = (
        network.log_likelihood(drawn)
        for drawn in (network.sample(50_000, seed=0), pa.record_batch(baseline_sample))
    )
    assert abs(run_fastbn.mean() - run_baseline.mean()) < 0.03 * run_fastbn.std()
    baselines = {"PyBNesian": pybnesian_client.prepare_sample(structure, batch, count)}
    compare_times(lambda: network.sample(count, seed=0), baselines).report_speedup(
        target, "PyBNesian"
    )


@pytest.mark.parametrize(
    ("name", "node", "missing", "target"),
    [
        ("alarm", "HYPOVOLEMIA", 0.1, 100),
        ("alarm", "VENTLUNG", 0.1, 100),
        ("alarm", "VENTLUNG", 0.3, None),
        ("insurance", "Accident", 0.1, None),
    ],
)
def test_predict_proba_per_row(compare_times, name, node, missing, target):
    """Each of fastbn's rounds starts without plans. The peers get the first of the same rows."""
    source = rows.load_network(name)
    codes = sample_incomplete_codes(source, 2 * PREDICTED_ROWS, missing)
    codes[:, source.structure.nodes.index(node)] = -1
    firsts = np.unique(np.ascontiguousarray(codes).view(f"V{len(source)}"), return_index=True)[1]
    codes = np.asfortranarray(codes[np.sort(firsts)[:PREDICTED_ROWS]])
    evidence = [get_observed_codes(source, row) for row in codes[:PEER_PREDICTED_ROWS]]
    tables = {name: source[name].table for name in source}
    peer, eliminator = source.to_pyagrum(), VariableElimination(source.to_pgmpy())
    labelled = [{x: source[x].states[code] for x, code in known.items()} for known in evidence]

    def run_fastbn():
        return fb.Network.from_tables(source.structure, tables).predict_proba(fb.Coded(codes), node)

    def run_pyagrum(kind):
        inference, posteriors = kind(peer), []
        inference.addTarget(node)
        for known in evidence:
            inference.setEvidence(known)
            posteriors.append(inference.posterior(node).toarray())
        return posteriors

    baselines = {
        "pyAgrum's LazyPropagation": lambda: run_pyagrum(pyagrum.LazyPropagation),
        "pyAgrum's VariableElimination": lambda: run_pyagrum(pyagrum.VariableElimination),
        "pgmpy": lambda: [
            eliminator.query([node], x, show_progress=False).values for x in labelled
        ],
    }
    actual = run_fastbn()[: len(evidence)]
    for baseline in baselines.values():
        assert_allclose(actual, baseline(), atol=1e-9)
    result = compare_times(run_fastbn, baselines)
    for baseline in baselines:
        result.seconds[baseline] *= len(codes) / len(evidence)
        result.report_speedup(target, baseline)
