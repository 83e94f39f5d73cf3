"""Generates docs/api.md from the signatures and docstrings: `python -m tools.api_reference`."""

import pkgutil
import textwrap
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path

import griffe

from fastbn.arrays import PublicDir
from tools.api_contents import ERRORS, ERRORS_INTRODUCTION, INTRODUCTION, SECTIONS

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/api.md"
LINE_WIDTH = 100


@cache
def load_package():
    return griffe.load("fastbn", search_paths=[ROOT], docstring_parser="numpy")


def find_definition(path):
    """Return the definition of a name, such as "fit" or "model.report.Report", in `fastbn`."""
    member = load_package()[path]
    return member.final_target if member.is_alias else member


def list_public_members(definition):
    """Return the members that `dir()` shows or, if it shows all, those that have a docstring."""
    runtime_class = pkgutil.resolve_name(definition.path)
    members = {}
    for base in reversed([definition, *definition.mro()]):
        for name, member in base.members.items():
            # An override without a docstring has the meaning that its base class documents.
            if not name.startswith("_") and (member.docstring or name not in members):
                members[name] = member
    if issubclass(runtime_class, PublicDir):
        public_names = runtime_class.list_public_names()
        return [member for name, member in members.items() if name in public_names]
    return [member for member in members.values() if member.docstring]


def list_parameters(definition):
    return [x for x in definition.parameters if x.name not in ("self", "cls")]


def format_signature(definition):
    parts = []
    for parameter in list_parameters(definition):
        if parameter.kind is griffe.ParameterKind.keyword_only and "*" not in parts:
            parts.append("*")
        default = "" if parameter.default is None else f" = {format_default(parameter)}"
        parts.append(f"{parameter.name}: {parameter.annotation}{default}")
    returns = f" -> {definition.returns}" if definition.is_function else ""
    # Lines break only between parameters, whose own spaces are non-breaking until then.
    arguments = ", ".join(part.replace(" ", "\N{NBSP}") for part in parts)
    signature = f"{definition.name}({arguments}){returns.replace(' ', '\N{NBSP}')}"
    wrapped = textwrap.fill(signature, LINE_WIDTH, subsequent_indent="    ", break_on_hyphens=False)
    return wrapped.replace("\N{NBSP}", " ")


def format_default(parameter):
    """Return the text of a default, with a named constant replaced by its value."""
    default = parameter.default
    if isinstance(default, griffe.ExprName) and default.name.isupper():
        value = pkgutil.resolve_name(default.canonical_path)
        is_large_power_of_two = isinstance(value, int) and value > 1024 and value.bit_count() == 1
        return f"2**{value.bit_length() - 1}" if is_large_power_of_two else repr(value)
    return str(default)


def format_docstring(definition):
    """Return the docstring's sections as Markdown blocks."""
    blocks = []
    for section in definition.docstring.parse(warnings=False) if definition.docstring else ():
        match section:
            case griffe.DocstringSectionText():
                blocks.extend(map(format_paragraph, section.value.split("\n\n")))
            case griffe.DocstringSectionParameters() | griffe.DocstringSectionAttributes():
                blocks.append(format_parameters(section.value))
            case griffe.DocstringSectionReturns():
                # The signature has the type, so a result without a description is omitted.
                blocks.extend(f"Returns: {x.description}" for x in section.value if x.description)
            case griffe.DocstringSectionRaises():
                blocks.extend(f"Raises `{x.annotation}`: {x.description}" for x in section.value)
    return [block for block in blocks if block]


def format_paragraph(text):
    """Return prose as it is. An example is omitted: `help()` shows it, and the guides have more."""
    return "" if text.startswith(">>>") else text


def format_parameters(parameters):
    """Return a list in which consecutive parameters with one description share an item."""
    items = []
    for parameter in parameters:
        description = " ".join(parameter.description.split())
        if items and items[-1][1] == description:
            items[-1][0].append(f"`{parameter.name}`")
        else:
            items.append(([f"`{parameter.name}`"], description))
    return "\n".join(f"- {', '.join(names)}: {description}" for names, description in items)


def format_row(*cells):
    escaped = [cell.replace("|", r"\|") for cell in cells]
    return f"| {' | '.join(escaped)} |"


def format_attributes(attributes):
    rows = ["| Attribute | Type | Meaning |", "|---|---|---|"]
    for attribute in attributes:
        description = " ".join(attribute.docstring.value.split()) if attribute.docstring else ""
        annotation = f"`{attribute.annotation}`" if attribute.annotation else ""
        rows.append(format_row(f"`.{attribute.name}`", annotation, description))
    return "\n".join(rows)


def format_callable(definition, heading):
    return [heading, f"```text\n{format_signature(definition)}\n```", *format_docstring(definition)]


def format_entry(entry, documented_paths):
    """Return the blocks of one name. A member in `documented_paths` is only named."""
    definition = find_definition(entry.path)
    heading = f"### `{definition.name}`"
    if entry.is_called:
        blocks = format_callable(definition, heading)
    else:
        blocks = [heading, *format_docstring(definition)]
    if not entry.has_members:
        return blocks
    members = list_public_members(definition)
    repeated = [f"`.{x.name}`" for x in members if x.path in documented_paths]
    members = [x for x in members if x.path not in documented_paths]
    documented_paths.update(member.path for member in members)
    if repeated:
        blocks.append(f"It also has these members, as above: {', '.join(repeated)}.")
    if attributes := [member for member in members if member.is_attribute]:
        blocks.append(format_attributes(attributes))
    for method in members:
        if method.is_function:
            blocks += format_callable(method, f"#### `{definition.name}.{method.name}`")
    return blocks


def list_definitions():
    """Return every function, constructor, method and attribute of the page."""
    definitions = []
    for entry in chain.from_iterable(SECTIONS.values()):
        definition = find_definition(entry.path)
        if entry.is_called:
            definitions.append(definition)
        if entry.has_members:
            definitions += list_public_members(definition)
    return definitions


def find_type_aliases(annotation):
    """Yield the package's type aliases that `annotation` uses, directly or through an alias."""
    for name in annotation.iterate() if isinstance(annotation, griffe.Expr) else ():
        if isinstance(name, griffe.ExprName) and name.canonical_path.startswith("fastbn."):
            with suppress(KeyError):  # A type parameter has no definition.
                definition = find_definition(name.canonical_path.removeprefix("fastbn."))
                if definition.is_type_alias:
                    yield definition


def format_type_aliases():
    annotations = []
    for definition in list_definitions():
        if not definition.is_attribute:
            annotations += [parameter.annotation for parameter in definition.parameters]
        if not definition.is_class:
            annotations.append(definition.annotation)
    rows = set()
    for annotation in annotations:
        for alias in find_type_aliases(annotation):
            row = format_row(f"`{alias.name}`", f"`{alias.value}`")
            if row not in rows:
                rows.add(row)
                annotations.append(alias.value)
    return "\n".join(["| Alias | Type |", "|---|---|", *sorted(rows)])


def format_page():
    titles = [*SECTIONS, "Errors", "Type aliases"]
    links = [f"[{title}](#{title.lower().replace(' ', '-')})" for title in titles]
    blocks = [INTRODUCTION, " · ".join(links)]
    documented_paths = set()
    for title, entries in SECTIONS.items():
        blocks.append(f"## {title}")
        for entry in entries:
            blocks += format_entry(entry, documented_paths)
    errors = [f"- `{name}`: {find_definition(name).docstring.value}" for name in ERRORS]
    blocks += ["## Errors", ERRORS_INTRODUCTION, "\n".join(errors)]
    blocks += ["## Type aliases", format_type_aliases()]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(format_page(), "utf-8")
