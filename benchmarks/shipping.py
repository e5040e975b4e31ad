"""Exported task models: scores, calibration and agreement; and the entity tagger beside its peers.

Run it again to go on where it stopped. With the defaults it trains five models, of --minutes each.
"""

import json
import random
import subprocess
import sys
import time
import urllib.request
from functools import partial
from pathlib import Path

import harness
import numpy as np
from task_cases import CASES, Case, read, train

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
N_BINS, N_STARTS, N_REQUESTS = 10, 5, 200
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
    command, started = [*spacy, "train", config, "-o", folder, *flags], time.perf_counter()
    variables = harness.fast_variables() | harness.PEER_ENVIRONMENT
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:  # a row of scores is printed once its model is saved
            harness.log(line.rstrip())
            if line.strip()[:1].isdigit() and time.perf_counter() - started > 60 * case.minutes:
                process.kill()
                break
    if not (folder / "model-best").exists():
        sys.exit("spaCy saved no model.")
    return (time.perf_counter() - started) / 60


def measure(system: str, path: Path, examples: list, work: Path) -> dict:
    (file := work / "sentences.json").write_text(json.dumps([e.texts[0].words for e in examples]))

    def run(what: str) -> dict:
        started = time.perf_counter()
        printed = harness.run_quietly([*WORKER, system, path, what, file], is_peer=False)
        return json.loads(printed) | {"whole": time.perf_counter() - started}

    whole, firsts = run("all"), [run("first") for _ in range(N_STARTS)]
    spans = [[Span(*span) for span in own] for own in whole["spans"]]
    n_words = sum(example.n_tokens for example in examples)
    return {
        "f1": span_scores([example.target for example in examples], spans)["f1"],
        "speed": n_words / whole["seconds"],
        "cpu_speed": n_words / whole["cpu"],
        "start": float(np.median([own["whole"] for own in firsts])),
        "megabytes": [firsts[0]["megabytes"], whole["megabytes"]],
    }


def latency(path: Path, examples: list) -> list[float]:
    """The median and the 95th percentile of milliseconds, for requests of one sentence."""
    command, seconds = [sys.executable, harness.ROOT / "examples/serve.py", path, "0"], []
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    variables = harness.fast_variables()
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            address = server.stdout.readline().decode().strip()
            for example in random.Random(0).sample(examples, min(N_REQUESTS, len(examples))):
                started = time.perf_counter()
                client.open(address, json.dumps([example.texts[0].source]).encode()).read()
                seconds.append(time.perf_counter() - started)
        finally:
            server.kill()
    return (1000 * np.percentile(seconds, [50, 95])).tolist()


def compare(case: Case, args, figures: harness.Figures, work: Path, examples: list) -> None:
    if not (bert := args.work / "bert").joinpath("int8.onnx").exists():
        harness.log(harness.run_quietly([*WORKER, "export-bert", BERT, bert], is_peer=False))
    write_few(read("ner", args.data / case.train[0]), work / "few.jsonl")
    few = case._replace(train=[str(work.absolute() / "few.jsonl")])
    minutes = {
        name: figures.recall(f"train {name}", partial(function, args.data, work / name))
        for name, function in {
            "ner": partial(train_and_export, case, args.model),
            "ner-few": partial(train_and_export, few, args.model),
            "spacy": partial(train_spacy, case),
            "spacy-few": partial(train_spacy, few),
        }.items()
    }
    rows = []
    for label, system, path in [
        ("polyseme", "polyseme", work / "ner/model.onnx"),
        ("polyseme, int8", "polyseme-int8", work / "ner/model.onnx"),
        (f"`{BERT}`, int8", "bert", bert),
        ("spaCy", "spacy", work / "spacy/model-best"),
        (f"polyseme, {N_FEW} sentences", "polyseme", work / "ner-few/model.onnx"),
        (f"spaCy, {N_FEW} sentences", "spacy", work / "spacy-few/model-best"),
    ]:
        key = f"{label} on {len(examples)}"
        found = figures.recall(key, partial(measure, system, path, examples, work))
        trained = f"{minutes[path.parent.name]:.1f}" if system != "bert" else ""
        speeds = (f"{found[name]:,.0f}" for name in ("speed", "cpu_speed"))
        memory = ", ".join(f"{own:,.0f}" for own in found["megabytes"])
        rows.append(
            [label, trained, percent(found["f1"]), *speeds, f"{found['start']:.2f}", memory]
        )
    header = ["System", "Minutes of training", "F1", "Words a second", "A second of CPU"]
    harness.print_table([*header, "Seconds to first entity", "MB: then, and at most"], rows)
    median, high = figures.recall("latency", partial(latency, work / "ner/model.onnx", examples))
    print(f"A request of one sentence takes {median:.1f} ms, and 95% take under {high:.1f} ms.")


def main() -> None:
    parser = harness.argument_parser(__doc__, corpus=None)
    names = f"peers, or any of {', '.join(CASES)} (default: ner tag peers)"
    parser.add_argument("names", nargs="*", default=["ner", "tag", "peers"], help=names)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--minutes", type=float, default=5, help="of training, for each model")
    parser.add_argument("--examples", type=int, help="test on a sample of so many")
    parser.add_argument("--work", type=Path, default=harness.WORK / "shipping")
    args = parser.parse_args()
    work = args.work / f"{load(args.model).spec.fingerprint[:12]}-{args.minutes:g}"
    figures, rows = harness.Figures(work / "figures.json", resume=True), []

    def test_set(case: Case) -> list:
        examples = read(case.task, args.data / case.test)
        return random.Random(0).sample(examples, min(args.examples or len(examples), len(examples)))

    for name in (own for own in args.names if own != "peers"):
        case, folder = CASES[name]._replace(minutes=args.minutes), work / name
        figures.recall(
            f"train {name}", partial(train_and_export, case, args.model, args.data, folder)
        )
        examples = test_set(case)
        key = f"{name} on {len(examples)}"
        found = figures.recall(key, partial(check_export, case.task, folder, examples))
        error = "" if found["error"] is None else f"{found['error']:.3f}"
        same = f"{found['n_same']:,} of {found['n_examples']:,}"
        rows.append([f"`{case.task}`", case.data, percent(found["score"]), error, same])
    print(f"{harness.describe_machine()}\n")
    harness.print_table(["Task", "Data", "Score", "Calibration error", "Same when exported"], rows)
    if "peers" in args.names:
        case = CASES["ner"]._replace(minutes=args.minutes)
        compare(case, args, figures, work, test_set(case))


if __name__ == "__main__":
    main()
