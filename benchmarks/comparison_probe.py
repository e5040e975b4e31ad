"""The one probe of `comparison.py`: its data, and its search for what suits each model."""

import random
from functools import cache
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from polyseme.data.annotations.tagged import TaggedFile
from polyseme.data.options import ReadOptions

EWT_WORDS = {"train": 30_000, "dev": 10_000, "test": None}
N_HELD_OUT = 1000  # of TREC's training questions, as it has no development set
POOLS = {
    "mean": lambda rows: rows.mean(axis=0),
    "first": lambda rows: rows[0],
    "last": lambda rows: rows[-1],
    "max": lambda rows: rows.max(axis=0),
}
TOLERANCE = 1e-3  # a tenth of this takes five times as long, for 0.1 points on EWT dev


class Task(NamedTuple):
    """Training, development and test examples, in that order."""

    sentences: list[list[str]]
    unit: str  # what has a label: "words" or "sentences"
    labels: list[list[str]]


class Choice(NamedTuple):
    layers: tuple[int, ...]
    pool: str = "mean"
    log_c: float = -2


def read_ewt(data: Path) -> Task:
    sentences, labels = [], []
    for split, n_words in EWT_WORDS.items():
        found = list(TaggedFile(harness.find_data(data, harness.EWT.format(split)), ReadOptions()))
        random.Random(0).shuffle(found)
        if n_words:
            del found[np.cumsum([len(one.words) for one in found]).searchsorted(n_words) + 1 :]
        sentences += [one.words for one in found]
        labels.append([tag for one in found for tag in one.tags])
    return Task(sentences, "words", labels)


def read_trec(data: Path) -> Task:
    train, test = (harness.read_trec(data, split) for split in ("train", "test"))
    random.Random(0).shuffle(train)
    splits = train[N_HELD_OUT:], train[:N_HELD_OUT], test
    sentences = [question.split() for split in splits for _, question in split]
    return Task(sentences, "sentences", [[label for label, _ in split] for split in splits])


def probe(task: Task, vectors: np.ndarray, spans: list[list[int]]) -> dict:
    """Choose on the development examples, then score the test examples once.

    Args:
        vectors: (n_rows, n_layers, dim).
        spans: the first row of each example, and the one after its last.
    """
    train, dev, test = task.labels
    starts, stops = np.array(spans).T
    (long,) = np.nonzero(stops - starts > 1)

    def features(layers: tuple[int, ...], pool: str) -> list[np.ndarray]:
        rows = vectors[:, layers].reshape(len(vectors), -1).astype(np.float32)
        pooled = rows[starts]
        for at in long:
            pooled[at] = POOLS[pool](rows[starts[at] : stops[at]])
        pooled = StandardScaler(copy=False).fit(pooled[: len(train)]).transform(pooled)
        return np.split(pooled, np.cumsum([len(train), len(dev)]))

    @cache
    def fit(choice: Choice) -> tuple[float, LogisticRegression]:
        seen, held_out, _ = features(choice.layers, choice.pool)
        model = LogisticRegression(C=10**choice.log_c, max_iter=1000, tol=TOLERANCE)
        model.fit(seen, train)
        harness.log(f"  {choice}: {(accuracy := model.score(held_out, dev)):.4f}")
        return accuracy, model

    def score(choice: Choice) -> float:
        return fit(choice)[0]

    ranked = sorted((Choice((at,)) for at in range(vectors.shape[1])), key=score, reverse=True)
    best = ranked[0]
    if len(long):
        best = max((best._replace(pool=pool) for pool in POOLS), key=score)
    joined = tuple(sorted(choice.layers[0] for choice in ranked[:3]))
    best = max(best, best._replace(layers=joined), key=score)
    for step in 0.5, -0.5:
        while score(further := best._replace(log_c=best.log_c + step)) > score(best):
            best = further
    accuracy = fit(best)[1].score(features(best.layers, best.pool)[2], test)
    pool = best.pool if len(long) else None
    return {**best._asdict(), "pool": pool, "dev": score(best), "test": accuracy}
