"""Generated networks, scored and sampled."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from benchmarks import forms, generated, pybnesian_client
from benchmarks.forms import SECONDS, SIZES, report_size_target


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("shape", ["20 nodes", "Gaussian", "mixed"])
@pytest.mark.parametrize("use", ["score", "sample"])
def test_use(compare_times, use, shape, size):
    if (use, shape, size) == ("sample", "mixed", "10M"):
        pytest.skip("PyBNesian 0.5.1 can crash on a sample of this size")
    structure, columns = generated.generate_columns(shape, 100_000)
    batch, rows = forms.to_batch(structure, columns), SIZES[size]
    network = fb.fit(structure, batch, unbiased=True)
    expected = pybnesian_client.prepare_score(structure, batch, batch)()
    assert_allclose(network.log_likelihood(batch), expected, atol=1e-8)
    if use == "sample":
        call = partial(network.sample, rows, seed=0)
        baseline = pybnesian_client.prepare_sample(structure, batch, rows)
    else:
        scored_batch = batch.take(np.arange(rows) % len(batch))
        call = partial(network.log_likelihood, scored_batch)
        baseline = pybnesian_client.prepare_score(structure, batch, scored_batch)
    report_size_target(compare_times(call, {"PyBNesian": baseline}, SECONDS), rows)
