"""The comparison of two networks of one graph, node by node."""

from collections.abc import Mapping, Sequence

import numpy as np

from fastbn.capabilities import Feature, require_supported
from fastbn.data.labels import Name
from fastbn.drift.missing_rates import compare_missing_rates
from fastbn.drift.networks import ComparedNetwork, match_states
from fastbn.drift.regressions import compare_regressions
from fastbn.drift.result import NO_DRIFT, Drift, NodeDrift
from fastbn.drift.significance import apply_holm_correction
from fastbn.drift.tables import compare_tables
from fastbn.errors import DataError, StructureError
from fastbn.model.parameters import Parameters
from fastbn.model.structure import Structure
from fastbn.nodes.factors import GaussianFactor


class NothingToCompareError(DataError):
    """No node has enough rows in both networks."""


def compare_parameters(
    old: Parameters, new: Parameters, alpha: float, design_effects: Sequence[float]
) -> Drift:
    """Return the drift of each node that has a distribution in both, and of each missing rate."""
    require_comparable(old.structure, new.structure)
    if old.statistics and new.statistics:
        old.statistics.inputs.require_disjoint(new.statistics.inputs, "compare")
    return compare_networks(match_states(old, new, design_effects), alpha, {})


def compare_networks(
    networks: Sequence[ComparedNetwork], alpha: float, compared: Mapping[Name, NodeDrift]
) -> Drift:
    """`compared` has the results that are already known. Those nodes need no distribution."""
    old, new = (network.parameters for network in networks)
    design_effects = [network.design_effect for network in networks]
    nodes = old.structure.nodes
    comparable = (old.distributions.keys() & new.distributions.keys()) | compared.keys()
    pending = comparable - compared.keys()
    with np.errstate(all="ignore"):  # A configuration without rows yields NaN.
        by_node = {x: _compare_node(x, networks, alpha) for x in nodes if x in pending}
        missing_rates = compare_missing_rates(old, new, design_effects, alpha)
    if not comparable and not missing_rates:
        raise NothingToCompareError(
            "There is nothing to compare: every node has too few rows in old or new."
        )
    by_node |= compared
    results = [*((node, by_node.get(node, NO_DRIFT)) for node in nodes), *missing_rates.items()]
    adjusted = apply_holm_correction(np.concatenate([result.p_values for _, result in results]))
    added, removed = (network.find_absent_states() for network in networks)
    uncompared = tuple(node for node in nodes if node not in comparable)
    is_weighted = any(x.statistics and x.statistics.tables.weighted for x in (old, new))
    assumes_frequencies = is_weighted and all(effect == 1 for effect in design_effects)
    return Drift(results, adjusted, alpha, added, removed, uncompared, assumes_frequencies)


def require_comparable(old: Structure, new: Structure) -> None:
    for structure in old, new:
        require_supported(structure.used_features, Feature.COMPARE)
    if old is new:
        return
    if difference := _normalize_graph(old).describe_difference(_normalize_graph(new)):
        raise StructureError(f"Cannot compare networks of different graphs: {difference}.")


def _normalize_graph(structure: Structure) -> Structure:
    """Return the structure without its states, and with each node's parents sorted."""
    graph = {node: sorted(parents, key=str) for node, parents in structure.parents.items()}
    return Structure(graph, continuous=structure.continuous)


def _compare_node(node: Name, networks: Sequence[ComparedNetwork], alpha: float) -> NodeDrift:
    match [network.parameters.distributions[node].to_factor() for network in networks]:
        case [GaussianFactor() as old, GaussianFactor() as new]:
            return compare_regressions(node, networks, (old, new))
        case [left, right] if left.state_count and right.state_count:
            return compare_tables(node, networks, (left, right), alpha)
    raise StructureError(
        f"Cannot compare {node!r}: its distribution is neither a table nor a linear regression. "
        "Compare networks without it."
    )
