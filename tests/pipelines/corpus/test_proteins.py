"""FASTA as the users of SeqVec have it, and every line of their page of the manual."""

import gzip
import json
import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs" / "guides" / "proteins.md").read_text(encoding="utf-8")
USES = re.findall(r"^\| `(-o .*?)` \| `(.*?)` \| `(.*?)` \|$", PAGE, re.MULTILINE)
PROTEINS = {"sp|P2|B_HUMAN": "MKTAYIAK", "tr|A1|A_YEAST": "GSX"}
FASTA = ">sp|P2|B_HUMAN\r\nmkta\r\nYIak\r\n\r\n>tr|A1|A_YEAST\r\nGSX"
LAYERS = {
    "sum": lambda layers: layers.sum(axis=0),
    "all": np.hstack,
    "CNN": lambda layers: layers[0],
    "LSTM1": lambda layers: layers[1],
    "LSTM2": lambda layers: layers[2],
}


def read_output(path):
    if path.endswith(".npy"):
        return dict(zip(json.loads(Path("out.json").read_text()), np.load(path), strict=True))
    with np.load(path) if path.endswith(".npz") else h5py.File(path) as arrays:
        return {name: arrays[name][()] for name in arrays}


def test_the_page_has_its_table():
    assert len(USES) == PAGE.count("\n| `-o ") > 0


@pytest.mark.parametrize(("old", "new", "shape"), USES)
def test_each_line_writes_what_the_seqvec_flags_stand_for(embed, elmo, old, new, shape):
    words = old.replace("--protein", "").split()
    flags = dict(zip(words[::2], words[1::2], strict=True))
    assert embed("in.fasta", FASTA, *shlex.split(new)).status == 0
    found = read_output(flags["-o"])
    assert len(found) == len(PROTEINS)
    for header, sequence in PROTEINS.items():
        field = int(flags.get("--id", 1))
        name = header if field == -1 else header.split(flags.get("--split-char", "|"))[field]
        expected = LAYERS[flags.get("--layer", "sum")](*elmo.embed([list(sequence)]))
        expected = expected.mean(axis=0) if "--protein" in old else expected
        np.testing.assert_allclose(found[name], expected, rtol=0, atol=1e-5, strict=True)
        scaled = (*["length"] * (expected.ndim - 1), expected.shape[-1] * 1024 // elmo.dim)
        assert str(scaled).replace("'", "") == shape


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "sp|P69905|HBA_HUMAN"),
        ("--id-field -1", "HBA_HUMAN"),
        ("--id header", "sp|P69905|HBA_HUMAN  Hemoglobin alpha"),
        ("--delimiter ' ' --id-field 1", "Hemoglobin"),
    ],
)
def test_the_choice_of_id(embed, flags, expected):
    fasta = "> sp|P69905|HBA_HUMAN  Hemoglobin alpha \nMV\n"
    assert embed("in.fa", fasta, *shlex.split(flags)).records[0]["id"] == expected


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--id name", "no column 'name'"),
        ("--id header --id-field 1", "not both"),
        ("--delimiter _", "--id-field"),
        ("--delimiter _ --id-field 2", "in.fa:1"),
    ],
)
def test_a_choice_of_id_that_makes_no_sense(embed, flags, phrase):
    embed("in.fa", FASTA, *flags.split()).assert_error(phrase)


def test_a_folder_is_its_fasta_files_in_order(command, tiny):
    files = {
        "b.FASTA.gz": gzip.compress(b">P1\nC\n"),
        "a.fa": b">P1\nA",
        "c/d.faa": ">P3\nd\n".encode("utf-16"),
        "a0.fa": b"",
        "._a.fa": b"\0\5",
        ".old/a.fa": b">P4\nE\n",
        "notes.txt": b"Not a protein.",
    }
    for name, content in files.items():
        Path("in", name).parent.mkdir(exist_ok=True)
        Path("in", name).write_bytes(content)
    run = ["embed", "in", "--model", tiny]
    assert command(*run).tokens == [["A"], ["C"], ["D"]]
    assert "'P1' (line 1) repeats" in command(*run, "-o", "out.h5").stderr
    assert list(read_output("out.h5")) == ["P1", "P1#1", "P3"]

    Path("in/e.fa").write_text("MK\n")  # which must not join the last file's sequence
    command(*run).assert_error("e.fa:1", "header")
    Path("empty").mkdir()
    command("embed", "empty").assert_error("empty")
