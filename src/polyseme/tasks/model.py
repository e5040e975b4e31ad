"""A trained task model, as users load it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, starmap
from typing import Any

from polyseme.data.annotations.records import Record
from polyseme.data.options import ReadOptions
from polyseme.embedder import ModelSpec, Precision, RuntimeOptions, load_saved
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_choice
from polyseme.errors.extras import import_extra
from polyseme.errors.warnings import warn
from polyseme.files import StrPath
from polyseme.files.onnx import is_onnx
from polyseme.progress import OnProgress, Progress, ignore_progress
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.bilm import FrozenBilm
from polyseme.tasks.common.datasets import Columns, Format, find_unknown, read_examples
from polyseme.tasks.common.example import Example, ExampleTokenizer
from polyseme.tasks.common.exported import OnnxRunner
from polyseme.tasks.common.prediction import Predictor
from polyseme.tasks.common.stored import find_model, read_model, reporting_damage
from polyseme.tasks.common.task import Json, NetworkRunner
from polyseme.tasks.output import as_line
from polyseme.text import TOKENIZERS, TokenizerName
from polyseme.text.reading import checked

_WINDOW, _WINDOW_TOKENS = 1024, 200_000  # examples that are sorted by length together


def load(
    folder: StrPath,
    *,
    elmo: StrPath | None = None,
    options: StrPath | None = None,
    tokenizer: TokenizerName | None = None,
    precision: Precision = "float32",
    device: str = "cpu",
    threads: int | None = None,
    progress: OnProgress = ignore_progress,
) -> "TaskModel":
    """Load a model that `train` saved, or that `export` wrote.

    Args:
        folder: the run's folder, or the model's file. An exported file needs no PyTorch.
        elmo: where its biLM is, if that has moved or came from an address. Another biLM is refused.
        options: the biLM's options file, if it isn't beside the weights.
        tokenizer: by default the one used in training.
        precision: of the biLM. The task's network always runs in float32.
        device: "cpu", "cuda" or "cuda:N". An exported network always runs on the CPU.
        threads: by default, as many as the process has CPUs to use.
        progress: called as a download or a prediction goes on.

    Returns:
        The model. Threads and forked processes may share it, and it can be pickled.

    Examples:
        >>> tagger = tasks.load("tagger")
        >>> tagger.predict(["Mary Shelley lived in Rome."])[0]["entities"]
    """
    runtime = RuntimeOptions(precision=precision, device=device, threads=threads, progress=progress)
    path, bilm = find_model(folder), None
    runner: NetworkRunner
    with reporting_damage(path):
        if is_onnx(path):
            runner = OnnxRunner(path.read_bytes(), path, threads)
            notes = runner.notes
        else:
            import_extra("torch", extra="torch", purpose="A task model that isn't exported")
            from polyseme.tasks.module import TorchRunner

            saved = read_model(path)
            runner, notes = TorchRunner(saved, device, threads), saved.notes
    if spec := runner.config.bilm:
        given = ModelSpec(model=elmo, options=options)
        embedder = load_saved(spec, given, runtime, argument_name="elmo", has_softmax=False)
        bilm = FrozenBilm(embedder, top_only=spec.layers == "top")
    elif elmo not in (None, "none"):
        raise UsageError(f"This model was trained without a biLM, so leave out {argument('elmo')}.")
    return TaskModel(runner, notes, bilm, runtime, tokenizer)


class TaskModel:
    """A trained model. Make one with `train` or `load`.

    Attributes:
        task: the task's name.
        labels: the classes, tags, entity types or roles that it can predict.
        bilm_spec: where its biLM was found and that model's hash, or None if it has none.
        metric: the name of the headline `score`.
        mix: for each place where ELMo joins the network, the layers' `weights` and `gamma`.
        dev_score: from 0 to 1, or None if there were no dev examples.
        n_steps: the steps of training that it had taken when it was saved.
    """

    def __init__(
        self,
        runner: NetworkRunner,
        notes: Json,
        bilm: FrozenBilm | None,
        runtime: RuntimeOptions,
        tokenizer: str | None = None,
    ) -> None:
        config = runner.config
        self._predictor = Predictor(TASKS[config.task], runner, bilm)
        self._runtime, self._tokenizer = runtime, tokenizer or config.tokenizer
        check_choice(argument("tokenizer"), self._tokenizer, TOKENIZERS)
        self.task: str = config.task
        self.labels: list[str] = config.labels
        self.bilm_spec: ModelSpec | None = bilm.spec if bilm else None
        self.metric: str = TASKS[config.task].metric
        self.mix: Json = notes.get("mix", {})
        self.dev_score: float | None = notes.get("dev_score")
        self.n_steps: int = notes.get("step", 0)

    def __repr__(self) -> str:
        labels = f", {len(self.labels)} labels" if self.labels else ""
        return f"<TaskModel: {self.task}{labels}>"

    def predict(
        self,
        inputs: Iterable[Any] | os.PathLike[str],
        *,
        text: Columns = None,
        target: str | int | None = None,
        format: Format | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        header: bool | None = None,
        quoting: bool | None = None,
        sheet: str | None = None,
        skip_rows: int | None = None,
    ) -> list[Json]:
        """Predict for each input.

        Args:
            inputs: texts or lists of tokens; pairs of them, as (premise, hypothesis) or (context,
                question); or a file's `Path`.
            text: the column or field of the text, by name or by index from 0; two for pairs.
            target: the column or field of the labels.
            format: the file's format, if its name and its first lines don't tell.
            encoding: such as "cp1251". By default it is detected.
            delimiter: what separates a table's cells.
            header: whether a table has a header.
            quoting: whether quotation marks enclose cells.
            sheet: a workbook's sheet. By default the first.
            skip_rows: how many rows at the top of a table to pass over.

        Returns:
            For each input in order, the object that `polyseme task predict` writes.
        """
        options = ReadOptions.of(locals())
        if isinstance(inputs, os.PathLike):
            return list(starmap(as_line, self._answer_file(inputs, options)))
        if given := options.given():
            raise UsageError(
                f"{argument(min(given))} applies only when the input is a file's Path."
            )
        examples = map(ExampleTokenizer(self._tokenizer), self._as_records(inputs))
        return [answer for _, answer in self._answer(examples)]

    def predict_file(
        self,
        path: StrPath,
        *,
        text: Columns = None,
        target: str | int | None = None,
        format: Format | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        header: bool | None = None,
        quoting: bool | None = None,
        sheet: str | None = None,
        skip_rows: int | None = None,
    ) -> Iterator[Json]:
        """Predict for each row of a file, lazily and in bounded memory.

        Args:
            path: the file, or `-` for stdin.
            text: the column or field of the text, by name or by index from 0; two for pairs.
            target: the column or field of the labels.
            format: the file's format, if its name and its first lines don't tell.
            encoding: such as "cp1251". By default it is detected.
            delimiter: what separates a table's cells.
            header: whether a table has a header.
            quoting: whether quotation marks enclose cells.
            sheet: a workbook's sheet. By default the first.
            skip_rows: how many rows at the top of a table to pass over.

        Returns:
            For each row in order, the object that `polyseme task predict` writes.
        """
        return starmap(as_line, self._answer_file(path, ReadOptions.of(locals())))

    def evaluate(
        self,
        path: StrPath,
        *,
        text: Columns = None,
        target: str | int | None = None,
        format: Format | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        header: bool | None = None,
        quoting: bool | None = None,
        sheet: str | None = None,
        skip_rows: int | None = None,
    ) -> Json:
        """Score the model on labelled examples.

        Args:
            path: the file, or `-` for stdin.
            text: the column or field of the text, by name or by index from 0; two for pairs.
            target: the column or field of the labels.
            format: the file's format, if its name and its first lines don't tell.
            encoding: such as "cp1251". By default it is detected.
            delimiter: what separates a table's cells.
            header: whether a table has a header.
            quoting: whether quotation marks enclose cells.
            sheet: a workbook's sheet. By default the first.
            skip_rows: how many rows at the top of a table to pass over.

        Returns:
            The task's figures, from 0 to 1. `score` is the headline, `metric` is its name, and
            `n_examples` counts the examples that were scored.
        """
        examples = list(self._read(path, ReadOptions.of(locals()), needs_label=True))
        task = self._predictor.task
        if unknown := find_unknown(task, examples, self.labels):
            warn(f"{unknown} It counts as wrong.")
        scores = task.score(examples, [answer for _, answer in self._answer(examples)])
        return {
            "score": scores["score"],
            "metric": task.metric,
            "n_examples": len(examples),
        } | scores

    def _answer_file(self, path: StrPath, options: ReadOptions) -> Iterator[tuple[Example, Json]]:
        return self._answer(self._read(path, options, needs_label=False))

    def _read(self, path: StrPath, options: ReadOptions, *, needs_label: bool) -> Iterator[Example]:
        task, layout = self._predictor.task, self._predictor.config.layout
        return read_examples(task, path, options, self._tokenizer, needs_label, layout)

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
            answers, done = self._predictor(window), done + len(window)
            self._runtime.progress(Progress("Predicting", done, total, "rows"))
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
