from dataclasses import dataclass

import click
from click.core import ParameterSource

from fastbn.api.grouped import GroupedNetwork, finish_grouped_fit
from fastbn.api.network import Network, finish_fit
from fastbn.cli import options
from fastbn.cli.drift import AnyDrift, DriftError, DriftOptions, write_drift
from fastbn.cli.files import get_statistics, load_networks, load_statistics, lock_output
from fastbn.cli.option_groups import Command, add_option_groups
from fastbn.cli.results import NetworkOutput
from fastbn.cli.standard_streams import print_message
from fastbn.cli.structures import read_structure
from fastbn.data.options import ScanOptions
from fastbn.errors import emit_warnings, format_values
from fastbn.learning.grouped.fitting import update_groups
from fastbn.learning.updating import UpdateOptions, update_parameters
from fastbn.model.grouped import wrap_if_grouped
from fastbn.model.statistics import Statistics

STORED_OPTIONS = (
    "weights",
    "interventions",
    "unknown",
    "sequence",
    "time",
    "step",
    "group_by",
    "coded",
)
"""The options of the fit that apply to an update unless they are passed or disabled."""
DISABLING_FLAGS = ("weights", "interventions", "sequence", "time", "step", "coded", "csv-options")
UNTESTED_WARNING = "There are too few rows for any drift test, so --fail-above has no effect."


def _add_disabling_flags(command: Command) -> Command:
    for name in reversed(DISABLING_FLAGS):
        text = f"Do not apply the fit's {name.replace('csv-', 'CSV ')} setting."
        command = click.option(f"--no-{name}", is_flag=True, expose_value=False, help=text)(command)
    return command


@click.command("update")
@click.argument("path", metavar="NETWORK")
@click.option(
    "--decay",
    type=click.FloatRange(0, 1),
    metavar="FACTOR",
    help="If any input is new, first multiply the weight of the earlier rows by this.",
)
@click.option(
    "--align",
    metavar="STRUCTURE",
    help="Change to this structure, keeping the families that match.",
)
@click.option(
    "--new-sequences", is_flag=True, help="With lags: no sequence continues from the earlier rows."
)
@add_option_groups
@_add_disabling_flags
@options.strict
def command(
    path: str,
    decay: float | None,
    align: str | None,
    new_sequences: bool,
    drift_options: DriftOptions,
    inputs: options.SummarizeOptions,
    output: NetworkOutput,
) -> None:
    """Add rows to a saved network, as if it were refitted to all of them.

    NETWORK is a .fbn file, whose prior and reading options are kept. It changes only if --output
    names it. DATA is as for fit. Inputs that the network has already counted are skipped.

    With --fail-above, the new rows are first compared with the earlier ones. If they have drifted,
    the drift is printed and reported, and the network is not saved.
    """
    if drift_options.fail_above is None and (_is_passed("alpha") or _is_passed("design_effect")):
        raise click.UsageError("--alpha and --design-effect need --fail-above.")
    drift_check = _DriftCheck(drift_options, output)
    update_options = UpdateOptions(
        scan=ScanOptions(**inputs.build_scan_arguments()),
        overridden=frozenset(filter(_is_overridden, STORED_OPTIONS)),
        csv_options=not _is_passed("no_csv_options"),
        decay=decay,
        align=None if align is None else read_structure(align),
        new_sequences=new_sequences,
        validate_added=None if drift_options.fail_above is None else drift_check.validate_added,
    )
    with lock_output(output.output_path):
        network = load_networks(path)
        tables = get_statistics(network, path).tables
        structure = update_options.align or network.structure
        summaries = load_statistics(inputs.statistics_paths, structure, align is not None)
        data = inputs.data if inputs.has_rows else None
        result: Network | GroupedNetwork
        if isinstance(network, GroupedNetwork):
            updated = update_groups(network.parameters, data, summaries, update_options)
            result = finish_grouped_fit(updated)
        elif inputs.group_by is None:
            result = finish_fit(
                update_parameters(network.parameters, data, summaries, update_options)
            )
        else:
            raise click.UsageError(f"{path} has no groups, so --group-by needs a new fit.")
        if get_statistics(result, path).tables is tables:
            skipped = format_values(result.report.inputs_skipped)
            print_message(f"The model is unchanged: every input is already counted ({skipped}).")
        drift = drift_check.drift
        output.write_results(result, {} if drift is None else {"drift": drift.to_dict()})


@dataclass
class _DriftCheck:
    """The test of --fail-above. It stores its result for the report."""

    options: DriftOptions
    output: NetworkOutput
    drift: AnyDrift | None = None

    def validate_added(self, earlier: Statistics, added: Statistics) -> None:
        """Fixed nodes are freed, since their parameters are equal whatever their rows are."""
        from fastbn.drift.comparison import NothingToCompareError
        from fastbn.drift.grouped import GroupedDrift

        old, new = (wrap_if_grouped(x.with_fixed({})) for x in (earlier, added))
        try:
            self.drift = drift = self.options.measure_drift(old, new)
        except NothingToCompareError:
            emit_warnings(UNTESTED_WARNING)
            return
        if message := self.options.describe_excess(drift):
            write_drift(drift, self.output, self.output.max_rows)
            raise DriftError(
                f"{message} The model is unchanged. To add the rows, omit --fail-above."
            )
        if isinstance(drift, GroupedDrift) and drift.added_groups:
            labels = format_values(drift.added_groups)
            emit_warnings(f"--fail-above cannot test the rows of new groups: {labels}.")
        elif not drift.tested:
            emit_warnings(UNTESTED_WARNING)
        if isinstance(drift, GroupedDrift) and drift.removed_groups and self.output.should_print:
            print_message(f"Groups without new rows: {format_values(drift.removed_groups)}.")


def _is_overridden(name: str) -> bool:
    """Return whether the command line passes or disables the stored option `name`."""
    if _is_passed(name) and _is_passed(f"no_{name}"):
        raise click.UsageError(f"Pass either --{name} or --no-{name}, not both.")
    return _is_passed(name) or _is_passed(f"no_{name}")


def _is_passed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE
