"""The hints in the library's messages, as command-line options."""

import ast
import shlex

from fastbn.errors import Expression, Hint

REPEATABLE_OPTIONS = {"missing", "keep"}
"""They take one value each time. The others take a list as one comma-separated value."""
REPLACEMENTS = {"force": "Run the command again", "start": "start= in --method"}
"""The text for the parameters that have no option."""


def format_hint(hint: Hint) -> str:
    """Return `hint` as it is typed in a shell, such as "--unknown missing"."""
    if hint.parameter in REPLACEMENTS:
        return REPLACEMENTS[hint.parameter]
    name = hint.parameter.replace("_", "-")
    match hint.value:
        case None | True:
            return f"--{name}"
        case False | Expression("None"):
            return f"--no-{name}"
        case Expression(source):
            values = _format_expression(ast.parse(source, mode="eval").body)
        case [*items] if hint.parameter in REPEATABLE_OPTIONS:
            values = [_quote_value(item) for item in items or [""]]
        case [*items]:
            values = [_quote_value(",".join(map(str, items)))]
        case value:
            values = [_quote_value(value)]
    return " ".join(f"--{name} {value}" for value in values)


def _format_expression(expression: ast.expr) -> list[str]:
    """Return an option value for each item of a list. The call `BDeu(1)` is `bdeu:1`."""
    match expression:
        case ast.List(items):
            return [value for item in items for value in _format_expression(item)]
        case ast.Call(ast.Name(name), positional, keywords):
            arguments = ",".join(map(ast.unparse, [*positional, *keywords]))
            return [_quote_value(f"{name.lower()}:{arguments}" if arguments else name.lower())]
    return [ast.unparse(expression)]


def _quote_value(value: object) -> str:
    return "tab" if value == "\t" else shlex.quote(str(value))
