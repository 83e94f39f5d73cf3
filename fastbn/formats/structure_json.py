"""A `Structure` as JSON, with every declaration. docs/structures.md describes the keys."""

import json
from collections.abc import Callable, Mapping
from dataclasses import astuple, is_dataclass
from datetime import date
from difflib import get_close_matches
from math import inf, isfinite
from typing import BinaryIO

from fastbn.data.bins import Bins, abbreviate_states
from fastbn.data.intervals import Bin
from fastbn.data.labels import Label, Name
from fastbn.errors import FormatError, emit_warnings, format_values, suggest_names
from fastbn.formats.common.reading import read_bytes
from fastbn.formats.protocol import Content
from fastbn.model.graph import validate_unique
from fastbn.model.lags import Lag
from fastbn.model.structure import Structure
from fastbn.nodes.defaults import AnyNodeType
from fastbn.nodes.registry import NODE_TYPES

JSON_KEYS = {"parents", "states", "continuous", "nodes", "tied", "hidden", "integer_names"}


class StructureJson:
    def read_content(self, file: BinaryIO, name: str, *, structure_only: bool) -> Structure:
        try:
            return parse_structure(bytes(read_bytes(file, name)), name)
        except FormatError:
            raise
        except (ValueError, TypeError, RecursionError) as error:
            raise FormatError(t"{name}: {error}") from None

    def write_content(self, content: Content, file: BinaryIO, name: str) -> None:
        if not isinstance(content, Structure):
            raise FormatError(
                f"{name}: a .json file stores only a structure, so the numbers would be lost. Save "
                "its .structure, or use .fbn."
            )
        try:
            text = format_structure(content).encode()
            difference = content.describe_difference(parse_structure(text, name))
        except (ValueError, TypeError) as error:
            difference = str(error).rstrip(".")
        if difference:
            raise FormatError(f"{name}: JSON cannot represent this structure: {difference}.")
        file.write(text)


def format_structure(structure: Structure) -> str:
    """Return JSON with a line for each node of each mapping."""
    options = structure.get_options()
    document = {
        "parents": {node: [*map(_format_parent, x)] for node, x in structure.parents.items()},
        **options,
        "states": {node: _format_states(x) for node, x in structure.states.items()},
        "nodes": {node: _format_node_type(x) for node, x in options.get("nodes", {}).items()},
        "integer_names": [node for node in structure.nodes if isinstance(node, int)],
    }
    sections = []
    for key, value in document.items():
        if isinstance(value, dict) and value:
            lines = [f"    {_to_json(str(node))}: {_to_json(x)}" for node, x in value.items()]
            sections.append(f'  "{key}": {{\n{",\n".join(lines)}\n  }}')
        elif value:
            sections.append(f'  "{key}": {_to_json(value)}')
    return f"{{\n{',\n'.join(sections)}\n}}\n"


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _format_states(states: tuple[Label, ...]) -> object:
    if isinstance(bins := abbreviate_states(states), Bins):
        return {"bins": bins.edges} if bins.right else {"bins": bins.edges, "right": False}
    return [*map(_format_state, states)]


def _format_state(state: Label) -> object:
    if isinstance(state, Bin):
        text, left, right, *others = state.get_arguments()
        return {"bin": [text, *(x if isfinite(x) else None for x in (left, right)), *others]}
    return {"date": state.isoformat()} if isinstance(state, date) else state


def _format_parent(parent: Name) -> object:
    return {"lag": parent.node, "steps": parent.steps} if isinstance(parent, Lag) else parent


def _format_node_type(node_type: AnyNodeType) -> object:
    arguments: tuple[object, ...] = astuple(node_type) if is_dataclass(node_type) else ()
    return {node_type.tag: arguments[0]} if any(arguments) else node_type.tag


def parse_structure(text: bytes, path: str) -> Structure:
    document = json.loads(text, object_pairs_hook=_build_unique_dict)
    if not isinstance(document, dict) or "parents" not in document:
        names = suggest_names("parents", document) if isinstance(document, dict) else ""
        raise ValueError(f'A structure needs the key "parents", as in {{"parents": {{}}}}. {names}')
    for key in document:
        matches = get_close_matches(key.casefold(), JSON_KEYS - document.keys(), 1, 0.75)
        if matches and key not in JSON_KEYS:
            message = f"{path}: the key {key!r} is ignored. Did you mean {matches[0]!r}?"
            emit_warnings(message)
    integer_names = {str(name): name for name in document.get("integer_names", ())}
    for key, parse_value in VALUE_PARSERS.items():
        if isinstance(document.get(key), dict):
            document[key] = {
                integer_names.get(node, node): parse_value(node, value)
                for node, value in document[key].items()
            }
    return Structure(
        document["parents"],
        states=document.get("states"),
        continuous=document.get("continuous"),
        nodes=document.get("nodes"),
        tied=document.get("tied"),
        hidden=document.get("hidden"),
    )


def _parse_parents(node: str, parents: object) -> object:
    """Replace each {"lag": NODE} or {"lag": NODE, "steps": N} in `parents` by a `Lag`."""
    if isinstance(parents, list):
        return [_parse_parents(node, parent) for parent in parents]
    if isinstance(parents, dict) and {*parents, "steps"} == {"lag", "steps"}:
        return Lag(parents["lag"], parents.get("steps", 1))
    return parents


def _parse_states(node: str, states: object) -> object:
    """Replace each {"date": "2027-01-31"} in `states` by a date, and likewise for bins."""
    if isinstance(states, list):
        return [_parse_states(node, state) for state in states]
    if isinstance(states, dict) and {*states} == {"date"}:
        return date.fromisoformat(states["date"])
    if isinstance(states, dict) and {*states, "right"} == {"bins", "right"}:
        return Bins(states["bins"], right=states.get("right", True))
    if isinstance(states, dict) and {*states} == {"bin"}:
        text, left, right, *others = states["bin"]
        return Bin(text, -inf if left is None else left, inf if right is None else right, *others)
    return states


def _parse_node_type(node: str, value: object) -> AnyNodeType:
    """Parse a registered tag, such as "poisson", or {TAG: ARGUMENT}, such as {"binomial": 10}."""
    tag = value
    arguments: list[object] = []
    if isinstance(value, dict) and len(value) == 1:
        [(tag, *arguments)] = value.items()
    if not isinstance(tag, str) or tag.lower() not in NODE_TYPES:
        raise ValueError(
            f"The type of {node!r} must be one of {format_values(NODE_TYPES)}, not {value!r}."
        )
    try:
        return NODE_TYPES[tag.lower()](*arguments)
    except TypeError as error:
        raise ValueError(
            f'The type of {node!r} must be "TYPE", or {{"TYPE": ARGUMENT}} if it has an argument, '
            f"not {value!r}: {error}."
        ) from None


def _build_unique_dict(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Reject repeated keys. `json` keeps the last, which would silently drop a node's parents."""
    validate_unique(tuple(key for key, _ in pairs), "keys of an object")
    return dict(pairs)


VALUE_PARSERS: Mapping[str, Callable[[str, object], object]] = {
    "parents": _parse_parents,
    "states": _parse_states,
    "nodes": _parse_node_type,
    "hidden": _parse_states,
}
"""For each key that maps nodes to values, the parser of a value."""
FORMAT = StructureJson()
