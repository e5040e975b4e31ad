"""Fitting a table: one pass to learn what its columns are, and one to learn from them.

In the second pass each chunk of rows is a shard. Its statistics are made here or on a worker, and
added up here in the table's order, so that every way of running gives the same classifier.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyseme import __version__
from polyseme.cluster import Sharding
from polyseme.cluster.executor import Executor
from polyseme.data.options import ReadOptions
from polyseme.data.tables import Hints, Table, open_table
from polyseme.data.tables.chunks import Chunk, read_chunks
from polyseme.data.vectors import VectorFile
from polyseme.embedder import ModelSpec, RuntimeOptions, spec_to_store
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import collected_warnings, without_warnings
from polyseme.files import StrPath
from polyseme.files.pipes import rereadable
from polyseme.pipelines.tabular.encoding import TextEncoder, adds_top_layer
from polyseme.pipelines.tabular.evaluation import Evaluation
from polyseme.pipelines.tabular.fitted import FittedClassifier
from polyseme.pipelines.tabular.folds import (
    FoldAssigner,
    Folds,
    HeldOut,
    ShardStatistics,
    ShardTask,
)
from polyseme.pipelines.tabular.join import FileJoin, join_vectors
from polyseme.pipelines.tabular.labels import UNLABELLED, LabelReader, check_classes
from polyseme.pipelines.tabular.model import FeatureModel
from polyseme.pipelines.tabular.options import FitOptions
from polyseme.pipelines.tabular.partial import PartialFit, digest_of
from polyseme.pipelines.tabular.plan import Plan, make_plan
from polyseme.pipelines.tabular.profile import TableProfile, profile_table
from polyseme.pipelines.tabular.reading import reporting_rows
from polyseme.pipelines.tabular.selection import choose_features
from polyseme.progress import Progress
from polyseme.wording import counted


class FitResult(NamedTuple):
    fitted: FittedClassifier
    plan: Plan
    cross_validation: Evaluation
    held_out: HeldOut
    encoder: TextEncoder | None  # the biLM, if it was loaded in this process


@dataclass(frozen=True, kw_only=True)
class FitJob:
    reading: ReadOptions
    options: FitOptions
    spec: ModelSpec  # used only if texts become vectors
    runtime: RuntimeOptions
    on_message: Callable[[str], None]
    vectors: StrPath | None = None
    sharding: Sharding = field(default_factory=Sharding)
    output: StrPath | None = None

    def __post_init__(self) -> None:
        if self.options.features == "words" and (name := self._bilm_option):
            raise UsageError(f"{argument(name)} goes with {argument('features', 'elmo')}.")

    def run(self, data: StrPath | pd.DataFrame) -> FitResult:
        partial_fit = None
        if self.output and self.sharding.is_wanted:
            partial_fit = PartialFit(self.output, self.on_message)
        with ExitStack() as until_saved:
            with self.sharding.executor() as executor, ExitStack() as reading:
                if not isinstance(data, pd.DataFrame):
                    data = reading.enter_context(rereadable(data))
                file = None if self.vectors is None else VectorFile(self.vectors)
                stamp = file_stamp(data)
                table, plan, task = self._plan(data, file, executor)
                folds = Folds.empty(plan.model, task.n_folds)
                if partial_fit:
                    settings = self._settings(data, task, file)
                    folds = partial_fit.open(folds, settings, resume=self.sharding.resume)
                    until_saved.enter_context(partial_fit.saving_on_failure(folds))

                with collected_warnings():  # the first pass has given them
                    opened = reading.enter_context(self.open(data))
                join = FileJoin(file, opened, plan.schema.own_indices().id) if file else None
                chunks = read_chunks(opened, decimal=self.reading.decimal, is_slow=bool(task.bilm))
                shards = _ShardReader(table, task, join, partial(check_stamp, data, stamp))
                self.runtime.progress(Progress("Fitting", 0, table.n_rows, "rows"))
                tasks = shards.tasks(without_warnings(chunks), folds.n_shards)
                for n_read, statistics in executor.run(tasks):
                    if statistics:
                        folds.add(statistics)
                        if partial_fit:
                            partial_fit.save_if_due(folds)
                    self.runtime.progress(Progress("Fitting", n_read, table.n_rows, "rows"))
            if join:
                join.finish("are left out")
                check_classes(shards.classes, table.name, plan.schema.target)
            confusion, calibration, held_out = folds.validate(
                shards.assigner.n_groups, keeps_all=self.options.is_labelling
            )
            fitted = FittedClassifier(
                method=plan.method,
                schema=plan.schema,
                model=reduce(FeatureModel.merge, folds.models),
                calibration=calibration,
                bilm=spec_to_store(*task.bilm) if task.bilm else None,
                has_top_layer=task.has_top_layer,
                joined_dim=file.dim if file else 0,
                joined_settings=file.settings if file else None,
            )
            fitted.model.solve()  # for its warnings
            if self.output:
                fitted.save(self.output)
        if partial_fit:
            partial_fit.remove()
        evaluation = Evaluation(
            confusion,
            folds.sample,
            name=table.name,
            n_learnt=shards.classes.total(),
            n_unlabelled=table.n_unlabelled,
        )
        return FitResult(fitted, plan, evaluation, held_out, task.encoder)

    def open(
        self, data: StrPath | pd.DataFrame, *, keeps_empty_rows: bool = False
    ) -> AbstractContextManager[Table]:
        named = [column for _, column in self.options.named_columns()]
        hints = Hints(named, keeps_empty_rows=keeps_empty_rows or self.vectors is not None)
        return open_table(data, self.reading, hints)

    @property
    def _bilm_option(self) -> str | None:
        """The name of one that the user gave."""
        plain, names = ModelSpec(pool="mean"), ("model", "tokenizer", "warm_up", "layers", "pool")
        return next((n for n in names if getattr(self.spec, n) != getattr(plain, n)), None)

    def _plan(
        self, data: StrPath | pd.DataFrame, file: VectorFile | None, executor: Executor
    ) -> tuple[TableProfile, Plan, ShardTask]:
        options = self.options
        if file and options.features == "auto":
            options = replace(options, features="elmo" if self._bilm_option else "words")
        with self.open(data) as opened:
            chunks = read_chunks(opened, decimal=self.reading.decimal)
            chunks = reporting_rows(chunks, "Reading", self.runtime.progress)
            table = profile_table(opened, chunks, options, has_vectors=bool(file))
        has_workers = bool(self.sharding.workers or self.sharding.scheduler)
        runtime = replace(self.runtime, device="cpu") if has_workers else self.runtime
        load = cache(partial(TextEncoder.load, self.spec, runtime))
        options, choice = choose_features(table, options, load, names_bilm=bool(self._bilm_option))
        plan = make_plan(table, options, has_file=bool(file))
        task = ShardTask.of(plan, table.classes.total())
        task.check_size(file.dim if file else 0)
        self.on_message(plan.describe() + (choice and f"\nFeatures: {choice}"))
        if table.n_unlabelled and not options.is_labelling:
            self.on_message(f"Leaving out {counted(table.n_unlabelled, 'row')} with no label.")
        if options.features != "words":
            if has_workers:
                bilm = executor.prepare(self.spec, self.runtime, default_layers="concat")
            else:
                task, bilm = replace(task, encoder=load()), (load().spec, runtime)
            task = replace(task, bilm=bilm, has_top_layer=adds_top_layer(self.spec, bilm[0]))
        return table, plan, task

    def _settings(
        self, data: StrPath | pd.DataFrame, task: ShardTask, file: VectorFile | None
    ) -> dict[str, Any]:
        """All that decides the classifier."""
        given = asdict(self.reading) | asdict(self.options)
        settings = {
            f"--{name.replace('_', '-')}": list(value) if isinstance(value, tuple) else value
            for name, value in given.items()
        }
        if task.bilm:
            settings |= task.bilm[0].settings() | {"--precision": self.runtime.precision}
        return {
            "polyseme's version": __version__,  # which decides where a table is cut
            **settings,
            "--vectors": file.digest() if file else None,
            "the input": digest_of(data),
        }


class _ShardReader:
    """The second pass. It makes a task of each chunk's rows that have a label and a vector."""

    def __init__(
        self,
        table: TableProfile,
        task: ShardTask,
        join: FileJoin | None,
        check_file: Callable[[str], None],
    ) -> None:
        self._table, self._task, self._join, self._check_file = table, task, join, check_file
        self.classes: Counter[str] = Counter()
        indices = task.schema.own_indices()
        texts, cells = (
            [indices.columns[column.name] for column in columns]
            for columns in (task.schema.texts, task.schema.tabular)
        )
        if cells and table.repeats_by_chance(cells):
            cells = []
        self.assigner = FoldAssigner(table.classes, task.n_folds, texts, cells)

    def tasks(
        self, chunks: Iterable[Chunk], n_done: int
    ) -> Iterator[tuple[int, Callable[[], ShardStatistics] | None]]:
        """Each with the number of rows read. The first `n_done` only get their folds."""
        task, n_read = self._task, 0
        read_labels = LabelReader(task.schema.label_map)
        for number, chunk in enumerate(chunks):
            n_read += len(chunk)
            chunk, joined, _ = join_vectors(chunk, self._join)
            labels = read_labels(chunk, task.schema.names.index(task.schema.target))
            if len(rows := np.flatnonzero(labels != UNLABELLED)) < len(chunk):
                chunk, labels = chunk.select(rows.tolist()), labels[rows]
                joined = [part[rows] for part in joined]
            self.classes.update(labels.tolist())
            self._check_unchanged()
            folds = self.assigner.assign(chunk, joined, labels)
            run = partial(task.run, chunk, joined, labels, folds)
            yield n_read, run if number >= n_done else None
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        self._check_file(self._table.name)
        if self.classes - self._table.classes:
            raise _changed(self._table.name)


def file_stamp(data: StrPath | pd.DataFrame) -> tuple[int, int] | None:
    """What changes when a file is written to."""
    if isinstance(data, pd.DataFrame) or not os.path.exists(data):
        return None
    found = os.stat(data)
    return found.st_size, found.st_mtime_ns


def check_stamp(data: StrPath | pd.DataFrame, stamp: tuple[int, int] | None, name: str) -> None:
    if file_stamp(data) != stamp:
        raise _changed(name)


def _changed(name: str) -> DataError:
    return DataError(f"{name} changed while it was being read. Try again, or use a copy.")
