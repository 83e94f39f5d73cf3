"""Regular time grids: the option `step`, and the detection of a grid with absent steps."""

import re
from collections import Counter
from datetime import timedelta
from math import inf
from numbers import Integral, Real
from typing import Literal, NamedTuple

import numpy as np

from fastbn.arrays import Array, Floats
from fastbn.data.sequences.times import Times
from fastbn.errors import DataError, Hint, Message

type StepOption = float | timedelta | np.timedelta64 | str
type Step = int | float | str
"""A number, or a duration as text such as "15min". Both can be saved."""

UNITS: dict[str, Literal["ns", "us", "ms", "s", "m", "h", "D", "W", "M", "Y"]] = {
    "ns": "ns",
    "us": "us",
    "ms": "ms",
    "s": "s",
    "min": "m",
    "h": "h",
    "d": "D",
    "w": "W",
    "mo": "M",
    "y": "Y",
}
"""The NumPy unit of each suffix of a duration."""
TOLERANCE = 1e-3
"""The fraction of a step by which a floating-point interval may be off the grid."""
MIN_REJECTED_INTERVALS = 1024
"""A block with this many intervals, under a tenth of them the shortest, is not on a grid."""
DAY, HOUR = np.timedelta64(1, "D"), np.timedelta64(1, "h")
DAYS_PER_MONTH = 365.25 / 12


def parse_step(step: StepOption) -> Step:
    """Return `step` in its canonical form. Raise `ValueError` unless it is positive."""
    value: object = step
    if isinstance(value, timedelta):
        value = getattr(value, "asm8", np.timedelta64(value))  # That of pandas has nanoseconds.
    if isinstance(value, str):
        if match := re.fullmatch(r"\s*(\d{0,18})\s*([a-z]+)\s*", value.lower()):
            value = (
                np.timedelta64(int(match[1] or 1), UNITS[match[2]]) if match[2] in UNITS else None
            )
        elif re.fullmatch(r"\s*(\d+\.?|\d*\.\d+)(e[-+]?\d+)?\s*", value):
            value = int(value) if value.strip().isdigit() else float(value)
    if isinstance(value, np.timedelta64):
        if np.datetime_data(value.dtype)[0] in UNITS.values() and value.astype(np.int64) > 0:
            return _format_duration(value)
    elif isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < inf:
        is_integer = isinstance(value, Integral) or float(value).is_integer()
        return int(value) if is_integer and value < 2**63 else float(value)  # type: ignore[call-overload]
    raise ValueError(
        f"step must be a positive number, a timedelta, or text such as '15min' with one of the "
        f"units {', '.join(UNITS)}, not {step!r}."
    )


def count_steps(times: Times, step: Step) -> Floats:
    """Return the steps from each time to the next, or NaN if not an integer."""
    earlier, later = times.values[:-1], times.values[1:]
    if isinstance(step, str) != (earlier.dtype.kind in "mM"):
        expected = "a number" if isinstance(step, str) else "a duration such as '1h'"
        raise DataError(
            t"The times have the type {earlier.dtype}, so {Hint('step')} must be {expected}, not "
            t"{step!r}."
        )
    if not isinstance(step, str):
        return _divide_intervals(_subtract_times(earlier, later), np.asarray(step))
    suffix = step.lstrip("0123456789")
    duration = np.timedelta64(int(step.removesuffix(suffix)), UNITS[suffix])
    if suffix in ("mo", "y"):
        if earlier.dtype.kind == "m":
            raise DataError(
                t"The times are durations, so {Hint('step', step)} has no fixed length."
            )
        intervals = _count_months(times)
    else:
        intervals = later - earlier
    if times.time_zone and suffix in ("d", "w"):
        intervals = _remove_daylight_saving(intervals)
    return _divide_intervals(intervals, np.asarray(duration))


class IntervalCounts(NamedTuple):
    """How often each interval occurs between consecutive rows of a sequence."""

    counts: Counter[object] | None
    """None if the times are clearly irregular."""

    @classmethod
    def from_times(cls, times: Array, starts: Array | None) -> IntervalCounts:
        """Count the intervals. `starts[i]` is nonzero if row i + 1 starts a sequence."""
        intervals = _subtract_times(times[:-1], times[1:])
        values = intervals.view(np.int64) if intervals.dtype.kind == "m" else intervals
        is_counted = np.ones(len(values), bool) if starts is None else starts == 0
        count = int(np.count_nonzero(is_counted))
        if not count:
            return cls(Counter())
        first = int(is_counted.argmax())
        is_other = is_counted & (values != values[first])
        counts = Counter[object]({intervals[first]: count - int(np.count_nonzero(is_other))})
        others = intervals[is_other]
        if len(others) >= MIN_REJECTED_INTERVALS:
            shortest = min(others.min(), intervals[first])
            shortest_count = np.count_nonzero(others <= shortest + shortest * TOLERANCE)
            if 10 * (shortest_count + counts.total()) < count:
                return cls(None)
        distinct, occurrences = np.unique(others, return_counts=True)
        counts.update(dict(zip(distinct, occurrences.tolist(), strict=True)))
        return cls(counts)

    def merge(self, other: IntervalCounts) -> IntervalCounts:
        if self.counts is None or other.counts is None:
            return IntervalCounts(None)
        return IntervalCounts(self.counts + other.counts)

    def collect_warnings(self) -> tuple[str, ...]:
        """Warn if all intervals are multiples of the shortest, and over a third equal it."""
        if self.counts is None or len(self.counts) < 2:
            return ()
        intervals, counts = np.array([*self.counts]), np.array([*self.counts.values()])
        step_counts = _divide_intervals(intervals, intervals.min())
        if intervals.dtype.kind == "m" and np.isnan(step_counts).any():
            intervals = _to_calendar_intervals(intervals)
            step_counts = _divide_intervals(intervals, intervals.min())
        gap_count = int(counts[step_counts > 1].sum())
        is_regular = counts.sum() - gap_count > max(counts.sum() / 3, 1)
        if np.isnan(step_counts).any() or not (is_regular and gap_count):
            return ()
        shortest = intervals.min()
        step = parse_step(float(f"{shortest:.6g}") if intervals.dtype.kind == "f" else shortest)
        return (
            Message(
                t"The times are on a regular grid, but {gap_count:,} of {int(counts.sum()):,} "
                t"intervals skip steps, and the rows on either side count as consecutive. To treat "
                t"the absent steps as missing rows, pass {Hint('step', step)}. To only order the "
                t"rows, sort them and omit {Hint('time')}."
            ),
        )


NO_INTERVALS = IntervalCounts(Counter())


def _subtract_times(earlier: Array, later: Array) -> Array:
    """Return the intervals, in a type in which those of increasing times cannot overflow."""
    if earlier.dtype.kind in "iu":
        return np.asarray(np.subtract(later, earlier, dtype=np.int64, casting="unsafe")).view("u8")
    if earlier.dtype.kind == "f":
        with np.errstate(invalid="ignore", over="ignore"):
            return np.asarray(np.subtract(later, earlier, dtype=np.float64))
    return np.asarray(later - earlier)


def _count_months(times: Times) -> Array:
    """Return the calendar months from each time to the next."""
    intervals = np.diff(times.to_local_values().astype("M8[M]"))
    if times.time_zone not in ("UTC", "Etc/UTC", "+00:00"):
        return intervals
    # The local zone is unknown. Its daylight saving can move a time into another month of UTC.
    nearest_months = (times.values + 15 * DAY).astype("M8[M]")
    has_equal_offset = np.abs(np.diff(times.values - nearest_months)) <= HOUR
    return np.where(has_equal_offset, np.diff(nearest_months), intervals)


def _remove_daylight_saving(intervals: Array) -> Array:
    """Round each interval that is an hour more or less than some whole days."""
    days = (intervals + HOUR) // DAY * DAY
    return np.where((np.abs(intervals - days) == HOUR) & (days >= DAY), days, intervals)


def _to_calendar_intervals(intervals: Array) -> Array:
    """Return `intervals` as months if all can be, and else without daylight saving."""
    intervals = _remove_daylight_saving(intervals)
    days = intervals / DAY
    months = np.rint(days / DAYS_PER_MONTH)
    if ((days % 1 == 0) & (months > 0) & (np.abs(days - months * DAYS_PER_MONTH) < 3)).all():
        return np.asarray(months.astype(np.int64).astype("m8[M]"))
    return intervals


def _divide_intervals(intervals: Array, step: Array) -> Floats:
    """Return the ratios, with NaN for each that is not a positive integer."""
    with np.errstate(invalid="ignore", over="ignore"):
        ratios = np.asarray(intervals / step)
        rounded: Floats = np.rint(ratios)
        if "f" in (intervals.dtype.kind, step.dtype.kind):
            is_multiple = np.abs(ratios - rounded) <= TOLERANCE
        else:
            divisor = step if step.dtype.kind == "m" else step.astype(intervals.dtype)
            is_multiple = (intervals % divisor).view(np.int64) == 0
    step_counts: Floats = np.where(is_multiple & (rounded > 0), rounded, np.nan)
    return step_counts


def _format_duration(duration: np.timedelta64) -> str:
    """Return `duration` in the largest unit that divides it."""
    is_calendar = np.datetime_data(duration.dtype)[0] in ("M", "Y")
    units = (x for x in reversed(UNITS.items()) if (x[1] in ("M", "Y")) == is_calendar)
    suffix, unit = next(x for x in units if duration.astype(f"m8[{x[1]}]") == duration)
    return f"{duration.astype(f'm8[{unit}]').astype(np.int64)}{suffix}"
