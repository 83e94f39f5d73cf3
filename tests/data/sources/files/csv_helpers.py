"""Reads what the CSV reader produces, cell by cell."""

import numpy as np

from fastbn.data.encoding.block import encode_block
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.opening import open_source

LABELS = [
    "north",
    '5" pipe',
    None,
    "x, y; z",
    "two\nlines",
    "it's",
    "Zürich",
    '"a",\t|\\b',
    "C:\\x",
]
NUMBERS = [1200.0, 0.125, 3.5, None, -1.25, 1e6, 7.0, 1.2, 800.0]


def read_columns(data, discrete=(), continuous=()):
    """Return each column as a list of text labels or floats, with None for a missing value."""
    schema = ScanSchema(dict.fromkeys(discrete), tuple(continuous), is_positional=True)
    source, schema = open_source(data, schema)
    columns = {name: [] for name in (*discrete, *continuous)}
    for block in (block for partition in source.partitions for block in partition.read_blocks()):
        batch = encode_block(block, schema)
        for name, (codes, levels) in zip(discrete, batch.codes, strict=True):
            columns[name] += [None if code < 0 else levels.labels[code] for code in codes]
        for name, values in zip(continuous, batch.values, strict=True):
            columns[name] += [None if np.isnan(value) else value for value in values.tolist()]
    return columns
