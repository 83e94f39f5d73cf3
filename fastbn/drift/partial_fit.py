"""Estimation from statistics in which some nodes may have too few rows."""

from collections.abc import Container

from fastbn.capabilities import Feature, require_supported
from fastbn.data.labels import Name
from fastbn.learning.groups import estimate_tied_group, get_family_statistics, validate_tied_states
from fastbn.model.lags import get_base_node
from fastbn.model.parameters import Parameters
from fastbn.model.report import Report
from fastbn.model.statistics import Statistics
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.protocol import EstimateOptions


def estimate_partial_parameters(
    statistics: Statistics, skipped: Container[Name] = ()
) -> Parameters:
    """Fit by maximum likelihood the nodes that have enough rows, without initial time slices."""
    structure = statistics.structure
    require_supported(structure.used_features, Feature.COMPARE)
    validate_tied_states(statistics)
    distributions: dict[Name, Distribution] = {}
    for node in structure.order:
        if node not in skipped and node not in distributions and _has_enough_rows(statistics, node):
            distributions |= estimate_tied_group(statistics, node, {}, EstimateOptions())
    return Parameters(structure, distributions, Report({}), statistics)


def _has_enough_rows(statistics: Statistics, node: Name) -> bool:
    structure = statistics.structure
    if any(statistics.states.get(get_base_node(x)) == () for x in (*structure.parents[node], node)):
        return False
    if not structure.is_continuous(node):
        return True
    _, moments = get_family_statistics(statistics, structure.get_tied_group(node)).to_moments()
    return bool(max(moments.row_counts.sum(), moments.weight.sum()) >= moments.column_count)
