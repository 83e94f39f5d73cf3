"""The engine's elimination planner, for variables by name."""

from collections.abc import Collection, Iterable, Mapping

from fastbn._native import inference
from fastbn.data.labels import Name


def compute_elimination_order(
    scopes: Iterable[Iterable[Name]],
    sizes: Mapping[Name, int],
    max_cells: float,
    retained: Collection[Name] = (),
) -> list[Name] | None:
    """Return an order in which to sum the variables not in `retained` out of factors over `scopes`.

    Return None if its tables would have more than `max_cells` cells in total.

    >>> sizes = {"a": 2, "b": 3, "c": 3, "d": 2}
    >>> compute_elimination_order(["ab", "bc", "cd"], sizes, 100, retained=["d"])
    ['a', 'b', 'c']
    """
    names = sorted(sizes, key=retained.__contains__)
    indices = {name: index for index, name in enumerate(names)}
    order = inference.compute_elimination_order(
        [[indices[name] for name in scope] for scope in scopes],
        [sizes[name] for name in names],
        len(names) - len(retained),
        max_cells,
    )
    return None if order is None else [names[index] for index in order]
