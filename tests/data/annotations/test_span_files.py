"""The readers and scorers of questions, semantic roles and coreference."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import shared
from support.span_data import as_documents, as_propbank, as_squad, paragraphs, sentences, stories
from support.task_data import as_jsonl

from polyseme import DataError, PolysemeWarning
from polyseme.data.annotations.coreference import as_columns
from polyseme.data.annotations.frames import OWN_LABELS
from polyseme.data.options import ReadOptions
from polyseme.metrics.answers import answer_scores
from polyseme.metrics.clusters import METRICS, cluster_scores
from polyseme.tasks.catalogue import TASKS


def read(task, name, content=None, *, needs_label=True, **options):
    if content is not None:
        Path(name).write_text(content, "utf-8")
    return list(TASKS[task].read(name, ReadOptions(**options), needs_label=needs_label))


def contents(records):
    return [record[:2] for record in records]


def test_answers_are_scored_as_by_hand():
    assert answer_scores(["The Eiffel Tower", "Paris"], "eiffel  tower!") == (1, 1)
    assert answer_scores(["New York City", "York"], "in New York") == (0, pytest.approx(2 / 3))
    assert answer_scores(["an ant"], "ant ant") == (0, pytest.approx(2 / 3))
    assert (answer_scores([], "Paris"), answer_scores([], "")) == ((0, 0), (1, 1))


def test_berts_answers_get_their_published_scores():
    records = read("qa", shared("data/squad/dev-v1.1.json.gz"))
    path = shared("data/squad/dev-predictions-bert-ensemble.json.gz")
    answers = json.loads(gzip.decompress(path.read_bytes()))
    scores = TASKS["qa"].score(records, [{"answer": answers[record.id]} for record in records])
    assert [round(100 * scores[key], 3) for key in ("exact_match", "f1")] == [86.206, 92.196]
    assert (len(records), len({record.texts[0] for record in records})) == (10_570, 2_067)


def test_clusters_are_scored_as_in_pradhan_et_als_example():
    scores = cluster_scores([(["abc", "defg"], ["ab", "cd", "fghi"])])
    found = [(own["recall"], own["precision"]) for own in scores.values()]
    np.testing.assert_allclose(found, [(0.4, 0.4), (35 / 84, 0.5), (0.65, 1.3 / 3)])
    assert not any(own["f1"] for own in cluster_scores([(["ab"], []), ([], ["ab"])]).values())


def test_the_reference_scorers_cases():
    folder, n_checked = shared("data/coref_scorer_cases"), 0
    for case in json.loads((folder / "expected.json").read_bytes()):
        both = (read("coref", folder / case[side]) for side in ("key", "response"))
        scores = cluster_scores(
            (k.target.clusters, r.target.clusters) for k, r in zip(*both, strict=True)
        )
        for metric in METRICS.keys() & case["expected"].keys():
            assert scores[metric] == pytest.approx(case["expected"][metric], abs=2e-4), case["id"]
            n_checked += 1
    assert n_checked == 28 + 16 + 10


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.slow
def test_squads_training_counts():
    records = read("qa", shared("data/squad/train-v1.1.json.gz"))
    assert len(records) == 87_599
    assert len({record.where.partition(".qas")[0] for record in records}) == 18_896
    assert all(r.texts[0][slice(*r.target.span)] == r.target.texts[0].strip() for r in records)


@pytest.mark.parametrize(
    ("split", "counts"),
    [
        slow("train", (12_543, 40_486, 81_396)),
        ("dev", (1_974, 4_977, 9_580)),
        slow("test", (2_062, 4_799, 9_329)),
    ],
)
def test_propbanks_counts(split, counts):
    records = read("srl", shared(f"data/propbank_ewt/{split}.gold_conll.gz"))
    frames = [frame for record in records for frame in record.target]
    n_arguments = sum(span.label not in OWN_LABELS for frame in frames for span in frame.spans)
    assert (len(records), len(frames), n_arguments) == counts


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        slow("litbank/train", (80, 169_456, 23_218)),
        ("litbank/dev", (10, 20_438, 3_053)),
        slow("litbank/test", (10, 20_638, 2_832)),
        slow("ontogum/train", (177, 177_410, 23_320, 5_311)),
        ("ontogum/dev", (30, 28_119, 3_818, 857)),
        slow("ontogum/test", (30, 28_397, 3_581, 858)),
    ],
)
def test_the_coreference_counts_and_that_what_is_written_reads_back(name, counts):
    records = read("coref", shared(f"data/{name}.conll.gz"))
    clusters = [cluster for record in records for cluster in record.target.clusters]
    n_tokens = sum(len(record.texts[0]) for record in records)
    assert (len(records), n_tokens, sum(map(len, clusters)), len(clusters))[: len(counts)] == counts
    again = read("coref", "again.conll", "".join(as_columns(record.target) for record in records))
    for first, second in zip(records, again, strict=True):
        assert (first.id, first.texts, first.target[1:]) == (
            second.id,
            second.texts,
            second.target[1:],
        )
        assert sorted(first.target.clusters) == sorted(second.target.clusters)


def test_questions_are_the_same_in_every_form():
    found = paragraphs(3)
    expected = contents(read("qa", "in.json", as_squad(found)))
    assert expected[1][0] == (context := found[0]["context"], "Where does she live?")
    assert (context[slice(*expected[1][1].span)],) == expected[1][1].texts
    flat = [{"context": own["context"], **qa} for own in found for qa in own["qas"]]
    in_columns = [
        row | {"answers": {key: [value] for key, value in row["answers"][0].items()}}
        for row in flat
    ]
    table = pd.DataFrame(flat).assign(answer=[row["answers"][0]["text"] for row in flat])
    table = table[["id", "question", "context", "answer"]]
    for name, content in {
        "indented": as_squad(found, indent=2),
        "paragraphs.json": json.dumps(found),
        "list.json": json.dumps(flat, indent=1),
        "lines.json": as_jsonl(flat),
        "lines-of-paragraphs.jsonl": as_jsonl(found),
        "columns.jsonl": as_jsonl(in_columns),
        "in.csv": table.to_csv(index=False),
    }.items():
        records = read("qa", name, content)
        assert contents(records) == expected, name
        assert [record.id for record in records] == list(table.id)
    renamed = table.rename(columns={"context": "p", "question": "q", "answer": "a"})
    lines = renamed.to_json(orient="records", lines=True)
    assert contents(read("qa", "in.jsonl", lines, text=("p", "q"), target="a")) == expected


@pytest.mark.parametrize(
    ("name", "content", "span"),
    [
        ("in.jsonl", {"answers": [{"text": "1900", "answer_start": 9.0}]}, (9, 13)),
        ("in.jsonl", {"answer": 1900, "answer_start": " 9", "is_impossible": "False"}, (9, 13)),
        ("in.jsonl", {"answers": [{"text": "1900", "answer_start": float("nan")}]}, (0, 4)),
        ("in.jsonl", [{"answer": "1900", "answer_start": "N/A"}], (0, 4)),
        ("in.csv", "context,question,answer,Answer_Start\n1900 and 1900,When?,1900,9\n", (9, 13)),
        ("in.csv", "context,question,answer,answer_start\n1900 and 1900,When?,1900,\n", (0, 4)),
    ],
)
def test_answers_that_have_been_through_a_table(name, content, span):
    asked = {"context": "1900 and 1900", "question": "When?"}
    if isinstance(content, list):
        content = json.dumps([asked | content[0]], indent=1)
    elif isinstance(content, dict):
        content = json.dumps(asked | content)
    assert [record.target for record in read("qa", name, content)] == [(("1900",), span)]


@pytest.mark.parametrize(
    ("change", "message", "span"),
    [
        ({"answers": [{"text": "Oslo", "answer_start": 14}]}, "isn't at its offset", (15, 19)),
        ({"answers": [{"text": "Oslo", "answer_start": -4}]}, "isn't at its offset", (0, 4)),
        ({"answers": [{"text": "Rome", "answer_start": 0}]}, "isn't in the paragraph", None),
        ({"answers": [], "is_impossible": True}, "has no answer", None),
    ],
)
def test_a_faulty_answer_is_placed_and_counted(change, message, span):
    qas = [{"id": name, "question": "Where?", **change} for name in ("first", "second")]
    with pytest.warns(PolysemeWarning, match=rf"qas\[0\] \(question first\).*{message}.*\(2 in"):
        records = read("qa", "in.json", as_squad([{"context": "Oslo, and then Oslo", "qas": qas}]))
    assert [record.target.span for record in records] == [span, span]


def test_roles_are_the_same_in_propbanks_columns_conll_2012s_and_bare_ones():
    found = sentences(6)
    expected = contents(read("srl", "in", as_propbank(found)))
    words, (first, second) = expected[1][0][0], expected[1][1]
    assert (words[first.predicate], words[second.predicate]) == ("saw", "sing")
    assert [span.label for span in first.spans] == ["ARG0", "V", "ARG1"]
    assert expected[2][1] == []
    wide = as_propbank(found, ("NN", "(TOP*)", "-", "-", "-", "Ann", "(PERSON)"), ("(1)",))
    plain = as_propbank(found, ("NN", "*", "-", "-", "-", "-", "*"), ("-",))
    tabbed = as_propbank(found).replace("  ", "\t")
    padded = [text.replace("  ", "\t").replace("\n", "\t\t\n") for text in (tabbed, wide)]
    for content in wide, plain, as_propbank(found, ()), tabbed, *padded:
        assert contents(read("srl", "in", content)) == expected
        assert contents(read("srl", "in", content, needs_label=False)) == expected
    unmarked = read("srl", "in.conll", as_propbank(found[2::3]), needs_label=False)
    assert [record.target for record in unmarked] == [None, None]
    assert read("srl", "in", "Stars * are * here\n", needs_label=False)[0].texts == (
        "Stars * are * here",
    )


def test_documents_are_the_same_with_empty_cells_and_without_headings():
    found = stories(3)
    expected = [(r.id, r.texts, r.target[:2]) for r in read("coref", "in", as_documents(found))]
    bare = "".join(line for line in as_documents(found).splitlines(True) if line[0] != "#")
    trimmed = as_documents(found, "").replace("NN", "_").replace("\t\n", "\n")
    for content in as_documents(found, ""), trimmed, bare, as_documents(found).replace("\t", "  "):
        assert [(r.id, r.texts, r.target[:2]) for r in read("coref", "in", content)] == expected
    assert [name for name, *_ in expected] == ["story0", "story1", "story2"]
    with pytest.warns(PolysemeWarning, match="no #end document"):
        read("coref", "in", as_documents(found).removesuffix("#end document\n"))


@pytest.mark.parametrize(
    ("task", "content", "message"),
    [
        (
            "srl",
            "Ada (ARG0*\nsings (V*)\n",
            r"in:1: the bracket \(ARG0 in column 1 is never closed",
        ),
        ("srl", "Ada *)\nsings (V*)\n", "in:1: column 1 closes a bracket that isn't open"),
        ("srl", "Ada (ARG0*)\nsings V\nwell *\n", "in:2: expected a cell such as"),
        ("srl", "Ada (ARG0*)\nsings (V*) *\nwell *\n", "in:2: this line has 3 columns"),
        ("coref", "Ada (1\nsings -\n\nShe (1)\n", r"in:1: the mention \(1 is never closed"),
        ("coref", "Ada (1)\nsings 2)\n", r"in:2: 2\) closes a mention that isn't open"),
        ("coref", "Ada (1)\nsings VBZ\n", "in:2: expected mentions such as"),
        ("coref", "Ada sings and she dances.\n", "in:1: expected mentions such as"),
        ("qa", '{"data": [{"paragraphs": [\n{"context": "a', "in:2: this isn't JSON.*cut short"),
        ("qa", '{"data": [],\n "version": 1 2}', "in:2: this isn't JSON.*at '2}'"),
        ("qa", '{"context": null}', "called 'context', found None"),
        ("qa", '{"context": "a", "question": "b", "answer": "a", "answer_start": 0.5}', "be 0.5"),
        (
            "qa",
            '{"data": [{"paragraphs": [{"qas": [{"question": "a"}]}]}]}',
            r"qas\[0\].*'context'",
        ),
        ("qa", '{"context": "a", "question": "b", "answers": [3]}', 'in:1: expected "answers"'),
        ("qa", '{"context": "a", "question": "b"}', 'in:1: expected "answers"'),
    ],
)
def test_a_fault_is_named_with_its_place(task, content, message):
    with pytest.raises(DataError, match=message):
        read(task, "in", content)
