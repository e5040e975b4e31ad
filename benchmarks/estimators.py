"""The estimators beside scikit-learn's: time to fit and to predict, on seeded data.

Everyone runs in turn in each round, and each one's best round counts.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import harness
import numpy as np
from scipy import sparse
from sklearn import discriminant_analysis, naive_bayes

from polyseme import classify

N_ROWS, N_CLASSES = 100_000, 17
N_ROUNDS = 3
LEAST_SECONDS = 0.5  # quick calls are repeated for this long in each round


def vectors(rng: np.random.Generator, y: np.ndarray) -> np.ndarray:
    means = rng.normal(0, 0.1, (N_CLASSES, 1024)).astype(np.float32)
    return rng.standard_normal((N_ROWS, 1024), dtype=np.float32) + means[y]


def counts(rng: np.random.Generator, y: np.ndarray) -> sparse.csr_array:
    """Texts of 100 words, from 50,000 that follow Zipf's law."""
    rows = np.repeat(np.arange(N_ROWS), 100)
    words = (50_000 ** rng.random(len(rows))).astype(np.int32) - 1 + y[rows].astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), dtype=np.int64), (rows.astype(np.int32), words)))


def categories(rng: np.random.Generator, y: np.ndarray) -> np.ndarray:
    return (rng.integers(0, 8, (N_ROWS, 50)) + (y[:, None] > rng.integers(0, 17, 50))) % 8


LDA = discriminant_analysis.LinearDiscriminantAnalysis
# Each of our estimators, its data, and scikit-learn's: the default first.
CASES = {
    "LinearDiscriminantAnalysis": (vectors, [LDA(), LDA(solver="lsqr"), LDA(solver="eigen")]),
    "GaussianNB": (vectors, [naive_bayes.GaussianNB()]),
    "MultinomialNB": (counts, [naive_bayes.MultinomialNB()]),
    "BernoulliNB": (counts, [naive_bayes.BernoulliNB()]),
    "ComplementNB": (counts, [naive_bayes.ComplementNB()]),
    "CategoricalNB": (categories, [naive_bayes.CategoricalNB()]),
}


def best_times(calls: list[Callable[[], Any]]) -> list[float]:
    best = [np.inf] * len(calls)
    for _ in range(N_ROUNDS):
        for at, call in enumerate(calls):
            time.sleep(0.2)  # until the last one's BLAS threads have stopped spinning
            deadline = time.perf_counter() + LEAST_SECONDS
            while (started := time.perf_counter()) < deadline:
                call()
                best[at] = min(best[at], time.perf_counter() - started)
    return best


def measure(name: str) -> list[str]:
    make, peers = CASES[name]
    rng = np.random.default_rng(0)
    X = make(rng, y := rng.integers(0, N_CLASSES, N_ROWS))
    models = [getattr(classify, name)(), *peers]
    ours, *theirs = best_times([partial(model.fit, X, y) for model in models])
    row = [f"`{name}`", f"{theirs[0] * 1000:,.0f}", f"{ours * 1000:,.0f}"]
    row.append(f"**{theirs[0] / ours:.1f}x**")
    row[-1] += f" ({min(theirs) / ours:.1f}x its fastest solver)" * (len(theirs) > 1)
    for method in "predict", "predict_proba":
        ours, peer = best_times([partial(getattr(model, method), X) for model in models[:2]])
        row.append(f"{peer / ours:.1f}x")
    return row


def main() -> None:
    parser = harness.argument_parser("Time the estimators beside scikit-learn's.", corpus=None)
    parser.add_argument("names", nargs="*", default=list(CASES), help="by default, all")
    names = parser.parse_args().names
    if (variables := harness.fast_variables()) != dict(os.environ):  # NumPy reads them on import
        sys.exit(subprocess.run([sys.executable, *sys.argv], env=variables).returncode)
    print(f"{harness.describe_machine()}\n")
    header = ["", "scikit-learn's fit, ms", "Ours, ms", "Fit", "`predict`", "`predict_proba`"]
    harness.print_table(header, map(measure, names))


if __name__ == "__main__":
    main()
