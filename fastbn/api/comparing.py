"""Drift between two fits."""

from math import inf
from typing import overload

import numpy as np

from fastbn.api.grouped import GroupedNetwork
from fastbn.api.network import Network
from fastbn.drift.grouped import GroupedDrift, Groups, compare_groups
from fastbn.drift.partial_fit import estimate_partial_parameters
from fastbn.drift.result import Drift
from fastbn.errors import DataError, Hint, emit_warnings
from fastbn.model.grouped import GroupedStatistics, GroupMapping
from fastbn.model.parameters import Parameters
from fastbn.model.statistics import Statistics


@overload
def compare(
    old: Network | Statistics,
    new: Network | Statistics,
    *,
    alpha: float = ...,
    design_effect: float | tuple[float, float] = ...,
) -> Drift: ...
@overload
def compare(
    old: GroupedNetwork | GroupedStatistics,
    new: GroupedNetwork | GroupedStatistics,
    *,
    alpha: float = ...,
    design_effect: float | tuple[float, float] = ...,
) -> GroupedDrift: ...
@overload
def compare(
    old: Network | Statistics | GroupedNetwork | GroupedStatistics,
    new: Network | Statistics | GroupedNetwork | GroupedStatistics,
    *,
    alpha: float = ...,
    design_effect: float | tuple[float, float] = ...,
) -> Drift | GroupedDrift: ...
def compare(
    old: Network | Statistics | GroupedNetwork | GroupedStatistics,
    new: Network | Statistics | GroupedNetwork | GroupedStatistics,
    *,
    alpha: float = 0.01,
    design_effect: float | tuple[float, float] = 1,
) -> Drift | GroupedDrift:
    """Measure and test the change of each node in each configuration of its discrete parents.

    Parameters
    ----------
    old, new : Network or Statistics
        They must have the same graph and no input in common. Their states may differ, and so may
        the order of their nodes and parents. If both have groups, each group is compared with that
        of the same label.
    alpha : float, default 0.01
        The family-wise error rate: the probability of any significant change if nothing changed.
    design_effect : float or (float, float), default 1
        The divisor of the counts, or one each for `old` and `new`. Use it if weights are not
        frequencies, or rows are not independent.

    Returns
    -------
    Drift or GroupedDrift
    """
    from fastbn.drift.comparison import compare_parameters  # It imports scipy.

    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, such as 0.01, not {alpha}.")
    effects = np.array(design_effect, float)
    if effects.shape not in ((), (2,)) or not np.all((effects > 0) & (effects < inf)):
        raise ValueError(f"design_effect must be a positive number or two, not {design_effect!r}.")
    if isinstance(old, GroupMapping) or isinstance(new, GroupMapping):
        sides = _to_groups(old), _to_groups(new)
        return compare_groups(*sides, alpha, np.broadcast_to(effects, 2).tolist())
    arguments = {"old": _to_parameters(old), "new": _to_parameters(new)}
    drift = compare_parameters(
        arguments["old"], arguments["new"], alpha, np.broadcast_to(effects, 2).tolist()
    )
    for name, parameters in arguments.items():
        if parameters.statistics and not drift.tested and parameters.statistics.tables.is_empty:
            message = f"The {name} side has no row with weight and values, so no node is tested."
            emit_warnings(message)
    return drift


def _to_groups(value: object) -> Groups:
    if isinstance(value, GroupedNetwork):
        return value.parameters
    if not isinstance(value, GroupedStatistics):
        raise DataError(
            t"Cannot compare groups with a {type(value).__name__}, which has none. Fit both with "
            t"the same {Hint('group_by')}."
        )
    return value


def _to_parameters(value: object) -> Parameters:
    if isinstance(value, Statistics):
        return estimate_partial_parameters(value)
    if not isinstance(value, Network):
        raise TypeError(f"compare takes Networks or Statistics, not a {type(value).__name__}.")
    return value.parameters
