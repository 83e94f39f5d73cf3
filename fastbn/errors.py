"""The exceptions and the warning of fastbn, and the structured hints in their messages.

A message that recommends an argument is a template string with a `Hint` in it. Python shows the
hint as a keyword argument, and the command line shows it as an option.

>>> error = DataError(t"Unknown label {'x'!r}. Pass {Hint('unknown', 'missing')}.")
>>> print(error)
Unknown label 'x'. Pass unknown='missing'.
>>> error.message.format_hints(lambda hint: f"--{hint.parameter} {hint.value}")
"Unknown label 'x'. Pass --unknown missing."
"""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from math import inf
from numbers import Integral, Real
from string.templatelib import Template, convert
from typing import Self

PACKAGE_DIRECTORY = os.path.dirname(__file__) + os.sep


@dataclass(frozen=True)
class Hint:
    """An argument that a message recommends. Without `value`, it names only the parameter."""

    parameter: str
    value: object = None
    syntax: str = "{}"
    """How Python passes the keyword argument, such as "Csv(data, {})"."""

    def __str__(self) -> str:
        value = "" if self.value is None else repr(self.value)
        return self.syntax.format(f"{self.parameter}={value}")


class Expression(str):
    """The source text of a hint's value, such as "EM()". It is shown without quotes."""

    __repr__ = str.__str__


class Message(str):
    """Text that retains its hints, also those of the messages and errors interpolated into it."""

    parts: tuple[str | Hint, ...]

    def __new__(cls, text: str | Template) -> Self:
        parts = tuple(_split_message(text))
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    def format_hints(self, format_hint: Callable[[Hint], str]) -> str:
        return "".join(format_hint(x) if isinstance(x, Hint) else x for x in self.parts)


class FastbnException(Exception):
    """The base of fastbn's errors and of its warning."""

    def __init__(self, message: str | Template) -> None:
        self.message = Message(message)
        super().__init__(self.message)

    @property
    def hints(self) -> list[Hint]:
        """The arguments that the message recommends."""
        return [part for part in self.message.parts if isinstance(part, Hint)]


class StructureError(FastbnException, ValueError):
    """The graph, or an option about its nodes, is invalid."""


class DataError(FastbnException, ValueError):
    """The rows cannot be read or fitted as requested."""


class LabelTypeError(DataError):
    """The values of a discrete node's column have a type that is not that of a label."""

    def __init__(self, message: str | Template, column: object = None) -> None:
        super().__init__(message)
        self.column = column


class PriorError(FastbnException, ValueError):
    """A prior is improper, or does not match its node."""


class FormatError(FastbnException, ValueError):
    """A network file cannot be read, or a network cannot be written in a format."""


class FitWarning(FastbnException, UserWarning):
    """The fit finished, but its input or its result may not be what was intended."""


def emit_warnings(*messages: str | Template) -> None:
    """Emit each message as a `FitWarning`, at the innermost caller outside this package."""
    for message in messages:
        warnings.warn(FitWarning(message), skip_file_prefixes=(PACKAGE_DIRECTORY,))


def validate_integer(
    name: str,
    value: object,
    minimum: int,
    maximum: float = inf,
    error_type: type[ValueError] = ValueError,
) -> int:
    """Return the argument `name` as an `int`, if it is an integer within the inclusive bounds."""
    if isinstance(value, bool) or not (
        isinstance(value, Integral) and minimum <= int(value) <= maximum
    ):
        bounds = f"of at least {minimum}" if maximum == inf else f"from {minimum} to {maximum:,}"
        raise error_type(f"{name} must be an integer {bounds}, not {value!r}.")
    return int(value)


def validate_memory(memory: object) -> None:
    if isinstance(memory, bool) or not (isinstance(memory, Real) and float(memory) > 0):
        raise ValueError(f"memory must be a positive number of bytes, not {memory!r}.")


def format_values(values: Iterable[object], limit: int = 8) -> str:
    """Return the first `limit` values, for a message."""
    texts = [repr(value) for value in islice(values, limit + 1)]
    return ", ".join([*texts[:limit], "..."] if len(texts) > limit else texts)


def suggest_names(name: object, names: Iterable[object]) -> str:
    """Return a sentence with the `names` most similar to `name`, or else the first few."""
    from difflib import get_close_matches

    by_text = {str(other).casefold(): other for other in names}
    if matches := get_close_matches(str(name).casefold(), by_text, cutoff=0.5):
        return f"The nearest names are {format_values(by_text[text] for text in matches)}."
    return f"The names are {format_values(by_text.values())}." if by_text else "There are none."


def _split_message(value: object) -> Iterator[str | Hint]:
    match value:
        case Hint():
            yield value
        case Message():
            yield from value.parts
        case FastbnException():
            yield from value.message.parts
        case Template():
            for item in value:
                if isinstance(item, str):
                    yield item
                elif item.conversion or item.format_spec:
                    yield format(convert(item.value, item.conversion), item.format_spec)
                else:
                    yield from _split_message(item.value)
        case _:
            yield str(value)
