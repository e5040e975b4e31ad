"""The manual's examples run, and its pictures can be drawn."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from polyseme.compat import allennlp
from polyseme.compat.allennlp.__main__ import main as old_command

ROOT = Path(__file__).parents[1]


def find(pattern, page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    found = re.findall(pattern, text, re.MULTILINE)
    assert found
    return found


def blocks(page, language):
    return find(rf"(?s)^```{language}\n(.*?)^```", page)


def run_lines(command, lines):
    for line in lines:
        outcome = command(*shlex.split(line)[1:])
        assert outcome.status == 0, outcome.stderr


@pytest.mark.parametrize("page", ["lda-and-naive-bayes.md", "estimators.md", "how-elmo-works.md"])
def test_the_python_on_a_page_runs_and_its_own_assertions_hold(page):
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", ["classify.md"])
def test_the_commands_on_a_page_run(command, page):
    shutil.copytree(ROOT / "examples", "examples")
    run_lines(command, blocks(page, "sh")[0].splitlines())


def test_the_migration_snippets_run_and_give_tf_hubs_keys(tiny):
    exec("\n".join(blocks("migration.md", "python")), names := {"folder": tiny})
    encoder = allennlp._ElmoCharacterEncoder(None, tiny)
    expected = encoder(allennlp.batch_to_ids([names["vocabulary"]]))["token_embedding"][0, 1:-1]
    np.testing.assert_allclose(names["embedding"], expected, atol=1e-5)

    layers, mask = allennlp.ElmoEmbedder(None, tiny).batch_to_embeddings(names["tokens"])
    expected = {
        "word_emb": layers[:, 0, :, :16],
        "lstm_outputs1": layers[:, 1],
        "lstm_outputs2": layers[:, 2],
        "elmo": layers.mean(dim=1),
        "default": layers.mean(dim=1).sum(dim=1) / mask.sum(dim=1, keepdim=True),
    }
    assert names["outputs"].keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(names["outputs"][key], values.numpy(), atol=1e-5, strict=True)


def test_the_command_for_bilm_tfs_dump_carries_the_state_from_line_to_line(tiny):
    (flags,) = find(r"allennlp (in\.txt .* --weight-file) DIR", "migration.md")
    Path("in.txt").write_text("a b\na b\n")
    assert old_command([*flags.split(), str(tiny)]) == 0
    embedder = allennlp.ElmoEmbedder(None, tiny)
    with h5py.File("out.hdf5") as file:
        assert list(file) == ["0", "1"]
        for dataset in file.values():
            np.testing.assert_array_equal(dataset, embedder.embed_sentence(["a", "b"]))


def test_proteins_go_from_fasta_to_a_classifier(command, tiny):
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copytree(tiny, "seqvec")  # a folder comes before the catalogue's model of that name
    run_lines(command, blocks("proteins.md", "sh")[0].splitlines())
    predicted = pd.read_csv("predicted.csv")
    assert predicted.prediction.tolist() == predicted.location.tolist()


def test_the_chinese_quick_start_runs_on_a_file_saved_in_gbk(command):
    text = (ROOT / "examples" / "reviews-zh.csv").read_text(encoding="utf-8")
    Path("reviews.csv").write_text(text, encoding="gbk")
    script = "".join(blocks("quickstart-zh.md", "sh")).replace("steps 300", "steps 5 --threads 1")
    run_lines(command, script.splitlines())
    predicted = pd.read_csv("predicted.csv")
    assert predicted.prediction.tolist() == predicted.label.tolist()
    assert np.load("vectors.npy").shape == (30, 32)
    Path("new.txt").write_text(
        "房间很干净，服务也不错。\n隔音太差，再也不来了！\n", encoding="utf-8"
    )
    assert command("embed", "new.txt", "--model", "zh-elmo").tokens[0][:3] == ["房间", "很", "干净"]
    assert command("classify", "predict", "nb.safetensors", "new.txt", "-o", "new.csv").status == 0
    assert pd.read_csv("new.csv").prediction.tolist() == [1, 0]


def test_every_textbook_method_in_the_chinese_table_fits(fit):
    table = pd.read_csv(ROOT / "examples" / "fruit.csv").query("fruit != 'lemon'")
    table = table[["width", "height"]].assign(kind=table.fruit).round()
    for flags in find(r"^\|.*?\| `(--method .*?)` \|", "quickstart-zh.md"):
        assert f"Method: {flags.split()[1]}" in fit(table, *flags.split()).stderr


@pytest.mark.slow
def test_the_script_draws_every_picture(tmp_path):
    runpy.run_path(str(ROOT / "docs" / "figures" / "draw.py"))["main"](tmp_path)
    committed = {path.name for path in (ROOT / "docs" / "figures").glob("*.svg")}
    assert {path.name for path in tmp_path.glob("*.svg")} == committed
