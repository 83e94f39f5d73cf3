"""Fields of a distribution that are created on first use.

The views and tuples behind a node's diagnostics cost more than its estimate does, and most callers
read only its parameters.
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING
from typing import Any

LOADER = "_load_fields"
"""The attribute that is the instance's `FieldLoader`."""
INDEX = "_batch_index"
"""The attribute that is the argument of that loader."""

type FieldLoader = Callable[[int], Mapping[str, object]]
"""Returns all the deferred fields of the instance at an index of a batch."""


class _DeferredField:
    """A descriptor without `__set__`, so a value that the instance has takes precedence."""

    def __init__(self, default: object) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> object:
        if instance is None:  # This is how `dataclass` reads the default.
            return self._default
        state = vars(instance)
        state.update(state[LOADER](state[INDEX]))
        return state[self._name]


def deferred_field(default: object = MISSING) -> Any:
    """Declare a dataclass field that an instance may leave to its `LOADER` attribute."""
    return _DeferredField(default)


def get_complete_state(instance: object) -> dict[str, object]:
    """Return the attributes to pickle: the deferred fields in place of their loader."""
    state = dict(vars(instance))
    if LOADER not in state:
        return state
    load_fields, index = state.pop(LOADER), state.pop(INDEX)
    return {**load_fields(index), **state}
