"""Writes the chart, and the part of docs/benchmarks.md between its two markers, from the results.

python -m benchmarks.page
"""

import os
import platform
import re
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

import fastbn as fb
from benchmarks import pybnesian_client
from benchmarks.page_rows import TABLES
from benchmarks.results import read_results

PAGE_PATH = Path(__file__).parents[1] / "docs" / "benchmarks.md"
GENERATED = re.compile(r"(<!-- generated -->\n).*(<!-- end of generated -->)", re.DOTALL)
LIBRARIES = "numpy pyarrow pandas polars duckdb pgmpy pyagrum scikit-learn"
PEERS = re.compile(
    r"PyBNesian|pyAgrum|pgmpy|bnlearn|polars|DuckDB|scikit-learn|hmmlearn|FLOP|SciPy|NumPy"
    r"|np\.|numpy\."
)
"""The baselines that do the same job. The others are references, such as one read."""
COLORS = {"faster": "#2f6fb0", "slower": "#c2691c"}


def write_page(results):
    by_key = {(result.benchmark, result.baseline): result for result in results}
    parts, charted = [_describe_machine()], {}
    for title, rows in TABLES.items():
        if absent := [key for _, *key in rows if tuple(key) not in by_key]:
            print(f"The table {title!r} omits these rows, which have no result: {absent}")
        listed = [(label, by_key[tuple(key)]) for label, *key in rows if tuple(key) in by_key]
        parts.append(f"### {title}\n\n{_format_results(listed)}")
        charted[title] = [row for row in listed if PEERS.search(row[1].baseline)]
    parts.append(f"## Losses\n\n{_format_losses(results)}")
    parts.append(f"## Missed targets\n\n{_format_misses(results)}")
    text = "\n".join(parts)
    page = GENERATED.sub(lambda match: f"{match[1]}\n{text}\n{match[2]}", PAGE_PATH.read_text())
    PAGE_PATH.write_text(page)
    draw_chart(
        {title: rows for title, rows in charted.items() if rows}, PAGE_PATH.with_suffix(".svg")
    )


def _describe_machine():
    from cpuinfo import get_cpu_info

    cpu = get_cpu_info()
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES.split())
    return (
        f"Measured on {os.cpu_count()} cores ({cpu['brand_raw']}, family {cpu.get('family')}), "
        f"with the {fb.INSTRUCTION_SET} kernels, on {platform.system()} and Python "
        f"{platform.python_version()}: {libraries}; "
        f"PyBNesian {pybnesian_client.get_version()} on Python 3.12, timed in its own process.\n"
    )


def _format_table(header, alignments, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, alignments.split(), *rows))


def _format_speed(speed):
    speed = float(speed)
    return f"{speed:,.0f}" if speed >= 10 else f"{speed:.1f}" if speed >= 3 else f"{speed:.2f}"


def _format_time(result):
    if not result.fastbn_ms:
        return ""
    milliseconds = float(f"{float(result.fastbn_ms):.2g}")
    return f"{milliseconds:g} ms" if milliseconds < 1000 else f"{milliseconds / 1000:g} s"


def _format_results(listed):
    rows = [
        (label, _format_time(result), result.baseline, _format_speed(result.value))
        for label, result in listed
    ]
    return _format_table(("Work", "Time", "Baseline", "Relative speed"), "--- --: --- --:", rows)


def _select_worst_cases(results, is_listed, get_margin):
    """Return the worst listed case of each test and baseline, and how many cases are listed."""
    groups = defaultdict(list)
    for result in results:
        groups[result.benchmark.partition("[")[0], result.baseline].append(result)
    worst_cases = [
        (min(listed, key=get_margin), f"{len(listed)} of {len(group)}")
        for group in groups.values()
        if (listed := [*filter(is_listed, group)])
    ]
    return sorted(worst_cases, key=lambda row: get_margin(row[0]))


def _format_losses(results):
    timings = [result for result in results if PEERS.search(result.baseline)]
    loss_count = sum(float(result.value) < 1 for result in timings)
    summary = f"A peer is faster in {loss_count} of the {len(timings)} comparisons with peers."
    rows = [
        (result.work, _format_time(result), result.baseline, _format_speed(result.value), count)
        for result, count in _select_worst_cases(
            timings, lambda result: float(result.value) < 1, lambda result: float(result.value)
        )
    ]
    if not rows:
        return f"{summary}\n"
    header = "Work", "Time", "Peer", "Relative speed", "Cases lost"
    table = _format_table(header, "--- --: --- --: --:", rows)
    return f"{summary} Each row is the worst of a set of similar cases.\n\n{table}"


def _format_misses(results):
    def get_margin(result):
        """A figure without a baseline, such as memory, sorts last."""
        return float(result.value) / float(result.target.split()[1]) if result.baseline else 1

    targeted = [result for result in results if result.target]
    miss_count = sum(result.outcome == "missed" for result in targeted)
    summary = f"{len(targeted) - miss_count} of the {len(targeted)} targets are met."
    rows = [
        (result.work, result.baseline, result.value, result.target, count)
        for result, count in _select_worst_cases(
            targeted, lambda result: result.outcome == "missed", get_margin
        )
    ]
    if not rows:
        return f"{summary}\n"
    header = "Work", "Baseline", "Relative speed, or figure", "Target", "Cases missed"
    table = _format_table(header, "--- --- --: --: --:", rows)
    return f"{summary} Each row is the worst of a set of similar cases.\n\n{table}"


def draw_chart(rows_by_title, path):
    """Draw a panel of bars for each table, on one logarithmic axis."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    heights = [*map(len, rows_by_title.values())]
    figure = Figure(figsize=(9, 0.6 + 0.22 * sum(heights) + 0.35 * len(heights)))
    figure.set_layout_engine("constrained")
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, rows) in zip(panels, rows_by_title.items(), strict=True):
        speeds = [float(result.value) for _, result in rows]
        colors = [COLORS["faster" if speed >= 1 else "slower"] for speed in speeds]
        bars = axes.barh(range(len(rows)), [x - 1 for x in speeds], 0.7, left=1, color=colors)
        texts = [f"{_format_speed(result.value)}, against {result.baseline}" for _, result in rows]
        for bar, text, speed in zip(bars, texts, speeds, strict=True):
            point = max(speed, 1), bar.get_center()[1]
            axes.annotate(text, point, (4, 0), textcoords="offset points", va="center", size=8)
        axes.set_yticks(range(len(rows)), [label for label, _ in rows])
        axes.set_title(title, loc="left", size=9, weight="bold")
        axes.set(xscale="log", ylim=(len(rows) - 0.5, -0.5))
        axes.axvline(1, color="#555555", linewidth=0.8)
        axes.tick_params(which="both", labelsize=8, length=0)
        axes.grid(axis="x", color="#e4e4e4")
        axes.set_axisbelow(True)
        axes.spines[:].set_visible(False)
    speeds = [float(result.value) for rows in rows_by_title.values() for _, result in rows]
    panels[-1].set_xlim(0.8 * min(1, *speeds), 12 * max(speeds))
    panels[-1].xaxis.set_major_formatter("{x:,g}")
    panels[-1].set_xlabel("speed relative to the peer (above 1, fastbn is faster)", size=9)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastbn"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    write_page(read_results())
