"""`polyseme classify label` with its defaults, beside TF-IDF and all-MiniLM-L6-v2.

MiniLM needs the `distil` extra and a download. Every text is embedded once, and kept on disk.
"""

import argparse
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import harness
import minilm
import numpy as np
import pandas as pd
from labelled_texts import NAMES, DataSet, VectorCache, argument_parser, cached_bilm, draw, read_set
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score as auc
from sklearn.pipeline import make_pipeline

import polyseme
from polyseme.data.options import ReadOptions
from polyseme.embedder import ModelSpec, RuntimeOptions
from polyseme.pipelines import fit_classifier
from polyseme.pipelines.tabular.labelling import LabelResult, label_table
from polyseme.pipelines.tabular.options import FitOptions
from polyseme.pipelines.tabular.training import FitJob
from polyseme.wording import percent

N_ROWS, N_LABELLED = 2000, 120  # in a sheet
N_ROUNDS, N_NEXT = 5, 20
FLIPPED = 0.05

Rows = Iterator[list[str]]
Sets = dict[str, DataSet]


def label(sheet: pd.DataFrame) -> LabelResult:
    """`pipelines.label`, with the scores behind its marks."""
    job = FitJob(
        reading=ReadOptions(),
        options=FitOptions(target="label", is_labelling=True),
        spec=ModelSpec(pool="mean"),
        runtime=RuntimeOptions(),
        on_message=lambda message: None,
    )
    return label_table(job, sheet, n_next=N_NEXT)


def hiding(table: pd.DataFrame, is_shown: np.ndarray) -> pd.DataFrame:
    return table.assign(label=table.label.where(is_shown))


def fitted_accuracy(train: pd.DataFrame, test: pd.DataFrame) -> float:
    """`label` fits this same classifier."""
    return (fit_classifier(train, "label").predict(test) == test.label).mean()


def accuracy_rows(sets: Sets, arguments: argparse.Namespace) -> Rows:
    vectors = VectorCache(arguments.cache / "minilm.npz", minilm.encode)
    tf_idf = make_pipeline(TfidfVectorizer(sublinear_tf=True), minilm.regression())

    def measure(train: pd.DataFrame, test: pd.DataFrame) -> list[float]:
        peer = minilm.regression().fit(vectors(list(train.text)), train.label)
        return [
            fitted_accuracy(train, test),
            peer.score(vectors(list(test.text)), test.label),
            tf_idf.fit(train.text, train.label).score(test.text, test.label),
        ]

    for size in 10, 20:
        means = []
        for name, train, test in sets.values():
            runs = [measure(draw(train, size, seed), test) for seed in range(arguments.seeds)]
            means.append(np.mean(runs, axis=0))
            yield [name, str(size), *map(percent, means[-1])]
        yield ["Mean", str(size), *map(percent, np.mean(means, axis=0))]
    vectors.save()


def rounds_rows(sets: Sets, arguments: argparse.Namespace) -> Rows:
    for name, train, test in sets.values():
        runs = []
        for seed in range(arguments.seeds):
            sheet = train[:N_ROWS].sample(frac=1, random_state=seed)
            is_shown = np.arange(N_ROWS) < N_LABELLED
            for _ in range(N_ROUNDS):
                is_shown |= label(hiding(sheet, is_shown)).rows.marks == "label next"
            at_random = sheet[: is_shown.sum()]
            runs.append([fitted_accuracy(rows, test) for rows in (sheet[is_shown], at_random)])
        gains = 100 * np.subtract(*np.transpose(runs))
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        yield [name, *map(percent, np.mean(runs, axis=0)), f"{gains.mean():+.1f} ± {error:.1f}"]


def review_rows(sets: Sets, arguments: argparse.Namespace) -> Rows:
    _, train, test = sets["Banking77"]
    intents, n, runs = np.unique(train.label), len(test), []
    for seed in range(arguments.seeds):
        random, rows = np.random.default_rng(seed), draw(train, 20, seed)
        is_flipped = random.permutation(len(rows)) < FLIPPED * len(rows)
        shifts = random.integers(1, len(intents), len(rows)) * is_flipped
        flipped = intents[(np.searchsorted(intents, rows.label) + shifts) % len(intents)]
        is_marked = label(rows.assign(label=flipped)).rows.marks == "check label"

        unknown = random.permutation(intents)[: round(len(intents) / 3)]
        sheet = pd.concat([test.assign(label=None), rows[~rows.label.isin(unknown)]])
        found, is_new = label(sheet).rows, test.label.isin(unknown).to_numpy()
        is_unfamiliar = found.marks[:n] == "unfamiliar"
        runs.append(
            {
                "Flipped labels marked `check label`": is_marked[is_flipped].mean(),
                "Those marks that are flipped labels": is_flipped[is_marked].mean(),
                "AUC of the score behind `unfamiliar`": auc(~is_new, found.familiarity[:n]),
                "AUC of `confidence` alone": auc(~is_new, found.confidence[:n]),
                "New intents' rows marked `unfamiliar`": is_unfamiliar[is_new].mean(),
                "Other rows marked `unfamiliar`": is_unfamiliar[~is_new].mean(),
            }
        )
    yield from ([name, percent(mean)] for name, mean in pd.DataFrame(runs).mean().items())


def estimate_rows(sets: Sets, arguments: argparse.Namespace) -> Rows:
    for name, train, _ in sets.values():
        totals, is_covered = np.zeros((3, 2)), []
        for seed in range(arguments.seeds):
            sheet = train[:N_ROWS].sample(frac=1, random_state=seed)
            is_new = np.arange(N_ROWS) >= (5 if name == "Banking77" else 1) * N_LABELLED
            result, sizes = label(hiding(sheet, ~is_new)), sheet.label.value_counts()
            confidence = result.rows.confidence[is_new]
            is_right = (np.array(result.rows.labels)[result.rows.predicted] == sheet.label)[is_new]
            totals[0] += confidence.sum(), is_right.sum()
            for at, level in enumerate(result.acceptable, 1):
                is_accepted = confidence >= (level.least_confidence or np.inf)
                is_accepted &= pd.isna(result.rows.marks[is_new])
                totals[at] += is_accepted.sum(), is_right[is_accepted].sum()
            is_covered += [c.low <= sizes[own] <= c.high for own, c in result.counts.items()]
        n_rows = is_new.sum() * arguments.seeds
        accepted = ((n / n_rows, n_right / n if n else None) for n, n_right in totals[1:])
        shares = [*totals[0] / n_rows, *(share for pair in accepted for share in pair)]
        yield [name, *map(percent, [*shares, np.mean(is_covered)])]


def speed_rows(sets: Sets, arguments: argparse.Namespace) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        sheet, output = Path(folder, "sheet.csv"), Path(folder, "labelled.csv")
        table = sets["Banking77"].train[:N_ROWS]
        hiding(table, np.arange(N_ROWS) < N_LABELLED).to_csv(sheet, index=False)
        ours = ["-m", "polyseme", "classify", "label", sheet, "--target", "label", "-o", output]
        commands = {
            "`classify label`": ours + ["--model", arguments.model] * bool(arguments.model),
            "MiniLM in PyTorch": [minilm.__file__, sheet, Path(folder, "theirs.csv")],
        }
        for name, command in commands.items():
            seconds = []
            for offline in "01":  # the first run may fetch MiniLM, or read from a cold disk
                started = time.perf_counter()
                harness.run_quietly(
                    [sys.executable, *command], is_peer=False, HF_HUB_OFFLINE=offline
                )
                seconds.append(time.perf_counter() - started)
            yield [name, f"{min(seconds):.1f}"]


TABLES = {
    "accuracy": (
        accuracy_rows,
        ["Data", "Labels a class", "polyseme, %", "MiniLM, %", "TF-IDF, %"],
    ),
    "rounds": (rounds_rows, ["Data", "`label next`, %", "At random, %", "Gain, points"]),
    "review": (review_rows, ["Banking77", "%"]),
    "estimates": (
        estimate_rows,
        [
            *("Data", "Mean confidence, %", "Accuracy, %", "Accepted at 90, %", "Right, %"),
            *("Accepted at 95, %", "Right, %", "Intervals that hold, %"),
        ],
    ),
    "speed": (speed_rows, ["2,000 texts", "Seconds"]),
}


def main() -> None:
    arguments = argument_parser(__doc__, list(TABLES)).parse_args()
    warnings.simplefilter("ignore", polyseme.PolysemeWarning)
    warnings.filterwarnings("ignore", "The number of unique classes")  # scikit-learn's
    sets = {name: read_set(arguments.data, name, is_dev=arguments.dev) for name in NAMES}
    harness.log(harness.describe_machine())
    with cached_bilm(arguments):
        for name in arguments.tables:
            rows, header = TABLES[name]
            harness.print_table(header, rows(sets, arguments))


if __name__ == "__main__":
    main()
