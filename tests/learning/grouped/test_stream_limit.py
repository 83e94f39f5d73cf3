"""The limit on the rows that cross-validation holds in memory because it can read them once."""

from itertools import repeat

import numpy as np
import pytest

import fastbn as fb
from fastbn.learning.grouped import rows


def test_an_endless_stream_is_rejected_and_a_list_is_not_limited(monkeypatch):
    monkeypatch.setattr(rows, "MAX_STREAM_BYTES", 100_000)
    batch = {"a": np.arange(20_000) % 2, "b": np.arange(20_000) % 3}
    with pytest.raises(fb.DataError, match=r"read only once.* 100,000 bytes.* pass the paths"):
        fb.cross_validate("[a][b|a]", repeat(batch), threads=1)
    streamed = fb.cross_validate("[a][b|a]", iter([batch] * 2))
    listed = fb.cross_validate("[a][b|a]", [batch] * 2)
    assert np.array_equal(streamed.log_likelihood, listed.log_likelihood)
    assert np.isfinite(fb.cross_validate("[a][b|a]", [batch] * 5).log_likelihood).all()
