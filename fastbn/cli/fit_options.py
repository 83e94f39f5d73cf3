"""The options of the commands that fit a network: `fit` and `cross-validate`."""

from dataclasses import dataclass
from typing import Literal, TypedDict

import click

import fastbn as fb
from fastbn.cli.fixed import parse_fixed
from fastbn.cli.methods import METHOD_SYNTAX, parse_method
from fastbn.cli.option_groups import declare_option
from fastbn.cli.priors import PRIOR_SYNTAX, parse_priors
from fastbn.data.labels import Name
from fastbn.learning.method import FitMethod
from fastbn.learning.priors import assign_priors
from fastbn.nodes.distribution import Point
from fastbn.nodes.prior import PriorOption


class EstimateArguments(TypedDict):
    """The keyword arguments that `estimate`, `fit` and `cross_validate` share."""

    prior: PriorOption
    point: Point
    unbiased: bool
    fixed: dict[Name, object] | None


@dataclass(frozen=True)
class FitOptions:
    method: str | None = declare_option(
        metavar="METHOD", help=f"An iterative method: {METHOD_SYNTAX}."
    )
    prior: tuple[str, ...] = declare_option(
        multiple=True, metavar="PRIOR", help=f"{PRIOR_SYNTAX}. One of each at most."
    )
    point: Literal["mean", "mode"] = declare_option(
        type=click.Choice(["mean", "mode"]),
        default="mean",
        help="The posterior's point estimate. The mode is MAP.",
    )
    unbiased: bool = declare_option(is_flag=True, help="Divide variances by n - p - 1, not n.")
    fixed: tuple[str, ...] = declare_option(
        multiple=True,
        metavar="FILE:NODE,...",
        help="Keep the parameters that these nodes have in a network file. Repeatable.",
    )

    def build_method(self) -> FitMethod | None:
        return parse_method(self.method) if self.method else None

    def build_estimate_arguments(self, structure: fb.Structure) -> EstimateArguments:
        prior = parse_priors(self.prior)
        assign_priors(structure, prior)  # An invalid prior must fail before the pass over the rows.
        fixed = parse_fixed(self.fixed, structure) or None
        return EstimateArguments(prior=prior, point=self.point, unbiased=self.unbiased, fixed=fixed)
