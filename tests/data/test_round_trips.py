"""What is written in each format is read back, whatever its encoding and line ends."""

import bz2
import csv
import gzip
import io
import json
import lzma
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import random_checkpoint
from support.foreign import as_variables, read_datasets, write_bundle
from support.span_data import as_squad

from polyseme.checkpoint import CnnConfig, open_checkpoint
from polyseme.checkpoint.bilm_tf import write_hdf5
from polyseme.checkpoint.stored import write_checkpoint
from polyseme.data.annotations.coreference import as_columns, new_document, read_documents
from polyseme.data.annotations.entities import read_entities, token_offsets
from polyseme.data.annotations.frames import read_frames
from polyseme.data.annotations.questions import read_questions
from polyseme.data.annotations.trees import read_trees
from polyseme.data.options import ReadOptions
from polyseme.data.outputs.embedded import EmbeddedSentence, TokenizedSentence
from polyseme.data.outputs.folder import shard_name
from polyseme.data.outputs.manifest import MANIFEST, Header, listed_shards, write_manifest
from polyseme.data.outputs.shard import find_shard, read_shard, write_shard
from polyseme.data.tables import Hints, open_table
from polyseme.data.texts.source import Source
from polyseme.errors.warnings import collected_warnings
from polyseme.files import TextFile
from polyseme.metrics.spans import Span, tags_of

pytestmark = pytest.mark.filterwarnings("ignore:Reading .* as utf-16")

few = settings(max_examples=12)
# Each word is one that some format gives a meaning to.
words = st.sampled_from(
    ["a", "1", "#", "#a", "_", "-", "*", '"', ",", "O", ">", "é", "好", "a\xa0b"]
)
sentences = st.lists(words, min_size=1, max_size=6)
texts = st.text("ab ,;|\t\n\"'\\é好🍕\u2028\x85", max_size=8)
savings = st.tuples(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([bytes, gzip.compress, bz2.compress, lambda raw: lzma.compress(raw, preset=0)]),
)


def some(strategy):
    return st.lists(strategy, min_size=1, max_size=3)


def save(name, text, saving):
    encoding, line_end, compress = saving
    Path(name).write_bytes(compress(text.replace("\n", line_end).encode(encoding)))
    return name


def in_columns(blocks, gap="\t"):
    return "\n".join("".join(f"{gap.join(row)}\n" for row in rows) for rows in blocks)


def labelled(read, path):
    return list(read(path, ReadOptions(), needs_label=True))


@st.composite
def spans_in(draw, n_words, labels):
    """At least one, and none that overlap."""
    cuts = sorted(draw(st.sets(st.integers(0, n_words), min_size=2)))
    return [Span(start, stop, draw(st.sampled_from(labels))) for start, stop in pairwise(cuts)]


@few
@given(st.data(), some(sentences), st.booleans(), st.sampled_from("\t "), savings)
def test_entities(data, found, bioul, gap, saving):
    spans = [data.draw(spans_in(len(own), ["PER", "WORK-OF-ART"])) for own in found]
    tags = [tags_of(s, len(own), bioul=bioul) for own, s in zip(found, spans, strict=True)]
    text = in_columns(map(zip, found, tags), gap)
    records = labelled(read_entities, save("in", text, saving))
    for record, own, expected in zip(records, found, spans, strict=True):
        at = token_offsets(own)
        assert record.texts == (own,)
        assert record.target == [(at[a][0], at[b - 1][1], label) for a, b, label in expected]


@few
@given(some(sentences), savings)
def test_conllu(found, saving):
    blocks = [[[str(n), word, *"_" * 8] for n, word in enumerate(own, start=1)] for own in found]
    source = Source(save("in", in_columns(blocks), saving), ReadOptions())
    assert [passage.content for passage in source] == found


@few
@given(st.data(), sentences, st.integers(0, 3), st.sampled_from("\t "), savings)
def test_frames(data, own, n_frames, gap, saving):
    rows = [["doc", "0", str(n), word, "NN", "(S*)", "-", "-"] for n, word in enumerate(own)]
    frames = [data.draw(spans_in(len(own), ["ARG0", "R-ARGM-LOC"])) for _ in range(n_frames)]
    for spans in frames:
        spans[0] = spans[0]._replace(label="V")
        cells = ["*"] * len(own)
        for start, stop, label in spans:
            cells[start] = f"({label}*"
            cells[stop - 1] += ")"
        rows = [[*row, cell] for row, cell in zip(rows, cells, strict=True)]
    (record,) = labelled(read_frames, save("in", in_columns([rows], gap), saving))
    assert record.texts == (own,)
    assert sorted(record.target) == sorted((spans[0].start, tuple(spans)) for spans in frames)


@few
@given(st.data(), some(sentences), savings)
def test_coreference(data, found, saving):
    own = [word.replace("\xa0", "") for sentence in found for word in sentence]
    cuts = np.cumsum([0, *map(len, found)]).tolist()
    clusters = [[s[:2] for s in spans] for spans in data.draw(some(spans_in(len(own), "a")))]
    document = new_document("a", own, cuts)._replace(clusters=clusters)
    for record in labelled(read_documents, save("in", 2 * as_columns(document), saving)):
        assert (record.texts, record.target[1:]) == ((own,), document[1:])
        assert sorted(record.target.clusters) == sorted(clusters)


@few
@given(texts, words, texts, st.sampled_from([None, 1]), savings)
def test_questions(before, answer, question, indent, saving):
    context = f"{before}{answer} {answer}"
    qas = [{"question": question, "answers": [{"text": answer, "answer_start": len(before)}]}]
    text = as_squad([{"context": context, "qas": qas}], indent=indent, ensure_ascii=False)
    (record,) = labelled(read_questions, save("in", text, saving))
    span = len(before), len(before + answer)
    assert record[:2] == ((context, question), ((answer,), span))


@few
@given(some(st.recursive(words, some, max_leaves=6)), savings)
def test_trees(root, saving):
    leaves, nodes = [], []

    def write(node):
        start = len(leaves)
        if isinstance(node, str):
            leaves.append(node)
        inside = node if isinstance(node, str) else " ".join(map(write, node))
        nodes.append((start, len(leaves), str(len(nodes))))
        return f"({nodes[-1][2]} {inside})"

    lines = TextFile(save("in", f"\n{write(root)}\n", saving))
    assert list(read_trees(lines, "in")) == [(2, (leaves, nodes))]


@few
@given(some(st.tuples(words, st.text("ACxy*-", max_size=9))), st.integers(1, 5), savings)
def test_fasta(found, width, saving):
    lines = []
    for name, residues in found:
        lines.append(f">sp|{name}| a > b")
        lines += [residues[at : at + width] for at in range(0, len(residues), width)]
    source = Source(save("in.fa", "\n".join(lines), saving), ReadOptions(id_field=1))
    assert [(p.id, p.content) for p in source] == [(n.split()[0], r.upper()) for n, r in found]


@few
@given(some(st.tuples(words, texts)), st.sampled_from(",;\t|"), savings)
def test_tables(rows, delimiter, saving):
    rows = [[name, text.lstrip(" ")] for name, text in rows]
    # Such a cell could also be several rows between stray quotation marks.
    assume(not any(delimiter in text.partition("\n")[2] for _, text in rows))
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(
        [["id", "text"], *rows]
    )
    path = save("in.csv", text.getvalue(), saving)
    with collected_warnings(), open_table(path, ReadOptions(), Hints(["text"])) as table:
        assert (table.columns, [row.cells for row in table]) == (["id", "text"], rows)


@few
@given(some(st.tuples(texts | st.lists(texts, max_size=2), texts)), savings)
def test_json_lines(rows, saving):
    lines = (json.dumps({"text": text, "id": name}, ensure_ascii=False) for text, name in rows)
    source = Source(save("in", "\n".join(lines), saving), ReadOptions())
    assert [(passage.content, passage.id) for passage in source] == rows


@few
@given(some(st.lists(st.tuples(st.lists(texts, max_size=2), st.none() | texts), max_size=2)))
def test_shards(found):
    rows = [
        [
            EmbeddedSentence(TokenizedSentence(t, None, 1, i), np.ones((len(t), 2), "f4"))
            for t, i in own
        ]
        for own in found
    ]
    paths = [Path(shard_name(number, "0" * 16)) for number in range(len(rows))]
    for path, own in zip(paths, rows, strict=True):
        write_shard(path, own)
    header = Header(complete=True, n_shards=len(rows), input_hash="", settings={})
    write_manifest(Path(MANIFEST), header, map(find_shard, paths))
    listed = listed_shards(Path(MANIFEST))
    np.testing.assert_equal([list(read_shard(Path(shard.name))) for shard in listed], rows)


sizes = st.integers(1, 3)
cnns = st.builds(
    CnnConfig,
    character_dim=sizes,
    filters=some(st.tuples(sizes, sizes)).map(tuple),
    n_highways=st.integers(0, 1),
    activation=st.sampled_from(["relu", "tanh"]),
    max_characters=st.integers(3, 60),
)
clips = st.none() | st.floats(0.5, 9)
models = st.builds(
    random_checkpoint,
    cnns,
    cell_dim=st.integers(3, 4),
    projection_dim=sizes,
    n_layers=st.integers(1, 2),
    skip_connections=st.booleans(),
    cell_clip=clips,
    projection_clip=clips,
)


@settings(max_examples=6)
@given(models, sizes, st.booleans())
def test_models_and_their_options(model, n_shards, snappy):
    write_checkpoint(model, Path("a.safetensors"))
    write_hdf5(model, *map(Path, ("weights.hdf5", "options.json", "vocab.txt")))
    write_bundle("a", as_variables(read_datasets("weights.hdf5")), n_shards=n_shards, snappy=snappy)
    for path in ("a.safetensors", "weights.hdf5", "a.index"):
        with open_checkpoint(path) as found:
            assert found.config == model.config
            np.testing.assert_equal(dict(found.tensors), model.tensors)
