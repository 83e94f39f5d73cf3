"""What one pass shows about each column: its states, and whether it can have edges."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from fastbn._native.columns import InvalidBatchError
from fastbn.arrays import Floats
from fastbn.data.batch import IndexedBatch
from fastbn.data.domain import Domain
from fastbn.data.labels import Name
from fastbn.data.levels import FractionalLabelError, collect_label_warnings
from fastbn.errors import DataError, Hint, LabelTypeError, Message, format_values
from fastbn.execution.dataset import Dataset
from fastbn.execution.executor import FunctionReducer
from fastbn.learning.search.constraints import Constraints
from fastbn.learning.search.method import SearchProblem
from fastbn.model.label_warnings import MANY_NUMERIC_STATES, MIN_UNIQUE_STATES
from fastbn.statistics.layout import Layout
from fastbn.statistics.moments import MomentArray
from fastbn.statistics.tables import Tables, add_in_order
from fastbn.statistics.tabulate import tabulate_batch

MAX_CACHED_BYTES = 2**30
MIN_TOTAL_WEIGHT = 2
IDENTIFIER_FRACTION = 0.5
"""From `MIN_UNIQUE_STATES` undeclared states up, this many for each row make an identifier."""
MIN_MAGNITUDE = 1e-155
"""The variance of a smaller column underflows, so that it would appear constant."""
CONSTANT_EPSILONS = 4
"""A standard deviation within this many machine epsilons of the mean is rounding error."""


class ColumnSummary(NamedTuple):
    domains: Sequence[Domain]
    """The states of each discrete node, as `fit` would find them."""
    row_count: int
    observed_weights: Floats
    """For each node, the total weight of the rows in which it has a value."""
    standard_deviations: Floats
    """Of each continuous node. That of a constant is infinite, so that dividing by it gives 0."""
    constraints: Constraints
    """The problem's, with the constant, empty and identifier columns isolated."""
    warnings: Sequence[str]

    @property
    def state_counts(self) -> list[int]:
        return [len(domain.states) for domain in self.domains]

    def validate_total_weight(self) -> None:
        """Reject weights that are probabilities, under which BIC would have no penalty."""
        weight = self.observed_weights.max()
        if (
            weight < MIN_TOTAL_WEIGHT
            and (self.constraints.allowed > self.constraints.required).any()
        ):
            raise DataError(
                f"The weights of the {self.row_count:,} rows sum to {weight:.3g}, but they are "
                "frequencies, and their sum is the sample size. Scale them so that their mean is 1."
            )

    def remap_batch(self, item: IndexedBatch) -> list[IndexedBatch]:
        """Return a batch of `SearchProblem.dataset` with codes that are indices in `domains`."""
        pairs = zip(item.batch.codes, self.domains, strict=True)
        codes = [column.remap_to_domain(domain)[0] for column, domain in pairs]
        return [item._replace(batch=item.batch._replace(codes=codes))]


def build_layout(
    problem: SearchProblem,
    column_sets: Sequence[Sequence[int]] = (),
    has_moment_marginals: bool = True,
) -> Layout:
    """Return a layout of `column_sets`. `summarize_columns` needs `has_moment_marginals`."""
    discrete = problem.nodes[: problem.discrete_count]
    continuous = problem.nodes[problem.discrete_count :]
    families = [[problem.nodes[index] for index in indices] for indices in column_sets]
    if has_moment_marginals:
        families += [[name] for name in continuous]
    return Layout(discrete, continuous, families, has_column_statistics=False)


def load_search_rows(
    problem: SearchProblem, max_bytes: float = MAX_CACHED_BYTES
) -> tuple[Dataset[IndexedBatch], ColumnSummary]:
    """Read the rows once. Return them coded by `ColumnSummary.domains`, cached if they fit."""
    layout = build_layout(problem)
    with explain_column_errors():
        dataset, tables = problem.dataset.cache_and_sum(
            lambda item: [item],
            lambda item: ([item], tabulate_batch(layout, item.batch)),
            max_bytes,
        )
        summary = summarize_columns(problem, tables.resolve_states())
    if dataset.cached_items is None:
        return dataset.transform_batches(summary.remap_batch), summary
    return dataset.cache_batches(summary.remap_batch, max_bytes), summary


def tabulate_layout(
    problem: SearchProblem,
    dataset: Dataset[IndexedBatch],
    layout: Layout,
    child_nodes: Sequence[int],
) -> Tables:
    """Fill `layout`. A family omits the rows that intervene on its entry in `child_nodes`."""
    build_row_masks = problem.build_row_masks

    def tabulate_item(item: IndexedBatch) -> Tables:
        masks = build_row_masks(item.batch)
        if masks:
            masks = {
                family: masks[node] for family, node in enumerate(child_nodes) if node in masks
            }
        return tabulate_batch(layout, item.batch, masks)

    return dataset.reduce_batches(FunctionReducer(tabulate_item, add_in_order))


@contextmanager
def explain_column_errors() -> Iterator[None]:
    """Wrap a first pass, so that its error recommends options that structure learning has."""
    try:
        yield
    except FractionalLabelError as error:
        names = [*error.examples]
        examples = format_values([f"{name}={value}" for name, value in error.examples.items()], 3)
        raise DataError(
            t"Columns are discrete by default, but some contain fractions ({examples}). If these "
            t"are measurements, pass {Hint('continuous', names)}; if labels, declare them with "
            t"{Hint('states')}. To bin a measurement, pass "
            t"{Hint('bins', syntax='states=compute_bins(data, columns, count)')}."
        ) from None
    except InvalidBatchError:
        raise DataError(
            "A continuous column has weighted squares that are too large for a float64. Rescale "
            "the column."
        ) from None


@contextmanager
def suggest_exclusion() -> Iterator[None]:
    """Wrap a search, so that the error for a column that cannot be a node recommends `exclude`."""
    try:
        yield
    except LabelTypeError as error:
        raise DataError(t"{error} To omit it, pass {Hint('exclude', [error.column])}.") from None


def summarize_columns(problem: SearchProblem, tables: Tables) -> ColumnSummary:
    """Summarize the resolved `tables` of a layout from `build_layout`."""
    first_marginal = tables.layout.first_marginal
    weights, standard_deviations, isolated, messages = [], [], [], []
    for index, node in enumerate(problem.nodes):
        if index < problem.discrete_count:
            counts = tables.get_flat_cells(first_marginal + index)
            weight, state_count = float(counts.sum()), int(np.count_nonzero(counts))
            is_isolated = state_count < 2
            if node not in problem.structure.states and not is_isolated:
                levels = tables.levels[index]
                row_count = max(weight, tables.row_count) if tables.weighted else weight
                is_isolated = state_count >= max(MIN_UNIQUE_STATES, IDENTIFIER_FRACTION * row_count)
                if is_isolated:
                    messages.append(_describe_identifier(node, state_count, row_count))
                elif state_count >= MANY_NUMERIC_STATES and type(levels.labels[0]) is int:
                    messages.append(_describe_numeric_states(node, state_count))
                messages += collect_label_warnings(node, levels)
        else:
            cells = tables.get_flat_cells(first_marginal - len(problem.nodes) + index)
            moments = MomentArray(cells[None], 1)
            weight = float(moments.weight[0])
            if 0 < abs(moments.mean.item()) + abs(moments.factor.item()) < MIN_MAGNITUDE:
                raise DataError(
                    f"The squares of column {node!r} are too small for a float64. Rescale it."
                )
            epsilon = CONSTANT_EPSILONS * tables.epsilons[index - problem.discrete_count]
            is_isolated = (
                abs(moments.factor.item()) <= epsilon * abs(moments.mean.item()) * weight**0.5
            )
            standard_deviations.append(
                np.inf if is_isolated else abs(moments.factor.item()) / weight**0.5
            )
        weights.append(weight)
        if is_isolated:
            isolated.append(index)
    empty = [node for node, weight in zip(problem.nodes, weights, strict=True) if not weight]
    if len(empty) == len(weights):
        raise DataError("There are no rows with a value and a positive weight to learn from.")
    if empty:
        messages.append(
            Message(
                t"The columns {format_values(empty)} have no values, so they get no edges. To "
                t"omit them, pass {Hint('exclude', empty)}."
            )
        )
    return ColumnSummary(
        [Domain(tuple(levels.labels)) for levels in tables.levels],
        tables.row_count,
        np.array(weights),
        np.array(standard_deviations),
        problem.constraints.isolate_nodes(isolated),
        messages,
    )


def _describe_identifier(node: Name, state_count: int, row_count: float) -> str:
    return Message(
        t"{node!r} has {state_count:,} states in {row_count:,.0f} rows, so it gets no edges. If it "
        t"is an identifier, pass {Hint('exclude', [node])}; if it is a measurement, pass "
        t"{Hint('continuous', [node])}. To search over its states, declare them with "
        t"{Hint('states')}."
    )


def _describe_numeric_states(node: Name, state_count: int) -> str:
    return Message(
        t"{node!r} is a discrete node with {state_count:,} numeric states. If it is a measurement, "
        t"pass {Hint('continuous', [node])}. To keep the states, declare them with "
        t"{Hint('states')}."
    )
