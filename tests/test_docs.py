"""Every example prints the output that its page shows, and every link resolves.

`python -m tests.test_docs PAGE...` rewrites the outputs and the images of those pages.
"""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from unittest import mock

import pytest

import fastbn as fb
from fastbn.cli import main
from fastbn.nodes.registry import NODE_TYPES
from tests.optional_libraries import import_pgmpy

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: page
    for page in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
}
PACKAGE = Path(fb.__file__).parent
MODULES_WITH_EXAMPLES = [x for x in sorted(PACKAGE.rglob("*.py")) if b">>> " in x.read_bytes()]
BLOCK_PATTERN = re.compile(
    r"^(?P<block>```(?P<language>\w+)(?: title=(?P<file_name>\S+))?\n(?P<code>.*?)^```\n)"
    r"(?P<output>\n```text\n.*?^```\n)?",
    re.MULTILINE | re.DOTALL,
)


def read_page(name):
    return PAGES[name].read_text("utf-8")


def find_code_blocks(name, language):
    blocks = BLOCK_PATTERN.finditer(read_page(name))
    return [block["code"] for block in blocks if block["language"] == language]


def run_commands(script):
    for line in script.splitlines():
        program, *arguments = shlex.split(line)
        assert (program, main(arguments)) == ("fastbn", 0), line


def capture_output(function, *arguments):
    """Return what the call prints. The command line needs a real file as its standard output."""
    with TemporaryFile("w+", encoding="utf-8") as file:
        with redirect_stdout(file):
            function(*arguments)
        file.seek(0)
        return "".join(f"{line.rstrip()}\n" for line in file)


def run_page(name):
    """Run the examples in the working directory, and return the page with their actual outputs.

    The output of a shell block is included only if the page already shows one.
    """
    namespace = {"__name__": "__main__"}

    def run_block(block):
        if block["file_name"]:
            Path(block["file_name"]).write_text(block["code"], "utf-8")
        if block["language"] == "python":
            output = capture_output(exec, block["code"], namespace)
        elif block["language"] == "sh":
            output = capture_output(run_commands, block["code"])
            if not block["output"]:
                return block[0]
        else:
            return block[0]
        return f"{block['block']}\n```text\n{output}```\n" if output else block["block"]

    # A page may register a node type.
    with mock.patch.dict(NODE_TYPES), mock.patch.dict(os.environ, MPLBACKEND="agg"):
        return BLOCK_PATTERN.sub(run_block, read_page(name))


def find_generated_images(name):
    return [PAGES[name].parent / x for x in re.findall(r"!\[.*\]\((.*\.png)\)", read_page(name))]


@pytest.fixture
def environment(tmp_path):
    """The environment of a subprocess, in which `fastbn` runs the package under test."""
    program = tmp_path / "bin" / "fastbn"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m fastbn "$@"\n')
    program.chmod(0o755)
    search_path = f"{program.parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": search_path, "PYTHONPATH": str(PACKAGE.parent)}


@pytest.mark.parametrize(
    "name", [x for x in PAGES if find_code_blocks(x, "python") or find_code_blocks(x, "sh")]
)
def test_examples_print_the_output_shown(name, tmp_path, monkeypatch):
    if "from pgmpy" in read_page(name):
        import_pgmpy()
    monkeypatch.chdir(tmp_path)
    assert run_page(name) == read_page(name)
    for image in find_generated_images(name):
        assert (tmp_path / image.name).exists()


@pytest.mark.parametrize(
    "script", find_code_blocks("incremental-learning.md", "bash"), ids=["update", "statistics"]
)
def test_nightly_script_runs_on_its_first_night_and_the_next(script, tmp_path, environment):
    (tmp_path / "structure.json").write_text('{"parents": {"a": []}}')
    for day in (1, 2):
        directory = tmp_path / "events" / f"day={day}"
        directory.mkdir(parents=True)
        (directory / "part.csv").write_text("a\n" + "x\ny\n" * 50)
        environment |= {"DAY": str(day), "YESTERDAY": str(day - 1)}
        subprocess.run(["sh", "-c", script], cwd=tmp_path, env=environment, check=True)
        assert fb.load(tmp_path / "model.fbn").statistics.rows == 100 * day


def test_r_example_runs(tmp_path, environment):
    rscript = os.environ.get("FASTBN_RSCRIPT")
    if not rscript:
        pytest.skip("FASTBN_RSCRIPT does not name an Rscript with bnlearn; ci/bnlearn installs one")
    [script] = find_code_blocks("migrating.md", "r")
    (tmp_path / "example.R").write_text(script)
    subprocess.run([rscript, "example.R"], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize("name", PAGES)
def test_links_resolve(name):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_page(name)):
        file = PAGES[name].parent / (target or name)
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]


def test_readme_links_to_every_page():
    linked_names = re.findall(r"([\w-]+\.md)\)", read_page("README.md"))
    assert set(PAGES) - set(linked_names) == {"README.md"}


@pytest.mark.parametrize("path", MODULES_WITH_EXAMPLES, ids=lambda path: path.stem)
def test_docstring_examples(path):
    """Only these modules are imported, because others need libraries that may be absent."""
    module_name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    result = doctest.testmod(import_module(module_name))
    assert result.attempted
    assert not result.failed


def test_titanic_example(environment):
    command = [sys.executable, ROOT / "examples/titanic.py"]
    output = subprocess.check_output(command, env=environment, text=True)
    assert "Read 2,201 rows" in output
    assert re.search(r"1st +female +adult \| 0.0278 +0.9722 +144", output)
    assert "Unseen for survived: class=crew, sex=male, age=child" in output


def update_page(name):
    with TemporaryDirectory() as directory, chdir(directory):
        PAGES[name].write_text(run_page(name), "utf-8")
        for image in find_generated_images(name):
            shutil.copyfile(image.name, image)


if __name__ == "__main__":
    for path in sys.argv[1:]:
        update_page(Path(path).name)
