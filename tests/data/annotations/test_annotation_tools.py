"""Labelled files as annotation tools and shared tasks write them."""

import json
import warnings
from pathlib import Path

import pandas as pd
import pytest
from support.task_data import as_jsonl

from polyseme import DataError, UsageError
from polyseme.data.annotations.tagged import TaggedFile
from polyseme.data.options import ReadOptions
from polyseme.metrics.answers import answer_scores
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.datasets import read_examples
from polyseme.tasks.training.data import TrainingData

TEXTS = "Orla Venn waved", "It rained"
ENTITIES = [[("Orla Venn", "PER")], []]
SPAN = {"start": 0, "end": 9, "text": "Orla Venn", "labels": ["PER"]}
WEBANNO = (
    "#FORMAT=WebAnno TSV 3.3\n"
    "#T_SP=de.tudarmstadt.ukp.dkpro.core.api.lexmorph.type.pos.POS|PosValue\n"
    "#T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|identifier|value\n\n\n"
    "#Text=Orla Venn waved\n1-1\t0-4\tOrla\tNNP\t*[1]\tPER[1]\t\n"
    "1-2\t5-9\tVenn\tNNP\t*[1]\tPER[1]\t\n1-3\t10-15\twaved\tVBD\t_\t_\t\n\n"
    "#Text=It rained\n2-1\t16-18\tIt\tPRP\t_\t_\t\n2-2\t19-25\trained\tVBD\t_\t_\t\n"
)


def read(task, name, content=None, *, needs_label=True, **options):
    """The examples, and all the warnings as one string."""
    if content is not None:
        Path(name).write_text(content, "utf-8", newline="")
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = list(read_examples(TASKS[task], name, ReadOptions(**options), "words", needs_label))
    return found, " ".join(str(warning.message) for warning in caught)


def entities(name, content=None, **options):
    examples, said = read("ner", name, content, **options)
    return [[(e.texts[0].source[a:b], label) for a, b, label in e.target] for e in examples], said


def studio(text, *results, **annotation):
    found = [{"from_name": "mine", "value": value} for value in results]
    return {"id": 1, "data": {"body": text}, "annotations": [{"result": found, **annotation}]}


def minimal(text, **fields):
    return {"text": text, "id": 1, **fields, "annotator": 1, "annotation_id": 2, "lead_time": 0.5}


STUDIO = [studio(TEXTS[0], SPAN), studio(TEXTS[1])]
OFFSETS = {"start_offset": 0, "end_offset": 9}
ENTITY_FILES = {
    "studio.json": json.dumps(STUDIO),
    "studio-indented": json.dumps(STUDIO, indent=2),
    "studio-min.json": json.dumps([minimal(TEXTS[0], ner=[SPAN]), minimal(TEXTS[1])]),
    "studio-min.jsonl": as_jsonl(
        [{"text": TEXTS[0], "label": [SPAN]}, {"text": TEXTS[1], "label": []}]
    ),
    "studio.csv": pd.DataFrame(
        [minimal(TEXTS[0], label=json.dumps([SPAN])), minimal(TEXTS[1])]
    ).to_csv(index=False),
    "doccano.jsonl": as_jsonl(
        [{"data": TEXTS[0], "label": [[0, 9, "PER"]]}, {"data": TEXTS[1], "label": []}]
    ),
    "doccano-relations.jsonl": as_jsonl(
        {"text": text, "entities": own, "relations": []}
        for text, own in zip(TEXTS, [[{"id": 1, "label": "PER", **OFFSETS}], []], strict=True)
    ),
    "prodigy.jsonl": as_jsonl(
        [
            {
                "text": TEXTS[0],
                "tokens": [{"text": "Orla"}],
                "spans": [{"start": 0, "end": 9, "label": "PER"}],
                "answer": "accept",
            },
            {"text": TEXTS[1], "answer": "accept"},
        ]
    ),
    "webanno.tsv": WEBANNO,
    "bmes.conll": "Orla B-PER\nVenn E-PER\nwaved O\n\nIt O\nrained O\n",
    "blank-tab.conll": "Orla\tB-PER\nVenn\tI-PER\n \tO\nwaved\tO\n\nIt\tO\nrained\tO\n",
    "blank-space.conll": "Orla B-PER\n  I-PER\nVenn I-PER\nwaved O\n\nIt O\nrained O\n",
    "comments.conll": "# a note\nOrla B-PER\nVenn I-PER\nwaved O\n\n#second\nIt O\nrained O\n",
    "germeval.tsv": (
        "#\tnewsletter\t[2020]\n1\tOrla\tB-PER\tO\n2\tVenn\tI-PER\tO\n3\twaved\tO\tO\n\n"
        "#\tnewsletter\t[2021]\n1\tIt\tO\tO\n2\trained\tO\tO\n"
    ),
    "header.tsv": (
        "WORD\tENTITY\tNOTE\nOrla\tB-PER\t_\nVenn\tI-PER\t_\nwaved\tO\t_\n\nIt\tO\t_\n"
        "rained\tO\t_\n"
    ),
    "word-a-row.csv": (
        "Sentence #,Word,Tag\nS1,Orla,B-PER\n,Venn,I-PER\n,waved,O\nS2,It,O\n,rained,O\n"
    ),
    "reordered.csv": (
        "tag,word,Sentence Id\nB-PER,Orla,1\nI-PER,Venn,1\nO,waved,1\nO,It,2\nO,rained,2\n"
    ),
    "tags-first.bio": "B-PER\tOrla\nI-PER\tVenn\nO\twaved\n\nO\tIt\nO\trained\n",
    "ontonotes.gold_conll": "".join(
        f"doc 0 {at} {word} NN * - - - A {cell} (ARG0*) -\n" + "\n" * (word == "waved")
        for at, word, cell in [
            (0, "Orla", "(PER*"),
            (1, "Venn", "*)"),
            (2, "waved", "*"),
            (0, "It", "*"),
            (1, "rained", "*"),
        ]
    ),
}


@pytest.mark.parametrize("name", ENTITY_FILES)
def test_every_tools_entities_are_the_same(name):
    assert entities(name, ENTITY_FILES[name])[0] == ENTITIES
    assert tuple(e.texts[0].source for e in read("ner", name)[0]) == TEXTS


@pytest.mark.parametrize("name", ["studio.json", "doccano.jsonl", "webanno.tsv", "studio.csv"])
def test_an_export_can_be_predicted(name):
    examples, _ = read("ner", name, ENTITY_FILES[name], needs_label=False)
    assert tuple(example.texts[0].source for example in examples) == TEXTS


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("germeval.tsv", "2"),
        ("header.tsv", "1"),
        ("header.tsv", "entity"),
        ("studio.json", "mine"),
        ("webanno.tsv", "value"),
    ],
)
def test_the_labels_can_be_named(name, target):
    assert entities(name, ENTITY_FILES[name], target=target) == (ENTITIES, "")


def test_a_label_may_have_spaces_and_a_word_may_be_a_hashtag():
    content = (
        "-DOCSTART- -X- O\nOrla -X- _ B-Given name\n\n#tbt -X- _ O\n# -X- _ O\n"
        "Al -X- _ U-Given name\n"
    )
    assert entities("in", content)[0] == [[("Orla", "Given name")], [("Al", "Given name")]]
    assert read("ner", "in")[0][1].texts[0].source == "#tbt # Al"


def test_bmes_has_a_middle():
    assert entities("in", "王 B-PER\n小 M-PER\n河 E-PER\n来 O\n李 S-PER\n")[0] == [
        [("王 小 河", "PER"), ("李", "PER")]
    ]


def test_parts_of_speech_are_sent_to_the_right_task():
    with pytest.raises(DataError, match=r"'NOUN' is not an entity tag.*the task `tag`"):
        entities("in.conllu", "1\tRain\train\tNOUN\tNN\t_\t0\troot\t_\t_\n", target="upos")


def test_webannos_stacked_spans_and_custom_layers():
    header = "#FORMAT=WebAnno TSV 3.2\n#T_SP=webanno.custom.Span|label"
    rows = (
        "1-1\t0-2\tSt\tORG\\_X[1]|PER[2]{0}\n1-2\t3-6\tAnn\tORG\\_X[1]{0}\n"
        "1-3\t7-9\tAl\tPER{0}\n1-4\t10-12\tBo\tPER{0}\n"
    )
    found, said = entities("in.tsv", f"{header}\n\n{rows.format('')}")
    assert found == [[("St Ann", "ORG_X"), ("Al", "PER"), ("Bo", "PER")]]
    assert "overlaps a longer one" in said
    with pytest.raises(UsageError, match=r"Span.label, Span.note"):
        entities("in.tsv", f"{header}|note\n\n" + rows.format("\t_"))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_brat_as_a_file_or_a_folder(line_end):
    Path("set").mkdir()
    text = f"Orla{line_end}Venn waved.{line_end}Tomas left."
    Path("set/a.txt").write_text(text, newline="")
    venn, tomas = text.index("Venn"), text.index("Tomas")
    content = (
        f"T1\tPER 0 4;{venn} {venn + 4}\tOrla Venn\nT2\tPER {tomas} {tomas + 5}\tTomas\n"
        "R1\tKnows Arg1:T1 Arg2:T2\n#1\tAnnotatorNotes T1\tsure\n"
    )
    expected = [(f"Orla{line_end}Venn", "PER"), ("Tomas", "PER")]
    assert entities("set/a.ann", content)[0] == [expected]
    Path("set/b.ann").touch()
    with pytest.raises(DataError, match=r"b.txt"):
        entities("set")
    Path("set/b.txt").write_text("It rained.")
    assert entities("set")[0] == [expected, []]


def test_rows_that_annotators_refused_are_left_out_and_counted():
    spans = {"text": TEXTS[0], "spans": [[0, 9, "PER"]]}
    rows = [spans | {"answer": answer} for answer in ("accept", "reject", "ignore")]
    found, said = entities("in.jsonl", as_jsonl(rows))
    assert found == ENTITIES[:1]
    assert "in.jsonl:2: the annotator rejected or ignored this row" in said
    assert "(2 in this file)" in said
    assert len(read("ner", "in.jsonl", needs_label=False)[0]) == 3
    tasks = [*STUDIO, studio("Skip", was_cancelled=True), studio("Later") | {"annotations": []}]
    found, said = entities("in.json", json.dumps(tasks))
    assert found == ENTITIES
    assert "item 3: the annotator skipped" in said
    assert "item 4: this row has no label" in said


@pytest.mark.parametrize(
    ("rows", "names", "message"),
    [
        (
            {"🎉🎉 Orla Venn won the quiz": (5, 14), "🎉🎉🎉 we met Ines": (14, 18)},
            ["Orla Venn", "Ines"],
            "count UTF-16",
        ),
        (
            {"🎉🎉🎉🎉 Ian won the quiz": (9, 12), "Orla won": (0, 4)},
            ["Ian", "Orla"],
            "count UTF-16",
        ),
        ({"🎉🎉🎉🎉 Ian Lee won": (9, 12)}, ["Lee"], "could count characters or UTF-16"),
        ({"🎉🎉 Orla Venn won": (3, 12), "Ines 🎉": (0, 4)}, ["Orla Venn", "Ines"], None),
    ],
)
def test_utf_16_offsets_are_recognised(rows, names, message):
    content = as_jsonl({"text": text, "label": [[*ends, "PER"]]} for text, ends in rows.items())
    found, said = entities("in.jsonl", content)
    assert [name for ((name, _),) in found] == names
    assert message in said if message else not said


def test_a_span_that_was_rejected_is_not_learnt():
    span = {"start": 0, "end": 2, "label": "PER", "answer": "reject"}
    assert entities("in", as_jsonl([{"text": "It", "spans": [span], "answer": "accept"}]))[0] == [
        []
    ]


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_table_with_a_word_in_each_row_is_predicted_by_sentences(delimiter):
    name = "in.csv" if delimiter == "," else "in.tsv"
    content = ENTITY_FILES["word-a-row.csv"].replace(",", delimiter)
    assert entities(name, content)[0] == ENTITIES
    for task in "ner", "tag":
        assert tuple(e.texts[0].source for e in read(task, name, needs_label=False)[0]) == TEXTS


def test_a_doubled_carriage_return_splits_no_entity():
    assert entities("in", ENTITY_FILES["bmes.conll"].replace("\n", "\r\r\n"))[0] == ENTITIES


def test_a_stray_quotation_mark_swallows_no_row():
    texts = ["She left.", '"I came home.', "Nobody was in.", 'So I left."', "He nodded."]
    content = "text\tlabel\n" + "".join(f"{text}\t{n % 2}\n" for n, text in enumerate(texts))
    assert [e.texts[0].source for e in read("sentiment", "in.tsv", content)[0]] == texts


def test_a_span_of_only_a_space_is_skipped():
    found, said = entities(
        "in", as_jsonl([{"text": TEXTS[0], "label": [[0, 10, "PER"], [9, 10, "X"]]}])
    )
    assert found == ENTITIES[:1]
    assert "only spaces" in said


LABELS = [("Lovely soup", "good"), ("Cold soup", "bad")]
CLASS_FILES = {
    "studio.json": json.dumps(
        [*(studio(t, {"choices": [own]}) for t, own in LABELS), studio("None")]
    ),
    "studio-min.json": json.dumps(
        [*(minimal(t, sentiment=own) for t, own in LABELS), minimal("None")], indent=1
    ),
    "doccano.jsonl": as_jsonl(
        [
            *({"id": 1, "text": t, "label": [own], "Comments": []} for t, own in LABELS),
            {"text": "None", "label": []},
        ]
    ),
    "doccano.json": json.dumps(
        [
            *({"data": t, "label": [own]} for t, own in LABELS),
            {"data": "Both", "label": ["good", "bad"]},
        ]
    ),
    "prodigy.jsonl": as_jsonl(
        [
            *({"text": t, "accept": [own], "answer": "accept"} for t, own in LABELS),
            {"text": "No", "accept": ["bad"], "answer": "reject"},
        ]
    ),
    "prodigy-binary.jsonl": as_jsonl(
        [
            *({"text": t, "label": own, "answer": "accept"} for t, own in LABELS),
            {"text": "No", "label": "bad", "answer": "ignore"},
        ]
    ),
    "blank.csv": "text,label\nLovely soup,good\nNot yet, \nCold soup,bad\n",
}


@pytest.mark.parametrize("name", CLASS_FILES)
def test_every_tools_classes_are_the_same_and_one_row_is_left_out(name):
    examples, said = read("sentiment", name, CLASS_FILES[name])
    assert [(example.texts[0].source, example.target) for example in examples] == LABELS
    assert "left out (1 in this file)" in said
    assert len(read("sentiment", name, needs_label=False)[0]) == 3


def test_fasttexts_lines():
    examples, _ = read("sentiment", "in.txt", "".join(f"__label__{own} {t}\n" for t, own in LABELS))
    assert [(example.texts[0].source, example.target) for example in examples] == LABELS


@pytest.mark.parametrize(("labels", "n_kept"), [(["yes", "no", "-"], 2), (["+", "-", "-"], 3)])
def test_undecided_pairs_are_left_out_unless_the_labels_are_signs(labels, n_kept):
    rows = ({"sentence1": "a", "sentence2": "b", "label": label} for label in labels)
    assert [e.target for e in read("entailment", "in.jsonl", as_jsonl(rows))[0]] == labels[:n_kept]


@pytest.mark.parametrize(
    ("task", "content", "phrases"),
    [
        (
            "sentiment",
            "text,label\nFine.,positive\nLoved it.,Positive\nDull.,1\nBad.,1.0\nTotal,4\n",
            ["'Positive' (in:3) and 'positive' (in:2)", "'1' (in:4) and '1.0'", "'4' for 'Total'"],
        ),
        ("ner", "Orla B-PER\nVenn I-per\nwaved O\n", ["'PER' (in:1) and 'per' (in:2)"]),
        ("srl", "A (ARG0*)\nb (V*)\nc (Arg0*)\n", ["'ARG0' (in:1) and 'Arg0'"]),
    ],
    ids=["sentiment", "ner", "srl"],
)
def test_labels_that_look_like_slips_are_named(task, content, phrases):
    Path("in").write_text(content)
    with warnings.catch_warnings(record=True, action="always") as caught:
        TrainingData.read(task, ["in"], [], ReadOptions(), "words")
    for phrase in phrases:
        assert any(phrase in str(warning.message) for warning in caught)


def test_treebank_escapes_are_undone_in_every_reader():
    words = "She", "left", "-LRB-", "/."
    cells = "(PER) (ARG0*) (0)", "* (V*) -", "* * -", "* * -"
    rows = (f"bc/x 0 {at} {words[at]} NN * - - - A {cells[at]}\n" for at in range(4))
    Path("in.conll").write_text(
        f"#begin document (bc/x); part 000\n{''.join(rows)}\n#end document\n"
    )
    for task in "ner", "tag", "srl", "coref":
        assert read(task, "in.conll")[0][0].texts[0].words == ("She", "left", "(", ".")
    assert next(iter(TaggedFile("in.conll", ReadOptions()))).words == ["She", "left", "(", "."]


def test_answers_in_unspaced_scripts_are_scored_by_characters():
    assert answer_scores(["南山图书馆旁边"], "南山图书馆") == (0, pytest.approx(10 / 12))
    assert answer_scores(["河西体育场。"], "河西体育场") == (1, 1)
    assert answer_scores(["1990年 NBA"], "1990") == (0, pytest.approx(2 / 4))
