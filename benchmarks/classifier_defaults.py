"""Whether `classify fit` is calibrated, ignores useless columns, and pays little for privacy.

Each data set is embedded once, and its vectors are kept for later runs.
"""

import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import polyseme
from polyseme.embedder import ModelSpec
from polyseme.pipelines import embed_corpus, fit_classifier
from polyseme.pipelines.tabular.words import terms_of

N_BINS = 10
FEATURES = "words", "vectors"


class DataSet(NamedTuple):
    name: str
    train: pd.DataFrame  # id, label and text
    test: pd.DataFrame
    file: Path  # the vectors of all the rows
    test_vectors: np.ndarray


def read_splits(data: Path) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    names = ["label", "text"]
    yield "TREC", *(pd.DataFrame(harness.read_trec(data, s), columns=names) for s in harness.TREC)
    splits = (pd.read_csv(data / f"banking77/{split}.csv.gz") for split in ("train", "test"))
    yield "Banking77", *(table.rename(columns={"category": "label"}) for table in splits)
    with harness.open_text(data / "sms_spam/SMSSpamCollection.gz") as file:
        messages = pd.DataFrame([line.rstrip("\n").split("\t", 1) for line in file], columns=names)
    messages = messages.drop_duplicates("text").sample(frac=1, random_state=0)
    yield "SMS spam", messages[1500:], messages[:1500]


def load_sets(data: Path, model: str | None) -> Iterator[DataSet]:
    spec = ModelSpec(model=model, pool="mean").pinned(default_layers="concat")
    for name, train, test in read_splits(data):
        table = pd.concat([train, test], ignore_index=True).rename_axis("id").reset_index()
        file = harness.WORK / f"{name}-{spec.fingerprint[:12]}.npy"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            table.to_csv(texts := file.with_suffix(".csv"), index=False)
            embed_corpus(texts, file, model=model, layers=spec.layers, pool="mean", column="text")
        yield DataSet(
            name, table[: len(train)], table[len(train) :], file, np.load(file)[len(train) :]
        )


def samples(found: DataSet, size: str, n_seeds: int) -> Iterator[pd.DataFrame]:
    """`size` is "all", "N rows" or "N a class"."""
    if size == "all":
        yield found.train
        return
    for seed in range(n_seeds):
        shuffled, n = found.train.sample(frac=1, random_state=seed), int(size.split()[0])
        yield shuffled.head(n) if size.endswith("rows") else shuffled.groupby("label").head(n)


def predict(found: DataSet, train: pd.DataFrame, test: pd.DataFrame, features: str) -> np.ndarray:
    """For each test row, its confidence and whether it is right."""
    if features == "words":
        classifier, vectors = fit_classifier(train.drop(columns="id"), "label"), None
    else:
        classifier, vectors = fit_classifier(train, "label", vectors=found.file), found.test_vectors
    shares = classifier.predict_proba(test, vectors=vectors)
    return np.stack([shares.max(axis=1), classifier.classes_[shares.argmax(axis=1)] == test.label])


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """Over bins of equal width."""
    bins = np.minimum(confidence * N_BINS, N_BINS - 1).astype(int)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def calibration_rows(sets: list[DataSet], n_seeds: int) -> Iterator[list[str]]:
    for found, features, size in product(sets, FEATURES, ("10 a class", "20 a class", "all")):
        runs = [
            predict(found, part, found.test, features) for part in samples(found, size, n_seeds)
        ]
        confidence, accuracy = 100 * np.mean(runs, axis=(0, 2))
        error = np.mean([calibration_error(*run) for run in runs])
        yield [found.name, features, size, f"{accuracy:.1f}", f"{confidence:.1f}", f"{error:.3f}"]


def with_useless_columns(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    random, n = np.random.default_rng(seed), len(table)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 90, n), "D")
    return table.assign(
        received=days.strftime("%d %B %Y"),
        ticket=random.integers(10**5, 10**6, n),
        channel=random.choice(["web", "app", "phone"], n),
        agent=[f"agent{number}" for number in random.integers(0, 40, n)],
    )


def useless_rows(sets: list[DataSet], n_seeds: int) -> Iterator[list[str]]:
    for found, features, size in product(sets, FEATURES, ("20 a class", "all")):
        test, runs = with_useless_columns(found.test, n_seeds), []
        for seed, part in enumerate(samples(found, size, n_seeds)):
            tables = part, with_useless_columns(part, seed)
            runs.append([predict(found, table, test, features)[1].mean() for table in tables])
        yield [found.name, features, size, *(f"{100 * mean:.1f}" for mean in np.mean(runs, axis=0))]


def privacy_rows(sets: list[DataSet], n_seeds: int) -> Iterator[list[str]]:
    """Beside scikit-learn's naive Bayes on every word as it stands."""
    peer = make_pipeline(CountVectorizer(analyzer=terms_of), MultinomialNB())
    for found, size in product(sets, ("800 rows", "all")):
        runs = [
            (
                peer.fit(part.text, part.label).score(found.test.text, found.test.label),
                predict(found, part, found.test, "words")[1].mean(),
            )
            for part in samples(found, size, n_seeds)
        ]
        yield [found.name, size, *(f"{100 * mean:.1f}" for mean in np.mean(runs, axis=0))]


TABLES = {
    "calibration": (
        calibration_rows,
        ["Features", "Labels", "Accuracy, %", "Confidence, %", "ECE"],
    ),
    "useless": (useless_rows, ["Features", "Labels", "Alone, %", "With useless columns, %"]),
    "privacy": (privacy_rows, ["Labels", "Every word, %", "Nothing private, %"]),
}


def main() -> None:
    parser = harness.argument_parser(__doc__, corpus=None)
    parser.add_argument("--model", help="The biLM. By default the default one.")
    parser.add_argument("--seeds", type=int, default=5, help="Samples of each size.")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", polyseme.PolysemeWarning)  # a sample leaves vectors unused
    sets = list(load_sets(arguments.data, arguments.model))
    for name in arguments.tables:
        rows, header = TABLES[name]
        harness.print_table(["Data", *header], rows(sets, arguments.seeds))


if __name__ == "__main__":
    main()
