"""Questions whose answer is a span of a paragraph."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from polyseme.data.annotations.questions import TEXT_FIELDS, read_questions
from polyseme.errors import DataError
from polyseme.errors.warnings import warn
from polyseme.metrics.answers import answer_scores
from polyseme.tasks.common.batches import Arrays, expand_rows, shared_words
from polyseme.tasks.common.calibration import LogitScaling, fit_platt
from polyseme.tasks.common.config import InputShape, TaskModelConfig
from polyseme.tasks.common.example import Example, Text
from polyseme.tasks.common.segments import token_range
from polyseme.tasks.common.task import PREDICTION, Json, NetworkRunner, Size, Task, split_evenly
from polyseme.wording import percent

# Attention takes the square of a text's length, so a long one is read in windows that overlap.
_WINDOW, _OVERLAP = 384, 96
_LONGEST_ANSWER = 17  # unless more than a few of training's are longer
_MOST_QUESTIONS = 6  # in a training instance


class BestSpan(NamedTuple):
    """Of one window. The logits of a paragraph's windows are compared with each other."""

    logit: float
    log_totals: tuple[float, float]  # of all the starts and all the ends
    start: int  # in characters
    end: int


class Qa(Task):
    """An example is a paragraph and a question. An instance is a window and several questions."""

    metric = "F1"
    answer_keys = ("answer", "start", "end", "score")
    text_names = TEXT_FIELDS
    dev_tokens = 400_000
    read = staticmethod(read_questions)
    sizes: ClassVar[Mapping[str, Size]] = {
        "default": Size(
            inputs=InputShape(word_dim=64, character_dim=16, n_filters=64),
            layers={"hidden_dim": 64, "marks_shared": True},
            dropout=0.1,
            elmo_dropout=0.1,
            penalty=0.001,
            batch_size=8,
            learning_rate=0.005,
            epochs=4,
        ),
        "paper": Size(
            inputs=InputShape(word_dim=300, character_dim=20, n_filters=100),
            layers={"hidden_dim": 90, "marks_shared": False},
            dropout=0.2,
            elmo_dropout=0.5,
            penalty=0,
            batch_size=10,
            learning_rate=0.001,
            epochs=24,
        ),
    }

    def check(self, examples: Sequence[Example], name: str) -> None:
        answered = [example for example in examples if example.target.span]
        if lost := [example.where for example in answered if not _place(example)]:
            warn(
                f"{lost[0]}: the answer has no tokens, or more than a window of {_WINDOW}. "
                f"Training skips such questions ({len(lost):,} in all)."
            )
        if len(lost) == len(answered):
            raise DataError(f"{name} has no question whose answer is in its paragraph.")

    def data_options(self, examples: Sequence[Example]) -> Json:
        lengths = [stop - start for _, start, stop in filter(None, map(_place, examples))]
        return {"longest": max(math.ceil(np.percentile(lengths or [0], 95)), _LONGEST_ANSWER)}

    def group_key(self, example: Example) -> Hashable:
        return example.texts[0].words

    def pieces(self, example: Example) -> list[Example]:
        text, question = example.texts
        return [
            example._replace(texts=(text.cut(start, start + _WINDOW), question.truncated()))
            for start in _window_starts(text)
        ]

    def training_instances(self, examples: Sequence[Example]) -> Iterable[Example]:
        windows: dict[tuple[str, int], list[tuple[Example, int, int]]] = {}
        for example in examples:
            if place := _place(example):
                key = example.texts[0].source, place[0]
                windows.setdefault(key, []).append((example, *place[1:]))
        for (_, start), asked in windows.items():
            window = asked[0][0].texts[0].cut(start, start + _WINDOW)
            for group in split_evenly(asked, _MOST_QUESTIONS):
                questions = (example.texts[1].truncated() for example, *_ in group)
                spans = [(first, stop) for _, first, stop in group]
                yield group[0][0]._replace(texts=(window, *questions), target=spans)

    def features(self, pieces: Sequence[Example], config: TaskModelConfig) -> Arrays:
        """For each pair of a paragraph and a question: their rows, and their shared words."""
        paragraphs, questions = expand_rows([len(piece.texts) - 1 for piece in pieces])
        shared = shared_words([(p.texts[0], asked) for p in pieces for asked in p.texts[1:]])
        return {"paragraphs": paragraphs, "questions": questions, "shared": shared[questions]}

    def decode(self, scores: Arrays, pieces: Sequence[Example], runner: NetworkRunner) -> list[Any]:
        rows, longest = zip(scores["logits"], pieces, strict=False), runner.config.layers["longest"]
        return [best_span(logits, piece.texts[0], longest) for logits, piece in rows]

    def combine(self, pieces: Sequence[Example], decoded: list[Any], runner: NetworkRunner) -> Any:
        """The answer's start and end, and the product of their probabilities over all windows."""
        if not decoded:
            return 0, 0, 0.0
        logit, _, start, end = max(decoded)
        total = np.logaddexp.reduce([found.log_totals for found in decoded]).sum()
        return start, end, math.exp(logit - total)

    def calibrate(
        self, examples: Sequence[Example], predictions: Sequence[Any], config: TaskModelConfig
    ) -> LogitScaling:
        """An answer is right if it is an exact match."""
        return fit_platt(
            (probability, answer_scores(e.target.texts, e.texts[0].source[start:end])[0] == 1)
            for e, (start, end, probability) in zip(examples, predictions, strict=True)
        )

    def answer(self, example: Example, prediction: Any, config: TaskModelConfig) -> Json:
        start, end, probability = prediction
        (score,) = (config.calibration or LogitScaling()).adjust([probability])
        text = example.texts[0].source[start:end]
        return {"answer": text, "start": start, "end": end, "score": score if text else 0.0}

    def columns(self, answer: Json) -> Json:
        rest = {f"{PREDICTION}_{key}": answer[key] for key in self.answer_keys[1:]}
        return {PREDICTION: answer["answer"], **rest}

    def score(self, examples: Sequence[Example], answers: Sequence[Json]) -> Json:
        pairs = zip(examples, answers, strict=True)
        both = (answer_scores(example.target.texts, found["answer"]) for example, found in pairs)
        exact, f1 = map(fmean, zip(*both, strict=True))
        return {"score": f1, "f1": f1, "exact_match": exact}

    def table(self, scores: Json) -> list[list[str]]:
        return [["Exact match", "F1"], [percent(scores["exact_match"]), percent(scores["f1"])]]


def best_span(logits: NDArray[np.float32], text: Text, longest: int) -> BestSpan:
    """From (start or end, time) logits, which are -inf at padding."""
    starts, ends = wide = logits.astype(np.float64)  # or a probability near 1 would be mostly noise
    longest = min(longest, len(ends))
    padded = np.pad(ends, (0, longest - 1), constant_values=-np.inf)
    table = starts[:, None] + sliding_window_view(padded, longest)  # (first token, length - 1)
    first, n_more = divmod(int(table.argmax()), longest)
    totals = np.logaddexp.reduce(wide, axis=1).tolist()
    return BestSpan(float(table.max()), tuple(totals), *text.characters(first, first + n_more + 1))


def _window_starts(text: Text) -> range:
    return range(0, max(len(text.words) - _OVERLAP, bool(text.words)), _WINDOW - _OVERLAP)


def _place(example: Example) -> tuple[int, int, int] | None:
    """Where the window that is most nearly centred on the answer starts, and its tokens in it."""
    if not example.target.span:
        return None
    text, (start, end) = example.texts[0], example.target.span
    first, stop = token_range(start, end, text)
    fitting = [at for at in _window_starts(text) if at <= first < stop <= at + _WINDOW]
    best = min(fitting, key=lambda at: abs(2 * at + _WINDOW - first - stop), default=None)
    return None if best is None else (best, first - best, stop - best)
