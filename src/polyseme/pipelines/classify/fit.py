"""`classify fit`: one pass to learn what the columns are, and one to learn from them.

Each row goes to one of five folds. Their statistics add up to the model, and any four of them to a
model that hasn't seen the fifth, so cross-validation costs no further pass.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from polyseme.classify import direct
from polyseme.classify.arrays import Array
from polyseme.classify.scatter import most_columns
from polyseme.data.table import TableOptions, open_table
from polyseme.data.table.chunks import Chunk, read_chunks
from polyseme.data.vectors import VectorFile
from polyseme.embedder.record import BilmRecord, Running
from polyseme.errors import DataError, PolysemeWarning, UsageError
from polyseme.files import StrPath
from polyseme.files.pipes import rereadable
from polyseme.metrics.classification import Confusion
from polyseme.pipelines.classify.features import Featuriser, Join
from polyseme.pipelines.classify.fitted import Fitted, encoder
from polyseme.pipelines.classify.labels import LabelReader, check_classes
from polyseme.pipelines.classify.learner import Learner
from polyseme.pipelines.classify.methods import METHODS
from polyseme.pipelines.classify.plan import Plan, Wishes, make_plan
from polyseme.pipelines.classify.sample import Rows, Sample
from polyseme.pipelines.classify.schema import Places
from polyseme.pipelines.classify.survey import Roles, survey
from polyseme.progress import OnProgress, Progress

N_FOLDS = 5
_DEALS = 1009  # shuffled rounds of the folds, which the classes go through again and again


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
    vectors: StrPath | None = None,
    on_plan: Callable[[Plan], None] = lambda plan: None,
) -> Fit:
    """`bilm` is used only if the features are ELMo's."""
    join = None if vectors is None else Join(VectorFile(vectors))
    with rereadable(path) as path:
        name = str(path)
        with open_table(path, options, roles.hints()) as table:
            chunks = counted(
                read_chunks(table, decimal=options.decimal), "Reading", running.progress
            )
            found = survey(table, chunks, roles, has_vectors=bool(join))
        plan = make_plan(found, name, roles, wishes, has_file=bool(join))
        schema, method = plan.schema, plan.method
        folds = _Folds(plan, found.classes)
        on_plan(plan)

        encode, record = None, None
        if wishes.features == "elmo":
            elmo, record = bilm.load(running)
            encode = encoder(elmo, record)
        at = {column: index for index, column in enumerate(schema.names)}
        places = Places(at, at[schema.target], None if schema.id is None else at[schema.id])
        featurise = Featuriser(schema, method, places, encode, join)
        read_labels = LabelReader(schema.label_map)
        chunks = _read_again(path, options, roles, is_slow=bool(encode))
        for chunk in counted(chunks, "Fitting", running.progress, found.classes.total()):
            features, kept = featurise(chunk)
            labels = np.array(read_labels(chunk, at[schema.target]), dtype=object)[kept]
            folds.add(Rows(features, labels, folds.deal(labels)))
    if join:
        join.report(name, "are left out", by_number=schema.id is None)
        check_classes(folds.seen, name, schema.target)
    learner = reduce(Learner.merge, folds.learners)
    if not learner.features():
        raise DataError(f"{name} has no words in {schema.texts[0].name!r}. Check --text.")
    joined_dim = join.file.dim if join else 0
    fitted = Fitted(
        method=method, schema=schema, learner=learner, bilm=record, joined_dim=joined_dim
    )
    learner.models()  # any warning belongs to this model, and not to a fold's
    return Fit(fitted, plan, folds.seen.total(), folds.validate(), folds.sample)


def counted(
    chunks: Iterable[Chunk], task: str, progress: OnProgress, total: int | None = None
) -> Iterator[Chunk]:
    n_rows = 0
    for chunk in chunks:
        progress(Progress(task, n_rows, total, "rows"))
        yield chunk
        n_rows += len(chunk)


def _read_again(
    path: StrPath, options: TableOptions, roles: Roles, *, is_slow: bool
) -> Iterator[Chunk]:
    """Without the warnings that the first pass has given."""

    def chunks() -> Iterator[Chunk]:
        with open_table(path, options, roles.hints()) as table:
            yield from read_chunks(table, decimal=options.decimal, is_slow=is_slow)

    rest = chunks()
    while True:
        with warnings.catch_warnings(action="ignore", category=PolysemeWarning):
            chunk = next(rest, None)
        if chunk is None:
            return
        yield chunk


class _Folds:
    def __init__(self, plan: Plan, classes: Counter[str]) -> None:
        self._plan = plan
        self.learners = [plan.learner.fresh() for _ in range(N_FOLDS)]
        self.sample = Sample()
        self.seen: Counter[str] = Counter()
        self._terms: set[str] = set()
        rounds = np.tile(np.arange(N_FOLDS), (_DEALS, 1))
        self._deck = np.random.default_rng(0).permuted(rounds, axis=1).ravel().tolist()
        # Each class starts where the one before it will end, so that small ones are spread too.
        ends = np.cumsum([0, *classes.values()]).tolist()
        self._starts = dict(zip(classes, ends, strict=False))
        self._check(plan.learner.width())

    def deal(self, labels: Array) -> Array:
        """Every class is shared out evenly, whatever the order of the rows."""
        folds = []
        for label in labels:
            folds.append(self._deck[(self._starts[label] + self.seen[label]) % len(self._deck)])
            self.seen[label] += 1
        return np.array(folds, dtype=np.intp)

    def add(self, rows: Rows) -> None:
        if METHODS[self._plan.method].is_discriminant:
            self._terms.update(rows.features.words.terms)
            self._check(
                self._plan.learner.width() + rows.features.vectors.shape[1] + len(self._terms)
            )
        for fold, learner in enumerate(self.learners):
            if len((part := rows.select(np.flatnonzero(rows.folds == fold))).labels):
                learner.learn(part.features, part.labels)
        self.sample.add(rows)

    def validate(self) -> Confusion:
        confusion = Confusion()
        for fold in range(N_FOLDS):
            others = reduce(Learner.merge, self.learners[:fold] + self.learners[fold + 1 :])
            for rows in self.sample:
                if len((part := rows.select(np.flatnonzero(rows.folds == fold))).labels):
                    with warnings.catch_warnings(action="ignore", category=PolysemeWarning):
                        confusion.add(part.labels, others.predict(part.features))
        return confusion

    def _check(self, width: int) -> None:
        learner = self._plan.learner
        if METHODS[self._plan.method].is_discriminant:
            n_matrices = 1 if self._plan.method == "lda" else len(learner.classes)
            if width > (most := most_columns(N_FOLDS * n_matrices)):
                raise UsageError(
                    f"{width:,} columns are too many for {self._plan.method}, which takes up to "
                    f"{most:,} here, so that the five folds' scatter fits in memory. Use naive "
                    "Bayes, which has no such limit (--method mixed-nb), or fewer columns."
                )
        for estimator in learner.estimators:
            direct.check(estimator, np.array(learner.classes), width)
