import click

import fastbn as fb
from fastbn.cli import options, results
from fastbn.cli.drift import DriftError, DriftOptions, write_drift
from fastbn.cli.files import load_fitted
from fastbn.cli.option_groups import add_option_groups
from fastbn.errors import format_values
from fastbn.formats.registry import STRUCTURE_FORMATS, get_formats_by_extension, split_extension


@click.command("compare")
@click.argument("old")
@click.argument("new")
@add_option_groups
@results.max_rows
@options.strict
def command(
    old: str, new: str, drift_options: DriftOptions, output: results.ReportOptions, max_rows: int
) -> None:
    """Show where two networks differ significantly.

    OLD and NEW are network files or saved statistics, of one graph and of separate rows. A size is
    the fraction of a distribution's probability that moved, from 0 to 1. Files with groups are
    compared group by group.
    """
    if split_extension(new)[0] not in (*get_formats_by_extension(), *STRUCTURE_FORMATS):
        raise fb.FormatError(
            f"{new} is not a network file or statistics. To compare rows, summarize them first: "
            f"fastbn summarize {old} {new} -o FILE.fbn"
        )
    drift = drift_options.measure_drift(load_fitted(old), load_fitted(new))
    if drift_options.fail_above is not None and not drift.tested:
        cause = "OLD or NEW must be a .fbn file with enough rows."
        if isinstance(drift, fb.GroupedDrift) and drift.added_groups and not drift:
            cause = f"Only NEW has the groups {format_values(drift.added_groups)}."
        raise fb.DataError(f"Nothing can be tested, so --fail-above would always pass. {cause}")
    write_drift(drift, output, max_rows)
    if message := drift_options.describe_excess(drift):
        raise DriftError(message)
