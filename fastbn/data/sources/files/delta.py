"""The data files of a local Delta Lake table's current version, as deltalake lists them."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import pyarrow as pa

from fastbn.data.sources.files.file import File, wrap_read_errors
from fastbn.data.sources.files.hive import STORED_NAME_KEY
from fastbn.data.sources.files.uris import redact_message, redact_uri
from fastbn.errors import DataError, format_values

if TYPE_CHECKING:
    from deltalake import DeltaTable

SUPPORTED_FEATURES = frozenset(
    {
        "columnMapping",
        "deletionVectors",
        "timestampNtz",
        "typeWidening",
        "v2Checkpoint",
        "vacuumProtocolCheck",
        "variantType",
    }
)


def list_delta_files(root: str) -> list[File]:
    """Return the current files, with their partition values, schema and deleted rows."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise DataError(
            f"{root} is a Delta Lake table. Reading it requires deltalake: "
            "pip install 'fastbn[delta]'."
        ) from None
    try:
        with wrap_read_errors(f"the Delta Lake table {root}"):
            return _list_files(DeltaTable(root), root)
    except DeltaError as error:
        cause = redact_message(" ".join(str(error).split()))
        raise DataError(f"Cannot read the Delta Lake table {root} ({cause}).") from None


def _list_files(table: DeltaTable, root: str) -> list[File]:
    schema = _get_schema(table, root)
    actions = pa.table(table.get_add_actions())
    row_masks = {}
    if "deletion_vector" in actions.column_names:
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
            for uri, mask in zip(batch["filepath"], batch["selection_vector"], strict=True):
                row_masks[_resolve_path(root, uri.as_py())] = mask.values
    files = []
    for index, uri in enumerate(actions["path"].to_pylist()):
        path = _resolve_path(root, uri)
        keys = dict(actions["partition"][index]) if "partition" in actions.column_names else {}
        file = File.from_path(path)
        row_mask = row_masks.pop(path, None)
        files.append(replace(file, keys=keys, schema=schema, row_mask=row_mask, table_root=root))
    if row_masks:
        raise _build_unsupported_error(root, f"deletion vectors for {format_values(row_masks)}")
    return files


def _get_schema(table: DeltaTable, root: str) -> pa.Schema:
    """Return the table's schema, in which each mapped column has its name in the files."""
    features = {name.removesuffix("-preview") for name in table.protocol().reader_features or ()}
    if unsupported := features - SUPPORTED_FEATURES:
        raise _build_unsupported_error(
            root, f"the reader features {format_values(sorted(unsupported))}"
        )
    schema = pa.schema(table.schema().to_arrow())
    mode = table.metadata().configuration.get("delta.columnMapping.mode", "none")
    if mode == "none":
        return schema
    if mode != "name":
        raise _build_unsupported_error(root, f"column mapping by {mode}")
    return pa.schema(
        field.with_metadata({STORED_NAME_KEY: field.metadata[b"delta.columnMapping.physicalName"]})
        for field in schema
    )


def _resolve_path(root: str, uri: str) -> str:
    """Return the local path of a URI in the log, which is absolute or relative to `root`."""
    from urllib.request import url2pathname

    scheme = urlsplit(uri).scheme
    if scheme not in ("", "file"):
        raise _build_unsupported_error(root, f"the remote file {redact_uri(uri)}")
    return os.path.normpath(os.path.join(root, url2pathname(uri, require_scheme=bool(scheme))))


def _build_unsupported_error(root: str, feature: str) -> DataError:
    return DataError(
        f"The Delta Lake table {root} uses {feature}, which fastbn cannot read from its files. "
        "Pass deltalake.DeltaTable(path).scan() or a Spark DataFrame as the data."
    )
