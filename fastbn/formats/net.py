"""Hugin's NET language, which SamIam, UnBBayes and bnlearn also write, with its Gaussian nodes."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import prod

from fastbn.formats.common import writing
from fastbn.formats.common.export import Regressions, export_distributions
from fastbn.formats.common.linear import parse_linear_expression
from fastbn.formats.common.reading import (
    DeclaredFamily,
    NetworkBuilder,
    ParseError,
    Regression,
    build_node_type_error,
    is_number,
    quote_excerpt,
)
from fastbn.formats.common.tokens import TokenStream
from fastbn.formats.protocol import NetworkFormat
from fastbn.model.parameters import Parameters

PUNCTUATION = "{}(),;|="
COMMENT = r"%[^\n]*"
NORMAL = re.compile(r"[\s()]*+(?i:normal) \( ([^(),]*+), (\S++) \)")
UNSUPPORTED_NODE_TYPES = ("decision", "utility", "function", "instance", "temporal")

type Attributes = dict[str, tuple[int, list[str]]]
"""The position and the tokens of each value."""


def parse_network(data: bytearray, builder: NetworkBuilder) -> None:
    tokens = TokenStream(data, builder, PUNCTUATION, COMMENT)
    potentials = []
    # A class with no instances in it is a network, whose attributes are listed among its nodes.
    if is_in_class := tokens.accept_token("class"):
        tokens.read_name("the class's name")
        tokens.expect_token("{")
    while tokens.peek_token() != ("}" if is_in_class else ""):
        if is_in_class and tokens.items[tokens.position + 1 : tokens.position + 2] == ["="]:
            tokens.read_until(";")
        elif tokens.accept_token("net"):
            _read_attributes(tokens)
        elif tokens.accept_token("potential"):
            potentials.append(_read_potential(tokens))
        else:
            _read_node(tokens)
    if is_in_class and tokens.accept_token("}") and tokens.peek_token():
        raise tokens.build_syntax_error("the end of the file, since fastbn reads a single class")
    for position, node, parents, attributes in potentials:
        family = builder.add_family(position, node, parents)
        builder.defer_call(_set_potential, builder, family, attributes)


def _read_attributes(tokens: TokenStream) -> Attributes:
    tokens.expect_token("{")
    attributes: Attributes = {}
    while not tokens.accept_token("}"):
        position = tokens.position
        key = tokens.read_name("an attribute or '}'")
        tokens.expect_token("=")
        value = tokens.read_until(";")
        if "=" in value and not key.startswith("model_"):
            raise ParseError(position, f"The value of {quote_excerpt(key)} lacks its ';'.")
        if key in attributes and key in ("states", "data"):
            raise ParseError(position, f"{key!r} is given twice.")
        attributes[key] = position, value
    return attributes


def _read_node(tokens: TokenStream) -> None:
    position = tokens.position
    is_continuous = tokens.accept_token("continuous")
    if not is_continuous:
        tokens.accept_token("discrete")
    if (node_type := tokens.peek_token()) in UNSUPPORTED_NODE_TYPES:
        tokens.position += 1
        tokens.accept_token("node")
        raise build_node_type_error(position, tokens.read_name("a name"), node_type)
    if not tokens.accept_token("node"):
        raise tokens.build_syntax_error("'net', 'node' or 'potential'")
    node = tokens.read_name("the node's name")
    attributes = _read_attributes(tokens)
    states = None if is_continuous else _parse_states(tokens, attributes)
    tokens.builder.add_node(position, node, states)


def _parse_states(tokens: TokenStream, attributes: Attributes) -> list[str]:
    def parse_list(key: str) -> list[str]:
        position, value = attributes.get(key, (0, []))
        return tokens.parse_names(position + 2, value, "a state", separators="(),")

    states = parse_list("states")
    if any(states):
        return states
    # Numbered and interval nodes may leave their labels empty.
    values, subtype = parse_list("state_values"), parse_list("subtype")
    if subtype == ["interval"]:
        values = [f"{lower} - {upper}" for lower, upper in pairwise(values)]
    elif subtype == ["boolean"]:
        values = ["false", "true"]
    return values if len(values) == len(states) or not states else states


def _read_potential(tokens: TokenStream) -> tuple[int, str, list[str], Attributes]:
    """Return the potential's position, node, parents and attributes."""
    position = tokens.position
    tokens.expect_token("(")
    node = tokens.read_name("a node's name")
    if tokens.peek_token() not in ("|", ")"):
        expected = f"'|' or ')' after {node!r} (joint potentials are not supported)"
        raise tokens.build_syntax_error(expected)
    tokens.accept_token("|")
    parents = tokens.parse_names(
        tokens.position, tokens.read_until(")"), "a parent", separators=","
    )
    return position, node, parents, _read_attributes(tokens)


def _set_potential(builder: NetworkBuilder, family: DeclaredFamily, attributes: Attributes) -> None:
    node = family.node
    if "data" not in attributes:
        cause = "an expression, not a table" if "model_data" in attributes else "absent"
        raise ParseError(family.position, f"The probabilities of {node!r} are {cause}.")
    data_position, data = attributes["data"]
    family = family._replace(position=data_position)
    if node in family.axes:
        builder.parse_weights(family, [x for x in data if x not in "(),"])
    else:
        builder.set_regressions(family, list(_parse_regressions(family, " ".join(data))))


def _parse_regressions(family: DeclaredFamily, data: str) -> Iterator[Regression]:
    offset, end = 0, len(data.rstrip(" ()"))
    while offset < end:
        normal = NORMAL.match(data, offset)
        if not (normal and is_number(normal[2]) and (mean := parse_linear_expression(normal[1]))):
            raise ParseError(
                family.position,
                f"{family.node!r} needs normal ( mean, variance ) with a linear mean, but has "
                f"{quote_excerpt(data[offset:].lstrip(' ()'))}.",
            )
        yield Regression(*mean, float(normal[2]))
        offset = normal.end()


def format_network(parameters: Parameters) -> Iterator[str]:
    structure = parameters.structure
    distributions = export_distributions(parameters, "NET")
    names = writing.format_nodes(structure, writing.IDENTIFIER, "NET")
    states = writing.format_states(parameters, writing.QUOTABLE, "NET")
    # The regular expressions of bnlearn and pgmpy depend on this whitespace.
    yield "net\n{\n}"
    positions = writing.compute_positions(structure)
    bottom = max(y for _, y in positions.values())
    for node, name in names.items():
        x, y = positions[node]
        yield f"{'node' if node in states else 'continuous node'} {name}\n{{"
        yield f"  position = ( {x} {bottom - y} );"  # In NET, y increases upward.
        if node in states:
            labels = " ".join(f'"{state}"' for state in states[node])
            yield f"  states = ( {labels} );"
        yield "}"
    for node, arrays in distributions.items():
        parents = structure.parents[node]
        condition = f" | {' '.join(names[parent] for parent in parents)}" if parents else ""
        yield f"potential ( {names[node]}{condition} )\n{{"
        if isinstance(arrays, Regressions):
            entries = _format_normals(arrays, [names[x] for x in parents if x not in states])
        else:
            entries = (f"( {row} )" for row in writing.format_rows(arrays))
        yield from _format_data(entries, [len(states[x]) for x in parents if x in states])
        yield "}"


def _format_normals(regressions: Regressions, parents: list[str]) -> Iterator[str]:
    rows = regressions.term_values.reshape(-1, 1 + len(parents)).tolist()
    variances = regressions.variances.ravel().tolist()
    for (intercept, *coefficients), variance in zip(rows, variances, strict=True):
        pairs = zip(coefficients, parents, strict=True)
        terms = "".join(f" {'-' if x < 0 else '+'} {abs(x)!r} * {name}" for x, name in pairs)
        yield f"normal ( {intercept!r}{terms}, {variance!r} )"


def _format_data(entries: Iterable[str], shape: list[int]) -> Iterator[str]:
    """Yield the data attribute: one entry on each line, in parentheses for each parent."""
    spans = [prod(shape[axis:]) for axis in range(len(shape))]
    row_count = prod(shape)
    open_count = len(shape)
    for row_number, entry in enumerate(entries, 1):
        close_count = [row_number % span for span in spans].count(0)
        prefix = "  data = " if row_number == 1 else " " * 9
        prefix += ("(" * open_count).rjust(len(shape))
        yield f"{prefix}{entry}{')' * close_count}{';' if row_number == row_count else ''}"
        open_count = close_count


FORMAT = NetworkFormat(parse_network, format_network)
