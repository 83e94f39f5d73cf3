"""BIF, the Bayesian Interchange Format, as JavaBayes, bnlearn, pgmpy and pyAgrum write it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, count, product
from math import prod

import numpy as np

from fastbn.arrays import Floats
from fastbn.errors import format_values
from fastbn.formats.common import writing
from fastbn.formats.common.export import export_tables
from fastbn.formats.common.reading import (
    DeclaredFamily,
    NetworkBuilder,
    ParseError,
    build_node_type_error,
)
from fastbn.formats.common.tokens import TokenStream
from fastbn.formats.protocol import NetworkFormat
from fastbn.model.parameters import Parameters

PUNCTUATION = "{}(),;|"
# After a colon, two slashes are part of a URL in a property.
COMMENT = r"/(?<!:/)/[^\n]*|/\*.*?(?:\*/|(?P<unclosed>\Z))"
TYPE = re.compile(r"discrete\[([0-9]{1,18})\]=?")
BARE_WORD = re.compile(r"(?!.*/[/*])[^\s{}(),;|]+")


@dataclass
class ProbabilityBlock:
    """A parsed probability block. It is validated after all nodes are declared."""

    position: int
    node: str
    parents: list[str]
    lists: dict[str, tuple[int, list[str]]] = field(default_factory=dict)
    """The position and numbers of the `table` and of the `default` row."""
    row_positions: list[int] = field(default_factory=list)
    labels: list[tuple[str, ...]] = field(default_factory=list)
    numbers: list[Sequence[str]] = field(default_factory=list)
    """With `row_positions` and `labels`, one item for each row."""


def parse_network(data: bytearray, builder: NetworkBuilder) -> None:
    tokens = TokenStream(data, builder, PUNCTUATION, COMMENT)
    blocks = []
    while tokens.peek_token():
        if tokens.accept_token("variable"):
            _read_variable(tokens)
        elif tokens.accept_token("probability"):
            blocks.append(_read_block(tokens))
        elif tokens.accept_token("network"):
            tokens.parse_names(tokens.position, tokens.read_until("{"), "the network's name")
            while not tokens.accept_token("}"):
                _skip_property(tokens, "'property' or '}'")
        elif not tokens.accept_token(";"):
            raise tokens.build_syntax_error("'network', 'variable' or 'probability'")
    for block in blocks:
        family = builder.add_family(block.position, block.node, block.parents)
        builder.defer_call(_set_table, tokens, block, family)


def _read_variable(tokens: TokenStream) -> None:
    position = tokens.position
    states = None
    node = tokens.read_name("the variable's name")
    tokens.expect_token("{")
    while not tokens.accept_token("}"):
        if states is not None or not tokens.accept_token("type"):
            _skip_property(tokens, "'property' or '}'" if states else "'type' or 'property'")
            continue
        if not tokens.peek_token().startswith("discrete"):
            raise build_node_type_error(
                tokens.position, node, tokens.read_name("the variable's type")
            )
        type_position = tokens.position
        match = TYPE.fullmatch("".join(tokens.read_until("{")))
        if not match:
            message = f"Expected 'discrete [ n ] {{' as the type of {node!r}."
            raise ParseError(type_position, message)
        state_count = int(match[1])
        states = _parse_labels(tokens, tokens.position, tokens.read_until("}"), state_count)
        if len(states) != state_count:
            message = f"{node!r} declares {state_count:,} states, but lists {len(states):,}."
            raise ParseError(type_position, message)
        tokens.accept_token(";")
    tokens.builder.add_node(position, node, states or [])


def _skip_property(tokens: TokenStream, expected: str) -> None:
    """Skip to the property's semicolon or, if it has none, to the end of its block."""
    if tokens.accept_token(";"):
        return
    if not tokens.accept_token("property"):
        raise tokens.build_syntax_error(expected)
    depth = 0
    while (token := tokens.peek_token()) and (depth or token not in (";", "}")):
        depth += (token == "{") - (token == "}")
        tokens.position += 1


def _parse_labels(
    tokens: TokenStream, position: int, items: Sequence[str], label_count: int
) -> list[str]:
    """Parse states, with or without commas. bnlearn does not quote those of several words."""
    labels = tokens.parse_names(position, items, "a state", separators=",")
    if len(labels) <= label_count or items.count(",") != label_count - 1:
        return labels
    words, phrases = iter(labels), [list[str]()]
    for item in items:
        if item == ",":
            phrases.append([])
        else:
            phrases[-1].append(next(words))
    return [" ".join(phrase) for phrase in phrases] if all(phrases) else labels


def _read_block(tokens: TokenStream) -> ProbabilityBlock:
    position = tokens.position
    tokens.expect_token("(")
    node = tokens.read_name("a variable's name")
    header_position = tokens.position
    header = tokens.read_until(")")
    if "|" in header[1:]:
        raise ParseError(position, f"{node!r} is in a joint table, which fastbn does not support.")
    parents = tokens.parse_names(header_position, header, "a parent", separators=",|")
    block = ProbabilityBlock(position, node, parents)
    tokens.expect_token("{")
    if tokens.peek_token() == "(":
        _read_uniform_rows(tokens, block)
    while (token := tokens.peek_token()) != "}":
        if token == "(":
            tokens.position += 1
            block.row_positions.append(tokens.position)
            block.labels.append(tuple(tokens.read_until(")")))
            block.numbers.append(_remove_commas(tokens.read_until(";")))
        elif token in ("table", "default") and token not in block.lists:
            block.lists[token] = tokens.position, _remove_commas(tokens.read_until(";")[1:])
        else:
            _skip_property(tokens, "a row, one 'table', one 'default', 'property' or '}'")
    tokens.position += 1
    return block


def _read_uniform_rows(tokens: TokenStream, block: ProbabilityBlock) -> None:
    """Consume all rows of a block at once, if their punctuation is at the same offsets."""
    start, items = tokens.position, tokens.items
    try:
        end = items.index("}", start)
        width = items.index(";", start, end) + 1 - start
        close_index = items.index(")", start, start + width) - start
    except ValueError:
        return
    columns = [items[index:end:width] for index in range(start, start + width)]
    punctuation_columns = [x for x in columns if x[0] in tokens.punctuation]
    if (end - start) % width or any(x.count(x[0]) < len(x) for x in punctuation_columns):
        return
    labels = columns[1:close_index]
    numbers = [x for x in columns[close_index + 1 : -1] if x[0] != ","]
    if labels and numbers:
        has_commas = len(labels) % 2 and all(x[0] == "," for x in labels[1::2])
        block.row_positions += range(start + 1, end, width)
        block.labels += zip(*(labels[::2] if has_commas else labels), strict=True)
        block.numbers += zip(*numbers, strict=True)
        tokens.position = end


def _remove_commas(items: list[str]) -> list[str]:
    return [item for item in items if item != ","]


def _set_table(tokens: TokenStream, block: ProbabilityBlock, family: DeclaredFamily) -> None:
    builder = tokens.builder
    state_count, cell_count = family.shape[-1], prod(family.shape)
    row_positions = _locate_rows(tokens, block, family)
    listed_rows = _parse_rows(block, family)
    if "table" in block.lists:
        position, words = block.lists["table"]
        # Only in this list, the node varies slowest.
        values = family._replace(position=position).parse_numbers(words, cell_count)
        table = values.reshape(state_count, -1).T
    elif "default" in block.lists:
        position, words = block.lists["default"]
        builder.add_implied_cells(family, cell_count - listed_rows.size - state_count)
        default = family._replace(position=position).parse_numbers(
            words, state_count, "The default row"
        )
        table = np.tile(default, (cell_count // state_count, 1))
    elif listed_rows.size == cell_count:
        position = block.position
        table = np.empty_like(listed_rows)
    else:
        absent = next(row for row in count() if row not in row_positions)
        raise ParseError(
            block.position, f"The probabilities of {family.describe_row(absent)} are absent."
        )
    table[list(row_positions)] = listed_rows
    builder.set_table(family, table, lambda row: row_positions.get(row, position))


def _locate_rows(
    tokens: TokenStream, block: ProbabilityBlock, family: DeclaredFamily
) -> dict[int, int]:
    """Return the position of each listed row by its index in the table, in the file's order."""
    row_indices: dict[tuple[str, ...], int] = {}
    if len(block.labels) == prod(family.shape[:-1]):
        row_indices = dict(zip(product(*(family.axes[x] for x in family.parents)), count()))
    row_positions: dict[int, int] = {}
    for position, labels in zip(block.row_positions, block.labels, strict=True):
        row = row_indices.get(labels)
        if row is None:
            row = _find_row_index(tokens, position, labels, family)
        if row_positions.setdefault(row, position) != position:
            raise ParseError(position, f"{family.describe_row(row)} has two rows.")
    return row_positions


def _find_row_index(
    tokens: TokenStream, position: int, items: Sequence[str], family: DeclaredFamily
) -> int:
    builder, parents = tokens.builder, family.parents
    labels = _parse_labels(tokens, position, items, len(parents))
    if len(labels) != len(parents):
        message = f"A row of {family.node!r} needs one state for each of {format_values(parents)}."
        raise ParseError(position, message if parents else f"{family.node!r} has no parents.")
    row = 0
    for parent, label in zip(parents, labels, strict=True):
        row = row * len(family.axes[parent]) + builder.get_state_code(position, parent, label)
    return row


def _parse_rows(block: ProbabilityBlock, family: DeclaredFamily) -> Floats:
    state_count = family.shape[-1]
    if {*map(len, block.numbers)} <= {state_count}:
        with suppress(ParseError):
            words = list(chain.from_iterable(block.numbers))
            return family.parse_numbers(words, len(words)).reshape(-1, state_count)
    # A row is invalid. Parsing row by row gives the error its line number.
    rows = zip(block.row_positions, block.numbers, strict=True)
    return np.array(
        [
            family._replace(position=x).parse_numbers(words, state_count, "A row")
            for x, words in rows
        ]
    )


def format_network(parameters: Parameters) -> Iterator[str]:
    tables = export_tables(parameters, "BIF")
    names = writing.format_nodes(parameters.structure, writing.QUOTABLE, "BIF")
    names = {node: _quote_word(name) for node, name in names.items()}
    states = writing.format_states(parameters, writing.QUOTABLE, "BIF")
    states = {node: [*map(_quote_word, labels)] for node, labels in states.items()}
    # The regular expressions of bnlearn and pgmpy depend on this whitespace.
    yield "network unknown {\n}"
    for node, labels in states.items():
        yield f"variable {names[node]} {{"
        yield f"  type discrete [ {len(labels)} ] {{ {', '.join(labels)} }};\n}}"
    for node, table in tables.items():
        rows = writing.format_rows(table, ", ")
        if parents := parameters.structure.parents[node]:
            yield f"probability ( {names[node]} | {', '.join(names[x] for x in parents)} ) {{"
            configurations = map(", ".join, product(*(states[x] for x in parents)))
            yield from (f"  ({x}) {row};" for x, row in zip(configurations, rows, strict=True))
        else:
            yield f"probability ( {names[node]} ) {{\n  table {next(rows)};"
        yield "}"


def _quote_word(text: str) -> str:
    """Add quotes only if they are required: pyAgrum rejects them, and bnlearn retains them."""
    return text if BARE_WORD.fullmatch(text) else f'"{text}"'


FORMAT = NetworkFormat(parse_network, format_network)
