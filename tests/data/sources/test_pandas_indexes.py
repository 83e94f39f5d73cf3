"""Series are aligned by index, and named index levels are columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastbn as fb

FRAME = pd.DataFrame({"a": [*"xyz"], "w": [1, 10, 100]}, index=[*"pqr"])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "wrap", [lambda rows: rows, dict, lambda rows: [rows.iloc[:7], rows.iloc[7:]], fb.Coded]
)
def test_shuffled_options_equal_the_columns(seed, wrap):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.integers(0, 3, (40, 4)), columns=[*"absw"])
    frame = frame.assign(t=generator.random(40), do=generator.random(40) < 0.3)
    structure = fb.Structure({"a": [fb.Lag("a")], "b": ["a"]})
    names = {"weights": "w", "sequence": "s", "time": "t"}
    expected = fb.fit(structure, frame, interventions={"b": "do"}, **names)

    def shuffle_rows(rows):
        return rows.sample(frac=1, random_state=generator)

    options = {option: shuffle_rows(frame[name]) for option, name in names.items()}
    data = wrap(shuffle_rows(frame[["a", "b"]]))
    actual = fb.fit(structure, data, interventions={"b": shuffle_rows(frame["do"])}, **options)
    for node in "ab":
        assert_array_equal(actual[node].counts, expected[node].counts)


def test_weights_of_a_filtered_or_resampled_frame():
    assert fb.fit("[a]", FRAME.iloc[[2, 0, 2]], weights=FRAME.w)["a"].counts.tolist() == [1, 200]


def test_equal_indexes_may_repeat_and_other_data_is_matched_by_position():
    frame = FRAME.set_axis([0, 0, 0])
    assert fb.fit("[a]", frame, weights=frame.w)["a"].counts.tolist() == [1, 10, 100]
    assert fb.fit("[a]", {"a": [*"xyz"]}, weights=FRAME.w[::-1])["a"].counts.tolist() == [
        100,
        10,
        1,
    ]


@pytest.mark.parametrize(
    ("data", "weights", "message"),
    [
        (FRAME, pd.Series([1, 2, 3]), "index of weights lacks 'p', 'q', 'r'"),
        (FRAME, FRAME.w.set_axis([*"ppq"]), "index of weights repeats 'p'"),
        (FRAME.set_index("w", append=True), FRAME.w, "index of weights lacks"),
        ([FRAME.reset_index()] * 2, pd.Series(range(6)), "index of the batches repeats 0"),
    ],
)
def test_weights_that_cannot_be_aligned(data, weights, message):
    with pytest.raises(fb.DataError, match=f"{message}.*to_numpy"):
        fb.fit("[a]", data, weights=weights)


def test_a_dict_of_series_equals_the_frame_of_it():
    columns = {"a": FRAME.a.iloc[[2, 0]], "b": FRAME.a[::-1], "w": FRAME.w}
    actual, expected = (fb.fit("[a|b][w|b]", data) for data in (columns, pd.DataFrame(columns)))
    for node in "aw":
        assert_array_equal(actual[node].counts, expected[node].counts)


def test_alignment_does_not_round_large_integers():
    columns = {"a": FRAME.a, "b": FRAME.w.iloc[:2] + 2**60}
    assert fb.fit("[a][b]", columns)["b"].states == (2**60 + 1, 2**60 + 10)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"b": FRAME.a.set_axis([*"pqs"]), "c": FRAME.a}, "'b' cannot be aligned.*lacks 's'"),
        ({"b": FRAME.a.set_axis([*"ppq"]), "c": FRAME.a}, "'b' repeats 'p'"),
        ({"b": FRAME.a[::-1], "c": [1, 2, 3]}, "'c', without an index"),
    ],
)
def test_series_that_cannot_be_aligned(columns, message):
    with pytest.raises(fb.DataError, match=message):
        fb.fit("[a][b][c]", {"a": FRAME.a, **columns})


def test_named_index_levels_are_columns():
    rows = pd.DataFrame({"a": pd.Categorical([*"xyy"], [*"yzx"]), "b": [1, 2, 2]})
    counts = rows.groupby(["a", "b"]).size().to_frame("count")
    node = fb.fit("[a][b|a]", counts, weights="count")["b"]
    assert node.counts.tolist() == [[0, 2], [0, 0], [1, 0]]


def test_a_column_takes_precedence_over_an_index_level():
    assert fb.fit("[a]", FRAME.rename_axis("a"))["a"].states == ("x", "y", "z")
