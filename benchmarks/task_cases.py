"""The tasks' data, and scores whose examples can be resampled."""

import os
import subprocess
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np

from polyseme import tasks
from polyseme.data.options import ReadOptions
from polyseme.metrics import clusters
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.datasets import read_examples
from polyseme.tasks.coref.task import clusters_in_tokens

N_RESAMPLES = 2000
# A budget is CPU time on one thread, so that the machine's other work doesn't change a score.
ON_CPU_CLOCK = (
    "import threading, time; time.monotonic = time.process_time; "
    "from polyseme.cli import main; main()"
)


class Case(NamedTuple):
    task: str
    data: str
    train: list[str]
    dev: str | None  # None holds out some of training
    test: str
    minutes: float
    settings: dict = {}  # noqa: RUF012


def _splits(pattern: str, names: tuple[str, ...] = ("train", "dev", "test")) -> tuple:
    train, dev, test = map(pattern.format, names)
    return [train], dev, test


CASES = {
    "ner": Case(
        "ner", "CoNLL-2003", *_splits("conll2003/eng.{}.gz", ("train", "testa", "testb")), 5
    ),
    "tag": Case("tag", "EWT UPOS", *_splits("ud_english_ewt/en_ewt-ud-{}.conllu.gz"), 5),
    "sentiment": Case("sentiment", "SST-5", *_splits("sst5/{}.txt.gz"), 5),
    "entailment": Case(
        "entailment",
        "11% of SNLI",
        [f"snli/snli_1.0_train_{part}.jsonl.gz" for part in ("subset", "extra")],
        *_splits("snli/snli_1.0_{}.jsonl.gz")[1:],
        5,
        {"balance": True},
    ),
    "qa": Case(
        "qa",
        "SQuAD 1.1 dev",
        ["squad/train-v1.1.json.gz"],
        None,
        "squad/dev-v1.1.json.gz",
        12,
        {"precision": "int8", "cache_gb": 9},
    ),
    "srl": Case("srl", "PropBank EWT", *_splits("propbank_ewt/{}.gold_conll.gz"), 9),
    "coref": Case("coref", "LitBank", *_splits("litbank/{}.conll.gz"), 5),
    "ontogum": Case("coref", "OntoGUM", *_splits("ontogum/{}.conll.gz"), 4),
}


def train(case: Case, model: str, data: Path, folder: Path) -> float:
    """Train by the command, or go on with a stopped run. Returns its minutes of CPU time."""
    flags = [flag for name in case.train for flag in ("--train", data / name)]
    flags += ["--dev", data / case.dev] if case.dev else []
    for name, value in {"elmo": model, "max_minutes": case.minutes, **case.settings}.items():
        flags += [f"--{name.replace('_', '-')}", *[value] * (value is not True)]
    command = [sys.executable, "-c", ON_CPU_CLOCK, "task", "train", case.task, *flags, "-o", folder]
    started = children_seconds()
    subprocess.run(
        [*map(str, command), "--threads", "1", "--resume"], env=harness.fast_variables(), check=True
    )
    return (children_seconds() - started) / 60


def children_seconds() -> float:
    """The CPU time of the processes that this one has started and waited for."""
    return sum(os.times()[2:4])


def read(task: str, path: Path) -> list:
    with warnings.catch_warnings(action="ignore"):
        return list(read_examples(TASKS[task], path, ReadOptions(), "words", True))


def tallies(model: tasks.TaskModel, path: Path) -> list:
    """Something for each example, whose sum `score` turns into the task's headline."""
    task, examples, found = TASKS[model.task], read(model.task, path), []
    for example, answer in zip(examples, model._predictor(examples), strict=True):
        if model.task == "coref":
            response = clusters_in_tokens(example, answer)
            found.append(clusters.tally(example.target.clusters, response).tolist())
            continue
        scores = task.score([example], [answer])
        chances = scores.get("n_rows", 1)
        if "n_spans" in scores:
            chances = scores["n_spans"] + scores["n_predicted"]
        found.append([scores["score"] * chances, chances])
    return found


def score(total: np.ndarray, task: str) -> np.ndarray:
    if task == "coref":
        return clusters.rates(total)[..., 2].mean(axis=-1)
    return total[..., 0] / total[..., 1]


def gain(without: list, with_elmo: list, task: str) -> tuple[np.ndarray, str]:
    """The two scores, and their difference with its 95% interval over resampled examples."""
    rng, n = np.random.default_rng(0), len(without)
    counts = np.vstack([np.ones(n), rng.multinomial(n, np.full(n, 1 / n), N_RESAMPLES)])
    scores = np.array([score(np.tensordot(counts, own, 1), task) for own in (without, with_elmo)])
    gains = 100 * (scores[1] - scores[0])
    low, high = np.percentile(gains[1:], [2.5, 97.5])
    return scores[:, 0], f"{gains[0]:+.1f} ({low:+.1f} to {high:+.1f})"
