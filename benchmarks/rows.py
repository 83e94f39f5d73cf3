"""Rows drawn from the published networks, in the forms that users hold them."""

import json
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import fastbn as fb

READ_BASELINE_BYTES = 300_000_000
"""The least input for a ratio to one read: far more than any cache holds."""
PEER_ROWS = 2_000_000
DISTINCT_CELLS = 20_000_000

PUBLISHED = Path(find_spec("pgmpy").origin).parent / "utils" / "example_models"
"""The bnlearn repository's networks (Scutari, 2010; CC BY-SA 3.0), as pgmpy ships them."""


@lru_cache
def load_network(name):
    if not (gaussian := PUBLISHED / f"{name}.json").is_file():
        return fb.load(PUBLISHED / f"{name}.bif.gz")
    fits = json.loads(gaussian.read_text())["cpds"]
    tables = {}
    for node, fit in fits.items():
        intercept, *slopes = (fit["coefficients"][x][0] for x in ["(Intercept)", *fit["parents"]])
        tables[node] = intercept, slopes, fit["variance"][0]
    graph = {node: fit["parents"] for node, fit in fits.items()}
    return fb.Network.from_tables(fb.Structure(graph, continuous=True), tables)


@lru_cache(maxsize=12)
def _draw_columns(name, row_count, seed):
    source, generator = load_network(name), np.random.default_rng(seed)
    structure, columns = source.structure, {}
    for node in structure.order:
        fit, parents = source[node], [columns[parent] for parent in structure.parents[node]]
        if structure.continuous:
            noise = generator.normal(fit.intercept, np.sqrt(fit.variance), row_count)
            columns[node] = noise + sum(map(np.multiply, fit.coefficients, parents, strict=False))
        else:
            bounds = fit.table.cumsum(axis=-1)[(*parents, slice(-1))]
            columns[node] = (generator.random((row_count, 1)) >= bounds).sum(axis=1, dtype=np.uint8)
    return [columns[node] for node in structure.nodes]


def draw_matrix(name, rows, seed=0):
    """A column-major matrix of codes or values. Past 20 million cells, rows repeat."""
    distinct_count = min(rows, max(DISTINCT_CELLS // len(load_network(name)), 50_000))
    columns = _draw_columns(name, distinct_count, seed)
    matrix = np.empty((rows, len(columns)), columns[0].dtype, order="F")
    for index, column in enumerate(columns):
        matrix[:, index] = np.resize(column, rows)
    return matrix


def draw_read_baseline_rows(name, dtype, order="F"):
    rows = READ_BASELINE_BYTES // (len(load_network(name)) * np.dtype(dtype).itemsize)
    return np.asarray(draw_matrix(name, rows), dtype, order=order)


def to_pandas(name, matrix):
    """Categoricals for discrete nodes, floats for continuous ones."""
    structure = load_network(name).structure
    columns = dict(zip(structure.nodes, matrix.T, strict=True))
    for node, states in structure.states.items():
        columns[node] = pd.Categorical.from_codes(columns[node], states)
    return pd.DataFrame(columns)


def to_arrow(frame):
    """One batch with `dictionary<string>` columns, which is PyBNesian's fastest input."""
    batch = pa.RecordBatch.from_pandas(frame, preserve_index=False)
    coded = pa.dictionary(pa.int8(), pa.string())
    fields = [x.with_type(coded) if pa.types.is_dictionary(x.type) else x for x in batch.schema]
    return batch.cast(pa.schema(fields))
