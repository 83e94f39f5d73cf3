"""Solving each distinct missingness pattern once, compared with solving every row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastbn.inference.compiled import compile_network
from fastbn.inference.engine import Evidence
from tests.inference.brute_force import generate_network, generate_rows


def generate_evidence(network, row_count, missing, seed):
    columns = generate_rows(network, row_count, missing, seed)
    return Evidence(
        row_count, {x: np.nan_to_num(columns[x], nan=-1).astype(np.int8) for x in columns}
    )


def score_complete_families(network, evidence):
    """Return each row's log probability in its complete families."""
    total = np.zeros(evidence.row_count)
    for node in network:
        codes = [evidence.columns[name] for name in (*network[node].parents, node)]
        total += np.log(network[node].table[tuple(codes)]) * (np.min(codes, axis=0) >= 0)
    return total


@given(
    st.integers(0, 999), st.integers(1, 9), st.sampled_from([0, 0.1, 0.5, 1]), st.integers(0, 700)
)
def test_patterns_give_the_e_step_of_their_rows(seed, node_count, missing, row_count):
    network = generate_network(seed, node_count, 0)
    engine, evidence = (
        compile_network(network.parameters).engine,
        generate_evidence(network, row_count, missing, seed),
    )
    weights = np.random.default_rng(seed).choice([0, 0.3, 2], row_count)
    patterns = engine.collect_patterns(
        evidence.slice_rows(0, row_count // 3), weights[: row_count // 3]
    )
    patterns.merge_patterns(
        engine.collect_patterns(
            evidence.slice_rows(row_count // 3, row_count), weights[row_count // 3 :]
        )
    )
    partitions = [
        engine.compute_expected_pattern_cells(patterns, partition)
        for partition in range(patterns.sort_and_partition(64, 3))
    ]
    logs, cells = engine.compute_expected_cells(evidence, weights)
    expected = weights @ (logs - score_complete_families(network, evidence))
    assert sum(total for total, _ in partitions) == pytest.approx(expected, abs=1e-9)
    for node in network:
        assert_allclose(sum(actual[node] for _, actual in partitions), cells[node], atol=1e-10)


def test_repeated_rows_add_no_pattern():
    network = generate_network(0, 8, 0)
    engine, evidence = (
        compile_network(network.parameters).engine,
        generate_evidence(network, 3000, 0.2, 0),
    )
    patterns = engine.collect_patterns(evidence)
    count = len(patterns)
    patterns.merge_patterns(engine.collect_patterns(evidence))
    assert 100 < len(patterns) == count < 3000


def test_invalid_use_of_patterns_is_rejected():
    networks = [generate_network(seed, 4, 0) for seed in (0, 1)]
    engine, other_engine = (compile_network(network.parameters).engine for network in networks)
    patterns, more_patterns = (
        engine.collect_patterns(generate_evidence(networks[0], 50, 0.3, seed)) for seed in (0, 1)
    )
    with pytest.raises(ValueError, match="must be partitioned"):
        engine.compute_expected_pattern_cells(patterns, 0)
    with pytest.raises(ValueError, match="different models"):
        patterns.merge_patterns(
            other_engine.collect_patterns(generate_evidence(networks[1], 50, 0.3, 0))
        )
    with pytest.raises(RuntimeError, match="in use"):
        patterns.merge_patterns(patterns)
    partitions = patterns.sort_and_partition(2**20, 1)
    with pytest.raises(RuntimeError, match="already partitioned"):
        patterns.merge_patterns(more_patterns)
    with pytest.raises(ValueError, match="model's shape"):
        other_engine.compute_expected_pattern_cells(patterns, 0)
    with pytest.raises(IndexError):
        engine.compute_expected_pattern_cells(patterns, partitions)
    mixed = compile_network(generate_network(0, 2, 1).parameters).engine
    assert mixed.collect_patterns(Evidence(3, {})) is None
