"""The manual's examples run, its links lead somewhere, and its pictures are up to date."""

import re
import runpy
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pandas as pd
import pytest
from support import posix_only
from support.manual import BLOCK, PAGES, ROOT, follow, read_blocks, refresh
from support.shown_output import agrees, refreshed

from polyseme.compat import allennlp
from polyseme.compat.allennlp.__main__ import main as old_command

DOCS = ROOT / "docs"
# Training, starting processes and drawing take seconds each.
COSTLY = re.compile(r"pretrain|tasks?[ .]train|workers|explore|probe")


def find(pattern, page):
    found = re.findall(pattern, (DOCS / page).read_text(encoding="utf-8"), re.MULTILINE)
    assert found
    return found


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def check_migration(names, command):
    """The snippets give bilm-tf's token vectors and TF Hub's keys."""
    folder = names["folder"]
    encoder = allennlp._ElmoCharacterEncoder(None, folder)
    expected = encoder(allennlp.batch_to_ids([names["vocabulary"]]))["token_embedding"][0, 1:-1]
    np.testing.assert_allclose(names["embedding"], expected, atol=1e-5)

    layers, mask = allennlp.ElmoEmbedder(None, folder).batch_to_embeddings(names["tokens"])
    expected = {
        "word_emb": layers[:, 0, :, :192],
        "lstm_outputs1": layers[:, 1],
        "lstm_outputs2": layers[:, 2],
        "elmo": layers.mean(dim=1),
        "default": layers.mean(dim=1).sum(dim=1) / mask.sum(dim=1, keepdim=True),
    }
    assert names["outputs"].keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(names["outputs"][key], values.numpy(), atol=1e-5, strict=True)


def check_proteins(names, command):
    predicted = pd.read_csv("predicted.csv")
    assert predicted.prediction.tolist() == predicted.location.tolist()


def check_chinese(names, command):
    """What the page made works on new reviews, saved in GBK."""
    predicted = pd.read_csv("predicted.csv")
    assert predicted.prediction.tolist() == predicted.label.tolist()
    assert np.load("vectors.npy").shape == (30, 32)
    Path("new.txt").write_text("房间很干净，服务也不错。\n隔音太差，再也不来了！\n", encoding="gbk")
    assert command("embed", "new.txt", "--model", "zh-elmo").tokens[0][:3] == ["房间", "很", "干净"]
    assert command("classify", "predict", "nb.safetensors", "new.txt", "-o", "new.csv").status == 0
    assert pd.read_csv("new.csv").prediction.tolist() == [1, 0]


CHECKS = {
    DOCS / "guides/migration.md": check_migration,
    DOCS / "guides/proteins.md": check_proteins,
    DOCS / "quickstart-zh.md": check_chinese,
}


def runnable_pages():
    for page in PAGES:
        if blocks := read_blocks(page.read_text(encoding="utf-8")):
            is_costly = any(block.is_run and COSTLY.search(block.code) for block in blocks)
            name = f"{page.parent.name}-{page.stem}" if DOCS in page.parents else page.stem
            yield pytest.param(page, id=name, marks=[pytest.mark.slow] * is_costly)


@posix_only
@pytest.mark.parametrize("page", list(runnable_pages()))
def test_a_pages_code_runs_and_prints_what_is_shown(command, page):
    names = follow(page)
    if page in CHECKS:
        CHECKS[page](names, command)


@posix_only
@pytest.mark.parametrize(
    ("mark", "line", "phrase"),
    [
        ("", "polyseme info --model absent", "absent"),
        ("", "false | true", "exit status 1"),
        ("", 'pip install ".[absent]"', "absent"),
        ("<!-- not run: a reason -->\n", "torchrun -m polyseme info --absent", "--absent"),
    ],
)
def test_a_wrong_example_fails(mark, line, phrase):
    (page := Path("page.md")).write_text(f"{mark}```sh\n{line}\n```\n")
    with pytest.raises(Exception, match=phrase):
        follow(page)


@pytest.mark.parametrize(
    ("shown", "is_right"),
    [
        ("rows  3\nscore 0.51\ntook 2 s", True),
        ("rows 3\n...", True),
        ("...\nscore 0.52\ntook ... s", True),
        ("rows 3\nscore 0.53\n...", False),
        ("rows 4\n...", False),
        ("rows 3\nscore 0.51", False),
        ("rows 3\ntook 2 s", False),
        ("", False),
    ],
)
def test_shown_output_is_compared_line_by_line(shown, is_right):
    assert agrees(shown, "rows 3\n\nscore 0.51\ntook 2 s\n") == is_right


def test_refreshing_keeps_what_a_page_leaves_out():
    shown = "rows 3 in ... s\n...\nscore 0.51\n...\nend a\n"
    printed = "rows 1,400 in 2.5 s\nx\ny\nscore 0.75\nz\nend b\n"
    assert refreshed(shown, printed) == "rows 1,400 in ... s\n...\nscore 0.75\n...\nend b\n"


@posix_only
def test_stale_output_fails_until_it_is_refreshed():
    text = (
        "```python\nprint(6 * 7)\n```\n\n```text\n{}```\n\n```sh\necho a\n```\n\n```text\n{}```\n"
    )
    (page := Path("page.md").resolve()).write_text(text.format("41\n", ""))
    with pytest.raises(AssertionError, match="but prints\n42"):
        follow(page)
    refresh(page)
    assert page.read_text() == text.format("42\n", "a\n")


def test_no_block_is_missed():
    for page in PAGES:
        assert "```" not in prose(page), f"{page.name} has a block that is indented or left open"


def test_every_link_leads_to_a_file_and_a_heading():
    for page in {*PAGES, *ROOT.glob("*.md"), *ROOT.glob("[a-z]*/README.md")}:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", prose(target))
                anchors = [
                    re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
                ]
                assert anchor in anchors, f"{page.name}: {name}#{anchor}"


def test_the_command_for_bilm_tfs_dump_carries_the_state_from_line_to_line(tiny):
    (flags,) = find(r"allennlp (in\.txt .* --weight-file) DIR", "guides/migration.md")
    Path("in.txt").write_text("a b\na b\n")
    assert old_command([*flags.split(), str(tiny)]) == 0
    embedder = allennlp.ElmoEmbedder(None, tiny)
    with h5py.File("out.hdf5") as file:
        assert list(file) == ["0", "1"]
        for dataset in file.values():
            np.testing.assert_array_equal(dataset, embedder.embed_sentence(["a", "b"]))


def test_every_textbook_method_in_the_chinese_table_fits(fit):
    table = pd.read_csv(ROOT / "examples" / "fruit.csv").query("fruit != 'lemon'")
    table = table[["width", "height"]].assign(kind=table.fruit).round()
    for flags in find(r"^\|.*?\| `(--method .*?)` \|", "quickstart-zh.md"):
        assert f"Method: {flags.split()[1]}" in fit(table, *flags.split()).stderr


def read_picture(path):
    """Its texts, styles and coordinates. Ids are left out, because they are hashes."""
    elements = list(ElementTree.parse(path).iter())
    looks = [(one.tag, (one.text or "").strip(), one.get("style")) for one in elements]
    places = " ".join(one.get(key, "") for one in elements for key in ("d", "x", "y"))
    return looks, [float(number) for number in re.findall(r"-?[0-9.]+(?:e-?[0-9]+)?", places)]


@pytest.mark.slow
def test_the_pictures_are_what_the_script_draws(tmp_path):
    runpy.run_path(str(DOCS / "figures" / "draw.py"))["main"](tmp_path)
    committed = sorted((DOCS / "figures").glob("*.svg"))
    assert sorted(path.name for path in tmp_path.glob("*.svg")) == [one.name for one in committed]
    for path in committed:
        drawn_looks, drawn_places = read_picture(tmp_path / path.name)
        looks, places = read_picture(path)
        assert drawn_looks == looks, path.name
        np.testing.assert_allclose(drawn_places, places, atol=0.1, err_msg=path.name)  # points


def test_every_picture_is_on_a_page():
    shown = {
        (page.parent / name).resolve()
        for page in PAGES
        for name in re.findall(r"!\[[^]]+\]\(([^)]+)\)", prose(page))
    }
    assert shown == {path for kind in ("svg", "png") for path in DOCS.resolve().rglob(f"*.{kind}")}
