"""A Chinese biLM with a teacher and without, given the same time, and what a classifier gains."""

import subprocess
import sys

import harness
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import polyseme
from polyseme.wording import percent

TEACHER = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
READING = "--column review --tokenizer zh --split-sentences --language zh"
N_TEST, N_LABELS, N_SEEDS = 1000, (10, 100), 10


def score(vectors: np.ndarray, labels: np.ndarray, n_labels: int, seed: int) -> float:
    """Fit on `n_labels` rows of each class, and score the others."""
    seen = pd.Series(labels).groupby(labels).sample(n_labels, random_state=seed).index
    unseen = np.setdiff1d(np.arange(len(labels)), seen)
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01))
    model.fit(vectors[seen], labels[seen])
    return balanced_accuracy_score(labels[unseen], model.predict(vectors[unseen]))


def main() -> None:
    parser = harness.argument_parser(__doc__, corpus=None)
    parser.add_argument("--minutes", default="4")
    args = parser.parse_args()
    path = harness.find_data(args.data, "chnsenticorp/ChnSentiCorp_htl_all.csv.gz")
    reviews = pd.read_csv(path).dropna().sample(frac=1, random_state=0)
    (work := harness.WORK / f"distillation-{args.minutes}").mkdir(parents=True, exist_ok=True)
    reviews[N_TEST:].to_csv(corpus := work / "reviews.csv", index=False)

    runs = {"none": [], "multilingual MiniLM": ["--teacher", TEACHER]}
    command = [sys.executable, "-m", "polyseme", "pretrain", corpus, *READING.split()]
    command += ["--size", "mini", "--max-minutes", args.minutes, "--threads", "1", "--resume"]
    side_by_side = [
        subprocess.Popen([*command, *flags, "-o", work / name]) for name, flags in runs.items()
    ]
    if any([process.wait() for process in side_by_side]):  # noqa: C419 (wait for both)
        sys.exit("A run failed.")

    rows, test = [], reviews[:N_TEST]
    for name in runs:
        vectors, labels = polyseme.load(work / name).encode(test.review), test.label.to_numpy()
        scores = [[score(vectors, labels, n, seed) for seed in range(N_SEEDS)] for n in N_LABELS]
        rows.append([name, *(f"{percent(np.mean(s))} ± {percent(np.std(s))}" for s in scores)])
    print(f"{harness.describe_machine()}\n")
    harness.print_table(["Teacher", *(f"{n} labels a class" for n in N_LABELS)], rows)


if __name__ == "__main__":
    main()
