"""How often the default search reaches the BIC of the true graph and of other libraries.

    python -m benchmarks.search_quality --seeds 10 alarm insurance hepar2 andes

Each line has the BIC of every graph less that of the true one, in nats, on one sample. PyBNesian
needs FASTBN_PYBNESIAN_PYTHON, and bnlearn needs FASTBN_RSCRIPT.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import fastbn as fb
from benchmarks import pybnesian_client, rows

TOLERANCE = 1e-3
R_SCRIPT = """
rows <- read.csv(commandArgs(TRUE)[1], colClasses = "factor", na.strings = "", check.names = FALSE)
write.table(bnlearn::arcs(bnlearn::tabu(rows)), quote = FALSE, row.names = FALSE, col.names = FALSE)
"""


def draw_frame(name, row_count, seed):
    """Return the true structure and distinct rows. States that no row has are dropped."""
    frame = rows.to_pandas(name, rows.draw_matrix(name, row_count, seed))
    for node in frame.select_dtypes("category"):
        frame[node] = frame[node].cat.remove_unused_categories()
    return rows.load_network(name).structure, frame


def compute_bic(edges, frame):
    graph = {node: [] for node in frame}
    for parent, child in edges:
        graph[child].append(parent)
    structure = fb.Structure(graph, continuous=[*frame.select_dtypes("float")])
    return fb.score(fb.summarize(structure, frame), "bic")


def run_pybnesian(structure, frame):
    return pybnesian_client.prepare_hill_climbing(structure, rows.to_arrow(frame))()


def run_pyagrum(structure, frame):
    import pyagrum

    learner = pyagrum.BNLearner(frame.apply(lambda column: "s" + column.cat.codes.astype(str)))
    learner.useGreedyHillClimbing().useScoreBIC().useNoPrior()
    return [tuple(map(learner.nameFromId, edge)) for edge in learner.learnDAG().arcs()]


def run_bnlearn(structure, frame):
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(path := Path(directory) / "rows.csv", index=False)
        command = [os.environ["FASTBN_RSCRIPT"], "-", path]
        output = subprocess.check_output(command, input=R_SCRIPT, text=True)
    return [tuple(line.split()) for line in output.splitlines()]


BASELINES = {"PyBNesian": run_pybnesian, "pyAgrum": run_pyagrum, "bnlearn": run_bnlearn}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("networks", nargs="+")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--baselines", nargs="*", choices=BASELINES, default=[*BASELINES])
    options = parser.parse_args()
    for name in options.networks:
        success_count = 0
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            structure, frame = draw_frame(name, options.rows, seed)
            graphs = {"fastbn": fb.learn_structure(frame).edges}
            graphs |= {x: BASELINES[x](structure, frame) for x in options.baselines}
            true_score = compute_bic(structure.edges, frame)
            gains = {x: compute_bic(edges, frame) - true_score for x, edges in graphs.items()}
            success_count += gains["fastbn"] >= max(0, *gains.values()) - TOLERANCE
            print(name, seed, *(f" {x} {gain:+,.1f}" for x, gain in gains.items()), flush=True)
        print(f"{name}: fastbn is best in {success_count} of {options.seeds} samples")


if __name__ == "__main__":
    main()
