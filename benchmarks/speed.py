"""polyseme beside AllenNLP and simple-elmo: throughput, latency and time to the first vector.

Each round runs every implementation once, in turn, so that a noisy machine treats them alike. The
peers try another batch size in each round, and everyone's best round counts.
"""

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import harness
import numpy as np
from harness import PEERS, WORK

import polyseme
from polyseme.engine import choose_isa, instruction_sets

N_TOKENS = 50_000
BATCH_SIZES = {"mini": (32, 16, 64), "small": (32, 16, 64), "original": (64, 32, 128)}
N_ROUNDS = 3
JOB_TITLES = {
    "throughput": "Tokens a second",
    "latency": "One 25-token sentence",
    "first-vector": "Start to first vector",
}
TABLES = (
    [
        ("throughput", "original"),
        ("throughput", "small"),
        ("latency", "original"),
        ("first-vector", "original"),
    ],
    [(job, "mini") for job in JOB_TITLES],
)
BEST = {"throughput": max, "latency": min, "first-vector": min}
# TensorFlow's oneDNN kernels help some jobs and slow others tenfold, so simple-elmo tries both.
VARIANTS = {"simple-elmo": {f" oneDNN={flag}": {"TF_ENABLE_ONEDNN_OPTS": flag} for flag in "10"}}


class Runner:
    """Runs workers, and keeps their figures in a file so that a stopped benchmark can go on."""

    def __init__(self, sentences: list[list[str]], threads: int, *, resume: bool) -> None:
        self._threads = threads
        self._sentences = WORK / "sentences.json"
        self._sentences.write_text(json.dumps(sentences), encoding="utf-8")
        self._file = WORK / "figures.json"
        self._figures = json.loads(self._file.read_text()) if resume and self._file.exists() else {}

    def measure(self, system: str, job: str, size: str, round_: int) -> float:
        """The first round tries each variant, and the later ones keep to the best."""
        variants = VARIANTS.get(system, {"": {}})
        first = {name: self._recall(system, name, job, size, 0) for name in variants}
        return self._recall(system, BEST[job](first, key=first.__getitem__), job, size, round_)

    def _recall(self, system: str, variant: str, job: str, size: str, round_: int) -> float:
        key = f"{system}{variant} {job} {size} round {round_}"
        if key not in self._figures:
            batch_size = BATCH_SIZES[size][round_] if job == "throughput" else 1
            settings = VARIANTS[system][variant] if variant else {}
            model = harness.find_model(size, for_peer=system in PEERS)
            self._figures[key] = self._run(system, job, model, batch_size, settings)
            self._file.write_text(json.dumps(self._figures, indent=1))
            harness.log(f"{key}: {self._figures[key]:.4g}")
        return float(self._figures[key])

    def _run(
        self, system: str, job: str, model: Path | str, batch_size: int, settings: dict[str, str]
    ) -> float:
        is_peer = system in PEERS
        command = [
            harness.peer_python(system) if is_peer else sys.executable,
            Path(__file__).with_name("worker.py"),
            *(system, job, model, self._sentences),
            *("--batch-size", batch_size, "--threads", self._threads),
        ]
        started = time.time()
        printed = harness.run_quietly(command, is_peer=is_peer, **settings)
        return float(printed.split()[-1]) - (started if job == "first-vector" else 0)


def best_figures(runner: Runner, systems: Sequence[str], job: str, size: str) -> dict[str, float]:
    rounds = [
        {system: runner.measure(system, job, size, round_) for system in systems}
        for round_ in range(N_ROUNDS)
    ]
    return {system: BEST[job](figures[system] for figures in rounds) for system in systems}


def column(figures: dict[str, float], job: str) -> list[str]:
    """Each system's figure and, for ours, its ratio to the faster peer's."""
    rates = {name: value if job == "throughput" else 1 / value for name, value in figures.items()}
    peer = max(rates[name] for name in PEERS)
    show = {
        "throughput": lambda value: f"{value:,.0f}",
        "latency": lambda value: f"{value * 1000:,.{int(value < 0.01)}f} ms",
        "first-vector": lambda value: f"{value:.{1 + (value < 1)}f} s",
    }[job]
    return [
        show(value) + ("" if name in PEERS else f" (**{rates[name] / peer:.1f}x**)")
        for name, value in figures.items()
    ]


def mean_cosines(model: Path | str, precision: str, sentences: list[list[str]]) -> list[str]:
    exact, rounded = (
        np.concatenate(polyseme.load(model, precision=name).embed(sentences), axis=1, dtype=float)
        for name in ("float32", precision)
    )
    norms = np.linalg.norm(exact, axis=-1) * np.linalg.norm(rounded, axis=-1)
    return [f"{value:.5f}" for value in ((exact * rounded).sum(axis=-1) / norms).mean(axis=1)]


def main() -> None:
    parser = harness.argument_parser("Time polyseme beside AllenNLP and simple-elmo.")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--resume", action="store_true", help="keep the figures already measured")
    parser.add_argument("--mini", action="store_true", help="time the bundled model alone")
    args = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    sentences = harness.read_sentences(args.corpus, N_TOKENS)
    precisions = instruction_sets()[choose_isa()]
    runner = Runner(sentences, args.threads, resume=args.resume)

    print(f"{harness.describe_machine()}; {args.threads} threads\n")
    names = ["AllenNLP", "simple-elmo", *(f"polyseme, {name}" for name in precisions)]
    for measures in TABLES[args.mini :]:
        columns = [
            column(best_figures(runner, [*PEERS, *precisions], job, size), job)
            for job, size in measures
        ]
        header = ["", *(f"{JOB_TITLES[job]}, `{size}`" for job, size in measures)]
        harness.print_table(header, zip(names, *columns, strict=True))

    models = {size: harness.find_model(size) for size in BATCH_SIZES}
    if (trained := harness.SHARED / "reference" / "trained").is_dir():
        models["trained"] = trained
    harness.print_table(
        ["Mean cosine to float32", "Layer 0", "Layer 1", "Layer 2"],
        (
            [f"`{name}`, {precision}", *mean_cosines(model, precision, sentences[:200])]
            for name, model in models.items()
            for precision in precisions[1:]
        ),
    )


if __name__ == "__main__":
    main()
