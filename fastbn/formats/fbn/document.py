"""fastbn's lossless format. docs/fbn.md is its specification.

Every release reads the files of all earlier ones. So the format is extended only by an optional key
or by a new name, both of which older releases reject.

    an option of a structure                         STRUCTURE_OPTIONS, below
    a node type or a prior                           its tag in nodes/registry.py
    a part of a network, such as posterior draws     an optional key in _write_network
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from fastbn.data.labels import Name
from fastbn.errors import FormatError, format_values
from fastbn.formats.fbn.container import (
    Json,
    UnknownFeatureError,
    get_fields,
    read_count,
    require_known,
    require_type,
)
from fastbn.formats.fbn.nodes import read_draws, read_nodes, write_draws, write_nodes
from fastbn.formats.fbn.statistics import read_skipped, read_statistics, write_statistics
from fastbn.formats.fbn.values import (
    REGISTRATION_REMEDY,
    UnregisteredTagError,
    ValueReader,
    ValueWriter,
)
from fastbn.formats.protocol import Content, reject_structure
from fastbn.learning.estimate import estimate_parameters
from fastbn.learning.expected_statistics import remove_invalid_posteriors
from fastbn.learning.grouped.estimates import EstimatedParameters
from fastbn.model.grouped import GroupedParameters, GroupedStatistics, ListedParameters
from fastbn.model.parameters import Parameters
from fastbn.model.report import Report
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.protocol import EstimateOptions
from fastbn.nodes.record import require_valid
from fastbn.statistics.grouped import GroupedTables

CONTENT_TYPES = ("network", "statistics", "grouped_network", "grouped_statistics")
STRUCTURE_OPTIONS = ("states", "continuous", "nodes", "tied", "hidden")
"""The keys of `Structure.get_options()` that a file may have."""

# Reading raises these if a value does not match the schema.
_SCHEMA_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


class FbnFormat:
    def read_content(self, file: BinaryIO, name: str, *, structure_only: bool) -> Content:
        content = read_fbn(file, name)
        return content.structure if structure_only else content

    def write_content(self, content: Content, file: BinaryIO, name: str) -> None:
        write_fbn(reject_structure(content, name), file)


FORMAT = FbnFormat()


def write_fbn(value: Parameters | Statistics | GroupedParameters, file: BinaryIO) -> None:
    writer = ValueWriter(_write_prior_network)
    if isinstance(value, Statistics):
        is_grouped = isinstance(value.tables, GroupedTables)
        content_type = "grouped_statistics" if is_grouped else "statistics"
        content = {
            "structure": _write_structure(writer, value.structure),
            "statistics": write_statistics(writer, value.validate_labels()),
        }
    elif isinstance(value, GroupedParameters):
        content_type, content = "grouped_network", _write_grouped_network(writer, value)
    else:
        content_type, content = "network", _write_network(writer, value)
    writer.write_document(
        {"kind": content_type, "experts": writer.prior_networks, "content": content}, file
    )


def read_fbn(file: BinaryIO, name: str) -> Parameters | Statistics | GroupedParameters:
    try:
        with np.errstate(all="ignore"):
            return _read_document(ValueReader(file))
    except UnregisteredTagError as error:
        raise FormatError(
            f"{name} has the value type {error}, which is not a registered node type or prior. "
            f"Before loading it, {REGISTRATION_REMEDY}. If a newer fastbn wrote it, upgrade."
        ) from None
    except UnknownFeatureError as error:
        raise FormatError(
            f"{name} has {error}, which this release does not know. If a newer fastbn wrote it, "
            "upgrade; otherwise it is corrupt."
        ) from None
    except _SCHEMA_ERRORS as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise FormatError(f"{name} is not a valid .fbn file: {cause[:300]}.") from None


def _read_document(reader: ValueReader) -> Parameters | Statistics | GroupedParameters:
    content_type, prior_networks, content = get_fields(
        reader.document, "kind", "experts", "content"
    )
    for prior_network in require_type(prior_networks, list):
        reader.prior_networks.append(_read_network(reader, prior_network))
    if require_known(content_type, CONTENT_TYPES, "content type") == "network":
        return _read_network(reader, content)
    if content_type == "grouped_network":
        return _read_grouped_network(reader, content)
    structure, statistics = get_fields(content, "structure", "statistics")
    is_grouped = content_type == "grouped_statistics"
    return read_statistics(reader, statistics, _read_structure(reader, structure), is_grouped)


def _write_grouped_network(writer: ValueWriter, grouped: GroupedParameters) -> Json:
    """Write the statistics of the groups if they have any, and otherwise each network."""
    entry = {"report": _write_report(writer, grouped.report)}
    if grouped.statistics is not None:
        return entry | {
            "structure": _write_structure(writer, grouped.structure),
            "estimator": _write_estimate_options(writer, grouped.template.options),
            "statistics": write_statistics(writer, grouped.statistics.joint),
        }
    first, *others = grouped.iter_parameters(range(len(grouped.labels)))
    networks = [first, *(_with_template(network, None) for network in others)]
    return entry | {
        "group_by": grouped.group_by,
        "labels": writer.write_values(grouped.labels),
        "networks": [_write_network(writer, network) for network in networks],
    }


def _read_grouped_network(reader: ValueReader, entry: Json) -> GroupedParameters:
    if "networks" not in entry:
        structure, options, joint, report = get_fields(
            entry, "structure", "estimator", "statistics", "report"
        )
        structure = _read_structure(reader, structure)
        statistics = GroupedStatistics(read_statistics(reader, joint, structure, is_grouped=True))
        pooled = estimate_parameters(
            statistics.pooled, _read_estimate_options(reader, options, None)
        )
        report = _read_report(reader, report, structure, pooled.distributions)
        return EstimatedParameters(statistics, pooled, report)
    group_by, labels, entries, report = get_fields(
        entry, "group_by", "labels", "networks", "report"
    )
    labels = reader.read_labels(labels)
    networks = [_read_network(reader, network) for network in require_type(entries, list)]
    require_valid(isinstance(group_by, str | int | None), "group_by is not a column's name")
    require_valid(len(labels) == len(networks) > 0, "its labels are not one for each network")
    first = networks[0]
    require_valid(
        all(x.structure == first.structure and x.states == first.states for x in networks),
        "its groups have different structures or states",
    )
    report = _read_report(reader, report, first.structure, {})
    networks = [_with_template(network, first.structure.xdsl_template) for network in networks]
    return ListedParameters(group_by, labels, networks, report)


def _with_template(network: Parameters, template: bytes | None) -> Parameters:
    return replace(network, structure=network.structure.with_xdsl_template(template))


def _write_prior_network(writer: ValueWriter, network: Parameters) -> Json:
    """Omit its statistics and prior, or a chain of priors would store every earlier network."""
    network = _with_template(network, None)
    distributions = network.distributions
    # A distribution whose record is empty is stored as its statistics.
    if all(distribution.to_record().fields for distribution in distributions.values()):
        network = Parameters(network.structure, distributions, Report({}), initial=network.initial)
    return _write_network(writer, network)


def _write_network(writer: ValueWriter, network: Parameters) -> Json:
    entry = {
        "structure": _write_structure(writer, network.structure),
        "nodes": write_nodes(writer, network.distributions, network.states),
        "estimator": _write_estimate_options(writer, network.options),
        "report": _write_report(writer, network.report),
    }
    if network.initial:
        entry["initial"] = write_nodes(writer, network.initial, {})
    if network.statistics is not None:
        entry["statistics"] = write_statistics(writer, network.statistics)
    if draws := write_draws(writer, network):
        entry["draws"] = draws
    return entry


def _read_network(reader: ValueReader, entry: Json) -> Parameters:
    structure, nodes, options, report, statistics, initial, draws = get_fields(
        entry, "structure", "nodes", "estimator", "report", "statistics?", "initial?", "draws?"
    )
    structure = _read_structure(reader, structure)
    if statistics is not None:
        statistics = read_statistics(reader, statistics, structure)
    options = _read_estimate_options(reader, options, statistics)
    distributions, initial = read_nodes(
        reader, nodes, initial or [], structure, statistics, options
    )
    report = _read_report(reader, report, structure, {} if statistics is None else distributions)
    network = Parameters(structure, distributions, report, statistics, options, initial)
    if draws is not None:
        network = read_draws(reader, draws, network)
    return remove_invalid_posteriors(network)


def _write_report(writer: ValueWriter, report: Report) -> Json:
    return {
        "rows_read": int(report.rows_read),
        "skipped": writer.write_value(report.skipped),
        "warnings": report.warnings,
        "trace": writer.write_values([float(step) for step in report.trace]),
        "converged": bool(report.converged),
    }


def _read_report(
    reader: ValueReader,
    entry: Json,
    structure: Structure,
    distributions: Mapping[Name, Distribution],
) -> Report:
    rows_read, skipped, warnings, trace, converged = get_fields(
        entry, "rows_read", "skipped", "warnings", "trace", "converged"
    )
    return Report(
        distributions,
        read_count(rows_read),
        read_skipped(reader, skipped, structure),
        tuple(require_type(warning, str) for warning in require_type(warnings, list)),
        tuple(require_type(step, float) for step in reader.read_values(trace)),
        require_type(converged, bool),
    )


def _write_estimate_options(writer: ValueWriter, options: EstimateOptions) -> Json:
    return {
        "prior": writer.write_value(options.prior),
        "point": options.point,
        "unbiased": bool(options.unbiased),
        **({"pool_by_row_count": True} if options.pool_by_row_count else {}),
    }


def _read_estimate_options(
    reader: ValueReader, entry: Json, statistics: Statistics | None
) -> EstimateOptions:
    prior, point, unbiased, _ = get_fields(
        entry, "prior", "point", "unbiased", "pool_by_row_count?"
    )
    pool_by_row_count = require_type(entry.get("pool_by_row_count", False), bool)
    if reader.version == 1 and statistics is not None and statistics.structure.continuous:
        # Only these statistics can have a weight that exceeds its row count.
        pool_by_row_count = statistics.tables.weighted or statistics.is_expected
    return EstimateOptions(
        reader.read_value(prior), point, require_type(unbiased, bool), pool_by_row_count
    )


def _write_structure(writer: ValueWriter, structure: Structure) -> Json:
    options = structure.get_options()
    if unknown_names := options.keys() - STRUCTURE_OPTIONS:
        raise FormatError(
            f"A .fbn file cannot store a structure with {format_values(sorted(unknown_names))}."
        )
    entry = {
        "parents": [
            [node, writer.write_values(parents)] for node, parents in structure.parents.items()
        ],
        **{name: writer.write_value(option) for name, option in options.items()},
    }
    if structure.xdsl_template is not None:
        entry["xdsl_template"] = b64encode(structure.xdsl_template).decode()
    return entry


def _read_structure(reader: ValueReader, entry: Json) -> Structure:
    parents, template, *_ = get_fields(
        entry, "parents", "xdsl_template?", *(f"{name}?" for name in STRUCTURE_OPTIONS)
    )
    options = {name: reader.read_value(entry[name]) for name in STRUCTURE_OPTIONS if name in entry}
    # A number instead of a list could expand to millions of states.
    lists = [*options.get("states", {}).values(), options.get("hidden", [])]
    require_valid(all(type(states) is list for states in lists), "a node's states are not listed")
    structure = Structure(dict(reader.read_values(parents)), **options)
    if template is None:
        return structure
    return structure.with_xdsl_template(b64decode(require_type(template, str), validate=True))
