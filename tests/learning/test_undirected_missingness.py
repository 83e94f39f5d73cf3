"""`fit_undirected` warns if the incomplete rows that it omits differ from the others."""

import numpy as np
import pytest

import fastbn as fb

CLIQUES = [["a", "b"], ["b", "c"]]


def sample_rows(missing_rates, seed):
    """Column c is missing at `missing_rates[a]`."""
    generator = np.random.default_rng(seed)
    a, b, c = generator.integers(2, size=(3, 4000))
    is_missing = generator.random(len(a)) < np.take(missing_rates, a)
    return {"a": a, "b": b, "c": np.where(is_missing, np.nan, c)}


@pytest.mark.parametrize("deviance", [True, False])
def test_missingness_that_depends_on_a_column_warns(deviance):
    with pytest.warns(fb.FitWarning, match="other rows in 'a', so it may be biased"):
        fb.fit_undirected(CLIQUES, sample_rows([0.1, 0.6], 0), deviance=deviance)


@pytest.mark.parametrize("seed", range(10))
def test_missingness_completely_at_random_does_not_warn(seed, recwarn):
    fb.fit_undirected(CLIQUES, sample_rows([0.4, 0.4], seed), weights=np.full(4000, 1000.0))
    assert not recwarn.list
