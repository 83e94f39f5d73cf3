import sys

import click

import fastbn as fb
from fastbn.cli import options, results
from fastbn.cli.fit_options import FitOptions
from fastbn.cli.option_groups import add_option_groups
from fastbn.display.grouped import tabulate_validation

DEFAULT_FOLDS = 5


@click.command("cross-validate")
@click.option(
    "--folds",
    default=str(DEFAULT_FOLDS),
    show_default=True,
    metavar="N|COLUMN",
    help="The number of folds, or the column of each row's fold.",
)
@click.option("--target", metavar="NODE", help="Also score the prediction of this node.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Of the folds.")
@add_option_groups
@results.max_rows
@options.strict
def command(
    structure_options: options.StructureOptions,
    folds: str,
    target: str | None,
    seed: int,
    fit_options: FitOptions,
    inputs: options.WeightedInputOptions,
    output: results.ReportOptions,
    max_rows: int,
) -> None:
    """Score each fold with a fit to the other folds.

    STRUCTURE is as for fit, and DATA is rows. With --sequence, each sequence stays in one fold.

    A graph that was learned from these rows scores too well. For that, use learn --folds.
    """
    if inputs.statistics_paths:
        raise click.UsageError("DATA must be rows, not statistics.")
    parsed_folds = options.parse_folds(folds)
    structure = structure_options.build_structure(inputs)
    result = fb.cross_validate(
        structure,
        inputs.data,
        folds=parsed_folds,
        target=None if target is None else options.find_node(target, structure),
        seed=seed,
        method=fit_options.build_method(),
        **fit_options.build_estimate_arguments(structure),
        **inputs.build_row_arguments(),
    )
    with results.write_report(output.report, result.to_dict):
        pass
    if output.should_print:
        click.echo(tabulate_validation(result, max_rows or sys.maxsize))
