"""`models`, `info` and `convert`, and what a terminal shows."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from support import COMMAND, ISAS, posix_only

import polyseme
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
    assert len(rows) == 1 + 6 + 7 + 7 + 1 + 12 + 44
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
    command("convert", tiny, "x", "--to", "onnx").assert_error("polyseme, hdf5")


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
    embed("in.xlsx", b"PK\0\0").assert_error("in.xlsx", "Save it as CSV")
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
