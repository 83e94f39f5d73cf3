"""The argument `given` of a query: states, numbers, sets of states and likelihoods."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import NamedTuple

import numpy as np

from fastbn.arrays import Array, Floats
from fastbn.data.labels import Label, Name, to_label
from fastbn.data.types import ByName
from fastbn.errors import DataError
from fastbn.inference.compiled import CompiledNetwork
from fastbn.inference.engine import get_column_dtype
from fastbn.inference.temporal import require_lags
from fastbn.model.lags import get_base_node
from fastbn.nodes.configurations import Given, encode_value


@dataclass(frozen=True)
class Likelihood:
    """Uncertain evidence about a discrete node, for `given`: it multiplies the posterior.

    Parameters
    ----------
    weights : mapping
        By state, the probability of the observation in that state. Only the ratios matter, and a
        state that is not listed has the weight 0.
    """

    weights: Given

    def __post_init__(self) -> None:
        if not isinstance(self.weights, Mapping):
            raise TypeError(f"Likelihood takes a mapping from state to weight: {self.weights!r}.")
        for state, weight in self.weights.items():
            if not (isinstance(weight, Real) and 0 <= float(weight) < inf):
                raise DataError(
                    f"The likelihood of {state!r} must be finite and at least 0, not {weight!r}."
                )
        if not any(self.weights.values()):
            raise DataError("A Likelihood needs a positive weight for at least one state.")
        object.__setattr__(self, "weights", dict(self.weights))


class QueryEvidence(NamedTuple):
    columns: Mapping[Name, Array]
    """One code or number for each observed node."""
    likelihoods: Mapping[Name, Floats]
    """A weight for each state, with a maximum of 1."""
    description: str = "this query"


def encode_given(network: CompiledNetwork, given: ByName[object] | None) -> QueryEvidence:
    """A set or a likelihood that admits only one state becomes an observation of it."""
    if not isinstance(given, Mapping | None):
        raise TypeError(f"given must map nodes to their values, not be a {type(given).__name__}.")
    structure = network.structure
    if others := [name for name in given or () if name not in network.factors]:
        inputs = {*structure.lags, *network.scan_schema.continuous}
        structure.validate_node_names([name for name in others if name not in inputs], "given")
    columns: dict[Name, Array] = {}
    likelihoods: dict[Name, Floats] = {}
    for name, value in (given or {}).items():
        states = network.states.get(get_base_node(name))
        if isinstance(value, Likelihood | Set):
            weights = _encode_weights(name, states, value)
            if len(codes := np.flatnonzero(weights)) > 1:
                likelihoods[name] = weights
            else:
                columns[name] = codes.astype(get_column_dtype(len(weights)))
        elif not _is_missing(value):
            columns[name] = encode_value(name, states, value)
    network.validate_constants(columns)
    require_lags(structure.lags, columns)
    return QueryEvidence(columns, likelihoods)


def list_observed_nodes(given: ByName[object]) -> list[Name]:
    """Return the names that have evidence of any type."""
    return [name for name, value in given.items() if not _is_missing(value)]


def _encode_weights(
    node: Name, states: tuple[Label, ...] | None, value: Likelihood | Set[object]
) -> Floats:
    if states is None:
        raise DataError(f"{node!r} is continuous, so it must be given a number, not {value!r}.")
    by_state = value.weights if isinstance(value, Likelihood) else dict.fromkeys(value, 1)
    if not by_state:
        raise DataError(f"The set of states for {node!r} is empty. List at least one.")
    by_code: dict[int, float] = {}
    for state, weight in by_state.items():
        code = int(encode_value(node, states, state)[0])
        if by_code.setdefault(code, weight) != weight:
            raise DataError(f"The likelihood of {node!r} has two weights for {states[code]!r}.")
    weights = np.zeros(len(states))
    weights[[*by_code]] = [*by_code.values()]
    return weights / float(weights.max())


def _is_missing(value: object) -> bool:
    try:
        return to_label(value) is None
    except TypeError:
        return False
