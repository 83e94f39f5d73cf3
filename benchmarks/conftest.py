"""The `compare_times` fixture, and the table of ratios that a run ends with."""

import shutil
from dataclasses import dataclass
from math import inf
from pathlib import Path

import pytest

import fastbn as fb
from benchmarks.page_labels import describe_work
from benchmarks.results import Result, describe_outcome, format_ratio, update_results
from benchmarks.timing import to_timed_call

COMPARISON_SECONDS = 0.8
MIN_ROUNDS, MAX_ROUNDS = 3, 200
SLOW_SECONDS, MIN_SLOW_ROUNDS = 0.5, 2
"""A call of fastbn that takes longer than this needs only this many runs."""
RESULTS = []
COLLECTED, STARTED = set(), set()
"""The names of the benchmarks in the files of this run, and of those that it has started."""


@dataclass
class Comparison:
    """The best time of fastbn and of each baseline, from interleaved runs."""

    test: pytest.Item
    seconds: dict

    def report_time_ratio(self, target, baseline):
        """Report against a `target` that is the most time, as a multiple of the baseline's."""
        self.report_speedup(target and 1 / target, baseline)

    def report_speedup(self, target, baseline):
        """Report how many times as fast as the baseline fastbn is."""
        ratio = self.seconds[baseline] / self.seconds["fastbn"]
        RESULTS.append(
            Result(
                _name_benchmark(self.test),
                baseline,
                format_ratio(ratio),
                f">= {round(target, 3):g}" if target else "",
                describe_outcome(target, ratio >= (target or 0)),
                *(f"{1000 * self.seconds[name]:.3f}" for name in ("fastbn", baseline)),
                _describe_test(self.test),
            )
        )

    def get_fastest_baseline(self):
        return min(self.seconds.keys() - {"fastbn"}, key=self.seconds.get)


@pytest.fixture
def compare_times(benchmark, request):
    """`compare_times(call, {name: baseline})` times calls without arguments. Check them first.

    The baselines run between fastbn's rounds, so that noise affects all of them equally. One
    that takes longer than `seconds` runs once. If it is a `TimedCall`, an earlier run counts.
    """

    def run(run_fastbn, baselines, seconds=COMPARISON_SECONDS):
        calls = {name: to_timed_call(baseline) for name, baseline in baselines.items()}
        best = {name: _get_first_seconds(call, seconds) for name, call in calls.items()}
        quick = [name for name in calls if best[name] < seconds]
        first_seconds = _get_first_seconds(to_timed_call(run_fastbn), SLOW_SECONDS)
        round_seconds = first_seconds + sum(best[name] for name in quick)

        def run_baselines():
            for name in quick:
                best[name] = min(best[name], calls[name].measure_seconds())

        min_rounds = MIN_ROUNDS if first_seconds < SLOW_SECONDS else MIN_SLOW_ROUNDS
        rounds = min(max(int(seconds / round_seconds), min_rounds), MAX_ROUNDS)
        benchmark.pedantic(run_fastbn, setup=run_baselines, rounds=rounds - 1)
        fastbn_seconds = min(first_seconds, benchmark.stats.stats.min)
        return Comparison(request.node, {"fastbn": fastbn_seconds, **best})

    return run


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """For large files, which a later benchmark may reuse or overwrite."""
    path = tmp_path_factory.mktemp("rows")
    yield path
    shutil.rmtree(path)


@pytest.fixture
def measured(request):
    """`measured(figure, target, met)` reports what is not a ratio of times, such as memory."""

    def record_figure(figure, target, met):
        name = _name_benchmark(request.node)
        outcome, work = describe_outcome(target, met), _describe_test(request.node)
        RESULTS.append(Result(name, "", figure, target or "", outcome, work=work))

    return record_figure


def _get_first_seconds(call, slow_seconds):
    """Time `call`, unless its earlier runs all took longer than `slow_seconds`."""
    return call.best_seconds if slow_seconds < call.best_seconds < inf else call.measure_seconds()


def _name_benchmark(test):
    name = test.name.removeprefix("test_")
    if "target" in test.fixturenames:  # It has a column of its own.
        name = name.replace(f"-{test.callspec.params['target']}]", "]")
    return f"{test.path.stem.removeprefix('test_')}.{name}"


def _describe_test(test):
    parameters = test.callspec.params if hasattr(test, "callspec") else {}
    return describe_work(_name_benchmark(test).partition("[")[0], parameters)


def pytest_addoption(parser):
    parser.addoption("--page", action="store_true", help="put the results in docs/benchmarks.csv")


def pytest_configure(config):
    # The peers warn freely, and pyAgrum crashes on import if its warning is an error.
    config.addinivalue_line("filterwarnings", "ignore")


def pytest_itemcollected(item):
    COLLECTED.add(_name_benchmark(item))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    STARTED.add(_name_benchmark(item))


def pytest_terminal_summary(terminalreporter, config):
    lines = [line[:-1] for line in (Result._fields, *RESULTS)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    terminalreporter.section(f"speed relative to each baseline, on {fb.INSTRUCTION_SET}")
    for line in lines:
        terminalreporter.line("  ".join(map(str.ljust, line, widths, strict=False)))
    if not config.getoption("--page"):
        return
    # An argument that names a test hides the other tests of its file.
    has_whole_files = not any("::" in argument for argument in config.args)
    collected_files = {name.partition(".")[0] for name in COLLECTED if has_whole_files}

    def is_outdated(name):
        """Return whether a benchmark has just run, even if it failed, or no longer exists."""
        file = name.partition(".")[0]
        is_removed = file in collected_files and name not in COLLECTED
        return (
            name in STARTED or is_removed or not Path(__file__).with_stem(f"test_{file}").exists()
        )

    update_results(RESULTS, is_outdated)
