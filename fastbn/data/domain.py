"""A node's declared states, and the mapping from labels in the data to them."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from numbers import Number

from fastbn._native.declared import DeclaredStates
from fastbn.data.binning import Binning, create_binning
from fastbn.data.formula_escape import unescape_formula
from fastbn.data.intervals import Bin
from fastbn.data.labels import Label, get_label_type, normalize_text, parse_label, to_label
from fastbn.data.levels import Levels
from fastbn.data.missing_tokens import MISSING_TOKENS

MISSING_CODE = -1


class Domain(DeclaredStates[Label, Levels]):
    levels_type = Levels

    @cached_property
    def binning(self) -> Binning | None:
        states = self.states
        return create_binning(states) if states and type(states[0]) is Bin else None

    def get_code(self, label: Label, untyped: bool = False) -> int | None:
        """Return the state's index, `MISSING_CODE` for an untyped missing-value token, or None."""
        code = self.code_by_label.get(label)
        if code is not None:
            return code
        if not isinstance(label, str):
            return self._code_by_parsed_value.get(_get_parsed_key(label))
        code = self._code_by_parsed_value.get(_get_parsed_key(label.strip() if untyped else label))
        if code is not None and (untyped or not isinstance(self.states[code], str)):
            return code
        if not untyped:
            return None
        for variant in (label.strip(), unescape_formula(label)):
            if variant in self.code_by_label:
                return self.code_by_label[variant]
        text = normalize_text(label)
        return self._code_by_normalized_text.get(
            text, MISSING_CODE if not text or text in MISSING_TOKENS else None
        )

    def get_codes(self, labels: Sequence[Label], untyped: bool) -> list[int | None]:
        """Return `get_code` of each label, with a fast path for exact matches."""
        codes = [*map(self.code_by_label.get, labels)]
        if None not in codes:
            return codes
        return [
            self.get_code(x, untyped) if code is None else code
            for x, code in zip(labels, codes, strict=True)
        ]

    def get_value_code(self, value: object) -> int | None:
        """Return `get_code` of any value that a caller passes as a state, or a number's bin."""
        if self.binning and isinstance(value, Number):
            code = self.binning.find_code(value)
        else:
            try:
                label = to_label(value)
            except TypeError:
                return None
            code = None if label is None else self.get_code(label)
            if code is None and self.binning:
                code = self.binning.find_code(label)
        return None if code is None or code < 0 else code

    @cached_property
    def code_by_label(self) -> dict[Label, int]:
        return {state: code for code, state in enumerate(self.states)}

    @cached_property
    def _code_by_parsed_value(self) -> dict[Hashable, int | None]:
        return _index_unique_keys([_get_parsed_key(state) for state in self.states])

    @cached_property
    def _code_by_normalized_text(self) -> dict[Hashable, int | None]:
        return _index_unique_keys(
            [normalize_text(x) if isinstance(x, str) else None for x in self.states]
        )


def _get_parsed_key(label: Label) -> Hashable:
    """Return the parsed value with its type, so that "true" does not match 1."""
    value = parse_label(label) if isinstance(label, str) else label
    return None if value is None else (get_label_type(value), value)


def _index_unique_keys(keys: list[Hashable]) -> dict[Hashable, int | None]:
    codes: dict[Hashable, int | None] = {}
    for code, key in enumerate(keys):
        if key is not None:
            codes[key] = None if key in codes else code
    return codes
