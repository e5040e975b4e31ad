"""A trained task model, as users load it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Unpack

from polyseme.checkpoint.layout import MODEL_FILE, TRAINING_FILE
from polyseme.data.annotations.records import Record
from polyseme.embedder.record import Running
from polyseme.errors import ModelError, PolysemeError, UsageError
from polyseme.errors.arguments import check_choice
from polyseme.errors.warnings import warn
from polyseme.files import StrPath
from polyseme.progress import OnProgress, Progress, ignore_progress
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.bilm import FrozenBilm
from polyseme.tasks.common.datasets import Reading, as_options, find_unknown, read_examples
from polyseme.tasks.common.example import Example, ExampleTokenizer
from polyseme.tasks.common.prediction import Predictor
from polyseme.tasks.common.stored import SavedModel, damaged, read_model
from polyseme.tasks.common.task import Json
from polyseme.text import TOKENIZERS
from polyseme.text.reading import checked

_WINDOW, _WINDOW_TOKENS = 1024, 200_000  # examples that are sorted by length together


def load(
    folder: StrPath,
    *,
    elmo: StrPath | None = None,
    options: StrPath | None = None,
    tokenizer: str | None = None,
    precision: str = "float32",
    device: str = "cpu",
    threads: int | None = None,
    progress: OnProgress = ignore_progress,
) -> "TaskModel":
    """Read the model that `train` left in a folder.

    Args:
        elmo, options: where its biLM is now, if that has moved. Another biLM is refused.
        tokenizer: by default the one of training.
        precision, device, threads: as for `polyseme.load`. The precision is the biLM's.
    """
    running = Running(precision=precision, device=device, threads=threads, progress=progress)
    path = Path(folder, MODEL_FILE) if Path(folder).is_dir() else Path(folder)
    if not path.is_file():
        advice = " Its run stopped too early: --resume it." * (path.parent / TRAINING_FILE).exists()
        raise ModelError(f"There is no task model at {folder}.{advice}")
    saved, bilm = read_model(path), None
    if tokenizer is not None:
        check_choice("tokenizer", tokenizer, TOKENIZERS)
    if record := saved.config.bilm:
        embedder, _ = record.moved_to(elmo, options, flag="--elmo").load(running, flag="--elmo")
        bilm = FrozenBilm(embedder, top_only=record.layers == "top")
    elif elmo not in (None, "none"):
        raise UsageError("This model was trained without a biLM, so leave out --elmo.")
    return TaskModel(path, saved, bilm, running, tokenizer)


class TaskModel:
    """Make one with `train` or `load`. Keyword arguments say how to read a file, as in `train`."""

    def __init__(
        self,
        path: Path,
        saved: SavedModel,
        bilm: FrozenBilm | None,
        running: Running,
        tokenizer: str | None = None,
    ) -> None:
        from polyseme.tasks.nn.module import TorchScorer

        config, notes = saved.config, saved.notes
        try:
            scorer = TorchScorer(saved, running.device, running.threads)
        except PolysemeError:
            raise
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise damaged(path, repr(error)) from error
        self._predictor = Predictor(TASKS[config.task], config, scorer, bilm)
        self._running, self._tokenizer = running, tokenizer or config.tokenizer
        self.task: str = config.task
        self.labels: list[str] = config.labels
        self.metric: str = TASKS[config.task].metric
        self.mix: Json = notes.get("mix", {})
        self.dev_score: float | None = notes.get("dev_score")
        self.n_steps: int = notes.get("step", 0)

    def __repr__(self) -> str:
        labels = f", {len(self.labels)} labels" if self.labels else ""
        return f"<TaskModel: {self.task}{labels}>"

    def predict(
        self, inputs: Iterable[Any] | os.PathLike[str], **reading: Unpack[Reading]
    ) -> list[Json]:
        """What `task predict` writes, for each input.

        Args:
            inputs: texts or lists of tokens; pairs of them, as (premise, hypothesis) or (context,
                question); or a file's `Path`.
        """
        if isinstance(inputs, os.PathLike):
            return list(self.predict_file(inputs, **reading))
        examples = map(ExampleTokenizer(self._tokenizer), self._as_records(inputs))
        return [answer for _, answer in self._answer(examples)]

    def predict_file(self, path: StrPath, **reading: Unpack[Reading]) -> Iterator[Json]:
        """The same for a file, lazily and in bounded memory. `-` is stdin."""
        for example, answer in self._answer(self._read(path, reading, needs_label=False)):
            yield answer if example.id is None else {"id": example.id, **answer}

    def _predict_conll(self, path: StrPath, **reading: Unpack[Reading]) -> Iterator[str]:
        """A coref model's clusters in CoNLL-2012's columns, a document at a time."""
        answers = self._answer(self._read(path, reading, needs_label=False))
        for number, (example, answer) in enumerate(answers):
            yield self._predictor.task.as_conll(example, answer, example.id or f"document_{number}")

    def evaluate(self, path: StrPath, **reading: Unpack[Reading]) -> Json:
        """The task's figures on a labelled file, with its headline as `score`, from 0 to 1."""
        task, examples = self._predictor.task, list(self._read(path, reading, needs_label=True))
        if unknown := find_unknown(task, examples, self.labels):
            warn(f"{unknown} It counts as wrong.")
        scores = task.score(examples, [answer for _, answer in self._answer(examples)])
        return {
            "score": scores["score"],
            "metric": task.metric,
            "n_examples": len(examples),
        } | scores

    def _table(self, scores: Json) -> list[list[str]]:
        """What `evaluate` returned, by label. The first row is the header."""
        return self._predictor.task.table(scores)

    def _read(self, path: StrPath, reading: Reading, *, needs_label: bool) -> Iterator[Example]:
        options = replace(as_options(reading), trained=self._predictor.config.layout)
        return read_examples(self._predictor.task, path, options, self._tokenizer, needs_label)

    def _as_records(self, inputs: Iterable[Any]) -> Iterator[Record]:
        rows: Iterable[list[str | list[str]]]
        if len(names := self._predictor.task.text_names) == 1:
            rows = ([text] for text in checked(inputs))
        else:
            is_listed = isinstance(inputs, Iterable) and not isinstance(inputs, str | Mapping)
            rows = (_as_pair(pair, names) for pair in (inputs if is_listed else [inputs]))
        for number, texts in enumerate(rows):
            yield Record(tuple(texts), None, f"input {number}")

    def _answer(self, examples: Iterable[Example]) -> Iterator[tuple[Example, Json]]:
        total, done, rest = len(examples) if isinstance(examples, list) else None, 0, iter(examples)
        while window := _next_window(rest):
            answers = self._predictor(window)
            self._running.progress(
                Progress("Predicting", done := done + len(window), total, "rows")
            )
            yield from zip(window, answers, strict=True)


def _next_window(examples: Iterator[Example]) -> list[Example]:
    window, n_tokens = [], 0
    for example in islice(examples, _WINDOW):
        window.append(example)
        if (n_tokens := n_tokens + example.n_tokens) >= _WINDOW_TOKENS:
            break
    return window


def _as_pair(pair: Any, names: Sequence[str]) -> list[str | list[str]]:
    if isinstance(pair, Mapping):
        pair = [pair.get(name, pair) for name in names]
    if isinstance(pair, str) or not isinstance(pair, Iterable) or len(pair := list(pair)) != 2:
        raise UsageError(f"Expected a list of ({', '.join(names)}) pairs, got {pair!r:.60} in it.")
    return list(checked(pair))
