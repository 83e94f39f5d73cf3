"""The tokens that text files use for a missing value."""

UNAMBIGUOUS_TOKENS = frozenset({"?", "#N/A", "\\N", "<NA>", "NaN", "nan", "NAN", "NULL", "null"})
"""Missing in every column of a CSV file, unless a declared state has the same text."""

NA_TOKENS = frozenset({"NA", "N/A"})
"""Also real labels, such as the code of North America."""

MISSING_TOKENS = frozenset(token.casefold() for token in UNAMBIGUOUS_TOKENS | NA_TOKENS)
"""In lower case. In any case they are missing where they can be neither a number nor a state."""

SPREADSHEET_ERRORS = frozenset(
    {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}
)
"""The results of failed formulas. They are labels, with a warning."""
