"""What a call allocates."""

import tracemalloc


def measure_peak_bytes(call):
    """The most bytes that its arrays and objects held at once."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
