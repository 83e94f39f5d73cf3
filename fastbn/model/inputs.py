"""The inputs that statistics have counted, so that none is counted twice."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastbn.arrays import Mask
from fastbn.data.sources.files.digests import SAMPLE_SCOPE, UNKNOWN_TIME
from fastbn.errors import DataError, Hint, format_values


class InputDigest(NamedTuple):
    """The fields of a `Location` and a `Content` (see `files.digests`), as 64-bit integers."""

    path: int
    inode: int
    size: int
    sample: int
    modified: int
    scope: int
    full: int

    def is_among(self, others: Iterable[InputDigest], name: str) -> bool:
        """Whether one of `others` has the same location and content.

        Where the digests do not cover the same bytes, the modification time decides. Raises
        `DataError`, with `name`, if that differs too.
        """
        is_ambiguous = False
        for other in others:
            if self.path != other.path and self.inode != other.inode:
                continue
            if (self.size, self.sample) != (other.size, other.sample):
                continue
            if self.scope == other.scope != SAMPLE_SCOPE:
                if self.full == other.full:
                    return True
            elif self.modified == other.modified != UNKNOWN_TIME:
                return True
            else:
                is_ambiguous = True
        if is_ambiguous:
            raise DataError(
                t"Cannot determine whether {name} is already counted: its size and sampled bytes "
                t"are those of a counted file, but its modification time is different or unknown. "
                t"If its rows are new, count them with {Hint('batch_id')}. If they are not, omit "
                t"this input."
            )
        return False


DIGEST_WIDTH = len(InputDigest._fields)
_SAMPLE = InputDigest._fields.index("sample")


@dataclass(frozen=True, eq=False, repr=False)
class Inputs:
    digests: NDArray[np.uint64] = field(
        default_factory=lambda: np.zeros((0, DIGEST_WIDTH), np.uint64)
    )
    """An `InputDigest` in each row: one for each file or batch id, in the order of counting."""
    names: Mapping[int, str] = field(default_factory=dict)
    """For messages, by `InputDigest.path`. A saved file keeps only some."""
    has_unidentified_rows: bool = True
    """Whether any rows came from memory or a pipe without a batch id."""
    is_scaled: bool = False
    """Whether the statistics are the direct result of a multiplication."""
    counted: tuple[str, ...] = ()
    """The names of the inputs that this run counted, for its report. They are not saved."""
    skipped: tuple[str, ...] = ()
    """The names of the inputs that this run skipped, because they were already counted."""

    @property
    def is_empty(self) -> bool:
        return not (len(self.digests) or self.has_unidentified_rows)

    def __iter__(self) -> Iterator[InputDigest]:
        return map(InputDigest._make, self.digests.tolist())

    def __add__(self, other: Inputs) -> Inputs:
        return Inputs(
            np.concatenate([self.digests, other.digests]),
            {**self.names, **other.names},
            self.has_unidentified_rows or other.has_unidentified_rows,
            counted=self.counted + other.counted,
            skipped=self.skipped + other.skipped,
        )

    def index_by_location(self) -> dict[int, list[InputDigest]]:
        """Return the digests by `path`, and also by `inode`."""
        index: dict[int, list[InputDigest]] = {}
        for digest in self:
            for key in {digest.path, digest.inode}:
                index.setdefault(key, []).append(digest)
        return index

    def find_shared(self, other: Inputs) -> Mask:
        """Return, for each input of `other`, whether it is also one of these."""
        if not (len(self.digests) and len(other.digests)):
            return np.zeros(len(other.digests), bool)
        is_candidate = np.isin(self.digests[:, _SAMPLE], other.digests[:, _SAMPLE])
        index = Inputs(self.digests[is_candidate]).index_by_location()
        return np.array(
            [
                digest.is_among(index.get(digest.path, []) + index.get(digest.inode, []), name)
                for digest, name in zip(other, other.list_names(), strict=True)
            ]
        )

    def contains(self, other: Inputs) -> bool:
        """Whether all the rows of `other` are known to be among these inputs."""
        if other.has_unidentified_rows or other.is_empty:
            return False
        return bool(self.find_shared(other).all())

    def require_disjoint(self, other: Inputs, action: str) -> None:
        """Raise `DataError` if an input is in both. `action` is a verb, such as "add"."""
        if not (is_shared := self.find_shared(other)).any():
            return
        shared = Inputs(other.digests[is_shared], {**self.names, **other.names})
        raise DataError(
            f"Cannot {action} statistics that share {len(shared.digests):,} of their inputs "
            f"({format_values(shared.list_names())}): those rows would be counted twice. Use "
            "statistics of separate inputs, or pass the files to update, which skips those already "
            "counted."
        )

    def list_names(self) -> list[str]:
        return [self.names.get(digest.path, f"digest {digest.path:016x}") for digest in self]

    def record_skipped(self, other: Inputs) -> Inputs:
        """Return these inputs, with those of `other` listed as skipped."""
        names = other.counted or other.list_names()
        return replace(self, skipped=(*self.skipped, *other.skipped, *names))

    def identify_by(self, source: Inputs) -> Inputs:
        """Return these inputs, with `source` (a batch id or a saved file) naming all their rows."""
        return replace(self + source, has_unidentified_rows=False)


UNIDENTIFIED_INPUTS = Inputs()
