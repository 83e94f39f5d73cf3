"""What a structure caches about its inputs never carries over to another input."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

import fastbn as fb

COLUMNS = {"a": ["x", "y", "y", "y"], "b": ["u", "u", "v", "u"]}
STATES = {"a": ["x", "y"], "b": ["u", "v"]}
EXPECTED_COUNTS = [[1, 0], [2, 1]]


def test_one_structure_fits_batches_of_different_schemas():
    structure = fb.Structure("[a][b|a]", states=STATES)
    plain = pa.record_batch(COLUMNS)
    encoded = pa.record_batch({name: plain[name].dictionary_encode() for name in COLUMNS})
    large = plain.cast(pa.schema(dict.fromkeys(COLUMNS, pa.large_string())))
    wider = plain.add_column(0, "unused", pa.array(range(4)))
    inputs = [plain, plain.select(["b", "a"]), encoded, large, wider, encoded.to_pandas(), COLUMNS]
    for data in inputs * 2:
        assert fb.fit(structure, data)["b"].counts.tolist() == EXPECTED_COUNTS
    with pytest.raises(fb.DataError, match="no column 'b'"):
        fb.fit(structure, plain.select(["a"]))


def test_options_of_one_fit_do_not_apply_to_the_next():
    structure = fb.Structure("[a]", states={"a": [1, 0]})
    data = {"a": np.array([0, 0, 1]), "w": np.array([1.0, 2.0, 4.0])}
    for _ in range(2):
        assert fb.fit(structure, fb.Coded(data))["a"].counts.tolist() == [2, 1]
        assert fb.fit(structure, data, weights="w")["a"].counts.tolist() == [4, 3]
        assert fb.fit(structure, data)["a"].counts.tolist() == [1, 2]
        assert fb.fit(structure, {"a": [0, 7]}, unknown="missing")["a"].counts.tolist() == [0, 1]
        with pytest.raises(fb.DataError, match="7"):
            fb.fit(structure, {"a": [0, 7]})


def test_a_schema_pickles_without_its_native_plan():
    schema = fb.Structure("[a][b|a]").scan_schema
    assert schema.column_plan is schema.column_plan
    restored = pickle.loads(pickle.dumps(schema))
    assert restored == schema
    assert restored.column_plan is not schema.column_plan


def test_equal_states_of_another_type_are_not_reused():
    structure = fb.Structure("[a][b|a]")
    for labels in ([0, 1], [False, True], [0, 1]):
        network = fb.fit(structure, {"a": labels, "b": labels})
        assert repr(network["b"].states) == repr(tuple(labels))
        assert repr(network["b"].parent_states) == repr({"a": tuple(labels)})
