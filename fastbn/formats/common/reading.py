"""Builds a network from the declarations in a text file, with the validation all formats share."""

import gzip
import os
from collections.abc import Callable, Container, Sequence
from functools import partial
from math import inf, prod
from typing import BinaryIO, NamedTuple

import numpy as np

from fastbn.arrays import Floats
from fastbn.errors import FormatError, StructureError, format_values, suggest_names
from fastbn.model.graph import validate_unique
from fastbn.model.lags import Lag, get_base_node
from fastbn.model.parameters import Parameters
from fastbn.model.structure import Structure
from fastbn.nodes.defaults import AnyNodeType
from fastbn.statistics.sparse import MAX_DENSE_CELLS

MAX_BYTES = 2**30
MAX_EXPANDED_BYTES = 2**25
MAX_EXPANDED_DELIMITERS = 2**21
COMPRESSED_UNIT_BYTES = 2**22
"""The two limits above apply to a gzip file up to this size, and grow in proportion beyond it."""
DELIMITERS = b'<&{([;="%/*'
"""Each element, attribute, statement, row, string and comment of a text format has one of these."""
MAX_IMPLIED_CELLS = 2**24
"""Cells that a file fills without listing them, as with a default row, over all its tables."""
MAX_AXES = 64
ROW_SUM_TOLERANCE = 0.01 + 1e-9
"""It accepts .33, .33, .33."""


def read_bytes(file: BinaryIO, name: str) -> bytearray:
    """Read a text format's file, within limits that bound the parse by the size on disk."""
    scale = inf
    if isinstance(file, gzip.GzipFile):
        scale = max(os.fstat(file.fileno()).st_size / COMPRESSED_UNIT_BYTES, 1)
    data, delimiter_count = bytearray(), 0
    while chunk := file.read(2**20):
        data += chunk
        delimiter_count += len(chunk) - len(chunk.translate(None, DELIMITERS))
        for count, limit, unit in (
            (len(data), scale * MAX_EXPANDED_BYTES, "bytes"),
            (delimiter_count, scale * MAX_EXPANDED_DELIMITERS, "delimiters of elements or rows"),
        ):
            if count > limit:
                raise FormatError(
                    f"{name} expands to more than {limit:,.0f} {unit}, the limit for a gzip file "
                    "of its size. If you trust the file, decompress it first."
                )
        if len(data) > MAX_BYTES:
            raise FormatError(f"{name} has more than 1 GiB of text. Use .fbn for such a network.")
    return data


def quote_excerpt(text: str) -> str:
    """Return the start of `text` in quotes, for a message."""
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


class ParseError(Exception):
    """Invalid input at `position`, a token index or a line. It is reported as a `FormatError`."""

    def __init__(self, position: int, message: str) -> None:
        super().__init__(message)
        self.position = position


def build_node_type_error(position: int, node: str, node_type: str) -> ParseError:
    return ParseError(position, f"{node!r} has the type {node_type!r}, which is not supported.")


class Regression(NamedTuple):
    """The parameters of a Gaussian node in one configuration of its discrete parents."""

    intercept: float
    coefficients: dict[str, float]
    variance: float


class DeclaredFamily(NamedTuple):
    node: str
    parents: tuple[str, ...]
    axes: dict[str, tuple[str, ...]]
    """The states of the discrete parents and then, if it is discrete, of the node."""
    position: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    def describe_row(self, row: int) -> str:
        """Return the node and the configuration of its parents in `row`, for a message."""
        parents = {name: states for name, states in self.axes.items() if name != self.node}
        codes = np.unravel_index(row, [len(states) for states in parents.values()] or [1])
        pairs = zip(parents.items(), codes, strict=False)
        labels = ", ".join(f"{name}={states[code]!r}" for (name, states), code in pairs)
        return f"{self.node!r} given {labels}" if labels else repr(self.node)

    def parse_numbers(self, words: Sequence[str], count: int, subject: str = "The table") -> Floats:
        """Convert `words` to exactly `count` floats."""
        try:
            values = np.fromiter(map(float, words), np.float64, len(words))
            if "_" in "".join(words):  # Only Python accepts it as a digit separator.
                raise ValueError
        except ValueError:
            word = quote_excerpt(next(word for word in words if not is_number(word)))
            message = f"{subject} of {self.node!r} has {word} where a number should be."
            raise ParseError(self.position, message) from None
        if len(values) != count:
            cause = f"has {len(values):,} values, but needs {count:,}"
            raise ParseError(self.position, f"{subject} of {self.node!r} {cause}.")
        return values


class NetworkBuilder:
    """Collects every node, then each node's family, and last, if requested, the parameters."""

    def __init__(self) -> None:
        self.get_line: Callable[[int], int] = int
        """Converts a position to a line number. It is called only for an error."""
        self.validators: list[Callable[[Parameters], None]] = []
        """Checks that need every node's parameters. `build_parameters` calls them."""
        self.xdsl_template: bytes | None = None
        self._node_positions: dict[str, int] = {}
        self._states: dict[str, tuple[str, ...]] = {}
        self._parents: dict[str, tuple[str, ...]] = {}
        self._parameters: dict[str, object] = {}
        self._initial_parameters: dict[str, object] = {}
        self._node_types: dict[str, AnyNodeType] = {}
        self._reordered_states: dict[str, tuple[str, ...]] = {}
        self._deferred: list[Callable[[], None]] = []
        self._implied_cells = 0
        self._codes: dict[str, dict[str, int]] = {}

    def add_node(self, position: int, node: str, states: Sequence[str] | None) -> None:
        """Declare `node`. `states` is None if it is continuous."""
        if node in self._node_positions:
            raise ParseError(position, f"{node!r} is declared twice.")
        try:
            "".join([node, *(states or ())]).encode()
        except UnicodeEncodeError:
            raise ParseError(
                position, f"{node!r} is not in UTF-8. Convert the file to it."
            ) from None
        self._node_positions[node] = position
        if states is None:
            return
        if not states:
            raise ParseError(position, f"{node!r} has no states.")
        self._states[node] = tuple(states)
        self._codes[node] = {state: code for code, state in enumerate(states)}
        _validate_unique(position, self._states[node], f"states of {node!r}")

    def reorder_states(self, node: str, states: Sequence[str]) -> None:
        """Give the network the states of `node` in another order than that of the file's tables."""
        self._reordered_states[node] = tuple(states)

    def get_states(self, name: str) -> tuple[str, ...]:
        """Return the states of a discrete node or its lag, in the network's order."""
        node = str(get_base_node(name))
        return self._reordered_states.get(node, self._states[node])

    def add_family(
        self, position: int, node: str, parents: Sequence[str], *, has_table: bool = True
    ) -> DeclaredFamily:
        """Declare the parents of `node`. An oversized table is rejected before it is allocated."""
        names = (*parents, node)
        for name in names:
            if get_base_node(name) not in self._node_positions:
                others = suggest_names(name[:100], (x[:100] for x in self._node_positions))
                raise ParseError(
                    position, f"{quote_excerpt(name)} is not a declared node. {others}"
                )
        if node in self._parents:
            raise ParseError(position, f"{node!r} has two distributions.")
        if node in parents:
            raise ParseError(position, f"{node!r} is its own parent.")
        _validate_unique(position, names, f"parents of {node!r}")
        bases = {name: str(get_base_node(name)) for name in names}
        axes = {name: self._states[base] for name, base in bases.items() if base in self._states}
        if node in axes and len(axes) < len(names):
            continuous_parents = format_values(name for name in parents if name not in axes)
            raise ParseError(
                position,
                f"{node!r} is discrete, but has the continuous parents {continuous_parents}.",
            )
        family = DeclaredFamily(node, tuple(parents), axes, position)
        axis_count = len(axes) + (node not in axes)
        if has_table and (axis_count > MAX_AXES or prod(family.shape) > MAX_DENSE_CELLS):
            raise ParseError(
                position,
                f"The table of {node!r}, with {len(parents):,} parents, is too large: the limits "
                "are 2**28 cells and 64 axes.",
            )
        self._parents[node] = family.parents
        return family

    def add_lags(
        self, position: int, initial: DeclaredFamily, lags: Sequence[Lag], *, has_table: bool = True
    ) -> DeclaredFamily:
        """Append `lags` to the parents of a node. What is set for `initial` is then its initial
        distribution."""
        del self._parents[initial.node]
        parents = [*initial.parents, *lags]
        return self.add_family(position, initial.node, parents, has_table=has_table)

    def get_state_code(self, position: int, node: str, state: str) -> int:
        codes = self._codes[node]
        if state not in codes:
            states = format_values(codes)
            message = f"{quote_excerpt(state)} is not a state of {node!r}, which has {states}."
            raise ParseError(position, message)
        return codes[state]

    def add_implied_cells(self, family: DeclaredFamily, cell_count: int) -> None:
        """Account for cells that are about to be filled without being listed."""
        self._implied_cells += cell_count
        if self._implied_cells > MAX_IMPLIED_CELLS:
            raise ParseError(
                family.position,
                f"The table of {family.node!r}, with {prod(family.shape):,} cells, is too large: "
                "a file may fill at most 2**24 cells that it does not list.",
            )

    def parse_table(self, family: DeclaredFamily, text: str) -> None:
        """Set a table from a list in which the node varies fastest, then the last parent."""
        self.set_table(family, family.parse_numbers(text.split(), prod(family.shape)))

    def parse_weights(self, family: DeclaredFamily, words: Sequence[str]) -> None:
        """As `parse_table`, but each row has relative weights, which are normalized."""
        rows = family.parse_numbers(words, prod(family.shape)).reshape(-1, family.shape[-1])
        with np.errstate(over="ignore", invalid="ignore"):
            sums = rows.sum(axis=1)
        # `set_table` reports the invalid rows, and handles those that already sum to about 1.
        is_valid = (rows >= 0).all(axis=1) & (sums > 0) & np.isfinite(sums)
        is_relative = is_valid & (np.abs(sums - 1) > ROW_SUM_TOLERANCE)
        self.set_table(family, rows / np.where(is_relative, sums, 1)[:, None])

    def set_table(
        self,
        family: DeclaredFamily,
        table: Floats,
        get_row_position: Callable[[int], int] | None = None,
    ) -> None:
        """Validate and set a table. Pass `get_row_position` if each row has its own position."""
        rows = table.reshape(-1, family.shape[-1])
        with np.errstate(over="ignore", invalid="ignore"):
            sums = rows.sum(axis=1)
        is_normalized = np.abs(sums - 1) <= ROW_SUM_TOLERANCE
        if not (is_normalized.all() and rows.min() >= 0):
            row = int(np.argmin(is_normalized & (rows >= 0).all(axis=1)))
            minimum = rows[row].min()
            cause = f"sum to {sums[row]:.6g}, not 1" if minimum >= 0 else f"include {minimum:.6g}"
            raise ParseError(
                get_row_position(row) if get_row_position else family.position,
                f"The probabilities of {family.describe_row(row)} {cause}.",
            )
        table = normalize_rows(rows).reshape(family.shape)
        for axis, name in enumerate(str(get_base_node(x)) for x in family.axes):
            if name in self._reordered_states:
                table = table.take([self._codes[name][x] for x in self.get_states(name)], axis)
        self._get_slice_parameters(family)[family.node] = table

    def set_node_type(self, node: str, node_type: AnyNodeType) -> None:
        self._node_types[node] = node_type

    def set_parameters(self, family: DeclaredFamily, parameters: object) -> None:
        """Set what the node's type takes in `from_tables`."""
        self._get_slice_parameters(family)[family.node] = parameters

    def set_regressions(self, family: DeclaredFamily, regressions: Sequence[Regression]) -> None:
        """Set one regression for each configuration, in which the last parent varies fastest."""
        node, shape = family.node, family.shape
        if len(regressions) != prod(shape):
            message = f"{node!r} has {len(regressions):,} distributions, but needs {prod(shape):,}."
            raise ParseError(family.position, message)
        continuous_parents = (x for x in family.parents if x not in family.axes)
        columns = {parent: index for index, parent in enumerate(continuous_parents)}
        listed_count = sum(len(regression.coefficients) for regression in regressions)
        self.add_implied_cells(family, len(regressions) * len(columns) - listed_count)
        slopes = np.zeros((len(regressions), len(columns)))
        for row, (intercept, coefficients, variance) in enumerate(regressions):
            if unknown_names := [name for name in coefficients if name not in columns]:
                message = (
                    f"The mean of {node!r} uses {unknown_names[0]!r}, not a continuous parent."
                )
                raise ParseError(family.position, message)
            if variance < 0 or not np.isfinite([intercept, variance, *coefficients.values()]).all():
                message = (
                    f"{family.describe_row(row)} needs a finite mean and a variance of 0 or more."
                )
                raise ParseError(family.position, message)
            slopes[row, [columns[name] for name in coefficients]] = list(coefficients.values())
        self._get_slice_parameters(family)[node] = (
            np.reshape([x.intercept for x in regressions], shape),
            slopes.reshape(*shape, len(columns)),
            np.reshape([x.variance for x in regressions], shape),
        )

    def defer_call[*Args](self, function: Callable[[*Args], None], *args: *Args) -> None:
        """Set a node's parameters in `build_parameters`. A structure alone does not need them."""
        self._deferred.append(partial(function, *args))

    def build_structure(self) -> Structure:
        if not self._node_positions:
            raise StructureError("The file declares no nodes.")
        self._require_all_nodes(self._parents)
        parents = {node: self._parents[node] for node in self._node_positions}
        continuous = [node for node in parents if node not in self._states]
        states = self._states | self._reordered_states
        structure = Structure(parents, states=states, continuous=continuous, nodes=self._node_types)
        return structure.with_xdsl_template(self.xdsl_template)

    def build_parameters(self) -> Parameters:
        self._require_all_nodes(self._parents)
        for set_parameters in self._deferred:
            set_parameters()
        self._require_all_nodes(self._parameters)
        structure = self.build_structure()
        unlagged_nodes = self._parents.keys() - structure.max_lags.keys()
        self._require_all_nodes({*unlagged_nodes, *self._initial_parameters})
        parameters = Parameters.from_tables(structure, self._parameters, self._initial_parameters)
        for validate in self.validators:
            validate(parameters)
        return parameters

    def _get_slice_parameters(self, family: DeclaredFamily) -> dict[str, object]:
        is_initial = family.parents != self._parents[family.node]
        return self._initial_parameters if is_initial else self._parameters

    def _require_all_nodes(self, specified: Container[str]) -> None:
        for node, position in self._node_positions.items():
            if node not in specified:
                raise ParseError(
                    position, f"{node!r} is declared, but its probabilities are absent."
                )


def _validate_unique(position: int, values: Sequence[str], subject: str) -> None:
    try:
        validate_unique(values, subject)
    except StructureError as error:
        raise ParseError(position, str(error)) from None


def normalize_rows(table: Floats) -> Floats:
    """Divide each row by its sum, unless that is 1 within rounding or exceeds the tolerance."""
    sums = table.sum(axis=-1, keepdims=True)
    errors = np.abs(sums - 1)
    return table / np.where((errors > 1e-12) & (errors <= ROW_SUM_TOLERANCE), sums, 1)


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return "_" not in word
