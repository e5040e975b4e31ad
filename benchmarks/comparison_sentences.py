"""What `comparison.py` asks of sentence vectors: STS-B, and Banking77 from ten labels a class."""

import csv
from collections.abc import Callable
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression

Encode = Callable[[list[str]], np.ndarray]  # gives unit vectors

N_LABELS, N_SEEDS = 10, 5
STRENGTHS = (10, 100, 1000)  # logistic regression's C
TYPO_RATE = 0.2


def mistyped(text: str, rng: np.random.Generator) -> str:
    """Two neighbouring letters change places in a fifth of the words of over three letters."""
    words = text.split()
    for index, word in enumerate(words):
        if len(word) > 3 and rng.random() < TYPO_RATE:
            at = rng.integers(1, len(word) - 1)
            words[index] = word[:at] + word[at + 1] + word[at] + word[at + 2 :]
    return " ".join(words)


def score_similarity(encode: Encode, data: Path, split: str) -> dict[str, float]:
    """Spearman's correlation of cosines, also with each pair's second sentence altered."""
    with harness.open_text(harness.find_data(data, f"stsb/{split}.csv.gz")) as file:
        first, second, gold = zip(*csv.reader(file), strict=True)
    rng = np.random.default_rng(0)
    forms = {
        "as written": second,
        "lower case": map(str.lower, second),
        "capitals": map(str.upper, second),
        "typing errors": [mistyped(text, rng) for text in second],
    }
    texts = [text for form in (first, *forms.values()) for text in form]
    left, *rights = np.split(encode(texts), len(forms) + 1)
    return {
        name: spearmanr((left * right).sum(axis=1), np.array(gold, float)).statistic
        for name, right in zip(forms, rights, strict=True)
    }


def score_intents(encode: Encode, data: Path, split: str) -> dict[str, float]:
    """C is chosen with the first sample, on the other samples' rows. They are also the dev set."""
    train, test = (
        pd.read_csv(harness.find_data(data, f"banking77/{name}.csv.gz"))
        for name in ("train", "test")
    )
    samples = [train.groupby("category").sample(N_LABELS, random_state=n) for n in range(N_SEEDS)]
    rows = pd.concat([*samples, test] if split == "test" else samples, keys=range(N_SEEDS + 1))
    vectors, labels = encode(rows.text.tolist()), rows.category.to_numpy()
    parts, numbers = (rows.index.get_level_values(level).to_numpy() for level in (0, 1))
    vectors -= vectors[parts < N_SEEDS].mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    def accuracy(seed: int, strength: float, split: str) -> float:
        seen = parts == seed
        unseen = (parts < N_SEEDS) & ~np.isin(numbers, numbers[seen])
        scored = parts == N_SEEDS if split == "test" else unseen
        model = LogisticRegression(C=strength, max_iter=1000).fit(vectors[seen], labels[seen])
        return model.score(vectors[scored], labels[scored])

    best = max(STRENGTHS, key=lambda strength: accuracy(0, strength, "dev"))
    scores = [accuracy(seed, best, split) for seed in range(N_SEEDS)]
    return {"mean": np.mean(scores), "deviation": np.std(scores, ddof=1)}
