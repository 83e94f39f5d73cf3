"""Saving and loading, by the file's extension."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, overload

from fastbn.api.grouped import GroupedNetwork
from fastbn.api.network import Network
from fastbn.errors import DataError
from fastbn.formats.atomic import to_local_path
from fastbn.formats.locking import compute_file_version, lock_file
from fastbn.learning.bde import BDe
from fastbn.model.grouped import GroupedParameters, GroupedStatistics, wrap_if_grouped
from fastbn.model.parameters import Parameters
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure

type FilePath = str | os.PathLike[str]
type Saved = Network | Statistics | GroupedNetwork | GroupedStatistics


def save(value: Saved | Structure, path: FilePath, *, force: bool = False) -> None:
    """Write `value` atomically, in the format that the extension of `path` names.

    Parameters
    ----------
    value : Network, Statistics or Structure
        A .fbn file also takes a `GroupedNetwork` or `GroupedStatistics`.
    path : path
        .fbn keeps everything, and is the only format for `Statistics`. .bif, .xml (XMLBIF), .net
        (Hugin) and .xdsl (GeNIe) keep the parameters. .dot (Graphviz) and .modelstring (bnlearn)
        keep the graph, and also take a `Structure`. .json keeps a `Structure` with all its
        declarations. A further .gz compresses the file.
    force : bool, default False
        Overwrite `path` even if another writer has replaced it since `value` was loaded from it.

    Raises
    ------
    FormatError
        If the format cannot represent `value`.
    DataError
        If saving would discard another writer's rows.
    """
    from fastbn.formats.registry import write_file

    if not isinstance(value, Network | Statistics | GroupedNetwork | GroupedStatistics | Structure):
        raise TypeError(
            f"save takes a Network, Statistics or Structure first, not a {type(value).__name__}."
        )
    path = to_local_path(path)
    value = value.joint if isinstance(value, GroupedStatistics) else value
    content = value.parameters if isinstance(value, Network | GroupedNetwork) else value
    versions, real_path = _get_file_versions(content), os.path.realpath(path)
    if real_path not in versions:
        write_file(content, path)
        return
    with lock_file(path):
        if not force and compute_file_version(path) not in (None, versions[real_path]):
            raise DataError(
                f"{os.fspath(path)} was replaced after it was loaded, so saving would discard the "
                "other writer's rows. Load it and update it again, or pass force=True."
            )
        write_file(content, path)
        # A caller may continue to update this value, and then save over its own file.
        with suppress(OSError):
            if (version := compute_file_version(path)) is not None:
                versions[real_path] = version


@overload
def load(path: FilePath, *, structure_only: Literal[False] = ...) -> Saved | Structure: ...
@overload
def load(path: FilePath, *, structure_only: Literal[True]) -> Structure: ...
def load(path: FilePath, *, structure_only: bool = False) -> Saved | Structure:
    """Read a network from a file, or the statistics in a .fbn file.

    Parameters
    ----------
    path : path
        A .fbn, .bif, .xml, .net or .xdsl file, with a further .gz if it is compressed. A .json
        file always gives a `Structure`.
    structure_only : bool, default False
        Return only the `Structure`. The file's tables may then be empty, and it may be a
        .modelstring file.

    Raises
    ------
    FormatError
        If the file is not valid.
    """
    from fastbn.formats.registry import NATIVE, read_file, split_extension

    path = to_local_path(path)
    # Digest first: if the file is replaced in between, a later save fails and loses nothing.
    version = compute_file_version(path) if split_extension(path)[0] == NATIVE else None
    value = read_file(path, structure_only)
    if version is not None:
        _get_file_versions(value)[os.path.realpath(path)] = version
    match value:
        case Parameters():
            return Network(_wrap_priors(value))
        case GroupedParameters():
            return GroupedNetwork(value.map_networks(_wrap_priors))
        case Statistics():
            return wrap_if_grouped(value)
    return value


def _get_file_versions(
    value: Parameters | GroupedParameters | Statistics | Structure,
) -> dict[str, int]:
    statistics = value.statistics if isinstance(value, Parameters | GroupedParameters) else value
    statistics = statistics.joint if isinstance(statistics, GroupedStatistics) else statistics
    return statistics.file_versions if isinstance(statistics, Statistics) else {}


def _wrap_priors(parameters: Parameters) -> Parameters:
    options = replace(parameters.options, prior=_wrap_prior_networks(parameters.options.prior))
    return replace(parameters, options=options)


def _wrap_prior_networks(prior: Any) -> Any:
    """Return `prior` with a `Network` in each BDe prior, where the reader left `Parameters`."""
    if isinstance(prior, dict):
        return {node: _wrap_prior_networks(item) for node, item in prior.items()}
    if isinstance(prior, list | tuple):
        return type(prior)(map(_wrap_prior_networks, prior))
    return (
        replace(prior, network=Network(prior.prior_parameters)) if isinstance(prior, BDe) else prior
    )
