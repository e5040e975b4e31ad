"""Semantic roles: who did what to whom, for each predicate."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from polyseme.data.annotations.frames import OWN_LABELS, PREDICATE, Frame, read_frames
from polyseme.errors import DataError
from polyseme.metrics.spans import Span, span_scores, spans_of, tags_of
from polyseme.tasks.common.batches import Arrays
from polyseme.tasks.common.config import InputShape, TaskModelConfig
from polyseme.tasks.common.example import Example, Text
from polyseme.tasks.common.segments import sentence_cuts, split_long
from polyseme.tasks.common.task import Json, NetworkRunner, Size, Task, span_table, split_evenly
from polyseme.tasks.srl.decoding import best_paths, predicate_arrays, role_tags

_LONGEST_PIECE = 250
_MOST_FRAMES = 4  # in a training instance


class Srl(Task):
    """An example's target is its frames, or None if its predicates are to be found."""

    metric = "F1"
    answer_keys = ("text", "frames")
    has_rare_labels = True
    read = staticmethod(read_frames)
    sizes: ClassVar[Mapping[str, Size]] = {
        "default": Size(
            inputs=InputShape(word_dim=64, character_dim=24, n_filters=96),
            layers={"hidden_dim": 128, "n_pairs": 2},
            dropout=0.2,
            elmo_dropout=0.2,
            penalty=0.001,
            batch_size=24,
            learning_rate=0.006,
            epochs=15,
        ),
        "paper": Size(
            inputs=InputShape(word_dim=100),
            layers={"hidden_dim": 300, "n_pairs": 4},
            dropout=0.1,
            elmo_dropout=0.1,
            penalty=0.001,
            batch_size=32,
            learning_rate=0.001,
            epochs=500,
        ),
    }

    def labels(self, example: Example) -> Mapping[str, str]:
        found = (span.label for frame in example.target for span in frame.spans)
        return {label: example.where for label in found if label != PREDICATE}

    def check(self, examples: Sequence[Example], name: str) -> None:
        if not any(frame.predicate is not None for e in examples for frame in e.target):
            raise DataError(
                f"{name} has no predicates to learn from. Each needs a column of its own, with "
                "brackets such as (ARG0*) and (V*)."
            )

    def pieces(self, example: Example) -> list[Example]:
        pieces = []
        for text, frames in _divide(example):
            predicates = None if example.target is None else [frame.predicate for frame in frames]
            pieces.append(example._replace(texts=(text,), target=predicates))
        return pieces

    def training_instances(self, examples: Sequence[Example]) -> Iterable[Example]:
        for example in examples:
            for text, frames in _divide(example):
                predicates = [frame.predicate for frame in frames]
                for group in split_evenly(frames, _MOST_FRAMES) or [[]]:
                    yield example._replace(texts=(text,), target=(group, predicates))

    def decode(self, scores: Arrays, pieces: Sequence[Example], runner: NetworkRunner) -> list[Any]:
        """Each piece's frames. A piece's target is its predicates, or None to find them."""
        places = []
        for row, piece in enumerate(pieces):
            found = np.flatnonzero(scores["predicate_logits"][row, : piece.n_tokens] > 0).tolist()
            places += [(row, at) for at in (found if piece.target is None else piece.target)]
        tags, frames = role_tags(runner.config.labels), [list[Frame]() for _ in pieces]
        n_steps = scores["states"].shape[1]
        n_at_once = max(2 * runner.batch_tokens // n_steps, 1)
        for start in range(0, len(places), n_at_once):
            given = predicate_arrays(some := places[start : start + n_at_once], pieces, n_steps)
            logits = runner.second_pass(given | {"sentence_states": scores["states"]})
            lengths = given["frame_mask"].sum(axis=1)
            paths = best_paths(logits["role_logits"], lengths, given["predicates"])
            for (row, at), path in zip(some, paths, strict=False):
                frames[row].append(Frame(at, tuple(spans_of(tags[tag] for tag in path))))
        return frames

    def answer(self, example: Example, prediction: Any, config: TaskModelConfig) -> Json:
        (text,) = example.texts
        frames = [
            _as_json([Span(a + start, b + start, role) for a, b, role in frame.spans], text)
            for start, found in zip(_cuts(text), prediction, strict=False)
            for frame in found
        ]
        tokens = {"tokens": [*text.words]} if text.is_pretokenized else {}
        return {"text": text.source, "frames": frames, **tokens}

    def score(self, examples: Sequence[Example], answers: Sequence[Json]) -> Json:
        """The answers have the examples' own predicates, in their order."""
        truths, predictions = [], []
        for ((text,), frames, *_), answer in zip(examples, answers, strict=True):
            found = (frame["arguments"] for frame in answer["frames"])
            for frame in frames:
                spans = (span for span in frame.spans if span.label not in OWN_LABELS)
                truths.append([Span(*text.characters(a, b), role) for a, b, role in spans])
                predictions.append(
                    [Span(s["start"], s["end"], s["label"]) for s in next(found, ())]
                )
        scores = span_scores(truths, predictions)
        return {"score": scores["f1"], "n_predicates": len(truths), **scores}

    def table(self, scores: Json) -> list[list[str]]:
        return span_table(scores, "Role", "Arguments")


def _cuts(text: Text) -> list[int]:
    """Tokens that were given are taken for one sentence."""
    cuts = [0, len(text.words)] if text.is_pretokenized else sentence_cuts(text)
    return split_long(cuts, text.words, _LONGEST_PIECE)


def _divide(example: Example) -> Iterator[tuple[Text, list[Frame]]]:
    """Each piece, and as much of its predicates' frames as lies in it and tags can express."""
    text = example.texts[0].with_plain_quotes()
    for start, stop in pairwise(_cuts(text)):
        frames = []
        for predicate, spans in example.target or ():
            if predicate is not None and start <= predicate < stop:
                inside = (s for s in spans if start <= s.start and s.stop <= stop)
                shifted = [Span(a - start, b - start, role) for a, b, role in inside]
                flat = spans_of(tags_of(shifted, stop - start))
                frames.append(Frame(predicate - start, tuple(flat)))
        yield text.cut(start, stop), frames


def _as_json(spans: Sequence[Span], text: Text) -> Json:
    quoted = [(role, text.quote(start, stop)) for start, stop, role in spans]
    return {
        "predicate": next(quote for role, quote in quoted if role == PREDICATE),
        "arguments": [{**quote, "label": role} for role, quote in quoted if role not in OWN_LABELS],
        "description": " ".join(f"[{role}: {quote['text']}]" for role, quote in quoted),
    }
