"""The properties of a CSV file that depend on its values.

Each is a function of the file alone, so it is the same for every chunk and thread. It is computed
when a chunk first needs it: from the first rows if they are conclusive, else in a separate pass.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from threading import RLock

from fastbn.data.labels import Name
from fastbn.data.options import Csv
from fastbn.data.schema import ScanSchema
from fastbn.data.sources.files.csv.chunks import Chunk
from fastbn.data.sources.files.csv.header import LAYOUT_ROWS, SAMPLE_ROWS, Layout
from fastbn.data.sources.files.csv.numbers import (
    OTHER_SEPARATOR,
    ColumnProfile,
    NumberFormat,
    find_evident_decimal,
)
from fastbn.data.sources.files.csv.tables import read_binary_table


def get_numeric_columns(layout: Layout, schema: ScanSchema) -> dict[Name, int]:
    """Return the index of each column that must contain numbers or, if it is binned, may."""
    textual = {*schema.discrete, *schema.indicator_columns, *schema.passthrough_columns}
    textual -= {*schema.continuous, *list_binned_columns(schema)}
    return {name: index for name, index in layout.selection.stored.items() if name not in textual}


def list_binned_columns(schema: ScanSchema) -> list[Name]:
    """Return the binned columns that can be parsed as float64 with no loss."""
    return [
        name
        for name, domain in schema.discrete.items()
        if domain and domain.binning and not (domain.binning.has_integer_edges or schema.coded)
    ]


class Dialect:
    def __init__(
        self,
        sample: memoryview,
        layout: Layout,
        schema: ScanSchema,
        options: Csv,
        reread_chunks: Callable[[], Iterable[Chunk]],
    ) -> None:
        """`sample` is the text that follows the header."""
        self.layout = layout
        self._sample, self._schema, self._options = sample, schema, options
        self._reread_chunks = reread_chunks
        self._numeric_indices = [*get_numeric_columns(layout, schema).values()]
        self._lock = RLock()
        self._sample_profiles: dict[int, ColumnProfile] = {}
        self._file_profiles: dict[int, ColumnProfile] | None = None
        self.known_number_format = self._find_initial_format()
        """The number format, or None until `resolve_number_format` has determined it."""

    def resolve_number_format(self) -> NumberFormat:
        with self._lock:
            self.known_number_format = self.known_number_format or self._detect_number_format()
            return self.known_number_format

    def profile_sample(self, index: int) -> ColumnProfile:
        """Return the profile of a column in the first SAMPLE_ROWS rows."""
        with self._lock:
            if index not in self._sample_profiles:
                profile = self._sample_profiles[index] = ColumnProfile()
                fields = (row[index] for row in self._sample_rows)
                profile.add_fields(fields, self._options.missing or ())
            return self._sample_profiles[index]

    def is_numeric_or_boolean(self, index: int) -> bool:
        """Return whether a discrete column has values in the file, none of which is text."""
        if self.profile_sample(index).is_text:
            return False
        with self._lock:
            if self._file_profiles is None:
                stored = self.layout.selection.stored
                indices = [stored[name] for name in self._schema.discrete if name in stored]
                *_, self._file_profiles = self._scan_columns(indices)
            profile = self._file_profiles[index]
        return bool(profile.value_types) and not profile.is_text

    @cached_property
    def _sample_rows(self) -> list[list[str]]:
        return [*islice(self._iter_sample_rows(), SAMPLE_ROWS)]

    def _iter_sample_rows(self) -> Iterator[list[str]]:
        rows = self.layout.syntax.iter_rows(self._sample)
        return (row.fields for row in rows if len(row.fields) == self.layout.width)

    def _find_initial_format(self) -> NumberFormat | None:
        thousands = self._options.thousands
        if decimal := self._options.decimal or OTHER_SEPARATOR.get(thousands or ""):
            return NumberFormat.from_decimal(decimal, thousands)
        for row in islice(self._iter_sample_rows(), LAYOUT_ROWS if self._numeric_indices else 0):
            for index in self._numeric_indices:
                if decimal := find_evident_decimal(row[index]):
                    return NumberFormat.from_decimal(decimal, thousands)
        return None

    def _detect_number_format(self) -> NumberFormat:
        """The columns that must be numeric decide. If they cannot, the other numeric ones do."""
        syntax, thousands = self.layout.syntax, self._options.thousands
        profiles = {index: self.profile_sample(index) for index in range(self.layout.width)}
        decimal = self._find_required_decimal(profiles) or self._find_other_decimal(profiles)
        # Between commas, a decimal comma needs quotes.
        if not decimal and (
            syntax.delimiter != ","
            or any(syntax.has_quotes(chunk.text) for chunk in self._reread_chunks())
        ):
            for profiles in self._scan_columns(range(self.layout.width)):
                if decimal := self._find_required_decimal(profiles):
                    break
            decimal = decimal or self._find_other_decimal(profiles)
        if decimal:
            return NumberFormat.from_decimal(decimal, thousands)
        if syntax.delimiter == ";":
            return NumberFormat.without_evidence(",", thousands)
        # A writer that pads 1.2 to 1.200 would pad 800 too, so the two together are ambiguous.
        has_mixed_column = any(
            profiles[index].value_types >= {"integer", "ambiguous"}
            for index in self.layout.selection.stored.values()
            if index in profiles
        )
        has_commas = _find_decimals(profiles.values()) == {","}
        is_ambiguous = syntax.delimiter != "," and (has_mixed_column or has_commas)
        return NumberFormat.without_evidence("" if is_ambiguous else ".", thousands)

    def _find_required_decimal(self, profiles: Mapping[int, ColumnProfile]) -> str | None:
        """If these columns use both separators, parsing fails whichever one is returned."""
        required = (profiles[index] for index in self._numeric_indices if index in profiles)
        return min((decimal for profile in required for decimal in profile.decimals), default=None)

    def _find_other_decimal(self, profiles: Mapping[int, ColumnProfile]) -> str | None:
        """Return the separator that all numeric columns agree on, if it is reliable evidence."""
        decimals = _find_decimals(profiles.values())
        if decimals == {","} and self.layout.syntax.delimiter != ";":
            # `1,2` may be a list, except in the time column.
            stored = self.layout.selection.stored
            times = (stored[name] for name in stored if name == self._schema.time)
            decimals = _find_decimals(profiles[index] for index in times if index in profiles)
        return decimals.pop() if len(decimals) == 1 else None

    def _scan_columns(self, indices: Collection[int]) -> Iterator[dict[int, ColumnProfile]]:
        """Yield the cumulative profiles after each chunk, for the columns that may be numeric."""
        profiles = {i: ColumnProfile() for i in indices if not self.profile_sample(i).is_text}
        for chunk in self._reread_chunks():
            table = read_binary_table(chunk, profiles, self._options)
            for profile, column in zip(profiles.values(), table.columns, strict=False):
                if not profile.is_text:
                    fields = (x.decode(errors="replace") for x in column.unique().to_pylist())
                    profile.add_fields(fields, self._options.missing or ())
            yield profiles


def _find_decimals(profiles: Iterable[ColumnProfile]) -> set[str]:
    return {decimal for profile in profiles if profile.is_numeric for decimal in profile.decimals}
