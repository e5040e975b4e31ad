"""The manual's examples run, and its pictures can be drawn."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert found
    return found


@pytest.mark.parametrize("page", ["lda-and-naive-bayes.md", "estimators.md", "how-elmo-works.md"])
def test_the_python_on_a_page_runs_and_its_own_assertions_hold(page):
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", ["classify.md"])
def test_the_commands_on_a_page_run(command, page):
    shutil.copytree(ROOT / "examples", "examples")
    for line in blocks(page, "sh")[0].splitlines():
        outcome = command(*shlex.split(line)[1:])
        assert outcome.status == 0, outcome.stderr


@pytest.mark.slow
def test_the_script_draws_every_picture(tmp_path):
    runpy.run_path(str(ROOT / "docs" / "figures" / "draw.py"))["main"](tmp_path)
    committed = {path.name for path in (ROOT / "docs" / "figures").glob("*.svg")}
    assert {path.name for path in tmp_path.glob("*.svg")} == committed
