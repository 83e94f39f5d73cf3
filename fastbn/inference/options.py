"""The options of one call, which every engine passes on with the evidence."""

from enum import Enum, auto
from typing import NamedTuple

from fastbn._native.inference import DEFAULT_CELLS, GROUP_CELLS
from fastbn.errors import DataError, Expression, Hint, validate_memory

CELL_BYTES = 16
"""An upper bound for one cell of a clique, including its part of the messages."""
DEFAULT_MEMORY = DEFAULT_CELLS * CELL_BYTES
APPROXIMATION_HINT = Hint("method", Expression("LikelihoodWeighting()"))


class IntractableError(DataError):
    """There is no exact result: it has no closed form, or it exceeds the memory limit."""


class Imputation(Enum):
    MARGINAL = auto()
    """Each node's most probable state."""
    POSSIBLE = auto()
    """As `MARGINAL`, but as `JOINT` where that would give the row probability zero."""
    JOINT = auto()
    """The most probable combination of states, and the means given it."""


class InferenceOptions(NamedTuple):
    max_cells: int = DEFAULT_CELLS
    imputation: Imputation = Imputation.POSSIBLE

    def describe_limit(self) -> str:
        return f"{self.max_cells * CELL_BYTES:,} bytes ({self.max_cells:,} table cells)"


def build_inference_options(memory: float, joint: bool = False) -> InferenceOptions:
    validate_memory(memory)
    max_cells = int(min(memory / CELL_BYTES, GROUP_CELLS))
    return InferenceOptions(max_cells, Imputation.JOINT if joint else Imputation.POSSIBLE)
