"""The protocol of node types: how a node's statistics become its distribution."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fastbn.arrays import Floats, PublicDir
from fastbn.data.labels import Name
from fastbn.errors import StructureError, format_values
from fastbn.nodes.alignment import Alignment
from fastbn.nodes.batch import FamilyBatch, FamilyScores
from fastbn.nodes.distribution import Distribution, Point
from fastbn.nodes.family import Family, FamilyStatistics
from fastbn.nodes.optimizer import Optimizer, OptimizerResult
from fastbn.nodes.prior import Prior, PriorOption, TiedPriors, require_equal_priors
from fastbn.nodes.record import RecordReader
from fastbn.statistics.moments import MomentArray


@dataclass(frozen=True)
class EstimateOptions:
    """The options that turn statistics into parameters."""

    prior: PriorOption = None
    point: Point = "mean"
    unbiased: bool = False
    pool_by_row_count: bool = False
    """Pool a Gaussian configuration by its row count alone, as version 1 files did."""

    def __post_init__(self) -> None:
        if self.point not in ("mean", "mode"):
            raise ValueError(f'point must be "mean" or "mode", not {self.point!r}.')
        if isinstance(self.prior, (list, dict)):
            object.__setattr__(self, "prior", self.prior.copy())

    def compute_sample_sizes(self, moments: MomentArray) -> Floats:
        """Return the number of rows that each cell represents: one of weight 50 is 50 rows."""
        if self.pool_by_row_count:
            return moments.row_counts
        return np.maximum(moments.row_counts, moments.weight)


class NodeType[D: Distribution = Distribution, P: Prior = Prior](ABC, PublicDir):
    """A parametric form for a node's distribution, as `Structure(nodes={...})` declares it.

    A subclass is a frozen dataclass, whose fields are its options. It sets `tag`, and implements
    `estimate_distribution` and `build_distribution`; every other member has a default.
    """

    tag: ClassVar[str]
    """The name of the class in .fbn files."""
    is_continuous: ClassVar[bool] = False
    """Whether the node's values are numbers, not states."""
    is_iterative: ClassVar[bool] = False
    """Whether it has no sufficient statistics, and so is fitted by `create_optimizer`."""
    prior_types: ClassVar[tuple[type[Prior], ...]] = ()
    """The classes of the priors that it accepts."""

    def __init_subclass__(cls) -> None:
        """Keep inherited batch methods from bypassing a subclass's `estimate_distribution`."""
        super().__init_subclass__()
        if "estimate_distribution" in vars(cls):
            for name in {"estimate_distributions", "score_families"} - vars(cls).keys():
                setattr(cls, name, vars(NodeType)[name])

    @property
    def name(self) -> str:
        """The name of the type in messages."""
        return type(self).__name__

    @property
    def free_type(self) -> NodeType[Any, Any]:
        """The type that estimates the node if `fixed=` does not name it."""
        return self

    # The family.

    @property
    def extra_columns(self) -> tuple[Name, ...]:
        """The numeric columns, other than the parents, on which the distribution depends."""
        return ()

    def validate_family(self, family: Family) -> None:
        """Raise `StructureError` if the family is invalid. Undeclared states are empty."""
        if family.continuous_parents and not (self.is_continuous or self.is_iterative):
            raise StructureError(
                f"{family.node!r} is a {self.name} node, so it cannot have the continuous parents "
                f"{format_values(family.continuous_parents)}. Give "
                f"nodes={{{family.node!r}: Logistic()}}, or declare it continuous."
            )

    def rename_columns(self, names: Mapping[Name, Name]) -> Self:
        """Return the type of a tied node. `names` maps this node and its parents to that one's."""
        return self

    def get_statistic_columns(self, family: Family) -> tuple[Name, ...]:
        """Return the columns of the family whose counts or moments it needs, the node last."""
        return (family.node,) if self.is_iterative else (*family.parents, family.node)

    # Priors.

    def rank_prior(self, prior: P) -> int:
        """Return its preference among the accepted priors of a list; the highest is used.

        A prior of rank 0 is left to the other node types, if the network has one that uses it.
        """
        return 1

    def merge_priors(self, statistics: FamilyStatistics, members: TiedPriors[P]) -> Prior:
        """Return the one prior of a tied group."""
        require_equal_priors(members)
        return members[0][1]

    # Estimation.

    @abstractmethod
    def estimate_distribution(
        self, statistics: FamilyStatistics, prior: P | None, options: EstimateOptions
    ) -> D:
        """Return the fitted distribution. `prior` is the node's; ignore `options.prior`."""

    def estimate_distributions(
        self, batch: FamilyBatch, priors: Sequence[P | None], options: EstimateOptions
    ) -> Sequence[D]:
        """Return `estimate_distribution` of each family. Override it to fit them all at once."""
        families = zip(batch.list_statistics(), priors, strict=True)
        return [self.estimate_distribution(*family, options) for family in families]

    def score_families(
        self, batch: FamilyBatch, priors: Sequence[P | None], options: EstimateOptions
    ) -> FamilyScores:
        """Return the scores of the fitted distributions. Override it to avoid building those."""
        distributions = self.estimate_distributions(batch, priors, options)
        return FamilyScores.from_distributions(distributions, priors)

    def create_optimizer(self, family: Family, prior: P | None) -> Optimizer:
        """Return the optimizer of an iterative type, whose result becomes the node's statistics."""
        raise NotImplementedError(f"{self.name} is iterative, but has no create_optimizer.")

    # The initial time slices of sequences, whose family is that of `transition` without its lags.

    def derive_initial_prior(
        self, family: Family, priors: Collection[P], transition: D
    ) -> Prior | None:
        """Return the prior of the initial slices, or None if the group's `priors` apply as is."""
        return None

    def estimate_initial_distribution(
        self,
        statistics: FamilyStatistics,
        prior: P | None,
        options: EstimateOptions,
        transition: D,
        rows_per_sequence: int,
    ) -> D:
        """Return the distribution of the initial slices, of which there may be very few."""
        return self.estimate_distribution(statistics, prior, options)

    # Given parameters.

    @abstractmethod
    def build_distribution(self, family: Family, parameters: object) -> D:
        """Return the distribution with the user's `parameters`, or raise `StructureError`."""

    def align_distribution(self, alignment: Alignment) -> tuple[NodeType[Any, Any], object] | None:
        """Return the type and the parameters that build `alignment.source` for `alignment.family`.

        Return None if the source is of another type. By default, nothing can be reordered.
        """
        source = alignment.source
        if getattr(source, "record_kind", None) not in self.record_kinds:
            return None
        if not alignment.is_identity:
            raise StructureError(
                f"The fixed distribution of {alignment.family.node!r} is a {self.name}, so its "
                "parents and all their states must be in the order of the structure's."
            )
        return self, source.get_parameters()

    def infer_state_count(self, node: Name, parameters: object) -> int:
        """Return the number of states that `parameters` imply, for a node that declares none."""
        raise StructureError(f"{node!r} is a {self.name} node, so declare its states.")

    def build_default_distribution(self, family: Family) -> D:
        """Return the distribution of the initial slices, if `from_tables` is given none."""
        raise StructureError(f"{family.node!r} has lags, so it needs initial parameters too.")

    # Saved files.

    @property
    def record_kinds(self) -> tuple[str, ...]:
        """The values of `Record.kind` that `read_record` reads."""
        return (self.tag,)

    def read_record(self, family: Family, record: RecordReader) -> D | None:
        """Return the saved distribution, or None if it is stored only as its statistics.

        By default, pass the arrays to `build_distribution` as a mapping by name.
        """
        return self.build_distribution(family, record.read_all_arrays())

    def restore_prior(self, stored: D | None, prior: P | None) -> Prior | None:
        """Return the prior under which a loaded node is estimated again."""
        return prior

    def restore_distribution(self, estimated: D, stored: D) -> D:
        """Return `estimated`, which has the statistics, with the exact parameters of `stored`."""
        return estimated.replace_fields(stored.get_parameters())

    def read_optimizer_result(self, family: Family, record: RecordReader) -> OptimizerResult:
        """Return the saved result of an iterative type's optimizer."""
        raise NotImplementedError(f"{self.name} is iterative, but has no read_optimizer_result.")


def unpack_parameters(
    description: str, parameters: object, names: Sequence[str], optional: Collection[str] = ()
) -> Sequence[object]:
    """Return the values of `names` from a tuple or a mapping. An `optional` key defaults to ()."""
    if isinstance(parameters, Mapping) and {*parameters, *optional} == {*names}:
        return [parameters.get(name, ()) for name in names]
    if not isinstance(parameters, tuple | list) or len(parameters) != len(names):
        raise StructureError(
            f"{description}, so it needs ({', '.join(names)}), or a mapping with those keys."
        )
    return parameters
