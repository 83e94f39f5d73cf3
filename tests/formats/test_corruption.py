"""For any input, a reader returns a network or raises FormatError, in bounded time and memory."""

import gzip
import io
import os
import random
import re
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest

import fastbn as fb
from fastbn.formats.common import reading
from fastbn.formats.registry import load_format
from tests import reference
from tests.formats.networks import (
    FORMATS,
    build_mixed_network,
    build_unequal_network,
    load_text,
    save_network,
)

MUTATIONS = int(os.environ.get("FASTBN_MUTATIONS", "400"))
FRAGMENTS = [
    *(bytes([x]) for x in b'{}()[]<>,;|="%&*+-./\\ \n\x00\xff0'),
    *b"/* // 1e999 nan -1 table default property normal continuous class &a; <a> <![CDATA[".split(),
    b"9" * 5000,
    b'""',
]


def mutate_bytes(data, generator):
    """Return `data` after one to three changes to its tokens."""
    words = re.findall(rb"[\w.]+|\s+|.", data)
    for _ in range(generator.randint(1, 3)):
        index, other = generator.randrange(len(words)), generator.randrange(len(words))
        span = generator.choice([0, 1, 1, 1, 2, 5, 30, len(words)])
        choices = [[], [generator.choice(FRAGMENTS)], [words[other]], words[other : other + 20]]
        words[index : index + span] = generator.choice(choices)
        words = words or [b" "]
    return b"".join(words)


def count_survivors(extension, data, count):
    file_format = load_format(extension, "mutant")
    generator = random.Random(len(data))
    survivors = 0
    for _ in range(count):
        with suppress(fb.FormatError):
            file = io.BytesIO(mutate_bytes(data, generator))
            parameters = file_format.read_content(file, "mutant", structure_only=False)
            survivors += 1
            for node in parameters.states:
                table = parameters.distributions[node].table
                assert table.min() >= 0
                assert np.abs(table.sum(axis=-1) - 1).max() < 1e-11
    return survivors


@pytest.mark.parametrize(
    ("extension", "build_network"),
    [*((x, build_unequal_network) for x in FORMATS), ("net", build_mixed_network)],
)
def test_mutations_of_own_files(tmp_path, extension, build_network):
    data = save_network(tmp_path, extension, build_network()).read_bytes()
    assert 0 < count_survivors(extension, data, MUTATIONS) < MUTATIONS / 2


def test_mutations_of_other_tools_files():
    files = [x for x in sorted(reference.get_path("formats").iterdir()) if x.suffix[1:] in FORMATS]
    small = [x for x in files if x.stat().st_size < 5000]
    assert sum(count_survivors(x.suffix[1:], x.read_bytes(), MUTATIONS // 5) for x in small)


@pytest.mark.parametrize(
    ("extension", "start", "fragment", "end"),
    [
        *(
            (x, "", fragment, "")
            for x in ("bif", "net")
            for fragment in ("(", "/*  ", '"\\', "a ", "{")
        ),
        ("bif", "probability (a) {", "(", "}"),
        ("bif", "", "probability (a) { (a) 1; property x }", ""),
        ("net", "continuous node x {} potential (x) { data = normal (", "- ", ", 1); }"),
        ("net", "continuous node x {} potential (x) { data = ", "( ", "x; }"),
        ("xml", "<BIF>", "<a>", ""),
        ("xdsl", "<smile><nodes><equation id='x'><definition>x=", "Normal( ", "</definition>"),
    ],
    ids=lambda value: value[:12],
)
def test_long_runs_take_no_quadratic_time_and_no_recursion(
    tmp_path, extension, start, fragment, end
):
    end += "</equation></nodes></smile>" * (extension == "xdsl")
    with pytest.raises(fb.FormatError) as caught:
        load_text(tmp_path, extension, start + fragment * (200_000 // len(fragment)) + end)
    assert len(str(caught.value)) < 500


@pytest.mark.parametrize(
    ("extension", "chunk", "mebibytes"),
    [
        ("xml", b"<a/>", 8),
        ("xdsl", b'<state id="s"/>', 16),
        ("xml", b"0.5 ", 40),
        ("bif", b"property x;", 30),
        ("bif", b";", 3),
        ("net", b"%\n", 8),
        ("modelstring", b"[a]", 8),
    ],
)
def test_gzip_expansion_is_rejected_before_parsing(tmp_path, extension, chunk, mebibytes):
    path = tmp_path / f"network.{extension}.gz"
    path.write_bytes(gzip.compress(chunk * (2**20 // len(chunk))) * mebibytes)
    with pytest.raises(fb.FormatError, match=r"expands to more than (2,097,152|33,554,432) "):
        fb.load(path, structure_only=True)


def test_expansion_limit_grows_with_file_size_and_exempts_uncompressed_files(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_EXPANDED_DELIMITERS", 10)
    assert (
        fb.load(save_network(tmp_path, "xml", build_unequal_network())).structure
        == build_unequal_network().structure
    )
    path = save_network(tmp_path, "xml.gz", build_unequal_network())
    with pytest.raises(fb.FormatError, match="decompress it first"):
        fb.load(path)
    monkeypatch.setattr(reading, "COMPRESSED_UNIT_BYTES", 1)
    assert fb.load(path).structure == build_unequal_network().structure


def test_doctype_with_many_default_attributes_is_rejected(tmp_path):
    defaults = " ".join(f'a{index} CDATA "x"' for index in range(65))
    with pytest.raises(fb.FormatError, match="more than 64 attributes"):
        load_text(tmp_path, "xml", f"<!DOCTYPE BIF [<!ATTLIST a {defaults}>]><BIF><a/></BIF>")


def generate_large_family(extension, count):
    """A small file whose last node has `count` binary parents, and one row."""
    roots = [f"p{number}" for number in range(count)]
    start, end, node = {
        "bif": (
            "",
            "",
            "variable {0} {{ type discrete [2] {{ y, n }}; }}"
            "probability ({0} | {1}) {{ default .5 .5; }}",
        ),
        "net": (
            "",
            "",
            'node {0} {{ states = ("y" "n"); }} potential ({0} | {1}) {{ data = (.5 .5); }}',
        ),
        "xml": (
            "<BIF><NETWORK>",
            "</NETWORK></BIF>",
            "<VARIABLE><NAME>{0}</NAME><OUTCOME>y</OUTCOME><OUTCOME>n</OUTCOME></VARIABLE>"
            "<DEFINITION><FOR>{0}</FOR>{1}<TABLE>.5 .5</TABLE></DEFINITION>",
        ),
        "xdsl": (
            "<smile><nodes>",
            "</nodes></smile>",
            '<cpt id="{0}"><state id="y"/><state id="n"/><parents>{1}</parents>'
            "<probabilities>.5 .5</probabilities></cpt>",
        ),
    }[extension]
    given = " ".join(f"<GIVEN>{x}</GIVEN>" if extension == "xml" else x for x in roots)
    return "".join([start, *(node.format(x, "") for x in roots), node.format("big", given), end])


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("parents", [26, 40, 200])
def test_oversized_table_is_rejected_before_allocation(tmp_path, extension, parents):
    load_text(tmp_path, extension, generate_large_family(extension, 0))
    tracemalloc.start()
    try:
        with pytest.raises(fb.FormatError, match=r"'big'.*(too large|needs 134,217,728)"):
            load_text(tmp_path, extension, generate_large_family(extension, parents))
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
