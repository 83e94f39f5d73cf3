"""The node types `NoisyMax` and `NoisyOr`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fastbn.arrays import Floats, Indices, freeze_array, to_float_array
from fastbn.data.labels import Name, to_label
from fastbn.errors import StructureError, format_values
from fastbn.nodes.alignment import Alignment
from fastbn.nodes.family import Family, FamilyStatistics
from fastbn.nodes.noisy_max.causes import (
    Causes,
    StateOrder,
    is_lag,
    omit_default_orders,
    validate_cause_count,
)
from fastbn.nodes.noisy_max.distribution import NoisyMaxDistribution
from fastbn.nodes.noisy_max.estimation import estimate_probabilities
from fastbn.nodes.noisy_max.prior import CausePrior, NoisyMaxPrior, compute_pseudo_counts
from fastbn.nodes.protocol import EstimateOptions, NodeType, unpack_parameters
from fastbn.nodes.record import RecordReader, require_valid
from fastbn.nodes.table.node_type import ROW_SUM_TOLERANCE, has_probabilities
from fastbn.nodes.table.priors import BDeu, Dirichlet

PARAMETER_NAMES = ("link_probabilities", "leak")


@dataclass(frozen=True, repr=False)
class NoisyMax(NodeType[NoisyMaxDistribution, NoisyMaxPrior]):
    """A discrete node whose state is the highest that its parents and a leak produce independently.

    The node's states run from absent to highest, and the first state of each parent is absent.

    Parameters
    ----------
    order : mapping, optional
        For the node or a parent whose states are in another order, a list of them that starts with
        the absent one. States that it omits follow in their own order.
    """

    order: StateOrder = field(default_factory=dict, hash=False)

    tag = "noisy_max"
    prior_types = (BDeu, Dirichlet, CausePrior)
    record_kinds = ("noisy_max",)
    _public_names = ("order",)

    def __post_init__(self) -> None:
        is_valid = isinstance(self.order, Mapping) and all(
            isinstance(x, Iterable) and not isinstance(x, str | set) for x in self.order.values()
        )
        if not is_valid:
            raise StructureError(
                f"order must map a node to a list of its states, the absent one first, not "
                f"{self.order!r}."
            )
        order = {name: [*map(to_label, states)] for name, states in self.order.items()}
        object.__setattr__(self, "order", order)

    def __repr__(self) -> str:
        return f"{self.name}(order={self.order!r})" if self.order else f"{self.name}()"

    def validate_family(self, family: Family) -> None:
        super().validate_family(family)
        validate_cause_count(family)
        # A lag is not in the family of the initial time slices.
        names = [name for name in self.order if not is_lag(name)]
        if others := [x for x in names if x != family.node and x not in family.parents]:
            raise StructureError(
                f"The order of {family.node!r} names {format_values(others)}. It may name only the "
                f"node and its parents ({format_values(family.parents) or 'it has none'})."
            )

    def rename_columns(self, names: Mapping[Name, Name]) -> Self:
        return replace(self, order={names.get(x, x): states for x, states in self.order.items()})

    def estimate_distribution(
        self,
        statistics: FamilyStatistics,
        prior: NoisyMaxPrior | None,
        options: EstimateOptions,
    ) -> NoisyMaxDistribution:
        family, cells = statistics.family, statistics.list_occupied_cells()
        causes = self._list_causes(family)
        pseudo_counts = compute_pseudo_counts(family, causes, prior, options.point)
        probabilities = freeze_array(estimate_probabilities(causes, cells, pseudo_counts))
        return NoisyMaxDistribution(
            family, causes, probabilities, cells, statistics.weighted, bool(pseudo_counts.any())
        )

    def infer_state_count(self, node: Name, parameters: object) -> int:
        leak = self._unpack_parameters(node, parameters)[1]
        leak = to_float_array(leak, f"The leak of {node!r}", StructureError)
        return leak.shape[-1] if leak.ndim else 2

    def build_distribution(self, family: Family, parameters: object) -> NoisyMaxDistribution:
        node, causes = family.node, self._list_causes(family)
        links, leak = self._unpack_parameters(node, parameters)
        if isinstance(links, Sequence | np.ndarray) and len(links) == len(family.parents):
            links = dict(zip(family.parents, links, strict=True))
        if not isinstance(links, Mapping) or links.keys() != {*family.parents}:
            raise StructureError(
                f"The link_probabilities of {node!r} must have an entry for each parent "
                f"({format_values(family.parents) or 'it has none'}), and no other."
            )
        rows = [_parse_probabilities(f"The leak of {node!r}", leak, causes, None)]
        for parent, levels in zip(family.parents, causes.parent_levels, strict=True):
            description = f"The link probabilities from {parent!r} to {node!r}"
            rows += [*_parse_probabilities(description, links[parent], causes, levels)]
        probabilities = np.array(rows)
        sums = probabilities.sum(axis=1, keepdims=True)
        probabilities /= np.where(np.abs(sums - 1) > 1e-12, sums, 1)
        return NoisyMaxDistribution(family, causes, freeze_array(probabilities))

    def align_distribution(self, alignment: Alignment) -> tuple[NoisyMax, object] | None:
        """The result has the source's order of levels, in whatever order the states are."""
        source, family = alignment.source, alignment.family
        if not isinstance(source, NoisyMaxDistribution):
            return None
        levels = dict(zip(source.parents, source.causes.parent_levels, strict=True))
        levels[family.node] = source.causes.levels
        codes = {**alignment.parent_codes, family.node: alignment.codes}
        states = dict(zip(codes, (*family.configurations.states, family.states), strict=True))
        order = {}
        for name, labels in states.items():
            by_code = dict(zip(codes[name], labels, strict=True))
            order[name] = [by_code[code] for code in levels[name].tolist() if code in by_code]
        links = source.link_probabilities
        rows = [links[x][np.ix_(codes[x], alignment.codes)] for x in family.parents]
        node_type = replace(self, order=omit_default_orders(order, states))
        return node_type, (rows, source.leak[alignment.codes])

    def read_record(self, family: Family, record: RecordReader) -> NoisyMaxDistribution:
        causes = self._list_causes(family)
        probabilities = record.read_array("probabilities", (causes.cause_count, len(family.states)))
        require_valid(has_probabilities(probabilities), "a link does not contain probabilities")
        return NoisyMaxDistribution(family, causes, probabilities)

    def _list_causes(self, family: Family) -> Causes:
        self.validate_family(family)
        return Causes.from_family(family, self.order)

    def _unpack_parameters(self, node: Name, parameters: object) -> Sequence[object]:
        description = f"{node!r} is a {self.name} node"
        return unpack_parameters(description, parameters, PARAMETER_NAMES, PARAMETER_NAMES[:1])


@dataclass(frozen=True, repr=False)
class NoisyOr(NoisyMax):
    """A `NoisyMax` node with two states: absent and present.

    Parameters
    ----------
    order : mapping, optional
        For the node or a parent whose first state is not absent, a list with the absent one first.
    """

    tag = "noisy_or"

    def validate_family(self, family: Family) -> None:
        super().validate_family(family)
        if len(family.states) > 2:
            raise StructureError(
                f"{family.node!r} is a NoisyOr node, but has {len(family.states)} states "
                f"({format_values(family.states)}). Make it NoisyMax()."
            )


def _parse_probabilities(
    description: str, value: object, causes: Causes, parent_levels: Indices | None
) -> Floats:
    """Return the leak or, given `parent_levels`, a row for each cause of that parent.

    For a binary node, one number is the probability that it is present.
    """
    array = to_float_array(value, description, StructureError)
    shape = (len(causes.levels),)
    full_shape = shape if parent_levels is None else (len(parent_levels), *shape)
    if array.ndim == 0 and full_shape in ((2,), (2, 2)):
        rows = causes.to_state_order(np.array([1 - array, array]))
        rows = rows if parent_levels is None else rows[None]
    elif array.shape != full_shape:
        raise StructureError(f"{description} must have the shape {full_shape}, not {array.shape}.")
    elif parent_levels is None:
        rows = array
    else:
        no_effect, absent_row = causes.no_effect, array.take(parent_levels[0], axis=0)
        if not np.allclose(absent_row, no_effect, rtol=0, atol=ROW_SUM_TOLERANCE):
            raise StructureError(
                f"{description} must have the row {no_effect.astype(int).tolist()} for the "
                f"parent's absent state, not {absent_row.tolist()}."
            )
        rows = array[parent_levels[1:]]
    if rows.size and not has_probabilities(rows):
        raise StructureError(f"{description} must have probabilities that sum to 1 in each row.")
    return rows
