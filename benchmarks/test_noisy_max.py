"""Noisy-MAX nodes, compared with SciPy's optimizer and with NumPy.

The optimizer is given the distinct rows, the analytic gradient and a sparse design matrix, and the
time to build those is not counted. fastbn's time is that of the whole call.
"""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import fastbn as fb

CASES = {
    # The parents, the node's states, and the rows.
    "5 parents": (5, 3, 1_000_000),
    "100 parents": (100, 3, 100_000),
}
ACTIVE_PARENTS = 2


@cache
def create_case(case):
    """Return the network, its rows, and their parents as a matrix with a column for the leak."""
    parent_count, state_count, row_count = CASES[case]
    generator = np.random.default_rng(0)
    parents = [f"x{index}" for index in range(parent_count)]
    states = dict.fromkeys(parents, 2) | {"y": state_count}
    structure = fb.Structure({"y": parents}, states=states, nodes={"y": fb.NoisyMax()})
    leak, *links = generator.dirichlet([12, *[2] * (state_count - 1)], parent_count + 1)
    activity = ACTIVE_PARENTS / parent_count
    tables = dict.fromkeys(parents, (1 - activity, activity))
    tables["y"] = [[np.eye(state_count)[0], link] for link in links], leak
    network = fb.Network.from_tables(structure, tables)
    sample = network.sample(row_count, seed=1)
    rows = {name: sample[name].cast("int8").to_numpy() for name in network}
    return network, rows, np.column_stack([np.ones(row_count, np.int8), *map(rows.get, parents)])


def get_log_cumulative(network):
    """Return log P(state <= k), with a row for the leak and for each parent."""
    node = network["y"]
    return np.log(np.cumsum([node.leak, *(x[1] for x in node.link_probabilities.values())], axis=1))


def maximize_level(successes, weights, failures):
    """Return the rates of one level, at which 1 - exp(-sum of rates) is its probability."""

    def compute_loss(rates):
        sums = successes @ rates
        loss = failures @ rates - weights @ np.log(-np.expm1(-sums))
        return loss, failures - (weights / np.expm1(sums)) @ successes

    start, options = np.full(len(failures), 0.1), {"ftol": 1e-13, "gtol": 1e-9}
    bounds = optimize.Bounds(1e-9)
    return optimize.minimize(
        compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x


@pytest.mark.parametrize("case", CASES)
def test_fit(compare_times, case):
    network, rows, design = create_case(case)
    problems = []
    for level in range(1, CASES[case][1]):
        matching = design[rows["y"] == level]
        keys = np.packbits(matching, axis=1)
        _, first, counts = np.unique(keys, axis=0, return_index=True, return_counts=True)
        failures = design[rows["y"] < level].sum(axis=0)
        successes = sparse.csr_array(matching[first], dtype=float)
        problems.append((successes, counts / len(design), failures / len(design)))

    def run_fastbn():
        return np.diff(get_log_cumulative(fb.fit(network.structure, rows)))

    def run_scipy():
        return np.column_stack([maximize_level(*problem) for problem in problems])

    assert_allclose(run_fastbn(), run_scipy(), atol=1e-4)
    compare_times(run_fastbn, {"SciPy": run_scipy}).report_speedup(None, "SciPy")


@pytest.mark.parametrize("case", CASES)
def test_log_likelihood(compare_times, case):
    network, rows, design = create_case(case)
    log_cumulative, root_logs = get_log_cumulative(network), np.log(network["x0"].table)

    def run_numpy():
        probabilities = np.diff(np.exp(design @ log_cumulative), prepend=0)
        logs = np.log(probabilities[np.arange(len(design)), rows["y"]])
        active_counts = design[:, 1:].sum(axis=1)
        return logs + CASES[case][0] * root_logs[0] + active_counts * np.diff(root_logs)

    assert_allclose(network.log_likelihood(rows), run_numpy())
    result = compare_times(lambda: network.log_likelihood(rows), {"NumPy": run_numpy})
    result.report_speedup(None, "NumPy")


@pytest.mark.parametrize("case", CASES)
def test_sample(compare_times, case):
    network, rows, _ = create_case(case)
    parent_count, _, row_count = CASES[case]
    log_cumulative, generator = get_log_cumulative(network), np.random.default_rng(2)

    def run_numpy():
        parents = generator.random((row_count, parent_count), np.float32) < network["x0"].table[1]
        cumulative = np.exp(log_cumulative[0] + parents @ log_cumulative[1:])
        return (cumulative[:, :-1] <= generator.random((row_count, 1))).sum(axis=1)

    actual, expected = (np.bincount(x) / row_count for x in (rows["y"], run_numpy()))
    assert_allclose(actual, expected, atol=0.01)
    result = compare_times(lambda: network.sample(row_count, seed=1), {"NumPy": run_numpy})
    result.report_speedup(None, "NumPy")
