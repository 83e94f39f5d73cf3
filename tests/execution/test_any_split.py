"""Any split of the rows, in any order, mix of formats and executor, gives the batch fit."""

from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import fastbn as fb
from tests.execution import STRUCTURE, assert_same_fit, make_events

WRITERS = {
    ".parquet": lambda frame, path: frame.to_parquet(path, row_group_size=100),
    ".csv": lambda frame, path: frame.to_csv(path, index=False),
    ".csv.gz": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    ".arrow": lambda frame, path: frame.reset_index(drop=True).to_feather(path),
}


def list_local_converters(directory):
    def make_writer(suffix):
        def write_frame(frame):
            path = directory / f"{len([*directory.iterdir()])}{suffix}"
            WRITERS[suffix](frame, path)
            return path

        return write_frame

    return [lambda frame: frame, pa.Table.from_pandas, pl.from_pandas, *map(make_writer, WRITERS)]


def check_split(converters, seed, directory):
    generator, frame = np.random.default_rng(seed), make_events(seed=seed)
    options = {"weights": "weight"} if seed % 2 else {}
    prior = [fb.BDeu(10), fb.BGe()]
    # Equal boundaries give a chunk of no rows, and adjacent ones a chunk of one.
    boundaries = generator.integers(0, len(frame), len(converters) - 1)
    boundaries[1] = boundaries[0] + seed % 3
    chunks = [frame[start:stop] for start, stop in pairwise([0, *sorted(boundaries), len(frame)])]
    orders = [generator.permutation(len(converters)) for _ in range(2)]
    path, total = directory / "saved.fbn", 0
    for chunk, converter in zip(*orders, strict=True):
        data = converters[converter](chunks[chunk])
        if isinstance(total, fb.Network):
            total = total.update(data, **options)
        else:
            total += fb.summarize(STRUCTURE, data, **options)
            total = fb.estimate(total, prior=prior) if total.rows > len(frame) / 2 else total
        fb.save(total, path)
        total = fb.load(path)
    assert_same_fit(total, fb.fit(STRUCTURE, frame, prior=prior, **options))


@pytest.mark.parametrize("seed", range(6))
def test_frames_and_files(seed, tmp_path):
    check_split(list_local_converters(tmp_path), seed, tmp_path)


@pytest.mark.parametrize("seed", [7, 8])
def test_with_dask(seed, tmp_path, to_dask):
    check_split([*list_local_converters(tmp_path), to_dask, to_dask], seed, tmp_path)


@pytest.mark.parametrize("seed", [10, 11])
def test_with_dask_and_spark(seed, tmp_path, to_dask, to_spark):
    check_split([*list_local_converters(tmp_path), to_dask, to_spark], seed, tmp_path)
