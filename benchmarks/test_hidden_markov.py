"""Hidden Markov models, compared with hmmlearn's scaling implementation.

A fit is the whole public call with ten iterations from the same start, so reading the rows counts.
"""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from benchmarks.pybnesian_client import RemoteCall

ITERATIONS, SYMBOL_COUNT = 10, 12
SHAPES = {
    # The rows, the length of a sequence, and the target of Baum-Welch.
    "sequences of 1,000": (500_000, 1000, 20),
    "sequences of 20": (60_000, 20, 50),
    "one sequence": (500_000, 500_000, 4),
}
MODELS = [("table", 4), ("gaussian", 4), ("gaussian", 16)]


def create_network(output, state_count, seed):
    generator = np.random.default_rng(seed)
    transitions = 0.7 * np.eye(state_count) + 0.3 * generator.dirichlet(
        [2] * state_count, state_count
    )
    if output == "table":
        options = {"states": {"y": SYMBOL_COUNT}}
        emissions = generator.dirichlet([1] * SYMBOL_COUNT, state_count)
    else:
        options = {"continuous": ["y"]}
        means = 2 * np.arange(state_count) + generator.normal(0, 0.3, state_count)
        emissions = means, [], generator.uniform(0.5, 1.5, state_count)
    structure = fb.Structure({"z": [fb.Lag("z")], "y": ["z"]}, hidden={"z": state_count}, **options)
    initial = {"z": generator.dirichlet([5] * state_count)}
    return fb.Network.from_tables(structure, {"z": transitions, "y": emissions}, initial=initial)


def get_parameters(network):
    """Return the parameters by the names of hmmlearn's attributes."""
    output = network["y"]
    parameters = {"startprob_": network.initial["z"].table, "transmat_": network["z"].table}
    if not network.structure.continuous:
        return parameters | {"emissionprob_": output.table}
    return parameters | {"means_": output.intercept[:, None], "covars_": output.variance[:, None]}


@cache
def create_case(output, state_count, shape):
    """Return the start, the rows, and a function that prepares one of hmmlearn's calls."""
    row_count, length, _ = SHAPES[shape]
    row_count //= 2 if state_count > 4 and row_count > max(length, 100_000) else 1
    sample = create_network(output, state_count, 0).sample(row_count, length=length, seed=1)
    value_types = {"y": "int64" if output == "table" else "float64", "sequence": "int64"}
    rows = {name: sample[name].cast(value_types[name]).to_numpy() for name in ("y", "sequence")}
    start = create_network(output, state_count, 2)
    arguments = get_parameters(start), rows["y"], [length] * (row_count // length), ITERATIONS

    def prepare_call(method):
        return RemoteCall("hmmlearn", start.structure.unlagged, method, *arguments)

    return start, rows, prepare_call


@pytest.mark.parametrize(("output", "state_count"), MODELS)
@pytest.mark.parametrize("shape", SHAPES)
def test_baum_welch(compare_times, shape, output, state_count):
    start, rows, prepare_call = create_case(output, state_count, shape)
    method = fb.EM(start=start, max_iterations=ITERATIONS, tolerance=0)

    def run_fastbn():
        return get_parameters(fb.fit(start.structure, rows, sequence="sequence", method=method))

    baseline = prepare_call("fit")
    actual, expected = run_fastbn(), baseline()
    for name, values in actual.items():
        assert_allclose(values.ravel(), expected[name].ravel(), rtol=0, atol=1e-6)
    result = compare_times(run_fastbn, {"hmmlearn": baseline}, seconds=0.3)
    result.report_speedup(SHAPES[shape][2], "hmmlearn")


@pytest.mark.parametrize("query", ["score", "filter", "smooth", "decode"])
@pytest.mark.parametrize("shape", ["sequences of 1,000", "one sequence"])
def test_queries(compare_times, shape, query):
    """hmmlearn cannot filter, so its forward pass, which gives only the score, is the baseline."""
    network, rows, prepare_call = create_case("gaussian", 4, shape)
    calls = {
        "score": lambda: network.log_likelihood(rows, sequence="sequence").sum(),
        "filter": lambda: network.predict_proba(rows, "z", sequence="sequence"),
        "smooth": lambda: network.predict_proba(rows, "z", smooth=True, sequence="sequence"),
        "decode": lambda: network.decode_sequences(rows, sequence="sequence")["z"],
    }
    methods = {"score": "score", "filter": "score", "smooth": "predict_proba", "decode": "predict"}
    baseline = prepare_call(methods[query])
    if query == "filter":
        assert_allclose(calls["filter"]()[-1], prepare_call("predict_proba")()[-1], atol=1e-9)
    else:
        assert_allclose(np.asarray(calls[query]()), baseline(), rtol=1e-9, atol=1e-9)
    compare_times(calls[query], {"hmmlearn": baseline}, 0.5).report_speedup(None, "hmmlearn")
