"""The type that `fixed=` gives a node in the structure of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fastbn.data.labels import Name
from fastbn.errors import StructureError, format_values
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.family import Family, FamilyStatistics
from fastbn.nodes.fixed.distribution import FixedDistribution
from fastbn.nodes.fixed.likelihood import LikelihoodPass, LikelihoodSum
from fastbn.nodes.optimizer import Optimizer
from fastbn.nodes.prior import Prior, TiedPriors
from fastbn.nodes.protocol import EstimateOptions, NodeType
from fastbn.nodes.record import RecordReader, require_valid


@dataclass(frozen=True, eq=False, repr=False)
class Fixed(NodeType[FixedDistribution]):
    """A node of `node_type` whose estimate is `parameters`, as `from_tables` takes them.

    Its rows are counted as those of `node_type` are, for its scores and its report.
    """

    node_type: NodeType
    parameters: object

    tag = "fixed"

    def __post_init__(self) -> None:
        node_type = self.node_type
        require_valid(node_type.free_type is node_type, "a fixed node has an invalid type")
        shared = ("is_continuous", "is_iterative", "prior_types")
        vars(self).update({name: getattr(node_type, name) for name in shared})

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, Fixed) and self.node_type == other.node_type):
            return False
        return _are_equal(self.parameters, other.parameters)

    def __hash__(self) -> int:
        return hash(self.node_type.tag)

    def __repr__(self) -> str:
        return f"Fixed({self.node_type!r})"

    @property
    def free_type(self) -> NodeType:
        return self.node_type

    @property
    def name(self) -> str:
        return self.node_type.name

    @property
    def extra_columns(self) -> tuple[Name, ...]:
        return self.node_type.extra_columns

    @property
    def record_kinds(self) -> tuple[str, ...]:
        return self.node_type.record_kinds

    def validate_family(self, family: Family) -> None:
        self.node_type.validate_family(family)

    def rename_columns(self, names: Mapping[Name, Name]) -> Self:
        return replace(self, node_type=self.node_type.rename_columns(names))

    def get_statistic_columns(self, family: Family) -> tuple[Name, ...]:
        return self.node_type.get_statistic_columns(family)

    def merge_priors(self, statistics: FamilyStatistics, members: TiedPriors) -> Prior:
        """A group with lags has priors, but they are for its initial time slices."""
        return members[0][1]

    def estimate_distribution(
        self, statistics: FamilyStatistics, prior: Prior | None, options: EstimateOptions
    ) -> FixedDistribution:
        return FixedDistribution(self.build_source(statistics.family), statistics)

    def create_optimizer(self, family: Family, prior: Prior | None) -> Optimizer:
        columns = dict.fromkeys([*family.parents, *self.extra_columns, family.node])
        return LikelihoodPass((*columns,), self.build_source(family).to_factor())

    def build_distribution(self, family: Family, parameters: object) -> FixedDistribution:
        raise StructureError(f"{family.node!r} is fixed, so it takes no other parameters.")

    def build_source(self, family: Family) -> Distribution:
        """Return the distribution with `parameters`. An iterative fit asks for it at each step."""
        built_family, distribution = self._built.get(family.node, (None, None))
        if distribution is not None and family == built_family:
            return distribution
        try:
            distribution = self.node_type.build_distribution(family, self.parameters)
        except StructureError as error:
            axes = [*zip(family.configurations.parents, family.configurations.states, strict=True)]
            axes += [(family.node, family.states)] if family.states else []
            states = "; ".join(f"{name!r} has {format_values(labels)}" for name, labels in axes)
            context = (
                f" Here {states}; a state that the rows lack must be declared." if axes else ""
            )
            raise StructureError(t"The fixed parameters are invalid. {error}{context}") from None
        self._built[family.node] = family, distribution
        return distribution

    def read_record(self, family: Family, record: RecordReader) -> FixedDistribution:
        stored, source = self.node_type.read_record(family, record), self.build_source(family)
        is_equal = stored and _are_equal(dict(stored.to_record().fields), source.to_record().fields)
        require_valid(is_equal, "a fixed node has other parameters than its type")
        return FixedDistribution(source)

    def restore_distribution(
        self, estimated: FixedDistribution, stored: FixedDistribution
    ) -> FixedDistribution:
        return estimated

    def read_optimizer_result(self, family: Family, record: RecordReader) -> LikelihoodSum:
        return LikelihoodSum.from_fields(record)

    @cached_property
    def _built(self) -> dict[Name, tuple[Family, Distribution]]:
        return {}


def _are_equal(left: object, right: object) -> bool:
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(_are_equal(left[x], right[x]) for x in left)
    if isinstance(left, tuple | list) and isinstance(right, tuple | list):
        return len(left) == len(right) and all(map(_are_equal, left, right, strict=True))
    return np.array_equal(np.asarray(left, object), np.asarray(right, object))
