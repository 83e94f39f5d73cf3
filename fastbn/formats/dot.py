"""Graphviz's DOT language, for the graph alone. It is write-only."""

import re

from fastbn.data.control_characters import escape_control_characters
from fastbn.formats.common.writing import LabelSyntax, format_labels
from fastbn.formats.protocol import GraphFormat
from fastbn.model.structure import Structure

NAME = LabelSyntax(re.compile("[^\x00\ud800-\udfff]*"), "text without a null character")


def format_dot(structure: Structure) -> str:
    """Return the graph, with boxes for discrete nodes. Each lag is a separate node."""
    names = format_labels((*structure.nodes, *structure.lags), "nodes", NAME, "DOT")
    lines = ["digraph {", "  node [shape=box];"]
    for node, name in names.items():
        attributes = ["shape=ellipse"] if structure.is_continuous(node) else []
        # Graphviz would show &lt; as <, and drop the backslash of an escaped control character.
        label = _escape_controls(name).replace("&", "&amp;")
        if label != name:
            attributes.append(f"label={_quote_text(label)}")
        suffix = f" [{', '.join(attributes)}]" if attributes else ""
        lines.append(f"  {_quote_text(name)}{suffix};")
    for node, parents in structure.parents.items():
        lines += [f"  {_quote_text(names[x])} -> {_quote_text(names[node])};" for x in parents]
    return "\n".join([*lines, "}", ""])


def _escape_controls(text: str) -> str:
    return "".join(map(escape_control_characters, text))


def _quote_text(text: str) -> str:
    escaped = _escape_controls(text.replace("\\", "\\\\").replace('"', '\\"'))
    # Graphviz reserves names that start with %. It does not display a backslash before one.
    return f'"\\{escaped}"' if escaped.startswith("%") else f'"{escaped}"'


FORMAT = GraphFormat(None, format_dot)
