"""The command line: `commands/` has a module for each command, and the others are shared."""

from fastbn.cli.program import main

__all__ = ["main"]
