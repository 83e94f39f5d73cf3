"""The row counts, diagnostics and warnings of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import islice
from math import isfinite
from typing import Any

from fastbn.arrays import PublicDir
from fastbn.data.labels import Label, Name
from fastbn.nodes.distribution import Distribution
from fastbn.presentation import get_renderer

MAX_LISTED = 1000
"""The maximum length of a list of configurations. A sparse family can have far more."""
JSON_KEYS = (
    *("rows_read", "rows", "unseen_counts", "unseen", "pooled", "redundant", "deterministic"),
    *("skipped", "warnings", "trace", "converged"),
    *("inputs_counted", "inputs_skipped", "new_states"),
)
OPTIONAL_JSON_KEYS = ("fixed", "separated", "r_hat", "effective_size")


@dataclass(frozen=True, eq=False, repr=False)
class Report(PublicDir):
    """The row counts, diagnostics and warnings of a fit. See `Network.report`."""

    _public_names = (*JSON_KEYS, *OPTIONAL_JSON_KEYS, "to_dict")

    distributions: Mapping[Name, Distribution]
    rows_read: int = 0
    """The number of rows that were read, whatever their weight."""
    skipped: Mapping[Name, int] = field(default_factory=dict)
    """By node, the cells read as missing: missing-value tokens in CSV files, and labels that
    unknown="missing" skipped."""
    warnings: tuple[str, ...] = ()
    """The text of each `FitWarning` of the fit."""
    trace: tuple[float, ...] = ()
    """The objective at each step of an iterative fit."""
    converged: bool = True
    """False if an iterative fit ended before it met its tolerance."""
    inputs_counted: tuple[str, ...] = ()
    """The files and batch ids that this run counted. Like the next two, it is not saved."""
    inputs_skipped: tuple[str, ...] = ()
    """Those that it skipped, because they were already counted."""
    new_states: Mapping[Name, list[Label]] = field(default_factory=dict)
    """By node, the states that an update added."""

    @cached_property
    def rows(self) -> dict[Name, float]:
        """By node, the rows that it used, counted by their weight."""
        totals = {node: float(x.totals.sum()) for node, x in self.distributions.items()}
        return {node: int(total) if total.is_integer() else total for node, total in totals.items()}

    @cached_property
    def unseen_counts(self) -> dict[Name, int]:
        """By node, how many configurations of its parents had no rows, where any had none."""
        counts = {node: x.get_unseen_configurations()[0] for node, x in self.distributions.items()}
        return {node: count for node, count in counts.items() if count}

    @cached_property
    def unseen(self) -> dict[Name, list[tuple[Label, ...]]]:
        """By node, the first thousand such configurations, as its discrete parents' states."""
        return {
            node: list(islice(self.distributions[node].get_unseen_configurations()[1], MAX_LISTED))
            for node in self.unseen_counts
        }

    @property
    def pooled(self) -> dict[Name, list[tuple[Label, ...]]]:
        """By Gaussian node, the configurations with some rows but too few for their own fit."""
        return self._collect_diagnostics("pooled")

    @property
    def redundant(self) -> dict[Name, list[Name]]:
        """By Gaussian or GLM node, the terms that are constant or collinear with earlier ones."""
        return self._collect_diagnostics("redundant")

    @property
    def deterministic(self) -> list[Name]:
        """The Gaussian nodes with no variance beyond rounding in some configuration."""
        return list(self._collect_diagnostics("deterministic"))

    @property
    def fixed(self) -> list[Name]:
        """The nodes whose parameters were given by `fixed=`."""
        return list(self._collect_diagnostics("fixed"))

    @property
    def separated(self) -> list[Name]:
        """The GLM nodes whose likelihood has no maximum."""
        return list(self._collect_diagnostics("separated"))

    @property
    def r_hat(self) -> dict[Name, float]:
        """By node that was sampled, the maximum R-hat of its parameters."""
        return self._collect_diagnostics("r_hat")

    @property
    def effective_size(self) -> dict[Name, float]:
        """By node that was sampled, the minimum effective sample size of its parameters."""
        return self._collect_diagnostics("effective_size")

    def to_dict(self) -> dict[str, object]:
        """Return the report in JSON types."""
        names = [*JSON_KEYS, *(name for name in OPTIONAL_JSON_KEYS if getattr(self, name))]
        return {name: to_json_value(getattr(self, name)) for name in names}

    def __repr__(self) -> str:
        return str(get_renderer().tabulate_report(self))

    def _repr_html_(self) -> str:
        return get_renderer().tabulate_report(self).to_html()

    def _collect_diagnostics(self, key: str) -> dict[Name, Any]:
        """Return the diagnostic `key` of each node that has it."""
        return {
            node: diagnostics[key]
            for node, distribution in self.distributions.items()
            if key in (diagnostics := distribution.get_diagnostics())
        }


def to_json_value(value: object) -> object:
    """Return `value` in JSON types, which have no date, infinity or NaN."""
    if isinstance(value, Mapping):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, float) and not isfinite(value):
        return None
    return value.isoformat() if isinstance(value, date) else value
