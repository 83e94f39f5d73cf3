"""The columns of a frame, whichever way pandas stores them."""

import numpy as np
import pandas as pd
import pytest

import fastbn as fb
from fastbn._native.frames import CategoryCache
from fastbn.data.batch import Codes
from fastbn.data.levels import Levels
from fastbn.data.sources import pandas_frame
from tests.call_counts import record_call_events


def test_the_blocks_of_the_installed_pandas_are_readable():
    assert pandas_frame._are_blocks_readable()


def test_blocks_with_another_meaning_are_detected(monkeypatch):
    read_blocks = pandas_frame._read_blocks
    monkeypatch.setattr(
        pandas_frame, "_read_blocks", lambda frame, indices: read_blocks(frame[::-1], indices)
    )
    assert not pandas_frame._are_blocks_readable.__wrapped__()


@pytest.mark.parametrize("reads_blocks", [False, True])
def test_blocks_and_series_give_the_same_counts(reads_blocks, monkeypatch):
    monkeypatch.setattr(pandas_frame, "_are_blocks_readable", lambda: reads_blocks)
    frame = pd.DataFrame(np.array([[0, 5], [0, 6], [1, 6]]), columns=["a", "b"])
    frame["c"] = pd.Categorical(["y", None, "y"], ["y", "x"])
    frame["d"] = pd.array([3, None, 4], "Int8")
    frame["e"] = pd.array(["p", "q", "q"], "str")
    frame = frame[[*"ebdca"]].set_index(pd.Index([7, 7, 8], name="f"))
    network = fb.fit("[a][b][c][d][e][f]", frame)
    counts = [network[name].counts.tolist() for name in "abcdef"]
    assert counts == [[2, 1], [1, 2], [2, 0], [1, 1], [1, 2], [2, 1]]


@pytest.mark.parametrize(
    ("categories", "expected"),
    [
        (pd.Index(["y", "x"], dtype="str"), ("y", "x")),
        (pd.Index(["y", "x"], dtype="string[python]"), ("y", "x")),
        (pd.Index(["y", 3], dtype=object), ("y", 3)),
        (pd.Index([np.str_("y"), b"x"], dtype=object), ("y", "x")),
        (pd.Index([2**63, 1], dtype=np.uint64), (2**63, 1)),
        (pd.RangeIndex(3, 1, -1), (3, 2)),
        (pd.Index([2.0, 0.5]), (2, 0.5)),
        (pd.Index([True, False]), (True, False)),
    ],
)
def test_categories_of_each_type_become_built_in_states(categories, expected):
    frame = pd.DataFrame({"a": pd.Categorical.from_codes([0, 1, 1], categories)})
    for _ in range(2):
        node = fb.fit("[a]", frame)["a"]
        assert repr(node.states) == repr(expected)
        assert node.counts.tolist() == [1, 2]


def test_cached_levels_are_freed_with_their_categories():
    cache = CategoryCache(Levels, Codes)
    categories = pd.Index(["y", "x"])
    assert cache.get_levels(categories) == Levels.from_declared(("y", "x"))
    assert len(cache) == 1
    del categories
    assert len(cache) == 0


@pytest.mark.parametrize("is_declared", [False, True])
def test_calls_of_a_first_fit_do_not_grow_with_the_nodes(is_declared):
    def count_python_calls(node_count):
        states = {f"n{index}": [f"x{index}", "y"] for index in range(node_count)}
        frame = pd.DataFrame({node: pd.Categorical(x * 2) for node, x in states.items()})
        structure = fb.Structure(dict.fromkeys(states, ()), states=states if is_declared else None)
        return record_call_events(lambda: fb.fit(structure, frame)).count("call")

    count_python_calls(2)  # This imports the source.
    assert count_python_calls(5) == count_python_calls(50)
