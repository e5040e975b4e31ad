"""Each task with ELMo and without, given the same time. Run it again to go on where it stopped."""

import argparse
import json
import subprocess
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
from limits import COMMAND

from polyseme import tasks
from polyseme.data.records import RecordOptions
from polyseme.report.plain import percent
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.datasets import read_examples

DATA = harness.SHARED / "data"
N_RESAMPLES = 2000


class Case(NamedTuple):
    data: str
    train: list[str]
    dev: str
    test: str
    flags: tuple[str, ...] = ()


CASES = {
    "ner": Case(
        "CoNLL-2003", ["conll2003/eng.train.gz"], "conll2003/eng.testa.gz", "conll2003/eng.testb.gz"
    ),
    "sentiment": Case("SST-5", ["sst5/train.txt.gz"], "sst5/dev.txt.gz", "sst5/test.txt.gz"),
    "entailment": Case(
        "SNLI, 11%",
        [f"snli/snli_1.0_train_{part}.jsonl.gz" for part in ("subset", "extra")],
        "snli/snli_1.0_dev.jsonl.gz",
        "snli/snli_1.0_test.jsonl.gz",
        ("--balance",),
    ),
}


def run(task: str, elmo: str, minutes: float, work: Path) -> dict:
    """Train, unless that was done, and tally each test example as (credit, chances)."""
    case, folder = CASES[task], work / f"{task}-{Path(elmo).name}-{minutes:g}"
    if not (result := folder / "result.json").exists():
        files = [flag for name in case.train for flag in ("--train", DATA / name)]
        flags = ["--dev", DATA / case.dev, "--elmo", elmo, "--max-minutes", minutes, *case.flags]
        started = time.perf_counter()
        command = [COMMAND, "task", "train", task, *files, *flags, "-o", folder, "--resume"]
        subprocess.run(list(map(str, command)), check=True)
        took = (time.perf_counter() - started) / 60
        model = tasks.load(folder)
        found = {"minutes": took, "dev": model.dev_score, "mix": model.mix}
        result.write_text(json.dumps({**found, "tallies": tally(model, DATA / case.test)}))
    return json.loads(result.read_text())


def tally(model: tasks.TaskModel, path: Path) -> list[tuple[int, int]]:
    """Accuracy and F1 are both the sum of the firsts over the sum of the seconds."""
    with warnings.catch_warnings(action="ignore"):
        examples = list(read_examples(TASKS[model.task], path, RecordOptions(), "words", True))
    texts = ([list(text.words) for text in example.texts] for example in examples)
    answers = model.predict(found if found[1:] else found[0] for found in texts)
    if model.task != "ner":
        return [(int(a["label"] == e.target), 1) for a, e in zip(answers, examples, strict=True)]
    spans = ({(e["start"], e["end"], e["label"]) for e in a["entities"]} for a in answers)
    pairs = zip(spans, (set(example.target) for example in examples), strict=True)
    return [(2 * len(found & gold), len(found) + len(gold)) for found, gold in pairs]


def compare(without: dict, with_elmo: dict) -> list[str]:
    """The two scores, and the gain with its 95% interval over resampled test examples."""
    tallies = np.array([without["tallies"], with_elmo["tallies"]])  # (model, example, 2)
    rng, n = np.random.default_rng(0), tallies.shape[1]
    counts = np.vstack([np.ones(n), rng.multinomial(n, np.full(n, 1 / n), N_RESAMPLES)])
    credit, chances = np.moveaxis(counts @ tallies, 2, 0)
    scores = credit / chances
    gains = 100 * (scores[1] - scores[0])
    low, high = np.percentile(gains[1:], [2.5, 97.5])
    return [*map(percent, scores[:, 0]), f"{gains[0]:+.1f} ({low:+.1f} to {high:+.1f})"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help="by default, all")
    parser.add_argument("--minutes", type=float, default=5, help="for each run")
    parser.add_argument("--elmo", default="mini")
    parser.add_argument("--work", type=Path, default=harness.WORK / "tasks")
    args = parser.parse_args()
    rows = []
    for task in args.names:
        both = [run(task, elmo, args.minutes, args.work) for elmo in ("none", args.elmo)]
        weights = both[1]["mix"]["input"]["weights"]
        rows.append(
            [
                f"`{task}`",
                CASES[task].data,
                *compare(*both),
                ", ".join(percent(found["dev"]) for found in both),
                ", ".join(f"{found['minutes']:.1f}" for found in both),
                ", ".join(f"{weight:.2f}" for weight in weights),
            ]
        )
    print(f"{harness.describe_machine()}\n")
    header = [
        "Task",
        "Data",
        "Without",
        "With ELMo",
        "Gain (95% interval)",
        "Dev",
        "Minutes",
        "Mix",
    ]
    harness.print_table(header, rows)


if __name__ == "__main__":
    main()
