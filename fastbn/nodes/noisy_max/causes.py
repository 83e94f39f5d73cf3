"""The causes of a noisy-MAX family: the leak, and each state of a parent but the absent one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastbn._native.causes import CauseMatrix
from fastbn.arrays import Array, Floats, Indices
from fastbn.data.domain import Domain
from fastbn.data.labels import Label, Name
from fastbn.errors import StructureError, format_values
from fastbn.nodes.family import Family

MAX_CAUSES = 2**11
WORDS_BY_LEVEL = (
    ("absent", "false", "healthy", "negative", "never", "no", "none", "normal", "off", "ok"),
    ("low", "mild", "minor", "small"),
    ("medium", "moderate"),
    ("high", "large", "major", "severe"),
)
WORD_LEVELS = {word: level for level, words in enumerate(WORDS_BY_LEVEL) for word in words}

type StateOrder = Mapping[Name, Sequence[Label]]


@dataclass(frozen=True, eq=False)
class Causes:
    levels: Indices
    """The codes of the node's states, from the absent one to the highest."""
    parent_levels: tuple[Indices, ...]
    """The same for each parent. The causes are numbered in this order, after the leak."""

    @classmethod
    def from_family(cls, family: Family, order: StateOrder) -> Causes:
        """Put the states that `order` lists first. A lag has its node's order by default."""
        axes = zip(family.parents, family.parent_nodes, family.configurations.states, strict=True)
        return cls(
            _order_states(family.node, family.states, order.get(family.node), family.node),
            tuple(
                _order_states(parent, states, order.get(parent, order.get(node)), family.node)
                for parent, node, states in axes
            ),
        )

    @property
    def cause_count(self) -> int:
        return 1 + sum(len(levels) - 1 for levels in self.parent_levels)

    @property
    def no_effect(self) -> Floats:
        """The distribution of the state that an absent parent produces."""
        return self.to_state_order(np.eye(1, len(self.levels))).ravel()

    @cached_property
    def lookups(self) -> list[Indices]:
        """For each parent, the cause of each state, or 0 for the absent one."""
        lookups, previous_count = [], 0
        for levels in self.parent_levels:
            ranks = np.argsort(levels)
            lookups.append(np.where(ranks > 0, ranks + previous_count, 0).astype(np.int32))
            previous_count += len(levels) - 1
        return lookups

    def build_matrix(self, row_count: int, columns: Sequence[Array]) -> CauseMatrix:
        return CauseMatrix(row_count, [*map(np.ascontiguousarray, columns)], self.lookups)

    def to_state_order(self, by_level: Floats) -> Floats:
        """Reorder the last axis, from the levels to the node's states."""
        return by_level.take(np.argsort(self.levels), axis=-1)


def validate_cause_count(family: Family) -> None:
    count = sum(max(len(states) - 1, 0) for states in family.configurations.states)
    if count > MAX_CAUSES:
        raise StructureError(
            f"The parents of the noisy-MAX node {family.node!r} have {count:,} states that are not "
            f"absent, and the limit is {MAX_CAUSES:,}. Merge states, or remove parents."
        )


def omit_default_orders(order: StateOrder, states: StateOrder) -> StateOrder:
    """Return the entries of `order` that a node type needs. `states` has the declared orders.

    The lags are kept with any other entry, since the default of a lag is the order of its node.
    """
    needed = {
        name
        for name, levels in order.items()
        if [*levels] != [*states[name]] or _is_sorted_out_of_order(levels)
    }
    return {x: levels for x, levels in order.items() if x in needed or (needed and is_lag(x))}


def is_lag(name: Name) -> bool:
    return type(name) not in (str, int)


def _order_states(
    name: Name, states: tuple[Label, ...], listed: Sequence[Label] | None, node: Name
) -> Indices:
    if listed is None:
        if _is_sorted_out_of_order(states, only_first=name != node):
            raise StructureError(
                f"The states of {name!r} are in alphabetical order ({format_values(states)}), but "
                f"the noisy-MAX node {node!r} reads them from absent to highest. Declare them in "
                "that order in states, or give the node type an order."
            )
        return np.arange(len(states), dtype=np.int32)
    domain = Domain(states)
    codes = [domain.get_value_code(label) for label in listed]
    if None in codes:
        raise StructureError(
            f"The order of {node!r} lists {listed[codes.index(None)]!r}, which is not a state of "
            f"{name!r} ({format_values(states)}). A state that the rows lack must be declared."
        )
    return np.array([*dict.fromkeys([*codes, *range(len(states))])], np.int32)


def _is_sorted_out_of_order(states: Sequence[Label], *, only_first: bool = False) -> bool:
    """Return whether the states are sorted, as undeclared ones are, and not by severity.

    For example, sorting makes "high" the absent state, although there is a state "none".
    """
    texts = [state for state in states if isinstance(state, str)]
    if len(texts) < len(states) or texts != sorted(texts):
        return False
    levels = [WORD_LEVELS.get(text.casefold()) for text in texts]
    if not (word_levels := [level for level in levels if level is not None]):
        return False
    is_first_absent = min(word_levels) > 0 if levels[0] is None else levels[0] == min(word_levels)
    return not (is_first_absent and (only_first or word_levels == sorted(word_levels)))
