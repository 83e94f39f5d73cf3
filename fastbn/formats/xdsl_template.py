"""The description of an XDSL network: its layout, names, comments and properties.

A loaded structure carries it as a template, and so does every network that is fitted from it. The
writer puts the network's states and parameters into that template. The template has none of the
file's parameters, and none of its cases, which are records that a saved model must not disclose.
"""

from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element

import numpy as np

from fastbn.errors import FormatError
from fastbn.formats.common import xml_tree
from fastbn.formats.common.reading import ParseError
from fastbn.formats.xdsl_noisy_max import STATES_PROPERTY

PARAMETER_TAGS = ("probabilities", "resultingstates", "strengths", "parameters", "definition")
DEFINITION_TAGS = ("parents", *PARAMETER_TAGS)
ROOT_ATTRIBUTES = ("version", "id", "numsamples", "discsamples")
"""Others, such as namespace declarations, have lost their prefixes in parsing."""
SECTIONS = ("properties", "nodes", "observationcost", "extensions")
MAX_DEPTH = 64
"""Of nested elements. Serialization is recursive, and indents each element by its depth."""


def create_template(root: Element, comments: Iterable[str]) -> bytes | None:
    """Remove the parameters and cases from `root`, and return it, unless it is too deep."""
    root[:] = [section for section in root if section.tag in SECTIONS]
    root.attrib = {name: x for name, x in root.items() if name in ROOT_ATTRIBUTES}
    if _is_too_deep(root):
        return None
    for node in root.iterfind("nodes/*"):
        for element in node:
            if element.tag in PARAMETER_TAGS:
                element.text = None
    return "".join(xml_tree.format_xml(root, comments)).encode()


def is_written_by_agrum(root: Element) -> bool:
    applications = (x.get("app", "") for x in root.iterfind("extensions/genie"))
    return any("agrum" in application.lower() for application in applications)


def format_in_template(document: Element, template: bytes) -> list[str]:
    """Return the lines of `template`, with the nodes of `document`, which has the same graph."""
    comments: list[str] = []
    try:
        root = xml_tree.parse_xml(bytearray(template), "smile", comments.append)
        elements = root.get_only_child("nodes")
    except ParseError as error:
        raise FormatError(f"The XDSL template of the network is not valid: {error}") from None
    if _is_too_deep(root):
        raise FormatError("The XDSL template of the network is nested too deeply.")
    originals = {element.get("id"): element for element in elements}
    nodes = document.findall("nodes/*")
    if _describe_graph(originals) != _describe_graph({x.get("id"): x for x in nodes}):
        raise FormatError("The XDSL template of the network has a different graph.")
    if changed := {
        node.get("id"): {*_list_states(node)}
        for node in nodes
        if _list_states(node) != _list_states(originals[node.get("id")])
    }:
        _remove_state_dependencies(root, changed)
    elements[:] = [_replace_definition(originals[node.get("id")], node) for node in nodes]
    if is_written_by_agrum(root):  # A reader would assume aGrUM's order of the cells.
        for genie in root.iterfind("extensions/genie"):
            genie.set("app", "fastbn")
    if root.find("extensions") is None:
        root.extend(document.findall("extensions"))
    root.attrib |= {name: x for name, x in document.items() if name not in root.attrib}
    return xml_tree.format_xml(root, comments)


def _is_too_deep(root: Element) -> bool:
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for element in level for child in element]
    return bool(level)


def _remove_state_dependencies(root: Element, states: Mapping[str | None, set[str]]) -> None:
    """Remove what refers to the old states, by name or by index, of the nodes in `states`."""
    root[:] = [section for section in root if section.tag != "observationcost"]
    changed_tables = {*states}
    for node in root.iterfind("nodes/*"):
        if node.get("id") in states:  # For example, <intervals> has an edge for each state.
            node[:] = [x for x in node if x.tag in ("state", "property", *DEFINITION_TAGS)]
        if not states.keys().isdisjoint(node.findtext("parents", "").split()):
            changed_tables.add(node.get("id"))
    for node in root.findall("extensions//node"):
        if node.get("id") in states:
            node[:] = [x for x in node if x.tag != "state" or x.get("id") in states[node.get("id")]]
        if node.get("id") in changed_tables:  # A <defcomment> annotates a cell, by its indices.
            node[:] = [x for x in node if x.tag != "defcomment"]


def _describe_graph(nodes: Mapping[str | None, Element]) -> dict[str | None, list[str]]:
    return {
        name: [parent for x in node.iterfind("parents") for parent in (x.text or "").split()]
        for name, node in nodes.items()
    }


def _list_states(node: Element) -> list[str]:
    return [state.get("id", "") for state in node.iterfind("state")]


def _replace_definition(original: Element, node: Element) -> Element:
    """Return `original`, with the type, states and parameters of `node`."""
    if original.tag == "deterministic" and node.tag == "cpt":
        _convert_if_deterministic(node)
    states = {state.get("id"): state for state in original.iterfind("state")}
    others = [x for x in original if x.tag != "state" and x.get("id") != STATES_PROPERTY]
    # SMILE validates the order of the children.
    start = next((i for i, x in enumerate(others) if x.tag in DEFINITION_TAGS), 0)
    original[:] = [
        *(states.get(state.get("id"), state) for state in node.iterfind("state")),
        *others[:start],
        *(x for x in node if x.tag != "state"),
        *(x for x in others[start:] if x.tag not in DEFINITION_TAGS),
    ]
    original.tag = node.tag
    return original


def _convert_if_deterministic(node: Element) -> None:
    """Make a <cpt> a <deterministic> if each of its rows has a single possible state."""
    states, definition = _list_states(node), node[-1]
    table = np.array((definition.text or "").split(), float).reshape(-1, len(states))
    if (np.count_nonzero(table, axis=1) == 1).all():
        node.tag, definition.tag = "deterministic", "resultingstates"
        definition.text = " ".join(states[code] for code in table.argmax(axis=1))
