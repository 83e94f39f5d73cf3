"""The labels observed in a column, and their resolution to states.

Levels accumulate the labels of each partition. They are resolved only when a result is requested,
so the states do not depend on the partitioning or on the order of the rows. Many strings stay in
a native `StringDictionary` until then.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np

from fastbn._native.strings import StringDictionary
from fastbn.arrays import Array, Indices, Mask
from fastbn.data.binning import find_overlap
from fastbn.data.intervals import Bin, are_bins, sort_bins
from fastbn.data.labels import Label, Name, get_label_type, is_fraction, normalize_text, parse_label
from fastbn.errors import DataError, Hint, Message, format_values

type Labels = tuple[Label, ...] | StringDictionary
"""Iterating over a `StringDictionary` creates its strings. `len`, `in` and `index` do not."""
type LabelIndices = Sequence[int] | Indices
"""For each label, its index among other labels, or -1."""

MAX_LISTED_VARIANTS = 5
ASCII_SPACES = [*filter(str.isspace, map(chr, range(128)))]
MIN_NATIVE_LABELS = 128
"""From this many strings up, native merging and sorting are faster than Python's."""


class Levels(NamedTuple):
    labels: Labels
    """Distinct, one for each code. Some may never occur."""
    orders: frozenset[tuple[Label, ...]] = frozenset()
    """Each list of states that a partition declared, such as a Categorical's categories."""
    untyped: bool = False
    """Whether all the text came from a source without types, and so may represent numbers."""
    missing_tokens: frozenset[str] | None = None
    """Labels from CSV, such as NA, that may mean a missing cell. None if no label came from CSV."""

    @classmethod
    def from_declared(cls, labels: Labels) -> Levels:
        states = tuple(labels)
        return cls(states, frozenset({states}))


class FractionalLabelError(DataError):
    """Columns of discrete nodes contain non-integer numbers."""

    def __init__(self, examples: Mapping[Name, Label | None]) -> None:
        values = format_values([f"{name}={value}" for name, value in examples.items()], 3)
        super().__init__(
            t"Discrete nodes contain fractions ({values}). If these are measurements, pass "
            t"{Hint('continuous', list(examples), '{} to Structure')}; if labels, declare their "
            t"states. To bin a measurement, pass "
            t"{Hint('bins', syntax='states={{node: Bins(edges)}}')}."
        )
        self.examples = examples

    def __reduce__(self) -> tuple[object, ...]:
        return FractionalLabelError, (self.examples,), vars(self)


def are_levels_equal(left: Levels, right: Levels) -> bool:
    """Return whether the levels are equal, and not only because False == 0 and True == 1."""
    return left is right or (
        left == right and [*map(type, left.labels[:2])] == [*map(type, right.labels[:2])]
    )


def get_label_types(labels: Labels) -> set[type]:
    return {str} if isinstance(labels, StringDictionary) else {*map(type, labels)}


def find_labels(labels: Labels, texts: Iterable[str]) -> set[str]:
    """Return those of a few `texts` that are among `labels`."""
    if isinstance(labels, StringDictionary):
        return {text for text in texts if text in labels}
    return {*texts}.intersection(labels)


def merge_levels(left: Levels, right: Levels) -> tuple[Levels, LabelIndices]:
    """Return the union, which starts with `left`, and the index in it of each label of `right`."""
    if are_levels_equal(left, right):
        return left, range(len(left.labels))
    label_types = [get_label_types(levels.labels) for levels in (left, right)]
    labels: Labels
    indices: LabelIndices
    is_large = len(left.labels) + len(right.labels) >= MIN_NATIVE_LABELS
    if is_large and label_types[0] | label_types[1] == {str}:
        labels, indices = _to_dictionary(left.labels).merge_labels(_to_dictionary(right.labels))
    elif is_large and label_types[0] | label_types[1] == {int}:
        labels, indices = _merge_integers(left.labels, right.labels)
    else:
        positions = {label: position for position, label in enumerate(left.labels)}
        indices = [positions.setdefault(label, len(positions)) for label in right.labels]
        labels = tuple(positions)
    if {bool, int} <= label_types[0] | label_types[1]:
        labels = tuple(int(label) if isinstance(label, bool) else label for label in labels)
    untyped_flags = [
        x.untyped for x, types in zip((left, right), label_types, strict=True) if str in types
    ]
    untyped = any(untyped_flags) and all(untyped_flags)
    tokens = right.missing_tokens
    if left.missing_tokens is not None:
        tokens = left.missing_tokens.union(tokens or ())
    return Levels(labels, left.orders | right.orders, untyped, tokens), indices


def _to_integer_array(labels: Labels) -> Array:
    try:
        return np.fromiter(labels, np.int64, len(labels))
    except OverflowError:
        return np.array(labels, object)


def _merge_integers(left: Labels, right: Labels) -> tuple[Labels, Indices]:
    """Sorting is faster than a large `dict`, whose every lookup misses the cache."""
    values = np.concatenate([_to_integer_array(left), _to_integer_array(right)])
    order = values.argsort(stable=True)
    repeats = np.flatnonzero(values[order[1:]] == values[order[:-1]])
    indices = np.full(len(right), -1, np.int32)
    indices[order[repeats + 1] - len(left)] = order[repeats]
    added = np.flatnonzero(indices < 0)
    indices[added] = len(left) + np.arange(len(added))
    return (*left, *values[len(left) + added].tolist()), indices


def _to_dictionary(labels: Labels) -> StringDictionary:
    return labels if isinstance(labels, StringDictionary) else StringDictionary(labels)


def resolve_states(
    name: Name, levels: Levels, seen: Mask
) -> tuple[tuple[Label, ...], LabelIndices]:
    """Return a column's states, and each label's index in them, or -1 if it is dropped."""
    if not levels.orders and (result := _sort_labels(levels, seen)):
        return result
    declared = {label for order in levels.orders for label in order}
    entries = zip(levels.labels, seen.tolist(), strict=True)
    retained = [label for label, used in entries if used or label in declared]
    values = _convert_to_one_type(name, retained, levels)
    for label, value in values.items():
        if is_fraction(value) and label not in declared:
            raise FractionalLabelError({name: value})

    orders = [[values[label] for label in order] for order in levels.orders]
    states = max(orders, key=len, default=[])
    if {*states} != {*values.values()} or not all(
        _is_subsequence(order, states) for order in orders
    ):
        states = sorted({*values.values()})
        if are_bins(states):
            states = [*_merge_bins(name, states, len(orders))]
    if not orders and len(states) == 1 and isinstance(states[0], bool):
        states = [False, True]
    positions = {state: position for position, state in enumerate(states)}
    return tuple(positions), [positions[values[x]] if x in values else -1 for x in levels.labels]


def _merge_bins(name: Name, bins: Sequence[Bin], order_count: int) -> list[Bin]:
    """Return `bins` in numeric order. Those of different Categoricals must not overlap."""
    if order_count > 1 and (overlap := find_overlap(bins)):
        raise DataError(
            f"Column {name!r} was cut at different edges: the bins {overlap[0]!r} and "
            f"{overlap[1]!r} overlap. Cut all the rows at the same edges, or pass the raw numbers "
            "and declare the node's states with Bins(edges)."
        )
    return sort_bins(bins)


def pin_single_boolean(levels: Levels, seen: Sequence[bool]) -> Levels:
    """Return levels for which `resolve_states` does not add the boolean state that never occurred.

    That is the meaning of a version 1 `.fbn` file, whose tables have no cells for that state.
    """
    labels = [*compress(levels.labels, seen)]
    values = (parse_label(x.strip()) if isinstance(x, str) else x for x in labels)
    state = next(values, None)
    if levels.orders or not isinstance(state, bool) or any(value is not state for value in values):
        return levels
    return levels._replace(orders=frozenset({(labels[0],)}))


def resolve_shared_states(
    name: Name, columns: Sequence[tuple[Levels, Mask]]
) -> tuple[Levels, list[LabelIndices]]:
    """Resolve one list of states for `columns`, each given as (levels, seen).

    Also return, for each column, the index in the states of each of its labels.
    """
    (levels, seen), *others = columns
    first_size = len(seen)
    other_indices = []
    for other, other_seen in others:
        levels, indices = merge_levels(levels, other)
        other_indices.append(np.asarray(indices, np.int32))
        seen = np.concatenate([seen, np.zeros(len(levels.labels) - len(seen), bool)])
        seen[other_indices[-1][other_seen]] = True
    states, positions = resolve_states(name, levels, seen)
    resolved = Levels(states, untyped=levels.untyped, missing_tokens=levels.missing_tokens)
    other_positions = [np.asarray(positions, np.int32)[indices] for indices in other_indices]
    return resolved, [positions[:first_size], *other_positions]


def is_identity(indices: LabelIndices, size: int) -> bool:
    """Return whether `indices` maps `size` labels each to its own index."""
    if isinstance(indices, np.ndarray):
        return np.array_equal(indices, np.arange(size))
    return [*indices] == [*range(size)]


def collect_label_warnings(name: Name, levels: Levels) -> list[str]:
    """Return warnings about resolved, undeclared states that came from a text file."""
    if not levels.untyped and levels.missing_tokens is None:
        return []
    is_text = bool(levels.labels) and isinstance(levels.labels[0], str)
    variants = _group_variants(cast("Sequence[str]", levels.labels)) if is_text else []
    messages: list[str] = []
    if tokens := _find_missing_tokens(levels, levels.labels):
        messages.append(
            Message(
                t"{name!r} has {' and '.join(map(repr, tokens))} among its states. If that "
                t"means missing, pass {Hint('missing', tokens, 'Csv(data, {})')}. To keep it, pass "
                t"{Hint('missing', [])}, or declare the node's states with {Hint('states')}."
            )
        )
    if variants:
        messages.append(
            Message(
                t"{name!r} has states that differ only in case or spaces: "
                t"{format_variants(variants)}. To merge them, or to keep them distinct, declare "
                t"the node's states with {Hint('states')}."
            )
        )
    return messages


def _group_variants(texts: Sequence[str]) -> list[list[str]]:
    """Return the groups of `texts` that differ only in case or spaces."""
    concatenated = "".join(texts)
    if concatenated.isascii():
        has_spaces = any(space in concatenated for space in ASCII_SPACES)
        if not has_spaces and concatenated in (concatenated.lower(), concatenated.upper()):
            return []
        normalized = [*map(str.lower, map(str.strip, texts))]
    else:
        normalized = [*map(normalize_text, texts)]
    texts_by_key: dict[str, list[str]] = {}
    if len({*normalized}) < len(normalized):
        for key, text in zip(normalized, texts, strict=True):
            texts_by_key.setdefault(key, []).append(text)
    return [group for group in texts_by_key.values() if len(group) > 1]


def format_variants(groups: Sequence[Sequence[str]]) -> str:
    """List the first few groups of texts that differ only in case or spaces."""
    return "; ".join(" and ".join(map(repr, group[:8])) for group in groups[:MAX_LISTED_VARIANTS])


def _find_missing_tokens(levels: Levels, labels: Sequence[Label]) -> list[str]:
    return sorted(levels.missing_tokens.intersection(labels)) if levels.missing_tokens else []


def _sort_labels(levels: Levels, seen: Mask) -> tuple[tuple[Label, ...], LabelIndices] | None:
    """Return `resolve_states` of all integers or all strings, unless each one must be parsed."""
    labels: Sequence[Any] = levels.labels
    label_types = get_label_types(levels.labels)
    if label_types not in ({int}, {str}):
        return None
    # One label that does not parse keeps them all text.
    sample = labels[int(seen.argmax())] if levels.untyped else ""
    may_be_typed = levels.untyped and parse_label(str(sample).strip()) is not None
    if label_types == {str} and len(labels) >= MIN_NATIVE_LABELS:
        return _sort_dictionary(_to_dictionary(levels.labels), seen, may_be_typed)
    if may_be_typed:
        return None
    if len(labels) >= MIN_NATIVE_LABELS:
        return _sort_integers(_to_integer_array(levels.labels), seen)
    order = sorted(compress(range(len(labels)), seen.tolist()), key=labels.__getitem__)
    positions = [-1] * len(labels)
    for position, code in enumerate(order):
        positions[code] = position
    return tuple(map(labels.__getitem__, order)), positions


def _sort_dictionary(
    labels: StringDictionary, seen: Mask, may_be_typed: bool
) -> tuple[tuple[Label, ...], Indices] | None:
    if may_be_typed:
        integers = labels.parse_integers()
        return None if integers is None else _sort_integers(integers, seen)
    states, order = labels.sort_labels(seen)
    return states, _invert_order(order, len(labels))


def _sort_integers(integers: Array, seen: Mask) -> tuple[tuple[Label, ...], Indices]:
    order = np.flatnonzero(seen)
    order = order[integers[order].argsort()]
    return tuple(integers[order].tolist()), _invert_order(order, len(integers))


def _invert_order(order: Array, label_count: int) -> Indices:
    """Return each label's index in `order`, or -1."""
    positions = np.full(label_count, -1, np.int32)
    positions[order] = np.arange(len(order), dtype=np.int32)
    return positions


def _is_subsequence(order: Sequence[Label], longer: Sequence[Label]) -> bool:
    remaining = iter(longer)
    return all(label in remaining for label in order)


def _convert_to_one_type(name: Name, labels: Sequence[Label], levels: Levels) -> dict[Label, Label]:
    """Return the value that each label represents. All the values have one type."""
    values: dict[Label, Label] = {label: label for label in labels}
    label_types = set(map(get_label_type, labels))
    untyped = levels.untyped
    if {bool, int} <= label_types:
        values = {label: int(label) if isinstance(label, bool) else label for label in labels}
        label_types.remove(bool)
    if str in label_types and (untyped or len(label_types) > 1):
        texts = [label for label in labels if isinstance(label, str)]
        parsed = ((text, parse_label(text.strip() if untyped else text)) for text in texts)
        parsed_values = {text: value for text, value in parsed if value is not None}
        parsed_types = set(map(get_label_type, parsed_values.values()))
        distinct = untyped or len({*parsed_values.values()}) == len(parsed_values)
        expected = [label_types - {str}] if len(label_types) > 1 else [{int}, {bool}]
        if len(parsed_values) == len(texts) and distinct and parsed_types in expected:
            values.update(parsed_values.items())
            label_types.remove(str)
    if label_types == {int, str} and _is_integer_column_with_text(labels, levels):
        return {label: str(label) for label in labels}
    if len(label_types) > 1:
        groups = [
            [x for x in labels if get_label_type(x) is label_type]
            for label_type in sorted(label_types, key=str)
        ]
        tokens = _find_missing_tokens(levels, labels)
        hint = Hint("missing", tokens, "Csv(data, {})")
        remedy = t"To mark missing cells, pass {hint}. " if tokens else ""
        raise DataError(
            t"Column {name!r} has labels of different types that do not convert to one type: "
            t"{' and '.join(format_values(group, 4) for group in groups)}. "
            t"{remedy}Give the column one type everywhere, or declare the node's states."
        )
    return values


def _is_integer_column_with_text(labels: Sequence[Label], levels: Levels) -> bool:
    """Return whether `labels` are those of an integer column that is text in some of the data.

    Some text must be an integer, since 0 and 1 with "no" and "yes" is a change of encoding. No text
    may be another form of an integer label, such as "01", or a missing-value token of a CSV file.
    """
    if any(isinstance(label, bool | float) for label in labels):
        return False
    if _find_missing_tokens(levels, labels):
        return False
    integers = {label for label in labels if isinstance(label, int)}
    has_integer_text = False
    for text in (label for label in labels if isinstance(label, str)):
        value = parse_label(text)
        if type(value) is int and str(value) == text:
            has_integer_text = True
            continue
        with suppress(ValueError):
            if float(text) in integers:
                return False
    return has_integer_text
