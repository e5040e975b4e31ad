"""Inputs and comparisons for the tests of sharded runs."""

from pathlib import Path

import numpy as np
import pandas as pd

import polyseme
from support import grammar_text, random_sentences


def numbered_text(n_lines):
    """No two lines are alike, so one that is lost, doubled or moved shows."""
    sentences = random_sentences(n_lines, longest=12)
    return "".join(f"{number} {' '.join(words)}\n" for number, words in enumerate(sentences))


def labelled_text(n_rows):
    texts = grammar_text(n_rows).splitlines()
    rng = np.random.default_rng(0)
    kinds = [text.split()[0] if rng.random() < 0.8 else "my" for text in texts]
    texts = [f"{text} w{number % 211}" for number, text in enumerate(texts)]
    return pd.DataFrame({"text": texts, "kind": kinds})


def contents(path):
    """Exact, since a sentence's vectors don't depend on its batch."""
    return [
        (row.id, row.tokens, row.offsets, row.line, row.vectors.shape, row.vectors.tobytes())
        for row in polyseme.read_vectors(path)
    ]


def shards_in(folder):
    """With what tells a file from a later one of the same name."""
    paths = sorted(Path(folder).glob("[0-9]*.safetensors"))
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}
