"""The reference cases, from files."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from tests import reference
from tests.learning.test_reference_cases import CONTINUOUS, DISCRETE, assert_tables_match


def write_ipc(frame, path):
    table = pa.table(frame)
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, 777)


WRITERS = {
    "rows.parquet": lambda frame, path: pq.write_table(pa.table(frame), path, row_group_size=999),
    "rows.csv": lambda frame, path: frame.to_csv(path, index=False),
    "rows.csv.gz": lambda frame, path: frame.to_csv(
        path, index=False, compression={"method": "gzip", "compresslevel": 1}
    ),
    "rows.arrow": write_ipc,
}


@pytest.mark.parametrize("file", WRITERS)
@pytest.mark.parametrize("name", DISCRETE)
def test_tables_match_bnlearn(name, file, tmp_path):
    expected, frame = reference.read_case(name)
    WRITERS[file](frame, tmp_path / file)
    statistics = fb.summarize(reference.build_structure(expected), tmp_path / file)
    assert_tables_match(fb.estimate(statistics), expected["fits"]["mle"])
    assert_tables_match(fb.estimate(statistics, prior=fb.BDeu(10)), expected["fits"]["bdeu10"])
    assert_tables_match(fb.fit(expected["parents"], tmp_path / file), expected["fits"]["mle"])


@pytest.mark.filterwarnings("ignore::fastbn.FitWarning")
@pytest.mark.parametrize("name", CONTINUOUS)
def test_the_published_files_give_the_fit_of_their_frames(name):
    case, frame = reference.read_case(name)
    structure = reference.build_structure(case)
    actual, expected = fb.fit(structure, reference.find_case_file(name)), fb.fit(structure, frame)
    for node in structure.nodes:
        assert np.array_equal(actual[node].counts, expected[node].counts)
    for node in structure.continuous:
        assert_allclose(actual[node].variance, expected[node].variance, rtol=1e-9, atol=1e-12)
