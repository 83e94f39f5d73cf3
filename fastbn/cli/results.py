"""Saving and printing networks, statistics and reports."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import click

import fastbn as fb
from fastbn.api.files import Saved
from fastbn.cli.option_groups import declare_option, to_field
from fastbn.cli.output_paths import STANDARD_OUTPUT, OutputPath, ReportPath, open_output
from fastbn.cli.standard_streams import handle_write_error, record_output_written
from fastbn.data.labels import Name
from fastbn.display.grouped import tabulate_grouped_network
from fastbn.display.network_text import tabulate_node
from fastbn.display.report_text import tabulate_statistics
from fastbn.errors import emit_warnings
from fastbn.formats.atomic import is_stream
from fastbn.formats.registry import NATIVE, get_formats_by_extension
from fastbn.learning.grouped.estimates import collect_grouped_state_warnings
from fastbn.model.grouped import GroupedParameters
from fastbn.model.label_warnings import collect_state_warnings

MAX_STATES = 100

max_rows = click.option(
    "--max-rows",
    type=click.IntRange(0),
    default=1000,
    show_default=True,
    metavar="N",
    help="Lines to print of each table; 0 for all, and for every state.",
)
report = click.option(
    "--report", type=ReportPath(), metavar="FILE", help='Write a JSON report; "-" prints it alone.'
)


@dataclass(frozen=True)
class ReportOptions:
    report: str | None = to_field(report)
    quiet: bool = declare_option(
        "-q", "--quiet", is_flag=True, help="Print only warnings and errors."
    )

    @property
    def should_print(self) -> bool:
        return not self.quiet and self.report != STANDARD_OUTPUT


@dataclass(frozen=True)
class NetworkOutput(ReportOptions):
    output_path: str | None = declare_option(
        "-o",
        "--output",
        type=OutputPath(get_formats_by_extension),
        metavar="FILE",
        help="Save the network. Only .fbn keeps the statistics that an update needs.",
    )
    max_rows: int = to_field(max_rows)

    def write_results(
        self, network: fb.Network | fb.GroupedNetwork, entries: dict[str, object] | None = None
    ) -> None:
        """Add `entries` to the report. Files are written first, in case the pipe is closed."""
        with write_report(self.report, lambda: build_report(network) | (entries or {})):
            save_output(network, self.output_path)
        if self.should_print:
            print_networks(network, self.max_rows)
            # On a terminal, the warnings have just been shown.
            click.echo(
                replace(network.report, warnings=()) if sys.stdout.isatty() else network.report
            )


@dataclass(frozen=True)
class StatisticsOutput(ReportOptions):
    output_path: str | None = declare_option(
        "-o",
        "--output",
        type=OutputPath(lambda: [NATIVE]),
        metavar="FILE",
        required=True,
        help="The .fbn file for the statistics.",
    )

    def write_results(self, value: fb.Statistics | fb.GroupedStatistics) -> None:
        if isinstance(value, fb.GroupedStatistics):
            statistics, messages = value.pooled, collect_grouped_state_warnings(value)
        else:
            statistics, messages = value, collect_state_warnings(value)
        if statistics.tables.is_empty:
            messages.append("No row has both a weight and a value, so the statistics are empty.")
        # A later fit emits these too, but the rows may have been deleted by then.
        emit_warnings(*messages)
        row_counts = _count_used_rows(statistics)
        summary = {
            "rows_read": statistics.rows,
            "rows": row_counts,
            "states": statistics.states,
            "skipped": dict(statistics.tables.skipped),
            "inputs_counted": statistics.inputs.counted,
            "inputs_skipped": statistics.inputs.skipped,
            "warnings": messages,
        }
        with write_report(self.report, lambda: summary | _list_groups(value)):
            save_output(value, self.output_path)
        if self.should_print and isinstance(value, fb.GroupedStatistics):
            click.echo(f"{value!r}\n")
        if self.should_print:
            click.echo(tabulate_statistics(statistics, row_counts))


@contextmanager
def write_report(path: str | None, get_content: Callable[[], object]) -> Iterator[None]:
    """Write `get_content()` as JSON to `path`, if there is one and the block succeeds.

    A report file is written before the block, so that a full disk fails the command before the
    block replaces any output. It is renamed into place afterwards.
    """
    if path is None:
        yield
        return
    data = f"{json.dumps(get_content(), indent=2, default=str)}\n".encode()
    is_file = path != STANDARD_OUTPUT and not is_stream(path)
    with ExitStack() as stack:
        file = stack.enter_context(open_output(path))
        if is_file:
            file.write(data)
            file.flush()
        yield
        try:
            with stack.pop_all():
                if not is_file:
                    file.write(data)
        except OSError as error:
            handle_write_error(error)


def build_report(network: fb.Network | fb.GroupedNetwork) -> dict[str, object]:
    return network.report.to_dict() | _list_groups(network)


def _list_groups(value: Saved) -> dict[str, object]:
    """Return the entry of a report that lists each group's label and rows, if there are groups."""
    groups = value.parameters if isinstance(value, fb.GroupedNetwork) else value
    if not isinstance(groups, GroupedParameters | fb.GroupedStatistics):
        return {}
    pairs = zip(groups.labels, groups.get_row_counts(), strict=True)
    return {"groups": [{"label": label, "rows_read": count} for label, count in pairs]}


def print_networks(network: fb.Network | fb.GroupedNetwork, max_rows: int) -> None:
    """Print the tables of one network, or else the list of groups."""
    if isinstance(network, fb.Network):
        print_tables(network, network, max_rows)
    else:
        click.echo(f"{tabulate_grouped_network(network.parameters, max_rows or sys.maxsize)}\n")


def save_output(value: Saved | fb.Structure, path: str | None) -> None:
    if path:
        fb.save(value, path)
        record_output_written()


def print_tables(network: fb.Network, nodes: Iterable[Name], max_rows: int) -> None:
    max_states = MAX_STATES if max_rows else sys.maxsize
    for node in nodes:
        for table in tabulate_node(network.parameters, node, max_rows or sys.maxsize, max_states):
            click.echo(f"{table}\n")


def _count_used_rows(statistics: fb.Statistics) -> dict[Name, float]:
    row_counts = {}
    for node in statistics.structure.nodes:
        weight = statistics.tables.get_total_weight(statistics.structure.get_family_index(node))
        row_counts[node] = int(weight) if weight.is_integer() else weight
    return row_counts
