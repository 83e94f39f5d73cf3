"""Cross-validation: one pass for the statistics of all folds, and one to score their rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from numbers import Integral

import numpy as np

from fastbn.arrays import Floats, Indices, PublicDir, freeze_array
from fastbn.capabilities import Feature, require_supported
from fastbn.data.batch import Codes
from fastbn.data.labels import Label, Name
from fastbn.data.options import ScanOptions
from fastbn.data.types import ColumnOption, Data
from fastbn.errors import DataError, Expression, Hint, Message, format_values
from fastbn.execution.dataset import Dataset, open_dataset
from fastbn.execution.executor import add_all
from fastbn.learning.estimate import estimate_parameters
from fastbn.learning.fitting import fit_parameters, tabulate_families, validate_fit_arguments
from fastbn.learning.grouped.estimates import merge_group_warnings, prefix_errors
from fastbn.learning.grouped.fitting import is_iterative
from fastbn.learning.grouped.folds import MAX_FOLDS, FoldDataset, RowFolds
from fastbn.learning.grouped.rows import LoadedRows, build_full_schema, load_rows
from fastbn.learning.grouped.scoring import FoldScorer, FoldSums
from fastbn.learning.method import FitMethod
from fastbn.model.grouped import GroupedStatistics, ListedParameters
from fastbn.model.label_warnings import collect_state_warnings
from fastbn.model.parameters import Parameters
from fastbn.model.report import Report, to_json_value
from fastbn.model.statistics import Statistics
from fastbn.model.stored_options import StoredOptions
from fastbn.model.structure import Structure
from fastbn.nodes.posteriors import Seed
from fastbn.nodes.protocol import EstimateOptions
from fastbn.presentation import get_renderer
from fastbn.statistics.tables import Tables, add_in_order

SCORE_NAMES = ("log_likelihood", "accuracy", "log_loss", "rmse")


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(PublicDir):
    """The scores of held-out rows. Each array has a weighted mean for each fold."""

    _public_names = ("folds", "rows", "target", *SCORE_NAMES, "structures", "warnings", "to_dict")

    folds: tuple[Label, ...]
    """The labels of the column of folds, or 0 to k - 1."""
    rows: Floats
    """The total weight of each fold."""
    log_likelihood: Floats
    """The mean log-likelihood of a row, in nats."""
    target: Name | None = None
    """The node that was predicted."""
    accuracy: Floats | None = None
    """The fraction of rows whose target was predicted correctly."""
    log_loss: Floats | None = None
    """In nats. Like `accuracy`, it is None unless the target is discrete."""
    rmse: Floats | None = None
    """None unless the target is continuous."""
    structures: tuple[Structure, ...] | None = None
    """From `cross_validate_learning`, the graph that was learned without each fold."""
    warnings: tuple[str, ...] = ()
    """The text of each `FitWarning`."""

    @property
    def scores(self) -> dict[str, Floats]:
        return {name: x for name in SCORE_NAMES if (x := getattr(self, name)) is not None}

    def to_dict(self) -> dict[str, object]:
        """Return the scores in JSON types. One that is not finite is None."""
        arrays = {name: x.tolist() for name, x in {"rows": self.rows, **self.scores}.items()}
        fields = {"folds": self.folds, "target": self.target, **arrays, "warnings": self.warnings}
        return {name: to_json_value(value) for name, value in fields.items()}

    def __repr__(self) -> str:
        return str(get_renderer().tabulate_validation(self))

    def _repr_html_(self) -> str:
        return get_renderer().tabulate_validation(self).to_html()


@dataclass(frozen=True, kw_only=True)
class Validation:
    """The arguments of `cross_validate`, other than the data and how to read it."""

    structure: Structure
    folds: ColumnOption
    target: Name | None
    seed: Seed
    method: FitMethod | None
    estimate_options: EstimateOptions

    def __post_init__(self) -> None:
        validate_fit_arguments(self.structure, self.estimate_options, self.method)
        if self.fold_count is not None and not 2 <= self.fold_count <= MAX_FOLDS:
            raise ValueError(f"folds must be from 2 to {MAX_FOLDS:,}, not {self.folds}.")
        if isinstance(self.folds, float | None):
            raise TypeError(f"folds must be an integer, a column or an array, not {self.folds}.")
        if self.target is not None:
            self.structure.validate_node_names([self.target], "target")
            if self.target in self.structure.hidden:
                raise DataError(f"The target {self.target!r} is hidden, so it has no true values.")

    @property
    def fold_count(self) -> int | None:
        """None if the folds are a column or an array."""
        return int(self.folds) if isinstance(self.folds, Integral) else None

    def run(self, data: Data, options: ScanOptions) -> CrossValidation:
        structure = self.structure
        key, generator = self.create_generator()
        options = replace(options, group_by=self.select_grouping(options))
        dataset = open_dataset(data, structure.scan_schema, options)
        rows = None
        if is_iterative(structure, self.method) or not dataset.is_repeatable:
            require_supported(dataset.used_features, Feature.SEPARATE_FITS)
            rows = load_rows(structure, dataset)
            dataset = open_dataset(rows.columns, structure.scan_schema, rows.options)
        fold_dataset = self._open_folds(dataset, key)

        if rows is not None and is_iterative(structure, self.method):
            labels, networks, routes = self._fit_rows(rows, key, generator)
            warnings = []
        else:
            tables = fold_dataset.reduce_partitions(partial(_count_folds, structure), add_in_order)
            stored_options = StoredOptions.from_scan(None, options)
            statistics = GroupedStatistics(Statistics(structure, tables, options=stored_options))
            labels, routes = self._assign_folds(statistics.labels, generator)
            networks = [*self._fit_statistics(statistics, labels, routes)]
            warnings = collect_state_warnings(statistics.pooled)
        warnings += merge_group_warnings(labels, networks, "the fit without fold")
        grouped = ListedParameters(None, labels, networks, Report({}))
        scorer = FoldScorer(grouped, routes, self.target)
        return self.build_result(
            labels, fold_dataset.reduce_partitions(scorer.score_partition, add_all), warnings
        )

    def create_generator(self) -> tuple[int, np.random.Generator]:
        """Return the key of `RowFolds`, and the generator that assigns sequences to folds."""
        generator = np.random.default_rng(self.seed)
        return int(generator.integers(2**64, dtype=np.uint64)), generator

    def select_grouping(self, options: ScanOptions) -> ColumnOption | None:
        """Return the column whose labels stay within one fold, or None to assign single rows."""
        if self.fold_count is None:
            return self.folds
        if self.structure.lags and options.sequence is None:
            raise DataError(
                t"With lags, a fold consists of whole sequences, but these rows are one sequence. "
                t"Pass {Hint('sequence')}, or a column of periods as {Hint('folds')}."
            )
        return options.sequence

    def _open_folds(self, dataset: Dataset, key: int) -> FoldDataset:
        options, schema = dataset.options, build_full_schema(self.structure, dataset)
        if isinstance(options.weights, str | int) and options.weights in schema.discrete:
            raise DataError(
                t"{Hint('weights', options.weights)} is also a discrete node or the column of "
                t"folds. Copy it to a column with another name."
            )
        if self.structure.lags:
            schema = schema.with_sequences(options.sequence, options.time)
        dataset = dataset.with_schema(schema._replace(is_positional=True))
        if options.group_by is not None or self.fold_count is None:
            return FoldDataset(dataset)
        return FoldDataset.from_seed(dataset, self.fold_count, key)

    def _assign_folds(
        self, groups: Sequence[Label], generator: np.random.Generator
    ) -> tuple[tuple[Label, ...], dict[Label, int]]:
        """Return the labels of the folds, and the index of the fold of each of `groups`."""
        count = self.fold_count
        if count is None and len(groups) < 2:
            raise DataError(f"folds needs at least 2 labels, but has [{format_values(groups)}].")
        if count is None:
            return tuple(groups), {label: index for index, label in enumerate(groups)}
        if len(groups) < count:
            raise DataError(
                t"{Hint('folds', count)} is too many: the rows, or sequences, that have weight "
                t"fill only {len(groups):,} of the folds."
            )
        indices = np.arange(len(groups))
        if len(groups) > count:
            indices = generator.permutation(indices) % count
        return tuple(range(count)), dict(zip(groups, indices.tolist(), strict=True))

    def _fit_statistics(
        self, statistics: GroupedStatistics, labels: Sequence[Label], routes: Mapping[Label, int]
    ) -> Iterator[Parameters]:
        """Yield the fit without each fold. It adds the others, since moments do not subtract."""
        targets = np.full(statistics.tables.sizes[-1], -1)
        targets[statistics.codes] = [routes[label] for label in statistics.labels]
        by_fold = statistics.tables.merge_groups(targets.tolist(), len(labels))
        folds = [*statistics.split_tables(by_fold, range(len(labels)))]
        tables = [fold.tables for fold in folds]
        later_sums = [*accumulate(tables[:0:-1], Tables.__add__)]
        earlier_sum: list[Tables] = []
        for label, fold in zip(labels, folds, strict=True):
            training = add_in_order([*earlier_sum, *later_sums[-1:]])
            with prefix_errors(t"Without fold {label!r}"):
                network = estimate_parameters(replace(fold, tables=training), self.estimate_options)
            yield network
            earlier_sum = [add_in_order([*earlier_sum, fold.tables])]
            del later_sums[-1:]

    def assign_rows(
        self, rows: LoadedRows, key: int, generator: np.random.Generator
    ) -> tuple[tuple[Label, ...], dict[Label, int], Indices]:
        """Return the labels of the folds, and the fold of each group and of each row, or -1."""
        if isinstance(column := rows.options.group_by, str | int):
            groups = rows.columns[column]
            assert isinstance(groups, Codes)
            codes, group_labels = groups.values, groups.levels.labels
        else:
            assert self.fold_count is not None
            codes = RowFolds(self.fold_count, key)[0 : rows.row_count]
            group_labels = tuple(range(self.fold_count))
        present, indices = np.unique(codes, return_inverse=True)
        present_labels = [group_labels[code] for code in present.tolist() if code >= 0]
        labels, routes = self._assign_folds(present_labels, generator)
        folds = np.array([routes[group_labels[x]] if x >= 0 else -1 for x in present.tolist()])
        return labels, routes, folds.astype(np.int32)[indices]

    def _fit_rows(
        self, rows: LoadedRows, key: int, generator: np.random.Generator
    ) -> tuple[tuple[Label, ...], list[Parameters], dict[Label, int]]:
        """Return the labels of the folds, the fit without each, and the fold of each group."""
        labels, routes, folds = self.assign_rows(rows, key, generator)
        options = replace(rows.options, group_by=None, progress=False)
        networks = []
        for index, label in enumerate(labels):
            data = rows.take_rows(np.flatnonzero(folds != index))
            with prefix_errors(t"Without fold {label!r}"):
                networks.append(
                    fit_parameters(
                        self.structure, data, options, self.estimate_options, self.method
                    )
                )
        return labels, networks, routes

    def build_result(
        self, labels: tuple[Label, ...], totals: Floats, warnings: list[str]
    ) -> CrossValidation:
        sums = FoldSums(*freeze_array(totals))
        with np.errstate(invalid="ignore"):  # A fold may have no value of the target.
            scores = {"log_likelihood": sums.log_likelihood / sums.weight}
            if self.target is not None and self.structure.is_continuous(self.target):
                scores["rmse"] = np.sqrt(sums.loss / sums.target_weight)
            elif self.target is not None:
                scores["accuracy"] = sums.correct_weight / sums.target_weight
                scores["log_loss"] = sums.loss / sums.target_weight
        if impossible := [labels[x] for x in np.flatnonzero(np.isneginf(sums.log_likelihood))]:
            warnings.append(
                Message(
                    t"The log-likelihood of fold {format_values(impossible)} is -inf: some rows "
                    t"have a state, or a combination of states, that no other fold has. Pass a "
                    t"prior such as {Hint('prior', Expression('BDeu(1)'))}."
                )
            )
        if self.target is not None and not sums.target_weight.all():
            empty = [labels[x] for x in np.flatnonzero(sums.target_weight == 0)]
            warnings.append(
                f"No row of fold {format_values(empty)} has a value of {self.target!r}, so its "
                "scores of the target are NaN."
            )
        scores = {name: freeze_array(values) for name, values in scores.items()}
        return CrossValidation(
            labels,
            sums.weight,
            target=self.target,
            warnings=tuple(warnings),
            structures=None,
            **scores,
        )


def _count_folds(structure: Structure, dataset: Dataset) -> Tables:
    schema = structure.scan_schema._replace(is_positional=True)
    return tabulate_families(structure, dataset.with_schema(schema))
