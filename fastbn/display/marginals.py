"""Each node's posterior, as a limited number of labelled bars for a plot or a page."""

from collections.abc import Mapping
from math import sqrt
from typing import NamedTuple

import numpy as np

from fastbn.arrays import Floats
from fastbn.data.labels import Label, Name
from fastbn.display.plot_style import truncate_label
from fastbn.inference.queries import Prediction

type Posteriors = Mapping[Name, Floats | Prediction[float]]

MAX_STATE_LENGTH = 20


class MarginalSummary(NamedTuple):
    lines: list[tuple[str, str, float | None]]
    """A label, its value as text, and the length of its bar from 0 to 1, if it has one."""
    has_evidence: bool


def summarize_posterior(
    posterior: Floats | Prediction[float],
    states: tuple[Label, ...],
    has_evidence: bool,
    max_lines: int,
) -> MarginalSummary:
    """If there are too many states, the least probable ones share the last line."""
    if isinstance(posterior, Prediction):
        values = {"mean": posterior.mean, "s.d.": sqrt(posterior.variance)}
        if has_evidence:
            values = {"value": posterior.mean}
        return MarginalSummary(
            [(x, _format_number(y), None) for x, y in values.items()], has_evidence
        )
    shown_count = len(states) if len(states) <= max_lines else max_lines - 1
    shown, others = np.split(np.argsort(-posterior, kind="stable"), [shown_count])
    bars = [
        (truncate_label(states[code], MAX_STATE_LENGTH), float(posterior[code]))
        for code in sorted(shown.tolist())
    ]
    if len(others):
        bars.append((f"({len(others):,} others)", float(posterior[others].sum())))
    return MarginalSummary([(x, format_percentage(p), p) for x, p in bars], has_evidence)


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def format_percentage(probability: float) -> str:
    """Only an impossible state shows as 0%, and only a certain one as 100%."""
    if probability == 0 or probability > 1 - 1e-12:
        return f"{probability:.0%}"
    if probability < 0.0005:
        return "<0.1%"
    return ">99.9%" if probability >= 0.9995 else f"{probability:.1%}"
