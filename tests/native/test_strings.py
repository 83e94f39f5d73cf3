"""The string encoder against Python's decoding of the same values."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastbn._native import string_columns, strings

TYPES = ["string", "large_string", "string_view", "binary", "large_binary", "binary_view"]
INDICES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
distinct_texts = st.lists(st.text(st.sampled_from("a\0é\ud800\udc00\U0001f600")), unique=True)


@st.composite
def generate_columns(draw, alphabet="ab\0é"):
    max_length = draw(st.sampled_from([2, 7, 9, 15, 40]))
    labels = draw(st.lists(st.text(alphabet, max_size=max_length), min_size=1, max_size=30))
    labels += [f"{labels[0]}{n}" for n in range(draw(st.sampled_from([0, 0, 100, 400])))]
    labels += [None] * draw(st.integers(0, 1))
    generator = np.random.default_rng(draw(st.integers(0, 99)))
    return [
        labels[index] for index in generator.integers(len(labels), size=draw(st.integers(0, 700)))
    ]


def round_trip(encoder, column, *arguments):
    result = encoder(column, np.empty(len(column), np.int8), *arguments)
    if result is None:
        return None
    codes, labels = result
    assert len(set(labels)) == len(labels)
    assert codes.dtype == (np.int8 if len(labels) <= 127 else np.int32)
    return [None if code == -1 else labels[code] for code in codes]


@given(generate_columns(), st.sampled_from(TYPES), st.integers(0, 20), st.integers(0, 300))
def test_plain_arrays(values, arrow_type, start, split_row):
    array = pa.array(values, arrow_type)[start:]
    assert round_trip(string_columns.encode_arrow_strings, array) == values[start:]
    assert (
        round_trip(
            string_columns.encode_arrow_strings,
            pa.chunked_array([array[:split_row], array[split_row:]]),
        )
        == values[start:]
    )


@given(
    generate_columns(),
    st.sampled_from(INDICES),
    st.integers(0, 20),
    st.sampled_from(["mask", "encode"]),
)
def test_chunks_with_their_own_dictionaries(values, index, start, nulls):
    index = "int16" if index.endswith("int8") and len({*values}) > 127 else index
    chunks = [pa.array(x, "string").dictionary_encode(nulls) for x in (values, values[::-1])]
    chunks = [pa.DictionaryArray.from_arrays(x.indices.cast(index), x.dictionary) for x in chunks]
    expected = (values + values[::-1])[start:]
    column, labels = pa.chunked_array(chunks)[start:], tuple(sorted({*values} - {None}))
    assert (
        round_trip(string_columns.encode_arrow_strings, column, strings.StringDictionary(labels))
        == expected
    )
    if len(chunks[0].dictionary) <= 127:
        assert round_trip(string_columns.encode_arrow_strings, column) == expected


def test_chunks_whose_dictionaries_share_only_their_offsets():
    first = pa.array(["a", "b"])
    second = pa.Array.from_buffers(first.type, 2, [None, first.buffers()[1], pa.py_buffer(b"cd")])
    chunks = [pa.DictionaryArray.from_arrays([1, 0], x) for x in (first, first, second)]
    assert round_trip(string_columns.encode_arrow_strings, pa.chunked_array(chunks)) == [*"babadc"]


@given(generate_columns("abé東"), st.sampled_from([1, 2, -1]))
def test_numpy_arrays(values, step):
    assert (
        round_trip(string_columns.encode_object_strings, np.array(values, object)[::step])
        == values[::step]
    )
    texts = [value or "" for value in values]
    for array in np.array(texts, str), np.array([text.encode() for text in texts], bytes):
        assert round_trip(string_columns.encode_padded_strings, array[::step]) == texts[::step]


@given(distinct_texts, distinct_texts)
def test_merging_labels_equals_a_dict(first, second):
    left, right = strings.StringDictionary((*first,)), strings.StringDictionary((*second,))
    labels, positions = left.merge_labels(right)
    assert labels == (*dict.fromkeys(first + second),)
    assert [labels[index] for index in positions] == second
    assert len(left) == len(first)


@pytest.mark.parametrize("others", [(1,), ("a", 1), (b"a",)])
def test_dictionary_rejects_other_types(others):
    with pytest.raises(TypeError):
        strings.StringDictionary(others)


def test_declared_labels_are_used_unless_a_value_is_undeclared():
    output_buffer, declared = np.empty(3, np.int8), strings.StringDictionary(("c", "b", "a"))
    codes, labels = string_columns.encode_arrow_strings(
        pa.array(["a", None, "c"]), output_buffer, declared
    )
    assert labels is declared.labels
    assert codes.tolist() == [2, -1, 0]
    assert string_columns.encode_arrow_strings(pa.array(["a", "z", "c"]), output_buffer, declared)[
        1
    ] == (
        "a",
        "z",
        "c",
    )
    assert pickle.loads(pickle.dumps(declared)).labels == ("c", "b", "a")


@pytest.mark.parametrize("count", [127, 128, 20_000])
@pytest.mark.parametrize(
    "pattern", ["{}", "12345678{}", "a long common start " * 15 + "{} and end"]
)
def test_any_number_of_labels_of_any_length(pattern, count):
    labels = [pattern.format(index) for index in range(count)]
    values = labels + labels[::-3]
    assert round_trip(string_columns.encode_arrow_strings, pa.array(values)) == values
    assert (
        round_trip(
            string_columns.encode_arrow_strings,
            pa.array(values),
            strings.StringDictionary((*labels,)),
        )
        == values
    )
    assert round_trip(string_columns.encode_object_strings, np.array(values, object)) == values
    assert round_trip(string_columns.encode_padded_strings, np.array(values)) == values


def test_unsupported_columns_return_none():
    out_of_range = pa.DictionaryArray.from_arrays(pa.array([0, 256]), pa.array(["a"]), safe=False)
    offsets = pa.py_buffer(np.array([0, 900, 1], np.int32))
    unsorted_offsets = pa.Array.from_buffers(
        pa.string(), 2, [None, offsets, pa.py_buffer(b"a" * 32)]
    )
    for array in pa.array([1]), pa.array([b"\xff"]), out_of_range, unsorted_offsets:
        assert round_trip(string_columns.encode_arrow_strings, array) is None
    assert round_trip(string_columns.encode_object_strings, np.array(["a", 1], object)) is None
    with pytest.raises(ValueError, match="one byte per row"):
        string_columns.encode_arrow_strings(pa.array(["a"]), np.empty(2, np.int8))


@given(distinct_texts, st.sampled_from(["", "a common prefix, "]), st.sampled_from([0, 60, 600]))
def test_sorting_labels_equals_python(texts, prefix, number_count):
    generator = np.random.default_rng(number_count)
    numbers = [f"{n % 3}-------{n}" for n in generator.permutation(number_count)]
    labels = [prefix + text for text in texts + numbers]
    mask = generator.random(len(labels)) < 0.8
    dictionary = pickle.loads(pickle.dumps(strings.StringDictionary((*labels,))))
    states, order = dictionary.sort_labels(mask)
    assert [*states] == sorted(label for label, used in zip(labels, mask, strict=True) if used)
    assert [*states] == [labels[code] for code in order]
    assert dictionary.take_labels(order) == states


@given(distinct_texts, distinct_texts)
def test_dictionary_behaves_as_a_tuple(labels, others):
    dictionary = pickle.loads(pickle.dumps(strings.StringDictionary((*labels,))))
    assert [x in dictionary for x in [*others, 1]] == [x in labels for x in [*others, 1]]
    assert [dictionary.index(label) for label in labels] == [*range(len(labels))]
    assert dictionary[::-2] == (*labels[::-2],)
    assert (dictionary == strings.StringDictionary((*others,))) == (labels == others)
    assert dictionary.select_labels(b"a\0", b"a") == [
        label for label in labels if {"a"} <= {*label} <= {"a", "\0"}
    ]
    assert hash(dictionary) == hash((*labels,))


@pytest.mark.parametrize("text", ["", "-", "-0", "01", "+1", " 1", "1.0", "1a", "9" * 19])
def test_parse_integers_accepts_only_the_canonical_form(text):
    integers = [0, -7, 10, 10**18 - 1]
    labels = (*map(str, integers),)
    assert strings.StringDictionary(labels).parse_integers().tolist() == integers
    assert strings.StringDictionary((*labels, text)).parse_integers() is None


@pytest.mark.parametrize("invalid", [[b"\xff"], [b"\xc3", b"\xa9"], [b"\xed\xa0\x80"]])
def test_many_labels_must_each_be_utf8(invalid):
    column = pa.array([f"é{n}".encode() for n in range(200)] + invalid)
    assert string_columns.encode_arrow_strings(column, np.empty(len(column), np.int8)) is None


@pytest.mark.parametrize(
    "alphabet", ["09azé\U0001f600", "\0\1a", bytes(range(128)).decode()], ids=len
)
def test_encoding_and_sorting_many_labels_of_mixed_lengths(alphabet):
    generator = np.random.default_rng(0)
    characters = np.array([*alphabet], object)[generator.integers(len(alphabet), size=(40_000, 17))]
    lengths = generator.integers(18, size=len(characters))
    texts = ["".join(row[:size]) for row, size in zip(characters.tolist(), lengths, strict=True)]
    column, output_buffer = pa.array(texts), np.empty(len(texts), np.int8)
    codes, labels = string_columns.encode_arrow_strings(column, output_buffer)
    assert [*labels.sort_labels(np.ones(len(labels), bool))[0]] == sorted({*texts})
    assert [*labels] == [*dict.fromkeys(texts)]
    assert [labels[code] for code in codes.tolist()] == texts
    declared_codes, _ = string_columns.encode_arrow_strings(column, output_buffer, labels)
    assert np.array_equal(declared_codes, codes)


@pytest.mark.parametrize("index", [-1, 3, 16, 256, 2**31 - 1])
@pytest.mark.parametrize("row", [0, 255, 299])
def test_an_int32_index_outside_a_small_dictionary_is_rejected(index, row):
    indices = np.zeros(300, np.int32)
    indices[row] = index
    column = pa.DictionaryArray.from_arrays(indices, ["a", "b", "c"], safe=False)
    assert string_columns.encode_arrow_strings(column, np.empty(300, np.int8)) is None
