"""Whether `classify fit` is calibrated, ignores useless columns, and pays little for privacy.

Every text is embedded once, and kept on disk.
"""

import warnings
from collections.abc import Iterator
from itertools import product

import harness
import numpy as np
import pandas as pd
from labelled_texts import DataSet, argument_parser, cached_bilm, draw, read_set
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import polyseme
from polyseme.pipelines import fit_classifier
from polyseme.pipelines.tabular.words import terms_of
from polyseme.wording import percent

N_BINS = 10
FEATURES = "words", "elmo"

_plain_runs: dict[tuple[str, str, str], list[np.ndarray]] = {}


def samples(found: DataSet, size: str, n_seeds: int) -> list[pd.DataFrame]:
    """`size` is "all", "N rows" or "N a class"."""
    if size == "all":
        return [found.train]
    n = int(size.split()[0])
    if size.endswith("rows"):
        return [found.train.sample(n, random_state=seed) for seed in range(n_seeds)]
    return [draw(found.train, n, seed) for seed in range(n_seeds)]


def predict(train: pd.DataFrame, test: pd.DataFrame, features: str) -> np.ndarray:
    """For each test row, its confidence and whether it is right."""
    classifier = fit_classifier(train, "label", features=features)
    shares = classifier.predict_proba(test)
    return np.stack([shares.max(axis=1), classifier.classes_[shares.argmax(axis=1)] == test.label])


def plain_runs(found: DataSet, features: str, size: str, n_seeds: int) -> list[np.ndarray]:
    if (key := (found.name, features, size)) not in _plain_runs:
        parts = samples(found, size, n_seeds)
        _plain_runs[key] = [predict(part, found.test, features) for part in parts]
    return _plain_runs[key]


def accuracy(runs: list[np.ndarray]) -> str:
    return percent(np.mean([is_right for _, is_right in runs]))


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """Over bins of equal width."""
    bins = np.minimum(confidence * N_BINS, N_BINS - 1).astype(int)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def calibration_rows(sets: list[DataSet], n_seeds: int) -> Iterator[list[str]]:
    for found, features, size in product(sets, FEATURES, ("10 a class", "20 a class", "all")):
        runs = plain_runs(found, features, size, n_seeds)
        confidence = percent(np.mean([confidence for confidence, _ in runs]))
        error = np.mean([calibration_error(*run) for run in runs])
        yield [found.name, features, size, accuracy(runs), confidence, f"{error:.3f}"]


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
    for found, features, size in product(sets, FEATURES, ("10 a class", "all")):
        test = with_useless_columns(found.test, n_seeds)
        parts = enumerate(samples(found, size, n_seeds))
        padded = [predict(with_useless_columns(part, seed), test, features) for seed, part in parts]
        plain = plain_runs(found, features, size, n_seeds)
        yield [found.name, features, size, accuracy(plain), accuracy(padded)]


def privacy_rows(sets: list[DataSet], n_seeds: int) -> Iterator[list[str]]:
    """Beside scikit-learn's naive Bayes on every word as it stands."""
    peer = make_pipeline(CountVectorizer(analyzer=terms_of), MultinomialNB())
    for found, size in product(sets, ("800 rows", "all")):
        theirs = [
            peer.fit(part.text, part.label).score(found.test.text, found.test.label)
            for part in samples(found, size, n_seeds)
        ]
        ours = plain_runs(found, "words", size, n_seeds)
        yield [found.name, size, percent(np.mean(theirs)), accuracy(ours)]


TABLES = {
    "calibration": (
        calibration_rows,
        ["Features", "Labels", "Accuracy, %", "Confidence, %", "ECE"],
    ),
    "useless": (useless_rows, ["Features", "Labels", "Alone, %", "With useless columns, %"]),
    "privacy": (privacy_rows, ["Labels", "Every word, %", "Nothing private, %"]),
}


def main() -> None:
    arguments = argument_parser(__doc__, list(TABLES)).parse_args()
    warnings.simplefilter("ignore", polyseme.PolysemeWarning)
    names = "TREC", "Banking77", "SMS spam"
    sets = [read_set(arguments.data, name, is_dev=arguments.dev) for name in names]
    with cached_bilm(arguments):
        for name in arguments.tables:
            rows, header = TABLES[name]
            harness.print_table(["Data", *header], rows(sets, arguments.seeds))


if __name__ == "__main__":
    main()
