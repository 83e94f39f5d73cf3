"""The sufficient statistics of a structure."""

from __future__ import annotations  # for `inspect.signature`, with TYPE_CHECKING imports

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from math import inf, isclose
from numbers import Real
from typing import TYPE_CHECKING

from fastbn.arrays import PublicDir
from fastbn.capabilities import Feature, UsedFeatures, require_supported
from fastbn.data.labels import Label, Name
from fastbn.errors import DataError, Hint, StructureError, format_values
from fastbn.model.alignment import align_tables, merge_declared_states, redeclare_states
from fastbn.model.graph import Graph
from fastbn.model.inputs import UNIDENTIFIED_INPUTS, Inputs
from fastbn.model.stored_options import NO_OPTIONS, StoredOptions
from fastbn.model.structure import Structure, to_structure
from fastbn.model.tying import get_column_classes
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.optimizer import OptimizerResult
from fastbn.statistics.tables import Tables

if TYPE_CHECKING:
    from fastbn.model.fixed import FixedOption
    from fastbn.nodes.fixed.likelihood import LikelihoodSum


@dataclass(frozen=True, eq=False, repr=False)
class Statistics(PublicDir):
    """The counts and moments of each family of a structure.

    `a + b` is the statistics of both sets of rows, matched by label, and `sum()` works too.
    `0.9 * a` is those of the same rows, with 0.9 of their weight. With lags, no
    sequence of `a` continues in `b`. An input that both have counted is never counted twice: if
    one has all the inputs of the other it is the sum, and any other overlap is a `DataError`.
    """

    structure: Structure
    """The structure whose families were counted."""
    tables: Tables
    """With the labels as the data gave them, so that later sums do not depend on earlier ones."""
    optimizer_results: Mapping[Name, OptimizerResult] = field(default_factory=dict, kw_only=True)
    """Of the GLM nodes, which have no sufficient statistics."""
    inputs: Inputs = field(default=UNIDENTIFIED_INPUTS, kw_only=True)
    options: StoredOptions = field(default=NO_OPTIONS, kw_only=True)
    is_expected: bool = field(default=False, kw_only=True)
    """Whether an iterative fit imputed their missing values. Such statistics depend on its
    parameters, so they cannot be added, scaled or scored."""
    imputed_nodes: tuple[Name, ...] | None = field(default=None, kw_only=True)
    """The nodes whose posterior expected statistics do not determine; none after mean field.
    None for a version 1 file, which does not list them."""
    file_versions: dict[str, int] = field(default_factory=dict, kw_only=True)
    """By real path, the digest of each .fbn file that these were loaded or derived from.
    `save` checks it, and then sets it to that of the file that it wrote."""

    _public_names = ("structure", "rows", "states", "align_families")
    __array_ufunc__ = None  # so that a NumPy number on the left defers to __rmul__

    @property
    def rows(self) -> int:
        """The rows that were read, whatever their weight."""
        return self.tables.row_count

    @cached_property
    def resolved_tables(self) -> Tables:
        """The tables over each node's final states."""
        return self.tables.resolve_states(get_column_classes(self.structure))

    @cached_property
    def states(self) -> dict[Name, tuple[Label, ...]]:
        """The states of each discrete node."""
        tables, nodes = self.resolved_tables, self.structure.parents
        named = zip(tables.layout.discrete, tables.levels, strict=True)
        return {name: tuple(levels.labels) for name, levels in named if name in nodes}

    def validate_labels(self) -> Statistics:
        """Raise any conflict among the labels now, and return these statistics."""
        _ = self.resolved_tables
        return self

    def validate_states(self) -> None:
        if all(self.resolved_tables.sizes):
            return
        if empty := [node for node, states in self.states.items() if not states]:
            raise DataError(f"No row has a value for {format_values(empty)}; declare their states.")

    @property
    def used_features(self) -> UsedFeatures:
        """The features that `require_supported` restricts."""
        expected = {Feature.EXPECTED_STATISTICS: ()} if self.is_expected else {}
        features = {**self.structure.used_features, **expected}
        if self.optimizer_results and len(self._likelihood_sums) == len(self.optimizer_results):
            del features[Feature.GLM]  # The results of fixed nodes add and scale.
        return features

    @property
    def fixed(self) -> dict[Name, Distribution]:
        """The distributions that estimates from these statistics keep."""
        from fastbn.model.fixed import get_fixed_distributions

        return get_fixed_distributions(self.structure, self.states)

    def with_fixed(self, fixed: FixedOption) -> Statistics:
        """Return the statistics of the same rows, with exactly the nodes of `fixed` fixed."""
        from fastbn.model.fixed import fix_nodes

        return self._replace_structure(fix_nodes(self.structure, fixed))

    def _replace_structure(self, structure: Structure) -> Statistics:
        """`structure` may have other fixed nodes, and more declared states."""
        from fastbn.nodes.fixed.likelihood import LikelihoodSum

        try:
            tables = redeclare_states(self.tables, self.structure, structure)
        except StructureError as error:
            raise DataError(
                t"{error} The parameters of the fixed nodes "
                t"({format_values(structure.fixed_nodes)}) must then have that state too."
            ) from None
        results = dict(self.optimizer_results)
        for node in structure.iterative_nodes:
            if structure.node_types[node] == self.structure.node_types[node]:
                continue
            if node not in structure.fixed_nodes:
                raise DataError(
                    t"{node!r} was fixed, so its statistics have no fit of its own. Fit the rows "
                    t"again, or keep it in {Hint('fixed')}."
                )
            if not self._has_equal_parameters(structure, node):
                results[node] = LikelihoodSum(
                    tables.get_total_weight(structure.family_indices[node])
                )
        return replace(
            self,
            structure=structure,
            tables=tables,
            optimizer_results=results,
            file_versions=dict(self.file_versions),
        ).validate_labels()

    def _has_equal_parameters(self, structure: Structure, node: Name) -> bool:
        """Whether `node` is fixed here, at the distribution that it has in `structure`."""
        from fastbn.model.fixed import fix_nodes

        if node not in self.structure.fixed_nodes:
            return False
        realigned = fix_nodes(structure, {node: self.fixed[node]})
        return realigned.node_types[node] == structure.node_types[node]

    @property
    def _likelihood_sums(self) -> dict[Name, LikelihoodSum]:
        from fastbn.nodes.fixed.likelihood import LikelihoodSum

        results = self.optimizer_results.items()
        return {node: result for node, result in results if isinstance(result, LikelihoodSum)}

    def validate_update(self, new_sequences: bool) -> None:
        """Reject, before any row is read, an update that cannot equal a refit."""
        require_supported(self.used_features, Feature.ADD)
        if self.structure.lags and not new_sequences:
            raise DataError(
                t"A network with lags does not store the last rows of its sequences, so it cannot "
                t"continue them. If these rows are new sequences, pass "
                t"{Hint('new_sequences', True)}; otherwise fit all the rows in one call."
            )

    def align_families(self, structure: Graph) -> Statistics:
        """Return the statistics of the same rows for another structure.

        A family that is unchanged, or that can be summed out of an old one, keeps its rows. Every
        other family has zero rows. Labels are matched to the states that `structure` declares.
        """
        from fastbn.model.fixed import fix_nodes

        target = to_structure(structure)
        self.validate_update(new_sequences=True)
        require_supported(target.used_features, Feature.ALIGN)
        if fixed := {node: x for node, x in self.fixed.items() if node in target.parents}:
            self, target = self.with_fixed(fixed), fix_nodes(target, fixed)
        if self.structure == target:
            return replace(self, structure=target)
        is_intervened = self.options.has_interventions
        return Statistics(
            target,
            align_tables(self.tables, self.structure, target, is_intervened),
            inputs=self.inputs,
            options=self.options.restrict_to(target.nodes),
            file_versions=dict(self.file_versions),
        ).validate_labels()

    def __add__(self, other: Statistics | int) -> Statistics:
        if not isinstance(other, Statistics):
            return self if isinstance(other, int) and other == 0 else NotImplemented
        if self.structure.fixed_nodes or other.structure.fixed_nodes:
            self, other = self._share_fixed_nodes(other)
        structure, other_structure = merge_declared_states(self.structure, other.structure)
        if difference := structure.describe_difference(other_structure):
            raise StructureError(
                t"Cannot add statistics of different structures: {difference}. Convert the older "
                t"ones with {Hint('align', syntax='align_families(structure)')}."
            )
        require_supported({**self.used_features, **other.used_features}, Feature.ADD)
        left = redeclare_states(self.tables, self.structure, structure)
        right = redeclare_states(other.tables, other.structure, structure)
        if self._includes_rows(other):
            tables, inputs, options = left, self.inputs.record_skipped(other.inputs), self.options
            results = self._likelihood_sums
        elif other._includes_rows(self):
            tables, inputs, options = right, other.inputs.record_skipped(self.inputs), other.options
            results = other._likelihood_sums
        else:
            self.inputs.require_disjoint(other.inputs, "add")
            tables, inputs = left + right, self.inputs + other.inputs
            options = self._merge_options(other)
            results = {x: y + other._likelihood_sums[x] for x, y in self._likelihood_sums.items()}
        versions = self.file_versions | other.file_versions
        total = Statistics(
            structure,
            tables,
            optimizer_results=results,
            inputs=inputs,
            options=options,
            file_versions=versions,
        )
        return total if tables.levels == self.tables.levels else total.validate_labels()

    __radd__ = __add__

    def _share_fixed_nodes(self, other: Statistics) -> tuple[Statistics, Statistics]:
        """Return both, with the fixed nodes of either. They are matched to states by label."""
        from fastbn.model.fixed import fix_nodes

        pair = merge_declared_states(self.structure.free_structure, other.structure.free_structure)
        if pair[0].parents != pair[1].parents:
            return self, other  # The sum reports the difference.
        left_fixed, right_fixed = self.fixed, other.fixed
        left, right = (fix_nodes(structure, right_fixed | left_fixed) for structure in pair)
        if left_fixed.keys() & right_fixed.keys():
            realigned = fix_nodes(left, right_fixed)
            if nodes := [x for x in right_fixed if realigned.node_types[x] != left.node_types[x]]:
                raise StructureError(
                    f"Cannot add statistics in which {format_values(nodes)} is fixed at different "
                    "parameters."
                )
        return self._replace_structure(left), other._replace_structure(right)

    def _includes_rows(self, other: Statistics) -> bool:
        """Whether these already count every row of `other`, so that skipping it is exact."""
        if self.inputs.is_scaled or other.inputs.is_scaled:
            return False
        if not self.inputs.contains(other.inputs):
            return False
        if not other.inputs.contains(self.inputs):
            return self.rows >= other.rows
        # The same inputs may have been read with different options, or under one batch id.
        families = range(len(self.structure.order))
        return self.rows == other.rows and all(
            isclose(self.tables.get_total_weight(index), other.tables.get_total_weight(index))
            for index in families
        )

    def _merge_options(self, other: Statistics) -> StoredOptions:
        if self.rows and other.rows:
            return self.options + other.options
        return other.options if other.rows else self.options

    def __mul__(self, factor: float) -> Statistics:
        if not isinstance(factor, Real):
            return NotImplemented
        if not 0 <= float(factor) < inf:
            raise ValueError(f"Statistics scale by a finite number of at least 0, not by {factor}.")
        require_supported(self.used_features, Feature.ADD)
        return replace(
            self,
            tables=self.tables.scale_weights(float(factor)),
            optimizer_results={
                node: x * float(factor) for node, x in self._likelihood_sums.items()
            },
            inputs=replace(self.inputs, is_scaled=True),
            file_versions=dict(self.file_versions),
        )

    __rmul__ = __mul__

    def __reduce__(self) -> tuple[object, ...]:
        state = {x.name: getattr(self, x.name) for x in fields(Statistics) if x.kw_only}
        return Statistics, (self.structure, self.tables), state

    def __repr__(self) -> str:
        title = "Expected statistics" if self.is_expected else "Statistics"
        return f"<{title} of {self.rows:,} rows for {len(self.structure.nodes):,} nodes>"
