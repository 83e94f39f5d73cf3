"""Exports of Arrow data, whose chunks a kernel can read without the GIL."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t

import sys


cdef class SchemaExport:
    """What is derived from a pyarrow schema. Comparing two schemas is far cheaper."""

    cdef object schema, capsule
    cdef tuple names


cdef SchemaExport last_export = None


cdef SchemaExport get_schema_export(schema):
    global last_export
    cdef SchemaExport export = last_export
    if export is None or not schema.equals(export.schema, True):
        export = SchemaExport()
        export.schema = schema
        last_export = export
    return export


def get_field_names(schema):
    """Return the names of the fields of a pyarrow `schema`."""
    cdef SchemaExport export = get_schema_export(schema)
    if export.names is None:
        export.names = tuple(schema.names)
    return export.names


cdef object export_schema(schema):
    """Return the capsule of `schema`, which several exports share and only read."""
    cdef SchemaExport export = get_schema_export(schema)
    if export.capsule is None:
        export.capsule = schema.__arrow_c_schema__()
    return export.capsule


cdef class ArrowInput:
    """An export of an Arrow array, chunked array, record batch or table, which is read once."""

    def __init__(self, data):
        cdef ArrowArray batch
        cdef ArrowArray *chunk = &batch
        if type(data) is getattr(sys.modules.get("pyarrow"), "RecordBatch", None) and data.is_cpu:
            self.owner = export_schema(data.schema)
            data._export_to_c(<size_t>chunk)
        elif hasattr(data, "__arrow_c_array__"):
            self.owner, array = data.__arrow_c_array__()
            chunk = <ArrowArray *>PyCapsule_GetPointer(array, "arrow_array")
        else:
            self.owner = data.__arrow_c_stream__()
            stream = <ArrowArrayStream *>PyCapsule_GetPointer(self.owner, "arrow_array_stream")
            if not stream.get_schema(stream, &self.stream_schema):
                self.arrow.stream, self.schema = stream, &self.stream_schema
            return
        if not append_chunk(&self.arrow, chunk):
            raise MemoryError
        self.schema = <ArrowSchema *>PyCapsule_GetPointer(self.owner, "arrow_schema")

    def __dealloc__(self):
        release_chunks(&self.arrow)
        if self.schema == &self.stream_schema:
            self.stream_schema.release(&self.stream_schema)


def read_chunks(list streams, int64_t min_row_count):
    """Return the row count and the next chunks of each of `streams`, up to `min_row_count` rows.

    The last chunks may end later. The row count is None unless they all end at the same row.
    """
    cdef Py_ssize_t index, count = len(streams)
    cdef list results = [ArrowInput.__new__(ArrowInput) for _ in range(count)]
    cdef bytearray pointers = bytearray(2 * count * sizeof(void *))
    cdef arrow_input_t **sources = <arrow_input_t **><char *>pointers
    cdef arrow_input_t **targets = sources + count
    cdef ArrowInput stream, result
    cdef bint is_aligned = count > 0
    for index in range(count):
        stream, result = <ArrowInput?>streams[index], results[index]
        result.schema, result.owner = stream.schema, stream
        sources[index], targets[index] = &stream.arrow, &result.arrow
    with nogil:
        for index in range(count):
            if not (
                sources[index].stream != NULL
                and append_chunks(targets[index], sources[index].stream, min_row_count)
                and targets[index].row_count == targets[0].row_count
            ):
                is_aligned = False
                break
    return targets[0].row_count if is_aligned else None, results
