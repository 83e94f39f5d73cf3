"""Linear expressions, such as 0.7 + 0.3 * C - D, in which NET and XDSL give a Gaussian's mean."""

import re
from math import prod

_NUMBER = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_FACTOR = re.compile(
    rf"\s*+(?P<times>\*?)(?P<signs>[-+\s]*+)(?:(?P<number>{_NUMBER})|(?P<name>[^\W\d][\w.]*+))\s*+"
)


def parse_linear_expression(text: str) -> tuple[float, dict[str, float]] | None:
    """Return the constant and each name's coefficient, or None if `text` is not linear."""
    terms: list[tuple[list[float], list[str]]] = []
    position = 0
    while position < len(text):
        factor = _FACTOR.match(text, position)
        if factor is None:
            return None
        if terms and not (factor["times"] or factor["signs"]):
            return None
        if factor["times"] and not terms:
            return None
        if not factor["times"]:
            terms.append(([], []))
        numbers, names = terms[-1]
        numbers.append((-1) ** factor["signs"].count("-") * float(factor["number"] or 1))
        if factor["name"]:
            names.append(factor["name"])
        position = factor.end()
    constant, coefficients = 0.0, dict[str, float]()
    for numbers, names in terms:
        if len(names) > 1:
            return None
        if names:
            coefficients[names[0]] = coefficients.get(names[0], 0) + prod(numbers)
        else:
            constant += prod(numbers)
    return (constant, coefficients) if terms else None
