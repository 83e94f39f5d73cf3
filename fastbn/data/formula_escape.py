"""The apostrophe that keeps a spreadsheet from evaluating a CSV cell as a formula.

The patterns are valid both in Python's `re` and in RE2, which Arrow uses.
"""

import re

FORMULA_PATTERN = r"^'*(?:[\t\r]|[ \n]*[=+@-])"
"""Leading apostrophes are skipped, so that `'=a` is escaped too and escaping is reversible."""

_NUMBER = r"(?:(?:[0-9]+(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?%?|[Ii]nf(?:inity)?)"
LITERAL_PATTERN = rf"^ *(?:[-+]+|[-+]{_NUMBER}(?:(?: to | ?- ?|\.\.)[-+]?{_NUMBER})?) *\z"
"""Signs alone, signed numbers and numeric ranges: they can reference no cell or function."""


def escape_formula(text: str) -> str:
    """Return `text`, prefixed with an apostrophe if a spreadsheet would evaluate it."""
    return f"'{text}" if _is_formula(text) else text


def unescape_formula(text: str) -> str:
    """Invert `escape_formula`. Any other text is returned unchanged."""
    return text[1:] if text.startswith("'") and _is_formula(text[1:]) else text


def _is_formula(text: str) -> bool:
    return bool(re.match(FORMULA_PATTERN, text)) and not re.match(LITERAL_PATTERN, text)
