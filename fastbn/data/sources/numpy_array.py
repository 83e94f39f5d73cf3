"""A 2-D or structured NumPy array."""

from collections.abc import Sequence

import numpy as np

from fastbn.arrays import Array
from fastbn.data.labels import Name
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.mapping import MappingSource
from fastbn.data.sources.memory import partition_columns
from fastbn.data.sources.partitioning import InMemoryRows
from fastbn.data.sources.protocol import Source
from fastbn.errors import DataError


class ArraySource(Source):
    is_repeatable = True

    def __init__(self, array: Array) -> None:
        self.array = np.asarray(array) if isinstance(array, np.matrix) else array

    def iter_partitions(self, schema: ScanSchema) -> InMemoryRows:
        array = self.array
        if fields := array.dtype.names:
            return MappingSource({name: array[name] for name in fields}).iter_partitions(schema)
        indices = schema.locate_columns(self._infer_header(schema))
        columns = {name: array[:, index] for name, index in indices.items()}
        return partition_columns(columns, schema, len(array))

    def _infer_header(self, schema: ScanSchema) -> Sequence[Name]:
        """The array may omit all the columns that are not read, or only the excluded ones."""
        order, shape = schema.array_order, self.array.shape
        if order is None:
            if len(shape) != 2:
                raise DataError(f"An array must have the shape (rows, columns), not {shape}.")
            return range(shape[1])
        if shape[1:] == (len(order),):
            return order
        for included in ({*schema.column_names}, {*order} - {*schema.excluded_columns}):
            header = [name for name in order if name in included]
            if shape[1:] == (len(header),):
                return header
        raise DataError(
            f"An array must have the shape (rows, {len(order)}), a column for each node "
            f"(in order), not {shape}."
        )
