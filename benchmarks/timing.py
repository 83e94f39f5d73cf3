"""Calls that keep their best time, so that the run that checks an answer is also a timing."""

import time
from math import inf


class TimedCall:
    """A call without arguments. `best_seconds` is the least time of all its runs."""

    best_seconds = inf

    def __init__(self, function):
        self._function = function

    def __call__(self):
        result, seconds = self.run_timed(needs_result=True)
        self.best_seconds = min(self.best_seconds, seconds)
        return result

    def measure_seconds(self):
        seconds = self.run_timed(needs_result=False)[1]
        self.best_seconds = min(self.best_seconds, seconds)
        return seconds

    def run_timed(self, needs_result):
        """Return the result, which may be None unless `needs_result`, and the seconds."""
        start = time.perf_counter()
        result = self._function()
        return result, time.perf_counter() - start


def to_timed_call(call):
    return call if isinstance(call, TimedCall) else TimedCall(call)
