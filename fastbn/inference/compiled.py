"""The values that a network caches from one query to the next."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np

from fastbn.arrays import Array
from fastbn.data.domain import Domain
from fastbn.data.intervals import Bin
from fastbn.data.labels import Label, Name
from fastbn.data.schema import ScanSchema
from fastbn.data.sequences.ordered import OrderedSequences
from fastbn.errors import DataError, Hint
from fastbn.inference.arrow_results import to_arrow_dictionary, to_arrow_labels, to_arrow_numbers
from fastbn.inference.decomposition import SamplingEngine
from fastbn.inference.engine import Evidence, InferenceEngine
from fastbn.inference.factory import create_engine, create_static_engine
from fastbn.inference.static import StaticNetwork
from fastbn.inference.temporal import add_lag_roots
from fastbn.model.parameters import Parameters
from fastbn.model.structure import Structure
from fastbn.nodes.factors import Factor, GaussianFactor, NativeFactor

if TYPE_CHECKING:
    import pyarrow as pa


class SequenceInputs(NamedTuple):
    structure: Structure
    factors: Mapping[Name, Factor]
    initial_factors: Mapping[Name, Factor]
    columns: Mapping[Name, Array]
    """A node that has none is unobserved."""


class CompiledNetwork:
    """Factors, their engines and the labels of their codes.

    It must not refer to its `Parameters`, which are its key in a weak cache.
    """

    def __init__(self, parameters: Parameters) -> None:
        self.structure, self.states = parameters.structure, parameters.states
        self.factors = {node: x.to_factor() for node, x in parameters.distributions.items()}
        self.initial_factors = {node: x.to_factor() for node, x in parameters.initial.items()}
        self.state_counts = {node: self.factors[node].state_count for node in self.structure.order}
        self._is_fitted = parameters.statistics is not None
        self._batch_factors = {
            node: x for node, x in self.factors.items() if not isinstance(x, NativeFactor)
        }

    @cached_property
    def constants(self) -> dict[Name, float]:
        """The value of each continuous root that was given no variance, as by do(node)."""
        if self._is_fitted:
            return {}
        factors = {x: self.factors[x] for x in self.structure.continuous}
        return {
            node: float(factor.parameters[0, 0])
            for node, factor in factors.items()
            if isinstance(factor, GaussianFactor) and not self.structure.parents[node]
            if factor.variances is not None and factor.variances[0] == 0
        }

    def validate_constants(self, columns: Mapping[Name, Array]) -> None:
        """Raise `DataError` if evidence differs from a constant, which it would replace."""
        for node, constant in self.constants.items():
            if (values := columns.get(node)) is None:
                continue
            # The comparison has the precision of the column, which may be float32.
            if len(others := values[(values != constant) & ~np.isnan(values)]):
                raise DataError(
                    t"{node!r} is the constant {constant!r}, as after an intervention, so the "
                    t"evidence {others[0].item()!r} has probability zero. Omit the evidence or, "
                    t"for a column of rows, pass {Hint('unobserved', [node])}."
                )

    @cached_property
    def engine(self) -> InferenceEngine:
        return create_engine(self.structure, self.factors, self.initial_factors)

    @cached_property
    def transition_engine(self) -> InferenceEngine:
        """An engine whose log-likelihoods are given the initial steps of each sequence."""
        if not self.initial_factors:
            return self.engine
        return create_engine(
            self.structure, self.factors, self.initial_factors, score_initial=False
        )

    @cached_property
    def static(self) -> StaticNetwork:
        """The network of one row. With lags, that is a step at which all of them exist."""
        structure = self.structure
        if not structure.lags:
            graph = {node: structure.parents[node] for node in structure.order}
            return StaticNetwork(graph, self.factors, cast("SamplingEngine", self.engine))
        parents, factors = add_lag_roots(structure.parents, self.factors)
        return StaticNetwork(parents, factors, create_static_engine(parents, factors))

    def select_static(self, row: Evidence) -> StaticNetwork:
        """Return the network that evaluates `row`."""
        return self.static

    @cached_property
    def scan_schema(self) -> ScanSchema:
        """The nodes, and the other columns on which their factors depend."""
        structure = self.structure
        inputs = (name for factor in self._batch_factors.values() for name in factor.inputs)
        others = (
            name for name in inputs if name not in self.factors and name not in structure.lags
        )
        return ScanSchema(
            {node: Domain(states) for node, states in self.states.items()},
            (*structure.continuous, *dict.fromkeys(others)),
            structure.array_order,
            excluded_columns=structure.hidden,
        )

    def bind_sequences(
        self, sequences: OrderedSequences, columns: Mapping[Name, Array]
    ) -> SequenceInputs:
        """Return what inference across the steps of `sequences` evaluates."""
        return SequenceInputs(self.structure, self.factors, self.initial_factors, columns)

    def decode_labels(self, node: Name, codes: Array) -> Array:
        """Return the labels of `codes`. Numbers and booleans keep their dtype if no code is -1."""
        states: tuple[Label | None, ...] = self.states[node]
        if set(map(type, states)) in ({bool}, {int}, {float}) and codes.min(initial=0) >= 0:
            typed_states = np.array(states)
            if states == tuple(range(len(states))):
                return codes.astype(typed_states.dtype)
            if tuple(typed_states.tolist()) == states:
                return np.asarray(typed_states.take(codes))
        values = [x.to_prediction() if isinstance(x, Bin) else x for x in states]
        return np.asarray(np.array([*values, None], object).take(codes))

    def to_arrow_column(self, node: Name, values: Array, *, is_sample: bool = False) -> pa.Array:
        """Convert codes or numbers. A sample has no missing values, and no means for integers."""
        if node in self.states:
            return to_arrow_dictionary(values, self._dictionaries[node], nullable=not is_sample)
        if is_sample and node in self._batch_factors and self._batch_factors[node].is_integer:
            values = values.astype(np.int64)
        return to_arrow_numbers(values, nullable=not is_sample)

    @cached_property
    def _dictionaries(self) -> dict[Name, pa.Array]:
        return {node: to_arrow_labels(states) for node, states in self.states.items()}


_CACHE: WeakKeyDictionary[Parameters, CompiledNetwork] = WeakKeyDictionary()


def compile_network(parameters: Parameters) -> CompiledNetwork:
    """Return the compiled network, which is built once and lives as long as `parameters`."""
    if (network := _CACHE.get(parameters)) is None:
        network = _CACHE[parameters] = CompiledNetwork(parameters)
    return network
