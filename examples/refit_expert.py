"""Refit a GeNIe network, with one table fixed: python examples/refit_expert.py [DIRECTORY]

pump.xdsl has an expert's probabilities, which become the prior for inspection records. The alarm is
calibrated, so its table is fixed. The new file differs from the expert's only in its probabilities:
it has the same states, noisy-MAX node, layout and comments. Pass a directory to keep the files.
"""

import sys
import tempfile
from pathlib import Path

from pyarrow import csv

import fastbn as fb

EXPERT_PATH = Path(__file__).with_name("pump.xdsl")


def write_inspections(expert: fb.Network, path: Path) -> None:
    """Generate records in which a high load wears 35% of the bearings, not the expert's 15%."""
    tables = {node: expert[node].table for node in expert}
    tables["Bearing"] = [[0.05, 0.95], [0.1, 0.9], [0.35, 0.65]]
    truth = fb.Network.from_tables(fb.Structure(expert, nodes={}), tables)
    csv.write_csv(truth.sample(5000, seed=0), path)


def main(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    expert, data = fb.load(EXPERT_PATH), directory / "inspections.csv"
    write_inspections(expert, data)

    # Each row of the expert's tables has the weight of 20 records.
    prior = fb.BDe(expert, 20, per_configuration=True)
    refit = fb.fit(expert, data, prior=prior, fixed={"Alarm": expert["Alarm"]})
    fb.save(refit, directory / "pump-refit.xdsl")

    print(fb.compare(expert, refit), end="\n\n")
    for name, network in {"Expert": expert, "Refit": refit}.items():
        worn, _ = network.query("Bearing", given={"Load": "high", "Alarm": "on"})
        print(f"{name}: P(Bearing=worn | Load=high, Alarm=on) = {worn:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary_directory))
