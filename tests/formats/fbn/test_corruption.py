"""Damaged, newer and hostile .fbn files, built here as docs/fbn.md describes them."""

import copy
import io
import json
import pickle
import random
import struct
import tracemalloc
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest

import fastbn as fb
from fastbn.formats.fbn import document as fbn
from tests import saved

DIRECTORY = Path(saved.__file__).parent
NAMES = sorted(file.stem for file in DIRECTORY.glob("*.fbn"))
MUTATION_VALUES = [None, True, -1, 0, 1, 3, 2**24, 2**70, 0.5, 1e308, "", "a", "table", "gaussian"]
MUTATION_VALUES += [
    "wide_table",
    [],
    [[]],
    [2**40],
    [0, 2**62],
    {},
    {"expert": 0},
    {"float": "nan"},
]


def unpack_file(name):
    complete = (DIRECTORY / f"{name}.fbn").read_bytes()
    [length] = struct.unpack_from("<Q", complete, 16)
    return json.loads(complete[32 : 32 + length]), complete[32 + length : -4]


def pack_file(document, data=b"", version=1):
    text = document if isinstance(document, bytes) else json.dumps(document).encode()
    body = b"\x89FBN\r\n\x1a\n" + struct.pack("<3Q", version, len(text), len(data)) + text + data
    return body + struct.pack("<I", zlib.crc32(body))


def read_content(content):
    return fbn.read_fbn(io.BufferedReader(io.BytesIO(content)), "x.fbn")


def assert_rejected(content, match):
    with pytest.raises(fb.FormatError):
        read_content(content)  # What this imports must not count.
    tracemalloc.start()
    try:
        with pytest.raises(fb.FormatError, match=rf"^x\.fbn .*{match}"):
            read_content(content)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def iter_slots(value):
    """Each container in a document, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from iter_slots(value[key])


def exercise_value(value):
    """Whatever loads must work."""
    if isinstance(value, fb.Statistics):
        assert (value + value).rows == 2 * value.rows
    else:
        network = fb.Network(value)
        assert repr(network)
        assert repr(network.report)
    fbn.write_fbn(value, io.BytesIO())


def test_truncation_and_corruption_are_detected():
    complete = (DIRECTORY / "given.fbn").read_bytes()
    for index in range(len(complete)):
        with pytest.raises(fb.FormatError, match="truncated"):
            read_content(complete[:index])
        with pytest.raises(fb.FormatError):
            read_content(
                complete[:index] + bytes([complete[index] ^ 1 << index % 8]) + complete[index + 1 :]
            )
    assert_rejected(complete + b"\0", "past its end")


def test_other_files():
    assert_rejected(pickle.dumps({"kind": "network"}), "magic bytes")
    assert_rejected(pack_file(b"[" * 100_000), "(nested too deeply|Expecting value)")
    assert_rejected(pack_file(b"\xff"), "decode")
    assert_rejected(pack_file([]), "list instead of a dict")
    assert_rejected(b"\x89FBN\r\n\x1a\n" + struct.pack("<3Q", 1, 2**40, 2**63), "truncated")


def test_unknown_features_are_rejected():
    assert_rejected(pack_file(*unpack_file("network"), version=3), "version 3.*newer fastbn")
    for change, named in [
        (lambda content: content.update(later=[]), "key 'later'"),
        (lambda content: content["structure"].update(future=[]), "key 'future'"),
        (lambda content: content["nodes"][0].update(kind="tree"), "kind of node 'tree'"),
        (lambda content: content["estimator"].update(prior={"eval": "1"}), "value type 'eval'"),
    ]:
        document, data = unpack_file("network")
        change(document["content"])
        assert_rejected(pack_file(document, data), f"{named}.*newer fastbn")


def test_memory_is_bounded_by_file_size():
    document, data = unpack_file("given")
    document["content"]["structure"]["states"]["mapping"][0][1] = 2**24
    assert_rejected(pack_file(document, data), "states are not listed")

    document, data = unpack_file("given")
    document["experts"] = [document["content"]] * 1000
    assert_rejected(pack_file(document, data), "out of bounds")

    document, data = unpack_file("wide")
    document["content"]["estimator"]["prior"] = {"dirichlet": {"alpha": {"mapping": []}}}
    by_label = {"mapping": [["x", {"mapping": [[0, 1], [1, 1]]}]]}
    document["content"]["estimator"]["prior"]["dirichlet"]["alpha"] = by_label
    assert_rejected(pack_file(document, data), "lacks its pseudo-counts")


@pytest.mark.parametrize(
    ("name", "key", "number", "cause"),
    [
        ("given", "probabilities", 0.3, "probabilities"),
        ("given", "probabilities", np.nan, "not finite"),
        ("given", "variances", -1, "negative"),
        ("statistics", "cells", -1, "negative"),
        ("statistics", "counts", -1, "negative"),
    ],
)
def test_impossible_numbers(name, key, number, cause):
    document, data = unpack_file(name)
    index = next(inner[key]["offset"] for inner, actual in iter_slots(document) if actual == key)
    assert_rejected(
        pack_file(document, data[:index] + struct.pack("<d", number) + data[index + 8 :]), cause
    )


@pytest.mark.parametrize("name", NAMES)
def test_mutation_with_a_valid_checksum_is_rejected_or_usable(name):
    original, complete = unpack_file(name)
    generator, rejections = random.Random(0), 0
    for _ in range(150):
        document, data = copy.deepcopy(original), bytearray(complete)
        positions = list(iter_slots(document))
        (inner, key), (other, other_key) = generator.choices(positions, k=2)
        match generator.randrange(5):
            case 0:
                del inner[key]
            case 1:
                inner[key] = copy.deepcopy(other[other_key])
            case 2:
                data[generator.randrange(len(data))] = generator.choice([1, 0x7E, 0x80, 0xFF])
            case _:
                inner[key] = generator.choice(MUTATION_VALUES)
        try:
            value = read_content(pack_file(document, bytes(data)))
        except fb.FormatError:
            rejections += 1
            continue
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            exercise_value(value)
    assert rejections > 75
