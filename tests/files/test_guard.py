"""Which files an output may replace."""

import os
from pathlib import Path

import pytest
from support import posix_only

from polyseme import OutputError, UsageError
from polyseme.data.outputs import jsonl
from polyseme.files import (
    REPORT,
    OutputKind,
    atomic_output,
    guard_outputs,
    stored_output,
    write_stored,
)
from polyseme.report.page import render_page

MODEL = stored_output("biLM")
VECTORS = OutputKind("a file of vectors", [".jsonl"], jsonl.has_layout)


def store(path, kind):
    write_stored(path, {}, kind=kind, format_version=7, header={})


def test_an_earlier_output_and_an_empty_file_are_replaced():
    store("model", "biLM")
    Path("page.html").write_text(render_page(title="Bank", facts={}), "utf-8")
    Path("out.jsonl").write_text('{"line": 1, "tokens": [], "vectors": []}\n')
    Path("empty").touch()
    guard_outputs(("model", MODEL), ("page.html", REPORT), ("out.jsonl", VECTORS), ("empty", MODEL))
    guard_outputs((None, MODEL), ("new/folder/model", MODEL))
    assert sorted(os.listdir()) == ["empty", "model", "out.jsonl", "page.html"]


@pytest.mark.parametrize(
    ("name", "kind", "content"),
    [
        ("notes", MODEL, b"my notes"),
        ("index.html", REPORT, b"<!doctype html>\n<p>My page about polyseme"),
        ("corpus.jsonl", VECTORS, b'{"tokens": ["my", "own"]}\n'),
        ("list.jsonl", VECTORS, b'["tokens", "vectors"]\n'),
        ("binary.jsonl", VECTORS, b"\xff\xfe\xfd"),
    ],
)
def test_a_users_own_file_needs_overwrite(name, kind, content):
    Path(name).write_bytes(content)
    with pytest.raises(OutputError, match=f"{name} already exists.*overwrite=True"):
        guard_outputs((name, kind))
    guard_outputs((name, kind), overwrite=True)


def test_a_stored_file_of_another_kind_needs_overwrite():
    store("saved.safetensors", "table classifier")
    with pytest.raises(OutputError, match="is not a biLM"):
        guard_outputs(("saved.safetensors", MODEL))


@pytest.mark.parametrize(
    ("name", "kind", "advice"),
    [("other.XLSX", MODEL, ".safetensors"), ("a.txt", REPORT, ".html"), ("a", VECTORS, ".jsonl")],
)
def test_a_suffix_of_another_format_is_refused(name, kind, advice):
    with pytest.raises(UsageError, match=f"End the name in {advice}"):
        guard_outputs((name, kind), overwrite=True)


@posix_only
def test_inputs_and_other_outputs_are_never_replaced():
    store("model", "biLM")
    Path("link").symlink_to("model")
    with pytest.raises(UsageError, match="would replace an input"):
        guard_outputs(("link", MODEL), inputs=[None, "model"], overwrite=True)
    with pytest.raises(UsageError, match="would replace another output"):
        guard_outputs(("new", MODEL), ("./new", MODEL), overwrite=True)


def test_a_read_only_file_is_left_alone():
    store("model", "biLM")
    Path("model").chmod(0o444)
    with pytest.raises(OutputError, match="read-only"):
        guard_outputs(("model", MODEL), overwrite=True)
    with pytest.raises(OutputError, match="read-only"), atomic_output("model"):
        pass


@posix_only
@pytest.mark.parametrize(
    ("name", "cause"), [("file/a/out", "not a folder"), (".", "a folder"), ("n" * 300, "too long")]
)
def test_a_path_that_cannot_be_written(name, cause):
    Path("file").touch()
    with pytest.raises(OutputError, match=cause):
        guard_outputs((name, MODEL))
