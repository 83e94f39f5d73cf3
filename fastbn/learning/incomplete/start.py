"""Initial parameters: those of `start=`, and seeded ones that break the latent states' symmetry."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fastbn.arrays import Array, get_missing_mask
from fastbn.data.domain import Domain
from fastbn.data.labels import Name
from fastbn.errors import StructureError, format_values
from fastbn.learning.fixed_states import match_fixed_states
from fastbn.learning.incomplete.base_problem import Distributions, Factors, FitProblem
from fastbn.learning.incomplete.e_step import get_table_shape
from fastbn.learning.incomplete.latent import Assignments, align_states, select_states
from fastbn.learning.incomplete.problem import IncompleteDataProblem
from fastbn.model.lags import get_base_node
from fastbn.model.parameters import HasParameters, Parameters, build_distribution, to_parameters
from fastbn.model.statistics import Statistics
from fastbn.model.structure import Structure
from fastbn.nodes.conjugate import ConjugateDistribution
from fastbn.nodes.distribution import Distribution
from fastbn.nodes.factors import (
    DenseFactor,
    Factor,
    GaussianFactor,
    NativeFactor,
    build_dense_factor,
)
from fastbn.statistics.tables import Tables
from fastbn.statistics.tabulate import tabulate_batch

RANDOM_ASSIGNMENT_FRACTION = 0.02
"""Of a sampled row's weight, assigned to a random latent state, so no component starts narrow."""
SMOOTHING = 0.2
"""The fraction of a table over a latent node that is distributed at random."""
MIN_CELL_FRACTION = 1e-7
"""Of the rows, for a cell that has none. If its maximum is at zero, this much may remain in it."""


type StartOption = HasParameters | Parameters | Mapping[Name, object] | None


def require_native(node: Name, factor: Factor) -> NativeFactor:
    """Return `factor`, or raise `StructureError` if the E step cannot use it."""
    if isinstance(factor, DenseFactor | GaussianFactor) and factor.keys is None:
        return factor
    raise StructureError(
        f"EM, MeanField and Gibbs need a dense table or a linear regression for {node!r}, but its "
        f"distribution gives a {type(factor).__name__}."
    )


def read_start(problem: FitProblem, start: StartOption) -> Factors:
    """Return the factors of `start`, in the order of the fit's states."""
    if start is None:
        return {}
    structure = Structure(problem.structure.free_structure, states=problem.complete.states)
    excluded = {*structure.iterative_nodes, *structure.max_lags, *problem.sparse_nodes}
    excluded.difference_update(problem.nodes)
    nodes = [node for node in structure.order if node not in excluded]
    if isinstance(start, Mapping):
        structure.validate_node_names(start, "start")
        factors = {
            node: require_native(node, build_distribution(structure, node, start[node]).to_factor())
            for node in nodes
            if node in start
        }
    else:
        network = to_parameters(start)
        if absent := [node for node in problem.nodes if node not in network.distributions]:
            raise StructureError(f"The network given as start has no node {format_values(absent)}.")
        factors = {x: _align_factor(structure, network, x) for x in problem.nodes}
        for node in nodes:
            # A complete family needs no start, so there the network may differ from the structure.
            if node not in factors and node in network.distributions:
                with suppress(StructureError):
                    factors[node] = _align_factor(structure, network, node, keep_zeros=True)
    tied = {member: x for node, x in factors.items() for member in structure.get_tied_group(node)}
    factors = tied | factors
    for node, fixed in problem.complete.fixed.items():
        if node in factors:
            factor = require_native(node, fixed.to_factor())
            factors |= dict.fromkeys(structure.get_tied_group(node), factor)
    return factors


def read_initial_start(problem: FitProblem, start: StartOption, factors: Factors) -> Factors:
    """Return the initial factors of the nodes with lags, given those that `read_start` returned.

    A mapping has none, so there a table starts uniform.
    """
    nodes = [node for node in problem.initial_indices if node in factors]
    if start is None or not nodes:
        return {}
    unlagged = problem.subgraph.unlagged
    if isinstance(start, Mapping):
        shapes = {x: get_table_shape(unlagged, x) for x in nodes if not unlagged.is_continuous(x)}
        return {x: build_dense_factor(np.full(shape, 1 / shape[-1])) for x, shape in shapes.items()}
    network = to_parameters(start)
    distributions = {**network.distributions, **network.initial}
    network = replace(network, structure=network.structure.unlagged, distributions=distributions)
    return {node: _align_factor(unlagged, network, node) for node in nodes}


def _align_factor(
    structure: Structure, network: Parameters, node: Name, keep_zeros: bool = False
) -> NativeFactor:
    # The zeros of a default fit mean only that a cell had no complete row.
    replace_zeros = not (keep_zeros or network.statistics is None or network.statistics.is_expected)
    family = [*map(get_base_node, structure.parents[node]), node]
    if network.structure.parents[node] != structure.parents[node] or any(
        network.structure.is_continuous(name) != structure.is_continuous(name) for name in family
    ):
        raise StructureError(
            f"In the network given as start, {node!r} must have the parents "
            f"[{format_values(structure.parents[node])}] in that order, and the same nodes must be "
            "continuous as in the structure."
        )
    shape, indices = [], []
    for name in family:
        if not structure.is_continuous(name):
            states = network.states[name]
            codes = [*map(Domain(states).get_code, structure.states[name])]
            if None in codes:
                raise StructureError(
                    f"{name!r} has the states {format_values(structure.states[name])}, but the "
                    f"network given as start has {format_values(states)}. Declare the same states "
                    "in both."
                )
            shape.append(len(states))
            indices.append(np.array(codes))
    original = require_native(node, network.distributions[node].to_factor())
    factor = select_states(original, shape, indices)
    # The network may have states that the fit lacks.
    if isinstance(factor, DenseFactor) and (replace_zeros or factor.state_count < shape[-1]):
        table = factor.parameters
        if replace_zeros:
            table[table == 0] = MIN_CELL_FRACTION
        totals = table.sum(axis=-1, keepdims=True)
        uniform = np.full(table.shape, 1 / factor.state_count)
        return build_dense_factor(np.divide(table, totals, out=uniform, where=totals > 0))
    return factor


def fill_from_start(distribution: Distribution, start: Factors) -> Distribution:
    """Return `distribution` with the parameters of `start` where nothing else determines them."""
    factor = start.get(distribution.node)
    if factor is None or np.count_nonzero(distribution.totals) == distribution.totals.size:
        return distribution
    if not isinstance(distribution, ConjugateDistribution):
        return distribution
    return distribution.fill_empty_configurations(factor)


def build_start_statistics(
    problem: IncompleteDataProblem,
    assignments: Assignments,
    generator: np.random.Generator,
    is_randomized: bool = False,
    random_fraction: float = RANDOM_ASSIGNMENT_FRACTION,
) -> Statistics:
    """Return the statistics of each family's complete rows, plus those of the imputed sample.

    Unless `is_randomized`, a family without a latent node stays near its complete rows.
    """
    weight, subgraph = problem.summary.weight, problem.subgraph
    minimum = weight * min(1 / problem.complete.rows, MIN_CELL_FRACTION)
    # No cell may start at zero, which no iteration could leave.
    cells = {node: np.full(flat.size, minimum) for node, flat in problem.complete_cells.items()}
    if not (is_randomized or assignments or subgraph.continuous):
        return problem.build_statistics(cells, problem.complete_cells)
    imputed = _tabulate_imputed_sample(problem, assignments, generator, random_fraction)
    all_rows = problem.get_cells(imputed.scale_weights(weight), subgraph)
    one_row = problem.get_cells(imputed.scale_weights(weight * (1 / imputed.row_count)), subgraph)
    for node in problem.nodes:
        has_latent = not assignments.keys().isdisjoint((*subgraph.parents[node], node))
        if subgraph.is_continuous(node):
            cells[node] = (all_rows if is_randomized or has_latent else one_row)[node]
        elif is_randomized or has_latent:
            counts = all_rows[node].reshape(-1, len(subgraph.states[node]))
            noise = SMOOTHING * counts.mean(axis=1, keepdims=True) + minimum
            cells[node] = (counts + noise * generator.uniform(0.5, 1.5, counts.shape)).ravel()
    statistics = problem.build_statistics(cells, problem.complete_cells)
    return match_fixed_states(statistics, find_unlabelled_nodes(problem, assignments))


def find_unlabelled_nodes(problem: FitProblem, nodes: Iterable[Name]) -> list[Name]:
    return [node for node in nodes if not problem.label_counts[node].any()]


def build_start_factors(
    problem: IncompleteDataProblem, distributions: Distributions, latent: Sequence[Name]
) -> dict[Name, NativeFactor]:
    """Return the factors, with the states of `latent` matched to their labelled rows."""
    factors = {x: require_native(x, distributions[x].to_factor()) for x in problem.nodes}
    for node in latent:
        factors = align_states(problem, factors, node)
    fixed = [node for node in problem.structure.fixed_nodes if node in factors]
    return factors | {x: require_native(x, distributions[x].to_factor()) for x in fixed}


def _tabulate_imputed_sample(
    problem: IncompleteDataProblem,
    assignments: Assignments,
    generator: np.random.Generator,
    random_fraction: float,
) -> Tables:
    """Return the sample's tables, of total weight 1, with `assignments` and at random."""
    columns = {}
    for node, sampled in problem.sample_columns.items():
        column = impute_column(problem, node, sampled, generator)
        columns[node] = np.concatenate([assignments.get(node, column), column])
    weights = problem.sample.weights / problem.sample.weights.sum()
    weights = np.outer([1 - random_fraction, random_fraction], weights).ravel()
    return tabulate_batch(problem.subgraph.layout, problem.build_batch(columns, weights))


def impute_column(
    problem: FitProblem, node: Name, column: Array, generator: np.random.Generator
) -> Array:
    """Return the column of `node` in a sample, with each missing value drawn from its marginal."""
    column = column.copy()
    is_missing = get_missing_mask(column)
    count = np.count_nonzero(is_missing)
    if problem.subgraph.is_continuous(node):
        mean, variance = problem.margins[node]
        column[is_missing] = generator.normal(mean, np.sqrt(variance), count)
    else:
        # Every state is a choice once, so that one without a labelled row can occur.
        choices = np.append(column[~is_missing], np.arange(len(problem.subgraph.states[node])))
        column[is_missing] = choices[generator.integers(len(choices), size=count)]
    return column
