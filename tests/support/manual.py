"""Running the manual's code blocks, and checking the output that a page shows.

Every `sh` and `python` block is run, unless the line before it is `<!-- not run: the reason -->`.
A `text` block that directly follows one shows what it prints, on stdout and stderr together.

    python -m tests.support.manual [PAGE...]    # rewrite the shown output from a real run
"""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import typer

import polyseme
from polyseme import cli
from polyseme.cli.app import app

from .shown_output import agrees, refreshed

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"(?ms)^(?P<mark><!-- not run: [^\n]+ -->\n)?"
    r"```(?P<language>\w*)\n(?P<code>(?:(?!```)[^\n]*\n)*)```$"
    r"(?:\n+```text\n(?P<shown>.*?)^```$)?"
)

_OPERATORS = {"|", ">", ">>", "<", "&&", ";"}
_NOT_CODE = ("", "text", "json", "cpp", "csv", "xml")


class Block(NamedTuple):
    language: str
    code: str
    is_run: bool
    shown: str | None  # the output that the page shows
    shown_at: slice


def read_blocks(text):
    return [
        Block(*one.group("language", "code"), not one["mark"], one["shown"], slice(*one.span(4)))
        for one in BLOCK.finditer(text)
    ]


def follow(page):
    """Run a page from its top, and check the output it shows. Returns what its Python defined."""
    names = {"__name__": "__main__"}
    for block, printed in _run_page(page.read_text(encoding="utf-8"), names):
        assert agrees(block.shown, printed), (
            f"{page.name}:\n{block.code}\nis shown to print\n{block.shown}\nbut prints\n{printed}\n"
            f"If that is right, run: python -m tests.support.manual {page}"
        )
    return names


def refresh(page):
    """Run a page from its top, and rewrite the output it shows wherever that is out of date."""
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        results = list(_run_page(text, {"__name__": "__main__"}))
    for block, printed in reversed(results):
        shown = refreshed(block.shown, printed)
        text = text[: block.shown_at.start] + shown + text[block.shown_at.stop :]
    page.write_text(text, encoding="utf-8")


def _run_page(text, names):
    """Yields each block that shows its output, with what it printed."""
    shutil.copytree(ROOT / "examples", "examples")
    for block in read_blocks(text):
        printed = run_block(block, names)
        if block.is_run and block.shown is not None:
            yield block, printed


def run_block(block, names):
    """Returns what the block printed. Python runs with `names` as its globals."""
    with (
        io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) as terminal,
        redirect_stdout(terminal),
        redirect_stderr(terminal),
    ):
        if block.language == "python":
            program = compile(block.code, "<manual>", "exec")
            if block.is_run:
                exec(program, names)
        elif block.language == "sh":
            for line in block.code.replace("\\\n", "").splitlines():
                start = terminal.buffer.tell()
                status = _run_line(line, block.is_run)
                printed = terminal.buffer.getvalue()[start:].decode()
                assert not status, f"{line}\nended with exit status {status}:\n{printed}"
        else:
            assert block.language in _NOT_CODE, f"A {block.language} block wouldn't be run."
        return terminal.buffer.getvalue().decode().replace(f"{Path.cwd()}{os.sep}", "")


def _run_line(line, is_run):
    """Returns the exit status."""
    words = shlex.split(line, comments=True)
    if words[:2] == ["pip", "install"]:  # test_install.py runs these
        project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        for extras in re.findall(r"\[(.*?)\]", line):
            assert set(extras.split(",")) <= set(project["optional-dependencies"]), line
    elif not is_run:
        if "polyseme" in words:
            _parse(words[words.index("polyseme") + 1 :])
    elif words[:1] == ["polyseme"] and _OPERATORS.isdisjoint(words):
        return _run_in_this_process(words)
    elif words[:4:2] == ["echo", "|"] and words[3] == "polyseme" and not _OPERATORS & {*words[3:]}:
        return _run_in_this_process(words[3:], stdin=f"{words[1]}\n")
    elif words:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line],
            env=os.environ | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=300,
        )
        sys.stdout.buffer.write(done.stdout)
        return done.returncode
    return 0


def _run_in_this_process(words, stdin=""):
    """Much quicker than starting another."""
    piped = io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin.encode())), encoding="utf-8")
    with mock.patch.multiple(sys, argv=words, stdin=piped), warnings.catch_warnings():
        warnings.simplefilter("always", polyseme.PolysemeWarning)
        try:
            cli.main()
        except SystemExit as stop:
            return stop.code
    return 0


def _parse(words):
    """Raises if a command or flag is unknown, or an argument is missing or of the wrong type."""
    found = typer.main.get_command(app)
    while hasattr(found, "commands"):
        found = found.commands[words.pop(0)]
    end = next((at for at, word in enumerate(words) if word in _OPERATORS), None)
    found.make_context(found.name, words[:end])


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        if any(block.shown is not None for block in read_blocks(page.read_text(encoding="utf-8"))):
            print(os.path.relpath(page), flush=True)
            refresh(page)
