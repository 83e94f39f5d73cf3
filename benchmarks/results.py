"""The results of the benchmarks, which docs/benchmarks.csv stores."""

import csv
from pathlib import Path
from typing import NamedTuple

PATH = Path(__file__).parents[1] / "docs" / "benchmarks.csv"


class Result(NamedTuple):
    """A timing has a baseline, and its `value` is the baseline's time over fastbn's."""

    benchmark: str
    baseline: str
    value: str
    target: str
    outcome: str
    fastbn_ms: str = ""
    baseline_ms: str = ""
    work: str = ""
    """What is measured, in plain words."""


def format_ratio(ratio):
    return f"{ratio:.0f}" if ratio >= 100 else f"{ratio:#.3g}"


def describe_outcome(target, is_met):
    if not target:
        return ""
    return "met" if is_met else "missed"


def read_results():
    with PATH.open(newline="") as file:
        return [Result(**row) for row in csv.DictReader(file)]


def update_results(fresh, is_outdated):
    """Store `fresh`, and remove the stored rows for whose benchmark `is_outdated` is true."""
    results = [*(x for x in read_results() if not is_outdated(x.benchmark)), *fresh]
    results.sort(key=lambda result: result.benchmark.partition(".")[0])
    with PATH.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([Result._fields, *results])
