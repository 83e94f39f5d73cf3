"""The Python overhead of a call, as a count that does not depend on the machine."""

import sys


def record_call_events(function):
    """Return the profiler's events of one run, such as "call" and "c_call"."""
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        function()
    finally:
        sys.setprofile(None)
    return events


def count_calls(function):
    """Count the calls of Python functions and of built-in ones, after one run to fill caches."""
    function()
    events = record_call_events(function)
    return events.count("call") + events.count("c_call")
