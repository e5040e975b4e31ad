"""What is particular to the models of questions, semantic roles and coreference."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from support.span_data import as_documents, as_propbank, as_squad, paragraphs, sentences, stories
from support.task_data import main_field, write_task

from polyseme import Embedder, PolysemeWarning, tasks
from polyseme.data.annotations.records import Record
from polyseme.data.options import ReadOptions
from polyseme.metrics.spans import spans_of, tags_of
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.datasets import hold_out
from polyseme.tasks.common.example import ExampleTokenizer
from polyseme.tasks.coref import decoding
from polyseme.tasks.coref.decoding import _uncrossed
from polyseme.tasks.srl.decoding import best_paths


def test_an_answer_is_a_span_of_the_text_as_it_was_typed(learnt):
    model, context = learnt("qa")[1], "  Mary lives in New\u00a0 York.\nShe met Alan in 1901."
    found, nothing, anything = model.predict(
        [{"question": "Where does she live?", "context": context}, ("", "Who?"), (context, "")]
    )
    assert found["answer"] == context[found["start"] : found["end"]] == "New\u00a0 York"
    assert 0.5 < found["score"] <= 1
    assert (nothing["answer"], nothing["score"]) == ("", 0)
    assert anything["answer"]


def test_a_paragraph_is_embedded_once_however_many_questions_it_has(learnt, tiny, monkeypatch):
    model, embedded, embed = tasks.load(learnt("qa")[0]), [], Embedder.embed

    def record(self, some, **options):
        embedded.extend(some := list(some))
        return embed(self, some, **options)

    monkeypatch.setattr(Embedder, "embed", record)
    monkeypatch.setattr("polyseme.tasks.module.TorchRunner.batch_tokens", 40)
    model.predict((own["context"], f"Who {n}?") for n in range(12) for own in paragraphs(2))
    assert sum("met" in words for words in embedded) == 2
    embedded.clear()
    tasks.train("qa", train=write_task("qa")[0], output="run", elmo=tiny, max_steps=4, threads=1)
    assert sum("met" in words for words in embedded) == len(paragraphs())


def test_a_long_paragraph_is_read_in_windows_of_which_one_has_the_answer(learnt):
    Path("in.json").write_text(as_squad(paragraphs()))
    task, text = TASKS["qa"], " ".join(f"w{n}" for n in range(5000))
    target = next(task.read("in.json", ReadOptions(), needs_label=True)).target
    for first in 0, 287, 380, 4990:
        span = text.index(f"w{first} "), text.index(f" w{first + 9}")
        example = ExampleTokenizer("words")(
            Record((text, "Which?"), target._replace(span=span), "here")
        )
        ((texts, [(start, stop)], *_),) = task.training_instances([example])
        assert texts[0].words[start:stop] == tuple(text[slice(*span)].split())
    windows = [piece.texts[0].words for piece in task.pieces(example)]
    assert max(map(len, windows)) <= 384
    assert len(set(itertools.chain(*windows))) == 5000
    (found,) = learnt("qa")[1].predict([(text, "Who lives there?")])
    assert found["answer"] == text[found["start"] : found["end"]] != ""


def test_questions_that_training_skips_are_counted_and_stay_in_the_score(learnt, command):
    found = paragraphs()
    found[0]["qas"][0] |= {"answers": [], "is_impossible": True}
    found[1]["qas"][0]["answers"][0]["text"] = "nobody"
    Path("in.json").write_text(as_squad(found))
    outcome = command("task", "evaluate", learnt("qa")[0], "in.json", "--json")
    assert "q0-0): the question has no answer" in outcome.stderr
    assert "q1-0): the answer isn't in the paragraph" in outcome.stderr
    scores = json.loads(outcome.stdout)
    assert (scores["n_examples"], scores["exact_match"]) == (36, pytest.approx(34 / 36))
    answers = command("task", "predict", learnt("qa")[0], "in.json").records
    assert [answer["id"] for answer in answers] == [qa["id"] for own in found for qa in own["qas"]]


def test_a_paragraphs_questions_are_held_out_together():
    records = (Record((f"text {n // 4}", f"question {n}"), None, "") for n in range(100))
    train, dev = hold_out(TASKS["qa"], list(map(ExampleTokenizer("words"), records)))
    assert len(dev) == 8
    assert {e.texts[0].source for e in train}.isdisjoint(e.texts[0].source for e in dev)


def test_decoding_roles_agrees_with_brute_force():
    tags = ["O", *(f"{prefix}-{role}" for role in "VAB" for prefix in "BI")]
    scores = np.random.default_rng(0).normal(size=(6, 4, len(tags))).astype(np.float32)
    lengths, predicates = np.array([4, 1, 3, 4, 2, 4]), np.array([0, 0, 2, 3, 1, 1])
    for row, path in enumerate(best_paths(scores, lengths, predicates)):
        options = {}
        for option in itertools.product(range(len(tags)), repeat=lengths[row]):
            spans = spans_of(named := [tags[at] for at in option])
            starts = [span.start for span in spans if span.label == "V"]
            if tags_of(spans, len(named)) == named and starts == [predicates[row]]:
                options[option] = scores[row, range(len(option)), option].sum()
        assert tuple(path) == max(options, key=options.get)


def test_frames_are_found_in_each_sentence_of_raw_text(learnt):
    text = "Hello, Ada.  Alan saw Mary sing. " * 40
    empty, found = learnt("srl")[1].predict(["", text])
    assert empty["frames"] == []
    assert main_field([found]) == [
        ["[ARG0: Alan] [V: saw] [ARG1: Mary]", "[ARG0: Mary] [V: sing]"] * 40
    ]
    quotes = [q for frame in found["frames"] for q in (frame["predicate"], *frame["arguments"])]
    assert all(text[quote["start"] : quote["end"]] == quote["text"] for quote in quotes)
    assert quotes[-2]["end"] == len(text) - 2


def test_roles_are_scored_at_the_files_predicates_without_their_own_spans(learnt):
    found = sentences(3)
    found[0][2:4] = [("Alan", "ARG2"), ("in Oslo", "C-V")]  # ARG0 alone is right, of 3 found
    found[2] = [("Ada", "ARG0"), (".", "")]  # no predicate, so it is missed
    Path("in.conll").write_text(as_propbank(found))
    with pytest.warns(PolysemeWarning) as warnings:
        scores = learnt("srl")[1].evaluate("in.conll")
    assert any("has no (V*)" in str(warning.message) for warning in warnings)
    assert (scores["n_predicates"], scores["n_spans"], scores["n_predicted"]) == (4, 6, 6)
    assert scores["score"] == pytest.approx(4 / 6)


def test_a_role_that_training_lacks_is_no_mistake_in_dev():
    Path("dev.conll").write_text(as_propbank(sentences(3)).replace("ARGM-LOC", "ARGM-DIR"))
    options = {"train": write_task("srl")[0], "elmo": None, "max_steps": 1, "threads": 1}
    with pytest.warns(PolysemeWarning, match="'ARGM-DIR' .* counts as wrong"):
        tasks.train("srl", dev="dev.conll", output="run", **options)


def test_singletons_are_predicted_only_if_training_has_them(learnt):
    Path("in.conll").write_text(as_documents(stories(), singletons=False))
    model = tasks.train("coref", train="in.conll", output="run", elmo=None, max_steps=1, threads=1)
    assert not model._predictor.config.layers["singletons"]
    with_them, texts, expected = tasks.load(learnt("coref")[0]), *learnt("coref")[2:]
    with_them._predictor.config.layers["singletons"] = False
    assert main_field(with_them.predict(texts)) == [clusters[:2] for clusters in expected]


def test_clusters_are_written_as_conll_from_columns_and_from_raw_text(learnt, command):
    folder, model, texts, expected = learnt("coref")
    path = write_task("coref")[0]
    Path("in.txt").write_text("\n".join(["", *texts[:2]]))
    for source, output in (path, "same.conll"), ("in.txt", "new.conll"):
        assert command("task", "predict", folder, source, "-o", output).status == 0
        assert model.evaluate(output)["score"] == 1
    ours, given = (name.read_text().splitlines() for name in (Path("same.conll"), path))
    assert [line.rsplit("\t", 1)[0] for line in ours] == [line.rsplit("\t", 1)[0] for line in given]
    assert main_field(model.predict(Path("new.conll"))) == [[], *expected[:2]]
    command("task", "predict", learnt("srl")[0], "in.txt", "-o", "no.conll").assert_error(".jsonl")
    assert not Path("no.conll").exists()


def test_a_long_document_is_linked_in_blocks_and_names_across_them(learnt, monkeypatch):
    _, model, texts, _ = learnt("coref")
    monkeypatch.setattr("polyseme.tasks.coref.task._LONGEST_SEGMENT", 20)
    Path("in.txt").write_text(text := "\n\n".join([texts[0]] * 6))
    (whole,) = model.predict(Path("in.txt"), format="document")
    quotes = list(itertools.chain(*whole["clusters"]))
    assert all(text[quote["start"] : quote["end"]] == quote["text"] for quote in quotes)
    assert max(quote["end"] for quote in quotes) > len(text) - 20

    monkeypatch.setattr(decoding, "BLOCK", 4)
    widths, blocks = [], decoding.blocks

    def watch(*arguments):
        for block in blocks(*arguments):
            numbers = block["span_features"][:, 0]
            widths.append((len(numbers), numbers[block["anaphors"][0]] - numbers[0]))
            yield block

    monkeypatch.setattr(decoding, "blocks", watch)
    assert model.predict([text])[0]["clusters"]
    assert max(width for width, _ in widths) <= 3 * 4
    assert max(reach for _, reach in widths) > 4


def test_of_two_mentions_that_cross_the_likelier_stays():
    mentions = [(0, 3), (0, 5), (1, 2), (2, 4), (4, 6), (5, 7)]
    assert _uncrossed([3, 0, 1, 2, 4, 5], mentions) == [1, 2, 3, 5]
