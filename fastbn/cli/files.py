"""Loading and locking the .fbn and network files that commands name."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from glob import glob

import fastbn as fb
from fastbn.api.files import Saved
from fastbn.cli.standard_streams import print_message
from fastbn.data.sources.files.file import File
from fastbn.errors import format_values
from fastbn.formats.locking import lock_file
from fastbn.formats.registry import NATIVE, split_extension
from fastbn.learning.inputs import identify_file
from fastbn.model.alignment import merge_declared_states
from fastbn.model.grouped import require_same_grouping


def load_fitted(path: str) -> Saved:
    value = fb.load(path)
    if isinstance(value, fb.Structure):
        raise fb.FormatError(
            f"{path} contains only a structure. To fit it: fastbn fit {path} DATA -o FILE"
        )
    return value


def load_network(path: str, group: str | None = None) -> fb.Network:
    """Load the one network of a file, or that of the group whose label is `group`."""
    network = select_group(load_networks(path), path, group)
    if not isinstance(network, fb.Network):
        raise create_groups_error(path)
    return network


def select_group[Value](
    value: Value, path: str, group: str | None
) -> Value | fb.Network | fb.Statistics:
    """Return `value`, which was loaded from `path`, or its group `group` if that is not None."""
    if group is None:
        return value
    if not isinstance(value, fb.GroupedNetwork | fb.GroupedStatistics):
        raise fb.FormatError(f"{path} has no groups, so omit --group.")
    if group not in value:
        raise fb.DataError(f"{path} has no group {group!r}. It has [{format_values(value)}].")
    return value[group]


def create_groups_error(path: str) -> fb.FormatError:
    return fb.FormatError(
        f"{path} has a network for each group, but one network is needed. Select it with --group "
        "LABEL, or save it to a file with: fastbn convert --group LABEL."
    )


def load_networks(path: str) -> fb.Network | fb.GroupedNetwork:
    network = load_fitted(path)
    if not isinstance(network, fb.Network | fb.GroupedNetwork):
        raise create_not_a_network_error(path)
    return network


def create_not_a_network_error(path: str) -> fb.FormatError:
    return fb.FormatError(
        f"{path} contains statistics, not a network. To make one: fastbn fit {path} {path} -o FILE"
    )


def get_statistics(value: object, path: str) -> fb.Statistics:
    """Return `value`, which was loaded from `path`, or its statistics if it is a network.

    Those of groups are returned as their joint statistics.
    """
    statistics = value.statistics if isinstance(value, fb.Network | fb.GroupedNetwork) else value
    if isinstance(statistics, fb.GroupedStatistics):
        return statistics.joint
    if not isinstance(statistics, fb.Statistics):
        raise fb.FormatError(
            f"{path} contains a network without statistics, which only a fit saved as .fbn has. "
            f"To use it as the prior for new rows, fit them with --prior bde:{path},SIZE."
        )
    return statistics


def is_fbn_path(path: str) -> bool:
    """Return whether `path` is a .fbn file, which as DATA is statistics and not rows."""
    return split_extension(path)[0] == NATIVE


def load_statistics(
    patterns: Iterable[str], structure: fb.Structure | None = None, align: bool = False
) -> Iterator[fb.Statistics]:
    """Load the files' statistics, which must be of `structure`, or else of the first one's.

    They may differ from it in their declared states or, if `align`, in any way.
    """
    for pattern in patterns:
        matches = [] if os.path.exists(pattern) else sorted(glob(pattern, recursive=True))
        for path in matches or [pattern]:
            statistics = _load_identified(path)
            free_structure = statistics.structure.free_structure
            structure = (structure or free_structure).free_structure
            if not align:
                structure, saved_structure = merge_declared_states(structure, free_structure)
                newly_declared = {
                    node: states
                    for node, states in structure.states.items()
                    if node in statistics.states and node not in saved_structure.states
                }
                saved_structure = fb.Structure(saved_structure, states=newly_declared)
                if difference := structure.describe_difference(saved_structure):
                    raise fb.StructureError(
                        f"{path} is of a different structure: {difference}. To convert it, pass "
                        "--align."
                    )
            if statistics.structure == structure:
                yield replace(statistics, structure=structure)
            elif free_structure == structure:
                yield statistics  # Its fixed nodes stay fixed.
            else:
                yield statistics.align_families(structure)


def _load_identified(path: str) -> fb.Statistics:
    """Load statistics. If they have rows without a digest, the file itself identifies those."""
    file = File.from_path(path)
    statistics = get_statistics(load_fitted(path), path)
    inputs = statistics.inputs
    if inputs.has_unidentified_rows and os.path.isfile(path):
        inputs = inputs.identify_by(identify_file(file))
    return replace(statistics, inputs=replace(inputs, counted=(path,)))


def sum_statistics(
    patterns: Iterable[str], structure: fb.Structure | None = None, align: bool = False
) -> fb.Statistics:
    """Return the sum of `load_statistics`, in which each input is counted once."""
    summands = load_statistics(patterns, structure, align)
    total = next(summands)
    overlapping = []
    for statistics in summands:
        require_same_grouping(total, statistics, "add")
        try:
            total += statistics
        except fb.DataError:
            overlapping.append(statistics)  # Later files may supply the rest of its inputs.
    for statistics in overlapping:
        try:
            total += statistics
        except fb.DataError as error:
            raise fb.DataError(t"{statistics.inputs.counted[0]}: {error}") from None
    return total


def lock_output(path: str | None) -> AbstractContextManager[None]:
    """Acquire the lock of a .fbn output file, so that commands that write it run one at a time."""
    if path is None or not is_fbn_path(path):
        return nullcontext()
    message = f"Waiting for another process that is writing {path}."
    return lock_file(path, lambda: print_message(message))
