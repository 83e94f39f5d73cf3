import csv
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal, TypedDict

import click

import fastbn as fb
from fastbn.cli import options
from fastbn.cli.files import lock_output
from fastbn.cli.methods import STRUCTURE_METHOD_SYNTAX, parse_structure_method
from fastbn.cli.option_groups import add_option_groups, declare_option
from fastbn.cli.output_paths import OutputPath
from fastbn.cli.priors import PRIOR_SYNTAX, parse_priors
from fastbn.cli.results import ReportOptions, save_output, write_report
from fastbn.cli.structures import read_structure
from fastbn.data.labels import Name
from fastbn.data.schema import UnknownPolicy
from fastbn.data.sources.opening import is_repeatable
from fastbn.display.network_text import format_structure
from fastbn.formats.protocol import GraphFormat
from fastbn.formats.registry import (
    STRUCTURE_FORMATS,
    get_formats_by_extension,
    load_format,
    split_extension,
)
from fastbn.learning.grouped.search_validation import SEARCH_WARNING_PREFIX
from fastbn.learning.scores import CRITERIA
from fastbn.learning.search.method import StructureMethod
from fastbn.nodes.prior import PriorOption


@dataclass(frozen=True)
class LearnInputs(options.SummarizeOptions):
    """The inputs of `fit`, without the options that structure learning does not have."""

    sequence: str | None = declare_option(hidden=True)
    time: str | None = declare_option(hidden=True)
    step: str | None = declare_option(hidden=True)
    absent_columns: Literal["error", "missing"] = declare_option(hidden=True, default="error")

    def __post_init__(self) -> None:
        if self.statistics_paths:
            raise click.UsageError("learn needs rows, not statistics.")
        if self.sequence or self.time or self.step or self.absent_columns != "error":
            raise click.UsageError(
                "learn does not take --sequence, --time, --step or --absent-columns."
            )


class LearnArguments(TypedDict):
    """The keyword arguments that `learn_structure` and `cross_validate_learning` share."""

    columns: list[str] | None
    exclude: list[str]
    continuous: list[str] | bool | None
    states: dict[Name, list[str] | fb.Bins] | None
    score: str | PriorOption
    penalty: float
    method: StructureMethod | None
    max_parents: int | None
    required: list[list[str]]
    forbidden: list[list[str]]
    tiers: list[list[str]]
    start: fb.Structure | None
    seed: int
    weights: str | None
    interventions: str | dict[Name, str] | None
    unknown: UnknownPolicy
    threads: int | None
    progress: bool


@dataclass(frozen=True)
class GraphOptions(options.DeclarationOptions):
    columns: tuple[str, ...] = declare_option(
        multiple=True, metavar="A,B,...", help="The nodes. By default, all but the weights."
    )
    exclude: tuple[str, ...] = declare_option(
        multiple=True, metavar="A,B,...", help="Columns to omit, such as identifiers."
    )
    method: str | None = declare_option(metavar="METHOD", help=f"{STRUCTURE_METHOD_SYNTAX}.")
    score: tuple[str, ...] = declare_option(
        multiple=True,
        metavar="SCORE",
        help="bic (the default), aic, loglik, or a prior for each node type, such as bdeu:1.",
    )
    penalty: float = declare_option(default=1.0, help="Multiplies the penalty of BIC or AIC.")
    max_parents: int | None = declare_option(
        type=click.IntRange(0), metavar="N", help="The most parents that a node may have."
    )
    required: tuple[str, ...] = declare_option(
        multiple=True, metavar="PARENT,CHILD", help="An edge that must be present. Repeatable."
    )
    forbidden: tuple[str, ...] = declare_option(
        multiple=True, metavar="PARENT,CHILD", help="An edge that must be absent. Repeatable."
    )
    tiers: tuple[str, ...] = declare_option(
        "--tier",
        multiple=True,
        metavar="NODE,...",
        help="Repeatable. No edge runs from a later tier to an earlier one.",
    )
    start: str | None = declare_option(metavar="STRUCTURE", help="The graph to start from.")
    seed: int = declare_option(type=click.IntRange(0), default=0, metavar="N", help="Default 0.")

    def build_arguments(self, inputs: LearnInputs) -> LearnArguments:
        scan = inputs.build_scan_arguments()
        continuous = _split_names(*self.continuous)
        is_criterion = len(self.score) == 1 and self.score[0].lower() in CRITERIA
        return LearnArguments(
            columns=_split_names(*self.columns) or None,
            exclude=_split_names(*self.exclude),
            continuous=True if continuous == ["all"] else continuous or None,
            states=self.build_states(inputs) or None,
            score=self.score[0] if is_criterion else parse_priors(self.score) or "bic",
            penalty=self.penalty,
            method=parse_structure_method(self.method) if self.method else None,
            max_parents=self.max_parents,
            required=_parse_edges(self.required, "--required"),
            forbidden=_parse_edges(self.forbidden, "--forbidden"),
            tiers=[*map(_split_names, self.tiers)],
            start=read_structure(self.start) if self.start else None,
            seed=self.seed,
            weights=scan["weights"],
            interventions=scan["interventions"],
            unknown=scan["unknown"],
            threads=scan["threads"],
            progress=scan["progress"],
        )


@click.command("learn")
@click.option(
    "-o",
    "--output",
    type=OutputPath(lambda: [*STRUCTURE_FORMATS, *get_formats_by_extension()]),
    metavar="FILE",
    help="Save the structure as .json, .dot or .modelstring, or fit it and save it as .fbn, .bif "
    "or another network file.",
)
@click.option(
    "--folds",
    metavar="N|COLUMN",
    help="Also cross-validate: learn and fit without each fold, and score that fold.",
)
@click.option("--target", metavar="NODE", help="With --folds: also score this node's prediction.")
@add_option_groups
@click.option(
    "--prior",
    "prior_texts",
    multiple=True,
    metavar="PRIOR",
    help=f"For the fit: {PRIOR_SYNTAX}.",
)
@options.strict
def command(
    output: str | None,
    folds: str | None,
    target: str | None,
    report_options: ReportOptions,
    graph_options: GraphOptions,
    inputs: LearnInputs,
    prior_texts: tuple[str, ...],
) -> None:
    """Learn a graph from rows, and print each node's parents.

    DATA is files, globs or directories of rows. In a list of names, double quotes enclose a name
    that contains a comma.
    """
    prior = parse_priors(prior_texts)
    needs_fit = output is not None and _stores_parameters(output)
    if prior_texts and not (needs_fit or folds):
        raise click.UsageError(
            "--prior needs a network file as --output, or --folds. To search, use --score."
        )
    if not needs_fit and (inputs.group_by or inputs.batch_id):
        raise click.UsageError(
            "--group-by and --batch-id apply only to the fit, so they need a .fbn file as --output."
        )
    if not folds and (target or report_options.report):
        raise click.UsageError("--target and --report need --folds.")
    if folds and inputs.group_by:
        raise click.UsageError(
            "--folds evaluates one network of all the rows, so it cannot be used with --group-by."
        )
    parsed_folds = options.parse_folds(folds) if folds else None
    if (needs_fit or folds) and not is_repeatable(inputs.data):
        raise click.UsageError(
            "A pipe cannot be read again for the fit. Save the structure with -o FILE.json."
        )
    arguments = graph_options.build_arguments(inputs)
    if isinstance(parsed_folds, str) and not graph_options.columns:
        arguments["exclude"] = [*dict.fromkeys([*arguments["exclude"], parsed_folds])]
    with lock_output(output), ExitStack() as stack:
        structure = fb.learn_structure(inputs.data, **arguments)
        sections = [format_structure(structure)]
        if parsed_folds is not None:
            # The search of all the rows has warned of the same columns.
            warnings.filterwarnings("ignore", SEARCH_WARNING_PREFIX, fb.FitWarning)
            result = fb.cross_validate_learning(
                inputs.data,
                folds=parsed_folds,
                target=None if target is None else options.find_node(target, structure),
                prior=prior,
                **arguments,
            )
            stack.enter_context(write_report(report_options.report, result.to_dict))
            sections.append(str(result))
        if needs_fit:
            network = fb.fit(structure, inputs.data, prior=prior, **inputs.build_scan_arguments())
            save_output(network, output)
        else:
            save_output(structure, output)
    if report_options.should_print:
        click.echo("\n\n".join(sections))


def _stores_parameters(path: str) -> bool:
    extension = split_extension(path)[0]
    return extension not in STRUCTURE_FORMATS and not isinstance(
        load_format(extension, path), GraphFormat
    )


def _split_names(*texts: str) -> list[str]:
    return [name for row in csv.reader(texts) for name in row]


def _parse_edges(texts: tuple[str, ...], option: str) -> list[list[str]]:
    if invalid := [text for text in texts if len(_split_names(text)) != 2]:
        raise click.UsageError(f"{option} takes PARENT,CHILD, not {invalid[0]!r}.")
    return [*map(_split_names, texts)]
