"""Arguments that messages recommend are shown as command-line options."""

import ast
import re
import shlex
from pathlib import Path

import click
import pytest

import fastbn as fb
from fastbn.cli.hints import REPLACEMENTS, format_hint
from fastbn.cli.methods import METHODS, parse_method
from fastbn.cli.priors import parse_prior
from fastbn.cli.program import program
from fastbn.errors import Expression, Hint

PACKAGE = Path(fb.__file__).parent
PRIOR_CLASSES = ["Dirichlet", "BDeu", "BGe", "Normal", "NormalInverseGamma"]


def list_option_names():
    context = click.Context(program)
    commands = [program.get_command(context, name) for name in program.list_commands(context)]
    options = [x for command in commands for x in command.params if isinstance(x, click.Option)]
    names = [name for option in options for name in option.opts if name.startswith("--")]
    return {name[2:].removeprefix("no-").replace("-", "_") for name in names}


def is_hint(node):
    return isinstance(node, ast.Call) and ast.unparse(node.func) in ("Hint", "Expression")


def iter_message_texts(node):
    """Yield the string constants under `node`, except docstrings and the arguments of hints."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if not is_docstring and not is_hint(node):
        for child in ast.iter_child_nodes(node):
            yield from iter_message_texts(child)


def find_plain_recommendations(tree, option_names):
    classes = "|".join([*METHODS.values(), *PRIOR_CLASSES])
    pattern = rf"(?:^|\w+,? )\[?(?:(?:{'|'.join(option_names)})=|(?:{classes}|Coded)\()"
    return [
        (text.lineno, match[0])
        for text in iter_message_texts(tree)
        if "<" not in text.value  # XML and HTML have attributes such as encoding=.
        for match in re.finditer(pattern, text.value)
    ]


@pytest.fixture(scope="module")
def library_modules():
    paths = [path for path in PACKAGE.rglob("*.py") if path.parent.name not in ("cli", "commands")]
    return {str(path.relative_to(PACKAGE)): ast.parse(path.read_bytes()) for path in paths}


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        (Hint("batch_id"), "--batch-id"),
        (Hint("unknown", "missing"), "--unknown missing"),
        (Hint("coded", True, "Coded(data)"), "--coded"),
        (Hint("csv_options", False), "--no-csv-options"),
        (Hint("weights", Expression("None")), "--no-weights"),
        (Hint("skip_footer", 1), "--skip-footer 1"),
        (Hint("skip_footer", 0), "--skip-footer 0"),
        (Hint("delimiter", ";"), "--delimiter ';'"),
        (Hint("delimiter", "\t"), "--delimiter tab"),
        (Hint("missing", []), "--missing ''"),
        (Hint("missing", ["NA", "n a"]), "--missing NA --missing 'n a'"),
        (Hint("continuous", ["x", "y"]), "--continuous x,y"),
        (Hint("names", Expression("[...]")), "--names ..."),
        (Hint("prior", Expression("[BDeu(10), BGe()]")), "--prior bdeu:10 --prior bge"),
        (Hint("force", True, "Load it again, or pass {}"), "Run the command again"),
    ],
)
def test_hint_is_formatted_as_an_option(hint, expected):
    assert format_hint(hint) == expected


@pytest.mark.parametrize(
    ("parameter", "source", "parse_value"),
    [
        ("prior", "Normal(0, 10, noise=2)", parse_prior),
        ("prior", "Dirichlet({'a b': [1, 2]})", parse_prior),
        ("method", "MCMC(draws=2000)", parse_method),
        ("method", "MeanField()", parse_method),
    ],
)
def test_formatted_call_parses_to_the_same_value(parameter, source, parse_value):
    option, value = shlex.split(format_hint(Hint(parameter, Expression(source))))
    assert option == f"--{parameter}"
    assert repr(parse_value(value)) == repr(eval(f"fb.{source}"))


def test_plain_recommendation_is_detected():
    source = """
def check():
    "Docstrings may say: pass weights=w."
    warn(t"Pass {Hint('unknown', 'missing', 'pass unknown=')}.")
    raise DataError(f"{name}: pass weights=, or a prior such as BDeu(1).")
"""
    matches = find_plain_recommendations(ast.parse(source), ["weights", "unknown"])
    assert matches == [(5, "pass weights="), (5, "as BDeu(")]


def test_no_message_recommends_an_option_in_plain_text(library_modules):
    option_names = list_option_names()
    assert not [
        f"{path}:{line}: {text}"
        for path, tree in library_modules.items()
        for line, text in find_plain_recommendations(tree, option_names)
    ]


def test_every_hint_names_an_option(library_modules):
    parameters = {
        node.args[0].value
        for tree in library_modules.values()
        for node in ast.walk(tree)
        if is_hint(node) and node.func.id == "Hint" and isinstance(node.args[0], ast.Constant)
    }
    assert "unknown" in parameters
    assert parameters <= {*list_option_names(), *REPLACEMENTS}
