"""A month of a nightly job under an unreliable scheduler: python -m tests.api.nightly.month SEED

Each run is a fork of this process, which has imported everything. The data is
written to `events/` in the working directory. The last line printed counts what happened.
"""

import itertools
import json
import os
import random
import signal
import sys
from collections import Counter
from pathlib import Path

import filelock  # noqa: F401
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import fastbn as fb
import fastbn.api.files
import fastbn.cli.commands.update
import fastbn.formats.fbn.document
from fastbn.cli import main

DAY_COUNT = 30
NEW_STATE_DAY, NEW_COLUMN_DAY, REMOVED_COLUMN_DAY, CSV_DAY = 6, 12, 19, 25
COMMIT_EVENTS = ("fcntl.flock", "os.rename", "os.remove", "os.chmod", "os.chown")


def describe_structure(day):
    parents = {"channel": [], "late": ["channel", "rain"], "rain": [], "minutes": ["late", "rain"]}
    if day >= NEW_COLUMN_DAY:
        parents["refund"] = ["late"]
    if day >= REMOVED_COLUMN_DAY:
        parents = {x: [p for p in parents[x] if p != "rain"] for x in parents if x != "rain"}
    channels = ["web", "kiosk", "app"] if day >= NEW_STATE_DAY else ["web", "app"]
    return {"parents": parents, "states": {"channel": channels}, "continuous": ["minutes"]}


def write_day(day, generator):
    structure = describe_structure(day)
    labels = structure["states"] | {"count": [1, 2, 5], "minutes": [x / 4 for x in range(99)]}
    directory = Path(f"events/day={day}")
    directory.mkdir(parents=True)
    for file_index in range(generator.randint(1, 3)):
        names = [*structure["parents"], "count"]
        table = pa.table({x: generator.choices(labels.get(x, [0, 1]), k=60) for x in names})
        if day >= CSV_DAY:
            pyarrow.csv.write_csv(table, directory / f"{file_index}.csv")
        else:
            pyarrow.parquet.write_table(table, directory / f"{file_index}.parquet")


def install_kill(generator):
    """SIGKILL this process at a random function call, or at a step of locking or saving."""

    def count_down(*_):
        if next(remaining) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    if generator.random() < 0.5:
        remaining = itertools.count(generator.randrange(6000), -1)
        sys.settrace(count_down)
    else:
        remaining = itertools.count(generator.randrange(5), -1)
        sys.addaudithook(lambda event, _: event in COMMIT_EVENTS and count_down())


def start_update(data, generator):
    kill_seed = generator.random() if generator.random() < 0.4 else None
    if process_id := os.fork():
        return process_id
    status = 1
    try:
        if kill_seed is not None:
            install_kill(random.Random(kill_seed))
        options = "--align structure.json --absent-columns missing --strict -q -o model.fbn"
        status = main(["update", "model.fbn", data, *options.split()])
    finally:
        os._exit(status)


def run_month(generator):
    events = Counter()
    pending = []
    for day in range(1, DAY_COUNT + 1):
        write_day(day, generator)
        Path("structure.json").write_text(json.dumps(describe_structure(day)))
        if day == 1:
            line = "fit structure.json events --weights count --prior bdeu:4 -q -o model.fbn"
            assert main([*line.split(), "--threads", "1"]) == 0
        pending.append(f"events/day={day}")
        if day < DAY_COUNT and generator.random() < 0.25:
            continue  # This day's run starts together with the next one.
        while pending:
            duplicates = generator.choice([[], [], pending[-1:], ["events"]])
            runs = {start_update(data, generator): data for data in pending + duplicates}
            events["concurrent"] += len(runs) > 1
            pending = []
            for process_id, data in runs.items():
                status = os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
                assert status in (0, -signal.SIGKILL), f"{day=}, {data=}, {status=}"
                events["killed" if status else "succeeded"] += 1
                pending += [data] if status else []
            assert fb.load("model.fbn").statistics.rows % 60 == 0
    return events


if __name__ == "__main__":
    print(json.dumps(run_month(random.Random(int(sys.argv[1])))))
