"""`models`, `info` and `convert`, and what a terminal shows."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support import COMMAND, ISAS, posix_only, run_process

import polyseme
from polyseme.errors.arguments import argument, using_flags
from polyseme.errors.extras import import_extra
from polyseme.report.table import format_table
from polyseme.wording import printable


def on_a_terminal(*arguments):
    import pty

    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen([*COMMAND, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with suppress(OSError):  # how Linux says that the other side has closed
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    return shown.decode()


def test_version(command):
    assert command("--version").stdout == f"polyseme {polyseme.__version__}\n"


def test_models(command):
    rows = {row["name"]: row for row in json.loads(command("models", "--json").stdout)}
    assert len(rows) == 2 + 6 + 7 + 7 + 1 + 12 + 44
    assert (rows["original"]["megabytes"], rows["german"]["licence"]) == (374, "BSD-2-Clause")
    assert rows["nlpl-179"]["language"] == "Chinese (traditional)"
    assert "seqvec proteins 360 MIT" in " ".join(command("models").stdout.split())


def test_info(command, tiny, monkeypatch):
    facts = json.loads(command("info", "--model", tiny, "--json").stdout)
    assert (facts["engine"], facts["instruction_set"]) == ("native kernels", ISAS[0])
    assert (facts["dim"], facts["lstm_layers"], facts["parameters"]) == (32, 2, 81_752)
    monkeypatch.setenv("POLYSEME_ISA", "numpy")
    assert "NumPy twins" in command("info").stdout


def test_convert(command, tiny):
    assert command("convert", tiny, "ours.safetensors").status == 0
    assert command("convert", "ours.safetensors", "theirs", "--to", "hdf5").status == 0
    assert sorted(os.listdir("theirs")) == ["options.json", "weights.hdf5"]
    command("convert", tiny, "x.hdf5", "--to", "polyseme").assert_error(
        "named like a model in hdf5"
    )
    command("convert", tiny, "x", "--to", "keras").assert_error("--to must be", "polyseme, hdf5")


def test_help_is_in_sections(command):
    shown = command("task", "train", "--help").stdout
    assert shown.index("Tuning") < shown.index("--seed") < shown.index("Hardware")


def test_a_flag_is_repeated_only_where_it_takes_several(command):
    command("embed", "in.txt", "-o", "a.h5", "--output", "b.h5").assert_error(
        "--output or -o", "2 times"
    )
    command("embed", "in.csv", "--header", "--no-header").assert_error("--header or --no-header")
    Path("t.csv").write_text("a,b,c,y\n" + "1,2,3.5,p\n2,1,4.5,q\n" * 6)
    flags = "--target", "y", "-o", "saved", "--drop", "a", "--drop", "b"
    assert command("classify", "fit", "t.csv", *flags).status == 0


def test_a_new_users_slips_are_explained(command, embed):
    assert embed("in.csv", "key,body\n1,Hello\n", "--text", "body").tokens == [["Hello"]]
    assert "warning: --language only" in embed("in.txt", "Hallo", "--language", "de").stderr
    assert "warning" not in embed("in.txt", "Hallo", "--language", "de", "--split-sentences").stderr
    embed("in.xlsx", b"PK\0\0").assert_error("in.xlsx", "workbook")
    command("classify", "predict", "in.csv", "saved").assert_error("in.csv is not a table")


@posix_only
def test_a_terminal_gets_a_preview(tiny):
    Path("in.txt").write_text("".join(f"line {number}\n" for number in range(100)))
    shown = on_a_terminal("embed", "in.txt", "--model", tiny)
    assert "4: line 4" in shown
    assert "line 5" not in shown
    assert "(3, 2, 32)" in shown


@posix_only
def test_a_terminal_gets_a_progress_bar(tiny):
    Path("in.txt").write_text("a b c\n" * 100)
    shown = on_a_terminal("embed", "in.txt", "--model", tiny, "-o", "out.h5")
    assert "Embedding" in shown
    assert "100%" in shown


def test_only_what_would_steer_a_terminal_is_hidden():
    assert printable("10\xa0000 a\u200cb \x1b[2J \u202e") == "10\xa0000 a\u200cb ?[2J ?"


def test_tables_align_wide_letters_and_show_markup_as_text():
    rows = [["label", "n"], ["\u4e2d\u6587", "10"], ["[b]:a:", "2"]]
    assert format_table(rows) == "label    n\n\u4e2d\u6587    10\n[b]:a:   2"


def test_an_argument_is_named_as_its_caller_wrote_it():
    def named():
        cases = ("max_uses", None), ("text", "a b"), ("resume", True), ("header", False)
        return [*(argument(*case) for case in cases), argument("n_groups", 2, flag="--groups")]

    with using_flags():
        assert named() == ["--max-uses", "--text 'a b'", "--resume", "--no-header", "--groups 2"]
    assert named() == ["`max_uses`", "text='a b'", "resume=True", "header=False", "n_groups=2"]


def test_a_missing_extra_is_an_import_error_too():
    with pytest.raises(ImportError, match="Drawing needs the `art` extra") as caught:
        import_extra("polyseme_has_no_such_module", extra="art", purpose="Drawing")
    assert isinstance(caught.value, polyseme.UsageError)


def with_closed(descriptor, *arguments):
    return run_process(*arguments, preexec_fn=lambda: os.close(descriptor))


@posix_only
def test_closed_streams(tiny):
    Path("in.txt").write_text("a b\n")
    warned = "embed", "in.txt", "--model", tiny, "--language", "de"
    assert with_closed(2, *warned).tokens == [["a", "b"]]
    assert with_closed(1, *warned, "-o", "out.jsonl").status == 0
    assert json.loads(Path("out.jsonl").read_text().splitlines()[0])["tokens"] == ["a", "b"]
    with_closed(1, "models").assert_error("stdout is closed")
    with_closed(0, "embed", "-", "--model", tiny).assert_error("stdin")


def test_letters_that_stdout_cannot_encode_are_escaped():
    environment = os.environ | {"PYTHONIOENCODING": "cp936"}
    done = subprocess.run([*COMMAND, "models"], capture_output=True, env=environment)
    assert (done.returncode, b"Bokm\\xe5l" in done.stdout) == (0, True), done.stderr


@posix_only
@pytest.mark.parametrize(
    ("module", "failure"), [("typer", "raise"), ("numpy", "raise ImportError")]
)
def test_ctrl_c_during_an_import_is_quiet(module, failure):
    script = f"""
import signal, sys
class Interrupter:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                {failure}
sys.meta_path.insert(0, Interrupter())
from polyseme.cli import main
main()
"""
    done = subprocess.run([sys.executable, "-c", script, "info"], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")
