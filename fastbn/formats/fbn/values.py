"""Labels, priors, node types and options in a .fbn document.

A value that JSON lacks is an object whose one key is its tag. A file can name only registered
classes, so that loading it runs no other code.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from math import isfinite
from numbers import Integral, Real
from typing import BinaryIO

import numpy as np

import fastbn.learning.bde  # noqa: F401 (registers BDe)
from fastbn.data.intervals import Bin
from fastbn.data.labels import Label, to_label
from fastbn.errors import FormatError
from fastbn.formats.fbn.container import Json, Reader, Writer, get_fields, require_type
from fastbn.model.lags import Lag
from fastbn.model.parameters import Parameters
from fastbn.nodes.prior import Prior
from fastbn.nodes.protocol import NodeType
from fastbn.nodes.record import require_valid
from fastbn.nodes.registry import INTERNAL_NODE_TYPES, NODE_TYPES, PRIOR_TYPES

RESERVED_TAGS = ("tuple", "mapping", "array", "float", "date", "expert", "lag", "bin")
VERSION_1_DEFAULTS = {"bge": {"scale": 1}, "bde": {"per_configuration": False}}
"""By tag, the arguments for which version 1 has no key."""
REGISTRATION_REMEDY = "register its node type with fastbn.register_node_type"

_JSON_TYPES = {str, int, bool, type(None)}


class UnregisteredTagError(Exception):
    """The file names a node type or a prior that is not registered."""


class ValueWriter(Writer):
    def __init__(self, write_network: Callable[[ValueWriter, Parameters], Json]) -> None:
        super().__init__()
        self.prior_networks: list[Json] = []
        """The networks in priors, each once, and after those in its own priors."""
        self._network_indices: dict[Parameters, int] = {}
        self._write_network = write_network

    def write_value(self, value: object) -> Json:
        if type(value) in _JSON_TYPES:
            return value
        match value:
            case list():
                return self.write_values(value)
            case tuple():
                return {"tuple": self.write_values(value)}
            case Mapping():
                return {"mapping": [self.write_values(pair) for pair in value.items()]}
            case np.ndarray():
                return {"array": self.write_array(value.astype(np.float64, copy=False))}
            case Real():
                number = int(value) if isinstance(value, Integral) else float(value)
                return number if isfinite(number) else {"float": str(number)}
            case Bin():
                return {"bin": self.write_values(value.get_arguments())}
            case Lag():
                return {"lag": {"node": self.write_value(value.node), "steps": value.steps}}
            case NodeType() | Prior():
                return self._write_registered(value)
        if isinstance(network := getattr(value, "parameters", value), Parameters):
            return {"expert": self._add_prior_network(network)}
        try:
            label = value if type(value) is date else to_label(value)
        except TypeError:
            raise FormatError(f"A .fbn file cannot store a {type(value).__name__}.") from None
        if isinstance(label, Bin):
            return self.write_value(label)
        return {"date": date.isoformat(label)} if isinstance(label, date) else label

    def write_values(self, values: Iterable[object]) -> Json:
        items = [*values]
        return items if {*map(type, items)} <= _JSON_TYPES else [*map(self.write_value, items)]

    def _write_registered(self, value: object) -> Json:
        name, tag = type(value).__qualname__, getattr(value, "tag", "")
        registered = _find_class(tag)
        if registered is None or registered.__qualname__ != name:
            raise FormatError(
                f"A .fbn file cannot store a {type(value).__name__}, which is not registered: give "
                f"it a tag of its own, and {REGISTRATION_REMEDY}."
            )
        if tag in RESERVED_TAGS:
            raise FormatError(f"The tag {tag!r} of {name} is reserved in .fbn files. Change it.")
        return {tag: {x: self.write_value(getattr(value, x)) for x in _list_arguments(registered)}}

    def _add_prior_network(self, network: Parameters) -> int:
        if network not in self._network_indices:
            self.prior_networks.append(self._write_network(self, network))
            self._network_indices[network] = len(self.prior_networks) - 1
        return self._network_indices[network]


class ValueReader(Reader):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.prior_networks: list[Parameters] = []

    def read_value(self, entry: Json) -> Json:
        if isinstance(entry, list):
            return self.read_values(entry)
        if not isinstance(entry, dict):
            return entry
        [(tag, content)] = entry.items()
        match tag:
            case "tuple":
                return tuple(self.read_values(content))
            case "mapping":
                return dict(map(self.read_values, require_type(content, list)))
            case "array":
                return self.read_array(content, None)
            case "float":
                return float(require_type(content, str))
            case "date":
                return date.fromisoformat(content)
            case "expert":
                return self.prior_networks[require_type(content, int)]
            case "bin":
                return Bin(*self.read_values(content))
            case "lag":
                return Lag(*self.read_values(get_fields(content, "node", "steps")))
        if (registered := _find_class(tag)) is None:
            raise UnregisteredTagError(repr(tag[:50]))
        if self.version == 1:
            content = require_type(content, dict) | VERSION_1_DEFAULTS.get(tag, {})
        names = _list_arguments(registered)
        return registered(
            **dict(zip(names, self.read_values(get_fields(content, *names)), strict=True))
        )

    def read_values(self, entries: Json) -> list[Json]:
        is_json = {*map(type, require_type(entries, list))} <= _JSON_TYPES
        return [*entries] if is_json else [*map(self.read_value, entries)]

    def read_labels(self, entries: Json) -> tuple[Label, ...]:
        labels = tuple(self.read_values(entries))
        if not {*map(type, labels)} <= {str, int, bool}:
            is_valid = all(x is not None and type(to_label(x)) is type(x) for x in labels)
            require_valid(is_valid, "a label has an invalid type")
        require_valid(len({*labels}) == len(labels), "a label is repeated")
        return labels


def _find_class(tag: str) -> type | None:
    return NODE_TYPES.get(tag) or INTERNAL_NODE_TYPES.get(tag) or PRIOR_TYPES.get(tag)


def _list_arguments(registered: type) -> list[str]:
    return [field.name for field in dataclasses.fields(registered) if field.init]
