"""Past a limit the refusal is quick and names it; real sizes are well within them."""

import gzip
import json
import os
import random
import struct
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import h5py
import openpyxl
import pytest
from support import MARKERS
from support.foreign import write_softmax
from support.span_data import as_squad, paragraphs

from polyseme import DataError, ModelError
from polyseme.checkpoint import convert, open_checkpoint
from polyseme.data.annotations.questions import read_questions
from polyseme.data.annotations.senses import read_senses
from polyseme.data.annotations.trees import read_trees
from polyseme.data.jsonl import parse
from polyseme.data.options import ReadOptions
from polyseme.data.texts.source import Source
from polyseme.files import StoredFile, limits

DEPTH = limits.DEEPEST_NESTING
MEGABYTE = 1 << 20


def read_xml(depth):
    word = '<sentence><instance id="t" lemma="a" pos="N">a</instance></sentence>'
    Path("a.data.xml").write_text("<a>" * (depth - 2) + word + "</a>" * (depth - 2))
    Path("a.gold.key.txt").write_text("t key")
    return read_senses("a.data.xml")


@pytest.mark.parametrize(
    "read",
    [
        lambda depth: parse("[" * depth + "]" * depth, "a", 1),
        lambda depth: parse('{"a": ' * depth + '"[["' + "}" * depth, "a", 1),
        lambda depth: list(read_trees(["(1 " * depth + "a" + ")" * depth], "a")),
        read_xml,
    ],
    ids=["lists", "objects", "trees", "xml"],
)
def test_nesting(read):
    assert read(DEPTH)
    for depth in DEPTH + 1, 100_000:
        with pytest.raises(DataError, match=f":1: the nesting is past .* limit of {DEPTH} levels"):
            read(depth)


# How the row of each limit starts, in the manual's table, and how the limit is written in it.
STATED = {
    "LONGEST_TEXT": ("A line of text", "{MiB} MiB"),
    "DEEPEST_NESTING": ("Nesting", "{} levels"),
    "UNPACKED_ALLOWANCE": ("What a compressed", "{MiB} MiB"),
    "MOST_EXPANSION": ("What a compressed", "{} times"),
    "LARGEST_ARCHIVE": ("A model's archive", "{GiB} GiB"),
    "MOST_MEMBERS": ("A model's archive", "{:,} files"),
    "LARGEST_TENSOR": ("A tensor", "{:,} values"),
    "MOST_LAYERS": ("A model's options", "{:,} layers"),
    "MOST_CHARACTERS": ("A model's options", "{:,} characters"),
    "LARGEST_SHEET": ("A sheet", "{:,} cells"),
}


@pytest.mark.parametrize(
    "name", [name for name, value in vars(limits).items() if name.isupper() and type(value) is int]
)
def test_the_manual_states_each_limit_in_its_row(name):
    (page,) = (Path(__file__).parents[2] / "docs").rglob("limits.md")
    start, form = STATED[name]
    lines = page.read_text("utf-8").splitlines()
    (row,) = [line for line in lines if line.startswith(f"| {start}")]
    value = getattr(limits, name)
    assert f" {form.format(value, MiB=value >> 20, GiB=value >> 30)}" in row.split("|")[2]


def write_expanding(path, unit, start=b""):
    """Four gigabytes in four megabytes, as joined gzip files."""
    block = gzip.compress(unit * (MEGABYTE // len(unit)))
    Path(path).write_bytes(gzip.compress(start) + block * 4096)


def write_sparse(path, start, size):
    Path(path).write_bytes(start)
    os.truncate(path, len(start) + size)


def tar_header(size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo("weights.hdf5")
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def write_oversized():
    """Each file's name and reader, and the limit that it is past."""
    write_sparse("line.txt", b"short\n" + b"a" * 5 * MEGABYTE, 4 << 30)
    yield "line.txt", "text", "line.txt:2: the length is past polyseme's limit of 256 MiB"
    write_sparse("squad.json", b"{\n" + b" \n" * 3 * MEGABYTE, 4 << 30)
    yield "squad.json", "whole", "256 MiB for a file that is read whole"
    write_expanding("lines.gz", b"a\n")
    yield "lines.gz", "text", "500 times"
    # Its start expands little, so it is refused by the size that it declares.
    write_expanding("zeros.tgz", b"\0", tar_header(4 << 30) + random.Random(0).randbytes(1 << 16))
    yield "zeros.tgz", "model", "500 times"
    write_expanding("name.tgz", b"a", tar_header(4 << 30, tarfile.GNUTYPE_LONGNAME))
    yield "name.tgz", "model", "500 times"
    write_sparse("large.tar", tar_header(65 << 30), 1 << 30)
    yield "large.tar", "model", "64 GiB"
    with zipfile.ZipFile("many.zip", "w") as archive:
        for number in range(limits.MOST_MEMBERS + 1):
            archive.writestr(zipfile.ZipInfo(str(number)), "")
    yield "many.zip", "model", "number of files is past polyseme's limit of 10,000"
    for name, reader in ("zeros.zip", "model"), ("zeros.th", "model"), ("zeros.xlsx", "table"):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("a/data.pkl", "")
            archive.filelist[0].file_size = 1 << 30
        yield name, reader, "500 times"
    for name, n_rows, limit in (
        ("wide.h5", 10**7, "4,000,000,000 values"),
        ("zeros.h5", 10**6, "500 times"),
    ):
        with h5py.File(name, "w") as file:
            file.create_dataset("RNN_0/W_0", (n_rows, 512), "f4", chunks=True)
        yield name, "model", limit
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save("stray.xlsx")
    yield "stray.xlsx", "table", "column XFD and row 1048576 is past"


CAPPED = """
import resource, sys
from polyseme import PolysemeError
from polyseme.checkpoint import open_checkpoint
from polyseme.data.options import ReadOptions
from polyseme.data.tables import Hints, open_table
from polyseme.files import TextFile

readers = {
    "text": lambda name: [line for line in TextFile(name, encoding="utf-8")],
    "whole": lambda name: TextFile(name, encoding="utf-8").read(),
    "model": lambda name: open_checkpoint(name).__enter__(),
    "table": lambda name: open_table(name, ReadOptions(), Hints()).__enter__(),
}
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for name, reader in zip(sys.argv[1::2], sys.argv[2::2]):
    try:
        readers[reader](name)
    except PolysemeError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_what_is_past_a_limit_is_refused_within_a_gigabyte():
    cases = list(write_oversized())
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *(word for case in cases for word in case[:2])],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread reserves memory
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for message, (name, _, limit) in zip(done.stdout.splitlines(), cases, strict=True):
        assert message.startswith(name)
        assert limit in message


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files")
def test_a_stored_tensor_past_the_limit():
    size = limits.LARGEST_TENSOR + 1
    ours = {"polyseme": json.dumps({"kind": "a", "format_version": 1})}
    tensor = {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}
    header = json.dumps({"a": tensor, "__metadata__": ours}).encode()
    write_sparse("wide", struct.pack("<Q", len(header)) + header, size)
    file = StoredFile(Path("wide"), kind="a", newest_version=1)
    with file, pytest.raises(ModelError, match="limit of 4,000,000,000 values"):
        file.read("a")


def test_the_delimiter_is_found_beside_the_longest_proteins():
    Path("in.csv").write_text("".join(f'{n};"a, {n}";{"MKV" * 12_000}\n' for n in range(3)))
    assert [len(p.content) for p in Source("in.csv", ReadOptions(text=("2",), header=False))] == [
        36_000
    ] * 3


def test_an_error_quotes_only_the_ends_of_a_huge_value():
    Path("in.fa").write_text(f">{'a' * 10_000}\nMKV\n")
    with pytest.raises(DataError, match=r"^in.fa:1: .{,1000} `id_field` counts"):
        Source("in.fa", ReadOptions(id_field=1))


def test_a_small_file_may_expand_any_amount():
    Path("in.gz").write_bytes(gzip.compress((b"a" * 9999 + b"\n") * 500))
    assert len(list(Source("in.gz", ReadOptions(encoding="utf-8")))) == 500


@pytest.mark.slow
def test_the_largest_real_inputs_are_within_the_limits(tiny_copy):
    Path("titin.fa").write_text(">titin\n" + "M" * 35_000)
    Path("book.txt").write_text("It was a long book. " * 500_000)
    for name, length in ("titin.fa", 35_000), ("book.txt", 10_000_000):
        assert [len(passage.content) for passage in Source(name, ReadOptions())] == [length]
    (paragraph,) = paragraphs(1)
    paragraph["context"] += " And so on." * 2000
    Path("squad.json").write_text(as_squad([paragraph] * 2000))
    assert os.path.getsize("squad.json") > 40_000_000
    assert len(list(read_questions("squad.json", ReadOptions(), needs_label=True))) == 6000
    n_words = 793_471
    limits.check_tensors({"softmax": (n_words, 512)}, "the paper's")
    write_softmax(tiny_copy / "softmax.hdf5", n_words=n_words, dim=16)
    (tiny_copy / "vocab.txt").write_text("\n".join([*MARKERS, *map(str, range(n_words - 3))]))
    with open_checkpoint(convert(tiny_copy, "wide.safetensors")) as checkpoint:
        assert len(checkpoint.vocabulary) == len(checkpoint.tensors["softmax.weight"]) == n_words
