"""How often a default fit with a latent node reaches the generating parameters' log-likelihood.

    python benchmarks/em_reliability.py --first-seed 1000 --count 20

Each seed gives one random problem of each family. A fit succeeds if its log-likelihood is at most
5 nats under that of the generating parameters. The script uses only the public API, so PYTHONPATH
can select another version of fastbn.
"""

import argparse
import time
import warnings
from statistics import median
from typing import NamedTuple

import numpy as np

import fastbn as fb

MAX_DEFICIT = 5
FAMILIES = ("latent class", "diagonal", "full covariance", "mixed", "few labels")
GAUSSIAN_PRIOR = fb.NormalInverseGamma(0, 1000, 1, 0.5)
"""Weak, so that a deficit is due to the start. `BGe()` widens narrow components."""


class Result(NamedTuple):
    deficit: float
    cpu_seconds: float
    converged: bool


def generate_network(family: str, generator: np.random.Generator) -> fb.Network:
    """Return a class node `h` with 2 to 7 states, and the children that `family` names."""
    if family == "few labels":
        family = str(generator.choice(["latent class", "diagonal", "mixed"]))
    class_count = int(generator.integers(2, 8))
    table_count = {"latent class": generator.integers(5, 15), "mixed": generator.integers(2, 7)}
    gaussian_count = 0 if family == "latent class" else generator.integers(1, 5)
    concentration, separation = generator.choice([0.3, 0.5, 1, 2]), generator.choice([1.5, 3, 6])
    class_probabilities = generator.dirichlet(np.full(class_count, generator.choice([1, 3, 10])))
    parents: dict[str, list[str]] = {"h": []}
    tables: dict[str, object] = {"h": class_probabilities}
    for index in range(table_count.get(family, 0)):
        parents[f"d{index}"] = ["h"]
        alpha = np.full(generator.integers(2, 6), concentration)
        tables[f"d{index}"] = generator.dirichlet(alpha, class_count)
    continuous = [f"x{index}" for index in range(gaussian_count)]
    for index, node in enumerate(continuous):
        regressors = continuous[:index] if family == "full covariance" else []
        parents[node] = ["h", *regressors]
        tables[node] = (
            generator.normal(0, separation, class_count),
            generator.normal(0, 0.7, (class_count, len(regressors))),
            generator.lognormal(0, 0.8, class_count),
        )
    return fb.Network.from_tables(fb.Structure(parents, continuous=continuous), tables)


def measure_fit(family: str, seed: int, method_name: str) -> Result:
    generator = np.random.default_rng([seed, FAMILIES.index(family)])
    truth = generate_network(family, generator)
    row_count = int(generator.choice([300, 1000, 3000, 20_000]))
    sample = truth.sample(row_count, seed=seed)
    columns = {node: np.array(sample[node].to_pylist(), float) for node in truth}
    label_count = generator.integers(2, 20) if family == "few labels" else 0
    columns["h"][label_count:] = np.nan
    prior, continuous = None, truth.structure.continuous
    if method_name != "EM":
        prior = {x: GAUSSIAN_PRIOR if x in continuous else fb.Dirichlet(1) for x in truth}
    method = fb.Gibbs(100, chains=1) if method_name == "Gibbs" else getattr(fb, method_name)()
    started = time.process_time()
    with warnings.catch_warnings(action="ignore", category=fb.FitWarning):
        network = fb.fit(truth.structure, columns, prior=prior, method=method, threads=1)
    cpu_seconds = time.process_time() - started
    deficit = truth.log_likelihood(columns).sum() - network.log_likelihood(columns).sum()
    return Result(float(deficit), cpu_seconds, network.report.converged)


def print_summary(name: str, results: list[Result]) -> None:
    success_count = sum(result.deficit <= MAX_DEFICIT for result in results)
    seconds = [result.cpu_seconds for result in results]
    print(
        f"{name:16} succeeded {success_count}/{len(results)}, "
        f"converged {sum(result.converged for result in results)}, "
        f"CPU seconds: median {median(seconds):.2f}, total {sum(seconds):.1f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--count", type=int, default=20, help="problems of each family")
    parser.add_argument("--method", choices=["EM", "MeanField", "Gibbs"], default="EM")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    all_results = []
    for family in FAMILIES:
        results = [measure_fit(family, seed, arguments.method) for seed in seeds]
        print_summary(family, results)
        for seed, result in zip(seeds, results, strict=True):
            if not result.deficit <= MAX_DEFICIT:
                print(f"    seed {seed}: {result.deficit:.1f} nats under")
        all_results += results
    print_summary("all", all_results)


if __name__ == "__main__":
    main()
