"""Generated inputs of many shapes and sizes, through each interface.

Each is set against the fastest peer that can do the job from the same form of data.
"""

from functools import lru_cache

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastbn as fb
from benchmarks import forms, generated, memory, pybnesian_client
from benchmarks.forms import SECONDS, SIZES, report_size_target
from benchmarks.timing import TimedCall

FRAME_FORMS = ["arrays", "pandas", "polars", "Arrow"]
TEXT_FORMS = ["strings", "Parquet", "CSV"]
# Every form for the usual shape, and those that an unusual one bears on.
FORMS = {
    "2 nodes": ["arrays", "pandas", "Parquet"],
    "20 nodes": [
        "arrays",
        "pandas",
        "polars",
        "Arrow",
        "small chunks",
        "strings",
        "Parquet",
        "CSV",
    ],
    "5,000 nodes": ["arrays", "Arrow"],
    "skewed, sorted": ["arrays", "Parquet"],
    "long labels": ["strings", "Parquet"],
    "1,000 states": ["arrays", "strings", "Parquet", "undeclared strings"],
    "100,000 states": ["pandas", *TEXT_FORMS, *(f"undeclared {x}" for x in TEXT_FORMS)],
    "Gaussian": ["arrays", "polars", "Parquet"],
    "mixed": ["pandas", "Parquet"],
}
MAX_CELLS = 10**9


def list_cases():
    for shape, form_names in FORMS.items():
        for size, rows in SIZES.items():
            if rows * generated.SHAPES[shape].discrete <= MAX_CELLS:
                yield from (
                    pytest.param(shape, rows, x, id=f"{shape}, {size}, {x}") for x in form_names
                )


@lru_cache(maxsize=1)
def prepare_pybnesian(shape, rows):
    structure, columns = generated.generate_columns(shape, rows)
    return pybnesian_client.prepare_fit(structure, forms.to_batch(structure, columns))


def prepare_baselines(form, shape, rows, data):
    """The calls by which peers do the same job."""
    structure, columns = generated.generate_columns(shape, rows)
    if form in FRAME_FORMS:
        return {"PyBNesian": prepare_pybnesian(shape, rows)}
    if form == "small chunks":
        batch, chunk_rows = forms.to_batch(structure, columns), len(data[0].chunk(0))
        return {"PyBNesian": pybnesian_client.prepare_chunked_fit(structure, batch, chunk_rows)}
    baselines = {}
    if form == "Parquet":
        baselines["pyarrow and PyBNesian"] = pybnesian_client.prepare_fit(structure, data)
    if not structure.continuous:
        scan = {"Parquet": pl.scan_parquet, "CSV": pl.scan_csv}.get(form, pl.from_arrow)
        frame = scan(data).lazy()
        queries = [frame.group_by(*structure.parents[x], x).len() for x in structure.nodes]
        baselines["polars"] = lambda: pl.collect_all(queries)
    return baselines


def check_last_node(network, structure, columns):
    """The last node, against NumPy."""
    node = structure.nodes[-1]
    fit = network[node]
    if structure.is_continuous(node):
        chosen = np.all(
            [columns[node] == columns[node], *(columns[x] == 0 for x in fit.parent_states)], 0
        )
        design = np.column_stack(
            [chosen[chosen], *(columns[x][chosen] for x in fit.continuous_parents)]
        )
        slopes = np.linalg.lstsq(design, columns[node][chosen])[0][1:]
        assert_allclose(fit.coefficients[(0,) * len(fit.parent_states)], slopes, atol=1e-8)
    else:
        names = (*fit.parents, node)
        shape = [len(structure.states[x]) for x in names]
        cell = np.ravel_multi_index([columns[x] for x in names], shape)
        counts = np.bincount(cell, minlength=np.prod(shape)).reshape(shape)
        codes = [{label: code for code, label in enumerate(structure.states[x])} for x in names]
        stored = [
            [code[x] for x in network[name].states] for name, code in zip(names, codes, strict=True)
        ]
        assert np.array_equal(fit.counts, counts[np.ix_(*stored)])
        assert fit.counts.sum() == len(cell)


@pytest.mark.parametrize(("shape", "rows", "form"), [*list_cases()])
def test_fit(compare_times, shape, rows, form, directory):
    declared, columns = generated.generate_columns(shape, rows)
    structure = fb.Structure(declared.parents) if form.startswith("undeclared") else declared
    form, batch = form.removeprefix("undeclared "), forms.to_batch(declared, columns)
    data = forms.convert_rows(form, declared, columns, batch, directory)
    call = TimedCall(lambda: fb.fit(structure, data))
    check_last_node(call(), declared, columns)
    baselines = prepare_baselines(form, shape, rows, data)
    result = compare_times(call, baselines, SECONDS)
    if rows == 100_000 and shape in ("20 nodes", "Gaussian") and form in FRAME_FORMS:
        result.report_speedup(8, "PyBNesian")
    else:
        report_size_target(result, rows)


def test_chunks_of_4096_rows(compare_times):
    structure, columns = generated.generate_columns("20 nodes", 2_000_000)
    table = pa.table(forms.to_batch(structure, columns))
    chunked = pa.Table.from_batches(table.to_batches(4096))
    check_last_node(fb.fit(structure, chunked), structure, columns)
    baselines = {"one chunk": lambda: fb.fit(structure, table)}
    compare_times(lambda: fb.fit(structure, chunked), baselines).report_time_ratio(2, "one chunk")


def test_a_generator_of_small_batches(compare_times):
    """A generator's batches are copied, because it may overwrite them. A list's are not."""
    structure, columns = generated.generate_columns("20 nodes", 100_000)
    batches = pa.table(forms.to_batch(structure, columns)).to_batches(100)

    def fit_generator():
        return fb.fit(structure, (batch for batch in batches))

    check_last_node(fit_generator(), structure, columns)
    baselines = {"a list": lambda: fb.fit(structure, batches)}
    compare_times(fit_generator, baselines).report_time_ratio(1.5, "a list")


@pytest.mark.parametrize("size", SIZES)
def test_command_line(compare_times, size, directory):
    """From the start of a process to its end, on Parquet."""
    structure, columns = generated.generate_columns("20 nodes", SIZES[size])
    path = forms.convert_rows(
        "Parquet", structure, columns, forms.to_batch(structure, columns), directory
    )
    families = [[*structure.parents[node], node] for node in structure.nodes]
    script = f"import polars; rows = polars.scan_parquet('{path}')\n"
    script += f"polars.collect_all([rows.group_by(x).len() for x in {families}])"

    graph = forms.save_structure(structure, directory)
    run_fastbn = forms.prepare_process(
        "-m", "fastbn", "fit", graph, path, "--output", directory / "out.fbn"
    )
    run_fastbn()
    check_last_node(fb.load(directory / "out.fbn"), structure, columns)
    report_size_target(
        compare_times(run_fastbn, {"polars": forms.prepare_process("-c", script)}, SECONDS),
        SIZES[size],
    )


@pytest.mark.parametrize("grown", ["rows", "nodes", "states"])
def test_tenfold_growth(compare_times, measured, grown):
    def prepare_fit(rows=200_000, nodes=100, states=30):
        matrix = np.random.default_rng(0).integers(states, size=(nodes, rows), dtype=np.int16).T
        structure = fb.Structure({n: [n - 1][:n] for n in range(nodes)})
        assert fb.fit(structure, matrix)[1].counts.sum() == rows
        return lambda: fb.fit(structure, matrix)

    larger = prepare_fit(**{grown: {"rows": 2_000_000, "nodes": 1000, "states": 300}[grown]})
    # Ten times the states make a hundred times the cells.
    smaller, most = prepare_fit(), 100 if grown == "states" else 12
    compare_times(larger, {"a tenth": smaller}).report_time_ratio(most, "a tenth")
    growth = memory.measure_peak_bytes(larger) / memory.measure_peak_bytes(smaller)
    measured(f"{growth:.2f} x the memory of a tenth", f"<= {most}", growth <= most)


def test_planning_a_new_structure(compare_times):
    structure, columns = generated.generate_columns("20 nodes", 1_000_000)
    data, options = fb.Coded(columns), structure.get_options()
    check_last_node(fb.fit(structure, data), structure, columns)
    baselines = {"a used one": lambda: fb.fit(structure, data)}
    compare_times(
        lambda: fb.fit(fb.Structure(structure.parents, **options), data), baselines
    ).report_time_ratio(1.2, "a used one")
