"""Libraries whose tests skip where they cannot be installed."""

import sys
import warnings
from importlib import import_module

import pytest


def import_pgmpy():
    """Return pgmpy. Skip the calling test or module on a Python that pgmpy does not support."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of its own deprecations when imported.
        if sys.version_info[:2] == (3, 14):
            return import_module("pgmpy")
        return pytest.importorskip("pgmpy", "1.1.2", "pgmpy has no build for this Python version")
