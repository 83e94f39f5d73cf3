import os

import click

import fastbn as fb
from fastbn.cli import options
from fastbn.cli.files import lock_output
from fastbn.cli.fit_options import FitOptions
from fastbn.cli.option_groups import add_option_groups
from fastbn.cli.results import NetworkOutput
from fastbn.cli.standard_streams import print_message
from fastbn.data.labels import Name


@click.command("fit")
@click.option(
    "--hidden",
    multiple=True,
    metavar="NODE[=N]",
    help="A node without a column, and its number of states unless declared. Repeatable.",
)
@click.option(
    "--no-clobber", is_flag=True, help="If the output file exists, do nothing, and succeed."
)
@options.align
@add_option_groups
@options.strict
def command(
    structure_options: options.StructureOptions,
    hidden: tuple[str, ...],
    fit_options: FitOptions,
    no_clobber: bool,
    align: bool,
    inputs: options.SummarizeOptions,
    output: NetworkOutput,
) -> None:
    """Fit a network, and print its tables and report.

    STRUCTURE is a model string such as "[rain][wet|rain]", a JSON file with "parents", "states"
    and "continuous", or a network file. DATA is files, globs or directories of Parquet, CSV or
    Arrow rows, or statistics saved as .fbn.
    """
    if no_clobber and not output.output_path:
        raise click.UsageError("--no-clobber needs --output.")
    structure = _add_hidden_nodes(structure_options.build_structure(inputs), hidden)
    arguments = fit_options.build_estimate_arguments(structure)
    if fit_options.method and inputs.statistics_paths:
        raise click.UsageError("--method needs rows, not statistics.")
    method = fit_options.build_method()
    with lock_output(output.output_path):
        if no_clobber and output.output_path and os.path.exists(output.output_path):
            if not output.quiet:
                print_message(f"{output.output_path} exists, so --no-clobber skips the fit.")
            return
        if inputs.statistics_paths:
            network = fb.estimate(inputs.summarize_data(structure, align), **arguments)
        else:
            scan_arguments = inputs.build_scan_arguments()
            network = fb.fit(structure, inputs.data, method=method, **arguments, **scan_arguments)
        output.write_results(network)


def _add_hidden_nodes(structure: fb.Structure, texts: tuple[str, ...]) -> fb.Structure:
    hidden = [*structure.hidden]
    state_counts: dict[Name, int] = {}
    for name, _, count in (text.partition("=") for text in texts):
        node = options.find_node(name, structure)
        hidden.append(node)
        if count.isdecimal():
            if state_counts.setdefault(node, int(count)) != int(count):
                raise click.UsageError(f"--hidden gives {name!r} two different state counts.")
        elif count:
            raise click.UsageError(f"--hidden takes NODE or NODE=N, not {name}={count}.")
    return fb.Structure(structure, states=state_counts, hidden=[*dict.fromkeys(hidden)])
