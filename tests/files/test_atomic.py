"""Drafts and temporary folders. test_kills.py kills the commands that use them."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import posix_only

from polyseme import OutputError
from polyseme.files import atomic_output, atomic_outputs
from polyseme.files.scratch import scratch_folder


def write(path, text):
    with atomic_output(path) as draft:
        draft.write_text(text)


def write_pair():
    with atomic_outputs("a", "b") as drafts:
        for draft in drafts:
            draft.write_text("new")


def files():
    return {path.name: path.read_text() for path in Path().iterdir()}


@posix_only
@pytest.mark.parametrize("name", ["out", "o" * 250])
def test_a_dead_runs_draft_is_removed_and_a_live_ones_is_not(name):
    dead = Path(f".{name[:50]}.part/.polyseme-0123abcd.part")
    (dead / "content").mkdir(parents=True)
    (dead / "lock").touch()
    with atomic_output(name) as draft:
        draft.write_text("slow")
        write(name, "quick")
        assert Path(name).read_text() == "quick"
    assert files() == {name: "slow"}


def test_many_writers_of_one_file_all_succeed():
    texts = [str(number) * 1000 for number in range(100)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, ["out"] * len(texts), texts))
    assert Path("out").read_text() in texts


@posix_only
def test_writing_needs_no_locks(monkeypatch):
    def refuse(*_):
        raise OSError("No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    with atomic_output("out") as draft:
        draft.write_text("slow")
        write("out", "quick")
    assert files() == {"out": "slow"}


@posix_only
def test_a_temporary_folder_is_private_and_follows_no_link(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Path("mine/content").mkdir(parents=True)
    Path("mine/lock").touch()
    Path(".polyseme-0.part").symlink_to("mine")
    with scratch_folder() as folder:
        assert folder.parent.stat().st_mode & 0o777 == 0o700
    assert sorted(os.listdir("mine")) == ["content", "lock"]


@pytest.mark.parametrize(
    ("earlier", "n_renames"), [("ab", 0), ("ab", 1), ("ab", 2), ("ab", 3), ("a", 2), ("", 1)]
)
def test_a_failed_rename_puts_the_earlier_files_back(monkeypatch, earlier, n_renames):
    for name in earlier:
        Path(name).write_text("earlier")
    rename, renames = Path.replace, iter(range(99))

    def failing(*paths):
        if next(renames) == n_renames:
            raise PermissionError("in use")
        return rename(*paths)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(OutputError, match="in use"):
        write_pair()
    assert files() == dict.fromkeys(earlier, "earlier")
    write_pair()
    assert files() == {"a": "new", "b": "new"}
