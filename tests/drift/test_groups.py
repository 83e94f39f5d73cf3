"""A comparison of groups, which handles many at once, against that of each group alone."""

import numpy as np
import pandas as pd
import pytest

import fastbn as fb
from fastbn.drift import group_pairs


def draw_rows(seed, states, missing_rate):
    generator, row_count = np.random.default_rng(seed), 900
    rows = pd.DataFrame(
        {
            "a": generator.choice(states, row_count),
            "b": generator.choice(["no", "yes"], row_count, p=[0.98, 0.02]),
            "c": generator.choice(states, row_count),
            "x": generator.normal(size=row_count),
        }
    )
    rows["c"] = rows.c.mask(generator.random(row_count) < missing_rate)
    return rows.assign(segment=generator.integers(5, size=row_count), w=generator.random(row_count))


@pytest.mark.parametrize("method", ["fit", "summarize"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_each_group_matches_its_own_comparison(monkeypatch, method, weights):
    """The sides have different states and parent orders, and their groups span two batches."""
    monkeypatch.setattr(group_pairs, "BATCH_SIZE", 3)
    options = {"group_by": "segment", "weights": weights}
    if method == "fit":
        options["prior"] = {"c": fb.BDeu(2)}
    old, new = (
        getattr(fb, method)(
            fb.Structure({"c": parents, "x": ["a"]}, continuous=["x"]), x, **options
        )
        for parents, x in [
            (["a", "b"], draw_rows(0, [*"qrs"], 0.1)),
            (["b", "a"], draw_rows(1, [*"pqr"], 0.4)),
        ]
    )
    drift = fb.compare(old, new, design_effect=1.5)
    assert [*drift] == [*range(5)]
    for label in drift:
        expected = fb.compare(old[label], new[label], design_effect=1.5)
        assert drift[label].added_states == expected.added_states
        frames = [
            x.to_frame()
            .drop(columns=["adjusted_p_value", "significant"])
            .sort_values(["node", "given"], key=lambda column: column.map(str), ignore_index=True)
            for x in (drift[label], expected)
        ]
        pd.testing.assert_frame_equal(*frames)
