"""The last release's examples run on today's code, after the changelog's upgrade steps.

A step that says "replace `OLD` with `NEW`" is applied to every example. An example that contains
TEXT is left out if the changelog has the comment `<!-- no longer runs: TEXT -->`.
"""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import posix_only
from support.manual import ROOT, read_blocks, run_block

RELEASE = "218a13f"  # 0.1.0
CHANGES = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").split("\n## ")[1]
MOST_STEPS = 5  # of training, since no example depends on how much a model has learnt


def git(*arguments):
    """None where there is no git, or no history."""
    if not shutil.which("git"):
        return None
    done = subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True)
    return None if done.returncode else done.stdout


def released_files(*paths):
    return (git("ls-tree", "-r", "--name-only", RELEASE, *paths) or b"").decode().splitlines()


def pages_with_examples():
    names = [name for name in released_files("README.md", "docs") if name.endswith(".md")]
    texts = {name: git("show", f"{RELEASE}:{name}").decode() for name in names}
    pages = [pytest.param(text, id=name) for name, text in texts.items() if read_blocks(text)]
    skip = pytest.mark.skip(reason=f"needs git, and the commit {RELEASE} in its history")
    return pages or [pytest.param("", marks=skip)]


def upgraded(code):
    for old, new in re.findall(r"[Rr]eplace\s+`([^`]+)`\s+with\s+`([^`]+)`", CHANGES):
        code = code.replace(old, new)
    return re.sub(r"(--max-steps |max_steps=)[0-9]+", rf"\g<1>{MOST_STEPS}", code)


@pytest.mark.slow
@posix_only
@pytest.mark.filterwarnings("ignore::polyseme.PolysemeWarning")
@pytest.mark.parametrize("page", pages_with_examples())
def test_a_released_pages_examples_still_run(page):
    for name in released_files("examples"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(git("show", f"{RELEASE}:{name}"))
    broken = re.findall(r"<!-- no longer runs: (.+?) -->", CHANGES)
    names = {"__name__": "__main__"}
    for block in read_blocks(page):
        if not any(text in block.code for text in broken):
            run_block(block._replace(code=upgraded(block.code)), names)
