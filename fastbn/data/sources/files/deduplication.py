"""A file that several paths lead to is read once."""

import os
from collections.abc import Hashable, Iterable

from fastbn.data.sources.files.file import File


class FileDeduplicator:
    """The files that one pass over the data has reached so far."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, list[File]] = {}

    def select_new(self, files: Iterable[File]) -> list[File]:
        """Return the files not seen before, in order.

        Of the paths to one file, that with the most partition keys is selected, then a direct one.
        """
        files = list(files)
        groups: dict[Hashable, list[File]] = {}
        for file in files:
            groups.setdefault(_get_content_key(file), []).append(file)
        selected: set[File] = set()
        for key, group in groups.items():
            if len(group) > 1:
                group.sort(key=lambda file: (-len(file.keys), _is_linked(file)))
            seen = self._seen.setdefault(key, [])
            for file in group:
                if not seen or all(_have_distinct_rows(file, other) for other in seen):
                    seen.append(file)
                    selected.add(file)
        return [file for file in dict.fromkeys(files) if file in selected]


def _get_content_key(file: File) -> Hashable:
    """A generator may rewrite one path, and a new file may reuse the inode of a removed one."""
    return file.identity.key, file.size, file.modified_ns


def _is_linked(file: File) -> bool:
    return file.filesystem is None and file.canonical_path != os.path.abspath(file.location)


def _have_distinct_rows(left: File, right: File) -> bool:
    """Return whether two references to one file represent different rows.

    They do if they select different row groups, or are entries of different tables or partitions:
    content-addressed stores, such as DVC's, link all files that have equal bytes.
    """
    if left.identity != right.identity:  # They are on different file systems.
        return True
    if left.fragment and right.fragment and not _get_row_groups(left) & _get_row_groups(right):
        return True
    if left.table_root and right.table_root and left.table_root != right.table_root:
        return True
    shared_keys = left.keys.keys() & right.keys.keys()
    if all(str(left.keys[key]) == str(right.keys[key]) for key in shared_keys):
        return False
    return not (_is_alias(left, right) or _is_alias(right, left))


def _get_row_groups(file: File) -> set[int]:
    return {group.id for group in file.fragment.row_groups} if file.fragment else set()


def _is_alias(file: File, target: File) -> bool:
    """Return whether `file` resolves to the directory entry of `target`, as `day=latest` may."""
    directory, name = os.path.split(target.location)
    entry = os.path.join(os.path.realpath(directory), name)
    return file.filesystem is not None or file.canonical_path == entry
