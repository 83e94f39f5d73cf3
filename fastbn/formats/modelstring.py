"""bnlearn's model string, such as [a][b|a], for the graph alone."""

import re

from fastbn.formats.common.export import reject_lags
from fastbn.formats.common.writing import LabelSyntax, format_nodes
from fastbn.formats.protocol import GraphFormat
from fastbn.model.structure import Structure

NAME = LabelSyntax(
    re.compile(r"(?!\s)[^][|:\x00-\x1f\ud800-\udfff]+(?<!\s)"),
    "text without brackets, bars, colons or control characters, and with no space at either end",
)


def format_model_string(structure: Structure) -> str:
    reject_lags(structure, "a model string")
    names = format_nodes(structure, NAME, "A model string")
    families = []
    for node, name in names.items():
        parents = ":".join(names[parent] for parent in structure.parents[node])
        families.append(f"[{name}|{parents}]" if parents else f"[{name}]")
    return "".join(families)


FORMAT = GraphFormat(Structure, lambda structure: f"{format_model_string(structure)}\n")
