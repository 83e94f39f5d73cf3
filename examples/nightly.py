"""A week of a nightly job, with segments and a drift alert: python examples/nightly.py [DIRECTORY]

Each night brings a file of deliveries, and each depot has its own network. The scheduler runs the
third night twice. On the fourth a new depot opens, the fifth has no rows, and on the seventh rain
makes more deliveries late in the south. Pass a directory to keep the files.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import fastbn as fb

STRUCTURE = fb.Structure(
    "[rain][late|rain][distance][minutes|distance:late]", continuous=["distance", "minutes"]
)
PRIOR = [fb.BDeu(10), fb.BGe()]  # With a prior for every node, a new depot may start with one row.
MAX_DRIFT = 0.1
DRIFT_STATUS = 3


def write_deliveries(night: int, directory: Path) -> Path:
    """Generate a night's file, with missing values: Parquet on odd nights, CSV on even ones."""
    generator = np.random.default_rng(night)
    row_count = 0 if night == 5 else 30_000
    depot = generator.choice(["north", "south", "west"][: 3 if night >= 4 else 2], row_count)
    rain = generator.random(row_count) < 0.3
    late_in_rain = np.where((depot == "south") & (night == 7), 0.5, 0.25)
    late = generator.random(row_count) < np.where(rain, late_in_rain, 0.1)
    distance = generator.normal(12, 3, row_count)
    minutes = generator.normal(5 + 2 * distance + 20 * late, 4)
    columns = {"rain": rain, "late": late, "distance": distance, "minutes": minutes}
    masked = {x: pa.array(y, mask=generator.random(row_count) < 0.02) for x, y in columns.items()}
    path = directory / f"night-{night}.{'parquet' if night % 2 else 'csv'}"
    (parquet.write_table if night % 2 else csv.write_csv)(
        pa.table({"depot": depot, **masked}), path
    )
    return path


def run_night(data: Path, model_path: Path) -> int:
    """Add `data` to the model unless it has drifted, and return the exit status for a scheduler.

    A rerun is safe, also after a crash: a save is atomic, and a counted file is skipped.
    """
    tonight = fb.summarize(STRUCTURE, data, group_by="depot")
    if not model_path.exists():
        fb.save(fb.estimate(tonight, prior=PRIOR), model_path)
        print(f"{data.name}: created the model")
        return 0

    model = fb.load(model_path)
    updated = model.update(tonight)
    if updated.report.inputs_skipped:
        print(f"{data.name}: already counted")
        return 0
    drift = fb.compare(model, tonight)
    if drift.largest > MAX_DRIFT:
        print(f"{data.name}: drift, so the model is unchanged\n{drift}")
        return DRIFT_STATUS
    fb.save(updated, model_path)
    print(f"{data.name}: the model has {updated.rows}")
    return 0


def main(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    statuses = [
        run_night(write_deliveries(night, directory), directory / "model.fbn")
        for night in (1, 2, 3, 3, 4, 5, 6, 7)
    ]
    print(f"\nExit statuses: {statuses}\n")
    print(fb.load(directory / "model.fbn")["south"]["late"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary_directory))
