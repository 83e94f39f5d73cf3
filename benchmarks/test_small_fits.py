"""Fits of 1,000 rows, with a read of every node's parameters, and scores from statistics."""

import numpy as np
import pytest

import fastbn as fb
from benchmarks import forms, generated, pybnesian_client
from benchmarks.test_grid import check_last_node

ROW_COUNT = 1000
DISCRETE_FRACTIONS = {"discrete": 1, "Gaussian": 0, "mixed": 0.5}


def generate_batch(network_type, node_count):
    """Return a structure and its rows, after checking a fit of them."""
    discrete_count = int(node_count * DISCRETE_FRACTIONS[network_type])
    # With more discrete parents, a regression's configurations would have too few rows.
    max_parents = 2 if network_type == "mixed" else 3
    shape = generated.Shape(discrete_count, (2, 3, 4), node_count - discrete_count, max_parents)
    structure, columns = generated.generate_shape(shape, ROW_COUNT)
    batch = forms.to_batch(structure, columns)
    check_last_node(fb.fit(structure, batch), structure, columns)
    return structure, batch


def prepare_fit(structure, batch):
    continuous = structure.continuous
    discrete = [node for node in structure.nodes if node not in continuous]

    def fit_and_read():
        network = fb.fit(structure, batch)
        return [network[x].table for x in discrete], [network[x].coefficients for x in continuous]

    return fit_and_read


@pytest.mark.parametrize("node_count", [20, 60])
@pytest.mark.parametrize("network_type", DISCRETE_FRACTIONS)
def test_fit(compare_times, network_type, node_count):
    structure, batch = generate_batch(network_type, node_count)
    baselines = {"PyBNesian": pybnesian_client.prepare_fit(structure, batch)}
    compare_times(prepare_fit(structure, batch), baselines, 1).report_time_ratio(0.5, "PyBNesian")


@pytest.mark.parametrize("form", ["arrays", "pandas"])
@pytest.mark.parametrize("node_count", [20, 60])
@pytest.mark.parametrize("network_type", ["discrete", "Gaussian"])
def test_fit_other_forms(compare_times, network_type, node_count, form):
    structure, batch = generate_batch(network_type, node_count)
    data = batch.to_pandas()
    if form == "arrays":
        codes = {node: data[node].cat.codes for node in structure.states}
        data = fb.Coded({name: np.array(x) for name, x in {**data, **codes}.items()})
    fit_and_read = prepare_fit(structure, data)
    np.testing.assert_equal(fit_and_read(), prepare_fit(structure, batch)())
    baselines = {"PyBNesian": pybnesian_client.prepare_fit(structure, batch)}
    compare_times(fit_and_read, baselines, 0.5).report_time_ratio(0.5, "PyBNesian")


@pytest.mark.parametrize("network_type", DISCRETE_FRACTIONS)
def test_tenfold_nodes(compare_times, network_type):
    smaller, larger = (prepare_fit(*generate_batch(network_type, count)) for count in (100, 1000))
    compare_times(larger, {"a tenth": smaller}, 1).report_time_ratio(12, "a tenth")


@pytest.mark.parametrize("network_type", DISCRETE_FRACTIONS)
def test_bic_from_statistics(compare_times, network_type):
    structure, batch = generate_batch(network_type, 60)
    network = fb.fit(structure, batch)
    statistics = network.statistics
    penalty = sum(network[node].free_parameters for node in network) * np.log(ROW_COUNT) / 2
    assert fb.score(statistics, "bic") == pytest.approx(
        network.log_likelihood(batch).sum() - penalty
    )
    baselines = {"summarize": lambda: fb.summarize(structure, batch)}
    result = compare_times(lambda: fb.score(statistics, "bic"), baselines, 1)
    result.report_time_ratio(1, "summarize")
