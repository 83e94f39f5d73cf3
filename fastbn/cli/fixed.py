"""The --fixed option, such as `expert.xdsl:rain,wet`."""

import os
from collections.abc import Iterable

import click

import fastbn as fb
from fastbn.cli.files import load_network
from fastbn.data.labels import Name
from fastbn.errors import suggest_names


def parse_fixed(texts: Iterable[str], structure: fb.Structure) -> dict[Name, object]:
    """Return the distribution of each node in `texts`, which are FILE:NODE,..."""
    # Most file formats, like the command line, name every node by text.
    nodes = {str(node): node for node in structure.nodes}
    fixed: dict[Name, object] = {}
    for text in texts:
        path, names = _split_option(text)
        if not (path and names):
            raise click.UsageError(f"--fixed takes FILE:NODE,..., not {text!r}.")
        network = load_network(path)
        source_nodes = {str(node): node for node in network}
        for name in [names] if names in nodes else map(str.strip, names.split(",")):
            for candidates, owner in ((nodes, "the structure"), (source_nodes, path)):
                if name not in candidates:
                    raise fb.StructureError(
                        f"--fixed names {name!r}, which is not a node of {owner}. "
                        f"{suggest_names(name, candidates)}"
                    )
            if nodes[name] in fixed:
                raise click.UsageError(f"--fixed names {name!r} twice.")
            fixed[nodes[name]] = network[source_nodes[name]]
    return fixed


def find_fixed_path(text: str) -> str | None:
    """Return the FILE of FILE:NODE,..."""
    return _split_option(text)[0] or None


def _split_option(text: str) -> tuple[str, str]:
    """Split at the first colon after an existing file, or else at the last: both may have one."""
    for index in (index for index, character in enumerate(text) if character == ":"):
        if os.path.isfile(text[:index]):
            return text[:index], text[index + 1 :]
    path, _, names = text.rpartition(":")
    return path, names
