"""Files with a graph but no usable numbers, as STRUCTURE."""

from pathlib import Path

import pytest

import fastbn as fb

STRUCTURE_FILES = {
    "graph.net": 'node rain { states = ("no" "yes"); } node wet { states = ("no" "yes"); }'
    "potential (rain) { } potential (wet | rain) { data = ((1 1) (1 1)); }",
    "graph.modelstring": "[rain][wet|rain]\n",
}


@pytest.mark.parametrize("name", STRUCTURE_FILES)
def test_a_structure_without_parameters_is_fitted(run_successfully, name):
    Path(name).write_text(STRUCTURE_FILES[name])
    run_successfully(f"fit {name} rows.csv -o fitted.bif")
    assert fb.load("fitted.bif")["wet"].table.tolist() == [[2 / 3, 1 / 3], [0, 1]]
