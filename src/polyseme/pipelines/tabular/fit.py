"""`classify fit`: one pass to learn what the columns are, and one to learn from them.

In the second pass each chunk of rows is a shard. Its statistics are made here or on a worker, and
added up here in the table's order, so that every way of running gives the same classifier.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from polyseme import __version__
from polyseme.cluster import Sharding, settings_of
from polyseme.data.table import TableOptions, open_table
from polyseme.data.table.chunks import Chunk, read_chunks
from polyseme.data.vectors import VectorFile
from polyseme.embedder.record import BilmRecord, Running
from polyseme.errors import DataError, without_warnings
from polyseme.files import StrPath
from polyseme.files.pipes import rereadable
from polyseme.metrics.classification import Confusion
from polyseme.pipelines.tabular.features import Featuriser, Join
from polyseme.pipelines.tabular.fitted import Fitted
from polyseme.pipelines.tabular.folds import N_FOLDS, Dealer, Folds, Learnt, Lesson
from polyseme.pipelines.tabular.labels import LabelReader, check_classes
from polyseme.pipelines.tabular.learner import Learner
from polyseme.pipelines.tabular.plan import Plan, Wishes, make_plan
from polyseme.pipelines.tabular.sample import Sample
from polyseme.pipelines.tabular.schema import Places
from polyseme.pipelines.tabular.survey import Roles, survey
from polyseme.pipelines.tabular.unfinished import Unfinished, file_digest
from polyseme.progress import OnProgress, Progress


class Fit(NamedTuple):
    fitted: Fitted
    plan: Plan
    n_rows: int
    confusion: Confusion  # cross-validated, on the sample
    sample: Sample


def fit_classifier(
    path: StrPath,
    options: TableOptions,
    roles: Roles,
    wishes: Wishes,
    *,
    bilm: BilmRecord,
    running: Running,
    output: StrPath,
    sharding: Sharding,
    vectors: StrPath | None = None,
    on_plan: Callable[[Plan], None] = lambda plan: None,
    tell: Callable[[str], None] = lambda message: None,
) -> Fit:
    """Fit a classifier and save it. `bilm` is used only if the features are ELMo's."""
    unfinished = Unfinished(output, tell) if sharding.is_wanted else None
    with ExitStack() as until_saved:
        with sharding.team() as team, rereadable(path) as path:
            name, join = str(path), None if vectors is None else Join(VectorFile(vectors))
            with open_table(path, options, roles.hints()) as table:
                chunks = read_chunks(table, decimal=options.decimal)
                chunks = reporting_rows(chunks, "Reading", running.progress)
                found = survey(table, chunks, roles, has_vectors=bool(join))
            plan = make_plan(found, name, roles, wishes, has_file=bool(join))
            schema = plan.schema
            at = {column: index for index, column in enumerate(schema.names)}
            places = Places(at, at[schema.target], None if schema.id is None else at[schema.id])
            lesson = Lesson(plan.learner, Featuriser(schema, plan.method, places), None)
            lesson.check_width(0)
            on_plan(plan)
            if wishes.features == "elmo":
                lesson = replace(lesson, bilm=team.share(bilm, running))

            folds = Folds([plan.learner.fresh() for _ in range(N_FOLDS)], Sample())
            if unfinished:
                settings = _settings(path, lesson, join, options, roles, wishes)
                folds = unfinished.open(folds, settings, resume=sharding.resume)
                until_saved.enter_context(unfinished.saving_on_failure(folds))
            dealer = Dealer(found.classes)
            chunks = without_warnings(_read_again(path, options, roles, is_slow=bool(lesson.bilm)))
            running.progress(Progress("Fitting", 0, found.classes.total(), "rows"))
            for n_rows, learnt in team.run(_tasks(chunks, lesson, join, dealer, folds.n_shards)):
                if learnt:
                    folds.add(learnt, lesson)
                    if unfinished:
                        unfinished.save_if_due(folds)
                running.progress(Progress("Fitting", n_rows, found.classes.total(), "rows"))
        if join:
            join.report(name, "are left out", by_number=schema.id is None)
            check_classes(dealer.seen, name, schema.target)
        learner = reduce(Learner.merge, folds.learners)
        if not learner.features():
            raise DataError(f"{name} has no words in {schema.texts[0].name!r}. Check --text.")
        fitted = Fitted(
            method=plan.method,
            schema=schema,
            learner=learner,
            bilm=lesson.bilm.record if lesson.bilm else None,
            joined_dim=join.file.dim if join else 0,
        )
        learner.models()  # any warning belongs to this model, and not to a fold's
        confusion = folds.validate()
        fitted.save(output)
    if unfinished:
        unfinished.remove()
    return Fit(fitted, plan, dealer.seen.total(), confusion, folds.sample)


def reporting_rows(chunks: Iterable[Chunk], task: str, progress: OnProgress) -> Iterator[Chunk]:
    n_rows = 0
    for chunk in chunks:
        progress(Progress(task, n_rows, None, "rows"))
        yield chunk
        n_rows += len(chunk)


def _read_again(
    path: StrPath, options: TableOptions, roles: Roles, *, is_slow: bool
) -> Iterator[Chunk]:
    with open_table(path, options, roles.hints()) as table:
        yield from read_chunks(table, decimal=options.decimal, is_slow=is_slow)


def _tasks(
    chunks: Iterable[Chunk], lesson: Lesson, join: Join | None, dealer: Dealer, n_done: int
) -> Iterator[tuple[int, Callable[[], Learnt] | None]]:
    """Each with the number of rows read. Shards that are done still take their turn at the deal."""
    featuriser = replace(lesson.featuriser, join=join)
    schema, n_rows = featuriser.schema, 0
    read_labels = LabelReader(schema.label_map)
    for number, chunk in enumerate(chunks):
        n_rows += len(chunk)
        chunk, joined, _ = featuriser.joined(chunk)
        labels = np.array(read_labels(chunk, schema.names.index(schema.target)), dtype=object)
        task = partial(lesson.learn, chunk, joined, labels, dealer.deal(labels))
        yield n_rows, task if number >= n_done else None


def _settings(path: StrPath, lesson: Lesson, join: Join | None, *flags: Any) -> dict[str, Any]:
    """`flags` are dataclasses with a field for each flag."""
    settings = {
        f"--{name.replace('_', '-')}": list(value) if isinstance(value, tuple) else value
        for group in flags
        for name, value in asdict(group).items()
    }
    return {
        "polyseme's version": __version__,  # which decides where a table is cut
        **settings,
        **(settings_of(lesson.bilm) if lesson.bilm else {}),
        "--vectors": join.file.digest() if join else None,
        "the input": file_digest(path),
    }
