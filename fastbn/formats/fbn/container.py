"""The bytes of a .fbn file: a preamble, a JSON document, its arrays, and a checksum."""

import json
import struct
import zlib
from collections.abc import Collection, Sequence
from functools import cache
from math import prod
from typing import Any, BinaryIO

import numpy as np

from fastbn.arrays import Array
from fastbn.errors import FormatError, format_values
from fastbn.nodes.record import require_valid

type Json = Any

MAGIC = b"\x89FBN\r\n\x1a\n"
VERSION = 2
"""The version that is written. Every version from 1 to this one is read."""
PREAMBLE = struct.Struct("<8sQQQ")
"""The magic, the version, and the lengths in bytes of the document and of the arrays."""
CHECKSUM = struct.Struct("<I")
ALIGNMENT = 8
CHUNK_BYTES = 2**22
TYPES = {name: np.dtype(name).newbyteorder("<") for name in ("float64", "int8", "int32")}


class UnknownFeatureError(Exception):
    """The file uses a version, key or name that this release does not support."""


class Writer:
    def __init__(self) -> None:
        self._chunks: list[bytes | memoryview] = []
        self._length = 0

    def write_array(self, values: Array) -> Json:
        """Append `values` to the file's arrays, and return their entry in the document."""
        name = "float64" if values.dtype.kind == "f" else f"int{8 * values.itemsize}"
        entry = {"type": name, "shape": values.shape, "offset": self._length}
        flat = np.ascontiguousarray(values, TYPES[name]).ravel()
        if not np.isfinite(flat).all():
            raise FormatError("A .fbn file cannot store counts or parameters that are not finite.")
        padding = bytes(-flat.nbytes % ALIGNMENT)
        self._chunks += [flat.data, padding]
        self._length += flat.nbytes + len(padding)
        return entry

    def write_document(self, document: Json, file: BinaryIO) -> None:
        text = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
        text += b" " * (-len(text) % ALIGNMENT)
        checksum = 0
        for chunk in (PREAMBLE.pack(MAGIC, VERSION, len(text), self._length), text, *self._chunks):
            file.write(chunk)
            checksum = zlib.crc32(chunk, checksum)
        file.write(CHECKSUM.pack(checksum))


class Reader:
    """A complete file with a valid checksum. Its document is not yet validated."""

    def __init__(self, file: BinaryIO) -> None:
        preamble = file.read(PREAMBLE.size)
        magic = preamble[: len(MAGIC)]
        require_valid(
            MAGIC.startswith(magic), f"expected the magic bytes {MAGIC!r}, found {magic!r}"
        )
        require_valid(len(preamble) == PREAMBLE.size, "it is truncated")
        _, version, text_bytes, array_bytes = PREAMBLE.unpack(preamble)
        if not 1 <= version <= VERSION:
            raise UnknownFeatureError(f"version {version} of the format")
        self.version: int = version
        text = _read_exactly(file, text_bytes)
        self._data = _read_exactly(file, array_bytes)
        checksum = zlib.crc32(self._data, zlib.crc32(text, zlib.crc32(preamble)))
        require_valid(
            _read_exactly(file, CHECKSUM.size) == CHECKSUM.pack(checksum), "its checksum is wrong"
        )
        require_valid(not file.read(1), "there are bytes past its end")
        try:
            self.document: Json = json.loads(text.decode())
        except RecursionError:
            raise ValueError("its document is nested too deeply") from None
        self._remaining_bytes = array_bytes

    def read_array(self, entry: Json, shape: Sequence[int | None] | None, kind: str = "f") -> Array:
        """Return a read-only array of finite numbers. None in `shape` allows any length."""
        name, lengths, offset = get_fields(entry, "type", "shape", "offset")
        dtype = TYPES[require_known(name, TYPES, "array type")]
        require_valid(
            all(type(x) is int and x >= 0 for x in (offset, *lengths)), "an array is out of bounds"
        )
        matches_shape = shape is None or (
            len(shape) == len(lengths)
            and all(x is None or x == y for x, y in zip(shape, lengths, strict=True))
        )
        require_valid(
            matches_shape and dtype.kind == kind and len(lengths) <= 64,
            "an array has the wrong shape or type",
        )
        # If arrays could overlap, a small file could expand to any amount of memory.
        self._remaining_bytes -= prod(lengths) * dtype.itemsize
        require_valid(
            self._remaining_bytes >= 0 and offset % ALIGNMENT == 0, "an array is out of bounds"
        )
        values = np.frombuffer(self._data, dtype, prod(lengths), offset)
        require_valid(np.isfinite(values).all(), "a number is not finite")
        native: Array = values.astype(name, copy=False).view(name)
        return native.reshape(lengths)


def get_fields(entry: Json, *names: str) -> list[Json]:
    """Return the values of `names`, and reject other keys. A name with a final "?" is optional."""
    keys, allowed, required = _parse_keys(names)
    present = require_type(entry, dict).keys()
    if not present <= allowed:
        raise UnknownFeatureError(f"the key {format_values(sorted(present - allowed))}")
    if not present >= required:
        raise KeyError(min(required - present))
    return [*map(entry.get, keys)]


@cache
def _parse_keys(names: tuple[str, ...]) -> tuple[list[str], set[str], set[str]]:
    keys = [name.removesuffix("?") for name in names]
    return keys, {*keys}, {*keys} & {*names}


def require_known(name: Json, names: Collection[str], subject: str) -> str:
    if require_type(name, str) not in names:
        raise UnknownFeatureError(f"the {subject} {name[:50]!r}")
    return str(name)


def require_type(value: Json, expected_type: type) -> Json:
    if type(value) is not expected_type:
        raise ValueError(f"it has a {type(value).__name__} instead of a {expected_type.__name__}")
    return value


def read_count(value: Json) -> int:
    require_valid(0 <= require_type(value, int) < 2**128, "a count is out of range")
    return int(value)


def _read_exactly(file: BinaryIO, length: int) -> bytes:
    """Read in chunks, so that a corrupt `length` allocates no more than the file's size."""
    chunks = []
    while length:
        chunks.append(file.read(min(length, CHUNK_BYTES)))
        require_valid(chunks[-1], "it is truncated")
        length -= len(chunks[-1])
    return b"".join(chunks)
