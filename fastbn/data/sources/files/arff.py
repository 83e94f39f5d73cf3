"""Weka's ARFF files, which SciPy loads into memory."""

import io
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from fastbn.arrays import Array
from fastbn.data.batch import Partition
from fastbn.data.options import Csv
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.coalescing import wrap_block
from fastbn.data.sources.files.file import File
from fastbn.data.sources.files.hive import ColumnSelection
from fastbn.errors import DataError, Hint

_DATA_LINE = re.compile(r"^\s*@data.*\n", re.IGNORECASE | re.MULTILINE)
_SINGLE_QUOTED_FIELD = re.compile(r"^(?:[^%\n]*,)? *'", re.MULTILINE)
_QUOTED_OR_COMMENT = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|%.*""")


def read_arff(files: Sequence[File], schema: ScanSchema, options: Csv) -> Iterator[Partition]:
    """Nominal values are typed as CSV text is, and `?` is missing."""
    for file in files:
        with file.guard_read("ARFF"), file.open_decompressed() as stream:
            records = _load_records(stream.read().decode("utf-8-sig"), file.path)
        header = records.dtype.names or ()
        selection = ColumnSelection.from_header(file, header, schema)
        columns = {name: records[header[index]] for name, index in selection.stored.items()}
        nominal = [name for name, column in columns.items() if column.dtype.kind == "S"]
        block = selection.build_block(
            file.path, len(records), [*map(_convert_column, columns.values())], 0
        )
        yield wrap_block(block._replace(untyped_columns=(*block.untyped_columns, *nominal)))


def _load_records(text: str, path: str) -> Array:
    from scipy.io.arff import ArffError, loadarff

    data_line = _DATA_LINE.search(text)
    if data_line is None:
        raise DataError(f"Cannot read {path} as ARFF: it has no @data line.")
    header, body = text[: data_line.end()], text[data_line.end() :]
    # SciPy infers the quoting from the first row, but Weka quotes only the values that need it.
    first_row = ""
    if _SINGLE_QUOTED_FIELD.search(body):
        first_row = ", ".join(["'?'"] * header.lower().count("@attribute")) + "\n"
    try:
        records, _ = loadarff(io.StringIO(header + first_row + body, newline=None))
    except (ArffError, ValueError, IndexError, NotImplementedError, StopIteration) as error:
        cause = "a row has too few values" if isinstance(error, IndexError) else error
        raise DataError(
            f"Cannot read {path} as ARFF ({cause}). Sparse rows, string attributes and non-ASCII "
            "values are not supported: convert such a file to CSV."
        ) from None
    _reject_surplus_values(body, len(records.dtype.names or ()), header.count("\n") + 1, path)
    return np.asarray(records[1:] if first_row else records)


def _reject_surplus_values(body: str, attribute_count: int, first_line: int, path: str) -> None:
    """SciPy ignores the values after the last attribute, including instance weights."""
    for line_number, line in enumerate(_QUOTED_OR_COMMENT.sub("", body).split("\n"), first_line):
        if line.rstrip(", \t\r").count(",") >= attribute_count or line.rstrip().endswith("}"):
            raise DataError(
                t"Line {line_number} of {path} has more values than the {attribute_count} "
                t"attributes. If the last is an instance weight, declare it as an attribute, "
                t"without braces, and pass its name as {Hint('weights')}."
            )


def _convert_column(column: Array) -> pa.Array:
    if column.dtype.kind == "S":
        return pa.array(column.astype(str), mask=column == b"?")
    return pa.array(np.ascontiguousarray(column), from_pandas=True)
