"""Identifying the inputs of a pass, and omitting those that are already counted."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from io import IOBase
from itertools import chain
from threading import Event
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from fastbn.data.options import Csv, ScanOptions
from fastbn.data.schema import Coded
from fastbn.data.sources.files import digests
from fastbn.data.sources.files.file import File
from fastbn.data.sources.files.inputs import filter_input_files
from fastbn.data.sources.files.paths import find_files, is_path
from fastbn.data.sources.opening import is_in_memory
from fastbn.data.sources.registry import find_source_factory
from fastbn.errors import DataError, Hint
from fastbn.model.inputs import DIGEST_WIDTH, UNIDENTIFIED_INPUTS, InputDigest, Inputs
from fastbn.model.statistics import Statistics
from fastbn.model.stored_options import COLUMN_OPTIONS, StoredOptions, list_option_columns

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from fastbn.data.labels import Name
    from fastbn.data.types import Data

MAX_INLINE_FIRST_FILE_BYTES = 2**21
"""A single file of this size is digested in less time than it takes to start a thread."""


def identify_batch(batch_id: object) -> Inputs:
    """Return the one input that `batch_id` names."""
    if not str(batch_id).strip():
        raise ValueError(f"batch_id must not be empty, but it is {batch_id!r}.")
    digest, name = digests.hash_text(f"batch\0{batch_id}"), f"batch {batch_id}"
    rows = np.array([InputDigest(digest, digest, 0, digest, 0, 0, 0)], np.uint64)
    return Inputs(rows, {digest: name}, has_unidentified_rows=False, counted=(name,))


def identify_file(file: File) -> Inputs:
    """Digest `file`, and raise `DataError` if it has changed since it was listed."""
    with InputTracker((), cast("Data", file), ScanOptions()) as tracker:
        inputs = tracker.collect_inputs()
    file.validate_unchanged()
    return inputs


class InputTracker:
    """A context in which to read `self.data`, which lacks the files among `counted`.

    A file that the pass reads whole is digested by its reader, and other large files on a thread.
    Both the pass and the digest fail if a file differs from its listing, so a digest is always of
    the content that was counted.
    """

    def __init__(
        self,
        nodes: tuple[Name, ...],
        data: Data,
        options: ScanOptions,
        counted: Inputs | None = None,
    ) -> None:
        self.data = data
        self._nodes, self._options = nodes, options
        self._stored_options = StoredOptions.from_scan(data, options)
        self._batch = None if options.batch_id is None else identify_batch(options.batch_id)
        self._is_update = counted is not None
        self._counted = counted.index_by_location() if counted else {}
        self._digests: list[InputDigest | Callable[[], InputDigest]] = []
        self._counted_paths: list[str] = []
        self._skipped_paths: list[str] = []
        self._has_unidentified_rows = False
        self._has_iterator = False
        self._validated_tables: set[str] = set()
        self._executor: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        rows = self.data.data if isinstance(self.data, Coded) else self.data
        if self._batch is None and is_in_memory(rows):
            self._has_unidentified_rows = True
        elif self._batch is None:
            try:
                self.data = cast("Data", self._select_new_inputs(self.data))
            except BaseException:
                self.__exit__()
                raise
        return self

    def __exit__(self, *exception: object) -> None:
        if self._executor:
            self._cancelled.set()
            self._executor.shutdown(cancel_futures=True)
        self._digests.clear()  # Its bound methods are a reference cycle, which retains `data`.

    @property
    def is_empty(self) -> bool:
        """Whether it is known before the pass that nothing is left to read."""
        has_files = self._digests or self._has_iterator
        return not (self._batch or has_files or self._has_unidentified_rows)

    def collect_inputs(self) -> Inputs:
        """Return the inputs that the pass has read, after waiting for their digests."""
        if self._batch:
            return self._batch
        if self._has_unidentified_rows and not (self._digests or self._skipped_paths):
            return UNIDENTIFIED_INPUTS
        finished = [x if isinstance(x, InputDigest) else x() for x in self._digests]
        return Inputs(
            np.array(finished, np.uint64).reshape(-1, DIGEST_WIDTH),
            {x.path: path for x, path in zip(finished, self._counted_paths, strict=True)},
            self._has_unidentified_rows,
            counted=tuple(self._counted_paths),
            skipped=tuple(self._skipped_paths),
        )

    def attach_inputs(self, statistics: Statistics) -> Statistics:
        """Return `statistics` with the inputs and options recorded, and its caches intact."""
        inputs, options = self.collect_inputs(), self._stored_options
        if statistics.inputs is inputs and statistics.options is options:
            return statistics
        attached = object.__new__(type(statistics))
        vars(attached).update(vars(statistics), inputs=inputs, options=options)
        return attached

    @cached_property
    def _locator(self) -> digests.Locator:
        return digests.Locator()

    @cached_property
    def _cancelled(self) -> Event:
        return Event()

    @cached_property
    def _columns(self) -> set[str]:
        """The names of the columns that the pass reads."""
        options = (list_option_columns(getattr(self._options, name)) for name in COLUMN_OPTIONS)
        return {str(x) for x in chain(self._nodes, *options) if isinstance(x, str | int)}

    def _select_new_inputs(self, data: object) -> object:
        """Return `data` with its paths listed as files, less those that are already counted."""
        return self._track_other_data(filter_input_files(data, self._select_file))

    def _track_other_data(self, data: object) -> object:
        """Record any in-memory data, and select from the items of iterators as they are read."""
        if isinstance(data, Csv | Coded):
            return replace(data, data=cast("Data", self._track_other_data(data.data)))
        if isinstance(data, list):
            return [x if isinstance(x, File) else self._track_other_data(x) for x in data]
        is_stream = isinstance(data, IOBase) or hasattr(data, "__arrow_c_stream__")
        if isinstance(data, Iterator) and not (is_stream or find_source_factory(type(data))):
            self._has_iterator = True
            return chain.from_iterable(map(self._select_item, data))
        self._has_unidentified_rows = True
        return data

    def _select_item(self, item: object) -> list[object]:
        if hasattr(item, "__arrow_c_array__") or type(item) is dict:  # It can name no file.
            self._has_unidentified_rows = True
            return [item]
        selected = self._select_new_inputs(item)
        return selected if is_path(item) and isinstance(selected, list) else [selected]

    def _select_file(self, file: File) -> bool:
        if file.size is None:
            self._has_unidentified_rows = True
            return True
        location = self._locator.compute_location(file)
        earlier = self._counted.get(location.path, []) + self._counted.get(location.inode, [])
        max_bytes = digests.SMALL_FILE_BYTES if self._digests else MAX_INLINE_FIRST_FILE_BYTES
        is_small_local_file = file.filesystem is None and file.size <= max_bytes
        # A generator may remove a file as soon as it has been read.
        is_needed_now = bool(earlier) or self._has_iterator
        if not is_needed_now and (content := digests.request_read_digest(file)):
            self._digests.append(partial(self._complete_digest, file, location, content))
        elif is_needed_now or is_small_local_file:
            digest = self._compute_digest(file, location)
            if digest.is_among(earlier, file.path):
                self._skipped_paths.append(file.path)
                return False
            self._reject_appended(file, earlier)
            self._digests.append(digest)
        else:
            self._digests.append(self._submit_digest(file, location))
        if file.table_root is not None and file.table_root not in self._validated_tables:
            self._validate_table(file.table_root)
        self._counted_paths.append(file.path)
        return True

    def _reject_appended(self, file: File, earlier: list[InputDigest]) -> None:
        for digest in earlier:
            if digests.starts_with_rows(file, digest.size, digest.sample, self._columns):
                raise DataError(
                    t"{file.path} was counted when it had {digest.size:,} bytes, and has since "
                    t"been appended to, so its first rows would be counted twice. Pass a file of "
                    t"only the appended rows, or refit. If all its rows are new, pass "
                    t"{Hint('batch_id')}."
                )

    def _validate_table(self, root: str) -> None:
        """Reject a Delta Lake table that may have moved counted rows into new files."""
        self._validated_tables.add(root)
        table_bits = digests.hash_table(root)
        counted = {
            digest.path
            for key, entries in self._counted.items()
            if key >> digests.TABLE_SHIFT == table_bits
            for digest in entries
        }
        if not counted:
            return
        current = {self._locator.compute_location(file).path for file in find_files([root])}
        if removed := counted - current:
            raise DataError(
                f"The Delta Lake table {root} has rewritten or removed {len(removed):,} of the "
                "files that were counted (by OPTIMIZE, UPDATE, DELETE or MERGE), so its new files "
                "may repeat counted rows. Fit the whole table again."
            )

    def _compute_digest(self, file: File, location: digests.Location) -> InputDigest:
        content = digests.compute_content(file, self._columns, self._cancelled, self._is_update)
        return InputDigest(*location, *content)

    def _compute_validated_digest(self, file: File, location: digests.Location) -> InputDigest:
        digest = self._compute_digest(file, location)
        file.validate_unchanged()
        return digest

    def _complete_digest(
        self, file: File, location: digests.Location, content: digests.Content
    ) -> InputDigest:
        if file.read_digest.value is None:  # The reader transcoded it, or is in another process.
            return self._compute_validated_digest(file, location)
        return InputDigest(*location, *content._replace(full=file.read_digest.value))

    def _submit_digest(self, file: File, location: digests.Location) -> Callable[[], InputDigest]:
        """Return a function that waits for the digest or, if no thread can start, computes it."""
        compute_digest = partial(self._compute_validated_digest, file, location)
        try:
            from concurrent.futures import ThreadPoolExecutor

            if self._executor is None:
                self._cancelled.clear()  # Creates the event before another thread can.
                self._executor = ThreadPoolExecutor(1, "fastbn-digest")
            return self._executor.submit(compute_digest).result
        except RuntimeError:  # Also the import raises it, if Python is exiting.
            return compute_digest
