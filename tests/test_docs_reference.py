"""The manual's command-line reference and table of limits agree with the code."""

import re
from pkgutil import resolve_name

import click
import pytest

from fastbn.cli.program import program
from tests.test_docs import read_page

CONTEXT = click.Context(program)
COMMAND_GROUPS = {
    "fitting": ["fit", "learn", "cross-validate", "update", "summarize"],
    "row": ["predict", "score", "decode"],
}
LIMIT_CONSTANTS = {
    "States declared by a number": "model.declarations:MAX_STATES",
    "Numbers in a dense family": "_native.columns:MIN_SPARSE_CELLS",
    "Cells of a table that": "statistics.sparse:MAX_DENSE_CELLS",
    "Coefficients of a GLM": "nodes.glm.design:MAX_COEFFICIENTS",
    "Cells of a logistic": "nodes.glm.factor:MAX_TABLE_CELLS",
    "Causes of a noisy-MAX": "nodes.noisy_max.causes:MAX_CAUSES",
    "Bins that": "learning.binning:MAX_BIN_COUNT",
    "Encoded bytes of a stream": "learning.grouped.rows:MAX_STREAM_BYTES",
    "Tests in one level": "learning.search.skeleton:MAX_LEVEL_TESTS",
    "Values in all the draws": "learning.incomplete.gibbs:MAX_STORED_VALUES",
    "Total weight": "learning.incomplete.gibbs:MAX_TOTAL_WEIGHT",
    "Cells in the junction tree": "learning.ipf:MAX_TREE_CELLS",
    "Bytes of tables": "inference.options:DEFAULT_MEMORY",
    "Configurations of a GLM": "inference.static:MAX_EVALUATED_CONFIGURATIONS",
    "Configurations of the missing": "inference.enumeration:MAX_COMPLETIONS",
    "Steps in a": "model.lags:MAX_STEPS",
    "Joint states of the hidden": "inference.sequence_engine:MAX_JOINT_STATES",
    "Absent steps": "data.sequences.ordered:MAX_INSERTED_ROWS",
    "Cells of a noisy-MAX": "nodes.noisy_max.distribution:MAX_TABLE_CELLS",
    "Bytes in a CSV row": "data.sources.files.csv.chunks:MAX_ROW_BYTES",
    "Bytes in a line": "data.sources.files.json_lines:MAX_LINE_BYTES",
    "Bytes in a text network": "formats.common.reading:MAX_BYTES",
    "Cells that a network file": "formats.common.reading:MAX_IMPLIED_CELLS",
    "Expanded bytes": "formats.common.reading:MAX_EXPANDED_BYTES",
    "Nodes or edges": "display.graph_layout:MAX_NODES",
    "Layers that": "display.graph_layout:MAX_SPAN",
}


def find_documented_options(command_name):
    """Return whether each option that the reference lists for the command is repeatable."""
    options = {}
    for syntax, names in re.findall(r"^\| (`-.*?) \| (.*?) \|", read_page("cli.md"), re.MULTILINE):
        if any(command_name in COMMAND_GROUPS.get(x, [x]) for x in names.split(", ")):
            for option, marker in re.findall(r"`(-[\w-]+)[^`]*`(†?)", syntax):
                options[option] = bool(marker)
    return options


@pytest.mark.parametrize("name", program.list_commands(CONTEXT))
def test_cli_reference_lists_the_command_and_its_options(name):
    arguments, options = [name], {}
    for parameter in program.get_command(CONTEXT, name).params:
        if isinstance(parameter, click.Argument):
            arguments += parameter.get_usage_pieces(CONTEXT)
        elif not parameter.hidden:
            options |= dict.fromkeys(parameter.opts + parameter.secondary_opts, parameter.multiple)
    assert f"| `{' '.join(arguments)}` |" in read_page("cli.md")
    assert find_documented_options(name) == options


@pytest.mark.parametrize(("quantity", "constant"), LIMIT_CONSTANTS.items())
def test_documented_limit_equals_its_constant(quantity, constant):
    [text] = re.findall(rf"^\| {quantity}.*? \| (.*?) \|", read_page("limits.md"), re.MULTILINE)
    power = re.fullmatch(r"2<sup>(\d+)</sup>", text)
    documented = 2 ** int(power[1]) if power else int(text.replace(",", ""))
    assert documented == resolve_name(f"fastbn.{constant}")
