"""What `polyseme embed` writes, and what it leaves when it can't."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import time
import weakref
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import COMMAND, REFERENCE, assert_close, posix_only, run_process
from support.sharding import contents

import polyseme
from polyseme.checkpoint import open_checkpoint
from polyseme.data.outputs import EmbeddedSentence, TokenizedSentence, background, hdf5, jsonl
from polyseme.engine import Engine
from polyseme.files.hdf5 import signals_held
from polyseme.text import Batch

LINES = ["a/b and c/d", "", "a/b and c/d", "🍕 " + "x" * 10_000, "."]
TEXT = "\n".join(LINES)
SUFFIXES = [".h5", ".jsonl", ".npz", ".npy", ".parquet"]


def read_back(path):
    """The vectors and ids in a file of any format."""
    match Path(path).suffix:
        case ".h5":
            with h5py.File(path) as file:
                datasets = sorted(file.values(), key=lambda dataset: dataset.attrs["line"])
                return [d[()] for d in datasets], [d.attrs.get("id") for d in datasets]
        case ".npz":
            with np.load(path) as file:
                names = [name for name in file if name != "ids"]
                return [file[name] for name in names], list(file.get("ids", names))
        case ".npy":
            return list(np.load(path)), json.loads(Path(path).with_suffix(".json").read_text())
        case ".parquet":
            records, key = pq.read_table(path).to_pylist(), "vector"
        case _:
            records, key = list(map(json.loads, Path(path).read_bytes().splitlines())), "vectors"
    return [np.array(r[key], dtype=np.float32) for r in records], [r.get("id") for r in records]


def test_hdf5_has_allennlps_layout(embed, elmo):
    outcome = embed("in.txt", TEXT, "-o", "out.h5")
    assert (outcome.status, outcome.stdout) == (0, "")
    assert "Wrote 5 sentences (9 tokens" in outcome.stderr
    with h5py.File("out.h5") as file:
        assert list(file) == ["0", "1", "2", "3", "4"]
        assert_close([dataset[()] for dataset in file.values()], elmo.embed(LINES), 0)
        assert list(file["3"].attrs["tokens"]) == ["🍕", "x" * 10_000]
        assert file["3"].attrs["offsets"].tolist() == [[0, 1], [2, 10_002]]
        assert file["3"].attrs["line"] == 4
        assert file["1"].attrs["offsets"].shape == (0, 2)


def test_hdf5_that_is_flushed_as_it_grows_has_the_same_contents(embed, monkeypatch):
    text = "".join(f"line {number}\n" for number in range(300))
    embed("in.txt", text, "-o", "plain.h5")
    monkeypatch.setattr(hdf5, "_FLUSH_BYTES", 5000)
    assert embed("in.txt", text, "-o", "flushed.h5").status == 0
    assert contents("flushed.h5") == contents("plain.h5")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("name", "content", "ids"),
    [
        ("in.csv", "id,text\n007,MK\nb/é,\n007,TV\n", ["007", "b/é", "007"]),
        ("in.fa", ">ids\nMK\n>a/b\n>ids\nTV\n", ["ids", "a/b", "ids"]),
    ],
)
def test_every_format_keeps_pooled_vectors_and_ids(embed, elmo, suffix, name, content, ids):
    embed(name, content, "--tokenizer", "chars", "--pool", "mean", "-o", f"out{suffix}")
    vectors, found_ids = read_back(f"out{suffix}")
    assert_close(vectors, elmo.encode([["M", "K"], [], ["T", "V"]]), 0)
    assert found_ids == ids


@pytest.mark.parametrize("suffix", [".h5", ".jsonl", ".npz"])
@pytest.mark.parametrize(
    ("flag", "layers"), [("top", "top"), ("1", 1), ("0,2", [0, 2]), ("-1", -1)]
)
def test_layers(embed, elmo, monkeypatch, suffix, flag, layers):
    monkeypatch.setattr(jsonl, "_MOST_VALUES_AT_ONCE", 40)
    embed("in.txt", "a b\nc", "--layers", flag, "-o", f"out{suffix}")
    assert_close(read_back(f"out{suffix}")[0], elmo.embed(["a b", "c"], layers=layers), 0)


def test_pooling_keeps_the_layer_axis_when_asked(embed):
    embed("in.txt", "a b\n" * 11, "--layers", "all", "--pool", "max", "-o", "out.npy")
    assert np.load("out.npy").shape == (11, 3, 32)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_empty_input_gives_an_empty_output(embed, suffix):
    embed("in.txt", "", "--pool", "mean", "-o", f"out{suffix}")
    assert read_back(f"out{suffix}") == ([], [])


def test_fasta_datasets_are_named_by_id(embed):
    fasta = ">P1\nMK\n>P1\nTV\n>.\nA\n>\nC\n>P1#1\nD\n"
    outcome = embed("in.fa", fasta, "--tokenizer", "chars", "-o", "out.h5")
    assert outcome.stderr.count("warning: ") == 1
    with h5py.File("out.h5") as file:
        ids = {name: dataset.attrs["id"] for name, dataset in file.items()}
    assert ids == {"P1": "P1", "P1#1": "P1", "_": ".", "3": "", "P1#1#4": "P1#1"}


def test_a_protein_of_35000_residues(embed, tiny):
    protein = "".join(np.random.default_rng(0).choice(list("ACDEFGHIKLMNPQRSTVWY"), 35_000))
    embed("in.fasta", f">Q8WZ42/1-35000\n{protein}\n", "-o", "out.h5")
    with open_checkpoint(tiny) as checkpoint:
        in_one_run, _ = Engine(checkpoint).run(Batch.of([["<S>", *protein, "</S>"]]))
    with h5py.File("out.h5") as file:
        dataset = file["Q8WZ42_1-35000"]
        np.testing.assert_array_equal(dataset[()], in_one_run[:, 1:-1])
        assert dataset.attrs["id"] == "Q8WZ42/1-35000"
        assert "".join(dataset.attrs["tokens"]) == protein


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_tokens_that_utf8_cannot_hold(embed, suffix):
    line = r'{"id": "\ud83d", "tokens": ["a\u0000b", "\ud83d"]}'
    assert embed("in.jsonl", line, "--pool", "max", "-o", f"out{suffix}").status == 0
    assert len(read_back(f"out{suffix}")[0]) == 1


def test_warm_up_from_a_file(embed, tiny):
    Path("warm.txt").write_text("First one.\nThen two.\n")
    embed("in.txt", "a b", "--warm-up", "warm.txt", "-o", "out.npz")
    expected = polyseme.load(tiny, warm_up=["First one.", "Then two."]).embed(["a b"])
    assert_close(read_back("out.npz")[0], expected, 0)


@pytest.mark.parametrize(
    ("name", "flags", "phrase"),
    [
        ("in.txt", ["-o", "out.txt"], "End it in one of .h5"),
        ("in.txt", ["-o", "out.npy"], "Add --pool"),
        ("in.jsonl", ["-o", "in.jsonl"], "would replace an input"),
        ("in.json", ["-o", "in.npy", "--pool", "max"], "would replace an input"),
        ("in.txt", ["-o", "in.txt/out.h5"], "Can't write in.txt/out.h5"),
        ("in.txt", ["-o", "out.h5", "--layers", "7"], "no layer 7"),
    ],
)
def test_outputs_that_are_refused(embed, name, flags, phrase):
    embed(name, '"a"', *flags).assert_error(phrase)
    assert os.listdir() == [name]
    assert Path(name).read_text() == '"a"'


def test_an_output_replaces_neither_the_model_nor_an_unrelated_json(embed, command, tiny_copy):
    for content in '{"mine": 1}', '["mine"]':
        Path("out.json").write_text(content)
        embed("in.txt", "a", "--pool", "max", "-o", "out.npy").assert_error("out.json already")
    embed("w.jsonl", '"a"', "--warm-up", "w.jsonl", "-o", "w.jsonl").assert_error("would replace")
    embed("in.txt", "a", "--warm-up", "w.jsonl", "-o", "w.jsonl").assert_error("would replace")
    flags = ("embed", "in.txt", "--model", tiny_copy, "-o")
    command(*flags, "model/weights.hdf5").assert_error("would replace an input")
    assert [command(*flags, "model/out.h5").status for _ in range(2)] == [0, 0]


def write_users_file(suffix):
    """A file in one of embed's formats, which another program wrote."""
    path, values = Path(f"mine{suffix}"), np.ones((2, 3), np.float32)
    match suffix:
        case ".h5":
            with h5py.File(path, "w") as file:
                file["0"] = values
        case ".npy":
            np.save(path, values)
        case ".npz":
            np.savez(path, values)
        case ".parquet":
            pq.write_table(pa.table({"id": ["a"], "vector": [[1.0]]}), path)
        case _:
            path.write_text('{"tokens": ["a"], "tags": ["O"]}\n')
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_only_an_earlier_output_is_replaced_unless_told(embed, suffix):
    path = write_users_file(suffix)
    before, flags = path.read_bytes(), ("--pool", "max", "-o")
    embed("in.txt", "a", *flags, path).assert_error("already exists", "--overwrite")
    assert path.read_bytes() == before
    assert embed("in.txt", "a", *flags, path, "--overwrite").status == 0
    old = shutil.copytree(REFERENCE / "outputs-v1", Path("old")) / f"vectors{suffix}"
    for earlier in path, old:
        assert embed("in.txt", "a\nb", *flags, earlier).status == 0
        assert len(read_back(earlier)[0]) == 2


@pytest.mark.parametrize(
    ("output", "locked"),
    [("out.h5", "out.h5"), ("out.npy", "out.json"), ("out.shards", "out.shards/manifest.jsonl")],
)
def test_a_read_only_output_is_left_alone(embed, output, locked):
    embed("in.txt", "a", "--pool", "max", "-o", output)
    Path(locked).chmod(0o444)
    embed("in.txt", "a\nb", "--pool", "max", "-o", output, "--overwrite").assert_error("read-only")
    assert len(list(polyseme.read_vectors(output))) == 1


@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet", "parts"])
def test_every_table_is_read_with_a_row_for_each_row(command, tiny, elmo, name):
    table = pd.DataFrame({"Ticket": ["a", "b", "c"], "Message": ["It broke.", None, "Thanks"]})
    table.to_excel("in.xlsx", index=False)
    table.set_axis([7, 7, 9]).to_parquet("in.parquet")
    os.mkdir("parts")
    table[:2].to_parquet("parts/0.parquet"), table[2:].to_parquet("parts/1.parquet")
    flags = "--column", "Message", "--id", "Ticket", "--pool", "mean", "-m", tiny, "-o", "out.npy"
    for more in [], ["--resume"]:
        assert command("embed", name, *flags, *more).status == 0
        vectors, ids = read_back("out.npy")
        assert_close(vectors, elmo.encode(["It broke.", "", "Thanks"]), 0)
        assert ids == ["a", "b", "c"]


def earlier_output(suffix):
    """Make an output that a failed run must leave alone, and return a check that it did."""
    Path("out").mkdir()
    Path(f"out/old{suffix}").write_text("earlier")
    return lambda: (
        {path.name: path.read_text() for path in Path("out").iterdir()}
        == {f"old{suffix}": "earlier"}
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_late_mistake_leaves_an_earlier_output_alone(embed, suffix):
    is_intact = earlier_output(suffix)
    outcome = embed(
        "in.jsonl", '"a"\n' * 5000 + "{", "--pool", "max", "-o", f"out/old{suffix}", "--overwrite"
    )
    outcome.assert_error("in.jsonl:5001")
    assert is_intact()


def test_a_slow_writer_holds_the_embedding_back_and_its_failure_ends_it(monkeypatch):
    monkeypatch.setattr(background, "_QUEUE_BYTES", 1 << 20)
    numbers, vectors, leads = itertools.count(), np.zeros(1 << 16, np.float32), []

    def endless():
        for number in numbers:
            leads.append(number - len(written))
            yield EmbeddedSentence(TokenizedSentence([], None, number, None), vectors)

    def write(sentences):
        for sentence, _ in itertools.islice(sentences, 40):
            time.sleep(0.001)
            written.append(sentence.line)
        raise polyseme.OutputError("full")

    written = []
    with pytest.raises(polyseme.OutputError, match="full"):
        background.write_behind(write, endless())
    assert written == list(range(40))
    assert 1 < max(leads) < 4  # the backlog holds four


@posix_only
@pytest.mark.parametrize("suffix", [*SUFFIXES, ".safetensors", ".hdf5"])
def test_a_full_disk(tiny, suffix):
    """A limit on file size fails a write as a full disk does, and needs no root."""
    import resource

    is_intact = earlier_output(suffix)
    Path("in.txt").write_text("".join(f"line {number}\n" for number in range(9000)))
    arguments = ["convert", tiny]
    if suffix in SUFFIXES:
        arguments = ["embed", "in.txt", "--model", tiny, "--pool", "mean", "-o"]
    outcome = run_process(
        *arguments,
        f"out/old{suffix}",
        "--overwrite",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    outcome.assert_error(f"Can't write out/old{suffix}", "too large")
    assert outcome.stderr.count("\n") == 1
    assert is_intact()


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_an_earlier_output_alone(tiny, number):
    is_intact = earlier_output(".h5")
    Path("in.txt").write_text("a b c\n" * 3_000_000)  # many minutes of work
    command = [*COMMAND, "embed", "in.txt", "--model", tiny, "-o", "out/old.h5", "--overwrite"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while (
            process.poll() is None and sum(p.stat().st_size for p in Path().rglob(".draft")) < 1e5
        ):
            time.sleep(0.02)
        process.send_signal(number)
        try:
            assert process.communicate(timeout=30)[1] == ""
        finally:
            process.kill()
    assert process.returncode == 128 + number
    assert is_intact()


@posix_only
def test_ctrl_c_is_not_lost_in_a_weak_reference_callback():
    def drop_an_object():
        with signals_held():
            doomed = set()
            weakref.finalize(doomed, signal.raise_signal, signal.SIGINT)
            del doomed

    with pytest.raises(KeyboardInterrupt):
        drop_an_object()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@posix_only
def test_a_replaced_output_keeps_its_permissions_and_links(embed):
    Path("real.h5").touch(mode=0o640)
    Path("link.h5").symlink_to("real.h5")
    embed("in.txt", "a", "-o", "link.h5")
    assert Path("link.h5").is_symlink()
    assert h5py.is_hdf5("real.h5")
    assert Path("real.h5").stat().st_mode & 0o777 == 0o640


@posix_only
def test_a_closed_pipe_is_no_error_to_report(tiny):
    Path("in.txt").write_text("a b c\n" * 5000)
    command = [*COMMAND, "embed", "in.txt", "--model", tiny]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["tokens"] == ["a", "b", "c"]
        process.stdout.close()
        assert process.stderr.read() == b""


def test_no_command_replaces_a_file_of_a_model_that_was_named_by_its_folder(command, tiny):
    polyseme.convert(tiny, "run")
    before = Path("run/model.safetensors").read_bytes()
    Path("in.csv").write_text("text,kind\n" + "a b,x\nc d,y\n" * 10)
    flags = "--target", "kind", "--features", "elmo", "--model", "run"
    outcome = command("classify", "fit", "in.csv", *flags, "-o", "run/model.safetensors")
    outcome.assert_error("would replace an input")
    assert Path("run/model.safetensors").read_bytes() == before


def test_a_folder_of_fasta_files_is_read_back_in_its_order(command, tiny):
    Path("in").mkdir()
    Path("in/1.fasta").write_text(">z1\nMKV\n>z2\nMK\n")
    Path("in/2.fasta").write_text(">a1\nMV\n>a2\nKV\n")
    assert command("embed", "in", "-m", tiny, "--tokenizer", "chars", "-o", "out.h5").status == 0
    assert [row.id for row in polyseme.read_vectors("out.h5")] == ["z1", "z2", "a1", "a2"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_blank_id_is_the_rows_number_and_a_repeated_header_is_no_row(embed, suffix):
    text = "id,text\nx,a b\n,c d\nid,text\n,e f\n"
    outcome = embed("in.csv", text, "--pool", "max", "-o", f"out{suffix}")
    assert "in.csv:4: skipping a repeat of the header" in outcome.stderr
    assert [row.id for row in polyseme.read_vectors(f"out{suffix}")] == ["x", "1", "2"]
