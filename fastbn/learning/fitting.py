"""The entry points of `fit` and `summarize`, and their pass that counts the families."""

from fastbn.capabilities import Feature, require_supported
from fastbn.data.options import ScanOptions
from fastbn.data.types import Data
from fastbn.execution.dataset import Dataset, open_dataset
from fastbn.learning.estimate import estimate_parameters
from fastbn.learning.interventions import Interventions
from fastbn.learning.method import FitMethod
from fastbn.learning.priors import assign_priors
from fastbn.model.parameters import Parameters
from fastbn.model.statistics import Statistics
from fastbn.model.stored_options import NO_OPTIONS, StoredOptions
from fastbn.model.structure import Structure
from fastbn.nodes.prior import PriorOption
from fastbn.nodes.protocol import EstimateOptions
from fastbn.statistics.reducers import compute_tables
from fastbn.statistics.tables import Tables


def fit_parameters(
    structure: Structure,
    data: Data,
    scan_options: ScanOptions,
    estimate_options: EstimateOptions,
    method: FitMethod | None,
) -> Parameters:
    """Fit `structure` to `data` with `method`, or by default from its statistics."""
    validate_fit_arguments(structure, estimate_options, method)
    dataset = open_dataset(data, structure.scan_schema, scan_options)
    if method is not None:
        return method.fit(structure, dataset, estimate_options)
    statistics = _summarize_dataset(structure, dataset, estimate_options.prior)
    return estimate_parameters(statistics, estimate_options)


def validate_fit_arguments(
    structure: Structure, options: EstimateOptions, method: FitMethod | None
) -> None:
    """Reject an invalid prior or method before any row is read."""
    assign_priors(structure, options.prior)
    if method is not None and not isinstance(method, FitMethod):
        raise TypeError(
            f"method must be an instance of EM, MeanField, Gibbs or MCMC, not {method!r}."
        )


def compute_statistics(structure: Structure, data: Data, scan_options: ScanOptions) -> Statistics:
    """Return the statistics of `data`. Nodes that need an optimizer are fitted without a prior."""
    dataset = open_dataset(data, structure.scan_schema, scan_options)
    return _summarize_dataset(structure, dataset, None)


def _summarize_dataset(structure: Structure, dataset: Dataset, prior: PriorOption) -> Statistics:
    if Feature.GLM not in structure.used_features:
        return count_families(structure, dataset)
    from fastbn.learning.optimization import Optimization

    contexts = [] if dataset.options.group_by is None else [Feature.GROUPED_STATISTICS]
    require_supported({**structure.used_features, **dataset.used_features}, *contexts)
    return Optimization(count_families(structure, dataset), dataset, prior).fit_nodes()


def count_families(structure: Structure, dataset: Dataset) -> Statistics:
    """Return the counts and moments of each family. `dataset` has `structure.scan_schema`."""
    tables = tabulate_families(structure, dataset)
    stored_options = NO_OPTIONS
    if dataset.options.interventions is not None:
        # The estimate needs to know that interventions omit rows.
        stored_options = StoredOptions.from_scan(None, dataset.options)
    statistics = Statistics(structure, tables, options=stored_options)
    if isinstance(column := dataset.options.group_by, (str, int)):
        from fastbn.statistics.grouped import GROUP, explain_fractional_groups

        with explain_fractional_groups(GROUP, column):  # Text is typed only now.
            return statistics.validate_labels()
    return statistics.validate_labels()


def tabulate_families(structure: Structure, dataset: Dataset) -> Tables:
    """Return the tables of `count_families`. With `group_by`, they are `GroupedTables`."""
    if structure.hidden:
        require_supported({Feature.HIDDEN: structure.hidden}, Feature.SUMMARIZE)
    build_row_masks = None
    if (columns := dataset.options.interventions) is not None:
        interventions = Interventions(structure, dataset.schema, columns)
        dataset = dataset.with_schema(interventions.schema)
        build_row_masks = interventions.build_row_masks
    if dataset.options.group_by is not None:
        from fastbn.learning.grouped.counting import count_groups

        return count_groups(structure, dataset, build_row_masks)
    if structure.lags:
        from fastbn.learning.sequences import count_sequences

        return count_sequences(structure, dataset, build_row_masks)
    return compute_tables(dataset, structure.layout, build_row_masks)
