"""The CSV columns that give each row's sequence id and time. They stay text."""

import warnings

import pyarrow as pa

from fastbn.data.labels import Name
from fastbn.data.missing_tokens import MISSING_TOKENS
from fastbn.data.options import Csv
from fastbn.data.sources.files.csv.group import ChunkGroup
from fastbn.data.sources.files.csv.hints import CsvHint
from fastbn.data.sources.files.csv.labels import resolve_label_format
from fastbn.errors import FitWarning


def decode_ids(name: Name, text: pa.ChunkedArray, options: Csv) -> pa.ChunkedArray:
    """A missing-value token is kept as an id, with a warning unless `missing` is given."""
    import pyarrow.compute as pc

    if options.missing is None:
        ids = pc.utf8_trim_whitespace(pc.unique(text))
        matches = ids.filter(pc.is_in(pc.ascii_lower(ids), pa.array(sorted(MISSING_TOKENS))))
        if tokens := sorted({*matches.to_pylist()}):
            warning = FitWarning(
                t"{name!r} has {' and '.join(map(repr, tokens))} among its ids, and the rows of "
                t"each are taken as one sequence. If that means missing, fill those ids in or drop "
                t"the rows. To keep it, pass {CsvHint('missing', [])}."
            )
            # One location, so that the warning is shown once, whichever threads read the chunks.
            warnings.warn(warning, stacklevel=1)
    return _mask_missing(text, options)


def decode_times(group: ChunkGroup, name: Name, text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Rewrite numeric times with a decimal point and no thousands separator."""
    import pyarrow.compute as pc

    text = _mask_missing(text, group.options)
    if not pc.any(pc.match_substring_regex(text, r",|^\s*[-+]?[0-9]{1,3}[^0-9][0-9]{3}")).as_py():
        return text
    if number_format := resolve_label_format(group, name):
        text = pc.utf8_trim_whitespace(text)
        is_number = pc.match_substring_regex(text, number_format.pattern.pattern)
        return pc.if_else(is_number, number_format.normalize_column(text), text)
    return pc.replace_substring(text, ",", ".")  # ISO 8601 allows a comma in the seconds.


def _mask_missing(text: pa.ChunkedArray, options: Csv) -> pa.ChunkedArray:
    import pyarrow.compute as pc

    if not options.missing:
        return text
    is_missing = pc.is_in(pc.utf8_trim_whitespace(text), pa.array(options.missing))
    return pc.if_else(is_missing, None, text)
