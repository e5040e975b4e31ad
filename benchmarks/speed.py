"""polyseme beside AllenNLP and simple-elmo: throughput, latency and time to the first vector.

Each round runs every implementation once, in turn, so that a noisy machine treats them alike. The
peers try another batch size in each round, and everyone's best round counts.
"""

import json
import random
import sys
import time
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
from harness import PEERS, WORK
from worker import Sentences

import polyseme
from polyseme.engine import choose_isa, instruction_sets


class Measure(NamedTuple):
    job: str
    size: str
    text: str = "sentences"

    def __str__(self) -> str:
        return f"{TITLES.get(self.text) or TITLES[self.job]}, `{self.size}`"


N_TOKENS = 50_000
N_PROTEINS = 16
RESIDUES = "ACDEFGHIKLMNPQRSTVWY"
SIZES = ("base", "small", "original")
TITLES = {
    "throughput": "Tokens a second",
    "latency": "One 25-token sentence",
    "first-vector": "Start to first vector",
    "short": "Short texts, tokens a second",
    "proteins": "Long proteins, residues a second",
}
BEST = {"throughput": max, "latency": min, "first-vector": min}
TABLES = {
    "published": [
        Measure("throughput", "original"),
        Measure("throughput", "small"),
        Measure("latency", "original"),
        Measure("first-vector", "original"),
    ],
    "lengths": [Measure("throughput", "small", text) for text in ("short", "proteins")],
}
# The peers' batch size in each round, by the text or else by the model.
BATCH_SIZES = {
    "short": (128, 256, 64),
    "proteins": (8, 16, 4),
    "small": (32, 16, 64),
    "original": (64, 32, 128),
}
# TensorFlow's oneDNN kernels help some jobs and slow others tenfold, so simple-elmo tries both.
VARIANTS = {"simple-elmo": [{"TF_ENABLE_ONEDNN_OPTS": flag} for flag in "10"]}
NAMES = {"allennlp": "AllenNLP", "simple-elmo": "simple-elmo"}


def make_texts(sentences: Sentences) -> dict[str, Sentences]:
    rng, words = random.Random(0), chain.from_iterable(sentences)
    lengths = [rng.randint(1000, 2000) for _ in range(N_PROTEINS)]
    return {
        "sentences": sentences,
        "short": list(iter(lambda: list(islice(words, rng.randint(3, 8))), [])),
        "proteins": [rng.choices(RESIDUES, k=length) for length in lengths],
    }


def sample_batches(sentences: Sentences, batch_size: int, every: int) -> Sentences:
    """Some of a peer's sorted batches. It keeps nothing between them, so its rate is the same."""
    ordered = sorted(sentences, key=len)
    starts = range(0, len(ordered), batch_size)
    chosen = starts[every // 2 :: every] if len(starts) > every else starts
    return [tokens for start in chosen for tokens in ordered[start : start + batch_size]]


class Runner:
    def __init__(self, sentences: Sentences, threads: int, every: int, *, resume: bool) -> None:
        self._texts, self._threads, self._every = make_texts(sentences), threads, every
        self._figures = harness.Figures(WORK / "figures.json", resume=resume)

    def best(self, systems: Sequence[str], measure: Measure, n_rounds: int) -> dict[str, float]:
        rounds = [
            {system: self._take(system, measure, round_) for system in systems}
            for round_ in range(n_rounds)
        ]
        return {system: BEST[measure.job](found[system] for found in rounds) for system in systems}

    def _take(self, system: str, measure: Measure, round_: int) -> float:
        """The first round tries each variant, and the later ones keep to the best."""

        def recall(round_: int, variant: dict[str, str]) -> float:
            key = f"{system} {variant or ''} {' '.join(measure)} round {round_}"
            return self._figures.recall(key, partial(self._run, system, measure, round_, variant))

        return recall(round_, BEST[measure.job](VARIANTS.get(system, [{}]), key=partial(recall, 0)))

    def _run(self, system: str, measure: Measure, round_: int, variant: dict[str, str]) -> float:
        job, size, text = measure
        is_peer, sentences, batch_size = system in PEERS, self._texts[text], 1
        if is_peer and job == "throughput":
            batch_size = (BATCH_SIZES.get(text) or BATCH_SIZES[size])[round_]
            sentences = sample_batches(sentences, batch_size, self._every)
        (path := WORK / "sentences.json").write_text(json.dumps(sentences), encoding="utf-8")
        command = [
            harness.peer_python(system) if is_peer else sys.executable,
            Path(__file__).with_name("worker.py"),
            *(system, job, harness.find_model(size, for_peer=is_peer), path),
            *("--batch-size", batch_size, "--threads", self._threads),
        ]
        started = time.time()
        printed = harness.run_quietly(command, is_peer=is_peer, **variant)
        return float(printed.split()[-1]) - (started if job == "first-vector" else 0)


def column(figures: dict[str, float], job: str) -> list[str]:
    """Each system's figure and, for ours, its ratio to the faster peer's."""
    rates = {name: value if job == "throughput" else 1 / value for name, value in figures.items()}
    peer = max(rate for name, rate in rates.items() if name in PEERS)
    show = {
        "throughput": lambda value: f"{value:,.0f}",
        "latency": lambda value: f"{value * 1000:,.{int(value < 0.01)}f} ms",
        "first-vector": lambda value: f"{value:.{1 + (value < 1)}f} s",
    }[job]
    return [
        show(value) + ("" if name in PEERS else f" (**{rates[name] / peer:.1f}x**)")
        for name, value in figures.items()
    ]


def mean_cosines(model: Path | str, precision: str, sentences: Sentences) -> list[str]:
    exact, rounded = (
        np.concatenate(polyseme.load(model, precision=name).embed(sentences), axis=1, dtype=float)
        for name in ("float32", precision)
    )
    norms = np.linalg.norm(exact, axis=-1) * np.linalg.norm(rounded, axis=-1)
    return [f"{value:.5f}" for value in ((exact * rounded).sum(axis=-1) / norms).mean(axis=1)]


def print_accuracy(precisions: Sequence[str], sentences: Sentences) -> None:
    models = {size: harness.find_model(size) for size in SIZES}
    if (trained := harness.SHARED / "reference" / "trained").is_dir():
        models["trained"] = trained
    harness.print_table(
        ["Mean cosine to float32", "Layer 0", "Layer 1", "Layer 2"],
        (
            [f"`{name}`, {precision}", *mean_cosines(model, precision, sentences)]
            for name, model in models.items()
            for precision in precisions
        ),
    )


def main() -> None:
    parser = harness.argument_parser("Time polyseme beside AllenNLP and simple-elmo.")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--resume", action="store_true", help="keep the figures already measured")
    parser.add_argument("--tables", nargs="+", choices=(tables := [*TABLES, "accuracy"]))
    parser.add_argument("--jobs", nargs="+", choices=BEST, default=BEST)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--rounds", type=int, choices=(1, 2, 3), default=3)
    parser.add_argument("--every", type=int, default=1, help="give the peers every Nth batch")
    args = parser.parse_args()
    sentences = harness.read_sentences(args.corpus, N_TOKENS)
    precisions = instruction_sets()[choose_isa()]
    runner = Runner(sentences, args.threads, args.every, resume=args.resume)

    print(f"{harness.describe_machine()}; {args.threads} threads\n")
    systems = [*args.peers, *precisions]
    names = [NAMES.get(system, f"polyseme, {system}") for system in systems]
    for table in args.tables or tables:
        if table == "accuracy":
            print_accuracy(precisions[1:], sentences[:200])
            continue
        measures = [measure for measure in TABLES[table] if measure.job in args.jobs]
        columns = [column(runner.best(systems, each, args.rounds), each.job) for each in measures]
        harness.print_table(["", *map(str, measures)], zip(names, *columns, strict=True))


if __name__ == "__main__":
    main()
