"""Exported task models: scores, calibration and agreement; and the entity tagger beside its peers.

All times but the service's latency are CPU time on one core. A stopped run goes on where it was.
"""

import json
import os
import random
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import harness
import numpy as np
from task_cases import CASES, Case, children_seconds, read, train

from polyseme import load, tasks
from polyseme.defaults import DEFAULT_MODEL
from polyseme.metrics.answers import answer_scores
from polyseme.metrics.spans import Span, span_scores, tags_of
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.segments import token_spans
from polyseme.wording import percent

BERT = "dslim/bert-base-NER"
WORKER = [sys.executable, Path(__file__).with_name("shipping_worker.py")]
N_FEW = 500  # training sentences
N_BINS, N_STARTS, N_REQUESTS = 10, 3, 500
PROBABILITIES = {"probability", "probabilities", "score"}


def outcomes(task: str, example, answer: dict) -> list[tuple[float, bool]]:
    """The probability of each thing that is predicted, and whether it is right."""
    if task == "ner":
        spans = (Span(e["start"], e["end"], e["label"]) for e in answer["entities"])
        pairs = zip(answer["entities"], spans, strict=True)
        return [(entity["probability"], span in example.target) for entity, span in pairs]
    if task == "tag":
        rows = zip(answer["probabilities"], answer["tags"], example.target, strict=True)
        return [(probability, tag == truth) for probability, tag, truth in rows]
    if task == "qa":
        return [(answer["score"], answer_scores(example.target.texts, answer["answer"])[0] == 1)]
    if "label" in answer:
        return [(answer["probabilities"][answer["label"]], answer["label"] == example.target)]
    return []


def calibration_error(found: list[tuple[float, bool]]) -> float:
    """The mean gap between probability and accuracy, in bins of equal width."""
    probabilities, is_right = np.array(found, dtype=float).T
    bins = np.minimum(probabilities * N_BINS, N_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, probabilities - is_right)).sum() / len(bins))


def without_probabilities(value):
    if isinstance(value, dict):
        return {k: without_probabilities(v) for k, v in value.items() if k not in PROBABILITIES}
    return list(map(without_probabilities, value)) if isinstance(value, list) else value


def train_and_export(case: Case, model: str, data: Path, folder: Path) -> float:
    minutes = train(case, model, data, folder)
    tasks.export(folder, folder / "model.onnx")
    return minutes


def check_export(task: str, folder: Path, examples: list) -> dict:
    trained, answers = (
        tasks.load(at)._predictor(examples) for at in (folder, folder / "model.onnx")
    )
    pairs = zip(
        map(without_probabilities, trained), map(without_probabilities, answers), strict=True
    )
    found = [own for pair in zip(examples, answers, strict=True) for own in outcomes(task, *pair)]
    return {
        "score": TASKS[task].score(examples, answers)["score"],
        "error": calibration_error(found) if found else None,
        "n_same": sum(first == second for first, second in pairs),
        "n_examples": len(examples),
    }


def write_few(examples: list, path: Path) -> None:
    rows = (
        {"tokens": e.texts[0].words, "tags": tags_of(token_spans(e.target, e.texts[0]), e.n_tokens)}
        for e in random.Random(0).sample(examples, N_FEW)
    )
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def train_spacy(case: Case, data: Path, folder: Path) -> float:
    """By its default config, until its first score on dev after the time is up."""
    from spacy.tokens import Doc, DocBin
    from spacy.tokens import Span as Entity
    from spacy.vocab import Vocab

    folder.mkdir(exist_ok=True)
    flags, vocabulary = [], Vocab()
    for split, name in ("train", case.train[0]), ("dev", case.dev):
        docs = DocBin()
        for (text,), spans, *_ in read("ner", data / name):
            doc = Doc(vocabulary, list(text.words))
            doc.ents = [Entity(doc, *span) for span in token_spans(spans, text)]
            docs.add(doc)
        docs.to_disk(path := folder / f"{split}.spacy")
        flags += [f"--paths.{split}", path]
    spacy, config = [sys.executable, "-u", "-m", "spacy"], folder / "config.cfg"
    harness.run_quietly([*spacy, "init", "config", config, "-F", "-p", "ner"], is_peer=True)
    command, started = [*spacy, "train", config, "-o", folder, *flags], children_seconds()
    variables = harness.fast_variables() | harness.PEER_ENVIRONMENT
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:  # a row of scores is printed once its model is saved
            harness.log(line.rstrip())
            if line.strip()[:1].isdigit() and cpu_seconds(process.pid) > 60 * case.minutes:
                process.kill()
                break
    if not (folder / "model-best").exists():
        sys.exit("spaCy saved no model.")
    return (children_seconds() - started) / 60


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(system: str, path: Path, examples: list) -> dict:
    file = path.with_name(f"{path.name}-sentences.json")
    file.write_text(json.dumps([example.texts[0].words for example in examples]))

    def run(what: str) -> dict:
        started = children_seconds()
        printed = harness.run_quietly([*WORKER, system, path, what, file], is_peer=False)
        return json.loads(printed) | {"whole": children_seconds() - started}

    whole, firsts = run("all"), [run("first") for _ in range(N_STARTS)]
    spans = [[Span(*span) for span in own] for own in whole["spans"]]
    return {
        "f1": span_scores([example.target for example in examples], spans)["f1"],
        "speed": sum(example.n_tokens for example in examples) / whole["seconds"],
        "start": float(np.median([own["whole"] for own in firsts])),
        "megabytes": [firsts[0]["megabytes"], whole["megabytes"]],
    }


def latency(path: Path, examples: list) -> list[float]:
    """Milliseconds for a request of one sentence: median, 95th percentile, and of server's CPU."""
    command, seconds = [sys.executable, harness.ROOT / "examples/serve.py", path, "0"], []
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    variables = harness.fast_variables()
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            address = server.stdout.readline().decode().strip()
            ready = cpu_seconds(server.pid)
            for example in examples[:N_REQUESTS]:
                started = time.perf_counter()
                client.open(address, json.dumps([example.texts[0].source]).encode()).read()
                seconds.append(time.perf_counter() - started)
            cpu = (cpu_seconds(server.pid) - ready) / len(seconds)
        finally:
            server.kill()
    return [1000 * own for own in (*np.percentile(seconds, [50, 95]), cpu)]


class Runs:
    """Models and figures in one folder, each made once."""

    def __init__(self, folder: Path, data: Path) -> None:
        self.figures = harness.Figures(folder / "figures.json", resume=True)
        self._folder, self._data = folder, data

    def train(self, name: str, function, case: Case) -> tuple[Path, float]:
        """The model's folder, and the minutes that it took."""
        folder = self._folder / f"{name}-{case.minutes:g}"
        work = partial(function, case, data=self._data, folder=folder)
        return folder, self.figures.recall(f"train {folder.name}", work)

    def row(self, label: str, system: str, path: Path, minutes: float, examples: list) -> list:
        key = f"{system} {path.relative_to(self._folder)} on {len(examples)}"
        found = self.figures.recall(key, partial(measure, system, path, examples))
        return [
            label,
            f"{minutes:.1f}" if minutes else "",
            percent(found["f1"]),
            f"{found['speed']:,.0f}",
            f"{found['start']:.2f}",
            *(f"{own:,.0f}" for own in found["megabytes"]),
        ]


def peer_rows(runs: Runs, work: Path, cases: dict[str, Case], examples: list) -> Iterator[list]:
    if not (bert := work / "bert").joinpath("int8.onnx").exists():
        harness.log(harness.run_quietly([*WORKER, "export-bert", BERT, bert], is_peer=False))
    yield runs.row(f"`{BERT}`, int8", "bert", bert, 0, examples)
    for name, case in cases.items():
        folder, minutes = runs.train(f"spacy-{name}", train_spacy, case)
        yield runs.row(f"spaCy, {case.data}", "spacy", folder / "model-best", minutes, examples)


def own_rows(runs: Runs, model: str, cases: dict[str, Case], examples: list) -> Iterator[list]:
    for name, case in cases.items():
        folder, minutes = runs.train(name, partial(train_and_export, model=model), case)
        for precision in ["float32", "int8"] if name == "ner" else ["float32"]:
            label, path = f"polyseme, {precision}, {case.data}", folder / "model.onnx"
            yield runs.row(label, f"polyseme-{precision}", path, minutes, examples)


def main() -> None:
    parser = harness.argument_parser(__doc__, corpus=None)
    parser.add_argument(
        "parts",
        nargs="*",
        default=["ner", "tag", "exported", "peers", "service"],
        help=f"exported, peers, service, or any of {', '.join(CASES)} (default: %(default)s)",
    )
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--minutes", type=float, default=5, help="of training, for each model")
    parser.add_argument("--few-minutes", type=float, default=1, help=f"on {N_FEW} sentences")
    parser.add_argument("--examples", type=int, help="test on a sample of so many")
    parser.add_argument("--work", type=Path, default=harness.WORK / "shipping")
    args = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    own = Runs(args.work / load(args.model).spec.fingerprint[:12], args.data)
    train_own = partial(train_and_export, model=args.model)
    print(f"{harness.describe_machine()}\n")

    def test_set(case: Case) -> list:
        examples = read(case.task, args.data / case.test)
        return random.Random(0).sample(examples, min(args.examples or len(examples), len(examples)))

    rows = []
    for name in (part for part in args.parts if part in CASES):
        case = CASES[name]._replace(minutes=args.minutes)
        (folder, _), examples = own.train(name, train_own, case), test_set(case)
        key = f"{folder.name} on {len(examples)}"
        found = own.figures.recall(key, partial(check_export, case.task, folder, examples))
        error = "" if found["error"] is None else f"{found['error']:.3f}"
        same = f"{found['n_same']:,} of {found['n_examples']:,}"
        rows.append([f"`{case.task}`", case.data, percent(found["score"]), error, same])
    harness.print_table(["Task", "Data", "Score", "Calibration error", "Same when exported"], rows)

    whole, few = CASES["ner"]._replace(minutes=args.minutes), args.work.absolute() / "few.jsonl"
    if not few.exists():
        write_few(read("ner", args.data / whole.train[0]), few)
    small = whole._replace(data=f"{N_FEW} sentences", train=[str(few)], minutes=args.few_minutes)
    cases, examples, rows = {"ner": whole, "few": small}, test_set(whole), []
    if "exported" in args.parts:
        rows += own_rows(own, args.model, cases, examples)
    if "peers" in args.parts:
        rows += peer_rows(Runs(args.work, args.data), args.work, cases, examples)
    header = ["System", "Minutes of training", "F1", "Words a second", "Seconds to first entity"]
    harness.print_table([*header, "MB then", "MB at most"], rows)
    if "service" in args.parts:
        path = own.train("ner", train_own, whole)[0] / "model.onnx"
        median, high, cpu = latency(path, examples)
        print(f"A request: median {median:.1f} ms, 95% under {high:.1f} ms, {cpu:.1f} ms of CPU.")


if __name__ == "__main__":
    main()
