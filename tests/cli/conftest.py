from pathlib import Path
from typing import NamedTuple

import pytest

from fastbn.cli import main

ROWS = """id,rain,wet,load,delay,n,forced
007,no,no,1,2.5,2,
008,no,no,2,3,1,
009,no,yes,3,7,1,wet
010,yes,yes,4,8.5,3,
011,yes,,5,9,1,
"""


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text(ROWS)
    return tmp_path


@pytest.fixture
def run_command(capfd):
    """A function that runs a command line, whose arguments contain no spaces."""
    return lambda line: CommandResult(main(line.split()), *capfd.readouterr())


@pytest.fixture
def run_successfully(run_command):
    """A function that returns the output of a command that must succeed with no warning."""

    def get_output(line):
        result = run_command(line)
        assert (result.status, result.err) == (0, "")
        return result.out

    return get_output


@pytest.fixture
def run_failing(run_command, working_directory):
    """A function that returns the error of a command that must fail and change no file."""

    def read_files():
        return {path: path.read_bytes() for path in working_directory.rglob("*") if path.is_file()}

    def get_error(line, status=1):
        before, result = read_files(), run_command(line)
        assert (result.status, result.out, read_files()) == (status, "", before)
        [message] = result.err.splitlines()
        assert message.startswith("Error: ")
        return message

    return get_error
