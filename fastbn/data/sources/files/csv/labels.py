"""The fields of a discrete CSV column as labels and missing values."""

import re
import string
from collections.abc import Collection, Sequence
from typing import cast

import numpy as np
import pyarrow as pa

from fastbn._native.strings import StringDictionary
from fastbn.data.batch import Codes
from fastbn.data.domain import MISSING_CODE, Domain
from fastbn.data.encoding.arrow import encode_arrow_array, encode_strings, encode_values
from fastbn.data.labels import Name
from fastbn.data.levels import Labels, Levels, find_labels
from fastbn.data.missing_tokens import (
    MISSING_TOKENS,
    NA_TOKENS,
    SPREADSHEET_ERRORS,
    UNAMBIGUOUS_TOKENS,
)
from fastbn.data.sources.files.csv import numbers
from fastbn.data.sources.files.csv.dialect import Dialect
from fastbn.data.sources.files.csv.group import ChunkGroup
from fastbn.data.sources.files.csv.tables import read_binary_table
from fastbn.data.sources.files.label_columns import LabelEncoder, allocate_codes
from fastbn.errors import DataError

# These search the labels joined by NUL, so that many labels take no Python step each.
_TOKEN = re.compile(rf"\0(\s*(?i:{'|'.join(map(re.escape, MISSING_TOKENS))})\s*)(?=\0)")
_SEPARATED_NUMBER = re.compile(r"\0\s*[-+]?[0-9]*(,[0-9]|\.[0-9]{3}(?![0-9]))")
_PUNCTUATION_BYTES = bytes(x for x in range(256) if not bytes([x]).isalnum())
"""With every byte of a character that is not ASCII."""
_TOKEN_LETTERS = "".join(MISSING_TOKENS)
_TOKEN_BYTES = _PUNCTUATION_BYTES + (_TOKEN_LETTERS + _TOKEN_LETTERS.upper()).encode()
_NUMBER_BYTES = _PUNCTUATION_BYTES + f"{string.digits}eE".encode()


def encode_few_labels(
    group: ChunkGroup, table: pa.Table, names: Collection[Name]
) -> dict[Name, Codes]:
    """Encode in one call those of the binary columns `names` that have few labels."""
    stored = group.layout.selection.stored
    indices = {name: index for index, name in enumerate(stored) if name in names}
    if not (indices and len(table)):
        return {}
    domains = {name: _get_exact_domain(group, name) for name in indices}
    encoder = LabelEncoder(indices, domains, allocate_codes(len(indices), len(table)))
    failed = {*encoder.append_table(table, len(table))}
    return {x: codes for x, codes in encoder.get_columns(0, len(table)).items() if x not in failed}


def _get_exact_domain(group: ChunkGroup, name: Name) -> Domain | None:
    """Return the column's domain if a field that equals one of its states is that state."""
    schema = group.schema
    if group.options.missing or (schema.coded and name in schema.discrete):
        return None
    return schema.discrete.get(name) or schema.indicator_columns.get(name)


def decode_labels(
    group: ChunkGroup, name: Name, column: pa.ChunkedArray | Codes
) -> tuple[Codes, int]:
    """Return the codes of a binary column, and the number of default tokens read as missing."""
    schema, options = group.schema, group.options
    domain = schema.discrete.get(name) or schema.indicator_columns.get(name)
    is_coded = schema.coded and name in schema.discrete
    if isinstance(column, Codes):
        codes = column
    else:
        codes = _encode_column(column, _get_exact_domain(group, name))
    token_count = 0
    if options.missing is None and group.layout.is_header_quoted:
        codes, token_count = _remove_unquoted_tokens(group, name, codes)
    if domain and codes.levels is domain.levels and "" not in domain.code_by_label:
        return codes, token_count

    labels = _get_labels(codes)
    candidates = _select_special_labels(labels, options.missing or ())
    joined = "\0".join(["", *candidates, ""])
    tokens = {*_TOKEN.findall(joined)}
    tokens = tokens and tokens.intersection(candidates)  # A label may contain NUL.
    tokens = {token for token in tokens if token.strip() not in (options.missing or ())}
    missing = {x for x in tokens if is_coded or _is_missing_token(group, name, domain, x)}
    token_count += _count_labels(codes, missing)
    has_numbers = options.thousands or _SEPARATED_NUMBER.search(joined)
    is_indented = group.layout.syntax.padding == "indented" and not domain
    missing_tokens = {*map(str.strip, missing), *(options.missing or ())}
    if has_numbers or is_indented:
        labels = [label.lstrip(" ") for label in labels] if is_indented else labels
        if has_numbers:
            labels = _normalize_numbers(group, name, domain, codes, labels)
        codes = encode_values(codes.values, _mask_missing(labels, missing_tokens, domain))
    elif missing_tokens or not all(map(str.strip, candidates)):
        masked = _mask_missing(candidates, missing_tokens, domain)
        codes = _remove_labels(codes, {*candidates}.difference(masked))
    if domain or not codes.levels.labels:
        return codes, token_count
    # Once `missing` is given, a token that it does not list is a label and gets no warning.
    errors = find_labels(codes.levels.labels, SPREADSHEET_ERRORS)
    ambiguous = (tokens - missing) | errors if options.missing is None else set()
    retained_tokens = frozenset(token.lstrip(" ") if is_indented else token for token in ambiguous)
    return Codes(codes.values, codes.levels._replace(missing_tokens=retained_tokens)), token_count


def resolve_label_format(group: ChunkGroup, name: Name) -> numbers.NumberFormat | None:
    """Return the number format for a column of labels or times, if it starts with numbers."""
    index = group.layout.selection.stored[name]

    def resolve_format(dialect: Dialect) -> numbers.NumberFormat | None:
        return None if dialect.profile_sample(index).is_text else dialect.resolve_number_format()

    return group.get_common(resolve_format)


def get_searchable_labels(group: ChunkGroup, name: Name, codes: Codes) -> Labels:
    """Return the labels of `codes`. Declared ones come in a hash table, since they may be many."""
    domain = group.schema.discrete.get(name)
    if domain and codes.levels is domain.levels and domain.string_dictionary:
        return domain.string_dictionary
    return codes.levels.labels


def _encode_column(column: pa.ChunkedArray, domain: Domain | None) -> Codes:
    codes = encode_strings(column, np.empty(len(column), np.int8), domain)
    return codes or encode_arrow_array(column)


def _get_labels(codes: Codes) -> Sequence[str]:
    return cast("Sequence[str]", codes.levels.labels)


def _select_special_labels(labels: Sequence[str], missing: Collection[str]) -> Sequence[str]:
    """Return a superset of the labels that are blank, a token, or a number with a separator."""
    if not isinstance(labels, StringDictionary) or numbers.parse_sentinels(missing):
        return labels
    token_bytes = _TOKEN_BYTES + "".join(missing).encode(errors="ignore")
    return labels.select_labels(token_bytes) + labels.select_labels(_NUMBER_BYTES, b".,")


def _remove_labels(codes: Codes, removed: Collection[str]) -> Codes:
    """Return `codes` with the `removed` labels missing."""
    labels = codes.levels.labels
    if not isinstance(labels, StringDictionary):
        return encode_values(codes.values, [None if x in removed else x for x in labels])
    retained = np.delete(np.arange(len(labels), dtype=np.int32), [*map(labels.index, removed)])
    indices = np.full(len(labels), MISSING_CODE, np.int32)
    indices[retained] = np.arange(len(retained))
    return codes.remap_codes(indices, Levels(labels.take_labels(retained)))[0]


def _count_labels(codes: Codes, labels: Collection[str]) -> int:
    all_labels = codes.levels.labels
    return sum(int(np.count_nonzero(codes.values == all_labels.index(x))) for x in labels)


def _remove_unquoted_tokens(group: ChunkGroup, name: Name, codes: Codes) -> tuple[Codes, int]:
    """R quotes its header and every label, so `NA` is missing and `"NA"` is a label."""
    labels = get_searchable_labels(group, name, codes)
    tokens = [token for token in NA_TOKENS if token in labels]
    if not tokens:
        return codes, 0
    quote, chunk = group.layout.syntax.quote, group.concatenate()
    if not any(f"{quote}{token}{quote}".encode() in chunk.text for token in tokens):
        return _remove_labels(codes, tokens), _count_labels(codes, tokens)
    index = group.layout.selection.stored[name]
    (column,) = read_binary_table(chunk, [index], group.options, unquoted_nulls=tokens).columns
    return _encode_column(column, None), column.null_count


def _is_missing_token(group: ChunkGroup, name: Name, domain: Domain | None, token: str) -> bool:
    if domain:
        return domain.get_code(token, untyped=True) == MISSING_CODE
    if group.options.missing is not None:
        return False
    index = group.layout.selection.stored[name]
    return token.strip() in UNAMBIGUOUS_TOKENS or group.get_common(
        lambda dialect: dialect.is_numeric_or_boolean(index)
    )


def _mask_missing(
    labels: Sequence[str], tokens: Collection[str], domain: Domain | None
) -> list[str | None]:
    states = domain.states if domain else ()
    sentinels = numbers.parse_sentinels(tokens)

    def is_missing(label: str) -> bool:
        if not (text := label.strip()):
            return not (label and label in states)
        return text in tokens or (bool(sentinels) and numbers.parse_number(text) in sentinels)

    return [None if is_missing(label) else label for label in labels]


def _normalize_numbers(
    group: ChunkGroup, name: Name, domain: Domain | None, codes: Codes, labels: Sequence[str]
) -> Sequence[str]:
    """Rewrite `0,5` as `0.5` and `1.200` as `1200`, as the file's number format requires."""
    number_format = resolve_label_format(group, name)
    if number_format is None:
        return labels
    options = group.options
    # Elsewhere a label such as `1,2` is more often a list than a number.
    converts_commas = group.layout.syntax.delimiter == ";" or options.decimal or options.thousands
    verbatim = {*(domain.states if domain else ()), *(options.missing or ())}
    result = list(labels)
    for code, text in enumerate(map(str.strip, labels)):
        if text in verbatim or ("," in text and not converts_commas):
            continue
        if number_format.pattern.match(text):
            result[code] = number_format.normalize(text)
        elif numbers.is_ambiguous(text) and not domain:
            row = group.describe_row(int(np.argmax(codes.values == code)))
            raise DataError(
                t"Column {name!r} has {text!r} in {row}. {numbers.advise_on_number(text)}"
            )
    return result
