"""The contract of `Format`, for every registered format and extension."""

import io
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import fastbn as fb
from fastbn.formats.protocol import GraphFormat
from fastbn.formats.registry import FORMATS, NATIVE, load_format
from fastbn.interop.optional_imports import import_optional_library
from fastbn.interop.pgmpy import to_pgmpy
from fastbn.interop.pyagrum import to_pyagrum
from fastbn.nodes.factors import DenseFactor
from tests.formats.networks import assert_same, build_labelled_network, build_unequal_network

EXTENSIONS = [extension for extensions in FORMATS.values() for extension in extensions]
GRAPH_EXTENSIONS = [x for x in EXTENSIONS if isinstance(load_format(x, x), GraphFormat)]
NETWORK_EXTENSIONS = [x for x in EXTENSIONS if x not in GRAPH_EXTENSIONS]
WRITE_ONLY_EXTENSIONS = [x for x in GRAPH_EXTENSIONS if load_format(x, x).parse_graph is None]
READABLE_EXTENSIONS = [x for x in EXTENSIONS if x not in WRITE_ONLY_EXTENSIONS]


def serialize_content(extension, content):
    file = io.BytesIO()
    load_format(extension, "model").write_content(content, file, "model")
    return file.getvalue()


def parse_content(extension, data, *, structure_only=False):
    file_format = load_format(extension, "model")
    return file_format.read_content(io.BytesIO(data), "model", structure_only=structure_only)


def build_factor_only_parameters(network):
    """Return the parameters of `network`, with distributions that have only `to_factor`."""

    def wrap_table(table):
        return SimpleNamespace(to_factor=lambda: DenseFactor(table, np.log(table)))

    distributions = {node: wrap_table(network[node].table) for node in network}
    return SimpleNamespace(
        structure=network.structure, states=network.parameters.states, distributions=distributions
    )


def test_extensions_are_unique_and_lowercase():
    assert sorted(EXTENSIONS) == sorted({extension.lower() for extension in EXTENSIONS})


def test_format_modules_are_imported_on_first_use():
    program = (
        "import sys; from fastbn.formats.registry import FORMATS, load_format;"
        "load_format('bif', ''); print(*(x for x in FORMATS if x in sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == ["fastbn.formats.bif"]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_save_writes_the_bytes_of_the_format(tmp_path, extension):
    path = tmp_path / f"model.{extension.upper()}"
    fb.save(build_unequal_network(), path)
    assert (
        path.read_bytes() == serialize_content(extension, build_unequal_network().parameters) != b""
    )


@pytest.mark.parametrize("extension", NETWORK_EXTENSIONS)
def test_parameters_round_trip_exactly(extension):
    data = serialize_content(extension, build_unequal_network().parameters)
    assert_same(fb.Network(parse_content(extension, data)), build_unequal_network())


@pytest.mark.parametrize("extension", READABLE_EXTENSIONS)
def test_structure_only_returns_the_graph(extension):
    data = serialize_content(extension, build_unequal_network().parameters)
    structure = parse_content(extension, data, structure_only=True)
    assert dict(structure.parents) == dict(build_unequal_network().structure.parents)


@pytest.mark.parametrize("extension", READABLE_EXTENSIONS)
@pytest.mark.parametrize("data", [b"", b"\xff\x00", b"[{<("])
def test_invalid_content_raises_format_error_with_the_name(extension, data):
    with pytest.raises(fb.FormatError, match=r"^model"):
        parse_content(extension, data, structure_only=True)


@pytest.mark.parametrize("extension", GRAPH_EXTENSIONS)
def test_graph_format_accepts_a_structure_and_returns_no_parameters(extension):
    data = serialize_content(extension, build_unequal_network().structure)
    assert data == serialize_content(extension, build_unequal_network().parameters)
    with pytest.raises(fb.FormatError, match=r"^model"):
        parse_content(extension, data)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_rejected_content_writes_no_bytes(extension):
    invalid = (
        build_unequal_network().structure
        if extension == NATIVE
        else build_labelled_network("a", "\udce9").parameters
    )
    file = io.BytesIO()
    with pytest.raises(fb.FormatError):
        load_format(extension, "model").write_content(invalid, file, "model")
    assert not file.getvalue()


@pytest.mark.parametrize("extension", [x for x in EXTENSIONS if x != NATIVE])
def test_text_format_needs_only_the_factor_of_a_distribution(extension):
    actual = serialize_content(extension, build_factor_only_parameters(build_unequal_network()))
    assert actual == serialize_content(extension, build_unequal_network().parameters)


@pytest.mark.parametrize("library", ["pgmpy", "pyagrum"])
def test_conversion_needs_only_the_factor_of_a_distribution(library):
    try:
        import_optional_library(library)
    except ModuleNotFoundError:
        pytest.skip(f"{library} is not installed")
    convert = {"pgmpy": to_pgmpy, "pyagrum": to_pyagrum}[library]
    model = convert(build_factor_only_parameters(build_unequal_network()))
    assert_same(fb.Network.from_peer(model), build_unequal_network())
