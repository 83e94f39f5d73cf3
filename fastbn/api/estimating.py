"""From statistics to networks and scores."""

from __future__ import annotations  # for `inspect.signature`, with TYPE_CHECKING imports

from math import fsum
from typing import TYPE_CHECKING, Literal, overload

from fastbn.api.network import Network, finish_fit
from fastbn.data.labels import Name
from fastbn.learning.estimate import estimate_parameters
from fastbn.learning.expected_statistics import remove_invalid_posteriors
from fastbn.learning.scores import compute_node_scores
from fastbn.model.fixed import FixedOption
from fastbn.model.grouped import GroupedStatistics
from fastbn.model.statistics import Statistics
from fastbn.nodes.distribution import Point
from fastbn.nodes.prior import PriorOption
from fastbn.nodes.protocol import EstimateOptions

if TYPE_CHECKING:
    from fastbn.api.grouped import GroupedNetwork

type Criterion = str | PriorOption


@overload
def estimate(
    statistics: Statistics,
    *,
    prior: PriorOption = ...,
    point: Point = ...,
    unbiased: bool = ...,
    fixed: FixedOption | None = ...,
) -> Network: ...
@overload
def estimate(
    statistics: GroupedStatistics,
    *,
    prior: PriorOption = ...,
    point: Point = ...,
    unbiased: bool = ...,
    fixed: FixedOption | None = ...,
) -> GroupedNetwork: ...
def estimate(
    statistics: Statistics | GroupedStatistics,
    *,
    prior: PriorOption = None,
    point: Point = "mean",
    unbiased: bool = False,
    fixed: FixedOption | None = None,
) -> Network | GroupedNetwork:
    """Estimate a network from statistics, by maximum likelihood unless there is a prior.

    Parameters
    ----------
    statistics : Statistics or GroupedStatistics
        From `summarize`, `load` or `Network.statistics`.
    prior : prior, list or mapping, optional
        One prior, a list with one for each node type, or a mapping by node.
    point : {"mean", "mode"}, default "mean"
        The point of the posterior to use. The mode is the MAP estimate.
    unbiased : bool, default False
        Divide the variance of a Gaussian node without a prior by n - p - 1, not n.
    fixed : mapping, optional
        By node, parameters to keep: a distribution such as `network[node]`, or what
        `Network.from_tables` takes. By default, those that were fixed in the fit of `statistics`.

    Returns
    -------
    Network or GroupedNetwork
    """
    options = EstimateOptions(prior=prior, point=point, unbiased=unbiased)
    if isinstance(statistics, GroupedStatistics):
        from fastbn.api.grouped import finish_grouped_fit
        from fastbn.learning.grouped.estimates import estimate_groups

        if fixed is not None:
            statistics = GroupedStatistics(statistics.joint.with_fixed(fixed))
        return finish_grouped_fit(estimate_groups(statistics, options))
    _validate_statistics(statistics)
    if fixed is not None:
        statistics = statistics.with_fixed(fixed)
    return finish_fit(remove_invalid_posteriors(estimate_parameters(statistics, options)))


@overload
def score(
    statistics: Statistics,
    criterion: Criterion,
    *,
    by_node: Literal[False] = ...,
    unbiased: bool = ...,
    initial: bool = ...,
) -> float: ...
@overload
def score(
    statistics: Statistics,
    criterion: Criterion,
    *,
    by_node: Literal[True],
    unbiased: bool = ...,
    initial: bool = ...,
) -> dict[Name, float]: ...
def score(
    statistics: Statistics,
    criterion: Criterion,
    *,
    by_node: bool = False,
    unbiased: bool = False,
    initial: bool = True,
) -> float | dict[Name, float]:
    """Score how well a structure explains its rows, in nats. Higher is better.

    Parameters
    ----------
    statistics : Statistics
        From `summarize`, `load` or `Network.statistics`.
    criterion : {"loglik", "aic", "bic"} or prior
        AIC subtracts 1 for each free parameter, and BIC log(n) / 2. A prior, as `estimate` takes
        it, gives the log marginal likelihood.
    by_node : bool, default False
        Return each node's term instead of their sum.
    unbiased : bool, default False
        Evaluate Gaussian likelihoods at the unbiased variance, as bnlearn does.
    initial : bool, default True
        With lags, whether to include the initial time slices, or else condition on them.

    Returns
    -------
    float or dict
    """
    _validate_statistics(statistics)
    scores = compute_node_scores(statistics, criterion, unbiased, initial)
    return scores if by_node else fsum(scores.values())


def _validate_statistics(statistics: object) -> None:
    if not isinstance(statistics, Statistics):
        raise TypeError(
            f"Expected the Statistics that summarize returns, not {type(statistics).__name__}."
        )
