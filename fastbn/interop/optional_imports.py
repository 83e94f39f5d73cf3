"""Imports of pgmpy and pyAgrum, which are optional."""

import sys
import warnings
from types import ModuleType

from fastbn.display.plot_style import import_optional_module


def import_optional_library(name: str) -> ModuleType:
    if module := sys.modules.get(name):
        return module
    with warnings.catch_warnings():
        # If warnings are errors, this one from pyAgrum's import crashes the interpreter.
        warnings.filterwarnings("ignore", "builtin type .* has no __module__", DeprecationWarning)
        return import_optional_module(name, extra=name.partition(".")[0])
