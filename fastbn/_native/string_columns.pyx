"""Encodes string columns as integer codes.

Each encoding function returns the codes, with -1 for a null, and the labels in order of first
appearance; or None if the column's type is unsupported. The codes are written to `output_buffer`,
one byte per row, unless the number of labels requires int32. That many labels of an Arrow column
stay in a `StringDictionary`, and become Python strings only on demand.
"""

from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from .strings cimport (
    MAX_BYTE_LABELS, MAX_LABELS, StringDictionary, arrow_array_t, arrow_schema_t, encode_fields,
    encode_padded_items, encode_without_gil, encoder_t, field_encoder_t, label_table_t,
)

import numpy as np

cdef enum:
    CACHE_BITS = 10

ctypedef int (*encode_function_t)(encoder_t encoder, object column) except -1


cdef class TableEncoder:
    """Encodes string fields of successive Arrow tables, in one call for each, to one byte per row.

    The field at `indices[i]` is written to `codes[i]`, with the labels of `declared[i]`, or else
    with those that occur. It fails if it has another type or another label, or over 127 labels.
    """

    cdef field_encoder_t *fields
    cdef list dictionaries
    cdef int8_t[:, ::1] codes
    cdef readonly list labels
    """For each field, the labels of the tables before the one in which it failed."""
    cdef readonly int64_t row_count

    def __cinit__(self, list indices, list declared, int8_t[:, ::1] codes not None):
        cdef StringDictionary dictionary
        cdef field_encoder_t *field
        cdef Py_ssize_t index
        if not len(indices) == len(declared) == codes.shape[0] or min(indices, default=0) < 0:
            raise ValueError("each row of codes needs a field index and an entry of declared")
        self.fields = <field_encoder_t *>calloc(len(indices) + 1, sizeof(field_encoder_t))
        if not self.fields:
            raise MemoryError
        self.codes, self.dictionaries, self.labels = codes, [], []
        for index in range(len(indices)):
            field, is_declared = &self.fields[index], declared[index] is not None
            dictionary = declared[index] if is_declared else StringDictionary()
            field.index, field.encoder.labels = indices[index], &dictionary.table
            field.encoder.limit = dictionary.table.count if is_declared else MAX_BYTE_LABELS
            field.has_failed = field.encoder.limit > MAX_BYTE_LABELS
            self.dictionaries.append(dictionary)
            self.labels.append(dictionary.labels if is_declared else ())

    def __dealloc__(self):
        free(self.fields)

    def append_table(self, table, int64_t row_count):
        """Encode an Arrow stream of record batches. Return the positions of all the failed fields.

        Every field fails if the stream has an error, or another number of rows than `row_count`.
        """
        cdef int32_t index, count = len(self.labels)
        cdef field_encoder_t *field
        cdef StringDictionary dictionary
        if not 0 <= row_count <= self.codes.shape[1] - self.row_count:
            raise ValueError("the tables have more rows than codes has columns")
        for index in range(count):
            self.fields[index].encoder.codes = &self.codes[index, 0] + self.row_count
            self.fields[index].encoder.row_count = row_count
        encode_fields(self.fields, count, table)
        self.row_count += row_count
        cdef list failed = []
        for index in range(count):
            field, dictionary = &self.fields[index], self.dictionaries[index]
            if not field.has_failed and dictionary.table.count > len(<tuple>self.labels[index]):
                field.has_failed = not dictionary.is_utf8()
                if not field.has_failed:
                    self.labels[index] = dictionary[:]
            if field.has_failed:
                failed.append(index)
        return failed


def encode_arrow_strings(column, output_buffer, StringDictionary declared=None):
    """Encode an Arrow array or chunked array of strings or UTF-8 bytes, plain or
    dictionary-encoded.

    If `declared` contains all its labels, the result uses the labels of `declared`.
    """
    cdef int32_t count
    if declared is not None:
        count = declared.table.count
        codes = output_buffer if count <= MAX_BYTE_LABELS else np.empty(len(column), np.int32)
        if encode_arrow(make_encoder(&declared.table, count, codes, len(column)), column):
            return codes, declared.labels
    cdef StringDictionary dictionary = StringDictionary()
    codes = encode_column(encode_arrow, column, output_buffer, dictionary)
    labels = None if codes is None else dictionary.get_labels()
    return None if labels is None else (codes, labels)


def encode_padded_strings(column, output_buffer):
    """Encode a NumPy array of `str_` or of UTF-8 `bytes_`."""
    dtype_kind = column.dtype.kind
    if dtype_kind not in "SU" or not column.dtype.isnative or column.ndim != 1:
        return None
    cdef StringDictionary dictionary = StringDictionary()
    codes = encode_column(encode_padded, column, output_buffer, dictionary)
    if codes is None:
        return None
    cdef const int64_t *starts = dictionary.table.starts
    cdef const char *encoding = "utf-8"
    if dtype_kind == "U":
        encoding = "utf-32-le"
    try:
        return codes, tuple([
            dictionary.table.texts[starts[code]:starts[code + 1]].decode(encoding).rstrip("\0")
            for code in range(dictionary.table.count)
        ])
    except UnicodeDecodeError:
        return None


def encode_object_strings(column, output_buffer):
    """Encode a NumPy array of objects that are each a `str`, None or a float NaN."""
    cdef dict positions = {}
    if column.dtype.kind != "O" or column.ndim != 1:
        return None
    if encode_objects(
        make_encoder(NULL, MAX_BYTE_LABELS, output_buffer, len(column)), column, positions
    ):
        return output_buffer, tuple(positions)
    if len(positions) == MAX_BYTE_LABELS:
        codes = np.empty(len(column), np.int32)
        if encode_objects(make_encoder(NULL, MAX_LABELS, codes, len(column)), column, positions):
            return codes, tuple(positions)
    return None


cdef encode_column(encode_function_t encode, column, codes, StringDictionary dictionary):
    """Return the codes in `dictionary`, which gains the new labels, or None."""
    if encode(make_encoder(&dictionary.table, MAX_BYTE_LABELS, codes, len(column)), column):
        return codes
    if dictionary.table.count < MAX_BYTE_LABELS:
        return None
    codes = np.empty(len(column), np.int32)
    if encode(make_encoder(&dictionary.table, MAX_LABELS, codes, len(column)), column):
        return codes
    return None


cdef encoder_t make_encoder(
    label_table_t *labels, int32_t limit, codes, int64_t row_count
) except *:
    cdef Py_buffer view
    cdef bint is_int32 = limit > MAX_BYTE_LABELS
    PyObject_GetBuffer(codes, &view, PyBUF_WRITABLE)
    cdef encoder_t encoder = encoder_t(labels, limit, is_int32, view.buf, row_count)
    cdef bint is_valid = (
        view.itemsize == (4 if is_int32 else 1) and view.len == row_count * view.itemsize
    )
    PyBuffer_Release(&view)
    if not is_valid:
        raise ValueError("output_buffer must have one byte per row")
    return encoder


cdef int encode_arrow(encoder_t encoder, column) except -1:
    cdef arrow_schema_t *schema
    cdef arrow_array_t *array
    if hasattr(column, "__arrow_c_array__"):
        capsules = column.__arrow_c_array__()
        schema = <arrow_schema_t *>PyCapsule_GetPointer(capsules[0], "arrow_schema")
        array = <arrow_array_t *>PyCapsule_GetPointer(capsules[1], "arrow_array")
        return encode_without_gil(encoder, schema, array)
    cdef field_encoder_t field = field_encoder_t(encoder, -1, False)
    encode_fields(&field, 1, column)
    return not field.has_failed


cdef int encode_padded(encoder_t encoder, column) except -1:
    cdef Py_buffer view
    PyObject_GetBuffer(column, &view, PyBUF_STRIDES)
    succeeded = encode_padded_items(encoder, <const char *>view.buf, view.itemsize, view.strides[0])
    PyBuffer_Release(&view)
    return succeeded


cdef int encode_objects(encoder_t encoder, column, dict positions) except -1:
    """Object columns usually repeat a few objects, so codes are cached by object address."""
    cdef PyObject *cached_objects[1 << CACHE_BITS]
    cdef int32_t cached_codes[1 << CACHE_BITS]
    cdef PyObject *item
    cdef Py_buffer view
    cdef uint64_t slot
    cdef int64_t row
    memset(cached_objects, 0, sizeof(cached_objects))
    PyObject_GetBuffer(column, &view, PyBUF_STRIDES)
    try:
        for row in range(encoder.row_count):
            memcpy(&item, <char *>view.buf + row * view.strides[0], sizeof(item))
            if item == NULL:
                return False
            slot = <uintptr_t>item * 0x9e3779b97f4a7c15ULL >> (64 - CACHE_BITS)
            if cached_objects[slot] != item:
                value = <object>item
                if type(value) is str:
                    code = positions.get(value)
                    if code is None:
                        if len(positions) == encoder.limit:
                            return False
                        code = positions[value] = len(positions)
                elif value is None or (type(value) is float and <double>value != <double>value):
                    code = -1
                else:
                    return False
                cached_objects[slot], cached_codes[slot] = item, code
            if encoder.is_int32:
                (<int32_t *>encoder.codes)[row] = cached_codes[slot]
            else:
                (<int8_t *>encoder.codes)[row] = <int8_t>cached_codes[slot]
    finally:
        PyBuffer_Release(&view)
    return True
