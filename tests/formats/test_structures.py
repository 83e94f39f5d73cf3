"""A file's graph and states, without its numbers."""

import re

import pytest

import fastbn as fb
from tests.formats.networks import (
    FORMATS,
    PARENTS,
    build_mixed_network,
    build_unequal_network,
    save_network,
)


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("number", ["1", "0"])
def test_structure_only_ignores_invalid_tables(tmp_path, extension, number):
    path = save_network(tmp_path, extension, build_unequal_network())
    path.write_text(re.sub(r"\b0\.\d{5,}", number, path.read_text()))
    assert fb.load(path, structure_only=True) == build_unequal_network().structure
    if (extension, number) != ("net", "1"):  # In NET, ones are valid relative weights.
        with pytest.raises(fb.FormatError, match="sum to"):
            fb.load(path)


def test_potentials_without_data(tmp_path):
    path = save_network(tmp_path, "net", build_mixed_network())
    path.write_text(re.sub(r"data = [^;]*;", "", path.read_text()))
    assert fb.load(path, structure_only=True) == build_mixed_network().structure


@pytest.mark.parametrize(("extension", "word"), [("bif", "probability"), ("net", "potential")])
def test_truncated_file_is_rejected_as_a_structure(tmp_path, extension, word):
    path = save_network(tmp_path, extension, build_unequal_network())
    path.write_text(path.read_text().rpartition(word)[0])
    with pytest.raises(fb.FormatError, match="'alone' is declared, but"):
        fb.load(path, structure_only=True)


def test_a_native_file(tmp_path):
    assert (
        fb.load(save_network(tmp_path, "fbn", build_mixed_network()), structure_only=True)
        == build_mixed_network().structure
    )


def test_a_model_string(tmp_path):
    path = save_network(tmp_path, "modelstring.gz", build_unequal_network())
    assert fb.load(path, structure_only=True) == fb.Structure(PARENTS)
    with pytest.raises(fb.FormatError, match="has no parameters"):
        fb.load(path)
    for text in (b"[a|b][b|a]", b"[\xff]", b""):
        (path := tmp_path / "bad.modelstring").write_bytes(text)
        with pytest.raises(fb.FormatError, match=r"bad\.modelstring"):
            fb.load(path, structure_only=True)
