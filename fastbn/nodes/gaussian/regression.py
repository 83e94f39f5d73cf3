"""Least squares and its Bayesian counterpart, from the moments of each configuration."""

from collections.abc import Sequence

from fastbn._native.objects import create_instances
from fastbn._native.regression import RegressionError, Regressions
from fastbn.errors import DataError, Expression, Hint
from fastbn.nodes.batch import FamilyBatch, FamilyColumns
from fastbn.nodes.configurations import Configurations
from fastbn.nodes.deferred import INDEX, LOADER
from fastbn.nodes.family import FamilyStatistics
from fastbn.nodes.gaussian.distribution import GaussianDistribution
from fastbn.nodes.gaussian.posterior import RegressionResult
from fastbn.nodes.gaussian.priors import PseudoObservations
from fastbn.nodes.protocol import EstimateOptions
from fastbn.statistics.moments import MomentArray

type Priors = Sequence[PseudoObservations | None]


def solve_batch(batch: FamilyBatch, priors: Priors, options: EstimateOptions) -> Regressions:
    """Solve the regression of each family's last column in each of its configurations.

    Without a prior, a configuration with too few rows gets the regression of all the rows.
    """
    columns = batch.columns
    try:
        return Regressions(
            batch.cells,
            columns.starts,
            columns.stops,
            columns.value_columns,
            batch.epsilons,
            priors,
            options.unbiased,
            options.point == "mode",
            options.pool_by_row_count,
        )
    except RegressionError as error:
        raise _describe_error(columns, *error.args) from None


def fit_batch(
    batch: FamilyBatch, priors: Priors, options: EstimateOptions
) -> list[GaussianDistribution]:
    """Return the distributions of `solve_batch`."""
    columns = batch.columns
    regressions = solve_batch(batch, priors, options)
    term_values, variances = regressions.list_parameters()

    def load_fields(index: int) -> dict[str, object]:
        floors, values, cells = regressions.get_details(index)
        term_count = len(columns.value_columns[index])
        result = RegressionResult(values, cells, term_count, priors[index], batch.weighted)
        return {"floors": floors, "fit_result": result}

    fields: dict[str, Sequence[object]] = {
        "node": columns.nodes,
        "parents": columns.parents,
        "configurations": columns.configurations,
        "term_values": term_values,
        "variances": variances,
        INDEX: [*range(len(variances))],
    }
    if any(regressions.has_redundant):
        fields["may_warn"] = regressions.has_redundant
    return create_instances(GaussianDistribution, len(variances), fields, {LOADER: load_fields})


def fit_family(
    statistics: FamilyStatistics,
    configurations: Configurations,
    moments: MomentArray,
    prior: PseudoObservations | None,
    options: EstimateOptions,
) -> GaussianDistribution:
    """Return a regression for each row of `moments`, which may be sparse or a tied group's."""
    family, cells = statistics.family, moments.cells.ravel()
    columns = FamilyColumns(
        nodes=[family.node],
        parents=[family.parents],
        states=[()],
        configurations=[configurations],
        parent_nodes=[family.parent_nodes],
        continuous_nodes=family.continuous_nodes,
        starts=[0],
        stops=[len(cells)],
        shapes=[(len(moments.cells),)],
        value_columns=[tuple(range(moments.column_count))],
        value_nodes=(),
    )
    batch = FamilyBatch(columns, cells, statistics.epsilons, statistics.weighted, {})
    return fit_batch(batch, [prior], options)[0]


def _describe_error(columns: FamilyColumns, index: int, cause: str, value: float) -> DataError:
    node, term_count = columns.nodes[index], len(columns.value_columns[index])
    if cause == "row_count":
        return DataError(
            t"{node!r} has {value:.0f} complete rows, too few for {term_count} "
            t"coefficients (with the intercept). Add rows, drop parents, or pass a prior such as "
            t"{Hint('prior', Expression('BGe()'))}."
        )
    if cause == "weight":
        return DataError(
            t"{Hint('unbiased', True)} divides by the total weight less {term_count}, but {node!r} "
            t"has a total weight of {value:.6g}. Weights are frequencies: rescale them."
        )
    # A column whose squares all underflow would be reported as constant.
    return DataError(
        f"Column {node!r} is about {value:.0e} in size, whose square is too small for a "
        "float64. Rescale the column."
    )
