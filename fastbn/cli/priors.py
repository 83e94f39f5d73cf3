"""The --prior option, such as `bdeu:10`."""

import ast
import inspect
import re
from collections.abc import Callable, Iterable

import fastbn as fb
from fastbn.cli.files import load_network
from fastbn.nodes.prior import Prior, PriorOption

PRIORS: dict[str, Callable[..., Prior]] = {
    "dirichlet": fb.Dirichlet,
    "k2": lambda: fb.Dirichlet(1),
    "bdeu": fb.BDeu,
    "bde": fb.BDe,
    "normal": fb.Normal,
    "normalinversegamma": fb.NormalInverseGamma,
    "nig": fb.NormalInverseGamma,
    "bge": fb.BGe,
}
PRIOR_SYNTAX = (
    "dirichlet:ALPHA, k2, bdeu:SIZE or bde:FILE,SIZE[,per_configuration=True] for discrete "
    "nodes; bge, "
    "normal:MEAN,COVARIANCE,NOISE or nig:MEAN,COVARIANCE,SHAPE,SCALE for continuous ones; "
    "normal:MEAN,COVARIANCE for GLM nodes"
)

CALL_PATTERN = re.compile(r"\s*(\w+)(?:[:=](.*)|\((.*)\))?\s*", re.DOTALL)


def parse_priors(texts: Iterable[str]) -> PriorOption:
    priors = [parse_prior(text) for text in texts]
    return priors[0] if len(priors) == 1 else priors or None


def parse_prior(text: str) -> Prior:
    """Parse NAME:ARGUMENTS or NAME(ARGUMENTS), where the arguments are Python literals."""
    name, arguments = split_call(text)
    if (create_prior := PRIORS.get(name)) is None:
        raise fb.PriorError(f"{text!r} is not a prior. Use {PRIOR_SYNTAX}.")
    path = find_prior_path(text)
    files = [path] if path else []
    try:
        values, keywords = parse_arguments(
            arguments.removeprefix(f"{path},") if path else arguments
        )
        inspect.signature(create_prior).bind(*files, *values, **keywords)
    except SyntaxError, ValueError, TypeError:
        raise fb.PriorError(f"Cannot read the arguments of {text!r}. Use {PRIOR_SYNTAX}.") from None
    return create_prior(*map(load_network, files), *values, **keywords)


def find_prior_path(text: str) -> str | None:
    """Return the FILE of bde:FILE,SIZE, or None for any other text."""
    name, arguments = split_call(text)
    arguments = re.sub(r",\s*(per_configuration\s*=\s*\w+|True|False)\s*$", "", arguments)
    path = arguments.rpartition(",")[0]
    return path if path and PRIORS.get(name) is fb.BDe else None


def split_call(text: str) -> tuple[str, str]:
    """Return the lowercase name and the arguments. Both are empty if `text` is not a call."""
    match = CALL_PATTERN.fullmatch(text)
    return (match[1].lower(), match[2] or match[3] or "") if match else ("", "")


def parse_arguments(text: str) -> tuple[list[object], dict[str, object]]:
    """Return the positional and the keyword arguments in `text`, which are Python literals."""
    call = ast.parse(f"prior({text})", mode="eval").body
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise ValueError(text)
    keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    return [ast.literal_eval(value) for value in call.args], keywords
