"""The columns to read from the data, and their roles."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from string.templatelib import Template
from typing import Any, Literal, NamedTuple

from fastbn._native.pipeline import ColumnPlan
from fastbn.data.batch import Codes
from fastbn.data.domain import Domain
from fastbn.data.labels import Name
from fastbn.data.levels import Levels
from fastbn.data.types import Column, ColumnOption, Data
from fastbn.errors import DataError, Expression, Hint, format_values, suggest_names

type UnknownPolicy = Literal["error", "missing"]

MAX_CACHED_VARIANTS = 64


@dataclass(frozen=True)
class Coded:
    """Data whose integer columns are indices in the declared states, with -1 for a missing value.

    Parameters
    ----------
    data : Data
        The rows, in any form that `summarize` accepts.
    """

    data: Data


class _ScanFields(NamedTuple):
    discrete: Mapping[Name, Domain | None]
    """With a domain, a column's codes are indices in it. Without, each batch has its own levels."""
    continuous: tuple[Name, ...] = ()
    array_order: tuple[Name, ...] | None = None
    """The columns of a 2-D array. If None, the names are column indices."""
    weights: Name | None = None
    indicator_columns: Mapping[Name, Domain] = {}
    """Per-row flags, such as interventions. `unknown_as_missing` and `coded` never apply."""
    unknown_as_missing: Collection[Name] = ()
    """Columns in which a value outside the domain is missing, not an error."""
    unobservable_columns: Collection[Name] = ()
    """Columns that the caller can omit with its option `unobserved`."""
    excluded_columns: Collection[Name] = ()
    """Columns that are all missing, even if the data has them. A 2-D array may omit them."""
    passthrough_columns: tuple[Name, ...] = ()
    """Further columns that blocks contain, in the source's types."""
    sequence: Name | None = None
    """The passthrough column of ids, in which a CSV file's `NA` is ambiguous."""
    time: Name | None = None
    """The passthrough column that orders the rows, in which a CSV file may have decimal commas."""
    external_columns: Mapping[Name, Column] = {}
    """Columns that the caller passed as arrays, in addition to the data."""
    coded: bool = False
    is_positional: bool = False
    """Whether row indices matter, so that `,,,` in a CSV file is a row and not a blank line."""
    get_thread_count: Callable[[], int] | None = None
    """Set only if the result does not depend on the partition boundaries."""
    optional_columns: Collection[Name] = ()
    """Columns that are all missing in a file or frame that lacks them but has another column."""
    threads: int | None = 1
    """The caller's limit, for a library's own threads. It must not affect any boundary."""
    group: Name | None = None
    """The discrete column of `group_by`. No sequence continues from one group in another."""
    uncoded_columns: Collection[Name] = ()
    """Discrete columns whose integers are labels, even if `coded`."""


class ScanSchema(_ScanFields):
    """It caches what its fields determine, so the passes over one structure share that work."""

    def __getstate__(self) -> None:
        """Omit the caches from pickles and copies."""

    @cached_property
    def column_plan(self) -> ColumnPlan[Levels]:
        """The native encoder of the discrete and continuous columns."""
        coded_columns = {*self.discrete} - {*self.uncoded_columns} if self.coded else ()
        return ColumnPlan(self.discrete, self.continuous, coded_columns, Codes, Levels)

    @cached_property
    def column_names(self) -> tuple[Name, ...]:
        """The columns to read from the data."""
        weights = () if self.weights is None else (self.weights,)
        names = dict.fromkeys(
            (
                *self.discrete,
                *self.continuous,
                *weights,
                *self.indicator_columns,
                *self.passthrough_columns,
            )
        )
        for name in (*self.external_columns, *self.excluded_columns):
            names.pop(name, None)
        return tuple(names)

    def with_settings(self, **fields: Any) -> ScanSchema:
        """Return `_replace(**fields)`, which is cached. The values must be small and hashable."""
        key = (*fields.items(),)
        if (schema := self._variants.get(key)) is None:
            schema = self._store_variant(key, self._replace(**fields))
        return schema

    def without_columns(self, names: frozenset[Name]) -> ScanSchema:
        """Return a schema without those discrete and continuous columns. It is cached."""
        if (schema := self._variants.get(names)) is None:
            schema = self._replace(
                discrete={name: x for name, x in self.discrete.items() if name not in names},
                continuous=tuple([name for name in self.continuous if name not in names]),
            )
            self._store_variant(names, schema)
        return schema

    def with_column(self, role: str, column: ColumnOption) -> tuple[ScanSchema, Name]:
        """Return a schema that can read `column`, a name or an array, and its name there."""
        if isinstance(column, str | int):
            return self, column
        if not hasattr(column, "__len__") or getattr(column, "ndim", 1) != 1:
            raise DataError(
                f"{role} must be a column's name, or an array with a value for each row."
            )
        name = f"<{role}>"
        external_columns = {**self.external_columns, name: column}
        return self._replace(external_columns=external_columns, is_positional=True), name

    def with_sequences(
        self, sequence: ColumnOption | None, time: ColumnOption | None
    ) -> ScanSchema:
        """Return a schema that also reads the columns of the sequence ids and the times."""
        schema = self
        if sequence is not None:
            schema, sequence = schema.with_column("sequence", sequence)
        if time is not None:
            schema, time = schema.with_column("time", time)
        sequence = self.group if sequence is None else sequence
        names = [name for name in dict.fromkeys((sequence, time, self.group)) if name is not None]
        return schema._replace(
            passthrough_columns=(*schema.passthrough_columns, *names),
            is_positional=schema.is_positional or not names,
            sequence=sequence,
            time=time,
        )

    def locate_columns(
        self, header: Sequence[object], source_name: str | None = None
    ) -> dict[Name, int]:
        """Return the index in `header` of each column to read."""
        key = tuple(header)
        if (indices := self._last_header.get(key)) is None:
            indices = self._match_header(header, source_name)
            self._last_header = {key: indices}
        return indices.copy()

    def select_columns[Key, Value](
        self, columns: Mapping[Key, Value], source_name: str | None = None
    ) -> dict[Name, Value]:
        """Return the columns to read. No other value of `columns` is accessed."""
        keys = list(columns)
        indices = self.locate_columns(keys, source_name)
        return {name: columns[keys[index]] for name, index in indices.items()}

    @cached_property
    def _variants(self) -> dict[object, ScanSchema]:
        return {}

    @cached_property
    def _last_header(self) -> dict[object, dict[Name, int]]:
        return {}

    def _store_variant(self, key: object, schema: ScanSchema) -> ScanSchema:
        if len(self._variants) >= MAX_CACHED_VARIANTS:
            self._variants.clear()
        self._variants[key] = schema
        return schema

    def _match_header(self, header: Sequence[object], source_name: str | None) -> dict[Name, int]:
        header_indices = {name: index for index, name in enumerate(header)}
        counts = Counter(header) if len(header_indices) < len(header) else {}
        location = f" in {source_name}" if source_name else ""
        names = self.column_names
        indices = {}
        for name in names:
            key = name if name in header_indices else str(name)
            if key not in header_indices:
                continue
            if counts and counts[key] > 1:
                raise DataError(f"Column {name!r} appears {counts[key]} times{location}; keep one.")
            indices[name] = header_indices[key]
        if len(indices) < len(names):
            absent_names = [name for name in names if name not in indices]
            for name in absent_names:
                if not (indices and name in self.optional_columns):
                    raise DataError(
                        t"There is no column {name!r}{location}. {suggest_names(name, header)}"
                        + self._suggest_unobserved(name, absent_names)
                    )
        return indices

    def _suggest_unobserved(self, name: Name, absent_names: Collection[Name]) -> Template:
        if name not in self.unobservable_columns:
            return t""
        names = [column for column in self.unobservable_columns if column in absent_names]
        hint = Hint("unobserved", Expression("[...]"))
        return t" To treat {format_values(names)} as unobserved, pass {hint}."
