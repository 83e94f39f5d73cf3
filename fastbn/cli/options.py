"""Options that several commands share, and the parsing of their values."""

import csv
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypedDict

import click

import fastbn as fb
from fastbn.cli.bins import BINS_HELP, resolve_bins
from fastbn.cli.files import is_fbn_path, sum_statistics
from fastbn.cli.option_groups import declare_option, to_field
from fastbn.cli.structures import read_structure
from fastbn.data.labels import Name
from fastbn.data.options import ScanOptions
from fastbn.data.schema import UnknownPolicy
from fastbn.data.types import Data
from fastbn.errors import suggest_names
from fastbn.learning.grouped.folds import MAX_FOLDS
from fastbn.learning.inputs import identify_batch
from fastbn.model.graph import validate_unique
from fastbn.model.grouped import require_same_grouping, to_joint_statistics, wrap_if_grouped

POLICIES = click.Choice(["error", "missing"])


def _fail_on_warnings(context: click.Context, option: click.Parameter, is_strict: bool) -> None:
    if is_strict:
        warnings.simplefilter("error", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)


strict = click.option(
    "--strict",
    is_flag=True,
    expose_value=False,
    callback=_fail_on_warnings,
    help="Fail on any warning, and write nothing.",
)
group = click.option("--group", metavar="LABEL", help="Of a file with groups, use only this one.")
threads = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="By default, all available cores."
)


def should_show_progress() -> bool:
    return sys.stderr.isatty()


@dataclass(frozen=True)
class DeclarationOptions:
    continuous: tuple[str, ...] = declare_option(
        multiple=True, metavar="NODE,...", help='Gaussian nodes, or "all".'
    )
    states: tuple[str, ...] = declare_option(
        multiple=True, metavar="NODE=A,B", help="A node's states, in order. Repeatable."
    )
    bins: tuple[str, ...] = declare_option(multiple=True, metavar="NODE=EDGES", help=BINS_HELP)

    def build_states(
        self, inputs: WeightedInputOptions, structure: fb.Structure | None = None
    ) -> dict[Name, list[str] | fb.Bins]:
        """Return the states that `--states` and `--bins` declare."""
        labels = _parse_assignments(self.states, "--states")
        edges = _parse_assignments(
            [x for text in self.bins for x in _expand_nodes(text, structure)], "--bins"
        )
        validate_unique([*labels, *edges], "nodes of --states and --bins")
        if structure is not None:
            edges = {find_node(str(name), structure): text for name, text in edges.items()}
        options = ScanOptions(
            weights=inputs.weights,
            absent_columns=inputs.absent_columns,
            threads=inputs.threads,
            progress=should_show_progress(),
        )
        bins = resolve_bins(edges, None if inputs.statistics_paths else inputs.data, options)
        return {**{node: text.split(",") for node, text in labels.items()}, **bins}


@dataclass(frozen=True)
class StructureOptions(DeclarationOptions):
    text: str = to_field(click.argument("text", metavar="STRUCTURE"))

    def build_structure(self, inputs: WeightedInputOptions) -> fb.Structure:
        structure = read_structure(self.text)
        names = split_names(self.continuous, structure)
        continuous = [*structure.continuous, *names]
        if names == ["all"] and "all" not in structure.parents:
            continuous = [node for node in structure.nodes if node not in structure.declared_types]
        states = self.build_states(inputs, structure)
        return fb.Structure(structure, states=states, continuous=[*dict.fromkeys(continuous)])


@dataclass(frozen=True)
class CsvOptions:
    encoding: str | None = declare_option(metavar="NAME", help="Of CSV files; by default UTF-8.")
    delimiter: str | None = declare_option(
        metavar="CHAR", help='Of CSV files, such as ";" or "tab".'
    )
    decimal: str | None = declare_option(metavar="CHAR", help="The decimal separator of CSV files.")
    thousands: str | None = declare_option(
        metavar="CHAR", help="The thousands separator of CSV files."
    )
    quote: str | None = declare_option(metavar="CHAR", help="The quote of CSV files; '' for none.")
    escape: str | None = declare_option(metavar="CHAR", help="Precedes a quote inside a CSV field.")
    missing: tuple[str, ...] = declare_option(
        multiple=True, metavar="TEXT", help="A missing value in CSV files. Repeatable."
    )
    names: str | None = declare_option(
        metavar="A,B,...", help="The columns of CSV files with no header."
    )
    header: bool | None = declare_option(
        "--header/--no-header", default=None, help="Whether the first CSV row is a header."
    )
    skip_footer: int | None = declare_option(
        type=click.IntRange(min=0), metavar="N", help="Ignore the last N lines of each CSV file."
    )

    def wrap_data(self, data: Data) -> Data:
        """Return `data` in a `Csv`, if any option was given."""
        wrapped = fb.Csv(
            data,
            encoding=self.encoding,
            delimiter="\t" if self.delimiter in ("tab", r"\t") else self.delimiter,
            decimal=self.decimal,
            thousands=self.thousands,
            quote=self.quote,
            escape=self.escape,
            missing=self.missing or None,
            names=None if self.names is None else tuple(map(str.strip, self.names.split(","))),
            header=self.header,
            skip_footer=self.skip_footer,
        )
        return data if wrapped == fb.Csv(data) else wrapped


@dataclass(frozen=True)
class InputOptions(CsvOptions):
    paths: tuple[str, ...] = to_field(
        click.argument("paths", metavar="DATA...", nargs=-1, required=True)
    )
    coded: bool = declare_option(is_flag=True, help="Integers are state indices; -1 is missing.")
    unknown: Literal["error", "missing"] = declare_option(
        type=POLICIES, default="error", help="How to treat a value that is not a state of its node."
    )
    sequence: str | None = declare_option(metavar="COLUMN", help="With lags: the sequence ids.")
    time: str | None = declare_option(metavar="COLUMN", help="With lags: the time of each row.")
    step: str | None = declare_option(
        metavar="INTERVAL",
        help="With --time: the interval of a regular series, such as 1 or 15min. Absent steps "
        "are missing rows.",
    )
    threads: int | None = to_field(threads)

    @property
    def statistics_paths(self) -> list[str]:
        """The DATA arguments that are statistics, not rows."""
        return [path for path in self.paths if is_fbn_path(path)]

    @property
    def has_rows(self) -> bool:
        return len(self.statistics_paths) < len(self.paths)

    @property
    def data(self) -> Data:
        """The DATA arguments that are rows, with their CSV options."""
        paths = [path for path in self.paths if not is_fbn_path(path)]
        data = paths[0] if len(paths) == 1 else paths
        return self.wrap_data(fb.Coded(data) if self.coded else data)


class RowArguments(TypedDict):
    """The keyword arguments with which `cross_validate` reads rows."""

    weights: str | None
    interventions: str | dict[Name, str] | None
    unknown: UnknownPolicy
    sequence: str | None
    time: str | None
    step: str | None
    absent_columns: UnknownPolicy
    threads: int | None
    progress: bool


class ScanArguments(RowArguments):
    """The keyword arguments that `summarize`, `fit` and `ScanOptions` share."""

    group_by: str | None
    batch_id: str | None


@dataclass(frozen=True)
class WeightedInputOptions(InputOptions):
    weights: str | None = declare_option(
        metavar="COLUMN", help="The column of each row's frequency."
    )
    interventions: tuple[str, ...] = declare_option(
        multiple=True,
        metavar="[NODE=]COLUMN",
        help="The column that names each row's intervened node; or, repeatable, a node and the "
        "boolean column that indicates an intervention on it.",
    )
    absent_columns: Literal["error", "missing"] = declare_option(
        type=POLICIES, default="error", help="How to treat a file that lacks a node's column."
    )

    def build_row_arguments(self) -> RowArguments:
        return RowArguments(
            weights=self.weights,
            interventions=self._parse_interventions(),
            unknown=self.unknown,
            sequence=self.sequence,
            time=self.time,
            step=self.step,
            absent_columns=self.absent_columns,
            threads=self.threads,
            progress=should_show_progress(),
        )

    def _parse_interventions(self) -> str | dict[Name, str] | None:
        if len(self.interventions) == 1 and "=" not in self.interventions[0]:
            return self.interventions[0]
        return _parse_assignments(self.interventions, "--interventions") or None


@dataclass(frozen=True)
class SummarizeOptions(WeightedInputOptions):
    group_by: str | None = declare_option(
        metavar="COLUMN", help="Keep a separate result for each label of this column."
    )
    batch_id: str | None = declare_option(
        metavar="ID",
        help="Identifies DATA, in place of its files' digests, so that it is never counted twice.",
    )

    def __post_init__(self) -> None:
        if (self.weights or self.interventions) and not self.has_rows:
            raise click.UsageError("--weights and --interventions need rows, not statistics.")

    def summarize_data(
        self, structure: fb.Structure, align: bool
    ) -> fb.Statistics | fb.GroupedStatistics:
        """Return the statistics of all DATA: its rows, plus any saved statistics."""
        if not self.statistics_paths:
            return fb.summarize(structure, self.data, **self.build_scan_arguments())
        saved = sum_statistics(self.statistics_paths, structure, align)
        if self.has_rows:
            rows = fb.summarize(structure, self.data, **self.build_scan_arguments())
            require_same_grouping(to_joint_statistics(rows), saved, "add")
            return wrap_if_grouped(to_joint_statistics(rows) + saved)
        if self.group_by not in (None, saved.options.values.get("group_by")):
            raise fb.DataError(f"The saved statistics are not grouped by {self.group_by!r}.")
        if self.batch_id is not None:
            saved = replace(saved, inputs=saved.inputs.identify_by(identify_batch(self.batch_id)))
        return wrap_if_grouped(saved)

    def build_scan_arguments(self) -> ScanArguments:
        return {**self.build_row_arguments(), "group_by": self.group_by, "batch_id": self.batch_id}


align = click.option(
    "--align", is_flag=True, help="Convert saved statistics of another structure to STRUCTURE."
)


def split_names(texts: Sequence[str], structure: fb.Structure) -> list[str]:
    """Split each text at its commas, unless it is the name of a node."""
    return [x for text in texts for x in ([text] if text in structure.parents else text.split(","))]


def find_node(text: str, structure: fb.Structure) -> Name:
    """Return the node whose name prints as `text`. In a saved network it may be an integer."""
    for node in structure.nodes:
        if str(node) == text:
            return node
    raise fb.StructureError(f"There is no node {text!r}. {suggest_names(text, structure.nodes)}")


def parse_folds(text: str) -> int | str:
    """Return the number of folds, or the name of their column."""
    if not text.isdecimal():
        return text
    if not 2 <= int(text) <= MAX_FOLDS:
        raise click.UsageError(f"--folds must be from 2 to {MAX_FOLDS:,}, not {text}.")
    return int(text)


def _expand_nodes(text: str, structure: fb.Structure | None) -> list[str]:
    """Return `A,B=VALUE` as an assignment for each node. Double quotes enclose a comma."""
    names, separator, value = text.partition("=")
    if not (names and separator) or (structure is not None and names in structure.parents):
        return [text]
    return [f"{name}={value}" for name in next(csv.reader([names]))]


def _parse_assignments(texts: Sequence[str], option: str) -> dict[Name, str]:
    if invalid := [text for text in texts if "=" not in text]:
        raise click.UsageError(f"{option} takes NODE=..., not {invalid[0]!r}.")
    assignments = [text.partition("=") for text in texts]
    validate_unique([node for node, _, _ in assignments], f"nodes of {option}")
    return {node: value for node, _, value in assignments}
