"""The same rows through each interface."""

import json
import subprocess
import sys

import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import fastbn as fb
from benchmarks.timing import TimedCall

SIZES = {"1k": 1000, "100k": 100_000, "10M": 10_000_000}
SECONDS = 0.3
"""Of each comparison, since there are hundreds."""


def to_batch(structure, columns):
    """With `dictionary<string>` columns, in which -1 has become a null."""
    coded = {
        x: pa.DictionaryArray.from_arrays(pa.array(columns[x], mask=columns[x] < 0), labels)
        for x, labels in structure.states.items()
    }
    return pa.record_batch({**columns, **coded})


def to_text(batch):
    fields = [
        x.with_type(pa.string()) if pa.types.is_dictionary(x.type) else x for x in batch.schema
    ]
    return batch.cast(pa.schema(fields))


def to_polars(structure, batch):
    coded = {
        x: pl.Series(labels, dtype=pl.Enum(labels)).gather(pl.from_arrow(batch[x].indices))
        for x, labels in structure.states.items()
    }
    return pl.DataFrame({x: coded[x] if x in coded else batch[x] for x in batch.schema.names})


def convert_rows(form, structure, columns, batch, directory):
    path = directory / f"rows.{form.lower()}"
    match form:
        case "arrays":
            return fb.Coded(columns)
        case "pandas":
            return batch.to_pandas()
        case "polars":
            return to_polars(structure, batch)
        case "Arrow":
            return batch
        case "small chunks":
            return pa.Table.from_batches(pa.table(batch).to_batches(1000))
        case "strings":
            return to_text(batch)
        case "Parquet":
            pyarrow.parquet.write_table(pa.table(to_text(batch)), path)
        case "CSV":
            pyarrow.csv.write_csv(to_text(batch), path)
    return path


def read_parquet(structure, path):
    """As a peer would best have it read."""
    return pyarrow.parquet.read_table(path, read_dictionary=[*structure.states])


def save_structure(structure, directory):
    def encode_parent(name):
        return {"lag": name.node} if isinstance(name, fb.Lag) else name

    parents = {node: [*map(encode_parent, names)] for node, names in structure.parents.items()}
    kinds = {"nodes": dict.fromkeys(structure.iterative_nodes, "logistic")}
    path = directory / "graph.json"
    path.write_text(json.dumps({"parents": parents, **structure.get_options(), **kinds}))
    return path


def prepare_process(*arguments):
    """A call that runs Python from the start of a process to its end."""
    command = [sys.executable, *arguments]
    return TimedCall(lambda: subprocess.run(command, check=True, capture_output=True))


def prepare_command(arguments, path, output):
    """A call of the command line on `path`. A structure or a network stands for its file."""

    def to_argument(value):
        if isinstance(value, fb.Network):
            fb.save(value, output.with_name("network.fbn"))
            return output.with_name("network.fbn")
        return save_structure(value, output.parent) if isinstance(value, fb.Structure) else value

    return prepare_process("-m", "fastbn", *map(to_argument, arguments), path, "-o", output)


def report_size_target(result, rows):
    """Report a comparison against the target for its size."""
    baseline = result.get_fastest_baseline()
    if rows < 100_000 and baseline == "PyBNesian":
        result.report_time_ratio(4, baseline)
    else:
        result.report_speedup(2 if rows >= 100_000 else None, baseline)
