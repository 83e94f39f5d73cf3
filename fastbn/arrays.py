"""Array aliases, the base classes of immutable public values, and conversion of arguments."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type Indices = NDArray[np.int32]


class PublicDir:
    """A value whose `dir()`, and so tab completion, omits the members that only fastbn uses.

    A class lists its documented members in `_public_names`, which adds to those of its bases.
    """

    _public_names: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def list_public_names(cls) -> set[str]:
        return {name for base in cls.__mro__ for name in vars(base).get("_public_names", ())}

    def __dir__(self) -> list[str]:
        public = self.list_public_names()
        return [name for name in super().__dir__() if name in public or name.startswith("__")]


class Immutable:
    """A value whose arrays stay read-only through `pickle` and `copy`, which make writable ones."""

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        _freeze_recursively(state)


def freeze_array[T: Array](array: T) -> T:
    """Make `array` read-only and return it. Immutable values share their arrays."""
    array.setflags(write=False)
    return array


def _freeze_recursively(value: object) -> None:
    if isinstance(value, np.ndarray):
        freeze_array(value)
    elif isinstance(value, dict):
        for item in value.values():
            _freeze_recursively(item)
    elif hasattr(value, "_asdict"):
        _freeze_recursively(value._asdict())
    elif is_dataclass(value):
        _freeze_recursively(vars(value))


def get_missing_mask(column: Array) -> Mask:
    """Return where a column of floats is NaN, or a column of codes is -1."""
    return np.isnan(column) if column.dtype.kind == "f" else column == -1


def to_float_array(value: object, description: str, error_type: type[ValueError]) -> Floats:
    """Copy an argument that is read by position. A labelled pandas object is rejected."""
    if any([*axis] != [*range(len(axis))] for axis in getattr(value, "axes", ())):
        raise error_type(
            f"{description} is read by position, so the labels of a {type(value).__name__} would "
            "be ignored. Put it in the right order, and pass its .to_numpy()."
        )
    try:
        return np.array(value, np.float64, order="C")
    except TypeError, ValueError:
        message = f"{description} must be a number or an array of numbers, not {value!r}."
        raise error_type(message) from None


def to_mapping[T](value: T) -> T | Mapping[object, object]:
    """Convert a pandas Series or DataFrame to dicts by label, rows outermost. Others pass."""
    if not (hasattr(value, "iloc") and hasattr(value, "to_dict")):
        return value
    mapping: Mapping[object, object]
    mapping = value.to_dict("index") if hasattr(type(value), "columns") else value.to_dict()
    return mapping
