"""The `Csv` options that error messages recommend."""

from functools import partial

from fastbn.errors import Expression, Hint

CsvHint = partial(Hint, syntax="Csv(data, {})")
NAMES_HINT = CsvHint("names", Expression("[...]"))
ENCODING_ADVICE = t"Name its encoding, as in {CsvHint('encoding', 'cp1252')} or 'utf-16'."
