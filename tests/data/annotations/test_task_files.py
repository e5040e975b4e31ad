"""The tasks' readers, and the parts whose answers can be worked out another way."""

import itertools
from pathlib import Path

import pytest
from support import shared
from support.task_data import as_conll, as_jsonl, entities, tags_in

from polyseme import DataError, PolysemeWarning
from polyseme.data.annotations.records import UNKNOWN_LAYOUT, Layout
from polyseme.data.options import ReadOptions
from polyseme.data.texts.word_vectors import read_word_vectors
from polyseme.metrics.spans import spans_of
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.datasets import hold_out, read_examples
from polyseme.tasks.training.data import TrainingData

ROWS = entities(8)
SPANS = [[(e["start"], e["end"], e["label"]) for e in row["entities"]] for row in ROWS]
TREES = "(3 (2 It) (4 (4 works) (2 -LRB-)))\n\n(1 (2 It) (0 8\u00a01\\/2))\n"


def read(task, name, content=None, *, needs_label=True, trained=UNKNOWN_LAYOUT, **options):
    if content is not None:
        Path(name).write_text(content, "utf-8")
    return list(
        read_examples(TASKS[task], name, ReadOptions(**options), "words", needs_label, trained)
    )


ENTITY_FILES = {
    **{scheme: as_conll(ROWS, scheme) for scheme in ("IOB1", "IOB2", "BIOUL", "BIOES")},
    "objects": as_jsonl(ROWS),
    "triples": as_jsonl({"text": r["text"], "label": s} for r, s in zip(ROWS, SPANS, strict=True)),
    "tags": as_jsonl({"tokens": row["text"].split(), "ner_tags": tags_in(row)} for row in ROWS),
}


@pytest.mark.parametrize("name", ENTITY_FILES)
def test_every_form_of_entities_gives_the_same_spans(name):
    examples = read("ner", name, ENTITY_FILES[name])
    assert [example.target for example in examples] == SPANS
    for found in examples, read("ner", name, needs_label=False):
        assert [example.texts[0].source for example in found] == [row["text"] for row in ROWS]


def test_iob1_tells_neighbours_apart():
    tags = ["I-PER", "B-PER", "I-PER", "I-LOC", "O", "I-LOC"]
    assert spans_of(tags) == [(0, 1, "PER"), (1, 3, "PER"), (3, 4, "LOC"), (5, 6, "LOC")]


def test_trees_are_scored_whole_and_teach_each_phrase_once():
    examples = read("sentiment", "trees.txt", TREES)
    assert [(e.target, e.where) for e in examples] == [("3", "trees.txt:1"), ("1", "trees.txt:3")]
    instances = {
        " ".join(e.texts[0].words): e.target
        for e in TASKS["sentiment"].training_instances(examples)
    }
    assert list(instances.items()) == [
        *(("It", "2"), ("works", "4"), ("(", "2"), ("works (", "4"), ("It works (", "3")),
        *(("8\u00a01/2", "0"), ("It 8\u00a01/2", "1")),
    ]


@pytest.mark.filterwarnings("ignore::polyseme.PolysemeWarning")
@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "label,hypothesis,premise\n007,It rests.,A cat sleeps.\n", {}),
        (
            "a.txt",
            "pair_ID\tsentence_A\tsentence_B\trelatedness_score\tentailment_judgment\n"
            "1\tA cat sleeps.\tIt rests.\t3.6\t007\n",
            {},
        ),
        (
            "a.jsonl",
            as_jsonl(
                {"gold_label": label, "sentence1": "A cat sleeps.", "sentence2": "It rests."}
                for label in ("-", "007")
            ),
            {},
        ),
        ("a.csv", "k;b;a\n007;It rests.;A cat sleeps.\n", {"text": ("a", "b"), "target": "k"}),
        (
            "a.csv",
            "k;b;a\n007;It rests.;A cat sleeps.\n",
            {"trained": Layout(text_names=["a", "b"], label_name="k")},
        ),
        ("a.tsv", "007\tA cat sleeps.\tIt rests.\n", {}),
    ],
)
def test_every_table_of_pairs_gives_the_same_example(name, content, options):
    (example,) = read("entailment", name, content, **options)
    assert [text.source for text in example.texts] == ["A cat sleeps.", "It rests."]
    assert example.target == "007"


TRAINED = Layout(
    text_names=["comment"], label_name="stars", text_places=[1], label_place=0, width=3
)


@pytest.mark.filterwarnings("ignore::polyseme.PolysemeWarning")
@pytest.mark.parametrize(
    ("task", "name", "content", "expected"),
    [
        ("ner", "a", "Angela rode the U-Bahn\n", ["Angela rode the U-Bahn"]),
        ("ner", "a", "So do I\nWe need B\n", ["So do I", "We need B"]),
        ("ner", "a", "New York\tB-LOC\nis\tO\n", ["New York is"]),
        ("ner", "a.conll", "Ada\nsings\n\nBob\n", ["Ada sings", "Bob"]),
        ("ner", "a", '{"text": "Ada.", "tokens": ["Ada", "."], "tags": ["O", "O"]}', ["Ada ."]),
        ("sentiment", "a", "(3 stars)\nStyle, class\n", ["(3 stars)", "Style, class"]),
        ("sentiment", "a", "Style, text, and wit\n", ["Style, text, and wit"]),
        ("sentiment", "a.csv", "good film\nbad film\n", ["good film", "bad film"]),
        ("sentiment", "a.csv", "text,label\ngood,\n,\nbad,\n", ["good", "", "bad"]),
        ("sentiment", "a.csv", "title,comment\na long title,ok\n", ["ok"]),
        ("sentiment", "a.csv", "text,id,n\nok,1,2\n", ["ok"]),
        ("sentiment", "a.csv", "5,ok,a long remark\n", ["ok"]),
        ("sentiment", "a.csv", "ok,a long remark\n", ["ok"]),
    ],
)
def test_what_is_read_for_predicting(task, name, content, expected):
    found = read(task, name, content, needs_label=False, trained=TRAINED)
    assert [example.texts[0].source for example in found] == expected


def test_dev_is_read_by_the_columns_that_were_guessed_for_training():
    Path("train.csv").write_text("comment,shop,stars\nvery good,a,5\nvery bad,b,1\nso good,c,5\n")
    Path("dev.csv").write_text("comment,shop,stars\ngood,1,5\nbad,5,1\n")
    with pytest.warns(PolysemeWarning, match="train.csv"):
        data = TrainingData.read("sentiment", ["train.csv"], ["dev.csv"], ReadOptions(), "words")
    assert {e.texts[0].source: e.target for e in data.dev} == {"good": "5", "bad": "1"}


def test_a_text_that_fills_the_file_is_not_held_out():
    rows = "ok,a\n" * 100 + "x,a\ny,b\nz,b\n"
    assert (
        len(hold_out(TASKS["sentiment"], read("sentiment", "a.csv", f"text,label\n{rows}"))[1]) == 2
    )


def test_holding_out_leaks_no_text_and_loses_no_label():
    rows = "".join(f"text {n % 50},{'rare' if n == 7 else n % 2}\n" for n in range(200))
    kept, held = hold_out(TASKS["sentiment"], read("sentiment", "a.csv", f"text,label\n{rows}"))
    assert (len(kept), len(held)) == (180, 20)
    assert {e.texts[0].words for e in kept}.isdisjoint(e.texts[0].words for e in held)
    assert "rare" in {example.target for example in kept}


def entity(**changes):
    return as_jsonl(
        [
            ROWS[3],
            {"text": "Ada sings", "entities": [{"start": 0, "end": 3, "label": "PER"} | changes]},
        ]
    )


@pytest.mark.parametrize(
    ("task", "name", "content", "phrases"),
    [
        ("ner", "bad", "Ada NN B-PER\nsings O\n. . O\n", ["bad:2", "2 columns"]),
        ("ner", "bad", "Ada B-PER\nsings VERB\n", ["bad:2", "'VERB' is not an entity tag"]),
        ("ner", "bad", "\n", ["bad is empty"]),
        ("ner", "bad", "It O\nrains O\n", ["no entities"]),
        ("ner", "bad", entity(end=30), ["bad:2", "0 to 30 don't fit"]),
        ("ner", "bad", entity(start=3), ["bad:2", "don't fit"]),
        ("ner", "bad", entity(start=1, text="Ada"), ["bad:2", "'da', not 'Ada'"]),
        ("ner", "bad", entity(label=None), ["bad:2", "expected an entity"]),
        ("ner", "bad", '{"tokens": ["a"], "tags": ["O", "O"]}', ["bad:1", "1 tokens and 2 tags"]),
        ("ner", "bad", '{"text": "a"}', ["bad:1", '"entities"']),
        ("sentiment", "bad", f"{TREES}(1 (2 It)\n", ["bad:4", "balanced"]),
        ("sentiment", "bad", f"{TREES}(1 It))\n", ["bad:4", "balanced"]),
        ("sentiment", "bad.csv", "", ["bad.csv is empty"]),
        ("sentiment", "bad.csv", "text,label\n", ["bad.csv is empty"]),
        ("sentiment", "bad.csv", "text,label\na,x\nb\nc,y\n", ["bad.csv:3", "only 1"]),
        ("sentiment", "bad.csv", "text,label\na,x\nb,x\n", ["only the label 'x'"]),
        ("entailment", "bad.csv", "premise,label\na,x\n", ["bad.csv:2", "two texts"]),
        (
            "sentiment",
            "bad",
            '{"text": "a", "label": 1}\n{"label": 2}',
            ["bad:2", "no field 'text'"],
        ),
        ("sentiment", "bad.csv", "text,body,label\n,a,x\n,b,y\n", ["empty text in every"]),
        ("parsing", "bad", "", ["ner, tag, sentiment"]),
    ],
    ids=itertools.count(),
)
def test_a_fault_in_the_data_is_named_before_training(command, task, name, content, phrases):
    Path(name).write_text(content, "utf-8")
    command("task", "train", task, "--train", name, "-o", "run", "--elmo", "none").assert_error(
        *phrases
    )
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("task", "train", "dev", "phrase"),
    [
        ("ner", as_conll(ROWS), "a X O\nb X B-ORG\n", "dev:2: the label 'ORG'"),
        ("sentiment", "text,label\na,x\nb,y\n", "text,label\na,x\nb,z\n", "dev:3: the label 'z'"),
    ],
    ids=["ner", "sentiment"],
)
def test_an_unknown_label_in_dev_is_named(command, task, train, dev, phrase):
    Path("train").write_text(train)
    Path("dev").write_text(dev)
    flags = "--train", "train", "--dev", "dev", "-o", "run", "--elmo", "none"
    command("task", "train", task, *flags).assert_error(phrase)


def test_word_vectors():
    Path("v").write_text("The 1 2\nthe 3 4\n. . . 5 6\nof 7 8\nrare 0 1\nwanted 9 9\n")
    found = read_word_vectors("v", {"wanted"}, n_others=2, key=str.lower)
    assert {w: v.tolist() for w, v in found.items()} == {
        "the": [1, 2],
        "of": [7, 8],
        "wanted": [9, 9],
    }
    for text in "a 1 2\nb 1\n", "a 1 2\nb 1 2 3\n", "a 1 2\nb nan 2\n", "2 2\nb 1 x\n":
        Path("v").write_text(text)
        with pytest.raises(DataError, match="v:2"):
            read_word_vectors("v", (), n_others=5, key=str)


@pytest.mark.filterwarnings("ignore:.*disputed")
@pytest.mark.parametrize(
    ("task", "name", "n_examples", "n_entities"),
    [
        ("ner", "conll2003/eng.testb.gz", 3453, 5648),
        ("ner", "wnut17/emerging.dev.conll", 1009, 836),
        ("sentiment", "sst5/dev.txt.gz", 1101, 0),
        ("entailment", "snli/snli_1.0_dev.jsonl.gz", 9842, 0),
        ("entailment", "sick/SICK_test_annotated.txt.gz", 4927, 0),
    ],
)
def test_the_public_sets_have_their_published_counts(task, name, n_examples, n_entities):
    examples = read(task, shared(f"data/{name}"))
    assert len(examples) == n_examples
    assert sum(len(e.target) for e in examples if task == "ner") == n_entities


def test_a_no_break_space_may_have_a_vector():
    Path("v.txt").write_text("\xa0 1 2\na 3 4\n", encoding="utf-8")
    found = read_word_vectors("v.txt", [], n_others=2, key=str)
    assert {word: row.tolist() for word, row in found.items()} == {"\xa0": [1, 2], "a": [3, 4]}
