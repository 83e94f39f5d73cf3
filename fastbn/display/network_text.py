"""Directed and undirected networks as text."""

from typing import TYPE_CHECKING

from fastbn.data.control_characters import escape_control_characters
from fastbn.data.labels import Name
from fastbn.display.parameter_text import tabulate_parameters
from fastbn.display.text import TextTable, format_count
from fastbn.model.parameters import Parameters
from fastbn.model.structure import Structure

if TYPE_CHECKING:
    from fastbn.learning.undirected import UndirectedFit

MAX_NODES = 50
INITIAL_PREFIX = "Initial time slices: "


def format_network(parameters: Parameters) -> str:
    """Return the tables of the first `MAX_NODES` nodes."""
    nodes = parameters.structure.nodes
    sections = [repr(parameters.distributions[node]) for node in nodes[:MAX_NODES]]
    if len(nodes) > MAX_NODES:
        sections.append(f"(and {len(nodes) - MAX_NODES:,} more nodes)")
    initial = list(parameters.initial.values())[:MAX_NODES]
    sections += [f"{INITIAL_PREFIX}{distribution!r}" for distribution in initial]
    return "\n\n".join(sections)


def format_structure(structure: Structure) -> str:
    """Return a line for each node, with its parents."""
    counts = {"node": len(structure.nodes), "edge": len(structure.edges)}
    lines = [", ".join(f"1 {noun}" if x == 1 else f"{x:,} {noun}s" for noun, x in counts.items())]
    for node, parents in structure.parents.items():
        lines.append(f"  {node} <- {', '.join(map(str, parents))}" if parents else f"  {node}")
    return "\n".join(map(escape_control_characters, lines))


def tabulate_node(
    parameters: Parameters, node: Name, max_rows: int, max_states: int
) -> list[TextTable]:
    """Return the table of `node` and then, if it has lags, that of its initial time slices."""
    distributions = {"": parameters.distributions[node]}
    if node in parameters.initial:
        distributions[INITIAL_PREFIX] = parameters.initial[node]
    tables = []
    for prefix, distribution in distributions.items():
        table = tabulate_parameters(distribution.to_parameter_table(), max_rows, max_states)
        tables.append(table._replace(title=prefix + table.title))
    return tables


def format_undirected_fit(fit: UndirectedFit) -> str:
    status = "" if fit.converged else " (not converged)"
    lines = [
        f"Undirected network of {len(fit.parameters.states):,} variables and "
        f"{len(fit.cliques):,} cliques, on {format_count(fit.rows)} rows",
        f"  log-likelihood {fit.trace[-1]:.10g}, after {len(fit.trace)} sweeps{status}",
    ]
    if fit.deviance is not None:
        degrees = format_count(fit.degrees_of_freedom)
        lines.append(f"  deviance {fit.deviance:.6g} on {degrees} degrees of freedom")
    return "\n".join(lines)
