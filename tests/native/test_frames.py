"""The loops over all the columns of a dict."""

import numpy as np
import pytest

from fastbn._native.frames import are_columns_complete, collect_lengths, find_other_columns
from fastbn.data.batch import Codes
from fastbn.data.levels import Levels


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.float32, np.float64])
@pytest.mark.parametrize("row", [0, 37, 99])
def test_one_missing_value_makes_columns_incomplete(dtype, row):
    columns = {"a": np.ones(100, np.uint8), "b": np.full(100, 127, dtype)}
    assert are_columns_complete(columns)
    columns["b"][row] = np.nan if np.issubdtype(dtype, np.floating) else -1
    assert not are_columns_complete(columns)


def test_other_layouts_are_not_reported_as_complete():
    for column in (np.zeros(8)[::2], np.zeros(4, np.int64), [0, 1]):
        assert not are_columns_complete({"a": column})


def test_columns_are_classified_and_measured():
    columns = {
        "array": np.zeros(3),
        "codes": Codes(np.zeros(4, np.int8), Levels(("x",))),
        "list": [1, 2, 3],
        "matrix": np.zeros((3, 2)),
        "masked": np.ma.zeros(3),
    }
    assert find_other_columns(columns, Codes) == ["list", "matrix", "masked"]
    assert collect_lengths(columns, Codes) == {3: "list", 4: "codes"}
