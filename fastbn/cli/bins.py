"""The option `--bins`."""

from collections.abc import Mapping

import click

from fastbn.data.bins import Bins
from fastbn.data.intervals import parse_edge
from fastbn.data.labels import Name
from fastbn.data.options import ScanOptions
from fastbn.data.sources.opening import is_repeatable
from fastbn.data.types import Data
from fastbn.learning.binning import SUMMARY_TYPES, compute_column_bins

BINS_HELP = (
    "Bin a numeric column at these edges, such as delay=0,15,60, or at edges from the rows: "
    "delay=quantile:5 or delay,load=uniform:5. Repeatable."
)


def resolve_bins(
    texts: Mapping[Name, str], data: Data | None, options: ScanOptions
) -> dict[Name, Bins]:
    """Return each node's bins. Those of a strategy take one pass over `data`, which is all DATA."""
    bins, requests = {}, {}
    for node, text in texts.items():
        strategy, _, count = text.partition(":")
        if strategy in SUMMARY_TYPES and count.isdecimal():
            requests[node] = strategy, int(count)
            continue
        try:
            edges = [*map(parse_edge, text.split(","))]
        except ValueError:
            raise click.UsageError(
                f"--bins takes NODE=EDGE,..., NODE=quantile:N or NODE=uniform:N, not {node}={text}."
            ) from None
        bins[node] = Bins(edges)
    if not requests:
        return bins
    if data is None or not is_repeatable(data):
        raise click.UsageError(
            "--bins with quantile or uniform reads the rows twice, so DATA cannot be a pipe or "
            "statistics. Give the edges, as in NODE=0,15,60."
        )
    return bins | compute_column_bins(data, requests, options)
