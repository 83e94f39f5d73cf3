"""The default type of a discrete node."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import prod
from numbers import Real

import numpy as np

from fastbn._native.estimation import estimate_tables, score_tables
from fastbn._native.objects import create_instances
from fastbn.arrays import Floats, freeze_array, to_float_array
from fastbn.data.labels import Name
from fastbn.errors import StructureError, format_values
from fastbn.nodes.alignment import Alignment
from fastbn.nodes.batch import FamilyBatch, FamilyColumns, FamilyScores
from fastbn.nodes.factors import DenseFactor
from fastbn.nodes.family import Family, FamilyStatistics
from fastbn.nodes.prior import Prior, TiedPriors, get_shared_prior, require_equal_priors
from fastbn.nodes.protocol import EstimateOptions, NodeType
from fastbn.nodes.record import RecordReader, require_valid
from fastbn.nodes.table.distribution import DenseTableDistribution, TableDistribution
from fastbn.nodes.table.priors import (
    BDeu,
    Dirichlet,
    FixedTablePrior,
    PseudoCounts,
    TablePrior,
    Uniform,
    to_dense_pseudo_counts,
)
from fastbn.nodes.table.sparse import SparseTableDistribution
from fastbn.statistics.sparse import SparseTable

ROW_SUM_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Table(NodeType[TableDistribution, TablePrior]):
    """A discrete node with a probability for each state in each configuration of its parents."""

    tag = "table"
    name = "table"
    prior_types = (TablePrior,)
    record_kinds = ("table", "wide_table")

    def estimate_distribution(
        self, statistics: FamilyStatistics, prior: TablePrior | None, options: EstimateOptions
    ) -> TableDistribution:
        family, cells = statistics.family, statistics.cells
        pseudo_counts = None if prior is None else prior.build_pseudo_counts(family)
        if isinstance(cells, SparseTable) and isinstance(pseudo_counts, Uniform | None):
            return SparseTableDistribution.from_counts(
                family, cells, pseudo_counts, options.point, statistics.weighted
            )
        return DenseTableDistribution.from_counts(
            family, statistics.counts, pseudo_counts, options.point, statistics.weighted
        )

    def estimate_distributions(
        self, batch: FamilyBatch, priors: Sequence[TablePrior | None], options: EstimateOptions
    ) -> Sequence[TableDistribution]:
        columns, is_mode = batch.columns, options.point == "mode"
        pseudo_counts = _build_pseudo_counts(columns, priors)
        tables, counts = estimate_tables(
            batch.cells, columns.starts, columns.stops, columns.shapes, pseudo_counts, is_mode
        )
        fields: dict[str, Sequence[object]] = {
            "node": columns.nodes,
            "states": columns.states,
            "configurations": columns.configurations,
            "table": tables,
            "weights": counts,
        }
        # The class has the defaults of the other fields.
        if any(priors):
            fields["pseudo_counts"] = pseudo_counts
        constants: dict[str, object] = {"weighted": True} if batch.weighted else {}
        return create_instances(DenseTableDistribution, len(tables), fields, constants)

    def score_families(
        self, batch: FamilyBatch, priors: Sequence[TablePrior | None], options: EstimateOptions
    ) -> FamilyScores:
        columns = batch.columns
        pseudo_counts = _build_pseudo_counts(columns, priors)
        scores, weights = score_tables(
            batch.cells, columns.starts, columns.stops, columns.shapes, pseudo_counts
        )
        sizes = zip(map(prod, columns.shapes), columns.shapes, strict=True)
        return FamilyScores(scores, [size - size // shape[-1] for size, shape in sizes], weights)

    def merge_priors(self, statistics: FamilyStatistics, members: TiedPriors[TablePrior]) -> Prior:
        """Average one prior whose pseudo-counts differ between the nodes, as those of BDe do."""
        pseudo_counts = [prior.build_pseudo_counts(family) for family, prior in members]
        arrays = [*map(to_dense_pseudo_counts, pseudo_counts)]
        if all(np.all(array == arrays[0]) for array in arrays):
            return FixedTablePrior(pseudo_counts[0])
        require_equal_priors(members)
        return FixedTablePrior(np.asarray(sum(arrays) / len(arrays)))

    def derive_initial_prior(
        self, family: Family, priors: Collection[TablePrior], transition: TableDistribution
    ) -> Prior | None:
        """Average an array of pseudo-counts over the states of the lags."""
        if not isinstance(transition.pseudo_counts, np.ndarray):
            return None
        lag_axes = [
            axis for axis, parent in enumerate(transition.parents) if parent not in family.parents
        ]
        return FixedTablePrior(freeze_array(transition.pseudo_counts.mean(axis=tuple(lag_axes))))

    def align_distribution(self, alignment: Alignment) -> tuple[Table, Floats] | None:
        """Expand a distribution of any type that has a table."""
        factor = alignment.source.to_factor()
        table = factor.parameters if isinstance(factor, DenseFactor) else None
        if table is None and (table := getattr(alignment.source, "table", None)) is None:
            return None
        return self, alignment.reorder_parents(table).take(alignment.codes, axis=-1)

    def infer_state_count(self, node: Name, parameters: object) -> int:
        try:
            return int(np.shape(parameters)[-1])  # type: ignore[call-overload]
        except IndexError, ValueError:
            message = f"{node!r} is discrete, so it needs an array of probabilities."
            raise StructureError(message) from None

    def build_distribution(self, family: Family, parameters: object) -> TableDistribution:
        node = family.node
        self.infer_state_count(node, parameters)
        table = to_float_array(parameters, f"The table of {node!r}", StructureError)
        if table.shape != family.shape:
            raise StructureError(
                f"The table of {node!r} has the shape {table.shape}, but needs {family.shape}, "
                f"with the axes {format_values([*family.parents, node])}."
            )
        if not has_probabilities(table):
            raise StructureError(
                f"The table of {node!r} must have probabilities that sum to 1 on its last axis."
            )
        sums = table.sum(axis=-1, keepdims=True)
        table = freeze_array(np.where(np.abs(sums - 1) > 1e-12, table / sums, table))
        return _build_table_from_parameters(family, table)

    def build_default_distribution(self, family: Family) -> TableDistribution:
        """Return the uniform distribution."""
        return self.build_distribution(family, np.full(family.shape, 1 / len(family.states)))

    def read_record(self, family: Family, record: RecordReader) -> TableDistribution | None:
        """Return the saved table, or None for a sparse one, which is stored as its statistics."""
        if record.kind == "wide_table":
            return None
        table = record.read_array("probabilities", family.shape)
        require_valid(has_probabilities(table), "a table does not contain probabilities")
        pseudo_counts = None
        if "pseudo_counts" in record:
            pseudo_counts = record.read_array("pseudo_counts", family.shape)
        return _build_table_from_parameters(family, table, pseudo_counts)

    def restore_prior(
        self, stored: TableDistribution | None, prior: TablePrior | None
    ) -> Prior | None:
        """Return a prior that needs no inference, and no dense array beyond those in the file."""
        if stored is not None and isinstance(stored.pseudo_counts, np.ndarray):
            return Dirichlet(stored.pseudo_counts)
        is_scalar = isinstance(getattr(prior, "alpha", None), Real)
        require_valid(
            is_scalar or isinstance(prior, BDeu | None), "a table lacks its pseudo-counts"
        )
        return prior


def _build_pseudo_counts(
    columns: FamilyColumns, priors: Sequence[TablePrior | None]
) -> Sequence[PseudoCounts | None]:
    if not any(priors):
        return [None] * len(priors)
    if prior := get_shared_prior(priors):
        return prior.build_batch(columns)
    pairs = zip(priors, columns.list_families(), strict=True)
    return [prior.build_pseudo_counts(family) if prior else None for prior, family in pairs]


def has_probabilities(table: Floats) -> bool:
    return bool(table.min() >= 0 and np.abs(table.sum(axis=-1) - 1).max() <= ROW_SUM_TOLERANCE)


def _build_table_from_parameters(
    family: Family, table: Floats, pseudo_counts: Floats | None = None
) -> DenseTableDistribution:
    counts = np.broadcast_to(0.0, table.shape)
    return DenseTableDistribution(
        family.node, family.states, family.configurations, table, counts, pseudo_counts
    )
