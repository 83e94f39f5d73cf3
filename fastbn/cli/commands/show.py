import os
from dataclasses import astuple

import click

import fastbn as fb
from fastbn.cli import options, results
from fastbn.cli.evidence import EvidenceOptions
from fastbn.cli.files import (
    create_groups_error,
    create_not_a_network_error,
    load_fitted,
    select_group,
)
from fastbn.cli.option_groups import add_option_groups
from fastbn.cli.output_paths import ReportPath, open_output


@click.command("show")
@click.argument("path", metavar="FILE")
@click.argument("names", metavar="[NODE]...", nargs=-1)
@click.option(
    "--html",
    type=ReportPath(),
    metavar="FILE",
    help="Write the network as one self-contained page, instead of printing it.",
)
@add_option_groups
@options.group
@results.report
@results.max_rows
@options.strict
def command(
    path: str,
    names: tuple[str, ...],
    html: str | None,
    evidence_options: EvidenceOptions,
    group: str | None,
    report: str | None,
    max_rows: int,
) -> None:
    """Print a saved network, or some of its nodes, or a summary of saved statistics.

    The marginals on the --html page are conditioned on --given, --likelihood and --do.
    """
    if not html and any(astuple(evidence_options)):
        raise click.UsageError("Evidence needs --html. To print posteriors, use fastbn query.")
    value = select_group(load_fitted(path), path, group)
    if isinstance(value, fb.Statistics | fb.GroupedStatistics):
        if names or html:
            raise create_not_a_network_error(path)
        results.StatisticsOutput(report, quiet=False, output_path=None).write_results(value)
        return
    if isinstance(value, fb.GroupedNetwork):
        if names or html:
            raise create_groups_error(path)
        results.NetworkOutput(report, False, None, max_rows).write_results(value)
        return
    nodes = [options.find_node(name, value.structure) for name in names]
    if html and nodes:
        raise click.UsageError("--html writes the full network, so it takes no NODE.")
    with results.write_report(report, value.report.to_dict):
        if html:
            network = evidence_options.apply_intervention(value)
            title = ", ".join([os.path.basename(path), *(f"do({x})" for x in evidence_options.do)])
            page = network.to_html(title, given=evidence_options.parse_evidence(network))
            with open_output(html) as file:
                file.write(page.encode())
    if not html and report != "-":
        results.print_tables(value, nodes or value, max_rows)
        if value.statistics is not None and not nodes:
            click.echo(value.report)
