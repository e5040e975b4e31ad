"""Each parser as a target to fuzz: it writes sound files here, and returns ways to read them."""

import json
import shutil
import textwrap
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import openpyxl

from polyseme.checkpoint import CnnConfig, open_checkpoint, tf_bundle
from polyseme.checkpoint.allennlp import state_from_checkpoint
from polyseme.checkpoint.bilm_tf import write_hdf5
from polyseme.checkpoint.fingerprint import fingerprint
from polyseme.checkpoint.stored import write_checkpoint
from polyseme.data.annotations.coreference import as_columns, read_documents
from polyseme.data.annotations.entities import read_entities
from polyseme.data.annotations.frames import read_frames
from polyseme.data.annotations.labelled import read_labelled
from polyseme.data.annotations.questions import read_questions
from polyseme.data.annotations.senses import read_first_senses, read_senses
from polyseme.data.annotations.tagged import TaggedFile, read_tagged
from polyseme.data.annotations.trees import read_trees
from polyseme.data.options import ReadOptions
from polyseme.data.outputs import choose_writer
from polyseme.data.outputs.embedded import EmbeddedSentence, TokenizedSentence
from polyseme.data.outputs.reading import read_record, read_vectors
from polyseme.data.tables import Hints, open_table
from polyseme.data.tables.chunks import read_chunks
from polyseme.data.texts.source import Source
from polyseme.data.texts.word_list import read_word_list
from polyseme.data.texts.word_vectors import read_word_vectors
from polyseme.data.vectors import VectorFile
from polyseme.files import TextFile
from support import MARKERS, REFERENCE, random_checkpoint
from support.foreign import as_variables, random_softmax, read_datasets, write_bundle
from support.span_data import as_documents, as_propbank, as_squad, paragraphs, sentences, stories
from support.tables import plants
from support.task_data import as_jsonl

TARGETS = {}

_CNN = CnnConfig(character_dim=1, filters=((2, 3),), n_highways=1, max_characters=6)


def target(*damaged):
    """`damaged` are patterns for the files to damage. A reader is given the one chosen."""

    def register(write):
        def prepare():
            readers = write()
            return sorted(path for pattern in damaged for path in Path().glob(pattern)), readers

        TARGETS[write.__name__] = prepare

    return register


def _write(**files):
    for name, text in files.items():
        Path(name.replace("_", ".")).write_text(text, "utf-8")


def _small(**more):
    return random_checkpoint(cell_dim=3, projection_dim=2, n_layers=1, cnn=_CNN, **more)


def _write_small():
    write_hdf5(_small(), *map(Path, ("weights.hdf5", "options.json", "vocab.txt")))


def _read_model(path):
    with open_checkpoint(path) as checkpoint:
        checkpoint.speller()(["a", "好"])
        return fingerprint(checkpoint), dict(checkpoint.tensors)


def _read_folder(_):
    return _read_model(".")


def _tasks(read, **options):
    def run(path, needs_label):
        return list(read(path, ReadOptions(), needs_label=needs_label, **options))

    return [partial(run, needs_label=True), partial(run, needs_label=False)]


def _passages(path):
    return list(Source(path, ReadOptions()))


def _tags(path):
    return list(TaggedFile(path, ReadOptions()))


def _chunks(path, **options):
    with open_table(path, ReadOptions(**options), Hints(usual=["kind"]), may_be_text=True) as table:
        chunks = read_chunks(table, decimal=None)
        return [c.categories(at, c.values(at)) for c in chunks for at in range(table.width)]


@target("weights.hdf5")
def model_hdf5():
    _write_small()
    return [_read_folder]


@target("model.safetensors")
def model_safetensors():
    checkpoint = _small(word_dim=2, alphabet="ab", vocabulary=MARKERS)
    write_checkpoint(checkpoint, Path("model.safetensors"))
    return [_read_folder]


@target("*.index", "vocab.txt", "checkpoint")
def model_tensorflow():
    _write_small()
    variables = as_variables(read_datasets("weights.hdf5") | random_softmax(3, 2))
    Path("weights.hdf5").unlink()
    write_bundle("model.ckpt-1", variables, snappy=True)
    write_bundle("model.ckpt-2", variables)
    _write(vocab_txt="\n".join(MARKERS), checkpoint='model_checkpoint_path: "model.ckpt-1"')

    def read(path):
        with mock.patch.object(tf_bundle, "_checksum", return_value=mock.ANY):  # to get further
            return _read_model(path if path.suffix == ".index" else ".")

    return [read]


@target("*.th")
def model_torch():
    import torch

    _write_small()
    state = {key: torch.tensor(values) for key, values in state_from_checkpoint(_small()).items()}
    torch.save(state, "new.th")
    torch.save(state, "old.th", _use_new_zipfile_serialization=False)
    return [_read_model]


@target("packed.*")
def model_archives():
    Path("model").mkdir()
    write_checkpoint(_small(), Path("model/model.safetensors"))
    for kind in ("zip", "tar", "gztar", "bztar", "xztar"):
        shutil.make_archive("packed", kind, ".", "model")
    return [_read_model]


@target("options.json")
def options_bilm_tf():
    _write_small()
    return [_read_folder]


@target("config.json", "configs/*", "*.dic")
def options_many_langs():
    shutil.copytree(REFERENCE / "elmoformanylangs" / "word-char", ".", dirs_exist_ok=True)
    config = Path("configs/tiny.json")
    config.write_text(json.dumps(json.loads(config.read_text())))
    return [_read_folder]


@target("*")
def conll_entities():
    rows = (
        "-DOCSTART- -X- O\n\nAda NNP B-PER\nKing NNP I-PER\nsings VBZ O\n\n# NN O\nOslo NNP S-LOC\n"
    )
    _write(a_conll=rows, b_txt=rows.replace(" ", "\t"), c="1 Ada ada B-PER\n2 sang sing O\n")
    return [*_tasks(read_entities), *_tasks(read_tagged), _tags]


@target("*")
def annotation_exports():
    span = {"start": 0, "end": 3, "text": "Ada", "labels": ["PER"]}
    results = [{"from_name": "a", "value": span}, {"value": {"choices": ["good"]}}]
    task = {"id": 1, "data": {"text": "Ada \U0001f389"}, "annotations": [{"result": results}]}
    row = {"text": "Ada", "spans": [[0, 3, "PER"]], "accept": ["good"], "answer": "accept"}
    early = {"data": "Ada", "annotations": [{"label": 1, "start_offset": 0, "end_offset": 3}]}
    minimal = {"text": "Ada", "ner": [span], "label": "bad", "annotator": 1, "annotation_id": 1}
    _write(a_json=json.dumps([task]), b_jsonl=as_jsonl([row, early, minimal]))
    return [*_tasks(read_entities), *_tasks(read_labelled, n_texts=1)]


@target("*.ann", "*.tsv", "*.csv")
def annotation_spans():
    _write(
        a_txt="Ada\nKing sings",
        a_ann="T1\tPER 0 3;4 8\tAda King\nT2\tX 0 1;9 14\tA sings\n",
        b_tsv="#FORMAT=WebAnno TSV 3.3\n#T_SP=a.Span|label\n\n1-1\t0-3\tAda\tPER[1]|X\n",
        c_csv="sentence,word,tag\n1,Ada,B-PER\n1,sings,O\n2,Hi,O\n",
    )
    return _tasks(read_entities)


@target("*")
def conll_u():
    word = "\t_\tNOUN" + "\t_" * 6 + "\n"
    rows = f"# sent_id = a\n1-2\tcan't{word}1\tca{word}2\tn't{word}2.1\tgo{word}\n1\tYes{word}"
    _write(a_conllu=rows, b=rows)
    return [_passages, _tags]


@target("*")
def conll_frames():
    wide = as_propbank(sentences(3), ("NN", "(TOP*)", "-", "-", "-", "Ann", "(PERSON)"), ("(1)",))
    _write(a_conll=as_propbank(sentences(3), ()), b=wide.replace("  ", "\t"))
    return _tasks(read_frames)


@target("*")
def conll_coreference():
    def rewrite(path):
        records = read_documents(path, ReadOptions(), needs_label=True)
        return [as_columns(record.target) for record in records]

    _write(a_conll=as_documents(stories(2)), b=as_documents(stories(1), "").replace("NN", "_"))
    return [*_tasks(read_documents), rewrite]


@target("*")
def trees():
    _write(a="(3 (2 It) (4 (3 works) (2 -LRB-)))\n(1 (0 a\\/b) (2 .))\n")
    return [lambda path: list(read_trees(TextFile(path), "a"))]


@target("*")
def fasta():
    records = "; old\n>sp|P1|A first\nMKVLA\nAGI*\n\n>sp|P2|B\nmst-n\n"
    _write(a_fasta=records, b_fa=records[6:])
    by_field = ReadOptions(format="fasta", id_field=1)
    return [_passages, lambda path: list(Source(path, by_field)), lambda _: _passages(".")]


def _table():
    return plants(4).assign(text=["a, b", 'say "c"', "d\ne", "f"])


@target("*")
def table_delimited():
    table = _table()
    _write(a_csv=table.to_csv(index=False), b_tsv=table.to_csv(sep="\t"))
    _write(c_csv="Plants\n\n" + table.to_csv(sep=";", decimal=",", index=False))
    return [_chunks, _passages, *_tasks(read_labelled, n_texts=1)]


@target("*")
def table_headless():
    table = _table().drop(columns="text")
    _write(a_csv=table.to_csv(index=False, header=False), b=table.to_csv(sep="\t", header=False))
    return [_chunks, *_tasks(read_labelled, n_texts=2)]


@target("*")
def table_typed():
    table = _table()
    table.to_excel("a.xlsx", index=False)
    table.to_parquet("a.parquet")
    table.to_json("a.jsonl", orient="records", lines=True)
    return [_chunks, _passages, *_tasks(read_labelled, n_texts=1)]


@target("*")
def table_workbook():
    book = openpyxl.Workbook()
    for row in ["kind", "size"], ["", "cm"], ["a", 1], [None, "=1+1"], ["b", "#REF!"]:
        book.active.append(row)
    book.active.merge_cells("A3:A4")
    book.save("a.xlsx")
    return [_chunks]


@target("*")
def table_headers():
    rows = "".join(f"{n},{n % 2},{'ab'[n % 2]}\n" for n in range(8))
    _write(a_csv=f"Plants\nid,size,kind\n,cm,Response\n{rows}", b="__label__a x\n__label__b y z\n")
    return [_chunks, *(partial(_chunks, skip_rows=n) for n in (0, 2, 50))]


@target("*")
def wrapped_prose():
    _write(a_txt=textwrap.fill("It was a long day. " * 9, 50) + "\n\n  And then it rained.\n")
    return [lambda path: list(Source(path, ReadOptions(), finds_paragraphs=True))]


@target("*")
def json_questions():
    flat = [{"context": own["context"], **qa} for own in paragraphs(1) for qa in own["qas"]]
    flat[0]["answers"] = {"text": ["Mary"], "answer_start": [0]}
    _write(a_json=as_squad(paragraphs(1)), b_jsonl=as_jsonl(flat))
    _write(c_csv="id,context,question,answer,answer_start\n1,Ada sings.,Who?,Ada,0\n")
    return _tasks(read_questions)


@target("*")
def json_lines():
    entities = [{"start": 0, "end": 3, "label": "PER"}, [7, 11, "LOC"]]
    rows = [{"id": 1, "text": "Ada in Oslo", "entities": entities}]
    _write(a_jsonl=as_jsonl([*rows, {"tokens": ["Ada", "sings"], "tags": ["B-PER", "O"]}]))
    return [_passages, *_tasks(read_entities), *_tasks(read_tagged)]


@target("*")
def vectors_shards():
    shutil.copytree(REFERENCE / "vectors-v1.shards", ".", dirs_exist_ok=True)
    return [lambda _: list(read_vectors("."))]


@target("*")
def vectors_files():
    rows = [
        EmbeddedSentence(TokenizedSentence(["a"], [(0, 1)], 1, name), np.ones(2, "f4"))
        for name in "ab"
    ]
    record = read_record(REFERENCE / "outputs-v2/vectors.npy")
    for path in map(Path, ("a.npy", "a.npz", "a.jsonl", "a.h5", "a.parquet")):
        choose_writer(path, pooled=True, inputs=(), overwrite=False)(path, rows, lambda: record)
    return [lambda path: VectorFile("a.npy" if path.suffix == ".json" else path).digest()]


@target("*")
def words():
    _write(a="2 2\nthe 0.5 -1\ncafé 1e-2 3\n", b="a 1 2 3\n. . 4 5 6\n")
    return [partial(read_word_vectors, wanted=["a"], n_others=1, key=str.lower), read_word_list]


@target("*")
def senses():
    word = '<wf>``</wf><instance id="t0" lemma="bank" pos="NOUN">banks</instance>'
    _write(
        a_data_xml=f'<corpus>\n<text id="s.d0">\n<sentence>\n{word}\n</sentence></text></corpus>'
    )
    _write(a_gold_key_txt="t0 bank%1:14:00::\n", index="bank%1:14:00:: 08420278 2 20\n")
    return [lambda _: (read_senses("a.data.xml"), read_first_senses("index"))]
