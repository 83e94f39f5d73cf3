"""Progress bars."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY_SECONDS = 2
"""After this delay, long work in a terminal or a notebook shows its progress by default."""


type ProgressCallback = Callable[[int], object]
"""Advances a bar by a number of units."""


def ignore_progress(count: int) -> None:
    """The callback of work that shows no bar."""


def is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def open_progress_bar(
    is_shown: bool | None, total: int | None, unit: str, keeps_incomplete: bool = True
) -> Iterator[ProgressCallback]:
    """Yield the callback of a bar. If `is_shown` is None, it selects the default.

    Unless `keeps_incomplete`, a bar that ends before `total` is erased.
    """
    if not (is_interactive() if is_shown is None else is_shown):
        yield ignore_progress
        return
    from tqdm.auto import tqdm

    delay = 0 if is_shown else DELAY_SECONDS
    with tqdm(total=total, unit=f" {unit}", unit_scale=True, delay=delay) as bar:
        yield bar.update
        bar.leave = keeps_incomplete or bar.n == total
