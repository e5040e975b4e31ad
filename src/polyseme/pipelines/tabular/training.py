"""Fitting a table: one pass to learn what its columns are, and one to learn from them.

In the second pass each chunk of rows is a shard. Its statistics are made here or on a worker, and
added up here in the table's order, so that every way of running gives the same classifier.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyseme import __version__
from polyseme.cluster import Sharding
from polyseme.data.options import ReadOptions
from polyseme.data.tables import Hints, open_table
from polyseme.data.tables.chunks import Chunk, read_chunks
from polyseme.data.vectors import VectorFile
from polyseme.embedder import ModelSpec, RuntimeOptions, spec_to_store
from polyseme.errors import DataError
from polyseme.errors.warnings import collected_warnings, without_warnings
from polyseme.files import StrPath
from polyseme.files.pipes import rereadable
from polyseme.pipelines.tabular.evaluation import Evaluation
from polyseme.pipelines.tabular.features import RowSample
from polyseme.pipelines.tabular.fitted import FittedClassifier
from polyseme.pipelines.tabular.folds import (
    FoldAssigner,
    Folds,
    ShardStatistics,
    ShardTask,
    count_folds,
)
from polyseme.pipelines.tabular.join import FileJoin, join_vectors
from polyseme.pipelines.tabular.labels import UNLABELLED, LabelReader, check_classes
from polyseme.pipelines.tabular.model import FeatureModel
from polyseme.pipelines.tabular.options import FitOptions
from polyseme.pipelines.tabular.partial import PartialFit, digest_of
from polyseme.pipelines.tabular.plan import Plan, make_plan
from polyseme.pipelines.tabular.profile import TableProfile, profile_table
from polyseme.pipelines.tabular.reading import reporting_rows
from polyseme.pipelines.tabular.schema import ColumnIndices
from polyseme.progress import Progress
from polyseme.wording import counted


class FitResult(NamedTuple):
    fitted: FittedClassifier
    plan: Plan
    cross_validation: Evaluation


@dataclass(frozen=True, kw_only=True)
class FitJob:
    reading: ReadOptions
    options: FitOptions
    vectors: StrPath | None
    spec: ModelSpec  # used only if the features are ELMo's
    runtime: RuntimeOptions
    sharding: Sharding
    output: StrPath | None
    on_message: Callable[[str], None]

    def run(self, data: StrPath | pd.DataFrame) -> FitResult:
        partial_fit = None
        if self.output and self.sharding.is_wanted:
            partial_fit = PartialFit(self.output, self.on_message)
        with ExitStack() as until_saved:
            with self.sharding.executor() as executor, ExitStack() as reading:
                if not isinstance(data, pd.DataFrame):
                    data = reading.enter_context(rereadable(data))
                file = None if self.vectors is None else VectorFile(self.vectors)
                stamp = _stamp(data)
                table, plan, task = self._plan(data, file)
                if self.options.features == "elmo":
                    bilm = executor.prepare(self.spec, self.runtime, default_layers="concat")
                    task = replace(task, bilm=bilm)
                has_word = np.zeros((task.n_folds, plan.model.n_words), dtype=bool)
                folds = Folds([plan.model] * task.n_folds, has_word, RowSample())
                if partial_fit:
                    settings = self._settings(data, task, file)
                    folds = partial_fit.open(folds, settings, resume=self.sharding.resume)
                    until_saved.enter_context(partial_fit.saving_on_failure(folds))

                with collected_warnings():  # the first pass has given them
                    opened = reading.enter_context(open_table(data, self.reading, self._hints()))
                join = file and FileJoin(file, opened, task.indices.id)
                chunks = read_chunks(opened, decimal=self.reading.decimal, is_slow=bool(task.bilm))
                shards = _ShardReader(table, task, join, lambda: _stamp(data) != stamp)
                n_rows = task.n_rows + table.n_unlabelled
                self.runtime.progress(Progress("Fitting", 0, n_rows, "rows"))
                tasks = shards.tasks(without_warnings(chunks), folds.n_shards)
                for n_read, statistics in executor.run(tasks):
                    if statistics:
                        folds.add(statistics)
                        if partial_fit:
                            partial_fit.save_if_due(folds)
                    self.runtime.progress(Progress("Fitting", n_read, n_rows, "rows"))
            if join:
                join.finish("are left out")
                check_classes(shards.classes, table.name, plan.schema.target)
            confusion, calibration = folds.validate(shards.assigner.n_groups)
            fitted = FittedClassifier(
                method=plan.method,
                schema=plan.schema,
                model=reduce(FeatureModel.merge, folds.models),
                calibration=calibration,
                bilm=spec_to_store(*task.bilm) if task.bilm else None,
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
        return FitResult(fitted, plan, evaluation)

    def _hints(self) -> Hints:
        named = [column for _, column in self.options.named_columns()]
        return Hints(named, keeps_empty_rows=self.vectors is not None)

    def _plan(
        self, data: StrPath | pd.DataFrame, file: VectorFile | None
    ) -> tuple[TableProfile, Plan, ShardTask]:
        with open_table(data, self.reading, self._hints()) as opened:
            chunks = read_chunks(opened, decimal=self.reading.decimal)
            chunks = reporting_rows(chunks, "Reading", self.runtime.progress)
            table = profile_table(opened, chunks, self.options, has_vectors=bool(file))
        plan = make_plan(table, self.options, has_file=bool(file))
        schema, n_rows = plan.schema, table.classes.total()
        at = {name: index for index, name in enumerate(schema.names)}
        task = ShardTask(
            schema=schema,
            method=plan.method,
            indices=ColumnIndices(at, at[schema.target], at.get(schema.id or "")),
            model=plan.model,
            n_rows=n_rows,
            n_folds=count_folds(n_rows, len(schema.tabular)),
        )
        task.check_size(file.dim if file else 0)
        self.on_message(plan.describe())
        if table.n_unlabelled:
            self.on_message(f"Leaving out {counted(table.n_unlabelled, 'row')} with no label.")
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
        has_changed: Callable[[], bool],
    ) -> None:
        self._table, self._task, self._join, self._has_changed = table, task, join, has_changed
        self.classes: Counter[str] = Counter()
        texts, cells = (
            [task.indices.columns[column.name] for column in columns]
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
        if self._has_changed() or self.classes - self._table.classes:
            raise DataError(
                f"{self._table.name} changed while it was being read. Fit again, or fit a copy."
            )


def _stamp(data: StrPath | pd.DataFrame) -> tuple[int, int] | None:
    """What changes when a file is written to."""
    if isinstance(data, pd.DataFrame) or not os.path.exists(data):
        return None
    found = os.stat(data)
    return found.st_size, found.st_mtime_ns
