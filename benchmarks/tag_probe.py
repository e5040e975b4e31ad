"""How much syntax a model's layers hold: logistic regression from each to UPOS tags."""

import gzip
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import polyseme

Tagged = list[list[tuple[str, str]]]


def read_tagged(path: Path) -> Tagged:
    """The words and UPOS tags of a gzipped CoNLL-U file."""
    blocks = gzip.decompress(path.read_bytes()).decode().strip().split("\n\n")
    rows = ([line.split("\t") for line in block.split("\n")] for block in blocks)
    return [[(cells[1], cells[3]) for cells in block if cells[0].isdigit()] for block in rows]


def accuracies(elmo: polyseme.Embedder, train: Tagged, test: Tagged) -> list[float]:
    """From layer 0 up."""

    def examples(sentences: Tagged) -> tuple[np.ndarray, list[str]]:
        vectors = elmo.embed([[word for word, _ in pairs] for pairs in sentences])
        return np.concatenate(vectors, axis=1), [tag for pairs in sentences for _, tag in pairs]

    (train_layers, train_tags), (test_layers, test_tags) = examples(train), examples(test)
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=100))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return [
            probe.fit(seen, train_tags).score(unseen, test_tags)
            for seen, unseen in zip(train_layers, test_layers, strict=True)
        ]
