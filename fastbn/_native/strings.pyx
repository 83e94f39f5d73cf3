"""A native table of distinct strings, and the kernels that encode arrays with one."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SetItem
from cpython.unicode cimport (
    PyUnicode_AsEncodedString, PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8, PyUnicode_Substring,
)
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcmp, memcpy, memset

from collections.abc import Sequence

import numpy as np

from .cpu import ACTIVE_INDEX

cdef extern from *:
    """
    static int isa;
    """
    int isa
    void prefetch "__builtin_prefetch"(const void *address) nogil

isa = ACTIVE_INDEX

cdef enum:
    # Below this row count, releasing and reacquiring the GIL costs more than it saves.
    MIN_NOGIL_ROWS = 16384
    MIN_NOGIL_BYTES = 1 << 18
    DECODED_LABELS = 128
    MAX_INT64_DIGITS = 18


def count_bytes(const uint8_t[::1] text, uint8_t byte):
    """Return the number of times that `byte` occurs in `text`."""
    cdef int64_t count, size = text.shape[0]
    cdef const char *start = <const char *>&text[0] if size else NULL
    if size < MIN_NOGIL_BYTES:
        return count_byte(start, size, byte)
    with nogil:
        count = count_byte(start, size, byte)
    return count


cdef tuple pack_strings(tuple labels):
    """Return the concatenated UTF-8 of `labels`, and the offsets of their starts and of the end."""
    cdef bytes owner = PyUnicode_AsEncodedString("".join(labels), "utf-8", "surrogatepass")
    cdef const uint8_t *text = owner
    cdef int64_t[::1] starts = np.zeros(len(labels) + 1, np.int64)
    cdef int64_t code, offset = 0
    for code in range(len(labels)):
        for _ in range(len(<str>labels[code])):
            offset += 1
            while text[offset] >> 6 == 0b10:  # UTF-8 continuation byte
                offset += 1
        starts[code + 1] = offset
    return owner, starts.base


def unpack_dictionary(bytes text, starts):
    """Return the dictionary of distinct packed strings. The kernel validates the offsets."""
    cdef StringDictionary dictionary = StringDictionary()
    cdef const int64_t[::1] offsets = starts
    cdef int64_t count = offsets.shape[0] - 1
    if offsets[count] != len(text):
        raise ValueError("starts must end with the length of text")
    if not dictionary.encode_packed(&offsets[0], text, np.empty(count, np.int32), MAX_LABELS):
        raise MemoryError
    if dictionary.table.count < count:
        raise ValueError("labels must be distinct")
    return dictionary


cdef class StringDictionary:
    """An immutable sequence of distinct strings in a native hash table, equal to their tuple.

    Their codes are their indices. It can be shared between threads. Only iteration, slicing and
    `labels` create a Python object for each string.
    """

    def __cinit__(self, tuple labels=()):
        cdef StringDictionary filled
        cdef int32_t code
        cdef encoder_t encoder = encoder_t(&self.table, MAX_LABELS, True, &code, 1)
        cdef bytes text
        if len(labels) > MAX_BYTE_LABELS:
            filled = unpack_dictionary(*pack_strings(labels))
            self.table, filled.table = filled.table, self.table
        elif not init_labels(&self.table):
            raise MemoryError
        else:  # Packing a few labels would take longer than inserting them.
            for label in labels:
                text = PyUnicode_AsEncodedString(label, "utf-8", "surrogatepass")
                if not encode_fixed_width(encoder, text, len(text), 0):
                    raise MemoryError
            if self.table.count < len(labels):
                raise ValueError("labels must be distinct")
        self.decoded = labels or None

    def __dealloc__(self):
        free_labels(&self.table)

    def __reduce__(self):
        cdef const int64_t *starts = self.table.starts
        text = self.table.texts[:starts[self.table.count]] if self.table.count else b""
        offsets = (<const char *>starts)[:(self.table.count + 1) * sizeof(int64_t)]
        return unpack_dictionary, (text, np.frombuffer(offsets, np.int64))

    def __len__(self):
        return self.table.count

    def __iter__(self):
        return iter(self.labels)

    def __getitem__(self, index):
        if isinstance(index, slice):
            return tuple([self.decode_label(code) for code in range(self.table.count)[index]])
        return self.decode_label(range(self.table.count)[index])

    def __contains__(self, label):
        return self.find_code(label) >= 0

    def __eq__(self, other):
        if isinstance(other, tuple):
            return len(other) == self.table.count and self.labels == other
        if not isinstance(other, StringDictionary):
            return NotImplemented
        cdef const label_table_t *table = &(<StringDictionary>other).table
        cdef int64_t count = table.count
        return count == self.table.count and not (count and (
            memcmp(table.starts, self.table.starts, (count + 1) * sizeof(int64_t))
            or memcmp(table.texts, self.table.texts, table.starts[count])
        ))

    def __hash__(self):
        return hash(self.labels)

    @property
    def labels(self):
        """The strings as a tuple."""
        if self.decoded is None:
            self.decoded = tuple([self.decode_label(code) for code in range(self.table.count)])
        return self.decoded

    def index(self, label):
        cdef int32_t code = self.find_code(label)
        if code < 0:
            raise ValueError(f"{label!r} is not in the dictionary")
        return code

    def count(self, label):
        return int(label in self)

    cpdef get_labels(self):
        """Return the labels that a kernel has inserted, or None if one is not UTF-8.

        They are a tuple if their codes fit in int8, and otherwise this dictionary.
        """
        if not self.is_utf8():
            return None
        return self if self.table.count > MAX_BYTE_LABELS else self.labels

    def merge_labels(self, StringDictionary other not None):
        """Return the union, which starts with these labels, and the codes in it of `other`."""
        codes = np.empty(other.table.count, np.int32)
        if self.encode_packed(other.table.starts, other.table.texts, codes, self.table.count):
            return self, codes
        cdef StringDictionary union = StringDictionary()
        with nogil:
            is_copied = copy_labels(&union.table, &self.table)
        if not (
            is_copied
            and union.encode_packed(other.table.starts, other.table.texts, codes, MAX_LABELS)
        ):
            raise MemoryError
        return union, codes

    def sort_labels(self, mask):
        """Return the labels that the boolean `mask` selects, sorted, and their codes."""
        if len(mask) != self.table.count:
            raise ValueError("mask must have one entry per label")
        order = np.flatnonzero(mask).astype(np.int32)
        cdef int32_t[::1] codes = order
        cdef int32_t count = codes.shape[0]
        if not count:
            return (), order
        if not sort_labels(&self.table, &codes[0], count):
            raise MemoryError
        return self.decode_labels(&codes[0], count), order

    def take_labels(self, const int32_t[::1] codes):
        """Return a dictionary of the labels that have the distinct `codes`."""
        cdef int64_t[::1] starts = np.zeros(codes.shape[0] + 1, np.int64)
        cdef const int64_t *start
        cdef int64_t index
        for index in range(codes.shape[0]):
            if not 0 <= codes[index] < self.table.count:
                raise IndexError(f"code {codes[index]} is out of range")
            start = self.table.starts + codes[index]
            starts[index + 1] = starts[index] + start[1] - start[0]
        cdef bytearray text = bytearray(starts[codes.shape[0]])
        for index in range(codes.shape[0]):
            memcpy(
                <char *>text + starts[index], self.table.texts + self.table.starts[codes[index]],
                starts[index + 1] - starts[index],
            )
        return unpack_dictionary(bytes(text), starts)

    def select_labels(self, bytes allowed, bytes required=None):
        """Return the labels that consist of `allowed` bytes, and contain one of `required`."""
        cdef uint8_t is_allowed[256]
        cdef uint8_t is_required[256]
        cdef const uint8_t *text = <const uint8_t *>self.table.texts
        cdef int32_t code
        cdef int64_t offset
        cdef uint8_t byte
        cdef bint has_required
        memset(is_allowed, 0, sizeof(is_allowed))
        memset(is_required, 0, sizeof(is_required))
        for byte in allowed:
            is_allowed[byte] = True
        for byte in required or b"":
            is_required[byte] = True
        cdef list selected = []
        for code in range(self.table.count):
            has_required = required is None
            for offset in range(self.table.starts[code], self.table.starts[code + 1]):
                if not is_allowed[text[offset]]:
                    break
                has_required |= is_required[text[offset]]
            else:
                if has_required:
                    selected.append(self.decode_label(code))
        return selected

    def parse_integers(self):
        """Return the labels as int64 if each is `str` of an integer up to 18 digits, else None."""
        cdef int64_t[::1] values = np.empty(self.table.count, np.int64)
        cdef const char *text = self.table.texts
        cdef int32_t code
        cdef int64_t start, stop, offset, value
        cdef bint is_negative
        for code in range(self.table.count):
            start, stop = self.table.starts[code], self.table.starts[code + 1]
            is_negative = start < stop and text[start] == ord("-")
            start += is_negative
            if not 0 < stop - start <= MAX_INT64_DIGITS:
                return None
            if text[start] == ord("0") and (is_negative or stop - start > 1):
                return None
            value = 0
            for offset in range(start, stop):
                if not ord("0") <= text[offset] <= ord("9"):
                    return None
                value = 10 * value + (text[offset] - ord("0"))
            values[code] = -value if is_negative else value
        return values.base

    cdef bint encode_packed(
        self, const int64_t *starts, const char *text, int32_t[::1] codes, int32_t limit
    ) noexcept:
        """Write the code of each packed string. An Arrow array is the kernel's fastest input."""
        cdef const void *buffers[3]
        buffers[0], buffers[1], buffers[2] = NULL, starts, text
        cdef int64_t count = codes.shape[0]
        cdef arrow_schema_t schema = arrow_schema_t(b"U", NULL)
        cdef arrow_array_t array = arrow_array_t(count, 0, 0, &buffers[0], NULL)
        return not count or encode_without_gil(
            encoder_t(&self.table, limit, True, &codes[0], count), &schema, &array
        )

    cdef int32_t find_code(self, label) except -2:
        """Return the code of `label`, or -1."""
        if not isinstance(label, str):
            return -1
        cdef bytes text = PyUnicode_AsEncodedString(label, "utf-8", "surrogatepass")
        cdef int32_t code
        cdef encoder_t encoder = encoder_t(&self.table, self.table.count, True, &code, 1)
        return code if encode_fixed_width(encoder, text, len(text), 0) else -1

    cdef str decode_label(self, int32_t code):
        if self.decoded is not None:
            return <str>self.decoded[code]
        cdef const int64_t *start = self.table.starts + code
        return PyUnicode_DecodeUTF8(
            self.table.texts + start[0], start[1] - start[0], "surrogatepass"
        )

    cdef tuple decode_labels(self, const int32_t *codes, int32_t count):
        """Return the labels of `codes`. Slicing ASCII text is faster than decoding each label."""
        cdef const int64_t *starts = self.table.starts
        cdef int64_t size = starts[self.table.count]
        cdef int64_t bounds[2 * DECODED_LABELS]
        cdef int32_t index, first = 0, batch_count
        cdef tuple labels = PyTuple_New(count)
        text = PyUnicode_DecodeUTF8(self.table.texts, size, "surrogatepass")
        cdef bint is_sliced = self.decoded is None and len(text) == size
        cdef const char *characters = (
            PyUnicode_AsUTF8AndSize(text, NULL) if is_sliced else self.table.texts
        )
        while first < count:
            batch_count = min(count - first, DECODED_LABELS)
            # The cache misses overlap in this loop, which has no calls.
            for index in range(batch_count):
                memcpy(bounds + 2 * index, starts + codes[first + index], 2 * sizeof(int64_t))
                prefetch(characters + bounds[2 * index])
            for index in range(batch_count):
                if is_sliced:
                    label = PyUnicode_Substring(text, bounds[2 * index], bounds[2 * index + 1])
                else:
                    label = self.decode_label(codes[first + index])
                Py_INCREF(label)  # The tuple takes this reference.
                PyTuple_SetItem(labels, first + index, label)
            first += batch_count
        return labels

    cdef bint is_utf8(self) except -1:
        """Each label is valid if their concatenation is, and none starts inside a character."""
        cdef const int64_t *starts = self.table.starts
        cdef const uint8_t *text = <const uint8_t *>self.table.texts
        cdef int64_t size = starts[self.table.count]
        cdef int32_t code
        try:
            if not size or len(PyUnicode_DecodeUTF8(self.table.texts, size, NULL)) == size:
                return True
        except UnicodeDecodeError:
            return False
        for code in range(self.table.count):
            if starts[code] < size and text[starts[code]] >> 6 == 0b10:
                return False
        return True


Sequence.register(StringDictionary)


cdef bint encode_string_array(
    encoder_t encoder, const arrow_schema_t *schema, const arrow_array_t *array
) noexcept nogil:
    return encode_array(encoder, schema, array)


cdef bint encode_without_gil(
    encoder_t encoder, arrow_schema_t *schema, arrow_array_t *array
) noexcept:
    if encoder.row_count < MIN_NOGIL_ROWS:
        return encode_array(encoder, schema, array)
    with nogil:
        return encode_array(encoder, schema, array)


cdef int encode_fields(field_encoder_t *fields, int32_t count, data) except -1:
    """Run `encode_stream` on the Arrow stream that `data` exports."""
    capsule = data.__arrow_c_stream__()
    stream = <arrow_stream_t *>PyCapsule_GetPointer(capsule, "arrow_array_stream")
    if count and count * fields.encoder.row_count < MIN_NOGIL_ROWS:
        encode_stream(fields, count, stream)
        return 0
    with nogil:
        encode_stream(fields, count, stream)
    return 0


cdef bint encode_padded_items(
    encoder_t encoder, const char *items, int64_t width, int64_t stride
) noexcept:
    with nogil:
        return encode_fixed_width(encoder, items, width, stride)
