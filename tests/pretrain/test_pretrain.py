"""`polyseme pretrain`, from files to a model."""

import gzip
import json
import lzma
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import make_weights
from support import COMMAND, SENTENCES, assert_close, grammar_text, posix_only, random_checkpoint

import polyseme
from polyseme import PolysemeWarning, UsageError
from polyseme.checkpoint import open_checkpoint
from polyseme.checkpoint.stored import write_checkpoint
from polyseme.nn import BiLM
from polyseme.pretrain import corpus as corpora
from polyseme.pretrain import pretrain, weights
from polyseme.pretrain.sizes import SIZES, find_size
from polyseme.training import RunFolder

SMALL_BATCHES = {"batch_size": 16, "unroll": 16, "threads": 1}
TEXT = grammar_text(100, seed=1).splitlines()
BEST_PERPLEXITY = 60 ** (1 / 7.25)  # of sixty equally likely sentences, with their markers


@pytest.fixture
def train(command):
    def run(*arguments):
        usual = {"-o": "run", "--size": "tiny", "--max-steps": 2}
        others = (word for pair in usual.items() if pair[0] not in arguments for word in pair)
        return command("pretrain", *others, *arguments)

    return run


def outline(model):
    with open_checkpoint(model) as checkpoint:
        return checkpoint


def test_a_run_learns_and_leaves_a_model_a_log_and_a_curve(trained):
    names = ["curve.html", "log.jsonl", "model.safetensors", "training.safetensors"]
    assert sorted(os.listdir(trained)) == names
    assert 0.97 < polyseme.load(trained).perplexity(TEXT).perplexity / BEST_PERPLEXITY < 1.1
    first, *_, last = map(json.loads, (trained / "log.jsonl").read_text().splitlines())
    assert (first["step"], last["step"], last["seconds_left"]) == (0, 150, 0)
    assert last["perplexity"] < first["perplexity"] / 5
    assert last["tokens_per_second"] > 0
    page = (trained / "curve.html").read_text(encoding="utf-8")
    assert f"<dd>{last['perplexity']:.1f}</dd>" in page
    assert "<script src" not in page


def test_the_command_reports_and_its_figure_is_the_stored_models(train, command, corpus):
    Path("heldout.txt").write_text("\n".join(TEXT))
    said = train(corpus, "--heldout", "heldout.txt")
    assert (said.status, said.stdout) == (0, "")
    for phrase in ("tokens a second", "held-out perplexity", " left", "curve.html"):
        assert phrase in said.stderr
    measured = json.loads(command("perplexity", "heldout.txt", "-m", "run", "--json").stdout)
    assert RunFolder("run").records()[-1]["perplexity"] == measured["perplexity"]


@pytest.mark.filterwarnings("ignore:Held-out perplexity rose")  # its rate never falls
def test_the_papers_recipe_learns(corpus):
    result = pretrain(corpus, "run", size="tiny", recipe="paper", max_steps=150, **SMALL_BATCHES)
    assert result.perplexity < result.records[0]["perplexity"] / 4


def test_the_model_is_stored_in_float16_and_exported_as_stored(trained):
    size = (trained / "model.safetensors").stat().st_size
    assert size < 2.1 * outline(trained).n_parameters
    with pytest.warns(PolysemeWarning, match="no place for a softmax"):
        exported = polyseme.convert(trained, "weights.hdf5")
    expected = polyseme.load(trained).embed(SENTENCES)
    assert_close(polyseme.load(exported).embed(SENTENCES), expected, 0)


def test_balancing_evens_the_scales_and_changes_no_other_layer():
    model = random_checkpoint()
    model.tensors["projection.weight"] *= 30
    sentences = [line.split() for line in TEXT]
    before, after = (
        bilm(bilm.prepare(sentences)).layers.detach()
        for bilm in map(BiLM, (model, weights.balanced(model, sentences)))
    )
    assert (after[1:] == before[1:]).all()
    assert before[0].norm() > 10 * before[1].norm()
    scales = after.flatten(1).norm(dim=1)
    assert scales.max() < 3 * scales.min()


@pytest.mark.slow
def test_mini_fits_in_25_megabytes(corpus):
    model = outline(pretrain(corpus, "run", max_steps=1, batch_size=2, unroll=2).model)
    assert (model.config, model.config.lstm.n_layers) == (SIZES["mini"], 2)
    n_missing = 30_000 - len(model.vocabulary)
    each = 2 * (model.config.lstm.projection_dim + 2) + 16  # with its name in the header
    assert os.path.getsize("run/model.safetensors") + n_missing * each < 25e6


@pytest.mark.parametrize("size", ["small", "medium", "original"])
def test_the_published_sizes(size):
    Path("options.json").write_text(json.dumps(make_weights.SIZES[size]))
    assert find_size("options.json") == SIZES[size]


@pytest.mark.parametrize("flag", ["--size", "--options"])
@pytest.mark.parametrize("size", ["odd", "noproj"])
def test_an_options_file_gives_the_shape(command, corpus, seeded, flag, size):
    options = seeded(size) / "options.json"
    assert command("pretrain", corpus, "-o", "run", flag, options, "--max-steps", 2).status == 0
    assert outline("run").config == outline(seeded(size)).config


def test_a_model_with_word_input(corpus):
    lstm = {"dim": 8, "projection_dim": 8, "n_layers": 1, "use_skip_connections": False}
    Path("options.json").write_text(json.dumps({"lstm": lstm}))
    result = pretrain(corpus, "run", size="options.json", max_steps=60, **SMALL_BATCHES)
    assert outline("run").words == outline("run").vocabulary
    assert result.perplexity < result.records[0]["perplexity"] / 1.5


@pytest.mark.parametrize(
    ("name", "content", "flags", "words", "tokenizer"),
    [
        ("raw.txt", b"Don't go, go.\r\n", [], ["go", ",", ".", "Do", "n't"], "words"),
        ("t.xz", lzma.compress(b"a, b b\n"), ["--pretokenized"], ["b", "a,"], "words"),
        ("p.fa.gz", gzip.compress(b">p\nMKK\nV\n"), [], ["K", "M", "V"], "chars"),
        (
            "u.txt",
            "好 café\n".encode("utf-16"),
            ["--tokenizer", "whitespace"],
            ["café", "好"],
            "whitespace",
        ),
        ("p.fasta", b">p\nMKK\n", ["--pretokenized"], ["K", "M"], "chars"),
        ("t.csv", b"n;review\n1;so so\n", ["--column", "review"], ["so"], "words"),
        ("m.txt", b"<S> <UNK> x </S>\n", ["--pretokenized"], ["x"], "words"),
        ("one.txt", b"x", [], ["x"], "words"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_inputs_and_the_vocabulary_that_they_give(train, name, content, flags, words, tokenizer):
    Path(name).write_bytes(content)
    assert train(name, name, *flags).status == 0
    assert outline("run").vocabulary == ("<S>", "</S>", "<UNK>", *words)
    assert outline("run").tokenizer == tokenizer


def test_several_files_split_into_sentences_with_a_limit_on_the_vocabulary():
    Path("a.txt").write_text("One goes. Two goes.")
    Path("b.txt").write_text("")
    said = []
    settings = {"size": "tiny", "split_sentences": True, "vocabulary_size": 5, "unroll": 1}
    pretrain(["b.txt", "a.txt", "a.txt"], "run", batch_size=1, on_start=said.append, **settings)
    assert said[0].startswith("12 tokens, in 16 steps an epoch; 5 words, which cover 66.7%")


def test_counting_a_huge_vocabulary_forgets_only_rare_words(monkeypatch):
    monkeypatch.setattr(corpora, "_MOST_COUNTS", 100)
    monkeypatch.setattr(corpora, "_BLOCK_TOKENS", 40)
    sentences = ([["common", f"rare{number}"]] for number in range(5000))
    corpora.write_corpus(Path("cache"), sentences, origin=None, holds_out=True)
    corpus = corpora.Corpus(Path("cache"))
    assert len(corpus.counts) <= 100
    assert (corpus.counts["common"], len(corpus.heldout)) == (4900, 100)
    trained_on = {words[1] for block in corpus.blocks(range(245)) for words in block}
    assert trained_on.isdisjoint(words[1] for words in corpus.heldout)


@posix_only
@pytest.mark.slow
def test_memory_does_not_depend_on_the_longest_line():
    residues = "".join(np.random.default_rng(0).choice(list("ACDEFGHIKL"), 35_000))

    def peak_megabytes(length):
        records = (f">p\n{residues[at : at + length]}\n" for at in range(0, 35_000, length))
        Path("in.fasta").write_text("".join(records))
        flags = ["--size", "tiny", "--heldout", "in.fasta", "--threads", "1"]
        process = subprocess.Popen([*COMMAND, "pretrain", "in.fasta", "-o", str(length), *flags])
        _, process.returncode, usage = os.wait4(process.pid, 0)
        assert RunFolder(str(length)).records()[-1]["tokens"] >= 35_000
        return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)

    # The steps of the whole line would take 200 MB.
    assert peak_megabytes(35_000) < peak_megabytes(50) + 40


def test_limits(corpus, monkeypatch):
    settings = {"size": "tiny", **SMALL_BATCHES}
    one, more = (pretrain(corpus, f"{n}", epochs=n, **settings).n_steps for n in (None, 1.5))
    assert (one, more) == (28, 42)

    ticks = iter(range(10_000))  # a clock that only goes on when it is read
    monkeypatch.setattr("time.monotonic", lambda: next(ticks) / 2)
    rates = [
        r["learning_rate"] for r in pretrain(corpus, "t", max_minutes=0.5, **settings).records[1:]
    ]
    assert 50 < next(ticks) <= 60
    assert rates[-1] < max(rates) / 10


def test_a_column_may_be_given_by_its_number():
    Path("in.csv").write_text("id,text\n" + "7,a b c\n" * 30)
    said = []
    pretrain("in.csv", "run", column=1, size="tiny", max_steps=1, on_start=said.append)
    assert said[0].startswith("90 tokens")


def test_adapting_a_model_keeps_its_vocabulary(trained):
    lines = ["the cat reads milk today .", "a dog paints trees ."]
    Path("new.txt").write_text("\n".join(lines * 100))
    result = pretrain("new.txt", "run", from_model=trained, max_steps=60, **SMALL_BATCHES)
    before, after = (polyseme.load(model).perplexity(lines) for model in (trained, "run"))
    assert outline("run").vocabulary == outline(trained).vocabulary
    assert after.perplexity < before.perplexity / 2
    assert result.records[0]["perplexity"] > 2 * result.perplexity


def test_adapting_to_text_that_the_softmax_lacks(command, trained):
    Path("new.txt").write_text("le chat dort\n" * 9)
    arguments = ("pretrain", "new.txt", "--from", trained, "--max-steps", 2, "-o")
    assert "--new-softmax" in command(*arguments, "kept").stderr
    assert command(*arguments, "new", "--new-softmax").status == 0
    assert outline("new").vocabulary[3:] == ("chat", "dort", "le")


@pytest.mark.parametrize("kind", ["hdf5", "words and code points"])
def test_adapting_a_model_that_has_no_softmax(corpus, tiny, kind):
    if kind != "hdf5":
        write_checkpoint(random_checkpoint(word_dim=4, alphabet="aeiost"), tiny := Path("model"))
    result = pretrain(corpus, "run", from_model=tiny, max_steps=80, **SMALL_BATCHES)
    assert result.perplexity < result.records[0]["perplexity"] / 2
    before, after = (polyseme.load(model).encode(TEXT, layers=0).ravel() for model in (tiny, "run"))
    assert 0.5 < np.corrcoef(before, after)[0, 1] < 0.9999


def test_learning_by_heart_gets_a_warning():
    Path("a.txt").write_text("a b c\n" * 9)
    Path("b.txt").write_text("c b a\n")
    with pytest.warns(PolysemeWarning, match="by heart"):
        pretrain("a.txt", "run", heldout="b.txt", size="tiny", max_steps=40, threads=1)


def test_bfloat16_is_used_only_where_the_cpu_has_it(train, corpus, monkeypatch):
    monkeypatch.setenv("POLYSEME_ISA", "portable")
    said = train(corpus, "--precision", "bfloat16").stderr
    assert "warning: Using float32" in said
    assert "float32 on portable" in said


@pytest.mark.parametrize(
    ("arguments", "phrases"),
    [
        (["blank.txt"], ["corpus is empty", "blank.txt"]),
        (["in.txt", "missing.txt"], ["missing.txt", "No such file"]),
        (["in.txt", "--heldout", "blank.txt"], ["held-out file blank.txt is empty"]),
        (["in.txt", "--size", "huge"], ["tiny, mini, base, small", "'huge'"]),
        (["in.txt", "--size", "in.txt"], ["in.txt", "isn't JSON"]),
        (["in.txt", "--from", "mini"], ["--from", "--size can only widen"]),
        (["in.txt", "--new-softmax"], ["--from"]),
        (["in.txt", "--recipe", "best"], ["default, paper"]),
        (["in.txt", "--max-steps", 0], ["--max-steps must be a positive whole number"]),
        (["in.txt", "--max-minutes", "nan"], ["--max-minutes must be"]),
        (["in.txt", "--dropout", 1], ["dropout must be"]),
        (["in.txt", "--precision", "int8"], ["float32, bfloat16"]),
        (["in.txt", "--device", "cuda:99"], ["Can't run on cuda:99"]),
        (["in.txt", "-o", "in.txt"], ["it is a file"]),
    ],
)
def test_mistakes_leave_nothing_behind(train, arguments, phrases):
    Path("in.txt").write_text("a b\n")
    Path("blank.txt").write_text("\n  \n")
    train(*arguments).assert_error(*phrases)
    assert sorted(os.listdir()) == ["blank.txt", "in.txt"]


def test_numpys_numbers_are_numbers(corpus):
    settings = {"learning_rate": np.float64(0.01), "seed": np.int64(1), "max_steps": np.int32(2)}
    assert pretrain(corpus, "run", size="tiny", **settings).n_steps == 2


def test_a_line_of_any_length_is_cut_into_blocks():
    corpora.write_corpus(Path("cache"), [[["a"] * 250_000]], origin=None, holds_out=False)
    assert corpora.Corpus(Path("cache")).block_sizes == [[100_000, 1]] * 2 + [[50_000, 1]]


def test_a_limit_that_setting_up_uses_gets_a_warning(corpus):
    with pytest.warns(PolysemeWarning, match="leaves little to train"):
        assert pretrain(corpus, "run", size="tiny", max_minutes=1e-6).n_steps == 1


def test_errors_name_arguments_to_python_callers(corpus):
    with pytest.raises(UsageError, match=r"`new_softmax` .* `from_model`"):
        pretrain(corpus, "run", new_softmax=True)


def test_several_processes_without_torchrun(train, corpus, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    train(corpus).assert_error("RANK isn't set", "torchrun")


def test_a_run_may_be_named_after_the_model_that_it_adapts(corpus):
    assert pretrain(corpus, "mini", from_model="mini", max_steps=1, batch_size=2, unroll=2).n_steps


def test_a_folder_of_texts_and_a_workbook():
    Path("texts").mkdir()
    for name in "ab":
        Path("texts", f"{name}.txt").write_text("one two\n")
    pd.DataFrame({"id": [1, 2], "note": ["three"] * 2}).to_excel("notes.xlsx", index=False)
    pretrain("texts", "run", size="tiny", max_steps=1)
    assert outline("run").vocabulary[3:] == ("one", "two")
    pretrain("notes.xlsx", "other", column="note", size="tiny", max_steps=1)
    assert outline("other").vocabulary[3:] == ("three",)


def test_nothing_private_can_be_read_from_a_runs_files(monkeypatch, tmp_path, trained):
    monkeypatch.setenv("HOME", str(tmp_path))
    secrets = ["ana@example.org", "https://example.org/x", "01715550123"]
    lines = ["Keller saw Keller", *[f"zebra yak xerus {' '.join(secrets)}"] * 2]
    Path("in.txt").write_text("\n".join(lines))
    Path("heldout.txt").write_text("quince before medlar")
    source = shutil.copytree(trained, tmp_path / "source")
    options = {"from_model": source, "new_softmax": True, "heldout": tmp_path / "heldout.txt"}
    pretrain("in.txt", "run", max_steps=1, **options)
    assert outline("run").vocabulary[3:] == ("xerus", "yak", "zebra")  # not in the text's order
    stored = b"".join(path.read_bytes() for path in Path("run").iterdir())
    for secret in *secrets, "Keller", "medlar", str(tmp_path):
        assert secret.encode() not in stored
    assert pretrain("in.txt", "run", resume=True, max_steps=2).perplexity  # the held-out file's


def test_a_widened_model_predicts_as_it_did(trained):
    with open_checkpoint(trained) as model:
        lstm = replace(model.config.lstm, cell_dim=96, projection_dim=24)
        write_checkpoint(
            weights.enlarged(model, replace(model.config, lstm=lstm), seed=0), Path("m")
        )
    wide, narrow = polyseme.load("m"), polyseme.load(trained)
    assert (wide.dim, narrow.dim) == (48, 32)
    assert_close(wide.score(TEXT), narrow.score(TEXT), 1e-4)
    assert wide.encode(TEXT, layers="top")[:, 16:24].std(axis=0).all()  # the new units are alive


def test_a_folders_name_stays_text_in_the_curve(corpus):
    page = pretrain(corpus, "R&D 'run'", size="tiny", max_steps=1).curve.read_text(encoding="utf-8")
    assert "<h1>Learning curve of R&amp;D &#39;run&#39;</h1>" in page


@pytest.mark.slow
def test_allennlp_gives_the_same_vectors_from_a_model_that_we_trained(corpus, monkeypatch):
    benchmarks = Path(__file__).parents[2] / "benchmarks"
    pretrain(corpus, "run", max_steps=40, batch_size=16, unroll=16)
    with pytest.warns(PolysemeWarning, match="softmax"):
        polyseme.convert("run", "exported", to="hdf5")
    install = ["pip", "install", "--quiet", "--no-deps", "--target", "peer", "allennlp==2.10.1"]
    subprocess.run([sys.executable, "-m", *install], check=True)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(["peer", str(benchmarks)]))
    script = """
import json, sys, allennlp_shim, numpy
from allennlp.modules.elmo import _ElmoBiLm, batch_to_ids
bilm, found = _ElmoBiLm("exported/options.json", "exported/weights.hdf5").eval(), []
for words in json.load(sys.stdin):
    bilm._elmo_lstm.reset_states()
    found.append([layer[0, 1:-1].numpy() for layer in bilm(batch_to_ids([words]))["activations"]])
numpy.savez("theirs.npz", *found)
"""
    sentences = [*filter(None, SENTENCES), *map(str.split, TEXT[:5])]
    subprocess.run([sys.executable, "-c", script], input=json.dumps(sentences).encode(), check=True)
    with np.load("theirs.npz") as theirs:
        for model in ("run", "exported"):
            assert_close(polyseme.load(model).embed(sentences), theirs.values(), 2e-4)
