"""What limits a fit on many cores: the time with the GIL held, and the peak memory."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as pc
import pyarrow.parquet as pq
import pytest

import fastbn as fb
from benchmarks import generated, rows

MEGABYTE = 10**6
MAX_MEGABYTES = 600
SAMPLE_RATE = 500
GIL_PROGRAM = """
import pickle, sys, time, fastbn, pyarrow
structure, data, row_count = pickle.load(open(sys.argv[1], "rb"))
if isinstance(data, pyarrow.Table):  # A pickled slice would contain its whole buffer.
    data = pyarrow.Table.from_batches(data.to_batches(4096))
assert fastbn.fit(structure, data).statistics.rows == row_count
def repeat_fit():
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline:
        fastbn.fit(structure, data)
start = time.process_time()
repeat_fit()
print("CPU seconds:", time.process_time() - start)
"""
MEMORY_PROGRAM = """
import pickle, sys, fastbn
structure, paths, row_count, threads = pickle.load(sys.stdin.buffer)
statistics = fastbn.summarize(structure, paths, threads=threads)
assert statistics.rows == row_count
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(1024 * int(peak), statistics.tables.nbytes)
"""

pytestmark = pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="needs /proc")


@pytest.fixture(scope="module")
def structure():
    return rows.load_network("alarm").structure


@pytest.fixture(scope="module")
def frame():
    return rows.to_pandas("alarm", rows.draw_matrix("alarm", rows.PEER_ROWS))


@pytest.fixture(scope="module")
def table(frame):
    return pa.table(rows.to_arrow(frame)).replace_schema_metadata()


def measure_gil_share(input_path):
    """Return the time with the GIL held, over the CPU time of all threads, in repeated fits.

    py-spy does not sample native threads, so the CPU time comes from the process.
    """
    output_path = input_path.with_suffix(".txt")
    command = ["py-spy", "record", "--gil", "--nonblocking", f"--rate={SAMPLE_RATE}"]
    command += ["--format=raw", "--output", output_path]
    command += ["--", sys.executable, "-c", GIL_PROGRAM, input_path]
    # py-spy may exit with an error after it has written its samples, if the child ends first.
    output = subprocess.run(command, capture_output=True, check=False, text=True).stdout
    stacks = [line.rpartition(" ") for line in output_path.read_text().splitlines()]
    sample_count = sum(
        int(count) for stack, _, count in stacks if "repeat_fit" in stack or "_worker" in stack
    )
    return sample_count / SAMPLE_RATE / float(output.partition("CPU seconds:")[2].split()[0])


@pytest.mark.skipif(not shutil.which("py-spy"), reason="needs py-spy")
@pytest.mark.parametrize(("form", "target"), [("pandas", 1), ("Parquet", 3), ("small chunks", 3)])
def test_time_with_the_gil_held(measured, structure, frame, table, form, target, tmp_path):
    table = pa.concat_tables([table] * 5)
    if form == "pandas":
        data = pd.concat([frame] * 5, ignore_index=True)
    elif form == "Parquet":
        pq.write_table(table, data := tmp_path / "rows.parquet", store_schema=False)
    else:
        data = table
    input_path = tmp_path / "input.pickle"
    with input_path.open("wb") as file:
        pickle.dump((structure, data, len(table)), file)
    percentage = 100 * measure_gil_share(input_path)
    input_path.unlink()
    measured(f"{percentage:.1f}%", f"<= {target}%", percentage <= target)


def measure_peak_megabytes(structure, paths, row_count, threads=None):
    """Return the peak of a new process that summarizes `paths`, and the size of its tables."""
    arguments = pickle.dumps((structure, paths, row_count, threads))
    output = subprocess.check_output([sys.executable, "-c", MEMORY_PROGRAM], input=arguments)
    return [int(byte_count) / MEGABYTE for byte_count in output.split()]


def write_copies(table, path, count, **options):
    """Write `count` files, since several paths to one file are read once."""
    if path.suffix == ".csv":
        pc.write_csv(table, path, pc.WriteOptions(quoting_style="none"))
    else:
        pq.write_table(table, path, store_schema=False, **options)
    return [path, *(path.copy(path.with_stem(f"copy {index}")) for index in range(1, count))]


def build_case(name, structure, table, directory):
    """Return the structure, the paths and their row count."""
    path, count, options = directory / "rows.parquet", 10, {}
    match name:
        case "CSV":
            path, count = directory / "rows.csv", 2
        case "small row groups":
            options = {"row_group_size": 50_000}
        case "large row groups":
            table, count = pa.concat_tables([table] * 4), 3
            options = {"row_group_size": len(table)}
        case "2,000 columns":
            columns = {f"n{x}": table[x % table.num_columns][:30_000] for x in range(2000)}
            table, count = pa.table(columns), 5
            structure = fb.Structure({f"n{x}": [f"n{x - 1}"][:x] for x in range(2000)})
        case "Gaussian":
            structure, columns = generated.generate_columns("Gaussian", 2_000_000)
            table, count, options = pa.table(columns), 4, {"use_dictionary": False}
        case "large tables":
            codes = np.random.default_rng(0).integers(1200, size=(11, 1_000_000), dtype=np.int16)
            table = pa.table({f"n{x}": column for x, column in enumerate(codes)})
            structure = fb.Structure({f"n{x}": [f"n{x - 1}"][:x] for x in range(len(codes))})
    return structure, write_copies(table, path, count, **options), count * len(table)


@pytest.mark.parametrize(
    "name",
    [
        "Parquet",
        "small row groups",
        "large row groups",
        "2,000 columns",
        "Gaussian",
        "large tables",
        "CSV",
    ],
)
def test_memory_on_32_threads(measured, structure, table, name, tmp_path):
    peak, tables = measure_peak_megabytes(*build_case(name, structure, table, tmp_path), threads=32)
    shutil.rmtree(tmp_path)
    limit = MAX_MEGABYTES + tables
    measured(f"{peak:.0f} MB", f"<= {limit:.0f}", peak <= limit)


def report_growth(measured, few, many):
    measured(f"{many:.0f} MB", "<= 500", many <= 500)
    measured(f"{many / few:.2f} x {few:.0f} MB at a tenth", "<= 1.1", many <= 1.1 * few)


def test_memory_of_200_million_parquet_rows(measured, structure, table, tmp_path):
    paths = write_copies(table, tmp_path / "rows.parquet", 100)
    peaks = [measure_peak_megabytes(structure, paths[:n], n * len(table))[0] for n in (10, 100)]
    shutil.rmtree(tmp_path)
    report_growth(measured, *peaks)


def test_memory_of_one_row_group_of_40_million_rows(measured, structure, table, tmp_path):
    peaks = []
    for copies in (2, 20):
        repeated = pa.concat_tables([table] * copies)
        paths = write_copies(repeated, tmp_path / "rows.parquet", 1, row_group_size=len(repeated))
        peaks.append(measure_peak_megabytes(structure, paths, len(repeated))[0])
    report_growth(measured, *peaks)


def test_memory_of_a_large_csv(measured, structure, table, tmp_path):
    peaks = []
    for part in (table.slice(0, len(table) // 2), pa.concat_tables([table] * 5)):
        paths = write_copies(part, tmp_path / "rows.csv", 1)
        peaks.append(measure_peak_megabytes(structure, paths, len(part))[0])
    shutil.rmtree(tmp_path)
    report_growth(measured, *peaks)
