"""The paper's analyses on dev data, with charts. Run it again to go on where it stopped."""

import argparse
import gzip
import json
import random
import shutil
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import ablation_charts
import harness
import numpy as np
from task_cases import CASES

from polyseme import tasks

ABLATED = ("srl", "entailment")
# What ends an example in each one's files.
SEPARATORS = {"srl": "\n\n", "entailment": "\n"}
# Runs are limited in steps, so their results don't depend on the machine's speed.
STEPS = {100: 2100, 10: 1000, 1: 400}  # by the percentage of the data
STEPS_FOR_WEIGHTS = {"ner": 1500, "sentiment": 1500, "qa": 1000, "coref": 800}
VARIANTS = {
    "No ELMo": {"elmo": None},
    "Top layer only": {"elmo_layers": "top"},
    "All layers, λ = 1": {"penalty": 1},
    "All layers, λ = 0.001": {"penalty": 0.001},
    "Input and output": {"elmo_at": "both"},
    "Output only": {"elmo_at": "output"},
}
WITHOUT, _, _, USUAL, BOTH, OUTPUT = VARIANTS


class Run(NamedTuple):
    task: str
    variant: str
    share: int = 100
    seed: int = 0

    @property
    def name(self) -> str:
        return f"{self.task}-{list(VARIANTS).index(self.variant)}-{self.share}-{self.seed}"


def plan(n_seeds: int) -> list[Run]:
    """One seed after another, so that a part of it is a whole table."""
    kinds = [(variant, 100) for variant in VARIANTS]
    kinds += [(variant, share) for share in (10, 1) for variant in (WITHOUT, USUAL)]
    ablations = [Run(t, *kind, seed) for seed in range(n_seeds) for kind in kinds for t in ABLATED]
    return [Run(task, BOTH) for task in STEPS_FOR_WEIGHTS] + ablations


def training_files(run: Run, data: Path, folder: Path) -> list[Path]:
    """A share is drawn by the seed, so the models that are compared have the same examples."""
    paths = [data / name for name in CASES[run.task].train]
    if run.share == 100:
        return paths
    separator = SEPARATORS[run.task]
    texts = (gzip.decompress(path.read_bytes()).decode() for path in paths)
    examples = [example for text in texts for example in text.strip().split(separator)]
    chosen = random.Random(run.seed).sample(examples, len(examples) * run.share // 100)
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / paths[0].stem).write_text(separator.join(chosen) + "\n", encoding="utf-8")
    return [path]


def perform(run: Run, args: argparse.Namespace) -> dict:
    result, folder = args.work / f"{run.name}.json", args.work / run.name
    if not result.exists():
        case, started = CASES[run.task], time.perf_counter()
        n_steps = STEPS_FOR_WEIGHTS.get(run.task, STEPS[run.share])
        settings = {"elmo": args.elmo, "balance": case.settings.get("balance", False)}
        with warnings.catch_warnings(action="ignore"):  # of roles that a small share lacks
            model = tasks.train(
                case.task,
                train=training_files(run, args.data, folder),
                dev=case.dev and args.data / case.dev,
                output=folder / "run",
                max_steps=max(round(args.scale * n_steps), 1),
                seed=run.seed,
                resume=True,
                device=args.device,
                threads=1 if args.jobs > 1 else None,
                **settings | VARIANTS[run.variant],
            )
            score = model.evaluate(args.data / case.dev)["score"] if run.task in ABLATED else None
        seconds = time.perf_counter() - started
        (draft := folder / "result").write_text(json.dumps({"score": score, "mix": model.mix}))
        draft.replace(result)
        shutil.rmtree(folder)
        harness.log(f"{run}: {score}, {seconds:.0f} s")
    return json.loads(result.read_text())


def report(results: dict[Run, dict], folder: Path) -> None:
    def scores(task: str, variant: str, share: int = 100) -> list[float]:
        return [100 * r["score"] for run, r in results.items() if run[:3] == (task, variant, share)]

    def cell(found: list[float]) -> str:
        return f"{np.mean(found):.1f}" + (f" ± {np.std(found, ddof=1):.1f}" if found[1:] else "")

    variants = {task: {name: scores(task, name) for name in VARIANTS} for task in ABLATED}
    harness.print_table(
        ["Task", *VARIANTS],
        ([f"`{task}`", *map(cell, own.values())] for task, own in variants.items()),
    )
    shares = {
        task: {
            label: {share: scores(task, variant, share) for share in sorted(STEPS)}
            for label, variant in (("without", WITHOUT), ("with ELMo", USUAL))
        }
        for task in ABLATED
    }
    harness.print_table(
        ["Training data", *(f"{share}%" for share in sorted(STEPS))],
        (
            [f"`{task}`, {label}", *map(cell, by_share.values())]
            for task, own in shares.items()
            for label, by_share in own.items()
        ),
    )
    places = ("input", "output")
    weights = {
        task: {place: results[Run(task, BOTH)]["mix"][place]["weights"] for place in places}
        for task in (*STEPS_FOR_WEIGHTS, *ABLATED)
    }
    harness.print_table(
        ["Task", *(f"At the {place}" for place in places)],
        (
            [f"`{task}`", *(", ".join(f"{w:.2f}" for w in own[place]) for place in places)]
            for task, own in weights.items()
        ),
    )
    ablation_charts.draw(variants, shares, weights, folder)
    print(f"The charts are in {folder}.")


def main() -> None:
    parser = harness.argument_parser(__doc__, corpus=None)
    parser.add_argument("--seeds", type=int, default=3, help="runs of each kind")
    parser.add_argument("--scale", type=float, default=1, help="of every run's steps")
    parser.add_argument("--jobs", type=int, default=2, help="runs at once")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--elmo", default="base")
    parser.add_argument("--work", type=Path, default=harness.WORK / "ablations")
    args = parser.parse_args()
    args.work /= f"{Path(args.elmo).name}-{args.scale:g}"
    runs = plan(args.seeds)
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        results = list(pool.map(partial(perform, args=args), runs))
    report(dict(zip(runs, results, strict=True)), args.work)


if __name__ == "__main__":
    main()
