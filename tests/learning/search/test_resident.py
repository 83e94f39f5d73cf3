"""A search of few discrete columns, whose duplicate rows are merged."""

import numpy as np
import pytest

import fastbn as fb
from fastbn.learning.search import resident


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("missing_rate", [0, 0.1])
@pytest.mark.parametrize("score", ["bic", fb.BDeu(1)])
def test_merging_rows_keeps_the_result(monkeypatch, score, missing_rate, weights):
    generator, row_count = np.random.default_rng(0), 6000
    a, b = generator.integers(3, size=(2, row_count))
    c = (a + b + (generator.random(row_count) < 0.2)) // 2
    d = np.where(generator.random(row_count) < 0.3, c % 2, generator.integers(2, size=row_count))
    rows = {
        name: np.where(generator.random(row_count) < missing_rate, np.nan, column)
        for name, column in zip("abcd", (a, b, c, d), strict=True)
    }
    rows["w"] = generator.random(row_count) * (generator.random(row_count) < 0.9)
    options = {"columns": [*"abcd"], "score": score, "weights": weights}
    actual = fb.learn_structure(rows, **options).edges
    monkeypatch.setattr(resident, "MAX_DISTINCT_ROWS", 0)
    assert actual == fb.learn_structure(rows, **options).edges
    assert {("a", "c"), ("b", "c")} <= {*actual}
