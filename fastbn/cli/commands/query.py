from collections.abc import Mapping, Sequence
from itertools import product

import click
import numpy as np

import fastbn as fb
from fastbn.arrays import Floats
from fastbn.cli import evidence, options, results
from fastbn.cli.files import load_network
from fastbn.cli.option_groups import add_option_groups
from fastbn.cli.output_paths import STANDARD_OUTPUT
from fastbn.data.intervals import abbreviate_label
from fastbn.data.labels import Name
from fastbn.display.text import TextTable
from fastbn.inference.posteriors import JointMoments
from fastbn.inference.queries import Prediction

type QueryResult = tuple[dict[str, object], TextTable]
"""A result for JSON, and the same for printing."""


@click.command("query")
@click.argument("path", metavar="NETWORK")
@click.argument("names", metavar="[NODE]...", nargs=-1)
@click.option("--joint", is_flag=True, help="The nodes' joint distribution, not each one's own.")
@click.option("--map", "is_map", is_flag=True, help="The nodes' most probable joint states.")
@click.option("--json", "is_json", is_flag=True, help="Print JSON; the same as --report -.")
@add_option_groups
@options.group
@results.report
@options.strict
def command(
    path: str,
    names: tuple[str, ...],
    joint: bool,
    is_map: bool,
    is_json: bool,
    evidence_options: evidence.EvidenceOptions,
    inference_options: evidence.InferenceOptions,
    group: str | None,
    report: str | None,
) -> None:
    """Print the posterior of some nodes, by default all, given evidence and interventions."""
    if joint and (is_map or not names):
        raise click.UsageError("--joint needs at least one NODE, and excludes --map.")
    if is_json and report not in (None, STANDARD_OUTPUT):
        raise click.UsageError("--json prints the report, so it takes no --report FILE.")
    network = evidence_options.apply_intervention(load_network(path, group))
    nodes = [options.find_node(name, network.structure) for name in names]
    given, arguments = evidence_options.parse_evidence(network), inference_options.build_arguments()
    if is_map:
        states = network.query_map(nodes or None, given, **arguments)
        document: dict[str, object] = {"map": {str(node): x for node, x in states.items()}}
        lines = [[str(node), abbreviate_label(state)] for node, state in states.items()]
        table = TextTable("Most probable states", ["node", "state"], lines, 1)
    elif joint:
        document, table = _describe_joint(network, nodes, network.query(nodes, given, **arguments))
    else:
        marginals = network.query_marginals(given, nodes=nodes or None, **arguments)
        document, table = _describe_marginals(network, marginals)
    report = STANDARD_OUTPUT if is_json else report
    with results.write_report(report, lambda: document):
        if report != STANDARD_OUTPUT:
            click.echo(table)


def _describe_marginals(
    network: fb.Network, marginals: Mapping[Name, Floats | Prediction[float]]
) -> QueryResult:
    by_node: dict[str, dict[str, float]] = {}
    rows: list[tuple[Name, object, float]] = []
    for node, marginal in marginals.items():
        _require_possible(marginal[0])
        labels = network.parameters.states.get(node, Prediction._fields)
        by_node[str(node)] = {str(x): float(y) for x, y in zip(labels, marginal, strict=True)}
        rows += [(node, x, float(y)) for x, y in zip(labels, marginal, strict=True)]
    return {"marginals": by_node}, _build_table(["node", "state", "posterior"], rows, 2)


def _describe_joint(
    network: fb.Network, nodes: Sequence[Name], joint: Floats | JointMoments
) -> QueryResult:
    if isinstance(joint, JointMoments):
        _require_possible(joint.mean[0])
        mean, covariance = joint.mean.tolist(), joint.covariance.tolist()
        rows = [(node, mean[index], *covariance[index]) for index, node in enumerate(nodes)]
        table = _build_table(["node", "mean", *nodes], rows, 1)
        return {"nodes": nodes, "mean": mean, "covariance": covariance}, table
    _require_possible(joint.flat[0])
    states = [network.parameters.states[node] for node in nodes]
    cells = zip(product(*states), joint.ravel().tolist(), strict=True)
    table = _build_table([*nodes, "probability"], [(*x, p) for x, p in cells], len(nodes))
    return {"nodes": nodes, "states": states, "probabilities": joint.tolist()}, table


def _require_possible(value: float) -> None:
    if np.isnan(value):
        raise fb.DataError("The evidence has probability zero, so it has no posterior.")


def _build_table(
    header: Sequence[Name], rows: Sequence[Sequence[object]], label_count: int
) -> TextTable:
    """The first `label_count` columns are labels, and the others are numbers."""
    lines = [
        [*map(abbreviate_label, x[:label_count]), *map("{:.6g}".format, x[label_count:])]
        for x in rows
    ]
    return TextTable("Posterior", [*map(str, header)], lines, label_count)
