"""How a pass over in-memory data uses two threads."""

import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastbn as fb
from benchmarks import forms, generated


def prepare_checked_fit(structure, data, columns, **options):
    """The call to time, once its first node's counts are those of the codes."""
    node = structure.nodes[0]
    expected = [(columns[node] == code).sum() for code in range(len(structure.states[node]))]
    assert_array_equal(fb.fit(structure, data, **options)[node].counts, expected)
    return lambda: fb.fit(structure, data, **options)


@pytest.mark.parametrize("rows", [100_000, 1_000_000])
def test_two_threads_on_short_columns(compare_times, rows):
    structure, columns = generated.generate_columns("20 nodes", rows)
    one, two = (
        prepare_checked_fit(structure, fb.Coded(columns), columns, threads=threads)
        for threads in (1, 2)
    )
    compare_times(two, {"one thread": one}).report_speedup(1, "one thread")


def test_chunks_of_4096_rows_in_separate_buffers(compare_times):
    """Unlike the slices of one table, these chunks must be copied."""
    structure, columns = generated.generate_columns("20 nodes", 2_000_000)
    table = pa.table(forms.to_batch(structure, columns))
    copies = [pa.concat_batches([batch]) for batch in table.to_batches(4096)]
    run_fastbn = prepare_checked_fit(structure, pa.Table.from_batches(copies), columns)
    baselines = {"one chunk": lambda: fb.fit(structure, table)}
    compare_times(run_fastbn, baselines).report_time_ratio(2, "one chunk")
