"""The command line as a real process, among pipes, terminals and signals."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

import pytest

import fastbn as fb


def start_process(line, **options):
    environment = os.environ | {"PYTHONPATH": str(Path(fb.__file__).parents[1])}
    environment |= options.pop("env", {})
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen(
        [sys.executable, "-m", "fastbn", *line.split()], env=environment, **options
    )


@pytest.fixture
def model(working_directory):
    fb.save(fb.fit("[a]", {"a": ["東京", "Bern"]}), "model.fbn")


@pytest.mark.parametrize("line", ["fit [rain] rows.csv -o out.fbn", "sample model.fbn 10000000"])
def test_a_closed_pipe_is_a_quiet_exit_that_loses_no_file(model, line):
    reader, writer = os.pipe()
    os.close(reader)  # before the process can have written anything
    with start_process(line, stdout=writer) as process:
        os.close(writer)
        assert (process.stderr.read(), process.wait()) == (b"", 0 if "out.fbn" in line else 141)
    assert Path("out.fbn").exists() == ("out.fbn" in line)


needs_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")


def run_with_redirection(line, redirection):
    """Return the exit status and standard error of a command line that a shell redirects."""
    command = ["sh", "-c", f'exec "$0" -m fastbn "$@" {redirection}', sys.executable, *line.split()]
    environment = os.environ | {"PYTHONPATH": str(Path(fb.__file__).parents[1])}
    process = subprocess.run(
        command, env=environment, stderr=subprocess.PIPE, text=True, check=False
    )
    return process.returncode, process.stderr


@needs_full_device
@pytest.mark.parametrize(
    ("options", "redirection"),
    [
        ("", ">/dev/full"),
        ("--report -", ">&-"),
        ("--report /dev/stdout --strict", ">/dev/full 2>&1"),
        ("--report /dev/full", ">&- 2>&-"),
    ],
)
def test_exit_status_is_zero_once_the_output_is_replaced(options, redirection):
    fb.save(fb.fit("[rain]", {"rain": ["no", "yes"]}), "model.fbn")
    line = f"update model.fbn rows.csv -o model.fbn {options}"
    status, stderr = run_with_redirection(line, redirection)
    assert (status, fb.load("model.fbn").statistics.rows) == (0, 7)
    assert stderr.count("\n") == stderr.count("Warning: ") == (0 if "2>" in redirection else 1)


@needs_full_device
@pytest.mark.parametrize(
    ("line", "redirection"), [("show model.fbn", ">&-"), ("sample model.fbn 5", ">/dev/full")]
)
def test_failed_standard_output_is_an_error_without_an_output_file(model, line, redirection):
    status, stderr = run_with_redirection(line, redirection)
    assert (status, stderr.count("\n")) == (1, 1)
    assert stderr.startswith("Error: standard output: ")


@needs_full_device
def test_drift_status_survives_a_full_standard_output():
    for name, count in {"old": 100, "new": 900}.items():
        fb.save(fb.summarize("[a]", {"a": [0] * count + [1] * 500}), f"{name}.fbn")
    line = "compare old.fbn new.fbn --fail-above 0.1 --report drift.json"
    assert run_with_redirection(line, ">/dev/full")[0] == 3


@pytest.mark.parametrize("line", ["score rain.fbn rows.csv", "fit [rain] r*.csv"])
def test_redirection_to_an_input_is_rejected(line):
    fb.save(fb.fit("[rain]", {"rain": ["no", "yes"]}), "rain.fbn")
    expected = Path("rows.csv").read_bytes()
    status, stderr = run_with_redirection(line, ">>rows.csv")
    assert (status, Path("rows.csv").read_bytes()) == (2, expected)
    assert "would replace an input" in stderr


def test_csv_of_ordinary_labels_does_not_import_arrow_compute(model):
    with start_process("sample model.fbn 5", env={"PYTHONPROFILEIMPORTTIME": "1"}) as process:
        imports = process.communicate()[1]
    assert b"pyarrow.csv" in imports
    assert b"pyarrow.compute" not in imports


@pytest.mark.parametrize("report_path", ["/dev/stdout", "process.log"])
def test_report_is_appended_to_a_redirected_log(report_path):
    Path("process.log").write_text("earlier\n")
    line = f"fit [rain] rows.csv -q --report {report_path}"
    assert run_with_redirection(line, ">>process.log") == (0, "")
    first_line, report = Path("process.log").read_text().split("\n", 1)
    assert (first_line, json.loads(report)["rows_read"]) == ("earlier", 5)


@pytest.mark.parametrize(
    "line",
    [
        *(f"sample wide.fbn 99999 -o new/out.{x}" for x in ("csv", "csv.gz", "parquet")),
        *(f"convert wide.fbn new/out.{x}" for x in ("fbn", "bif.gz")),
    ],
)
def test_write_error_is_one_line_that_names_the_path(line):
    states = [f"s{index}" for index in range(2000)]
    fb.save(
        fb.Network.from_tables(fb.Structure("[a]", states={"a": states}), {"a": [1 / 2000] * 2000}),
        "wide.fbn",
    )

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    with start_process(
        line, preexec_fn=limit_file_size, env={"PYTHONDONTWRITEBYTECODE": "1"}
    ) as process:
        stderr = process.communicate()[1].decode()
    assert (process.returncode, stderr) == (1, f"Error: {line.split()[-1]}: File too large.\n")
    assert not Path("new").exists()


def test_control_characters_do_not_reach_a_terminal():
    fb.save(fb.fit({"\x07a": []}, {"\x07a": ["\x1b[2J\x9b"]}), "model.fbn")
    controller, terminal = pty.openpty()
    with start_process("sample model.fbn 1", stdout=terminal) as process:
        assert process.wait() == 0
    output = os.read(controller, 4096)
    os.close(terminal)
    os.close(controller)
    assert output.split() == [rb'"\x07a"', rb'"\x1b[2J\x9b"']


def test_progress_is_shown_on_a_terminal():
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with start_process("fit [rain] rows.csv", stderr=terminal) as process:
        os.close(terminal)
        assert process.stdout.read().startswith(b"P(rain)")
        shown = b""
        with suppress(OSError):
            while chunk := os.read(controller, 4096):
                shown += chunk
    os.close(controller)
    assert b" rows" in shown


def test_a_log_gets_no_progress_and_any_label_in_any_locale(model):
    with start_process("show model.fbn", env={"PYTHONIOENCODING": "latin-1"}) as process:
        out, err = process.communicate()
    assert (process.returncode, err) == (0, b"")
    assert rb"\u6771\u4eac" in out


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_terminated_process_leaves_the_old_file_and_no_temporary_file(
    model, working_directory, signal_number
):
    Path("out.csv").write_text("old")

    def restore_sigint():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # which a background shell would ignore

    with start_process(
        "sample model.fbn 1000000000 --threads 1 -o out.csv", preexec_fn=restore_sigint
    ) as process:
        while process.poll() is None and not any(
            x.stat().st_size for x in working_directory.glob(".out.csv*")
        ):
            time.sleep(0.01)
        process.send_signal(signal_number)
        assert (process.stderr.read().strip(), process.wait()) == (b"", 128 + signal_number)
    assert Path("out.csv").read_text() == "old"
    assert not [*working_directory.glob(".out.csv*")]


def test_help_lists_every_command_and_imports_nothing_heavy():
    with start_process("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}) as process:
        out, err = (text.decode() for text in process.communicate())
    assert {"fit", "summarize", "merge", "update", "show", "compare", "score"} <= {*out.split()}
    assert not {"pyarrow", "scipy", "pandas", "matplotlib"} & {*err.split()}
