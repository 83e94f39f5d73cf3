"""The options that turn drift into an exit status."""

import sys
from dataclasses import dataclass
from math import inf, isnan

import click

import fastbn as fb
from fastbn.api.files import Saved
from fastbn.cli.option_groups import declare_option
from fastbn.cli.results import ReportOptions, write_report
from fastbn.display.drift import tabulate_drift
from fastbn.display.grouped import tabulate_grouped_drift

type AnyDrift = fb.Drift | fb.GroupedDrift


class DriftError(click.ClickException):
    exit_code = 3


class NumberRange(click.FloatRange):
    """Also rejects NaN, which passes the comparisons of `click.FloatRange`."""

    def convert(
        self, value: float, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        number: float = super().convert(value, param, ctx)
        if isnan(number):
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


@dataclass(frozen=True)
class DriftOptions:
    fail_above: float | None = declare_option(
        type=NumberRange(0, 1),
        metavar="SIZE",
        help="Exit with status 3 if a significant change is larger than this; 0 for any.",
    )
    alpha: float = declare_option(
        type=NumberRange(0, 1, min_open=True, max_open=True),
        default=0.01,
        show_default=True,
        metavar="P",
        help="The family-wise type I error rate of the drift tests.",
    )
    design_effect: float = declare_option(
        type=NumberRange(0, inf, min_open=True, max_open=True),
        default=1,
        metavar="FACTOR",
        help="Divide the counts by this, if weights are not frequencies or rows not independent.",
    )

    def measure_drift(self, old: Saved, new: Saved) -> AnyDrift:
        return fb.compare(old, new, alpha=self.alpha, design_effect=self.design_effect)

    def describe_excess(self, drift: AnyDrift) -> str | None:
        """Return the largest change as a sentence, if it is above `fail_above`."""
        if self.fail_above is None or drift.largest <= self.fail_above:
            return None
        subject = repr(drift.significant[0].node)
        if isinstance(drift, fb.GroupedDrift):
            subject += f" in group {drift.significant_groups[0]!r}"
        return f"{subject} has drifted by {drift.largest:.4g}, more than {self.fail_above:g}."


def write_drift(drift: AnyDrift, output: ReportOptions, max_rows: int) -> None:
    with write_report(output.report, drift.to_dict):
        pass
    if output.should_print:
        limit = max_rows or sys.maxsize
        click.echo(
            tabulate_grouped_drift(drift, limit)
            if isinstance(drift, fb.GroupedDrift)
            else tabulate_drift(drift, limit)
        )
