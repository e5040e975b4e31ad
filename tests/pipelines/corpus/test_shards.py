"""Sharded outputs and --resume, in one process. test_cluster.py has the workers."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import REFERENCE, assert_close
from support.sharding import contents, labelled_text, numbered_text, shards_in

import polyseme
from polyseme.data.outputs.folder import ShardFolder
from polyseme.data.outputs.manifest import read_header
from polyseme.data.tables import chunks
from polyseme.embedder import loading
from polyseme.pipelines import embed_corpus
from polyseme.pipelines.corpus import input_shards, sharded
from polyseme.pipelines.tabular import folds

TEXT = numbered_text(40)
FASTA = "".join(f">sp/{number % 7}\n{'mkTV' * number}\n" for number in range(12))
TABLE = "id;text\n" + "".join(f"0{n % 9};Café {n} opens. It is late.\n" for n in range(20))
SUFFIXES = [".h5", ".jsonl", ".npz", ".npy", ".parquet"]


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr(input_shards, "_SMALLEST", 40)


@pytest.fixture
def calls(monkeypatch):
    """Count a function's calls from now on, with Ctrl-C in place of one of them."""
    originals = {}

    def watch(owner, name, *, stop_at=None):
        original, made = originals.setdefault((owner, name), getattr(owner, name)), []

        def counted(*arguments, **options):
            if len(made) == stop_at:
                raise KeyboardInterrupt
            made.append(arguments)
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)
        return made

    return watch


@pytest.fixture
def stopped(embed, calls):
    """Embed TEXT until two shards are done, and return the list of those made afterwards."""

    def run(*flags):
        calls(sharded, "write_shard", stop_at=2)
        outcome = embed("in.txt", TEXT, *flags)
        assert outcome.status == 130
        assert "--resume goes on from them" in outcome.stderr
        return calls(sharded, "write_shard")

    return run


@pytest.mark.parametrize(
    ("name", "content", "suffix", "flags"),
    [
        *(("in.fa", FASTA, suffix, ["--pool", "max"]) for suffix in (".h5", ".npy", ".parquet")),
        ("in.txt", "\n\n" + TEXT + "\n", ".h5", []),
        ("in.txt", "", ".h5", []),
        ("in.txt", "".join(f"{'ACDEFGHIKL' * 30}{last}\n" for last in "MNP"), ".jsonl", []),
        ("in.csv", TABLE.encode("utf-16"), ".jsonl", ["--split-sentences", "--layers", "0,2"]),
        ("in.jsonl", r'{"id": "\ud83d", "tokens": ["a\u0000b", "\ud83d"]}', ".jsonl", []),
    ],
    ids=lambda value: str(value)[:8],
)
def test_joined_shards_are_a_plain_runs_bytes_with_its_warnings(
    embed, name, content, suffix, flags
):
    def run(output, *more):
        outcome = embed(name, content, *flags, "-o", output, *more)
        assert outcome.status == 0, outcome.stderr
        warnings = [line for line in outcome.stderr.splitlines() if line.startswith("warning")]
        return Path(output).read_bytes(), warnings

    assert run(f"sharded{suffix}", "--resume") == run(f"plain{suffix}")
    assert not any(Path().glob("*.partial"))


@pytest.mark.parametrize(
    ("name", "content"),
    [("in.txt", "\n" + TEXT), ("in.csv", TABLE), ("in.fa", FASTA)],
    ids=lambda value: value[:6],
)
def test_a_folder_reads_as_one_file(embed, name, content):
    for output in "out.h5", "out.shards":
        assert embed(name, content, "--split-sentences", "-o", output).status == 0
    assert len(shards_in("out.shards")) > 2
    assert contents("out.shards") == contents("out.h5")


def test_only_shards_that_are_not_joined_leave_the_page_cache(embed, calls):
    released = calls(sharded, "release_cached_pages")
    assert embed("in.txt", TEXT, "-o", "out.h5", "--resume").status == 0
    assert released == []
    embed("in.txt", TEXT, "-o", "out.shards")
    assert len(released) == len(shards_in("out.shards")) > 2


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".shards"])
@pytest.mark.parametrize("ids", [None, [str(n) for n in (11, *range(11))]])
def test_every_output_is_read_in_the_inputs_order(embed, elmo, suffix, ids):
    texts = ["MK" * n for n in range(1, 13)]
    lines = [f">{name}\n{text}" for name, text in zip(ids, texts, strict=True)] if ids else texts
    embed("in", "\n".join(lines), "--tokenizer", "chars", "--pool", "max", "-o", f"out{suffix}")
    rows = list(polyseme.read_vectors(f"out{suffix}"))
    assert [row.id for row in rows] == (ids or [str(n) for n in range(12)])
    assert_close([row.vectors for row in rows], elmo.encode(map(list, texts), pool="max"), 0)
    if suffix not in (".npy", ".npz"):
        assert (rows[1].tokens, rows[1].line) == (list("MKMK"), 3 if ids else 2)


@pytest.mark.parametrize("output", ["out.h5", "out"])
def test_resuming_makes_only_what_is_missing(embed, stopped, calls, output):
    made = stopped("-o", output, "--resume")
    with pytest.raises(polyseme.DataError, match=r"unfinished.*resume=True"):
        polyseme.read_vectors(output)
    folder = Path("out.h5.partial" if output == "out.h5" else output)
    n_shards = read_header(folder / "manifest.jsonl").n_shards
    first, second = shards_in(folder)
    os.truncate(folder / second, 100)
    loads = calls(loading, "load_spec")
    assert "from an earlier run" in embed("in.txt", TEXT, "-o", output, "--resume").stderr
    assert (len(made), len(loads)) == (n_shards - 1, 1)
    assert first not in [path.name for path, _ in made]

    assert "None was left" in embed("in.txt", TEXT, "-o", output, "--resume").stderr
    assert (len(made), len(loads)) == (n_shards - 1, 1)
    embed("in.txt", TEXT + "more", "-o", output, "--resume").assert_error("the input")
    embed("in.txt", TEXT, "-o", "plain.h5")
    assert contents(output) == contents("plain.h5")


def test_resuming_refuses_another_input_or_other_settings(embed, stopped, seeded):
    made = stopped("-o", "out.h5", "--resume")
    before = shards_in("out.h5.partial")
    for content, flags, phrase in [
        (TEXT[:-2] + "x\n", [], "the input, or how it is read, has changed"),
        (TEXT + "\n", [], "the input"),
        (TEXT, ["--layers", "top"], "--layers was all and is now top"),
        (TEXT, ["--layers", "all", "--pool", "max"], "--pool was not set and is now max"),
        (TEXT, ["--precision", "int8"], "--precision was float32"),
        (TEXT, ["--pretokenized"], "--tokenizer was words"),
        (TEXT, ["--warm-up", "auto"], "--warm-up"),
        (TEXT, ["--split-sentences"], "--split-sentences"),
        (TEXT, ["--model", seeded("tanh")], "--model has changed"),
    ]:
        embed("in.txt", content, "-o", "out.h5", "--resume", *flags).assert_error(phrase)
    assert (made, shards_in("out.h5.partial")) == ([], before)


def test_the_model_and_the_input_may_move(embed, stopped, tiny_copy):
    made = stopped("-o", "out.h5", "--resume")
    n_shards = read_header(Path("out.h5.partial/manifest.jsonl")).n_shards
    flags = "--model", tiny_copy, "--threads", 1, "-o", "out.h5", "--resume"
    assert "from an earlier run" in embed("in.gz", gzip.compress(TEXT.encode()), *flags).stderr
    assert len(made) == n_shards - 2
    embed("in.txt", TEXT, "-o", "plain.h5")
    assert contents("out.h5") == contents("plain.h5")


def test_resuming_writes_a_deleted_list_of_ids_again(embed):
    flags = "--pool", "mean", "-o", "r.npy", "--resume"
    embed("in.csv", TABLE, *flags)
    expected = Path("r.json").read_bytes()
    Path("r.json").unlink()
    assert embed("in.csv", TABLE, *flags).status == 0
    assert Path("r.json").read_bytes() == expected


def test_a_file_that_was_replaced_is_not_taken_for_finished(embed):
    embed("in.txt", TEXT, "-o", "out.h5", "--resume")
    expected = contents("out.h5")
    embed("other.txt", "a", "-o", "out.h5")
    assert "starts at the beginning" in embed("in.txt", TEXT, "-o", "out.h5", "--resume").stderr
    assert contents("out.h5") == expected


@pytest.mark.parametrize("output", ["out.h5", "out.shards"])
def test_an_earlier_output_stays_until_the_new_one_is_whole(embed, stopped, output):
    embed("in.txt", TEXT, "--layers", "top", "-o", output)
    earlier = contents(output)
    stopped("-o", output, *["--resume"] * (output == "out.h5"))
    assert contents(output) == earlier
    for name, flags in (output, ["--resume"]), ("fresh.shards", []):
        assert embed("in.txt", TEXT, "-o", name, *flags).status == 0
    assert contents(output) == contents("fresh.shards")
    if output == "out.shards":
        assert sorted(os.listdir(output)) == [*shards_in("fresh.shards"), "manifest.jsonl"]


def test_a_task_may_run_twice_but_not_after_its_run(embed, monkeypatch):
    make, tasks = sharded._ShardTask.run, []

    def twice(*arguments):
        tasks.append(arguments)
        make(*arguments)()
        return make(*arguments)

    monkeypatch.setattr(sharded._ShardTask, "run", twice)
    monkeypatch.setattr("polyseme.data.outputs.folder._SECONDS_TO_APPEAR", 0)
    embed("in.txt", TEXT, "-o", "out.h5", "--resume")
    assert [row.line for row in polyseme.read_vectors("out.h5")] == list(range(1, 41))
    with pytest.raises(polyseme.ClusterError, match="can't see this run's files"):
        make(*tasks[0])
    assert not Path("out.h5.partial").exists()


@pytest.mark.parametrize("n_good", [0, 2])
def test_a_failed_write_stops_the_job_and_keeps_earlier_shards(tiny, monkeypatch, n_good):
    write, written = sharded.write_shard, []

    def write_a_few(path, embedded):
        if len(written) == n_good:
            raise polyseme.OutputError("No space left on device")
        write(path, embedded)
        written.append(path)

    monkeypatch.setattr(sharded, "write_shard", write_a_few)
    Path("in.txt").write_text(TEXT)
    with pytest.raises(polyseme.OutputError, match="No space"):
        embed_corpus("in.txt", "out.shards", model=tiny)
    assert len(written) == n_good
    assert all(path.exists() for path in written)


def test_an_input_that_changes_during_the_run_gives_no_output(tiny):
    def append(progress):
        if progress.task == "Embedding" and not progress.done:
            Path("in.txt").write_text(TEXT + "more\n")

    Path("in.txt").write_text(TEXT)
    with pytest.raises(polyseme.DataError, match="changed while"):
        embed_corpus("in.txt", "out.shards", model=tiny, progress=append)
    with pytest.raises(polyseme.DataError, match="unfinished"):
        polyseme.read_vectors("out.shards")


def test_two_runs_cannot_share_a_folder(embed, stopped):
    stopped("-o", "out.shards")
    folder = ShardFolder(Path("out.shards"))
    with folder.running(folder.check()) as lease:
        embed("in.txt", TEXT, "-o", "out.shards", "--resume").assert_error("Another run")
        assert lease.exists()


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--workers", 0, "-o", "out.h5"], "--workers must be a positive whole number"),
        (["--workers", 2, "--scheduler", "127.0.0.1:1", "-o", "out.h5"], "Choose one"),
        (["--scheduler", "", "-o", "out.h5"], "takes an address"),
        (["--resume"], "Add -o"),
        (["--resume", "--targets", "in.jsonl", "-o", "out.npz"], "--targets can't"),
        (["--resume", "-o", "."], "has other files in it"),
        (["--resume", "-o", "in.jsonl/out.h5"], "Can't write in.jsonl/out.h5"),
        (["--resume", "-o", "out.h5", "--layers", 7], "no layer 7"),
        (["--resume", "-o", "out.h5", "--pool", "sum"], "--pool must be"),
        (["--resume", "-o", "out.h5", "--threads", 0], "threads must be"),
        (["--resume", "-o", "out.h5", "--format", "jsonl"], "in.jsonl:100"),
    ],
)
def test_a_mistake_leaves_nothing_behind(embed, flags, phrase):
    content = '"a"\n' * 99 + ("{" if "--format" in flags else "")
    embed("in.jsonl", content, *flags).assert_error(phrase)
    assert os.listdir() == ["in.jsonl"]


def test_a_mistake_leaves_an_empty_folder_that_was_there(embed):
    os.mkdir("out")
    embed("in.txt", "a", "-o", "out", "--resume", "--threads", 0).assert_error("threads must be")
    assert os.listdir("out") == []


def test_workers_need_the_extra(embed, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    embed("in.txt", "a", "-o", "out.h5", "--workers", 2).assert_error('pip install ".[dask]"')


def test_resuming_from_stdin_imports_no_large_library(tiny):
    flags = "embed", "-", "-o", "out.h5", "--resume", "--model", tiny
    command = [sys.executable, "-X", "importtime", "-m", "polyseme", *flags]
    log = subprocess.run(command, input="a b\n", capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "polyseme.pipelines.corpus.sharded" in imported
    assert not imported & {"dask", "distributed", "sklearn", "scipy", "pandas", "plotly", "torch"}
    assert [row.tokens for row in polyseme.read_vectors("out.h5")] == [["a", "b"]]


def test_the_function_takes_the_commands_flags(embed, tiny):
    embed("in.csv", TABLE, "--column", 1, "--layers", "0,2", "--split-sentences", "-o", "cli.h5")
    written = embed_corpus(
        "in.csv", "py.shards", model=tiny, column=1, layers=np.array([0, 2]), split_sentences=True
    )
    assert (written.n_sentences, written.n_tokens, written.n_tokens_kept) == (40, 160, 0)
    assert contents("py.shards") == contents("cli.h5")


def test_version_1_is_read_and_a_newer_one_is_refused(elmo, embed):
    folder = shutil.copytree(REFERENCE / "vectors-v1.shards", Path("old.shards"))
    rows = list(polyseme.read_vectors(folder))
    assert [(row.id, row.line, row.offsets) for row in rows] == [
        ("007", 2, [(0, 1), (2, 5)]),
        ("b", 3, []),
        ("007", 4, [(0, 3)]),
    ]
    assert_close([row.vectors for row in rows], elmo.embed(["A cat", "", "Sat"]), 5e-5)

    manifest = folder / "manifest.jsonl"
    header, *rest = manifest.read_text().splitlines()
    newer = json.dumps(json.loads(header) | {"format_version": 3, "new": 1})
    manifest.write_text("\n".join([newer, *rest]))
    with pytest.raises(polyseme.DataError, match=r"manifest.jsonl has format version 3"):
        polyseme.read_vectors(folder)
    embed("in.txt", "a", "-o", folder).assert_error("format version 3")


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda manifest, shard: shard.unlink(), "has 1 of its 2 shards"),
        (lambda manifest, shard: os.truncate(shard, 500), r"0000001-\w+.safetensors is missing or"),
        (lambda manifest, shard: manifest.unlink(), "has no manifest"),
        (lambda manifest, shard: os.truncate(manifest, 50), "manifest.jsonl is damaged"),
        (lambda manifest, _: manifest.write_text(manifest.read_text().split("\n")[0]), "0 of its"),
    ],
)
def test_a_damaged_folder_is_not_read_as_whole(damage, phrase):
    folder = shutil.copytree(REFERENCE / "vectors-v1.shards", Path("old.shards"))
    damage(folder / "manifest.jsonl", folder / max(shards_in(folder)))
    with pytest.raises(polyseme.DataError, match=phrase):
        list(polyseme.read_vectors(folder))


def test_classify_takes_a_folder_of_vectors(fit, command, tiny):
    labelled_text(60).to_csv("train.csv", index=False)
    saved = []
    for output in "v.npy", "v.shards":
        command("embed", "train.csv", "--pool", "mean", "--model", tiny, "-o", output)
        fit("train.csv", "--vectors", output, "--drop", "text")
        saved.append(Path("saved").read_bytes())
    assert saved[0] == saved[1]


@pytest.mark.parametrize("features", ["words", "elmo", "vectors"])
def test_a_resumed_fit_is_an_unbroken_one(fit, command, calls, monkeypatch, tiny, features):
    monkeypatch.setattr(chunks, "_MOST_ROWS", 30)
    monkeypatch.setattr("polyseme.pipelines.tabular.features.MOST_SAMPLED_ROWS", 50)
    table = labelled_text(150).assign(size=np.arange(150) % 13 / 3)
    if features == "words":
        table["colour"] = ["red", "?", "7"] * 50
    table.to_csv("train.csv", index=False)
    flags = {"words": [], "elmo": ["--features", "elmo", "--model", tiny]}.get(features)
    if flags is None:
        command("embed", "train.csv", "--pool", "max", "--model", tiny, "-o", "v.npy")
        flags = ["--vectors", "v.npy", "--drop", "text"]
    expected = fit("train.csv", "--json", *flags).stdout, Path("saved").read_bytes()

    flags += ["--json", "--resume"]
    calls(folds.ShardTask, "run", stop_at=3)
    assert "saved.partial" in fit("train.csv", *flags, fails=130).stderr
    learnt = calls(folds.ShardTask, "run")
    fit("train.csv", *flags, "--label-map", "a=b", fails=True).assert_error("--label-map was not")
    fit(table[:-1], *flags, fails=True).assert_error("the input has changed")
    Path("saved").unlink()
    assert (fit(table, *flags).stdout, Path("saved").read_bytes()) == expected
    assert len(learnt) == 2
    assert not Path("saved.partial").exists()
