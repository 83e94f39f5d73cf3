"""Pseudo-counts that were given by index stay with their labels through updates."""

import numpy as np
import pandas as pd
import pytest

import fastbn as fb

GRAPH = "[risk][claim|risk]"
RISK_COUNTS, CLAIM_COUNTS = [100, 1], [[1, 2], [3, 4]]
PRIORS = {
    "one prior": fb.Dirichlet({"risk": RISK_COUNTS, "claim": CLAIM_COUNTS}),
    "list": [fb.Dirichlet({"risk": RISK_COUNTS, "claim": CLAIM_COUNTS})],
    "by node": {"risk": fb.Dirichlet(RISK_COUNTS), "claim": fb.Dirichlet(CLAIM_COUNTS)},
    "rows by label": fb.Dirichlet({"risk": RISK_COUNTS, "claim": {"low": [1, 2], "high": [3, 4]}}),
}


def build_frame(risks, claims):
    """Each column's categories are in the order of its rows."""
    columns = {"risk": risks, "claim": claims}
    return pd.DataFrame({x: pd.Categorical(y, [*dict.fromkeys(y)]) for x, y in columns.items()})


def get_pseudo_count(table, *labels):
    axes = zip([*table.parent_states.values(), table.states], labels, strict=True)
    return table.pseudo_counts[*(states.index(label) for states, label in axes)]


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
def test_updates_that_reorder_and_add_categories(prior, is_saved, tmp_path):
    network = fb.fit(GRAPH, build_frame(["low", "high"], ["yes", "no"]), prior=prior)
    for frame, expected in [
        (build_frame(["high", "low"], ["no", "yes"]), 102 / 105),
        (build_frame(["average", "low"], ["maybe", "yes"]), 103 / 107),
    ]:
        if is_saved:
            fb.save(network, tmp_path / "model.fbn")
            network = fb.load(tmp_path / "model.fbn")
        network = network.update(frame)
        assert network["risk"].states[0] != "low"
        assert network["risk"].probability("low") == pytest.approx(expected)
        cells = [("low", "yes"), ("low", "no"), ("high", "yes"), ("high", "no")]
        assert [get_pseudo_count(network["claim"], *cell) for cell in cells] == [1, 2, 3, 4]
        assert network["claim"].pseudo_counts.sum() == 10


def test_the_prior_is_unchanged_if_the_states_are():
    frame, prior = build_frame(["low", "high"], ["yes", "no"]), PRIORS["one prior"]
    assert fb.fit(GRAPH, frame, prior=prior).update(frame).prior is prior


def test_an_integer_column_that_becomes_text():
    network = fb.fit("[size]", {"size": [2, 10]}, prior=fb.Dirichlet([7, 1]))
    table = network.update({"size": ["10", "2"]})["size"]
    assert table.probability(2) == pytest.approx(9 / 12)


def test_lags_and_tied_nodes():
    graph = {"left": [fb.Lag("left")], "right": [fb.Lag("right")]}
    structure = fb.Structure(graph, tied=[["left", "right"]])
    prior = {"right": fb.Dirichlet(CLAIM_COUNTS)}
    network = fb.fit(structure, {"left": ["b", "c"], "right": ["c", "b"]}, prior=prior)
    network = network.update({"left": ["a", "b"], "right": ["b", "a"]}, new_sequences=True)
    np.testing.assert_array_equal(network["left"].pseudo_counts, [[0, 0, 0], [0, 1, 2], [0, 3, 4]])
