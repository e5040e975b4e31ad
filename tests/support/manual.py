"""Reading the manual's code blocks, and doing what they say.

Every `sh` and `python` block is run, unless the line before it is `<!-- not run: the reason -->`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import typer

from polyseme.cli.app import app

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?ms)^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```$")

_OPERATORS = {"|", ">", "<", "&&", ";"}


class Block(NamedTuple):
    language: str
    code: str
    is_run: bool


def read_blocks(page):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [Block(language, code, not mark) for mark, language, code in found]


def follow(page, command):
    """Run a page from its top, beside a copy of examples/. Returns what its Python defined."""
    shutil.copytree(ROOT / "examples", "examples")
    names = {"__name__": "__main__"}
    for language, code, is_run in read_blocks(page):
        if language == "python":
            program = compile(code, page.name, "exec")
            if is_run:
                exec(program, names)
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                _follow_line(line, command, is_run)
        else:
            assert language in ("", "text", "json", "cpp"), f"A {language} block wouldn't be run."
    return names


def _follow_line(line, command, is_run):
    words = shlex.split(line, comments=True)
    if words[:2] == ["pip", "install"]:  # test_install.py runs these
        project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        for extras in re.findall(r"\[(.*?)\]", line):
            assert set(extras.split(",")) <= set(project["optional-dependencies"]), line
    elif not is_run:
        if "polyseme" in words:
            _parse(words[words.index("polyseme") + 1 :])
    elif words[:1] == ["polyseme"] and _OPERATORS.isdisjoint(words):
        outcome = command(*words[1:])
        assert outcome.status == 0, f"{line}\n{outcome.stderr}"
    elif words:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        shell = ["bash", "-o", "pipefail", "-c", line]
        subprocess.run(shell, env=os.environ | {"PATH": path}, check=True, timeout=300)


def _parse(words):
    """Raises if a command or flag is unknown, or an argument is missing or of the wrong type."""
    found = typer.main.get_command(app)
    while hasattr(found, "commands"):
        found = found.commands[words.pop(0)]
    end = next((at for at, word in enumerate(words) if word in _OPERATORS), None)
    found.make_context(found.name, words[:end])
