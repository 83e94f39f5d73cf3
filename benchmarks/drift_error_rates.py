"""Measure how often `compare(...).largest > 0.1`, without drift and with it.

Usage: python benchmarks/drift_error_rates.py [TRIAL_COUNT [SEED]]. It uses only the API of 0.1.0,
so it also measures that release. Each trial draws both samples independently.
"""

import sys

import numpy as np

import fastbn as fb

NOISES = {
    "normal": lambda generator, size: generator.normal(size=size),
    "Laplace": lambda generator, size: generator.laplace(size=size),
    "exponential": lambda generator, size: generator.exponential(size=size),
    "t(3)": lambda generator, size: generator.standard_t(3, size),
    "lognormal(1)": lambda generator, size: generator.lognormal(0, 1, size),
    "lognormal(2)": lambda generator, size: generator.lognormal(0, 2, size),
    "Pareto(1.5)": lambda generator, size: generator.pareto(1.5, size),
    "98% zeros": lambda generator, size: (
        generator.lognormal(size=size) * (generator.random(size) < 0.02)
    ),
}
HELD_OUT_NOISES = {
    "t(5)": lambda generator, size: generator.standard_t(5, size),
    "Cauchy": lambda generator, size: generator.standard_cauchy(size),
    "Weibull(0.5)": lambda generator, size: generator.weibull(0.5, size),
    "gamma(0.2)": lambda generator, size: generator.gamma(0.2, size=size),
    "lognormal(1.5)": lambda generator, size: generator.lognormal(0, 1.5, size),
    "Pareto(2.5)": lambda generator, size: generator.pareto(2.5, size),
    "80% zeros": lambda generator, size: (
        generator.exponential(size=size) * (generator.random(size) < 0.2)
    ),
    "rare outliers": lambda generator, size: (
        generator.normal(size=size) * np.where(generator.random(size) < 0.0005, 100, 1)
    ),
}
"""The tests were designed on `NOISES`, and then checked on these."""
INFINITE_VARIANCE = {"Pareto(1.5)", "Cauchy"}
GRAPHS = {
    "root": "[y]",
    "segments": "[segment][y|segment]",
    "additive": "[x][y|x]",
    "multiplicative": "[x][y|x]",
}
ROW_COUNTS = [(300, 300), (30_000, 300), (5_000, 5_000), (60_000, 3_000)]
CHANGES = {"shift": (10_000, 300), "scale": (3_000, 3_000), "slope": (10_000, 300)}
"""Half a standard deviation; twice the noise; half a standard deviation for each unit of x."""


def summarize_sample(generator, draw_noise, design, row_count, shift=0, scale=1, slope=0):
    columns = {"y": scale * draw_noise(generator, row_count) + shift}
    if design == "segments":
        columns["segment"] = generator.integers(50, size=row_count)
        columns["y"] *= 1 + columns["segment"] % 3
    elif design == "additive":
        columns["x"] = generator.normal(size=row_count)
        columns["y"] += (2 + slope) * columns["x"]
    elif design == "multiplicative":
        columns["x"] = generator.lognormal(size=row_count)
        columns["y"] *= columns["x"]
    structure = fb.Structure(GRAPHS[design], continuous=[name for name in "xy" if name in columns])
    return fb.summarize(structure, columns)


def measure_rejection_rate(generator, trial_count, draw_noise, design, row_counts, **change):
    rejection_count = 0
    for _ in range(trial_count):
        old = summarize_sample(generator, draw_noise, design, row_counts[0])
        new = summarize_sample(generator, draw_noise, design, row_counts[1], **change)
        rejection_count += fb.compare(old, new).largest > 0.1
    return rejection_count / trial_count


def measure_power(generator, trial_count, draw_noise):
    """Return the detection rate of each of `CHANGES`."""
    sample = draw_noise(generator, 1_000_000)
    changes = {
        "shift": {"shift": sample.std() / 2},
        "scale": {"scale": 2, "shift": -sample.mean()},
        "slope": {"slope": sample.std() / 2},
    }
    return [
        measure_rejection_rate(
            generator,
            trial_count,
            draw_noise,
            "additive" if name == "slope" else "root",
            row_counts,
            **changes[name],
        )
        for name, row_counts in CHANGES.items()
    ]


def print_rates(noises, trial_count, seed):
    print("| Noise | False positives | Worst case |", " | ".join(CHANGES), "|")
    for name, draw_noise in noises.items():
        generator = np.random.default_rng(seed)
        rates = {
            (design, counts): measure_rejection_rate(
                generator, trial_count, draw_noise, design, counts
            )
            for design in GRAPHS
            for counts in ROW_COUNTS
        }
        worst_case = max(rates, key=rates.get)
        cells = [name, f"{np.mean([*rates.values()]):.1%}", f"{rates[worst_case]:.0%} {worst_case}"]
        if name not in INFINITE_VARIANCE:
            cells += [f"{rate:.0%}" for rate in measure_power(generator, trial_count, draw_noise)]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    trial_count = int(sys.argv[1]) if len(sys.argv) > 1 else 40
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else 2028
    print_rates({"normal": NOISES["normal"], **HELD_OUT_NOISES}, trial_count, seed)
