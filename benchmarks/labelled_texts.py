"""The labelled texts that the classifiers' benchmarks use, and their vectors, kept on disk."""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import harness
import numpy as np
import pandas as pd

from polyseme.embedder import ModelSpec, RuntimeOptions
from polyseme.pipelines.tabular.encoding import TextEncoder

NAMES = "Banking77", "TREC", "SST-2", "SMS spam"
N_DEV_ROWS = 1000


class DataSet(NamedTuple):
    name: str
    train: pd.DataFrame  # label and text, shuffled
    test: pd.DataFrame


def argument_parser(description: str, tables: Sequence[str]) -> argparse.ArgumentParser:
    parser = harness.argument_parser(description, corpus=None)
    parser.add_argument("--model", help="the biLM (default: the default one)")
    parser.add_argument("--dev", action="store_true", help="test on a part of each training set")
    parser.add_argument("--seeds", type=int, default=5, help="samples of each size (default: 5)")
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument(
        "--cache", type=Path, default=harness.WORK, metavar="DIR", help="where vectors are kept"
    )
    return parser


def read_set(data: Path, name: str, *, is_dev: bool = False) -> DataSet:
    def lines(file: str) -> list[str]:
        with harness.open_text(harness.find_data(data, file)) as opened:
            return [line.rstrip("\n") for line in opened]

    def split(part: str) -> pd.DataFrame:
        if name == "Banking77":
            table = pd.read_csv(harness.find_data(data, f"banking77/{part}.csv.gz"))
            rows = list(zip(table.category, table.text.str.strip(), strict=True))
        elif name == "TREC":
            rows = harness.read_trec(data, part)
        elif name == "SST-2":
            trees = (tree for tree in lines(f"sst5/{part}.txt.gz") if tree[1] != "2")
            rows = [("good" if tree[1] > "2" else "bad", _leaves(tree)) for tree in trees]
        else:  # which has no official split
            messages = (line.split("\t", 1) for line in lines("sms_spam/SMSSpamCollection.gz"))
            rows = list({text.strip(): (kind, text.strip()) for kind, text in messages}.values())
        table = pd.DataFrame(rows, columns=["label", "text"]).sample(frac=1, random_state=0)
        if name == "SMS spam":
            table = table[:1500] if part == "test" else table[1500:]
        return table.reset_index(drop=True)

    train = split("train")
    if is_dev:
        return DataSet(name, train[:-N_DEV_ROWS], train[-N_DEV_ROWS:])
    return DataSet(name, train, split("test"))


def _leaves(tree: str) -> str:
    words = re.findall(r" ([^() ]+)\)", tree)
    return " ".join(words).replace("-LRB-", "(").replace("-RRB-", ")")


def draw(table: pd.DataFrame, n_a_class: int, seed: int) -> pd.DataFrame:
    return table.sample(frac=1, random_state=seed).groupby("label").head(n_a_class)


class VectorCache:
    """Calls `encode` only for the texts that no earlier run has had."""

    def __init__(self, path: Path, encode: Callable[[list[str]], np.ndarray]) -> None:
        self._path, self._encode, self._vectors = path, encode, {}
        if path.exists():
            with np.load(path) as saved:
                texts = saved["texts"].tobytes().decode().split("\0")
                self._vectors = dict(zip(texts, saved["vectors"], strict=True))

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors.update(zip(new, self._encode(new), strict=True))
        return np.array([self._vectors[text] for text in texts]) if texts else self._encode([])

    def save(self) -> None:
        if not self._vectors:
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        texts = np.frombuffer("\0".join(self._vectors).encode(), np.uint8)
        np.savez(self._path, texts=texts, vectors=np.array(list(self._vectors.values())))


@contextmanager
def cached_bilm(arguments: argparse.Namespace) -> Iterator[None]:
    """Within this, the classifiers share one loaded biLM, which embeds each text once."""
    encoder = TextEncoder.load(ModelSpec(model=arguments.model, pool="mean"), RuntimeOptions())
    path = arguments.cache / f"{encoder.spec.fingerprint[:12]}.npz"
    encoder.encode = cache = VectorCache(path, encoder.encode)
    with mock.patch.object(TextEncoder, "load", return_value=encoder):
        try:
            yield
        finally:
            cache.save()
