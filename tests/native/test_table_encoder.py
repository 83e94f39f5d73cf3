"""The encoding of the string fields of successive tables, and of labels that are one word."""

import numpy as np
import pyarrow as pa
import pytest

from fastbn._native.string_columns import TableEncoder, encode_arrow_strings
from fastbn._native.strings import StringDictionary, count_bytes


def decode_codes(codes, labels):
    return [None if code < 0 else labels[code] for code in codes.tolist()]


@pytest.mark.parametrize("seed", range(6))
def test_fields_of_successive_tables_decode_to_their_values(seed):
    generator = np.random.default_rng(seed)
    labels = ["", "a", "é", "abcdefg", "a label that is longer than a key", None]
    lengths = generator.integers(1, 700, 4)
    values = generator.choice(labels, (3, lengths.sum())).tolist()
    codes = np.empty((3, lengths.sum()), np.int8)
    declared = StringDictionary(tuple(labels[-2::-1]))
    encoder = TableEncoder([3, 0, 2], [None, declared, None], codes)
    for stop, length in zip(lengths.cumsum(), lengths, strict=True):
        first, second, third = (pa.array(x[:stop], pa.string()) for x in values)
        columns = [second.dictionary_encode(), range(stop), third.cast(pa.string_view()), first]
        table = pa.table([*map(pa.array, columns)], [*"abcd"]).slice(stop - length)
        assert encoder.append_table(pa.Table.from_batches(table.to_batches(300)), length) == []
    assert encoder.labels[1] is declared.labels
    assert [*map(decode_codes, codes, encoder.labels, strict=True)] == values


@pytest.mark.parametrize(
    ("invalid", "declared"),
    [
        ([b"b", b"z"] * 100, ("a", "b")),
        ([b"b", b"\xff"] * 100, None),
        ([b"%d" % x for x in range(200)], None),
    ],
    ids=["undeclared", "not UTF-8", "too many"],
)
def test_a_failed_field_retains_its_earlier_rows(invalid, declared):
    codes = np.empty((2, 204), np.int8)
    encoder = TableEncoder([0, 1], [declared and StringDictionary(declared), None], codes)
    valid = pa.table({"x": [b"b", b"a"], "y": ["c", "d"]})
    assert encoder.append_table(valid, 2) == []
    assert encoder.append_table(pa.table({"x": invalid, "y": ["e"] * 200}), 200) == [0]
    assert encoder.append_table(valid, 2) == [0]
    assert decode_codes(codes[0, :2], encoder.labels[0]) == ["b", "a"]
    assert decode_codes(codes[1], encoder.labels[1]) == [*"cd", *"e" * 200, *"cd"]


@pytest.mark.parametrize("row_count", [1, 3])
def test_a_stream_of_another_length_fails(row_count):
    encoder = TableEncoder([0], [None], np.empty((1, 3), np.int8))
    assert encoder.append_table(pa.table({"x": ["a", "b"]}), row_count) == [0]


def test_other_types_absent_fields_and_excess_rows_are_rejected():
    encoder = TableEncoder([0, 5], [None, None], np.empty((2, 3), np.int8))
    assert encoder.append_table(pa.table({"x": [1, 2]}), 2) == [0, 1]
    with pytest.raises(ValueError, match="more rows"):
        encoder.append_table(pa.table({"x": [1, 2]}), 2)


@pytest.mark.parametrize("arrow_type", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("label_count", [1, 5, 32, 33])
def test_short_labels_that_differ_in_length_or_appear_late(arrow_type, label_count):
    generator = np.random.default_rng(label_count)
    short = ["", "\0", "\0\0", "\1", "a", "a\0", "a\1", "abcdefg", *map(str, range(25))]
    values = generator.choice(np.array(short[:label_count], object), 4000).tolist()
    values[2000], values[3000] = "abcdef", "abcdefgh"
    column = pa.array(values, arrow_type).slice(3)
    codes, labels = encode_arrow_strings(column, np.empty(len(column), np.int8))
    assert decode_codes(codes, labels) == values[3:]


@pytest.mark.parametrize("size", [0, 1, 63, 64, 20_000, 300_001])
def test_count_bytes(size):
    text = np.random.default_rng(size).integers(9, 12, size, np.uint8).tobytes()
    assert count_bytes(text, 10) == text.count(10)
    assert count_bytes(b"\xff" * size, 255) == size
